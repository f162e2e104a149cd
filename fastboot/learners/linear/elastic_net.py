"""The lasso and the elastic net, by coordinate descent (Friedman, Hastie and Tibshirani 2010).

As in scikit-learn, the solver starts at zero, cycles through the features and stops on the duality
gap. It therefore returns the same solution when there are several.
"""

import functools
from typing import Any

import numpy as np

from fastboot._types import Array, Scalar
from fastboot.arrays.jit import inline_kernel, reduction_kernel
from fastboot.learners.linear.base import LinearSolution
from fastboot.learners.linear.coordinates import FeatureCoordinates
from fastboot.learners.linear.gram import GramLearner, NormalEquations
from fastboot.learners.protocol import UnsupportedError


class ElasticNetLearner(GramLearner):
    supported_parameters = frozenset(
        {"alpha", "l1_ratio", "max_iter", "tol", "positive", "precompute", "copy_X"}
    )

    def check_options(self) -> None:
        super().check_options()
        if not self.model.alpha * self.model.l1_ratio > 0:
            raise UnsupportedError(
                f"alpha * l1_ratio must be positive; got {self.model.alpha} * {self.model.l1_ratio}"
            )
        if not isinstance(self.model.precompute, bool):
            raise UnsupportedError("precompute must be a bool; got a matrix")

    def solve_equations(
        self, equations: NormalEquations, coordinates: FeatureCoordinates
    ) -> LinearSolution:
        model, moments = self.model, equations.moments
        feature_scales = np.pad(coordinates.feature_scale, [(0, 0), (0, 1)], constant_values=1.0)
        products = (
            equations.products
            * feature_scales[:, :, None]
            * (feature_scales / moments.weight[:, None])[:, None]
        )
        coef = np.zeros(coordinates.feature_scale.shape)
        duality_gaps = np.empty(len(products))
        step_counts = np.empty(len(products), np.int64)
        penalties = np.outer(
            [model.l1_ratio, 1 - model.l1_ratio], np.full(self.feature_count, model.alpha)
        )
        solver_options = float(model.tol), int(model.max_iter), bool(model.positive)
        _run_coordinate_descent(
            products,
            penalties,
            *solver_options,
            np.empty(self.feature_count),
            coef,
            duality_gaps,
            step_counts,
        )
        is_optimal = moments.is_accurate & (duality_gaps <= model.tol * products[:, -1, -1])
        coefficients = equations.assemble_coefficients(coef * coordinates.feature_scale)
        return LinearSolution(
            coefficients,
            is_optimal,
            moments,
            functools.partial(_get_solver_attributes, step_counts, duality_gaps),
        )


def _get_solver_attributes(step_counts: Array, duality_gaps: Array, index: int) -> dict[str, Any]:
    return {"n_iter_": int(step_counts[index]), "dual_gap_": duality_gaps[index]}


@inline_kernel
def run_coordinate_sweep(
    gram: Array, penalties: Array, positive: bool, negative_gradient: Array, coef: Array
) -> Scalar:
    """Minimize over each entry of `coef` in turn, and return the largest absolute change.

    `penalties` has shape (2, features): the L1 and the L2 factors. `negative_gradient` is that of
    the quadratic loss with Hessian `gram`, and is updated in place along with `coef`.
    """
    max_change = 0.0
    for j in range(len(coef)):
        if gram[j, j] > 0:
            partial_correlation = negative_gradient[j] + gram[j, j] * coef[j]
            thresholded = max(
                (partial_correlation if positive else abs(partial_correlation)) - penalties[0, j],
                0.0,
            )
            change = (
                np.sign(partial_correlation) * thresholded / (gram[j, j] + penalties[1, j])
                - coef[j]
            )
            if change:
                coef[j] += change
                for k in range(len(negative_gradient)):
                    negative_gradient[k] -= change * gram[j, k]
                max_change = max(max_change, abs(change))
    return max_change


@reduction_kernel
def _run_coordinate_descent(
    products: Array,
    penalties: Array,
    tol: float,
    max_steps: int,
    positive: bool,
    negative_gradient: Array,
    out: Array,
    duality_gaps: Array,
    step_counts: Array,
) -> None:
    """Solve each resample's elastic net into `out`, zeros of shape (resamples, features).

    `products` holds each one's mean cross products, with the target last. `duality_gaps` and
    `step_counts` receive the final values, and `negative_gradient` is a buffer.
    """
    for b in range(len(products)):
        gram, coef, gap_tolerance = products[b], out[b], tol * products[b, -1, -1]
        for j in range(len(negative_gradient)):
            negative_gradient[j] = gram[-1, j]
        duality_gap = _compute_duality_gap(gram, penalties, positive, negative_gradient, coef)
        step = 0
        while duality_gap > gap_tolerance and step < max_steps:
            change = run_coordinate_sweep(gram, penalties, positive, negative_gradient, coef)
            max_coefficient = 0.0
            step += 1
            for coefficient in coef:
                max_coefficient = max(max_coefficient, abs(coefficient))
            if change <= tol * max_coefficient or step == max_steps:
                duality_gap = _compute_duality_gap(
                    gram, penalties, positive, negative_gradient, coef
                )
        duality_gaps[b], step_counts[b] = duality_gap, step


@inline_kernel
def _compute_duality_gap(
    gram: Array, penalties: Array, positive: bool, negative_gradient: Array, coef: Array
) -> Scalar:
    """Return an upper bound on the objective's distance from its minimum (Kim et al. 2007)."""
    l1, l2 = penalties[0, 0], penalties[1, 0]
    residual_dot_target = residual_squares = gram[-1, -1]
    l1_norm = dual_norm = 0.0
    for j in range(len(coef)):
        residual_dot_target -= coef[j] * gram[-1, j]
        residual_squares -= coef[j] * (gram[-1, j] + negative_gradient[j] - l2 * coef[j])
        l1_norm += abs(coef[j])
        penalized_negative_gradient = negative_gradient[j] - l2 * coef[j]
        dual_norm = max(
            dual_norm, penalized_negative_gradient if positive else abs(penalized_negative_gradient)
        )
    shrinkage = l1 / dual_norm if dual_norm > l1 else 1.0
    return (
        0.5 * residual_squares * (1 + shrinkage**2) + l1 * l1_norm - shrinkage * residual_dot_target
    )
