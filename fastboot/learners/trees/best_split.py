"""The search for the best threshold of one feature.

A node's rows are ordered in one of three ways. A feature with few distinct values is binned. If
`max_features` is a large fraction of the features, the rows stay presorted by each feature as the
tree partitions them. Otherwise they are sorted on demand, with a bitmap of their global ranks.

Missing values are tried in the right child of each split, and then in the left child.
"""

import numpy as np

from fastboot._types import Array, Scalar
from fastboot.arrays.jit import inline_kernel
from fastboot.arrays.simd import count_trailing_zeros
from fastboot.learners.trees.criteria import (
    Criterion,
    compute_cost_key,
    compute_exact_cost,
    compute_key_tolerance,
    scan_bins,
    scan_rows,
)
from fastboot.learners.trees.features import FEATURE_THRESHOLD, SortedFeatures
from fastboot.learners.trees.nodes import (
    INVALID_KEY,
    MISSING_VALUE,
    NodeRecord,
    SplitRecord,
    TreeParameters,
)
from fastboot.learners.trees.workspace import TreeWorkspace

_ONE = np.uint64(1)  # Keeps index arithmetic unsigned.


def try_all_thresholds(
    features: SortedFeatures,
    feature: Scalar,
    slot: Scalar,
    criterion: Criterion,
    parameters: TreeParameters,
    workspace: TreeWorkspace,
    node: NodeRecord,
    best: SplitRecord,
) -> tuple[bool, SplitRecord]:
    """Return whether `feature` varies in `node`, and the better of its best split and `best`."""
    rows = workspace.rows[node.start : node.end]
    values, is_binned = features.values[feature], features.is_binned[feature]
    bins = workspace.bins[:0]
    sorted_rows = workspace.row_buffer[: len(rows)]
    if is_binned:
        bin_count = _find_nonempty_bins(features.bin_of_row[feature], rows, workspace.bins)
        bins = workspace.bins[:bin_count]
        max_value = features.bin_values[feature, bins[len(bins) - 1]]
        is_varying = len(bins) > 1
    else:
        if len(workspace.presorted_rows):
            sorted_rows = workspace.presorted_rows[slot, node.start : node.end]
        else:
            ranks, order = features.ranks[feature], features.order[feature]
            _sort_by_rank(ranks, order, rows, workspace, sorted_rows)
        max_value = values[sorted_rows[len(rows) - 1]]
        is_varying = max_value > values[sorted_rows[0]] + FEATURE_THRESHOLD
    # A split with pure children, or of two rows, cannot be improved. `is_varying` is still
    # needed, because scikit-learn's later draws depend on which features are constant.
    if not is_varying or best.cost_key == 0 or (best.cost_key != INVALID_KEY and len(rows) == 2):
        return is_varying, best

    pass_count = 1
    missing_count = 0  # In rows or, for a binned feature, in bins.
    if max_value == MISSING_VALUE:
        pass_count, missing_count = 2, 1
        while not is_binned and values[sorted_rows[len(rows) - 1 - missing_count]] == MISSING_VALUE:
            missing_count += 1
    for pass_index in range(pass_count):
        missing_go_to_left = pass_index == 1
        ordered_rows, ordered_bins = sorted_rows, bins
        start, stop = 0, (len(bins) if is_binned else len(rows)) - 1
        if missing_go_to_left:
            ordered_rows = workspace.rotated_rows[: len(rows)]
            ordered_bins = workspace.rotated_bins[: len(bins)]
            start = missing_count
            if is_binned:
                _move_tail_to_front(bins, missing_count, ordered_bins)
            else:
                _move_tail_to_front(sorted_rows, missing_count, ordered_rows)
        candidate = SplitRecord(INVALID_KEY, slot, np.int64(feature), 0.0, missing_go_to_left)
        best = _search_positions(
            features, candidate, criterion, parameters, workspace, node,
            ordered_rows, ordered_bins, start, stop, best,
        )  # fmt: skip
    return True, best


@inline_kernel
def _move_tail_to_front(items: Array, tail_length: Scalar, out: Array) -> None:
    """Write to `out` the last `tail_length` of `items`, followed by the others."""
    for i in range(tail_length):
        out[i] = items[len(items) - tail_length + i]
    for i in range(len(items) - tail_length):
        out[tail_length + i] = items[i]


@inline_kernel
def _search_positions(
    features: SortedFeatures,
    candidate: SplitRecord,
    criterion: Criterion,
    parameters: TreeParameters,
    workspace: TreeWorkspace,
    node: NodeRecord,
    ordered_rows: Array,
    ordered_bins: Array,
    start: Scalar,
    stop: Scalar,
    best: SplitRecord,
) -> SplitRecord:
    """Return the best of `best` and the splits after each position in [start, stop).

    Positions index `ordered_bins` if the feature is binned, and `ordered_rows` otherwise.
    `candidate` gives the feature, its slot, and the direction of missing values.
    """
    feature = candidate.feature
    rows = workspace.rows[node.start : node.end]
    values, is_binned = features.values[feature], features.is_binned[feature]
    if is_binned:
        scan_bins(criterion, rows, features.bin_of_row[feature], ordered_bins)
    else:
        scan_rows(criterion, ordered_rows)
    min_samples_leaf = parameters.min_samples_leaf
    if min_samples_leaf > 1:
        if is_binned:
            bin_sample_counts = workspace.bin_sample_counts
            bin_sample_counts.fill(0)
            for i in range(len(rows)):
                bin_index = features.bin_of_row[feature, rows[i]]
                bin_sample_counts[bin_index] += node.multiplicity[rows[i]]
            low, high = _find_valid_range(bin_sample_counts, ordered_bins, min_samples_leaf)
        else:
            low, high = _find_valid_range(node.multiplicity, ordered_rows, min_samples_leaf)
        start, stop = max(start, low), min(stop, high)

    keys = workspace.cost_keys
    tolerance = compute_key_tolerance(criterion, node.weight)
    positions = range(np.uint64(start), np.uint64(max(start, stop)))
    min_key = INVALID_KEY
    for i in positions:
        keys[i] = compute_cost_key(criterion, i, node.weight)
        min_key = min(min_key, keys[i])
    if min_key >= min(best.cost_key + tolerance, INVALID_KEY):
        return best
    if not is_binned:
        min_key = _mask_ties(values, ordered_rows, workspace, start, stop, min_key, tolerance)
        if min_key >= min(best.cost_key + tolerance, INVALID_KEY):
            return best

    for i in positions:
        if keys[i] <= min_key + tolerance and keys[i] < min(best.cost_key + tolerance, INVALID_KEY):
            if is_binned:
                lower = features.bin_values[feature, ordered_bins[i]]
                upper = features.bin_values[feature, ordered_bins[i + _ONE]]
            else:
                lower, upper = values[ordered_rows[i]], values[ordered_rows[i + _ONE]]
            threshold = np.float64(lower) / 2 + np.float64(upper) / 2
            split = SplitRecord(
                keys[i], candidate.slot, feature, threshold, candidate.missing_go_to_left
            )
            if is_better_split(features, criterion, rows, node, split, best):
                best = split
            if not tolerance:
                break
    return best


@inline_kernel
def is_better_split(
    features: SortedFeatures,
    criterion: Criterion,
    rows: Array,
    node: NodeRecord,
    split: SplitRecord,
    best: SplitRecord,
) -> bool:
    """Return whether `split` costs less than `best`, with both rounded as in scikit-learn."""
    tolerance = compute_key_tolerance(criterion, node.weight)
    if split.cost_key < best.cost_key - tolerance or split.cost_key >= best.cost_key + tolerance:
        return split.cost_key < best.cost_key
    cost = compute_exact_cost(criterion, rows, features.values[split.feature], split, node.weight)
    best_cost = compute_exact_cost(
        criterion, rows, features.values[best.feature], best, node.weight
    )
    return cost < best_cost


@inline_kernel
def _mask_ties(
    values: Array,
    ordered_rows: Array,
    workspace: TreeWorkspace,
    start: Scalar,
    stop: Scalar,
    min_key: Scalar,
    tolerance: Scalar,
) -> Scalar:
    """Invalidate the splits between tied values in [start, stop), and return the new `min_key`.

    An optimization: gathering `values` is slow, so it is skipped if the best split is valid.
    """
    keys, sorted_values = workspace.cost_keys, workspace.value_buffer
    if not tolerance:
        i = np.uint64(start)
        while keys[i] != min_key:
            i += _ONE
        if values[ordered_rows[i + _ONE]] > values[ordered_rows[i]] + FEATURE_THRESHOLD:
            return min_key
    for j in range(len(ordered_rows)):  # A separate loop, so that the next one vectorizes.
        sorted_values[j] = values[ordered_rows[j]]
    min_key = INVALID_KEY
    for position in range(np.uint64(start), np.uint64(stop)):
        key = keys[position]
        is_valid = sorted_values[position + _ONE] > sorted_values[position] + FEATURE_THRESHOLD
        keys[position] = key = key if is_valid else INVALID_KEY
        min_key = min(min_key, key)
    return min_key


@inline_kernel
def _find_valid_range(
    sample_counts: Array, items: Array, min_samples_leaf: Scalar
) -> tuple[Scalar, Scalar]:
    """Return the range of positions whose splits leave `min_samples_leaf` samples in each child.

    `items` are ordered rows or bins, and index `sample_counts`.
    """
    start, stop = 0, len(items) - 1
    left_count = np.int64(sample_counts[items[start]])
    right_count = np.int64(sample_counts[items[stop]])
    while left_count < min_samples_leaf and start < stop:
        start += 1
        left_count += sample_counts[items[start]]
    while right_count < min_samples_leaf and start < stop:
        stop -= 1
        right_count += sample_counts[items[stop]]
    return start, stop


@inline_kernel
def _find_nonempty_bins(bin_of_row: Array, rows: Array, out: Array) -> Scalar:
    """Write the distinct bins of `rows` to `out` in ascending order, and return their count."""
    bitmap = np.uint64(0)
    for i in range(len(rows)):
        bitmap |= _ONE << np.uint64(bin_of_row[rows[i]])
    bin_count = 0
    while bitmap:
        out[bin_count] = count_trailing_zeros(bitmap)
        bitmap &= bitmap - _ONE
        bin_count += 1
    return bin_count


@inline_kernel
def _sort_by_rank(
    ranks: Array, order: Array, rows: Array, workspace: TreeWorkspace, out: Array
) -> None:
    """Write `rows` to `out` in order of `ranks`, in linear time. `order` is the inverse of `ranks`.

    The workspace's two bitmaps are zero before and after.
    """
    rank_bitmap, word_bitmap = workspace.rank_bitmap, workspace.word_bitmap
    for i in range(len(rows)):
        rank = np.uint64(ranks[rows[i]])
        rank_bitmap[rank >> np.uint64(6)] |= _ONE << (rank & np.uint64(63))
        word_bitmap[rank >> np.uint64(12)] |= _ONE << ((rank >> np.uint64(6)) & np.uint64(63))
    out_index = np.uint64(0)
    for block in range(len(word_bitmap)):
        word_bits = word_bitmap[block]
        word_bitmap[block] = 0
        while word_bits:
            word = np.uint64(64 * block + count_trailing_zeros(word_bits))
            word_bits &= word_bits - _ONE
            rank_bits = rank_bitmap[word]
            rank_bitmap[word] = 0
            while rank_bits:
                bit = np.uint64(count_trailing_zeros(rank_bits))
                out[out_index] = order[word * np.uint64(64) + bit]
                rank_bits &= rank_bits - _ONE
                out_index += _ONE
