"""`Summary`, the base of `Result` and `Evaluation`: selection, printing and plotting of values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd

from fastboot._types import Alternative, Array, Name, Values
from fastboot.inputs.options import emit_warning
from fastboot.intervals.intervals import Intervals
from fastboot.resampling.resamples import Resamples
from fastboot.results.durations import to_timedelta
from fastboot.results.formatting import COLUMNS_WITH_UNITS, format_cells, render_html, render_text
from fastboot.results.index import ValueIndex
from fastboot.results.plotting.specification import PlotSpecification


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Summary:
    """Labeled values with intervals. Attributes are scalars if the index is scalar, else arrays."""

    confidence_level: float
    alternative: Alternative
    resamples: Resamples
    _index: ValueIndex
    _intervals: Intervals
    #: The row count of each value.
    _row_counts: Array
    #: A mask of the values that are durations.
    _is_duration: Array
    #: The lines of the table's footer, after the headline.
    _notes: tuple[str, ...]

    def __init__(self) -> None:
        raise TypeError(
            f"{type(self).__name__} cannot be instantiated directly. It is returned by functions "
            "such as fastboot.bootstrap."
        )

    @classmethod
    def _from_fields(cls, **values: Any) -> Self:
        summary = object.__new__(cls)
        vars(summary).update(values)
        return summary

    def _replace(self, **changes: Any) -> Self:
        return self._from_fields(
            **{field.name: getattr(self, field.name) for field in fields(self)} | changes
        )

    @property
    def names(self) -> tuple[Name, ...]:
        return self._index.names

    @property
    def estimate(self) -> Values:
        return self._format_with_units(self._intervals.distribution.estimates)

    @property
    def low(self) -> Values:
        return self._format_with_units(self._limits[0])

    @property
    def high(self) -> Values:
        return self._format_with_units(self._limits[1])

    @property
    def replicates(self) -> NDArray[np.float64]:
        by_value = self._intervals.distribution.replicates
        if self._is_duration.all():
            by_value = to_timedelta(by_value)
        replicates = by_value[0] if self._index.is_scalar else by_value.T
        replicates.flags.writeable = False
        return replicates

    @property
    def n(self) -> int | NDArray[np.int64]:
        return self._format_values(self._row_counts)

    @property
    def n_undefined(self) -> int | NDArray[np.int64]:
        return self._format_values(self._undefined_counts)

    @property
    def _undefined_counts(self) -> Array:
        return self._n_resamples - self._intervals.distribution.n_defined

    @property
    def _n_resamples(self) -> int:
        return self._intervals.distribution.replicates.shape[1]

    @cached_property
    def _limits(self) -> Array:
        return self._intervals.limits(self.confidence_level, self.alternative)

    def _format_values(self, values: Array) -> Any:
        """Return `values` as a read-only copy, or as a Python scalar if the index is scalar."""
        array = np.array(values)
        array.flags.writeable = False
        return array[0].item() if self._index.is_scalar else array

    def _format_with_units(self, values: Array) -> Any:
        """Like `_format_values`, but convert seconds to timedelta64 if all values are durations."""
        if not self._is_duration.all():
            return self._format_values(values)
        durations = to_timedelta(values)
        return durations[0] if self._index.is_scalar else self._format_values(durations)

    def _get_table_columns(self) -> dict[str, Array]:
        """Return the columns of the table."""
        low, high = self._limits
        return {"estimate": self._intervals.distribution.estimates, "low": low, "high": high}

    def _get_printed_columns(self) -> dict[str, Array]:
        """Return the columns to print, of which some may already be formatted as text."""
        return self._get_table_columns()

    def _format_headline(self) -> str:
        """Return the first line of the table's footer."""
        raise NotImplementedError

    def _take_values(self, value_indices: Array, index: ValueIndex) -> Self:
        """Return the subset at `value_indices`, labeled by `index`."""
        return self._replace(
            _index=index,
            _intervals=self._intervals.take(value_indices),
            _row_counts=self._row_counts[value_indices],
            _is_duration=self._is_duration[value_indices],
        )

    def __getitem__(self, name: Name) -> Self:
        """Return the result for the value `name`, or for all values with that label prefix."""
        return self._take_values(*self._index.select(name))

    def __iter__(self) -> Iterator[Name]:
        return iter(self.names)

    def to_frame(self) -> pd.DataFrame:
        """Return the table as a pandas DataFrame.

        Returns
        -------
        DataFrame
            A row for each name, with the columns that are printed.
        """
        columns = self._get_table_columns()
        if self._is_duration.all():
            for heading in columns.keys() & COLUMNS_WITH_UNITS:
                columns[heading] = to_timedelta(columns[heading])
        return pd.DataFrame(columns, self._index.to_pandas())

    def __repr__(self) -> str:
        cells = format_cells(
            self._index.display_names, self._get_printed_columns(), self._is_duration
        )
        return render_text(cells, [self._format_headline(), *self._notes])

    def _repr_html_(self) -> str:
        cells = format_cells(
            self._index.display_names, self._get_printed_columns(), self._is_duration
        )
        return render_html(cells, [self._format_headline(), *self._notes])

    def _make_plot_specification(
        self, interval_label: str, limits: Array, null: float | None = None
    ) -> PlotSpecification:
        distribution = self._intervals.distribution
        return PlotSpecification(
            self._index, distribution, limits, self._is_duration, interval_label, null
        )

    def _warn_undefined_replicates(self, reasons: Sequence[str]) -> None:
        """Warn about undefined replicates. `reasons` has one cause per value; "" skips it."""
        undefined_counts = self._undefined_counts
        has_reason = np.array(list(map(bool, reasons)))
        names_by_cause: dict[tuple[int, str], list[str]] = {}
        for k in np.flatnonzero(undefined_counts * has_reason).tolist():
            cause = undefined_counts[k], reasons[k]
            names_by_cause.setdefault(cause, []).append(self._index.display_names[k])
        details = [
            f"{undefined_count} of {self._n_resamples} for {format_first_items(names)} ({reason})"
            for (undefined_count, reason), names in names_by_cause.items()
        ]
        if details:
            emit_warning(f"Undefined replicates were left out: {format_first_items(details)}.")


def format_first_items(items: Sequence[str]) -> str:
    """Join the first five `items` with semicolons, since an item may contain commas."""
    return "; ".join(items[:5]) + (f" and {len(items) - 5} more" if len(items) > 5 else "")
