"""The draws that scikit-learn's trees and forests take from NumPy's `RandomState`.

That is the Mersenne Twister (Matsumoto and Nishimura 1998) with masked rejection sampling.
Reproducing it makes the compiled trees identical to scikit-learn's for the same seed.
"""

import numpy as np

from fastboot._types import Array, Scalar
from fastboot.arrays.jit import inline_kernel, kernel
from fastboot.learners.trees.nodes import TreeInputs

_STATE_SIZE = 624
_TWIST_OFFSET = 397
_SEED_BATCH_SIZE = 16
_SEED_BOUND = 2**31 - 1


def allocate_twister_state() -> Array:
    """Allocate one generator's state, followed by the initial states of a batch of seeds."""
    return np.empty((1 + _SEED_BATCH_SIZE) * _STATE_SIZE, np.uint32)


@kernel
def _seed_generator(state: Array, seeds: Array, index: int) -> None:
    """Set `state[:_STATE_SIZE]` to the generator of `seeds[index]`.

    Successive calls must pass `index` = 0, 1, 2 and so on. An optimization: seeding is one long
    dependency chain, so _SEED_BATCH_SIZE seeds are expanded together, interleaved in `state`.
    """
    interleaved = state[_STATE_SIZE:]
    if index % _SEED_BATCH_SIZE == 0:
        for lane in range(_SEED_BATCH_SIZE):
            interleaved[lane] = seeds[min(index + lane, len(seeds) - 1)]
        for i in range(_SEED_BATCH_SIZE, _SEED_BATCH_SIZE * _STATE_SIZE):
            word = interleaved[np.uint64(i - _SEED_BATCH_SIZE)]
            interleaved[np.uint64(i)] = 1812433253 * (word ^ (word >> 30)) + i // _SEED_BATCH_SIZE
    lane_words = interleaved[index % _SEED_BATCH_SIZE :]
    for i in range(_STATE_SIZE):
        state[i] = lane_words[i * _SEED_BATCH_SIZE]
    _advance_state(state)


@inline_kernel
def _combine_words(offset_word: Scalar, high: Scalar, low: Scalar) -> Scalar:
    """Apply the twist recurrence to the top bit of `high` and the other 31 bits of `low`."""
    word = np.uint32((high & 0x80000000) | (low & 0x7FFFFFFF))
    return np.uint32(offset_word ^ (word >> 1) ^ (0x9908B0DF if word & 1 else 0))


@kernel
def _advance_state(state: Array) -> None:
    """Replace `state[:_STATE_SIZE]` by the next block of untempered words."""
    last = _STATE_SIZE - 1
    for i in range(_STATE_SIZE - _TWIST_OFFSET):
        state[i] = _combine_words(state[i + _TWIST_OFFSET], state[i], state[i + 1])
    for i in range(_STATE_SIZE - _TWIST_OFFSET, last):
        state[i] = _combine_words(state[i + _TWIST_OFFSET - _STATE_SIZE], state[i], state[i + 1])
    state[last] = _combine_words(state[_TWIST_OFFSET - 1], state[last], state[0])


@inline_kernel
def _get_tempered_word(state: Array, position: Scalar) -> Scalar:
    word = state[position] ^ (state[position] >> 11)
    word ^= (word << 7) & 0x9D2C5680
    word ^= (word << 15) & 0xEFC60000
    return word ^ (word >> 18)


@inline_kernel
def _draw_integers(state: Array, bound: Scalar, out: Array) -> None:
    """Write `randint(0, bound, len(out))` to `out`. `state` must be newly seeded."""
    mask = 0
    while mask < bound - 1:
        mask = 2 * mask + 1
    accepted_count = position = 0
    while accepted_count < len(out):
        if position == _STATE_SIZE:
            _advance_state(state)
            position = 0
        out[accepted_count] = candidate = _get_tempered_word(state, position) & mask
        accepted_count += candidate < bound
        position += 1


def build_sampling_table(weights: Array | None) -> tuple[Array, Array]:
    """Return the CDF of `weights` and its guide table, or two empty arrays for uniform draws.

    Entry k of the guide table is where the search starts for a variate of at least k / its length.
    """
    if weights is None:
        return np.empty(0), np.empty(0, np.intp)
    cdf = (weights / weights.sum()).cumsum()
    cdf /= cdf[-1]
    guide_size = 2 ** len(weights).bit_length()
    return cdf, cdf.searchsorted(np.arange(guide_size) / guide_size, side="right")


@inline_kernel
def _draw_weighted_indices(state: Array, cdf: Array, guide_table: Array, out: Array) -> None:
    """Write `choice(len(cdf), len(out), p=...)` to `out`. `state` must be newly seeded."""
    for i in range(len(out)):
        position = 2 * i % _STATE_SIZE
        if i and not position:
            _advance_state(state)
        high = _get_tempered_word(state, position) >> 5
        low = _get_tempered_word(state, position + 1) >> 6
        uniform = (high * 2.0**26 + low) / 2.0**53
        index = np.uint64(guide_table[np.uint64(uniform * len(guide_table))])
        while cdf[index] <= uniform:
            index += np.uint64(1)
        out[i] = index


@kernel
def draw_seeds(seeds: Array, state: Array, out: Array) -> None:
    """Write `RandomState(seeds[b]).randint(2**31 - 1, size=out.shape[1])` to `out[b]`.

    `state` is a buffer from `allocate_twister_state`.
    """
    for b in range(len(seeds)):
        _seed_generator(state, seeds, b)
        _draw_integers(state, _SEED_BOUND, out[b])


@kernel
def draw_tree_samples(
    seeds: Array,
    rows: Array,
    sampling_table: tuple[Array, Array],
    state: Array,
    indices: Array,
    draw_counts: Array,
    out: TreeInputs,
) -> None:
    """Draw a bootstrap sample of `rows` for each of `seeds`, as a forest does for each tree.

    `rows` is a resample, and may repeat a row. In `out`, a row's weight is the number of draws of
    its copies, and its multiplicity is the number of copies drawn at least once. `out.rng_states`
    is set too. `state`, `indices` (one entry per draw) and `draw_counts` (one entry per element of
    `rows`) are buffers.
    """
    cdf, guide_table = sampling_table
    weights, multiplicity = out.weights, out.multiplicity
    for t in range(len(seeds)):
        _seed_generator(state, seeds, t)
        # A single draw does not modify `state`, so the sample below starts from the same seed.
        _draw_integers(state, _SEED_BOUND, out.rng_states[t : t + 1])
        if len(cdf):
            _draw_weighted_indices(state, cdf, guide_table, indices)
        else:
            _draw_integers(state, len(rows), indices)
        draw_counts.fill(0)
        weights[t].fill(0)
        multiplicity[t].fill(0)
        for i in range(len(indices)):
            draw_counts[np.uint32(indices[i])] += 1
        for i in range(len(rows)):
            weights[t, np.uint32(rows[i])] += draw_counts[i]
            multiplicity[t, np.uint32(rows[i])] += draw_counts[i] > 0
