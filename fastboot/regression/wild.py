"""The wild cluster bootstrap-t with the null imposed, from the clusters' scores.

It is the variant WCR-S of MacKinnon, Nielsen and Webb (2023): each cluster's score is taken at the
restricted fit without that cluster. Those scores are linear in the null value, so one set of draws
serves all nulls (Roodman and others 2019).

A cluster is one of the resampled `Units`: a group, or a single row if there are no `groups`. A term
is a column of the design matrix.

A null value is expressed by its t statistic on the sample, t. In a resample, the numerator of the
t statistic is linear in t, and its squared denominator is quadratic in t. The five coefficients of
these two polynomials, each in increasing powers, are the resample's pivot coefficients.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
lazy from scipy import sparse

from fastboot._types import Array
from fastboot.execution.memory import allocate_array
from fastboot.execution.scheduler import BatchConfig, Scheduler
from fastboot.execution.threads import split_range
from fastboot.regression.effects import CHUNK_SIZE, RIDGE, EffectsProjection
from fastboot.regression.fit import LeastSquaresFit
from fastboot.regression.formula import ABSORB_ADVICE
from fastboot.resampling.schemes.wild import WildDesign
from fastboot.resampling.units import Units

#: The maximum size of the scores of the terms that are tested in one pass, in floats (128 MB).
_MAX_SCORE_FLOATS = 2**24
#: Up to this many levels, dense products with them cost less than `_ScoreMap`'s sparse ones.
_MAX_APPENDED_LEVELS = 100


class _TermScores(NamedTuple):
    """The inputs to the test of one coefficient, in the coordinates of the orthonormal basis."""

    #: The coefficient is `scale * direction @ basis_coefficients`, and `direction` has unit norm.
    direction: Array
    scale: float
    #: The norm of the clusters' scores along `direction`: the standard error divided by `scale`.
    score_norm: float
    #: Shape (2, clusters, terms): the scores at t = 0, and their derivative with respect to t.
    scores: Array
    #: Shape (clusters, terms): each cluster's Gram matrix times `direction`.
    leverage: Array
    #: Shape (2, rows): the residuals that give `scores`. None unless absorbed levels span clusters.
    residuals: Array | None

    @property
    def is_testable(self) -> bool:
        """Whether the coefficient remains identified after the deletion of any one cluster."""
        return bool(
            self.score_norm > 0
            and (self.scores[1] @ self.direction).max() < self.score_norm * (1 - 1e-6)
        )


class _ClusterJackknife:
    """Computes the clusters' scores at the restricted fits without each cluster.

    The absorbed effects are refitted first, and then the other terms by Woodbury's identity.
    """

    def __init__(
        self, fit: LeastSquaresFit, units: Units, projection: EffectsProjection | None
    ) -> None:
        self._fit = fit
        self._units = units
        self._projection = projection
        self._cluster_of_row = units.get_row_units(np.arange(units.n))
        self._basis_columns = columns = np.ascontiguousarray(fit.basis.T)
        self._scores = units.sum_within_units(columns * fit.residuals).T
        if not units.is_grouped:
            # For a single row, the jackknife divides the residual by 1 - leverage. This is that
            # factor for the leverage of the absorbed effects.
            self._residual_inflation = np.ones(units.n)
            if projection is not None:
                self._residual_inflation = projection.compute_jackknife_residuals(
                    np.ones((units.n, 1)), self._cluster_of_row
                )[:, 0]
            return
        self._grams = self._jackknife_grams = self._sum_products(columns)
        self._jackknife_scores = self._scores
        if projection is not None:
            #: The basis and the residuals, after the effects are refitted without each cluster.
            self._jackknife_columns = projection.compute_jackknife_residuals(
                np.column_stack([fit.basis, fit.residuals]), self._cluster_of_row
            )
            self._jackknife_grams = self._sum_products(self._jackknife_columns.T[:-1])
            residuals = self._jackknife_columns[:, -1]
            self._jackknife_scores = units.sum_within_units(columns * residuals).T

    def _sum_products(self, columns: Array) -> Array:
        """Return each cluster's symmetric matrix of products of the basis with `columns`."""
        shape = self._units.unit_count, len(columns), len(columns)
        grams = allocate_array(shape, np.float64, ABSORB_ADVICE)
        for k, column in enumerate(columns):
            sums = self._units.sum_within_units(self._basis_columns[k:] * column)
            grams[:, k, k:] = grams[:, k:, k] = sums.T
        return grams

    def compute_term_scores(self, term_index: int) -> _TermScores:
        scale = float(np.linalg.norm(self._fit.basis_to_terms[term_index]))
        direction = self._fit.basis_to_terms[term_index] / scale
        score_norm = float(np.linalg.norm(self._scores @ direction))
        compute_scores = (
            self._compute_cluster_scores if self._units.is_grouped else self._compute_row_scores
        )
        return _TermScores(direction, scale, score_norm, *compute_scores(direction, score_norm))

    def _compute_row_scores(
        self, direction: Array, score_norm: float
    ) -> tuple[Array, Array, Array | None]:
        """Return `scores`, `leverage` and `residuals` of `_TermScores` for single-row clusters."""
        basis = self._fit.basis
        tested_column = basis @ direction
        restricted_leverage = np.einsum("ik,ik->i", basis, basis) - tested_column**2
        residuals = np.array([self._fit.residuals, score_norm * tested_column])
        residuals /= (1 + RIDGE) / self._residual_inflation - restricted_leverage
        scores = residuals[:, :, None] * basis
        leverage = basis * tested_column[:, None]
        return scores, leverage, None if self._projection is None else residuals

    def _compute_cluster_scores(
        self, direction: Array, score_norm: float
    ) -> tuple[Array, Array, Array | None]:
        """Return `scores`, `leverage` and `residuals` of `_TermScores` for clusters of any size."""
        derivatives = score_norm * (self._jackknife_grams @ direction)
        scores = np.stack([self._jackknife_scores, derivatives], axis=2)
        shifts = np.empty_like(scores)
        identity = np.eye(len(direction))
        # The projector on the coefficients that the null hypothesis does not restrict.
        projector = identity - np.outer(direction, direction)
        for chunk in split_range(len(scores), max(1, 2**18 // identity.size)):
            clusters = slice(chunk.start, chunk.stop)
            grams = self._jackknife_grams[clusters] @ projector
            leave_out_grams = (1 + RIDGE) * identity - projector @ grams
            shifts[clusters] = np.linalg.solve(leave_out_grams, projector @ scores[clusters])
            scores[clusters] += grams @ shifts[clusters]
        residuals = None
        if self._projection is not None:
            basis = self._jackknife_columns[:, :-1]
            residuals = np.array([self._jackknife_columns[:, -1], score_norm * (basis @ direction)])
            residuals += np.einsum("ik,ikj->ji", basis, (projector @ shifts)[self._cluster_of_row])
        return np.moveaxis(scores, 2, 0), self._grams @ direction, residuals


class _DensePivotTask:
    """Computes the pivot coefficients of `terms` for a tile of resamples, by dense products."""

    def __init__(self, terms: list[_TermScores], design: WildDesign) -> None:
        self._design = design
        directional_scores = [term.scores @ term.direction for term in terms]
        blocks = [
            block
            for term, scores in zip(terms, directional_scores, strict=True)
            for block in (*term.scores, *(scores[:, :, None] * term.leverage))
        ]
        #: The columns that are summed with the multipliers, and with their squares, as weights.
        self._linear_columns = np.hstack(blocks)
        self._quadratic_columns = np.column_stack(
            [column for a, b in directional_scores for column in (a * a, 2 * a * b, b * b)]
        )
        self._directions = np.array([term.direction for term in terms])
        self._leverage_grams = np.array([term.leverage.T @ term.leverage for term in terms])
        cluster_count, column_count = self._linear_columns.shape
        tile_size = max(16, min(512, 2**21 // cluster_count, 2**19 // column_count))
        nanoseconds_per_resample = 0.05 * self._linear_columns.size + 4 * column_count
        self.batch_config = BatchConfig(tile_size, nanoseconds_per_resample, uses_blas=True)

    def __call__(self, tile: range) -> Array:
        """Return the pivot coefficients, with shape (terms, 5, resamples).

        A cluster's score in a resample is its multiplier times its original score, minus its
        leverage times the shift of the coefficients. The sum of their squares is expanded here, so
        that the scores themselves are never formed.
        """
        multipliers = _draw_multipliers(self._design, tile)
        term_count, basis_size = self._directions.shape
        sums = (multipliers @ self._linear_columns).reshape(len(tile), term_count, 2, 2, basis_size)
        shifts, cross_sums = sums.transpose(2, 1, 3, 0, 4)
        if self._design.sampler.distribution == "rademacher":  # Every squared multiplier is 1.
            squares = self._quadratic_columns.sum(axis=0)[:, None]
        else:
            squares = self._quadratic_columns.T @ np.square(multipliers).T
        corrections = shifts @ self._leverage_grams[:, None] - 2 * cross_sums
        products = np.einsum("tibk,tjbk->ijtb", shifts, corrections)
        pivots = np.empty((term_count, 5, len(tile)))
        pivots[:, :2] = np.einsum("tibk,tk->tib", shifts, self._directions)
        quadratic = products[0, 0], products[0, 1] + products[1, 0], products[1, 1]
        pivots[:, 2:] = np.stack(quadratic, axis=1) + squares.reshape(term_count, 3, -1)
        return pivots


def _draw_multipliers(design: WildDesign, tile: range) -> Array:
    """Return the multipliers of the resamples in `tile`, with shape (resamples, clusters)."""
    return design.draw_unit_counts(design.resample_ids[tile.start : tile.stop])


def _sum_by_level(
    term: _TermScores, fit: LeastSquaresFit, units: Units, projection: EffectsProjection
) -> list[Any]:
    """Return the leverage and both scores of `term` on the dummies: sparse (clusters, levels)."""
    assert term.residuals is not None
    row_indices = np.arange(units.n)
    return [
        sparse.csr_array((values, (units.get_row_units(row_indices), row_indices)))
        @ projection.effects.dummies
        for values in (fit.basis @ term.direction, *term.residuals)
    ]


def _append_effects(
    term: _TermScores, fit: LeastSquaresFit, units: Units, projection: EffectsProjection
) -> _TermScores:
    """Return `term` with the factors other than the largest as additional columns of the basis."""
    leverage, *scores = map(projection.to_other_basis, _sum_by_level(term, fit, units, projection))
    return term._replace(
        direction=np.pad(term.direction, (0, leverage.shape[1])),
        scores=np.concatenate([term.scores, scores], axis=2),
        leverage=np.hstack([term.leverage, leverage]),
    )


class _ScoreMap:
    """The linear map from the clusters' multipliers to their scores for one term, after a refit.

    A cluster's score is its multiplier times its original score, minus its leverage times the
    shifts of the coefficients and of the absorbed effects.
    """

    def __init__(
        self, term: _TermScores, fit: LeastSquaresFit, units: Units, projection: EffectsProjection
    ) -> None:
        self._projection = projection
        self._scores = term.scores
        self._leverage = term.leverage
        self.directional_scores = term.scores @ term.direction
        self._level_leverage, *level_scores = _sum_by_level(term, fit, units, projection)
        self._level_scores = [scores.T for scores in level_scores]
        dense_size = projection.effects.other_level_count**2 + term.leverage.size
        self.nanoseconds_per_resample = (
            4 * self._level_leverage.nnz + 10 * units.unit_count + 0.2 * dense_size
        )
        # An optimization: with few clusters, the map is cheaper as a dense matrix.
        self._matrix = None
        if (
            0.2 * units.unit_count**2 < self.nanoseconds_per_resample
            and 2 * units.unit_count**2 <= _MAX_SCORE_FLOATS
        ):
            chunk_size = max(1, CHUNK_SIZE // self._level_leverage.shape[1])
            blocks = np.split(
                np.eye(units.unit_count), range(chunk_size, units.unit_count, chunk_size), axis=1
            )
            self._matrix = np.concatenate([self.compute_scores(block) for block in blocks], axis=2)
            self.nanoseconds_per_resample = 0.1 * self._matrix.size

    def compute_scores(self, multipliers: Array) -> Array:
        """Map `multipliers` of shape (clusters, resamples) to scores (2, clusters, resamples)."""
        if self._matrix is not None:
            return np.asarray(self._matrix @ multipliers)
        scores = self.directional_scores[:, :, None] * multipliers
        for out, term_scores, level_scores in zip(
            scores, self._scores, self._level_scores, strict=True
        ):
            out -= np.dot(self._leverage, term_scores.T @ multipliers)
            effect_shifts = self._projection.solve_normal_equations(level_scores @ multipliers)
            out -= self._level_leverage @ effect_shifts
        return np.asarray(scores)


class _ScoreMapPivotTask:
    """Computes pivot coefficients if absorbed levels span clusters, and so must be refitted."""

    def __init__(self, score_maps: list[_ScoreMap], design: WildDesign) -> None:
        self._score_maps = score_maps
        self._design = design
        tile_size = max(16, min(512, 2**16 // design.units.unit_count))
        nanoseconds_per_resample = sum(
            score_map.nanoseconds_per_resample for score_map in score_maps
        )
        self.batch_config = BatchConfig(tile_size, nanoseconds_per_resample, uses_blas=True)

    def __call__(self, tile: range) -> Array:
        """Return the pivot coefficients, with shape (terms, 5, resamples)."""
        multipliers = np.ascontiguousarray(_draw_multipliers(self._design, tile).T)
        pivots = np.empty((len(self._score_maps), 5, len(tile)))
        for out, score_map in zip(pivots, self._score_maps, strict=True):
            scores = score_map.compute_scores(multipliers)
            out[:2] = score_map.directional_scores @ multipliers
            out[2::2] = np.einsum("jgb,jgb->jb", scores, scores)
            out[3] = 2 * np.einsum("gb,gb->b", *scores)
        return pivots


def compute_wild_pivots(
    fit: LeastSquaresFit, design: WildDesign, scheduler: Scheduler
) -> tuple[Array, Array, Array]:
    """Return the replicates, standard errors and pivot coefficients that `WildT` takes.

    Their shapes are (terms, resamples), (terms,) and (terms, 5, resamples). The pivot coefficients
    of a term that cannot be tested are NaN.
    """
    units = design.units
    term_count = len(fit.coefficients)
    resample_count = len(design.resample_ids)
    pivots = allocate_array((term_count, 5, resample_count), np.float64, "Lower n_resamples.")
    standard_errors = np.empty(term_count)
    replicates = np.empty((term_count, resample_count))

    projection = None
    uses_dense_task = True
    floats_per_term = 4 * term_count * units.unit_count
    # A level within one cluster affects neither the other clusters nor that cluster's score.
    if fit.effects is not None and not all(is_nested := fit.effects.find_nested_factors(units)):
        projection = EffectsProjection(fit.effects)
        level_count = fit.effects.other_level_count
        # An optimization for the usual panel, with effects for the clusters and a few periods.
        uses_dense_task = is_nested[0] and level_count <= _MAX_APPENDED_LEVELS
        floats_per_term += 8 * fit.effects.dummies.nnz
        floats_per_term += units.unit_count * (
            4 * level_count if uses_dense_task else 2 * units.unit_count
        )

    jackknife = _ClusterJackknife(fit, units, projection)
    for chunk in split_range(term_count, max(1, _MAX_SCORE_FLOATS // floats_per_term)):
        terms = [jackknife.compute_term_scores(index) for index in chunk]
        task: _DensePivotTask | _ScoreMapPivotTask
        if projection is None:
            task = _DensePivotTask(terms, design)
        elif uses_dense_task:
            task = _DensePivotTask(
                [_append_effects(term, fit, units, projection) for term in terms], design
            )
        else:
            score_maps = [_ScoreMap(term, fit, units, projection) for term in terms]
            task = _ScoreMapPivotTask(score_maps, design)
        store_pivots = functools.partial(_store_pivots, pivots[chunk.start : chunk.stop])
        scheduler.run_task(task, resample_count, task.batch_config, store_pivots)
        for index, term in zip(chunk, terms, strict=True):
            standard_errors[index] = term.scale * term.score_norm
            replicates[index] = fit.coefficients[index] + term.scale * pivots[index, 0]
            if not term.is_testable:
                pivots[index] = np.nan
    return replicates, standard_errors, pivots


def _store_pivots(out: Array, tile: range, pivots: Array) -> None:
    out[:, :, tile.start : tile.stop] = pivots
