"""The pigeonhole bootstrap, for rows with two-way clustering."""

import numpy as np
from numpy.typing import ArrayLike

from fastboot._types import Array
from fastboot.arrays.jit import kernel
from fastboot.inputs.labels import encode_columns
from fastboot.resampling.rng.generator import derive_key
from fastboot.resampling.sampler import (
    CountSampler,
    Sampler,
    Scheme,
    SchemeProperties,
    check_length,
)
from fastboot.resampling.schemes.multinomial import UniformSampler
from fastboot.resampling.units import Units


class Crossed(Scheme):
    """Draw the levels of two factors independently. A row's count is the product of theirs.

    Parameters
    ----------
    first, second : array-like of shape (n,)
        Each row's labels, such as its firm and its year, or its task and its seed.

    See Also
    --------
    Multinomial : With `groups`, the bootstrap for one-way clustering.

    Notes
    -----
    This is the pigeonhole bootstrap [1]_. Cells may be empty, or hold several rows. It counts the
    noise of single cells three times, so where the factors have no effects the interval is up to
    1.7 times too wide. The factor with fewer levels sets the degrees of freedom.

    References
    ----------
    .. [1] Owen, A. B. (2007). The pigeonhole bootstrap. Annals of Applied Statistics 1, 386-411.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> task, seed = np.divmod(np.arange(200), 10)
    >>> fb.bootstrap(task + seed, scheme=fb.Crossed(task, seed)).estimate
    14.0
    """

    def __init__(self, first: ArrayLike, second: ArrayLike) -> None:
        if isinstance(first, str) or isinstance(second, str):
            raise TypeError(
                "first and second of Crossed must be columns of labels, not their names."
            )
        self._first = encode_columns([first], "Crossed's first")
        self._second = check_length(
            encode_columns([second], "Crossed's second"), "Crossed's second", len(self._first)
        )

    def _filter_rows(self, mask: Array) -> Crossed:
        return Crossed(check_length(self._first, "Crossed", len(mask))[mask], self._second[mask])

    def _make_sampler(self, units: Units) -> Sampler:
        if units.group_offsets is not None or units.is_stratified:
            raise ValueError(
                "Crossed takes no groups or strata: first and second define the units."
            )
        return _PigeonholeSampler(check_length(self._first, "Crossed", units.n), self._second)


class _PigeonholeSampler(CountSampler):
    """Resamples the levels of two factors, whose `codes` give the level of each row."""

    dtype = np.uint8  # The probability that a product of two counts exceeds 255 is below 1e-26.

    def __init__(self, *codes: Array) -> None:
        super().__init__(len(codes[0]))
        self._codes = [levels.astype(np.uint32) for levels in codes]
        factors = [Units.from_labels(int(levels.max()) + 1) for levels in codes]
        self._factors = [(units.n, UniformSampler(units, units.stratum_sizes)) for units in factors]
        self.properties = SchemeProperties(independent_unit_count=min(units.n for units in factors))
        if self.properties.independent_unit_count == 1:
            raise ValueError("first and second of Crossed each need two or more levels, got 1.")
        # Optimization: in a sorted panel, the outer factor is constant while the inner increments.
        runs = [_find_runs(*self._codes), _find_runs(*self._codes[::-1])]
        self._outer_factor = int(len(runs[1]) < len(runs[0]))
        run_offsets = runs[self._outer_factor]
        self._run_offsets = run_offsets if 8 * len(run_offsets) < self.unit_count else None

    def fill_counts(self, keys: Array, out: Array) -> None:
        level_counts: list[Array] = []
        factor_keys = np.empty_like(keys)
        for k, (level_count, sampler) in enumerate(self._factors):
            level_counts.append(np.empty((len(keys), level_count), sampler.dtype))
            _derive_factor_keys(keys, k, factor_keys)
            sampler.fill_counts(factor_keys, level_counts[k])
        outer, inner = self._outer_factor, 1 - self._outer_factor
        operands = level_counts[outer], level_counts[inner], self._codes[outer], self._codes[inner]
        if self._run_offsets is None:
            _multiply_counts(*operands, out)
        else:
            _multiply_counts_in_runs(*operands, self._run_offsets, out)


def _find_runs(outer: Array, inner: Array) -> Array:
    """Return the offsets of the row runs in which `outer` is constant and `inner` increments."""
    is_run_end = (outer[1:] != outer[:-1]) | (inner[1:] != inner[:-1] + 1)
    return np.concatenate([[0], np.flatnonzero(is_run_end) + 1, [len(outer)]])


@kernel
def _derive_factor_keys(keys: Array, factor_index: int, out: Array) -> None:
    """Write the key of substream `factor_index` of `keys[b]` to `out[b]`."""
    for b in range(len(keys)):
        out[b] = derive_key(keys[b], factor_index)


@kernel
def _multiply_counts(
    first_counts: Array, second_counts: Array, first_codes: Array, second_codes: Array, out: Array
) -> None:
    """Write the product of the counts of row i's two levels in resample b to `out[b, i]`.

    The counts have shape (resamples, levels), and the codes have shape (rows,).
    """
    for b in range(len(out)):
        for i in range(len(first_codes)):
            out[b, i] = first_counts[b, first_codes[i]] * second_counts[b, second_codes[i]]


@kernel
def _multiply_counts_in_runs(
    outer_counts: Array,
    inner_counts: Array,
    outer_codes: Array,
    inner_codes: Array,
    run_offsets: Array,
    out: Array,
) -> None:
    """Write the products of `_multiply_counts`, vectorized within the runs of `_find_runs`."""
    for b in range(len(out)):
        for k in range(len(run_offsets) - 1):
            start = run_offsets[k]
            target = out[b, start : run_offsets[k + 1]]
            outer_count = outer_counts[b, outer_codes[start]]
            source = inner_counts[b, inner_codes[start] :]
            for i in range(len(target)):
                target[i] = outer_count * source[i]
