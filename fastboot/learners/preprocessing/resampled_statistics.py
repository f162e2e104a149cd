"""The statistics of variables in each resample of a tile."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastboot._types import Array, Scalar
from fastboot.arrays.jit import inline_kernel, kernel
from fastboot.learners.preprocessing.maps import ColumnMaps
from fastboot.learners.preprocessing.table import Variable, VariableTable
from fastboot.statistics.ranks import interpolate_linear


class CategoryCheck(NamedTuple):
    """The data with which an encoder detects unknown categories of one feature at prediction."""

    #: The variable that holds each row's category index.
    variable: Variable
    #: Shape (resamples,): the category index of a missing value after imputation, or -1.
    fill_indices: Array
    #: Shape (resamples, categories + 1): whether the encoder knows the category. The last column,
    #: which index -1 selects, is False.
    known_mask: Array
    #: Whether an unknown category raises an error instead of a warning.
    is_error: bool


class ResampledTable:
    """A table with the row counts of a tile, and the per-resample masks that the steps update."""

    def __init__(self, table: VariableTable, counts: Array, weights: Array | None) -> None:
        self.table = table
        self._counts = counts
        self._weights = weights
        #: Shape (resamples, 1).
        self.sample_sizes = self._float_counts.sum(axis=1, keepdims=True)
        #: Whether the compiled steps reproduce scikit-learn's fit on each resample.
        self.is_supported = self.sample_sizes[:, 0] > 0
        #: Whether each resample lacks the category that an encoder drops when fitted on all rows.
        self.lacks_baseline = np.zeros(len(counts), bool)
        self.category_checks: list[CategoryCheck] = []
        self._level_counts: dict[Variable, Array] = {}

    @cached_property
    def _float_counts(self) -> Array:
        return self._counts.astype(np.float64)

    def require_condition(self, condition: Any) -> None:
        """Mark as unsupported each resample for which `condition` is False in any column."""
        self.is_supported &= condition.reshape(len(self._counts), -1).all(axis=1)

    def count_levels(self, variable: Variable) -> Array:
        """Return the count of each level of `variable`, with shape (resamples, levels)."""
        if variable not in self._level_counts:
            levels, level_indices = self.table.get_levels(variable)
            self._level_counts[variable] = np.zeros((len(self._counts), len(levels)))
            _count_levels(self._float_counts, level_indices, self._level_counts[variable])
        return self._level_counts[variable]

    def count_missing(self, variables: Sequence[Variable], maps: ColumnMaps) -> Array:
        """Return the count of values that `maps` leave missing, with shape (resamples, columns)."""
        missing_rows = [self.table.get_missing_rows(variable) for variable in variables]
        counts = np.column_stack([self._float_counts[:, rows].sum(axis=1) for rows in missing_rows])
        return counts * np.isnan(maps.fill)

    def compute_moments(
        self, variables: Sequence[Variable], maps: ColumnMaps, is_weighted: bool = False
    ) -> tuple[Array, Array, Array]:
        """Return the total weight, mean and variance of each column's non-missing values."""
        weights = self._float_counts
        if is_weighted and self._weights is not None:
            weights = weights * self._weights
        center, incomplete_indices, terms = self.table.get_moment_terms(variables)
        boundaries = [len(variables), 2 * len(variables)]
        sums, square_sums, mask_sums = np.split(weights @ terms.T, boundaries, axis=1)
        missing_weight = np.zeros(sums.shape)
        missing_weight[:, incomplete_indices] = mask_sums
        fill_deviation = np.nan_to_num(maps.fill - center)
        total_weight = weights.sum(axis=1, keepdims=True) - missing_weight * np.isnan(maps.fill)
        mean = (sums + missing_weight * fill_deviation) / total_weight
        mean_square = (square_sums + missing_weight * fill_deviation**2) / total_weight
        variance = mean_square - mean * mean
        # A smaller variance has lost too many digits to cancellation.
        self.require_condition(~maps.retained_mask | (variance >= 1e-6 * mean_square))
        return total_weight, maps.transform_values(center + mean), variance * maps.slope**2

    def compute_quantiles(
        self, variables: Sequence[Variable], maps: ColumnMaps, probabilities: Sequence[float]
    ) -> Array:
        """Return NumPy's default quantiles, with shape (probabilities, resamples, columns)."""
        quantiles = np.empty((len(variables), len(probabilities), len(self._counts)))
        probability_array = np.array(probabilities, np.float64)
        for variable, fill, out in zip(variables, maps.fill.T, quantiles, strict=True):
            levels, _ = self.table.get_levels(variable)
            level_counts = self.count_levels(variable)
            _compute_quantiles(levels, level_counts, fill.copy(), probability_array, out)
        return maps.transform_values(quantiles.transpose(1, 2, 0))


@kernel
def _count_levels(counts: Array, level_indices: Array, out: Array) -> None:
    """Add `counts[b, i]` to `out[b, level_indices[i]]`.

    Shapes: `counts` (resamples, rows), `level_indices` (rows,), `out` (resamples, levels).
    """
    for b in range(len(counts)):
        row_counts, level_counts = counts[b], out[b]
        for i in range(len(level_indices)):
            level_counts[level_indices[i]] += row_counts[i]


@kernel
def _compute_quantiles(
    levels: Array, level_counts: Array, fill: Array, probabilities: Array, out: Array
) -> None:
    """Write to `out[k, b]` the quantile at `probabilities[k]` of resample b.

    `levels` is sorted, and `level_counts` has shape (resamples, levels). Its last column counts the
    missing values, which take the value `fill[b]`, or are omitted if that is NaN. A resample with
    only missing values gets NaN.
    """
    for b in range(len(level_counts)):
        counts = level_counts[b, :-1]
        fill_count = 0.0 if np.isnan(fill[b]) else level_counts[b, -1]
        present_count = fill_rank = 0
        for i in range(len(counts)):
            present_count += int(counts[i])
            fill_rank += int(counts[i]) * (levels[i] < fill[b])
        for k in range(len(probabilities)):
            rank = (present_count + fill_count - 1) * probabilities[k]
            out[k, b] = np.nan
            if present_count:
                lower = _select_rank(levels, counts, fill[b], fill_rank, fill_count, np.floor(rank))
                upper = _select_rank(levels, counts, fill[b], fill_rank, fill_count, np.ceil(rank))
                out[k, b] = interpolate_linear(lower, upper, rank - np.floor(rank))


@inline_kernel
def _select_rank(
    levels: Array, counts: Array, fill: Scalar, fill_rank: Scalar, fill_count: Scalar, rank: Scalar
) -> Scalar:
    """Return the order statistic at the zero-based `rank`.

    The sample has `counts[i]` values equal to `levels[i]`, which is sorted, and `fill_count` values
    equal to `fill`, which start at `fill_rank`.
    """
    if rank >= fill_rank:
        if rank < fill_rank + fill_count:
            return fill
        rank -= fill_count
    for i in range(len(counts)):
        rank -= counts[i]
        if rank < 0:
            return levels[i]
    return np.nan
