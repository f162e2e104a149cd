"""The bootstrap-t interval."""

from dataclasses import dataclass

import numpy as np

from fastboot._types import Array
from fastboot.arrays.jit import kernel
from fastboot.intervals.distribution import Distribution, sorted_quantile, take_values
from fastboot.intervals.method import Estimation, Method
from fastboot.intervals.student import FEW
from fastboot.resampling.sampler import SchemeProperties


@dataclass(frozen=True)
class Studentized(Method):
    """Quantiles of each replicate's own t statistic (Efron 1981; Hall 1988)."""

    needs = "errors"

    def allows(self, theory: SchemeProperties) -> bool:
        return theory.is_ordinary

    def suits(self, distribution: Distribution) -> Array:
        # Student's interval is no better for a spread, which is skewed even on normal data.
        fewest = np.where(np.isfinite(distribution.bounds[:, 0]), 2.5, FEW)
        return distribution.straddles & (distribution.degrees_of_freedom >= fewest)

    def inputs(self, estimation: Estimation, places: Array) -> tuple[Array, ...]:
        """Return the estimates' standard errors, the sorted pivots, and how many are defined.

        To save memory, the pivots may take the place of the replicates' standard errors.
        """
        assert estimation.errors is not None
        distribution = estimation.distribution.take(places)
        pivots = take_values(estimation.errors.of_replicates, places)
        n_defined = np.empty(len(places), np.int64)

        def studentize(at: slice) -> None:
            replicates, estimates = distribution.replicates[at], distribution.estimates[at]
            _to_pivots(replicates, estimates, pivots[at], n_defined[at])
            pivots[at].sort()

        distribution.in_parts(studentize)
        return estimation.errors.of_estimates[places], pivots, n_defined

    def holds(self, *inputs: Array) -> Array:
        """On tied data some resamples have next to no spread, and their pivots have no bound."""
        error, pivots, n_defined = inputs
        values, outliers = np.arange(len(pivots)), n_defined // 250
        lowest, highest = pivots[values, outliers], pivots[values, n_defined - 1 - outliers]
        return (error > 0) & (lowest > -1e4) & (highest < 1e4)

    def bound(self, distribution: Distribution, level: Array, *inputs: Array) -> Array:
        error, pivots, n_defined = inputs
        margin = error * sorted_quantile(pivots, n_defined, 1 - level)
        return distribution.estimates - np.where(error == 0, 0.0, margin)


@kernel
def _to_pivots(replicates: Array, estimates: Array, errors: Array, n_defined: Array) -> None:
    """Replace each replicate's standard error by its t statistic, and count those not NaN."""
    for k in range(len(errors)):
        values, row, estimate, defined = replicates[k], errors[k], estimates[k], 0
        for b in range(len(row)):
            deviation = values[b] - estimate
            pivot = deviation / (row[b] if row[b] > 0 else 0.0)
            row[b] = pivot = pivot if deviation else 0.0
            defined += pivot == pivot
        n_defined[k] = defined
