"""`scan_table`: runs the passes that reduce a lazy table to sources for the estimation pipeline.

The docstring of `fastboot.streaming` defines bucket, cell, pattern, entry and representative row.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from fastboot._types import Array, ResolvedSeed
from fastboot.arrays.grouping import factorize_rows
from fastboot.estimation.partitions import SourcesByArm
from fastboot.estimation.query import Query, make_unsupported_scan_error
from fastboot.estimation.request import Request
from fastboot.estimation.source import Standardization
from fastboot.inputs.groups import make_ambiguous_groups_error
from fastboot.inputs.named import make_no_value_column_error
from fastboot.inputs.options import check_choice
from fastboot.inputs.rows import ValidatedData
from fastboot.resampling.rng.generator import make_root_key
from fastboot.resampling.schemes.buckets import BucketAggregator, Buckets, PrehashedBuckets
from fastboot.statistics.evaluator import Evaluator
from fastboot.statistics.sums import ClassTerm
from fastboot.streaming.aggregation import BucketTotals, aggregate_chunk, merge_totals
from fastboot.streaming.chunks import Chunk, ScanPlan
from fastboot.streaming.diagnosis import check_numeric_columns, locate_invalid_cells
from fastboot.streaming.fingerprint import (
    Fingerprint,
    FingerprintScope,
    check_fingerprint,
    check_row_count,
    compute_fingerprint,
    merge_fingerprints,
)
from fastboot.streaming.quantiles import QuantileSearch, QuantileTarget, RetainedValues
from fastboot.streaming.readers import LazyTable, ScanPass
from fastboot.streaming.summed_source import QuantileValues, SummedSource
from fastboot.streaming.table_summary import TableSummary
from fastboot.streaming.whitespace import check_variants


def scan_table(
    data: Any, query: Query, options: Mapping[str, Any], request: Request
) -> tuple[SourcesByArm, Request]:
    """Return the summed sources of the lazy table `data`, and a request to resample their buckets.

    `options` has the row options of the call, such as `by` and `groups`, as column names.
    """
    table = LazyTable.from_data(data)
    plan = _make_plan(table, query, options, request)
    scanner = _Scanner(table, plan, request)
    check_numeric_columns(
        table, [name for name in plan.input_columns if name not in plan.class_columns]
    )
    with locate_invalid_cells(table, plan.class_columns):
        if query.label_arguments:
            scanner.collect_representatives()
        evaluators = scanner.prepare_evaluators()
        totals = scanner.compute_totals()
        table_summary = TableSummary(plan, table, totals.representatives, options)
        scanner.check_group_whitespace(totals)
        if (standardizations := table_summary.compute_standardizations()) is not None:
            scanner.plan = replace(scanner.plan, standardizations=standardizations)
            totals = scanner.compute_totals()
            table_summary = TableSummary(plan, table, totals.representatives, options)
        sources_by_arm = _build_summed_sources(table_summary, totals, evaluators, scanner)
    scheme = PrehashedBuckets(plan.scheme.n_buckets, has_row_units=not plan.group_columns)
    seed = ResolvedSeed(plan.random_key)
    return sources_by_arm, replace(request, scheme=scheme, random_state=seed)


def _make_plan(
    table: LazyTable, query: Query, options: Mapping[str, Any], request: Request
) -> ScanPlan:
    """Validate the options without reading any rows, and resolve the columns to read."""
    scheme = request.scheme or Buckets()
    if not isinstance(scheme, Buckets):
        raise make_unsupported_scan_error(f"scheme={scheme!r:.40}")
    arguments = {"resamples": request.resamples, **options}
    for name in ("resamples", "strata", "frequencies"):
        if arguments[name] is not None:
            raise make_unsupported_scan_error(f"{name}={arguments[name]!r:.40}")
    column_names = table.column_names

    def resolve_columns(argument: str, value: Any) -> list[str]:
        if value is None:
            return []
        names = value if isinstance(value, list | tuple) else [value]
        if not all(isinstance(name, str) for name in names):
            raise TypeError(
                f"With a lazy table, {argument} must be a column name or a list of column names; "
                f"got {value!r:.40}."
            )
        return [check_choice(name, argument, [*column_names, *table.index_names]) for name in names]

    option_columns = {name: resolve_columns(name, value) for name, value in options.items()}
    segment_columns = option_columns["by"] + option_columns.get("between", [])
    group_columns = option_columns["groups"]
    if not set(group_columns[:-1]) <= set(segment_columns):
        raise make_ambiguous_groups_error(len(group_columns))
    query_columns = {name: resolve_columns(name, value) for name, value in query.columns.items()}
    value_columns = [name for names in query_columns.values() for name in names]
    if query.uses_remaining_columns:
        reserved = {name for names in option_columns.values() for name in names}
        value_columns = [name for name in column_names if name not in reserved] + value_columns
    if not value_columns:
        raise make_no_value_column_error(column_names)
    return ScanPlan(
        read_sources=query.read_lazily,
        value_columns=list(dict.fromkeys(value_columns)),
        class_columns=[
            name for argument in query.label_arguments for name in query_columns[argument]
        ],
        weight_column=options["sample_weight"],
        segment_columns=segment_columns,
        group_columns=group_columns,
        omit_missing=check_choice(query.nan_policy, "nan_policy", ["raise", "omit"]) == "omit",
        scheme=scheme,
        random_key=make_root_key(request.random_state),
    )


@dataclass(frozen=True)
class _ChunkSummary:
    """The summary that a pass computes from some rows, with the fingerprint of those rows."""

    content: Any
    fingerprint: Fingerprint

    def __len__(self) -> int:
        return len(self.content)


def _summarize_chunk(
    plan: ScanPlan,
    scope: FingerprintScope,
    summarize: Callable[[Chunk], Any],
    table: pa.Table,
    first_row: int,
) -> _ChunkSummary:
    chunk = Chunk(plan, table, first_row)
    return _ChunkSummary(summarize(chunk), compute_fingerprint(chunk, scope))


def _merge_chunk_summaries(
    merge: Callable[..., Any], summaries: Sequence[_ChunkSummary]
) -> _ChunkSummary:
    return _ChunkSummary(
        merge([summary.content for summary in summaries]),
        merge_fingerprints([summary.fingerprint for summary in summaries]),
    )


class _Scanner:
    """Runs the passes over one table, and checks that each reads the same rows as the last.

    A pass that standardizes the values replaces all earlier results, so only its row count must
    match. Sums per class require the same content, and quantiles also require the same buckets.
    """

    def __init__(self, table: LazyTable, plan: ScanPlan, request: Request) -> None:
        self.plan = plan
        self._table = table
        self._scheduler = request.scheduler
        self._values_per_row = len(plan.all_columns)
        self._scope = FingerprintScope.CONTENT if plan.class_columns else FingerprintScope.ROW_COUNT
        self._last_fingerprint: Fingerprint | None = None

    def run_pass(self, summarize: Callable[..., Any], merge: Callable[..., Any]) -> Any:
        """Apply `summarize` to each `Chunk`, and return the result of `merge` on the summaries."""
        scan_pass = ScanPass(
            self.plan.all_columns,
            functools.partial(_summarize_chunk, self.plan, self._scope, summarize),
            functools.partial(_merge_chunk_summaries, merge),
            needs_row_indices=not self.plan.group_columns,
            values_per_row=self._values_per_row,
        )
        expected = self._last_fingerprint
        if (summary := self._table.run_pass(scan_pass, self._scheduler)) is None:
            check_row_count(expected.row_count if expected else 0, 0)
            raise ValueError("data needs at least two rows to resample, but has 0.")
        if expected is not None:
            check_fingerprint(expected, summary.fingerprint, bool(self.plan.group_columns))
        self._last_fingerprint = summary.fingerprint
        return summary.content

    def compute_totals(self, include_sums: bool = True) -> BucketTotals:
        summarize = functools.partial(aggregate_chunk, self.plan, include_sums)
        totals: BucketTotals = self.run_pass(summarize, functools.partial(merge_totals, self.plan))
        return totals

    def check_group_whitespace(self, totals: BucketTotals) -> None:
        """If any group label has surrounding whitespace, run a pass to search for its variants."""
        untrimmed = {name: labels for name, labels in totals.untrimmed_labels.items() if labels}
        if untrimmed:
            scan_pass = ScanPass(
                list(untrimmed),
                summarize=functools.partial(check_variants, untrimmed),
                merge=list,
                needs_row_indices=False,
                values_per_row=len(untrimmed),
            )
            self._table.run_pass(scan_pass, self._scheduler)

    def collect_representatives(self) -> None:
        """Run a pass that adds the representative rows, and so all the classes, to the plan."""
        totals = self.compute_totals(include_sums=False)
        self.plan = replace(self.plan, representatives=totals.representatives)

    def prepare_evaluators(self) -> list[list[Evaluator]]:
        """Return each source's evaluators on the padding rows, and configure the passes for them.

        Raise ValueError for an evaluator that is neither a function of sums nor a quantile.
        """
        padding = self.plan.pad_inputs(self._table.read_empty(self.plan.input_columns))
        evaluators: list[list[Evaluator]] = []
        for source in self.plan.build_sources(padding):
            if not source.compiled:
                raise make_unsupported_scan_error("A callable")
            evaluators.append([])
            for item in source.items:
                rows = None if item.present_mask is None else np.flatnonzero(item.present_mask)
                with np.errstate(all="ignore"):
                    evaluator = source.make_evaluator_factory(rows, None, None)(item).evaluator
                if not evaluator.terms and evaluator.quantiles is None:
                    raise make_unsupported_scan_error(f"{item.key!r}, which depends on ranks,")
                if evaluator.quantiles is not None:
                    self._scope = FingerprintScope.BUCKETS
                evaluators[-1].append(evaluator)
                component_count = sum(
                    len(term) for term in evaluator.terms if not isinstance(term, ClassTerm | None)
                )
                values_per_row = len(evaluator.metadata) + component_count // 2
                self._values_per_row = max(self._values_per_row, values_per_row)
        return evaluators


def _build_summed_sources(
    table_summary: TableSummary,
    totals: BucketTotals,
    evaluators: list[list[Evaluator]],
    scanner: _Scanner,
) -> SourcesByArm:
    """Build sources with one row for each (pattern, bucket) entry. Quantiles run further passes."""
    plan = scanner.plan
    used_entries = np.flatnonzero(np.isin(totals.pattern_hashes, table_summary.pattern_hashes))
    pattern_hashes = totals.pattern_hashes[used_entries]
    row_counts = totals.row_counts[used_entries]
    pattern_of_entry = table_summary.pattern_hashes.searchsorted(pattern_hashes)
    representative_of_entry = table_summary.first_rows[pattern_of_entry]
    entries = ValidatedData(
        len(used_entries),
        [],
        weights=None if table_summary.rows.weights is None else np.ones(len(used_entries)),
        frequencies=row_counts,
        groups=(totals.unit_hashes[used_entries],),
        n_dropped=int(totals.row_counts.sum() - row_counts.sum()),
        by=table_summary.rows.by and table_summary.rows.by.take_rows(representative_of_entry),
        between=table_summary.rows.between
        and table_summary.rows.between.take_rows(representative_of_entry),
    )
    search = QuantileSearch(
        plan.scheme.n_buckets,
        table_summary.pattern_hashes,
        cell_of_pattern=table_summary.cell_of_row[table_summary.first_rows],
        pattern_row_counts=np.bincount(pattern_of_entry, row_counts),
    )
    term_sums = iter(totals.sums)
    summed_sources = []
    for source_index, source in enumerate(table_summary.sources):
        totals_by_item: dict[int, list[Array] | QuantileValues] = {}
        for item_index, evaluator in enumerate(evaluators[source_index]):
            totals_by_item[item_index] = [next(term_sums)[:, used_entries] for _ in evaluator.terms]
            if evaluator.quantiles is not None:
                _, levels = evaluator.quantiles
                pattern_sets = table_summary.find_pattern_sets(source, item_index)
                target = QuantileTarget(source_index, item_index, levels, pattern_sets)
                retained = search.collect_values(target, scanner.run_pass)
                totals_by_item[item_index] = _assign_to_entries(
                    retained, pattern_hashes, entries, plan
                )
        get_standardization = functools.partial(
            _get_standardization, plan, source_index, table_summary
        )
        summed_sources.append(
            SummedSource(
                source,
                entries,
                representative_of_entry,
                table_summary.pattern_of_row,
                get_standardization,
                totals_by_item,
            )
        )
    source_iterator = iter(summed_sources)
    return {
        arm: [next(source_iterator) for _ in sources]
        for arm, sources in table_summary.sources_by_arm.items()
    }


def _get_standardization(
    plan: ScanPlan, source_index: int, table_summary: TableSummary, row: int
) -> Standardization:
    """Return the standardization of a source in the cell of the representative `row`."""
    cell_hashes = table_summary.cell_hashes[table_summary.cell_of_row[[row]]]
    return plan.get_standardization(
        source_index, table_summary.sources[source_index], cell_hashes, None
    )


def _assign_to_entries(
    retained: RetainedValues, pattern_hashes: Array, entries: ValidatedData, plan: ScanPlan
) -> QuantileValues:
    """Match each retained value to the entry with its pattern and bucket, and sort by entry.

    `pattern_hashes` has the pattern of each of `entries`.
    """
    assert entries.groups is not None
    pattern_codes = factorize_rows([np.concatenate([pattern_hashes, retained.pattern_hashes])])[0]
    unit_hashes = np.concatenate([entries.groups[0], retained.unit_hashes])
    pair_codes = BucketAggregator(pattern_codes, unit_hashes, plan.scheme.n_buckets).pair_codes
    entry_of_pair = np.full(pair_codes.max() + 1, -1)
    entry_of_pair[pair_codes[: entries.n]] = np.arange(entries.n)
    entry_of_value = entry_of_pair[pair_codes[entries.n :]]
    order = np.argsort(entry_of_value, kind="stable")
    return QuantileValues(
        entry_of_value[order],
        retained.values[order],
        retained.row_counts[order],
        retained.weights[order],
    )
