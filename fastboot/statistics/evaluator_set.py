"""Evaluation of several statistics on the same resamples."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastboot._types import Array
from fastboot.arrays.ragged import compute_slices
from fastboot.execution.scheduler import BatchConfig
from fastboot.execution.threads import should_use_threads
from fastboot.resampling.layout import TileLayout
from fastboot.resampling.tile import Tile
from fastboot.statistics.evaluator import Evaluator, OrderStatisticWindow
from fastboot.statistics.standard_errors import (
    EffectFunction,
    PreparedEvaluator,
    make_standard_error_estimator,
)
from fastboot.statistics.sums import TermSums

#: From this many resamples per tile, an evaluator's Python overhead is less than its kernel time.
_AMORTIZING_TILE_SIZE = 512


class TileValues(NamedTuple):
    """The values of a tile, with shape (values, resamples)."""

    values: Array
    #: The standard errors of `values`. Only the rows of studentized evaluators are filled.
    standard_errors: Any = None


class EvaluatorSet:
    """Evaluators that are prepared for one `layout` and share the sums of their terms.

    The keys of `studentized` are the indices of the evaluators that also compute standard errors.
    Each maps to None, or to the index of a baseline evaluator, in which case the standard errors
    are those of `effect` relative to that baseline.
    """

    def __init__(
        self,
        evaluators: Sequence[Evaluator],
        layout: TileLayout,
        studentized: Mapping[int, int | None],
        effect: EffectFunction | None = None,
    ) -> None:
        self._layout = layout
        self._prepared = [
            PreparedEvaluator(evaluator, evaluator.make_reducer(layout)) for evaluator in evaluators
        ]
        self._slices = compute_slices(len(evaluator.metadata) for evaluator in evaluators)
        self._error_estimators = {}
        for k, baseline in studentized.items():
            operands = [self._prepared[j] for j in (baseline, k) if j is not None]
            contrast_effect = None if baseline is None else effect
            self._error_estimators[k] = make_standard_error_estimator(
                operands, contrast_effect, layout
            )
        sources: list[Any] = [*evaluators, *self._error_estimators.values()]
        self._sums = TermSums([term for source in sources for term in source.terms], layout)
        self.value_count = self._slices[-1].stop

    def reduce_tile(self, tile: Tile, value_indices: Array | None = None) -> TileValues:
        """Evaluate all resamples of `tile`.

        If `value_indices` is given, other values may be left uninitialized, and no standard errors
        are computed.
        """
        selected: Sequence[int] = range(len(self._prepared))
        if value_indices is not None:
            selected = self._find_evaluators(value_indices)
        values = np.empty((self.value_count, len(tile.resample_ids)))
        with np.errstate(all="ignore"):
            needs_sums = any(self._prepared[k].evaluator.terms for k in selected)
            totals = self._sums.compute_sums(tile) if needs_sums else []
            for k in selected:
                values[self._slices[k]] = self._prepared[k].compute_values(tile, self._sums, totals)
            if value_indices is not None or not self._error_estimators:
                return TileValues(values)
            standard_errors = np.empty_like(values)
            for k, estimator in self._error_estimators.items():
                standard_errors[self._slices[k]] = estimator(tile, self._sums, totals)
        return TileValues(values, standard_errors)

    def compute_estimates(self) -> TileValues:
        """Evaluate the original sample, as a tile of one resample."""
        return self.reduce_tile(
            Tile.from_counts(self._layout.sample_counts[None], self._layout.units)
        )

    def compute_jackknife(self, value_indices: Array) -> list[tuple[slice, Array]]:
        """Return (value slice, jackknife values) for the evaluators that own `value_indices`.

        Evaluators without a closed-form jackknife are omitted.
        """
        jackknives = []
        for k in self._find_evaluators(value_indices):
            values = self._prepared[k].evaluator.compute_jackknife(self._layout)
            if values is not None:
                jackknives.append((self._slices[k], values))
        return jackknives

    def get_order_statistics(self, value_indices: Array) -> OrderStatisticWindow | None:
        """Return the order statistics around `value_indices`, or None unless all have them."""
        selected = self._find_evaluators(value_indices)
        windows: list[Any] = [
            self._prepared[k].evaluator.get_order_statistics(self._layout) for k in selected
        ]
        if None in windows:
            return None
        rows = np.r_[tuple(self._slices[k] for k in selected)].searchsorted(value_indices)
        return OrderStatisticWindow.from_parts(windows, rows)

    def _find_evaluators(self, value_indices: Array) -> list[int]:
        """Return the sorted indices of the evaluators that own `value_indices`."""
        stops = [value_slice.stop for value_slice in self._slices]
        return sorted(set(np.searchsorted(stops, value_indices, side="right").tolist()))

    def make_batch_config(self, resample_count: int, row_count: float) -> BatchConfig:
        """Choose the tile size for `resample_count` resamples of about `row_count` rows each."""
        evaluators = [prepared.evaluator for prepared in self._prepared]
        output_count = self.value_count + self._sums.component_count
        nanoseconds = self._estimate_nanoseconds(evaluators, output_count)
        copied_column_counts = [
            evaluator.copied_column_count
            for evaluator in evaluators
            if evaluator.copied_column_count is not None
        ]
        if copied_column_counts:
            copied_value_count = max(row_count * max(copied_column_counts), 1)
            tile_size = min(int(2**16 / copied_value_count), -(-resample_count // 16))
        else:
            counts_bytes = self._layout.sample_counts.nbytes
            # At least eight resamples share each pass over the terms, unless that exceeds 32 MB.
            min_tile_size = max(2**19 // counts_bytes, min(8, 2**25 // counts_bytes))
            tile_size = max(min_tile_size, min(resample_count // 16, 2**21 // counts_bytes))
            is_parallel = nanoseconds is None or should_use_threads(resample_count * nanoseconds)
            min_tile_count = 2 if is_parallel else 1
            # Each evaluator has Python overhead in each tile, so the cache budget is per evaluator.
            # With a shared budget, the overhead would be quadratic in the number of evaluators.
            cache_limit = min(
                2**17 * len(evaluators) // output_count,
                max(2**17 // output_count, _AMORTIZING_TILE_SIZE),
            )
            tile_size = min(tile_size, max(4, cache_limit), -(-resample_count // min_tile_count))
        return BatchConfig(
            max(tile_size, 1), nanoseconds, self._sums.uses_blas, has_small_result=True
        )

    def _estimate_nanoseconds(self, evaluators: list[Evaluator], output_count: int) -> float | None:
        """Return the approximate time per resample, or None if an evaluator runs Python code."""
        row_costs = [evaluator.nanoseconds_per_row for evaluator in evaluators]
        if None in row_costs:
            return None
        sample_counts = self._layout.sample_counts
        # Each unit with a count above 1 needs one binomial draw, except for two of them.
        binomial_count = max(int(np.count_nonzero(sample_counts > 1)) - 2, 0)
        draw_cost = 0.3 * len(sample_counts) + 30 * binomial_count
        scan_cost = sum(filter(None, row_costs)) * self._layout.units.n
        return draw_cost + scan_cost + self._sums.nanoseconds_per_resample + 4 * output_count
