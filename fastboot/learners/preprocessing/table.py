"""X as variables: float64 columns that are the same in every resample, with NaN if missing."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastboot._types import Array, Data
from fastboot.inputs.containers import count_rows, get_frame_columns, is_missing, is_sparse
from fastboot.inputs.labels import encode_values
from fastboot.learners.protocol import UnsupportedError

#: For each text column's index, the numeric code of each label. Codes follow the labels' order.
Vocabularies = dict[int, dict[Any, float]]
#: The code of a label or category that does not occur in the training rows.
UNKNOWN_CODE = -1.0
_MAX_CELL_COUNT = 2**27


class Variable(NamedTuple):
    """The definition of one numeric column in terms of a column of X."""

    column_index: int
    #: Whether None in a text column is missing. By default scikit-learn treats it as a label.
    is_none_missing: bool = False
    #: For an encoded variable, the categories' codes. Its value is each row's index among them.
    categories: tuple[float, ...] | None = None
    #: For an indicator, the source value at which it is 1. NaN for a missing-value indicator.
    indicated_value: float | None = None
    #: Whether an earlier step has scaled the variable.
    is_scaled: bool = False
    #: Whether scikit-learn holds the variable in a sparse matrix.
    is_sparse: bool = False

    @property
    def source(self) -> Variable:
        """The column of X before any encoding or scaling."""
        return Variable(self.column_index, self.is_none_missing)

    @property
    def is_derived(self) -> bool:
        """Whether the variable is a category index or an indicator."""
        return self.categories is not None or self.indicated_value is not None


class VariableTable:
    """Reads variables from one X, and caches the arrays that are computed from them."""

    def __init__(self, X: Data, vocabularies: Vocabularies | None = None) -> None:
        """With `vocabularies=None`, `X` is the training data, which defines the vocabularies."""
        if is_sparse(X):
            raise UnsupportedError("X is sparse")
        columns = get_frame_columns(X)
        if columns is None and not (isinstance(X, np.ndarray) and X.ndim == 2):
            raise UnsupportedError("X is neither a data frame nor a two-dimensional array")
        self._columns = list(X.T if columns is None else columns.values())
        self.row_count = count_rows(X, "X")
        self.column_count = len(self._columns)
        self._is_training = vocabularies is None
        self.vocabularies: Vocabularies = vocabularies or {}
        self._cache: dict[Any, Any] = {}

    def is_text(self, variable: Variable) -> bool:
        """Return whether `variable` holds the codes of text labels."""
        self.get_values(variable.source)  # Reading a text column builds its vocabulary.
        return variable.column_index in self.vocabularies and not variable.is_derived

    def encode_label(self, variable: Variable, label: Any) -> float:
        """Return the code of `label` in `variable`. A new text label gets a new code."""
        if _is_missing_label(label, variable):
            return np.nan
        if self.is_text(variable):
            vocabulary = self.vocabularies[variable.column_index]
            return vocabulary.setdefault(label, float(len(vocabulary)))
        if not isinstance(label, Real | np.bool_):
            if len(self.get_missing_rows(variable)):
                raise UnsupportedError(
                    f"column {variable.column_index} of X mixes numbers with the label {label!r}"
                )
            return -1e300  # No training row is imputed with `label`, so it is in no category.
        return float(label)

    def get_values(self, variable: Variable) -> Array:
        """Return the value of `variable` in each row, before imputation and scaling."""
        key = variable._replace(is_scaled=False, is_sparse=False)
        if key not in self._cache:
            compute = self._derive_values if key.is_derived else self._read_column
            self._cache[key] = compute(key)
        return self._cache[key]

    def _derive_values(self, variable: Variable) -> Array:
        source = self.get_values(variable.source)
        if variable.categories is None:
            derived = source == variable.indicated_value
        else:
            derived = find_category_indices(variable.categories, source)
        return np.where(np.isnan(source), np.nan, derived)

    def _read_column(self, variable: Variable) -> Array:
        """Return a column of X as floats: its numbers, or the codes of its text labels."""
        index = variable.column_index
        column = self._columns[index]
        if index not in self.vocabularies and _is_numeric(column):
            values = np.asarray(column, np.float64)
            if np.isinf(values).any():
                raise UnsupportedError(f"column {index} of X has infinite values")
            return values

        # pandas would treat None as NaN, which scikit-learn does not.
        is_object = getattr(column, "dtype", None) == np.dtype(object)
        label_indices, label_array = encode_values(np.asarray(column) if is_object else column, "X")
        labels = label_array.tolist()
        present_labels = [label for label in labels if not is_missing(label)]
        has_none = any(label is None for label in labels)
        is_nullable_boolean = has_none and all(isinstance(label, bool) for label in present_labels)
        is_real = all(isinstance(label, Real) for label in present_labels)
        is_numeric = is_real and not is_nullable_boolean
        if index not in self.vocabularies and is_numeric:
            numbers = [np.nan if is_missing(label) else float(label) for label in labels]
            return np.array(numbers)[label_indices]

        is_sortable = is_numeric or len(set(map(type, present_labels))) < 2
        if label_array.dtype.kind not in "biufOUT" or not is_sortable:
            raise UnsupportedError(f"column {index} of X holds dates, or labels of several types")
        if self._is_training and index not in self.vocabularies:
            sorted_labels = [*sorted(present_labels), None]
            self.vocabularies[index] = {label: float(k) for k, label in enumerate(sorted_labels)}
        if index not in self.vocabularies:
            raise UnsupportedError(f"column {index} of X holds text, but was numeric in training")
        vocabulary = self.vocabularies[index]
        codes = [
            np.nan if _is_missing_label(label, variable) else vocabulary.get(label, UNKNOWN_CODE)
            for label in labels
        ]
        return np.array(codes, np.float64)[label_indices]

    def build_matrix(self, variables: Sequence[Variable]) -> Array:
        """Return a Fortran-ordered matrix of shape (rows, variables)."""
        max_cell_count = max(_MAX_CELL_COUNT, 4 * self.row_count * self.column_count)
        if self.row_count * len(variables) > max_cell_count:
            raise UnsupportedError("there are too many categories for a dense one-hot matrix")
        matrix = np.empty((len(variables), self.row_count))
        for variable, out in zip(variables, matrix, strict=True):
            # Derived values are not cached, since there is one column for every category.
            compute = self._derive_values if variable.is_derived else self.get_values
            out[:] = compute(variable)
        return matrix.T

    def get_levels(self, variable: Variable) -> tuple[Array, Array]:
        """Return the sorted distinct values of `variable`, and each row's index among them.

        The last level is always NaN, for missing values.
        """
        if (key := ("levels", variable)) not in self._cache:
            values = np.append(self.get_values(variable), np.nan)
            levels, level_indices = np.unique(values, return_inverse=True)
            self._cache[key] = levels, level_indices[:-1].astype(np.uint32)
        return self._cache[key]

    def get_missing_rows(self, variable: Variable) -> Array:
        """Return the indices of the rows in which the source of `variable` is missing."""
        if (key := ("missing_rows", variable.source)) not in self._cache:
            self._cache[key] = np.flatnonzero(np.isnan(self.get_values(variable.source)))
        return self._cache[key]

    def get_moment_terms(self, variables: Sequence[Variable]) -> MomentTerms:
        if (key := ("moment_terms", *variables)) not in self._cache:
            self._cache[key] = MomentTerms.from_values(self.build_matrix(variables).T)
        return self._cache[key]


class MomentTerms(NamedTuple):
    """The per-row terms whose weighted sums give the means and variances of some variables."""

    #: Approximate medians. A variable that is constant in a resample then usually has deviations
    #: of exactly zero there.
    center: Array
    #: The indices of the variables that have missing values.
    incomplete_indices: Array
    #: Shape (2 * variables + incomplete variables, rows): the deviations from `center`, their
    #: squares, and the missing-value masks.
    terms: Array

    @classmethod
    def from_values(cls, values: Array) -> MomentTerms:
        """Build the terms from `values` of shape (variables, rows)."""
        variable_count, row_count = values.shape
        center = estimate_medians(values)
        missing_mask = np.isnan(values)
        incomplete_indices = np.flatnonzero(missing_mask.any(axis=1))
        terms = np.empty((2 * variable_count + len(incomplete_indices), row_count))
        deviations, squares, masks = np.split(terms, [variable_count, 2 * variable_count])
        np.subtract(values, center[:, None], out=deviations)
        deviations[incomplete_indices] = np.nan_to_num(deviations[incomplete_indices])
        np.square(deviations, out=squares)
        masks[:] = missing_mask[incomplete_indices]
        return cls(center, incomplete_indices, terms)


def estimate_medians(values: Array) -> Array:
    """Estimate the median of each row of `values`, ignoring NaN, from up to 512 entries."""
    sorted_sample = np.sort(values[:, :: 1 + values.shape[1] // 512])
    middle_indices = np.count_nonzero(sorted_sample == sorted_sample, axis=1) // 2
    return np.nan_to_num(sorted_sample[np.arange(len(sorted_sample)), middle_indices])


def find_category_indices(categories: Sequence[float], values: Array) -> Array:
    """Return the index of each of `values` in `categories`, or -1. NaN matches NaN."""
    order = np.argsort(categories)
    sorted_categories = np.asarray(categories)[order]
    ranks = sorted_categories.searchsorted(values).clip(max=len(order) - 1)
    candidates = sorted_categories[ranks]
    is_match = (candidates == values) | (np.isnan(candidates) & np.isnan(values))
    return np.where(is_match, order[ranks], int(UNKNOWN_CODE))


def _is_missing_label(label: Any, variable: Variable) -> bool:
    return is_missing(label) and (label is not None or variable.is_none_missing)


def _is_numeric(column: Data) -> bool:
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, np.dtype):
        return dtype.kind in "biuf"
    return not hasattr(column, "factorize") and np.asarray(column[:0]).dtype.kind in "iuf"
