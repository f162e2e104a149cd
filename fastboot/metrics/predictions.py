"""Validated targets and predictions, with the per-row terms that metrics share."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from numbers import Number
from typing import Any

import numpy as np

from fastboot._types import Array
from fastboot.statistics.moments import CenteredColumns
from fastboot.statistics.sums import ClassTerm

_PER_ROW_FIELDS = (
    "true_class", "predicted_class", "y_true", "y_pred", "probability", "ranking_score",
    "weights", "event",
)  # fmt: skip


def _take_rows(array: Array, rows: Array | slice) -> Any:
    return array[rows] if isinstance(rows, slice) else array.take(rows, axis=0)


def has_default_positive(classes: Any) -> bool:
    """Return whether `classes` are numeric, so that the larger one is positive by convention."""
    return all(isinstance(label, Number | np.bool_) for label in classes)


@dataclass(eq=False)
class Predictions:
    """One model's predictions. Only the fields that the requested metrics need are set."""

    #: The sorted labels. `true_class` and `predicted_class` are indices into this list.
    classes: Any = ()
    pos_label: Any = None
    #: Class indices of shape (n,) or, for multilabel data, boolean masks of shape (n, labels).
    true_class: Any = None
    predicted_class: Any = None
    #: The numeric targets and predictions, for regression and survival metrics.
    y_true: Any = None
    y_pred: Any = None
    #: Shape (n, classes) or, for two classes, (n,) for the positive class.
    probability: Any = None
    #: Like `probability`, but any score that increases with it. For survival data, the risk.
    ranking_score: Any = None
    weights: Array | None = None
    #: For survival data, True where the time is an event and False where it is censored.
    event: Any = None
    #: The clipping bound for probabilities: the machine epsilon of their original dtype.
    epsilon: float = float(np.finfo(np.float64).eps)
    #: A fixed center and scale for `y_true`, so that a row's terms do not depend on the other rows.
    center: Array | None = None
    scale: Array | None = None
    #: The number of identical observations that each row represents.
    multiplicity: Any = 1
    #: Whether `pos_label` is required to identify the positive class, as for string labels.
    requires_pos_label: bool = False

    def get_row_arrays(self) -> list[Array]:
        """Return the distinct per-row arrays that are set."""
        arrays = (getattr(self, name) for name in _PER_ROW_FIELDS)
        return list({id(array): array for array in arrays if array is not None}.values())

    def take_rows(self, rows: Array | slice, multiplicity: Any = 1) -> Predictions:
        arrays = {name: getattr(self, name) for name in _PER_ROW_FIELDS}
        subsets = {
            name: _take_rows(array, rows) for name, array in arrays.items() if array is not None
        }
        return dataclasses.replace(self, multiplicity=multiplicity, **subsets)

    @property
    def is_multilabel(self) -> bool:
        return np.ndim(self.true_class) == 2

    def make_class_masks(self, classes: Array) -> Array:
        """Convert `true_class` or `predicted_class` to boolean masks of shape (classes, n)."""
        return classes.T if self.is_multilabel else classes == np.arange(len(self.classes))[:, None]

    def get_positive_class(self, metric: str, *, defaults_to_label_one: bool) -> int:
        """Return the index of the positive class. `metric` is the name to use in error messages.

        It is `pos_label` if given. Otherwise, as in scikit-learn, it is the label 1 if
        `defaults_to_label_one`, and the greater label if not.
        """
        if len(self.classes) > 2:
            alternative = "roc_auc_ovr" if metric == "roc_auc" else "f1_macro"
            raise ValueError(
                f"{metric} requires two classes; got {len(self.classes)}. "
                f"Use a metric such as {alternative}."
            )
        if self.pos_label is None and self.requires_pos_label:
            raise ValueError(
                f"{metric} needs the positive class, which the labels {self.classes} do not "
                "imply. Pass it as pos_label."
            )
        if self.pos_label is None and not defaults_to_label_one:
            return len(self.classes) - 1
        label = 1 if self.pos_label is None else self.pos_label
        if label not in self.classes:
            raise ValueError(
                f"{metric} needs the positive class, but pos_label={label!r} is not among the "
                f"labels {self.classes}."
            )
        return int(self.classes.index(label))

    def get_class_scores(self, scores: Array, positive_class: int) -> Array:
        """Return column `positive_class` of a matrix of `scores`, or a vector unchanged."""
        return scores if scores.ndim == 1 else scores[:, positive_class]

    def count_observations(self, mask: Array) -> int:
        """Return the number of observations in the rows of `mask`, including multiplicity."""
        return int((mask * self.multiplicity).sum())

    def make_term(self, values: Array) -> Array:
        """Return the per-row `values` times the weights, as a term of shape (1, n)."""
        if self.weights is None:
            return values.astype(np.float64, copy=False)[None]
        return (values * self.weights)[None]

    @cached_property
    def weight_term(self) -> Array | None:
        return None if self.weights is None else self.weights[None]

    @cached_property
    def correct_term(self) -> Array:
        is_equal = self.true_class == self.predicted_class
        return self.make_term(is_equal.all(axis=1) if self.is_multilabel else is_equal)

    @cached_property
    def confusion_terms(self) -> list[Any]:
        """The terms for the true positives, true counts and predicted counts of each class."""
        weights = np.ones(len(self.true_class)) if self.weights is None else self.weights
        if self.is_multilabel:
            masks = self.true_class & self.predicted_class, self.true_class, self.predicted_class
            return [np.ascontiguousarray(mask.T * weights) for mask in masks]
        return [
            ClassTerm(self.true_class, self.correct_term[0], len(self.classes)),
            ClassTerm(self.true_class, weights, len(self.classes)),
            ClassTerm(self.predicted_class, weights, len(self.classes)),
        ]

    @cached_property
    def term_cache(self) -> dict[Any, Any]:
        """Other terms that metrics have built, cached so that each is summed once."""
        return {}

    @cached_property
    def centered_target(self) -> CenteredColumns:
        return CenteredColumns(self.y_true[None], self.weights, self.center, scale=self.scale)
