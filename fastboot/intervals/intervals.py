"""Confidence intervals and p-values for some values, each by its own method."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastboot._types import Alternative, Array
from fastboot.intervals.choice import FALLBACK
from fastboot.intervals.distribution import Distribution, take_values
from fastboot.intervals.failure import too_biased
from fastboot.intervals.method import Estimation, Method
from fastboot.intervals.registry import METHODS

ALTERNATIVES = ("two-sided", "less", "greater")


class Part(NamedTuple):
    """The values that share a method."""

    method: Method
    places: Array
    distribution: Distribution
    inputs: tuple[Array, ...] = ()
    #: Which rows of the distribution and the inputs are those values', unless all are.
    rows: Array | None = None

    @classmethod
    def of(cls, method: Method, places: Array, whole: Distribution, found: Estimation) -> Part:
        if method.needs == "errors" and 2 * len(places) > len(whole):
            # To copy most of many replicates would cost more than to carry the rest along.
            inputs = method.inputs(found, np.arange(len(whole)))
            return cls(method, places, whole, inputs, places)
        return cls(method, places, whole.take(places), method.inputs(found, places))

    def holds(self) -> Array:
        holds = np.broadcast_to(self.method.holds(*self.inputs), len(self.distribution))
        return holds if self.rows is None else holds[self.rows]

    def take(self, chosen: Array, places: Array) -> Part:
        rows = chosen if self.rows is None else self.rows[chosen]
        if self.rows is not None and 2 * len(rows) > len(self.distribution):
            return self._replace(places=places, rows=rows)
        inputs = tuple(take_values(array, rows) for array in self.inputs)
        return Part(self.method, places, self.distribution.take(rows), inputs)

    def bound(self, levels: Array, method: Method, automatic: bool) -> Array:
        """Return the bounds of its values, by its own method or by one with the same inputs."""
        if self.rows is not None and len(self.rows) < len(self.distribution):
            padded = np.full((*levels.shape[:-1], len(self.distribution)), 0.5)
            padded[..., self.rows] = levels
            return self._replace(rows=None).bound(padded, method, automatic)[..., self.rows]
        with np.errstate(all="ignore"):
            found = method.bound(self.distribution, levels, *(self.inputs if method.needs else ()))
        return self.within_limits(found, levels) if automatic and method == self.method else found

    def within_limits(self, bounds: Array, levels: Array) -> Array:
        """Keep bounds to possible values, and open those that the sample cannot give."""
        distribution = self.distribution
        least, most = (
            distribution.bounds if self.method.extrapolates else distribution.sample_range
        ).T
        if self.method.needs == "errors":
            # All n values of a skewed sample lie on one side of its mean about once in 0.6 ** -n.
            is_doubtful = np.minimum(levels, 1 - levels) < 0.6 ** (
                distribution.degrees_of_freedom + 1
            )
            least = np.where(is_doubtful, distribution.bounds[:, 0], least)
            most = np.where(is_doubtful, distribution.bounds[:, 1], most)
        bounds = np.minimum(np.maximum(bounds, least), most)
        if (distribution.max_confidence_level < 1).any():
            below, above = np.maximum(distribution.max_confidence_level, 0.5).T
            bounds = np.where(1 - levels > below, distribution.bounds[:, 0], bounds)
            bounds = np.where(levels > above, distribution.bounds[:, 1], bounds)
        return bounds


@dataclass(frozen=True, eq=False)
class Intervals:
    """All that it takes to give an interval at any level, without resampling again."""

    distribution: Distribution
    parts: tuple[Part, ...]
    #: Whether "auto" chose the methods. Its intervals keep to the values that a statistic can take.
    automatic: bool = False

    @classmethod
    def of(cls, estimation: Estimation, automatic: bool) -> Intervals:
        """Prepare each value's method. If `automatic`, one that would break gives way."""
        whole, parts = estimation.distribution, []
        if (
            automatic
            and estimation.properties.is_ordinary
            and (unknown := estimation.families == "other").any()
        ):
            failing = too_biased(whole, unknown, estimation.jackknives)
            whole = whole.with_max_confidence_level(
                np.where(failing, 0.5, whole.max_confidence_level)
            )
        planned = np.array([method.name for method in estimation.methods], object)
        pending = np.ones(len(planned), bool)
        while pending.any():
            method = METHODS[planned[pending.argmax()]]
            chosen = pending & (planned == method.name)
            may_give_way = (whole.n_defined > 0) & (automatic and method.name in FALLBACK)
            # A survey's few units give replicates with the right variance, but too short tails.
            is_for_survey = (
                estimation.properties.has_unbiased_variance and method.needs == "variance"
            )
            is_tested = may_give_way.any() and not is_for_survey
            usable = method.suits(whole) | ~may_give_way if is_tested else True
            allowed = not automatic or method.allows(estimation.properties)
            if allowed and len(places := np.flatnonzero(chosen & usable)):
                part = Part.of(method, places, whole, estimation)
                rows = np.flatnonzero(part.holds() | ~may_give_way[places])
                parts += [part.take(rows, places[rows])] if len(rows) else []
                pending[places[rows]] = False
            planned[chosen & pending] = FALLBACK.get(method.name, "expanded_percentile")
        return cls(whole, tuple(parts), automatic)

    @classmethod
    def percentiles(cls, distribution: Distribution) -> Intervals:
        """Return plain ranges of the replicates."""
        part = Part(METHODS["percentile"], np.arange(len(distribution)), distribution)
        return cls(distribution, (part,))

    def take(self, places: Array) -> Intervals:
        """Return the intervals of some values, whose places are in ascending order."""
        parts = []
        for part in self.parts:
            _, rows, new_places = np.intersect1d(part.places, places, return_indices=True)
            parts += [part.take(rows, new_places)] if len(rows) else []
        return Intervals(self.distribution.take(places), tuple(parts), self.automatic)

    @property
    def is_reversed(self) -> Array:
        """For each value, whether transformations have reversed the order of its scale."""
        return np.zeros(len(self.distribution), bool)

    @property
    def method_names(self) -> tuple[str, ...]:
        names = np.empty(len(self.distribution), object)
        for part in self.parts:
            names[part.places] = part.method.name
        return tuple(names)

    def offers(self, method: Method) -> bool:
        """Tell whether what a method needs has been computed for all the values."""
        return method.needs is None or all(p.method.needs == method.needs for p in self.parts)

    def bound(self, level: Any, method: Method | None = None) -> Array:
        """Return the value that each truth lies below with confidence `level`.

        The values run along the last axis of `level`, which may have rows for several levels.
        """
        levels = level + np.zeros(len(self.distribution))
        bounds = np.empty_like(levels)
        for part in self.parts:
            # Which variant of these applies is a matter of the data, and not of choice.
            used = (
                part.method
                if method is None or method.needs in ("rates", "variance", "pool")
                else method
            )
            bounds[..., part.places] = part.bound(levels[..., part.places], used, self.automatic)
        return np.where(self._undefined, np.nan, bounds)

    @cached_property
    def _undefined(self) -> Array:
        return np.isnan(self.distribution.estimates) | (self.distribution.n_defined == 0)

    def limits(self, level: float, alternative: Alternative, method: Method | None = None) -> Array:
        """Return the lower and the upper ends, with shape (2, values)."""
        if alternative == "two-sided":
            return self.bound(np.array([[1 - level], [1 + level]]) / 2, method)
        open_ends = self.distribution.bounds if self.automatic else np.array([[-np.inf, np.inf]])
        limits = np.where(self._undefined, np.nan, open_ends.T)
        if alternative == "less":
            limits[1] = self.bound(level, method)
        else:
            limits[0] = self.bound(1 - level, method)
        return limits

    @property
    def is_parametric(self) -> bool:
        return all(part.method.parametric for part in self.parts)

    def resolution(self, alternative: Alternative) -> Array:
        """Return the smallest p-value that so many replicates can show."""
        if self.is_parametric:
            return np.full(len(self.distribution), 1e-6)
        tails = 2 if alternative == "two-sided" else 1
        return np.minimum(tails / (self.distribution.n_defined + 1), 0.5)

    def p_values(self, null: Any, alternative: Alternative) -> Array:
        """Return the smallest alpha at which each interval leaves `null` out, by a grid search."""
        tails = 2 if alternative == "two-sided" else 1
        if tails == 2 and type(self) is Intervals and len(self.parts) == 1:
            (part,) = self.parts
            with np.errstate(all="ignore"):
                direct = part.method.two_sided(part.distribution, null, *part.inputs)
            if direct is not None:
                return np.maximum(direct, self.resolution(alternative))
        lies_above: Any = self.bound(0.5) > null if tails == 2 else alternative == "greater"

        def excludes(alpha: Array) -> Array:
            bound = self.bound(np.where(lies_above, alpha / tails, 1 - alpha / tails))
            return np.where(lies_above, bound > null, bound < null)

        resolution = self.resolution(alternative)
        low, high = resolution, np.full(len(resolution), 1 - 1e-9)
        always, ever = excludes(np.array([low, high]))
        # A finer grid needs fewer calls, which are most of the cost for a few values.
        bits = 4 if len(low) <= 4 else 1
        for _ in range(24 // bits if (ever & ~always).any() else 0):
            step = (high / low) ** (1 / 2**bits)
            inside = ~excludes(low * step ** np.arange(1, 2**bits)[:, None])
            low = low * step ** inside.sum(axis=0)
            high = low * step
        return np.where(
            self._undefined, np.nan, np.where(always, resolution, np.where(ever, high, 1.0))
        )
