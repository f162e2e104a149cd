"""Logistic regression with an L1 or elastic-net penalty, or with a solver such as liblinear.

Each Newton step is a lasso on the resample's own Hessian (Lee, Sun and Saunders 2014). Resamples
start at the full-sample fit.
"""

from typing import Any

import numpy as np

from fastboot._types import Array
from fastboot.arrays.jit import reduction_kernel
from fastboot.execution.scheduler import BatchConfig
from fastboot.execution.threads import check_interrupt
from fastboot.learners.fallback import FallbackLearner
from fastboot.learners.linear.base import FeatureMoments, LinearSolution
from fastboot.learners.linear.coordinates import FeatureCoordinates
from fastboot.learners.linear.elastic_net import run_coordinate_sweep
from fastboot.learners.linear.gram import MAX_GRAM_FEATURES, compute_cross_products
from fastboot.learners.linear.likelihood import (
    AGREEMENT_TOLERANCE,
    NOT_CONVERGED_REASON,
    LikelihoodLearner,
    LogisticPenalty,
)
from fastboot.learners.linear.logistic import LogisticLearner
from fastboot.learners.nesting import get_final_step
from fastboot.learners.protocol import Learner, UnsupportedError

#: In standard errors: a shorter Newton step is final, since the remaining error is its square.
_FINAL_STEP_LENGTH = 0.1
#: The maximum change per step in the log odds of a typical row, through any one feature.
_MAX_LOG_ODDS_STEP = 2.0
#: Up to this `tol`, the solvers stop within OPTIMALITY_TOLERANCE. The measured distances are
#: 0.03 standard errors at 1e-3, 0.1 at 1e-2 and 0.66 at 0.1.
_MAX_TOL = 1e-3


def make_logistic_learner(fallback: FallbackLearner, *arguments: object) -> Learner:
    """Return the learner for the estimator's penalty and solver."""
    model = get_final_step(fallback.problem.estimator)
    is_smooth = model.solver in ("auto", "lbfgs", "newton-cg", "newton-cholesky")
    learner_type: Any = (
        LogisticLearner
        if is_smooth and not LogisticPenalty.from_estimator(model).l1
        else SparseLogisticLearner
    )
    return learner_type(fallback, *arguments)


class SparseLogisticLearner(LikelihoodLearner):
    """A binary logistic regression, solved by the proximal Newton method."""

    max_coefficients = MAX_GRAM_FEATURES + 1

    def check_options(self) -> None:
        super().check_options()
        if self.shape[0] > 1:
            raise UnsupportedError(
                f"solver={self.model.solver!r} is compiled for 2 classes; got {self.shape[0]}"
            )
        if not sum(self.penalty):
            raise UnsupportedError(
                f"solver={self.model.solver!r} is not compiled without a penalty"
            )
        if self.model.tol > _MAX_TOL:
            raise UnsupportedError(f"with tol={self.model.tol}, the fits may not have converged")

    @property
    def is_centered(self) -> bool:
        # liblinear penalizes the intercept.
        return super().is_centered and self.model.solver != "liblinear"

    def make_batch_config(self, resample_count: int) -> BatchConfig:
        n, column_count = self.basis.matrix.shape
        tile_size = max(
            1,
            min(
                max(16, min(2**17 // n, resample_count // 4)), 2**21 // n, 2**19 // column_count**2
            ),
        )
        return BatchConfig(
            tile_size, n * (30 + 0.1 * column_count**2) + 50 * column_count**2, uses_blas=True
        )

    def solve_full_sample(self, weights: Array, coordinates: FeatureCoordinates) -> LinearSolution:
        self._start, self._feature_magnitudes = np.zeros(self.shape), np.ones(self.shape[1])
        self._feature_magnitudes[1:] = (
            np.abs(self.basis.matrix[:, 1 : self.shape[1]]).max(axis=0).clip(1, 10)
        )
        fitted, step_counts, _ = self._minimize_loss(weights, coordinates, 100, 20_000)
        self._start = fitted[0]
        if not step_counts[0]:
            raise UnsupportedError("the classes are separable or nearly separable")
        full_solution = self.solve_resamples(weights, coordinates)
        if not full_solution.is_optimal[0]:
            raise UnsupportedError(
                "the fit is not unique because of constant or collinear features "
                "(drop a level of each category)"
            )
        self._design_effect = (weights**2).sum() / weights.sum()
        (self._hessian,) = self._compute_derivatives(fitted, weights, coordinates, np.arange(1))[1]
        return full_solution

    def check_agreement(
        self, difference: Array, full_solution: LinearSolution, coordinates: FeatureCoordinates
    ) -> None:
        squared_tolerance = AGREEMENT_TOLERANCE**2 * self._design_effect
        nonzero_count = np.count_nonzero(full_solution.coefficients)
        has_agreement = difference[0] @ self._hessian @ difference[0] <= squared_tolerance * max(
            nonzero_count, 1
        )
        if self.final_problem.is_inspected:
            variances = np.linalg.pinv(self._hessian, hermitian=True).diagonal()
            has_agreement &= (difference[0] ** 2 <= squared_tolerance * variances).all()
        if not has_agreement:
            raise UnsupportedError(NOT_CONVERGED_REASON)

    def solve_resamples(self, weights: Array, coordinates: FeatureCoordinates) -> LinearSolution:
        moments, is_well_posed = self.compute_moments(weights, coordinates)
        if self.final_problem.is_inspected and coordinates.has_intercept and not self.is_centered:
            is_well_posed &= ~self._has_constant_feature(weights, moments, coordinates)
        fitted = np.zeros((len(weights), *self.shape))
        step_counts = np.zeros(len(weights), np.int32)
        selection, is_unique = np.flatnonzero(is_well_posed), np.zeros(len(weights), bool)
        fitted[selection], step_counts[selection], is_unique[selection] = self._minimize_loss(
            weights[selection], coordinates.take_resamples(selection), 20, 1000
        )
        return LinearSolution(
            fitted, (step_counts > 0) & is_unique, moments, self.make_diagnostics(step_counts)
        )

    def _has_constant_feature(
        self, weights: Array, moments: FeatureMoments, coordinates: FeatureCoordinates
    ) -> Array:
        """Return a mask of the resamples in which a nonzero feature is constant, to rounding.

        Such a feature is confounded with a penalized intercept. The uncentered `moments` hold its
        mean square in place of its variance, and so do not show that.
        """
        sums = coordinates.project_sums((weights @ self.basis.matrix)[:, None])[:, 0, 1:]
        squares = moments.variance * moments.weight[:, None]
        return ~FeatureMoments.from_sums(
            moments.weight, sums, squares, is_centered=True
        ).is_accurate

    def _compute_derivatives(
        self, fitted: Array, weights: Array, coordinates: FeatureCoordinates, active: Array
    ) -> tuple[Array, Array]:
        """Return the gradient and the Hessian of the loss, for the active resamples."""
        basis_matrix, active_coordinates = self.basis.matrix, coordinates.take_resamples(active)
        gradient = np.zeros((len(active), basis_matrix.shape[1]))
        curvature = np.empty((len(active), len(basis_matrix)))
        for selection, residuals in self.iter_residuals(
            fitted[active], active_coordinates, weights, active
        ):
            gradient += residuals @ basis_matrix[selection]
            _compute_curvatures(residuals, weights, active, selection.start, curvature)
        hessian = compute_cross_products(curvature, basis_matrix[:, :-1], basis_matrix[:, -1])
        return active_coordinates.project_sums(gradient[:, None])[
            :, 0
        ], active_coordinates.project_products(hessian)

    def _minimize_loss(
        self, weights: Array, coordinates: FeatureCoordinates, max_steps: int, max_sweeps: int
    ) -> tuple[Array, Array, Array]:
        """Return the coefficients, the step counts (0 if unconverged) and a uniqueness mask."""
        resample_count = len(weights)
        feature_scale = np.pad(
            np.abs(coordinates.feature_scale), [(0, 0), (1, 0)], constant_values=1.0
        )
        penalties = np.stack(
            [self.penalty.l1 / feature_scale, self.penalty.l2 / feature_scale**2], axis=1
        )
        penalties[:, :, 0] *= not self.is_centered
        fitted = np.tile(self._start, (resample_count, 1, 1))
        step_counts = np.zeros(resample_count, np.int32)
        is_unique = np.ones(resample_count, bool)
        active = np.arange(resample_count)
        for step in range(1, max_steps + 1):
            check_interrupt()
            if not len(active):
                break
            gradient, hessian = self._compute_derivatives(fitted, weights, coordinates, active)
            hessian, negative_gradient = np.ascontiguousarray(hessian), -gradient
            proposal = fitted[active, 0] * (np.einsum("bjj->bj", hessian) > 0)
            is_solved = np.empty(len(active), bool)
            _solve_lassos(
                hessian,
                penalties[active],
                max_sweeps,
                negative_gradient,
                proposal,
                np.empty(self.shape[1]),
                is_solved,
            )
            update = proposal - fitted[active, 0]
            step_ratio = (
                np.abs(update * self._feature_magnitudes).max(axis=1, keepdims=True)
                / _MAX_LOG_ODDS_STEP
            )
            fitted[active, 0] = np.where(
                step_ratio > 1, proposal - update * (1 - 1 / step_ratio), proposal
            )
            squared_length = np.einsum("bi,bij,bj->b", update, hessian, update, optimize=True)
            is_converged = (
                is_solved
                & (step_ratio[:, 0] < 0.1)
                & (squared_length < _FINAL_STEP_LENGTH**2 * self.shape[1] ** 0.5)
            )
            step_counts[active[is_converged]] = step
            if self.final_problem.is_inspected and not self.penalty.l2:
                is_unique[active[is_converged]] = _is_unique(
                    hessian[is_converged],
                    negative_gradient[is_converged],
                    penalties[active[is_converged], 0],
                )
            active = active[~is_converged]
        return fitted, step_counts, is_unique


def _is_unique(hessians: Array, negative_gradient: Array, penalties: Array) -> Array:
    """Return whether each lasso solution is unique (Tibshirani 2013).

    It is if the features whose gradient reaches their L1 penalty are linearly independent.
    """
    diagonal = np.einsum("bjj->bj", hessians)
    is_tied = (np.abs(negative_gradient) >= 0.99 * penalties) & (diagonal > 0)
    norms = np.where(is_tied, np.sqrt(diagonal), np.inf)
    untied_diagonal = ~is_tied[:, None] * np.eye(is_tied.shape[1])
    correlations = hessians / norms[:, :, None] / norms[:, None] + untied_diagonal
    return np.linalg.eigvalsh(correlations)[:, 0] > 1e-8


@reduction_kernel
def _compute_curvatures(
    residuals: Array, weights: Array, active: Array, start: int, out: Array
) -> None:
    """Write `weight * p * (1 - p)` to `out[:, start:]`, from the weighted `residuals`.

    `residuals` has shape (active, chunk rows), and `active` indexes the first axis of `weights`.
    """
    for a in range(len(active)):
        weight, curvature = weights[active[a], start:], out[a, start:]
        for i in range(residuals.shape[1]):
            magnitude = abs(residuals[a, i])
            curvature[i] = max(magnitude - magnitude * magnitude / max(weight[i], 1e-300), 0.0)


@reduction_kernel
def _solve_lassos(
    hessians: Array,
    penalties: Array,
    max_sweeps: int,
    negative_gradient: Array,
    coef: Array,
    previous_coef: Array,
    is_solved: Array,
) -> None:
    """Run coordinate sweeps until no coefficient changes by 0.001 standard errors.

    `coef` and `negative_gradient` have shape (resamples, coefficients), and are updated in place.
    `is_solved[b]` receives whether resample b converged, and `previous_coef` is a buffer.
    """
    for b in range(len(hessians)):
        for _ in range(max_sweeps):
            for j in range(len(previous_coef)):
                previous_coef[j] = coef[b, j]
            run_coordinate_sweep(hessians[b], penalties[b], False, negative_gradient[b], coef[b])
            max_change = 0.0
            for j in range(len(previous_coef)):
                max_change = max(
                    max_change, (coef[b, j] - previous_coef[j]) ** 2 * hessians[b, j, j]
                )
            is_solved[b] = max_change < 1e-6
            if is_solved[b]:
                break
