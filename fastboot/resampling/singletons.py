"""Groups of one row each, which inference must treat as plain rows."""

from dataclasses import dataclass

import numpy as np

from fastboot._types import Array
from fastboot.resampling.units import Units


@dataclass(frozen=True, eq=False)
class SingletonGroups(Units):
    """The same units as without groups. Only the relabeling for a callable reads `group_of_row`."""

    @classmethod
    def from_units(cls, units: Units) -> SingletonGroups:
        # Groups are numbered in order of appearance, so only strata reorder the rows.
        return cls(units.n, units.stratum_offsets, units.rows if units.is_stratified else None)

    @property
    def group_of_row(self) -> Array:
        return np.arange(self.n, dtype=np.int32) if self.unit_of_row is None else self.unit_of_row
