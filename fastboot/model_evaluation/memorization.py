"""Detection of models that memorize their training rows, for which Harrell's correction fails.

Memorizing is a property of the model, so it is tested on the squared error of its predictions,
whichever scores were requested. A score can mislead: the calibration slope of a logistic regression
is 1 on any training set.

Let a regular model have p effective parameters and n rows. In units of p / n times the noise
variance, and relative to the error at the true parameters, its expected squared error is:

    on all rows, fitted on them (apparent)       -1
    on a resample, fitted on it (training)       -2
    out of bag, fitted on a resample (test)      +2

These follow from the first-order expansion behind Mallows' Cp (Efron 1983). So the training error
is below the apparent one by a third of the distance from apparent to test. For a model that
memorizes, it is not below at all: such a model fits any training set equally well.
"""

import numpy as np
from sklearn.base import is_regressor

from fastboot._types import Array
from fastboot.intervals.reference_distributions import compute_student_quantile
from fastboot.learners.problem import FitProblem
from fastboot.learners.protocol import Response

#: Halfway between a regular model's training gain, 1/3, and that of one that memorizes, 0.
_MIN_TRAINING_GAIN = 1 / 6
#: The Monte Carlo error of the mean scores flags at most one regular model in a thousand.
_CONFIDENCE_LEVEL = 0.999


def get_targets(problem: FitProblem) -> Array | None:
    """Return y with a column for each class (one-hot) or numeric output, or None if neither."""
    if problem.labels is not None:
        classes, codes = problem.labels
        return np.equal.outer(codes, np.arange(len(classes)))
    target, estimator = problem.target, problem.estimator
    if target is None or target.dtype.kind not in "biuf":
        return None
    if not (hasattr(estimator, "__sklearn_tags__") and is_regressor(estimator)):
        return None
    return target.reshape(problem.n, -1)


def compute_squared_errors(
    response: Response, targets: Array, weights: Array | None, row_sets: list[list[Array]]
) -> Array:
    """Return the mean squared errors, of shape (row sets, models).

    `response` holds each model's predictions for all rows. `row_sets[s][m]` lists the rows of set s
    for model m. The result is NaN where those rows have no weight.
    """
    predictions = response.value_matrix.astype(np.float64).reshape(-1, *targets.shape)
    weights = np.ones(len(targets)) if weights is None else weights
    losses = weights * np.square(predictions - targets).sum(axis=2)
    errors = np.empty((len(row_sets), len(losses)))
    with np.errstate(invalid="ignore"):
        for set_index, row_set in enumerate(row_sets):
            for model_index, rows in enumerate(row_set):
                errors[set_index, model_index] = (
                    losses[model_index, rows].sum() / weights[rows].sum()
                )
    return errors


def is_memorizing(apparent: float, test: Array, training: Array) -> bool:
    """Return whether the training gain is significantly below `_MIN_TRAINING_GAIN`.

    The training gain is (apparent - training) / (test - apparent). `test` and `training` hold one
    score for each resample. Higher or lower may be better.
    """
    gain_differences = _MIN_TRAINING_GAIN * (test - apparent) - (apparent - training)
    finite_mask = np.isfinite(gain_differences)
    if finite_mask.sum() < 2:
        return False
    gain_differences = gain_differences[finite_mask] * np.sign(test[finite_mask].mean() - apparent)
    standard_error = gain_differences.std(ddof=1) / np.sqrt(len(gain_differences))
    critical_value = compute_student_quantile(len(gain_differences) - 1, _CONFIDENCE_LEVEL)
    return bool(gain_differences.mean() > critical_value * standard_error)
