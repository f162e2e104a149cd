"""The one way from pools of rows to a Result."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastboot._types import Name
from fastboot.estimation.binding import check_design
from fastboot.estimation.contrast_options import Contrasts
from fastboot.estimation.contrasts import contrast
from fastboot.estimation.labeled_estimates import LabeledEstimates, gather
from fastboot.estimation.partitions import Partition, arm_names, ungroup_singletons
from fastboot.estimation.request import Request
from fastboot.estimation.running import Draw, bind_pool
from fastboot.estimation.sample import Sample
from fastboot.inputs.options import emit_warning
from fastboot.inputs.rows import ValidatedData
from fastboot.intervals.intervals import Intervals
from fastboot.intervals.method import Estimation, Method
from fastboot.intervals.registry import METHODS
from fastboot.resampling.design import Design, JoinedDesign
from fastboot.resampling.resamples import Resamples
from fastboot.results.comparison import Comparison
from fastboot.results.description import describe_designs, describe_dropped
from fastboot.results.index import DEFAULT_LEVEL_NAMES, ValueLabel
from fastboot.results.result import Result
from fastboot.statistics.evaluator_set import TileValues


class Report(NamedTuple):
    """What a Result records beside its values."""

    resamples: Resamples
    notes: tuple[str, ...]


def infer_values(
    pools: Sequence[Partition], request: Request, levels: ValueLabel = DEFAULT_LEVEL_NAMES
) -> Result:
    """Bind the statistics, draw and reduce the tiles, and make the intervals."""
    found, report = _estimate(pools, request, levels, None)
    return build_result(found, request, report)


def infer_effects(
    pools: Sequence[Partition], request: Request, versus: Contrasts, levels: ValueLabel
) -> Comparison:
    """Do the same for the things that are compared, and then for their effects."""
    segments = {cell.segment for pool in pools for cell in pool.cells}
    sources = pools[0].cells[0].sources
    statistics = {item.key for source in sources for item in source.items}
    versus.check_memory(len(segments) * len(statistics), len(request.resample_ids))
    found, report = _estimate(pools, request, levels, versus)
    if not versus.is_labelled:
        _check_same_values(found)
    paired = any(len({c.arm for c in p.cells}) > 1 for p in pools)
    return build_comparison(found, request, report, versus, paired, pools[0].design.key)


def _estimate(
    pools: Sequence[Partition], request: Request, levels: ValueLabel, versus: Contrasts | None
) -> tuple[LabeledEstimates, Report]:
    pools = ungroup_singletons(pools)
    sources = [source for cell in pools[0].cells[:1] for source in cell.sources]
    rows = sources[0].rows
    lenient = rows.by is not None or rows.between is not None
    cells = _all_cells(pools, rows)
    if len(pools) == 1:  # Among several partitions, one without variation costs only its values.
        check_design(pools[0].design, request.method)
    with np.errstate(all="ignore"):
        draws = [bind_pool(pool, request, versus, lenient) for pool in pools]
    found = (
        LabeledEstimates.of(draws[0].samples[0], request)
        if cells == [((), ())]
        else gather(draws, cells, request)
    )

    alone = sources[0].single_name if len(sources) == 1 else None
    first = found.index.labels[0]
    is_scalar = (
        alone is not None and len(found.index) == 1 and not (lenient or first.column or first.point)
    )
    levels = levels._replace(segment=rows.by.names) if rows.by else levels
    if rows.between is not None:
        levels = levels._replace(arm=(", ".join(map(str, rows.between.names)),))
    index = replace(found.index, is_scalar=is_scalar, levels=levels, single_name=alone)
    if request.warns:
        _warn_of_lone_strata([draw.design for draw in draws])
    return replace(found, index=index), Report(
        _resamples(pools, draws, request), _notes(pools, draws, found, request)
    )


def _all_cells(
    pools: Sequence[Partition], rows: ValidatedData
) -> list[tuple[tuple[Name, ...], tuple[Name, ...]]]:
    """Return every segment with every thing, also those that have no rows."""
    things: Any = [(name,) for name in arm_names(rows)]
    things = things or dict.fromkeys(cell.arm for pool in pools[:2] for cell in pool.cells)
    return [
        (segment, thing) for segment in (rows.by.labels if rows.by else [()]) for thing in things
    ]


def _check_same_values(found: LabeledEstimates) -> None:
    names: dict[Name, list[Name]] = {}
    for label, n in zip(found.index.labels, found.n, strict=True):
        if n and not label.role:
            names.setdefault(label.arm[0], []).append(label._replace(arm=()).key)
    if names["control"] != names["treatment"]:
        listed = [[key[0] if len(key) == 1 else key for key in keys] for keys in names.values()]  # type: ignore[index, arg-type]
        raise ValueError(
            f"statistic must return the same labels for both samples; got {listed[0]} for control "
            f"and {listed[1]} for treatment."
        )


def build_result(
    found: LabeledEstimates, request: Request, report: Report, kind: Any = Result, **record: Any
) -> Any:
    """Make the intervals, and a Result of some kind with them. `record` goes into that."""
    estimation = found.estimation
    with np.errstate(all="ignore"):
        _check_score_method(estimation, request.method)
        intervals = Intervals.of(estimation, request.is_automatic)
    too_small = estimation.families == "too small"
    result = kind._from_fields(
        confidence_level=request.confidence_level,
        alternative=request.alternative,
        resamples=report.resamples,
        _index=found.index,
        _intervals=intervals,
        _notes=report.notes,
        _row_counts=found.n,
        _is_duration=np.array([traits.is_duration for traits in found.metadata]),
        _is_too_small=too_small,
        **record,
    )
    if request.warns:
        result._warn_small_segments()
        reasons = zip(found.metadata, too_small.tolist(), strict=True)
        result._warn_undefined_replicates(
            ["" if small else traits.undefined_when for traits, small in reasons]
        )
        result._warn_too_few_resamples(result.confidence_level)
        result._warn_zero_width()
        result._warn_open_bounds()
    return result


def build_comparison(
    found: LabeledEstimates,
    request: Request,
    report: Report,
    versus: Contrasts,
    paired: bool,
    key: int,
    **record: Any,
) -> Comparison:
    """Compare the values, and make a Comparison of their effects with the values as its levels."""
    with np.errstate(all="ignore"):
        effects, sides = contrast(found, versus, paired, key, request.is_automatic)
    index, first = effects.index, effects.index.labels[0]
    is_scalar = (
        len(index) == 1
        and index.single_name is not None
        and not (first.arm or first.column or first.point)
    )
    effects = replace(effects, index=replace(index, is_scalar=is_scalar))
    shown = np.flatnonzero([not label.role for label in found.index.labels])
    comparison: Comparison = build_result(
        effects,
        request,
        report._replace(notes=(*report.notes, versus.describe())),
        Comparison,
        levels=_levels(found, shown, request, report),
        _null=np.full(len(index), versus.effect.null),
        _sides=sides,
        _effect=versus.effect,
        _is_loss=np.array([found.metadata[k].is_loss for k in shown.tolist()])
        if versus.all_pairs
        else None,
        **record,
    )
    return comparison


def _levels(found: LabeledEstimates, shown: Any, request: Request, report: Report) -> Result:
    """Return the intervals of the things compared, by a method that one sample can have."""
    methods = found.estimation.methods
    methods = [
        METHODS["percentile"] if label.role else _for_one(method, request.is_automatic)
        for method, label in zip(methods, found.index.labels, strict=True)
    ]
    found = replace(found, estimation=found.estimation._replace(methods=methods))
    quiet = replace(request, warns=False, method="auto" if request.is_automatic else "percentile")
    result: Result = build_result(found, quiet, report)
    return result._take_values(shown, found.index.take_values(shown))


def _for_one(method: Method, automatic: bool) -> Method:
    is_for_two = method.needs in ("pool", "variance") and not automatic
    return METHODS["student"] if is_for_two else method


def _check_score_method(estimation: Estimation, name: str) -> None:
    """Refuse a score interval that does not apply. "wilson" stands for whichever does."""
    is_specific = name not in ("auto", "wilson") and METHODS[name].needs == "rates"
    if is_specific and all(method.name != name for method in estimation.methods):
        raise ValueError(
            f"method={name!r} is not the score interval for these proportions, which is "
            f"{estimation.methods[0].name!r}. Use method='wilson' or 'auto'."
        )


def _resamples(pools: Sequence[Partition], draws: Sequence[Draw], request: Request) -> Resamples:
    if request.resamples is not None:
        return request.resamples
    designs, rows = (
        [draw.design for draw in draws],
        [pool.rows for pool in pools if pool.rows is not None],
    )
    return Resamples._from_design(
        designs[0] if len(designs) == 1 else JoinedDesign(designs, rows or None),
        request.resample_ids,
    )


def _notes(
    pools: Sequence[Partition], draws: Sequence[Draw], found: LabeledEstimates, request: Request
) -> tuple[str, ...]:
    """Say what was resampled and what was not, and what was taken for a rate."""
    sources = [pool.cells[k].sources[0] for pool in pools[:2] for k in (0, -1)]
    tables = list({id(source.rows): source.rows for source in sources}.values())
    designs = [draw.design for draw in draws]
    rows = sum(
        table.n if table.frequencies is None else table.frequencies.sum() for table in tables
    )
    are_domains = any(len({cell.segment for cell in pool.cells}) > 1 for pool in pools)
    drawn = describe_designs(
        designs, rows, by_segment=tables[0].by is not None and len(designs) > 1 and not are_domains
    )
    notes = [f"Resampled {drawn}.{describe_dropped(sum(table.n_dropped for table in tables))}"]
    if are_domains:
        notes.append("Each segment is a domain of those draws.")
    if (
        request.is_automatic
        and sources[0].infers_rates
        and any(t.family == "rate" for t in found.metadata)
    ):
        notes.append("A mean of zeros and ones was treated as a proportion, within [0, 1].")
    return tuple(notes)


def _warn_of_lone_strata(designs: Sequence[Design]) -> None:
    if lone := sum(int((d.stratum_sizes == 1).sum()) for d in designs if d.units.is_stratified):
        emit_warning(
            f"{lone} of the strata have a single row or group, which is in every resample. The "
            "interval omits their variance and may be too narrow. Merge those strata."
        )


def infer_sample(
    sample: Sample,
    request: Request,
    resampled: TileValues | None = None,
    notes: Sequence[str] = (),
    n_dropped: int = 0,
    **record: Any,
) -> Result:
    """Make the Result of a sample that is bound already, such as that of a refitted model."""
    if request.warns:
        _warn_of_lone_strata([sample.design])
    drawn = f"Resampled {describe_designs([sample.design])}.{describe_dropped(n_dropped)}"
    report = Report(
        request.resamples or Resamples._from_design(sample.design, request.resample_ids),
        (drawn, *notes),
    )
    result: Result = build_result(
        LabeledEstimates.of(sample, request, resampled), request, report, **record
    )
    return result
