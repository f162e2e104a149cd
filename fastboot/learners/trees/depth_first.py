"""Depth-first tree growth, on the distinct rows of a resample with their counts as weights."""

import numpy as np

from fastboot._types import Array, Scalar
from fastboot.arrays.jit import inline_kernel, kernel
from fastboot.learners.trees.criteria import Criterion, set_row_weight, summarize_node
from fastboot.learners.trees.features import SortedFeatures
from fastboot.learners.trees.nodes import (
    INVALID_KEY,
    MISSING_VALUE,
    NodeRecord,
    SplitRecord,
    TreeArrays,
    TreeInputs,
    TreeParameters,
    is_sent_left,
    round_down_to_float32,
)
from fastboot.learners.trees.pairwise_split import find_pairwise_split
from fastboot.learners.trees.splitter import find_node_split
from fastboot.learners.trees.workspace import TreeWorkspace

_EPSILON = float(np.finfo(np.float64).eps)


@kernel
def grow_depth_first(
    features: SortedFeatures,
    inputs: TreeInputs,
    criterion: Criterion,
    parameters: TreeParameters,
    workspace: TreeWorkspace,
    out: TreeArrays,
) -> None:
    """Grow each tree of `inputs` into `out`, with its nodes in preorder.

    `out` must have capacity for all nodes: at most twice the number of rows with positive weight.
    """
    stack = workspace.stack
    needs_improvement = parameters.min_impurity_decrease > 0
    for t in range(len(inputs.weights)):
        root_index = node_index = out.offsets[t]
        row_count = initialize_tree(features, inputs, t, criterion, workspace)
        _write_stack_entry(stack[0], 0, row_count, 0, 0, -1)
        stack_size = 1
        while stack_size:
            stack_size -= 1
            entry = stack[stack_size]
            start, end, depth = entry[0], entry[1], entry[2]
            constant_count, parent = entry[3], entry[4]
            if parent >= 0:
                out.links[parent]["right"] = node_index - root_index
            left_row_count, constant_count, _ = add_node(
                features, inputs, t, criterion, parameters, workspace, out,
                node_index, start, end, depth, constant_count, needs_improvement,
            )  # fmt: skip
            if left_row_count:
                middle = start + left_row_count
                right_entry, left_entry = stack[stack_size], stack[stack_size + 1]
                _write_stack_entry(right_entry, middle, end, depth + 1, constant_count, node_index)
                _write_stack_entry(left_entry, start, middle, depth + 1, constant_count, -1)
                stack_size += 2
            node_index += 1
        out.offsets[t + 1] = node_index


@inline_kernel
def add_node(
    features: SortedFeatures,
    inputs: TreeInputs,
    t: Scalar,
    criterion: Criterion,
    parameters: TreeParameters,
    workspace: TreeWorkspace,
    out: TreeArrays,
    node_index: Scalar,
    start: Scalar,
    end: Scalar,
    depth: Scalar,
    constant_count: Scalar,
    needs_improvement: bool,
) -> tuple[Scalar, Scalar, float]:
    """Write the node of tree `t` with the rows `workspace.rows[start:end]` at `node_index`.

    If the node is split, its rows are partitioned, and the caller must link its right child.
    Return the number of rows in the left child (0 for a leaf), the updated `constant_count` of
    features known to be constant, and the weighted impurity decrease if `needs_improvement`.
    """
    columns, multiplicity = inputs.columns[t], inputs.multiplicity[t]
    root_index = out.offsets[t]
    rows = workspace.rows[start:end]
    link, statistics = out.links[node_index], out.statistics[node_index]
    weight, impurity = summarize_node(criterion, rows, out.values[node_index])
    sample_count = 0
    for i in range(len(rows)):
        sample_count += multiplicity[rows[i]]
    link["feature"] = link["threshold"] = link["right"] = link["missing_go_to_right"] = 0
    statistics["threshold"] = statistics["slot"] = 0
    statistics["impurity"] = impurity
    statistics["sample_count"] = sample_count
    statistics["weight"] = weight
    statistics["node_id"] = node_index - root_index
    min_sample_count = max(parameters.min_samples_split, 2 * parameters.min_samples_leaf)
    if depth >= parameters.max_depth or sample_count < min_sample_count or impurity <= _EPSILON:
        return 0, constant_count, 0.0

    if len(rows) <= workspace.max_pairwise_rows:
        split = find_pairwise_split(columns, criterion, workspace, rows, weight)
    else:
        node = NodeRecord(start, end, weight, sample_count, multiplicity)
        split, constant_count = find_node_split(
            features, columns, criterion, parameters, workspace, node, constant_count
        )
    if split.cost_key == INVALID_KEY:
        return 0, constant_count, 0.0
    left_sample_count, has_missing = _mark_left_rows(
        features.values[split.feature], split, rows, multiplicity, workspace.goes_left
    )
    left_row_count = _partition_rows(rows, workspace.goes_left, workspace.row_buffer)
    improvement = 0.0
    if needs_improvement:
        value_buffer = out.values[node_index + 1]  # The next node is not written yet.
        for child_rows in (rows[left_row_count:], rows[:left_row_count]):
            child_weight, child_impurity = summarize_node(criterion, child_rows, value_buffer)
            impurity -= child_weight / weight * child_impurity
        improvement = weight / out.statistics[root_index]["weight"] * impurity
        if improvement + _EPSILON < parameters.min_impurity_decrease:
            return 0, constant_count, 0.0

    link["feature"], statistics["slot"] = split.feature, split.slot
    link["threshold"] = round_down_to_float32(split.threshold)
    statistics["threshold"] = split.threshold
    # If the node has no missing values, those met in prediction go to its larger child.
    is_left_larger = 2 * left_sample_count > sample_count
    link["missing_go_to_right"] = not (split.missing_go_to_left if has_missing else is_left_larger)

    can_split_children = split.cost_key != 0 and depth + 1 < parameters.max_depth
    max_child_rows = max(left_row_count, len(rows) - left_row_count)
    has_large_child = max_child_rows > max(workspace.max_pairwise_rows, 1)
    if len(workspace.presorted_rows) and can_split_children and has_large_child:
        for slot in workspace.slots[constant_count:]:
            is_partitioned = slot == split.slot and not split.missing_go_to_left
            if not features.is_binned[columns[slot]] and not is_partitioned:
                sorted_rows = workspace.presorted_rows[slot, start:end]
                _partition_rows(sorted_rows, workspace.goes_left, workspace.row_buffer)
    return left_row_count, constant_count, improvement


@inline_kernel
def _mark_left_rows(
    values: Array, split: SplitRecord, rows: Array, multiplicity: Array, goes_left: Array
) -> tuple[Scalar, bool]:
    """Set `goes_left[rows]`. Return the left sample count, and whether a value is missing."""
    left_sample_count, has_missing = 0, False
    for i in range(len(rows)):
        value = values[rows[i]]
        goes_left[rows[i]] = is_left = is_sent_left(split, value)
        left_sample_count += multiplicity[rows[i]] * is_left
        has_missing |= value == MISSING_VALUE
    return left_sample_count, has_missing


@inline_kernel
def initialize_tree(
    features: SortedFeatures,
    inputs: TreeInputs,
    t: Scalar,
    criterion: Criterion,
    workspace: TreeWorkspace,
) -> Scalar:
    """Fill `workspace` with the rows of positive weight in tree `t`, and return their count."""
    weights, columns = inputs.weights[t], inputs.columns[t]
    has_weight = workspace.goes_left  # This buffer is free until the first split.
    workspace.rng_state[0] = inputs.rng_states[t]
    row_count = np.uint64(0)
    for row in range(len(weights)):
        set_row_weight(criterion, row, weights[row])
        workspace.rows[row_count] = row
        has_weight[row] = weights[row] > 0
        row_count += np.uint64(weights[row] > 0)
    for slot in range(len(columns)):
        feature = columns[slot]
        workspace.slots[slot] = slot
        if workspace.max_pairwise_rows and workspace.row_major_columns[slot] != feature:
            workspace.row_major_columns[slot] = feature
            for row in range(len(weights)):
                workspace.row_major_values[row, slot] = features.values[np.uint32(feature), row]
        if len(workspace.presorted_rows) and not features.is_binned[feature]:
            order, sorted_rows = features.order[feature], workspace.presorted_rows[slot]
            position = np.uint64(0)
            for i in range(len(order)):
                sorted_rows[position] = order[i]
                position += np.uint64(has_weight[order[i]])
    return np.int64(row_count)


@inline_kernel
def _write_stack_entry(
    entry: Array, start: Scalar, end: Scalar, depth: Scalar, constant_count: Scalar, parent: Scalar
) -> None:
    """Record a pending node in `entry`. `parent` is -1 unless the node is a right child."""
    entry[0], entry[1], entry[2], entry[3], entry[4] = start, end, depth, constant_count, parent


@inline_kernel
def _partition_rows(rows: Array, goes_left: Array, buffer: Array) -> Scalar:
    """Stably move the `rows` with `goes_left[row]` to the front, and return their count."""
    left_count = np.uint64(0)
    for i in range(np.uint64(len(rows))):
        row = rows[i]
        rows[left_count] = buffer[i - left_count] = row  # Writing to both avoids a branch.
        left_count += np.uint64(goes_left[row])
    for i in range(np.uint64(len(rows)) - left_count):
        rows[left_count + i] = buffer[i]
    return np.int64(left_count)
