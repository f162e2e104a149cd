"""The jackknife, and the influence values that follow from it (Efron 1982)."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastboot._types import Array
from fastboot.resampling.layout import TileLayout
from fastboot.resampling.tile import Tile

#: Without a closed form, up to this many units are left out one at a time.
EXACT_UP_TO = 500
#: More units than that are left out in this many random folds, so BCa is never quadratic.
FOLDS = 100
#: Among more copies of the units than this, each fold is drawn by itself.
_MOST_SHUFFLED = 2**24


class Jackknife(NamedTuple):
    """Some values without each unit, or each fold, of one sample in turn."""

    #: Which of the values that were asked for these are.
    rows: Array
    #: An array of shape (rows, deletions) for each array of places that was asked for.
    values: tuple[Array, ...]
    #: How many equal deletions each stands for.
    copies: Array
    #: Stratum h holds the deletions from `strata[h]` up to `strata[h + 1]`.
    strata: Array


def influence_moments(jackknives: Iterable[Jackknife], scale: Array) -> Array:
    """Return the sums of the squared and of the cubed influence values, in units of `scale`.

    Independent samples add up. The jackknives' values are used up.
    """
    moments = np.zeros((2, len(scale)))
    for jackknife in jackknives:
        influence, copies = influence_values(jackknife, scale[jackknife.rows])
        squares = np.einsum("ki,ki,ki->k", influence, influence, copies)
        cubes = np.einsum("ki,ki,ki,ki->k", influence, influence, influence, copies)
        moments[:, jackknife.rows] += squares, cubes
    return moments


def influence_values(jackknife: Jackknife, scale: Array) -> tuple[Array, Array]:
    """Return each deletion's influence and its copies, of which an undefined one has none.

    All is done in place, because each array is the size of the data.
    """
    (values,), strata = jackknife.values, jackknife.strata
    finite = np.isfinite(values)
    values -= values[np.arange(len(values)), finite.argmax(axis=1), None]
    values[~finite] = 0.0
    values /= np.where(scale > 0, scale, 1.0)[:, None]
    copies = jackknife.copies * finite
    if len(strata) == 2:
        sizes = np.maximum(copies.sum(axis=1, dtype=np.float64, keepdims=True), 1)
        values -= np.einsum("ki,ki->k", values, copies)[:, None] / sizes
        values *= (1 - sizes) / sizes
    else:
        starts, lengths = strata[:-1], np.diff(strata)
        sizes = np.maximum(np.add.reduceat(copies, starts, axis=1, dtype=np.float64), 1)
        values -= (np.add.reduceat(values * copies, starts, axis=1) / sizes).repeat(lengths, axis=1)
        values *= ((1 - sizes) / sizes).repeat(lengths, axis=1)
    return values, copies


class Deletions:
    """The samples that the jackknife evaluates where there is no closed form.

    Only the `units` in a slice, which holds whole strata, are deleted.
    """

    def __init__(self, layout: TileLayout, key: int, units: slice) -> None:
        self._layout, self._key, self._units = layout, key, units
        strata = layout.units.stratum_offsets
        self._base = layout.sample_counts[units]
        self._strata = strata[(strata >= units.start) & (strata <= units.stop)] - units.start
        self._exact = len(self._base) <= EXACT_UP_TO
        self.count = len(self._base) if self._exact else FOLDS

    @cached_property
    def _shuffled(self) -> Array:
        """The units in random order within each stratum. Fold k takes every FOLDS-th from k."""
        units = np.arange(len(self._base), dtype=np.int32).repeat(self._base)
        np.random.default_rng(self._key).shuffle(units)
        if len(self._strata) == 2:
            return units
        return units[np.argsort(self._strata.searchsorted(units, side="right"), kind="stable")]

    def tile(self, numbers: range) -> Tile:
        counts = np.tile(self._layout.sample_counts, (len(numbers), 1))
        for row, number in zip(counts[:, self._units], numbers, strict=True):
            if self._exact:
                row[number] -= row[number] > 0
            elif self._base.sum() > _MOST_SHUFFLED and self._base.max() > 1:
                row -= np.random.default_rng([self._key, number]).binomial(self._base, 1 / FOLDS)
            else:
                np.subtract.at(row, self._shuffled[number::FOLDS], 1)
        return Tile.from_counts(counts, self._layout.units)

    def jackknife(self, rows: Array, values: tuple[Array, ...]) -> Jackknife:
        if self._exact:
            return Jackknife(rows, values, self._base, self._strata)
        return Jackknife(rows, values, np.ones(FOLDS), np.array([0, FOLDS]))
