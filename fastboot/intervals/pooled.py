"""The bootstrap-t for two samples, with its pivots drawn from their pooled residuals.

A skewed sample that happens to miss its tail has a low mean and also looks symmetric, so pivots
from each sample by itself find false winners. The pool knows the tail from both.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastboot._types import Array
from fastboot.arrays.jit import kernel
from fastboot.execution.threads import count_threads, run_on_threads, split_range
from fastboot.intervals.distribution import Distribution, sorted_quantile
from fastboot.intervals.method import Estimation, Method
from fastboot.intervals.reference_distributions import compute_student_quantile
from fastboot.intervals.student import FEW, Denominator, margin
from fastboot.intervals.variance import understatement, unit_influence
from fastboot.resampling.rng.generator import (
    BLOCK_SIZE,
    derive_key,
    derive_keys,
    draw_uniform_float,
    fill_uniform_integers,
)
from fastboot.resampling.rng.substreams import POOLED_PIVOTS
from fastboot.resampling.rng.variates import build_binomial_table, draw_from_table
from fastboot.resampling.sampler import SchemeProperties

#: A sample takes about so many draws from the pool's extremes one by one. The rest sum to a normal.
_SINGLY = 40
_MOST_EXTREMES = 2**16


@dataclass(frozen=True)
class PooledT(Method):
    """The pooled bootstrap-t (Efron and Tibshirani 1993, section 16.2).

    As "pooled_fieller", the t statistic of a ratio is inverted as by Fieller (1954).
    """

    needs = "pool"

    def allows(self, theory: SchemeProperties) -> bool:
        return theory.block_length == 1 and theory.independent_unit_count is None

    def suits(self, distribution: Distribution) -> Array:
        return distribution.degrees_of_freedom >= FEW

    def inputs(self, estimation: Estimation, places: Array) -> tuple[Array, ...]:
        if estimation.samples is None:
            raise ValueError(
                f"method={self.name!r} requires two independent samples. Use method='auto'."
            )
        return estimation.samples.pooled(places, estimation.distribution.replicates.shape[1])

    def holds(self, *inputs: Array) -> Array:
        pivots = inputs[1]
        outliers = pivots.shape[1] // 250
        return (pivots[:, outliers] > -1e4) & (pivots[:, -1 - outliers] < 1e4)

    def bound(self, distribution: Distribution, level: Array, *inputs: Array) -> Array:
        error, pivots, *denominator = inputs
        critical = sorted_quantile(pivots, np.full(len(pivots), pivots.shape[1]), 1 - level)
        return distribution.estimates - margin(critical, error, Denominator(*denominator))


class _Residuals(NamedTuple):
    """One sample's pseudo-values about their mean, for one value."""

    values: Array
    copies: Array
    #: What makes them the pseudo-values of the effect, and the standard error that they give it.
    scale: float
    error: float


@dataclass(eq=False)
class TwoSamples:
    """What the intervals of effects between independent samples are made from."""

    estimations: Sequence[Estimation]
    #: For each side, the place of each comparison's value, and the effect's derivative by it.
    places: Sequence[Array]
    slopes: Array
    divides: bool
    key: int

    @cached_property
    def _residuals(self) -> dict[tuple[int, int], _Residuals]:
        return {}

    def _of(self, places: Array) -> list[list[_Residuals]]:
        """Return the residuals of each side, for each of some comparisons."""
        for side, estimation in enumerate(self.estimations):
            new = np.array([k for k in places if (side, k) not in self._residuals], np.intp)
            for jackknife in estimation.jackknives(self.places[side][new]) if len(new) else ():
                influence, copies, scales = unit_influence(jackknife)
                influence *= np.sqrt(understatement(jackknife))
                scales = scales * self.slopes[side, new[jackknife.rows]]
                errors = np.abs(scales) * np.sqrt(
                    np.einsum("ki,ki,ki->k", influence, influence, copies)
                )
                for k, *found in zip(
                    new[jackknife.rows], influence, copies, scales, errors, strict=True
                ):
                    self._residuals[side, k] = _Residuals(*found)
        return [[self._residuals[side, k] for side in range(2)] for k in places]

    def welch(self, places: Array) -> tuple[Array, Array, Denominator]:
        """Return the effects' standard errors, degrees of freedom and denominators."""
        errors = np.array([[side.error for side in sides] for sides in self._of(places)]).T
        arms = [
            e.distribution.take(at[places])
            for e, at in zip(self.estimations, self.places, strict=True)
        ]
        error = np.hypot(*errors)
        shares = np.where(error > 0, errors / error, math.sqrt(0.5))
        freedom = 1 / (shares**4 / [arm.degrees_of_freedom for arm in arms]).sum(axis=0)
        if not self.divides:
            return error, freedom, Denominator.constant(len(places))
        (control, treatment), slope = arms, self.slopes[0, places]
        variation = control.standard_error * np.sqrt(control.inflation) / np.abs(control.estimates)
        variation = np.where(slope != 0, errors[0] / np.abs(slope * control.estimates), variation)
        correlation = np.sign(slope * control.estimates) * shares[0]
        positive = (control.sample_range[:, 0] >= 0) & (treatment.sample_range[:, 0] >= 0)
        return error, freedom, Denominator(variation, correlation, positive)

    def pooled(self, places: Array, count: int) -> tuple[Array, ...]:
        """Return the effects' standard errors, their sorted pivots, and their denominators."""
        error, freedom, denominator = self.welch(places)
        (key,) = derive_keys(self.key, range(POOLED_PIVOTS, POOLED_PIVOTS + 1)).tolist()
        keys = derive_keys(key, range(2 * count)).reshape(count, 2).T.copy()
        threads = count_threads(self.estimations[0].distribution.n_jobs, 100 * keys.size)
        pivots = np.zeros((len(places), count))
        for k, sides in enumerate(self._of(places)):
            # A side whose value is undefined, as with a denominator of 0, has no residuals.
            if min(side.copies.sum() for side in sides) < 2:
                pivots[k] = np.nan
            elif error[k] > 0:
                pivots[k] = _pivots(sides, error[k], freedom[k], keys, threads)
        return error, pivots, *denominator


def _pivots(
    sides: list[_Residuals], error: float, freedom: float, keys: Array, threads: int
) -> Array:
    """Return the sorted t statistics of two samples of these sizes, each with a row of keys."""
    sizes = np.array([side.copies.sum(dtype=np.float64) for side in sides])
    factors = sizes * [-sides[0].scale, sides[1].scale] / error
    pool = np.concatenate(
        [side.values * factor for side, factor in zip(sides, factors, strict=True)]
    )
    copies = np.concatenate([side.copies for side in sides], dtype=np.float64)
    means, variances = np.empty((2, *keys.shape))

    def draw(tile: range) -> None:
        (side,), size = tile, int(sizes[tile.start])
        extremes, share, bulk = _split_pool(pool, copies, min(1.0, _SINGLY / size))
        least, cumulative = build_binomial_table(size, size * share)
        counts, buffer = np.empty(keys.shape[1], np.int64), np.empty(BLOCK_SIZE, np.int32)
        _look_up(keys[side], cumulative, np.empty(256, np.int32), counts)
        counts = np.minimum(least + counts, BLOCK_SIZE)
        _draw(keys[side], size, extremes, counts, bulk, buffer, means[side], variances[side])

    run_on_threads(draw, split_range(2, 1), threads)
    pivots = np.nan_to_num(
        (means[1] - means[0]) / np.sqrt(variances.sum(axis=0)), posinf=np.inf, neginf=-np.inf
    )
    # The pool gives both samples one variance. Unequal ones have fewer degrees of freedom.
    if_alike = (1 / sizes).sum() ** 2 / (1 / (sizes**2 * (sizes - 1))).sum()
    widening = compute_student_quantile(min(freedom, if_alike), 0.975) / compute_student_quantile(
        if_alike, 0.975
    )
    pivots = np.sort(pivots * widening)
    # Where the smaller sample holds less of the variance than the pool would give it, the samples
    # may differ in shape. Its short tail is then moved out towards Welch's.
    expected, seen = sizes.max() / sizes.sum(), (sides[sizes.argmin()].error / error) ** 2
    doubt = np.clip(2 * (expected - seen), 0, 2 * expected - 1)
    tails = np.abs(pivots[[len(pivots) // 40, -1 - len(pivots) // 40]]).clip(0.5)
    stretch = 1 + doubt * np.maximum(compute_student_quantile(freedom, 0.975) / tails - 1, 0)
    return pivots * np.where(pivots < 0, *stretch)


def _split_pool(pool: Array, copies: Array, share: float) -> tuple[Array, float, Array]:
    """Return about a share of the pool's largest values, that share, and the rest's moments."""
    total = copies.sum()
    wanted = min(math.ceil(share * total), len(pool))
    largest = np.argpartition(-np.abs(pool), wanted - 1)[:wanted]
    largest = largest[np.argsort(-np.abs(pool[largest]))]
    reached = np.minimum(copies[largest].cumsum(), math.ceil(share * total))
    count = int(min(reached[-1], _MOST_EXTREMES))
    extremes = pool[largest[reached.searchsorted((np.arange(count) + 0.5) * reached[-1] / count)]]
    rest = copies.copy()
    rest[largest] -= np.diff(reached, prepend=0)
    rest /= max(rest.sum(), 1)
    mean = rest @ pool
    deviations = pool - mean
    rest *= deviations**2
    return extremes, reached[-1] / total, np.array([mean, rest.sum(), rest @ deviations])


@kernel
def _look_up(keys: Array, cumulative: Array, guide: Array, out: Array) -> None:
    draw_from_table(keys, cumulative, guide, out)


@kernel
def _draw(
    keys: Array,
    size: int,
    extremes: Array,
    counts: Array,
    bulk: Array,
    buffer: Array,
    means: Array,
    variances: Array,
) -> None:
    """Write the mean of `size` draws from the pool for each key, and its estimated variance.

    `counts` says how many of the draws fall among the extremes.
    """
    mean, variance, third = bulk[0], bulk[1], bulk[2]
    for b in range(len(keys)):
        key, singly = keys[b], counts[b]
        fill_uniform_integers(derive_key(key, 2), 0, len(extremes), buffer[:singly])
        total = squares = 0.0
        for i in range(singly):
            value = extremes[np.uint32(buffer[i])]
            total += value
            squares += value * value
        if size > singly and variance > 0:
            radius = math.sqrt(-2 * math.log(draw_uniform_float(derive_key(key, 1), 0)))
            normal = radius * math.cos(2 * math.pi * draw_uniform_float(derive_key(key, 1), 1))
            deviation = normal * math.sqrt((size - singly) * variance)
            total += deviation
            squares += deviation * (2 * mean + third / variance)  # Their regression on the sum.
        total += (size - singly) * mean
        squares += (size - singly) * (mean * mean + variance)
        spread = squares - total * total / size
        means[b] = total / size
        variances[b] = spread / size / (size - 1) if spread > 1e-13 * squares else 0.0
