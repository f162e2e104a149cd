"""The score on new data of the model that is fitted on all rows, with a confidence interval.

The point estimate is from tenfold cross-validation, whose fits use nearly all rows. The variance
between folds understates its error, which has a second component: the final fit is itself better or
worse than the average fit (Bates, Hastie and Tibshirani 2024). The out-of-bag scores vary by both
components, so they give the standard error, as in the corrected t of Nadeau and Bengio (2003).
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastboot._types import Array
from fastboot.estimation.labeled_estimates import LabeledEstimates
from fastboot.intervals.distribution import Distribution
from fastboot.intervals.method import Estimation
from fastboot.intervals.registry import METHODS
from fastboot.intervals.stabilized import compute_natural_scale
from fastboot.model_evaluation.cross_validation import FOLD_COUNT
from fastboot.model_evaluation.split_scoring import SplitScoringTask
from fastboot.model_evaluation.splits import ResampledSplits
from fastboot.resampling.sampler import SchemeProperties
from fastboot.results.index import ValueIndex
from fastboot.statistics.evaluator import ValueMetadata

#: The error variance of the estimate, divided by the variance of an out-of-bag score. For a stable
#: model, the test set sizes give 0.368 / 0.632 = 0.58. The remainder is for the variance of the
#: final fit, and was calibrated by simulation.
_VARIANCE_RATIO = 0.65
#: The learning curve's increase from the fold fits to the final fit, divided by its increase from
#: the resample fits to the fold fits. A curve in 1 / n gives 0.125 to 0.235, since the effective
#: size of a resample is 50% to 63% of n.
_EXTRAPOLATION_FACTOR = 0.15
PERFORMANCE_NOTE = "It is for the score that the model fitted on all rows will have on new data."


def find_unsupported_reason(task: SplitScoringTask) -> str:
    """Return why the splits of `task` give no performance interval, or "" if they give one."""
    if not isinstance(task.splits, ResampledSplits):
        return "the splits of cv do not estimate the standard error of their mean. Omit cv"
    if not task.is_ordinary_bootstrap:
        return "it is calibrated only for the default scheme, with any groups and strata"
    resample_count, unit_count = len(task.splits), task.splits.design.units.unit_count
    if min(resample_count, unit_count) < FOLD_COUNT:
        return (
            f"it needs at least {FOLD_COUNT} resamples and {FOLD_COUNT} rows or groups, got "
            f"{resample_count} and {unit_count}"
        )
    return ""


def estimate_performance(
    cv_scores: Array, out_of_bag: Distribution, metadata: Sequence[ValueMetadata], unit_count: int
) -> Distribution:
    """Return the estimates, with the shifted and rescaled `out_of_bag` scores as replicates."""
    bounds = np.array([score.bounds for score in metadata])
    with np.errstate(all="ignore"):
        estimates = cv_scores + _EXTRAPOLATION_FACTOR * (cv_scores - out_of_bag.estimates)
        is_out_of_bounds = (estimates <= bounds[:, 0]) | (estimates >= bounds[:, 1])
        estimates = np.where(is_out_of_bounds, cv_scores, estimates)
        out_of_bag_scale = compute_natural_scale(out_of_bag.estimates, bounds)
        scale_ratio = compute_natural_scale(estimates, bounds) / out_of_bag_scale
        scale = np.sqrt(_VARIANCE_RATIO) * np.where(np.isfinite(scale_ratio), scale_ratio, 1.0)
        deviations = out_of_bag.replicates - out_of_bag.estimates[:, None]
    degrees_of_freedom = np.where(
        out_of_bag.standard_error > 1e-12,
        np.minimum(out_of_bag.n_defined, unit_count) - 1.0,
        unit_count - 1.0,
    )
    replicates = estimates[:, None] + scale[:, None] * deviations
    return make_score_distribution(estimates, replicates, np.maximum(degrees_of_freedom, 1), bounds)


def make_score_distribution(
    estimates: Array, replicates: Array, degrees_of_freedom: Array, bounds: Array
) -> Distribution:
    """Return the distribution of scores whose intervals are limited only by `bounds`."""
    return replace(
        Distribution.from_replicates(estimates, replicates),
        degrees_of_freedom=degrees_of_freedom,
        bounds=bounds,
        sample_range=bounds,
    )


def to_labeled_estimates(
    index: ValueIndex, distribution: Distribution, metadata: Sequence[ValueMetadata], row_count: int
) -> LabeledEstimates:
    """Return `distribution` labeled by `index`, with the interval method "stabilized_t"."""
    value_count = len(distribution)
    methods = [METHODS["stabilized_t"]] * value_count
    families = np.full(value_count, "model")
    estimation = Estimation(distribution, methods, families, SchemeProperties(), _skip_jackknives)
    return LabeledEstimates(index, estimation, metadata, np.full(value_count, row_count))


def _skip_jackknives(*value_indices: Array) -> Any:
    return ()


def is_better_than_interval(
    scores: Array, distribution: Distribution, metadata: Sequence[ValueMetadata]
) -> Array:
    """Return a mask of the `scores` that are better than the 95% interval of `distribution`."""
    with np.errstate(all="ignore"):
        low, high = METHODS["stabilized_t"].bound(distribution, np.array([[0.025], [0.975]]))
    is_monotonic = np.array([score.family == "model" for score in metadata])
    is_loss = [score.is_loss for score in metadata]
    return is_monotonic & np.where(is_loss, scores < low, scores > high)
