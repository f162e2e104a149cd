"""The labels, patterns and scales of a lazy table, derived from its representative rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from fastboot._types import Array
from fastboot.arrays.grouping import sort_by_code
from fastboot.estimation.source import Source, Standardization
from fastboot.statistics.moments import compute_binary_scale
from fastboot.streaming.chunks import CellStandardizations, Chunk, ScanPlan, flatten_sources
from fastboot.streaming.readers import LazyTable

#: Above this ratio of |center| to scale, sums about zero lose too much precision to cancellation,
#: so the data are centered in an additional pass.
_MAX_CENTER_TO_SCALE_RATIO = 1e3


class TableSummary:
    """The sources on the representative rows, with the pattern and the cell of each such row."""

    def __init__(
        self,
        plan: ScanPlan,
        table: LazyTable,
        representatives: pa.Table,
        options: Mapping[str, Any],
    ) -> None:
        frame = table.to_native(representatives.select(plan.all_columns))
        self.sources_by_arm = plan.read_sources(frame, **options)
        self.sources = flatten_sources(self.sources_by_arm)
        self.rows = self.sources[0].rows
        chunk = Chunk(plan, representatives)
        codes = chunk.pattern_codes
        if self.rows.retained_mask is not None:
            codes = codes[self.rows.retained_mask]
        #: The sorted pattern hashes, the first row of each pattern, and each row's pattern index.
        self.pattern_hashes, self.first_rows, self.pattern_of_row = np.unique(
            chunk.pattern_hashes[codes], return_index=True, return_inverse=True
        )
        #: The sorted cell hashes, and each row's cell index.
        self.cell_hashes, self.cell_of_row = np.unique(
            chunk.cell_hashes[codes], return_inverse=True
        )

    def compute_standardizations(self) -> CellStandardizations | None:
        """Return a robust center and scale per cell, or None if raw sums are precise enough."""
        order, cell_offsets = sort_by_code(self.cell_of_row)
        standardizations = []
        is_needed = False
        for source in self.sources:
            columns = source.get_centered_columns()
            if source.rows.weights is not None:
                columns = np.where(source.rows.weights > 0, columns, np.nan)
            columns = np.where(np.isfinite(columns), columns, np.nan)[:, order]
            centers = _compute_cell_medians(columns, cell_offsets)
            deviations = np.abs(columns - centers.repeat(np.diff(cell_offsets), axis=1))
            scales = _compute_cell_medians(
                np.where(deviations > 0, deviations, np.nan), cell_offsets
            )
            is_exact = (centers == 1) & (scales == 0)  # Sums of ones have no rounding error.
            is_ill_conditioned = (np.abs(centers) > _MAX_CENTER_TO_SCALE_RATIO * scales) & ~is_exact
            has_extreme_scale = (scales > 0) & ((scales < 1e-30) | (scales > 1e30))
            is_needed |= bool((is_ill_conditioned | has_extreme_scale).any())
            standardizations.append(Standardization(centers, compute_binary_scale(scales)))
        return CellStandardizations(self.cell_hashes, standardizations) if is_needed else None

    def find_pattern_sets(self, source: Source, item_index: int) -> list[Array]:
        """Return the distinct sets of pattern hashes on which an item of `source` is evaluated.

        The first has the patterns in which the item is present. In a paired comparison, the others
        are its intersections with those of each other source.
        """

        def get_present_mask(side: Source) -> Array:
            mask = side.items[item_index].present_mask
            return (
                np.ones(len(self.pattern_hashes), bool) if mask is None else mask[self.first_rows]
            )

        sides = [source, *self.sources] if len(self.sources_by_arm) > 1 else [source]
        masks = [get_present_mask(source) & get_present_mask(side) for side in sides]
        distinct_masks = {mask.tobytes(): mask for mask in masks}
        return [self.pattern_hashes[mask] for mask in distinct_masks.values()]


def _compute_cell_medians(columns: Array, cell_offsets: Array) -> Array:
    """Return the upper medians of `columns` (columns, rows), with shape (columns, cells).

    Cell k has rows ``cell_offsets[k]:cell_offsets[k + 1]``. NaN is skipped, and all NaN gives 0.
    """
    cell_starts = cell_offsets[:-1]
    cell_of_row = np.arange(len(cell_starts)).repeat(np.diff(cell_offsets))
    medians = np.zeros((len(columns), len(cell_starts)))
    for column, out in zip(columns, medians, strict=True):
        valid_counts = np.add.reduceat(~np.isnan(column), cell_starts, dtype=np.int64)
        out[:] = column[np.lexsort((column, cell_of_row))][cell_starts + valid_counts // 2]
    return np.nan_to_num(medians)
