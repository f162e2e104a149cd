"""The interval method that each measure is prepared for, before any replicate is known."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastboot._types import Array
from fastboot.estimation.request import Request
from fastboot.intervals.choice import FALLBACK, STUDENTIZED_UP_TO, plan
from fastboot.intervals.jackknife import Jackknife
from fastboot.intervals.method import Method
from fastboot.intervals.registry import METHODS
from fastboot.intervals.variance import effective_size
from fastboot.resampling.design import Design
from fastboot.resampling.layout import TileLayout
from fastboot.results.index import ValueLabel
from fastboot.statistics.evaluator import Evaluator


class Bound(NamedTuple):
    """A measure of a design's rows, with the labels of its values."""

    evaluator: Evaluator
    labels: list[ValueLabel]
    #: Values are listed by `order`, and within that by the positions of their columns.
    positions: Sequence[int]
    order: tuple[float, int] = (0, 0)
    #: The number of the measure that it is set against, if its standard errors are the effect's.
    baseline: int | None = None


def plan_methods(
    bound: Sequence[Bound], design: Design, layout: TileLayout, request: Request, effect: Any
) -> list[list[Method]]:
    """Return the method for each value of each measure.

    "auto" passes over the studentized one for measures that have information enough without it.
    """
    plans = [_plan(one.evaluator, design, request) for one in bound]
    if not request.is_automatic or layout.sample_counts.sum() <= STUDENTIZED_UP_TO:
        return plans
    for one, methods in zip(bound, plans, strict=True):
        needed = np.array([method.needs == "errors" for method in methods])
        control = None if one.baseline is None else bound[one.baseline].evaluator
        if needed.any() and _is_ample(one.evaluator, control, effect, layout)[needed].all():
            following = METHODS[FALLBACK["studentized"]]
            methods[:] = [following if method.needs == "errors" else method for method in methods]
    return plans


def _plan(measure: Evaluator, design: Design, request: Request) -> list[Method]:
    """Return the method for each value of a measure. Refuse one that the request does not suit."""
    if not (measure.is_smooth or measure.supports_fractional_weights):
        design.require_indices("a quantile without sample_weight, a rank correlation or a callable")
    families = {traits.family for traits in measure.metadata}
    methods = {family: plan(request.method, family, design) for family in families}
    if not measure.is_smooth and any(method.needs == "errors" for method in methods.values()):
        raise ValueError(
            f"method={request.method!r} needs a standard error within each resample, which "
            "quantiles, rank statistics and callables do not have. Use method='auto' or 'bca'."
        )
    return [methods[traits.family] for traits in measure.metadata]


def _is_ample(
    measure: Evaluator, control: Evaluator | None, effect: Any, layout: TileLayout
) -> Array:
    with np.errstate(all="ignore"):
        values: Any = measure.compute_jackknife(layout)
        if control is not None:
            values = effect.of(control.compute_jackknife(layout), values)
        jackknife = Jackknife(
            np.arange(len(values)), (values,), layout.sample_counts, layout.units.stratum_offsets
        )
        return ~(effective_size(jackknife) <= STUDENTIZED_UP_TO)
