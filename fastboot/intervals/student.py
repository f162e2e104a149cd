"""Intervals from the jackknife's standard error and Student's t, for the smallest samples."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastboot._types import Array
from fastboot.intervals.distribution import Distribution
from fastboot.intervals.jackknife import Jackknife
from fastboot.intervals.method import Estimation, Method
from fastboot.intervals.reference_distributions import compute_student_quantile
from fastboot.intervals.variance import stratified_variance, understatement, unit_influence
from fastboot.resampling.layout import compute_deletion_effects
from fastboot.resampling.sampler import SchemeProperties

#: With fewer degrees of freedom, there are too few distinct resamples to read tails from.
FEW = 6.5


class Denominator(NamedTuple):
    """The noise in what each value is divided by. For a value that is no ratio, it is all zeros."""

    #: Its standard error over its size.
    variation: Array
    #: The correlation of the value with its logarithm.
    correlation: Array
    #: Whether both it and the numerator are known not to be negative.
    positive: Array

    @classmethod
    def constant(cls, count: int) -> Denominator:
        return cls(np.zeros(count), np.zeros(count), np.zeros(count, bool))


def margin(critical: Array, error: Array, denominator: Denominator) -> Array:
    """Return how far below the estimate the t statistic takes a critical value.

    For a ratio, the standard error is that under the value being tested, which makes this Fieller's
    (1954) quadratic. It has no root where the denominator may be zero.
    """
    variation, correlation, positive = denominator
    curvature = 1 - (critical * variation) ** 2
    tilt = critical * variation * correlation
    divisor = np.sqrt(tilt**2 + curvature) - tilt
    bounded = (divisor > 0) & ((curvature > 0) | positive)
    distance = np.where(bounded, critical * error / divisor, np.copysign(np.inf, critical))
    return np.where(error == 0, 0.0, distance)


@dataclass(frozen=True)
class Student(Method):
    """The estimate, give or take t jackknife standard errors (Student 1908; Tukey 1958).

    As "welch" it is for two samples, and as "fieller" for a ratio. A spread or a loss, which cannot
    be negative, is taken on the scale of its logarithm (Miller 1968).
    """

    needs = "variance"

    @property
    def extrapolates(self) -> bool:
        return self.name == "student"

    def allows(self, theory: SchemeProperties) -> bool:
        return theory.block_length == 1 and theory.independent_unit_count is None

    def suits(self, distribution: Distribution) -> Array:
        return distribution.degrees_of_freedom < FEW

    def inputs(self, estimation: Estimation, places: Array) -> tuple[Array, ...]:
        if estimation.samples is not None:
            error, freedom, denominator = estimation.samples.welch(places)
            return error, freedom, *denominator
        error = stratified_variance(estimation.jackknives(places), len(places)).error
        freedom = estimation.distribution.degrees_of_freedom[places]
        denominator = Denominator.constant(len(places))
        if self.name == "fieller":
            for jackknife in estimation.jackknives(places):
                error[jackknife.rows], noise = _linearized_ratio(estimation, places, jackknife)
                for array, part in zip(denominator, noise, strict=True):
                    array[jackknife.rows] = part
        return error, freedom, *denominator

    def bound(self, distribution: Distribution, level: Array, *inputs: Array) -> Array:
        error, freedom, *denominator = inputs
        critical = compute_student_quantile(freedom, 1 - level)
        estimates, distance = (
            distribution.estimates,
            margin(critical, error, Denominator(*denominator)),
        )
        is_scale = (distribution.bounds == [0, np.inf]).all(axis=1) & (estimates > 0)
        return np.where(is_scale, estimates * np.exp(-distance / estimates), estimates - distance)


def _linearized_ratio(
    estimation: Estimation, places: Array, jackknife: Jackknife
) -> tuple[Array, Denominator]:
    """Return the Taylor standard error of ratios of sums, and their denominators' noise."""
    places = places[jackknife.rows]
    shares = estimation.denominators(places)
    remaining = 1 - compute_deletion_effects(shares, jackknife.copies, jackknife.strata)
    estimates = estimation.distribution.estimates[places, None]
    linear = jackknife._replace(values=((jackknife.values[0] - estimates) * remaining,))
    (of_ratio, copies, scale), (of_denominator, _, size) = (
        unit_influence(one) for one in (linear, jackknife._replace(values=(remaining,)))
    )
    copies = copies * understatement(jackknife)
    ratio, denominator, both = (
        np.einsum("ki,ki,ki->k", first, second, copies)
        for first, second in [(of_ratio,) * 2, (of_denominator,) * 2, (of_ratio, of_denominator)]
    )
    correlation = np.nan_to_num(both / np.sqrt(ratio * denominator))
    noise = Denominator(size * np.sqrt(denominator), correlation, np.zeros(len(places), bool))
    return scale * np.sqrt(ratio), noise
