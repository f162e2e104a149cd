"""Linear algebra on the dummy columns of absorbed factors, without forming them densely.

A fit with absorbed effects has the coefficients and residuals of the fit with dummies, but not its
hat matrix. Inference needs the missing part, the projection D (D'D)⁻ D' on the dummies D.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
lazy from scipy import linalg, sparse

from fastboot._types import Array
from fastboot.arrays.grouping import factorize_rows, sort_by_code
from fastboot.execution.threads import check_interrupt, split_range
from fastboot.resampling.units import Units

#: Regularizes a leave-one-cluster-out fit, which is singular if that cluster identifies a term.
RIDGE = 1e-10
#: The levels outside the largest factor share a dense Gram matrix: 0.8 GB at this limit.
_MAX_DENSE_LEVELS = 10_000
#: The size of temporary arrays, in floats (16 MB).
CHUNK_SIZE = 2**21


class FixedEffects:
    """The absorbed factors, largest first, as sparse weighted dummy columns of unit norm.

    `factors` holds the level code of each row, for each factor. The "largest" factor is the one
    with the most levels, and "other" refers to all remaining factors.
    """

    def __init__(self, factors: Sequence[Array], root_weights: Array) -> None:
        self.codes = sorted(factors, key=np.max, reverse=True)
        row_indices = np.arange(len(root_weights))
        #: For each factor, each row's entry in the dummy column of its level.
        self.dummy_values = [
            root_weights / np.sqrt(np.bincount(codes, root_weights**2))[codes]
            for codes in self.codes
        ]
        #: For each factor, its dummy columns, with shape (rows, levels).
        self.blocks = [
            sparse.csr_array((dummy_values, (row_indices, codes)))
            for dummy_values, codes in zip(self.dummy_values, self.codes, strict=True)
        ]
        self.dummies = sparse.hstack(self.blocks, format="csr")
        #: The columns of the largest factor are orthonormal, so they are eliminated in closed form.
        self.largest_factor_level_count = self.blocks[0].shape[1]
        self.other_level_count = self.dummies.shape[1] - self.largest_factor_level_count

    def find_nested_factors(self, units: Units) -> list[bool]:
        """Return, for each factor, whether each of its levels lies within one of `units`."""
        unit_of_row = units.get_row_units(np.arange(units.n))
        return [
            len(factorize_rows([codes, unit_of_row])[1]) == codes.max() + 1 for codes in self.codes
        ]

    def check_level_count(self) -> None:
        """Raise if the factors other than the largest have too many levels to be eliminated."""
        if self.other_level_count > _MAX_DENSE_LEVELS:
            raise ValueError(
                f"The absorbed factors of formula have {self.other_level_count:,} levels outside "
                f"the largest one; at most {_MAX_DENSE_LEVELS:,} are supported, unless each level "
                "lies within one group. Pass coarser groups, or absorb a coarser factor."
            )


class EffectsProjection:
    """The projection on the dummies, by block elimination of the largest factor.

    With A that factor's columns and B the others', [A, (B - A A'B) T] is an orthonormal basis.
    `_other_dummies` is B, `_cross_products` is A'B and `_orthonormalizer` is T.
    """

    def __init__(self, effects: FixedEffects) -> None:
        effects.check_level_count()
        self.effects = effects
        self._other_dummies = effects.dummies[:, effects.largest_factor_level_count :]
        self._cross_products = (effects.blocks[0].T @ self._other_dummies).tocsr()
        schur = (
            self._other_dummies.T @ self._other_dummies
            - self._cross_products.T @ self._cross_products
        )
        self._orthonormalizer = _compute_inverse_root(schur.toarray())

    def solve_normal_equations(self, products: Array) -> Array:
        """Return a solution c of D'D c = `products`, with shape (levels, columns)."""
        if not self.effects.other_level_count:
            return products
        largest, others = np.split(products, [self.effects.largest_factor_level_count])
        reduced = others - self._cross_products.T @ largest
        others = self._orthonormalizer @ (self._orthonormalizer.T @ reduced)
        return np.vstack([largest - self._cross_products @ others, others])

    def to_other_basis(self, products: Any) -> Array:
        """Convert each row of `products` with [A, B] to products with (B - A A'B) T."""
        largest_factor_level_count = self.effects.largest_factor_level_count
        largest, others = (
            products[:, :largest_factor_level_count],
            products[:, largest_factor_level_count:],
        )
        return np.asarray((others - largest @ self._cross_products) @ self._orthonormalizer)

    def compute_jackknife_residuals(self, residuals: Array, cluster_of_row: Array) -> Array:
        """Return the residuals of each cluster from the effects as fitted without that cluster.

        That is (I - P)⁻¹ `residuals`, for each cluster's diagonal block P of the projection.
        `residuals` has shape (rows, columns), and `cluster_of_row` has each row's cluster.
        """
        rank = self._orthonormalizer.shape[1]
        result = np.empty_like(residuals)
        # A cell is the set of rows that share a cluster and a level of the largest factor.
        cell_of_row, _ = factorize_rows([self.effects.codes[0], cluster_of_row])
        for rows in _iter_cluster_batches(
            cluster_of_row, CHUNK_SIZE // (rank + residuals.shape[1])
        ):
            check_interrupt()
            row_indices = rows.ravel()
            basis = self._compute_other_basis(row_indices)
            solved = _solve_within_cells(
                np.hstack([basis, residuals[row_indices]]),
                cell_of_row[row_indices],
                self.effects.dummy_values[0][row_indices],
            ).reshape(*rows.shape, -1)
            left, right = solved[..., :rank], basis.reshape(*rows.shape, rank).mT
            result[rows] = _solve_low_rank(left, right, solved[..., rank:])
        return result

    def _compute_other_basis(self, rows: Array) -> Array:
        """Return the given `rows` of (B - A A'B) T."""
        levels, inverse = np.unique(self.effects.codes[0][rows], return_inverse=True)
        explained = (self._cross_products[levels] @ self._orthonormalizer)[inverse]
        explained *= self.effects.dummy_values[0][rows, None]
        return np.asarray(self._other_dummies[rows] @ self._orthonormalizer - explained)


def _compute_inverse_root(gram: Array) -> Array:
    """Return T with T' `gram` T = I and the rank of `gram`, by pivoted Cholesky factorization."""
    # LAPACK does not compare the first pivot with the tolerance.
    if gram.max(initial=0) <= RIDGE:
        return np.zeros((len(gram), 0))
    factor, pivots, rank, _ = linalg.lapack.dpstrf(gram, tol=RIDGE)
    inverse = np.zeros((len(gram), rank))
    inverse[pivots[:rank] - 1] = linalg.solve_triangular(factor[:rank, :rank], np.eye(rank))
    return inverse


def _iter_cluster_batches(cluster_of_row: Array, max_row_count: int) -> Iterator[Array]:
    """Yield the row indices of clusters of equal size, with shape (clusters, rows)."""
    rows, starts = sort_by_code(cluster_of_row)
    sizes = np.diff(starts)
    for size in np.unique(sizes[sizes > 0]):
        offsets = starts[:-1][sizes == size]
        for batch in split_range(len(offsets), max(1, max_row_count // size)):
            yield rows[offsets[batch.start : batch.stop, None] + np.arange(size)]


def _solve_within_cells(values: Array, cell_of_row: Array, dummy_values: Array) -> Array:
    """Return (I - a a')⁻¹ `values` in each cell, by the Sherman-Morrison formula.

    `cell_of_row` has each row's cell, and the vector a holds the `dummy_values` of a cell's rows.
    """
    cell_of_row = np.unique(cell_of_row, return_inverse=True)[1]
    columns = sparse.csr_array((dummy_values, (np.arange(len(cell_of_row)), cell_of_row)))
    denominators = 1 - np.bincount(cell_of_row, dummy_values**2)
    # A cell that is a whole level is singular, but residuals have no component along it.
    factors = 1 / np.where(denominators > RIDGE, denominators, np.inf)
    return np.asarray(values + columns @ (factors[:, None] * (columns.T @ values)))


def _solve_low_rank(left: Array, right: Array, values: Array) -> Array:
    """Return (I - `left` `right`)⁻¹ `values` for a batch, by the smaller of Woodbury's systems."""
    size, rank = left.shape[1:]
    if size <= rank:
        return np.linalg.solve((1 + RIDGE) * np.eye(size) - left @ right, values)
    system = (1 + RIDGE) * np.eye(rank) - right @ left
    return np.asarray(values + left @ np.linalg.solve(system, right @ values))
