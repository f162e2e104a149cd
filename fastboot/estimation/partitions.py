"""Which rows are drawn together, and which segments and arms are domains of those draws."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastboot._types import Array, Name, ResolvedSeed
from fastboot.arrays.grouping import factorize_rows, sort_by_code
from fastboot.estimation.binding import Cell
from fastboot.estimation.request import Request
from fastboot.estimation.source import Source
from fastboot.inputs.containers import take_rows
from fastboot.inputs.labels import encode_columns
from fastboot.inputs.rows import ValidatedData
from fastboot.inputs.text import report_original_rows
from fastboot.intervals.gathering import check_replicate_memory
from fastboot.resampling.design import Design, JoinedDesign
from fastboot.resampling.rng.generator import derive_keys, make_root_key
from fastboot.resampling.schemes.buckets import BucketAggregator, Buckets, PrehashedBuckets
from fastboot.resampling.singletons import SingletonGroups
from fastboot.resampling.units import Units


class Partition(NamedTuple):
    """Rows that are drawn together, independently of all others."""

    design: Design
    cells: list[Cell]
    #: Which of the table's rows they are. None means the next ones in turn.
    rows: Array | None = None


#: The sources of each of the columns or models that are compared on the same rows. Otherwise all
#: the sources stand under ().
SourcesByArm = dict[tuple[Name, ...], Sequence[Source]]


def build_partitions(things: SourcesByArm, request: Request) -> list[Partition]:
    """Divide a table into the smallest pools that keep its groups whole."""
    rows = next(iter(things.values()))[0].rows
    if _has_redundant_strata(rows, request):
        rows = rows._replace(strata=None)
    if isinstance(request.scheme, Buckets) and rows.strata is None:
        rows, request = _hashed(rows, request.scheme, request)
    if rows.by is None and rows.between is None:
        return [
            Partition(
                request.make_design(rows), [Cell(s, arm=thing) for thing, s in things.items()]
            )
        ]
    segment, arm = (
        np.zeros(rows.n, np.int32) if s is None else s.codes for s in (rows.by, rows.between)
    )
    segments = [()] if rows.by is None else rows.by.labels
    arms = [()] if rows.between is None else [(_one(label),) for label in rows.between.labels]
    check_replicate_memory(len(segments) * len(arms) * len(things), len(request.resample_ids))
    cell = np.unique(segment * np.int64(len(arms)) + arm, return_inverse=True)[1].astype(np.int32)

    designs, of_pools = _designs(rows, [cell, arm, segment], request)
    pools, pool_of_row, place = [], np.empty(rows.n, np.intp), np.empty(rows.n, np.intp)
    for number, (design, of_pool) in enumerate(zip(designs, of_pools, strict=True)):
        pool_of_row[of_pool], place[of_pool] = number, np.arange(len(of_pool))
        pools.append(Partition(design, [], of_pool))
    for of_cell in _rows_by_code(cell):
        first = of_cell[0]
        pool = pools[pool_of_row[first]]
        at = None if len(of_cell) == pool.design.n else place[of_cell]
        for thing, sources in things.items():
            pool.cells.append(
                Cell(sources, segments[segment[first]], arms[arm[first]] + thing, of_cell, at)
            )
    return pools


def ungroup_singletons(pools: Sequence[Partition]) -> Sequence[Partition]:
    """Return the pools with rows for units, if every group is one row without a frequency."""
    for pool in pools:
        units, rows = pool.design.units, pool.cells[0].sources[0].rows
        if units.group_offsets is None or units.is_grouped or rows.frequencies is not None:
            return pools
    return [
        pool._replace(
            design=replace(pool.design, units=SingletonGroups.from_units(pool.design.units))
        )
        for pool in pools
    ]


def _has_redundant_strata(rows: ValidatedData, request: Request) -> bool:
    """Tell whether a single stratum would change how the table is divided or hashed."""
    if rows.strata is None or request.resamples is not None:
        return False
    is_divided = rows.by or rows.between or isinstance(request.scheme, Buckets)
    with report_original_rows(rows.retained_mask):
        return bool(is_divided) and not encode_columns(rows.strata, "strata").any()


def _hashed(
    rows: ValidatedData, scheme: Buckets, request: Request
) -> tuple[ValidatedData, Request]:
    """Hash the whole table at once, so that its pools get the buckets that a scan gives them."""
    if request.resamples is not None or (rows.frequencies is not None and rows.groups is None):
        return rows, request  # Both are refused when the design is made.
    key = make_root_key(request.random_state)
    if rows.groups or rows.retained_mask is None:
        hashes = scheme._compute_hashes(range(rows.n), rows.groups, key)
    else:  # A scan numbers the rows before it knows which are dropped.
        hashes = scheme._compute_hashes(range(len(rows.retained_mask)), None, key)[
            rows.retained_mask
        ]
    hashed = rows._replace(groups=(hashes,))
    return hashed, replace(
        request,
        scheme=PrehashedBuckets(scheme.n_buckets, scheme._has_row_units(rows.groups)),
        random_state=ResolvedSeed(key),
    )


def _one(label: tuple[Name, ...]) -> Name:
    return label[0] if len(label) == 1 else label


def arm_names(rows: ValidatedData) -> list[Name]:
    return [] if rows.between is None else list(map(_one, rows.between.labels))


def _rows_by_code(codes: Array) -> list[Array]:
    rows, starts = sort_by_code(codes)
    return [part for part in np.split(rows, starts[1:-1]) if len(part)]


def _designs(
    rows: ValidatedData, divisions: list[Array], request: Request
) -> tuple[list[Design], list[Array]]:
    """Return the pools' designs and rows, by the first of some divisions that no group spans."""
    if isinstance(ready := request.ready_design(rows), JoinedDesign):
        for codes in divisions:
            parts = _rows_by_code(codes)
            in_turn = np.arange(rows.n) if ready.rows is None else ready.rows
            has_sizes = [part.n for part in ready.parts] == list(map(len, parts))
            if has_sizes and (np.concatenate(parts) == in_turn).all():
                return list(ready.parts), parts
        raise ValueError("resamples must come from a call with the same by and between.")
    scheme = request.scheme
    if (
        ready is None
        and rows.strata is None
        and (scheme is None or isinstance(scheme, PrehashedBuckets))
    ):
        groups, witnesses = _groups_and_witnesses(rows, divisions[0], scheme)
        seen = [] if groups is None else [groups[witnesses]]
        n_groups = _count_distinct(seen)
        for codes in divisions:
            is_spanned = bool(seen) and _count_distinct([*seen, codes[witnesses]]) > n_groups
            if not is_spanned and (codes.any() or codes is divisions[0]):
                parts = _rows_by_code(codes)
                keys = derive_keys(make_root_key(request.random_state), range(len(parts))).tolist()
                return [
                    _design_of(rows, groups, part, key, request)
                    for part, key in zip(parts, keys, strict=True)
                ], parts
    return [request.make_design(rows)], [np.arange(rows.n, dtype=np.int32)]


def _groups_and_witnesses(
    rows: ValidatedData, cells: Array, scheme: PrehashedBuckets | None
) -> tuple[Array | None, Array | slice]:
    """Return each row's group, and the rows that are to tell whether a group spans cells.

    A scan knows only each cell's least hash in each bucket. That is a MinHash sketch (Broder 1997).
    An overlap that it misses correlates two cells by less than about 2 / sqrt(n_buckets).
    """
    if not rows.groups:
        return None, slice(None)
    if scheme is None:
        with report_original_rows(rows.retained_mask):
            return Units.from_labels(rows.n, rows.groups).unit_of_row, slice(None)
    return rows.groups[0], BucketAggregator(cells, rows.groups[0], scheme.n_buckets).min_hash_rows


def _count_distinct(columns: list[Array]) -> int:
    return len(factorize_rows(columns)[1])


def _design_of(
    rows: ValidatedData, groups: Array | None, part: Array, key: int, request: Request
) -> Design:
    labels = None if groups is None else (groups[part],)
    clean = ValidatedData(
        len(part), [], frequencies=take_rows(rows.frequencies, part), groups=labels
    )
    return request.make_design(clean, ResolvedSeed(key))
