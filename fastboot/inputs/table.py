"""The `data` argument: one column, a table, or a tuple of columns."""

from numbers import Real
from typing import NamedTuple

import numpy as np

from fastboot._types import Array, Data, Name
from fastboot.inputs.containers import (
    as_container,
    describe_column,
    get_frame_columns,
    is_column,
    take_rows,
    to_array,
)
from fastboot.inputs.numbers import is_duration, to_floats, to_ordinal


class NumericTable(NamedTuple):
    """A table of numbers."""

    #: Shape (columns, rows), with NaN for missing entries.
    values: Array
    #: The names of the columns, or None for data that are a single 1-D column.
    names: list[Name] | None
    #: Whether each column holds durations, which `values` has in seconds.
    is_duration: list[bool]
    #: Whether each column had a floating-point or timedelta dtype.
    is_real: list[bool]


def split_arguments(data: Data, name: str) -> list[tuple[str, Data]]:
    """Return the containers that a callable statistic receives, each with a name for errors."""
    is_nested = isinstance(data, list | tuple) and len(data) > 0 and is_column(data[0])
    if is_nested and isinstance(data, tuple):
        return [(f"{name}[{k}]", _convert_sequence(column, name)) for k, column in enumerate(data)]
    if is_nested and not isinstance(data[0], list | tuple):
        raise TypeError(
            f"{name} is a list of arrays, which could mean rows, columns or samples. Pass a tuple "
            "for the columns of one table, a 2-D array for its rows, or use compare_samples for "
            "independent samples."
        )
    return [(name, _convert_sequence(data, name))]


def _convert_sequence(data: Data, name: str) -> Data:
    """Convert a list, tuple or range of numbers to an array, and normalize other containers."""
    if isinstance(data, list | tuple | range):
        array = to_array(data, name)
        return data if array.dtype == object else array
    return as_container(data, name)


def convert_for_callable(data: Data, name: str) -> Data:
    """Convert `data`, without missing values, for a callable statistic. Floats become float64."""
    data = _convert_sequence(data, name)
    if not isinstance(data, np.ndarray):
        return data
    array = np.asarray(data)
    if array.dtype == object and all(isinstance(value, Real) for value in array.flat):
        array = to_array(array.tolist(), name)  # Only missing values required the object dtype.
    return array.astype(np.float64, copy=False) if array.dtype.kind == "f" else array


def read_numeric_table(arguments: list[Data], name: str) -> NumericTable:
    """Return `arguments`, which are one table or several columns, as a float64 table."""
    columns = _get_named_columns(arguments)
    if columns is None:
        array = to_array(arguments[0], name)
        if array.ndim > 2 or not array.size:
            raise ValueError(f"{name} must be one column or a table, got shape {array.shape}.")
        values = np.atleast_2d(to_floats(array, describe_column(arguments[0], name)).T)
        names: list[Name] | None = None if array.ndim == 1 else list(range(len(values)))
        return NumericTable(
            values, names, [is_duration(array)] * len(values), [_is_real(array)] * len(values)
        )
    arrays, duration_flags, real_flags = [], [], []
    for key, column in columns.items():
        subject = f"Column {key!r} of {name}"
        array = to_array(column, subject)
        if array.ndim != 1:
            raise ValueError(f"{subject} must be one-dimensional, got shape {array.shape}.")
        arrays.append(to_floats(array, subject))
        duration_flags.append(is_duration(array))
        real_flags.append(_is_real(array))
    values = arrays[0][None] if len(arrays) == 1 else np.array(arrays)
    return NumericTable(values, list(columns), duration_flags, real_flags)


def read_ordinal_table(arguments: list[Data], name: str, rows: Array | None) -> Array:
    """Return order-preserving floats for each column, of shape (column_count, row_count).

    `rows` selects rows without missing values, and None selects all rows.
    """
    columns = _get_named_columns(arguments) or dict(enumerate(to_array(arguments[0], name).T))
    selected = (column if rows is None else take_rows(column, rows) for column in columns.values())
    return np.array([to_ordinal(to_array(column, name), name) for column in selected])


def _get_named_columns(arguments: list[Data]) -> dict[Name, Data] | None:
    """Return the columns by name or index, or None if `arguments` is a single array."""
    return dict(enumerate(arguments)) if len(arguments) > 1 else get_frame_columns(arguments[0])


def _is_real(array: Array) -> bool:
    return array.dtype.kind in "fm"
