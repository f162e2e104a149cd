"""Random bits and exactly uniform integers from SplitMix64 (Steele, Lea and Flood 2014).

The generator is counter-based: 64-bit word `i` of a stream is a hash of the stream's key and `i`.
Any word can therefore be generated without its predecessors, and loops over words vectorize.
"""

import secrets
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from fastboot._types import Array, ResolvedSeed, Scalar, Seed
from fastboot.arrays.grouping import accumulate_counts
from fastboot.arrays.jit import inline_kernel, kernel, overload_by_type
from fastboot.inputs.options import check_integer

#: Draws per block: few enough to fit the L1 cache, and even because one word yields two draws.
BLOCK_SIZE = 512
#: Uniform integers per block. It is below BLOCK_SIZE because a rejection rescans the whole block.
_UNIFORM_BLOCK_SIZE = 128

_GAMMA = np.uint64(0x9E3779B97F4A7C15)  # SplitMix64's state increment.
_LOW_MASK = np.uint64(0xFFFFFFFF)
_HALF_WORD_BITS = np.uint64(32)
_UINT32_RANGE = np.uint64(2**32)


def make_root_key(random_state: Seed) -> int:
    """Convert `random_state` to the 64-bit key from which all other keys are derived."""
    if isinstance(random_state, ResolvedSeed):
        return random_state.key
    if random_state is None:
        return secrets.randbits(64)
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes(random_state.bytes(8), "little")
    if not isinstance(random_state, np.random.SeedSequence):
        expected = "None, an int, a Generator, a RandomState or a SeedSequence"
        random_state = np.random.SeedSequence(
            check_integer(random_state, "random_state", minimum=0, expected=expected)
        )
    return int(random_state.generate_state(1, np.uint64)[0])


@inline_kernel
def generate_word(key: Scalar, counter: Scalar) -> Scalar:
    """Return the 64 random bits at index `counter` of the stream `key`."""
    z = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * _GAMMA
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inline_kernel
def derive_key(key: Scalar, stream_id: Scalar) -> Scalar:
    """Return the key of substream `stream_id` of the stream `key`.

    Keys use negative counters, so they never coincide with the words that draws from `key` use.
    """
    return generate_word(key, np.int64(-2) - np.int64(stream_id))


def derive_keys(key: int, stream_ids: range) -> Array:
    """Return `derive_key(key, stream_id)` for each of `stream_ids`, as uint64."""
    out = np.empty(len(stream_ids), np.uint64)
    _fill_derived_keys(np.uint64(key), stream_ids.start, stream_ids.step, out)
    return out


@kernel
def _fill_derived_keys(key: Scalar, start: int, step: int, out: Array) -> None:
    """Write the key of substream `start + i * step` of `key` to `out[i]`."""
    for i in range(len(out)):
        out[i] = derive_key(key, start + i * step)


@inline_kernel
def draw_uniform_float(key: Scalar, counter: Scalar) -> Scalar:
    """Return draw `counter` of the stream `key` as a uniform float in the open interval (0, 1)."""
    return (np.int64(generate_word(key, counter) >> np.uint64(12)) + 0.5) * 2.0**-52


@inline_kernel
def draw_integer(key: Scalar, counter: Scalar, bound: Scalar) -> Scalar:
    """Return draw `counter` of the stream `key` as a uniform integer in [0, `bound`).

    This is the multiply-and-shift method of Lemire (2019), applied to 32 bits of a word. A rejected
    draw is replaced from its own substream, so that it does not shift later draws.
    """
    range_size = np.uint64(bound)
    bits = generate_word(key, counter >> 1) >> np.uint64(32 * (counter & 1))
    product = (bits & _LOW_MASK) * range_size
    attempt = np.int64(0)
    # The first comparison is an optimization: it almost always avoids the division in the second.
    while (product & _LOW_MASK) < range_size and (product & _LOW_MASK) < _UINT32_RANGE % range_size:
        product = (generate_word(derive_key(key, counter), attempt) & _LOW_MASK) * range_size
        attempt += 1
    return np.int64(product >> _HALF_WORD_BITS)


@overload_by_type
def _read_uint32(values: Any, index: Any) -> Callable[..., Any]:
    """Return the low 32 bits of `values[index]`, or of `values` if it is a scalar, as uint64."""
    if isinstance(values, types.Array):
        return lambda values, index: np.uint64(np.uint32(values[np.uint64(index)]))
    return lambda values, index: np.uint64(np.uint32(values))


@inline_kernel
def _draw_integer_pair(
    key: Scalar, i: Scalar, low: Any, bound: Any
) -> tuple[Scalar, Scalar, Scalar]:
    """Return draws `i` and `i + 1` from one word, and whether either may need rejection.

    `i` is even. The draws are valid only if the third result is false.
    """
    bits = generate_word(key, i >> 1)
    even_bound, odd_bound = _read_uint32(bound, i), _read_uint32(bound, i + 1)
    even, odd = (bits & _LOW_MASK) * even_bound, (bits >> _HALF_WORD_BITS) * odd_bound
    may_reject = ((even & _LOW_MASK) < even_bound) | ((odd & _LOW_MASK) < odd_bound)
    even_draw = _read_uint32(low, i) + (even >> _HALF_WORD_BITS)
    odd_draw = _read_uint32(low, i + 1) + (odd >> _HALF_WORD_BITS)
    return even_draw, odd_draw, may_reject


@inline_kernel
def _draw_offset_integer(key: Scalar, i: Scalar, low: Any, bound: Any) -> Scalar:
    """Return draw `i` of the stream `key`, uniform on [`low`, `low + bound`), with rejection."""
    return np.int64(_read_uint32(low, i)) + draw_integer(key, i, _read_uint32(bound, i))


@inline_kernel
def fill_uniform_block(key: Scalar, start: Scalar, low: Any, bound: Any, out: Array) -> None:
    """Write draw `start + j` of the stream `key`, uniform on [`low`, `low + bound`), to `out[j]`.

    `start` is even. `low` and `bound` are scalars, or arrays with one entry per draw of the stream.
    """
    may_reject = False
    for pair in range(len(out) >> 1):
        even, odd, pair_may_reject = _draw_integer_pair(key, start + 2 * pair, low, bound)
        out[2 * pair], out[2 * pair + 1] = even, odd
        may_reject |= pair_may_reject
    # The loop above is branch-free so that it vectorizes. This one redraws the pairs that may need
    # rejection, and makes the last draw if `len(out)` is odd.
    for j in range(0 if may_reject else len(out) & -2, len(out), 2):
        if j + 1 == len(out) or _draw_integer_pair(key, start + j, low, bound)[2]:
            for k in range(j, min(j + 2, len(out))):
                out[k] = _draw_offset_integer(key, start + k, low, bound)


@inline_kernel
def fill_uniform_integers(key: Scalar, low: Any, bound: Any, out: Array) -> None:
    """Fill `out` with the first draws of the stream `key`, as `fill_uniform_block` defines them."""
    for start in range(0, len(out), _UNIFORM_BLOCK_SIZE):
        fill_uniform_block(key, start, low, bound, out[start : start + _UNIFORM_BLOCK_SIZE])


@inline_kernel
def count_uniform_draws(
    key: Scalar, size: Scalar, low: Any, bound: Any, buffer: Array, counts: Array
) -> None:
    """Increment `counts` at each of the first `size` draws of `fill_uniform_integers`.

    `buffer` is an int32 workspace of shape (BLOCK_SIZE,).
    """
    for start in range(0, size, _UNIFORM_BLOCK_SIZE):
        block = buffer[: min(_UNIFORM_BLOCK_SIZE, size - start)]
        fill_uniform_block(key, start, low, bound, block)
        accumulate_counts(block, counts)


@inline_kernel
def count_uniform_draws_across_streams(
    keys: Array, size: Scalar, low: Any, bound: Any, buffer: Array, counts: Array
) -> None:
    """Apply `count_uniform_draws` to each stream `keys[b]` and row `counts[b]`.

    `keys` has at most BLOCK_SIZE / 2 entries. The inner loops vectorize across streams, which is
    faster when `size` is too small to vectorize within one.
    """
    pair_buffers = buffer[: len(keys)], buffer[BLOCK_SIZE // 2 :]
    for i in range(0, size, 2):
        may_reject = i + 1 == size
        for b in range(0 if may_reject else len(keys)):
            even, odd, pair_may_reject = _draw_integer_pair(keys[b], i, low, bound)
            pair_buffers[0][b], pair_buffers[1][b] = even, odd
            may_reject |= pair_may_reject
        for half in range(min(2, size - i)):
            indices = pair_buffers[half]
            for b in range(len(keys) if may_reject else 0):
                indices[b] = _draw_offset_integer(keys[b], i + half, low, bound)
            for b in range(len(keys)):
                counts[b, np.uint32(indices[b])] += 1


@inline_kernel
def shuffle_prefix(key: Scalar, values: Array, prefix_length: Scalar) -> None:
    """Run `prefix_length` steps of a Fisher-Yates shuffle of `values`, in place."""
    for i in range(prefix_length):
        j = np.uint64(i + draw_integer(key, i, len(values) - i))
        values[i], values[j] = values[j], values[i]


@kernel
def fill_uniform_floats(keys: Array, out: Array) -> None:
    """Fill row b of `out` with uniform floats from stream `keys[b]`."""
    for b in range(len(keys)):
        key = keys[b]
        for i in range(out.shape[1]):
            out[b, i] = draw_uniform_float(key, i)


@kernel
def _fill_row_indices(key: Scalar, n: int, out: Array) -> None:
    """Fill `out` with the first draws of the stream `key`, uniform on [0, `n`)."""
    fill_uniform_integers(key, 0, n, out)


# Called from Python this runs uncompiled, because Numba's dispatcher types a Python int as int64.
@inline_kernel
def uniform_indices(key: int | np.uint64, n: int, out: NDArray[np.integer]) -> None:
    """Fill `out` with the draws that `Multinomial` makes from `n` rows for a resample's key.

    It can be called from Python or from a Numba function, and holds no state.

    Parameters
    ----------
    key : int or uint64
        An entry of `Resamples.keys()`.
    n : int
        The number of rows, from 1 to 2**31 - 1.
    out : ndarray of int, of shape (size,)
        Receives as many draws as it has entries. Its dtype must hold n - 1.

    See Also
    --------
    Resamples.keys : The key of each resample.
    Resamples.indices : The draws of all resamples at once.

    Notes
    -----
    The draws are those of a design without groups, strata or `p`. The bits come from
    SplitMix64 [1]_, and rejection makes the integers exactly uniform [2]_.

    References
    ----------
    .. [1] Steele, G. L., Lea, D. and Flood, C. H. (2014). Fast splittable pseudorandom number
       generators. OOPSLA 2014.
    .. [2] Lemire, D. (2019). Fast random integer generation in an interval. ACM Transactions on
       Modeling and Computer Simulation 29(1).

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> resamples, out = fb.Resamples(50, 10, random_state=0), np.empty(50, np.int32)
    >>> fb.uniform_indices(resamples.keys()[7], 50, out)
    >>> np.array_equal(out, resamples[7].indices())
    True
    """
    # The messages are constants, because formatting a value would slow compiled callers.
    if not 0 < n < 2**31:
        raise ValueError("n must be from 1 to 2**31 - 1.")
    if np.iinfo(out.dtype).max < n - 1:
        raise ValueError("The dtype of out cannot hold the index n - 1. Use int32.")
    _fill_row_indices(np.uint64(key), n, out)
