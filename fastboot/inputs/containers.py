"""Conversion, alignment and indexing of arrays, lists, sparse matrices and data frames."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
lazy import narwhals as nw

from fastboot._types import Array, Data, Name
from fastboot.arrays.jit import kernel
from fastboot.inputs.arrow import normalize_arrow, normalize_pandas, normalize_polars

MAX_ROW_COUNT = 2**31 - 1
#: From this magnitude on, distinct integers can round to the same float64.
MAX_EXACT_FLOAT_INTEGER = 2**53
_NORMALIZERS = {"pyarrow": normalize_arrow, "pandas": normalize_pandas, "polars": normalize_polars}
#: The load method and an identifying attribute of a Dask frame, a LazyFrame and an Arrow Dataset.
_LAZY_TABLE_INTERFACES = (("compute", "columns"), ("collect", "columns"), ("to_table", "scanner"))
#: `take_rows` uses a kernel for more rows than this.
_GATHER_KERNEL_THRESHOLD = 4096


def _has_class_attribute(data: Data, attribute: str) -> bool:
    """Look up `attribute` on the type, since pandas also exposes labels as instance attributes."""
    return hasattr(type(data), attribute)


def is_sparse(data: Data) -> bool:
    """Return whether `data` is a SciPy sparse matrix, without importing SciPy."""
    return _has_class_attribute(data, "tocsr")


def _get_library(data: Data) -> str:
    return type(data).__module__.partition(".")[0]


def to_native(data: Data) -> Data:
    """Return the frame or series that a narwhals object wraps, and any other `data` unchanged."""
    return nw.to_native(data, pass_through=True) if _get_library(data) == "narwhals" else data


def is_column(item: Data) -> bool:
    """Return whether `item`, an element of a list or tuple, is a sequence and not a scalar."""
    is_sized = hasattr(item, "__len__") and getattr(item, "ndim", 1) > 0
    return is_sized and not isinstance(item, str | bytes | dict | frozenset | np.void)


def get_lazy_loader(data: Data) -> str | None:
    """Return the name of the method that loads `data`, or None if it is not a lazy table."""
    data = to_native(data)
    for method, attribute in _LAZY_TABLE_INTERFACES:
        if _has_class_attribute(data, method) and _has_class_attribute(data, attribute):
            return method
    return None


def as_container(data: Data, name: str) -> Data:
    """Return `data` in a supported container. Array-likes of other libraries become NumPy arrays.

    Here and in the rest of this package, `name` is the argument's name for error messages.
    """
    data = to_native(data)
    type_name = type(data).__name__
    library = _get_library(data)
    if "GroupBy" in type_name:
        raise TypeError(
            f"{name} is a {type_name}. Pass the table itself: with by= for an interval in each "
            "segment, or with groups= to resample each group as one unit."
        )
    if loader := get_lazy_loader(data):
        raise TypeError(
            f"{name} is a lazy table. Only bootstrap, compare, score_predictions and "
            "compare_predictions scan one, as their data. Otherwise load the columns that you "
            f"need with .{loader}()."
        )
    if library == "statsmodels" or (isinstance(data, str) and "~" in data):
        raise TypeError(
            f"{name} is a formula or a statsmodels model. For least squares, use regress. "
            "Otherwise fit it in a function: "
            "bootstrap(table, lambda d: smf.ols(formula, d).fit().params)."
        )
    if library in _NORMALIZERS:
        return _NORMALIZERS[library](data)
    if _has_class_attribute(data, "__array__") and not _is_supported_container(data):
        # A torch tensor, which may track gradients or have dtype bfloat16.
        if _has_class_attribute(data, "detach"):
            data = data.detach().double() if "bfloat" in str(data.dtype) else data.detach()
        return np.asarray(data)
    return data


def _is_supported_container(data: Data) -> bool:
    """Return whether `data` is a data frame, or inherits from NumPy, pandas, polars or Arrow."""
    libraries = {base_class.__module__.partition(".")[0] for base_class in type(data).__mro__}
    return _has_class_attribute(data, "columns") or bool(
        libraries & {"numpy", "pandas", "polars", "pyarrow"}
    )


def get_frame_columns(data: Data) -> dict[Name, Data] | None:
    """Return the columns of a data frame by name, or None for any other container."""
    if not _has_class_attribute(data, "columns"):
        return None
    frame = nw.from_native(as_container(data, "data"), eager_only=True)
    return {name: frame.get_column(name).to_native() for name in frame.columns}


def get_column_name(column: Data) -> Name:
    """Return the name of a pandas or polars Series or of an Arrow table's column, or None."""
    if _has_class_attribute(column, "chunks"):
        return getattr(column, "_name", None)
    return column.name if _has_class_attribute(column, "name") else None


def describe_column(column: Data, argument: str) -> str:
    """Return the subject of an error message: `argument`, with any name that `column` has."""
    name = get_column_name(column)
    is_redundant = (
        not isinstance(name, str) or name in ("", argument) or argument.startswith("Column ")
    )
    return argument if is_redundant else f"Column {name!r} of {argument}"


def list_frame_columns(data: Data, name: str) -> list[Data] | None:
    """Return the columns of a data frame, or None for other containers. Reject an empty frame."""
    if (columns := get_frame_columns(data)) is None:
        return None
    if not columns:
        raise ValueError(f"{name} has no columns. It needs at least one.")
    return list(columns.values())


def to_array(data: Data, name: str) -> Array:
    """Return `data` as an array in which missing entries are NaN, None or NA."""
    if isinstance(data, np.ma.MaskedArray):
        if not np.ma.is_masked(data):
            return np.asarray(data.data)
        dtype = np.float64 if data.dtype.kind in "biuf" else object
        return np.where(data.mask, np.array(np.nan, dtype), data.data.astype(dtype))
    try:
        array = np.asarray(as_container(data, name))
    except ValueError as error:
        raise ValueError(f"The rows of {name} differ in length.") from error
    if array.ndim == 0:
        raise TypeError(f"{name} must be a dense array or a sequence, got {type(data).__name__}.")
    if array.dtype.kind in "US" and not isinstance(data, np.ndarray):
        return np.array(data, dtype=object)  # NumPy would convert 1 and NaN to "1" and "nan".
    is_float_sequence = isinstance(data, list | tuple) and array.dtype.kind == "f"
    if is_float_sequence and (np.abs(array) >= MAX_EXACT_FLOAT_INTEGER).any():
        # NumPy rounds integers that fit no single integer dtype.
        objects = np.array(data, dtype=object)
        if any(isinstance(value, int | np.integer) for value in objects.flat):
            return objects
    return array


def to_vector(data: Data, name: str) -> Array:
    """Return `data`, which must be a single column, as a 1-D array."""
    array = to_array(data, name)
    if array.ndim > 2 or array.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} must be one column, got shape {array.shape}.")
    return array.reshape(-1)


def is_missing(value: Any) -> bool:
    """Return whether `value` is None or is not equal to itself, like NaN, NaT and NA."""
    equals_itself = value == value
    return value is None or not (
        equals_itself is True or equals_itself is np.True_ or np.ndim(equals_itself) > 0
    )


def find_missing_rows(data: Data, name: str) -> Array:
    """Return a mask of the rows that hold a missing value."""
    data = as_container(data, name)
    if columns := list_frame_columns(data, name):
        return np.any([find_missing_rows(column, name) for column in columns], axis=0)
    if is_sparse(data) and name == "y":  # A multilabel indicator matrix.
        return np.isnan(np.ravel(data.sum(axis=1)))
    if _has_class_attribute(data, "isna"):
        # pandas. For speed, use its array: `Series.isna` builds a Series.
        values = data.array if _has_class_attribute(data, "array") else data
        missing = np.asarray(values.isna())
        if values.dtype.kind == "f":  # In an Arrow-backed or nullable column, NaN is not null.
            return missing | np.isnan(values.to_numpy(np.float64, na_value=np.nan))
        return missing
    if _has_class_attribute(data, "chunks") and not str(data.type).startswith(
        ("float", "double", "half")
    ):
        # For speed, read Arrow's validity bitmap: its strings are slow to convert.
        return np.asarray(data.is_null()) if data.null_count else np.zeros(len(data), bool)
    array = to_array(data, name)
    if array.dtype.names:
        field_masks = [find_missing_rows(array[field], name) for field in array.dtype.names]
        return np.any(field_masks, axis=0)
    if array.dtype == object:
        missing = np.fromiter(map(is_missing, array.flat), bool, array.size).reshape(array.shape)
    elif array.dtype.kind in "fcmMV":
        missing = array != array
    else:
        return np.zeros(len(array), bool)
    return missing if missing.ndim == 1 else np.asarray(missing.any(tuple(range(1, missing.ndim))))


def count_rows(data: Data, name: str) -> int:
    """Return the number of rows in a container."""
    if getattr(data, "shape", ()):
        return int(data.shape[0])
    if not hasattr(data, "__len__") or isinstance(data, str | bytes | Mapping | set | np.ndarray):
        raise TypeError(f"{name} must be an array or a sequence, got {type(data).__name__}.")
    return len(data)


def is_per_row(value: Any, n: int) -> bool:
    """Return whether the fit parameter `value` has an entry for each of `n` rows."""
    is_sized = getattr(value, "shape", ()) or isinstance(value, list | tuple | range)
    return bool(is_sized) and count_rows(value, "params") == n


def check_row_alignment(arguments: Sequence[tuple[str, Data]]) -> int:
    """Check that the (name, data) `arguments` describe the same rows, and return the row count."""
    provided = [(name, data) for name, data in arguments if data is not None]
    first_name, first_data = provided[0]
    n = count_rows(first_data, first_name)
    for name, data in provided:
        if (row_count := count_rows(data, name)) != n:
            raise ValueError(f"{name} has {row_count} rows, but {first_name} has {n}.")
    if n > MAX_ROW_COUNT:
        raise ValueError(
            f"{first_name} has more than 2**31 - 1 rows, got {n}. Aggregate or subsample it first."
        )
    indexes = [(name, data.index) for name, data in provided if _has_class_attribute(data, "iloc")]
    for name, index in indexes[1:]:
        reference_name, reference_index = indexes[0]
        if _has_index_conflict(reference_index, index):
            raise ValueError(
                f"{name} and {reference_name} have different pandas indexes. Align them with "
                "reindex, or pass arrays to pair the rows by position."
            )
    return n


def _has_index_conflict(first: Any, second: Any) -> bool:
    """Return whether pairing the pandas indexes `first` and `second` by position is ambiguous."""
    if first.equals(second):
        return False
    # A Series made from an array has the default index 0, 1, ..., which identifies no rows.
    has_default_index = any(
        np.array_equal(index, np.arange(len(index))) for index in (first, second)
    )
    return not has_default_index or set(first) == set(second)


def take_rows(data: Data, rows: Array) -> Data:
    """Return a copy of `data` at the valid indices `rows`, in the same type of container."""
    if data is None:
        return None
    if isinstance(data, np.ndarray):
        is_float_vector = type(data) is np.ndarray and data.ndim == 1 and data.dtype == np.float64
        if is_float_vector and rows.size > _GATHER_KERNEL_THRESHOLD:
            out = np.empty(rows.shape)  # For speed: `take` would first copy `rows` to int64.
            _gather_values(data, rows.reshape(-1), out.reshape(-1))
            return out
        return data.take(rows, axis=0) if data.flags.c_contiguous else data[rows]
    if isinstance(data, list | tuple | range):
        return list(map(data.__getitem__, rows.tolist()))
    if is_sparse(data):
        return data.tocsr()[rows]
    if _has_class_attribute(data, "iloc") and len(rows) == len(data):
        return data.take(rows).copy()  # For all rows in order, pandas would return a view.
    # Without an axis, `take` would flatten the arrays of other libraries.
    return (
        data.take(rows)
        if _has_class_attribute(data, "take") and _is_supported_container(data)
        else data[rows]
    )


@kernel
def _gather_values(values: Array, rows: Array, out: Array) -> None:
    """Set `out[i] = values[rows[i]]`. All arrays are 1-D, and `rows` is in [0, len(values))."""
    for i in range(len(rows)):
        out[i] = values[np.uint32(rows[i])]


def take_param_rows(params: Mapping[str, Any], n: int, rows: Array) -> dict[str, Any]:
    """Return `params` with per-row values indexed by `rows`, and other arrays copied."""
    return {
        name: take_rows(value, rows) if is_per_row(value, n) else _copy_data(value)
        for name, value in params.items()
    }


def _copy_data(value: Any) -> Any:
    """Deep-copy the arrays and frames in `value`, including those in nested lists and tuples."""
    if type(value) in (list, tuple):
        return type(value)(map(_copy_data, value))
    return copy.deepcopy(value) if _has_class_attribute(value, "shape") else value


def take_columns(data: Data, columns: Array) -> Data:
    """Return the columns of `data` at the indices `columns`, in the same type of container."""
    if _has_class_attribute(data, "iloc"):
        return data.iloc[:, columns]
    return (
        data.select(columns.tolist())
        if _has_class_attribute(data, "num_columns")
        else data[:, columns]
    )
