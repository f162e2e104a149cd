"""A checksum of the rows of one pass, which detects a source that differs between passes."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastboot._types import Array
from fastboot.arrays.jit import kernel
from fastboot.resampling.rng.hashing import combine_hashes, hash_labels
from fastboot.streaming.chunks import Chunk

#: Relative to the sum of absolute values. A source that sums floats in parallel varies by a few
#: machine epsilons (2.2e-16) between passes, and a projection by at most _BLOCK_SIZE of them.
_RELATIVE_TOLERANCE = 1e-13
_BLOCK_SIZE = 128
#: Larger values are skipped, like NaN and infinity, so that no sum overflows.
_MAX_MAGNITUDE = 1e290


class FingerprintScope(Enum):
    """The properties of the rows that a fingerprint depends on."""

    ROW_COUNT = auto()
    #: The labels and values of the rows, in any order.
    CONTENT = auto()
    #: Also each row's bucket, which follows from its group or else from its index.
    BUCKETS = auto()


class Fingerprint(NamedTuple):
    """Each field is a sum over the rows, so it is independent of the chunk boundaries.

    Floats are compared by a random projection (Freivalds 1977), which tolerates rounding errors.
    """

    scope: FingerprintScope
    row_count: int
    #: The sum of the rows' hashes, modulo 2**64. It covers all but the float columns.
    checksum: int
    #: Shape (columns, 2). For a float column, the sum of its values times coefficients in [-1, 1)
    #: from those hashes, and the sum of its absolute values.
    projections: Array


def compute_fingerprint(chunk: Chunk, scope: FingerprintScope) -> Fingerprint:
    projections = np.zeros((chunk.inputs.num_columns, 2))
    if scope is FingerprintScope.ROW_COUNT:
        return Fingerprint(scope, chunk.n, 0, projections)
    # Multiplication by an odd number modulo 2**64 is a bijection, and faster than a further hash.
    factors = hash_labels([chunk.pattern_hashes], len(chunk.pattern_hashes), 0) | np.uint64(1)
    unit_hashes = (
        chunk.unit_hashes if scope is FingerprintScope.BUCKETS else np.ones(chunk.n, np.uint64)
    )
    hashes = unit_hashes * (factors if len(factors) == 1 else factors.take(chunk.pattern_codes))
    float_columns = {}
    for index, name in enumerate(chunk.inputs.column_names):
        if pa.types.is_floating(chunk.inputs[name].type):
            float_columns[index] = np.asarray(chunk.inputs[name], np.float64)
        else:
            combine_hashes(chunk.hash_column(name), hashes)
    for index, values in float_columns.items():
        block_sums = np.empty((2, -(-chunk.n // _BLOCK_SIZE)))
        _project_blocks(values, hashes, block_sums)
        projections[index] = block_sums.sum(axis=1)  # NumPy sums pairwise.
    return Fingerprint(scope, chunk.n, int(hashes.sum()), projections)


def merge_fingerprints(fingerprints: Sequence[Fingerprint]) -> Fingerprint:
    scopes, row_counts, checksums, projections = zip(*fingerprints, strict=True)
    checksum = sum(checksums) % 2**64
    return Fingerprint(scopes[0], sum(row_counts), checksum, np.sum(projections, axis=0))


def check_fingerprint(expected: Fingerprint, actual: Fingerprint, has_groups: bool) -> None:
    """Raise ValueError unless two consecutive passes read the same rows."""
    check_row_count(expected.row_count, actual.row_count)
    if expected.scope is not actual.scope:
        return
    differences = np.abs(expected.projections[:, 0] - actual.projections[:, 0])
    tolerances = _RELATIVE_TOLERANCE * expected.projections[:, 1]
    if expected.checksum == actual.checksum and (differences <= tolerances).all():
        return
    if has_groups or actual.scope is not FingerprintScope.BUCKETS:
        raise make_mismatch_error("different values")
    raise ValueError(
        "data returned different rows, or a different row order, in two passes. A quantile needs "
        "several passes, and group_by, unique and joins do not preserve the row order. Collect "
        "the table, sort it by a unique key, or pass groups, the name of an id column."
    )


def check_row_count(expected: int, actual: int) -> None:
    if expected != actual:
        raise make_mismatch_error(f"{expected:,} rows and then {actual:,} rows")


def make_mismatch_error(difference: str) -> ValueError:
    return ValueError(
        f"data returned {difference} in two passes: a file was modified during the scan, or the "
        "query is not deterministic. Collect the table, or write it to files and scan those."
    )


@kernel
def _project_blocks(values: Array, hashes: Array, out: Array) -> None:
    """Project `values` (rows,) onto coefficients in [-1, 1) derived from `hashes` (rows,).

    For each block of `_BLOCK_SIZE` rows, `out` (2, blocks) receives the projection and the sum of
    absolute values.
    """
    for block in range(out.shape[1]):
        rows = slice(block * _BLOCK_SIZE, (block + 1) * _BLOCK_SIZE)
        block_values, block_hashes = values[rows], hashes[rows]
        projection = magnitude = 0.0
        for i in range(len(block_values)):
            if abs(block_values[i]) < _MAX_MAGNITUDE:
                projection += block_values[i] * (np.int64(block_hashes[i]) * 2.0**-63)
                magnitude += abs(block_values[i])
        out[0, block], out[1, block] = projection, magnitude
