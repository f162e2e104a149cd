"""Schemes that give each unit a random weight of its own."""

import numpy as np

from fastboot._types import Array
from fastboot.arrays.jit import kernel
from fastboot.resampling.rng.generator import fill_uniform_floats
from fastboot.resampling.rng.variates import allocate_poisson_workspace, fill_poisson_counts
from fastboot.resampling.sampler import CountSampler, Sampler, Scheme, SchemeProperties
from fastboot.resampling.units import Units


class Poisson(Scheme):
    """Give each unit an independent Poisson(1) count, so that resamples have n draws on average.

    See Also
    --------
    Multinomial : The ordinary bootstrap, whose resamples have exactly n draws.
    Bayesian : Continuous random weights.

    Notes
    -----
    Given their total, the counts are multinomial, so for large n this is close to the ordinary
    bootstrap [1]_. A resample is empty with probability exp(-n). The total is random, so the scheme
    does not combine with `strata`, and `Resamples.indices` returns a `Ragged`.

    References
    ----------
    .. [1] Hanley, J. A. and MacGibbon, B. (2006). Creating non-parametric bootstrap samples using
       Poisson frequencies. Computer Methods and Programs in Biomedicine 83, 57-62.

    Examples
    --------
    >>> import fastboot as fb
    >>> counts = fb.Resamples(1000, 1000, scheme=fb.Poisson(), random_state=0).counts()
    >>> print(counts.mean().round(2), counts.var().round(2))
    1.0 1.0
    """

    def _make_sampler(self, units: Units) -> Sampler:
        if units.is_stratified:
            raise ValueError(
                "Poisson() does not support strata, because independent counts cannot preserve "
                "the stratum sizes. Use Multinomial() with strata."
            )
        return _PoissonSampler(units.unit_count)


class _PoissonSampler(CountSampler):
    dtype = np.uint8
    properties = SchemeProperties(supports_acceleration=True, is_symmetric=True)

    def fill_counts(self, keys: Array, out: Array) -> None:
        _fill_poisson_tile(keys, allocate_poisson_workspace(), out)


@kernel
def _fill_poisson_tile(keys: Array, workspace: Array, out: Array) -> None:
    """Fill `out[b]` with Poisson(1) counts from the stream `keys[b]`."""
    for b in range(len(keys)):
        fill_poisson_counts(keys[b], 1.0, workspace, out[b])


class Bayesian(Scheme):
    """Give the units flat Dirichlet weights that sum to their number, within each stratum.

    Only `counts` is defined. Every row has a positive weight, so `indices` and `oob` raise.

    See Also
    --------
    Multinomial : The ordinary bootstrap, with integer counts.
    Poisson : Independent integer counts.

    Notes
    -----
    This is the Bayesian bootstrap [1]_. The replicates are draws from the statistic's posterior,
    for a distribution on the observed values with a noninformative prior. The weights are
    independent exponential variates, divided by their mean.

    References
    ----------
    .. [1] Rubin, D. B. (1981). The Bayesian bootstrap. Annals of Statistics 9, 130-134.

    Examples
    --------
    >>> import fastboot as fb
    >>> fb.Resamples(10, 2, scheme=fb.Bayesian()).counts().sum(axis=1).round(9).tolist()
    [10.0, 10.0]
    """

    def _make_sampler(self, units: Units) -> Sampler:
        return _DirichletSampler(units)


class _DirichletSampler(CountSampler):
    dtype = np.float64

    def __init__(self, units: Units) -> None:
        super().__init__(units.unit_count)
        self._stratum_offsets = units.stratum_offsets

    def fill_counts(self, keys: Array, out: Array) -> None:
        fill_uniform_floats(keys, out)
        np.log(out, out=out)  # NumPy's logarithm is vectorized, and Numba's is not.
        _normalize_weights(self._stratum_offsets, out)


@kernel
def _normalize_weights(stratum_offsets: Array, out: Array) -> None:
    """Scale `out`, of shape (resamples, units), in place to a mean of 1 within each stratum."""
    for b in range(len(out)):
        for h in range(len(stratum_offsets) - 1):
            weights = out[b, stratum_offsets[h] : stratum_offsets[h + 1]]
            scale = len(weights) / weights.sum()
            for i in range(len(weights)):
                weights[i] *= scale
