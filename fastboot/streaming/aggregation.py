"""Aggregation of chunks into sums per (pattern, bucket) entry, and representative rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fastboot._types import Array
from fastboot.arrays.grouping import factorize_rows
from fastboot.execution.memory import get_memory_limit
from fastboot.resampling.schemes.buckets import BucketAggregator
from fastboot.statistics.sums import ClassTerm, Term
from fastboot.streaming.chunks import Chunk, ChunkEvaluator, ScanPlan
from fastboot.streaming.fingerprint import make_mismatch_error
from fastboot.streaming.representative_rows import (
    concatenate_tables,
    find_representative_rows,
    has_classes,
    take_sorted_rows,
    to_plain_types,
)
from fastboot.streaming.whitespace import merge_untrimmed

#: The name prefix of the columns that evaluators derive, which the table itself does not have.
_DERIVED_PREFIX = "\0"


@dataclass(frozen=True)
class BucketTotals:
    """The summary of some rows. Its arrays have one element per nonempty (pattern, bucket) pair."""

    representatives: pa.Table
    pattern_hashes: Array
    #: The minimum unit hash of the entry's rows, which also identifies its bucket.
    unit_hashes: Array
    row_counts: Array
    #: The sums of every term of every evaluator, in order, each with shape (components, entries).
    sums: list[Array]
    #: For each group column, its distinct labels with surrounding whitespace, or None.
    untrimmed_labels: dict[str, pa.Array | None]

    def __len__(self) -> int:
        label_count = sum(
            len(labels) for labels in self.untrimmed_labels.values() if labels is not None
        )
        return len(self.pattern_hashes) + len(self.representatives) + label_count


def aggregate_chunk(plan: ScanPlan, include_sums: bool, chunk: Chunk) -> BucketTotals:
    """Return the totals of `chunk`. Their `sums` are empty unless `include_sums` is true."""
    aggregator = BucketAggregator(chunk.pattern_codes, chunk.unit_hashes, plan.scheme.n_buckets)
    sums = []
    derived_columns = {}
    for k, chunk_evaluator in enumerate(chunk.iter_evaluators() if include_sums else ()):
        evaluator = chunk_evaluator.evaluator
        sums += [_sum_term(term, chunk_evaluator, chunk, aggregator) for term in evaluator.terms]
        if observations := evaluator.metadata[0].observations:
            values = chunk.scatter_values(chunk_evaluator, observations[0], np.nan)
            derived_columns[f"{_DERIVED_PREFIX}{k}"] = values
    return BucketTotals(
        _select_representatives(plan, chunk, derived_columns),
        chunk.pattern_hashes[chunk.pattern_codes[aggregator.min_hash_rows]],
        chunk.unit_hashes[aggregator.min_hash_rows],
        aggregator.row_counts,
        sums,
        {name: chunk.untrimmed_labels[name] for name in plan.group_columns},
    )


def _sum_term(
    term: Term, chunk_evaluator: ChunkEvaluator, chunk: Chunk, aggregator: BucketAggregator
) -> Array:
    """Return the sums of `term`, with shape (components, entries). None counts the rows."""
    if term is None:
        return aggregator.row_counts[None] * 1.0
    if isinstance(term, ClassTerm):
        classes = chunk.scatter_values(chunk_evaluator, term.codes)
        weights = chunk.scatter_values(chunk_evaluator, term.weights)
        return aggregator.sum_by_class(classes, weights, term.component_count)
    components = (chunk.scatter_values(chunk_evaluator, component) for component in term)
    return np.array(list(map(aggregator.sum_values, components)))


def _select_representatives(
    plan: ScanPlan, chunk: Chunk, derived_columns: dict[str, Array]
) -> pa.Table:
    """Return the representative rows of `chunk`, with `derived_columns` appended.

    Those have one value per row, such as an absolute error, whose range an evaluator needs.
    """
    codes = chunk.pattern_codes
    if plan.weight_column is not None:
        # The sample range excludes rows with zero weight, so those get separate codes.
        weights = np.asarray(chunk.inputs[plan.weight_column].cast(pa.float64(), safe=False))
        codes = (2 * codes + (weights > 0)).astype(np.int32)
    class_columns = [name for name in plan.class_columns if has_classes(chunk.inputs[name], name)]
    class_hashes = list(map(chunk.hash_column, class_columns))
    rows = find_representative_rows(
        chunk.inputs, codes, list(derived_columns.values()), class_hashes
    )
    representatives = take_sorted_rows(chunk.table.select(plan.all_columns), rows)
    representatives = to_plain_types(representatives, plan.segment_columns).combine_chunks()
    for name, values in derived_columns.items():
        representatives = representatives.append_column(name, pa.array(values[rows]))
    return representatives


def merge_totals(plan: ScanPlan, parts: Sequence[BucketTotals]) -> BucketTotals:
    """Merge the totals of consecutive ranges of rows."""
    _check_memory(
        sum(array.nbytes for part in parts for array in [part.pattern_hashes, *part.sums])
    )
    if len({tuple(map(len, part.sums)) for part in parts}) > 1:
        raise make_mismatch_error("different classes")  # The first pass fixed the components.
    pattern_hashes = np.concatenate([part.pattern_hashes for part in parts])
    unit_hashes = np.concatenate([part.unit_hashes for part in parts])
    row_counts = np.concatenate([part.row_counts for part in parts])
    pattern_codes = factorize_rows([pattern_hashes])[0]
    aggregator = BucketAggregator(pattern_codes, unit_hashes, plan.scheme.n_buckets)
    sums = [
        np.array([aggregator.sum_values(component) for component in np.hstack(term_sums)])
        for term_sums in zip(*(part.sums for part in parts), strict=True)
    ]
    candidates = concatenate_tables([part.representatives for part in parts])
    derived_names = (name for name in candidates.column_names if name.startswith(_DERIVED_PREFIX))
    derived_columns = {name: np.asarray(candidates[name]) for name in derived_names}
    untrimmed_labels = {
        name: merge_untrimmed([part.untrimmed_labels[name] for part in parts])
        for name in plan.group_columns
    }
    return BucketTotals(
        _select_representatives(plan, Chunk(plan, candidates), derived_columns),
        pattern_hashes[aggregator.min_hash_rows],
        unit_hashes[aggregator.min_hash_rows],
        aggregator.sum_values(row_counts).astype(np.int64),
        sums,
        untrimmed_labels,
    )


def _check_memory(byte_count: int) -> None:
    """Raise MemoryError unless sums of `byte_count` bytes fit, with their working copies."""
    if 6 * byte_count > get_memory_limit():
        raise MemoryError(
            f"The sums for each segment and bucket take {byte_count / 2**30:,.1f} GiB, which "
            "exceeds the memory available for resampling. Pass fewer buckets, as in "
            "scheme=Buckets(1024), or fewer segments."
        )
