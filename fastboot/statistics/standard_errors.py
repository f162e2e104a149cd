"""Standard errors within each resample, for the studentized interval."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastboot._types import Array, Scalar
from fastboot.arrays.jit import inline_kernel, kernel, reduction_kernel
from fastboot.resampling.layout import TileLayout
from fastboot.resampling.tile import Tile
from fastboot.statistics.evaluator import Evaluator, Reducer
from fastboot.statistics.sums import Term, TermSums

_MAX_FOLD_COUNT = 40


class PreparedEvaluator(NamedTuple):
    """An evaluator and its reducer for one layout."""

    evaluator: Evaluator
    reducer: Reducer

    def compute_values(self, tile: Tile, sums: TermSums, totals: list[Array]) -> Array:
        """Evaluate `tile`, given `totals = sums.compute_sums(tile)`."""
        return self.reducer(tile, *sums.select_sums(totals, self.evaluator.terms))


class EffectFunction(Protocol):
    """A function `of(baseline, value)`, such as a difference, and its partial derivatives."""

    @property
    def of(self) -> Callable[..., Array]: ...

    @property
    def gradient(self) -> Callable[..., Sequence[Any]]: ...


class StandardErrorEstimator(Protocol):
    #: The additional terms whose sums it needs.
    terms: Sequence[Term]

    def __call__(self, tile: Tile, sums: TermSums, totals: list[Array]) -> Array:
        """Return the standard errors, with shape (values, resamples)."""


def make_standard_error_estimator(
    evaluators: list[PreparedEvaluator], effect: EffectFunction | None, layout: TileLayout
) -> StandardErrorEstimator:
    """Return the estimator for one evaluator, or for `effect` of [baseline, evaluator]."""
    evaluator, units = evaluators[-1].evaluator, layout.units
    if evaluator.gradient is None:
        return _DeleteGroupJackknife(evaluators, effect, layout)
    varying_terms = [k for k, term in enumerate(evaluator.terms) if term is not None]
    is_simple = layout.size is not None and not (units.is_grouped or units.is_stratified)
    if is_simple and effect is None and len(varying_terms) == 1:
        return _SingleTermDeltaMethod(evaluator, varying_terms[0], layout.size or 0)
    return _DeltaMethod(evaluators, effect, layout)


class _DeltaMethod:
    """Taylor linearization of a function of sums (Woodruff 1971).

    The variance of a stratum of m units has the factor m / (m - 1), so a mean gets the textbook
    standard error. In each resample, the counts of a stratum must sum to its size.
    """

    terms: Sequence[Term] = ()

    def __init__(
        self, evaluators: list[PreparedEvaluator], effect: EffectFunction | None, layout: TileLayout
    ) -> None:
        self._evaluators, self._effect = evaluators, effect
        self._strata = layout.units.stratum_offsets
        self._stratum_sizes = np.add.reduceat(
            layout.sample_counts, self._strata[:-1], dtype=np.float64
        )

    def __call__(self, tile: Tile, sums: TermSums, totals: list[Array]) -> Array:
        terms, derivatives = [], []
        effect_gradient: Sequence[Any] = [1.0]
        if self._effect is not None:
            effect_gradient = self._effect.gradient(
                *(prepared.compute_values(tile, sums, totals) for prepared in self._evaluators)
            )
        for effect_derivative, (evaluator, _) in zip(
            effect_gradient, self._evaluators, strict=True
        ):
            gradient = evaluator.gradient(*sums.select_sums(totals, evaluator.terms))
            for term, derivative in zip(sums.get_unit_sums(evaluator.terms), gradient, strict=True):
                if term is not None:  # None is the resample size, which is constant.
                    terms.append(term)
                    derivatives.append(effect_derivative * derivative)
        standard_errors = np.empty((len(evaluator.metadata), len(tile.resample_ids)))
        gradients = np.empty((len(terms), *standard_errors.shape))
        for k, derivative in enumerate(derivatives):
            gradients[k] = derivative
        norms = np.empty(len(tile.resample_ids))
        _compute_linearized_errors(
            tile.counts,
            tuple(terms),
            gradients,
            self._strata,
            self._stratum_sizes,
            norms,
            standard_errors,
        )
        return standard_errors


class _SingleTermDeltaMethod:
    """The delta method for one varying term in one stratum, from its sum and sum of squares.

    This is an optimization: the squares are summed in the same pass over the counts.
    """

    def __init__(self, evaluator: Evaluator, term_index: int, size: int) -> None:
        self._evaluator, self._term_index, self._size = evaluator, term_index, size
        with np.errstate(over="ignore"):
            self.terms: Sequence[Term] = [np.square(evaluator.terms[term_index])]  # type: ignore[arg-type]

    def __call__(self, tile: Tile, sums: TermSums, totals: list[Array]) -> Array:
        *evaluator_sums, squares = sums.select_sums(totals, [*self._evaluator.terms, *self.terms])
        standard_errors = np.empty_like(squares)
        standard_errors[...] = self._evaluator.gradient(*evaluator_sums)[self._term_index]
        total = evaluator_sums[self._term_index]
        _scale_by_standard_deviation(
            total.ravel(), squares.ravel(), self._size, standard_errors.ravel()
        )
        return standard_errors


class _DeleteGroupJackknife:
    """The delete-a-group jackknife (Kott 2001) within each resample, for any smooth statistic.

    A unit that is drawn c times represents c independent rows, which contribute c times the
    variance of one row. Deleting all c draws would contribute c**2 times that variance, so the
    deletion of its fold subtracts only sqrt(c) from its count.
    """

    terms: Sequence[Term] = ()

    def __init__(
        self, evaluators: list[PreparedEvaluator], effect: EffectFunction | None, layout: TileLayout
    ) -> None:
        self._evaluators, self._effect, self._units = evaluators, effect, layout.units
        self._fold_count = min(_MAX_FOLD_COUNT, len(layout.sample_counts))
        permutation = np.random.default_rng(0).permutation(len(layout.sample_counts))
        self._unit_folds = permutation % self._fold_count

    def __call__(self, tile: Tile, sums: TermSums, totals: list[Array]) -> Array:
        root_counts = np.sqrt(tile.counts, dtype=np.float64)
        jackknife_values = []
        for fold in range(self._fold_count):
            reduced_counts = tile.counts - root_counts * (self._unit_folds == fold)
            reduced_tile = Tile.from_counts(reduced_counts, self._units)
            totals = sums.compute_sums(reduced_tile) if totals else []
            values = [
                prepared.compute_values(reduced_tile, sums, totals) for prepared in self._evaluators
            ]
            jackknife_values.append(values[0] if self._effect is None else self._effect.of(*values))
        return np.std(jackknife_values, axis=0) * math.sqrt(self._fold_count - 1)


@kernel
def _scale_by_standard_deviation(total: Array, squares: Array, size: int, out: Array) -> None:
    """Convert the derivatives in `out` to standard errors, in place.

    `total` and `squares` are the sums of `size` values and of their squares. All arrays have shape
    (values * resamples,).
    """
    for i in range(len(out)):
        out[i] = abs(out[i]) * np.sqrt(_compute_sum_variance(total[i], squares[i], size))


@inline_kernel
def _compute_sum_variance(total: Scalar, squares: Scalar, size: Scalar) -> Scalar:
    """Estimate the variance of a sum of `size` values, setting pure rounding error to 0."""
    centered_squares = squares - total * total * (1 / size)
    if centered_squares <= 1e-13 * squares or size < 2:
        return 0.0
    return centered_squares * (size / (size - 1))


@reduction_kernel
def _compute_linearized_errors(
    counts: Array,
    terms: tuple[Array, ...],
    gradients: Array,
    strata: Array,
    stratum_sizes: Array,
    norms: Array,
    out: Array,
) -> None:
    """Write the delta-method standard errors to `out` (values, resamples).

    `counts` has shape (resamples, units), each of `terms` (values or 1, units), and `gradients`
    (terms, values, resamples). `strata` holds the unit offsets of the strata, and `stratum_sizes`
    their total counts. `gradients` is overwritten, and `norms` (resamples,) is a workspace. `terms`
    is a tuple so that the loop over it is unrolled inside the loop over units.
    """
    for j in range(len(out)):
        # Normalizing the gradients prevents underflow of the squares.
        for b in range(len(counts)):
            norm = 1e-300
            for k in range(len(terms)):
                norm += abs(gradients[k, j, b])
            for k in range(len(terms)):
                gradients[k, j, b] /= norm
            norms[b], out[j, b] = norm, 0.0
        for h in range(len(strata) - 1):
            start, stop = np.uint64(strata[h]), np.uint64(strata[h + 1])
            size = stratum_sizes[h]
            for b in range(len(counts)):
                total = squares = 0.0
                for i in range(start, stop):
                    influence = 0.0
                    for k in range(len(terms)):
                        influence += gradients[k, j, b] * terms[k][min(j, len(terms[k]) - 1), i]
                    total += counts[b, i] * influence
                    squares += counts[b, i] * influence * influence
                out[j, b] += _compute_sum_variance(total, squares, size)
        for b in range(len(counts)):
            out[j, b] = norms[b] * np.sqrt(out[j, b])
