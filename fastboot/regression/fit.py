"""The least-squares fit, in coordinates in which the terms are orthonormal."""

from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import qr
lazy from scipy.sparse.linalg import lsmr

from fastboot._types import Array
from fastboot.regression.effects import FixedEffects
from fastboot.regression.formula import ModelMatrices

#: A term is collinear if its residual on the preceding terms is at most this fraction of its
#: centered norm.
_COLLINEARITY_TOLERANCE = 1e-9
#: A bound on the rounding error of a column, relative to its uncentered norm: 45 epsilons.
_RELATIVE_ROUNDING_ERROR = 1e-14


class LeastSquaresFit(NamedTuple):
    """A weighted least-squares fit.

    The rows of `residuals` and `basis` are scaled by the square roots of their weights, and the
    fixed effects are partialled out of both.
    """

    coefficients: Array
    residuals: Array
    #: Orthonormal columns that span the terms, with shape (rows, terms).
    basis: Array
    #: The matrix that maps coefficients of `basis` to coefficients of the terms.
    basis_to_terms: Array
    effects: FixedEffects | None


def fit_least_squares(matrices: ModelMatrices) -> LeastSquaresFit:
    """Fit by QR factorization, and raise ValueError if a term is collinear."""
    rows, term_names = matrices.rows, matrices.term_names
    if rows.n <= len(term_names):
        raise ValueError(
            f"data must have more rows than the {len(term_names)} terms of formula; got {rows.n}."
        )
    weights = np.ones(rows.n) if rows.weights is None else rows.weights / rows.weights.mean()
    root_weights = np.sqrt(weights)
    effects = None
    if matrices.absorbed_codes:
        effects = FixedEffects(list(matrices.absorbed_codes.values()), root_weights)

    # Centering preserves the precision of a column with a large offset.
    columns = np.empty((rows.n, len(term_names) + 1), order="F")  # LAPACK then needs no copy.
    columns[:, :-1], columns[:, -1] = matrices.terms, matrices.response
    means = weights @ columns / rows.n
    if matrices.has_intercept:
        means[0] = 0.0
    columns -= means
    columns *= root_weights[:, None]
    terms, response = columns[:, :-1], columns[:, -1]  # Views, which see the updates below.
    centered_norms = np.linalg.norm(terms, axis=0)
    if effects is not None:
        _absorb_effects(columns, effects)
    elif not matrices.has_intercept:  # Without a constant term, centering would change the model.
        columns += np.outer(root_weights, means)

    basis, upper_triangle = qr(terms, overwrite_a=True, mode="economic", check_finite=False)
    residual_norms = np.abs(upper_triangle.diagonal())
    _check_rank(residual_norms <= _COLLINEARITY_TOLERANCE * centered_norms, term_names, effects)
    basis_to_terms = np.linalg.inv(upper_triangle)
    basis_coefficients = basis.T @ response
    # A basis column is also undetermined if it is no larger than its terms' rounding errors.
    uncentered_norms = np.hypot(centered_norms, means[:-1] * np.sqrt(rows.n))
    rounding_errors = _RELATIVE_ROUNDING_ERROR * uncentered_norms @ np.abs(basis_to_terms)
    _check_rank(rounding_errors >= 1, term_names, effects)

    coefficients = basis_to_terms @ basis_coefficients
    if matrices.has_intercept:  # Undo the centering.
        coefficients[0] += means[-1] - means[:-1] @ coefficients
        basis_to_terms[0] -= means[:-1] @ basis_to_terms
    residuals = response - basis @ basis_coefficients
    return LeastSquaresFit(coefficients, residuals, basis, basis_to_terms, effects)


def _check_rank(is_collinear: Array, term_names: list[str], effects: FixedEffects | None) -> None:
    if is_collinear.any():
        fixed_effects = "" if effects is None else " and the fixed effects"
        raise ValueError(
            f"The term {term_names[is_collinear.argmax()]} is a linear combination of the terms "
            f"before it{fixed_effects}, so its coefficient is not identified. Remove one of the "
            "collinear terms from formula."
        )


def _absorb_effects(columns: Array, effects: FixedEffects) -> None:
    """Replace each of `columns` by its residuals on the dummies (Frisch and Waugh 1933)."""
    dummies = effects.dummies
    for column in columns.T:
        column -= dummies @ lsmr(dummies, column, atol=1e-15, btol=1e-15, maxiter=10**5)[0]
