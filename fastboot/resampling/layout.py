"""The mapping from the columns of a tile of counts to the rows of the data."""

from typing import NamedTuple

import numpy as np

from fastboot._types import Array
from fastboot.resampling.units import Units


class TileLayout(NamedTuple):
    """The units of a design, and the properties of its resamples that evaluators need."""

    units: Units
    #: How often each unit occurs in the original sample, in the dtype of the tiles.
    sample_counts: Array
    #: Rows in every resample, or None where that varies.
    size: int | None = None

    @classmethod
    def from_offsets(cls, offsets: Array) -> TileLayout:
        """Return the layout in which unit u consists of rows `offsets[u]:offsets[u + 1]`."""
        unit_count = len(offsets) - 1
        group_offsets = offsets - offsets[0]
        units = Units(int(group_offsets[-1]), np.array([0, unit_count]), None, group_offsets)
        return cls(units, np.ones(unit_count, np.uint8))


def compute_deletion_effects(
    unit_values: Array, sample_counts: Array, stratum_offsets: Array
) -> Array:
    """Return the decrease in a total when each unit is deleted in the stratified jackknife.

    The remaining units in the stratum are reweighted by n / (n - 1) (Krewski and Rao 1981). The
    only unit of a stratum cannot be deleted. `unit_values` and the result have shape (k, units),
    `sample_counts` holds the sample count of each unit, and `stratum_offsets` the unit
    offsets of the strata.
    """
    starts, lengths = stratum_offsets[:-1], np.diff(stratum_offsets)
    sizes = np.add.reduceat(sample_counts, starts, dtype=np.float64)
    means = np.add.reduceat(unit_values * sample_counts, starts, axis=1) / np.maximum(sizes, 1)
    factors = sizes / np.maximum(sizes - 1, 1)
    return (unit_values - means.repeat(lengths, axis=1)) * factors.repeat(lengths)
