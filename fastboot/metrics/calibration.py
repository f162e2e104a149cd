"""Calibration: the logistic regression of the outcome on the predicted log odds (Cox 1958)."""

import math

import numpy as np

from fastboot._types import Array, Scalar
from fastboot.arrays.exponential import compute_exp
from fastboot.arrays.jit import inline_kernel, kernel, reduction_kernel
from fastboot.metrics.predictions import Predictions
from fastboot.resampling.layout import TileLayout
from fastboot.resampling.tile import Tile
from fastboot.statistics.evaluator import Evaluator, Reducer, ValueMetadata


class CalibrationEvaluator(Evaluator):
    """The calibration slope if `fit_slope`, and otherwise the intercept with the slope fixed at 1.

    A probability of 0 or 1 has no finite log odds. If the outcome agrees with it, the row's
    likelihood is constant for any positive slope, so the row is excluded. Otherwise the likelihood
    is zero and the value is undefined.
    """

    nanoseconds_per_row = 4.0
    is_smooth = True
    metadata = (
        ValueMetadata(
            undefined_when="a resample lacks a class, its classes do not overlap, or a row's "
            "true class has a probability of 0, which has no log odds"
        ),
    )

    def __init__(self, predictions: Predictions, *, fit_slope: bool) -> None:
        positive_class = predictions.get_positive_class("Calibration", defaults_to_label_one=False)
        probability = predictions.get_class_scores(predictions.probability, positive_class)
        self._outcome = predictions.true_class == positive_class
        self._fit_slope = fit_slope
        weights = np.ones(len(probability)) if predictions.weights is None else predictions.weights
        self._impossible_rows = np.flatnonzero((probability == ~self._outcome) & (weights > 0))
        has_log_odds = (probability > 0) & (probability < 1)
        probability = np.where(has_log_odds, probability, 0.5)
        self._log_odds = np.log(probability / (1 - probability))
        self._weights = weights * has_log_odds

    def make_reducer(self, layout: TileLayout) -> Reducer:
        order = np.lexsort((self._log_odds, self._outcome))
        sorted_rows = layout.units.get_row_units(order), self._weights[order], self._log_odds[order]
        negative_count = int(np.count_nonzero(~self._outcome))
        impossible_units = layout.units.get_row_units(self._impossible_rows)

        def fit_resamples(counts: Array, initial_coefficients: Array) -> Array:
            coefficients = np.tile(initial_coefficients, (len(counts), 1))
            workspace = np.empty(len(order))
            _fit_calibration(
                counts, *sorted_rows, negative_count, self._fit_slope, workspace, coefficients
            )
            coefficients[counts[:, impossible_units].any(axis=1)] = np.nan
            return coefficients

        # Warm start: resamples start from the full-sample fit, and so need few Newton steps.
        initial_coefficients = np.array([0.0, 1.0])
        sample_fit = fit_resamples(layout.sample_counts[None], initial_coefficients)[0]
        if np.isfinite(sample_fit).all():
            initial_coefficients = sample_fit

        def reduce_tile(tile: Tile) -> Array:
            return fit_resamples(tile.counts, initial_coefficients)[None, :, int(self._fit_slope)]

        return reduce_tile


@reduction_kernel
def _compute_newton_sums(weights: Array, log_odds: Array, intercept: float, slope: float) -> tuple:
    """Return the sums for a Newton step, from `weights` and `log_odds` of shape (n,).

    They are the expected number of events, its first moment in `log_odds`, and the entries (0, 0),
    (0, 1) and (1, 1) of the Fisher information of (`intercept`, `slope`).
    """
    events = moment = info_00 = info_01 = info_11 = 0.0
    for i in range(len(log_odds)):
        odds_against = compute_exp(-intercept - slope * log_odds[i])
        probability = 1 / (1 + odds_against)
        events += weights[i] * probability
        moment += weights[i] * probability * log_odds[i]
        information = weights[i] * probability * (probability * odds_against)
        info_00 += information
        info_01 += information * log_odds[i]
        info_11 += information * log_odds[i] ** 2
    return events, moment, info_00, info_01, info_11


@inline_kernel
def _find_resampled_range(weights: Array, log_odds: Array) -> tuple[Scalar, Scalar]:
    """Return the min and max of the sorted `log_odds` with nonzero `weights`, or NaN if none."""
    first, last = 0, len(log_odds) - 1
    while first <= last and weights[first] == 0:
        first += 1
    while first <= last and weights[last] == 0:
        last -= 1
    return (log_odds[first], log_odds[last]) if first <= last else (np.nan, np.nan)


@reduction_kernel
def _compute_observed_sums(weights: Array, log_odds: Array) -> tuple[float, float]:
    """Return the sums of `weights` and of `weights * log_odds`, both of shape (positives,)."""
    events = moment = 0.0
    for i in range(len(log_odds)):
        events, moment = events + weights[i], moment + weights[i] * log_odds[i]
    return events, moment


@kernel
def _fit_calibration(
    counts: Array,
    units: Array,
    weights: Array,
    log_odds: Array,
    negative_count: int,
    fit_slope: bool,
    row_weights: Array,
    coefficients: Array,
) -> None:
    """Fit the logistic regression on each resample by damped Newton steps.

    `coefficients` (resamples, 2) holds the initial (intercept, slope) on entry, and the fit on
    return, or NaN if there is none. `counts` has shape (resamples, units). `units`, `weights` and
    `log_odds` (n,) are sorted by outcome and then by log odds, so the first `negative_count` rows
    are the negatives. `row_weights` (n,) is a workspace.
    """
    for b in range(len(counts)):
        unit_counts = counts[b]
        intercept, slope = coefficients[b, 0], coefficients[b, 1]
        for i in range(len(units)):
            row_weights[i] = unit_counts[units[i]] * weights[i]
        coefficients[b, 0] = coefficients[b, 1] = np.nan
        negative_min, negative_max = _find_resampled_range(
            row_weights[:negative_count], log_odds[:negative_count]
        )
        positive_min, positive_max = _find_resampled_range(
            row_weights[negative_count:], log_odds[negative_count:]
        )
        is_separable = negative_max <= positive_min or positive_max <= negative_min
        if np.isnan(negative_min + positive_min) or (fit_slope and is_separable):
            continue
        events, moment = _compute_observed_sums(
            row_weights[negative_count:], log_odds[negative_count:]
        )
        for _ in range(1000):
            fitted_events, fitted_moment, info_00, info_01, info_11 = _compute_newton_sums(
                row_weights, log_odds, intercept, slope
            )
            intercept_gradient, slope_gradient = events - fitted_events, moment - fitted_moment
            slope_step = 0.0
            if fit_slope:
                determinant = info_00 * info_11 - info_01 * info_01
                slope_step = (info_00 * slope_gradient - info_01 * intercept_gradient) / determinant
            intercept_step = (intercept_gradient - info_01 * slope_step) / info_00
            max_change = max(
                abs(intercept_step + slope_step * min(negative_min, positive_min)),
                abs(intercept_step + slope_step * max(negative_max, positive_max)),
            )
            # With this damping, a step never overshoots the maximum of a logistic likelihood, from
            # any starting point.
            damping = math.log1p(max_change) / max_change if max_change > 0.5 else 1.0
            intercept += damping * intercept_step
            slope += damping * slope_step
            # Convergence is quadratic, so the remaining error is about `max_change**2`.
            if not max_change > 1e-5:
                coefficients[b, 0], coefficients[b, 1] = intercept, slope
                break
