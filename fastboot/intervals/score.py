"""Score intervals for rates, which keep their level near 0 and 1, where replicates cannot."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy.special import betaincinv

from fastboot._types import Array
from fastboot.arrays.jit import kernel
from fastboot.intervals.distribution import Distribution, sorted_quantile
from fastboot.intervals.method import Estimation, Method
from fastboot.intervals.reference_distributions import compute_normal_quantile, small_sample_factor

_FAR = 0.496  # From the middle, so beyond a two-sided level of 99%.


@dataclass(frozen=True)
class Wilson(Method):
    """The rates that a score test would not reject (Wilson 1927).

    As "effective_wilson" it reads an effective number of trials (Kott and Carr 1997).
    """

    needs = "rates"

    def suits(self, distribution: Distribution) -> Array:
        return np.ones(len(distribution), bool)

    def inputs(self, estimation: Estimation, places: Array) -> tuple[Array, ...]:
        assert estimation.rates is not None
        return (estimation.rates.trials[places],)

    def bound(self, distribution: Distribution, level: Array, *inputs: Array) -> Array:
        (trials,) = inputs
        rate = distribution.estimates.clip(0, 1)
        bound = wilson_bound(rate, trials, compute_normal_quantile(level))
        if self.name == "effective_wilson" and (is_far := np.abs(level - 0.5) > _FAR).any():
            # Far in the tails, where a band's level lies, a few misses are likelier than the normal
            # law says. Jeffreys' interval knows that (Brown, Cai and DasGupta 2001).
            exact = betaincinv(trials * rate + 0.5, trials * (1 - rate) + 0.5, level)
            outer = np.where(level > 0.5, np.fmax(bound, exact), np.fmin(bound, exact))
            return np.where(is_far, outer, bound)
        return bound


@dataclass(frozen=True)
class Tango(Wilson):
    """The score interval for a difference of paired rates (Tango 1998)."""

    def inputs(self, estimation: Estimation, places: Array) -> tuple[Array, ...]:
        rates: Any = estimation.rates
        return rates.trials[places], rates.discordant[places]

    def bound(self, distribution: Distribution, level: Array, *inputs: Array) -> Array:
        trials, discordant = inputs
        bounds = np.ascontiguousarray(compute_normal_quantile(level))
        _solve_tango(distribution.estimates, discordant, trials, bounds.reshape(-1))
        return bounds


@dataclass(frozen=True)
class CombinedWilson(Wilson):
    """An effect between independent rates, from draws of the two that their score intervals imply.

    It is the simulated form of Newcombe's (1998) hybrid score interval, and serves ratios too.
    """

    def inputs(self, estimation: Estimation, places: Array) -> tuple[Array, ...]:
        rates: Any = estimation.rates
        draws = np.sort(rates.simulate(places))
        return draws, np.count_nonzero(~np.isnan(draws), axis=1)

    def bound(self, distribution: Distribution, level: Array, *inputs: Array) -> Array:
        draws, n_defined = inputs
        return sorted_quantile(draws, n_defined, level)


def wilson_bound(rate: Array, trials: Array, score: Array) -> Array:
    """Return the rate that lies `score` of its own standard errors above the observed one."""
    shrinkage = score * score / trials
    half_width = score * np.sqrt((rate * (1 - rate) + shrinkage / 4) / trials)
    bound = np.clip((rate + shrinkage / 2 + half_width) / (1 + shrinkage), 0, 1)
    at_limit = ((rate == 0) & (score <= 0)) | ((rate == 1) & (score >= 0))
    return np.where(at_limit, rate, bound)


def effective_trials(
    distribution: Distribution,
    kish_size: Array,
    counted: Array,
    ranks: Array,
    block: float,
    jackknife_error: Array,
) -> Array:
    """Return how many independent trials would give each rate its precision.

    For a `counted` rate, or one without variance, that is the effective size of its denominator
    (Kish 1965). Otherwise it follows from the bootstrap's variance, which is itself uncertain (Korn
    and Graubard 1998). For a score of `ranks`, that variance rests on the smaller class,
    and a handful of rows cannot show it to be small. The jackknife's is the larger variance where
    one group or weight dominates (MacKinnon, Nielsen and Webb 2023).
    """
    rate = distribution.estimates
    variance = np.fmax(distribution.standard_error**2 * distribution.inflation, jackknife_error**2)
    of_smaller_class = np.minimum(distribution.degrees_of_freedom, np.maximum(kish_size - 1, 3))
    freedom = np.where(ranks, of_smaller_class, distribution.degrees_of_freedom)
    by_variance = ~counted & (variance > 1e-24) & (rate > 0) & (rate < 1)
    if not by_variance.any():
        return kish_size / block
    # An estimate next to 0 or 1 has less room to vary than its replicates, whose mean lies within.
    mean = rate + np.nan_to_num(distribution.bias)
    implied = (
        np.maximum(rate * (1 - rate), mean * (1 - mean)) / variance / small_sample_factor(freedom)
    )
    implied = np.where(ranks & (kish_size < 5.5), np.minimum(implied, 2.5 * kish_size), implied)
    return np.where(by_variance, implied, kish_size / block)


def binormal_trials(rate: Array, level: Array, positives: Array, negatives: Array) -> Array:
    """Return the trials behind points of a binormal ROC curve (Hsieh and Turnbull 1996).

    Near a corner the threshold rests on the few most extreme negatives. No resample goes beyond
    those, so the replicates miss much of its noise.
    """
    rate = np.clip(rate, 0.5 / (positives + 1), 1 - 0.5 / (positives + 1))
    level = np.clip(level, 0.5 / (negatives + 1), 1 - 0.5 / (negatives + 1))
    slope = np.exp((compute_normal_quantile(level) ** 2 - compute_normal_quantile(rate) ** 2) / 2)
    return 1 / (1 / positives + slope**2 * level * (1 - level) / (rate * (1 - rate) * negatives))


@kernel
def _solve_tango(gaps: Array, discordant: Array, trials: Array, scores: Array) -> None:
    """Replace each normal score by the true difference at which Tango's statistic reaches it."""
    for j in range(len(scores)):
        k = j % len(gaps)
        gap, score = gaps[k], scores[j]
        low, high = (gap, 1.0) if score > 0 else (-1.0, gap)
        for _ in range(44):
            truth = (low + high) / 2
            slope, spread = (2 - gap) * truth - discordant[k], truth * (1 - truth)
            # The likeliest share of trials that only the control gets right, were this the truth.
            lost = (math.sqrt(max(slope**2 + 4 * (discordant[k] - gap) * spread, 0.0)) - slope) / 4
            if truth - gap > score * math.sqrt(max(2 * lost + spread, 0.0) / trials[k]):
                high = truth
            else:
                low = truth
        scores[j] = high if score > 0 else low
