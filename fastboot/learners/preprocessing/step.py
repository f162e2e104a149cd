"""The base class of the compiled preprocessing steps, and their fitted state."""

from collections.abc import Collection, Sequence
from typing import Any, ClassVar, NamedTuple

from fastboot._types import Array, Estimator
from fastboot.learners.preprocessing.maps import ColumnMaps
from fastboot.learners.preprocessing.resampled_statistics import ResampledTable
from fastboot.learners.preprocessing.table import Variable, VariableTable
from fastboot.learners.protocol import UnsupportedError
from fastboot.learners.sklearn_internals import check_parameters


class StepState(NamedTuple):
    """The fitted state of one step in each resample of a tile."""

    step: CompiledStep
    #: Shape (resamples, inputs): which of the step's input columns exist in each resample.
    input_mask: Array
    #: The fitted attributes that have one value per input column, by name, with the same shape.
    attributes: dict[str, Array]
    #: Any other state, which only `step.restore_extra_state` reads.
    auxiliary_state: Any = None

    def restore_estimator(self, estimator: Estimator, k: int) -> None:
        """Modify `estimator`, a copy of the fit on all rows, to equal the fit on resample `k`."""
        input_mask = self.input_mask[k]
        if "n_features_in_" in vars(estimator):
            estimator.n_features_in_ = int(input_mask.sum())
        if "feature_names_in_" in vars(estimator):
            estimator.feature_names_in_ = estimator.feature_names_in_[input_mask]
        for name, values in self.attributes.items():
            if getattr(estimator, name) is not None:
                setattr(estimator, name, values[k, input_mask])
        self.step.restore_extra_state(estimator, self, k)


class CompiledStep:
    """The compiled equivalent of a transformer. It holds no training data.

    `fitted` is the transformer as fitted on all rows. Its output columns are a superset of those of
    every supported resample.
    """

    #: The parameters that may differ from their defaults.
    supported_parameters: ClassVar[Collection[str]] = ()
    supports_text = False
    supports_sparse = False

    def __init__(self, fitted: Estimator, inputs: Sequence[Variable], table: VariableTable) -> None:
        check_parameters(fitted, self.supported_parameters)
        name = type(fitted).__name__
        if not self.supports_sparse and any(variable.is_sparse for variable in inputs):
            raise UnsupportedError(f"{name} is not compiled on a sparse matrix")
        if not self.supports_text and any(map(table.is_text, inputs)):
            raise UnsupportedError(f"{name} is not compiled on text")
        self.fitted = fitted
        self.inputs = list(inputs)
        self.outputs = self.build_outputs(table)

    def build_outputs(self, table: VariableTable) -> list[Variable]:
        """Precompute what all resamples share, and return the variable of each output column."""
        raise NotImplementedError

    def fit_resamples(
        self, maps: ColumnMaps, resampled_table: ResampledTable
    ) -> tuple[ColumnMaps, StepState]:
        """Fit on the input columns that `maps` define. Return the output maps and the state."""
        raise NotImplementedError

    def restore_extra_state(self, estimator: Estimator, state: StepState, k: int) -> None:
        """Set the attributes of `estimator` from `state.auxiliary_state` in resample `k`."""
