"""What the two logistic solvers share: the penalty, the residuals and the feature moments."""

import functools
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastboot._types import Array
from fastboot.arrays.exponential import compute_exp
from fastboot.arrays.jit import reduction_kernel
from fastboot.execution.threads import split_range
from fastboot.learners.linear.base import FeatureMoments, LinearLearner
from fastboot.learners.linear.coordinates import FeatureCoordinates
from fastboot.learners.linear.gram import MAX_GRAM_FEATURES
from fastboot.learners.protocol import UnsupportedError

NOT_CONVERGED_REASON = (
    "scikit-learn's fit may not have converged (try tol=1e-8, on scaled features)"
)
#: In standard errors: a fit's maximum distance from the optimum, and from scikit-learn's fit.
OPTIMALITY_TOLERANCE, AGREEMENT_TOLERANCE = 0.05, 0.2
#: A bound on the ratio of the iterations on a resample to those on all rows. The measured
#: maximum is 1.35 on scaled features.
_ITERATION_RATIO = 1.5


class LogisticPenalty(NamedTuple):
    """The factors of the coefficients' L1 norm, and of half their squared L2 norm."""

    l1: float
    l2: float

    @classmethod
    def from_estimator(cls, model: Any) -> LogisticPenalty:
        """Read the penalty from `alpha`, or from the deprecated `C` if that is set."""
        regularization_strength = model.alpha if isinstance(model.C, str) else 1 / model.C
        return cls(
            float(regularization_strength * model.l1_ratio),
            float(regularization_strength * (1 - model.l1_ratio)),
        )


class LikelihoodLearner(LinearLearner):
    """A logistic regression. Its `shape` is that of one fit: (outputs, 1 + features)."""

    supported_parameters = frozenset(
        {"C", "alpha", "l1_ratio", "class_weight", "solver", "tol", "max_iter"}
    )
    max_coefficients: int

    def check_options(self) -> None:
        classes, self._codes = self.final_problem.labels  # type: ignore[misc]
        self.penalty = LogisticPenalty.from_estimator(self.model)
        self.shape = (1 if len(classes) == 2 else len(classes), 1 + self.feature_count)
        # A step costs O(coefficients**2 + rows * coefficients), so a large model is faster
        # only with more rows than coefficients.
        row_count = self.final_problem.n
        size_limit = max(min(MAX_GRAM_FEATURES + 1, 2 * row_count), row_count // 2)
        if np.prod(self.shape) > min(self.max_coefficients, size_limit):
            raise UnsupportedError(
                f"the model has too many coefficients for a speedup: {np.prod(self.shape)} "
                f"for {row_count} rows"
            )
        self._class_indicators = np.equal.outer(self._codes, np.arange(len(classes))).astype(
            np.float64
        )
        self.solver_name = self.get_reference_fit().solver_
        self.check_iteration_count(_ITERATION_RATIO)

    def check_iteration_count(self, iteration_ratio: float) -> None:
        """Raise UnsupportedError if `iteration_ratio` * `n_iter_` would reach `max_iter`."""
        iteration_count, max_iter = self.get_reference_fit().n_iter_.max(), self.model.max_iter
        if iteration_ratio * iteration_count >= max_iter:
            raise UnsupportedError(
                f"the solver takes {iteration_count} of max_iter={max_iter} iterations on all "
                "rows, so its fits may not have converged (scale X, or increase max_iter)"
            )

    def compute_moments(
        self, weights: Array, coordinates: FeatureCoordinates
    ) -> tuple[FeatureMoments, Array]:
        """Return each resample's moments, and whether they are accurate and it has all classes."""
        sums = (weights @ self.basis.matrix)[:, None]
        squares = (weights @ self.squared_basis)[:, None]
        moments = FeatureMoments.from_sums(
            sums[:, 0, 0],
            coordinates.project_sums(sums)[:, 0, 1:],
            coordinates.project_squares(sums, squares)[:, 0, 1:],
            self.is_centered,
        )
        return moments, moments.is_accurate & (weights @ self._class_indicators > 0).all(axis=1)

    @cached_property
    def squared_basis(self) -> Array:
        return self.basis.matrix**2

    def iter_residuals(
        self, fitted: Array, coordinates: FeatureCoordinates, weights: Array, active: Array
    ) -> Iterator[tuple[slice, Array]]:
        """Yield chunks of rows, with weighted residuals of shape (active * outputs, rows).

        `fitted` and `coordinates` are those of the active resamples alone.
        """
        basis_matrix = self.basis.matrix
        coefficients = coordinates.expand_coefficients(fitted).reshape(-1, basis_matrix.shape[1])
        for chunk in split_range(len(basis_matrix), max(256, 2**16 // len(coefficients))):
            selection = slice(chunk.start, chunk.stop)
            scores = coefficients @ basis_matrix[selection].T
            by_output = scores.reshape(len(active), -1, len(chunk))
            _compute_residuals(
                by_output, weights, active, self._codes, selection.start, np.empty((2, len(chunk)))
            )
            yield selection, scores

    def make_diagnostics(self, step_counts: Array) -> Any:
        """Return a function from a tile index to that fit's `n_iter_` and `solver_`."""
        return functools.partial(_get_solver_attributes, self.solver_name, step_counts)


def _get_solver_attributes(solver: str, step_counts: Array, index: int) -> dict[str, Any]:
    return {"n_iter_": step_counts[index : index + 1].copy(), "solver_": solver}


@reduction_kernel
def _compute_residuals(
    scores: Array, weights: Array, active: Array, codes: Array, start: int, buffers: Array
) -> None:
    """Replace `scores` by the weighted residuals, `weight * (probability - outcome)`.

    `scores` has shape (active, outputs, chunk rows), and covers the rows from `start`. `active`
    indexes the first axis of `weights`, `codes` holds each row's class, and `buffers` has shape
    (2, chunk rows).
    """
    output_count, n = scores.shape[1], scores.shape[2]
    labels, max_score, normalizer = codes[start:], buffers[0], buffers[1]
    for a in range(len(active)):
        weight = weights[active[a], start:]
        if output_count == 1:
            row = scores[a, 0]
            for i in range(n):
                row[i] = weight[i] * (1 / (1 + compute_exp(-row[i])) - labels[i])
            continue
        max_score.fill(-np.inf)
        normalizer.fill(0.0)
        for row in scores[a]:
            for i in range(n):
                max_score[i] = max(max_score[i], row[i])
        for row in scores[a]:
            for i in range(n):
                row[i] = compute_exp(row[i] - max_score[i])
                normalizer[i] += row[i]
        for k in range(output_count):
            row = scores[a, k]
            for i in range(n):
                row[i] = weight[i] * (row[i] / normalizer[i] - (labels[i] == k))
