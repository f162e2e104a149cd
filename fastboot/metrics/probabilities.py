"""Diagnostics for predicted probabilities of exactly 0 or 1, which have no log odds."""

from collections.abc import Collection

from fastboot._types import Array
from fastboot.inputs.options import emit_warning
from fastboot.metrics.losses import LOG_LOSS, get_true_class_probability
from fastboot.metrics.predictions import Predictions
from fastboot.metrics.registry import METRICS, Metric

_CALIBRATION_METRICS = (METRICS["calibration_slope"], METRICS["calibration_intercept"])


def uses_logarithms(metric: object) -> bool:
    """Return whether `metric` takes the logarithm or the log odds of a probability."""
    return isinstance(metric, Metric) and (
        metric.loss is LOG_LOSS or metric in _CALIBRATION_METRICS
    )


def check_extreme_probabilities(
    predictions: Predictions, metrics: Collection[Metric], row_indices: Array, name: str
) -> None:
    """Raise or warn for probabilities of 0 or 1 if one of `metrics` takes their logarithm.

    `row_indices` maps the rows of `predictions` to those of the user's argument `name`.
    """
    has_weight = True if predictions.weights is None else predictions.weights > 0
    if any(metric in _CALIBRATION_METRICS for metric in metrics):
        positive_class = predictions.get_positive_class("Calibration", defaults_to_label_one=False)
        probability = predictions.get_class_scores(predictions.probability, positive_class)
        outcome = predictions.true_class == positive_class
        if len(rows := row_indices[(probability == ~outcome) & has_weight]):
            raise ValueError(
                f"{name} gives the true class a probability of 0 in {_format_rows(rows)}. Such "
                "rows have no log odds, so the calibration slope and intercept are undefined. Use "
                "curve(kind='calibration') or brier_score, or clip the probabilities to bounds "
                "that you report."
            )
        if len(rows := row_indices[(probability == outcome) & has_weight]):
            emit_warning(
                f"{name} gives the true class a probability of 1 in {_format_rows(rows)}. Such "
                "rows have no log odds, and are excluded from the calibration slope and intercept."
            )
    # As an optimization, the rows are examined only if the range includes 0 or 1.
    elif predictions.probability.min() == 0 or predictions.probability.max() == 1:
        rows = row_indices[(get_true_class_probability(predictions) == 0) & has_weight]
        if len(rows):
            emit_warning(
                f"{name} gives the true class a probability of 0 in {_format_rows(rows)}. log_loss "
                f"would be infinite, but clips at {predictions.epsilon:.2g} as scikit-learn does, "
                "so its value depends on that bound. brier_score does not."
            )


def _format_rows(rows: Array) -> str:
    first_rows = ", ".join(map(str, rows[:5])) + ", ..." * (len(rows) > 5)
    return f"row {first_rows}" if len(rows) == 1 else f"{len(rows):,} rows ({first_rows})"
