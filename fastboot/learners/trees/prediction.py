"""The predictions and the feature importances of grown trees."""

import numpy as np

from fastboot._types import Array
from fastboot.arrays.jit import inline_kernel, kernel
from fastboot.learners.trees.nodes import TreeArrays

_BLOCK_SIZE = 256  # Rows that traverse a tree together, so that their memory loads overlap.


def predict_per_tree(
    trees: TreeArrays, X: Array, has_missing: bool, rows: Array, offsets: Array
) -> Array:
    """Return the leaf values of tree t for the rows `rows[offsets[t]:offsets[t + 1]]` of `X`."""
    out = np.zeros((len(rows), trees.values.shape[1]))
    buffers = np.empty((2, _BLOCK_SIZE), np.uint32)
    _add_leaf_values(trees, X, has_missing or None, rows, offsets[:-1], offsets[1:], buffers, out)
    return out


def add_tree_predictions(
    trees: TreeArrays, X: Array, has_missing: bool, rows: Array, out: Array
) -> None:
    """Add the leaf values of every tree for `X[rows]` to `out`, in the order of the trees."""
    starts = np.zeros(len(trees.offsets) - 1, np.int64)
    buffers = np.empty((2, _BLOCK_SIZE), np.uint32)
    _add_leaf_values(trees, X, has_missing or None, rows, starts, starts + len(rows), buffers, out)


@kernel
def _add_leaf_values(
    trees: TreeArrays,
    X: Array,
    has_missing: bool | None,
    rows: Array,
    starts: Array,
    stops: Array,
    buffers: Array,
    out: Array,
) -> None:
    """Add tree t's leaf value for `X[rows[i]]` to `out[i]`, for i in [starts[t], stops[t]).

    `out` has shape (len(rows), value_count), and `buffers` has shape (2, _BLOCK_SIZE).
    `has_missing` is None if `X` has no NaN.
    """
    leaves, active = buffers[0], buffers[1]
    for t in range(len(starts)):
        links, values = trees.links[trees.offsets[t] :], trees.values[trees.offsets[t] :]
        for start in range(starts[t], stops[t], _BLOCK_SIZE):
            block = rows[start : min(start + _BLOCK_SIZE, stops[t])]
            _find_leaves(links, X, has_missing, block, leaves, active)
            for i in range(len(block)):
                for k in range(out.shape[1]):
                    out[np.uint64(start + i), k] += values[leaves[i], k]


@inline_kernel
def _find_leaves(
    links: Array, X: Array, has_missing: bool | None, rows: Array, nodes: Array, active: Array
) -> None:
    """Write the leaf of `X[rows[i]]` to `nodes[i]`, one depth at a time and without branches.

    `active` is a buffer for the indices i that have not reached a leaf.
    """
    for i in range(len(rows)):
        nodes[i], active[i] = 0, i
    active_count = np.uint64(len(rows) if links[0]["right"] else 0)
    while active_count:
        previous_count, active_count = active_count, np.uint64(0)
        for j in range(previous_count):
            i = active[j]
            link = links[nodes[i]]
            value = X[np.uint32(rows[i]), link["feature"]]
            right_mask = -np.int64(value > link["threshold"])
            if has_missing is not None:  # With None this is compiled away, which saves a third.
                right_mask |= -np.int64((value != value) & link["missing_go_to_right"])
            child = np.uint32((link["right"] & right_mask) | ((nodes[i] + 1) & ~right_mask))
            nodes[i] = child
            active[active_count] = i
            active_count += np.uint64(links[child]["right"] != 0)


def compute_tree_importances(trees: TreeArrays, feature_count: int) -> Array:
    """Return each feature's fraction of each tree's impurity decrease, shape (trees, features)."""
    tree_count = len(trees.offsets) - 1
    weighted_impurity = trees.statistics["impurity"] * trees.statistics["weight"]
    parents = np.flatnonzero(trees.links["right"])
    tree_indices = trees.offsets.searchsorted(parents, side="right") - 1
    left = parents + 1
    right = trees.offsets[tree_indices] + trees.links["right"][parents]
    decreases = weighted_impurity[parents] - weighted_impurity[left] - weighted_impurity[right]
    flat_indices = tree_indices * feature_count + trees.links["feature"][parents]
    importances = np.bincount(flat_indices, decreases, tree_count * feature_count)
    importances = importances.reshape(tree_count, feature_count)
    totals = importances.sum(axis=1, keepdims=True)
    return importances / np.where(totals > 0, totals, 1)


def compute_forest_importances(trees: TreeArrays, feature_count: int) -> Array:
    """Return the mean importances of the `trees` that have a split."""
    importances = compute_tree_importances(trees, feature_count).sum(axis=0)
    return importances / (importances.sum() or 1)
