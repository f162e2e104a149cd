"""Student's interval on the scale on which a bounded value's variance does not depend on it."""

from dataclasses import dataclass

import numpy as np

from fastboot._types import Array
from fastboot.intervals.distribution import Distribution
from fastboot.intervals.method import Method
from fastboot.intervals.score import wilson_bound
from fastboot.intervals.simple import expanded_score


def compute_natural_scale(values: Array, bounds: Array) -> Array:
    """Return what the standard error is proportional to, for values within some bounds.

    That is the binomial's between two bounds, and the distance to a bound where there is only one.
    """
    above, below = values - bounds[:, 0], bounds[:, 1] - values
    nearest = np.minimum(above, below)
    between = np.sqrt(np.maximum(above * below, 1e-3))
    return np.where(np.isfinite(above + below), between, np.where(np.isinf(nearest), 1.0, nearest))


@dataclass(frozen=True)
class Stabilized(Method):
    """Wilson's (1927) interval between two bounds, and a log scale beside one (Bartlett 1947)."""

    parametric = True

    def suits(self, distribution: Distribution) -> Array:
        return np.ones(len(distribution), bool)

    def bound(self, distribution: Distribution, level: Array, *inputs: Array) -> Array:
        estimates, error = distribution.estimates, distribution.standard_error
        least, most = distribution.bounds.T
        score, spread = (
            expanded_score(distribution, level),
            compute_natural_scale(estimates, distribution.bounds),
        )
        trials = np.where(error > 1e-12, (spread / error) ** 2, distribution.degrees_of_freedom + 1)
        rate = wilson_bound((estimates - least) / (most - least), trials, score)
        factor = np.exp(score * np.where(spread > 0, error / spread, 0.0))
        return np.select(
            [np.isfinite(most - least), np.isfinite(least), np.isfinite(most)],
            [least + (most - least) * rate, least + spread * factor, most - spread / factor],
            estimates + score * error,
        )
