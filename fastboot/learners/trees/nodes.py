"""The records that describe a tree: its nodes, its splits, its inputs and its parameters."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastboot._types import Array, Scalar
from fastboot.arrays.jit import inline_kernel

#: The cost key of a split that is not allowed. It exceeds that of every valid split.
INVALID_KEY = 2**62 + 2**61
#: Replaces NaN while a tree grows, so that missing values sort last.
MISSING_VALUE = np.float32(np.inf)

#: The fields of a node that prediction reads. The left child is the next node, and `right` is the
#: index of the right child, or 0 in a leaf. The last field is 1 if missing values go to the right.
LINK_DTYPE = np.dtype(
    [("feature", "u4"), ("threshold", "f4"), ("right", "u4"), ("missing_go_to_right", "u4")]
)
#: The other fields that scikit-learn stores for a node. The last is its index in `tree_`.
STATISTICS_DTYPE = np.dtype(
    [
        ("threshold", "f8"), ("impurity", "f8"), ("weight", "f8"),
        ("sample_count", "i4"), ("slot", "u4"), ("node_id", "u4"),
    ],
    align=True,
)  # fmt: skip


class TreeArrays(NamedTuple):
    """The concatenated nodes of several trees.

    Tree t has the nodes `offsets[t]:offsets[t + 1]`. Child indices are relative to `offsets[t]`.
    """

    offsets: Array
    links: Array
    statistics: Array
    #: Shape (nodes, value_count): the class fractions, or the mean of the target.
    values: Array

    @classmethod
    def allocate_nodes(cls, tree_count: int, node_count: int, value_count: int) -> TreeArrays:
        """Return uninitialized arrays for `node_count` nodes in total."""
        return cls(
            offsets=np.zeros(tree_count + 1, np.int64),
            links=np.empty(node_count, LINK_DTYPE),
            statistics=np.empty(node_count, STATISTICS_DTYPE),
            values=np.empty((node_count, value_count)),
        )

    @classmethod
    def from_parts(cls, parts: Sequence[TreeArrays]) -> TreeArrays:
        """Concatenate the trees of `parts`."""
        if len(parts) == 1:
            return parts[0]
        node_counts = np.concatenate([[0], *(np.diff(part.offsets) for part in parts)])
        # An optimization: NumPy copies bytes much faster than records.
        links = np.concatenate([part.links.view(np.uint8) for part in parts])
        statistics = np.concatenate([part.statistics.view(np.uint8) for part in parts])
        return cls(
            offsets=node_counts.cumsum(),
            links=links.view(LINK_DTYPE),
            statistics=statistics.view(STATISTICS_DTYPE),
            values=np.concatenate([part.values for part in parts]),
        )

    def trim_capacity(self) -> TreeArrays:
        """Return the trees without unused nodes, as a copy if that frees 10% of the memory."""
        node_count = self.offsets[-1]
        arrays = [array[:node_count] for array in self[1:]]
        if node_count <= 0.9 * len(self.links):
            arrays = [array.view(np.uint8).copy().view(array.dtype) for array in arrays]
        return TreeArrays(self.offsets, *arrays)


class TreeInputs(NamedTuple):
    """The inputs that differ between the trees of a batch."""

    #: Shape (trees, rows): the total weight of each row.
    weights: Array
    #: Shape (trees, rows): its number of samples, for `min_samples_split` and `min_samples_leaf`.
    multiplicity: Array
    #: Shape (trees, slots): the feature in each slot.
    columns: Array
    #: Shape (trees,): the initial state of the generator that draws features and thresholds.
    rng_states: Array


class TreeParameters(NamedTuple):
    """A tree's hyperparameters, with fractions converted to counts."""

    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    max_features: int
    min_impurity_decrease: float


class ExtraTreeParameters(TreeParameters):
    """The hyperparameters of an extra tree. This type selects the random splitter."""


class NodeRecord(NamedTuple):
    """The node that is being split. Its rows are `workspace.rows[start:end]`."""

    start: int
    end: int
    weight: Scalar
    sample_count: int
    #: The number of samples of every row of X, for `min_samples_leaf`.
    multiplicity: Array


class SplitRecord(NamedTuple):
    """A candidate split. Values up to and including `threshold` go to the left child."""

    #: An integer that sorts as the cost of the split does. See `criteria`.
    cost_key: int
    slot: int
    feature: Scalar
    threshold: float
    missing_go_to_left: bool


@inline_kernel
def make_invalid_split() -> SplitRecord:
    return SplitRecord(INVALID_KEY, 0, 0, 0.0, False)


@inline_kernel
def is_sent_left(split: SplitRecord, value: Scalar) -> bool:
    return split.missing_go_to_left if value == MISSING_VALUE else value <= split.threshold


@inline_kernel
def round_down_to_float32(threshold: Scalar) -> Scalar:
    """Return the largest float32 <= `threshold`, which splits float32 values identically."""
    nearest = np.float32(threshold)
    if nearest <= threshold:
        return nearest
    bits = np.float32(nearest).view(np.int32) + (1 if threshold < 0 else -1)
    return np.int32(bits).view(np.float32)
