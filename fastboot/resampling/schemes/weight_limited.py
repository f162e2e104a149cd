"""Draws with replacement until a weight limit is reached."""

import math

import numpy as np
from numpy.typing import ArrayLike

from fastboot._types import Array, Scalar
from fastboot.arrays.jit import inline_kernel, kernel
from fastboot.execution.memory import get_memory_limit
from fastboot.inputs.containers import MAX_ROW_COUNT
from fastboot.inputs.options import check_number
from fastboot.resampling.rng.generator import derive_key, fill_uniform_block, fill_uniform_integers
from fastboot.resampling.sampler import (
    Sampler,
    Scheme,
    SchemeProperties,
    check_length,
    to_read_only_weights,
)
from fastboot.resampling.units import Units

#: Candidate draws per block. It is small because the draws past the limit are discarded.
CANDIDATE_BLOCK_SIZE = 64


class WeightLimited(Scheme):
    """Draw uniformly with replacement, and stop at the first row that would exceed `limit`.

    A resample never exceeds `limit`, and never skips a row for one of smaller weight. It may have
    more than n draws, and is empty if the weight of its first row exceeds `limit`. The weight of a
    group is the sum over its rows. The limit is divided among the strata in proportion to their
    weights.

    Parameters
    ----------
    weights : array-like of shape (n,)
        Each row's weight, such as a sentence's length.
    limit : float, optional
        An absolute weight. The default is the total.

    Attributes
    ----------
    weights : ndarray of shape (n,)
        A read-only copy of the weights.
    limit : float or None
        The limit, as passed.

    See Also
    --------
    Multinomial : A fixed number of draws, with equal or unequal probabilities.
    fastboot.splitters.WeightLimitedBootstrap : An iterator over such resamples.

    Notes
    -----
    The weights decide when drawing stops, and not which row is drawn next. Resamples differ in
    length, so `Resamples.indices` returns a `Ragged`.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> words = np.array([12, 7, 31, 18, 9])
    >>> pages = fb.Resamples(5, 100, scheme=fb.WeightLimited(words, limit=250))
    >>> all(250 - 31 < words[page].sum() <= 250 for page in pages.indices())
    True
    """

    def __init__(self, weights: ArrayLike, limit: float | None = None) -> None:
        self.weights = to_read_only_weights(weights, "weights")
        self.limit = None if limit is None else check_number(limit, "limit")
        if self.limit is not None:
            check_draw_count(self.limit / self.weights.mean())

    def _make_sampler(self, units: Units) -> Sampler:
        weights = units.sum_within_units(check_length(self.weights, "weights", units.n)[None])[0]
        return _WeightLimitedSampler(weights, units, self.limit)

    def _filter_rows(self, mask: Array) -> Scheme:
        return WeightLimited(check_length(self.weights, "weights", len(mask))[mask], self.limit)


def check_draw_count(draw_count: float) -> None:
    """Raise if a weight limit needs `draw_count` draws per resample, and those exceed memory."""
    if not draw_count <= min(MAX_ROW_COUNT, get_memory_limit() / 4) / 2:
        raise ValueError(
            f"The weight limit needs about {draw_count:.3g} draws per resample, which do not fit "
            "in memory. Lower the limit, or check that it has the same unit as the weights."
        )


class _WeightLimitedSampler(Sampler):
    def __init__(self, weights: Array, units: Units, limit: float | None) -> None:
        # bincount adds in order, as the draws do, so n equal weights fit their own total exactly.
        stratum_of_unit = np.arange(len(units.stratum_sizes)).repeat(units.stratum_sizes)
        totals = np.bincount(stratum_of_unit, weights)
        if not totals.all():
            raise ValueError("weights must have a positive sum in every stratum, got a sum of 0.")
        if not np.isfinite(totals.sum()):
            raise ValueError("weights must have a finite sum, got inf. Scale them down.")
        sampling_fraction = 1.0 if limit is None else limit / totals.sum()
        self._limits = totals if limit is None else limit * (totals / totals.sum())
        self._weights, self._stratum_offsets = weights, units.stratum_offsets
        self.typical_size = sampling_fraction * units.unit_count
        self.properties = SchemeProperties(
            sampling_fraction=sampling_fraction,
            scale_factor=math.sqrt(sampling_fraction),
            is_off_center=units.is_stratified,
        )

    def compute_lengths(self, keys: Array) -> Array:
        lengths = np.empty(len(keys), np.int64)
        self._draw_resamples(keys, lengths, None)
        return lengths

    def fill_indices(self, keys: Array, offsets: Array, out: Array) -> None:
        if len(self._limits) == 1:  # The lengths are known, so no weight is read again.
            _fill_known_lengths(keys, len(self._weights), offsets, out)
        else:
            self._draw_resamples(keys, np.empty(len(keys), np.int64), out)

    def _draw_resamples(self, keys: Array, lengths: Array, out: Array | None) -> None:
        buffer = np.empty(CANDIDATE_BLOCK_SIZE, np.int32)
        _draw_to_limits(
            keys, self._weights, self._stratum_offsets, self._limits, buffer, lengths, out
        )


@inline_kernel
def count_draws_within_limit(key: Scalar, weights: Array, limit: Scalar, buffer: Array) -> int:
    """Return how many draws of the stream `key` have a total weight of at most `limit`.

    `weights` has one entry per unit, at least one of them positive. `buffer` is an int32 workspace
    of even length.
    """
    total, start = 0.0, np.int64(0)
    while True:
        fill_uniform_block(key, start, 0, len(weights), buffer)
        for i in range(len(buffer)):
            total += weights[np.uint32(buffer[i])]
            if total > limit:
                return int(start + i)
        start += len(buffer)


@kernel
def _draw_to_limits(
    keys: Array,
    weights: Array,
    stratum_offsets: Array,
    limits: Array,
    buffer: Array,
    lengths: Array,
    out: Array | None,
) -> None:
    """Write each resample's length to `lengths`, and concatenate its draws into `out` if given.

    Stratum h is drawn until its `weights` would exceed `limits[h]`. `buffer` is the workspace of
    `count_draws_within_limit`.
    """
    cursor = 0
    for b in range(len(keys)):
        start = cursor
        for h in range(len(limits)):
            key = derive_key(keys[b], h)
            stratum_weights = weights[stratum_offsets[h] : stratum_offsets[h + 1]]
            draw_count = count_draws_within_limit(key, stratum_weights, limits[h], buffer)
            if out is not None:
                target = out[cursor : cursor + draw_count]
                fill_uniform_integers(key, stratum_offsets[h], len(stratum_weights), target)
            cursor += draw_count
        lengths[b] = cursor - start


@kernel
def _fill_known_lengths(keys: Array, unit_count: int, offsets: Array, out: Array) -> None:
    """Write the draws of `_draw_to_limits` for one stratum to `out[offsets[b]:offsets[b + 1]]`."""
    for b in range(len(keys)):
        fill_uniform_integers(
            derive_key(keys[b], 0), 0, unit_count, out[offsets[b] : offsets[b + 1]]
        )
