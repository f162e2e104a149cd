"""The ordinary bootstrap with frequency weights: each row represents several identical rows."""

import numpy as np

from fastboot._types import Array
from fastboot.arrays.jit import kernel
from fastboot.arrays.ragged import compute_offsets
from fastboot.inputs.containers import MAX_ROW_COUNT
from fastboot.resampling.count_sampling import CategorySampler
from fastboot.resampling.rng.generator import derive_key
from fastboot.resampling.rng.variates import draw_binomial
from fastboot.resampling.sampler import CountSampler, SchemeProperties
from fastboot.resampling.units import Units

_ROWS_PER_BINOMIAL = 48  # A binomial variate costs about as much as drawing this many rows.


class FrequencySampler(CountSampler):
    """Each stratum's counts are multinomial, with its rows' frequencies as their means."""

    size: int
    multiplicity: Array
    dtype = np.int64
    properties = SchemeProperties(is_ordinary=True, supports_acceleration=True, is_symmetric=True)

    def __init__(self, units: Units, frequencies: Array) -> None:
        super().__init__(units.unit_count)
        self.multiplicity = frequencies if units.rows is None else frequencies[units.rows]
        self.size = self.typical_size = int(frequencies.sum())
        self._strata, self._offsets = units.stratum_offsets, compute_offsets(self.multiplicity)
        #: For small frequencies, it is faster to resample the repeated rows and sum their counts.
        self._expanded_sampler = None
        if 0 < self.size <= min(_ROWS_PER_BINOMIAL * units.unit_count, MAX_ROW_COUNT):
            strata = np.unique(self._offsets[units.stratum_offsets])
            self._expanded_sampler = CategorySampler(np.diff(strata), strata, has_fixed_totals=True)

    def fill_counts(self, keys: Array, out: Array) -> None:
        if self._expanded_sampler is None:
            _draw_conditional_binomials(keys, self.multiplicity, self._strata, out)
            return
        batch_size = max(1, 2**20 // self.size)
        for start in range(0, len(keys), batch_size):
            counts = self._expanded_sampler.draw_counts(keys[start : start + batch_size])
            _sum_expanded_counts(counts, self._offsets, out[start : start + batch_size])


@kernel
def _draw_conditional_binomials(
    keys: Array, multiplicity: Array, stratum_offsets: Array, out: Array
) -> None:
    """Fill `out`, of shape (resamples, units), with multinomial counts of mean `multiplicity`.

    Each count is binomial given the remaining draws and rows of its stratum (Davis 1993).
    """
    for b in range(len(keys)):
        for h in range(len(stratum_offsets) - 1):
            start, stop = stratum_offsets[h], stratum_offsets[h + 1]
            remaining_draws = remaining_rows = multiplicity[start:stop].sum()
            for i in range(start, stop):
                probability = multiplicity[i] / max(remaining_rows, 1)
                out[b, i] = draw_binomial(derive_key(keys[b], i), remaining_draws, probability)
                remaining_draws -= out[b, i]
                remaining_rows -= multiplicity[i]


@kernel
def _sum_expanded_counts(counts: Array, offsets: Array, out: Array) -> None:
    """Write the sum of `counts[b, offsets[i]:offsets[i + 1]]` to `out[b, i]`."""
    for b in range(len(counts)):
        for i in range(out.shape[1]):
            total = 0
            for j in range(np.uint64(offsets[i]), np.uint64(offsets[i + 1])):
                total += counts[b, j]
            out[b, i] = total
