"""The values that a bootstrap-t test with the null imposed does not reject."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastboot._types import Array
from fastboot.arrays.jit import inline_kernel, kernel
from fastboot.intervals.distribution import Distribution
from fastboot.intervals.method import Estimation, Method
from fastboot.resampling.sampler import SchemeProperties


@dataclass(frozen=True)
class WildT(Method):
    """Inverts the symmetric test, at a cost by the replicate alone (Roodman and others 2019).

    Its inputs are the standard errors, and pivots of shape (values, 5, resamples). For a null that
    lies t standard errors below the estimate, a replicate's own t statistic is
    (a + b t) / sqrt(c + d t + e t²), with these five numbers. They are NaN where there is no test.
    """

    needs = "pivots"

    def allows(self, theory: SchemeProperties) -> bool:
        return theory.is_wild

    def suits(self, distribution: Distribution) -> Array:
        return np.ones(len(distribution), bool)

    def inputs(self, estimation: Estimation, places: Array) -> tuple[Array, ...]:
        return tuple(array[places] for array in estimation.pivots)

    def bound(self, distribution: Distribution, level: Array, *inputs: Array) -> Array:
        error, pivots = inputs
        critical = np.array(level, np.float64, order="C")
        _solve(pivots, critical.reshape(-1))
        return distribution.estimates - np.where(np.isinf(critical), critical, critical * error)

    def two_sided(self, distribution: Distribution, null: Any, *inputs: Array) -> Array | None:
        error, pivots = inputs
        p_values = (distribution.estimates - null) / error
        _p_values(pivots, p_values)
        return p_values


@inline_kernel
def _share_beyond(pivots: Array, t: float) -> float:
    a, b, c, d, e = pivots[0], pivots[1], pivots[2], pivots[3], pivots[4]
    beyond = 0
    for k in range(len(a)):
        beyond += (a[k] + b[k] * t) ** 2 > t * t * (c[k] + t * (d[k] + t * e[k]))
    return beyond / len(a)


@kernel
def _p_values(pivots: Array, statistics: Array) -> None:
    for k in range(len(pivots)):
        is_defined = not np.isnan(pivots[k, 0, 0] + statistics[k])
        statistics[k] = _share_beyond(pivots[k], statistics[k]) if is_defined else np.nan


@kernel
def _solve(pivots: Array, levels: Array) -> None:
    """Replace each level by the t statistic at which the test starts to reject."""
    for j in range(len(levels)):
        own, sign = pivots[j % len(pivots)], 1.0 if levels[j] < 0.5 else -1.0
        alpha, low, high = 2 * min(levels[j], 1 - levels[j]), 0.0, 4.0
        while high < 1e6 and _share_beyond(own, sign * high) >= alpha:
            low, high = high, 2 * high
        for _ in range(30):
            middle = (low + high) / 2
            if _share_beyond(own, sign * middle) >= alpha:
                low = middle
            else:
                high = middle
        levels[j] = sign * (np.inf if high >= 1e6 or np.isnan(own[0, 0]) else high)
