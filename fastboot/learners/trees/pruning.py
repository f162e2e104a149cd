"""Cost-complexity pruning (Breiman, Friedman, Olshen and Stone 1984, chapter 3)."""

import numpy as np

from fastboot._types import Array, Scalar
from fastboot.arrays.jit import inline_kernel, kernel
from fastboot.learners.trees.nodes import TreeArrays

#: The subtree of one node. `cost` is the node's own, and `leaf_cost` the total of its leaves.
#: `weakest_link` is its node with the minimum effective alpha, and `alpha` is that minimum.
_SUBTREE_DTYPE = np.dtype(
    [
        ("cost", "f8"), ("leaf_cost", "f8"), ("leaf_count", "i8"),
        ("parent", "i8"), ("weakest_link", "i8"), ("alpha", "f8"),
    ]
)  # fmt: skip


def finalize_trees(trees: TreeArrays, is_best_first: bool, ccp_alpha: float) -> TreeArrays:
    """Prune newly grown `trees` in place, and return a copy with the nodes in preorder."""
    max_node_count = int(np.diff(trees.offsets).max())
    if ccp_alpha:
        _prune_trees(trees, is_best_first, ccp_alpha, np.empty(max_node_count, _SUBTREE_DTYPE))
    tree_count, value_count = len(trees.offsets) - 1, trees.values.shape[1]
    out = TreeArrays.allocate_nodes(tree_count, trees.offsets[-1], value_count)
    stack = np.empty((max_node_count, 2), np.int64)
    _copy_in_preorder(trees, is_best_first, ccp_alpha > 0, stack, out)
    return out


@inline_kernel
def _get_children(links: Array, node: Scalar, is_best_first: bool) -> tuple[Scalar, Scalar]:
    right = np.int64(links[node]["right"])
    return right - 1 if is_best_first else node + 1, right


@kernel
def _prune_trees(trees: TreeArrays, is_best_first: bool, ccp_alpha: float, subtrees: Array) -> None:
    """Make the weakest link a leaf while its effective alpha is at most `ccp_alpha`.

    `subtrees` is a buffer with an entry for each node of the largest tree. One bottom-up pass would
    suffice in exact arithmetic. But `ccp_alpha` often equals an effective alpha, so the costs are
    summed in scikit-learn's order to round identically.
    """
    for t in range(len(trees.offsets) - 1):
        start, end = trees.offsets[t], trees.offsets[t + 1]
        links, statistics = trees.links[start:end], trees.statistics[start:end]
        subtrees[0]["parent"] = -1
        for node in range(len(links)):
            subtree = subtrees[node]
            weighted_impurity = statistics[node]["weight"] * statistics[node]["impurity"]
            subtree["cost"] = weighted_impurity / statistics[0]["weight"]
            subtree["leaf_cost"], subtree["leaf_count"] = 0.0, 0
            if links[node]["right"]:
                for child in _get_children(links, node, is_best_first):
                    subtrees[child]["parent"] = node
            ancestor = -1 if links[node]["right"] else node
            while ancestor >= 0:
                subtrees[ancestor]["leaf_cost"] += subtree["cost"]
                subtrees[ancestor]["leaf_count"] += 1
                ancestor = subtrees[ancestor]["parent"]
        for node in range(len(links) - 1, -1, -1):
            _update_weakest_link(links, node, is_best_first, subtrees)

        while subtrees[0]["alpha"] <= ccp_alpha:
            node = subtrees[0]["weakest_link"]
            links[node]["right"] = 0
            added_cost = subtrees[node]["cost"] - subtrees[node]["leaf_cost"]
            removed_leaf_count = subtrees[node]["leaf_count"] - 1
            while node >= 0:
                subtrees[node]["leaf_cost"] += added_cost
                subtrees[node]["leaf_count"] -= removed_leaf_count
                _update_weakest_link(links, node, is_best_first, subtrees)
                node = subtrees[node]["parent"]


@inline_kernel
def _update_weakest_link(links: Array, node: Scalar, is_best_first: bool, subtrees: Array) -> None:
    """Set `alpha` and `weakest_link` of `subtrees[node]`. Its children must be up to date."""
    subtree = subtrees[node]
    subtree["alpha"], subtree["weakest_link"] = np.inf, node
    if links[node]["right"]:
        subtree["alpha"] = (subtree["cost"] - subtree["leaf_cost"]) / (subtree["leaf_count"] - 1)
        for child in _get_children(links, node, is_best_first):
            alpha, weakest_link = subtrees[child]["alpha"], subtrees[child]["weakest_link"]
            if (alpha, weakest_link) < (subtree["alpha"], subtree["weakest_link"]):
                subtree["alpha"], subtree["weakest_link"] = alpha, weakest_link


@kernel
def _copy_in_preorder(
    trees: TreeArrays, is_best_first: bool, should_renumber: bool, stack: Array, out: TreeArrays
) -> None:
    """Copy the reachable nodes of `trees` to `out` in preorder.

    `stack` is a buffer of shape (nodes, 2). It holds a node, and its parent in `out` if it is a
    right child. With `should_renumber`, the index of a node in `tree_` becomes its preorder index.
    """
    for t in range(len(trees.offsets) - 1):
        source_root = trees.offsets[t]
        links = trees.links[source_root:]
        out_root = out_index = out.offsets[t]
        stack[0, 0], stack[0, 1] = 0, -1
        stack_size = 1
        while stack_size:
            stack_size -= 1
            node, parent = stack[stack_size, 0], stack[stack_size, 1]
            out.links[out_index] = links[node]
            out.statistics[out_index] = trees.statistics[source_root + node]
            for k in range(out.values.shape[1]):
                out.values[out_index, k] = trees.values[source_root + node, k]
            if should_renumber:
                out.statistics[out_index]["node_id"] = out_index - out_root
            if parent >= 0:
                out.links[parent]["right"] = out_index - out_root
            if links[node]["right"]:
                left, right = _get_children(links, node, is_best_first)
                stack[stack_size, 0], stack[stack_size, 1] = right, out_index
                stack[stack_size + 1, 0], stack[stack_size + 1, 1] = left, -1
                stack_size += 2
            out_index += 1
        out.offsets[t + 1] = out_index
