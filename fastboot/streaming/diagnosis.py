"""Errors that name an invalid cell by its row in the whole lazy table."""

import contextlib
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from fastboot.inputs.cells import CellError
from fastboot.inputs.text import TextCellError, make_text_cell_error
from fastboot.streaming.readers import LazyTable
from fastboot.streaming.representative_rows import is_numeric, to_plain_types
from fastboot.streaming.whitespace import is_text

_SELECTION_ADVICE = (
    "To exclude it, select the other columns first, or name the column of each statistic, as in "
    "{'y': ('y', 'mean')}."
)


def check_numeric_columns(table: LazyTable, columns: list[str]) -> None:
    """Raise TypeError unless all `columns` have a numeric type."""
    for field in to_plain_types(table.read_empty(columns)).schema:
        if is_text(field.type):
            _check_text_cells(table, field.name, _SELECTION_ADVICE)
        if not (is_numeric(field.type) or pa.types.is_null(field.type)):
            raise TypeError(
                f"Column {field.name!r} must hold real numbers, got type {field.type}. Cast it to "
                f"a numeric type. {_SELECTION_ADVICE}"
            )


@contextlib.contextmanager
def locate_invalid_cells(table: LazyTable, class_columns: list[str]) -> Iterator[None]:
    """Correct or remove the row index of a `CellError`, which is relative to a subset of rows."""
    try:
        yield
    except CellError as error:
        context, _, advice = error.args
        error.args = context.removesuffix(", first"), None, advice
        if isinstance(error, TextCellError):
            for name in class_columns:
                if repr(name) in context.partition(" the text ")[0]:
                    _check_text_cells(table, name, "")
        raise


def _check_text_cells(table: LazyTable, name: str, advice: str) -> None:
    """Read a text column up to its first cell that is not a number, and raise an error for it."""
    first_row = 0
    for batch in table.read_tables([name]):
        column = batch[name].cast(pa.large_string())
        try:
            column.cast(pa.float64())
        except pa.ArrowInvalid:
            context = f"Column {name!r} must hold real numbers, got"
            error = make_text_cell_error(np.asarray(column), context, advice)
            context, row, advice = error.args
            raise TextCellError(context, first_row + row, advice) from None
        first_row += len(batch)
