"""Discovery, validation and encoding of the classes in `y_true` and `y_pred`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastboot._types import Array
from fastboot.inputs.labels import EncodedLabels, validate_labels
from fastboot.inputs.text import check_not_numeric_text


def find_classes(columns: Sequence[EncodedLabels], pos_label: Any) -> list[Any]:
    """Return the sorted labels of all `columns`.

    If there is only one label, a second class is added where `pos_label` or a 0/1 coding implies
    it.
    """
    labels = {label for column in columns for label in column.values.tolist()}
    if len(labels) == 1:
        if pos_label is not None and pos_label not in labels:
            labels.add(pos_label)
        elif labels <= {-1, 0, 1}:
            labels.add(0 if 1 in labels else 1)
    return _sort_labels(labels)


def _sort_labels(labels: set[Any]) -> list[Any]:
    try:
        return sorted(labels)
    except TypeError:
        return sorted(labels, key=repr)


def check_matching_labels(columns: Mapping[str, EncodedLabels]) -> None:
    """Raise ValueError if the labels of y_true and y_pred differ in type or in spelling."""
    true_labels, predicted_labels = (set(column.values.tolist()) for column in columns.values())
    if predicted_labels <= true_labels:
        return
    is_text = [
        {isinstance(label, str) for label in labels} for labels in (true_labels, predicted_labels)
    ]
    description = (
        f"y_true has {format_labels(true_labels)} and y_pred has {format_labels(predicted_labels)}"
    )
    if is_text[0].isdisjoint(is_text[1]):
        for name, (codes, values) in columns.items():
            check_not_numeric_text(values[codes], name, allow_integers=True)
        raise ValueError(f"y_true and y_pred have labels of different types: {description}.")
    # With one class in each of y_true and y_pred, this can be a small sample in which every
    # prediction is wrong.
    if true_labels.isdisjoint(predicted_labels) and len(true_labels) + len(predicted_labels) > 2:
        raise ValueError(
            f"y_pred has none of the labels of y_true: {description}. "
            "Use the same spelling in both, and pass scores as y_score."
        )
    validate_labels(_sort_labels(true_labels | predicted_labels), "y_true with y_pred")


def format_labels(labels: set[Any], max_count: int = 10) -> str:
    """Return the first `max_count` of the sorted `labels`, for an error message."""
    remainder = f" and {len(labels) - max_count:,} more" if len(labels) > max_count else ""
    return f"{_sort_labels(labels)[:max_count]}{remainder}"


def encode_classes(column: EncodedLabels, classes: Sequence[Any]) -> Array:
    """Return the index in `classes` of each row's label."""
    index_by_label = {label: k for k, label in enumerate(classes)}
    try:
        indices = [index_by_label[label] for label in column.values.tolist()]
    except KeyError as error:
        raise ValueError(f"The label {error} is not among the classes {classes}.") from None
    return np.array(indices, np.int32)[column.codes]
