"""What an interval method is, and what it may draw on."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from fastboot._types import Array
from fastboot.intervals.distribution import Distribution
from fastboot.intervals.jackknife import Jackknife
from fastboot.resampling.sampler import SchemeProperties
from fastboot.statistics.evaluator import OrderStatisticWindow

Need = Literal["jackknife", "errors", "variance", "pool", "order", "rates", "pivots"]


class StandardErrors(NamedTuple):
    """The standard error of each estimate, and that of each replicate within its own resample."""

    of_estimates: Array
    of_replicates: Array


class Rates(NamedTuple):
    """What score intervals read, for each value that is a rate or an effect between two."""

    #: How many independent trials would tell as much. For two samples, shape (values, 2).
    trials: Array
    #: Whether it scores a ranking, and does not count rows as right or wrong.
    ranks: Array
    #: Whether the design treats all rows alike.
    exchangeable: bool
    #: The total weight in its denominator.
    denominator: Array
    #: For paired rates, the share of the trials on which the two differ.
    discordant: Array | None = None
    #: For two samples, a function from some values' places to draws of their effect.
    simulate: Callable[[Array], Array] | None = None


def _not_ratios(places: Array) -> Array:
    raise ValueError("method='fieller' supports only ratios. Use method='auto'.")


def _no_ranks(places: Array) -> None:
    return None


class Estimation(NamedTuple):
    """All that the resampling has shown about some values."""

    distribution: Distribution
    #: The method that is planned for each value.
    methods: list[Method]
    families: Array
    properties: SchemeProperties
    #: Takes arrays of places, and yields the jackknives of the values there.
    jackknives: Callable[..., Iterable[Jackknife]]
    errors: StandardErrors | None = None
    rates: Rates | None = None
    #: From some places to each unit's share of those ratios' denominators.
    denominators: Callable[[Array], Array] = _not_ratios
    #: From some places to those quantiles' `OrderStatisticWindow`, if they have them.
    order_statistics: Callable[[Array], OrderStatisticWindow | None] = _no_ranks
    #: For effects between independent samples, their `TwoSamples`.
    samples: Any = None
    #: For a wild bootstrap, the inputs of `WildT`.
    pivots: Any = None


@dataclass(frozen=True)
class Method:
    """A way from bootstrap distributions to confidence bounds, for many values at once.

    `bound` is one rising function of the level. Two- and one-sided intervals and p-values all read
    it, so they agree.
    """

    name: str
    #: What it reads beside the replicates. Methods with the same need have the same inputs.
    needs: ClassVar[Need | None] = None
    #: Whether a few hundred replicates serve at any level, since it reads only their spread.
    parametric: ClassVar[bool] = False

    @property
    def extrapolates(self) -> bool:
        """Whether it may go beyond the values that resamples of this sample can take."""
        return False

    def bound(self, distribution: Distribution, level: Array, *inputs: Array) -> Array:
        """Return the value that each truth lies below with confidence `level`."""
        raise NotImplementedError

    def inputs(self, estimation: Estimation, places: Array) -> tuple[Array, ...]:
        """Return the further arrays for `bound`, with a row for each of the values at `places`."""
        return ()

    def two_sided(self, distribution: Distribution, null: Any, *inputs: Array) -> Array | None:
        """Return the p-values, if the method is a test's inverse and so has them directly."""
        return None

    def allows(self, theory: SchemeProperties) -> bool:
        """Tell whether it is valid for resamples of this kind."""
        return True

    def suits(self, distribution: Distribution) -> Array:
        """Tell for which values the replicates give no sign that it would break."""
        return distribution.straddles

    def holds(self, *inputs: Array) -> Array:
        """Tell for which values its inputs give no such sign."""
        return np.array(True)
