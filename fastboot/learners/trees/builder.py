"""Converts an estimator's hyperparameters to kernel arguments, and grows its trees."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from fastboot._types import Array, Estimator
from fastboot.learners.trees.best_first import grow_best_first, make_frontier
from fastboot.learners.trees.criteria import make_criterion
from fastboot.learners.trees.depth_first import grow_depth_first
from fastboot.learners.trees.features import SortedFeatures
from fastboot.learners.trees.mersenne_twister import allocate_twister_state, draw_seeds
from fastboot.learners.trees.nodes import (
    ExtraTreeParameters,
    TreeArrays,
    TreeInputs,
    TreeParameters,
)
from fastboot.learners.trees.pairwise_split import get_max_pairwise_rows
from fastboot.learners.trees.pruning import finalize_trees
from fastboot.learners.trees.workspace import make_workspace

#: The parameters of trees and forests that `grow_trees` implements.
GROWTH_PARAMETERS = frozenset(
    {
        "criterion", "max_depth", "min_samples_split", "min_samples_leaf", "max_features",
        "min_impurity_decrease", "max_leaf_nodes", "ccp_alpha",
    }
)  # fmt: skip


def grow_trees(
    model: Estimator,
    features: SortedFeatures,
    inputs: TreeInputs,
    target: Array,
    value_count: int,
    sample_count: int,
) -> TreeArrays:
    """Grow the trees of `inputs`, each of which must have a positive total weight.

    `value_count` is the number of classes, or 1 for regression. A float `min_samples_split` or
    `min_samples_leaf` of `model` is a fraction of `sample_count`.
    """
    row_count = len(target)
    tree_count, slot_count = inputs.columns.shape
    parameters = _resolve_parameters(model, sample_count, slot_count)
    criterion = make_criterion(model.criterion, target, value_count, inputs.weights)
    max_pairwise_rows = get_max_pairwise_rows(criterion, parameters, row_count, slot_count)
    if max_pairwise_rows and features.has_missing:
        max_pairwise_rows = 0
    workspace = make_workspace(row_count, slot_count, parameters, max_pairwise_rows)

    max_leaf_count = min(2 ** min(parameters.max_depth, 40), model.max_leaf_nodes or row_count)
    total_leaf_count = min(int(np.count_nonzero(inputs.weights)), tree_count * max_leaf_count)
    trees = TreeArrays.allocate_nodes(tree_count, 1 + 2 * total_leaf_count, value_count)
    is_best_first = model.max_leaf_nodes is not None
    if is_best_first:
        frontier = make_frontier(int(model.max_leaf_nodes), row_count)
        grow_best_first(features, inputs, criterion, parameters, workspace, frontier, trees)
    else:
        grow_depth_first(features, inputs, criterion, parameters, workspace, trees)
    if is_best_first or model.ccp_alpha:
        trees = finalize_trees(trees, is_best_first, float(model.ccp_alpha))
    return trees.trim_capacity()


def _resolve_parameters(model: Estimator, sample_count: int, slot_count: int) -> TreeParameters:
    tree: Estimator = getattr(model, "estimator", model)  # A forest has no `splitter` of its own.
    parameters_type = ExtraTreeParameters if tree.splitter == "random" else TreeParameters
    return parameters_type(
        max_depth=int(model.max_depth or 2**31),
        min_samples_split=max(2, _to_sample_count(model.min_samples_split, sample_count)),
        min_samples_leaf=_to_sample_count(model.min_samples_leaf, sample_count),
        max_features=resolve_max_features(model.max_features, slot_count),
        min_impurity_decrease=float(model.min_impurity_decrease),
    )


def _to_sample_count(limit: Any, sample_count: int) -> int:
    """Convert `limit`, an integer or a fraction of `sample_count`, to an integer."""
    return int(limit) if isinstance(limit, Integral) else math.ceil(limit * sample_count)


def resolve_max_features(max_features: Any, slot_count: int) -> int:
    """Return scikit-learn's `max_features_` for a tree with `slot_count` features."""
    if isinstance(max_features, Integral):
        return int(max_features)
    if isinstance(max_features, str):
        unrounded = math.sqrt(slot_count) if max_features == "sqrt" else math.log2(slot_count)
    else:
        unrounded = (max_features or 1.0) * slot_count
    return max(1, int(unrounded))


def make_tree_inputs(
    counts: Array, multiplicity: Array, columns: Array, seeds: Array
) -> TreeInputs:
    """Return the inputs of trees with the weights `counts` and the `random_state` `seeds`."""
    rng_states = np.empty((len(seeds), 1), np.int64)
    draw_seeds(seeds, allocate_twister_state(), rng_states)
    return TreeInputs(
        weights=np.ascontiguousarray(counts, np.int32),
        multiplicity=np.ascontiguousarray(multiplicity, np.int32),
        columns=columns,
        rng_states=rng_states[:, 0],
    )
