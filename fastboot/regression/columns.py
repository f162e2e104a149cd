"""Conversion of a data frame's columns to the pandas Series on which a formula is evaluated."""

from typing import Any

import numpy as np
lazy import narwhals as nw
lazy import pandas as pd

from fastboot._types import Data
from fastboot.inputs.containers import to_vector
from fastboot.inputs.labels import encode_values, read_labels
from fastboot.inputs.numbers import to_floats
from fastboot.inputs.text import check_not_numeric_text


def to_series(
    column: Data, name: str, *, rejects_numeric_text: bool, checks_label_variants: bool
) -> pd.Series:
    """Return `column` with a default index, its categories in their order, and blanks as missing.

    `rejects_numeric_text` rejects numbers that are stored as text. `checks_label_variants` checks
    for labels that differ only in whitespace, case or Unicode form. `name` identifies the column in
    errors.
    """
    series = nw.from_native(column, series_only=True)
    if series.dtype.is_float() or (series.dtype.is_integer() and not series.null_count()):
        return pd.Series(to_vector(column, name), copy=False)
    is_categorical = series.dtype in (nw.Categorical, nw.Enum)
    if rejects_numeric_text and not is_categorical:
        check_not_numeric_text(column, name, "If these are categories, put the column in C().")
    encode = read_labels if checks_label_variants or is_categorical else encode_values
    codes, values = encode(column, name)
    distinct_values = pd.Series(values).infer_objects()
    if distinct_values.dtype.kind in "biu" and codes.min(initial=0) < 0:
        # These dtypes cannot hold NaN. They are restored after the missing rows are dropped.
        distinct_values = distinct_values.astype(object)
    if is_categorical and (dtype := _get_declared_categories(series)) is not None:
        distinct_values = distinct_values.astype(dtype)
    return pd.Series(distinct_values.array.take(codes, allow_fill=True))


def _get_declared_categories(series: Any) -> pd.CategoricalDtype | None:
    """Return the categories of a narwhals Series in their declared order, if it has one."""
    if isinstance(dtype := getattr(series.to_native(), "dtype", None), pd.CategoricalDtype):
        return dtype
    if series.dtype == nw.Enum:
        return pd.CategoricalDtype(series.dtype.categories, ordered=True)
    if not series.implementation.is_polars() and (array := series.to_arrow()).type.ordered:
        return array.to_pandas().dtype
    return None


def cast_to_64_bits(column: pd.Series) -> pd.Series:
    """Return `column` with numbers in a 64-bit dtype, and date objects as datetimes."""
    if column.dtype.kind in "iuf" and column.dtype.itemsize < 8:
        return column.astype(np.float64 if column.dtype.kind == "f" else np.int64)
    if column.dtype == object:
        match pd.api.types.infer_dtype(column):
            case "decimal" | "integer" | "boolean":
                return pd.Series(to_floats(column.to_numpy(), "A column of formula"))
            case "date":
                return pd.to_datetime(column)
    return column


def to_float_operand(value: Any) -> Any:
    """Convert an integer or boolean array to float64, so that arithmetic cannot overflow."""
    is_integer_array = (
        np.ndim(value) > 0 and getattr(value, "dtype", np.dtype(object)).kind in "biu"
    )
    return value.astype(np.float64) if is_integer_array else value


def to_categorical(values: Any, levels: Any = None) -> pd.Series:
    """Return `values` with the categories `levels`, or by default with those that occur."""
    categorical = pd.Series(values, dtype="category")
    if levels is None:
        return categorical.cat.remove_unused_categories()
    return categorical.cat.set_categories(levels)
