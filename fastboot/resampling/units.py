"""The sampling units of a design: rows or whole groups, ordered by stratum."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastboot._types import Array, Data
from fastboot.arrays.grouping import scatter_add, sort_by_code, to_writable_floats
from fastboot.arrays.ragged import compute_offsets
from fastboot.inputs.containers import check_row_alignment
from fastboot.inputs.labels import encode_columns, split_label_columns


@dataclass(frozen=True, eq=False)
class Units:
    """The assignment of `n` rows to units, and of units to strata."""

    n: int
    #: Stratum h holds the units from `stratum_offsets[h]` up to `stratum_offsets[h + 1]`.
    stratum_offsets: Array
    #: The row indices, sorted by unit. None if that is their original order.
    rows: Array | None = None
    #: Unit u holds `rows[group_offsets[u]:group_offsets[u + 1]]`. None if each unit is one row.
    group_offsets: Array | None = None

    @classmethod
    def from_labels(cls, n: int, groups: Data = None, strata: Data = None) -> Units:
        """Build units from row labels, with groups and strata in order of first appearance."""
        group_codes = _encode_labels(groups, "groups", n)
        stratum_codes = _encode_labels(strata, "strata", n)
        if group_codes is None:
            if stratum_codes is None or not stratum_codes.any():
                return cls(n, np.array([0, n]))
            rows, stratum_offsets = sort_by_code(stratum_codes)
            return cls(n, stratum_offsets, rows)
        stratum_offsets = np.array([0, group_codes.max() + 1])
        if stratum_codes is not None:
            stratum_of_group = np.empty(stratum_offsets[1], np.int32)
            stratum_of_group[group_codes] = stratum_codes
            conflicting_rows = np.flatnonzero(stratum_of_group[group_codes] != stratum_codes)
            if len(conflicting_rows):
                raise ValueError(
                    f"The group of row {conflicting_rows[0]} lies in more than one stratum. "
                    "Each group is resampled as one unit, so all rows of a group need the same "
                    "label in strata. If the labels restart in each stratum, pass both columns as "
                    "groups."
                )
            group_order, stratum_offsets = sort_by_code(stratum_of_group)
            group_codes = np.argsort(group_order).astype(np.int32)[group_codes]
        return cls(n, stratum_offsets, *sort_by_code(group_codes))

    @property
    def unit_count(self) -> int:
        return int(self.stratum_offsets[-1])

    @property
    def is_stratified(self) -> bool:
        return len(self.stratum_offsets) > 2

    @cached_property
    def stratum_sizes(self) -> Array:
        return self.stratum_offsets[1:] - self.stratum_offsets[:-1]

    @cached_property
    def unit_of_row(self) -> Array | None:
        """The unit of each row, or None where unit i is row i."""
        if self.rows is None and self.group_offsets is None:
            return None
        sorted_units = np.arange(self.unit_count, dtype=np.int32)
        if self.group_offsets is not None:
            sorted_units = sorted_units.repeat(np.diff(self.group_offsets))
        if self.rows is None:
            return sorted_units
        unit_of_row = np.empty(self.n, np.int32)
        unit_of_row[self.rows] = sorted_units
        return unit_of_row

    @cached_property
    def is_grouped(self) -> bool:
        """Whether some unit has several rows, or none."""
        return self.group_offsets is not None and bool((np.diff(self.group_offsets) != 1).any())

    def filter_rows(self, mask: Array) -> Units:
        """Return the same units with only the rows in `mask`. Units can become empty."""
        unit_of_row = self.get_row_units(np.flatnonzero(mask)).astype(np.int32)
        group_offsets = compute_offsets(np.bincount(unit_of_row, minlength=self.unit_count))
        return Units(
            len(unit_of_row), self.stratum_offsets, sort_by_code(unit_of_row)[0], group_offsets
        )

    def get_row_units(self, rows: Array) -> Array:
        """Return the unit of each of `rows`, as uint32 so that kernels skip negative indexing."""
        return (
            rows.astype(np.uint32)
            if self.unit_of_row is None
            else self.unit_of_row[rows].view(np.uint32)
        )

    @property
    def stratum_of_row(self) -> Array:
        return self.stratum_offsets.searchsorted(self.get_row_units(np.arange(self.n)), "right") - 1

    @property
    def group_of_row(self) -> Array | None:
        """The group of each row, or None where there are no groups."""
        return None if self.group_offsets is None else self.unit_of_row

    def is_varying_within_units(self, values: Array) -> bool:
        """Return whether `values`, of shape (rows,), differ within any unit."""
        if self.unit_of_row is None:
            return False
        unit_values = np.empty(self.unit_count, values.dtype)
        unit_values[self.unit_of_row] = values
        return bool((unit_values[self.unit_of_row] != values).any())

    def sum_within_units(self, values: Array) -> Array:
        """Sum values of shape (k, rows) within units, to shape (k, units)."""
        if self.unit_of_row is None:
            return values
        totals = np.zeros((len(values), self.unit_count))
        for row_values, unit_values in zip(values, totals, strict=True):
            scatter_add(
                self.unit_of_row, to_writable_floats(row_values)[:, None], unit_values[:, None]
            )
        return totals

    def extract_rows(self, start: int, stop: int) -> tuple[Units, slice] | None:
        """Return the units of rows `start:stop`, and their slice of all units.

        Return None unless those rows make up whole strata.
        """
        if self.unit_of_row is None or self.rows is None:
            return None
        row_units = self.unit_of_row[start:stop]
        low, high = int(row_units.min()), int(row_units.max()) + 1
        group_sizes = (
            None if self.group_offsets is None else np.diff(self.group_offsets[low : high + 1])
        )
        row_count = high - low if group_sizes is None else group_sizes.sum()
        if row_count != stop - start or not np.isin([low, high], self.stratum_offsets).all():
            return None
        stratum_offsets = (
            self.stratum_offsets[(self.stratum_offsets >= low) & (self.stratum_offsets <= high)]
            - low
        )
        group_offsets = None if group_sizes is None else compute_offsets(group_sizes)
        units = Units(stop - start, stratum_offsets, self.rows[start:stop] - start, group_offsets)
        return units, slice(low, high)


@dataclass(frozen=True, eq=False)
class BucketUnits(Units):
    """Units that are buckets. After a scan, one row may hold the sums of a whole bucket."""

    #: The number of buckets in each stratum, including empty ones.
    n_buckets: int = 0
    #: Whether rows, rather than groups, were assigned to the buckets.
    has_row_units: bool = False

    def estimate_sum_of_squares(self, totals: Array) -> float:
        """Estimate the sum of squares of the rows' or groups' values, from the buckets' totals.

        The assignment to buckets is random, so the estimate is the centered sum of squares of
        `totals`, with Bessel's correction.
        """
        stratum_totals = np.add.reduceat(totals, self.stratum_offsets[:-1])
        centered_squares = totals @ totals - stratum_totals @ stratum_totals / self.n_buckets
        return float(centered_squares * self.n_buckets / (self.n_buckets - 1))

    @cached_property
    def is_grouped(self) -> bool:
        return True


def _encode_labels(labels: Data, name: str, n: int) -> Array | None:
    """Return an integer code for each of `n` rows, or None if `labels` has no columns."""
    if labels is None:
        return None
    columns = split_label_columns(labels, name, n)
    check_row_alignment([("the data", range(n)), *((name, column) for column in columns)])
    return encode_columns(columns, name) if columns else None
