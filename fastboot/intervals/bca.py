"""The bias-corrected and accelerated interval."""

from dataclasses import dataclass

import numpy as np

from fastboot._types import Array
from fastboot.intervals.distribution import Distribution
from fastboot.intervals.jackknife import influence_moments
from fastboot.intervals.method import Estimation, Method
from fastboot.intervals.reference_distributions import compute_normal_cdf, compute_normal_quantile
from fastboot.intervals.simple import expanded_score, past_replicates
from fastboot.resampling.sampler import SchemeProperties


@dataclass(frozen=True)
class BCa(Method):
    """Efron (1987), as in Efron and Tibshirani (1993, section 14.3).

    If `expanded`, the normal quantile is widened for a small sample as by Hesterberg (2015).
    """

    expanded: bool = False
    needs = "jackknife"

    def allows(self, theory: SchemeProperties) -> bool:
        return theory.supports_acceleration

    def inputs(self, estimation: Estimation, places: Array) -> tuple[Array, ...]:
        """Return the acceleration, which is a sixth of the skewness of the influence values."""
        scale = estimation.distribution.standard_error[places]
        squares, cubes = influence_moments(estimation.jackknives(places), scale)
        is_flat = ~(squares > 1e-16)
        return (np.where(is_flat, 0.0, cubes / (6 * squares**1.5)),)

    def bound(self, distribution: Distribution, level: Array, *inputs: Array) -> Array:
        (acceleration,) = inputs
        bias_correction = compute_normal_quantile(distribution.share_below)
        nominal = (
            expanded_score(distribution, level) if self.expanded else compute_normal_quantile(level)
        )
        score = bias_correction + nominal
        stretch = np.maximum(1 - acceleration * score, 1e-9)  # Past the pole lies the extreme.
        bound = distribution.quantile(compute_normal_cdf(bias_correction + score / stretch))
        return past_replicates(distribution, level, bound) if self.expanded else bound
