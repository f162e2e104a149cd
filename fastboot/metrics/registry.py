"""The registry of compiled metrics."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from fastboot.inputs.options import check_choice
from fastboot.metrics.calibration import CalibrationEvaluator
from fastboot.metrics.confusion import (
    DENOMINATOR_COEFFICIENTS,
    build_accuracy_evaluator,
    build_balanced_accuracy_evaluator,
    build_binary_evaluator,
    build_class_average_evaluator,
    build_cohen_kappa_evaluator,
    build_likelihood_ratio_evaluator,
    build_matthews_evaluator,
    build_per_class_evaluator,
    build_row_average_evaluator,
)
from fastboot.metrics.losses import (
    ABSOLUTE_ERROR,
    BRIER_LOSS,
    CORRECTNESS,
    LOG_LOSS,
    PERCENTAGE_ERROR,
    SQUARED_ERROR,
    Loss,
    build_mean_loss_evaluator,
    build_median_absolute_error_evaluator,
    build_r2_evaluator,
    build_rmse_evaluator,
)
from fastboot.metrics.predictions import Predictions
from fastboot.metrics.ranking import (
    build_average_precision_evaluator,
    build_roc_auc_evaluator,
    build_roc_auc_ovr_evaluator,
)
from fastboot.statistics.evaluator import Evaluator, NegatedEvaluator

#: The input of a metric: class labels, numeric values, probabilities, ranking scores or survival
#: predictions.
PredictionKind = Literal["labels", "values", "probability", "rank", "times"]


@dataclass(frozen=True, eq=False, repr=False)
class Metric:
    """The specification of a compiled metric. `build_evaluator` binds it to predictions."""

    evaluator_factory: Callable[[Predictions], Evaluator]
    prediction_kind: PredictionKind
    #: The optimal value. It is a bound of the range for all but the calibration metrics.
    optimal_value: float
    #: The per-row loss, if the metric is its mean.
    loss: Loss | None = None
    #: The value for predictions that are independent of `y_true`, if it is a constant.
    no_information_value: float | None = None
    #: Whether it is independent of the class proportions, so that `strata=y` is valid.
    ignores_prevalence: bool = False
    #: -1 for the `neg_` metrics.
    sign: int = 1
    #: Whether it scans the rows for each resample, as opposed to being a function of sums.
    scans_rows: bool = False
    #: Whether it has a value for each class.
    is_per_class: bool = False
    #: Whether it accepts multilabel data.
    supports_multilabel: bool = False
    #: The display name of a metric that is not in `METRICS`.
    name: str = ""
    #: For survival data, the user's event indicator.
    event: Any = None

    def __repr__(self) -> str:
        return self.name

    @property
    def is_loss(self) -> bool:
        """Whether lower is better."""
        is_zero_minimum = self.prediction_kind in ("values", "labels") or self.loss is not None
        return self.optimal_value == 0 and self.sign > 0 and is_zero_minimum

    def build_evaluator(self, predictions: Predictions) -> Evaluator:
        if predictions.is_multilabel and not self.supports_multilabel:
            raise ValueError(
                "y_true has a column for each label, so metrics must be accuracy, roc_auc, "
                "average_precision, or precision, recall or f1 with an average such as f1_macro."
            )
        evaluator = self.evaluator_factory(predictions)
        return evaluator if self.sign > 0 else NegatedEvaluator(evaluator)


def _make_mean_loss_metric(loss: Loss, prediction_kind: PredictionKind) -> Metric:
    return Metric(partial(build_mean_loss_evaluator, loss=loss), prediction_kind, 0, loss)


_LOSS_METRICS = {
    "log_loss": _make_mean_loss_metric(LOG_LOSS, "probability"),
    "brier_score": _make_mean_loss_metric(BRIER_LOSS, "probability"),
    "mean_squared_error": _make_mean_loss_metric(SQUARED_ERROR, "values"),
    "mean_absolute_error": _make_mean_loss_metric(ABSOLUTE_ERROR, "values"),
    "mean_absolute_percentage_error": _make_mean_loss_metric(PERCENTAGE_ERROR, "values"),
    "root_mean_squared_error": Metric(build_rmse_evaluator, "values", 0),
    "median_absolute_error": Metric(
        build_median_absolute_error_evaluator, "values", 0, scans_rows=True
    ),
}

METRICS: dict[str, Metric] = {
    "accuracy": Metric(
        build_accuracy_evaluator, "labels", 1, CORRECTNESS, supports_multilabel=True
    ),
    "balanced_accuracy": Metric(
        build_balanced_accuracy_evaluator, "labels", 1, ignores_prevalence=True
    ),
    **{
        name: Metric(
            partial(build_binary_evaluator, name=name),
            "labels",
            1,
            ignores_prevalence=name in ("recall", "specificity"),
        )
        for name in [*DENOMINATOR_COEFFICIENTS, "specificity", "npv"]
    },
    **{
        f"{name}_{average}": Metric(
            partial(build_row_average_evaluator, name=name, is_micro=average == "micro"),
            "labels",
            1,
            supports_multilabel=True,
        )
        for name in DENOMINATOR_COEFFICIENTS
        for average in ("micro", "samples")
    },
    **{
        f"{name}_per_class": Metric(
            partial(build_per_class_evaluator, name=name),
            "labels",
            1,
            ignores_prevalence=name == "recall",
            is_per_class=True,
            supports_multilabel=True,
        )
        for name in DENOMINATOR_COEFFICIENTS
    },
    **{
        f"{result}_likelihood_ratio": Metric(
            partial(build_likelihood_ratio_evaluator, is_positive_result=best > 0),
            "labels",
            best,
            ignores_prevalence=True,
        )
        for result, best in [("positive", float("inf")), ("negative", 0)]
    },
    **{
        f"{name}_{average}": Metric(
            partial(build_class_average_evaluator, name=name, is_weighted=average != "macro"),
            "labels",
            1,
            supports_multilabel=True,
        )
        for name in DENOMINATOR_COEFFICIENTS
        for average in ("macro", "weighted")
    },
    "matthews_corrcoef": Metric(build_matthews_evaluator, "labels", 1),
    "cohen_kappa": Metric(build_cohen_kappa_evaluator, "labels", 1),
    "roc_auc": Metric(
        build_roc_auc_evaluator,
        "rank",
        1,
        no_information_value=0.5,
        ignores_prevalence=True,
        scans_rows=True,
        supports_multilabel=True,
    ),
    "roc_auc_ovr": Metric(
        build_roc_auc_ovr_evaluator,
        "probability",
        1,
        no_information_value=0.5,
        ignores_prevalence=True,
        scans_rows=True,
    ),
    "average_precision": Metric(
        build_average_precision_evaluator, "rank", 1, scans_rows=True, supports_multilabel=True
    ),
    "calibration_slope": Metric(
        partial(CalibrationEvaluator, fit_slope=True), "probability", 1, scans_rows=True
    ),
    "calibration_intercept": Metric(
        partial(CalibrationEvaluator, fit_slope=False), "probability", 0, scans_rows=True
    ),
    "r2": Metric(build_r2_evaluator, "values", 1),
    **_LOSS_METRICS,
    **{f"neg_{name}": replace(metric, sign=-1) for name, metric in _LOSS_METRICS.items()},
}
METRICS["sensitivity"], METRICS["ppv"] = METRICS["recall"], METRICS["precision"]
#: The metrics whose positive class is 1 unless `pos_label` names another.
POSITIVE_CLASS_METRICS = (
    *DENOMINATOR_COEFFICIENTS,
    "sensitivity",
    "specificity",
    "ppv",
    "npv",
    "average_precision",
)
#: The metrics that have the measurement unit of `y_true`.
UNIT_PRESERVING_METRICS = (
    "mean_absolute_error",
    "median_absolute_error",
    "root_mean_squared_error",
)
STRATIFY_ADVICE = "; strata=y prevents this"


def find_metric(name: str | Metric, argument: str) -> Metric:
    """Look up `name` in `METRICS`. The error names `argument` and suggests the closest match."""
    return name if isinstance(name, Metric) else METRICS[check_choice(name, argument, METRICS)]


def append_stratify_advice(reason: str, metric: Metric | None) -> str:
    """Append the advice to stratify to `reason`, if stratification is valid for `metric`."""
    if metric and metric.ignores_prevalence:
        return reason + STRATIFY_ADVICE
    return reason
