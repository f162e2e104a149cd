"""The image of some intervals under a monotone function, which has the same confidence level."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
lazy from joblib import wrap_non_picklable_objects

from fastboot._types import Alternative, Array
from fastboot.intervals.distribution import Distribution
from fastboot.intervals.intervals import Intervals
from fastboot.intervals.method import Method

#: Outputs with a smaller relative difference than this differ only by rounding.
_RELATIVE_TOLERANCE = 1e-12
_OPPOSITE: dict[Alternative, Alternative] = {
    "two-sided": "two-sided",
    "less": "greater",
    "greater": "less",
}
_NOT_ELEMENTWISE = (
    "function must be elementwise, as np.exp is, but {}. To combine several values, use compare "
    "or a statistic that returns the combination."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Transformed(Intervals):
    """Maps the bounds of the `original` intervals, at any level, through `function`."""

    original: Intervals
    function: Callable[[Array], Array]
    #: For each value, whether `function` is decreasing there, and so swaps the ends.
    is_decreasing: Array

    @classmethod
    def from_intervals(
        cls, original: Intervals, function: Callable[[Array], Any], alternative: Alternative
    ) -> Transformed:
        """Validate `function` on the estimates and the replicates, and apply it to them."""
        # The wrapper serializes by value, so that a result with a lambda can be pickled.
        apply = wrap_non_picklable_objects(functools.partial(_apply_function, function))
        source, ends = original.distribution, original.limits(0.95, "two-sided").T
        points = np.sort(np.hstack([source.rescaled, source.estimates[:, None], ends]))
        _check_elementwise(apply, points)
        is_decreasing = _find_decreasing(apply, points, source.estimates, alternative)

        plain = Distribution.from_replicates(apply(source.estimates), apply(source.replicates))
        is_shared = source.rescaled is source.replicates
        bounds = np.where(is_decreasing[:, None], source.bounds[:, ::-1], source.bounds)
        distribution = replace(
            plain,
            rescaled=plain.replicates if is_shared else apply(source.rescaled),
            bounds=_map_bounds(apply, bounds.T, source.estimates, is_decreasing).T,
        )
        return cls(
            distribution,
            original.parts,
            original.automatic,
            original=original,
            function=apply,
            is_decreasing=is_decreasing,
        )

    @property
    def is_reversed(self) -> Array:
        return self.original.is_reversed ^ self.is_decreasing

    def map_alternative(self, alternative: Alternative) -> Alternative:
        """Return the alternative that corresponds to one of the original intervals."""
        return _OPPOSITE[alternative] if self.is_decreasing.any() else alternative

    def take(self, places: Array) -> Intervals:
        original = self.original.take(places)
        return replace(
            self,
            distribution=self.distribution.take(places),
            parts=original.parts,
            original=original,
            is_decreasing=self.is_decreasing[places],
        )

    def bound(self, level: Any, method: Method | None = None) -> Array:
        estimates = self.original.distribution.estimates
        if not _is_close(self.function(estimates), self.distribution.estimates).all():
            raise ValueError(
                "The function passed to transform now returns other values for the estimates. "
                "Bind the variables that it reads, as in `lambda value, scale=scale: ...`."
            )
        levels = np.where(self.is_decreasing, 1 - np.asarray(level), level)
        bounds = self.original.bound(levels, method)
        mapped = _map_bounds(self.function, bounds, estimates, self.is_decreasing)
        return np.where(self._undefined, np.nan, mapped)

    def resolution(self, alternative: Alternative) -> Array:
        return self.original.resolution(alternative)


def _apply_function(function: Callable[[Array], Any], values: Array) -> Array:
    """Call `function` on a flat copy of `values`, and restore their shape."""
    with np.errstate(all="ignore"):
        try:
            outputs = np.asarray(function(values.flatten()), np.float64)
        except IndexError as error:
            raise ValueError(_NOT_ELEMENTWISE.format("it indexes its argument")) from error
    if outputs.shape != (values.size,):
        cause = f"it returned shape {outputs.shape} for an input of shape {(values.size,)}"
        raise ValueError(_NOT_ELEMENTWISE.format(cause))
    return outputs.reshape(values.shape)


def _is_close(actual: Array, expected: Array) -> Array:
    # A vectorized float32 loop may round differently from the scalar one, by about 1e-7.
    return np.isclose(actual, expected, rtol=1e-6, atol=0, equal_nan=True)


def _check_elementwise(apply: Callable[[Array], Array], points: Array) -> None:
    """Raise unless a few of the `points` have the same output alone as they have together."""
    finite = points[np.isfinite(points)]
    probes = finite[:: 1 + len(finite) // 8]
    for probe, together in zip(probes[:, None], apply(probes), strict=True):
        if not _is_close(alone := apply(probe)[0], together):
            cause = f"it maps {probe[0]:g} to {alone:g} alone, and to {together:g} in an array"
            raise ValueError(_NOT_ELEMENTWISE.format(cause))


def _find_directions(outputs: Array) -> tuple[Array, Array]:
    """Return a mask of the rows of `outputs` with an increasing step, and one for a decreasing."""
    with np.errstate(invalid="ignore"):
        steps = np.diff(outputs)
        tolerance = _RELATIVE_TOLERANCE * np.abs(outputs[:, 1:])
    return (steps > tolerance).any(axis=1), (steps < -tolerance).any(axis=1)


def _find_decreasing(
    apply: Callable[[Array], Array], points: Array, estimates: Array, alternative: Alternative
) -> Array:
    """Return a mask of the values over whose sorted `points` the function is decreasing."""
    increases, decreases = _find_directions(apply(points))
    if (increases & decreases).any():
        raise ValueError("function must be monotonic over the replicates of each value.")
    # Constant replicates show no direction, so a finite difference at the estimate decides.
    is_constant = ~(increases | decreases)
    with np.errstate(invalid="ignore"):
        neighbors = estimates + 1e-3 * np.where(estimates == 0, 1.0, np.abs(estimates))
    locally = _find_directions(apply(np.column_stack([estimates, neighbors])))
    increases, decreases = np.where(is_constant, locally, (increases, decreases))
    if alternative == "two-sided":
        return decreases
    if increases.any() and decreases.any():
        raise ValueError(
            f"With alternative={alternative!r}, function must be increasing for all the values or "
            "decreasing for all. Select values first, as in result[name].transform(function)."
        )
    return np.full(len(estimates), decreases.any())


def _map_bounds(
    apply: Callable[[Array], Array], bounds: Array, estimates: Array, is_decreasing: Array
) -> Array:
    """Return the outputs at `bounds`, whose last axis runs over the values.

    A bound outside the function's domain, as for log below 0, or past a pole, as for 1 / x, maps
    to NaN or to the wrong side of the estimate. That end becomes infinite.
    """
    outputs, centers = apply(bounds), apply(estimates)
    with np.errstate(invalid="ignore"):
        signs = np.sign(bounds - estimates) * np.where(is_decreasing, -1, 1)
        is_wrong_side = signs * (outputs - centers) < -_RELATIVE_TOLERANCE * np.abs(centers)
        return np.where(np.isnan(outputs) | is_wrong_side, signs * np.inf, outputs)
