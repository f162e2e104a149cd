"""Metrics that are based on a per-row loss, and the no-information rate of each loss."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastboot._types import Array
from fastboot.metrics.predictions import Predictions
from fastboot.statistics.evaluator import Evaluator, SumEvaluator, ValueMetadata
from fastboot.statistics.moments import (
    NO_WEIGHT_REASON,
    CenteredColumns,
    build_ratio_evaluator,
    compute_centered_squares,
)
from fastboot.statistics.registry import build_quantile_evaluator

_LOSS_METADATA = ValueMetadata(bounds=(0.0, np.inf), undefined_when=NO_WEIGHT_REASON)


class Loss(NamedTuple):
    """A per-row loss, and its mean over all pairs (`y_true[i]`, `y_pred[j]`).

    That mean is the no-information rate of Efron and Tibshirani (1997).
    """

    #: Returns the loss of each row, with shape (n,).
    compute_row_losses: Callable[[Predictions], Array]
    #: Takes the predictions and row weights that sum to 1. It does not materialize the n * n pairs.
    compute_no_information_rate: Callable[[Predictions, Array], float] | None = None


def _compute_class_fractions(predictions: Predictions, classes: Array, weights: Array) -> Array:
    return np.bincount(classes, weights, len(predictions.classes))


def _get_probability_matrix(predictions: Predictions) -> Array:
    """Return the probabilities with a column for each class."""
    if predictions.probability.ndim == 2:
        return predictions.probability
    columns = [1 - predictions.probability, predictions.probability]
    positive_class = predictions.get_positive_class(
        "A y_score of one column", defaults_to_label_one=False
    )
    return np.column_stack(columns[::-1] if positive_class == 0 else columns)


def _select_true_class(predictions: Predictions, matrix: Array) -> Array:
    return matrix[np.arange(len(matrix)), predictions.true_class]


def get_true_class_probability(predictions: Predictions) -> Array:
    return _select_true_class(predictions, _get_probability_matrix(predictions))


def _compute_negative_log(predictions: Predictions, probability: Array) -> Array:
    return -np.log(probability.clip(predictions.epsilon, 1 - predictions.epsilon))


def _compute_brier_loss_by_class(predictions: Predictions) -> Array:
    """Return each row's Brier (1950) loss if each class were true, halved for two classes."""
    matrix = _get_probability_matrix(predictions)
    if matrix.shape[1] == 2:
        return matrix[:, ::-1] ** 2
    return np.einsum("ik,ik->i", matrix, matrix)[:, None] + 1 - 2 * matrix


def _make_probability_loss(compute_class_losses: Callable[[Predictions], Array]) -> Loss:
    """Make a `Loss` from a function that returns each row's loss if each class were true."""

    def compute_row_losses(predictions: Predictions) -> Array:
        return _select_true_class(predictions, compute_class_losses(predictions))

    def compute_no_information_rate(predictions: Predictions, weights: Array) -> float:
        fractions = _compute_class_fractions(predictions, predictions.true_class, weights)
        return float(weights @ compute_class_losses(predictions) @ fractions)

    return Loss(compute_row_losses, compute_no_information_rate)


def _compute_all_pairs_squared_error(predictions: Predictions, weights: Array) -> float:
    y_true, y_pred = predictions.y_true, predictions.y_pred
    true_mean, predicted_mean = weights @ y_true, weights @ y_pred
    variances = weights @ ((y_true - true_mean) ** 2 + (y_pred - predicted_mean) ** 2)
    return float(variances + (true_mean - predicted_mean) ** 2)


def _compute_all_pairs_absolute_error(predictions: Predictions, weights: Array) -> float:
    """Sum each difference of adjacent sorted values times the fraction of pairs that span it."""
    values = np.concatenate([predictions.y_true, predictions.y_pred])
    order = np.argsort(values)
    zeros = np.zeros(len(weights))
    true_cdf = np.concatenate([weights, zeros])[order].cumsum()[:-1]
    predicted_cdf = np.concatenate([zeros, weights])[order].cumsum()[:-1]
    spanning_fractions = true_cdf * (1 - predicted_cdf) + predicted_cdf * (1 - true_cdf)
    return float(np.diff(values[order]) @ spanning_fractions)


def _compute_all_pairs_accuracy(predictions: Predictions, weights: Array) -> float:
    true_fractions = _compute_class_fractions(predictions, predictions.true_class, weights)
    return float(
        true_fractions @ _compute_class_fractions(predictions, predictions.predicted_class, weights)
    )


def _is_correct(predictions: Predictions) -> Array:
    return predictions.true_class == predictions.predicted_class


def _compute_log_loss(predictions: Predictions) -> Array:
    return _compute_negative_log(predictions, get_true_class_probability(predictions))


def _compute_log_loss_by_class(predictions: Predictions) -> Array:
    return _compute_negative_log(predictions, _get_probability_matrix(predictions))


def _compute_squared_error(predictions: Predictions) -> Array:
    return (predictions.y_true - predictions.y_pred) ** 2


def _compute_absolute_error(predictions: Predictions) -> Array:
    return np.abs(predictions.y_true - predictions.y_pred)


def _compute_percentage_error(predictions: Predictions) -> Array:
    magnitudes = np.maximum(np.abs(predictions.y_true), np.finfo(float).eps)
    return _compute_absolute_error(predictions) / magnitudes


CORRECTNESS = Loss(_is_correct, _compute_all_pairs_accuracy)
# The logarithmic score (Good 1952). For speed, `compute_row_losses` takes the logarithm of only
# the true class's probability.
LOG_LOSS = _make_probability_loss(_compute_log_loss_by_class)._replace(
    compute_row_losses=_compute_log_loss
)
BRIER_LOSS = _make_probability_loss(_compute_brier_loss_by_class)
SQUARED_ERROR = Loss(_compute_squared_error, _compute_all_pairs_squared_error)
ABSOLUTE_ERROR = Loss(_compute_absolute_error, _compute_all_pairs_absolute_error)
PERCENTAGE_ERROR = Loss(_compute_percentage_error)


def _get_loss_term(predictions: Predictions, loss: Loss) -> Array:
    """Return the term of `loss`, cached so that all metrics that use it share one sum."""
    if loss not in predictions.term_cache:
        predictions.term_cache[loss] = predictions.make_term(loss.compute_row_losses(predictions))
    return predictions.term_cache[loss]


def build_mean_loss_evaluator(predictions: Predictions, loss: Loss) -> Evaluator:
    max_loss = np.inf
    if loss is BRIER_LOSS:
        max_loss = 1.0 if len(predictions.classes) <= 2 else 2.0
    metadata = _LOSS_METADATA._replace(family="moment", bounds=(0.0, max_loss))
    return build_ratio_evaluator(
        _get_loss_term(predictions, loss), predictions.weight_term, [metadata]
    )


def build_rmse_evaluator(predictions: Predictions) -> Evaluator:
    return SumEvaluator(
        [_get_loss_term(predictions, SQUARED_ERROR), predictions.weight_term],
        lambda squares, total_weight: np.sqrt(squares / total_weight),
        [_LOSS_METADATA._replace(family="moment")],
        lambda squares, total_weight: (
            0.5 / np.sqrt(squares * total_weight),
            -0.5 * np.sqrt(squares / total_weight) / total_weight,
        ),
    )


def build_r2_evaluator(predictions: Predictions) -> Evaluator:
    target = predictions.centered_target
    squared_scale = target.scale**2

    def compute_total_sum_of_squares(total: Array, squares: Array, total_weight: Array) -> Array:
        centered_squares = compute_centered_squares(total, squares, total_weight)
        return np.where(centered_squares > 0, centered_squares * squared_scale, np.nan)

    def compute_gradient(
        squared_errors: Array, total: Array, squares: Array, total_weight: Array
    ) -> tuple[Array, ...]:
        total_sum_of_squares = compute_total_sum_of_squares(total, squares, total_weight)
        mean = total / total_weight
        chain_factor = (
            squared_errors / total_sum_of_squares * (squared_scale / total_sum_of_squares)
        )
        return (
            -1 / total_sum_of_squares,
            -2 * mean * chain_factor,
            chain_factor,
            mean * mean * chain_factor,
        )

    return SumEvaluator(
        [
            _get_loss_term(predictions, SQUARED_ERROR),
            target.weighted_deviations,
            target.weighted_squares,
            predictions.weight_term,
        ],
        lambda squared_errors, *sums: 1 - squared_errors / compute_total_sum_of_squares(*sums),
        [ValueMetadata(bounds=(-np.inf, 1.0), undefined_when="y_true is constant in a resample")],
        compute_gradient,
    )


def build_median_absolute_error_evaluator(predictions: Predictions) -> Evaluator:
    return build_quantile_evaluator(
        CenteredColumns(ABSOLUTE_ERROR.compute_row_losses(predictions)[None], predictions.weights),
        [0.5],
    )
