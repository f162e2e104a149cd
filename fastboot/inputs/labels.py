"""Validation of labels of any type, and their encoding as integers in order of appearance."""

import string
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
lazy import pyarrow as pa

from fastboot._types import Array, Data
from fastboot.arrays.grouping import factorize_rows
from fastboot.inputs.cells import MissingLabelError
from fastboot.inputs.containers import (
    as_container,
    describe_column,
    find_missing_rows,
    is_column,
    is_sparse,
    list_frame_columns,
    to_array,
    to_vector,
)
from fastboot.inputs.options import emit_warning


class EncodedLabels(NamedTuple):
    """A column of labels: row i holds `values[codes[i]]`."""

    codes: Array
    values: Array


def encode_values(data: Data, name: str) -> EncodedLabels:
    """Factorize the column `data` without validation. Missing values get codes too."""
    data = as_container(data, name)
    if hasattr(data, "factorize"):  # pandas already has codes for categoricals and Arrow strings.
        codes, values = data.factorize(use_na_sentinel=False)
        if values.dtype.kind in "iu" and getattr(values, "hasnans", False):
            values = values.astype(object)  # NumPy would convert nullable integers to floats.
        return EncodedLabels(codes.astype(np.int32), np.asarray(values))
    if hasattr(type(data), "gather") and hasattr(type(data), "hash") and not data.dtype.is_object():
        codes, first_rows = factorize_rows([data.hash().to_numpy()])  # polars.
        values = _to_label_array(data.gather(first_rows), data.dtype, data.has_nulls())
        return EncodedLabels(codes, values)
    if hasattr(type(data), "dictionary_encode"):  # Arrow.
        decoded = _decode_dictionary(data)
        if hasattr(decoded.type, "extension_name"):  # Normalization leaves only pandas' types.
            return encode_values(decoded.to_pandas(), name)
        if not str(decoded.type).startswith(("float", "double", "half", "null")):
            encoded = decoded.dictionary_encode(null_encoding="encode")
            values = _to_label_array(encoded.dictionary, decoded.type, decoded.null_count > 0)
            return EncodedLabels(np.array(encoded.indices, np.int32), values)
    array = to_vector(data, name)
    if array.dtype.kind in "OT":
        items = array.tolist()
        code_by_label = {label: code for code, label in enumerate(dict.fromkeys(items))}
        codes = np.fromiter(map(code_by_label.__getitem__, items), np.int32, len(items))
        return EncodedLabels(codes, np.fromiter(code_by_label, object, len(code_by_label)))
    codes, first_rows = factorize_rows([array])
    return EncodedLabels(codes, array[first_rows])


def _decode_dictionary(column: Data) -> Data:
    """Return an Arrow column as one array. Each chunk may have a dictionary of its own."""
    if hasattr(column, "chunks"):
        if hasattr(column.type, "ordered"):
            column = pa.chunked_array(
                map(_decode_dictionary, column.chunks), column.type.value_type
            )
        return column.combine_chunks()
    return column.dictionary_decode() if hasattr(column.type, "ordered") else column


def _to_label_array(distinct_values: Data, dtype: Any, has_nulls: bool) -> Array:
    """Convert the polars or Arrow column `distinct_values` to a NumPy array without loss.

    Integers with nulls, dates and timestamps become Python objects, because NumPy would round the
    integers to floats and drop the time zones.
    """
    dtype_name = str(dtype).lower()
    if not dtype_name.startswith(("date", "timestamp")) and not (has_nulls and "int" in dtype_name):
        return to_vector(distinct_values, "labels")
    if "time_unit='ns'" in dtype_name and (distinct_values.dt.nanosecond() % 1000 != 0).any():
        return distinct_values.to_numpy()  # polars' `to_list` would truncate them to microseconds.
    items = (
        distinct_values.to_pylist()
        if hasattr(distinct_values, "to_pylist")
        else distinct_values.to_list()
    )
    return np.fromiter(items, object, len(items))


def read_labels(data: Data, name: str) -> EncodedLabels:
    """Encode and validate one column of labels. Missing and blank labels get the code -1."""
    codes, values = encode_values(data, name)
    missing = validate_labels(values, describe_column(data, name))
    if not missing.any():
        return EncodedLabels(codes, values)
    new_codes = np.where(missing, -1, np.cumsum(~missing) - 1).astype(np.int32)
    return EncodedLabels(new_codes[codes], values[~missing])


def is_text_column(data: Data, name: str) -> bool:
    """Return whether `data` is one column of hashable objects, as text labels are."""
    if is_sparse(data) or getattr(getattr(data, "dtype", None), "kind", "O") not in "OUT":
        return False
    first_row = to_array(data[:1], name)
    is_object = first_row.dtype.kind in "OUT" and first_row.size == 1
    return is_object and isinstance(first_row.item(), Hashable)


def validate_labels(labels: Array | Iterable[Any], name: str) -> Array:
    """Check the spelling of distinct labels, and return a mask of those that are missing or blank.

    Two labels that differ only by surrounding whitespace or by Unicode composition look the same,
    and are an error. Two that differ only by case, character width or a final period get a
    warning, since identifiers can be case-sensitive.
    """
    values = labels if isinstance(labels, np.ndarray) else np.fromiter(labels, object)
    if values.dtype.kind not in "OUT":
        return find_missing_rows(values, name)
    items = values.tolist()
    texts = [item for item in items if isinstance(item, str)]
    is_all_text = len(texts) == len(items)
    missing = np.zeros(len(items), bool) if is_all_text else find_missing_rows(values, name)
    # For speed: skip normalizing and hashing each of many ids.
    if _has_only_plain_identifiers(texts):
        return missing
    normalized = set(_normalize_spellings(texts))
    if len(normalized) < len(texts):
        _check_spellings([text for text in texts if text.strip()], name)
    if "" in normalized:
        missing |= [isinstance(item, str) and not item.strip() for item in items]
    return missing


def _has_only_plain_identifiers(texts: list[str]) -> bool:
    """Return whether `texts` are ASCII with no blank, padding, final period or case variant."""
    joined = "\n".join(texts) + "\n"
    if not joined.isascii() or ".\n" in joined or not all(texts):
        return False
    if list(map(str.strip, texts)) != texts:
        return False
    has_both_cases = any(
        letter in joined and letter.upper() in joined for letter in string.ascii_lowercase
    )
    return not has_both_cases or len(set(map(str.lower, texts))) == len(texts)


def _normalize_spellings(texts: list[str]) -> Iterable[str]:
    """Normalize the Unicode form, surrounding whitespace, final periods and case of `texts`."""
    return [unicodedata.normalize("NFKC", text).strip().rstrip(".").casefold() for text in texts]


def _check_spellings(texts: list[str], name: str) -> None:
    """Raise an error or warn for two `texts` that look alike, as `validate_labels` describes."""
    if pair := _find_collision(texts, map(str.strip, texts)):
        raise ValueError(
            f"{name} has the labels {pair[0]!r} and {pair[1]!r}, which differ only by surrounding "
            "whitespace. Strip the labels, or rename one if they are distinct."
        )
    composed_texts = (unicodedata.normalize("NFC", text).strip() for text in texts)
    if pair := _find_collision(texts, composed_texts):
        raise ValueError(
            f"{name} has the labels {pair[0]!a} and {pair[1]!a}, which are two Unicode forms of "
            "one text. Normalize the labels to NFC."
        )
    if pair := _find_collision(texts, _normalize_spellings(texts)):
        emit_warning(
            f"{name} has the labels {pair[0]!r} and {pair[1]!r}, which differ only by case, "
            "character width or a final period. They are treated as distinct labels."
        )


def _find_collision(texts: list[str], keys: Iterable[str]) -> tuple[str, str] | None:
    """Return the first two different `texts` that have the same key."""
    first_text: dict[str, str] = {}
    for text, key in zip(texts, keys, strict=True):
        if first_text.setdefault(key, text) != text:
            return first_text[key], text
    return None


def split_label_columns(data: Data, name: str, n: int) -> list[Data]:
    """Return the columns of the label argument `data`, or [] if it is None.

    A nested list or tuple of length `n`, the row count, is read as rows, except that a tuple of
    arrays or lists is always read as columns.
    """
    if data is None:
        return []
    data = as_container(data, name)
    if columns := list_frame_columns(data, name):
        return columns
    if isinstance(data, np.ndarray) and data.dtype.names:
        return [data[field] for field in data.dtype.names]
    if isinstance(data, list | tuple):
        if len(data) == 0 or not is_column(data[0]):
            return [data]
        is_tuple_of_columns = isinstance(data, tuple) and type(data[0]) is not tuple
        if len(data) != n or is_tuple_of_columns:
            return list(data)
        return list(np.array(data, dtype=object).T)
    return list(to_array(data, name).T) if getattr(data, "ndim", 1) == 2 else [data]


def list_named_columns(n: int, **labels: Data) -> list[tuple[str, Data]]:
    """Return (argument name, column) for each column of `labels`, for `check_row_alignment`."""
    return [
        (name, column) for name in labels for column in split_label_columns(labels[name], name, n)
    ]


def encode_columns(columns: Sequence[Data], name: str) -> Array:
    """Return a code for each row's combination of labels in `columns`. None may be missing."""
    codes = [read_labels(column, name).codes for column in columns]
    for column, column_codes in zip(columns, codes, strict=True):
        check_no_missing_labels(column_codes, describe_column(column, name))
    return codes[0] if len(codes) == 1 else factorize_rows(codes)[0]


def check_no_missing_labels(codes: Array, name: str) -> None:
    """Raise an error that names the first row whose code from `read_labels` is missing."""
    if codes.min(initial=0) < 0:
        raise MissingLabelError(
            f"{name} has missing labels (null or blank), first",
            int(codes.argmin()),
            "Give those rows a label, or drop them.",
        )
