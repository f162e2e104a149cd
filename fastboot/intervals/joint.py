"""Inference for many values at once, from how their replicates vary together.

Each replicate is replaced by its own tail probability, so that all values count alike whatever
their skew or their method (Beran 1988; Westfall and Young 1993). The greatest |t| then is the least
of those probabilities.
"""

import numpy as np

from fastboot._types import Alternative, Array
from fastboot.execution.threads import split_range
from fastboot.intervals.distribution import Distribution


def holm(p_values: Array) -> Array:
    """Adjust p-values for their number by Holm's (1979) step-down method. NaN ones do not count."""
    order = _ascending(p_values)
    return _step_down(p_values[order] * np.arange(len(order), 0, -1), order, len(p_values))


def romano_wolf(p_values: Array, distribution: Distribution, alternative: Alternative) -> Array:
    """Adjust p-values by the step-down method of Romano and Wolf (2005), in its balanced form.

    None is above Holm's, which holds under any dependence.
    """
    order, count = _ascending(p_values), distribution.replicates.shape[1]
    least, steps = np.ones(count), np.empty(len(order))
    for chunk in reversed(split_range(len(order), 64)):
        tails = _tail_probabilities(distribution, order[chunk], alternative)
        for k in reversed(chunk):
            np.minimum(least, tails[k - chunk.start], out=least)
            steps[k] = (np.count_nonzero(least <= p_values[order[k]]) + 1) / (count + 1)
    ordered = p_values[order]
    return _step_down(
        steps.clip(ordered, ordered * np.arange(len(order), 0, -1)), order, len(p_values)
    )


def simultaneous_level(distribution: Distribution, level: float, alternative: Alternative) -> float:
    """Return the level of each interval at which all hold together with confidence `level`."""
    varying = np.flatnonzero(distribution.n_defined > 0)
    least = np.ones(distribution.replicates.shape[1])
    for chunk in split_range(len(varying), 64):
        least = np.minimum(
            least, _tail_probabilities(distribution, varying[chunk], alternative).min(axis=0)
        )
    bonferroni = (1 - level) / max(len(varying), 1)
    alpha = np.quantile(least, 1 - level, method="lower")
    # Where many resamples are each the most extreme for some value, they cannot tell the level.
    return 1 - (
        bonferroni if alpha <= least.min() else float(np.clip(alpha, bonferroni, 1 - level))
    )


def _ascending(p_values: Array) -> Array:
    return np.argsort(p_values, kind="stable")[: np.count_nonzero(~np.isnan(p_values))]


def _step_down(steps: Array, order: Array, count: int) -> Array:
    adjusted = np.full(count, np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(steps), 1.0)
    return adjusted


def _tail_probabilities(
    distribution: Distribution, places: Array, alternative: Alternative
) -> Array:
    """Return the share of each value's replicates that are as far out as each one, or 1 for NaN.

    Ties are broken at random, so that values which hardly vary count as independent.
    """
    tails = np.ones((len(places), distribution.replicates.shape[1]))
    for place, out in zip(places.tolist(), tails, strict=True):
        shuffled = np.random.default_rng(place).permutation(len(out))
        defined = distribution.n_defined[place]
        order = shuffled[np.argsort(distribution.replicates[place, shuffled])[:defined]]
        below = np.arange(1, defined + 1) / (defined + 1)
        sides = {"less": below, "greater": 1 - below, "two-sided": 2 * np.minimum(below, 1 - below)}
        out[order] = sides[alternative]
    return tails
