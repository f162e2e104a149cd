"""Curves of predicted risks that are functions of sums: calibration and net benefit."""

from collections.abc import Sequence

import numpy as np

from fastboot._types import Array
from fastboot.execution.blas import limit_blas_threads
from fastboot.metrics.predictions import Predictions
from fastboot.statistics.evaluator import Evaluator, SumEvaluator, ValueMetadata
from fastboot.statistics.moments import NO_WEIGHT_REASON, make_proportion_metadata
from fastboot.statistics.sums import ClassTerm

#: The number of equal-weight bins for the smoother. Each is much narrower than the bandwidth.
_BIN_COUNT = 200


def _get_risk_arrays(predictions: Predictions) -> tuple[Array, Array, Array]:
    """Return each row's predicted risk, its outcome and its weight."""
    positive_class = predictions.get_positive_class("This curve", defaults_to_label_one=False)
    risk = predictions.get_class_scores(predictions.probability, positive_class)
    weights = np.ones(len(risk)) if predictions.weights is None else predictions.weights
    return risk, predictions.true_class == positive_class, weights


def build_net_benefit_curve(predictions: Predictions, levels: Sequence[float]) -> Evaluator:
    """Return the evaluator of the net benefit at each threshold in `levels`.

    Net benefit is (true positives - threshold odds * false positives) / n: the decision curve of
    Vickers and Elkin (2006).
    """
    risk, outcome, weights = _get_risk_arrays(predictions)
    thresholds = np.array(levels)
    odds = (thresholds / (1 - thresholds))[:, None]
    # The number of thresholds at or below each row's risk.
    threshold_counts = thresholds.searchsorted(risk, "right")

    def combine_sums(event_weights: Array, nonevent_weights: Array) -> Array:
        true_positives = event_weights[::-1].cumsum(axis=0)[::-1]
        false_positives = nonevent_weights[::-1].cumsum(axis=0)[::-1]
        total_weight = true_positives[0] + false_positives[0]
        return (true_positives[1:] - odds * false_positives[1:]) / total_weight

    terms = [
        ClassTerm(threshold_counts, weights * mask, len(levels) + 1) for mask in (outcome, ~outcome)
    ]
    return SumEvaluator(
        terms, combine_sums, [ValueMetadata("model", undefined_when=NO_WEIGHT_REASON)] * len(levels)
    )


def build_calibration_curve(predictions: Predictions, levels: Sequence[float]) -> Evaluator:
    """Return the evaluator of the observed risk at each predicted risk in `levels`.

    It uses local linear regression (Fan 1992) with a Gaussian kernel on the ranks of the
    predictions, so no window is empty. The value is NaN outside the range of the predictions.
    """
    risk, outcome, weights = _get_risk_arrays(predictions)
    grid = np.array(levels)
    total_row_weights = weights * predictions.multiplicity
    edges = np.quantile(
        risk,
        np.arange(1, _BIN_COUNT) / _BIN_COUNT,
        weights=total_row_weights,
        method="inverted_cdf",
    )
    bins = np.unique(np.unique(edges).searchsorted(risk), return_inverse=True)[1]
    bin_weights = np.maximum(np.bincount(bins, total_row_weights), 1e-300)
    bin_centers = np.bincount(bins, total_row_weights * risk) / bin_weights
    bin_ranks = (bin_weights.cumsum() - bin_weights / 2) / bin_weights.sum()
    minority_count = min(map(predictions.count_observations, (outcome, ~outcome)))
    bandwidth = 0.3 * max(minority_count, 1) ** -0.2
    grid_ranks = np.interp(grid, bin_centers, bin_ranks)
    kernel_weights = np.exp(-0.5 * ((grid_ranks[:, None] - bin_ranks) / bandwidth) ** 2)
    kernel_weights[(grid < risk.min()) | (grid > risk.max())] = np.nan
    offsets = bin_centers - grid[:, None]
    moments = np.array([kernel_weights, kernel_weights * offsets, kernel_weights * offsets**2])

    def combine_sums(event_weights: Array, total_weights: Array) -> Array:
        with limit_blas_threads():
            # The normal equations of the local line, in the usual notation.
            s0, s1, s2 = moments @ total_weights
            t0, t1 = moments[:2] @ event_weights
        determinant = s0 * s2 - s1 * s1
        local_linear = (s2 * t0 - s1 * t1) / determinant
        local_mean = t0 / s0
        return np.where(determinant > 1e-9 * s0 * s2, local_linear, local_mean).clip(0, 1)

    # Where the outcome is locally constant, the rows within one bandwidth of the boundary determine
    # the interval's width.
    boundary_exposure = weights * (bin_ranks[bins] <= max(bandwidth, bin_ranks[0]))
    metadata = make_proportion_metadata(boundary_exposure, 0, is_binomial=False, undefined_when="")
    terms = [ClassTerm(bins, weights * mask, len(bin_weights)) for mask in (outcome, 1.0)]
    return SumEvaluator(terms, combine_sums, [metadata] * len(levels))
