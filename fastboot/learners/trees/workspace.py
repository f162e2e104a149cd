"""The working memory for growing trees, and the generator that draws features and thresholds."""

from typing import NamedTuple

import numpy as np

from fastboot._types import Array, Scalar
from fastboot.arrays.jit import inline_kernel
from fastboot.arrays.simd import LANE_COUNT
from fastboot.learners.trees.criteria import MAX_BINS
from fastboot.learners.trees.nodes import ExtraTreeParameters, TreeParameters

RAND_R_MAX = 2**31 - 1


class TreeWorkspace(NamedTuple):
    """The working memory of one thread."""

    #: The tree's rows. Those of a node are contiguous, here and in each slot of `presorted_rows`.
    rows: Array
    #: For each slot, the same rows in order of value. Empty if rows are sorted on demand.
    presorted_rows: Array
    row_buffer: Array
    #: A node's rows in order of value, but with missing values first.
    rotated_rows: Array
    goes_left: Array
    #: The cost key of the split after each position.
    cost_keys: Array
    value_buffer: Array
    #: A bit for each rank, and a bit for each word of `rank_bitmap`. Both are zero between uses.
    rank_bitmap: Array
    word_bitmap: Array
    #: A node's nonempty bins in order of value, and the same with the bin of missing values first.
    bins: Array
    rotated_bins: Array
    bin_sample_counts: Array
    #: The slots, permuted by scikit-learn's draws, and those that are known to be constant.
    slots: Array
    constant_slots: Array
    #: The state of scikit-learn's xorshift generator (Marsaglia 2003).
    rng_state: Array
    #: The nodes that depth-first growth has yet to add.
    stack: Array
    #: Nodes of up to this many rows are split by `pairwise_split`.
    max_pairwise_rows: int
    #: Its input, of shape (rows, slots), with the slots zero-padded to a multiple of LANE_COUNT.
    row_major_values: Array
    #: The feature that each slot of `row_major_values` currently holds.
    row_major_columns: Array


def make_workspace(
    row_count: int, slot_count: int, parameters: TreeParameters, max_pairwise_rows: int
) -> TreeWorkspace:
    """Allocate a workspace for trees on up to `row_count` rows."""
    is_random = isinstance(parameters, ExtraTreeParameters)
    should_presort = slot_count <= 8 * parameters.max_features and not is_random
    padded_slot_count = -(-slot_count // LANE_COUNT) * LANE_COUNT
    row_major_shape = (row_count if max_pairwise_rows else 0, padded_slot_count)
    return TreeWorkspace(
        rows=np.empty(row_count + 1, np.uint32),
        presorted_rows=np.empty((slot_count if should_presort else 0, row_count + 1), np.uint32),
        row_buffer=np.empty(row_count + 1, np.uint32),
        rotated_rows=np.empty(row_count, np.uint32),
        goes_left=np.empty(row_count, np.uint8),
        cost_keys=np.empty(row_count, np.int64),
        value_buffer=np.empty(row_count, np.float32),
        rank_bitmap=np.zeros(row_count // 64 + 1, np.uint64),
        word_bitmap=np.zeros(row_count // 4096 + 1, np.uint64),
        bins=np.empty(MAX_BINS, np.uint8),
        rotated_bins=np.empty(MAX_BINS, np.uint8),
        bin_sample_counts=np.zeros(MAX_BINS, np.int64),
        slots=np.empty(slot_count, np.int32),
        constant_slots=np.empty(slot_count, np.int32),
        rng_state=np.empty(1, np.uint32),
        stack=np.empty((min(row_count, parameters.max_depth) + 2, 5), np.int64),
        max_pairwise_rows=max_pairwise_rows,
        row_major_values=np.zeros(row_major_shape, np.float32),
        row_major_columns=np.full(slot_count, -1, np.int32),
    )


@inline_kernel
def draw_xorshift(rng_state: Array) -> Scalar:
    """Advance `rng_state[0]`, and return scikit-learn's next integer in [0, RAND_R_MAX]."""
    x = np.uint32(max(rng_state[0], 1))
    x = np.uint32(x ^ np.uint32(x << 13))
    x = np.uint32(x ^ (x >> 17))
    x = rng_state[0] = np.uint32(x ^ np.uint32(x << 5))
    return np.uint32(x & RAND_R_MAX)


@inline_kernel
def draw_integer(rng_state: Array, low: Scalar, high: Scalar) -> Scalar:
    """Advance `rng_state[0]`, and return scikit-learn's next integer in [low, high)."""
    return low + np.int64(draw_xorshift(rng_state) % np.uint32(high - low))
