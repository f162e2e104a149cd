"""The base classes: a `Scheme` is bound to units to give a `Sampler`, which fills tiles."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fastboot._types import Array, Data
from fastboot.arrays.grouping import count_tile_indices
from fastboot.arrays.jit import kernel
from fastboot.arrays.ragged import compute_offsets
from fastboot.inputs.containers import MAX_ROW_COUNT
from fastboot.inputs.numbers import to_weights
from fastboot.inputs.options import check_integer, check_number
from fastboot.resampling.rng.generator import derive_key, shuffle_prefix
from fastboot.resampling.rng.substreams import SECOND_DRAW
from fastboot.resampling.units import Units


class SchemeProperties(NamedTuple):
    """What inference needs to know about a design's replicates."""

    #: Whether this is Efron's bootstrap: n draws out of n, with replacement.
    is_ordinary: bool = False
    #: Whether the skew of the replicates is that of the estimate, as BCa assumes.
    supports_acceleration: bool = False
    #: m / n, for resamples of size m.
    sampling_fraction: float = 1.0
    #: The factor that converts the standard deviation of the replicates to that of the estimate.
    scale_factor: float = 1.0
    #: The number of consecutive units that are drawn as one block.
    block_length: float = 1.0
    #: Whether all units are treated alike, regardless of their index or weight.
    is_symmetric: bool = False
    #: Whether rounding has changed the stratum proportions, which shifts the replicates' center.
    is_off_center: bool = False
    #: If the units are dependent, the number of independent clusters, such as factor levels.
    independent_unit_count: int | None = None
    #: Whether the replicates' variance is already corrected for the strata's degrees of freedom.
    has_unbiased_variance: bool = False
    #: Whether it is a wild bootstrap that gives pivots with the null imposed.
    is_wild: bool = False
    #: Why the design supports no confidence interval, or "" if it supports one.
    unsupported_reason: str = ""


class Sampler:
    """A scheme bound to its units. Resample b is a function of `keys[b]` alone."""

    #: Draws in each resample, or None where that varies.
    size: int | None = None
    #: The approximate number of draws in a resample.
    typical_size: float
    #: The narrowest dtype that holds any count.
    dtype: type = np.int32
    properties = SchemeProperties()
    #: The number of identical units that each unit represents. None means one each.
    multiplicity: Array | None = None

    def compute_lengths(self, keys: Array) -> Array:
        """Return the number of draws in each resample."""
        return np.full(len(keys), self.size, np.int64)

    def fill_indices(self, keys: Array, offsets: Array, out: Array) -> None:
        """Write the units of resample b, in draw order, to `out[offsets[b]:offsets[b + 1]]`."""
        raise NotImplementedError

    def fill_counts(self, keys: Array, out: Array) -> None:
        """Write how often resample b draws each unit to `out[b]`."""
        count_tile_indices(*self.draw_indices(keys), out)

    def draw_indices(self, keys: Array) -> tuple[Array, Array]:
        """Return the concatenated unit indices of all resamples, and each resample's offset."""
        offsets = compute_offsets(self.compute_lengths(keys))
        values = np.empty(offsets[-1], np.int32)
        self.fill_indices(keys, offsets, values)
        return values, offsets


class CountSampler(Sampler):
    """A sampler that draws counts. Its indices repeat each unit by its count, in random order."""

    def __init__(self, unit_count: int) -> None:
        self.unit_count, self.typical_size = unit_count, unit_count

    def draw_counts(self, keys: Array) -> Array:
        """Return the counts, of shape (resamples, units)."""
        counts: Array = np.empty((len(keys), self.unit_count), self.dtype)
        self.fill_counts(keys, counts)
        return counts

    def compute_lengths(self, keys: Array) -> Array:
        if self.size is not None:
            return super().compute_lengths(keys)
        return self.draw_counts(keys).sum(axis=1, dtype=np.int64)

    def fill_indices(self, keys: Array, offsets: Array, out: Array) -> None:
        _expand_counts(keys, self.draw_counts(keys), offsets, out)


class Scheme:
    """Base class of the sampling schemes. Subclass it and write `draw` to add your own.

    See Also
    --------
    Multinomial : Draws with replacement, the default.
    Subsample : Draws without replacement.
    Poisson : Independent counts.
    Bayesian : Dirichlet weights.
    Blocks : Blocks of a series.
    WeightLimited : Draws up to a total weight.

    Notes
    -----
    A scheme says how units are drawn, and `groups` and `strata` say what the units are. `draw` may
    be called more than once for a resample, with a generator in the same state, and must then
    return the same indices. The built-in schemes draw in compiled code, and do not define it.

    Examples
    --------
    >>> import fastboot as fb
    >>> class Halves(fb.Scheme):
    ...     def draw(self, n, rng):
    ...         return rng.permutation(n)[: n // 2].repeat(2)
    >>> sorted(set(fb.Resamples(10, 5, scheme=Halves()).counts().ravel().tolist()))
    [0, 2]
    """

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        """Return the indices of one resample of `n` units, using no randomness but `rng`.

        It is called once for each stratum.

        Parameters
        ----------
        n : int
            The number of units in the stratum: rows or, with `groups`, groups.
        rng : numpy.random.Generator
            The generator of this resample.

        Returns
        -------
        ndarray of int
            A vector of any length, with values from 0 to n - 1.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define draw(n, rng).")

    def _make_sampler(self, units: Units) -> Sampler:
        """Validate the scheme against `units`, and return its sampler for them."""
        return _CustomSampler(self, units)

    def _make_units(self, n: int, groups: Data, strata: Data, key: int) -> Units:
        """Return the sampling units of `n` rows. `key` seeds any random assignment of rows."""
        return Units.from_labels(n, groups, strata)

    def _resolve_from_data(self, data: Sequence[Data], strata: Data) -> Scheme:
        """Return the scheme with its data-dependent parameters estimated from `data`."""
        return self

    def _filter_rows(self, mask: Array) -> Scheme:
        """Return the scheme with its per-row parameters restricted to the rows in `mask`."""
        return self

    def __repr__(self) -> str:
        def format_value(value: Any) -> str:
            return f"<{len(value)} values>" if isinstance(value, np.ndarray) else repr(value)

        options = [
            f"{key}={format_value(value)}" for key, value in vars(self).items() if value is not None
        ]
        return f"{type(self).__name__}({', '.join(options)})"


class _CustomSampler(Sampler):
    """The sampler of a user-defined scheme, which calls `Scheme.draw` for each stratum."""

    def __init__(self, scheme: Scheme, units: Units) -> None:
        self._scheme = scheme
        self._stratum_offsets = units.stratum_offsets
        self.typical_size = units.unit_count

    def _draw_resample(self, key: int) -> Array:
        rng = np.random.default_rng(key)
        stratum_draws = []
        for start, stop in pairwise(self._stratum_offsets):
            n = int(stop - start)
            indices = np.asarray(self._scheme.draw(n, rng))
            is_in_range = indices.dtype.kind in "iu" and ((indices >= 0) & (indices < n)).all()
            if indices.ndim != 1 or not is_in_range:
                raise ValueError(
                    f"{self._scheme}.draw(n={n}, rng) must return a 1-D array of integers from 0 "
                    f"to {n - 1}, got {np.array2string(indices, threshold=10)}."
                )
            stratum_draws.append(indices.astype(np.int64) + start)
        return np.concatenate(stratum_draws)

    def compute_lengths(self, keys: Array) -> Array:
        return np.array([len(self._draw_resample(key)) for key in keys], np.int64)

    def fill_indices(self, keys: Array, offsets: Array, out: Array) -> None:
        for b, key in enumerate(keys):
            out[offsets[b] : offsets[b + 1]] = self._draw_resample(key)


def check_size(size: Any) -> int | float:
    """Validate a resample `size`: an int is a number of units, and a float a fraction of them."""
    if not isinstance(size, float | np.floating):
        return check_integer(size, "size", expected="an int, or a float fraction of the rows")
    if check_number(size, "size") == 0:
        raise ValueError(f"size must be above 0, got {size}.")
    return float(size)


def allocate_draws(
    size: int | float | None, units: Units, rng: np.random.Generator | None = None
) -> Array:
    """Return the number of draws in each stratum: proportional to its size, and at least one.

    This is the largest remainder method for a total of `size`. Ties go to the first stratum or,
    with `rng`, to a random one.
    """
    sizes = units.stratum_sizes
    if size is None:
        return sizes
    total = size if isinstance(size, int) else max(1, math.floor(size * units.unit_count + 0.5))
    if total > MAX_ROW_COUNT:
        raise ValueError(f"size={size} gives {total} draws, but the maximum is 2**31 - 1.")
    if total < len(sizes):
        raise ValueError(f"size={size} gives {total} draws, too few for {len(sizes)} strata.")
    is_small = np.zeros(len(sizes), bool)
    while True:  # Strata with a quota below one draw get one, and the rest is reallocated.
        draws, remainders = np.divmod(sizes * (total - is_small.sum()), sizes[~is_small].sum())
        is_newly_small = (draws == 0) & ~is_small
        if not is_newly_small.any():
            break
        is_small |= is_newly_small
    draws[is_small], remainders[is_small] = 1, -1
    # The unallocated draws go to the strata with the largest remainders.
    unallocated = total - draws.sum()
    tie_breakers = np.arange(len(sizes)) if rng is None else rng.random(len(sizes))
    draws[np.lexsort((tie_breakers, -remainders))[:unallocated]] += 1
    return draws


def is_disproportionate(sizes: Array, units: Units) -> bool:
    """Return whether the draws per stratum, `sizes`, are out of proportion to the stratum sizes."""
    if not units.is_stratified:
        return False
    return bool((sizes * units.unit_count != units.stratum_sizes * sizes.sum()).any())


def permute_draw_positions(sizes: Array) -> Array:
    """Return the position within a resample of each draw, for `sizes` draws per stratum.

    The permutation is fixed. It interleaves the strata, so that a prefix of a resample is a
    representative sample, as `learning_curve` requires.
    """
    return np.random.default_rng(0).permutation(int(sizes.sum())).astype(np.int32)


def to_read_only_weights(values: Any, name: str) -> Array:
    """Return a validated, read-only copy of the row weights `values` of the parameter `name`."""
    weights = to_weights(values, name)
    weights.flags.writeable = False
    return weights


def check_length(values: Array, name: str, n: int) -> Array:
    """Return `values`, after checking that the parameter `name` has one for each of `n` rows."""
    if len(values) != n:
        raise ValueError(f"{name} has {len(values)} values, but there are {n} rows.")
    return values


@kernel
def _expand_counts(keys: Array, counts: Array, offsets: Array, out: Array) -> None:
    """Write each unit `counts[b, unit]` times to `out[offsets[b]:offsets[b + 1]]`, and shuffle."""
    for b in range(len(keys)):
        resample, cursor = out[offsets[b] : offsets[b + 1]], 0
        for unit in range(counts.shape[1]):
            for _ in range(counts[b, unit]):
                resample[cursor] = unit
                cursor += 1
        shuffle_prefix(derive_key(keys[b], SECOND_DRAW), resample, len(resample))
