"""The maps from variables to output columns that fitted steps apply in each resample."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastboot._types import Array


class ColumnMaps(NamedTuple):
    """The parameters of each column's map. All arrays have shape (resamples, columns).

    A column is ``(x - shift) / divisor * factor + offset``, where x is its variable, or `fill` if
    that is missing. The two forms of scaling are separate so that each rounds as in scikit-learn.
    """

    fill: Array
    shift: Array
    divisor: Array
    factor: Array
    offset: Array
    #: Whether the column exists in the resample's output.
    retained_mask: Array
    #: The fraction of the column's entries that a sparse matrix would store.
    density: Array
    #: For an ordinal column whose resample lacks a category, the output for each category index.
    #: Otherwise None.
    code_tables: Array

    @classmethod
    def make_identity(cls, resample_count: int, column_count: int) -> ColumnMaps:
        """Return maps that leave every variable unchanged."""
        shape = resample_count, column_count
        return cls(
            fill=np.full(shape, np.nan),
            shift=np.zeros(shape),
            divisor=np.ones(shape),
            factor=np.ones(shape),
            offset=np.zeros(shape),
            retained_mask=np.ones(shape, bool),
            density=np.ones(shape),
            code_tables=np.full(shape, None, object),
        )

    @classmethod
    def from_parts(cls, parts: Sequence[ColumnMaps]) -> ColumnMaps:
        """Concatenate `parts` along the columns."""
        return cls(*map(np.hstack, zip(*parts, strict=True)))

    def take_columns(self, indices: Sequence[int]) -> ColumnMaps:
        return ColumnMaps(*(array.take(indices, axis=1) for array in self))

    @property
    def slope(self) -> Array:
        """The derivative of each column with respect to its variable."""
        return self.factor / self.divisor

    @property
    def is_recoded(self) -> Array:
        """Whether each resample has a column that is not an affine function of its variable."""
        return np.count_nonzero(self.code_tables, axis=1) > 0

    def transform_values(self, values: Array) -> Array:
        """Map `values` of the variables to values of the columns."""
        return (values - self.shift) / self.divisor * self.factor + self.offset

    def invert_values(self, values: Array | float) -> Array:
        """Map `values` of the columns back to values of the variables."""
        return (values - self.offset) / self.factor * self.divisor + self.shift

    def with_standardization(self, center: Array | float, scale: Array | float) -> ColumnMaps:
        """Return these maps followed by ``(column - center) / scale``."""
        return self._replace(
            shift=self.invert_values(center),
            divisor=self.divisor / self.factor * scale,
            factor=np.ones_like(self.factor),
            offset=np.zeros_like(self.offset),
        )

    def with_rescaling(self, factor: Array, offset: Array) -> ColumnMaps:
        """Return these maps followed by ``column * factor + offset``."""
        return self._replace(factor=self.factor * factor, offset=self.offset * factor + offset)
