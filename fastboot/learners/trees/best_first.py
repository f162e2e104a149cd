"""Best-first tree growth for `max_leaf_nodes`, which always takes the most improving split.

Siblings are stored next to each other, so the left child precedes the right one. `finalize_trees`
converts this layout to preorder.
"""

from typing import NamedTuple

import numpy as np

from fastboot._types import Array, Scalar
from fastboot.arrays.jit import inline_kernel, kernel
from fastboot.learners.trees.criteria import Criterion
from fastboot.learners.trees.depth_first import add_node, initialize_tree
from fastboot.learners.trees.features import SortedFeatures
from fastboot.learners.trees.nodes import TreeArrays, TreeInputs, TreeParameters
from fastboot.learners.trees.workspace import TreeWorkspace

#: A node has the rows `workspace.rows[start:end]`, and its right child starts at `middle`.
_FRONTIER_DTYPE = np.dtype([("start", "i8"), ("middle", "i8"), ("end", "i8"), ("depth", "i8")])


class Frontier(NamedTuple):
    """The nodes that have no children yet. `improvements` and `nodes` are indexed by node."""

    max_leaf_nodes: int
    #: The node indices, as a binary max-heap by improvement.
    heap: Array
    improvements: Array
    nodes: Array


def make_frontier(max_leaf_nodes: int, row_count: int) -> Frontier:
    capacity = 2 * min(max_leaf_nodes, row_count)
    return Frontier(
        max_leaf_nodes,
        heap=np.empty(capacity, np.int64),
        improvements=np.empty(capacity),
        nodes=np.empty(capacity, _FRONTIER_DTYPE),
    )


@kernel
def grow_best_first(
    features: SortedFeatures,
    inputs: TreeInputs,
    criterion: Criterion,
    parameters: TreeParameters,
    workspace: TreeWorkspace,
    frontier: Frontier,
    out: TreeArrays,
) -> None:
    """Grow each tree of `inputs` into `out`, which needs the capacity of `grow_depth_first`."""
    for t in range(len(inputs.weights)):
        root_index = out.offsets[t]
        row_count = initialize_tree(features, inputs, t, criterion, workspace)
        _set_node_range(frontier.nodes[0], 0, row_count, 0)
        written_count, node_count, heap_size = 0, 1, 0
        while True:
            for k in range(written_count, node_count):
                node = frontier.nodes[k]
                left_row_count, _, frontier.improvements[k] = add_node(
                    features, inputs, t, criterion, parameters, workspace, out,
                    root_index + k, node["start"], node["end"], node["depth"], np.int64(0), True,
                )  # fmt: skip
                node["middle"] = node["start"] + left_row_count
                _insert_into_heap(frontier, heap_size, k)
                heap_size += 1
            written_count = node_count
            if not heap_size or node_count >= 2 * frontier.max_leaf_nodes - 1:
                break
            k = _pop_best_node(frontier, heap_size)
            heap_size -= 1
            node = frontier.nodes[k]
            if node["middle"] > node["start"]:
                left, right = frontier.nodes[node_count], frontier.nodes[node_count + 1]
                _set_node_range(left, node["start"], node["middle"], node["depth"] + 1)
                _set_node_range(right, node["middle"], node["end"], node["depth"] + 1)
                out.links[root_index + k]["right"] = node_count + 1
                node_count += 2
        out.offsets[t + 1] = root_index + node_count


@inline_kernel
def _set_node_range(node: Scalar, start: Scalar, end: Scalar, depth: Scalar) -> None:
    node["start"], node["end"], node["depth"] = start, end, depth


@inline_kernel
def _insert_into_heap(frontier: Frontier, position: Scalar, node_index: Scalar) -> None:
    """Sift `node_index` up from the vacant `position` of the heap."""
    heap, improvements = frontier.heap, frontier.improvements
    while position and improvements[heap[(position - 1) // 2]] < improvements[node_index]:
        heap[position] = heap[(position - 1) // 2]
        position = (position - 1) // 2
    heap[position] = node_index


@inline_kernel
def _pop_best_node(frontier: Frontier, heap_size: Scalar) -> Scalar:
    """Remove and return the root of the heap, by bottom-up deletion (Wegener 1993).

    Of two children with equal improvements, the second moves up.
    """
    heap, improvements = frontier.heap, frontier.improvements
    best_node = heap[0]
    position, last = 0, heap_size - 1
    while 2 * position + 1 < last:
        child = 2 * position + 1
        child += child + 1 < last and improvements[heap[child + 1]] >= improvements[heap[child]]
        heap[position] = heap[child]
        position = child
    _insert_into_heap(frontier, position, heap[last])
    return best_node
