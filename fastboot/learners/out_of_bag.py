"""Per-row means over the models for which the row is out of bag."""

import numpy as np

from fastboot._types import Array
from fastboot.arrays.grouping import scatter_add, to_writable_floats


class OutOfBagMeans:
    """Running sums of predictions or losses. Memory does not depend on the model count."""

    def __init__(self, n: int, value_count: int) -> None:
        self.counts = np.zeros(n, np.int64)
        self._sums = np.zeros((n, value_count))

    def add_rows(self, rows: Array, values: Array) -> None:
        """Add `values[i]` to the sums of row `rows[i]`. Indices in `rows` may repeat."""
        scatter_add(rows, to_writable_floats(values), self._sums)
        self.counts += np.bincount(rows, minlength=len(self.counts))

    def compute_means(self) -> Array:
        """Return the means, with NaN for the rows that were never out of bag."""
        with np.errstate(invalid="ignore"):
            return self._sums / self.counts[:, None]
