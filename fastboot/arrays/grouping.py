"""Factorization of rows into integer codes, and sorting, counting and summing by code."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fastboot._types import Array
from fastboot.arrays.jit import inline_kernel, kernel
from fastboot.arrays.ragged import compute_offsets


def factorize_rows(columns: Iterable[Array], limit: int | None = None) -> tuple[Array, Array]:
    """Encode the distinct rows of `columns` as integers, in order of first appearance.

    Return the code of each row, and the index of the first row with each code. Both arrays are
    empty if there are more than `limit` distinct rows.
    """
    codes = first_rows = np.empty(0, np.int32)
    for column in columns:
        words = _to_uint32_words(column)
        n = len(words)
        max_code_count = n if limit is None else min(limit, n)
        previous_codes = codes if len(codes) else np.zeros(n, np.int32)
        codes = np.empty(n, np.int32)
        first_rows = np.empty(max_code_count, np.int32)
        slots = np.zeros(2 << max_code_count.bit_length(), np.int32)
        code_count = _assign_codes(previous_codes, words, slots, codes, first_rows)
        if code_count > max_code_count:
            return codes[:0], first_rows[:0]
        first_rows = first_rows[:code_count]
    return codes, first_rows


def _to_uint32_words(column: Array) -> Array:
    """Return `column` as a 2-D uint32 array whose rows are equal iff those of `column` are."""
    if column.dtype.kind == "f":
        column = np.add(column, 0.0, dtype=np.float64)  # Adding zero turns -0.0 into 0.0.
    elif column.dtype.kind == "S":
        column = column.astype(f"S{4 * -(-column.itemsize // 4)}")
    elif column.itemsize < 4:
        column = column.astype(np.int32)
    rows: Any = column.reshape(len(column), int(np.prod(column.shape[1:])))
    return np.ascontiguousarray(rows).view(np.uint32)


@kernel
def _assign_codes(
    previous_codes: Array, words: Array, slots: Array, codes: Array, first_rows: Array
) -> int:
    """Encode the distinct pairs (previous_codes[i], words[i]), and return the number of codes.

    `previous_codes` has shape (n,) and `words` shape (n, word_count). `slots` is a zeroed hash
    table with linear probing, whose length is a power of two above `len(first_rows)`. An occupied
    slot holds a code plus one. The outputs are `codes`, of shape (n,), and `first_rows`, the first
    row of each code. If `first_rows` is too short, the kernel stops and returns `len(first_rows) +
    1`.
    """
    slot_mask = np.uint64(len(slots) - 1)
    code_count = 0
    for i in range(len(codes)):
        row_hash = np.uint64(previous_codes[i]) << np.uint64(32)
        for j in range(words.shape[1]):
            row_hash = (row_hash ^ np.uint64(words[i, j])) * np.uint64(0x9E3779B97F4A7C15)
            row_hash ^= row_hash >> np.uint64(32)
        slot = row_hash & slot_mask
        while slots[slot]:
            stored_row = np.uint32(first_rows[np.uint32(slots[slot] - 1)])
            is_equal = previous_codes[stored_row] == previous_codes[i]
            for j in range(words.shape[1]):
                is_equal &= words[stored_row, j] == words[i, j]
            if is_equal:
                break
            slot = (slot + np.uint64(1)) & slot_mask
        if not slots[slot]:
            if code_count == len(first_rows):
                return code_count + 1
            first_rows[code_count] = i
            code_count += 1
            slots[slot] = code_count
        codes[i] = slots[slot] - 1
    return code_count


def sort_by_code(codes: Array) -> tuple[Array, Array]:
    """Return the row indices in stable order of `codes`, and the offsets of each code's rows."""
    offsets = compute_offsets(np.bincount(codes))
    rows = np.empty(len(codes), np.int32)
    _scatter_rows(codes, offsets.copy(), rows)
    return rows, offsets


@kernel
def _scatter_rows(codes: Array, cursors: Array, rows: Array) -> None:
    """Write each index i to `rows[cursors[codes[i]]]`: the last pass of a counting sort.

    `codes` and `rows` have shape (n,). `cursors[code]` is the next free index for that code. It
    starts at the code's offset, and is advanced in place.
    """
    for i in range(len(codes)):
        rows[cursors[codes[i]]] = i
        cursors[codes[i]] += 1


def to_writable_floats(values: Array) -> Array:
    """Return `values` as a writable, C-contiguous float64 array, copied only if necessary.

    The summation kernels are then compiled for this array type only.
    """
    return np.array(values, np.float64, order="C", copy=None if values.flags.writeable else True)


@kernel
def scatter_add(indices: Array, values: Array, out: Array) -> None:
    """Add `values[i]` to `out[indices[i]]` for each i, in order.

    `indices` has shape (n,) and is within [0, len(out)). `values` has shape (n, column_count), and
    `out` has the same number of columns.
    """
    if values.shape[1] == 1:  # For speed, a run of equal indices is summed in a register.
        run_total = 0.0
        for i in range(len(indices)):
            run_total += values[i, 0]
            if i + 1 == len(indices) or indices[i + 1] != indices[i]:
                out[np.uint32(indices[i]), 0] += run_total
                run_total = 0.0
        return
    for i in range(len(indices)):
        for k in range(values.shape[1]):
            out[np.uint32(indices[i]), k] += values[i, k]


@inline_kernel
def accumulate_counts(indices: Array, counts: Array) -> None:
    """Increment `counts[index]` for each of the 1-D `indices`, which are in [0, len(counts))."""
    for i in range(len(indices)):
        counts[np.uint32(indices[i])] += 1  # An unsigned index skips the wraparound check.


@kernel
def count_tile_indices(indices: Array, offsets: Array, out: Array) -> None:
    """Overwrite `out[b]` with the bincount of `indices[offsets[b]:offsets[b + 1]]`.

    `out` has shape (resample_count, n) and `offsets` shape (resample_count + 1,). All `indices` are
    in [0, n).
    """
    for b in range(len(out)):
        out[b].fill(0)
        accumulate_counts(indices[offsets[b] : offsets[b + 1]], out[b])
