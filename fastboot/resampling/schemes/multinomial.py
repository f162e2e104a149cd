"""Draws with replacement, with equal or unequal probabilities."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastboot._types import Array
from fastboot.arrays.jit import kernel
from fastboot.resampling.rng.generator import (
    BLOCK_SIZE,
    count_uniform_draws,
    count_uniform_draws_across_streams,
    derive_key,
    fill_uniform_integers,
    generate_word,
)
from fastboot.resampling.rng.substreams import SECOND_DRAW
from fastboot.resampling.sampler import (
    Sampler,
    Scheme,
    SchemeProperties,
    allocate_draws,
    check_length,
    check_size,
    is_disproportionate,
    permute_draw_positions,
    to_read_only_weights,
)
from fastboot.resampling.units import Units

#: Up to this expected count, the probability that a count reaches 256 is below 1e-200.
_MAX_MEAN_COUNT_FOR_UINT8 = 16
#: Resamples of up to this many draws are vectorized across streams, not within each stream.
_MAX_SHORT_SIZE = 160
#: Streams per call of `count_uniform_draws_across_streams`, which accepts up to BLOCK_SIZE / 2.
_STREAMS_PER_BATCH = 128


class Multinomial(Scheme):
    """Draw with replacement. This is the ordinary bootstrap, and the default.

    Parameters
    ----------
    size : int or float, optional
        Draws in a resample: a count, or a fraction of the units, rounded to the nearest integer.
        The default is the number of units.
    p : array-like of shape (n,), optional
        Each row's relative probability of being drawn. It must be the same within a group.

    Attributes
    ----------
    size : int, float or None
        The size, as passed.
    p : ndarray of shape (n,) or None
        A read-only copy of the probabilities.

    See Also
    --------
    Subsample : Draws without replacement.
    Poisson : Independent counts, with a random total.
    Blocks : Draws for dependent series.

    Notes
    -----
    The defaults give Efron's bootstrap [1]_. A smaller `size` gives the m-out-of-n bootstrap [2]_,
    whose intervals are rescaled by sqrt(m / n). With `p`, the replicates are not centered on the
    estimate, so there is no confidence interval. To weight rows, pass `sample_weight` instead.

    References
    ----------
    .. [1] Efron, B. (1979). Bootstrap methods: another look at the jackknife. Annals of
       Statistics 7, 1-26.
    .. [2] Bickel, P. J., Götze, F. and van Zwet, W. R. (1997). Resampling fewer than n
       observations: gains, losses, and remedies for losses. Statistica Sinica 7, 1-31.

    Examples
    --------
    >>> import fastboot as fb
    >>> fb.Resamples(100, 3, scheme=fb.Multinomial(size=0.25)).indices().shape
    (3, 25)
    """

    def __init__(self, size: int | float | None = None, p: ArrayLike | None = None) -> None:
        self.size = None if size is None else check_size(size)
        self.p = None if p is None else to_read_only_weights(p, "p")

    def _make_sampler(self, units: Units) -> Sampler:
        sizes = allocate_draws(self.size, units)
        if self.p is None:
            return UniformSampler(units, sizes)
        return _AliasSampler(units, sizes, check_length(self.p, "p", units.n))

    def _filter_rows(self, mask: Array) -> Scheme:
        if self.p is None:
            return self
        return Multinomial(self.size, check_length(self.p, "p", len(mask))[mask])


class UniformSampler(Sampler):
    """Draws `sizes[h]` units uniformly with replacement from each stratum h.

    Draw j is uniform on the `_bound[j]` units from `_low[j]`. Without strata, both are scalars.
    """

    size: int

    def __init__(self, units: Units, sizes: Array) -> None:
        self.size = self.typical_size = int(sizes.sum())
        self.dtype = (
            np.uint8 if self.size <= _MAX_MEAN_COUNT_FOR_UINT8 * units.unit_count else np.int32
        )
        sampling_fraction = self.size / units.unit_count
        self.properties = SchemeProperties(
            is_ordinary=sampling_fraction == 1,
            supports_acceleration=sampling_fraction == 1,
            sampling_fraction=sampling_fraction,
            scale_factor=math.sqrt(sampling_fraction),
            is_symmetric=True,
            is_off_center=is_disproportionate(sizes, units),
        )
        self._low: Any = 0
        self._bound: Any = units.unit_count
        if units.is_stratified:
            stratum_of_draw = np.empty(self.size, np.int32)
            stratum_of_draw[permute_draw_positions(sizes)] = np.arange(len(sizes)).repeat(sizes)
            self._low = units.stratum_offsets.astype(np.int32)[stratum_of_draw]
            self._bound = units.stratum_sizes.astype(np.int32)[stratum_of_draw]

    def fill_indices(self, keys: Array, offsets: Array, out: Array) -> None:
        _fill_uniform_indices(keys, self._low, self._bound, out.reshape(len(keys), self.size))

    def fill_counts(self, keys: Array, out: Array) -> None:
        fill_kernel = _fill_short_counts if self.size <= _MAX_SHORT_SIZE else _fill_uniform_counts
        fill_kernel(keys, self.size, self._low, self._bound, np.empty(BLOCK_SIZE, np.int32), out)


@kernel
def _fill_uniform_indices(keys: Array, low: Any, bound: Any, out: Array) -> None:
    """Fill `out[b]` with draws from the stream `keys[b]`, uniform on [`low`, `low + bound`)."""
    for b in range(len(keys)):
        fill_uniform_integers(keys[b], low, bound, out[b])


@kernel
def _fill_uniform_counts(
    keys: Array, size: int, low: Any, bound: Any, buffer: Array, out: Array
) -> None:
    """Count `size` draws of the stream `keys[b]` into `out[b]`, of shape (units,)."""
    out.fill(0)
    for b in range(len(keys)):
        count_uniform_draws(keys[b], size, low, bound, buffer, out[b])


@kernel
def _fill_short_counts(
    keys: Array, size: int, low: Any, bound: Any, buffer: Array, out: Array
) -> None:
    """Write the same counts as `_fill_uniform_counts`, vectorized across resamples."""
    for start in range(0, len(keys), _STREAMS_PER_BATCH):
        counts = out[start : start + _STREAMS_PER_BATCH]
        counts.fill(0)
        count_uniform_draws_across_streams(
            keys[start : start + _STREAMS_PER_BATCH], size, low, bound, buffer, counts
        )


class _AliasSampler(UniformSampler):
    """The alias method (Walker 1977): draw a unit uniformly, then keep it or take its alias."""

    def __init__(self, units: Units, sizes: Array, p: Array) -> None:
        super().__init__(units, sizes)
        self.dtype = np.int32
        self.properties = SchemeProperties(
            unsupported_reason="With Multinomial(p=), the replicates are not centered on the "
            "estimate. To weight rows, pass sample_weight."
        )
        probabilities = p / p.max()
        if units.is_varying_within_units(probabilities):
            raise ValueError("p must be constant within a group, which is resampled as one unit.")
        if units.unit_of_row is not None:
            row_probabilities, probabilities = probabilities, np.empty(units.unit_count)
            probabilities[units.unit_of_row] = row_probabilities
        means = np.add.reduceat(probabilities, units.stratum_offsets[:-1]) / units.stratum_sizes
        if not means.all():
            raise ValueError("p must have a positive sum in every stratum, got a sum of 0.")
        self._alias_table = np.empty((units.unit_count, 2), np.uint32)
        mass = probabilities / means.repeat(units.stratum_sizes)
        _build_alias_table(
            mass, units.stratum_offsets, np.empty(units.unit_count, np.int32), self._alias_table
        )

    def fill_indices(self, keys: Array, offsets: Array, out: Array) -> None:
        super().fill_indices(keys, offsets, out)
        words = np.empty(BLOCK_SIZE // 2, np.uint64)
        _apply_aliases(keys, self._alias_table, words, out.reshape(len(keys), self.size))

    fill_counts = Sampler.fill_counts


@kernel
def _build_alias_table(mass: Array, stratum_offsets: Array, worklist: Array, table: Array) -> None:
    """Write each unit's (threshold, alias) to `table`, of shape (units, 2), after Vose (1991).

    `mass`, of shape (units,), has mean 1 in each stratum and is overwritten. A threshold is the
    probability of keeping the unit, times 2**32. `worklist` is a workspace of shape (units,).
    """
    for h in range(len(stratum_offsets) - 1):
        low, high = stratum_offsets[h], stratum_offsets[h + 1]
        # Units of mass below 1 are in `worklist[low:small_end]`, and the others are in
        # `worklist[large_start:high]`.
        small_end, large_start = low, high
        for unit in range(low, high):
            table[unit, 0], table[unit, 1] = 0, unit
            if mass[unit] < 1.0:
                worklist[small_end] = unit
                small_end += 1
            else:
                large_start -= 1
                worklist[large_start] = unit
        while small_end > low and large_start < high:
            unit, donor = worklist[small_end - 1], worklist[large_start]
            table[unit, 0], table[unit, 1] = int(mass[unit] * 2.0**32), donor
            mass[donor] = (mass[donor] + mass[unit]) - 1.0
            if mass[donor] < 1.0:
                worklist[small_end - 1] = donor
                large_start += 1
            else:
                small_end -= 1


@kernel
def _apply_aliases(keys: Array, table: Array, words: Array, out: Array) -> None:
    """Replace each unit in `out[b]` by its alias, unless a uniform is below its threshold.

    `table` comes from `_build_alias_table`. `words` is a workspace of shape (BLOCK_SIZE / 2,).
    """
    uniforms, entries = words.view(np.uint32), table.view(np.uint64)
    for b in range(len(keys)):
        key = derive_key(keys[b], SECOND_DRAW)
        for start in range(0, out.shape[1], BLOCK_SIZE):
            block = out[b, start : start + BLOCK_SIZE]
            for i in range((len(block) + 1) >> 1):
                words[i] = generate_word(key, (start >> 1) + i)
            for i in range(len(block)):
                entry = entries[np.uint32(block[i]), 0]
                # Select with a bit mask, because a branch would be mispredicted half the time.
                keep_mask = -np.int32(uniforms[i] < np.uint32(entry))
                block[i] = (block[i] & keep_mask) | (np.int32(entry >> np.uint64(32)) & ~keep_mask)
