"""Arguments that name columns of a data frame."""

from collections.abc import Mapping, Sequence
from typing import Any

lazy import narwhals as nw

from fastboot._types import Data, Name
from fastboot.inputs.containers import as_container, count_rows, get_frame_columns
from fastboot.inputs.options import check_choice

#: In these options a list of names becomes a tuple of columns. In `y_*` options it becomes a frame.
_LABEL_OPTIONS = ("by", "between", "groups", "strata")
#: A longer list is taken as per-row values, and not as column names.
_MAX_COLUMN_NAME_COUNT = 32


def make_no_value_column_error(column_names: Sequence[Name]) -> ValueError:
    """Return the error for data whose `column_names` are all used by options."""
    return ValueError(
        "data has no value column: options such as by and groups name all the columns, "
        f"{column_names}."
    )


class NamedColumns:
    """Resolves column names in `frame`, and tracks which columns the options have used."""

    def __init__(self, frame: Data) -> None:
        self._frame = frame
        self._used_names = set[Name]()
        self._columns: dict[Name, Data] | None = None

    def get_column(self, name: Name, argument: str) -> Data:
        """Return the column `name`. Error messages attribute the name to `argument`."""
        if self._columns is None:
            self._columns = get_frame_columns(as_container(self._frame, "data")) or {}
        if not self._columns:
            raise TypeError(
                f"{argument}={name!r} names a column, which needs the data as a data frame, or "
                "as a lazy table such as pyarrow.dataset.dataset(path). Otherwise pass a value "
                "for each row."
            )
        if name not in self._columns:
            check_choice(str(name), argument, self._columns)
        return self._columns[name]

    def resolve_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return `options` with each column name replaced by that column."""
        return {
            argument: self._resolve_option(value, argument) for argument, value in options.items()
        }

    def _resolve_option(self, value: Any, argument: str) -> Any:
        if isinstance(value, str):
            self._used_names.add(value)
            return self.get_column(value, argument)
        is_name_list = isinstance(value, list | tuple) and self._has_column_names(value)
        if argument in _LABEL_OPTIONS and is_name_list:
            return tuple(self._resolve_option(item, argument) for item in value)
        if argument.startswith("y_") and is_name_list:
            return self.select_columns(list(value), argument)
        return value

    def _has_column_names(self, items: Any) -> bool:
        """Return whether `items` are column names, as opposed to a label for each row."""
        if not hasattr(type(self._frame), "columns") or len(items) > _MAX_COLUMN_NAME_COUNT:
            return False
        if len(items) == count_rows(self._frame, "data"):
            names = get_frame_columns(self._frame) or {}
            return all(isinstance(item, str) and item in names for item in items)
        return any(isinstance(item, str) for item in items)

    def select_columns(self, names: list[Name], argument: str) -> Data:
        """Return a frame of the columns `names`, all of which must exist."""
        for name in names:
            self.get_column(name, argument)
        if hasattr(type(self._frame), "iloc"):
            return self._frame[names]
        return nw.from_native(as_container(self._frame, "data")).select(names).to_native()

    @property
    def remaining_data(self) -> Data:
        """The data without the columns that options have named."""
        if not self._used_names:
            return self._frame
        names = [name for name in self._columns or () if name not in self._used_names]
        if not names:
            raise make_no_value_column_error(list(self._columns or ()))
        return self.select_columns(names, "data")
