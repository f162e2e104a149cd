"""Prediction intervals from an ensemble's out-of-bag residuals."""

import math
from typing import NamedTuple

import numpy as np

from fastboot._types import Array
from fastboot.execution.threads import split_range


def count_required_members(n: int, share: float) -> int:
    """Return how many members leave each of `n` rows out at least once, 99 times in 100."""
    return math.ceil(math.log(0.01 / n) / math.log1p(-share))


class ResidualScale(NamedTuple):
    """The mean absolute residual as a function of the prediction, in straight pieces.

    Residuals over it are the locally weighted scores of Lei and others (2018).
    """

    predictions: Array
    sizes: Array

    @classmethod
    def of(cls, predictions: Array, residuals: Array) -> ResidualScale:
        """Average within bins of at least 50 rows, which are too many to fit their own noise."""
        known = np.flatnonzero(~np.isnan(predictions))
        if len(known) < 100 or not residuals[known].any():
            return cls(np.zeros(1), np.ones(1))
        count = min(len(known) // 50, round(len(known) ** (1 / 3)))
        bins = np.array_split(known[np.argsort(predictions[known])], count)
        centres, sizes = np.array([(predictions[b].mean(), residuals[b].mean()) for b in bins]).T
        return cls(centres, np.maximum(sizes, 0.05 * sizes.mean()))

    def at(self, predictions: Array) -> Array:
        return np.interp(predictions, self.predictions, self.sizes)


def compute_jackknife_plus_bounds(
    left_out: Array, residuals: Array, predictions: Array, noise: ResidualScale, alpha: float
) -> tuple[Array, Array]:
    """Return the jackknife+-after-bootstrap bounds of Kim, Xu and Barber (2020).

    `left_out` is the mask (members, training rows), and `predictions` is (members, new rows). The
    `residuals` are in units of the noise.
    """
    n = len(residuals)
    without = np.empty((predictions.shape[1], n))
    for chunk in split_range(n, 4096):
        shares = left_out[:, chunk.start : chunk.stop].astype(np.float64)
        without[:, chunk.start : chunk.stop] = predictions.T @ (shares / shares.sum(axis=0))
    rank = math.floor(alpha * (n + 1) + 1e-9)
    margins = np.outer(noise.at(predictions.mean(axis=0)), residuals)
    low = np.partition(without - margins, rank - 1, axis=1)[:, rank - 1]
    without += margins
    without.partition(n - rank, axis=1)
    return low.copy(), without[:, n - rank].copy()
