"""Tiles: batches of resamples that fit the CPU cache, viewed as counts or as row indices."""

from functools import cached_property

import numpy as np

from fastboot._types import Array
from fastboot.arrays.grouping import count_tile_indices
from fastboot.arrays.ragged import Ragged, compute_offsets
from fastboot.resampling.units import Units


class Tile:
    """A batch of resamples, constructed from one view. The other views are derived on first use."""

    #: The ids of the resamples in the design. They are negative for counts that are not random.
    resample_ids: range
    units: Units
    #: Rows in every resample, if that is known.
    size: int | None = None

    @classmethod
    def from_counts(cls, counts: Array, units: Units) -> Tile:
        """Return a tile of fixed `counts`: the original sample, or jackknife deletions."""
        tile = cls()
        tile.resample_ids, tile.units, tile.counts = range(-len(counts), 0), units, counts
        return tile

    @classmethod
    def from_rows(cls, rows: Ragged, n: int, resample_ids: range) -> Tile:
        """Return a tile of a splitter's training `rows`, which index `n` rows."""
        tile = cls()
        tile.resample_ids, tile.units, tile.rows = resample_ids, Units.from_labels(n), rows
        return tile

    @cached_property
    def counts(self) -> Array:
        """How often each resample draws each unit."""
        counts = np.empty((len(self.resample_ids), self.units.n), np.int32)
        count_tile_indices(self.rows.values, self.rows.offsets, counts)
        return counts

    @cached_property
    def row_counts(self) -> Array:
        """How often each resample draws each row."""
        unit_of_row = self.units.unit_of_row
        return self.counts if unit_of_row is None else self.counts[:, unit_of_row]

    @cached_property
    def rows(self) -> Ragged:
        """The rows of each resample."""
        counts = self.row_counts.astype(np.intp)
        row_indices = np.tile(np.arange(self.units.n, dtype=np.int32), len(counts))
        return Ragged(row_indices.repeat(counts.ravel()), compute_offsets(counts.sum(axis=1)))
