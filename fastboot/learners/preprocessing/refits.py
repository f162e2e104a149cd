"""Preprocessing as refitted on a tile of resamples. It holds no training data."""

import copy
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastboot._types import Array, Data, Estimator, Scalar
from fastboot.arrays.jit import inline_kernel, kernel
from fastboot.learners.nesting import replace_steps
from fastboot.learners.preprocessing.container import ContainerFormat
from fastboot.learners.preprocessing.maps import ColumnMaps
from fastboot.learners.preprocessing.resampled_statistics import CategoryCheck
from fastboot.learners.preprocessing.step import CompiledStep, StepState
from fastboot.learners.preprocessing.table import Variable, VariableTable, Vocabularies
from fastboot.learners.protocol import PredictionInputs, UnsupportedError
from fastboot.learners.template import EstimatorTemplate


@dataclass(eq=False)
class PreprocessingPlan:
    """The compiled steps and column definitions that the refits of all tiles share."""

    pipeline_step: CompiledStep
    #: The variables of the output columns, followed by those of the category checks.
    variables: list[Variable]
    vocabularies: Vocabularies
    output_format: ContainerFormat
    #: The template of the user's whole Pipeline.
    template: EstimatorTemplate
    #: The indices in `variables` of the encoder inputs for which NaN is an unknown category.
    non_nullable_indices: Sequence[int] = ()

    def read_variables(self, inputs: PredictionInputs) -> Array:
        """Return the matrix of `variables` for `inputs.X`, or raise `UnsupportedError`."""
        return inputs.get_cached(self, lambda: self._build_matrix(inputs))

    def _build_matrix(self, inputs: PredictionInputs) -> Array:
        if inputs.params:
            raise UnsupportedError("prediction has metadata parameters")
        table = VariableTable(inputs.X, self.vocabularies)
        matrix = np.ascontiguousarray(table.build_matrix(self.variables))
        is_encoded = [variable.categories is not None for variable in self.variables]
        has_unknown_nan = np.isnan(matrix[:, list(self.non_nullable_indices)]).any()
        if has_unknown_nan or (matrix[:, is_encoded] < 0).any():
            raise UnsupportedError("X has a category that is absent from the training rows")
        return matrix


@dataclass(eq=False)
class PreprocessingRefits:
    """The fitted preprocessing of a tile. Each array has one row per resample.

    In the methods, `k` is a resample's index in the tile, and `matrix` holds the plan's variables,
    with shape (rows, variables).
    """

    plan: PreprocessingPlan
    maps: ColumnMaps
    state: StepState
    #: Whether the compiled steps reproduce scikit-learn's fit on the resample.
    is_supported: Array
    #: Whether the resample lacks the category that an encoder drops when fitted on all rows.
    lacks_baseline: Array
    category_checks: list[CategoryCheck]

    @cached_property
    def lacks_category(self) -> Array:
        """Whether an encoder would raise or warn on some of the resample's out-of-bag rows."""
        lacks_category = np.zeros(len(self.is_supported), bool)
        for check in self.category_checks:
            lacks_category |= ~check.known_mask[:, :-1].all(axis=1)
        return lacks_category

    @cached_property
    def _affine_parameters(self) -> Array:
        """Shape (resamples, 5, columns): fill, shift, divisor, factor and offset."""
        return np.stack(self.maps[:5], axis=1)

    def find_changed_columns(self, k: int, other: PreprocessingRefits, other_k: int) -> Array:
        """Return the columns whose map in resample `k` differs from `other`'s in `other_k`."""
        # Bit patterns are compared, so that NaN equals NaN.
        bits = self._affine_parameters[k].view(np.int64)
        other_bits = other._affine_parameters[other_k].view(np.int64)
        is_recoded = self.maps.code_tables[k].astype(bool)
        is_other_recoded = other.maps.code_tables[other_k].astype(bool)
        return np.flatnonzero((bits != other_bits).any(axis=0) | is_recoded | is_other_recoded)

    def transform(
        self,
        k: int,
        matrix: Array,
        rows: Array | None = None,
        columns: Array | None = None,
        dtype: type = np.float64,
    ) -> Array:
        """Return resample `k`'s output at `rows` and the increasing `columns` (None means all)."""
        if rows is None:
            rows = np.arange(len(matrix), dtype=np.int32)
        rows = rows.astype(np.int32, copy=False)
        if columns is None:
            columns = np.arange(self.maps.retained_mask.shape[1])
        out: Array = np.empty((len(rows), len(columns)), dtype)
        parameters = self._affine_parameters[k].take(columns, axis=1)
        _transform_rows(matrix, rows, columns, parameters, out)
        for j in np.flatnonzero(self.maps.code_tables[k, columns].astype(bool)):
            category_indices = matrix[rows, columns[j]]
            code_table = np.array(self.maps.code_tables[k, columns[j]])
            is_present = ~np.isnan(category_indices)
            out[is_present, j] = code_table[category_indices[is_present].astype(np.intp)]
        return out

    def transform_to_container(self, k: int, matrix: Array, rows: Array) -> Data:
        """Return `rows` as the final step of resample `k`'s Pipeline would receive them."""
        retained_mask = self.maps.retained_mask[k]
        values = self.transform(k, matrix, rows, np.flatnonzero(retained_mask))
        return self.plan.output_format.convert_matrix(values, retained_mask)

    def check_categories(self, k: int, matrix: Array, rows: Array | slice) -> None:
        """Raise or warn as resample `k`'s encoders would if `rows` have an unknown category."""
        for j, check in enumerate(self.category_checks, self.maps.retained_mask.shape[1]):
            if check.known_mask[k, :-1].all():
                continue
            category_indices = np.nan_to_num(matrix[rows, j], nan=check.fill_indices[k])
            if check.known_mask[k, category_indices.astype(np.intp)].all():
                continue
            message = f"Found unknown categories in column {check.variable.column_index} of X"
            if check.is_error:
                raise ValueError(f"{message}. Set handle_unknown on its encoder to allow them.")
            warnings.warn(f"{message}, which are encoded as all zeros.", stacklevel=1)

    def build_pipeline(self, k: int, final_step: Estimator) -> Estimator:
        """Return resample `k`'s fitted scikit-learn Pipeline, ending in `final_step`."""
        pipeline = copy.deepcopy(self.plan.pipeline_step.fitted)
        self.state.restore_estimator(pipeline, k)
        transformers = [step for _, step in pipeline.steps[:-1]]
        return replace_steps(self.plan.template.estimator, transformers, final_step)


@kernel
def _transform_rows(
    matrix: Array, rows: Array, columns: Array, parameters: Array, out: Array
) -> None:
    """Write to `out[i, j]` the map in `parameters[:, j]` of `matrix[rows[i], columns[j]]`.

    `columns` is strictly increasing, and `parameters` has shape (5, len(columns)).
    """
    for i in range(len(rows)):
        row, transformed = matrix[np.uint32(rows[i])], out[i]
        # Optimization: if `columns` is 0, 1, 2, ..., the loop needs no lookup and vectorizes.
        if columns[-1] == len(columns) - 1:
            for j in range(len(columns)):
                transformed[j] = _transform_value(row[j], parameters, j)
        else:
            for j in range(len(columns)):
                transformed[j] = _transform_value(row[np.uint64(columns[j])], parameters, j)


@inline_kernel
def _transform_value(value: Scalar, parameters: Array, j: Scalar) -> Scalar:
    """Impute and scale `value` with column `j` of `parameters`, which has shape (5, columns)."""
    fill, shift, divisor = parameters[0, j], parameters[1, j], parameters[2, j]
    factor, offset = parameters[3, j], parameters[4, j]
    return ((value if value == value else fill) - shift) / divisor * factor + offset
