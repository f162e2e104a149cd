"""Seeded designs, which map resample ids to row indices and counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastboot._types import Array
from fastboot.arrays.jit import kernel
from fastboot.arrays.ragged import Ragged, compute_offsets
from fastboot.resampling.layout import TileLayout
from fastboot.resampling.rng.generator import derive_keys
from fastboot.resampling.sampler import CountSampler, Sampler
from fastboot.resampling.tile import Tile
from fastboot.resampling.units import Units


class RowDesign:
    """Base class of the designs: it generates the rows of any resample from the resample's id."""

    n: int
    #: Rows in each resample, or None where that varies.
    size: int | None
    typical_size: float
    #: Whether the counts are real weights, so that there are no indices.
    is_fractional: bool

    def compute_lengths(self, resample_ids: range) -> Array:
        """Return the number of rows in each resample."""
        raise NotImplementedError

    def fill_indices(self, resample_ids: range, offsets: Array, out: Array) -> None:
        """Write the rows of resample `resample_ids[b]` to `out[offsets[b]:offsets[b + 1]]`."""
        raise NotImplementedError

    def draw_counts(self, resample_ids: range) -> Array:
        """Return how often each resample draws each row, in the narrowest dtype."""
        raise NotImplementedError

    def draw_unit_counts(self, resample_ids: range) -> Array:
        """Return how often each resample draws each unit."""
        raise NotImplementedError

    def draw_indices(self, resample_ids: range) -> Ragged:
        offsets = compute_offsets(self.compute_lengths(resample_ids))
        values = np.empty(offsets[-1], np.int32)
        self.fill_indices(resample_ids, offsets, values)
        return Ragged(values, offsets)

    def make_tile(self, resample_ids: range) -> Tile:
        return _DesignTile(self, resample_ids)

    def require_indices(self, purpose: str) -> None:
        """Raise if the design draws only weights. `purpose` names what needs the row indices."""
        if self.is_fractional:
            raise ValueError(
                f"{purpose} needs row indices, but the schemes Bayesian(), RaoWu() and Wild() "
                "draw only weights. Use counts(), or another scheme."
            )


class _DesignTile(Tile):
    """A tile that draws each view directly, which is faster than deriving it from another view."""

    def __init__(self, design: RowDesign, resample_ids: range) -> None:
        self._design = design
        self.resample_ids = resample_ids
        self.size = design.size

    @cached_property
    def counts(self) -> Array:
        return self._design.draw_unit_counts(self.resample_ids)

    @cached_property
    def row_counts(self) -> Array:
        return self._design.draw_counts(self.resample_ids)

    @cached_property
    def rows(self) -> Ragged:
        return self._design.draw_indices(self.resample_ids)


@dataclass(eq=False)
class Design(RowDesign):
    """A sampler, the units that it draws, and the key from which each resample's key is derived."""

    units: Units
    sampler: Sampler
    key: int

    def __post_init__(self) -> None:
        units, size = self.units, self.sampler.size
        self.n = units.n
        self.is_fractional = self.sampler.dtype is np.float64
        self.typical_size = self.sampler.typical_size * units.n / units.unit_count
        if units.group_offsets is not None and size is not None:
            has_equal_groups = np.ptp(np.diff(units.group_offsets)) == 0
            size = size * (units.n // units.unit_count) if has_equal_groups else None
        self.size = size
        self.properties = self.sampler.properties

    @property
    def stratum_sizes(self) -> Array:
        """The number of units in each stratum, each counted with its multiplicity."""
        if self.sampler.multiplicity is None:
            return self.units.stratum_sizes
        return np.add.reduceat(self.sampler.multiplicity, self.units.stratum_offsets[:-1])

    @property
    def parts(self) -> Sequence[Design]:
        """The designs that are drawn independently of each other."""
        return [self]

    @property
    def is_exchangeable(self) -> bool:
        """Whether the distribution of the draws is invariant under permutations of the rows."""
        units = self.units
        return (
            self.sampler.properties.is_symmetric
            and units.group_offsets is None
            and not units.is_stratified
        )

    def draw_unit_counts(self, resample_ids: range) -> Array:
        counts: Array = np.empty((len(resample_ids), self.units.unit_count), self.sampler.dtype)
        self.sampler.fill_counts(derive_keys(self.key, resample_ids), counts)
        return counts

    def make_layout(self, multiplicity: Array | None = None) -> TileLayout:
        """Return the layout of the tiles. `multiplicity` overrides that of the sampler's units."""
        if multiplicity is None:
            multiplicity = self.sampler.multiplicity
        if multiplicity is None:
            return TileLayout(
                self.units, np.ones(self.units.unit_count, self.sampler.dtype), self.size
            )
        return TileLayout(self.units, multiplicity.astype(self.sampler.dtype), self.size)

    def compute_distinct_scale_factor(self) -> float:
        """Return a statistic's standard deviation on resamples over that on their distinct units.

        The distinct units of a resample are a subsample without replacement. If they are a fraction
        f of all units, the ratio for the ordinary bootstrap is sqrt(f / (1 - f)) (Politis and
        Romano 1994). For any design, it is the coefficient of variation of the counts divided by
        that of the indicators `counts > 0`.
        """
        units = self.units
        counts = self.draw_unit_counts(range(max(4, 2**18 // units.unit_count)))

        def compute_variation(weights: Array) -> float:
            means = (
                np.add.reduceat(weights, units.stratum_offsets[:-1], axis=1) / units.stratum_sizes
            )
            deviations = weights - means.repeat(units.stratum_sizes, axis=1)
            return float(deviations.std() / weights.mean())

        distinct_variation = compute_variation(np.float64(counts > 0))  # type: ignore[arg-type]
        if not distinct_variation:
            return 1.0
        return compute_variation(counts.astype(np.float64)) / distinct_variation

    def draw_counts(self, resample_ids: range) -> Array:
        unit_counts, units = self.draw_unit_counts(resample_ids), self.units
        if units.unit_of_row is None:
            return unit_counts
        counts = np.empty((len(resample_ids), self.n), unit_counts.dtype)
        gather_columns(unit_counts, units.unit_of_row, counts)
        return counts

    def compute_lengths(self, resample_ids: range) -> Array:
        if self.size is not None:
            return np.full(len(resample_ids), self.size, np.int64)
        if self.units.group_offsets is None:
            return self.sampler.compute_lengths(derive_keys(self.key, resample_ids))
        return np.einsum(
            "bu,u->b", self.draw_unit_counts(resample_ids), np.diff(self.units.group_offsets)
        )

    def fill_indices(self, resample_ids: range, offsets: Array, out: Array) -> None:
        keys, rows = derive_keys(self.key, resample_ids), self.units.rows
        if rows is not None and self.units.group_offsets is not None:
            _expand_groups(self.sampler.draw_indices(keys)[0], self.units.group_offsets, rows, out)
            return
        self.sampler.fill_indices(keys, offsets, out)
        if rows is not None:
            _map_indices(rows, out)

    def extract_rows(self, start: int, stop: int) -> Design | None:
        """Restrict the draws to rows `start:stop`. Return None unless those are whole strata."""
        extracted = self.units.extract_rows(start, stop)
        if extracted is None:
            return None
        units, unit_slice = extracted
        sampler = _UnitSliceSampler(self.sampler, self.units.unit_count, unit_slice)
        return Design(units, sampler, self.key)


class _UnitSliceSampler(CountSampler):
    """The draws of a `parent` sampler that fall in `unit_slice`."""

    def __init__(self, parent: Sampler, parent_unit_count: int, unit_slice: slice) -> None:
        super().__init__(unit_slice.stop - unit_slice.start)
        self.dtype, self.properties = parent.dtype, parent.properties
        self._parent = parent
        self._parent_unit_count = parent_unit_count
        self._unit_slice = unit_slice

    def fill_counts(self, keys: Array, out: Array) -> None:
        counts = np.empty((len(keys), self._parent_unit_count), out.dtype)
        self._parent.fill_counts(keys, counts)
        out[...] = counts[:, self._unit_slice]

    def fill_indices(self, keys: Array, offsets: Array, out: Array) -> None:
        indices, _ = self._parent.draw_indices(keys)
        start, stop = self._unit_slice.start, self._unit_slice.stop
        out[:] = indices[(indices >= start) & (indices < stop)] - start


class JoinedDesign(RowDesign):
    """Independent designs over disjoint rows: `rows[k]` for part k, or else consecutive ranges."""

    def __init__(self, parts: Sequence[Design], rows: Sequence[Array] | None = None) -> None:
        self.parts = parts
        self.n = sum(part.n for part in parts)
        sizes = [part.size for part in parts]
        self.size = None if None in sizes else sum(filter(None, sizes))
        self.typical_size = sum(part.typical_size for part in parts)
        self.is_fractional = any(part.is_fractional for part in parts)
        #: The concatenated row indices of all parts.
        self.rows = None if rows is None else np.concatenate(rows, dtype=np.int32)

    def compute_lengths(self, resample_ids: range) -> Array:
        return np.sum([part.compute_lengths(resample_ids) for part in self.parts], axis=0)

    def fill_indices(self, resample_ids: range, offsets: Array, out: Array) -> None:
        cursors, first_row = offsets[:-1].copy(), 0
        for part in self.parts:
            part_rows = part.draw_indices(resample_ids)
            _append_rows(part_rows.values, part_rows.offsets, first_row, cursors, out)
            first_row += part.n
        if self.rows is not None:
            _map_indices(self.rows, out)

    def draw_counts(self, resample_ids: range) -> Array:
        part_counts = np.hstack([part.draw_counts(resample_ids) for part in self.parts])
        return part_counts if self.rows is None else part_counts[:, np.argsort(self.rows)]


@kernel
def _append_rows(rows: Array, offsets: Array, first_row: int, cursors: Array, out: Array) -> None:
    """Write `rows[offsets[b]:offsets[b + 1]] + first_row` to `out` at `cursors[b]`.

    Each cursor is advanced past the rows that were written.
    """
    for b in range(len(cursors)):
        source, target = rows[offsets[b] : offsets[b + 1]], out[cursors[b] :]
        for i in range(len(source)):
            target[i] = source[i] + first_row
        cursors[b] += len(source)


@kernel
def gather_columns(tile: Array, columns: Array, out: Array) -> None:
    """Write `tile[:, columns]` to `out`, of shape (len(tile), len(columns))."""
    for b in range(len(tile)):
        source, target = tile[b], out[b]
        for i in range(len(columns)):
            target[i] = source[np.uint32(columns[i])]


@kernel
def _map_indices(rows: Array, indices: Array) -> None:
    """Replace each entry of `indices` by `rows[entry]`, in place."""
    for i in range(len(indices)):
        indices[i] = rows[np.uint32(indices[i])]


@kernel
def _expand_groups(groups: Array, group_offsets: Array, rows: Array, out: Array) -> None:
    """Concatenate `rows[group_offsets[g]:group_offsets[g + 1]]` into `out`, for g in `groups`."""
    cursor = 0
    for j in range(len(groups)):
        group = np.uint32(groups[j])
        start = group_offsets[group]
        size = group_offsets[group + 1] - start
        # A copy of fixed length has no branch to mispredict. The next group overwrites the excess.
        if size <= 16 and start + 16 <= len(rows) and cursor + 16 <= len(out):
            for i in range(16):
                out[np.uint64(cursor + i)] = rows[np.uint64(start + i)]
        else:
            for i in range(size):
                out[np.uint64(cursor + i)] = rows[np.uint64(start + i)]
        cursor += size
