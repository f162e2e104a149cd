"""The base class of the linear learners, and the records that their solvers return."""

from collections.abc import Callable, Collection, Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fastboot._types import Array
from fastboot.execution.blas import limit_blas_threads
from fastboot.inputs.containers import is_sparse
from fastboot.learners.compiled import CompiledLearner
from fastboot.learners.linear.coordinates import FeatureCoordinates, StandardizedBasis
from fastboot.learners.linear.models import LinearBatch, LinearMetadata, LinearPipelineBatch
from fastboot.learners.preprocessing.maps import ColumnMaps
from fastboot.learners.preprocessing.refits import PreprocessingRefits
from fastboot.learners.protocol import ModelBatch, UnsupportedError, find_runs
from fastboot.learners.routing import supports_sample_weight
from fastboot.learners.sklearn_internals import check_attributes, check_parameters
from fastboot.resampling.tile import Tile


class FeatureMoments(NamedTuple):
    """Each resample's total weight, and its features' means and variances in standardized units.

    Without an unpenalized intercept the features are not centered, and `mean` is 0.
    """

    weight: Array
    mean: Array
    variance: Array
    #: Whether all of the resample's variances are well above their rounding error.
    is_accurate: Array

    @classmethod
    def from_sums(
        cls, weight: Array, sums: Array, squares: Array, is_centered: bool
    ) -> FeatureMoments:
        mean = is_centered * sums / weight[:, None]
        mean_square = squares / weight[:, None]
        variance = mean_square - mean * mean
        return cls(weight, mean, variance, np.all(variance >= 1e-6 * mean_square, axis=1))


class LinearSolution(NamedTuple):
    """The fits of some resamples. The first axis of each array is the resample."""

    #: Shape (resamples, outputs, 1 + features), in standardized units, with the intercept first.
    coefficients: Array
    #: Whether the fit is verified to match scikit-learn's, which otherwise fits the resample.
    is_optimal: Array
    moments: FeatureMoments
    #: Maps a tile index to the solver's fitted attributes, such as `n_iter_`.
    diagnostics: Callable[[int], dict[str, Any]]
    #: Whether some features are collinear, with no penalty to identify their coefficients.
    is_collinear: Array | None = None


class LinearLearner(CompiledLearner):
    """A linear model. All resamples of a tile are solved together."""

    supported_parameters: ClassVar[Collection[str]]

    def prepare_problem(self) -> None:
        problem, preprocessing = self.final_problem, self.preprocessing
        check_parameters(self.model, {*self.supported_parameters, "fit_intercept", "random_state"})
        if problem.columns is not None:
            raise UnsupportedError("linear models are not compiled on subsets of the features")
        is_routed = problem.config["enable_metadata_routing"]
        if (
            problem.counts_are_weights
            and is_routed
            and not supports_sample_weight(self.model, is_routed)
        ):
            raise UnsupportedError("the model does not request sample_weight")
        if preprocessing is None:
            matrix = self.inputs.to_matrix(np.float64)
            maps = ColumnMaps.make_identity(1, matrix.shape[1])
        else:
            matrix, maps = preprocessing.matrix, preprocessing.full_sample_refit.maps
        self.feature_count = maps.retained_mask.shape[1]
        self.check_options()
        reference = self.get_reference_fit()
        #: Whether scikit-learn's fit is in float32, and whether it is on a sparse matrix.
        self.is_float32 = reference.coef_.dtype == np.float32
        self.is_sparse = is_sparse(problem.X)
        self._metadata = LinearMetadata(
            problem.template, problem.classes, problem.feature_names, reference.coef_.dtype
        )
        with limit_blas_threads(), np.errstate(all="ignore"):
            self.basis = StandardizedBasis.from_matrix(matrix, maps.fill[0])
            self._check_conditioning()
            coordinates = self._make_coordinates(maps)
            full_solution = self.solve_full_sample(
                self.compute_weights(np.ones((1, problem.n))), coordinates
            )
            full_batch = self._make_batch(full_solution, coordinates, range(1), np.zeros(1))
            check_attributes(full_batch.get_estimator(0), reference)
            reference_coefficients = coordinates.from_estimator_units(
                np.atleast_2d(reference.coef_), reference.intercept_
            )
            difference = reference_coefficients - full_solution.coefficients[0]
            difference[:, 1:][:, full_solution.moments.variance[0] == 0] = 0.0
            self.check_agreement(difference, full_solution, coordinates)

    def _check_conditioning(self) -> None:
        """Raise UnsupportedError if centering a feature would lose too many significant digits."""
        offset, scale = np.abs(self.basis.center), self.basis.scale
        max_ratio = 1e3 if self.is_float32 else 1e8
        is_ill_conditioned = (scale != 1) & (offset > max_ratio * scale)
        if is_ill_conditioned.any():
            column = is_ill_conditioned.argmax()
            ratio = offset[column] / scale[column]
            raise UnsupportedError(
                f"column {column} is ill-conditioned: |mean| / std = {ratio:.3g} > {max_ratio:g}"
            )

    def check_options(self) -> None:
        """Raise UnsupportedError for options and problem sizes that are not compiled."""

    @property
    def is_centered(self) -> bool:
        """Whether the model has an unpenalized intercept."""
        return bool(self.model.fit_intercept)

    def solve_full_sample(self, weights: Array, coordinates: FeatureCoordinates) -> LinearSolution:
        """Fit the full sample, and precompute what all resamples share."""
        raise NotImplementedError

    def solve_resamples(self, weights: Array, coordinates: FeatureCoordinates) -> LinearSolution:
        """Fit one model for each row of `weights`, which has shape (resamples, rows)."""
        raise NotImplementedError

    def check_agreement(
        self, difference: Array, full_solution: LinearSolution, coordinates: FeatureCoordinates
    ) -> None:
        """Raise UnsupportedError if `difference` is too large.

        It is scikit-learn's coefficients minus those of `full_solution`, in standardized units.
        """
        raise NotImplementedError

    def compute_weights(self, counts: Array) -> Array:
        """Return `counts` multiplied by any sample weights and class weights."""
        return (
            counts * self.compute_row_weights(counts)
            if self.is_weighted
            else counts.astype(np.float64)
        )

    def _make_coordinates(self, maps: ColumnMaps) -> FeatureCoordinates:
        return FeatureCoordinates.from_maps(
            self.basis, maps, bool(self.model.fit_intercept), self.is_centered
        )

    def try_fit_tile(self, tile: Tile, refits: PreprocessingRefits | None) -> Iterator[ModelBatch]:
        resample_count = len(tile.resample_ids)
        seeds = self.final_problem.derive_seeds(tile.resample_ids)
        with limit_blas_threads(), np.errstate(all="ignore"):
            coordinates = self._make_coordinates(
                ColumnMaps.make_identity(resample_count, self.feature_count)
                if refits is None
                else refits.maps
            )
            solution = self.solve_resamples(self.compute_weights(tile.row_counts), coordinates)
        # Consecutive resamples with one ID form a batch. The ID 0 is left to scikit-learn.
        batch_ids = solution.is_optimal.astype(np.intp)
        if refits is not None:
            # A resample that lacks a category may fail to predict, so it gets its own batch.
            batch_ids *= refits.is_supported & ~refits.maps.is_recoded
            batch_ids *= 1 + refits.lacks_category * np.arange(1, resample_count + 1)
        for tile_indices in find_runs(batch_ids):
            if batch_ids[tile_indices.start]:
                models = self._make_batch(solution, coordinates, tile_indices, seeds)
                yield (
                    models if refits is None else LinearPipelineBatch(tile_indices, refits, models)
                )

    def _make_batch(
        self,
        solution: LinearSolution,
        coordinates: FeatureCoordinates,
        tile_indices: range,
        seeds: Array,
    ) -> LinearBatch:
        """Return the models of `solution` at `tile_indices`, in the estimator's units."""
        selection = slice(tile_indices.start, tile_indices.stop)
        coordinates, moments = coordinates.take_resamples(selection), solution.moments
        is_constant = moments.variance[selection] == 0
        feature_mean = (
            self.is_centered
            * coordinates.feature_scale
            * (moments.mean[selection] + coordinates.origin)
        )
        return LinearBatch(
            tile_indices,
            *coordinates.to_estimator_units(solution.coefficients[selection]),
            coordinates.retained_mask,
            is_constant,
            (is_constant & coordinates.retained_mask & (np.abs(feature_mean) > 1e-9)).any(axis=1),
            solution.is_collinear is not None and bool(solution.is_collinear[selection].any()),
            solution.diagnostics,
            seeds[selection],
            self._metadata,
        )
