"""The split criteria: the impurity of a node, and the cost of each of its splits.

A criterion scans a node's rows in order of a feature, and stores running sums for the split after
each position. A second loop, which vectorizes, computes the costs from those sums. A cost is
represented by a *cost key*, an int64 that sorts as the cost does, because a minimum over floats
does not vectorize.

The Gini index, the entropy and the squared error are as in Breiman, Friedman, Olshen and Stone
(1984).
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastboot._types import Array, Scalar
from fastboot.arrays.jit import inline_kernel, overload_by_type
from fastboot.learners.trees.nodes import SplitRecord, is_sent_left

#: The maximum number of distinct values of a feature that is split from a histogram.
MAX_BINS = 64
_LOW_32_BITS = 0xFFFFFFFF


class Criterion(NamedTuple):
    """The target and the working memory. The subclass selects the code that is compiled."""

    #: Each row's class index or value.
    target: Array
    #: Each row's weight. For classification it is in the high 32 bits, above the class index.
    row_weights: Array
    #: The weight of each class in the node, and in the rows scanned so far.
    class_weights: Array
    left_class_weights: Array
    #: For the split after each position: the weight of the left child, and a sum for each child.
    left_weights: Array
    left_sums: Array
    right_sums: Array
    #: Shape (MAX_BINS, classes), or (MAX_BINS, 2) for regression. It is zero between uses.
    histogram: Array
    #: For entropy, k log k in fixed point. For squared error, each row's weighted deviation.
    terms: Array


class BinaryGini(Criterion):
    """Gini for two classes, in which one integer addition updates both running sums.

    `row_weights` and `left_weights` hold the total weight in the high 32 bits, and the weight of
    class 1 in the low 32 bits.
    """


class Gini(Criterion):
    """The sum of a child is that of its squared class weights."""


class Entropy(Criterion):
    """The sum of a child is that of k log k over its class weights k."""


class SquaredError(Criterion):
    """The sum of the left child is that of its weighted deviations from the node's mean."""


def make_criterion(name: str, target: Array, class_count: int, weights: Array) -> Criterion:
    """Allocate the criterion `name` for trees with `weights`, of shape (trees, rows).

    `weights` must be integers for classification.
    """
    row_count = len(target)
    terms: Array = np.empty(0, np.int64)
    criterion_type: type[Criterion] = BinaryGini if class_count == 2 else Gini
    if name == "squared_error":
        criterion_type, terms = SquaredError, np.empty(row_count)
    elif name != "gini":
        k = np.arange(weights.sum(axis=1).max() + 1.0)
        criterion_type, terms = Entropy, (k * np.log(k.clip(1)) * 2.0**26).astype(np.int64)
    is_regression = criterion_type is SquaredError
    weight_dtype = np.float64 if weights.dtype.kind == "f" else np.int64
    sum_dtype = np.float64 if is_regression else np.int64
    return criterion_type(
        target=target,
        row_weights=np.empty(row_count, weight_dtype),
        class_weights=np.empty(class_count, np.int64),
        left_class_weights=np.empty(class_count, np.int64),
        left_weights=np.empty(row_count, weight_dtype),
        left_sums=np.empty(row_count, sum_dtype),
        right_sums=np.empty(row_count, np.int64),
        histogram=np.zeros((MAX_BINS, 2 if is_regression else class_count), sum_dtype),
        terms=terms,
    )


@inline_kernel
def _to_cost_key(cost: Scalar) -> Scalar:
    """Return the bits of `cost` as an int64. This preserves the order of nonnegative floats."""
    return np.float64(cost).view(np.int64)


@overload_by_type
def set_row_weight(criterion: Any, row: Any, weight: Any) -> Callable[..., Any]:
    """Store the `weight` of `row` in the next tree, in the format of the criterion."""

    def set_multiclass(criterion: Criterion, row: Scalar, weight: Scalar) -> None:
        criterion.row_weights[row] = (np.int64(weight) << 32) + criterion.target[row]

    def set_binary(criterion: Criterion, row: Scalar, weight: Scalar) -> None:
        criterion.row_weights[row] = (np.int64(weight) << 32) + weight * criterion.target[row]

    def set_regression(criterion: Criterion, row: Scalar, weight: Scalar) -> None:
        criterion.row_weights[row] = weight

    implementations = {BinaryGini: set_binary, SquaredError: set_regression}
    return implementations.get(criterion.instance_class, set_multiclass)


def _summarize_classification(
    criterion: Criterion, rows: Array, value: Array
) -> tuple[Scalar, Scalar]:
    criterion.class_weights.fill(0)
    for i in range(len(rows)):
        label = np.uint32(criterion.target[rows[i]])
        criterion.class_weights[label] += criterion.row_weights[rows[i]] >> 32
    weight = criterion.class_weights.sum()
    for k in range(len(value)):
        value[k] = criterion.class_weights[k] / weight
    return weight, _compute_impurity(criterion, criterion.class_weights, weight)


def _summarize_regression(criterion: Criterion, rows: Array, value: Array) -> tuple[Scalar, Scalar]:
    if len(rows) == 1:  # An optimization: half of the nodes of a fully grown tree have one row.
        value[0] = criterion.target[rows[0]]
        return criterion.row_weights[rows[0]], 0.0
    weight, target_sum, sum_of_squares = 0, 0.0, 0.0
    for i in range(len(rows)):
        weight += criterion.row_weights[rows[i]]
        target_sum += criterion.row_weights[rows[i]] * criterion.target[rows[i]]
    mean = value[0] = target_sum / weight
    for i in range(len(rows)):
        deviation = criterion.target[rows[i]] - mean
        criterion.terms[rows[i]] = criterion.row_weights[rows[i]] * deviation
        sum_of_squares += criterion.terms[rows[i]] * deviation
    return weight, sum_of_squares / weight


@overload_by_type
def summarize_node(criterion: Any, rows: Any, value: Any) -> Callable[..., Any]:
    """Make `rows` the criterion's current node, and return its weight and impurity.

    The node's prediction is written to `value`, of shape (value_count,).
    """
    if criterion.instance_class is SquaredError:
        return _summarize_regression
    return _summarize_classification


@overload_by_type
def _compute_impurity(criterion: Any, class_weights: Any, weight: Any) -> Callable[..., Any]:
    """Return the impurity of `class_weights`, which sum to `weight`, rounded as in scikit-learn."""

    def compute_gini(criterion: Criterion, class_weights: Array, weight: Scalar) -> Scalar:
        sum_of_squares = 0.0
        for k in range(len(class_weights)):
            sum_of_squares += float(class_weights[k]) * class_weights[k]
        return 1.0 - sum_of_squares / (float(weight) * weight)

    def compute_entropy(criterion: Criterion, class_weights: Array, weight: Scalar) -> Scalar:
        entropy = 0.0
        for k in range(len(class_weights)):
            if class_weights[k]:
                fraction = class_weights[k] / weight
                entropy -= fraction * (math.log(fraction) / math.log(2.0))
        return entropy

    return compute_entropy if criterion.instance_class is Entropy else compute_gini


@overload_by_type
def _compute_term(criterion: Any, weight: Any) -> Callable[..., Any]:
    """Return the term that a class of this `weight` contributes to the sum of a child."""
    if criterion.instance_class is Entropy:
        return lambda criterion, weight: criterion.terms[np.uint64(weight)]
    return lambda criterion, weight: weight * weight


@inline_kernel
def _store_sums(
    criterion: Criterion, position: Scalar, left_weight: Scalar, left_sum: Scalar, right_sum: Scalar
) -> None:
    criterion.left_weights[position] = left_weight
    criterion.left_sums[position] = left_sum
    criterion.right_sums[position] = right_sum


def _scan_rows_binary(criterion: Criterion, rows: Array) -> None:
    packed_weights = 0
    for i in range(len(rows) - 1):
        packed_weights += criterion.row_weights[rows[i]]
        criterion.left_weights[i] = packed_weights


def _scan_rows_multiclass(criterion: Criterion, rows: Array) -> None:
    left_weight = left_sum = right_sum = 0
    for k in range(len(criterion.class_weights)):
        criterion.left_class_weights[k] = 0
        right_sum += _compute_term(criterion, criterion.class_weights[k])
    for i in range(len(rows) - 1):
        packed = criterion.row_weights[rows[i]]
        label, weight = np.uint32(packed), packed >> 32
        # The weights of this row's class in each child, before the row moves to the left one.
        left = criterion.left_class_weights[label]
        right = criterion.class_weights[label] - left
        criterion.left_class_weights[label] = left + weight
        left_weight += weight
        left_sum += _compute_term(criterion, left + weight) - _compute_term(criterion, left)
        right_sum += _compute_term(criterion, right - weight) - _compute_term(criterion, right)
        _store_sums(criterion, i, left_weight, left_sum, right_sum)


def _scan_rows_regression(criterion: Criterion, rows: Array) -> None:
    left_weight, left_sum = 0, 0.0
    for i in range(len(rows) - 1):
        left_weight += criterion.row_weights[rows[i]]
        left_sum += criterion.terms[rows[i]]
        criterion.left_weights[i], criterion.left_sums[i] = left_weight, left_sum


@overload_by_type
def scan_rows(criterion: Any, rows: Any) -> Callable[..., Any]:
    """Store the sums for the split after each of the sorted `rows` except the last."""
    implementations = {BinaryGini: _scan_rows_binary, SquaredError: _scan_rows_regression}
    return implementations.get(criterion.instance_class, _scan_rows_multiclass)


def _scan_bins_binary(criterion: Criterion, rows: Array, bin_of_row: Array, bins: Array) -> None:
    histogram = criterion.histogram
    for i in range(len(rows)):
        histogram[bin_of_row[rows[i]], 0] += criterion.row_weights[rows[i]]
    packed_weights = 0
    for i in range(len(bins)):
        packed_weights += histogram[bins[i], 0]
        criterion.left_weights[i] = packed_weights
        histogram[bins[i], 0] = 0


def _scan_bins_multiclass(
    criterion: Criterion, rows: Array, bin_of_row: Array, bins: Array
) -> None:
    histogram = criterion.histogram
    for i in range(len(rows)):
        packed = criterion.row_weights[rows[i]]
        histogram[bin_of_row[rows[i]], np.uint32(packed)] += packed >> 32
    criterion.left_class_weights.fill(0)
    for i in range(len(bins)):
        left_weight = left_sum = right_sum = 0
        for k in range(histogram.shape[1]):
            left = criterion.left_class_weights[k] + histogram[bins[i], k]
            criterion.left_class_weights[k] = left
            histogram[bins[i], k] = 0
            left_weight += left
            left_sum += _compute_term(criterion, left)
            right_sum += _compute_term(criterion, criterion.class_weights[k] - left)
        _store_sums(criterion, i, left_weight, left_sum, right_sum)


def _scan_bins_regression(
    criterion: Criterion, rows: Array, bin_of_row: Array, bins: Array
) -> None:
    histogram = criterion.histogram
    for i in range(len(rows)):
        histogram[bin_of_row[rows[i]], 0] += criterion.row_weights[rows[i]]
        histogram[bin_of_row[rows[i]], 1] += criterion.terms[rows[i]]
    left_weight, left_sum = 0.0, 0.0
    for i in range(len(bins)):
        left_weight += histogram[bins[i], 0]
        left_sum += histogram[bins[i], 1]
        criterion.left_weights[i], criterion.left_sums[i] = left_weight, left_sum
        histogram[bins[i], 0] = histogram[bins[i], 1] = 0.0


@overload_by_type
def scan_bins(criterion: Any, rows: Any, bin_of_row: Any, bins: Any) -> Callable[..., Any]:
    """Store the sums for the split after each of `bins`, which are the nonempty bins of `rows`.

    `rows` need not be sorted.
    """
    implementations = {BinaryGini: _scan_bins_binary, SquaredError: _scan_bins_regression}
    return implementations.get(criterion.instance_class, _scan_bins_multiclass)


def _sum_children_binary(criterion: Criterion, rows: Array, goes_left: Array) -> None:
    packed_weights = 0
    for i in range(len(rows)):
        packed_weights += criterion.row_weights[rows[i]] & -np.int64(goes_left[i])
    criterion.left_weights[0] = packed_weights


def _sum_children_multiclass(criterion: Criterion, rows: Array, goes_left: Array) -> None:
    left_class_weights = criterion.left_class_weights
    left_class_weights.fill(0)
    for i in range(len(rows)):
        packed = criterion.row_weights[rows[i]]
        left_class_weights[np.uint32(packed)] += (packed >> 32) & -np.int64(goes_left[i])
    left_weight = left_sum = right_sum = 0
    for k in range(len(left_class_weights)):
        left_weight += left_class_weights[k]
        left_sum += _compute_term(criterion, left_class_weights[k])
        right_sum += _compute_term(criterion, criterion.class_weights[k] - left_class_weights[k])
    _store_sums(criterion, 0, left_weight, left_sum, right_sum)


def _sum_children_regression(criterion: Criterion, rows: Array, goes_left: Array) -> None:
    left_weight, left_sum = 0, 0.0
    for i in range(len(rows)):
        left_weight += criterion.row_weights[rows[i]] * goes_left[i]
        left_sum += criterion.terms[rows[i]] * goes_left[i]
    criterion.left_weights[0], criterion.left_sums[0] = left_weight, left_sum


@overload_by_type
def sum_children(criterion: Any, rows: Any, goes_left: Any) -> Callable[..., Any]:
    """Store at position 0 the sums for one split. `goes_left[i]` is 0 or 1 for `rows[i]`."""
    implementations = {BinaryGini: _sum_children_binary, SquaredError: _sum_children_regression}
    return implementations.get(criterion.instance_class, _sum_children_multiclass)


@inline_kernel
def _combine_gini_sums(
    left_weight: Scalar, left_sum: Scalar, right_weight: Scalar, right_sum: Scalar
) -> Scalar:
    """Return the cost key of a split, from the weight and the sum of each child."""
    # This rounds exactly as scikit-learn's expression does, so near-ties are broken identically.
    right_cost = right_weight * (1.0 - right_sum / (right_weight * right_weight))
    left_cost = left_weight * (1.0 - left_sum / (left_weight * left_weight))
    return _to_cost_key(right_cost + left_cost)


def _compute_binary_gini_key(criterion: Criterion, position: Scalar, weight: Scalar) -> Scalar:
    left_weight = float(criterion.left_weights[position] >> 32)
    left_positive = float(criterion.left_weights[position] & _LOW_32_BITS)
    left_negative = left_weight - left_positive
    right_negative = criterion.class_weights[0] - left_negative
    right_positive = criterion.class_weights[1] - left_positive
    left_sum = left_negative**2 + left_positive**2
    right_sum = right_negative**2 + right_positive**2
    return _combine_gini_sums(left_weight, left_sum, weight - left_weight, right_sum)


def _compute_gini_key(criterion: Criterion, position: Scalar, weight: Scalar) -> Scalar:
    left_weight = float(criterion.left_weights[position])
    left_sum, right_sum = criterion.left_sums[position], criterion.right_sums[position]
    return _combine_gini_sums(left_weight, left_sum, weight - left_weight, right_sum)


def _compute_entropy_key(criterion: Criterion, position: Scalar, weight: Scalar) -> Scalar:
    left_weight = criterion.left_weights[position]
    total = _compute_term(criterion, left_weight) + _compute_term(criterion, weight - left_weight)
    return total - criterion.left_sums[position] - criterion.right_sums[position]


def _compute_squared_error_key(criterion: Criterion, position: Scalar, weight: Scalar) -> Scalar:
    left_weight = float(criterion.left_weights[position])
    improvement = criterion.left_sums[position] ** 2 / (left_weight * (weight - left_weight))
    # Dropping 16 bits ties the splits that differ only by rounding, so the feature order decides.
    return -1 - (_to_cost_key(improvement) >> 16)


@overload_by_type
def compute_cost_key(criterion: Any, position: Any, weight: Any) -> Callable[..., Any]:
    """Return the cost key of the split after `position`, in a node of total `weight`.

    The key is 0 only if both children are pure.
    """
    return {
        BinaryGini: _compute_binary_gini_key,
        Gini: _compute_gini_key,
        Entropy: _compute_entropy_key,
        SquaredError: _compute_squared_error_key,
    }[criterion.instance_class]


@overload_by_type
def compute_key_tolerance(criterion: Any, weight: Any) -> Callable[..., Any]:
    """Return the difference up to which rounding can misorder two keys of a node of `weight`."""
    if criterion.instance_class is Entropy:
        return lambda criterion, weight: 2 * len(criterion.class_weights) + 4 + (weight >> 12)
    return lambda criterion, weight: 0


def _compute_exact_entropy_cost(
    criterion: Criterion, rows: Array, values: Array, split: SplitRecord, weight: Scalar
) -> Scalar:
    child_weights = criterion.left_class_weights  # Those of the left child, then of the right.
    child_weights.fill(0)
    for i in range(len(rows)):
        packed = criterion.row_weights[rows[i]]
        child_weights[np.uint32(packed)] += (packed >> 32) * is_sent_left(split, values[rows[i]])
    left_weight = child_weights.sum()
    left_cost = left_weight * _compute_impurity(criterion, child_weights, left_weight)
    for k in range(len(child_weights)):
        child_weights[k] = criterion.class_weights[k] - child_weights[k]
    right_weight = weight - left_weight
    return right_weight * _compute_impurity(criterion, child_weights, right_weight) + left_cost


@overload_by_type
def compute_exact_cost(
    criterion: Any, rows: Any, values: Any, split: Any, weight: Any
) -> Callable[..., Any]:
    """Return the cost of `split` as scikit-learn rounds it, to order keys within the tolerance.

    `values` holds the split's feature for every row of X.
    """
    if criterion.instance_class is Entropy:
        return _compute_exact_entropy_cost
    return lambda criterion, rows, values, split, weight: 0.0
