"""Conversion of columns to floats, ranks, weights and frequencies."""

import datetime
from typing import Any

import numpy as np

from fastboot._types import Array, Data
from fastboot.inputs.containers import (
    MAX_EXACT_FLOAT_INTEGER,
    describe_column,
    is_missing,
    to_vector,
)
from fastboot.inputs.text import make_text_cell_error

#: Beyond this total, binomial variates would lose their accuracy to rounding.
_MAX_TOTAL_FREQUENCY = 10**13
_DURATION_TYPES = (datetime.timedelta, np.timedelta64)


def is_duration(array: Array) -> bool:
    """Return whether `array` holds timedeltas. For objects, the first non-missing one decides."""
    if array.dtype != object:
        return array.dtype.kind == "m"
    first_value = next((value for value in array.flat if not is_missing(value)), None)
    return isinstance(first_value, _DURATION_TYPES)


def to_floats(array: Array, name: str) -> Array:
    """Return numbers as float64, with NaN for missing entries and durations in seconds."""
    if array.dtype.kind == "m":
        return array / np.timedelta64(1, "s")
    if array.dtype.kind == "M":
        raise TypeError(f"{name} holds dates. Subtract a reference date, which gives durations.")
    if array.dtype.kind in "biuf" or np.can_cast(array.dtype, np.float64):  # Such as bfloat16.
        return array.astype(np.float64, copy=False)
    if array.dtype == object and not any(isinstance(value, str | bytes) for value in array.flat):
        try:
            convert = _to_seconds if is_duration(array) else _to_float
            values = list(map(convert, array.flat))
        except TypeError as error:
            raise TypeError(f"{name} must hold real numbers: {error}") from error
        return np.array(values).reshape(array.shape)
    if array.dtype.kind in "OSUT":
        raise make_text_cell_error(array, f"{name} must hold real numbers, got")
    raise TypeError(f"{name} must hold real numbers, got dtype {array.dtype}.")


def _to_float(value: Any) -> float:
    return np.nan if is_missing(value) else float(value)


def _to_seconds(value: Any) -> float:
    one_second = (
        datetime.timedelta(seconds=1)
        if isinstance(value, datetime.timedelta)
        else np.timedelta64(1, "s")
    )
    return np.nan if is_missing(value) else float(value / one_second)


def to_ordinal(array: Array, name: str) -> Array:
    """Return floats with the same order as `array`: ranks, if float64 would round its integers."""
    values = to_floats(array, name)
    can_hold_integers = array.dtype.kind in "iuO"
    if can_hold_integers and values.size and np.abs(values).max() >= MAX_EXACT_FLOAT_INTEGER:
        return np.unique(array, return_inverse=True)[1].reshape(array.shape).astype(np.float64)
    return values


def to_weights(data: Data, name: str) -> Array:
    """Return a float64 copy of `data`, which must be finite, non-negative and not all zero."""
    weights = np.array(to_floats(to_vector(data, name), describe_column(data, name)))
    if not (is_finite := np.isfinite(weights)).all():
        raise ValueError(
            f"{name} has missing or infinite values, such as {weights[is_finite.argmin()]}. "
            "All must be finite."
        )
    if (weights < 0).any():
        raise ValueError(f"{name} has negative values, such as {weights.min()}. All must be >= 0.")
    if not weights.any():
        raise ValueError(f"{name} needs at least one value above zero, but has none.")
    return weights


def to_frequencies(data: Data) -> Array:
    """Return the validated `frequencies` as int64: the number of observations in each row."""
    frequencies = to_weights(data, "frequencies")
    if (is_fractional := frequencies != np.rint(frequencies)).any():
        raise ValueError(
            f"frequencies must be whole numbers of rows, got {frequencies[is_fractional][0]}. "
            "For weights, pass sample_weight."
        )
    if (total := frequencies.sum()) > _MAX_TOTAL_FREQUENCY:
        raise ValueError(
            f"frequencies must add up to at most {_MAX_TOTAL_FREQUENCY:.0e}, got {total:,.0f}."
        )
    return frequencies.astype(np.int64)
