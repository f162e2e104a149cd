"""Selection of the representative rows of a lazy table, and the Arrow operations that it needs.

A pattern is the rows with the same `by` and `between` labels and the same missing columns. For each
pattern, and each class within it, the representative rows are the first `_FIRST_ROW_COUNT` rows and
those with each column's minimum, maximum and first non-integer value. Read as a table in memory,
they give the same labels, classes, sample ranges and validation errors as the whole table.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastboot._types import Array
from fastboot.arrays.grouping import factorize_rows
from fastboot.arrays.jit import kernel
from fastboot.inputs.numbers import to_floats
from fastboot.metrics.reading import is_continuous

_FIRST_ROW_COUNT = 9
_MIN_BLOCK_SIZE = 256


def concatenate_tables(tables: Sequence[pa.Table]) -> pa.Table:
    """Concatenate `tables`, promoting types, which differ if only some have missing values."""
    return pa.concat_tables(tables, promote_options="permissive")


def to_plain_types(table: pa.Table, label_columns: Sequence[str] = ()) -> pa.Table:
    """Decode dictionaries and convert decimals to floats, except in `label_columns`."""
    for index, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if (converted := _to_plain_type(column, name in label_columns)) is not column:
            table = table.set_column(index, name, converted)
    return table


def _to_plain_type(column: pa.ChunkedArray, is_label: bool) -> pa.ChunkedArray:
    dtype = column.type
    if pa.types.is_dictionary(dtype):
        # Arrow cannot cast or merge dictionaries of pandas intervals and periods.
        if is_label and not isinstance(dtype.value_type, pa.BaseExtensionType):
            return column.cast(pa.dictionary(pa.int32(), dtype.value_type, dtype.ordered))
        arrays = [array.dictionary_decode() for array in column.chunks]
        return _to_plain_type(pa.chunked_array(arrays, dtype.value_type), is_label)
    if pa.types.is_decimal(dtype) and not is_label:
        # The cast alone is not correctly rounded: it gives 1.1500000000000001 for 1.15.
        return pc.round(column.cast(pa.float64()), dtype.scale)
    return column


def is_numeric(dtype: pa.DataType) -> bool:
    types = pa.types
    predicates = (types.is_integer, types.is_floating, types.is_boolean, types.is_duration)
    return any(predicate(dtype) for predicate in predicates)


def has_classes(column: pa.ChunkedArray, name: str) -> bool:
    """Return whether `column` holds class labels, as opposed to continuous values."""
    return not (is_numeric(column.type) and is_continuous(column.drop_null(), name))


def find_representative_rows(
    table: pa.Table,
    pattern_codes: Array,
    derived_columns: Sequence[Array],
    class_hashes: Sequence[Array],
) -> Array:
    """Return the sorted indices of the representative rows of `table`.

    The extremes of `derived_columns` are included too. `class_hashes` has the row hashes of each
    column of class labels.
    """
    class_codes = [factorize_rows([pattern_codes, hashes])[0] for hashes in class_hashes]
    columns = [_to_float_array(column) for column in table.columns if is_numeric(column.type)]
    candidates = []
    for codes in [pattern_codes, *class_codes]:
        code_count = int(codes.max()) + 1
        first_rows = np.full((code_count, _FIRST_ROW_COUNT), -1)
        _find_first_rows(codes, np.zeros(code_count, np.int64), first_rows)
        candidates.append(first_rows.ravel())
        for values in [*columns, *derived_columns]:
            extremes = np.tile([np.inf, -np.inf], (code_count, 1))
            extreme_rows = np.full((code_count, 3), -1)
            _find_extreme_rows(codes, values, extremes, extreme_rows)
            candidates.append(extreme_rows.ravel())
    rows = np.unique(np.concatenate(candidates))
    return rows[rows >= 0]


def _to_float_array(column: pa.ChunkedArray) -> Array:
    values = np.asarray(column.cast(pa.int8()) if pa.types.is_boolean(column.type) else column)
    return to_floats(values, "data")


def take_sorted_rows(table: pa.Table, rows: Array) -> pa.Table:
    """Copy the ascending `rows` of `table`. `Table.take` would first concatenate all batches."""
    batches = []
    first_row = 0
    for batch in table.to_batches():
        start, stop = rows.searchsorted([first_row, first_row + len(batch)])
        batches.append(batch.take(rows[start:stop] - first_row))
        first_row += len(batch)
    return pa.Table.from_batches(batches)


@kernel
def _find_first_rows(codes: Array, fill_counts: Array, out: Array) -> None:
    """Write the first k rows with each of `codes` (rows,) to `out` (codes, k).

    `fill_counts` (codes,) must be zero, and counts the elements written to each row of `out`.
    """
    unfilled_count = out.size
    for i in range(len(codes)):
        code = np.uint32(codes[i])
        if fill_counts[code] < out.shape[1]:
            out[code, fill_counts[code]] = i
            fill_counts[code] += 1
            unfilled_count -= 1
            if not unfilled_count:
                return


@kernel
def _find_extreme_rows(codes: Array, values: Array, extremes: Array, out: Array) -> None:
    """Write each code's rows with the minimum, maximum and first non-integer to `out` (codes, 3).

    `codes` and `values` have shape (rows,), and `out` must be all -1. `extremes` (codes, 2) holds
    the running minimum and maximum, and must start at (inf, -inf).
    """
    # A value within [low, high] is not a new extreme for any code.
    low, high = np.inf, -np.inf
    needs_non_integer = True
    block_size = max(_MIN_BLOCK_SIZE, 4 * len(extremes))
    for start in range(0, len(codes), block_size):
        block = values[start : start + block_size]
        candidate_count = 0
        for i in range(len(block)):  # For speed: this vectorizes, and skips most blocks.
            is_non_integer = np.floor(block[i]) < block[i]
            is_outside = (block[i] < low) | (block[i] > high)
            candidate_count += is_outside | (needs_non_integer & is_non_integer)
        if not candidate_count:
            continue
        for i in range(start, start + len(block)):
            code, value = np.uint32(codes[i]), values[i]
            if value < extremes[code, 0]:
                extremes[code, 0], out[code, 0] = value, i
            if value > extremes[code, 1]:
                extremes[code, 1], out[code, 1] = value, i
            if out[code, 2] < 0 and np.floor(value) < value:
                out[code, 2] = i
        low, high = -np.inf, np.inf
        needs_non_integer = False
        for k in range(len(extremes)):
            low, high = max(low, extremes[k, 0]), min(high, extremes[k, 1])
            needs_non_integer |= out[k, 2] < 0
