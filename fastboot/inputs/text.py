"""Errors that name an invalid cell, and detection of numeric columns that were loaded as text."""

import contextlib
import re
from collections.abc import Iterator
from numbers import Number
from typing import Any

import numpy as np

from fastboot._types import Array, Data
from fastboot.inputs.cells import CellError
from fastboot.inputs.containers import describe_column, get_frame_columns, is_missing, to_vector
from fastboot.inputs.labels import EncodedLabels, encode_values

#: What file readers parse as a number by default.
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_INTEGER = re.compile(r"-?\d+")
#: A number as spreadsheets display it: with separators, a currency or percent sign, a bound,
#: a typographic or trailing minus, accounting parentheses, the apostrophe that marks text, or a
#: unit's symbol, which has up to three letters.
_FORMATTED_NUMBER = re.compile(
    r"[\s'(<>+\-\N{MINUS SIGN}\N{EN DASH}$€£¥₹]*"
    r"[.,]?\d[\d.,'\N{RIGHT SINGLE QUOTATION MARK}\s]*([eE][+-]?\d+)?"
    r"([\s)%\-$€£¥₹]*|\s[^\W\d]{1,3})"
)
#: What spreadsheets and statistical packages write for a missing number, case-folded.
_MISSING_MARKERS = frozenset(["na", "n/a", "#n/a", "nan", "null", "-", "?", "."])


class TextCellError(CellError, TypeError):
    """Text where a number is expected."""


class NonFiniteCellError(CellError, ValueError):
    """NaN or infinity where a finite number is expected."""


@contextlib.contextmanager
def report_original_rows(retained_mask: Array | None) -> Iterator[None]:
    """Translate the row index of a `CellError` from the retained rows to the user's rows."""
    try:
        yield
    except CellError as error:
        if retained_mask is not None:
            context, row, advice = error.args
            error.args = context, np.flatnonzero(retained_mask)[row], advice
        raise


def check_not_numeric_text(
    column: Data, name: str, advice: str = "", *, allow_integers: bool = False
) -> None:
    """Raise a TypeError if `column` has text, and most of its cells or distinct values are numbers.

    One cell such as "N/A" or "3,750" makes a reader load the whole column as text, which would
    be treated as categorical. Counting cells detects a column with few distinct numbers, and
    counting distinct values detects one that is mostly placeholders.

    `advice` is appended to the message. With `allow_integers`, text that is all integers is
    accepted, since class labels often are.
    """
    codes, values = encode_values(column, name)
    items = values.tolist()
    if not any(isinstance(item, str) for item in items):
        return
    if allow_integers and all(_INTEGER.fullmatch(str(item)) or is_missing(item) for item in items):
        return
    is_present = np.array([not is_missing(item) for item in items])
    is_numeric = is_present & [_is_number_like(item) for item in items]
    counts = np.bincount(codes)
    has_mostly_numeric_values = 2 * is_numeric.sum() > is_present.sum()
    has_mostly_numeric_cells = 2 * (counts @ is_numeric) > counts @ is_present
    if has_mostly_numeric_values or has_mostly_numeric_cells:
        context = f"{describe_column(column, name)} holds numbers that were read as text: it has"
        raise make_text_cell_error(to_vector(column, name), context, advice)


def check_class_labels(labels: EncodedLabels, name: str) -> None:
    """Reject numeric class labels that a missing-value marker such as "N/A" has coerced to text."""
    texts = (label for label in labels.values.tolist() if isinstance(label, str))
    if not _MISSING_MARKERS.isdisjoint(map(str.casefold, texts)):
        check_not_numeric_text(np.append(labels.values, [None])[labels.codes], name)


@contextlib.contextmanager
def diagnose_invalid_cells(**arguments: Data) -> Iterator[None]:
    """Name the column and the cell if an estimator rejects text, NaN or infinity in `arguments`."""
    try:
        yield
    except ValueError as error:
        message = str(error)
        for name, data in arguments.items():
            columns = get_frame_columns(data) or {}
            column_by_subject = {
                f"Column {key!r} of {name}": column for key, column in columns.items()
            }
            if len(getattr(data, "shape", ())) == 1:
                column_by_subject = {name: data}
            for subject, column in column_by_subject.items():
                if "could not convert string to" in message:
                    check_not_numeric_text(column, subject, allow_integers=True)
                elif re.match(f"Input {name} contains (NaN|infinity)", message):
                    _check_finite(to_vector(column, name), subject, message)
        raise


def _check_finite(values: Array, name: str, advice: str) -> None:
    if values.dtype.kind == "f" and not (is_finite := np.isfinite(values)).all():
        row = int(is_finite.argmin())
        raise NonFiniteCellError(f"{name} has {values[row]}", row, advice)


def _is_number_like(value: Any) -> bool:
    if isinstance(value, str):
        return _FORMATTED_NUMBER.fullmatch(value) is not None
    return isinstance(value, Number)


def make_text_cell_error(array: Array, context: str, advice: str = "") -> TextCellError:
    """Return an error that names the cell that makes `array` non-numeric.

    That is the first text that is not a plain number, or else the first text.
    """
    cells = array.ravel().tolist()
    text_indices = [index for index, cell in enumerate(cells) if isinstance(cell, str | bytes)]
    invalid_indices = (
        index for index in text_indices if not _PLAIN_NUMBER.fullmatch(str(cells[index]))
    )
    index = next(invalid_indices, text_indices[0])
    row, *column_indices = np.unravel_index(index, array.shape or (1,))
    location = "".join(f" at column {column_index}" for column_index in column_indices)
    advice = (
        "Convert the column to numbers, or give the file reader its missing-value markers and "
        f"number format. {advice}"
    )
    return TextCellError(f"{context} the text {cells[index]!r:.60}{location}", int(row), advice)
