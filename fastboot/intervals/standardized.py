"""The difference of two means in units of their pooled standard deviation (Hedges 1981)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
lazy from scipy.special import poch

from fastboot._types import Array
from fastboot.intervals.comparison import Effects
from fastboot.intervals.distribution import Distribution
from fastboot.intervals.jackknife import Jackknife
from fastboot.intervals.method import Method
from fastboot.intervals.registry import METHODS


@dataclass
class StandardizedEffects(Effects):
    #: For the controls and for the treatments: the places of their variances, and their rows.
    variances: Array
    sizes: Array

    def _hedges_g(self, sides: list[list[Array]], rows: Array | slice) -> Array:
        """Each side is its means and its variances, with a row for each of some comparisons."""
        control, treatment = sides
        first, second = self.sizes[:, rows, None] - 1.0
        freedom = first + second
        pooled = (first * control[1] + second * treatment[1]) / freedom
        unbiasing = poch((freedom - 1) / 2, 0.5) / np.sqrt(freedom / 2)
        return (
            unbiasing * (treatment[0] - control[0]) / np.sqrt(np.where(pooled > 0, pooled, np.nan))
        )

    def _of(self, values: Array) -> list[list[Array]]:
        return [
            [values[side.places], values[at]]
            for side, at in zip(self.sides, self.variances, strict=True)
        ]

    def distribution(self) -> Distribution:
        whole, of_difference = self.control.estimation.distribution, super().distribution()
        estimates, replicates, rescaled = (
            self._hedges_g(self._of(values), slice(None))
            for values in (whole.estimates[:, None], whole.replicates, whole.rescaled)
        )
        known: dict[str, Any] = {
            "inflation": of_difference.inflation,
            "degrees_of_freedom": of_difference.degrees_of_freedom,
        }
        return replace(
            Distribution.from_replicates(estimates[:, 0], replicates), rescaled=rescaled, **known
        )

    def methods(self, difference: Distribution, automatic: bool) -> list[Method]:
        planned = [self.control.estimation.methods[k] for k in self.control.places]
        if not automatic and any(method.needs not in (None, "jackknife") for method in planned):
            raise ValueError(
                "effect='standardized' supports only method='auto', 'bca' or a percentile method."
            )
        return [METHODS["expanded_bca"]] * len(planned) if automatic else planned

    def jackknives(self, places: Array) -> Iterator[Jackknife]:
        estimation = self.control.estimation
        sources = [
            [side.places[places], at[places]]
            for side, at in zip(self.sides, self.variances, strict=True)
        ]
        if self.paired:
            for found in estimation.jackknives(*sources[0], *sources[1]):
                sides = [list(found.values[:2]), list(found.values[2:])]
                yield found._replace(values=(self._hedges_g(sides, places[found.rows]),))
            return
        whole = self._of(estimation.distribution.estimates[:, None])
        for k in range(2):  # Each sample loses a unit while the other is whole.
            for found in estimation.jackknives(*sources[k]):
                rows = places[found.rows]
                both = [[values[rows] for values in side] for side in whole]
                both[k] = list(found.values)
                yield found._replace(values=(self._hedges_g(both, rows),))

    def samples(self) -> None:
        return None
