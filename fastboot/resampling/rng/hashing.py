"""Seeded 64-bit hashes of labels, the same in every container and process."""

import contextlib
import datetime
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
lazy import pyarrow as pa

from fastboot._types import Array, Data, Scalar
from fastboot.arrays.jit import kernel
from fastboot.arrays.ragged import compute_offsets, compute_slices
from fastboot.inputs.containers import to_vector
from fastboot.inputs.labels import EncodedLabels, encode_values
from fastboot.resampling.rng.generator import generate_word

_MISSING_FINGERPRINT = np.uint64(0x7FF8_0000_0000_0001)


def hash_labels(columns: Sequence[Data], n: int, key: int) -> Array:
    """Return one hash for each of `n` rows, from its labels in `columns` and the seed `key`."""
    hashes = np.full(n, key, np.uint64)
    for column in columns:
        _absorb_column(column, hashes)
    return hashes


def _absorb_column(column: Data, hashes: Array) -> None:
    """Mix the labels of `column` into `hashes`, in place."""
    if not hasattr(type(column), "chunks"):
        combine_hashes(_compute_fingerprints(column), hashes)
        return
    for chunk, rows in zip(column.chunks, compute_slices(map(len, column.chunks)), strict=True):
        combine_hashes(_compute_arrow_fingerprints(chunk), hashes[rows])


def _compute_fingerprints(column: Data) -> Array:
    """Return a uint64 fingerprint per label. Equal labels, such as 1 and 1.0, get the same one."""
    if not has_numeric_dtype(column):
        codes, labels = (
            column if isinstance(column, EncodedLabels) else encode_values(column, "labels")
        )
        if labels.dtype.kind in "OUST":
            return _compute_object_fingerprints(labels)[codes]
        return _compute_numeric_fingerprints(labels)[codes]
    values = to_vector(column, "labels")
    return (
        _compute_object_fingerprints(values)
        if values.dtype == object
        else _compute_numeric_fingerprints(values)
    )


def has_numeric_dtype(column: Data) -> bool:
    """Return whether a NumPy or pandas `column` holds numbers or times, which need no encoding."""
    return getattr(getattr(column, "dtype", None), "kind", "") in tuple("biufmM")


def _compute_numeric_fingerprints(values: Array) -> Array:
    """Return the bits of numbers or times. Integer-valued floats get the bits of the integer."""
    if values.dtype.kind in "mM":
        return _count_nanoseconds(values)
    if values.dtype.kind != "f":
        return np.ascontiguousarray(values, np.int64).view(np.uint64)
    values = values.astype(np.float64, copy=False)
    is_integer = (values == np.rint(values)) & (np.abs(values) < 2.0**63)
    as_integers = np.where(is_integer, values, 0).astype(np.int64).view(np.uint64)
    bits = np.where(is_integer, as_integers, values.view(np.uint64))
    return np.where(np.isnan(values), _MISSING_FINGERPRINT, bits)


def _count_nanoseconds(times: Array) -> Array:
    """Return nanoseconds modulo 2**64, since `datetime64[ns]` overflows after the year 2262."""
    if np.datetime_data(times.dtype)[0] in ("Y", "M"):  # These units have no fixed length.
        times = times.astype(f"{times.dtype.kind}8[D]")
    factor = np.array(1, times.dtype.str.replace("M8", "m8")) // np.timedelta64(1, "ns")
    return np.where(
        np.isnat(times), _MISSING_FINGERPRINT, times.astype(np.uint64) * np.uint64(factor)
    )


def _compute_object_fingerprints(labels: Array) -> Array:
    """Return the bits of `labels` that are 64-bit integers, and a hash of the others' text."""
    items = [item if type(item) is str else _canonicalize_label(item) for item in labels.tolist()]
    texts = [item if isinstance(item, bytes) else str(item).encode() for item in items]
    offsets = compute_offsets(np.fromiter(map(len, texts), np.int64, len(texts)))
    fingerprints = np.empty(len(texts), np.uint64)
    _hash_byte_strings(np.frombuffer(b"".join(texts), np.uint8), offsets, fingerprints)
    for k, item in enumerate(items):
        if isinstance(item, int | np.integer) and -(2**63) <= item < 2**64:
            fingerprints[k] = int(item) % 2**64
    return fingerprints


def _canonicalize_label(label: Any) -> Any:
    """Return one integer or text for all representations of a decimal, a float or a time."""
    if isinstance(label, Decimal) and label.is_finite():
        return int(label) if label == int(label) else f"{label:f}".rstrip("0")
    if isinstance(label, float | np.datetime64 | np.timedelta64):
        return int(_compute_numeric_fingerprints(np.array([label]))[0])
    if not isinstance(label, datetime.date | datetime.timedelta) or label != label:
        return label
    if hasattr(label, "to_numpy"):  # pandas. The standard library's types lack nanoseconds.
        return _canonicalize_label(label.to_numpy())
    if isinstance(label, datetime.timedelta):
        return _canonicalize_label(np.timedelta64(label))
    if isinstance(label, datetime.datetime) and (offset := label.utcoffset()) is not None:
        return _canonicalize_label(
            np.datetime64(label.replace(tzinfo=None)) - np.timedelta64(offset)
        )
    return _canonicalize_label(np.datetime64(label))


def _compute_arrow_fingerprints(chunk: Any) -> Array:
    """Fingerprint an Arrow array from its buffers, because creating Python strings is slow."""
    if chunk.null_count:
        fingerprints = np.full(len(chunk), _MISSING_FINGERPRINT)
        if chunk.null_count < len(chunk):
            fingerprints[np.asarray(chunk.is_valid())] = _compute_arrow_fingerprints(
                chunk.drop_null()
            )
        return fingerprints
    if pa.types.is_dictionary(chunk.type):
        return _compute_arrow_fingerprints(chunk.dictionary)[np.asarray(chunk.indices)]
    if isinstance(chunk.type, pa.BaseExtensionType):  # A pandas period or interval.
        return _compute_fingerprints(chunk.to_pandas())
    if pa.types.is_decimal(chunk.type):
        with contextlib.suppress(pa.ArrowInvalid):  # Optimization: most are integer ids.
            chunk = chunk.cast(pa.int64())
    if "string" not in str(chunk.type) and "binary" not in str(chunk.type):
        return _compute_fingerprints(np.asarray(chunk))
    fingerprints = np.empty(len(chunk), np.uint64)
    _hash_byte_strings(*get_text_buffers(chunk), fingerprints)
    return fingerprints


def get_text_buffers(chunk: Any) -> tuple[Array, Array]:
    """Return the bytes of an Arrow array of text, and the int64 offsets of its values."""
    text = chunk.cast(pa.large_binary())
    _, offsets, text_bytes = text.buffers()
    offsets = np.frombuffer(offsets, np.int64, len(text) + 1, 8 * text.offset)
    return np.frombuffer(text_bytes or b"", np.uint8), offsets


@kernel
def _hash_byte_strings(text_bytes: Array, offsets: Array, out: Array) -> None:
    """Write the FNV-1a hash of `text_bytes[offsets[i]:offsets[i + 1]]` to `out[i]`.

    The hash is that of Fowler, Noll and Vo (1991).
    """
    for i in range(len(out)):
        digest: Scalar = np.uint64(0xCBF29CE484222325)
        for j in range(np.uint64(offsets[i]), np.uint64(offsets[i + 1])):
            digest = (digest ^ np.uint64(text_bytes[j])) * np.uint64(0x100000001B3)
        out[i] = digest


@kernel
def combine_hashes(fingerprints: Array, hashes: Array) -> None:
    """Mix `fingerprints[i]` into `hashes[i]`, in place. Both are uint64 vectors."""
    for i in range(len(hashes)):
        hashes[i] = generate_word(hashes[i], fingerprints[i])
