"""Least squares and ridge (Hoerl and Kennard 1970)."""

import functools
from typing import Any

import numpy as np
from sklearn.linear_model import Ridge

from fastboot._types import Array
from fastboot.arrays.jit import reduction_kernel
from fastboot.learners.linear.base import LinearSolution
from fastboot.learners.linear.coordinates import FeatureCoordinates
from fastboot.learners.linear.gram import GramLearner, NormalEquations
from fastboot.learners.protocol import UnsupportedError

#: LinearRegression's default `tol`: singular values below this fraction of the largest count as 0.
_RANK_TOLERANCE = 1e-6


class LeastSquaresLearner(GramLearner):
    """Solves the normal equations. Each resample's own condition number bounds its error."""

    supported_parameters = frozenset({"alpha", "copy_X", "n_jobs", "tol"})

    def check_options(self) -> None:
        super().check_options()
        self._is_ridge = type(self.model) is Ridge
        self._alpha = float(getattr(self.model, "alpha", 0))
        if self.feature_count > (
            self.final_problem.n if self._alpha else self.final_problem.n // 2
        ):
            raise UnsupportedError(
                f"X is too wide for a speedup: {self.feature_count} columns for "
                f"{self.final_problem.n} rows"
            )
        if not self._is_ridge and self.model.tol > _RANK_TOLERANCE:
            raise UnsupportedError(
                f"tol={self.model.tol} is not compiled; it must be at most {_RANK_TOLERANCE}"
            )
        reference_attributes = vars(self.get_reference_fit())
        self._solver_attributes = {
            name: reference_attributes[name]
            for name in ("n_iter_", "solver_")
            if name in reference_attributes
        }

    @property
    def is_exact(self) -> bool:
        is_rounded = self.preprocessing is not None and not self.preprocessing.is_exact
        return not (self.is_float32 or self.is_sparse or is_rounded)

    @property
    def _requires_full_rank(self) -> bool:
        """Whether the estimator's fit of a singular problem may differ from the minimum-norm one.

        Unpenalized Ridge has no rank cutoff, and a smaller `tol` keeps singular values that the
        normal equations cannot distinguish from 0.
        """
        return not self._alpha if self._is_ridge else self.model.tol < _RANK_TOLERANCE

    def solve_equations(
        self, equations: NormalEquations, coordinates: FeatureCoordinates
    ) -> LinearSolution:
        moments = equations.moments
        products = equations.products
        squared_scales = coordinates.feature_scale**2
        is_varying = moments.variance > 0
        coef, is_optimal = self._solve_and_verify(products, is_varying, squared_scales)
        is_collinear = np.zeros_like(is_optimal)
        if self._requires_full_rank:
            is_optimal &= (is_varying | ~coordinates.retained_mask).all(axis=1)
        elif not (self._is_ridge or self.is_float32 or is_optimal.all()):
            is_collinear = ~is_optimal & np.isfinite(products).all(axis=(1, 2))
            constrained = _add_minimum_norm_constraints(
                products[is_collinear], is_varying[is_collinear], squared_scales[is_collinear]
            )
            coef[is_collinear], is_optimal[is_collinear] = self._solve_and_verify(
                constrained, is_varying[is_collinear], squared_scales[is_collinear]
            )
        if self._solver_attributes.get("solver_") == "sparse_cg":
            coef = _run_conjugate_gradients(
                products, coordinates.feature_scale, self._alpha, self.model.tol
            )
            is_optimal &= np.isfinite(coef).all(axis=1)
        diagnostics: Any = functools.partial(_compute_rank_attributes, products, coordinates)
        if self._is_ridge or self.is_sparse:
            diagnostics = functools.partial(_get_fixed_attributes, self._solver_attributes)
        coefficients = equations.assemble_coefficients(coef)
        return LinearSolution(
            coefficients, is_optimal & moments.is_accurate, moments, diagnostics, is_collinear
        )

    def _solve_and_verify(
        self, products: Array, is_varying: Array, squared_scales: Array
    ) -> tuple[Array, Array]:
        """Return the coefficients, and a mask of systems so well conditioned that solvers agree."""
        # A column of zeros gets the coefficient 0, as in the minimum-norm solution.
        ridge = np.where(is_varying, self._alpha / squared_scales, 1.0)
        coef, inverse_diagonal = np.empty((2, *ridge.shape))
        _solve_cholesky(products, ridge, np.empty((2, *products.shape[1:])), coef, inverse_diagonal)
        diagonal = np.einsum("bjj->bj", products)[:, :-1] + ridge
        is_optimal = (diagonal * inverse_diagonal).sum(axis=1) < (1e5 if self.is_float32 else 1e7)
        if not self._alpha:
            # scikit-learn drops singular values below this fraction of the largest.
            cutoff = max(
                _RANK_TOLERANCE, self.is_float32 * self.final_problem.n * np.finfo(np.float32).eps
            )
            max_eigenvalue = (is_varying * diagonal * squared_scales).max(
                axis=1
            ) * self._compute_eigenvalue_bound(products, is_varying)
            is_optimal &= (
                max_eigenvalue * (is_varying * inverse_diagonal / squared_scales).sum(axis=1)
                < 0.5 / cutoff**2
            )
        return coef, is_optimal

    @staticmethod
    def _compute_eigenvalue_bound(products: Array, is_varying: Array) -> Array:
        """Bound the largest eigenvalue of each resample's correlation matrix (Gershgorin 1931)."""
        norms = np.where(is_varying, np.sqrt(np.einsum("bjj->bj", products)[:, :-1]), np.inf)
        row_sums = np.abs(products[:, :-1, :-1]) @ (1 / norms)[..., None] / norms[..., None]
        return row_sums.max(axis=(1, 2), initial=0)


def _add_minimum_norm_constraints(
    products: Array, is_varying: Array, squared_scales: Array
) -> Array:
    """Return nonsingular `products` whose solution is the minimum-norm least-squares solution.

    That solution is orthogonal to the null space of the features, in the estimator's units.
    """
    gram = products[:, :-1, :-1]
    norms = np.sqrt(np.where(is_varying, np.einsum("bjj->bj", gram), 1.0))
    constant_diagonal = ~is_varying[:, None] * np.eye(gram.shape[1])
    correlations = gram / norms[:, :, None] / norms[:, None] + constant_diagonal
    eigenvalues, eigenvectors = np.linalg.eigh(correlations)
    constraints = (
        eigenvectors * (eigenvalues < 1e-13)[:, None] / (norms**2 * squared_scales)[..., None]
    )
    constraints /= np.linalg.norm(constraints, axis=1, keepdims=True).clip(1e-300)
    constraints *= norms[..., None]
    constrained = products.copy()
    constrained[:, :-1, :-1] += constraints @ constraints.swapaxes(1, 2)
    return constrained


def _run_conjugate_gradients(
    products: Array, feature_scale: Array, alpha: float, tol: float
) -> Array:
    """Return the coefficients at which scikit-learn's sparse_cg stops (Hestenes and Stiefel 1952).

    For a rare category they can be far from the exact solution. They are NaN without convergence.
    """
    residual = products[:, -1, :-1] * feature_scale
    coef = np.zeros(feature_scale.shape)
    direction = residual
    squares = (residual**2).sum(axis=1)
    threshold = tol**2 * squares
    for _ in range(10 * feature_scale.shape[1]):
        if not (is_active := squares > threshold).any():
            return coef * feature_scale
        gram_direction = (
            feature_scale * (products[:, :-1, :-1] @ (feature_scale * direction)[..., None])[..., 0]
        )
        gram_direction += alpha * direction
        step = np.where(is_active, squares / (direction * gram_direction).sum(axis=1), 0.0)[:, None]
        coef, residual = coef + step * direction, residual - step * gram_direction
        squares, previous_squares = (residual**2).sum(axis=1), squares
        direction = (
            residual + np.where(is_active, squares / previous_squares, 0.0)[:, None] * direction
        )
    return np.where((squares > threshold)[:, None], np.nan, coef * feature_scale)


def _get_fixed_attributes(attributes: dict[str, Any], index: int) -> dict[str, Any]:
    return attributes


def _compute_rank_attributes(
    products: Array, coordinates: FeatureCoordinates, index: int
) -> dict[str, Any]:
    """Return the `singular_` and `rank_` of LinearRegression for the resample at `index`."""
    retained_mask, feature_scale = (
        coordinates.retained_mask[index],
        coordinates.feature_scale[index],
    )
    gram = (products[index, :-1, :-1] * np.outer(feature_scale, feature_scale))[
        np.ix_(retained_mask, retained_mask)
    ]
    singular = np.sqrt(np.linalg.eigvalsh(gram).clip(0))[::-1]
    return {"singular_": singular, "rank_": int((singular > _RANK_TOLERANCE * singular[0]).sum())}


@reduction_kernel
def _solve_cholesky(
    products: Array, ridge: Array, buffers: Array, coef: Array, inverse_diagonal: Array
) -> None:
    """Solve each resample's ridge system by Cholesky. A singular one gives NaN or infinity.

    `products` has shape (resamples, p + 1, p + 1), with the target last, and `buffers` holds two
    such matrices. `ridge` is added to the diagonal. It and the outputs `coef` and
    `inverse_diagonal` have shape (resamples, p).
    """
    lower, upper, p = buffers[0], buffers[1], coef.shape[1]
    for b in range(len(products)):
        for j in range(p):
            for i in range(j, p + 1):
                remainder = products[b, i, j] + (ridge[b, j] if i == j else 0.0)
                for k in range(j):
                    remainder -= lower[np.uint64(i), k] * lower[j, k]
                lower[i, j] = np.sqrt(remainder) if i == j else remainder / lower[j, j]
        for j in range(p):  # Row j of `upper` becomes column j of the inverse of `lower`.
            coefficient = squares = 0.0
            for i in range(j, p):
                remainder = 1.0 if i == j else 0.0
                for k in range(np.uint64(j), np.uint64(i)):
                    remainder -= lower[i, k] * upper[j, k]
                upper[j, i] = remainder / lower[i, i]
                coefficient += upper[j, i] * lower[p, i]
                squares += upper[j, i] ** 2
            coef[b, j], inverse_diagonal[b, j] = coefficient, squares
