"""Conversion and validation of `y_true`, `y_pred` and `y_score` into `Predictions`."""

import numbers
from collections.abc import Collection
from typing import Any

import numpy as np

from fastboot._types import Array, Data
from fastboot.inputs.containers import describe_column, get_frame_columns, to_array, to_vector
from fastboot.inputs.labels import encode_values
from fastboot.inputs.numbers import is_duration, to_floats, to_ordinal
from fastboot.inputs.text import NonFiniteCellError
from fastboot.metrics.classes import check_matching_labels, encode_classes, find_classes
from fastboot.metrics.predictions import Predictions, has_default_positive


def is_continuous(data: Data, name: str) -> bool:
    """Return whether `data` holds durations or non-integer numbers, and so not class labels."""
    array = to_vector(data[:1000] if isinstance(data, list) else data, name)
    if is_duration(array):
        return True
    if array.dtype == object and all(isinstance(value, numbers.Real) for value in array[:1000]):
        array = np.array(array[:1000], np.float64)
    if array.dtype.kind != "f":
        return False
    # As an optimization, a short prefix is checked before the whole array.
    return any((np.rint(values) != values).any() for values in (array[:99], array))


def read_finite_values(data: Data, name: str) -> Array:
    """Convert `data` to a vector of floats, and raise an error if a value is not finite."""
    name = describe_column(data, name)
    values = to_floats(to_vector(data, name), name)
    if not np.isfinite(values).all():
        context = f"{name} has values that are not finite, which cannot be scored, first"
        raise NonFiniteCellError(context, int(np.isfinite(values).argmin()), "")
    return values


def read_predictions(
    y_true: Data, y_pred: Data, y_score: Data, prediction_kinds: Collection[str], pos_label: Any
) -> Predictions:
    """Read the inputs that metrics of the given `prediction_kinds` need, for one model."""
    predictions = Predictions(pos_label=pos_label)
    needs_scores = "probability" in prediction_kinds or "rank" in prediction_kinds
    if y_pred is None and ("labels" in prediction_kinds or "values" in prediction_kinds):
        raise ValueError("These metrics need y_pred, the predicted labels or values.")
    if y_score is None and needs_scores:
        raise ValueError("These metrics need y_score, the predicted probabilities or scores.")
    if "values" in prediction_kinds:
        is_true_duration = is_duration(to_array(y_true[:9], "y_true"))
        if is_true_duration != is_duration(to_array(y_pred[:9], "y_pred")):
            raise ValueError(
                "y_true and y_pred must both hold durations or both hold numbers; got durations "
                f"only in {'y_true' if is_true_duration else 'y_pred'}."
            )
        predictions.y_true = read_finite_values(y_true, "y_true")
        predictions.y_pred = read_finite_values(y_pred, "y_pred")
    if not needs_scores and "labels" not in prediction_kinds:
        return predictions
    if is_multilabel_target(y_true):
        return _read_multilabel(predictions, y_true, y_pred, y_score, prediction_kinds)

    label_inputs = {"y_true": y_true}
    if "labels" in prediction_kinds:
        label_inputs["y_pred"] = y_pred
    columns = [encode_values(data, name) for name, data in label_inputs.items()]
    for name, column in zip(label_inputs, columns, strict=True):
        if len(column.values) > 2 and is_continuous(column.values, name):
            raise ValueError(
                f"{name} holds continuous values, but these metrics need class labels. "
                "Pass probabilities as y_score."
            )
    if "labels" in prediction_kinds:
        check_matching_labels(dict(zip(label_inputs, columns, strict=True)))
    predictions.classes = find_classes(columns, pos_label)
    predictions.requires_pos_label = not has_default_positive(predictions.classes)
    if needs_scores:
        _read_scores(predictions, y_score, "probability" in prediction_kinds)
    predictions.true_class = encode_classes(columns[0], predictions.classes)
    if "labels" in prediction_kinds:
        predictions.predicted_class = encode_classes(columns[1], predictions.classes)
    return predictions


def is_multilabel_target(y_true: Data) -> bool:
    """Return whether `y_true` is multilabel, that is, has more than one column."""
    return to_array(y_true[:2], "y_true").shape[1:] > (1,)


def _read_boolean_mask(data: Data, name: str) -> Array:
    """Convert `data`, which must hold booleans or zeros and ones, to a boolean mask."""
    values = to_floats(to_array(data, name), name)
    is_valid = (values == 0) | (values == 1)
    if not is_valid.all():
        raise ValueError(
            f"{name} must hold only True and False, or 1 and 0; got {values[~is_valid][0]:g}."
        )
    return values == 1


def _read_multilabel(
    predictions: Predictions,
    y_true: Data,
    y_pred: Data,
    y_score: Data,
    prediction_kinds: Collection[str],
) -> Predictions:
    names = list(get_frame_columns(y_true) or ())
    predictions.true_class = _read_boolean_mask(y_true, "y_true, with a column for each label,")
    predictions.classes = names or list(range(predictions.true_class.shape[1]))

    def align_columns(values: Array, data: Data, name: str) -> Array:
        """Reorder the columns of `values` as in `y_true`, if both have the same column names."""
        if values.shape != predictions.true_class.shape:
            raise ValueError(
                f"{name} must have a column for each label, with the shape of y_true, "
                f"{predictions.true_class.shape}; got {values.shape}."
            )
        column_names = list(get_frame_columns(data) or ())
        if names and set(column_names) == set(names):
            return values[:, list(map(column_names.index, names))]
        return values

    if "labels" in prediction_kinds:
        predicted_mask = _read_boolean_mask(y_pred, "y_pred")
        predictions.predicted_class = align_columns(predicted_mask, y_pred, "y_pred")
    if "rank" in prediction_kinds:
        scores = to_floats(to_array(y_score, "y_score"), "y_score")
        predictions.ranking_score = align_columns(scores, y_score, "y_score")
    return predictions


def read_survival_predictions(
    y_true: Data, y_pred: Data, y_score: Data, event: Data
) -> Predictions:
    """Read survival times, with predicted risks (`y_score`) or else predicted times (`y_pred`)."""
    times, events = read_survival_target(y_true, event, "y_true")
    if y_score is None:
        return Predictions(y_true=times, y_pred=read_finite_values(y_pred, "y_pred"), event=events)
    return Predictions(
        y_true=times, ranking_score=read_finite_values(y_score, "y_score"), event=events
    )


def is_structured(data: Data) -> bool:
    return isinstance(data, np.ndarray) and data.dtype.names is not None


def read_survival_target(y_true: Data, event: Data, name: str) -> tuple[Array, Array]:
    """Return the times and the event mask, from two columns or scikit-survival's structured y."""
    if is_structured(y_true):
        fields = [y_true[field] for field in y_true.dtype.names]
        if len(fields) != 2 or fields[0].dtype != bool:
            raise ValueError(
                f"A structured {name} needs a boolean event field and then a time field, as in "
                f"scikit-survival; got dtype {y_true.dtype}."
            )
        y_true = fields[1]
        if event is None:
            event = fields[0]
    if event is None:
        raise ValueError(f"concordance needs event, unless {name} is a structured array.")
    times = read_finite_values(y_true, name)
    if (times < 0).any():
        row = np.argmax(times < 0)
        raise ValueError(
            f"concordance needs times that are not negative, but {name} has {times[row]:g} in row "
            f"{row}. If the sign marks censoring, as in XGBoost's Cox model, call "
            "score_predictions(abs(y), y_score=risk, metrics=concordance(y > 0))."
        )
    return times, _read_boolean_mask(event, "event").ravel()


def apply_threshold(threshold: float, y_true: Data, y_score: Data, pos_label: Any) -> Array:
    """Return predicted labels: the positive class where `y_score >= threshold`."""
    predictions = read_predictions(y_true, None, y_score, {"rank"}, pos_label)
    # Round `threshold` as float32 scores were rounded, so that equal values compare equal.
    cutoff = np.float32(threshold) if predictions.epsilon > 1e-10 else threshold
    if predictions.is_multilabel:
        return predictions.ranking_score >= cutoff
    positive_class = predictions.get_positive_class("threshold", defaults_to_label_one=False)
    values = predictions.get_class_scores(predictions.ranking_score, positive_class)
    is_text = isinstance(predictions.classes[0], str)
    classes = np.array(predictions.classes, object if is_text else None)
    return classes[np.where(values >= cutoff, positive_class, 1 - positive_class)]


def _read_scores(predictions: Predictions, y_score: Data, needs_probabilities: bool) -> None:
    """Validate `y_score` and store it in `predictions`. Its columns may add classes."""
    array = to_array(y_score, "y_score")
    if array.dtype.kind == "f":
        predictions.epsilon = float(np.finfo(array.dtype).eps)
    convert = to_floats if needs_probabilities else to_ordinal
    values = convert(array, describe_column(y_score, "y_score"))
    if values.ndim > 2:
        raise ValueError(f"y_score must be a vector or a matrix; got shape {values.shape}.")
    if values.ndim == 1 or values.shape[1] == 1:
        values = values.reshape(-1)
    else:
        names = list(get_frame_columns(y_score) or ())
        predictions.classes, values = _match_columns(values, names, predictions.classes)
    predictions.ranking_score = values
    if needs_probabilities:
        if values.min() < 0 or values.max() > 1:
            raise ValueError(
                "These metrics need probabilities, so y_score must be within [0, 1]; got values "
                f"from {values.min():g} to {values.max():g}."
            )
        if values.ndim == 2 and np.abs(values.sum(axis=1) - 1).max() > 0.02:
            raise ValueError(
                "These metrics need probabilities, so each row of y_score must sum to 1; got sums "
                f"from {values.sum(axis=1).min():g} to {values.sum(axis=1).max():g}."
            )
        predictions.probability = values


def _match_columns(scores: Array, names: list[Any], classes: list[Any]) -> tuple[list[Any], Array]:
    """Return the classes, and `scores` with one column per class in the same order."""
    if set(names) == set(map(str, classes)):
        return classes, scores[:, [names.index(str(label)) for label in classes]]
    if not names and 0 in classes:
        names = list(range(scores.shape[1]))
    if set(classes) <= set(names):
        # The column names, or indices from 0, are the classes. Some may not occur in `y_true`.
        order = sorted(range(len(names)), key=names.__getitem__)
        return [names[k] for k in order], scores[:, order]
    if scores.shape[1] != len(classes):
        raise ValueError(
            f"y_score has {scores.shape[1]} columns, but there are {len(classes)} classes. "
            "Pass a data frame whose columns are named by the classes."
        )
    return classes, scores
