"""The registry of compiled steps by scikit-learn class, and the composite steps."""

from collections.abc import Sequence

import numpy as np
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from fastboot._types import Estimator
from fastboot.learners.preprocessing.encoders import OneHotEncoderStep, OrdinalEncoderStep
from fastboot.learners.preprocessing.imputer import SimpleImputerStep
from fastboot.learners.preprocessing.maps import ColumnMaps
from fastboot.learners.preprocessing.resampled_statistics import ResampledTable
from fastboot.learners.preprocessing.scalers import (
    MinMaxScalerStep,
    RobustScalerStep,
    StandardScalerStep,
)
from fastboot.learners.preprocessing.step import CompiledStep, StepState
from fastboot.learners.preprocessing.table import Variable, VariableTable
from fastboot.learners.protocol import UnsupportedError
from fastboot.learners.sklearn_internals import get_input_indices


class PassthroughStep(CompiledStep):
    """The identity FunctionTransformer with which scikit-learn implements "passthrough"."""

    supported_parameters = frozenset({"accept_sparse", "check_inverse", "feature_names_out"})
    supports_text = supports_sparse = True

    def build_outputs(self, table: VariableTable) -> list[Variable]:
        return self.inputs

    def fit_resamples(
        self, maps: ColumnMaps, resampled_table: ResampledTable
    ) -> tuple[ColumnMaps, StepState]:
        return maps, StepState(self, maps.retained_mask, {})


class PipelineStep(CompiledStep):
    """The steps of a Pipeline, applied in sequence."""

    supported_parameters = frozenset({"steps"})
    supports_text = supports_sparse = True

    def build_outputs(self, table: VariableTable) -> list[Variable]:
        self.steps = []
        variables = self.inputs
        for fitted in _get_active_steps(self.fitted):
            self.steps.append(compile_step(fitted, variables, table))
            variables = self.steps[-1].outputs
        return variables

    def fit_resamples(
        self, maps: ColumnMaps, resampled_table: ResampledTable
    ) -> tuple[ColumnMaps, StepState]:
        input_mask = maps.retained_mask
        step_states = []
        for step in self.steps:
            resampled_table.require_condition(~maps.is_recoded)
            maps, state = step.fit_resamples(maps, resampled_table)
            resampled_table.require_condition(maps.retained_mask.any(axis=1))
            step_states.append(state)
        return maps, StepState(self, input_mask, {}, step_states)

    def restore_extra_state(self, estimator: Estimator, state: StepState, k: int) -> None:
        for step, step_state in zip(
            _get_active_steps(estimator), state.auxiliary_state, strict=True
        ):
            step_state.restore_estimator(step, k)


class ColumnTransformerStep(CompiledStep):
    """The transformers of a ColumnTransformer, whose outputs are concatenated."""

    supported_parameters = frozenset(
        {"transformers", "remainder", "sparse_threshold", "n_jobs", "verbose_feature_names_out"}
    )
    supports_text = True

    def build_outputs(self, table: VariableTable) -> list[Variable]:
        self._branches: dict[str, tuple[list[int], CompiledStep]] = {}
        for name, fitted, _ in self.fitted.transformers_:
            if fitted != "drop" and (input_indices := get_input_indices(self.fitted, name)):
                inputs = [self.inputs[j] for j in input_indices]
                self._branches[name] = input_indices, compile_step(fitted, inputs, table)
        outputs = [variable for _, step in self._branches.values() for variable in step.outputs]
        self._may_be_sparse = any(variable.is_sparse for variable in outputs)
        return [
            variable._replace(is_sparse=bool(self.fitted.sparse_output_)) for variable in outputs
        ]

    def fit_resamples(
        self, maps: ColumnMaps, resampled_table: ResampledTable
    ) -> tuple[ColumnMaps, StepState]:
        # Without one of the input columns, the branches' indices would refer to other columns.
        resampled_table.require_condition(maps.retained_mask)
        branch_fits = [
            step.fit_resamples(maps.take_columns(input_indices), resampled_table)
            for input_indices, step in self._branches.values()
        ]
        output_maps = ColumnMaps.from_parts([branch_maps for branch_maps, _ in branch_fits])
        if self._may_be_sparse:
            self._require_same_format(output_maps, resampled_table)
        # The density of a dense branch within a sparse output is unknown: it depends on its zeros.
        density = np.full(output_maps.density.shape, np.nan if self.fitted.sparse_output_ else 1.0)
        branch_states = [
            (branch_state, branch_maps.retained_mask.sum(axis=1))
            for branch_maps, branch_state in branch_fits
        ]
        return output_maps._replace(density=density), StepState(
            self, maps.retained_mask, {}, branch_states
        )

    def _require_same_format(self, maps: ColumnMaps, resampled_table: ResampledTable) -> None:
        """Require that a resample's output is sparse if and only if that of all rows is."""
        entry_counts = (
            (maps.density * maps.retained_mask * resampled_table.sample_sizes).sum(axis=1).round()
        )
        density = entry_counts / (maps.retained_mask * resampled_table.sample_sizes).sum(axis=1)
        is_sparse = density < self.fitted.sparse_threshold
        resampled_table.require_condition(is_sparse == self.fitted.sparse_output_)
        resampled_table.require_condition(~np.isnan(density))

    def restore_extra_state(self, estimator: Estimator, state: StepState, k: int) -> None:
        start = 0
        for name, (branch_state, column_counts) in zip(
            self._branches, state.auxiliary_state, strict=True
        ):
            branch_state.restore_estimator(estimator.named_transformers_[name], k)
            stop = start + int(column_counts[k])
            estimator.output_indices_[name] = slice(start, stop)
            start = stop


COMPILED_STEPS: dict[type, type[CompiledStep]] = {
    Pipeline: PipelineStep,
    ColumnTransformer: ColumnTransformerStep,
    SimpleImputer: SimpleImputerStep,
    preprocessing.FunctionTransformer: PassthroughStep,
    preprocessing.StandardScaler: StandardScalerStep,
    preprocessing.MinMaxScaler: MinMaxScalerStep,
    preprocessing.RobustScaler: RobustScalerStep,
    preprocessing.OneHotEncoder: OneHotEncoderStep,
    preprocessing.OrdinalEncoder: OrdinalEncoderStep,
}


def check_step(step: Estimator) -> None:
    """Raise `UnsupportedError` unless the transformer `step` has a compiled equivalent."""
    if type(step) not in COMPILED_STEPS:
        raise UnsupportedError(f"there is no compiled {type(step).__name__}")
    if type(step) is ColumnTransformer:
        for name, _, columns in step.transformers:
            # make_column_selector reads only names and dtypes, which all resamples share.
            if callable(columns) and type(columns) is not make_column_selector:
                raise UnsupportedError(
                    f"the column selector of {name!r} is a callable, which may select other "
                    "columns in each resample (a list or make_column_selector compiles)"
                )


def compile_step(
    fitted: Estimator, inputs: Sequence[Variable], table: VariableTable
) -> CompiledStep:
    check_step(fitted)
    return COMPILED_STEPS[type(fitted)](fitted, inputs, table)


def _get_active_steps(pipeline: Estimator) -> list[Estimator]:
    return [step for _, step in pipeline.steps if step not in (None, "passthrough")]
