"""The search for a node's split, which visits the features in scikit-learn's order."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastboot._types import Array, Scalar
from fastboot.arrays.jit import inline_kernel, overload_by_type
from fastboot.learners.trees.best_split import try_all_thresholds
from fastboot.learners.trees.criteria import Criterion
from fastboot.learners.trees.features import SortedFeatures
from fastboot.learners.trees.nodes import (
    ExtraTreeParameters,
    NodeRecord,
    SplitRecord,
    TreeParameters,
    make_invalid_split,
)
from fastboot.learners.trees.random_split import try_random_threshold
from fastboot.learners.trees.workspace import TreeWorkspace, draw_integer


@inline_kernel
def find_node_split(
    features: SortedFeatures,
    columns: Array,
    criterion: Criterion,
    parameters: TreeParameters,
    workspace: TreeWorkspace,
    node: NodeRecord,
    known_constant_count: Scalar,
) -> tuple[SplitRecord, Scalar]:
    """Return the first best split of `node`, and the updated `known_constant_count`.

    `columns` holds the feature in each slot, and `known_constant_count` is the number of features
    that are constant in an ancestor. `workspace.slots` holds, in order: known constants that were
    drawn, known constants that were not, constants that are new in this node, features not yet
    drawn, and features that were evaluated.
    """
    slots = workspace.slots
    best = make_invalid_split()
    undrawn_end = len(slots)
    visited_count = drawn_constant_count = new_constant_count = 0
    while undrawn_end > known_constant_count + new_constant_count and (
        visited_count < parameters.max_features
        or visited_count <= new_constant_count + drawn_constant_count
    ):
        visited_count += 1
        j = draw_integer(
            workspace.rng_state, drawn_constant_count, undrawn_end - new_constant_count
        )
        if j < known_constant_count:
            slots[drawn_constant_count], slots[j] = slots[j], slots[drawn_constant_count]
            drawn_constant_count += 1
            continue
        j += new_constant_count
        slot = np.int64(slots[j])
        is_varying, best = _try_feature(
            features, columns[slot], slot, criterion, parameters, workspace, node, best
        )
        if is_varying:
            undrawn_end -= 1
        else:
            new_constant_count += 1
        destination = undrawn_end if is_varying else known_constant_count + new_constant_count - 1
        slots[j], slots[destination] = slots[destination], slots[j]
    constant_count = known_constant_count + new_constant_count
    for i in range(known_constant_count):
        slots[i] = workspace.constant_slots[i]
    for i in range(known_constant_count, constant_count):
        workspace.constant_slots[i] = slots[i]
    return best, constant_count


@overload_by_type
def _try_feature(
    features: Any,
    feature: Any,
    slot: Any,
    criterion: Any,
    parameters: Any,
    workspace: Any,
    node: Any,
    best: Any,
) -> Callable[..., Any]:
    """Return whether `feature` varies in `node`, and the better of its split and `best`."""
    if parameters.instance_class is ExtraTreeParameters:
        return try_random_threshold
    return try_all_thresholds
