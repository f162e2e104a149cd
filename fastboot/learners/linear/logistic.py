"""Logistic regression with a smooth penalty.

Each resample starts at the full-sample fit, in coordinates where that fit's Hessian is the
identity. There, its optimum is about one unit away along each axis, and L-BFGS reaches it in a few
steps of two matrix products each. An outlier can distort this preconditioner, so each fit is then
verified by a score test on its own resample.
"""

import numpy as np
from scipy.special import expit, softmax

from fastboot._types import Array
from fastboot.execution.scheduler import BatchConfig
from fastboot.execution.threads import check_interrupt, split_range
from fastboot.learners.linear.base import FeatureMoments, LinearSolution
from fastboot.learners.linear.coordinates import FeatureCoordinates
from fastboot.learners.linear.gram import MAX_GRAM_FEATURES, compute_cross_products
from fastboot.learners.linear.lbfgs import minimize_batch
from fastboot.learners.linear.likelihood import (
    AGREEMENT_TOLERANCE,
    NOT_CONVERGED_REASON,
    OPTIMALITY_TOLERANCE,
    LikelihoodLearner,
)
from fastboot.learners.protocol import UnsupportedError

#: A penalty below this, in standardized units, is too weak to identify a coefficient by itself.
_WEAK_PENALTY = 0.01
#: The permitted distance from the optimum to scikit-learn's fit, in standard errors: for each
#: coefficient if the fitted attributes are read (`is_inspected`), and otherwise on average.
_MAX_COEFFICIENT_ERROR, _MAX_PREDICTION_ERROR = 0.25, 1.0
#: A root-mean-square change in the log odds that no metric detects, at any sample size.
_NEGLIGIBLE_LOG_ODDS = 0.05
#: On features with a larger mean square, scikit-learn's L-BFGS stalls before it reaches `tol`.
_MAX_MEAN_SQUARE = 1e7
#: Above this mean square of a feature, the iterations of L-BFGS vary more between resamples: up to
#: 1.84 times those on all rows, on the breast cancer data.
_UNSCALED_MEAN_SQUARE, _UNSCALED_ITERATION_RATIO = 100.0, 2.0


class LogisticLearner(LikelihoodLearner):
    """A binary or multinomial logistic regression, solved by preconditioned L-BFGS."""

    max_coefficients = 1024

    def make_batch_config(self, resample_count: int) -> BatchConfig:
        score_count = self.final_problem.n * self.shape[0]
        tile_size = max(
            1, min(max(16, min(2**17 // score_count, resample_count // 4)), 2**21 // score_count)
        )
        return BatchConfig(tile_size, score_count * (15 + 0.6 * self.shape[1]), uses_blas=True)

    def solve_full_sample(self, weights: Array, coordinates: FeatureCoordinates) -> LinearSolution:
        has_weak_penalty = self._compute_penalties(coordinates)[0, 1:].min() < _WEAK_PENALTY
        # With a weak penalty, `_estimate_variances` needs a Gram matrix for each resample.
        if has_weak_penalty and self.feature_count > MAX_GRAM_FEATURES:
            raise UnsupportedError(
                f"with a weak penalty, X is too wide for a speedup: {self.feature_count} columns"
            )
        self._whiten_coordinates(np.zeros(self.shape), weights[0], coordinates)
        fitted, step_counts = self._minimize_loss(weights, coordinates, 300)
        if not step_counts[0]:
            raise UnsupportedError("the classes are separable or nearly separable")
        self._whiten_coordinates(fitted[0], weights[0], coordinates)
        self._variances = None
        if has_weak_penalty:
            self._variances = self._estimate_variances(fitted, weights, coordinates)[0]
        full_solution = self.solve_resamples(weights, coordinates)
        if not full_solution.is_optimal[0]:
            raise UnsupportedError(NOT_CONVERGED_REASON)
        self._design_effect = (weights**2).sum() / weights.sum()
        return full_solution

    def check_agreement(
        self, difference: Array, full_solution: LinearSolution, coordinates: FeatureCoordinates
    ) -> None:
        if (
            self._compute_mean_squares(full_solution.moments, coordinates).max()
            > _UNSCALED_MEAN_SQUARE
        ):
            self.check_iteration_count(_UNSCALED_ITERATION_RATIO)
        if self.final_problem.is_inspected:
            has_agreement = self._has_coefficient_agreement(
                difference, full_solution.moments, coordinates
            )
        else:
            has_agreement = self._has_prediction_agreement(
                difference, self._compute_penalties(coordinates)[0]
            )
        if not has_agreement:
            raise UnsupportedError(NOT_CONVERGED_REASON)

    def solve_resamples(self, weights: Array, coordinates: FeatureCoordinates) -> LinearSolution:
        moments, is_well_posed = self.compute_moments(weights, coordinates)
        fitted = np.zeros((len(weights), *self.shape))
        step_counts = np.zeros(len(weights), np.int32)
        selection = slice(None) if is_well_posed.all() else is_well_posed
        fitted[selection], step_counts[selection] = self._minimize_loss(
            weights[selection], coordinates.take_resamples(selection), 60
        )
        fitted[:, :, 1:] *= moments.variance[:, None] > 0  # Constant features get 0.
        fitted[:, :, 0] *= coordinates.has_intercept
        score, variance = self._compute_score(fitted, weights, coordinates)
        # This is the score statistic (Rao 1948) for each coefficient, with the resample's variance.
        # It is dimensionless, and near 1 if one row, or rows of one sign, dominate the score.
        penalties = self._compute_penalties(coordinates)[:, None]
        max_squared_score = OPTIMALITY_TOLERANCE**2 * (variance + penalties)
        is_optimal = (step_counts > 0) & np.all(score**2 <= max_squared_score, axis=(1, 2))
        is_optimal &= self._is_optimum_reached(fitted, variance, moments, coordinates)
        if self._variances is not None:
            variances = self._estimate_variances(fitted, weights, coordinates)
            is_optimal &= (variances < 25 * self._variances).all(axis=1)
        return LinearSolution(fitted, is_optimal, moments, self.make_diagnostics(step_counts))

    def _compute_penalties(self, coordinates: FeatureCoordinates) -> Array:
        """Return the L2 factor of each standardized coefficient, or 1 for an unused one."""
        feature_penalties = np.where(
            coordinates.retained_mask, self.penalty.l2 / coordinates.feature_scale**2, 1.0
        )
        return np.pad(
            feature_penalties, [(0, 0), (1, 0)], constant_values=not coordinates.has_intercept
        )

    def _whiten_coordinates(
        self, start: Array, weights: Array, coordinates: FeatureCoordinates
    ) -> None:
        """Set coordinates with origin `start` in which the Hessian at `start` is the identity."""
        output_count, column_count = self.shape
        hessian = np.zeros((output_count, column_count, output_count, column_count))
        for chunk in split_range(len(weights), max(256, 2**20 // start.size)):
            check_interrupt()
            selection = slice(chunk.start, chunk.stop)
            (features,) = coordinates.project_sums(self.basis.matrix[None, selection])
            weight = weights[selection, None]
            probability = (
                expit(features @ start.T)
                if output_count == 1
                else softmax(features @ start.T, axis=1)
            )
            blocks = weight * probability * (1 - probability if output_count == 1 else 1)
            for k in range(output_count):
                hessian[k, :, k] += (features * blocks[:, k, None]).T @ features
            if output_count > 1:
                joint = (np.sqrt(weight) * probability)[:, :, None] * features[:, None]
                joint = joint.reshape(len(features), -1)
                hessian -= (joint.T @ joint).reshape(hessian.shape)
        self._information = np.trace(hessian[:, 0, :, 0])
        hessian += np.einsum(
            "kl,ij->kilj", np.eye(output_count), np.diag(self._compute_penalties(coordinates)[0])
        )
        # Regularize the direction that shifts all classes' scores equally, which is not identified.
        if output_count > 1:
            hessian += np.eye(column_count)[None, :, None, :]
        try:
            whitening = np.linalg.inv(np.linalg.cholesky(hessian.reshape(start.size, -1)))
        except np.linalg.LinAlgError:
            whitening = np.full((1, 1), np.inf)
        # A column's sum of squares is the variance of a standardized coefficient.
        if not (whitening**2).sum(axis=0).max() < 1e3:
            raise UnsupportedError(
                "the classes are nearly separable, or the features nearly collinear (as are the "
                "columns for all levels of a category)"
            )
        self._start, self._whitening = start, whitening

    def _minimize_loss(
        self, weights: Array, coordinates: FeatureCoordinates, max_steps: int
    ) -> tuple[Array, Array]:
        """Return each resample's coefficients and step count, which is 0 without convergence."""
        penalties, basis_matrix = self._compute_penalties(coordinates), self.basis.matrix

        def to_coefficients(points: Array) -> Array:
            return self._start + (points @ self._whitening).reshape(-1, *self.shape)

        def compute_gradient(points: Array, active: Array) -> Array:
            trial, active_coordinates = to_coefficients(points), coordinates.take_resamples(active)
            chunks = self.iter_residuals(trial, active_coordinates, weights, active)
            sums = sum(residuals @ basis_matrix[selection] for selection, residuals in chunks)
            loss_gradient = active_coordinates.project_sums(
                np.reshape(sums, (len(active), -1, basis_matrix.shape[1]))
            )
            return (loss_gradient + trial * penalties[active, None]).reshape(
                points.shape
            ) @ self._whitening.T

        points, step_counts = minimize_batch(
            compute_gradient, len(weights), self._start.size, max_steps
        )
        return to_coefficients(points), step_counts

    def _compute_score(
        self, fitted: Array, weights: Array, coordinates: FeatureCoordinates
    ) -> tuple[Array, Array]:
        """Return the gradient at `fitted`, and its variance: the sum of its squared terms."""
        basis_matrix = self.basis.matrix
        sums = np.zeros((3, len(fitted) * self.shape[0], basis_matrix.shape[1]))
        for selection, residuals in self.iter_residuals(
            fitted, coordinates, weights, np.arange(len(fitted))
        ):
            sums[0] += residuals @ basis_matrix[selection]
            np.square(residuals, out=residuals)
            sums[2] += residuals @ self.squared_basis[selection]
            if not self.is_centered:
                sums[1] += residuals @ basis_matrix[selection]
        score, linear, squares = sums.reshape(3, len(fitted), -1, basis_matrix.shape[1])
        linear[..., 0] = squares[..., 0]
        score = (
            coordinates.project_sums(score) + fitted * self._compute_penalties(coordinates)[:, None]
        )
        return score, coordinates.project_squares(linear, squares)

    def _is_optimum_reached(
        self,
        fitted: Array,
        variance: Array,
        moments: FeatureMoments,
        coordinates: FeatureCoordinates,
    ) -> Array:
        """Return a mask of the resamples on which scikit-learn must stop near the optimum.

        It stops when the mean gradient is below `tol`. With rare events or a feature of small
        scale, that can be many standard errors from the optimum.
        """
        squared_scales = np.pad(coordinates.feature_scale**2, [(0, 0), (1, 0)], constant_values=1.0)
        is_varying = np.pad(
            moments.variance > 0, [(0, 0), (1, 0)], constant_values=coordinates.has_intercept
        )
        squared_tolerance = (
            is_varying * (self.model.tol * moments.weight[:, None]) ** 2 / squared_scales
        )[:, None]
        if self.final_problem.is_inspected:
            is_reached = np.all(
                squared_tolerance <= _MAX_COEFFICIENT_ERROR**2 * variance, axis=(1, 2)
            )
        else:  # A coefficient affects predictions to the extent that the data determine it.
            curvature = variance + self._compute_penalties(coordinates)[:, None]
            influence = np.nan_to_num(variance / curvature**2)
            # The solver starts at zero, so a coefficient's error is at most its magnitude.
            initial_error = np.where(np.arange(self.shape[1]), (fitted * curvature) ** 2, np.inf)
            stopping_error = (influence * np.minimum(squared_tolerance, initial_error)).sum(
                axis=(1, 2)
            )
            is_reached = stopping_error <= _MAX_PREDICTION_ERROR**2 * (influence * variance).sum(
                axis=(1, 2)
            )
        if self.model.solver.startswith("newton"):
            return is_reached
        mean_squares = self._compute_mean_squares(moments, coordinates)
        return is_reached & (mean_squares < _MAX_MEAN_SQUARE).all(axis=1)

    def _compute_mean_squares(
        self, moments: FeatureMoments, coordinates: FeatureCoordinates
    ) -> Array:
        """Return each feature's mean square in each resample, in the estimator's units."""
        means = moments.mean + self.is_centered * coordinates.origin
        return coordinates.feature_scale**2 * (means**2 + moments.variance)

    def _estimate_variances(
        self, fitted: Array, weights: Array, coordinates: FeatureCoordinates
    ) -> Array:
        """Return approximate coefficient variances, which diverge if collinear or separable."""
        resample_count, basis_matrix = len(fitted), self.basis.matrix
        chunks = self.iter_residuals(fitted, coordinates, weights, np.arange(resample_count))
        curvature = np.nan_to_num(np.abs(np.hstack([residuals for _, residuals in chunks])))
        output_coordinates = coordinates.take_resamples(
            np.arange(resample_count).repeat(self.shape[0])
        )
        hessians = np.nan_to_num(
            output_coordinates.project_products(
                compute_cross_products(curvature, basis_matrix[:, :-1], basis_matrix[:, -1])
            )
        )
        diagonal = np.einsum("bjj->bj", hessians)
        diagonal += np.nan_to_num(self._compute_penalties(output_coordinates)) + 1e-12 * (
            diagonal + 1
        )
        return np.abs(np.einsum("bjj->bj", np.linalg.inv(hessians))).reshape(resample_count, -1)

    def _has_prediction_agreement(self, difference: Array, penalties: Array) -> bool:
        """Return whether `difference` changes predictions little relative to their variance."""
        whitened = np.linalg.solve(self._whitening.T, difference.ravel())
        prediction_distance = whitened @ whitened - (difference**2 * penalties).sum()
        degrees_of_freedom = (
            difference.size
            - ((self._whitening**2).sum(axis=0).reshape(difference.shape) * penalties).sum()
        )
        max_distance = AGREEMENT_TOLERANCE**2 * self._design_effect * degrees_of_freedom
        return bool(
            prediction_distance <= max(max_distance, _NEGLIGIBLE_LOG_ODDS**2 * self._information)
        )

    def _has_coefficient_agreement(
        self, difference: Array, moments: FeatureMoments, coordinates: FeatureCoordinates
    ) -> bool:
        """Return whether `difference` is small relative to the sandwich standard errors.

        It may be small by chance, so the error that the solver's stopping rule permits must be
        small too. Along a principal axis, that error is the smaller of `tol` and the whole score.
        """
        feature_scales = np.append(1.0, coordinates.feature_scale[0])
        whitening = self._whitening.reshape(-1, *self.shape) / feature_scales
        if self.shape[0] > 1:
            whitening = whitening - whitening.mean(axis=1, keepdims=True)
        _, singular_values, axes = np.linalg.svd(
            whitening.reshape(difference.size, difference.size)
        )
        loadings, inverse = axes**2, singular_values**2
        penalty = self.penalty.l2 * loadings.reshape(-1, *self.shape)[:, :, 1:].sum(axis=(1, 2))
        variances = self._design_effect * inverse * (1 - penalty * inverse).clip(0)
        axis_errors = np.minimum(variances, (inverse * self.model.tol * moments.weight[0]) ** 2)
        is_varying = np.tile(
            np.append(coordinates.has_intercept, moments.variance[0] > 0), self.shape[0]
        )
        sampling_variance = (variances @ loadings)[is_varying]
        stopping_error = (axis_errors @ loadings)[is_varying]
        is_close = (difference / feature_scales).ravel()[
            is_varying
        ] ** 2 <= AGREEMENT_TOLERANCE**2 * sampling_variance
        return bool(
            np.all(
                is_close & (stopping_error <= (2 * _MAX_COEFFICIENT_ERROR) ** 2 * sampling_variance)
            )
        )
