"""Normalization of the Arrow and polars types that lack compute kernels or a NumPy equivalent."""

from typing import Any

import numpy as np
lazy import pandas as pd
lazy import polars as pl
lazy import pyarrow as pa

from fastboot._types import Data


def normalize_arrow(data: Data) -> Data:
    """Return an Arrow table or column in types that can be indexed, encoded and converted.

    Views become large strings or binaries, run-end encoding is decoded, narrow decimals widen to
    128 bits, UUIDs become their canonical text and other extension types become their storage.
    Values, nulls and the order of a dictionary are preserved. Data that need no change are
    returned as the same object.
    """
    if isinstance(data, pa.RecordBatch):
        data = pa.Table.from_batches([data])
    if not isinstance(data, pa.Table):
        return _normalize_column(data) if isinstance(data, pa.Array | pa.ChunkedArray) else data
    for index, column in enumerate(data.columns):
        if (normalized := _normalize_column(column)) is not column:
            data = data.set_column(index, data.field(index).name, normalized)
    return data


def _normalize_column(column: Data) -> Data:
    dtype = column.type
    if pa.types.is_run_end_encoded(dtype):
        return _decode_runs(column)
    if isinstance(dtype, pa.UuidType):
        texts = [None if value is None else str(value) for value in column.to_pylist()]
        array = pa.array(texts, pa.large_string())
        return pa.chunked_array([array]) if isinstance(column, pa.ChunkedArray) else array
    if isinstance(dtype, pa.Bool8Type):
        return column.cast(dtype.storage_type).cast(pa.bool_())
    # The storage of a pandas period or interval is an ordinal or a struct, and not its value.
    if isinstance(dtype, pa.BaseExtensionType) and not dtype.extension_name.startswith("pandas."):
        return _normalize_column(column.cast(dtype.storage_type))
    supported_type = _get_supported_type(dtype)
    column = column if supported_type == dtype else column.cast(supported_type)
    return _drop_null_categories(column) if pa.types.is_dictionary(dtype) else column


def _drop_null_categories(column: Data) -> Data:
    """Move the nulls of a dictionary, as a null Hive partition has, to its indices."""
    if isinstance(column, pa.ChunkedArray):
        if not any(chunk.dictionary.null_count for chunk in column.chunks):
            return column
        return pa.chunked_array(list(map(_drop_null_categories, column.chunks)))
    if not column.dictionary.null_count:
        return column
    is_valid = np.asarray(column.dictionary.is_valid())
    new_indices = pa.array(np.cumsum(is_valid) - 1, column.type.index_type, mask=~is_valid)
    return pa.DictionaryArray.from_arrays(
        new_indices.take(column.indices), column.dictionary.drop_null(), ordered=column.type.ordered
    )


def _decode_runs(column: Data) -> Data:
    """Decode a run-end-encoded column. Arrow's `run_end_decode` lacks views and extensions."""
    if isinstance(column, pa.ChunkedArray):
        return pa.chunked_array([_decode_runs(column.combine_chunks())])
    rows = np.arange(column.offset, column.offset + len(column))
    return _normalize_column(column.values).take(np.searchsorted(column.run_ends, rows, "right"))


def _get_supported_type(dtype: Any) -> Any:
    if pa.types.is_dictionary(dtype):
        return pa.dictionary(dtype.index_type, _get_supported_type(dtype.value_type), dtype.ordered)
    if pa.types.is_string_view(dtype):
        return pa.large_string()
    if pa.types.is_binary_view(dtype):
        return pa.large_binary()
    if pa.types.is_decimal32(dtype) or pa.types.is_decimal64(dtype):
        return pa.decimal128(dtype.precision, dtype.scale)
    return dtype


def normalize_pandas(data: Data) -> Data:
    """Apply `normalize_arrow` to the Arrow-backed columns of a pandas DataFrame or Series."""
    if isinstance(data, pd.DataFrame):
        for index, dtype in enumerate(data.dtypes.tolist()):
            if isinstance(dtype, pd.ArrowDtype):
                column = data.iloc[:, index]
                if (normalized := normalize_pandas(column)) is not column:
                    data = data.copy(deep=False)
                    data.isetitem(index, normalized.array)
    elif isinstance(data, pd.Series) and isinstance(data.dtype, pd.ArrowDtype):
        column = data.array.__arrow_array__()
        if (normalized := _normalize_column(column)) is not column:
            return pd.Series(pd.arrays.ArrowExtensionArray(normalized), data.index, name=data.name)
    return data


def normalize_polars(data: Data) -> Data:
    """Return a polars Series or frame without 128-bit integers, which NumPy and Arrow lack.

    They become Int64 where all values fit, and otherwise Python integers. The values of a
    LazyFrame are unknown, so there they become decimals of 38 digits.
    """
    wide_types = (pl.Int128, pl.UInt128)
    if isinstance(data, pl.LazyFrame):
        return data.cast(dict.fromkeys(wide_types, pl.Decimal(38, 0)))
    if isinstance(data, pl.DataFrame):
        names = [name for name, dtype in data.schema.items() if dtype in wide_types]
        return data.with_columns(normalize_polars(data[name]) for name in names) if names else data
    if not isinstance(data, pl.Series) or data.dtype not in wide_types:
        return data
    int64_series = data.cast(pl.Int64, strict=False)
    fits_int64 = int64_series.null_count() == data.null_count()
    return int64_series if fits_int64 else pl.Series(data.name, data.to_list(), pl.Object)
