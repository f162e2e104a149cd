"""Bias corrections of the apparent score, which is a model's score on its own training rows."""

from typing import NamedTuple

import numpy as np

from fastboot._types import Array
from fastboot.metrics.predictions import Predictions
from fastboot.metrics.registry import Metric


class Corrections(NamedTuple):
    """Each score's apparent value and its bias-corrected estimates."""

    apparent: Array
    point632: Array
    point632_plus: Array
    optimism_corrected: Array


def compute_nanmean(values: Array, weights: Array | None = None) -> float:
    """Return the weighted mean of the `values` that are not NaN, or NaN if there are none."""
    defined_mask = ~np.isnan(values)
    if weights is not None:
        defined_mask &= weights > 0
        weights = weights[defined_mask]
    if not defined_mask.any():
        return np.nan
    return float(np.average(values[defined_mask], weights=weights))


def compute_row_nanmeans(values: Array) -> Array:
    """Return `compute_nanmean` of each row of the matrix `values`."""
    return np.array(list(map(compute_nanmean, values)))


def _compute_point632_errors(
    apparent: float, out_of_bag: float, no_information: float
) -> tuple[float, float]:
    """Return the .632 error (Efron 1983) and the .632+ error (Efron and Tibshirani 1997).

    All three arguments are errors, so lower is better.
    """
    point632 = 0.368 * apparent + 0.632 * out_of_bag
    clipped_out_of_bag = min(out_of_bag, no_information)
    overfitting_rate = 0.0
    if out_of_bag > apparent and no_information > apparent:
        overfitting_rate = (clipped_out_of_bag - apparent) / (no_information - apparent)
    adjustment = (
        (clipped_out_of_bag - apparent)
        * 0.368
        * 0.632
        * overfitting_rate
        / (1 - 0.368 * overfitting_rate)
    )
    return point632, point632 + adjustment


def compute_point632_scores(
    metric: Metric,
    apparent: float,
    test_scores: Array,
    row_losses: Array | None,
    predictions: Predictions,
) -> tuple[float, float]:
    """Return the .632 and .632+ scores, or NaN if `metric` has no no-information value.

    `test_scores` has one score for each resample, and `row_losses` one mean out-of-bag loss for
    each row. `predictions` are those of the fit on all rows.
    """
    if metric.no_information_value is not None:
        out_of_bag = compute_nanmean(test_scores)
        no_information = metric.no_information_value
    elif row_losses is not None and metric.loss and metric.loss.compute_no_information_rate:
        weights = np.ones(len(row_losses)) if predictions.weights is None else predictions.weights
        out_of_bag = metric.sign * compute_nanmean(row_losses, weights)
        weight_fractions = weights / weights.sum()
        no_information = metric.sign * metric.loss.compute_no_information_rate(
            predictions, weight_fractions
        )
    else:
        return np.nan, np.nan
    # The formulas are stated for errors, for which lower is better.
    sign = -1 if metric.optimal_value == 1 or metric.sign < 0 else 1
    point632, point632_plus = _compute_point632_errors(
        sign * apparent, sign * out_of_bag, sign * no_information
    )
    return sign * point632, sign * point632_plus


def subtract_optimism(apparent: Array, scores: Array, distinct_scale_factor: float) -> Array:
    """Return each `apparent` score minus its optimism (Efron 1983; Harrell, Lee and Mark 1996).

    `scores` has shape (3, scores, resamples): each model's score on its test rows, on its training
    rows and on all rows.

    A model that is fitted on a fraction f of distinct rows has 1 / f times the optimism, of which
    its training score minus its score on all rows is the fraction 1 - f. So that difference is
    multiplied by f / (1 - f), which is the square of `distinct_scale_factor`.
    """
    _, training_scores, full_sample_scores = scores
    optimism = distinct_scale_factor**2 * compute_row_nanmeans(training_scores - full_sample_scores)
    return apparent - optimism
