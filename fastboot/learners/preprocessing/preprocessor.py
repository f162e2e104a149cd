"""The compiled preprocessing steps of a Pipeline, verified against scikit-learn on all rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from fastboot._types import Array, Data, Estimator
from fastboot.execution.blas import limit_blas_threads
from fastboot.inputs.containers import is_sparse, take_rows
from fastboot.learners.fallback import FallbackLearner, FittedModel
from fastboot.learners.nesting import get_final_step, get_transformers, iter_nested_objects
from fastboot.learners.preprocessing.container import ContainerFormat
from fastboot.learners.preprocessing.maps import ColumnMaps
from fastboot.learners.preprocessing.refits import PreprocessingPlan, PreprocessingRefits
from fastboot.learners.preprocessing.registry import PipelineStep, check_step
from fastboot.learners.preprocessing.resampled_statistics import ResampledTable
from fastboot.learners.preprocessing.scalers import StandardScalerStep
from fastboot.learners.preprocessing.table import Variable, VariableTable
from fastboot.learners.protocol import UnsupportedError
from fastboot.learners.routing import supports_sample_weight
from fastboot.learners.sklearn_internals import check_parameters, handle_private_api_errors

_MISMATCH_REASON = "the compiled preprocessing does not reproduce the Pipeline's output"
_PRECISION_REASON = (
    "scikit-learn preprocesses these columns at lower precision (convert float32 to float64)"
)
#: Compiled steps and learners process a dense matrix, where scikit-learn processes only the stored
#: entries of a sparse one. Measured times for a resample are equal at 40 to 60 cells per entry.
_MAX_CELLS_PER_STORED_ENTRY = 32
#: A dense matrix up to this size (1 MB) costs less than the fixed overhead of a Pipeline's fit.
_NEGLIGIBLE_CELL_COUNT = 2**17


class CompiledPreprocessor:
    """Refits a Pipeline's transformers from the row counts of a tile.

    The constructor raises `UnsupportedError` unless they reproduce scikit-learn's on all rows.
    """

    def __init__(self, fallback: FallbackLearner, get_full_fit: Callable[[], FittedModel]) -> None:
        problem = self._problem = fallback.problem
        #: The keyword arguments for the final step's `fit`.
        self.final_fit_arguments = _validate_pipeline(fallback)
        self._table = VariableTable(problem.X)
        transformers, transformed = _fit_transformers(fallback, get_full_fit)
        _check_density(transformed)
        with handle_private_api_errors():
            pipeline_step = _compile_transformers(transformers, self._table)
            self._plan = PreprocessingPlan(
                pipeline_step,
                pipeline_step.outputs,
                self._table.vocabularies,
                ContainerFormat.from_example(transformed),
                problem.template,
            )
            #: The compiled fit on all rows, as a tile of one resample.
            self.full_sample_refit = self.refit_steps(np.ones((1, problem.n), np.uint8))
            checks = self.full_sample_refit.category_checks
            self._plan.variables = pipeline_step.outputs + [check.variable for check in checks]
            self._plan.non_nullable_indices = [
                j
                for j, check in enumerate(checks, len(pipeline_step.outputs))
                if check.fill_indices[0] < 0
            ]
            #: The variables of the training rows, with shape (rows, variables).
            self.matrix = np.ascontiguousarray(self._table.build_matrix(self._plan.variables))
            fallback.inputs.get_cached(self._plan, lambda: self.matrix)
            self._relative_error = self._compute_relative_error(transformed)
        final_step = get_final_step(problem.estimator)
        #: The problem of the final step on all rows.
        self.final_problem = replace(
            problem, estimator=final_step, X=transformed, is_final_step=True
        )

    def _compute_relative_error(self, transformed: Data) -> float:
        """Return the maximum difference from `transformed`, relative to each column's magnitude.

        Raise `UnsupportedError` if rounding cannot explain it.
        """
        dense = transformed.toarray() if is_sparse(transformed) else transformed
        expected = np.asarray(dense, np.float64)
        actual = self.full_sample_refit.transform(0, self.matrix)
        if (
            not self.full_sample_refit.is_supported[0]
            or actual.shape != expected.shape
            or not actual.size
        ):
            raise UnsupportedError(_MISMATCH_REASON)
        if not np.array_equal(np.isnan(actual), np.isnan(expected)):
            raise UnsupportedError(_MISMATCH_REASON)
        magnitudes = np.fmax.reduce(np.abs(actual), initial=1e-300)
        differences = np.fmax.reduce(np.abs(actual - expected), initial=0.0)
        relative_error = float((differences / magnitudes).max())
        if relative_error > 1e-3:
            raise UnsupportedError(_MISMATCH_REASON)
        return relative_error

    @property
    def is_exact(self) -> bool:
        """Whether the output equals scikit-learn's up to float64 rounding."""
        return self._relative_error <= 1e-11

    def require_exact(self) -> None:
        if not self.is_exact:
            raise UnsupportedError(_PRECISION_REASON)

    def refit_steps(self, counts: Array) -> PreprocessingRefits:
        """Fit the steps on each resample in `counts`, which has shape (resamples, rows)."""
        problem = self._problem
        with limit_blas_threads(), np.errstate(all="ignore"):
            training_counts = counts > 0 if problem.inner_split_name else counts
            resampled_table = ResampledTable(self._table, training_counts, problem.weights)
            input_maps = ColumnMaps.make_identity(len(counts), self._table.column_count)
            maps, state = self._plan.pipeline_step.fit_resamples(input_maps, resampled_table)
        return PreprocessingRefits(
            self._plan,
            maps,
            state,
            resampled_table.is_supported,
            resampled_table.lacks_baseline,
            resampled_table.category_checks,
        )


def _compile_transformers(transformers: list[Estimator], table: VariableTable) -> PipelineStep:
    """Return one step that applies the fitted `transformers` in sequence to `table`."""
    named_steps = [(str(k), step) for k, step in enumerate(transformers)]
    inputs = list(map(Variable, range(table.column_count)))
    pipeline_step = PipelineStep(Pipeline([*named_steps, ("last", "passthrough")]), inputs, table)
    for step in pipeline_step.steps:
        if isinstance(step, StandardScalerStep):
            step.is_weighted = True  # Only top-level steps receive `sample_weight`.
    if any(map(table.is_text, pipeline_step.outputs)):
        raise UnsupportedError("the input of the final step has text columns")
    return pipeline_step


def _validate_pipeline(fallback: FallbackLearner) -> dict[str, Any]:
    """Run the checks that need no fit, and return the arguments for the final step's `fit`."""
    problem = fallback.problem
    transformers = get_transformers(problem.estimator)
    final_step = problem.estimator
    prefix = ""
    transformed_parameters = set()
    while isinstance(final_step, Pipeline):
        check_step(final_step)
        check_parameters(final_step, {"steps"})
        transformed_parameters.update(final_step.transform_input)
        name, final_step = final_step.steps[-1]
        prefix += f"{name}__"
    if not hasattr(final_step, "fit"):
        raise UnsupportedError("the final step of the Pipeline has no fit method")
    for nested in iter_nested_objects(transformers):
        check_step(nested.value)
    if problem.columns is not None:
        raise UnsupportedError("a Pipeline is not compiled on subsets of the features")
    if not all(name.startswith(prefix) for name in problem.params):
        raise UnsupportedError(
            "params are compiled only for the final step, without metadata routing"
        )
    for name in problem.params:
        if name.removeprefix(prefix) in transformed_parameters:
            raise UnsupportedError(f"params[{name!r}] is in transform_input, which is not compiled")
    if not problem.config["enable_metadata_routing"]:
        arguments = fallback.fit_arguments.items()
        return {
            name.removeprefix(prefix): value for name, value in arguments if name.startswith(prefix)
        }
    if fallback.passes_counts_as_weights:
        raise UnsupportedError("a Pipeline is not compiled if counts are routed as sample_weight")
    if problem.weights is None:
        return {}
    scalers = [
        nested.value
        for nested in iter_nested_objects(transformers)
        if type(nested.value) is StandardScaler
    ]
    # Without routing, the top-level scalers receive the weights and the nested ones do not.
    matches_unrouted = all(
        supports_sample_weight(step, True) == (step in transformers) for step in scalers
    )
    if not (matches_unrouted and supports_sample_weight(final_step, True)):
        raise UnsupportedError("only some of the steps request sample_weight")
    return {"sample_weight": problem.weights}


def _check_density(transformed: Data) -> None:
    """Reject a sparse matrix whose dense form costs more time and memory than compiling saves."""
    if not is_sparse(transformed):
        return
    row_count, column_count = transformed.shape
    entry_count = max(transformed.nnz, row_count)
    max_cell_count = max(_NEGLIGIBLE_CELL_COUNT, _MAX_CELLS_PER_STORED_ENTRY * entry_count)
    if row_count * column_count > max_cell_count:
        raise UnsupportedError(
            f"the preprocessed matrix stores {entry_count / row_count:.3g} of {column_count:,} "
            "columns per row, so scikit-learn's sparse fit is faster"
        )


def _fit_transformers(
    fallback: FallbackLearner, get_full_fit: Callable[[], FittedModel]
) -> tuple[list[Estimator], Data]:
    """Return the transformers as fitted by scikit-learn on all rows, and the transformed X.

    An ensemble has no other use for a fit on all rows, so its final step is not fitted.
    """
    problem = fallback.problem
    X = take_rows(problem.X, np.arange(problem.n))
    pipeline = problem.template(0) if problem.is_bagged else get_full_fit().model
    transformers = get_transformers(pipeline)
    for step in transformers:
        X = step.fit_transform(X, problem.y) if problem.is_bagged else step.transform(X)
    return transformers, X
