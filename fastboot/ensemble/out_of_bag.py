"""An ensemble's out-of-bag predictions, and their score."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastboot._types import Array
from fastboot.arrays.ragged import Ragged
from fastboot.inputs.options import emit_warning
from fastboot.learners.out_of_bag import OutOfBagMeans
from fastboot.learners.problem import FitProblem
from fastboot.learners.sklearn_internals import get_scorer_options
from fastboot.metrics.predictions import Predictions
from fastboot.metrics.registry import POSITIVE_CLASS_METRICS, find_metric
from fastboot.resampling.layout import TileLayout
from fastboot.statistics.callables import get_parameters, get_prediction_kind
from fastboot.statistics.evaluator import evaluate_within_units

#: The largest difference between the unscored rows' fraction of the weight and their fraction of
#: the rows. It is 0 on average if rows are unscored at random. Otherwise it is about the bias that
#: leaving them out can cause in a score between 0 and 1.
_MAX_EXCESS_WEIGHT_FRACTION = 0.05


class OutOfBagScorer:
    """Scores the rows that have been out of bag, or returns NaN if they are a biased subset."""

    def __init__(self, oob_score: Any, problem: FitProblem, weights: Array | None) -> None:
        self._classes = problem.classes
        self._target: Array = problem.y if problem.labels is None else problem.labels[1]
        self._weights = weights
        if not isinstance(oob_score, str) and not callable(oob_score):
            oob_score = "r2" if self._classes is None else "accuracy"
        self._score_function = _make_score_function(oob_score, self._target, weights, self._classes)
        # A mean of row losses needs no particular class, since each contributes only its weight.
        is_mean_row_loss = isinstance(oob_score, str) and find_metric(oob_score, "oob_score").loss
        self._required_classes = None
        if self._classes is not None and not is_mean_row_loss:
            self._required_classes = np.bincount(self._target, weights) > 0

    def __call__(self, scored_mask: Array, means: Array) -> float:
        if self.find_undefined_reason(scored_mask):
            return np.nan
        rows = np.flatnonzero(scored_mask)
        return self._score_function(rows, means[rows])

    def find_undefined_reason(self, scored_mask: Array) -> str:
        """Return why the score of the rows in `scored_mask` is undefined, or "" if it is defined.

        In the returned clause, "they" refers to the unscored rows.
        """
        if scored_mask.all():
            return ""
        if not scored_mask.any():
            return "no row has an out-of-bag prediction"
        if self._classes is not None and self._required_classes is not None:
            scored_counts = np.bincount(self._target[scored_mask], minlength=len(self._classes))
            if (is_absent := self._required_classes & (scored_counts == 0)).any():
                return f"they include all rows of the classes {self._classes[is_absent].tolist()}"
        if self._weights is not None:
            unscored_weights = self._weights[~scored_mask]
            weight_fraction = unscored_weights.sum() / self._weights.sum()
            row_fraction = np.count_nonzero(unscored_weights) / np.count_nonzero(self._weights)
            if weight_fraction == 1 or weight_fraction - row_fraction > _MAX_EXCESS_WEIGHT_FRACTION:
                return (
                    f"they hold {weight_fraction:.0%} of sample_weight "
                    f"in {row_fraction:.0%} of the rows"
                )
        return ""


class OutOfBagAccumulator(OutOfBagMeans):
    """An ensemble's out-of-bag predictions, and their score as members are added."""

    def __init__(self, n: int, output_count: int, scorer: OutOfBagScorer | None) -> None:
        super().__init__(n, output_count)
        self._scorer = scorer
        self.scores: list[float] = []
        #: Whether every member has predicted its out-of-bag rows.
        self.is_complete = True

    def add_members(self, rows: Ragged, predictions: Array | None) -> None:
        """Add each member's `predictions` for its out-of-bag `rows`, and update the scores."""
        if predictions is None:
            self.is_complete = False
        elif self._scorer is None:
            self.add_rows(rows.values, predictions)
        else:
            for member_rows, values in zip(rows, Ragged(predictions, rows.offsets), strict=True):
                self.add_rows(member_rows, values)
                self.scores.append(self._scorer(self.counts > 0, self.compute_means()))

    def warn_of_unscored_rows(self) -> None:
        """Warn if some rows were never out of bag, with the effect on `oob_score_`."""
        scored_mask = self.counts > 0
        if self._scorer is None or scored_mask.all():
            return
        subject = f"{np.count_nonzero(~scored_mask)} rows were never out of bag"
        if reason := self._scorer.find_undefined_reason(scored_mask):
            emit_warning(
                f"{subject}, and oob_score_ is NaN because {reason}. Increase n_estimators, lower "
                "max_samples, or replace sample_weight with the estimator's class_weight."
            )
        else:
            emit_warning(f"{subject}, and oob_score_ leaves them out.")


def _get_score_columns(metric: Callable[..., Any], classes: list[Any]) -> int | slice | None:
    """Return the index of the probability columns that `metric` takes, or None for labels."""
    if get_prediction_kind(metric) != "scores":
        return None
    if len(classes) != 2:
        return slice(None)
    parameter = get_parameters(metric).get("pos_label")
    return 0 if parameter is not None and parameter.default == classes[0] else 1


def _make_score_function(
    oob_score: Any, target: Array, weights: Array | None, classes: Array | None
) -> Callable[[Array, Array], float]:
    """Return a function of (rows, their mean predictions) that computes `oob_score`."""
    if get_scorer_options(oob_score) is not None:
        raise TypeError(
            "oob_score must be a metric's name or a function of (y_true, y_pred) or "
            f"(y_true, y_score), got the scorer {oob_score!r}."
        )
    if callable(oob_score):
        columns = None if classes is None else _get_score_columns(oob_score, classes.tolist())

        def call_metric(rows: Array, means: Array) -> float:
            options = {} if weights is None else {"sample_weight": weights[rows]}
            if classes is None:
                return float(oob_score(target[rows], means.reshape(target[rows].shape), **options))
            predicted = classes[means.argmax(axis=1)] if columns is None else means[:, columns]
            return float(oob_score(classes[target[rows]], predicted, **options))

        return call_metric

    metric = find_metric(oob_score, "oob_score")
    if metric.is_per_class:
        raise ValueError(
            f"oob_score must be a scalar metric, got {oob_score!r}, which has a value per class."
        )
    if classes is None and metric.prediction_kind != "values":
        raise ValueError(f"oob_score={oob_score!r} is a metric for classifiers.")
    if classes is not None and oob_score in POSITIVE_CLASS_METRICS and 1 not in classes.tolist():
        raise ValueError(
            f"oob_score={oob_score!r} uses 1 as the positive class, which is not in y. Pass a "
            "function with its pos_label set, such as "
            "functools.partial(recall_score, pos_label=...)."
        )

    def compute_metric(rows: Array, means: Array) -> float:
        if classes is not None:
            codes, predicted_codes = target[rows], means.argmax(axis=1)
            predictions = Predictions(
                classes.tolist(),
                None,
                codes,
                predicted_codes,
                probability=means,
                ranking_score=means,
            )
            if metric.prediction_kind == "values":
                predictions.y_true = classes[codes].astype(float)
                predictions.y_pred = classes[predicted_codes].astype(float)
            output_predictions = [predictions]
        else:  # The scores of several outputs are averaged with equal weights.
            y_true = target[rows].reshape(means.shape).astype(np.float64)
            output_predictions = [
                Predictions(y_true=true_column, y_pred=predicted_column)
                for true_column, predicted_column in zip(y_true.T, means.T, strict=True)
            ]
        layout = TileLayout.from_offsets(np.array([0, len(rows)]))
        scores = []
        for predictions in output_predictions:
            predictions.weights = None if weights is None else weights[rows]
            scores.append(evaluate_within_units(metric.build_evaluator(predictions), layout))
        return float(np.mean(scores))

    return compute_metric
