"""Reading a table together with the statistics of its columns."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from fastboot._types import Data, Name
from fastboot.estimation.contrast_options import Contrasts
from fastboot.estimation.partitions import SourcesByArm
from fastboot.estimation.query import Query
from fastboot.estimation.source import Source, make_sources_on_used_rows
from fastboot.estimation.statistics import Statistics
from fastboot.inputs.containers import get_frame_columns, to_array
from fastboot.inputs.named import NamedColumns
from fastboot.inputs.rows import ValidatedData, read_rows
from fastboot.inputs.table import split_arguments
from fastboot.statistics.registry import Statistic, find_statistic


def make_table_query(statistic: Any, nan_policy: str, with_variances: bool = False) -> Query:
    """Ask for statistics of a table's columns, and if `with_variances` each mean's variance."""
    if isinstance(statistic, str):  # A wrong name is then the first thing that a scan reports.
        find_statistic(statistic)
    own = _with_own_columns(statistic)
    columns = {f"statistic[{key!r}]": item[0] for key, item in own.items()}
    read = functools.partial(_read_table, statistic, nan_policy, with_variances)
    return Query(read, nan_policy, columns, not own or len(own) < len(statistic))


def make_columns_query(
    statistic: Any, nan_policy: str, among: Callable[[list[Name]], Contrasts]
) -> Query:
    """Ask for statistics of each of a table's columns by itself, for comparing those."""
    if _with_own_columns(statistic):
        raise ValueError(
            "Without between, the columns of data are compared, so statistic cannot contain "
            "(columns, statistic) pairs."
        )
    read = functools.partial(_read_columns, statistic, nan_policy, among)
    return Query(read, nan_policy, {}, uses_remaining_columns=True)


def _with_own_columns(statistic: Any) -> dict[Name, tuple[Any, Any]]:
    items = statistic.items() if isinstance(statistic, Mapping) else ()
    own = {key: item for key, item in items if isinstance(item, tuple)}
    for key, item in own.items():
        if len(item) != 2:
            raise ValueError(
                f"statistic[{key!r}] must be a pair (columns, statistic); got {len(item)} items."
            )
    return own


def _read_table(
    statistic: Any,
    nan_policy: str,
    with_variances: bool,
    data: Data,
    for_scan: bool = False,
    **options: Any,
) -> SourcesByArm:
    """Return the sources of a table's statistics. The options may name its columns."""
    named = NamedColumns(data)
    options = named.resolve_options(options)
    own = _with_own_columns(statistic)
    arguments: list[tuple[str, Data]] = []
    recipes = []

    def add(option: Any, name: str, columns: list[tuple[str, Data]]) -> None:
        recipes.append((option, name, range(len(arguments), len(arguments) + len(columns))))
        arguments.extend(columns)

    for key, item in own.items():
        argument = f"statistic[{key!r}]"
        add({key: item[1]}, argument, _own_columns(named, item[0], argument))
    if not own or len(own) < len(statistic):
        shared = {k: item for k, item in statistic.items() if k not in own} if own else statistic
        _check_keys_are_not_columns(shared, named.remaining_data)
        add(shared, "data", split_arguments(named.remaining_data, "data"))

    def make(rows: ValidatedData) -> list[Source]:
        return [
            Statistics(
                option, rows, name, at, separate_columns=for_scan, with_variances=with_variances
            )
            for option, name, at in recipes
        ]

    return {
        (): make_sources_on_used_rows(
            make, read_rows(arguments, nan_policy=nan_policy, **options), "data"
        )
    }


def _check_keys_are_not_columns(statistic: Any, table: Data) -> None:
    """Refuse pandas' ``agg({column: statistic})``, which would apply each one to every column."""
    if not isinstance(statistic, Mapping) or len(columns := get_frame_columns(table) or {}) < 2:
        return
    for key, item in statistic.items():
        found = find_statistic(item)
        if (
            key in columns
            and isinstance(found, Statistic)
            and found.is_columnwise
            and key != found.name
        ):
            raise ValueError(
                f"statistic has the key {key!r}, which is also a column of data, but a key only "
                f"names a result. For that column alone, pass {{{key!r}: ({key!r}, statistic)}}. "
                "For every column, use another key."
            )


def _own_columns(named: NamedColumns, names: Any, argument: str) -> list[tuple[str, Data]]:
    """A name gives a column, a tuple of them separate columns, and a list of them a frame."""
    if isinstance(names, list):
        return [(f"The columns {names}", named.select_columns(names, argument))]
    each = names if isinstance(names, tuple) else (names,)
    return [(f"Column {name!r}", named.get_column(name, argument)) for name in each]


def _read_columns(
    statistic: Any,
    nan_policy: str,
    among: Callable[[list[Name]], Contrasts],
    data: Data,
    for_scan: bool = False,
    **options: Any,
) -> SourcesByArm:
    named = NamedColumns(data)
    options = named.resolve_options(options)
    table = named.remaining_data
    columns: Any = table if isinstance(table, Mapping) else get_frame_columns(table)
    if columns is None:
        arguments = [argument for _, argument in split_arguments(table, "data")]
        is_matrix = len(arguments) == 1 and to_array(arguments[0], "data").ndim == 2
        columns = dict(enumerate(to_array(arguments[0], "data").T if is_matrix else arguments))
    if len(columns) < 2:
        raise ValueError(
            "Without between (the arm of each row), data must have at least two columns to "
            f"compare; got {len(columns)}."
        )
    versus = among(list(columns))
    titles = [f"Column {name!r}" for name in columns]
    rows = read_rows(
        list(zip(titles, columns.values(), strict=True)), nan_policy=nan_policy, **options
    )

    def make(rows: ValidatedData) -> list[Source]:
        return [
            Statistics(statistic, rows, title, [k], with_variances=versus.is_standardized)
            for k, title in enumerate(titles)
        ]

    sources = make_sources_on_used_rows(make, rows, "data", versus.get_arm_indices(list(columns)))
    return {(name,): [source] for name, source in zip(columns, sources, strict=True)}
