"""The bootstrap distributions of some values, side by side."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastboot._types import Array
from fastboot.arrays.jit import kernel, reduction_kernel
from fastboot.execution.threads import count_threads, run_on_threads, split_range


@dataclass(frozen=True, eq=False)
class Distribution:
    """Each array has a row for each value. It holds none of the data."""

    estimates: Array
    #: Shape (values, resamples). An undefined replicate is NaN.
    replicates: Array
    #: The replicates on the scale of the estimate, where resamples have another size than n.
    rescaled: Array
    #: By how much the bootstrap understates the variance, and that variance's degrees of freedom.
    inflation: Array
    degrees_of_freedom: Array
    #: Shape (values, 2): the range of the statistic, and the part of it that this sample allows.
    bounds: Array
    sample_range: Array
    #: Shape (values, 2): the most confidence with which the sample can bound each end.
    max_confidence_level: Array
    n_jobs: int | None = None

    @classmethod
    def from_replicates(cls, estimates: Array, replicates: Array) -> Distribution:
        """Return the distribution of replicates of which nothing else is known."""
        ones = np.ones(len(estimates))
        anywhere = np.outer(ones, [-np.inf, np.inf])
        return cls(
            estimates,
            replicates,
            replicates,
            ones,
            np.inf * ones,
            anywhere,
            anywhere,
            np.ones_like(anywhere),
        )

    def __len__(self) -> int:
        return len(self.estimates)

    def take(self, places: Array) -> Distribution:
        """Return the distribution of some of the values, with all that is computed already."""
        if _are_all(places, len(self)):
            return self
        arrays = {id(a): a for a in vars(self).values() if isinstance(a, np.ndarray)}
        taken = {key: take_values(array, places) for key, array in arrays.items()}
        part = object.__new__(Distribution)
        vars(part).update({name: taken.get(id(a), a) for name, a in vars(self).items()})
        return part

    def with_max_confidence_level(self, reach: Array) -> Distribution:
        changed = copy.copy(self)  # Unlike `replace`, this keeps what is computed already.
        vars(changed)["max_confidence_level"] = reach
        return changed

    @cached_property
    def _summary(self) -> Array:
        summary = np.empty((len(self), 4))
        self.in_parts(lambda at: _summarize(self.rescaled[at], self.estimates[at], summary[at]))
        return summary

    @cached_property
    def n_defined(self) -> Array:
        return self._summary[:, 0].astype(np.int64)

    @property
    def straddles(self) -> Array:
        """Whether there are replicates on both sides of the estimate."""
        return self._summary[:, 1] > 0

    @property
    def bias(self) -> Array:
        return self._summary[:, 2]

    @property
    def standard_error(self) -> Array:
        return self._summary[:, 3]

    @cached_property
    def ordered(self) -> Array:
        """The rescaled replicates in ascending order, with the undefined ones last."""
        ordered = np.empty_like(self.rescaled)

        def sort(at: slice) -> None:
            ordered[at] = self.rescaled[at]
            ordered[at].sort()

        self.in_parts(sort)
        return ordered

    def quantile(self, level: Any) -> Array:
        """Return a quantile of each value's defined replicates, at one level or at one for each."""
        return sorted_quantile(self.ordered, self.n_defined, level)

    @cached_property
    def share_below(self) -> Array:
        """The share of the replicates below the estimate, kept off 0 and 1.

        Ties count half, and a replicate that differs only by rounding is a tie.
        """
        low, high = self.quantile(np.array([[0.1], [0.9]]))
        spread = np.where(np.isfinite(high - low), high - low, 0.0)
        rounding = 4e-15 * np.abs(self.estimates) + 1e-10 * spread
        halves = np.empty(len(self))
        _count_halves(self.ordered, self.estimates - rounding, self.estimates + rounding, halves)
        return np.minimum(np.maximum(halves, 1), 2 * self.n_defined - 1) / (2 * self.n_defined)

    def in_parts(self, task: Callable[[slice], object]) -> None:
        """Call a task on slices of the values, on threads if there are many replicates."""
        threads = count_threads(self.n_jobs, 4 * (self.rescaled.size - self.rescaled.shape[1]))
        if threads == 1:
            task(slice(None))
            return
        parts = split_range(len(self), 1 + len(self) // 16)
        run_on_threads(lambda part: task(slice(part.start, part.stop)), parts, threads)


def take_values(array: Array, places: Array) -> Array:
    """Return some rows of an array, without a copy if they are all of them."""
    return array if _are_all(places, len(array)) else array[places]


def _are_all(places: Array, count: int) -> bool:
    return len(places) == count and (count == 1 or bool((places == np.arange(count)).all()))


def sorted_quantile(ordered: Array, lengths: Array, level: Any) -> Array:
    """Return NumPy's default quantile of the first `lengths[k]` entries of each sorted row k."""
    quantiles = np.add(level, np.zeros(len(ordered)), order="C")
    _interpolate(ordered, lengths, quantiles.reshape(-1))
    return quantiles


@kernel
def _interpolate(ordered: Array, lengths: Array, levels: Array) -> None:
    """Replace each level by its quantile. Entries may be infinite."""
    for j in range(len(levels)):
        k = j % len(ordered)
        position = (lengths[k] - 1) * levels[j]
        if not lengths[k] or np.isnan(position):
            levels[j] = np.nan
            continue
        below = int(position)
        levels[j] = lower = ordered[k, below]
        if position > below and np.isfinite(lower):
            levels[j] = lower + (ordered[k, below + 1] - lower) * (position - below)


@kernel
def _count_halves(ordered: Array, lows: Array, highs: Array, out: Array) -> None:
    """Count the entries of each row twice if they are below its low, and once up to its high."""
    for k in range(len(ordered)):
        row, halves = ordered[k], 0
        for b in range(len(row)):
            halves += int(row[b] < lows[k]) + int(row[b] <= highs[k])
        out[k] = halves


@reduction_kernel
def _summarize(replicates: Array, estimates: Array, out: Array) -> None:
    """Write each row's defined count, whether it straddles, its bias and its standard error."""
    for k in range(len(replicates)):
        values, estimate = replicates[k], estimates[k]
        origin = np.nan
        for b in range(len(values)):
            origin = values[b]
            if origin == origin:
                break
        defined = below = above = widest = 0
        for b in range(len(values)):
            value = values[b]
            defined += value == value
            below += value < estimate
            above += value > estimate
            # A greatest float does not vectorize, but its bits do.
            bits: Any = np.float64(abs(value - origin) if value == value else 0.0).view(np.int64)
            widest = bits if bits > widest else widest
        reach = np.int64(widest).view(np.float64)  # Within it, squares neither under- nor overflow.
        unit, mean, squares = reach if reach else 1.0, 0.0, 0.0
        for b in range(len(values)):
            scaled = (values[b] - origin) / unit if values[b] == values[b] else 0.0
            mean += scaled
            squares += scaled * scaled
        mean /= defined if defined > 1 else np.nan
        out[k, 0] = defined
        out[k, 1] = below > 0 and above > 0
        out[k, 2] = origin - estimate + unit * mean
        out[k, 3] = unit * np.sqrt((squares - defined * mean * mean) / (defined - 1))
