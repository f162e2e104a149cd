"""Blank labels and whitespace variants in a scan, without a Python string for each label.

The representative rows include all segment and class labels, so in-memory validation covers those.
Group labels can be too numerous to store. A pass stores only the untrimmed ones (those with
surrounding whitespace), which most tables lack, and a further pass searches for their variants.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastboot._types import Array
from fastboot.arrays.jit import kernel
from fastboot.inputs.labels import validate_labels
from fastboot.resampling.rng.hashing import get_text_buffers, hash_labels

#: The characters that `str.strip` removes. The last one in Unicode is U+3000.
_WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))
#: Shape (2, 256): masks of the first and of the last UTF-8 bytes of those characters.
_EDGE_BYTES = np.array(
    [np.isin(range(256), [char.encode()[index] for char in _WHITESPACE]) for index in (0, -1)]
)
#: Bounds the memory for a column to a few MB. Beyond it, the labels are a uniform sample.
_MAX_UNTRIMMED_COUNT = 2**16


def is_text(dtype: pa.DataType) -> bool:
    dtype = dtype.value_type if pa.types.is_dictionary(dtype) else dtype
    return bool(pa.types.is_string(dtype) or pa.types.is_large_string(dtype))


def normalize_blank_labels(column: pa.ChunkedArray) -> tuple[pa.ChunkedArray, pa.Array | None]:
    """Return `column` with nulls for blank labels, and its distinct untrimmed labels, if any."""
    if not is_text(column.type):
        return column, None
    candidates = np.concatenate([_find_candidates(array) for array in column.chunks])
    if not candidates.any():
        return column, None
    labels = column.filter(candidates).cast(pa.large_string())
    trimmed = pc.utf8_trim(labels, _WHITESPACE)
    is_blank = pc.equal(trimmed, "").fill_null(False)
    if pc.any(is_blank).as_py():
        candidates[candidates] = np.asarray(is_blank)
        column = column.take(pa.array(np.arange(len(column)), mask=candidates))
    is_untrimmed = pc.and_not(pc.not_equal(labels, trimmed), is_blank)
    return column, merge_untrimmed(labels.filter(is_untrimmed).chunks)


def _find_candidates(array: pa.Array) -> Array:
    """Return a mask that includes all rows whose text is empty or has surrounding whitespace."""
    if pa.types.is_dictionary(array.type):
        mask = pa.array(_find_candidates(array.dictionary)).take(array.indices)
        return np.asarray(mask.fill_null(False))
    mask = np.empty(len(array), bool)
    _mark_candidates(*get_text_buffers(array), _EDGE_BYTES, mask)
    return mask


def merge_untrimmed(parts: Sequence[pa.Array | None]) -> pa.Array | None:
    """Return the distinct labels of `parts`, or None if there are none.

    If there are too many, it samples those with the smallest hashes of the trimmed text, which
    keeps the variants of a label together.
    """
    present = [part for part in parts if part is not None]
    labels = pa.chunked_array(present, pa.large_string()).unique()
    if len(labels) > _MAX_UNTRIMMED_COUNT:
        hashes = hash_labels(
            [pa.chunked_array([pc.utf8_trim(labels, _WHITESPACE)])], len(labels), 0
        )
        labels = labels.take(np.argpartition(hashes, _MAX_UNTRIMMED_COUNT)[:_MAX_UNTRIMMED_COUNT])
    return labels if len(labels) else None


def check_variants(untrimmed: Mapping[str, pa.Array], table: pa.Table, first_row: int) -> tuple[()]:
    """Raise ValueError if `table` has another spelling of an `untrimmed` label of its column.

    It serves as `ScanPass.summarize`, so it accepts `first_row` and returns an empty summary.
    """
    for name, labels in untrimmed.items():
        column = table[name].cast(pa.large_string())
        trimmed_labels = pc.utf8_trim(labels, _WHITESPACE)
        matches = column.filter(pc.is_in(pc.utf8_trim(column, _WHITESPACE), trimmed_labels))
        variants = matches.filter(pc.invert(pc.is_in(matches, labels)))
        if len(variants) or len(trimmed_labels.unique()) < len(trimmed_labels):
            validate_labels(labels.to_pylist() + variants[:1].to_pylist(), "groups")
    return ()


@kernel
def _mark_candidates(utf8_bytes: Array, offsets: Array, edge_bytes: Array, out: Array) -> None:
    """Set `out` (rows,) to whether each string is empty, or starts or ends with a whitespace byte.

    String i is ``utf8_bytes[offsets[i]:offsets[i + 1]]``, and `edge_bytes` is `_EDGE_BYTES`.
    """
    for i in range(len(out)):
        start, stop = np.uint64(offsets[i]), np.uint64(offsets[i + 1])
        out[i] = start == stop or (
            edge_bytes[0, utf8_bytes[start]] | edge_bytes[1, utf8_bytes[stop - np.uint64(1)]]
        )
