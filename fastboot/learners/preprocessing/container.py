"""The container in which scikit-learn passes the transformed rows to the final step."""

from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from scipy import sparse

from fastboot._types import Array, Data
from fastboot.arrays.jit import kernel
from fastboot.inputs.containers import get_frame_columns, is_sparse
from fastboot.learners.protocol import UnsupportedError


class ContainerFormat(NamedTuple):
    """The type, dtype and memory order of an array, a sparse matrix or a data frame."""

    container_type: Any
    #: The dtype of the entries or, for a data frame, a dict of dtypes by column name.
    dtype: Any
    order: str = "C"

    @classmethod
    def from_example(cls, example: Data) -> ContainerFormat:
        if is_sparse(example):
            return cls(type(example), example.dtype)
        if (columns := get_frame_columns(example)) is None:
            if example.dtype.kind not in "biufO":
                raise UnsupportedError("the input of the final step has text columns")
            return cls(np.ndarray, example.dtype, "C" if example.flags.c_contiguous else "F")
        frame_dtypes = nw.from_native(example).schema.dtypes()
        if not all(dtype.is_numeric() or dtype == nw.Boolean for dtype in frame_dtypes):
            raise UnsupportedError("the input of the final step has text or categorical columns")
        dtypes = {name: np.asarray(column).dtype for name, column in columns.items()}
        return cls(type(example), dtypes, "F")

    def convert_matrix(self, values: Array, retained_mask: Array) -> Data:
        """Return `values`, which has only the columns in `retained_mask`, in this format."""
        if self.container_type is np.ndarray:
            return np.asarray(values, self.dtype, self.order)  # type: ignore[call-overload]
        if isinstance(self.dtype, dict):
            pairs = zip(self.dtype, retained_mask, strict=True)
            names = [name for name, is_retained in pairs if is_retained]
            columns = zip(names, values.T, strict=True)
            return self.container_type(
                {name: column.astype(self.dtype[name]) for name, column in columns}
            )
        capacity = values.size + 1  # Pages that are never written use no physical memory.
        data = np.empty(capacity)
        indices = np.empty(capacity, np.int32)
        indptr = np.zeros(len(values) + 1, np.int32)
        _compress_rows(np.ascontiguousarray(values), data, indices, indptr)
        entry_count = indptr[-1]
        csr_arrays = data[:entry_count].astype(self.dtype), indices[:entry_count].copy(), indptr
        return self.container_type(sparse.csr_array(csr_arrays, values.shape))


@kernel
def _compress_rows(values: Array, data: Array, indices: Array, indptr: Array) -> None:
    """Write the nonzero entries of `values` (rows, columns) to the CSR arrays.

    `data` and `indices` need `values.size + 1` entries, and `indptr` (rows + 1,) starts with 0.
    Optimization: SciPy's conversion from a dense matrix takes longer than all the preprocessing.
    """
    entry_count = np.uint64(0)
    for i in range(len(values)):
        for j in range(values.shape[1]):
            data[entry_count] = values[i, j]
            indices[entry_count] = j
            entry_count += np.uint64(values[i, j] != 0)
        indptr[i + 1] = entry_count
