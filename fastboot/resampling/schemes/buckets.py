"""Random buckets of units, which are then drawn as groups."""

from collections.abc import Sequence

import numpy as np
lazy import pyarrow as pa

from fastboot._types import Array, Data, Scalar
from fastboot.arrays.grouping import factorize_rows, scatter_add, sort_by_code
from fastboot.arrays.jit import inline_kernel, kernel
from fastboot.inputs.containers import (
    MAX_ROW_COUNT,
    as_container,
    check_row_alignment,
    find_missing_rows,
)
from fastboot.inputs.labels import encode_columns, read_labels, split_label_columns
from fastboot.inputs.options import check_integer
from fastboot.resampling.rng.generator import derive_keys
from fastboot.resampling.rng.hashing import has_numeric_dtype, hash_labels
from fastboot.resampling.rng.substreams import BUCKETS
from fastboot.resampling.sampler import Sampler, Scheme
from fastboot.resampling.schemes.multinomial import Multinomial
from fastboot.resampling.units import BucketUnits, Units

_MAX_BUCKETS = 2**24
_ROW_INDEX_MASK = np.uint64(MAX_ROW_COUNT)


class Buckets(Scheme):
    """Put each row or group in a random bucket, and draw the buckets with replacement.

    Parameters
    ----------
    n_buckets : int, default 16384
        The number of buckets. Standard errors have a relative error near 1 / sqrt(2 * n_buckets).

    Attributes
    ----------
    n_buckets : int
        The number of buckets, as passed.

    See Also
    --------
    Multinomial : The ordinary bootstrap, whose cost is proportional to the rows or groups.

    Notes
    -----
    The cost of a resample is proportional to `n_buckets`, for any number of rows. This is the
    method of random groups [1]_, with the groups bootstrapped as in [2]_. The bucket is a seeded
    hash of the group's label or else of the row's index, so sorted data cause no bias. It is the
    default for lazy tables.

    References
    ----------
    .. [1] Wolter, K. M. (2007). Introduction to Variance Estimation, chapter 2. Springer.
    .. [2] Chamandy, N., Muralidharan, O., Najmi, A. and Naidu, S. (2012). Estimating uncertainty
       for massive data streams. Google technical report.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> result = fb.bootstrap(np.arange(1_000_001), scheme=fb.Buckets(), random_state=0)
    >>> result.estimate, round(result.standard_error, -1)
    (500000.0, 290.0)
    """

    def __init__(self, n_buckets: int = 16384) -> None:
        self.n_buckets = check_integer(n_buckets, "n_buckets", minimum=2)
        if self.n_buckets > _MAX_BUCKETS:
            raise ValueError(f"n_buckets must be at most {_MAX_BUCKETS:,}, got {n_buckets}.")

    def _compute_hashes(self, row_indices: range, groups: Data, key: int) -> Array:
        """Return the hash of each row's group or, without `groups`, of its index."""
        if columns := split_label_columns(groups, "groups", len(row_indices)):
            check_row_alignment(
                [("the data", row_indices), *(("groups", column) for column in columns)]
            )
        return hash_units(row_indices, list(map(_validate_groups, columns)), key)

    def _make_units(self, n: int, groups: Data, strata: Data, key: int) -> Units:
        buckets = np.empty(n, np.int32)
        _assign_buckets(self._compute_hashes(range(n), groups, key), self.n_buckets, buckets)
        bucket_fields = self.n_buckets, self._has_row_units(groups)
        if strata is not None and (unhashed := Units.from_labels(n, groups, strata)).is_stratified:
            stratum = unhashed.stratum_of_row
            bucketed = Units.from_labels(n, encode_columns([stratum, buckets], "strata"), stratum)
            return BucketUnits(
                n, bucketed.stratum_offsets, bucketed.rows, bucketed.group_offsets, *bucket_fields
            )
        rows, offsets = sort_by_code(buckets)
        is_used = np.diff(offsets) > 0
        units = BucketUnits(
            n, np.array([0, is_used.sum()]), rows, np.unique(offsets), *bucket_fields
        )
        if is_used.all():  # Optimization: prefill the cached property.
            vars(units)["unit_of_row"] = buckets
        return units

    def _has_row_units(self, groups: Data) -> bool:
        return groups is None

    def _make_sampler(self, units: Units) -> Sampler:
        return Multinomial()._make_sampler(units)


def hash_units(row_indices: range, groups: Sequence[Data], key: int) -> Array:
    """Return the hash of each row's validated labels in `groups`, or else of its index."""
    key = int(derive_keys(key, range(BUCKETS, BUCKETS + 1))[0])
    return hash_labels(groups, len(row_indices), key) if groups else derive_keys(key, row_indices)


def _validate_groups(column: Data) -> Data:
    """Return a column of group labels for hashing. As an optimization, numbers are not encoded."""
    column = as_container(column, "groups")
    if has_numeric_dtype(column) or (
        hasattr(type(column), "chunks") and pa.types.is_integer(column.type)
    ):
        check_no_missing_groups(find_missing_rows(column, "groups"))
        return column
    labels = read_labels(column, "groups")
    check_no_missing_groups(labels.codes < 0)
    return labels


def check_no_missing_groups(missing_mask: Array) -> None:
    if missing_mask.any():
        raise ValueError(
            "groups has missing labels (null or blank). Give those rows a label, or drop them."
        )


class PrehashedBuckets(Buckets):
    """Buckets for data whose only `groups` column already holds the hashes.

    `has_row_units` is whether those are hashes of row indices rather than of group labels.
    """

    def __init__(self, n_buckets: int, has_row_units: bool) -> None:
        self.n_buckets, self.has_row_units = n_buckets, has_row_units

    def _has_row_units(self, groups: Data) -> bool:
        return self.has_row_units

    def _compute_hashes(self, row_indices: range, groups: Data, key: int) -> Array:
        return np.asarray(groups[0])


class BucketAggregator:
    """Encodes the (code, bucket) pairs that occur in a set of rows, and sums values by pair."""

    def __init__(self, codes: Array, hashes: Array, n_buckets: int) -> None:
        code_count = int(codes.max()) + 1
        self._pair_count = code_count * n_buckets
        #: The integer code of each row's pair. Some codes may be unused.
        self.pair_codes = np.empty(len(codes), np.int32)
        if self._pair_count <= min(2 * len(codes), MAX_ROW_COUNT):
            _assign_pair_codes(codes, hashes, n_buckets, self.pair_codes)
        else:
            _assign_buckets(hashes, n_buckets, self.pair_codes)
            self.pair_codes, first_rows = factorize_rows([codes, self.pair_codes])
            self._pair_count = len(first_rows)
        summaries = np.tile(np.array([2**64 - 1, 0], np.uint64), (self._pair_count, 1))
        _summarize_pairs(self.pair_codes, hashes, summaries)
        self._used_pairs = np.flatnonzero(summaries[:, 1])
        #: For each used pair, the row with the minimum hash, and the row count.
        self.min_hash_rows = (summaries[self._used_pairs, 0] & _ROW_INDEX_MASK).astype(np.intp)
        self.row_counts = summaries[self._used_pairs, 1].astype(np.int64)

    def sum_values(self, values: Array) -> Array:
        """Sum `values`, of shape (rows,), within each used pair."""
        sums = np.zeros(self._pair_count)
        scatter_add(self.pair_codes, values[:, None], sums[:, None])
        return sums[self._used_pairs]

    def sum_by_class(self, classes: Array, values: Array, class_count: int) -> Array:
        """Sum `values` by class and used pair, to shape (class_count, pairs)."""
        pairs = self._used_pairs.searchsorted(self.pair_codes)
        flat_indices = classes * np.int64(len(self._used_pairs)) + pairs
        return np.bincount(flat_indices, values, class_count * len(self._used_pairs)).reshape(
            class_count, -1
        )


@inline_kernel
def _compute_bucket(row_hash: Scalar, n_buckets: Scalar) -> Scalar:
    """Return the bucket from the low 32 bits of `row_hash`. The high bits order a bucket's rows."""
    return np.int64(((row_hash & np.uint64(0xFFFFFFFF)) * np.uint64(n_buckets)) >> np.uint64(32))


@kernel
def _assign_buckets(hashes: Array, n_buckets: int, out: Array) -> None:
    """Write the bucket of `hashes[i]` to `out[i]`."""
    for i in range(len(hashes)):
        out[i] = _compute_bucket(hashes[i], n_buckets)


@kernel
def _assign_pair_codes(codes: Array, hashes: Array, n_buckets: int, out: Array) -> None:
    """Write the code of the pair (`codes[i]`, bucket of `hashes[i]`) to `out[i]`."""
    for i in range(len(hashes)):
        out[i] = codes[i] * n_buckets + _compute_bucket(hashes[i], n_buckets)


@kernel
def _summarize_pairs(pairs: Array, hashes: Array, out: Array) -> None:
    """Accumulate each pair's minimum hash in `out[pair, 0]`, and its row count in `out[pair, 1]`.

    `pairs` and `hashes` have shape (rows,). The row index replaces the low bits of each hash, so
    the minimum also identifies its row.
    """
    for i in range(len(pairs)):
        pair = np.uint32(pairs[i])
        out[pair, 0] = min(out[pair, 0], (hashes[i] & ~_ROW_INDEX_MASK) | np.uint64(i))
        out[pair, 1] += np.uint64(1)
