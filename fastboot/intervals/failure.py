"""Signs that a sample cannot bound a value on one side. That end is then left open.

The signs in the replicates are read only for the values that a mask marks as of `unknown` kind.
"""

from collections.abc import Callable, Iterable

import numpy as np

from fastboot._types import Array
from fastboot.intervals.distribution import Distribution
from fastboot.intervals.jackknife import Jackknife

Jackknives = Callable[[Array], Iterable[Jackknife]]

_MOST_BIAS = 0.7  # In standard errors.


def reach_of_quantiles(levels: Array, units: Array, in_tails: Array) -> Array:
    """Return the most confidence with which the extreme observations bound each quantile.

    At worst a group is worth one row. It is worth more where many groups have rows `in_tails`,
    below and above the estimate. Each two of those count as one observation there.
    """
    beyond = np.column_stack([levels, 1 - levels])
    observations = np.fmax(units[:, None], np.where(beyond > 0, in_tails / 2 / beyond, 0))
    return np.nan_to_num(1 - (1 - beyond) ** observations, nan=1.0)


def one_sided(distribution: Distribution, unknown: Array, jackknives: Jackknives) -> Array:
    """Return the ends at which the replicates stop at the estimate, as those of a maximum do.

    The bootstrap then says nothing of what lies beyond (Bickel and Freedman 1981). An estimate
    that every resample leaves at the statistic's own limit has no bound on the other side either.
    """
    estimates, bounds = distribution.estimates[:, None], distribution.bounds
    at_limit = np.abs(estimates - bounds) < 1e-12
    varies = distribution.standard_error > 1e-12 * np.abs(distribution.estimates)
    stops = (varies & ~distribution.straddles)[:, None] & (distribution.bias[:, None] * [1, -1] > 0)
    stops = _unless_tied(stops & ~at_limit & unknown[:, None], distribution, jackknives)
    return stops | (at_limit[:, ::-1] & (unknown & ~varies)[:, None])


def too_biased(distribution: Distribution, unknown: Array, jackknives: Jackknives) -> Array:
    """Return the ends towards which the truth lies, where the bias is as large as the noise.

    The replicates then show only part of it, as for a count of distinct values or a range.
    """
    chance = 3 / np.sqrt(distribution.n_defined)
    excess = (_MOST_BIAS + chance) * distribution.standard_error
    rounding = 1e-12 * np.abs(distribution.estimates)
    biased = distribution.bias[:, None] * [1, -1] > (excess + rounding)[:, None]
    return _unless_tied(biased & unknown[:, None], distribution, jackknives)


def _unless_tied(ends: Array, distribution: Distribution, jackknives: Jackknives) -> Array:
    """Clear the values that no one unit moves. A median of ties piles up, but does not fail."""
    places, moves = np.flatnonzero(ends.any(axis=1)), np.zeros(len(ends), bool)
    for jackknife in jackknives(places) if len(places) else ():
        at = places[jackknife.rows]
        moves[at] |= (jackknife.values[0] != distribution.estimates[at, None]).any(axis=1)
    return ends & moves[:, None]
