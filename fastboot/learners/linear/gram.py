"""Weighted cross products, computed for all resamples as one matrix product with the weights."""

from typing import NamedTuple

import numpy as np

from fastboot._types import Array
from fastboot.arrays.jit import kernel
from fastboot.execution.scheduler import BatchConfig
from fastboot.execution.threads import split_range
from fastboot.learners.linear.base import FeatureMoments, LinearLearner, LinearSolution
from fastboot.learners.linear.coordinates import FeatureCoordinates
from fastboot.learners.protocol import UnsupportedError
from fastboot.statistics.moments import CenteredColumns

#: With more columns, a Gram matrix for each resample costs more than scikit-learn's fit.
MAX_GRAM_FEATURES = 256
_MAX_SHARED_COLUMNS = 48  # With more columns, a separate product for each resample is faster.
#: In standard errors: the maximum distance from an iterative solver's fit to the compiled one.
_AGREEMENT_TOLERANCE = 0.1


class NormalEquations(NamedTuple):
    """The normal equations of some resamples. The first axis of each array is the resample."""

    moments: FeatureMoments
    #: The centered cross products of the features and the target, which is last.
    products: Array
    target_mean: Array

    def assemble_coefficients(self, coef: Array) -> Array:
        """Prepend the intercepts to `coef`, giving shape (resamples, 1, 1 + features)."""
        intercepts = self.target_mean - (coef * self.moments.mean).sum(axis=1)
        return np.column_stack([intercepts, coef])[:, None]


class GramLearner(LinearLearner):
    """A least-squares model, with or without a penalty, which needs only cross products."""

    def check_options(self) -> None:
        if np.ndim(getattr(self.model, "alpha", 0.0)):
            raise UnsupportedError("alpha must be a scalar; got an array")
        if self.feature_count > MAX_GRAM_FEATURES:
            raise UnsupportedError(
                f"X is too wide for a speedup: {self.feature_count} > {MAX_GRAM_FEATURES} columns"
            )
        target = np.array(self.final_problem.target, np.float64)
        self._shift = CenteredColumns(target[None]).center.item() if self.is_centered else 0.0
        self._target = target - self._shift

    @property
    def is_exact(self) -> bool:
        """Whether scikit-learn's fit can differ from the compiled one only by float64 rounding."""
        return False

    def make_batch_config(self, resample_count: int) -> BatchConfig:
        n = self.final_problem.n
        column_count = self.basis.matrix.shape[1] + 1
        row_limit = min(max(2**20 // n, min(16, 2**22 // n)), max(50, 2**17 // n))
        tile_size = max(1, min(row_limit, 2**19 // column_count**2))
        return BatchConfig(
            tile_size, 0.03 * n * column_count**2 + 0.1 * column_count**3 + 5 * n, uses_blas=True
        )

    def build_normal_equations(
        self, weights: Array, coordinates: FeatureCoordinates
    ) -> NormalEquations:
        basis_products = compute_cross_products(weights, self.basis.matrix, self._target)
        weight = basis_products[:, 0, 0]
        target_mean = self.is_centered * basis_products[:, 0, -1] / basis_products[:, 0, 0]
        products = np.empty((len(basis_products), self.feature_count + 2, self.feature_count + 2))
        products[:, :-1, :-1] = coordinates.project_products(basis_products[:, :-1, :-1])
        products[:, -1, :-1] = products[:, :-1, -1] = coordinates.project_sums(
            basis_products[:, -1:, :-1]
        )[:, 0]
        products[:, -1, -1] = basis_products[:, -1, -1]
        sums, squares = products[:, 0, 1:], np.einsum("bjj->bj", products)[:, 1:-1]
        moments = FeatureMoments.from_sums(weight, sums[:, :-1], squares, self.is_centered)
        centered_products = (
            products[:, 1:, 1:] - sums[:, :, None] * (sums / weight[:, None])[:, None]
        )
        return NormalEquations(moments, centered_products, self._shift + target_mean)

    def solve_equations(
        self, equations: NormalEquations, coordinates: FeatureCoordinates
    ) -> LinearSolution:
        raise NotImplementedError

    def solve_resamples(self, weights: Array, coordinates: FeatureCoordinates) -> LinearSolution:
        return self.solve_equations(self.build_normal_equations(weights, coordinates), coordinates)

    def solve_full_sample(self, weights: Array, coordinates: FeatureCoordinates) -> LinearSolution:
        self._full_equations = self.build_normal_equations(weights, coordinates)
        full_solution = self.solve_equations(self._full_equations, coordinates)
        if not full_solution.is_optimal[0]:
            raise UnsupportedError("the normal equations of X are ill-conditioned")
        return full_solution

    def check_agreement(
        self, difference: Array, full_solution: LinearSolution, coordinates: FeatureCoordinates
    ) -> None:
        rounding_error = (
            1e-7 * self._target.std() + 1e-14 * np.abs(self._target + self._shift).max()
        )
        if (np.abs(difference) <= rounding_error + 1e-7 * np.abs(full_solution.coefficients)).all():
            return
        (products,) = self._full_equations.products
        weight, mean = full_solution.moments.weight[0], full_solution.moments.mean[0]
        gram, coef = products[:-1, :-1], difference[0, 1:]
        residual = np.append(-full_solution.coefficients[0, 0, 1:], 1.0)
        variance = _AGREEMENT_TOLERANCE**2 * (residual @ products @ residual) / self.final_problem.n
        mean_term = weight * (difference[0, 0] + coef @ mean) ** 2
        has_agreement = coef @ gram @ coef + mean_term <= variance * (self.feature_count + 1)
        if self.final_problem.is_inspected:
            variances = variance * np.linalg.pinv(gram, hermitian=True).diagonal()
            has_agreement &= (coef**2 <= variances).all()
        if self.is_exact or not has_agreement:
            raise UnsupportedError(
                "scikit-learn's fit differs from the compiled one, and may not have converged"
            )


def compute_cross_products(weights: Array, matrix: Array, target: Array) -> Array:
    """Return the weighted cross products of the columns of `matrix`, followed by `target`.

    `weights` has shape (resamples, rows). The result has shape (resamples, columns, columns).
    """
    column_count = matrix.shape[1] + 1
    sums_by_pair = np.empty((len(weights), column_count, column_count))
    if column_count > _MAX_SHARED_COLUMNS or len(weights) < column_count // 24:
        for row_weights, out in zip(weights, sums_by_pair, strict=True):
            nonzero_rows = np.flatnonzero(row_weights)
            rows = np.column_stack([matrix.take(nonzero_rows, axis=0), target[nonzero_rows]])
            rows *= np.sqrt(row_weights[nonzero_rows, None])
            out[...] = rows.T @ rows
        return sums_by_pair
    first, second = np.triu_indices(column_count)
    chunk_size = max(64, 2**16 // len(first))
    sums, products = np.zeros((len(weights), len(first))), np.empty((len(first), chunk_size))
    for chunk in split_range(len(matrix), chunk_size):
        selection = slice(chunk.start, chunk.stop)
        _multiply_pairs(
            matrix[selection], target[selection], np.empty((column_count, chunk_size)), products
        )
        sums += weights[:, selection] @ products[:, : len(chunk)].T
    sums_by_pair[:, first, second] = sums_by_pair[:, second, first] = sums
    return sums_by_pair


@kernel
def _multiply_pairs(rows: Array, target: Array, columns: Array, out: Array) -> None:
    """Write to `out[pair, i]` the product in row i of each pair of columns of [`rows`, `target`].

    The pairs are in the order of `np.triu_indices`. `columns` is a buffer for the transpose.
    """
    for i in range(len(rows)):
        columns[-1, i] = target[i]
        for j in range(rows.shape[1]):
            columns[j, i] = rows[i, j]
    pair = 0
    for j in range(len(columns)):
        for k in range(j, len(columns)):
            product, first, second = out[pair], columns[j], columns[k]
            for i in range(len(rows)):
                product[i] = first[i] * second[i]
            pair += 1
