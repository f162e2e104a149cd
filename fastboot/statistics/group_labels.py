"""Relabeling of groups, so that a callable sees a distinct label for each draw of a group.

Otherwise a function that counts groups, or aggregates by group, would treat two draws of one group
as a single group of twice the size.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
lazy import narwhals as nw

from fastboot._types import Array, Data
from fastboot.arrays.jit import kernel
from fastboot.inputs.containers import get_frame_columns
from fastboot.inputs.labels import encode_values
from fastboot.inputs.options import emit_warning

_WHOLE_ARGUMENT = "whole argument"


class Grouping(NamedTuple):
    """The group membership of the rows that are passed to a callable."""

    #: The integer code of each row's group.
    codes: Array
    #: The labels from `groups` (its last column if it has several). None with precomputed
    #: resamples.
    labels: Data
    #: The number of identical observations that each row represents.
    frequencies: Array | None


class _LabelLocation(NamedTuple):
    """A column or index level, in a callable's arguments, that may hold group labels."""

    argument_index: int
    #: A column's name or position in a 1-tuple, an index level as an int, or `_WHOLE_ARGUMENT`.
    key: Any
    dtype_kind: str


class GroupRelabeler:
    """Replaces the labels at `locations` with ids that are unique to each draw of a group."""

    def __init__(self, locations: Sequence[_LabelLocation], grouping: Grouping) -> None:
        self._locations, self._codes = locations, grouping.codes
        self._frequencies = grouping.frequencies
        self._group_count = int(grouping.codes.max()) + 1

    def __call__(self, arguments: list[Data], rows: Array, offsets: Array) -> list[Data]:
        """Relabel `arguments`, which hold `rows` of the resamples that `offsets` delimits."""
        flat_rows = rows.ravel()
        draw_indices = np.empty(rows.size, np.int64)
        occurrence_counts = np.zeros(len(self._codes), np.int64)
        _count_prior_occurrences(flat_rows, offsets, occurrence_counts, draw_indices)
        if self._frequencies is not None:
            draw_indices //= self._frequencies[flat_rows]
        group_ids = draw_indices * self._group_count + self._codes[flat_rows]
        return self.replace_labels(arguments, group_ids.reshape(rows.shape))

    def replace_labels(self, arguments: list[Data], group_ids: Array) -> list[Data]:
        """Return `arguments` with `group_ids` at each location, as strings if it held strings."""
        arguments = list(arguments)
        for index, key, dtype_kind in self._locations:
            labels = group_ids.astype(str).astype(object) if dtype_kind in "OUST" else group_ids
            arguments[index] = _replace_column(arguments[index], key, labels)
        return arguments


def find_relabeler(
    arguments: list[Data],
    grouping: Grouping,
    evaluate: Callable[[GroupRelabeler | None, Array], Array],
) -> GroupRelabeler | None:
    """Return a relabeler for the columns of `arguments` that identify groups, or None if none do.

    `evaluate(relabeler, group_ids)` calls the statistic on all rows with `group_ids` as the labels.
    A column whose values affect the result, such as a year that is also a regressor, is not
    relabeled.
    """
    group_count = int(grouping.codes.max()) + 1
    permuted_ids = (np.random.default_rng(0).permutation(group_count) + 3 * group_count)[
        grouping.codes
    ]
    locations, expected = [], None
    for location, equals_labels in _iter_label_locations(arguments, grouping):
        if expected is None:
            expected = evaluate(None, permuted_ids)
            is_random = not _is_close(expected, evaluate(None, permuted_ids))
        try:
            is_invariant = _is_close(
                expected, evaluate(GroupRelabeler([location], grouping), permuted_ids)
            )
        except Exception:  # For example, the statistic looks up a specific label.
            is_invariant = False
        if is_invariant or (is_random and equals_labels):
            locations.append(location)
        elif equals_labels:
            emit_warning(
                "statistic depends on the values of the group labels, so repeated draws of a group "
                "keep the same label. If it also counts or aggregates groups, do that by a second "
                "column of ids, and pass that column as groups."
            )
    return GroupRelabeler(locations, grouping) if locations else None


def _is_close(first: Array, second: Array) -> bool:
    return first.shape == second.shape and np.allclose(first, second, 1e-9, 0, equal_nan=True)


def _iter_label_locations(
    arguments: list[Data], grouping: Grouping
) -> Iterator[tuple[_LabelLocation, bool]]:
    """Yield each location that identifies the groups, and whether it equals `grouping.labels`."""
    labels = None if grouping.labels is None else np.asarray(grouping.labels)
    for argument_index, data in enumerate(arguments):
        for key, column in _iter_columns(data):
            values = np.asarray(column)
            equals_labels = labels is not None and np.array_equal(values, labels)
            if equals_labels or (
                values.dtype.kind in "iuOUST" and _is_group_identifier(column, grouping)
            ):
                yield _LabelLocation(argument_index, key, values.dtype.kind), equals_labels


def _iter_columns(data: Data) -> Iterator[tuple[Any, Data]]:
    """Yield (key, values) for each index level and column of `data`; see `_LabelLocation.key`."""
    if hasattr(type(data), "iloc"):
        yield from (
            (level, data.index.get_level_values(level)) for level in range(data.index.nlevels)
        )
    if (columns := get_frame_columns(data)) is not None:
        yield from (((name,), column) for name, column in columns.items())
    elif isinstance(data, np.ndarray) and data.ndim == 2:
        yield from (((position,), column) for position, column in enumerate(data.T))
    elif not isinstance(data, np.ndarray) or data.ndim == 1:
        yield _WHOLE_ARGUMENT, data


def _is_group_identifier(column: Data, grouping: Grouping) -> bool:
    """Return whether the values of `column` correspond one-to-one to the groups."""
    try:
        codes = encode_values(column, "data").codes
    except TypeError, ValueError:  # The values are not valid labels.
        return False
    return np.array_equal(codes, encode_values(grouping.codes, "groups").codes)


def _replace_column(data: Data, key: Any, labels: Array) -> Data:
    """Return `data` with `labels` at `key`. `data` must be a copy, since it may be modified."""
    if isinstance(data, list):
        return labels.tolist()
    if isinstance(data, np.ndarray):
        if key == _WHOLE_ARGUMENT:
            return labels
        data = data.astype(np.result_type(data, np.int32), copy=False)
        data[..., key[0]] = labels
        return data
    if isinstance(key, int):
        levels = [data.index.get_level_values(level) for level in range(data.index.nlevels)]
        levels[key] = labels
        return data.set_axis(levels if len(levels) > 1 else labels).rename_axis(data.index.names)
    if hasattr(type(data), "iloc"):
        frame = data.to_frame() if key == _WHOLE_ARGUMENT else data
        name = frame.columns[0] if key == _WHOLE_ARGUMENT else key[0]
        is_categorical = frame[name].dtype == "category"
        frame[name] = labels
        frame = frame.astype({name: "category"}) if is_categorical else frame
        return frame[name].rename(data.name) if key == _WHOLE_ARGUMENT else frame
    wrapped = nw.from_native(data, eager_only=True, allow_series=True)
    name = wrapped.name if key == _WHOLE_ARGUMENT else key[0]
    values = labels.tolist() if labels.dtype == object else labels
    column = nw.new_series(name, values, backend=wrapped.implementation)
    return (column if key == _WHOLE_ARGUMENT else wrapped.with_columns(column)).to_native()


@kernel
def _count_prior_occurrences(
    rows: Array, offsets: Array, occurrence_counts: Array, out: Array
) -> None:
    """Write to `out[i]` how often `rows[i]` occurs before index i within its resample.

    `rows` and `out` have shape (draws,), and `offsets` (resamples + 1,) delimits the resamples.
    `occurrence_counts` (n,) is a workspace that is zero on entry and on return.
    """
    for b in range(len(offsets) - 1):
        for i in range(offsets[b], offsets[b + 1]):
            out[i] = occurrence_counts[rows[i]]
            occurrence_counts[rows[i]] += 1
        for i in range(offsets[b], offsets[b + 1]):
            occurrence_counts[rows[i]] = 0
