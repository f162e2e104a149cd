"""Quantiles, trimmed means and Spearman's correlation, with one sort for all resamples.

A resample's quantile lies within about sqrt(n) ranks of the sample quantile, called the pivot. One
vectorized sum counts the draws below the pivot, and a short linear search from the pivot finds the
required rank.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastboot._types import Array, Scalar
from fastboot.arrays.jit import inline_kernel, kernel
from fastboot.resampling.layout import TileLayout
from fastboot.resampling.tile import Tile
from fastboot.statistics.evaluator import Evaluator, OrderStatisticWindow, Reducer, ValueMetadata
from fastboot.statistics.moments import CORRELATION_METADATA, CenteredColumns
from fastboot.statistics.sums import TermSums

_MAX_MASK_COUNT = 16
_MAX_WINDOW_RANKS = 256


class SortedColumns(NamedTuple):
    """Each column's values in ascending order, and their units. Both have shape (columns, n)."""

    values: Array
    units: Array


class _OrderStatisticEvaluator(Evaluator):
    """Base class of statistics of sorted columns, with a pivot at each quantile in `levels`."""

    nanoseconds_per_row = 0.5

    def __init__(self, columns: CenteredColumns, levels: Sequence[float]) -> None:
        self._columns, self._levels = columns, np.array(levels, np.float64)

    def _sort_columns(self, layout: TileLayout) -> tuple[SortedColumns, Array, Array]:
        """Return the sorted columns, their argsort, and the cumulative sample counts."""
        order = np.argsort(self._columns.values, axis=1)
        values = np.take_along_axis(self._columns.values, order, axis=1)
        sorted_columns = SortedColumns(
            np.ascontiguousarray(values), np.ascontiguousarray(layout.units.get_row_units(order))
        )
        return (
            sorted_columns,
            order,
            layout.sample_counts[sorted_columns.units].cumsum(axis=1, dtype=np.int64),
        )

    def _find_pivots(self, layout: TileLayout) -> tuple[SortedColumns, Array, Array]:
        """Return the sorted columns, pivot indices of shape (columns, levels), and the argsort."""
        sorted_columns, order, cumulative_counts = self._sort_columns(layout)
        pivots = np.array(
            [column.searchsorted(self._levels * column[-1]) for column in cumulative_counts]
        )
        return sorted_columns, pivots, order


def _build_pivot_masks(order: Array, pivots: Array) -> Array:
    """Return 0/1 masks of the rows below each pivot, with shape (columns, levels, n)."""
    masks = np.zeros((*pivots.shape, order.shape[1]))
    for (column, k), pivot in np.ndenumerate(pivots):
        masks[column, k, order[column, :pivot]] = 1.0
    return masks


def make_quantile_metadata(
    metadata: ValueMetadata, columns: CenteredColumns, levels: Sequence[float]
) -> list[ValueMetadata]:
    """Return a copy of `metadata` for each (column, level) pair."""
    return [
        metadata._replace(
            sample_range=sample_range, quantile_level=level, observations=(values, None)
        )
        for values, sample_range in zip(columns.values, columns.ranges, strict=True)
        for level in levels
    ]


class QuantileEvaluator(_OrderStatisticEvaluator):
    """NumPy's default quantiles (type 7 of Hyndman and Fan 1996), column by column."""

    def __init__(self, columns: CenteredColumns, levels: Sequence[float]) -> None:
        super().__init__(columns, levels)
        metadata = ValueMetadata("quantile", undefined_when="a resample is empty")
        self.metadata = make_quantile_metadata(metadata, columns, levels)
        self.quantiles = columns, levels

    def make_reducer(self, layout: TileLayout) -> Reducer:
        sorted_columns, pivots, order = self._find_pivots(layout)
        level_count = len(self._levels)
        # Sums of masks are vectorized, but each mask takes as much memory as the data.
        uses_masks = level_count <= 2 or (
            level_count <= _MAX_MASK_COUNT and order.size * level_count <= 2**23
        )
        terms = [_build_pivot_masks(order, pivots).reshape(pivots.size, -1)] if uses_masks else []
        sums = TermSums([*terms, None], layout)
        level_order = np.argsort(self._levels)

        def reduce_tile(tile: Tile) -> Array:
            *mask_sums, sizes = sums.compute_sums(tile)
            out = mask_sums[0] if uses_masks else np.empty((pivots.size, len(tile.counts)))
            if not uses_masks:
                _count_below_pivots(tile.counts, sorted_columns.units, pivots, level_order, out)
            sizes = _broadcast_sizes(sizes, tile)
            _compute_quantiles(tile.counts, sorted_columns, self._levels, pivots, sizes, out)
            return out

        return reduce_tile

    def get_order_statistics(self, layout: TileLayout) -> OrderStatisticWindow:
        n, levels = int(layout.sample_counts.sum()), self._levels
        # Six standard deviations of the rank of a resample's quantile, plus 16 ranks for small n.
        margins = 6 * np.sqrt(n * levels * (1 - levels)) + 16
        first, last = np.clip([n * levels - margins, n * levels + margins], 1, n).round()
        ranks = np.linspace(first, last, min(n, _MAX_WINDOW_RANKS), axis=1).round().astype(np.int64)
        if (layout.sample_counts == 1).all():
            values = np.sort(self._columns.values)[:, ranks - 1]
        else:
            sorted_columns, _, cumulative_counts = self._sort_columns(layout)
            pairs = zip(sorted_columns.values, cumulative_counts, strict=True)
            values = np.array(
                [column[cumulative.searchsorted(ranks)] for column, cumulative in pairs]
            )
        column_count = len(values)
        return OrderStatisticWindow(
            np.tile(levels, column_count),
            np.full(len(self.metadata), float(n)),
            np.tile(ranks.astype(np.float64), (column_count, 1)),
            values.reshape(len(self.metadata), -1),
        )

    def compute_jackknife(self, layout: TileLayout) -> Array | None:
        if layout.units.is_grouped:
            return None
        sorted_columns, _, cumulative_counts = self._sort_columns(layout)
        out = np.empty((len(cumulative_counts), len(self._levels), len(layout.sample_counts)))
        for column, k in np.ndindex(out.shape[:2]):
            size = cumulative_counts[column, -1]
            fractional_rank = (size - 2) * self._levels[k]
            ranks = np.minimum(int(fractional_rank) + np.arange(3), size - 1)
            indices = cumulative_counts[column].searchsorted(ranks, side="right")
            lower, middle, upper = sorted_columns.values[column, indices]
            # The quantile interpolates between two of these three order statistics. Which two
            # depends on whether the deleted row ranks below, at or above the middle one.
            pairs = (middle, upper), (lower, upper), (lower, middle)
            cases = [interpolate_linear(*pair, fractional_rank % 1) for pair in pairs]
            lengths = np.diff([-1, indices[0], indices[1], len(layout.sample_counts) - 1])
            out[column, k, sorted_columns.units[column]] = np.repeat(cases, lengths)
        return out.reshape(len(self.metadata), -1)


class TrimmedMeanEvaluator(_OrderStatisticEvaluator):
    """SciPy's `trim_mean`, column by column."""

    def __init__(self, columns: CenteredColumns, proportion: float) -> None:
        super().__init__(columns, [proportion, 1 - proportion])
        metadata = ValueMetadata("robust", undefined_when="a resample is empty")
        self.metadata = [
            metadata._replace(sample_range=sample_range) for sample_range in columns.ranges
        ]

    def make_reducer(self, layout: TileLayout) -> Reducer:
        sorted_columns, pivots, order = self._find_pivots(layout)
        masks = _build_pivot_masks(order, pivots)
        center = self._columns.center
        sorted_columns = sorted_columns._replace(values=sorted_columns.values - center)
        is_between_pivots = (masks[:, 1] > masks[:, 0]) & np.isfinite(self._columns.values)
        central_values = np.where(is_between_pivots, self._columns.values - center, 0.0)
        sums = TermSums([central_values, masks.reshape(pivots.size, -1), None], layout)

        def reduce_tile(tile: Tile) -> Array:
            out, counts_below, sizes = sums.compute_sums(tile)
            _compute_trimmed_means(
                tile.counts,
                sorted_columns,
                self._levels[0],
                pivots,
                counts_below,
                _broadcast_sizes(sizes, tile),
                out,
            )
            return center + out

        return reduce_tile

    def compute_jackknife(self, layout: TileLayout) -> Array | None:
        if layout.units.is_grouped:
            return None
        sorted_columns, _, cumulative_counts = self._sort_columns(layout)
        out = np.empty(cumulative_counts.shape)
        for column, values in enumerate(sorted_columns.values):
            size, cumulative = cumulative_counts[column, -1], cumulative_counts[column]
            trimmed_count = int(self._levels[0] * (size - 1))
            retained_counts = np.diff(
                cumulative.clip(trimmed_count, size - trimmed_count), prepend=trimmed_count
            )
            retained_values = values[retained_counts > 0]
            mean = retained_values @ retained_counts[retained_counts > 0] / retained_counts.sum()
            winsorized = values.clip(retained_values[0], retained_values[-1])
            shift = (mean - winsorized) / (retained_counts.sum() - 1)
            out[column, sorted_columns.units[column]] = mean + shift
        return out


def _broadcast_sizes(sizes: Array, tile: Tile) -> Array:
    """Return the size of each resample of `tile`. A fixed size is stored once in `sizes`."""
    return np.full(len(tile.resample_ids), sizes[0])


@inline_kernel
def interpolate_linear(lower: Scalar, upper: Scalar, fraction: Scalar) -> Scalar:
    """Return the point at `fraction` from `lower` to `upper`, rounded as in `np.quantile`."""
    if fraction == 0 or lower == upper:
        return lower
    difference = upper - lower
    if not np.isfinite(difference):
        return lower * (1 - fraction) + upper * fraction
    return lower + difference * fraction if fraction < 0.5 else upper - difference * (1 - fraction)


@inline_kernel
def _replace_nonfinite(value: Scalar) -> Scalar:
    """Return `value` if it is finite, and otherwise 0."""
    return value if np.isfinite(value) else 0.0


@inline_kernel
def _find_rank(
    counts: Array, units: Array, values: Array, index: Scalar, count_below: Scalar, rank: Scalar
) -> tuple[Scalar, Scalar, Scalar]:
    """Search a sorted column, from `index`, for the row that holds the draw of 0-based `rank`.

    `counts` has shape (units,), and `units` and `values` (n,) are sorted by value. `count_below` is
    the number of draws before `index`. Return the row's index, the number of draws before it, and
    the sum of the finite draws traversed, which is negated for a backward search.
    """
    traversed_sum = 0.0
    while count_below > rank:
        index -= 1
        draw_count = np.int64(counts[units[np.uint64(index)]])
        count_below -= draw_count
        traversed_sum -= draw_count * _replace_nonfinite(values[np.uint64(index)])
    while True:
        draw_count = np.int64(counts[units[np.uint64(index)]])
        if count_below + draw_count > rank:
            return index, count_below, traversed_sum
        traversed_sum += draw_count * _replace_nonfinite(values[np.uint64(index)])
        count_below += draw_count
        index += 1


@kernel
def _count_below_pivots(
    counts: Array, units: Array, pivots: Array, level_order: Array, out: Array
) -> None:
    """Write the number of draws below each pivot to `out` (columns * levels, resamples).

    `counts` has shape (resamples, units), `units` (columns, n) and `pivots` (columns, levels).
    `level_order` sorts the levels, so that each resample takes one pass over a sorted column.
    """
    for column in range(len(units)):
        for b in range(len(counts)):
            unit_counts = counts[b]
            count_below = start = 0
            for k in level_order:
                units_between_pivots = units[column, start : pivots[column, k]]
                for i in range(len(units_between_pivots)):
                    count_below += unit_counts[units_between_pivots[i]]
                start = pivots[column, k]
                out[column * len(level_order) + k, b] = count_below


@kernel
def _compute_quantiles(
    counts: Array,
    sorted_columns: SortedColumns,
    levels: Array,
    pivots: Array,
    sizes: Array,
    out: Array,
) -> None:
    """Write the quantiles at `levels` to `out` (columns * levels, resamples).

    On entry, `out` holds the number of draws below each pivot. `counts` has shape (resamples,
    units), `pivots` (columns, levels) and `sizes` (resamples,). An empty resample gives NaN.
    """
    for j in range(len(out)):
        column, k = divmod(j, len(levels))
        units, values = sorted_columns.units[column], sorted_columns.values[column]
        for b in range(len(counts)):
            if sizes[b] == 0:
                out[j, b] = np.nan
                continue
            fractional_rank = (sizes[b] - 1) * levels[k]
            rank = int(fractional_rank)
            index, count_below, _ = _find_rank(
                counts[b], units, values, pivots[column, k], int(out[j, b]), rank
            )
            next_index, _, _ = _find_rank(
                counts[b], units, values, index, count_below, rank + (fractional_rank > rank)
            )
            out[j, b] = interpolate_linear(
                values[index], values[next_index], fractional_rank - rank
            )


@kernel
def _compute_trimmed_means(
    counts: Array,
    sorted_columns: SortedColumns,
    proportion: float,
    pivots: Array,
    counts_below: Array,
    sizes: Array,
    out: Array,
) -> None:
    """Write the trimmed means to `out` (columns, resamples).

    On entry, `out` holds the sum of the finite draws between a column's two `pivots` (columns, 2),
    and `counts_below` (2 * columns, resamples) the number of draws below each pivot. `counts` has
    shape (resamples, units) and `sizes` (resamples,). An empty resample gives NaN.
    """
    for column in range(len(out)):
        units, values = sorted_columns.units[column], sorted_columns.values[column]
        for b in range(len(counts)):
            if sizes[b] == 0:
                out[column, b] = np.nan
                continue
            first_rank = int(proportion * sizes[b])
            last_rank = int(sizes[b]) - first_rank - 1
            below_lower_pivot = int(counts_below[2 * column, b])
            below_upper_pivot = int(counts_below[2 * column + 1, b])
            index, count_below, traversed_sum = _find_rank(
                counts[b], units, values, pivots[column, 0], below_lower_pivot, first_rank
            )
            min_retained = values[index]
            finite_min = _replace_nonfinite(min_retained)
            out[column, b] -= traversed_sum + (first_rank - count_below) * finite_min
            index, count_below, traversed_sum = _find_rank(
                counts[b], units, values, pivots[column, 1], below_upper_pivot, last_rank
            )
            out[column, b] += traversed_sum + (last_rank + 1 - count_below) * values[index]
            out[column, b] /= last_rank + 1 - first_rank
            if not np.isfinite(min_retained):
                out[column, b] = min_retained + values[index]


class SpearmanEvaluator(Evaluator):
    """Spearman's (1904) correlation: the Pearson correlation of midranks within each resample.

    A row of weight w counts as w rows, both in the ranks and in their correlation.
    """

    nanoseconds_per_row = 3.0
    metadata = (CORRELATION_METADATA._replace(family="robust"),)

    def __init__(self, columns: CenteredColumns) -> None:
        self._weights = columns.weights
        self._dense_ranks = np.array(
            [np.unique(column, return_inverse=True)[1] for column in columns.values], np.uint32
        )

    def make_reducer(self, layout: TileLayout) -> Reducer:
        order = np.argsort(self._dense_ranks[0], kind="stable")
        dense_ranks = np.ascontiguousarray(self._dense_ranks[:, order])
        units = layout.units.get_row_units(order)
        weights = None if self._weights is None else self._weights[0, order]
        dtype = np.int64 if weights is None else np.float64
        shape = (2, int(dense_ranks.max()) + 1)

        def reduce_tile(tile: Tile) -> Array:
            out = np.empty((1, len(tile.counts)))
            row_weights = np.empty(len(units), dtype)
            midranks = np.empty(shape, dtype)
            _compute_spearman(
                tile.counts, units, dense_ranks, weights, row_weights, midranks, out[0]
            )
            return out

        return reduce_tile


@kernel
def _compute_spearman(
    counts: Array,
    units: Array,
    dense_ranks: Array,
    weights: Array | None,
    row_weights: Array,
    midranks: Array,
    out: Array,
) -> None:
    """Write the rank correlation of each resample in `counts` (resamples, units) to `out`.

    `dense_ranks` (2, n) numbers each column's distinct values in ascending order. `units` and
    `weights` have shape (n,). `row_weights` (n,) and `midranks` (2, distinct values) are
    workspaces. A constant column gives NaN.
    """
    x, y, x_midranks, y_midranks = dense_ranks[0], dense_ranks[1], midranks[0], midranks[1]
    for b in range(len(counts)):
        midranks.fill(0)
        unit_counts = counts[b]
        total_weight = x_midranks[0]  # A zero of the workspace's dtype.
        for i in range(len(units)):
            draw_count = unit_counts[units[i]]
            row_weights[i] = draw_count if weights is None else draw_count * weights[i]
            x_midranks[x[i]] += row_weights[i]
            y_midranks[y[i]] += row_weights[i]
            total_weight += row_weights[i]
        x_below = y_below = total_weight - total_weight
        xx = yy = xy = 0.0
        # Replace the weight of each distinct value with twice its centered midrank.
        for rank in range(len(x_midranks)):
            x_ties, y_ties = x_midranks[rank], y_midranks[rank]
            x_midranks[rank] = 2 * x_below + x_ties - total_weight
            y_midranks[rank] = 2 * y_below + y_ties - total_weight
            xx += x_ties * float(x_midranks[rank]) ** 2
            yy += y_ties * float(y_midranks[rank]) ** 2
            x_below, y_below = x_below + x_ties, y_below + y_ties
        for i in range(len(units)):
            xy += float(row_weights[i]) * x_midranks[x[i]] * y_midranks[y[i]]
        out[b] = max(-1.0, min(xy / np.sqrt(xx * yy), 1.0)) if xx * yy > 0 else np.nan
