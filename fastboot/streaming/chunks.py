"""A chunk of a lazy table, evaluated by the same code as a table in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastboot._types import Array
from fastboot.arrays.grouping import factorize_rows
from fastboot.arrays.jit import kernel
from fastboot.estimation.partitions import SourcesByArm
from fastboot.estimation.source import Item, Source, Standardization
from fastboot.inputs.containers import find_missing_rows
from fastboot.resampling.rng.hashing import hash_labels
from fastboot.resampling.schemes.buckets import Buckets, check_no_missing_groups, hash_units
from fastboot.statistics.evaluator import Evaluator
from fastboot.streaming.representative_rows import concatenate_tables, to_plain_types
from fastboot.streaming.whitespace import normalize_blank_labels

#: Up to `_MAX_LOOKUP_CODES` distinct hashes are factorized by a table lookup of their top bits.
_LOOKUP_BITS = 14
_MAX_LOOKUP_CODES = 256
#: The default 9,999 replicates of one value in this many segments already take 8 GB.
_MAX_SEGMENT_COUNT = 100_000


class CellStandardizations(NamedTuple):
    """The center and scale of each centered column in each cell."""

    #: Sorted in ascending order.
    cell_hashes: Array
    #: One per source, with arrays of shape (columns, cells).
    by_source: list[Standardization]


@dataclass(frozen=True)
class ScanPlan:
    """The columns and options for processing each chunk. It is pickled and sent to workers."""

    #: Builds the sources from a table in memory and the row options, such as `sample_weight`.
    read_sources: Callable[..., SourcesByArm]
    value_columns: list[str]
    #: The value columns that may hold class labels.
    class_columns: list[str]
    weight_column: str | None
    #: The columns of `by` and `between`.
    segment_columns: list[str]
    group_columns: list[str]
    omit_missing: bool
    scheme: Buckets
    random_key: int
    #: Rows that are appended to each chunk, so that all chunks have the same classes.
    representatives: pa.Table | None = None
    standardizations: CellStandardizations | None = None

    @property
    def input_columns(self) -> list[str]:
        """The columns that evaluators read: the values and the weights."""
        return list(dict.fromkeys([*self.value_columns, *filter(None, [self.weight_column])]))

    @property
    def all_columns(self) -> list[str]:
        names = [*self.input_columns, *self.segment_columns, *self.group_columns]
        return list(dict.fromkeys(names))

    def pad_inputs(self, table: pa.Table) -> pa.Table:
        """Return the input columns of `table`, with padding rows so that they pass validation."""
        names = self.input_columns
        table = to_plain_types(table.select(names))
        padding = self.representatives
        if padding is None:
            padding = _make_padding_rows(table.schema)
        table = concatenate_tables([table, to_plain_types(padding.select(names))])
        # For speed, numbers are converted once to contiguous floats, which later steps share.
        columns = [
            table[name] if name in self.class_columns else _to_contiguous_floats(table[name])
            for name in names
        ]
        return pa.table(columns, names=names)

    def build_sources(self, padded_inputs: pa.Table) -> list[Source]:
        # A column that is both a value and a label is passed as `strata`, only to exclude it from
        # the remaining columns that a statistic applies to by default.
        label_columns = self.segment_columns + self.group_columns
        strata = [name for name in self.input_columns if name in label_columns] or None
        return flatten_sources(
            self.read_sources(padded_inputs, sample_weight=self.weight_column, strata=strata)
        )

    def get_standardization(
        self, source_index: int, source: Source, cell_hashes: Array, row_codes: Array | None
    ) -> Standardization:
        """Return the standardization of `source` in each of `cell_hashes`.

        With `row_codes`, which index `cell_hashes`, it is expanded to rows if the cells differ.
        """
        if self.standardizations is None:
            shape = len(source.get_centered_columns()), 1
            return Standardization(np.zeros(shape), np.ones(shape))
        known_hashes, by_source = self.standardizations
        cell_indices = known_hashes.searchsorted(cell_hashes).clip(max=len(known_hashes) - 1)
        if row_codes is not None and len(cell_hashes) != 1:
            cell_indices = cell_indices[row_codes]
        return Standardization(*(array[:, cell_indices] for array in by_source[source_index]))


def flatten_sources(sources_by_arm: SourcesByArm) -> list[Source]:
    return [source for sources in sources_by_arm.values() for source in sources]


def _make_padding_rows(schema: pa.Schema) -> pa.Table:
    """Return two rows of ones, the minimum that validation accepts."""
    dtypes = [pa.int8() if pa.types.is_null(dtype) else dtype for dtype in schema.types]
    return pa.table([pa.array([1, 1]).cast(dtype) for dtype in dtypes], names=schema.names)


def _to_contiguous_floats(column: pa.ChunkedArray) -> Any:
    """Convert an integer or float64 `column` to one float64 array. Return any other unchanged."""
    if not (pa.types.is_integer(column.type) or pa.types.is_float64(column.type)):
        return column
    return np.concatenate([np.asarray(array) for array in column.chunks], dtype=np.float64)


class ChunkEvaluator(NamedTuple):
    """The evaluator of one statistic or metric on a chunk."""

    evaluator: Evaluator
    #: The chunk's row for each of the evaluator's first `row_count` rows. The rest are padding.
    rows: Array | slice
    row_count: int


class Chunk:
    """Consecutive rows of a lazy table, with their patterns, unit hashes and evaluators."""

    def __init__(self, plan: ScanPlan, table: pa.Table, first_row: int = 0) -> None:
        #: For each label column, its distinct labels with surrounding whitespace, or None.
        self.untrimmed_labels: dict[str, pa.Array | None] = {}
        for name in dict.fromkeys(
            [*plan.class_columns, *plan.segment_columns, *plan.group_columns]
        ):
            column, self.untrimmed_labels[name] = normalize_blank_labels(table[name])
            table = table.set_column(table.column_names.index(name), name, column)
        self._plan = plan
        self.table = table
        self.first_row = first_row
        self.n = len(table)
        self._column_hashes: dict[str, Array] = {}
        self._padded_inputs = plan.pad_inputs(table)
        #: The input columns after type conversion, without the padding.
        self.inputs = self._padded_inputs.slice(0, self.n)

        cell_hashes, pattern_hashes = self._hash_patterns()
        codes, first_rows = _factorize_hashes(pattern_hashes)
        #: For each row, the index of its pattern in the next two arrays.
        self.pattern_codes = codes if len(codes) == self.n else np.zeros(self.n, np.int32)
        #: For each pattern, its hash and the hash of its cell.
        self.pattern_hashes = pattern_hashes[first_rows]
        self.cell_hashes = cell_hashes[first_rows]
        _check_segment_count(self.cell_hashes, plan.segment_columns)

    def _hash_patterns(self) -> tuple[Array, Array]:
        """Return the cell and pattern hash of each row, or of one row if all must be equal."""
        plan = self._plan
        missing_masks = self._find_missing_values()
        hash_count = self.n if plan.segment_columns or missing_masks else 1
        cell_hashes = hash_labels(
            [self.table[name] for name in plan.segment_columns], hash_count, 0
        )
        pattern_hashes = cell_hashes.copy() if missing_masks else cell_hashes
        for k, name in enumerate(plan.input_columns):
            if (mask := missing_masks.get(name)) is not None:
                pattern_hashes[mask] = hash_labels([pattern_hashes[mask]], mask.sum(), k)
        return cell_hashes, pattern_hashes

    def _find_missing_values(self) -> dict[str, Array]:
        """Return a mask for each input column with missing values, or raise if none is allowed."""
        plan = self._plan
        missing_masks = {}
        for name in plan.input_columns + ([] if plan.omit_missing else plan.segment_columns):
            # Floats are searched for NaN in their contiguous copy. Other types have a null bitmap.
            is_float = name in plan.input_columns and pa.types.is_floating(self.table[name].type)
            column = (self.inputs if is_float else self.table)[name]
            if (is_missing := find_missing_rows(column, name)).any():
                if not plan.omit_missing:
                    raise ValueError(
                        f"Column {name!r} has missing values. Pass nan_policy='omit' to exclude "
                        "those rows."
                    )
                missing_masks[name] = is_missing
        return missing_masks

    @cached_property
    def unit_hashes(self) -> Array:
        """The hash of each row's group, or else of its index, which determines its bucket."""
        groups = [self.table[name] for name in self._plan.group_columns]
        for column in groups:
            check_no_missing_groups(find_missing_rows(column, "groups"))
        row_indices = range(self.first_row, self.first_row + self.n)
        return hash_units(row_indices, groups, self._plan.random_key)

    def hash_column(self, name: str) -> Array:
        """Return the hash of each row's value in the input column `name`. It is cached."""
        if name not in self._column_hashes:
            self._column_hashes[name] = hash_labels([self.inputs[name]], self.n, 0)
        return self._column_hashes[name]

    def iter_evaluators(self, selection: tuple[int, int] | None = None) -> Iterator[ChunkEvaluator]:
        """Yield the evaluators of all items, or only of `selection`: (source index, item index)."""
        for source_index, source in enumerate(self._plan.build_sources(self._padded_inputs)):
            for item_index, item in enumerate(source.items):
                if selection in (None, (source_index, item_index)):
                    yield self._build_evaluator(source_index, source, item)

    def _build_evaluator(self, source_index: int, source: Source, item: Item) -> ChunkEvaluator:
        present_rows = None if item.present_mask is None else np.flatnonzero(item.present_mask)
        retained_mask = source.rows.retained_mask
        rows: Any = slice(self.n)
        row_count, padded_count = self.n, source.rows.n
        if present_rows is not None or retained_mask is not None:
            rows = (
                np.arange(padded_count) if retained_mask is None else np.flatnonzero(retained_mask)
            )
            if present_rows is not None:
                rows = rows[present_rows]
            row_count, padded_count = int(rows.searchsorted(self.n)), len(rows)
            rows = rows[:row_count]
        row_codes = None
        if self._plan.standardizations is not None:
            row_codes = np.pad(self.pattern_codes[rows], (0, padded_count - row_count))
        standardization = self._plan.get_standardization(
            source_index, source, self.cell_hashes, row_codes
        )
        with np.errstate(all="ignore"):
            factory = source.make_evaluator_factory(present_rows, None, None, standardization)
            return ChunkEvaluator(factory(item).evaluator, rows, row_count)

    def scatter_values(
        self, chunk_evaluator: ChunkEvaluator, values: Array, fill_value: float = 0
    ) -> Array:
        """Map `values` from the evaluator's rows to the chunk's, with `fill_value` for the rest."""
        if chunk_evaluator.row_count == self.n:
            return values[: self.n]
        out = np.full(self.n, fill_value, values.dtype)
        out[chunk_evaluator.rows] = values[: chunk_evaluator.row_count]
        return out


def _check_segment_count(cell_hashes: Array, segment_columns: list[str]) -> None:
    if len(cell_hashes) <= _MAX_SEGMENT_COUNT:
        return
    if len(factorize_rows([cell_hashes])[1]) > _MAX_SEGMENT_COUNT:
        raise ValueError(
            f"by and between allow at most {_MAX_SEGMENT_COUNT:,} segments in a lazy table, but "
            f"the columns {segment_columns} have more distinct values. Bin a continuous column "
            "first, for example with cut or round. To resample by an id, pass it as groups."
        )


def _factorize_hashes(hashes: Array) -> tuple[Array, Array]:
    """Return an integer code for each of `hashes`, and the first row with each code.

    For speed, it first tries a lookup table, which suffices if there are few distinct hashes.
    """
    lookup = np.full(2**_LOOKUP_BITS, -1, np.int32)
    codes = np.empty(len(hashes), np.int32)
    first_rows = np.empty(_MAX_LOOKUP_CODES, np.int32)
    code_count = _encode_by_top_bits(hashes, lookup, codes, first_rows)
    return (codes, first_rows[:code_count]) if code_count else factorize_rows([hashes])


@kernel
def _encode_by_top_bits(hashes: Array, lookup: Array, codes: Array, first_rows: Array) -> int:
    """Fill `codes` (rows,) and `first_rows` (max codes,) for `hashes` (rows,).

    `lookup` (2**_LOOKUP_BITS,) maps top bits to codes, and must be all -1. Return the number of
    codes, after which ``hashes[first_rows[codes]] == hashes``. Return 0 if `first_rows` is too
    short, or if two distinct hashes have the same top bits.
    """
    code_count = 0
    for i in range(len(hashes)):
        top_bits = hashes[i] >> np.uint64(64 - _LOOKUP_BITS)
        if lookup[top_bits] < 0:
            if code_count == len(first_rows):
                return 0
            lookup[top_bits] = code_count
            first_rows[code_count] = i
            code_count += 1
        codes[i] = lookup[top_bits]
        if hashes[np.uint32(first_rows[np.uint32(codes[i])])] != hashes[i]:
            return 0
    return code_count
