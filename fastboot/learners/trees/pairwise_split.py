"""The best split of a small regression node, computed by comparing all pairs of its rows.

This is an optimization. It is quadratic, but it evaluates LANE_COUNT features at once, has few
branches, and needs no sorted rows. Nodes of a few rows would otherwise take half the time of a
fully grown tree.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastboot._types import Array, Scalar
from fastboot.arrays.jit import inline_kernel, overload_by_type
from fastboot.arrays.simd import (
    LANE_COUNT,
    broadcast_scalar,
    extract_lane,
    find_first_true,
    load_vector,
    reduce_max,
    select_lanes,
    to_float_vector,
)
from fastboot.learners.trees.criteria import Criterion, SquaredError
from fastboot.learners.trees.features import FEATURE_THRESHOLD
from fastboot.learners.trees.nodes import (
    INVALID_KEY,
    ExtraTreeParameters,
    SplitRecord,
    TreeParameters,
    make_invalid_split,
)
from fastboot.learners.trees.workspace import TreeWorkspace, draw_integer

_MAX_ROWS = 32
_INFINITY = np.float32(np.inf)
_MIN_IMPROVEMENT = 1e-300  # Added so that a valid split has a positive improvement.
# Features that partition the rows identically tie. Multiplying by a random row of `_JITTER`,
# rotated by a random number of lanes, breaks the tie uniformly.
_JITTER_ROW_COUNT = 64
_JITTER_RANKS = np.random.default_rng(0).permutation(_JITTER_ROW_COUNT * LANE_COUNT)
_JITTER = 1 + 1e-15 * np.tile(_JITTER_RANKS.reshape(_JITTER_ROW_COUNT, LANE_COUNT), 2)


def get_max_pairwise_rows(
    criterion: Criterion, parameters: TreeParameters, row_count: int, slot_count: int
) -> int:
    """Return the maximum number of rows of a node that is split pairwise, or 0 if none is."""
    is_supported = (
        isinstance(criterion, SquaredError)
        and criterion.row_weights.dtype.kind == "i"
        and not isinstance(parameters, ExtraTreeParameters)
        and parameters.max_features >= slot_count
        and parameters.min_samples_leaf == 1
    )
    has_small_nodes = row_count >> min(parameters.max_depth, 31) < _MAX_ROWS
    return _MAX_ROWS if is_supported and has_small_nodes else 0


@overload_by_type
def find_pairwise_split(
    columns: Any, criterion: Any, workspace: Any, rows: Any, weight: Any
) -> Callable[..., Any]:
    """Return a best split of the node with `rows` and total `weight`.

    `columns[slot]` is the column of X at each index (slot) of the tree's list of features. Only
    SquaredError reaches this call, so the other criteria compile a stub.
    """
    if criterion.instance_class is SquaredError:
        return _find_regression_split
    return lambda columns, criterion, workspace, rows, weight: make_invalid_split()


def _find_regression_split(
    columns: Array, criterion: Criterion, workspace: TreeWorkspace, rows: Array, weight: Scalar
) -> SplitRecord:
    """Return a best split, on a feature drawn uniformly from those that tie."""
    best_improvement, slot, threshold = 0.0, 0, 0.0
    for first_slot in range(0, len(columns), LANE_COUNT):
        draw = draw_integer(workspace.rng_state, 0, _JITTER_ROW_COUNT * LANE_COUNT)
        jitter_row, rotation = divmod(draw, LANE_COUNT)
        jitter = load_vector(_JITTER, 2 * LANE_COUNT * jitter_row + rotation)
        improvements, lower_values, upper_values = _find_lane_splits(
            criterion, workspace.row_major_values, np.uint64(first_slot), rows, weight
        )
        improvements = (improvements + broadcast_scalar(_MIN_IMPROVEMENT)) * jitter
        max_improvement = reduce_max(improvements)
        if max_improvement > best_improvement:
            lane = find_first_true(broadcast_scalar(max_improvement) <= improvements)
            lower = np.float64(extract_lane(lower_values, lane))
            upper = np.float64(extract_lane(upper_values, lane))
            threshold = lower / 2 + upper / 2
            best_improvement, slot = max_improvement, first_slot + lane
    cost_key = -1 if best_improvement else INVALID_KEY
    return SplitRecord(cost_key, slot, np.int64(columns[slot]), threshold, False)


@inline_kernel
def _find_lane_splits(
    criterion: Criterion, row_major_values: Array, first_slot: Scalar, rows: Array, weight: Scalar
) -> tuple[Any, Any, Any]:
    """Find the best split of `rows` in each of the LANE_COUNT slots from `first_slot`.

    `row_major_values` has shape (rows of X, padded slots). Return three vectors: the improvement,
    or -1 if there is no valid split, and the values just below and just above the threshold.
    """
    stride = np.uint64(row_major_values.shape[1])
    node_weight = broadcast_scalar(float(weight))
    infinity = broadcast_scalar(_INFINITY)
    min_difference = broadcast_scalar(FEATURE_THRESHOLD)
    best_improvement = broadcast_scalar(-1.0)
    best_lower = best_upper = infinity
    if len(rows) == 2:  # A third of all splits. Every feature that separates the two rows ties.
        first = load_vector(row_major_values, rows[0] * stride + first_slot)
        second = load_vector(row_major_values, rows[1] * stride + first_slot)
        lower = select_lanes(first < second, first, second)
        upper = select_lanes(first < second, second, first)
        is_valid = lower + min_difference < upper
        return select_lanes(is_valid, broadcast_scalar(1.0), best_improvement), lower, upper
    for i in range(len(rows)):
        lower = load_vector(row_major_values, rows[i] * stride + first_slot)
        upper = infinity
        integer_left_weight, left_sum = broadcast_scalar(np.int32(0)), broadcast_scalar(0.0)
        for j in range(len(rows)):
            row = rows[j]
            values = load_vector(row_major_values, row * stride + first_slot)
            goes_left = values <= lower
            row_weight = broadcast_scalar(np.int32(criterion.row_weights[row]))
            integer_left_weight = select_lanes(
                goes_left, integer_left_weight + row_weight, integer_left_weight
            )
            deviation = broadcast_scalar(criterion.terms[row])
            left_sum = select_lanes(goes_left, left_sum + deviation, left_sum)
            upper = select_lanes(goes_left, upper, select_lanes(values < upper, values, upper))
        left_weight = to_float_vector(integer_left_weight)
        improvement = left_sum * left_sum / (left_weight * (node_weight - left_weight))
        is_valid = (lower + min_difference < upper) & (upper < infinity)
        is_better = (best_improvement < improvement) & is_valid
        best_improvement = select_lanes(is_better, improvement, best_improvement)
        best_lower = select_lanes(is_better, lower, best_lower)
        best_upper = select_lanes(is_better, upper, best_upper)
    return best_improvement, best_lower, best_upper
