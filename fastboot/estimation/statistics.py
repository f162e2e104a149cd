"""The user's statistics, read together with the columns that they are of."""

import functools
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastboot._types import Array, Name
from fastboot.estimation.request import read_named_items
from fastboot.estimation.source import (
    Dependence,
    Item,
    LabeledEvaluator,
    Source,
    Standardization,
    simplify_mask,
)
from fastboot.inputs.containers import MAX_EXACT_FLOAT_INTEGER, take_rows
from fastboot.inputs.labels import encode_columns
from fastboot.inputs.rows import ValidatedData
from fastboot.inputs.table import (
    NumericTable,
    convert_for_callable,
    read_numeric_table,
    read_ordinal_table,
)
from fastboot.inputs.text import report_original_rows
from fastboot.results.index import ValueLabel
from fastboot.statistics.callables import build_callable_evaluator, get_function_name
from fastboot.statistics.evaluator import Evaluator
from fastboot.statistics.group_labels import Grouping
from fastboot.statistics.moments import CenteredColumns
from fastboot.statistics.registry import Statistic, find_statistic

type _One = str | Statistic | Callable[..., Any]
type StatisticOption = _One | Sequence[_One] | Mapping[Any, _One | tuple[Any, _One]]

#: The role of the variances that a standardized effect needs beside its means.
SPREAD = ("spread",)


class _Recipe(NamedTuple):
    statistic: Any
    #: The columns that it is of.
    positions: tuple[int, ...]
    role: tuple[Name, ...] = ()


class Statistics(Source):
    """Statistics of some `arguments` among the data of `rows`, or of all."""

    infers_rates = True

    def __init__(
        self,
        option: Any,
        rows: ValidatedData,
        name: str,
        arguments: Sequence[int] | None = None,
        *,
        separate_columns: bool = False,
        with_variances: bool = False,
    ) -> None:
        """With `separate_columns`, each column has its own evaluator, as pairing needs."""
        items, alone = read_named_items(option, "statistic", _name)
        self._named_by_user, self.single_name = (
            isinstance(option, Mapping),
            next(iter(items)) if alone else None,
        )
        statistics = {key: find_statistic(item) for key, item in items.items()}
        self._compiled = [item for item in statistics.values() if isinstance(item, Statistic)]
        self.rows, self._name, self.compiled = rows, name, len(self._compiled) == len(items)
        self._data = rows.data if arguments is None else [rows.data[k] for k in arguments]
        nothing = NumericTable(np.empty((0, rows.n)), None, [], [])
        with report_original_rows(rows.retained_mask):
            self._table = read_numeric_table(self._data, name) if self._compiled else nothing
        self._check(statistics, with_variances)

        complete = simplify_mask(rows.find_complete_rows(arguments)) if rows.missing_masks else None
        whole = [(tuple(range(len(self._table.values))), complete)]
        blocks = (
            self._blocks_by_gaps(separate_columns)
            if separate_columns or complete is not None
            else whole
        )
        self.items = []
        for key, statistic in statistics.items():
            by_column = isinstance(statistic, Statistic) and statistic.is_columnwise
            for positions, present in blocks if by_column else whole:
                names = self._table.names if by_column else None
                title = f"Column {names[positions[0]]!r}" if names else str(key)
                recipes = [_Recipe(statistic, positions)]
                recipes += [_Recipe(find_statistic("var"), positions, SPREAD)] * with_variances
                self.items += [Item(key, present, title, recipe) for recipe in recipes]

    def _check(self, statistics: dict[Name, Any], with_variances: bool) -> None:
        if with_variances and any(
            item is not find_statistic("mean") for item in statistics.values()
        ):
            raise ValueError(
                f"effect='standardized' supports only statistic='mean'; got {list(statistics)}."
            )
        for item in self._compiled:
            if self.rows.weights is not None and not item.supports_weights:
                raise ValueError(f"statistic={item.name!r} does not support sample_weight.")
            if item.column_count not in (None, count := len(self._table.values)):
                raise ValueError(
                    f"{item.name} takes {item.column_count} columns, but {self._name} has {count}."
                )

    def _blocks_by_gaps(self, separate_columns: bool) -> list[tuple[tuple[int, ...], Array | None]]:
        """Group the columns that are missing in the same rows."""
        if not self.rows.missing_masks:
            return [((position,), None) for position in range(len(self._table.values))]
        present = ~np.isnan(self._table.values)
        patterns: dict[Any, list[int]] = {}
        for position, mask in enumerate(present):
            patterns.setdefault(position if separate_columns else mask.tobytes(), []).append(
                position
            )
        return [
            (tuple(positions), simplify_mask(present[positions[0]]))
            for positions in patterns.values()
        ]

    def check_same_columns(self, other: Statistics) -> None:
        """Refuse another sample whose columns differ in a way that changes a result."""
        durations = self._table.is_duration, other._table.is_duration
        if len(durations[0]) == len(durations[1]) and sum(durations[0]) != sum(durations[1]):
            raise ValueError(
                "control and treatment must have the same type, but one holds durations and the "
                "other plain numbers."
            )
        first, second = self._table.names, other._table.names
        if first == second:
            return
        if first is not None and second is not None:
            same_names = set(first) == set(second)
            if all(item.is_columnwise for item in self._compiled):
                if same_names:
                    return
            elif len(first) == len(second) and not same_names:  # They pair up by position.
                return
        raise ValueError(f"{self._name} has the columns {first}, but {other._name} has {second}.")

    @cached_property
    def _is_rounded(self) -> bool:
        return bool((np.abs(self._table.values) >= MAX_EXACT_FLOAT_INTEGER).any())

    @cached_property
    def _binary(self) -> list[bool]:
        """Which columns are outcomes of 0 or 1. Floats that are all zero are not a rate of 0."""
        values, weights = self._table.values, self.rows.weights
        values = values if weights is None or weights.all() else values[:, weights > 0]
        binary: Any = ~(np.abs(values[:, :64]) > 1).any(axis=1)  # Most fail at once.
        for k in np.flatnonzero(binary):
            ones, others = values[k] == 1, (values[k] != 0) & ~np.isnan(values[k])
            binary[k] = np.array_equal(ones, others) and (ones.any() or not self._table.is_real[k])
        return list(binary)

    def get_centered_columns(self) -> Array:
        return self._table.values

    def get_dependence(self, rows: Array | None) -> Dependence:
        if any(item.is_ordinal for item in self._compiled) and self._is_rounded:
            return Dependence([])
        columns = [*self._table.values] + ([] if self.rows.weights is None else [self.rows.weights])
        columns = columns if rows is None else [column[rows] for column in columns]
        if len(columns) > 1 or not all(item.quantile_levels for item in self._compiled):
            return Dependence(columns)
        return Dependence(
            columns, [level for item in self._compiled for level in item.quantile_levels]
        )

    def make_evaluator_factory(
        self,
        rows: Array | None,
        copies: Array | None,
        groups: Array | None,
        anchor: Standardization | None = None,
    ) -> Callable[[Item], LabeledEvaluator]:
        weights = self.rows.weights if rows is None else take_rows(self.rows.weights, rows)
        shared: dict[tuple[int, ...], CenteredColumns] = {}

        def measure(item: Item) -> LabeledEvaluator:
            statistic, positions, _ = item.specification
            if not isinstance(statistic, Statistic):
                return self._call(item, rows, weights, groups)
            if statistic.is_ordinal and self._is_rounded:
                return self._compile(
                    item, CenteredColumns(read_ordinal_table(self._data, self._name, rows), weights)
                )
            if positions not in shared:
                shared[positions] = self._columns(list(positions), rows, weights, anchor)
            return self._compile(item, shared[positions])

        return measure

    def _columns(
        self,
        positions: list[int],
        rows: Array | None,
        weights: Array | None,
        anchor: Standardization | None,
    ) -> CenteredColumns:
        values, binary = self._table.values, [self._binary[k] for k in positions]
        if rows is not None:
            values = np.array([values[k][rows] for k in positions])
        elif len(positions) < len(values):
            values = values[positions]
        centre, scale = (None, None) if anchor is None else (part[positions] for part in anchor)
        return CenteredColumns(values, weights, centre, binary, scale)

    def _compile(self, item: Item, columns: CenteredColumns) -> LabeledEvaluator:
        (statistic, positions, role), table, names = item.specification, self._table, None
        if statistic.is_columnwise and table.names is not None:
            names = [table.names[position] for position in positions]
        measure = statistic.evaluator_factory(columns)
        if statistic.preserves_unit and any(table.is_duration):
            durations = [table.is_duration[position] for position in positions]
            durations = (
                durations if statistic.is_columnwise else [durations[0] and not durations[1]]
            )
            each = np.repeat(durations, len(measure.metadata) // len(durations))
            measure.metadata = [
                t._replace(is_duration=d) for t, d in zip(measure.metadata, each, strict=True)
            ]
        # A quantile's own label names the statistic too.
        named = self.single_name is None and (self._named_by_user or statistic.labels is None)
        labelled = _label(measure, item.key, named, names, statistic.labels, role)
        return (
            labelled._replace(positions=[positions[k] for k in labelled.positions])
            if names
            else labelled
        )

    def _call(
        self, item: Item, rows: Array | None, weights: Array | None, groups: Array | None
    ) -> LabeledEvaluator:
        take: Any = (lambda data: data) if rows is None else functools.partial(take_rows, rows=rows)
        grouping = None
        if groups is not None:
            labels = None
            if self.rows.groups:  # The units that are drawn may be buckets of the user's groups.
                columns = list(map(take, self.rows.groups))
                groups, labels = encode_columns(columns, "groups"), columns[-1]
            grouping = Grouping(groups, labels, take(self.rows.frequencies))
        arguments = [convert_for_callable(take(data), self._name) for data in self._data]
        measure = build_callable_evaluator(
            item.specification.statistic, arguments, weights, grouping
        )
        names, points = (measure.labels, None) if measure.is_columnwise else (None, measure.labels)
        return _label(measure, item.key, self.single_name is None, names, points)


def _label(
    measure: Evaluator,
    key: Name,
    named: bool,
    columns: Sequence[Name] | None,
    points: Sequence[Name] | None,
    role: tuple[Name, ...] = (),
) -> LabeledEvaluator:
    """Label a measure that has a value for each of some columns and points."""
    statistic = (key,) if named or (columns is None and points is None) else ()
    outer = [()] if columns is None else [(column,) for column in columns]
    inner = [()] if points is None else [(point,) for point in points]
    labels = [
        ValueLabel((), (), column, statistic, point, role) for column in outer for point in inner
    ]
    return LabeledEvaluator(measure, labels, [k for k in range(len(outer)) for _ in inner])


def _name(item: Any) -> Name:
    found = find_statistic(item)
    return found.name if isinstance(found, Statistic) else get_function_name(found)
