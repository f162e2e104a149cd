"""How many trials lie behind each rate of a sample, and which score interval that calls for."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastboot._types import Array
from fastboot.intervals.distribution import Distribution
from fastboot.intervals.method import Method, Rates
from fastboot.intervals.registry import METHODS
from fastboot.intervals.score import binormal_trials, effective_trials
from fastboot.intervals.student import FEW
from fastboot.intervals.variance import (
    Variance,
    design_freedom,
)
from fastboot.resampling.design import Design
from fastboot.resampling.layout import TileLayout
from fastboot.resampling.sampler import SchemeProperties
from fastboot.resampling.units import BucketUnits
from fastboot.statistics.evaluator import ValueMetadata

#: In standard errors. An average over classes with more bias needs "bias_aware".
_MOST_BIAS = 0.3


class Denominators(NamedTuple):
    """Measures the denominators of rates in the units of a design."""

    design: Design
    layout: TileLayout
    properties: SchemeProperties
    is_stratified: bool
    #: The most rows behind any value.
    n: int

    def rates(
        self, traits: Sequence[ValueMetadata], distribution: Distribution, variance: Variance
    ) -> tuple[Rates, Array]:
        """Return what score intervals read, and which rates are plain shares of rows."""
        units = self.layout.units
        kish_size, n_rows = _for_each(self._kish_size, traits).T
        binomial, ranks = np.array([(of.is_binomial, of.is_ranking) for of in traits]).T
        holds_rows = (
            isinstance(units, BucketUnits) and units.has_row_units and not units.is_stratified
        )
        counted = binomial & (self.design.is_exchangeable or holds_rows)
        trials = effective_trials(
            distribution, kish_size, counted, ranks, self.properties.block_length, variance.error
        )
        if self.is_stratified:
            trials = np.minimum(trials, _for_each(self._most_trials, traits))
        if on_roc := [k for k, of in enumerate(traits) if of.roc_point]:
            points = np.array([traits[k].roc_point for k in on_roc]).T
            most_on_roc = binormal_trials(distribution.estimates[on_roc], *points)
            trials[on_roc] = np.fmin(trials[on_roc], most_on_roc)
        return Rates(trials, ranks, self.design.is_exchangeable, n_rows), counted & (
            trials == n_rows
        )

    def _kish_size(self, exposure: Array | None) -> tuple[float, float]:
        """Return Kish's (1965) effective number of units in a rate's denominator, and its total."""
        if exposure is None:
            return np.nan, np.nan
        units = self.layout.units
        by_unit = units.sum_within_units(exposure[None])[0]
        weighted = by_unit * self.layout.sample_counts
        total, squares = weighted.sum(), (weighted * by_unit).sum()
        if isinstance(units, BucketUnits):
            # The floor holds where a few buckets happen to be equally full.
            squares = max(units.estimate_sum_of_squares(by_unit), total**2 / self.n)
        return total**2 / squares, total

    def _most_trials(self, exposure: Array | None) -> float:
        """Return Kish's size if a few units carry a rate, since they may well show no spread."""
        if exposure is None:
            return np.inf
        units, base = self.layout.units, self.layout.sample_counts
        by_unit = units.sum_within_units(exposure[None])[0]
        if design_freedom(by_unit, base, units.stratum_offsets) >= FEW:
            return np.inf
        if units.is_grouped:
            return float(exposure.sum() ** 2 / (exposure @ exposure))
        return self._kish_size(exposure)[0]


def _for_each(size_of: Callable[[Array | None], object], traits: Sequence[ValueMetadata]) -> Array:
    """Measure each value's exposure, but only once where several share it."""
    exposures = {id(of.exposure): of.exposure for of in traits}
    sizes = {key: size_of(exposure) for key, exposure in exposures.items()}
    return np.array([sizes[id(of.exposure)] for of in traits])


def score_methods(
    planned: Sequence[Method],
    traits: Sequence[ValueMetadata],
    distribution: Distribution,
    is_plain: Array,
    automatic: bool,
) -> list[Method]:
    """Return the planned methods, with each rate's own score interval in its place."""
    names = np.where(is_plain, "wilson", "effective_wilson")
    if automatic:
        error = distribution.standard_error
        is_biased = (np.abs(distribution.bias) > _MOST_BIAS * error) & (error > 0)
        names = np.where(is_biased & [of.is_class_average for of in traits], "bias_aware", names)
    return [
        METHODS[name] if method.needs == "rates" else method
        for method, name in zip(planned, names, strict=True)
    ]
