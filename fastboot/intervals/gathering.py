"""What is known of several samples' values, as if they were the values of one."""

from collections.abc import Iterator

import numpy as np

from fastboot._types import Array
from fastboot.execution.memory import allocate_array
from fastboot.intervals.distribution import Distribution
from fastboot.intervals.jackknife import Jackknife
from fastboot.intervals.method import Estimation, Rates, StandardErrors
from fastboot.intervals.registry import METHODS
from fastboot.resampling.sampler import SchemeProperties
from fastboot.statistics.evaluator import OrderStatisticWindow

_BY_VALUE = (
    "estimates",
    "inflation",
    "degrees_of_freedom",
    "bounds",
    "sample_range",
    "max_confidence_level",
)
#: The replicates, their standard errors, and as much again while they are sorted or compared.
_ARRAYS_AT_ONCE = 4
BYTES_PER_REPLICATE = 8 * _ARRAYS_AT_ONCE
_WAY_OUT = "Lower n_resamples, or split the segments or the statistics into several calls."


class Gathering:
    """Room for some values. One that no sample fills has no interval."""

    def __init__(self, count: int, n_resamples: int, n_jobs: int | None) -> None:
        self._shape, self._n_jobs = (count, n_resamples), n_jobs
        check_replicate_memory(count, n_resamples)
        self._replicates = self._rescaled = np.empty(self._shape)
        blank = Distribution.from_replicates(np.full(count, np.nan), self._replicates)
        self._by_value = {name: getattr(blank, name).copy() for name in _BY_VALUE}
        self._methods = np.full(count, METHODS["percentile"], object)
        self._families = np.full(count, "too small", object)
        self._errors: StandardErrors | None = None
        self._rates = Rates(
            np.full(count, np.nan), np.zeros(count, bool), True, np.full(count, np.nan)
        )
        #: The samples, without their replicates. For each value: its sample or -1, and its place.
        self._sources: list[Estimation] = []
        self._source, self._place = np.full(count, -1), np.zeros(count, np.intp)

    def add_estimates(self, slots: Array, estimates: Array) -> None:
        self._by_value["estimates"][slots] = estimates

    def add(self, slots: Array, estimation: Estimation, usable: Array) -> None:
        """Put a sample's values in some slots. Those not `usable` keep only the estimate."""
        distribution, places = estimation.distribution, np.flatnonzero(usable)
        self.add_estimates(slots, distribution.estimates)
        slots, at = slots[places], slice(None) if usable.all() else places
        for name, array in self._by_value.items():
            array[slots] = getattr(distribution, name)[at]
        if (
            distribution.rescaled is not distribution.replicates
            and self._rescaled is self._replicates
        ):
            self._rescaled = self._replicates.copy()
        self._replicates[slots] = distribution.replicates[at]
        if self._rescaled is not self._replicates:
            self._rescaled[slots] = distribution.rescaled[at]
        self._methods[slots] = np.array(estimation.methods, object)[at]
        self._families[slots] = estimation.families[at]
        if estimation.errors is not None:
            self._errors = self._errors or StandardErrors(
                np.zeros(self._shape[0]), np.zeros(self._shape)
            )
            for array, part in zip(self._errors, estimation.errors, strict=True):
                array[slots] = part[at]
        if (rates := estimation.rates) is not None:
            for name in ("trials", "ranks", "denominator"):
                getattr(self._rates, name)[slots] = getattr(rates, name)[at]
            self._rates = self._rates._replace(
                exchangeable=self._rates.exchangeable and rates.exchangeable
            )
        self._source[slots], self._place[slots] = len(self._sources), places
        self._sources.append(estimation._replace(distribution=None, errors=None))  # type: ignore[arg-type]

    def estimation(self, theory: SchemeProperties) -> Estimation:
        self._replicates[self._source < 0] = self._rescaled[self._source < 0] = np.nan
        distribution = Distribution(
            replicates=self._replicates,
            rescaled=self._rescaled,
            n_jobs=self._n_jobs,
            **self._by_value,
        )
        return Estimation(
            distribution, list(self._methods), self._families, theory, self._jackknives,
            self._errors, self._rates, self._denominators, self._nearby_ranks,
        )  # fmt: skip

    def _by_source(self, *places: Array) -> Iterator[tuple[Estimation, Array]]:
        """Yield each sample, with the positions at which all the arrays hold its values."""
        sources = self._source[np.array(places)]
        rows = np.flatnonzero((sources >= 0).all(axis=0))
        rows = rows[np.argsort(sources[0, rows], kind="stable")]
        for part in (
            np.split(rows, np.flatnonzero(np.diff(sources[0, rows])) + 1) if len(rows) else ()
        ):
            yield self._sources[sources[0, part[0]]], part

    def _jackknives(self, *places: Array) -> Iterator[Jackknife]:
        for source, rows in self._by_source(*places):
            for jackknife in source.jackknives(*(self._place[at[rows]] for at in places)):
                yield jackknife._replace(rows=rows[jackknife.rows])

    def _denominators(self, places: Array) -> Array:
        """The places are those of one jackknife, and so of one sample."""
        return self._sources[self._source[places[0]]].denominators(self._place[places])

    def _nearby_ranks(self, places: Array) -> OrderStatisticWindow | None:
        parts, rows = [], []
        for source, at in self._by_source(places):
            if (found := source.order_statistics(self._place[places[at]])) is None:
                return None
            parts.append(found)
            rows.append(at)
        return OrderStatisticWindow.from_parts(parts, np.argsort(np.concatenate(rows)))


def check_replicate_memory(count: int, n_resamples: int) -> None:
    """Refuse so many values if their replicates cannot fit in memory."""
    allocate_array((_ARRAYS_AT_ONCE, count, n_resamples), np.float64, _WAY_OUT)
