"""Exact quantiles of a lazy table and of its resamples, by iterative narrowing of windows.

A *window* is an open interval of values that contains a quantile of practically every resample.
The *exterior intervals* lie between and beyond the windows, and there only each bucket's total
weight matters. Each pass samples the rows inside the windows and narrows them, until all those rows
can be retained. This is the selection algorithm of Floyd and Rivest (1975), with margins that also
cover the variation between resamples.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastboot._types import Array
from fastboot.arrays.grouping import factorize_rows, sort_by_code
from fastboot.arrays.jit import kernel
from fastboot.arrays.ragged import compute_offsets
from fastboot.resampling.schemes.buckets import BucketAggregator
from fastboot.streaming.chunks import Chunk

#: In standard errors: the margin of a new window, and the minimum that a final window must have.
_MARGIN = 8.0
_MIN_MARGIN = 6.5
#: The sample size of the first pass, over all cells, and its growth factor in each further pass.
_INITIAL_SAMPLE_SIZE = 2**16
_SAMPLE_GROWTH_FACTOR = 8


class QuantileTarget(NamedTuple):
    """A statistic or metric whose values are the quantiles at `levels`."""

    source_index: int
    item_index: int
    levels: Sequence[float]
    #: The sets of pattern hashes that it is evaluated on; see `TableSummary.find_pattern_sets`.
    pattern_sets: list[Array]


@dataclass(frozen=True)
class RetainedValues:
    """One element per (pattern, bucket, value). One value represents a whole exterior interval."""

    pattern_hashes: Array
    unit_hashes: Array
    values: Array
    #: The number and the total weight of the element's rows, or estimates if those were sampled.
    row_counts: Array
    weights: Array

    def __len__(self) -> int:
        return len(self.values)

    def get_arrays(self) -> list[Array]:
        return [self.pattern_hashes, self.unit_hashes, self.values, self.row_counts, self.weights]

    def take_elements(self, indices: Array) -> RetainedValues:
        return RetainedValues(*(array[indices] for array in self.get_arrays()))


class CellWindows(NamedTuple):
    """The windows of one cell, and the sampling rate of the rows inside them."""

    #: In ascending order: [low_0, high_0, low_1, high_1, ...].
    edges: Array
    #: A row's inclusion probability per unit of weight. Infinity retains all rows.
    sampling_rate: float

    @property
    def is_exhaustive(self) -> bool:
        return self.sampling_rate == np.inf


class QuantileSearch(NamedTuple):
    """The search for the windows of the quantiles of one table."""

    n_buckets: int
    #: Sorted in ascending order. The next two arrays have one element per pattern.
    pattern_hashes: Array
    cell_of_pattern: Array
    pattern_row_counts: Array

    def collect_values(
        self, target: QuantileTarget, run_pass: Callable[..., RetainedValues]
    ) -> RetainedValues:
        """Return the values that determine the replicates of `target`.

        ``run_pass(summarize, merge)`` runs one pass over the table.
        """
        is_present = np.isin(self.pattern_hashes, target.pattern_sets[0])
        cell_row_counts = np.bincount(self.cell_of_pattern, self.pattern_row_counts * is_present)
        sample_size = max(_INITIAL_SAMPLE_SIZE // int(np.count_nonzero(cell_row_counts)), 4096)
        unbounded = np.array([-np.inf, np.inf])
        windows = [
            CellWindows(unbounded, _compute_sampling_rate(sample_size, row_count, row_count))
            for row_count in cell_row_counts
        ]
        is_first_pass = True
        while True:
            # The sample size differs in each pass, so it also serves as the seed.
            summarize = functools.partial(
                self._sample_chunk, target, windows, is_first_pass, sample_size
            )
            retained = run_pass(summarize, functools.partial(_merge_values, self.n_buckets))
            is_first_pass = False
            sample_size *= _SAMPLE_GROWTH_FACTOR
            cells = self.cell_of_pattern[self.pattern_hashes.searchsorted(retained.pattern_hashes)]
            order, cell_offsets = sort_by_code(cells)
            updated = [
                self._update_windows(retained.take_elements(indices), current, target, sample_size)
                for indices, current in zip(
                    np.split(order, cell_offsets[1:-1]), windows, strict=False
                )
            ]
            if all(new is old for new, old in zip(updated, windows, strict=False)):
                return retained
            windows[: len(updated)] = updated

    def _sample_chunk(
        self,
        target: QuantileTarget,
        windows: list[CellWindows],
        is_first_pass: bool,
        seed: int,
        chunk: Chunk,
    ) -> RetainedValues:
        """Sample the rows of `chunk` inside `windows`, and aggregate the other rows by bucket."""
        [(evaluator, rows, row_count)] = chunk.iter_evaluators(
            (target.source_index, target.item_index)
        )
        assert evaluator.quantiles is not None
        columns, _ = evaluator.quantiles
        values = columns.values[0, :row_count].copy()
        weights = np.ones(row_count) if columns.weights is None else columns.weights[0, :row_count]
        codes = chunk.pattern_codes[rows]
        pattern_indices = self.pattern_hashes.searchsorted(chunk.pattern_hashes)
        pattern_indices = pattern_indices.clip(max=len(self.pattern_hashes) - 1)
        windows_by_code = [windows[cell] for cell in self.cell_of_pattern[pattern_indices]]
        edges = [cell_windows.edges for cell_windows in windows_by_code]
        edge_offsets = compute_offsets(np.array(list(map(len, edges))))
        exterior_ids = np.empty(row_count, np.int32)
        _assign_exterior_intervals(values, codes, np.concatenate(edges), edge_offsets, exterior_ids)
        pattern_hashes = chunk.pattern_hashes[codes]
        unit_hashes = chunk.unit_hashes[rows]

        def take_rows(indices: Array, row_counts: Array, total_weights: Array) -> RetainedValues:
            return RetainedValues(
                pattern_hashes[indices],
                unit_hashes[indices],
                values[indices],
                row_counts,
                total_weights,
            )

        interior_indices = np.flatnonzero(exterior_ids < 0)
        sampling_rates = np.array([cell_windows.sampling_rate for cell_windows in windows_by_code])
        probabilities = sampling_rates[codes[interior_indices]]
        with np.errstate(invalid="ignore"):
            if not is_first_pass:  # The first pass samples uniformly: the total weight is unknown.
                probabilities = probabilities * weights[interior_indices]
            probabilities = np.fmin(probabilities, 1)
        rng = np.random.default_rng([seed, chunk.first_row])
        is_sampled = rng.random(len(interior_indices)) < probabilities
        sampled = interior_indices[is_sampled]
        inverse_probabilities = 1 / probabilities[is_sampled]
        parts = [
            take_rows(sampled, inverse_probabilities, inverse_probabilities * weights[sampled])
        ]

        exterior_indices = np.flatnonzero(exterior_ids >= 0)
        if len(exterior_indices):
            aggregator = BucketAggregator(
                exterior_ids[exterior_indices], unit_hashes[exterior_indices], self.n_buckets
            )
            total_weights = aggregator.sum_values(weights[exterior_indices])
            parts.append(
                take_rows(
                    exterior_indices[aggregator.min_hash_rows],
                    aggregator.row_counts * 1.0,
                    total_weights,
                )
            )
        retained = _concatenate_values(parts)
        # Drops the unused patterns, such as those with a missing segment label.
        return retained.take_elements(np.isin(retained.pattern_hashes, self.pattern_hashes))

    def _update_windows(
        self,
        retained: RetainedValues,
        current: CellWindows,
        target: QuantileTarget,
        sample_size: int,
    ) -> CellWindows:
        """Return a cell's next windows, or `current` itself if it is exhaustive and wide enough."""
        if not retained.weights.any():
            return current if current.is_exhaustive else current._replace(sampling_rate=np.inf)
        if current.is_exhaustive:
            required_edges = self._compute_edges(retained, current, target, _MIN_MARGIN)
            union = _merge_intervals(np.concatenate([current.edges, required_edges]))
            if np.array_equal(union, current.edges):
                return current
        edges = self._compute_edges(retained, current, target, _MARGIN)
        if current.is_exhaustive:
            return CellWindows(_merge_intervals(np.concatenate([current.edges, edges])), np.inf)
        edge_indices = edges.searchsorted(retained.values, "right")
        is_inside = (edge_indices % 2 == 1) & ~np.isin(retained.values, edges)
        row_count = retained.row_counts[is_inside].sum()
        total_weight = retained.weights[is_inside].sum()
        # Equal values are merged, so a window with few distinct values never needs sampling.
        sampled_count = min(current.sampling_rate * total_weight, row_count)
        if 64 * len(np.unique(retained.values[is_inside])) <= sampled_count:
            return CellWindows(edges, np.inf)
        return CellWindows(edges, _compute_sampling_rate(sample_size, row_count, total_weight))

    def _compute_edges(
        self, retained: RetainedValues, current: CellWindows, target: QuantileTarget, margin: float
    ) -> Array:
        """Return window edges at which the CDF is over `margin` standard errors from each level."""
        zero_codes = np.zeros(len(retained), np.int32)
        buckets = BucketAggregator(zero_codes, retained.unit_hashes, self.n_buckets).pair_codes
        order = np.argsort(retained.values)
        values, buckets = retained.values[order], buckets[order]
        last_of_ties = np.flatnonzero(np.append(values[1:] != values[:-1], True))
        distinct_values = values[last_of_ties]
        # An exterior interval is represented by its lower end. This maps that to its upper end.
        exterior_ends = dict(current.edges[1:-1].reshape(-1, 2).tolist())
        edges = []
        for pattern_set in target.pattern_sets:
            weights = retained.weights[order] * np.isin(retained.pattern_hashes[order], pattern_set)
            if not weights.any():
                continue
            cdf, standard_errors = (
                array[last_of_ties] for array in _estimate_cdf(buckets, weights)
            )
            tolerances = margin * standard_errors + 1e-12
            for level in target.levels:
                below = np.flatnonzero(level - cdf > tolerances)
                above = np.flatnonzero(cdf[:-1] - level > tolerances[:-1]) + 1
                low = distinct_values[below[-1]] if len(below) else -np.inf
                high = distinct_values[above[0]] if len(above) else np.inf
                edges += [exterior_ends.get(low, low), high]
        return _merge_intervals(np.array(edges))


def _compute_sampling_rate(sample_size: int, row_count: float, total_weight: float) -> float:
    """Return the rate that samples `sample_size` rows, or infinity if that is at least half."""
    return np.inf if row_count <= 2 * sample_size else sample_size / total_weight


def _estimate_cdf(buckets: Array, weights: Array) -> tuple[Array, Array]:
    """Return the cumulative fraction of `weights`, and its standard error clustered by bucket."""
    weights = weights / weights.sum()
    bucket_weights = np.bincount(buckets, weights)
    cdf = weights.cumsum()
    # The variance is the sum over buckets of (cumulative weight - cdf * total weight) ** 2.
    increments = np.empty(len(weights))
    _compute_square_increments(buckets, weights, np.zeros(len(bucket_weights)), increments)
    cross_products = (weights * bucket_weights[buckets]).cumsum()
    sum_of_squares = bucket_weights @ bucket_weights
    variances = increments.cumsum() - 2 * cdf * cross_products + cdf**2 * sum_of_squares
    return cdf, np.sqrt(np.maximum(variances, 0))


def _merge_intervals(edges: Array) -> Array:
    """Merge the intervals that overlap or touch. `edges` alternates lower and upper ends."""
    lows, highs = np.sort(edges[::2]), np.sort(edges[1::2])
    is_disjoint = lows[1:] > highs[:-1]
    lows, highs = lows[np.append(True, is_disjoint)], highs[np.append(is_disjoint, True)]
    return np.column_stack([lows, highs]).ravel()


def _concatenate_values(parts: Sequence[RetainedValues]) -> RetainedValues:
    fields = zip(*(part.get_arrays() for part in parts), strict=True)
    return RetainedValues(*map(np.concatenate, fields))


def _merge_values(n_buckets: int, parts: Sequence[RetainedValues]) -> RetainedValues:
    """Concatenate `parts`, and sum the elements with the same pattern, bucket and value."""
    retained = _concatenate_values(parts)
    if not len(retained):
        return retained
    codes = factorize_rows([retained.pattern_hashes, retained.values])[0]
    aggregator = BucketAggregator(codes, retained.unit_hashes, n_buckets)
    return replace(
        retained.take_elements(aggregator.min_hash_rows),
        row_counts=aggregator.sum_values(retained.row_counts),
        weights=aggregator.sum_values(retained.weights),
    )


@kernel
def _assign_exterior_intervals(
    values: Array, codes: Array, edges: Array, edge_offsets: Array, out: Array
) -> None:
    """Write the id of each row's exterior interval to `out`, or -1 for a row inside a window.

    `values`, `codes` and `out` have shape (rows,). The windows of code k are
    ``edges[edge_offsets[k]:edge_offsets[k + 1]]``. An id is the index in `edges` of the upper edge
    of the preceding window, or else of the code's first edge. That edge overwrites the row's value.
    """
    for i in range(len(values)):
        first_edge, value = edge_offsets[codes[i]], values[i]
        crossed_count = np.int64(0)  # The number of edges below the value: odd inside a window.
        for j in range(first_edge, edge_offsets[codes[i] + 1], 2):
            if value > edges[j]:
                crossed_count += 2 if value >= edges[j + 1] else 1
        edge_index = first_edge + max(crossed_count - 1, 0)
        out[i] = -1 if crossed_count % 2 else edge_index
        values[i] = value if crossed_count % 2 else edges[edge_index]


@kernel
def _compute_square_increments(
    buckets: Array, weights: Array, running_totals: Array, out: Array
) -> None:
    """Write to `out` how much each of `weights` increases the sum of squared bucket totals.

    `buckets`, `weights` and `out` have shape (elements,). `running_totals` (buckets,) must be zero.
    """
    for i in range(len(buckets)):
        out[i] = weights[i] * (2 * running_totals[buckets[i]] + weights[i])
        running_totals[buckets[i]] += weights[i]
