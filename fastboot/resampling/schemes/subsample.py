"""Draws without replacement."""

import math

import numpy as np

from fastboot._types import Array
from fastboot.arrays.jit import kernel
from fastboot.arrays.ragged import compute_offsets
from fastboot.resampling.rng.generator import fill_uniform_integers
from fastboot.resampling.sampler import (
    Sampler,
    Scheme,
    SchemeProperties,
    allocate_draws,
    check_size,
    is_disproportionate,
    permute_draw_positions,
)
from fastboot.resampling.units import Units


class Subsample(Scheme):
    """Draw without replacement. With `evaluate`, this is repeated random train/test splitting.

    Parameters
    ----------
    size : int or float
        Units in a resample: a count, or a fraction of all units, rounded to the nearest integer.

    Attributes
    ----------
    size : int or float
        The size, as passed.

    See Also
    --------
    Multinomial : Draws with replacement, also of fewer than n units.

    Notes
    -----
    For intervals from subsamples of m out of n units [1]_, the standard deviation of the replicates
    is rescaled by sqrt(m / (n - m)). That assumes an estimate that converges at the rate sqrt(n).

    References
    ----------
    .. [1] Politis, D. N. and Romano, J. P. (1994). Large sample confidence regions based on
       subsamples under minimal assumptions. Annals of Statistics 22, 2031-2050.

    Examples
    --------
    >>> import fastboot as fb
    >>> fb.Resamples(10, 3, scheme=fb.Subsample(0.8)).oob().sum(axis=1).tolist()
    [2, 2, 2]
    """

    def __init__(self, size: int | float) -> None:
        self.size = check_size(size)

    def _make_sampler(self, units: Units) -> Sampler:
        sizes = allocate_draws(self.size, units)
        if sizes.sum() > units.unit_count:
            raise ValueError(
                f"size={self.size} gives {sizes.sum()} draws from only {units.unit_count} units. "
                "Multinomial(size=) draws with replacement."
            )
        return ShuffleSampler(units, sizes)


class ShuffleSampler(Sampler):
    """Draws `sizes[h]` units from each stratum h by a partial Fisher-Yates shuffle."""

    size: int
    dtype = np.uint8

    def __init__(self, units: Units, sizes: Array) -> None:
        self.size = self.typical_size = m = int(sizes.sum())
        self._unit_count = n = units.unit_count
        if m < n:
            self.properties = SchemeProperties(
                sampling_fraction=m / n,
                scale_factor=math.sqrt(m / (n - m)),
                is_symmetric=True,
                is_off_center=is_disproportionate(sizes, units),
            )
        else:
            self.properties = SchemeProperties(
                unsupported_reason="A Subsample of all the units never varies. Use a smaller size.",
                is_symmetric=True,
            )
        # Step j swaps index low[j] with one of the bound[j] indices up to the end of its stratum.
        low = np.arange(m) + (units.stratum_offsets[:-1] - compute_offsets(sizes)[:-1]).repeat(
            sizes
        )
        self._low = low.astype(np.int32)
        self._bound = (units.stratum_offsets[1:].repeat(sizes) - low).astype(np.int32)
        self._output_order = (
            self._low[np.argsort(permute_draw_positions(sizes))] if units.is_stratified else None
        )

    def fill_indices(self, keys: Array, offsets: Array, out: Array) -> None:
        permutation = np.arange(self._unit_count, dtype=np.int32)
        tile = out.reshape(len(keys), self.size)
        _fill_subsamples(keys, self._low, self._bound, self._output_order, permutation, tile)


@kernel
def _fill_subsamples(
    keys: Array,
    low: Array,
    bound: Array,
    output_order: Array | None,
    permutation: Array,
    out: Array,
) -> None:
    """Fill `out`, of shape (resamples, size), with draws without replacement.

    Step j swaps entry `low[j]` of `permutation`, a workspace of shape (units,), with one of the
    `bound[j]` entries from there. `output_order`, if given, lists the entries of `permutation` to
    output, which interleaves the strata.
    """
    for b in range(len(keys)):
        resample = out[b]
        fill_uniform_integers(keys[b], low, bound, resample)
        for i in range(len(permutation)):
            permutation[i] = i
        for j in range(len(resample)):
            position, swap_position = np.uint32(low[j]), np.uint32(resample[j])
            resample[j] = permutation[swap_position]
            permutation[swap_position] = permutation[position]
            permutation[position] = resample[j]
        if output_order is not None:
            for j in range(len(resample)):
                resample[j] = permutation[np.uint32(output_order[j])]
