"""The evaluator interface: a statistic or metric, bound to its data, that reduces tiles."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from fastboot._types import Array
from fastboot.execution.threads import split_range
from fastboot.resampling.layout import TileLayout, compute_deletion_effects
from fastboot.resampling.tile import Tile
from fastboot.statistics.sums import Term, TermSums, compute_unit_sums

#: The categories of statistic for which `method="auto"` selects different interval methods.
Family = Literal[
    "rate", "moment", "signed ratio", "quantile", "weighted quantile", "robust", "correlation",
    "coefficient", "model", "other", "too small",
]  # fmt: skip


class ValueMetadata(NamedTuple):
    """The properties of one output value of an evaluator that interval methods need."""

    family: Family = "other"
    #: The range of the statistic on any data.
    bounds: tuple[float, float] = (-np.inf, np.inf)
    #: Its range on resamples of this sample, if narrower than `bounds`.
    sample_range: tuple[float, float] = (-np.inf, np.inf)
    #: For a proportion or a signed ratio, each row's weight in the denominator.
    exposure: Array | None = None
    #: Whether it is a proportion of successes among the rows, weighted by `exposure`.
    is_binomial: bool = False
    #: Whether it is a ranking metric, in which case `exposure` marks the minority class.
    is_ranking: bool = False
    #: For a point of an ROC curve, its false positive rate and the effective sizes of the classes.
    roc_point: tuple[float, float, float] | None = None
    #: Whether it is an average over classes, whose biases add up while their errors average out.
    is_class_average: bool = False
    #: For a quantile, its level.
    quantile_level: float = np.nan
    #: The values that determine `sample_range`, and their row indices (None for all rows in order).
    observations: tuple[Array, Array | None] | None = None
    #: Whether it grows with the size of the resample, as a sum does.
    is_extensive: bool = False
    #: Whether it is a loss, so that lower is better.
    is_loss: bool = False
    #: Whether it is a duration, in seconds.
    is_duration: bool = False
    #: The `Domain` on which it is computed, or None for all rows with multiplicity 1.
    domain: Any = None
    #: The condition under which a replicate is NaN, for use in warnings.
    undefined_when: str = "the statistic is NaN"


class OrderStatisticWindow(NamedTuple):
    """The order statistics around some quantiles. Each array has one row per quantile."""

    levels: Array
    #: The sample size.
    n: Array
    #: Ascending ranks from 1 to n, and the observations with those ranks.
    ranks: Array
    values: Array

    @classmethod
    def from_parts(cls, parts: Sequence[OrderStatisticWindow], rows: Array) -> OrderStatisticWindow:
        """Concatenate `parts`, padding each by repeating its last rank, and select `rows`."""
        rank_count = max(part.ranks.shape[1] for part in parts)
        padded = []
        for part in parts:
            columns = np.arange(rank_count).clip(max=part.ranks.shape[1] - 1)
            padded.append((part.levels, part.n, part.ranks[:, columns], part.values[:, columns]))
        return cls(*(np.concatenate(arrays)[rows] for arrays in zip(*padded, strict=True)))


#: Maps a tile and the sums of an evaluator's terms to an array of shape (values, resamples).
Reducer = Callable[..., Array]


class Evaluator:
    """A statistic bound to its data. It has one output value for each entry of `metadata`."""

    metadata: Sequence[ValueMetadata]
    #: For a metric with several values, the label of each.
    value_labels: Sequence[Any] | None = None
    #: The per-row terms whose sums it needs. A term that evaluators share is summed once.
    terms: Sequence[Term] = ()
    #: Maps the sums of `terms` to the partial derivative with respect to each. None if unavailable.
    gradient: Any = None
    #: The approximate time per row of a resample, excluding the sums. None for Python code.
    nanoseconds_per_row: float | None = 1.0
    #: The number of columns that it copies per resampled row. None if it needs only counts.
    copied_column_count: int | None = None
    #: Whether it is defined and smooth for non-integer resampling weights.
    is_smooth = False
    #: Whether it is defined, though not smooth, for non-integer resampling weights.
    supports_fractional_weights = False
    #: If its values are quantiles, their `CenteredColumns` and their levels.
    quantiles: tuple[Any, Sequence[float]] | None = None
    #: Maps the sums of `terms` to the exposures of its proportions. None means the last term's
    #: sums.
    exposures: Any = None

    def make_reducer(self, layout: TileLayout) -> Reducer:
        """Precompute what all resamples of `layout` share, and return the function for a tile."""
        raise NotImplementedError

    def compute_jackknife(self, layout: TileLayout) -> Array | None:
        """Return the leave-one-unit-out values (values, units), or None without a closed form."""
        return None

    def get_order_statistics(self, layout: TileLayout) -> OrderStatisticWindow | None:
        """Return the order statistics around the values, or None unless they are quantiles."""
        return None


class SumEvaluator(Evaluator):
    """A statistic that is a function of sums over rows.

    `combine_sums` and `gradient` take one array of shape (components, resamples) for each term.
    """

    is_smooth = True
    nanoseconds_per_row = 0.0

    def __init__(
        self,
        terms: Sequence[Term],
        combine_sums: Callable[..., Array],
        metadata: Sequence[ValueMetadata],
        gradient: Callable[..., Sequence[Any]] | None = None,
        exposures: Callable[..., Array] | None = None,
    ) -> None:
        self.terms = terms
        self.combine_sums = combine_sums
        self.metadata = metadata
        self.gradient = gradient
        self.exposures = exposures

    def make_reducer(self, layout: TileLayout) -> Reducer:
        return lambda tile, *sums: self.combine_sums(*sums)

    def compute_jackknife(self, layout: TileLayout) -> Array | None:
        """Subtract the sums of each unit from the full-sample totals."""
        sums = TermSums(self.terms, layout)
        unit_sums = sums.get_unit_sums(self.terms)
        if not all(term is None or isinstance(term, np.ndarray) for term in unit_sums):
            return None
        full_sample = Tile.from_counts(layout.sample_counts[None], layout.units)
        totals = sums.select_sums(sums.compute_sums(full_sample), self.terms)
        deleted_row_count = 1.0
        # Reweight the remaining units. Otherwise a stratum's weight, or a sum, would decrease only
        # because it has one unit fewer.
        if layout.units.is_stratified or self.metadata[0].is_extensive:
            counts, strata = layout.sample_counts, layout.units.stratum_offsets
            unit_sums = [
                None if term is None else compute_deletion_effects(term, counts, strata)
                for term in unit_sums
            ]
            deleted_row_count = 0.0
        values = np.empty((len(self.metadata), len(layout.sample_counts)))
        for chunk in split_range(len(layout.sample_counts), max(1, 2**15 // len(values))):
            units = slice(chunk.start, chunk.stop)
            deleted = (deleted_row_count if term is None else term[:, units] for term in unit_sums)
            values[:, units] = self.combine_sums(
                *map(_subtract_from_total, totals, deleted, strict=True)
            )
        return values


def _subtract_from_total(total: Array, deleted: Array | float) -> Array:
    """Return `total - deleted`, with exactly 0 where only rounding error remains.

    Otherwise a class count or a denominator would stay nonzero after its only unit is deleted. The
    tolerance is about 50 ulps, which covers the reweighting within a stratum.
    """
    remainder = total - deleted
    remainder[np.abs(remainder) <= 1e-14 * np.abs(total)] = 0.0
    return remainder


class NegatedEvaluator(Evaluator):
    """Negates the values of another evaluator, as for the `neg_` metrics."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator, self.terms = evaluator, evaluator.terms
        self.nanoseconds_per_row = evaluator.nanoseconds_per_row
        self.is_smooth = evaluator.is_smooth
        self.metadata = [
            value_metadata._replace(
                bounds=_negate_bounds(value_metadata.bounds),
                sample_range=_negate_bounds(value_metadata.sample_range),
                observations=None,
            )
            for value_metadata in evaluator.metadata
        ]
        if evaluator.gradient is not None:
            self.gradient = lambda *sums: [-derivative for derivative in evaluator.gradient(*sums)]

    def make_reducer(self, layout: TileLayout) -> Reducer:
        reducer = self._evaluator.make_reducer(layout)
        return lambda tile, *sums: -reducer(tile, *sums)

    def compute_jackknife(self, layout: TileLayout) -> Array | None:
        values = self._evaluator.compute_jackknife(layout)
        return None if values is None else np.negative(values, out=values)

    def get_order_statistics(self, layout: TileLayout) -> OrderStatisticWindow | None:
        if (window := self._evaluator.get_order_statistics(layout)) is None:
            return None
        ranks = window.n[:, None] + 1 - window.ranks[:, ::-1]
        return OrderStatisticWindow(1 - window.levels, window.n, ranks, -window.values[:, ::-1])


def _negate_bounds(bounds: tuple[float, float]) -> tuple[float, float]:
    return -bounds[1], -bounds[0]


def evaluate_within_units(evaluator: Evaluator, layout: TileLayout) -> Array:
    """Evaluate `evaluator` separately on the rows of each unit. The shape is (values, units)."""
    sums = [compute_unit_sums(term, layout) for term in evaluator.terms]
    tile = None
    if not sums:
        # Resample k consists of unit k only.
        tile = Tile.from_counts(np.eye(len(layout.sample_counts), dtype=np.uint8), layout.units)
    with np.errstate(all="ignore"):
        return evaluator.make_reducer(layout)(tile, *sums).reshape(len(evaluator.metadata), -1)
