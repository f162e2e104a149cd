"""One sample, with what is estimated from it: its estimates, its replicates and its jackknife."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from fastboot._types import Array
from fastboot.arrays.ragged import compute_slices
from fastboot.estimation.rates import Denominators, score_methods
from fastboot.estimation.request import Request
from fastboot.execution.memory import allocate_array
from fastboot.execution.scheduler import BatchConfig, Scheduler
from fastboot.intervals.choice import plan
from fastboot.intervals.distribution import Distribution, take_values
from fastboot.intervals.failure import one_sided, reach_of_quantiles
from fastboot.intervals.jackknife import Deletions, Jackknife
from fastboot.intervals.method import Estimation, Method, StandardErrors
from fastboot.intervals.variance import (
    Variance,
    long_run_variance,
    stratified_variance,
)
from fastboot.resampling.design import Design
from fastboot.resampling.layout import TileLayout
from fastboot.resampling.sampler import SchemeProperties
from fastboot.resampling.tile import Tile
from fastboot.resampling.units import Units
from fastboot.results.index import ValueIndex, ValueLabel
from fastboot.statistics.domain import Domain
from fastboot.statistics.evaluator import OrderStatisticWindow, ValueMetadata
from fastboot.statistics.evaluator_set import EvaluatorSet, TileValues


class Estimand(Protocol):
    """Anything that turns tiles into values: a battery of measures, or a refitted model."""

    value_count: int

    def make_batch_config(self, total: int, rows: float) -> BatchConfig:
        """Say how to cut up `total` resamples of about so many rows."""

    def compute_estimates(self) -> TileValues:
        """Return the values on the sample itself."""

    def reduce_tile(self, tile: Tile, only: Array | None = None) -> TileValues:
        """Return the values on a tile, or at least those at the places `only`."""

    def compute_jackknife(self, places: Array) -> list[tuple[slice, Array]]:
        """Return the closed-form jackknives that it has for the values at some places."""


@dataclass(frozen=True, eq=False)
class Sample:
    """An estimand on a design, with the label and the traits of each of its values."""

    estimand: Estimand
    index: ValueIndex
    metadata: Sequence[ValueMetadata]
    #: The place of each value among those of the estimand.
    order: Array
    #: The draws as the user sees them, and as the estimand does, which may be without some rows.
    design: Design
    drawn: Design
    layout: TileLayout
    properties: SchemeProperties
    #: The method for each value, if it is not simply the plan for its family.
    methods: Sequence[Method] = ()
    weighted: bool = False
    #: The sides of paired contrasts that have no rows in common, and so are undefined.
    empty_labels: Sequence[ValueLabel] = ()

    @cached_property
    def _sizes(self) -> Array:
        """For each value: its rows, its units, their degrees of freedom, and whether it has any."""
        domains = {id(traits.domain): traits.domain for traits in self.metadata}
        sizes = {key: self._size_of(domain) for key, domain in domains.items()}
        return np.array([sizes[id(traits.domain)] for traits in self.metadata]).T

    def _size_of(self, domain: Domain | None) -> tuple[float, float, float, bool]:
        units, base, sizes = self.layout.units, self.layout.sample_counts, self.design.stratum_sizes
        rows = units.n if units.group_offsets is not None else sizes.sum()
        if domain is not None:
            by_unit = units.sum_within_units(domain.multiplicity[None])[0]
            rows = (by_unit * base).sum()
            sizes = np.add.reduceat(
                (by_unit > 0) * base, units.stratum_offsets[:-1], dtype=np.int64
            )
        if self.properties.independent_unit_count is not None:
            sizes = np.minimum(sizes, self.properties.independent_unit_count)
        varies = sizes.sum() > 1 and self.design.stratum_sizes.max() > 1
        # Each stratum of m units has m - 1 degrees of freedom. Blocks count as units.
        sizes = np.maximum(sizes[sizes > 1] / self.properties.block_length, 2)
        return rows, max(sizes.sum(), 2), max((sizes - 1).sum(), 1), varies

    @property
    def n(self) -> Array:
        """The rows behind each value."""
        return self._sizes[0].astype(np.int64)

    @property
    def has_units(self) -> Array:
        """Whether each value rests on two or more units, and so can have an interval."""
        return self._sizes[3] > 0

    def run(self, request: Request, resampled: TileValues) -> Estimation:
        """Return what its replicates show."""
        on_sample = self.estimand.compute_estimates()
        estimates = on_sample.values[self.order, 0]
        families = np.array([traits.family for traits in self.metadata])
        variance = self._variance(families)
        distribution = self._distribution(estimates, resampled.values, variance, request)
        jackknives = functools.partial(self._jackknives, request.scheduler)
        if request.is_automatic and (unknown := families == "other").any():
            failing = one_sided(distribution, unknown, jackknives)
            distribution = distribution.with_max_confidence_level(
                np.where(failing, 0.5, distribution.max_confidence_level)
            )
        errors = None
        if resampled.standard_errors is not None:
            errors = StandardErrors(
                on_sample.standard_errors[self.order, 0], resampled.standard_errors
            )
        methods = list(self.methods) or [
            plan(request.method, kind, self.design) for kind in families
        ]
        rates = None
        if any(method.needs == "rates" for method in methods):
            denominators = Denominators(
                self.design, self.layout, self.properties, self._is_stratified, int(self.n.max())
            )
            rates, counted = denominators.rates(self.metadata, distribution, variance)
            methods = score_methods(
                methods, self.metadata, distribution, counted, request.is_automatic
            )
        return Estimation(
            distribution,
            methods,
            families,
            self.design.properties,
            jackknives,
            errors,
            rates,
            self._denominators,
            self._nearby_ranks,
        )

    def _variance(self, families: Array) -> Variance:
        """Return the variances by closed-form jackknives, where the design calls for them."""
        units, count = self.design.units, len(families)
        wanted = np.full(count, self._is_stratified or self.properties.block_length > 1)
        wanted |= (families == "rate") & (units.is_grouped or self.weighted)
        # A quantile's jackknife is inconsistent.
        wanted &= np.isnan([traits.quantile_level for traits in self.metadata])
        places = np.flatnonzero(wanted)
        found = self._jackknives(None, places) if len(places) else ()
        jackknives = (one._replace(rows=places[one.rows]) for one in found)
        if self.properties.block_length > 1:
            return long_run_variance(jackknives, count, self.properties.block_length)
        return stratified_variance(jackknives, count)

    @property
    def _is_stratified(self) -> bool:
        return self.design.units.is_stratified and len(self.design.parts) == 1

    def _denominators(self, places: Array) -> Array:
        exposures = [self.metadata[place].exposure for place in places]
        if any(exposure is None for exposure in exposures):
            raise ValueError("method='fieller' supports only ratios. Use method='auto'.")
        by_unit = self.layout.units.sum_within_units(np.array(exposures))
        return by_unit / (by_unit @ self.layout.sample_counts)[:, None]

    def _nearby_ranks(self, places: Array) -> OrderStatisticWindow | None:
        if isinstance(self.estimand, EvaluatorSet) and self.design.is_exchangeable:
            return self.estimand.get_order_statistics(self.order[places])
        return None

    def replicate(self, request: Request) -> TileValues:
        """Draw and reduce the resamples."""
        task = functools.partial(_reduce_drawn, self.estimand, self.drawn, request.resample_ids)
        return self._collect(task, len(request.resample_ids), request.scheduler, self.order)

    def _collect(
        self, task: Callable[[range], TileValues], total: int, runner: Scheduler, order: Array
    ) -> TileValues:
        """Run a task over tiles, and gather the values at the places in `order`."""
        shape, way_out = (len(order), total), "Lower n_resamples or the number of values."
        arrays = [allocate_array(shape, np.float64, way_out)]
        rows = slice(None) if np.array_equal(order, np.arange(self.estimand.value_count)) else order

        def store(tile: range, reduced: TileValues) -> None:
            if reduced.standard_errors is not None and len(arrays) == 1:
                arrays.append(allocate_array(shape, np.float64, way_out))
            for array, part in zip(arrays, reduced, strict=False):
                array[:, tile.start : tile.stop] = part[rows]

        size = max(self.drawn.typical_size, self.n.max())
        runner.run_task(task, total, self.estimand.make_batch_config(total, size), store)
        return TileValues(*arrays)

    def _distribution(
        self, estimates: Array, replicates: Array, variance: Variance, request: Request
    ) -> Distribution:
        _, units, freedom, _ = self._sizes
        ends = np.array(
            [(*t.bounds, *t.sample_range, t.quantile_level) for t in self.metadata], np.float64
        )
        span = np.column_stack(
            [np.maximum(ends[:, 0], ends[:, 2]), np.minimum(ends[:, 1], ends[:, 3])]
        )
        reach = reach_of_quantiles(ends[:, 4], units, self._units_in_tails(estimates))
        rescaled = self._rescale(estimates, replicates)
        inflation = units / freedom  # The bootstrap understates a variance by (m - 1) / m.
        if self.properties.block_length > 1:
            spread = Distribution.from_replicates(estimates, rescaled).standard_error
            inflation = np.where(
                variance.error > 0, np.fmax((variance.error / spread) ** 2, 1), inflation
            )
            freedom = np.fmin(freedom, variance.freedom)
        elif self.properties.has_unbiased_variance:
            inflation = np.ones(len(estimates))
            freedom = np.maximum(np.fmin(freedom, variance.freedom), 1)
        elif self._is_stratified:
            # With small strata that is no small matter, so all methods get the replicates widened.
            inflation = np.where(np.isnan(variance.inflation), inflation, variance.inflation)
            freedom = np.maximum(np.fmin(freedom, variance.freedom), 1)
            widened = estimates[:, None] + np.sqrt(inflation)[:, None] * (
                rescaled - estimates[:, None]
            )
            rescaled = np.where(np.isfinite(estimates)[:, None], widened, rescaled)
            inflation = np.ones(len(estimates))
        return Distribution(
            estimates, replicates, rescaled, inflation, freedom, ends[:, :2], span, reach,
            request.scheduler.n_jobs,
        )  # fmt: skip

    def _units_in_tails(self, estimates: Array) -> Array:
        """Return how many groups have rows below and above each quantile."""
        units, counts = self.layout.units, np.zeros((len(estimates), 2))
        column_key = None
        for k, traits in enumerate(self.metadata if units.group_offsets is not None else ()):
            if traits.observations is None or np.isnan(traits.quantile_level):
                continue
            # An optimization: the levels of one column are adjacent, and share its extremes.
            if (key := tuple(map(id, traits.observations))) != column_key:
                column_key = key
                minima, maxima = _compute_extremes(units, *traits.observations)
            below, above = minima < estimates[k], maxima > estimates[k]
            counts[k] = np.count_nonzero(below), np.count_nonzero(above)
        return counts

    def _rescale(self, estimates: Array, replicates: Array) -> Array:
        """Bring resamples of another size to the estimate's scale (Politis and Romano 1994)."""
        theory = self.properties
        if theory.sampling_fraction == 1 and not theory.is_off_center:
            return replicates
        extensive = np.array([traits.is_extensive for traits in self.metadata])
        sized = replicates / np.where(extensive, theory.sampling_fraction, 1.0)[:, None]
        centres = estimates
        if theory.is_off_center:
            finite = np.isfinite(sized)
            means = sized.sum(axis=1, where=finite) / finite.sum(axis=1)
            centres = np.where(finite.any(axis=1), means, estimates)
        return estimates[:, None] + theory.scale_factor * (sized - centres[:, None])

    def _jackknives(self, runner: Scheduler | None, *places: Array) -> Iterator[Jackknife]:
        """Yield the jackknives of the values at one array of places, or at several in step.

        Without a runner, there are only those that have a closed form.
        """
        sources, layout = self.order[np.array(places)], self.layout
        closed_forms = self.estimand.compute_jackknife(sources.ravel())
        starts = [at.start for at, _ in closed_forms]
        measure = np.full(self.estimand.value_count, -1)
        for number, (at, _) in enumerate(closed_forms):
            measure[at] = number
        measures = measure[sources]
        is_closed = (measures >= 0).all(axis=0)
        for numbers in dict.fromkeys(map(tuple, measures.T[is_closed].tolist())):
            rows = np.flatnonzero((numbers == measures.T).all(axis=1))
            values = tuple(
                take_values(closed_forms[number][1], source[rows] - starts[number])
                for number, source in zip(numbers, sources, strict=True)
            )
            yield Jackknife(rows, values, layout.sample_counts, layout.units.stratum_offsets)
        if runner is not None and len(rows := np.flatnonzero(~is_closed)):
            wanted, parts = sources[:, rows].ravel(), self.drawn.parts
            for part, units in zip(
                parts, compute_slices(p.units.unit_count for p in parts), strict=True
            ):
                deletions = Deletions(layout, part.key, units)
                task = functools.partial(_reduce_deleted, self.estimand, deletions, wanted)
                deleted = self._collect(task, deletions.count, runner, wanted).values
                yield deletions.jackknife(rows, tuple(np.split(deleted, len(places))))


def _compute_extremes(units: Units, values: Array, rows: Array | None) -> tuple[Array, Array]:
    """Return each unit's minimum and maximum of `values`, which belong to `rows` or to all."""
    of_row: Any = units.unit_of_row if rows is None else units.get_row_units(rows)
    minima, maxima = np.full(units.unit_count, np.inf), np.full(units.unit_count, -np.inf)
    np.fmin.at(minima, of_row, values)
    np.fmax.at(maxima, of_row, values)
    return minima, maxima


def _reduce_drawn(estimand: Estimand, design: Design, numbers: range, tile: range) -> TileValues:
    return estimand.reduce_tile(design.make_tile(numbers[tile.start : tile.stop]))


def _reduce_deleted(
    estimand: Estimand, deletions: Deletions, places: Array, tile: range
) -> TileValues:
    return estimand.reduce_tile(deletions.tile(tile), places)
