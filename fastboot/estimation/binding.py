"""Binding statistics or metrics to a design: their measures, and a label for each value."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastboot._types import Array, Name
from fastboot.estimation.contrast_options import Contrasts
from fastboot.estimation.planning import Bound, plan_methods
from fastboot.estimation.request import Request
from fastboot.estimation.sample import Sample
from fastboot.estimation.source import Dependence, Item, LabeledEvaluator, Source
from fastboot.execution.memory import get_memory_limit
from fastboot.inputs.containers import MAX_ROW_COUNT, take_rows
from fastboot.intervals.choice import check_method
from fastboot.resampling.compression import MIN_UNITS_TO_COMPRESS, CompressedDesign, compress_design
from fastboot.resampling.design import Design
from fastboot.resampling.schemes.multinomial import UniformSampler
from fastboot.results.index import ValueIndex, ValueLabel
from fastboot.statistics.domain import Domain
from fastboot.statistics.evaluator_set import EvaluatorSet


class Cell(NamedTuple):
    """What is estimated for one of the things compared, within one segment."""

    sources: Sequence[Source]
    segment: tuple[Name, ...] = ()
    arm: tuple[Name, ...] = ()
    #: Its rows among those of the sources, and their places in the design. None means all.
    rows: Array | None = None
    at: Array | None = None


def check_design(design: Design, method: str) -> None:
    """Refuse a design from which the method can infer nothing."""
    check_method(method, design.properties)
    if design.stratum_sizes.max() < 2:
        raise ValueError(
            "Resampling requires at least two rows or groups, but there is only one, overall or "
            "in every stratum, so all resamples would be identical. Check groups and strata."
        )


def compress_for_cells(cells: Sequence[Cell], design: Design, request: Request) -> CompressedDesign:
    """Return the fastest equal of a design. Callables need its rows as they are."""
    sources = [(source, cell) for cell in cells for source in cell.sources]
    ordinary = type(design.sampler) is UniformSampler and design.properties.is_ordinary
    if (
        not ordinary
        or request.resamples is not None
        or design.units.unit_count < MIN_UNITS_TO_COMPRESS
    ):
        return CompressedDesign(design, design)
    if not all(source.compiled for source, _ in sources):
        return CompressedDesign(design, design)
    on_all_rows = all(
        c.at is None and item.present_mask is None for s, c in sources for item in s.items
    )
    # The jackknife within a resample deletes single rows, and so cannot pool them.
    if not on_all_rows or request.method == "studentized":
        return compress_design(design, [], ())
    found = [source.get_dependence(cell.rows) for source, cell in sources]
    if len(found) > 1 and all(one.columns for one in found):
        found = [Dependence([column for one in found for column in one.columns])]
    return compress_design(design, *(found[0] if len(found) == 1 else Dependence([])))


def bind_cells(
    cells: Sequence[Cell],
    shortcut: CompressedDesign,
    request: Request,
    versus: Contrasts | None = None,
    lenient: bool = False,
) -> Sample | None:
    """Make the measures of some cells. Those of several are paired, and compared by `versus`.

    If `lenient`, a value with too few rows is no error, and there may be no value at all.
    """
    binder = _Binder(shortcut, lenient)
    by_thing = {cell.arm: binder.add_levels(cell) for cell in cells}
    if not binder.bound:
        return None
    layout = shortcut.compressed.make_layout(shortcut.multiplicity)
    for first, second in versus.pairs if versus and len(cells) > 1 else ():
        controls, treatments = by_thing.get((first,), {}), by_thing.get((second,), {})
        for key in filter(treatments.__contains__, controls):
            binder.add_pair(controls[key], treatments[key], versus, request)
    effect = versus and versus.effect
    bound = binder.bound
    plans = plan_methods(bound, shortcut.full, layout, request, effect)
    studentized = {
        k: one.baseline for k, one in enumerate(bound) if any(m.needs == "errors" for m in plans[k])
    }
    battery = EvaluatorSet([one.evaluator for one in bound], layout, studentized, effect)

    places = [(*one.order, position) for one in bound for position in one.positions]
    order = np.array(sorted(range(len(places)), key=places.__getitem__))
    labels = [label for one in bound for label in one.labels]
    traits = [traits for one in bound for traits in one.evaluator.metadata]
    methods = [method for planned in plans for method in planned]
    if len(bound) > 1 and len({(label.key, label.role) for label in labels}) < len(labels):
        raise ValueError(
            "Two values of the result have the same name. Pass the statistics in a dict with "
            "unique keys."
        )
    return Sample(
        battery,
        ValueIndex(tuple(labels[k] for k in order)),
        [traits[k] for k in order],
        order,
        shortcut.full,
        shortcut.compressed,
        layout,
        shortcut.full.properties,
        methods=[methods[k] for k in order],
        empty_labels=binder.empty_labels,
        weighted=any(cell.sources[0].rows.weights is not None for cell in cells),
    )


class _Level(NamedTuple):
    """An item of a cell that has been bound, with its number among the measures."""

    cell: Cell
    source: Source
    item: Item
    number: int


class _Binder:
    """Makes measures on a design. Those on the same rows share their terms and their domain."""

    def __init__(self, shortcut: CompressedDesign, lenient: bool) -> None:
        self._shortcut, self._lenient = shortcut, lenient
        self.bound: list[Bound] = []
        self.empty_labels: list[ValueLabel] = []
        self._makers: dict[Any, Callable[[Item], LabeledEvaluator]] = {}
        self._domains: dict[bytes, Domain] = {}

    def add_levels(self, cell: Cell) -> dict[Any, _Level]:
        """Bind all of a cell's items. Return them by what they have in common with other cells'."""
        levels, first = {}, len(self.bound)
        for k, source in enumerate(cell.sources):
            for item in source.items:
                if (bound := self._bind(cell, source, item, item.present_mask)) is not None:
                    key = k, bound.labels[0]._replace(arm=())
                    levels[key] = _Level(cell, source, item, len(self.bound))
                    self.bound.append(bound._replace(order=(first, k)))
        return levels

    def add_pair(self, control: _Level, treatment: _Level, versus: Any, request: Request) -> None:
        """Add the measures that a paired effect needs beside the two levels.

        Those are both on the rows that both have, or the treatment with the effect's own errors.
        """
        role, baseline = (*control.cell.arm, *treatment.cell.arm), control.number
        masks = [level.item.present_mask for level in (control, treatment)]
        has_own_rows = versus.same_rows and any(mask is not None for mask in masks)
        sides = [self.bound[control.number], self.bound[treatment.number]]
        if has_own_rows:
            both = np.logical_and.reduce([mask for mask in masks if mask is not None])
            found: list[Any] = [self._bind(*level[:3], both) for level in (control, treatment)]
            if None in found:
                self.empty_labels += [key for side in sides for key in _in_role(side, role).labels]
                return
            sides, baseline = found, len(self.bound)
            self.bound.append(_in_role(sides[0], role))
        is_smooth = any(traits.family == "moment" for traits in sides[1].evaluator.metadata)
        if has_own_rows or request.method == "studentized" or (request.is_automatic and is_smooth):
            self.bound.append(_in_role(sides[1], role)._replace(baseline=baseline))

    def _bind(self, cell: Cell, source: Source, item: Item, present: Array | None) -> Bound | None:
        rows, at = _rows_of(cell, present)
        if not self._lenient:
            source.rows.check_row_count(item.title, rows)
        elif rows is not None and not len(rows):
            return None
        kept, copies, units = (
            self._shortcut.retained_rows,
            self._shortcut.multiplicity,
            self._shortcut.full.units,
        )
        if kept is not None:
            rows = kept if rows is None else rows[kept]
        frequencies = source.rows.frequencies
        frequencies = frequencies if rows is None else take_rows(frequencies, rows)
        if (key := (id(source), None if rows is None else rows.tobytes())) not in self._makers:
            groups = units.group_of_row if at is None else take_rows(units.group_of_row, at)
            self._makers[key] = source.make_evaluator_factory(
                rows, frequencies if copies is None else copies, groups
            )
        try:
            measure, labels, positions = self._makers[key](item)
        except Exception:
            if self._lenient and rows is not None and len(rows) == 1:
                return None  # A callable may well need more than one row.
            raise
        if measure.copied_column_count is not None and frequencies is not None:
            _check_expandable(frequencies.sum())
        # Within groups, frequencies repeat a row. Those of other rows are the sampler's.
        repeats = None if units.group_offsets is None else frequencies
        if at is not None or repeats is not None:
            at = np.arange(units.n) if at is None else at
            domain = Domain(units.n, at, repeats, source.is_summed)
            measure = self._domains.setdefault(at.tobytes(), domain).embed_evaluator(measure)
        if cell.segment or cell.arm:
            labels = [ValueLabel(cell.segment, cell.arm, *label[2:]) for label in labels]
        return Bound(measure, labels, positions)


def _rows_of(cell: Cell, present: Array | None) -> tuple[Array | None, Array | None]:
    """Return the rows of a cell that are in a mask, and their places in the design."""
    if present is None or (inside := present if cell.rows is None else present[cell.rows]).all():
        return cell.rows, cell.at
    kept = np.flatnonzero(inside)
    rows, at = (kept if places is None else places[kept] for places in (cell.rows, cell.at))
    return rows, at


def _in_role(bound: Bound, role: tuple[Name, ...]) -> Bound:
    labels = [label._replace(role=label.role + role) for label in bound.labels]
    return bound._replace(labels=labels, order=(np.inf, 0))


def _check_expandable(total: int) -> None:
    if total > min(MAX_ROW_COUNT, get_memory_limit() / 64):
        raise ValueError(
            f"A callable requires the rows to be repeated by frequencies, and those {total:,} rows "
            "do not fit in memory. Use a statistic or a metric by name, or "
            "fastboot.statistics.from_sums."
        )
