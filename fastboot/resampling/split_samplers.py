"""Training and test samples, each drawn with replacement from its own partition of the rows."""

import numpy as np

from fastboot._types import Array
from fastboot.arrays.jit import kernel
from fastboot.arrays.ragged import compute_offsets
from fastboot.inputs.containers import MAX_ROW_COUNT
from fastboot.resampling.rng.generator import derive_key, fill_uniform_integers
from fastboot.resampling.rng.substreams import SECOND_DRAW, THIRD_DRAW
from fastboot.resampling.sampler import Sampler
from fastboot.resampling.schemes.subsample import ShuffleSampler
from fastboot.resampling.schemes.weight_limited import (
    CANDIDATE_BLOCK_SIZE,
    check_draw_count,
    count_draws_within_limit,
)
from fastboot.resampling.units import Units


def _make_permutation_sampler(n: int, size: int) -> ShuffleSampler:
    """Return a sampler of the first `size` entries of a random permutation of `n` rows."""
    return ShuffleSampler(Units.from_labels(n), np.array([size]))


class SplitSampler(Sampler):
    """Draws `train_size` rows from one random partition, then `test_size` from a disjoint one."""

    size: int

    def __init__(self, n: int, train_size: int, test_size: int) -> None:
        self.size = self.typical_size = train_size + test_size
        self._train_size = train_size
        self._permutation_sampler = _make_permutation_sampler(n, self.size)

    def fill_indices(self, keys: Array, offsets: Array, out: Array) -> None:
        permutations = self._permutation_sampler.draw_indices(keys)[0].reshape(len(keys), self.size)
        _draw_train_and_test(keys, permutations, self._train_size, out.reshape(permutations.shape))


@kernel
def _draw_train_and_test(keys: Array, permutations: Array, train_size: int, out: Array) -> None:
    """Resample the first `train_size` entries of `permutations[b]`, and the rest, into `out[b]`.

    `permutations` and `out` have shape (resamples, train_size + test_size).
    """
    for b in range(len(keys)):
        resample, permutation = out[b], permutations[b]
        fill_uniform_integers(
            derive_key(keys[b], SECOND_DRAW), 0, train_size, resample[:train_size]
        )
        fill_uniform_integers(
            derive_key(keys[b], THIRD_DRAW),
            train_size,
            len(resample) - train_size,
            resample[train_size:],
        )
        for i in range(len(resample)):
            resample[i] = permutation[np.uint32(resample[i])]


class WeightLimitedSplitSampler:
    """Partitions shuffled rows by weight, then draws from each partition up to its weight limit."""

    def __init__(self, weights: Array, train_limit: float, test_limit: float) -> None:
        self._weights, self._limits = weights, np.array([train_limit, test_limit])
        self._permutation_sampler = _make_permutation_sampler(len(weights), len(weights))

    def draw_splits(self, keys: Array) -> list[tuple[Array, Array]]:
        """Return the (values, lengths) of the training sample and of the test sample."""
        permutations = self._permutation_sampler.draw_indices(keys)[0].reshape(len(keys), -1)
        boundaries = np.zeros((3, len(keys)), np.int64)
        lengths = np.empty((2, len(keys)), np.int64)
        permuted_weights = np.empty(len(self._weights))
        buffer = np.empty(CANDIDATE_BLOCK_SIZE, np.int32)
        _partition_by_weight(
            keys,
            permutations,
            self._weights,
            self._limits,
            permuted_weights,
            buffer,
            boundaries,
            lengths,
        )
        check_draw_count(int(lengths.max()))
        samples = []
        for partition_index in range(2):
            offsets = compute_offsets(lengths[partition_index])
            values = np.empty(offsets[-1], np.int32)
            _draw_from_partition(keys, permutations, partition_index, boundaries, offsets, values)
            samples.append((values, lengths[partition_index]))
        return samples


@kernel
def _partition_by_weight(
    keys: Array,
    permutations: Array,
    weights: Array,
    limits: Array,
    permuted_weights: Array,
    buffer: Array,
    boundaries: Array,
    lengths: Array,
) -> None:
    """Partition each row of `permutations`, of shape (resamples, n), by `weights` and `limits`.

    Partition k (0 is training, 1 is test) is
    `permutations[b, boundaries[k, b]:boundaries[k + 1, b]]`, and gets `lengths[k, b]` draws.
    `permuted_weights`, of shape (n,), and `buffer` are workspaces.

    A row whose weight exceeds `limits[k]` can never be drawn from partition k. It is moved after
    that partition in `permutations`, so that it does not exclude the rows that follow it.
    """
    for b in range(len(keys)):
        permutation = permutations[b]
        for partition_index in range(2):
            start = stop = boundaries[partition_index, b]
            total, limit = 0.0, limits[partition_index]
            for position in range(np.uint64(start), np.uint64(len(permutation))):
                row = permutation[position]
                weight = weights[np.uint32(row)]
                if weight > limit:
                    continue
                if total + weight > limit:
                    break
                if position != np.uint64(stop):
                    permutation[position] = permutation[np.uint64(stop)]
                    permutation[np.uint64(stop)] = row
                permuted_weights[np.uint64(stop)] = weight
                total += weight
                stop += 1
            boundaries[partition_index + 1, b] = stop
            key = derive_key(keys[b], THIRD_DRAW if partition_index else SECOND_DRAW)
            partition_weights = permuted_weights[start:stop]
            if total == 0:  # The limit is unreachable, so make one draw per row.
                lengths[partition_index, b] = len(partition_weights)
            elif limit / total * len(partition_weights) > MAX_ROW_COUNT:
                # The caller raises an error for this length.
                lengths[partition_index, b] = min(limit / total * len(partition_weights), 2.0**62)
            else:
                lengths[partition_index, b] = count_draws_within_limit(
                    key, partition_weights, limit, buffer
                )


@kernel
def _draw_from_partition(
    keys: Array,
    permutations: Array,
    partition_index: int,
    boundaries: Array,
    offsets: Array,
    out: Array,
) -> None:
    """Fill `out[offsets[b]:offsets[b + 1]]` with draws from one partition of resample b.

    `partition_index` is 0 for training and 1 for test.
    `permutations` and `boundaries` are the outputs of `_partition_by_weight`.
    """
    for b in range(len(keys)):
        resample = out[offsets[b] : offsets[b + 1]]
        partition = permutations[
            b, boundaries[partition_index, b] : boundaries[partition_index + 1, b]
        ]
        key = derive_key(keys[b], THIRD_DRAW if partition_index else SECOND_DRAW)
        fill_uniform_integers(key, 0, len(partition), resample)
        for i in range(len(resample)):
            resample[i] = partition[np.uint32(resample[i])]
