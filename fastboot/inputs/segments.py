"""Labels that divide the rows into segments or arms, in sorted or categorical order."""

import contextlib
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from fastboot._types import Array, Data, Name
from fastboot.arrays.grouping import factorize_rows
from fastboot.inputs.containers import get_column_name
from fastboot.inputs.labels import encode_values, read_labels


class Segments(NamedTuple):
    """The division of the rows by the label columns of `by` or `between`."""

    #: Each row's segment index, or -1 where one of its labels is missing.
    codes: Array
    #: Each segment's label in each label column.
    labels: list[tuple[Name, ...]]
    #: The names of the label columns.
    names: tuple[Name, ...]

    def take_rows(self, rows: Array) -> Segments:
        return self._replace(codes=self.codes[rows])


def read_segments(columns: Sequence[Data], argument: str) -> Segments | None:
    """Encode the combinations of labels that occur in `columns`, in lexicographic order."""
    if not columns:
        return None
    ranks, labels = zip(*(_rank_labels(column, argument) for column in columns), strict=True)
    codes, first_rows = factorize_rows(ranks)
    # The label ranks of each distinct combination, of shape (column_count, combination_count).
    combinations = np.array([column_ranks[first_rows] for column_ranks in ranks])
    order = np.lexsort(combinations[::-1])
    order = order[(combinations[:, order] >= 0).all(axis=0)]  # Drop those with a missing label.
    segment_by_code = np.full(len(first_rows), -1, np.int32)
    segment_by_code[order] = np.arange(len(order))
    labels_by_column = [
        [column_labels[rank] for rank in column_ranks[order].tolist()]
        for column_labels, column_ranks in zip(labels, combinations, strict=True)
    ]
    names = [
        get_column_name(column) or (argument if len(columns) == 1 else f"{argument}_{k}")
        for k, column in enumerate(columns)
    ]
    return Segments(segment_by_code[codes], list(zip(*labels_by_column, strict=True)), tuple(names))


def _rank_labels(column: Data, argument: str) -> tuple[Array, list[Name]]:
    """Return the rank of each row's label (-1 if missing), and the distinct labels in order."""
    codes, values = read_labels(column, argument)
    order = list(range(len(values)))
    labels = _list_times(values) if values.dtype.kind in "mM" else values.tolist()
    category_ranks = {label: k for k, label in enumerate(_get_categories(column))}
    with contextlib.suppress(TypeError):  # Labels of mixed types keep their order of appearance.
        order = sorted(order, key=lambda k: category_ranks.get(labels[k], labels[k]))
    ranks = np.full(len(labels) + 1, -1, np.int32)  # The code -1 indexes the last entry.
    ranks[order] = np.arange(len(order))
    return ranks[codes], [labels[k] for k in order]


def _list_times(times: Array) -> list[Any]:
    """Return `times` as Python objects, or as NumPy scalars if microseconds would truncate any."""
    microseconds = times.astype(f"{times.dtype.kind}8[us]")
    return list(microseconds.tolist() if (microseconds == times).all() else times)


def _get_categories(column: Data) -> list[Name]:
    """Return the ordered categories of a pandas categorical, a polars enum or an Arrow column."""
    if hasattr(type(column), "dictionary_encode") and getattr(column.type, "ordered", False):
        chunks = getattr(column, "chunks", [column])
        labels = (encode_values(chunk.dictionary, "labels").values.tolist() for chunk in chunks)
        return list(dict.fromkeys(chain.from_iterable(labels)))
    dtype = getattr(column, "dtype", None)
    is_categorical = type(dtype).__name__ in ("CategoricalDtype", "Enum")
    return list(dtype.categories) if is_categorical else []  # type: ignore[union-attr]
