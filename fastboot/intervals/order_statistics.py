"""The distribution-free interval for a quantile."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.special import betaincinv

from fastboot._types import Array
from fastboot.arrays.jit import kernel
from fastboot.intervals.distribution import Distribution
from fastboot.intervals.method import Estimation, Method


@dataclass(frozen=True)
class OrderStatistics(Method):
    """Interpolated order statistics, at the quantiles of a beta law (Hutson 1999).

    Past the least or the greatest observation there is no bound.
    """

    needs = "order"

    @property
    def extrapolates(self) -> bool:
        return True

    def inputs(self, estimation: Estimation, places: Array) -> tuple[Array, ...]:
        found = estimation.order_statistics(places)
        if found is None:
            raise ValueError(
                "method='order_statistics' supports only quantiles of one sample, without "
                "sample_weight, groups or strata. Use method='auto'."
            )
        return tuple(found)

    def bound(self, distribution: Distribution, level: Array, *inputs: Array) -> Array:
        share, n, ranks, values = inputs
        share = share.clip(1e-12, 1 - 1e-12)
        rank = (n + 1) * betaincinv((n + 1) * share, (n + 1) * (1 - share), level)
        # The greatest observation is still a lower bound, and the least an upper one.
        rank = np.where(level < 0.5, np.minimum(rank, n), np.maximum(rank, 1))
        bounds = np.ascontiguousarray(rank)
        _at_ranks(ranks, values, n, bounds.reshape(-1))
        return bounds


@kernel
def _at_ranks(ranks: Array, values: Array, n: Array, out: Array) -> None:
    """Replace each rank in `out`, whose values run along its last axis, by the value there."""
    for j in range(len(out)):
        k, rank = j % len(ranks), out[j]
        if not 1 <= rank <= n[k]:
            out[j] = -np.inf if rank < 1 else np.inf
            continue
        above = min(np.searchsorted(ranks[k], rank), ranks.shape[1] - 1)
        below = max(above - 1, 0)
        low, high = values[k, below], values[k, above]
        out[j] = high
        if low != high and rank < ranks[k, above]:
            part = (rank - ranks[k, below]) / (ranks[k, above] - ranks[k, below])
            out[j] = low * (1 - part) + high * part
