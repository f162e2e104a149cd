"""The restriction of a table's design to the rows of one segment."""

from dataclasses import replace

import numpy as np

from fastboot._types import Array
from fastboot.arrays.grouping import sort_by_code
from fastboot.arrays.ragged import compute_offsets
from fastboot.resampling.design import Design, gather_columns
from fastboot.resampling.sampler import CountSampler


class SubsetDesign(Design):
    """A design over a subset of the rows, so that the cost of a segment scales with its size.

    It has the units that contain those rows. In each of their strata, one remainder unit with one
    extra row represents all other units, which the variance of a domain estimate includes
    (Woodruff 1971).

    `sample_counts` is the multiplicity of each unit of `parent`, and `stratum_sizes` is its sum
    within each stratum.
    """

    def __init__(
        self, parent: Design, rows: Array, sample_counts: Array, stratum_sizes: Array
    ) -> None:
        #: The units of `parent` that contain `rows`.
        self._selected_units, selected_unit_of_row = np.unique(
            parent.units.get_row_units(rows), return_inverse=True
        )
        stratum_of_unit = (
            parent.units.stratum_offsets.searchsorted(self._selected_units, side="right") - 1
        )
        self._strata, self._stratum_starts, selected_sizes = np.unique(
            stratum_of_unit, return_index=True, return_counts=True
        )
        selected_counts = sample_counts[self._selected_units]
        selected_totals = np.add.reduceat(selected_counts, self._stratum_starts, dtype=np.int64)
        remainder_counts = stratum_sizes[self._strata] - selected_totals
        self._has_remainder = remainder_counts > 0

        stratum_offsets = compute_offsets(selected_sizes + self._has_remainder)
        shifts = (stratum_offsets[:-1] - self._stratum_starts).repeat(selected_sizes)
        #: The indices of the selected units and of the remainder units in this design.
        self._selected_indices = np.arange(len(stratum_of_unit)) + shifts
        self._remainder_indices = stratum_offsets[1:][self._has_remainder] - 1
        unit_of_row = np.concatenate(
            [self._selected_indices[selected_unit_of_row], self._remainder_indices]
        )
        row_order, group_offsets = sort_by_code(unit_of_row.astype(np.int32))
        units = replace(
            parent.units,
            n=len(row_order),
            stratum_offsets=stratum_offsets,
            rows=row_order,
            group_offsets=None if parent.units.group_offsets is None else group_offsets,
        )

        sampler = CountSampler(units.unit_count)
        sampler.multiplicity = np.empty(units.unit_count, np.int64)
        sampler.multiplicity[self._selected_indices] = selected_counts
        sampler.multiplicity[self._remainder_indices] = remainder_counts[self._has_remainder]
        sampler.dtype = np.promote_types(parent.sampler.dtype, np.int32).type
        sampler.properties = parent.properties
        super().__init__(units, sampler, parent.key)

    def extract_counts(self, counts: Array, totals: Array) -> Array:
        """Return this design's unit counts, from the parent's `counts` and stratum `totals`."""
        selected_counts = np.empty((len(counts), len(self._selected_units)), counts.dtype)
        gather_columns(counts, self._selected_units, selected_counts)
        out: Array = np.empty((len(counts), self.units.unit_count), self.sampler.dtype)
        if len(self._strata) == 1:
            out[:, : len(self._selected_units)] = selected_counts
            selected_totals = selected_counts.sum(axis=1, dtype=out.dtype, keepdims=True)
        else:
            out[:, self._selected_indices] = selected_counts
            selected_totals = np.add.reduceat(
                selected_counts, self._stratum_starts, axis=1, dtype=out.dtype
            )
        remainder_counts = totals[:, self._strata] - selected_totals
        out[:, self._remainder_indices] = remainder_counts[:, self._has_remainder]
        return out
