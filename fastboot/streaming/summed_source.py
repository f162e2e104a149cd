"""A `Source` over the totals of a scan, in which each row is one (pattern, bucket) entry."""

import functools
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from fastboot._types import Array
from fastboot.arrays.grouping import sort_by_code
from fastboot.estimation.source import (
    Dependence,
    Item,
    LabeledEvaluator,
    Source,
    Standardization,
    simplify_mask,
)
from fastboot.execution.threads import split_range
from fastboot.inputs.rows import ValidatedData
from fastboot.metrics.registry import STRATIFY_ADVICE
from fastboot.resampling.layout import TileLayout
from fastboot.resampling.tile import Tile
from fastboot.resampling.units import Units
from fastboot.statistics.evaluator import Evaluator, Reducer, SumEvaluator
from fastboot.statistics.moments import CenteredColumns
from fastboot.statistics.registry import build_quantile_evaluator

#: Limits the counts of one batch of resamples, after their expansion from buckets to values.
_MAX_BATCH_ELEMENTS = 2**18


class QuantileValues(NamedTuple):
    """The values that a scan retained for a quantile, sorted by entry."""

    entry_indices: Array
    values: Array
    #: The number and the total weight of the table's rows that each value represents.
    row_counts: Array
    weights: Array


class SummedSource(Source):
    """Combines the evaluators of the representative rows with the sums of the whole table.

    `template` is the source on the representative rows, and `rows` has one row per entry.
    `representative_of_row` maps each entry to a representative row of its pattern, and
    `get_standardization` maps a representative row to the standardization of its cell. `totals`
    maps an item's index to its term sums, each (components, entries), or to its quantile values.
    """

    compiled = is_summed = True

    def __init__(
        self,
        template: Source,
        rows: ValidatedData,
        representative_of_row: Array,
        pattern_of_representative: Array,
        get_standardization: Callable[[int], Standardization],
        totals: Mapping[int, list[Array] | QuantileValues],
    ) -> None:
        self.rows = rows
        self.single_name = template.single_name
        self.infers_rates = template.infers_rates
        self._template = template
        self._get_standardization = get_standardization
        self._totals = totals
        self._representative_of_row = representative_of_row
        self._pattern_of_representative = pattern_of_representative
        order, offsets = sort_by_code(pattern_of_representative)
        self._representatives_by_pattern = np.split(order, offsets[1:-1])
        self.items = []
        for item_index, item in enumerate(template.items):
            mask = item.present_mask
            if mask is not None:
                mask = simplify_mask(mask[representative_of_row])
            self.items.append(item._replace(present_mask=mask, specification=item_index))

    def get_dependence(self, rows: Array | None) -> Dependence:
        return Dependence([])

    def make_evaluator_factory(
        self,
        rows: Array | None,
        multiplicity: Array | None,
        groups: Array | None,
        standardization: Standardization | None = None,
    ) -> Callable[[Item], LabeledEvaluator]:
        rows = np.arange(self.rows.n) if rows is None else rows
        patterns = np.unique(self._pattern_of_representative[self._representative_of_row[rows]])
        representatives = np.concatenate([self._representatives_by_pattern[k] for k in patterns])
        template_factory = self._template.make_evaluator_factory(
            representatives, None, None, self._get_standardization(representatives[0])
        )

        def build_evaluator(item: Item) -> LabeledEvaluator:
            labeled = template_factory(self._template.items[item.specification])
            totals = self._totals[item.specification]
            if isinstance(totals, QuantileValues):
                evaluator = _BucketQuantileEvaluator(labeled.evaluator, totals, rows)
                return labeled._replace(evaluator=evaluator)
            sums = [np.ascontiguousarray(term_sums[:, rows]) for term_sums in totals]
            return labeled._replace(evaluator=_build_sum_evaluator(labeled.evaluator, sums))

        return build_evaluator


def _build_sum_evaluator(template: Evaluator, sums: list[Array]) -> Evaluator:
    """Return an evaluator with the formula of `template`, whose terms are the entries' `sums`."""
    exposures = sums[-1] if template.exposures is None else template.exposures(*sums)
    metadata = [
        value_metadata._replace(
            exposure=None if value_metadata.exposure is None else exposures[k],
            observations=None,
            undefined_when=value_metadata.undefined_when.removesuffix(STRATIFY_ADVICE),
        )
        for k, value_metadata in enumerate(template.metadata)
    ]
    combine_sums = functools.partial(template.make_reducer(None), None)  # type: ignore[arg-type]
    return SumEvaluator(sums, combine_sums, metadata, template.gradient)


class _BucketQuantileEvaluator(Evaluator):
    """Evaluates the quantiles of `template` on the retained values of the given `entries`."""

    def __init__(self, template: Evaluator, retained: QuantileValues, entries: Array) -> None:
        assert template.quantiles is not None
        columns, levels = template.quantiles
        starts, stops = retained.entry_indices.searchsorted([entries, entries + 1])
        lengths = stops - starts
        #: For each selected value, its index in `entries`.
        self._entry_of_value = np.arange(len(entries)).repeat(lengths)
        # Concatenates range(start, stop) over all the entries.
        shifts = starts - lengths.cumsum() + lengths
        selected = np.arange(len(self._entry_of_value)) + shifts[self._entry_of_value]
        values = retained.values[selected]
        self._row_counts = retained.row_counts[selected].astype(np.int64)
        weights = None if columns.weights is None else retained.weights[selected] / self._row_counts
        self._evaluator = build_quantile_evaluator(CenteredColumns(values[None], weights), levels)
        self.metadata = [
            value_metadata._replace(observations=(values, self._entry_of_value))
            for value_metadata in template.metadata
        ]
        self.nanoseconds_per_row = 2 * len(values) / len(entries)

    def make_reducer(self, layout: TileLayout) -> Reducer:
        value_units = Units.from_labels(len(self._entry_of_value))
        bucket_of_value = layout.units.get_row_units(self._entry_of_value)
        sample_counts = layout.sample_counts[bucket_of_value] * self._row_counts
        reduce_values = self._evaluator.make_reducer(TileLayout(value_units, sample_counts))
        batch_size = max(_MAX_BATCH_ELEMENTS // value_units.n, 1)

        def reduce_batch(bucket_counts: Array) -> Array:
            value_counts = bucket_counts.take(bucket_of_value, axis=1) * self._row_counts
            return reduce_values(Tile.from_counts(value_counts, value_units))

        def reduce_tile(tile: Tile) -> Array:
            batches = split_range(len(tile.counts), batch_size)
            return np.hstack([reduce_batch(tile.counts[b.start : b.stop]) for b in batches])

        return reduce_tile
