"""Drawing and reducing the resamples of one sample, of many, or of the domains of one draw."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastboot._types import Array, Name
from fastboot.arrays.ragged import compute_slices
from fastboot.estimation.binding import Cell, bind_cells, check_design, compress_for_cells
from fastboot.estimation.contrast_options import Contrasts
from fastboot.estimation.partitions import Partition
from fastboot.estimation.request import Request
from fastboot.estimation.sample import Sample
from fastboot.execution.scheduler import BatchConfig, Scheduler
from fastboot.execution.threads import check_interrupt, split_range
from fastboot.intervals.choice import check_method
from fastboot.resampling.compression import CompressedDesign
from fastboot.resampling.design import Design
from fastboot.resampling.subset import SubsetDesign
from fastboot.resampling.tile import Tile
from fastboot.statistics.evaluator_set import TileValues

#: Takes a sample with its replicates.
Consumer = Callable[[Sample, TileValues], object]


class Draw(NamedTuple):
    """A pool's design, with a sample for each of the segments in it."""

    design: Design
    samples: list[Sample]


def bind_pool(pool: Partition, request: Request, versus: Contrasts | None, lenient: bool) -> Draw:
    if lenient:
        check_method(request.method, pool.design.properties)
    else:
        check_design(pool.design, request.method)
    shortcut = compress_for_cells(pool.cells, pool.design, request)
    by_segment: dict[tuple[Name, ...], list[Cell]] = {}
    for cell in pool.cells:
        by_segment.setdefault(cell.segment, []).append(cell)
    whole, parts = shortcut.full, [(cells, shortcut) for cells in by_segment.values()]
    is_by_unit = (
        whole.properties.block_length == 1 and whole.properties.independent_unit_count is None
    )
    if len(parts) > 1 and is_by_unit and not whole.is_fractional:
        sizes = whole.make_layout().sample_counts, whole.stratum_sizes
        parts = [_excerpt(cells, whole, *sizes) for cells in by_segment.values()]
    samples = (bind_cells(cells, drawn, request, versus, lenient) for cells, drawn in parts)
    return Draw(whole, [sample for sample in samples if sample is not None])


def _excerpt(
    cells: list[Cell], whole: Design, base: Array, sizes: Array
) -> tuple[list[Cell], CompressedDesign]:
    places: list[Any] = [cell.at for cell in cells]
    rows = np.unique(np.concatenate(places))
    design = SubsetDesign(whole, rows, base, sizes)
    return [
        cell._replace(at=rows.searchsorted(at)) for cell, at in zip(cells, places, strict=True)
    ], CompressedDesign(design, design)


def run_draws(draws: Sequence[Draw], request: Request, consume: Consumer) -> None:
    """A large sample gets all the cores. Many small ones share them out, each on one."""
    total, small = sum(draw.design.n for draw in draws), []
    for design, samples in draws:
        if len(samples) > 1 or any(isinstance(sample.design, SubsetDesign) for sample in samples):
            _run_together(design, samples, request, consume)
        elif 16 * design.n < total:
            small += samples
        elif samples:
            consume(samples[0], samples[0].replicate(request))
    if not small:
        return

    def store(tile: range, replicates: list[TileValues]) -> None:
        for k, reduced in zip(tile, replicates, strict=True):
            consume(small[k], reduced)

    count = len(request.resample_ids)
    pace = small[0].estimand.make_batch_config(count, small[0].design.n)
    nanoseconds = None if pace.nanoseconds_per_resample is None else count * total / len(small)
    tile = max(1, min(len(small) // 32, 16)) if nanoseconds else -(-len(small) // 16)
    task = functools.partial(
        _replicate_each, small, replace(request, scheduler=Scheduler(1, False))
    )
    request.scheduler.run_task(
        task, len(small), BatchConfig(tile, nanoseconds, pace.uses_blas), store, "segments"
    )


def _replicate_each(samples: list[Sample], request: Request, tile: range) -> list[TileValues]:
    return [samples[k].replicate(request) for k in tile]


def _run_together(
    design: Design, samples: list[Sample], request: Request, consume: Consumer
) -> None:
    """Draw each tile once, and reduce it for all the segments."""
    count, slices = (
        len(request.resample_ids),
        compute_slices(len(sample.order) for sample in samples),
    )
    values, errors = np.empty((2, slices[-1].stop, count))

    def store(tile: range, parts: list[TileValues]) -> None:
        at = slice(tile.start, tile.stop)
        for sample, rows, reduced in zip(samples, slices, parts, strict=True):
            values[rows, at] = reduced.values[sample.order]
            if reduced.standard_errors is not None:
                errors[rows, at] = reduced.standard_errors[sample.order]

    paces = [sample.estimand.make_batch_config(count, sample.design.n) for sample in samples]
    times = [pace.nanoseconds_per_resample for pace in paces]
    cells = max(design.units.unit_count, *(len(s.layout.sample_counts) * 4 for s in samples))
    # Large tiles only repay the Python calls for each segment, so the budget grows with the result.
    budget = min(max(2**20 * len(samples), 32 * cells), 2**25)
    tile = max(1, min(budget // cells, 2048, -(-count // 4)))
    pace = BatchConfig(
        tile, None if None in times else sum(filter(None, times)), paces[0].uses_blas
    )
    request.scheduler.run_task(
        functools.partial(_reduce_all, design, samples, request.resample_ids), count, pace, store
    )
    for sample, rows in zip(samples, slices, strict=True):
        has_errors = any(method.needs == "errors" for method in sample.methods)
        consume(sample, TileValues(values[rows], errors[rows] if has_errors else None))


def _reduce_all(
    design: Design, samples: list[Sample], numbers: range, part: range
) -> list[TileValues]:
    numbers, reduced = numbers[part.start : part.stop], []
    whole = design.make_tile(numbers)
    totals = _sum_by_stratum(whole.counts, design)
    for sample in samples:
        check_interrupt()
        tile = whole
        if isinstance(sample.design, SubsetDesign):
            tile = Tile.from_counts(
                sample.design.extract_counts(whole.counts, totals), sample.design.units
            )
        reduced.append(sample.estimand.reduce_tile(tile))
    return reduced


def _sum_by_stratum(counts: Array, design: Design) -> Array:
    """Return the totals of `counts`, with shape (resamples, strata)."""
    starts, dtype = (
        design.units.stratum_offsets[:-1],
        np.float64 if design.is_fractional else np.int64,
    )
    totals = np.empty((len(counts), len(starts)), dtype)
    # reduceat converts its whole input to `dtype`, so it gets about 1 MB of that at a time.
    for chunk in split_range(len(counts), max(1, 2**17 // counts.shape[1])):
        rows = slice(chunk.start, chunk.stop)
        np.add.reduceat(counts[rows], starts, axis=1, dtype=dtype, out=totals[rows])
    return totals
