"""What the influence values say of a variance: its size, and how well the sample knows it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastboot._types import Array
from fastboot.intervals.jackknife import Jackknife, influence_values


class Variance(NamedTuple):
    """An entry for each value. It is NaN for one without a jackknife, or with a flat one."""

    #: The root of the variance, by the jackknife.
    error: Array
    #: The factor by which the bootstrap understates it, since each stratum has so few units.
    inflation: Array
    freedom: Array


def unit_influence(jackknife: Jackknife) -> tuple[Array, Array, Array]:
    """Return influence values of at most 1, their copies, and the scale of each row of them."""
    influence, copies = influence_values(jackknife, np.ones(len(jackknife.rows)))
    scale = np.maximum(influence.max(axis=1), -influence.min(axis=1))
    influence /= np.where(scale > 0, scale, 1.0)[:, None]
    return influence, copies, scale


def understatement(jackknife: Jackknife) -> Array:
    """Return m / (m - 1) for each unit, where its stratum has m units."""
    sizes = np.add.reduceat(jackknife.copies, jackknife.strata[:-1], dtype=np.float64)
    return (sizes / np.maximum(sizes - 1, 1)).repeat(np.diff(jackknife.strata))


def stratified_variance(jackknives: Iterable[Jackknife], count: int) -> Variance:
    """Add up the strata's jackknife variances, with Welch's (1947) degrees of freedom.

    Those follow the strata's shares of the variance, and not their sizes.
    """
    found = np.full((3, count), np.nan)
    for jackknife in jackknives:
        influence, copies, scale = unit_influence(jackknife)
        starts = jackknife.strata[:-1]
        sizes = np.maximum(np.add.reduceat(copies, starts, axis=1, dtype=np.float64), 2)
        understated = np.add.reduceat(influence**2 * copies, starts, axis=1)
        by_stratum = understated * sizes / (sizes - 1)
        total = by_stratum.sum(axis=1)
        freedom = total**2 / (by_stratum**2 / (sizes + 1)).sum(axis=1) - 2
        inflation = total / understated.sum(axis=1)
        found[:, jackknife.rows] = scale * np.sqrt(total), inflation, freedom
    return Variance(*found)


def design_freedom(weights: Array, copies: Array, strata: Array) -> float:
    """Return the degrees of freedom of a weighted mean's variance, if all units varied alike.

    Unlike Welch's, they do not depend on the spread that the sample happens to show.
    """
    shares = np.add.reduceat(weights**2 * copies, strata[:-1])
    sizes = np.add.reduceat((weights > 0) * copies, strata[:-1], dtype=np.float64)
    return float(shares.sum() ** 2 / (shares**2 / np.maximum(sizes - 1, 1)).sum())


def long_run_variance(jackknives: Iterable[Jackknife], count: int, block: float) -> Variance:
    """Estimate a series' variance with the flat-top window of Politis and Romano (1995).

    Blocks of a given length miss the dependence across their ends, and blocks of half that length
    miss twice as much. The window extrapolates from the two.
    """
    found = np.full((3, count), np.nan)
    length = max(2 * round(block / 2), 2)
    for jackknife in jackknives:
        influence, _, scale = unit_influence(jackknife)
        series = np.split(influence, jackknife.strata[1:-1], axis=1)
        whole, half = (
            sum(_of_blocks(one, size) for one in series) for size in (length, length // 2)
        )
        n = influence.shape[1]
        centring = max(1 - 1.5 * length * len(series) / n, 0.25)  # What the means have absorbed.
        extrapolated = 2 * whole - half
        # In a series of 1.5 window lengths the two cancel exactly, and rounding must not decide.
        extrapolated = np.where(extrapolated > 1e-12 * half, extrapolated, 0.0)
        error = scale * np.sqrt(extrapolated / centring)
        found[0, jackknife.rows] = error
        found[2, jackknife.rows] = max(0.75 * n / length - len(series), 1)
    return Variance(*found)


def _of_blocks(influence: Array, length: int) -> Array:
    """Return the variance of a sum under circular blocks."""
    cumulative = np.hstack([influence, influence[:, :length]]).cumsum(axis=1)
    return ((cumulative[:, length:] - cumulative[:, :-length]) ** 2).sum(axis=1) / length


def effective_size(jackknife: Jackknife) -> Array:
    """Return how many equal terms would make up each variance as evenly as its units do.

    That is the number of units over the kurtosis of their influence. A few buyers among thousands
    of visitors are a small sample by this measure.
    """
    squares, copies, _ = unit_influence(jackknife)
    np.square(squares, out=squares)
    total = np.einsum("ki,ki->k", squares, copies)
    return total**2 / np.einsum("ki,ki,ki->k", squares, squares, copies)
