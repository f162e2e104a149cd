"""The pairs bootstrap (Freedman 1981): least squares on resampled rows or groups, from sums."""

import numpy as np
lazy from scipy import sparse

from fastboot._types import Array
from fastboot.execution.memory import allocate_array
from fastboot.execution.threads import check_interrupt, split_range
from fastboot.regression.effects import CHUNK_SIZE, FixedEffects
from fastboot.regression.fit import LeastSquaresFit
from fastboot.regression.formula import ABSORB_ADVICE
from fastboot.resampling.layout import TileLayout, compute_deletion_effects
from fastboot.resampling.tile import Tile
from fastboot.statistics.evaluator import Evaluator, Reducer, SumEvaluator, ValueMetadata
from fastboot.statistics.sums import TermSums

#: An eigenvalue of a resample's Gram matrix, which is I on the sample, is zero below this.
_MIN_EIGENVALUE = 1e-10
#: Regularizes redundant and undrawn levels: above rounding errors, and below `_MIN_EIGENVALUE`.
_LEVEL_RIDGE = 1e-12
#: Each deletion costs as much as a resample, so this adds at most a fifth to the default 9,999.
_MAX_JACKKNIFE_UNITS = 2000


def build_coefficient_evaluator(fit: LeastSquaresFit, layout: TileLayout) -> Evaluator:
    """Return an evaluator that solves each resample's normal equations for its shift from `fit`."""
    basis_columns = np.ascontiguousarray(fit.basis.T)
    term_count = len(basis_columns)
    upper_rows, upper_columns = np.triu_indices(term_count)

    def solve_normal_equations(products: Array, scores: Array) -> Array:
        """Return the coefficients (terms, resamples), with NaN for those that are not identified.

        `products` holds the upper triangles of the Gram matrices, with shape (entries, resamples).
        `scores` holds the products of the basis with the residuals, with shape (terms, resamples).
        """
        grams = np.empty((products.shape[1], term_count, term_count))
        grams[:, upper_rows, upper_columns] = grams[:, upper_columns, upper_rows] = products.T
        eigenvalues, eigenvectors = np.linalg.eigh(grams)
        is_nonzero = eigenvalues > _MIN_EIGENVALUE
        rotated_scores = np.einsum("bki,kb->bi", eigenvectors, scores)
        shifts = rotated_scores / np.where(is_nonzero, eigenvalues, np.inf)
        loadings = fit.basis_to_terms @ eigenvectors
        coefficients = fit.coefficients + np.einsum("bti,bi->bt", loadings, shifts)
        # A coefficient is not identified if it has a component in the Gram matrix's null space.
        null_space_norms = np.linalg.norm(loadings * ~is_nonzero[:, None], axis=2)
        is_unidentified = null_space_norms > 1e-6 * np.linalg.norm(fit.basis_to_terms, axis=1)
        return np.where(is_unidentified, np.nan, coefficients).T

    products = allocate_array((len(upper_rows), layout.units.n), np.float64, ABSORB_ADVICE)
    for index, column in enumerate(basis_columns):
        products[upper_rows == index] = column * basis_columns[index:]
    metadata = ValueMetadata(
        "coefficient", undefined_when="a term is constant or collinear in a resample"
    )
    evaluator = SumEvaluator(
        [products, basis_columns * fit.residuals], solve_normal_equations, [metadata] * term_count
    )
    # A level within one unit is reweighted as a whole, which leaves its effect unchanged.
    if fit.effects is None or all(fit.effects.find_nested_factors(layout.units)):
        return evaluator
    return _FixedEffectsEvaluator(evaluator, fit, fit.effects, layout)


class _FixedEffectsEvaluator(Evaluator):
    """Eliminates the absorbed effects from each resample's normal equations in `sum_evaluator`."""

    is_smooth = True

    def __init__(
        self,
        sum_evaluator: SumEvaluator,
        fit: LeastSquaresFit,
        effects: FixedEffects,
        layout: TileLayout,
    ) -> None:
        effects.check_level_count()
        self.terms = sum_evaluator.terms
        self.metadata = sum_evaluator.metadata
        self._solve_normal_equations = sum_evaluator.combine_sums
        self._largest_factor_level_count = effects.largest_factor_level_count
        self._other_level_count = effects.other_level_count
        other_dummies = effects.dummies[:, self._largest_factor_level_count :]
        columns = sparse.hstack([other_dummies, fit.basis, fit.residuals[:, None]], format="coo")
        level_count, column_count = effects.dummies.shape[1], columns.shape[1]
        self._product_shape = level_count, column_count
        advice = "Absorb a coarser factor, or use scheme=Wild()."
        allocate_array(self._product_shape, np.float64, advice)

        unit_of_row = layout.units.get_row_units(np.arange(layout.units.n))
        unit_count = layout.units.unit_count
        blocks = []
        for dummies, codes, dummy_values in zip(
            effects.blocks, effects.codes, effects.dummy_values, strict=True
        ):
            flat_indices = codes[columns.row].astype(np.int64) * column_count + columns.col
            values = dummy_values[columns.row] * columns.data
            shape = dummies.shape[1] * column_count, unit_count
            blocks.append(
                sparse.csc_array((values, (flat_indices, unit_of_row[columns.row])), shape)
            )
        #: Each unit's products of the dummies with `columns`: shape (levels * columns, units).
        self._unit_products = sparse.vstack(blocks, format="csc")
        #: Each unit's sum of squares of the largest factor's dummies: shape (its levels, units).
        self._unit_squares = sparse.csc_array(
            (effects.dummy_values[0] ** 2, (effects.codes[0], unit_of_row)),
            (self._largest_factor_level_count, unit_count),
        )
        dense_nanoseconds = level_count * column_count * (2 + 0.05 * column_count)
        self.nanoseconds_per_row = (self._unit_products.nnz + dense_nanoseconds) / layout.units.n

    def make_reducer(self, layout: TileLayout) -> Reducer:
        return self._reduce_tile

    def compute_jackknife(self, layout: TileLayout) -> Array | None:
        """Refit without each unit, as `SumEvaluator.compute_jackknife` does for dummy terms."""
        if layout.units.unit_count > _MAX_JACKKNIFE_UNITS:
            return None
        deletions = np.eye(layout.units.unit_count)
        if layout.units.is_stratified:
            deletions = compute_deletion_effects(
                deletions, layout.sample_counts, layout.units.stratum_offsets
            )
        counts = np.ascontiguousarray(layout.sample_counts - deletions.T)
        tile = Tile.from_counts(counts, layout.units)
        return self._reduce_tile(tile, *TermSums(self.terms, layout).compute_sums(tile))

    def _reduce_tile(self, tile: Tile, products: Array, scores: Array) -> Array:
        upper_rows, upper_columns = np.triu_indices(len(scores))
        coefficients = np.empty_like(scores)
        chunk_size = max(1, CHUNK_SIZE // self._unit_products.shape[0])
        for chunk in split_range(len(tile.counts), chunk_size):
            check_interrupt()
            resamples = slice(chunk.start, chunk.stop)
            explained = self._compute_explained_products(tile.counts[resamples])
            coefficients[:, resamples] = self._solve_normal_equations(
                products[:, resamples] - explained[:, upper_rows, upper_columns].T,
                scores[:, resamples] - explained[:, :-1, -1].T,
            )
        return coefficients

    def _compute_explained_products(self, counts: Array) -> Array:
        """Return Z'CD (D'CD)⁻ D'CZ for each resample, with shape (resamples, terms + 1, terms + 1).

        C is the diagonal matrix of a row of `counts`, D the dummies, and Z is [basis, residuals].
        """
        weights = np.ascontiguousarray(counts.T, np.float64)
        other_count = self._other_level_count
        products = np.ascontiguousarray((self._unit_products @ weights).T)
        products = products.reshape(-1, *self._product_shape)
        largest, others = np.split(products, [self._largest_factor_level_count], axis=1)
        # The largest factor's block of D'CD is diagonal, so it is eliminated by scaling.
        level_weights = (self._unit_squares @ weights).T
        largest /= np.sqrt(np.where(level_weights > _LEVEL_RIDGE, level_weights, np.inf))[..., None]
        explained = largest.mT @ largest
        schur, right_side = np.split(others - explained[:, :other_count], [other_count], axis=2)
        solution = np.linalg.solve(schur + _LEVEL_RIDGE * np.eye(other_count), right_side)
        return np.asarray(explained[:, other_count:, other_count:] + right_side.mT @ solution)
