"""One threshold, drawn uniformly from a feature's range (Geurts, Ernst and Wehenkel 2006)."""

import numpy as np

from fastboot._types import Array, Scalar
from fastboot.arrays.jit import inline_kernel
from fastboot.learners.trees.best_split import is_better_split
from fastboot.learners.trees.criteria import Criterion, compute_cost_key, sum_children
from fastboot.learners.trees.features import FEATURE_THRESHOLD, SortedFeatures
from fastboot.learners.trees.nodes import (
    MISSING_VALUE,
    NodeRecord,
    SplitRecord,
    TreeParameters,
    round_down_to_float32,
)
from fastboot.learners.trees.workspace import RAND_R_MAX, TreeWorkspace, draw_integer, draw_xorshift

_INT32_MAX = 0x7FFFFFFF
_MISSING_BITS = int(MISSING_VALUE.view(np.int32))


def try_random_threshold(
    features: SortedFeatures,
    feature: Scalar,
    slot: Scalar,
    criterion: Criterion,
    parameters: TreeParameters,
    workspace: TreeWorkspace,
    node: NodeRecord,
    best: SplitRecord,
) -> tuple[bool, SplitRecord]:
    """Return whether `feature` varies in `node`, and the better of a random split and `best`."""
    rows = workspace.rows[node.start : node.end]
    values = workspace.value_buffer
    min_value, max_value, has_missing = _gather_values(features.values[feature], rows, values)
    is_constant = max_value <= min_value + FEATURE_THRESHOLD and not has_missing
    if min_value == MISSING_VALUE or is_constant:
        return False, best

    missing_go_to_left = has_missing and draw_integer(workspace.rng_state, 0, 2) == 1
    low, high = np.float64(min_value), np.float64(max_value)
    threshold = (high - low) * draw_xorshift(workspace.rng_state) / RAND_R_MAX + low
    threshold = low if threshold == high else threshold
    if best.cost_key == 0:  # A split with pure children cannot be improved.
        return True, best

    goes_left = workspace.goes_left
    rounded_threshold = round_down_to_float32(threshold)
    for i in range(len(rows)):
        is_missing = values[i] == MISSING_VALUE
        goes_left[i] = (values[i] <= rounded_threshold) | (missing_go_to_left & is_missing)
    if parameters.min_samples_leaf > 1 or has_missing:
        left_count = 0
        for i in range(len(rows)):
            left_count += node.multiplicity[rows[i]] * goes_left[i]
        if min(left_count, node.sample_count - left_count) < parameters.min_samples_leaf:
            return True, best
    sum_children(criterion, rows, goes_left)
    cost_key = compute_cost_key(criterion, 0, node.weight)
    split = SplitRecord(cost_key, slot, np.int64(feature), threshold, missing_go_to_left)
    return True, split if is_better_split(features, criterion, rows, node, split, best) else best


@inline_kernel
def _gather_values(values: Array, rows: Array, out: Array) -> tuple[Scalar, Scalar, bool]:
    """Write `values[rows]` to `out`.

    Return their minimum, their maximum without missing values, and whether any is missing. An
    optimization: the comparisons use integers that sort as the floats do, since those vectorize.
    """
    min_key, max_key = np.int32(_INT32_MAX), np.int32(-_INT32_MAX)
    has_missing = False
    for i in range(len(rows)):
        out[i] = value = values[rows[i]]
        key = _invert_if_negative(np.float32(value).view(np.int32))
        min_key = np.int32(min(min_key, key))
        max_key = np.int32(max(max_key, np.int32(-_INT32_MAX if key == _MISSING_BITS else key)))
        has_missing |= key == _MISSING_BITS
    min_value = np.int32(_invert_if_negative(min_key)).view(np.float32)
    max_value = np.int32(_invert_if_negative(max_key)).view(np.float32)
    return min_value, max_value, has_missing


@inline_kernel
def _invert_if_negative(bits: Scalar) -> Scalar:
    """Convert the `bits` of a float32 to an int32 that sorts as the float does, or back."""
    return np.int32(bits ^ ((bits >> 31) & _INT32_MAX))
