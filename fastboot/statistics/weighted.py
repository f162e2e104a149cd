"""Weighted quantiles and trimmed means, from each resample's empirical distribution function."""

from collections.abc import Sequence

import numpy as np

from fastboot._types import Array, Scalar
from fastboot.arrays.jit import inline_kernel, kernel
from fastboot.resampling.layout import TileLayout
from fastboot.resampling.tile import Tile
from fastboot.statistics.evaluator import Evaluator, Reducer, ValueMetadata
from fastboot.statistics.moments import NO_WEIGHT_REASON, CenteredColumns
from fastboot.statistics.ranks import make_quantile_metadata

# A fraction of the total weight within this distance of a level counts as equal to it.
_LEVEL_TOLERANCE = 1e-14


class _WeightedOrderEvaluator(Evaluator):
    """Base class of weighted order statistics, with one value per (column, level) pair."""

    supports_fractional_weights = True

    def __init__(
        self, columns: CenteredColumns, levels: Sequence[float], metadata: ValueMetadata
    ) -> None:
        assert columns.weights is not None
        self._values, self._weights = columns.values, columns.weights[0]
        self._levels = np.array(levels, np.float64)
        self.metadata = [
            metadata._replace(sample_range=sample_range)
            for sample_range in columns.ranges
            for _ in levels
        ]

    def _run_kernel(self, *arrays: Array) -> None:
        raise NotImplementedError

    def make_reducer(self, layout: TileLayout) -> Reducer:
        columns = [
            (layout.units.get_row_units(order), values[order], self._weights[order])
            for values, order in zip(self._values, np.argsort(self._values), strict=True)
        ]

        def reduce_tile(tile: Tile) -> Array:
            out = np.empty((len(columns), len(self._levels), len(tile.counts)))
            cumulative = np.empty(len(self._weights))
            for column, column_out in zip(columns, out, strict=True):
                self._run_kernel(tile.counts, *column, self._levels, cumulative, column_out)
            return out.reshape(len(self.metadata), -1)

        return reduce_tile


class WeightedQuantileEvaluator(_WeightedOrderEvaluator):
    """The inverse of the weighted distribution function, averaged where that is flat.

    This is type 2 of Hyndman and Fan (1996). With equal weights its median is the usual one.
    """

    def __init__(self, columns: CenteredColumns, levels: Sequence[float]) -> None:
        metadata = ValueMetadata("weighted quantile", undefined_when=NO_WEIGHT_REASON)
        super().__init__(columns, levels, metadata)
        self.metadata = make_quantile_metadata(metadata, columns, levels)
        self.quantiles = columns, levels

    def _run_kernel(self, *arrays: Array) -> None:
        _compute_weighted_quantiles(*arrays)


class WeightedTrimmedMeanEvaluator(_WeightedOrderEvaluator):
    """The mean after trimming `proportion` of the weight per tail. Boundary rows count in part."""

    def __init__(self, columns: CenteredColumns, proportion: float) -> None:
        super().__init__(
            columns, [proportion], ValueMetadata("robust", undefined_when=NO_WEIGHT_REASON)
        )

    def _run_kernel(self, *arrays: Array) -> None:
        _compute_weighted_trimmed_means(*arrays)


@inline_kernel
def _accumulate_weights(counts: Array, units: Array, weights: Array, cumulative: Array) -> Scalar:
    """Write the cumulative sum of `counts[units] * weights` to `cumulative`; return the total."""
    total = 0.0
    for i in range(len(units)):
        total += counts[units[i]] * weights[i]
        cumulative[i] = total
    return total


@kernel
def _compute_weighted_quantiles(
    counts: Array,
    units: Array,
    values: Array,
    weights: Array,
    levels: Array,
    cumulative: Array,
    out: Array,
) -> None:
    """Write the quantiles at `levels` to `out` (levels, resamples), or NaN if the weight is 0.

    `counts` has shape (resamples, units). `units`, `values` and `weights` have shape (n,) and are
    sorted by value. `cumulative` (n,) is a workspace.
    """
    for b in range(len(counts)):
        total = _accumulate_weights(counts[b], units, weights, cumulative)
        for k in range(len(levels)):
            out[k, b] = np.nan
            if total > 0:
                lower = np.searchsorted(
                    cumulative, max(total * (levels[k] - _LEVEL_TOLERANCE), 5e-324)
                )
                upper = np.searchsorted(
                    cumulative, min(total * (levels[k] + _LEVEL_TOLERANCE), total)
                )
                out[k, b] = values[lower] / 2 + values[upper] / 2


@kernel
def _compute_weighted_trimmed_means(
    counts: Array,
    units: Array,
    values: Array,
    weights: Array,
    proportions: Array,
    cumulative: Array,
    out: Array,
) -> None:
    """Write the mean with `proportions[0]` trimmed from each tail to `out` (1, resamples).

    The other parameters are those of `_compute_weighted_quantiles`.
    """
    for b in range(len(counts)):
        total = _accumulate_weights(counts[b], units, weights, cumulative)
        low, high = proportions[0] * total, (1 - proportions[0]) * total
        weighted_sum, covered_weight = 0.0, low
        for i in range(len(values)):
            retained_weight = min(cumulative[i], high) - covered_weight
            if retained_weight > _LEVEL_TOLERANCE * total:
                weighted_sum += retained_weight * values[i]
                covered_weight += retained_weight
        out[0, b] = weighted_sum / (covered_weight - low)
