"""A run-time check that the installed scikit-learn grows the same trees as the kernels."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from fastboot._types import Array, Estimator
from fastboot.learners.protocol import UnsupportedError
from fastboot.learners.sklearn_internals import check_attributes


def check_same_tree(compiled: Estimator, reference: Estimator) -> None:
    """Raise UnsupportedError if two fitted trees differ in structure.

    Predictions would not show a difference, since every fully grown tree interpolates its data.
    """
    check_attributes(compiled, reference)
    trees = compiled.tree_, reference.tree_
    nodes = np.arange(compiled.tree_.node_count)
    has_same_structure = (
        np.array_equal(*(tree.children_right for tree in trees))
        and not _mask_different_splits(*trees, nodes, nodes).any()
        and np.allclose(*(tree.weighted_n_node_samples for tree in trees))
    )
    if has_same_structure and np.allclose(compiled.tree_.value, reference.tree_.value):
        return
    is_randomized = (
        compiled.max_features_ < compiled.n_features_in_ or compiled.splitter == "random"
    )
    if (
        has_same_structure
        or is_classifier(compiled)
        or not _is_equal_up_to_ties(*trees, is_randomized)
    ):
        raise UnsupportedError("the compiled tree differs from scikit-learn's")


def _is_equal_up_to_ties(compiled: Any, reference: Any, is_randomized: bool) -> bool:
    """Return whether two regression `tree_` objects diverge only at equally good splits.

    Rounding breaks such ties. If `is_randomized`, the trees draw different features after the
    first tie, so later nodes are not compared.
    """
    nodes, reference_nodes = _match_nodes(compiled, reference)
    if is_randomized:
        different_nodes = nodes[_mask_different_splits(compiled, reference, nodes, reference_nodes)]
        is_comparable = nodes <= different_nodes.min(initial=compiled.node_count)
        nodes, reference_nodes = nodes[is_comparable], reference_nodes[is_comparable]
    weight, impurity = compiled.weighted_n_node_samples[nodes], compiled.impurity[nodes]
    median_impurity = np.median(compiled.impurity[compiled.children_right > 0].clip(0))
    tolerance = 1e-6 * (weight * impurity + median_impurity)
    if not (
        np.allclose(weight, reference.weighted_n_node_samples[reference_nodes])
        and np.allclose(compiled.value[nodes], reference.value[reference_nodes])
    ):
        return False
    improvements = _compute_improvements(compiled, nodes)
    reference_improvements = _compute_improvements(reference, reference_nodes)
    return bool((np.abs(improvements - reference_improvements) <= tolerance).all())


def _match_nodes(compiled: Any, reference: Any) -> Array:
    """Return the pairs of nodes that identical splits lead to from the roots, shape (2, pairs)."""
    pairs_by_depth = [np.zeros((2, 1), np.intp)]
    while pairs_by_depth[-1].size:
        nodes, reference_nodes = pairs_by_depth[-1]
        is_different = _mask_different_splits(compiled, reference, nodes, reference_nodes)
        has_same_split = ~is_different & (compiled.children_right[nodes] > 0)
        nodes, reference_nodes = nodes[has_same_split], reference_nodes[has_same_split]
        left = compiled.children_left[nodes], reference.children_left[reference_nodes]
        right = compiled.children_right[nodes], reference.children_right[reference_nodes]
        pairs_by_depth.append(np.hstack([left, right]))
    return np.hstack(pairs_by_depth)


def _mask_different_splits(
    compiled: Any, reference: Any, nodes: Array, reference_nodes: Array
) -> Array:
    """Return a mask of the pairs of `nodes` and `reference_nodes` whose splits differ."""
    is_split = compiled.children_right[nodes] > 0
    has_same_feature = compiled.feature[nodes] == reference.feature[reference_nodes]
    has_same_missing_direction = (
        compiled.missing_go_to_left[nodes] == reference.missing_go_to_left[reference_nodes]
    )
    # Imputing a mean and then subtracting it leaves a rounding error, hence the tolerance.
    has_same_threshold = np.isclose(
        compiled.threshold[nodes], reference.threshold[reference_nodes], rtol=1e-12, atol=1e-13
    )
    return ~(has_same_feature & has_same_threshold & (has_same_missing_direction | ~is_split))


def _compute_improvements(tree: Any, nodes: Array) -> Array:
    """Return the decrease in the sum of squares at each of `nodes`, which is 0 for a leaf."""
    left, right = tree.children_left[nodes], tree.children_right[nodes]
    weight, mean = tree.weighted_n_node_samples, tree.value.ravel()
    return weight[left] * weight[right] / weight[nodes] * (mean[left] - mean[right]) ** 2
