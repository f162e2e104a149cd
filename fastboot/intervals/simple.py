"""The methods that need nothing but the replicates."""

from dataclasses import dataclass

import numpy as np

from fastboot._types import Array
from fastboot.intervals.distribution import Distribution
from fastboot.intervals.method import Method
from fastboot.intervals.reference_distributions import (
    compute_normal_cdf,
    compute_normal_quantile,
    compute_student_quantile,
)
from fastboot.intervals.student import FEW


def expanded_score(distribution: Distribution, level: Array) -> Array:
    """Return Student's quantile, widened for the variance that the bootstrap misses."""
    return np.sqrt(distribution.inflation) * compute_student_quantile(
        distribution.degrees_of_freedom, level
    )


def past_replicates(distribution: Distribution, level: Array, bound: Array) -> Array:
    """Move a bound out to Student's, where the replicates cannot reach as far as it should lie.

    That is so for a few units, whose replicates have no tails, and beyond the last two replicates.
    """
    score = expanded_score(distribution, level)
    is_beyond = compute_normal_cdf(-np.abs(score)) * (distribution.n_defined + 1) < 2
    students = distribution.estimates + score * distribution.standard_error
    outer = np.where(level > 0.5, np.fmax(bound, students), np.fmin(bound, students))
    return np.where(is_beyond | (distribution.degrees_of_freedom < FEW), outer, bound)


@dataclass(frozen=True)
class Percentile(Method):
    """Quantiles of the replicates (Efron 1981)."""

    def bound(self, distribution: Distribution, level: Array, *inputs: Array) -> Array:
        return distribution.quantile(level)

    def suits(self, distribution: Distribution) -> Array:
        return np.ones(len(distribution), bool)


@dataclass(frozen=True)
class ExpandedPercentile(Percentile):
    """Quantiles at the levels that give Student's interval on normal data (Hesterberg 2015)."""

    def bound(self, distribution: Distribution, level: Array, *inputs: Array) -> Array:
        bound = distribution.quantile(compute_normal_cdf(expanded_score(distribution, level)))
        return past_replicates(distribution, level, bound)


@dataclass(frozen=True)
class Basic(Method):
    """Quantiles of the replicates, reflected about the estimate (Davison and Hinkley 1997)."""

    def bound(self, distribution: Distribution, level: Array, *inputs: Array) -> Array:
        return 2 * distribution.estimates - distribution.quantile(1 - level)


@dataclass(frozen=True)
class ExpandedBasic(Method):
    """The basic interval at the levels of the expanded percentile one.

    Reflecting takes off the bias that a likelihood's maximum has with many coefficients, which the
    percentile interval doubles (Sur and Candès 2019).
    """

    def bound(self, distribution: Distribution, level: Array, *inputs: Array) -> Array:
        reflected = distribution.quantile(
            compute_normal_cdf(expanded_score(distribution, 1 - level))
        )
        return past_replicates(distribution, level, 2 * distribution.estimates - reflected)

    def suits(self, distribution: Distribution) -> Array:
        """A pile at zero, as from a lasso, has no mirror image."""
        return distribution.straddles & ((distribution.replicates == 0).mean(axis=1) < 0.01)


@dataclass(frozen=True)
class BiasAware(Method):
    """A normal interval about the estimate less its bias, widened since that bias is itself biased.

    The bias counts as an estimate whose standard error is 30% of its size. That figure is from
    simulated macro averages; the idea is that of Armstrong and Kolesár (2020).
    """

    def bound(self, distribution: Distribution, level: Array, *inputs: Array) -> Array:
        score = expanded_score(distribution, level)
        margin = np.hypot(distribution.standard_error, 0.3 * distribution.bias) * score
        return distribution.estimates - distribution.bias + margin


@dataclass(frozen=True)
class Normal(Method):
    """The estimate, give or take a number of standard errors (Efron and Tibshirani 1993)."""

    def bound(self, distribution: Distribution, level: Array, *inputs: Array) -> Array:
        return distribution.estimates + compute_normal_quantile(level) * distribution.standard_error
