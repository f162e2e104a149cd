"""The reference implementation: each value of a call, computed by itself from its rows.

Nothing here calls fastboot. A resample is given as the count of each row of the table.
"""

import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import gammaln

from .calls import CURVE_GRID, METRIC_FUNCTIONS
from .reference_statistics import (
    CURVES,
    SCORE_METRICS,
    Sample,
    compute_statistic,
    divide_or_nan,
)


class Selection(NamedTuple):
    """The columns that a statistic reads, and a mask of its rows."""

    columns: tuple[str, ...]
    mask: np.ndarray


class Estimand(NamedTuple):
    """One value of a result."""

    statistic: str
    #: For a curve, the position on the horizontal axis.
    point: tuple[float, ...]
    #: One selection or, in a comparison, the baseline's and then the other side's.
    selections: list[Selection]
    #: The labels that the name of the value must contain.
    labels: set[str]


def list_estimands(call, table):
    """Return the estimands in the result's order: by segment, contrast, column and statistic."""
    contrasts = _list_contrasts(call) if call.is_comparison else [(None,)]
    points = [(point,) for point in CURVE_GRID] if call.function == "curve" else [()]
    segments = sorted(set(table["by"]) - {None}) if call.segments else [None]
    return [
        Estimand(
            statistic,
            point,
            _list_selections(call, table, segment, contrast, columns, statistic),
            _get_labels(call, segment, contrast, statistic),
        )
        for segment, contrast, columns, statistic, point in itertools.product(
            segments, contrasts, _list_columns(call), call.statistics, points
        )
    ]


def find_used_rows(call, table, estimands):
    """Return a mask of the rows that `result.resamples` numbers."""
    used = np.any([selection.mask for e in estimands for selection in e.selections], axis=0)
    return used & (table["frequencies"] > 0) if call.frequencies and call.groups else used


def get_sample_counts(call, table):
    """Return the counts that give the estimate."""
    return table.get("frequencies", np.ones(call.row_count, int))


def compute_replicate(call, table, estimand, counts):
    """Return the replicate of `estimand`, which is NaN if a side has fewer than two units."""
    if any(_count_units(call, table, mask) < 2 for _, mask in estimand.selections):
        return np.nan
    if call.groups:  # The counts are then those of the groups, within which rows are repeated.
        counts = counts * get_sample_counts(call, table)
    return compute_value(call, table, estimand, counts)


def compute_value(call, table, estimand, counts):
    """Return the value of `estimand` on the resample that has these `counts`."""
    if not all(_count_units(call, table, mask) for _, mask in estimand.selections):
        return np.nan
    samples = [_take_sample(table, selection, counts) for selection in estimand.selections]
    levels = [compute_statistic(estimand.statistic, s, *estimand.point) for s in samples]
    if not call.is_comparison:
        return levels[0]
    baseline, other = levels
    match call.effect:
        case "difference":
            return other - baseline
        case "ratio":
            return divide_or_nan(other, baseline)
        case "relative":
            return divide_or_nan(other - baseline, abs(baseline))
        case "standardized":
            sizes = [get_sample_counts(call, table)[mask].sum() for _, mask in estimand.selections]
            return _compute_hedges_g(other - baseline, samples, np.array(sizes))


def is_in_single_unit_strata(call, table, estimand, used):
    """Return whether every stratum that has rows of `estimand` has only one unit in `used`."""
    if not call.strata:
        return False
    mask = np.any([selection.mask for selection in estimand.selections], axis=0) & used
    strata = table["strata"]
    return all(_count_units(call, table, used & (strata == s)) == 1 for s in set(strata[mask]))


def _count_units(call, table, mask):
    counts = get_sample_counts(call, table) * mask
    return len(set(table["groups"][counts > 0])) if call.groups else counts.sum()


def _list_contrasts(call):
    labels = call.compared_labels
    if call.contrast == "pairs":
        return list(itertools.combinations(labels, 2))
    baseline = labels[-1] if call.contrast == "last_baseline" else labels[0]
    return [(baseline, label) for label in labels if label != baseline]


def _list_columns(call):
    """Return the columns of each separate value, or None where the contrast names them."""
    if call.is_comparison and not call.arm_count:
        return [None]
    return [call.columns] if call.is_bivariate else [(name,) for name in call.columns]


def _list_selections(call, table, segment, contrast, columns, statistic):
    inputs = [columns or (label,) for label in contrast]
    if call.function in METRIC_FUNCTIONS:
        suffix = "_score" if statistic in SCORE_METRICS | CURVES else ""
        inputs = [("y_true", model + suffix) for (model,) in inputs]
    # Both sides of a contrast between columns lose the rows that either lacks.
    mask = np.all([pd.notna(table[name]) for name in itertools.chain(*inputs)], axis=0)
    if segment is not None:
        mask &= table["by"] == segment
    masks = [mask & (table["between"] == label) if call.arm_count else mask for label in contrast]
    return list(map(Selection, inputs, masks, strict=True))


def _get_labels(call, segment, contrast, statistic):
    return {
        segment,
        None if call.function == "compare_samples" else contrast[-1],
        None if call.function == "curve" else statistic,
    } - {None}


def _take_sample(table, selection, counts):
    rows = np.flatnonzero(selection.mask & (counts > 0))
    if counts.dtype.kind == "f":
        row_counts = counts[rows]
    else:
        rows = np.repeat(rows, counts[rows])
        row_counts = np.ones(len(rows))
    x, *y = (table[name][rows] for name in selection.columns)
    weights = table["sample_weight"][rows] if "sample_weight" in table else None
    return Sample(x, y[0] if y else None, weights, row_counts)


def _compute_hedges_g(difference, samples, sizes):
    """Hedges (1981). Every resample pools its variances by the `sizes` of the original samples."""
    variances = [compute_statistic("var", sample) for sample in samples]
    degrees_of_freedom = sizes.sum() - 2
    pooled_variance = divide_or_nan((sizes - 1) @ variances, degrees_of_freedom)
    gamma_ratio = np.exp(gammaln(degrees_of_freedom / 2) - gammaln((degrees_of_freedom - 1) / 2))
    correction = gamma_ratio / np.sqrt(degrees_of_freedom / 2)
    return correction * divide_or_nan(difference, np.sqrt(pooled_variance))
