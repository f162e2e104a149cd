"""`ScoreSet`: the compiled metrics and the Python scorers that `evaluate` computes."""

import math
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.metrics import get_scorer_names

from fastboot._types import Array, Estimator, Name
from fastboot.arrays.ragged import Ragged
from fastboot.estimation.metrics import get_event_column
from fastboot.estimation.request import read_named_items
from fastboot.execution.fit_log import FitLog
from fastboot.execution.threads import split_range
from fastboot.inputs.containers import take_rows
from fastboot.inputs.options import check_choice
from fastboot.learners.fallback import FittedModel, select_features
from fastboot.learners.nesting import get_final_step
from fastboot.learners.protocol import Response
from fastboot.learners.selection import LearnerSelection
from fastboot.learners.sklearn_internals import get_scorer_options
from fastboot.metrics.predictions import Predictions, has_default_positive
from fastboot.metrics.reading import is_structured, read_finite_values, read_survival_target
from fastboot.metrics.registry import METRICS, Metric, append_stratify_advice
from fastboot.model_evaluation.scorers import (
    call_score_method,
    find_search_metric,
    get_default_scoring,
    get_score_name,
    group_by_response_method,
    make_classifier_required_error,
    resolve_scorer,
)
from fastboot.resampling.layout import TileLayout
from fastboot.results.index import ValueLabel
from fastboot.statistics.callables import align_output, get_output_labels
from fastboot.statistics.evaluator import ValueMetadata, evaluate_within_units
from fastboot.statistics.moments import CenteredColumns


class ApparentScores(NamedTuple):
    """The scores of the fit on all rows, on those same rows."""

    scores: Array
    #: None if no score is a compiled metric.
    predictions: Predictions | None


class ScoreSet:
    """The scores that `scoring` specifies for a `FitProblem`, indexed in the order of `scoring`.

    A score is either a metric, which is computed from predictions in compiled code, or a scorer,
    which is a Python function of (estimator, X, y). One with several outputs has consecutive
    indices, and the first is its key in `metrics` or `scorers`.
    """

    def __init__(
        self, scoring: Any, selection: LearnerSelection, pos_label: Any, threshold: float | None
    ) -> None:
        self._threshold = threshold
        self._problem = problem = selection.learner.problem
        if scoring is None:
            scoring = get_default_scoring(problem.estimator)
        scoring_items, self.is_scalar = read_named_items(scoring, "scoring", get_score_name)
        self.labels: list[ValueLabel] = []
        self.metrics: dict[int, Metric] = {}
        self.scorers: dict[int, Any] = {}
        #: Each score's optimal value, or None if higher is always better.
        self.optimal_values: list[float | None] = []
        self._scorer_output_labels: dict[int, Any] = {}
        #: The scorers' values for the fit on all rows, with NaN for the metrics.
        self._apparent_scorer_values: list[float] = []
        for name, scoring_item in scoring_items.items():
            self._add_score(name, scoring_item, selection, pos_label)
        self.names = tuple(label.key for label in self.labels)
        self._scorer_groups = group_by_response_method(self.scorers, problem.estimator)
        self.prediction_kinds = {metric.prediction_kind for metric in self.metrics.values()}
        if threshold is not None:
            self._check_threshold_support(selection)
            self.prediction_kinds.add("probability")

        #: The true values and weights of all rows, without predictions.
        self._targets = Predictions(pos_label=pos_label, weights=problem.weights)
        if problem.labels is not None:
            classes, codes = problem.labels
            self._targets.classes, self._targets.true_class = classes.tolist(), codes
        if "values" in self.prediction_kinds:
            self._targets.y_true = read_finite_values(problem.target, "y")
            self._targets.center = CenteredColumns(self._targets.y_true[None]).center
        self._predicts_risk = False
        if "times" in self.prediction_kinds:
            self._read_survival_targets(get_event_column(scoring), selection)

    def _add_score(
        self, name: Name, scoring_item: Any, selection: LearnerSelection, pos_label: Any
    ) -> None:
        """Register `scoring_item` as a metric or a scorer, with a label for each output."""
        problem = self._problem
        score_index = len(self.labels)
        metric = _find_metric(scoring_item, problem.estimator)
        output_labels, apparent_values = None, [np.nan]
        if metric is not None and self._supports_metric(metric):
            self.metrics[score_index] = metric
            if metric.is_per_class and problem.classes is not None:
                output_labels = problem.classes.tolist()
                apparent_values *= len(output_labels)
        elif isinstance(scoring_item, Metric):
            raise make_classifier_required_error(scoring_item)
        else:
            self.scorers[score_index] = scorer = resolve_scorer(scoring_item, problem, pos_label)
            full_fit = selection.get_full_fit()
            # A scorer that would fail on every resample raises here, before any is fitted.
            with problem.capture_fit_log() as log:
                output = self._call_scorer(scorer, full_fit, np.arange(problem.n))
            selection.log.merge_log(log)
            self._scorer_output_labels[score_index] = output_labels = get_output_labels(output)
            apparent_values = align_output(output, output_labels).tolist()
        if output_labels is None:
            self.labels.append(ValueLabel(statistic=(name,)))
        else:
            prefix = () if self.is_scalar else (name,)
            self.labels += [ValueLabel(statistic=prefix, point=(label,)) for label in output_labels]
            self.is_scalar = False
        self._apparent_scorer_values += apparent_values
        optimal_value = (
            None if metric is None or np.isinf(metric.optimal_value) else metric.optimal_value
        )
        self.optimal_values += [optimal_value] * len(apparent_values)

    def _supports_metric(self, metric: Metric) -> bool:
        problem = self._problem
        is_single_output = problem.target is not None and problem.target.ndim == 1
        is_regression_metric = metric.prediction_kind in ("values", "times")
        return is_single_output and (problem.labels is not None or is_regression_metric)

    def _check_threshold_support(self, selection: LearnerSelection) -> None:
        if (
            self.scorers
            or self._problem.labels is None
            or not hasattr(selection.get_full_fit().model, "predict_proba")
        ):
            raise ValueError(
                "threshold needs a classifier with predict_proba, and only compiled metrics in "
                "scoring."
            )

    def _read_survival_targets(self, event: Any, selection: LearnerSelection) -> None:
        problem = self._problem
        if problem.labels is not None:
            raise ValueError("concordance needs a regressor, but the estimator is a classifier.")
        self._targets.y_true, self._targets.event = read_survival_target(problem.target, event, "y")
        if len(self._targets.event) != problem.n:
            raise ValueError(
                f"concordance needs an event for each retained row of y: event has "
                f"{len(self._targets.event)} rows, and y has {problem.n}."
            )
        self.prediction_kinds.add("values")
        self._predicts_risk = _is_risk_model(selection.get_full_fit().model, problem.target)

    def describe_positive_class(self) -> tuple[str, ...]:
        """Return a note if a score may depend on the default positive class, the greater label."""
        classes, pos_label = self._targets.classes, self._targets.pos_label
        if len(classes) != 2 or pos_label is not None or has_default_positive(classes):
            return ()
        uses_default = [
            options is not None and "pos_label" not in options
            for options in map(get_scorer_options, self.scorers.values())
        ]
        # Among the metrics of labels, only the likelihood ratios are not bounded by 1.
        is_bounded = all(metric.optimal_value == 1 for metric in self.metrics.values())
        is_symmetric = self.prediction_kinds <= {"labels"} and is_bounded
        if is_symmetric and not any(uses_default):
            return ()
        note = f"The positive class is {classes[1]!r}, the greater label, as in scikit-learn"
        return (note + ("." if all(uses_default) else ", unless a scorer sets its own."),)

    def build_metadata(self, apparent: ApparentScores) -> list[ValueMetadata]:
        """Return each score's bounds and direction.

        The calibration metrics, for which neither direction is better, get the family "other".
        """
        metadata = [ValueMetadata("model")] * len(self.labels)
        for first_index, metric in self.metrics.items():
            evaluator = metric.build_evaluator(apparent.predictions)  # type: ignore[arg-type]
            for score_index, output in enumerate(evaluator.metadata, first_index):
                has_direction = (
                    np.isfinite(output.bounds).any() or metric.prediction_kind == "values"
                )
                metadata[score_index] = ValueMetadata(
                    "model" if has_direction else "other", output.bounds, is_loss=metric.is_loss
                )
        return metadata

    def describe_undefined_scores(self, apparent: ApparentScores, log: FitLog) -> list[str]:
        """Return why each score may be undefined on a resample's out-of-bag rows."""
        scorer_reason = "no row is out of bag, or the scorer returned NaN"
        if log.scorer_error:
            scorer_reason = f"a scorer failed with {log.scorer_error}"
        reasons = [scorer_reason] * len(self.names)
        for first_index, metric in self.metrics.items():
            evaluator = metric.build_evaluator(apparent.predictions)  # type: ignore[arg-type]
            for score_index, output in enumerate(evaluator.metadata, first_index):
                reason = output.undefined_when.replace("a resample", "an out-of-bag set")
                reasons[score_index] = append_stratify_advice(reason, metric)
        return reasons

    def score_full_fit(self, selection: LearnerSelection) -> ApparentScores:
        """Score the fit on all rows. A metric that would fail on every resample raises here."""
        full_fit = selection.get_full_fit()
        all_rows = Ragged.from_arrays([np.arange(self._problem.n)])
        scores = np.array(self._apparent_scorer_values)[:, None]
        predictions = None
        with self._problem.capture_fit_log() as log:
            if self.metrics:
                inputs = selection.learner.inputs
                response = full_fit.predict(inputs, all_rows, self.prediction_kinds)
                predictions = self.build_predictions(response, all_rows.values)
                self.compute_metrics(predictions, all_rows.offsets, scores)
        selection.log.merge_log(log)
        return ApparentScores(scores[:, 0], predictions)

    def build_predictions(self, response: Response, rows: Array) -> Predictions:
        """Combine the `response` for `rows` with their true values and weights."""
        predictions = self._targets.take_rows(rows)
        if self._problem.labels is None:
            predictions.y_pred = response.y_pred.astype(np.float64, copy=False)
            predictions.ranking_score = predictions.y_pred if self._predicts_risk else None
            return predictions
        predictions.predicted_class = response.y_pred
        predictions.ranking_score = response.ranking_score
        predictions.epsilon = float(np.finfo(response.probability.dtype).eps)
        predictions.probability = response.probability.astype(np.float64, copy=False)
        if self._threshold is not None:
            positive = predictions.get_positive_class("threshold", defaults_to_label_one=False)
            probabilities = predictions.get_class_scores(predictions.probability, positive)
            is_positive = probabilities >= self._threshold
            predictions.predicted_class = np.where(is_positive, positive, 1 - positive)
        if "values" in self.prediction_kinds:
            predictions.y_pred = self._problem.labels[0].astype(np.float64)[response.y_pred]
        return predictions

    def compute_metrics(self, predictions: Predictions, offsets: Array, out: Array) -> None:
        """Write the metrics to `out`, of shape (scores, models).

        Model m made `predictions[offsets[m] : offsets[m + 1]]`. If that is empty, it gets NaN.
        """
        model_count, row_count = len(offsets) - 1, offsets[-1]
        if not row_count:
            return
        layout = TileLayout.from_offsets(offsets)
        # A ranking metric costs O(models * rows), so it is computed for a few models at a time.
        chunk_size = max(1, int(math.sqrt(2**17 * model_count / row_count)))
        for score_index, metric in self.metrics.items():
            if not metric.scans_rows:
                scores = evaluate_within_units(metric.build_evaluator(predictions), layout)
                out[score_index : score_index + len(scores)] = scores
                continue
            for chunk in split_range(model_count, chunk_size):
                chunk_offsets = offsets[chunk.start : chunk.stop + 1]
                start, stop = chunk_offsets[0], chunk_offsets[-1]
                if start < stop:
                    evaluator = metric.build_evaluator(predictions.take_rows(slice(start, stop)))
                    scores = evaluate_within_units(
                        evaluator, TileLayout.from_offsets(chunk_offsets)
                    )
                    out[score_index, chunk.start : chunk.stop] = scores[0]
        out[:, offsets[1:] == offsets[:-1]] = np.nan

    def run_scorers(self, fitted: FittedModel, rows: Array, out: Array, log: FitLog) -> None:
        """Write the scorers' values on `rows` to `out`, and their errors to `log`."""
        if not self.scorers or not len(rows):
            return
        for score_indices, joint_scorer in self._scorer_groups:
            if len(score_indices) > 1:
                outputs = list(self._call_scorer(joint_scorer, fitted, rows).values())
            else:
                outputs = [self.try_scorer(self.scorers[score_indices[0]], fitted, rows)]
            for score_index, output in zip(score_indices, outputs, strict=True):
                if isinstance(output, str):
                    log.merge_log(FitLog(scorer_error=output.strip().splitlines()[-1]))
                else:
                    self.store_output(score_index, output, out)

    def store_output(self, score_index: int, output: Any, out: Array) -> None:
        """Write the `output` of the scorer at `score_index` to its entries of `out`."""
        values = align_output(output, self._scorer_output_labels[score_index])
        out[score_index : score_index + len(values)] = values

    def try_scorer(self, scorer: Any, fitted: FittedModel, rows: Array) -> Any:
        """Return the output of `scorer` on `rows`, or its error message if it raises."""
        try:
            return self._call_scorer(scorer, fitted, rows)
        except Exception as error:
            return f"{type(error).__name__}: {error}"

    def _call_scorer(self, scorer: Any, fitted: FittedModel, rows: Array) -> Any:
        """Call `scorer` on a copy of `rows`, since predicting may overwrite its input."""
        problem = self._problem
        X = select_features(problem.X, rows, fitted.columns)
        y = take_rows(problem.y, rows)
        if problem.weights is None:
            return scorer(fitted.model, X, y)
        # A scorer gets the weights without requesting them. `estimator.score` keeps its routing.
        is_routed = problem.config["enable_metadata_routing"] and scorer is call_score_method
        with config_context(enable_metadata_routing=is_routed):
            return scorer(fitted.model, X, y, sample_weight=problem.weights[rows])


def _find_metric(scoring_item: Any, estimator: Estimator) -> Metric | None:
    """Return the compiled metric that is equivalent to `scoring_item`, or None."""
    if isinstance(scoring_item, str):
        check_choice(scoring_item, "scoring", [*METRICS, *get_scorer_names()])
    elif scoring_item is call_score_method:
        scoring_item = find_search_metric(estimator)
    if isinstance(scoring_item, Metric):
        return scoring_item
    return METRICS.get(scoring_item) if isinstance(scoring_item, str) else None


def _is_risk_model(model: Estimator, target: Array | None) -> bool:
    """Return whether the fitted survival `model` predicts risks instead of times."""
    model = get_final_step(getattr(get_final_step(model), "best_estimator_", model))
    if is_structured(target):  # scikit-survival's `score` reads this attribute.
        return bool(getattr(model, "_predict_risk_score", True))
    return getattr(model, "objective", None) == "survival:cox"
