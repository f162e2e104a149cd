"""The features, sorted and binned once for all the trees that are grown on them."""

from typing import NamedTuple

import numpy as np

from fastboot._types import Array
from fastboot.arrays.jit import kernel
from fastboot.learners.trees.criteria import MAX_BINS
from fastboot.learners.trees.nodes import MISSING_VALUE

#: scikit-learn does not split between values this close. It adds the constant in float32.
FEATURE_THRESHOLD = np.float32(1e-7)


class SortedFeatures(NamedTuple):
    """Arrays of shape (features, rows), unless stated otherwise."""

    values: Array
    #: The rows in ascending order of value, and the inverse permutation.
    order: Array
    ranks: Array
    #: Shape (features,): whether the feature has few enough distinct values for one bin each.
    is_binned: Array
    #: For a binned feature: the value of each bin, shape (features, MAX_BINS), and each row's bin.
    bin_values: Array
    bin_of_row: Array

    @property
    def has_missing(self) -> bool:
        maxima = np.take_along_axis(self.values, self.order[:, -1:], axis=1)
        return bool((maxima == MISSING_VALUE).any())


def sort_features(X: Array, value_count: int) -> SortedFeatures:
    """Sort and bin the columns of `X`, a float32 matrix whose entries are finite or NaN.

    `value_count` is the number of classes, or 1 for regression.
    """
    values = np.fmin(X.T, MISSING_VALUE, order="C")
    keys = np.empty(values.shape, np.uint64)
    _pack_sort_keys(values.view(np.int32), keys)
    keys.sort(axis=1)  # Faster than argsort, and ties are ordered identically on every processor.
    features = SortedFeatures(
        values=values,
        order=keys.astype(np.uint32),
        ranks=np.empty(values.shape, np.uint32),
        is_binned=np.empty(len(values), bool),
        bin_values=np.empty((len(values), MAX_BINS), np.float32),
        bin_of_row=np.empty(values.shape, np.uint8),
    )
    # A histogram is faster only if it has far fewer cells than X has rows.
    _assign_ranks_and_bins(features, min(MAX_BINS, len(X) // (8 * value_count)))
    return features


@kernel
def _pack_sort_keys(bits: Array, keys: Array) -> None:
    """Write uint64 `keys` that sort by value and then by row, with the row in the low 32 bits.

    `bits` is the int32 view of the float32 values. Both arrays have shape (features, rows).
    """
    for j in range(len(bits)):
        for row in range(bits.shape[1]):
            sortable = np.uint32(bits[j, row] ^ ((bits[j, row] >> 31) | 0x80000000))
            keys[j, row] = (np.uint64(sortable) << np.uint64(32)) | np.uint64(row)


@kernel
def _assign_ranks_and_bins(features: SortedFeatures, max_bins: int) -> None:
    """Fill the other fields of `features` from its `values` and `order`.

    A feature is binned if it has at most `max_bins` distinct values, and no two of them are within
    FEATURE_THRESHOLD.
    """
    for j in range(len(features.values)):
        values, order, bin_values = features.values[j], features.order[j], features.bin_values[j]
        for i in range(len(order)):
            features.ranks[j, order[i]] = i
        bin_index = 0
        bin_values[0] = values[order[0]]
        features.is_binned[j] = max_bins > 0
        for i in range(len(order)):
            value = values[order[i]]
            if value != bin_values[bin_index]:
                if bin_index + 1 >= max_bins or value <= bin_values[bin_index] + FEATURE_THRESHOLD:
                    features.is_binned[j] = False
                    break
                bin_index += 1
                bin_values[bin_index] = value
            features.bin_of_row[j, order[i]] = bin_index
