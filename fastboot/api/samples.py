"""`bootstrap`, `compare` and `compare_samples`: intervals for any statistic."""

import functools
from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from fastboot._docs import insert_shared_docs
from fastboot._types import (
    Alternative,
    Auto,
    EffectName,
    Labels,
    MethodName,
    Name,
    NanPolicy,
    Seed,
    Table,
)
from fastboot.api.sources import read_sources
from fastboot.estimation.contrast_options import Contrasts
from fastboot.estimation.partitions import arm_names, build_partitions
from fastboot.estimation.pipeline import infer_effects, infer_values
from fastboot.estimation.request import DEFAULT_STATISTIC_RESAMPLES, Request
from fastboot.estimation.source import Source, make_sources_on_used_rows
from fastboot.estimation.statistics import StatisticOption, Statistics
from fastboot.estimation.tables import make_columns_query, make_table_query
from fastboot.estimation.two_samples import SIDES, build_sample_partitions
from fastboot.execution.scheduler import Scheduler
from fastboot.inputs.rows import ValidatedData, read_rows
from fastboot.inputs.table import split_arguments
from fastboot.resampling.resamples import Resamples
from fastboot.resampling.sampler import Scheme
from fastboot.results.comparison import Comparison
from fastboot.results.index import DEFAULT_LEVEL_NAMES
from fastboot.results.result import Result


@insert_shared_docs
def bootstrap(
    data: Table | tuple[ArrayLike, ...],
    statistic: StatisticOption = "mean",
    *,
    by: Labels | None = None,
    n_resamples: int = DEFAULT_STATISTIC_RESAMPLES,
    scheme: Scheme | None = None,
    groups: Labels | None = None,
    strata: Labels | None = None,
    resamples: Resamples | None = None,
    confidence_level: float = 0.95,
    method: MethodName = "auto",
    alternative: Alternative = "two-sided",
    nan_policy: NanPolicy = "raise",
    sample_weight: ArrayLike | str | None = None,
    frequencies: ArrayLike | str | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Auto = "auto",
) -> Result:
    """Estimate a statistic, with a bootstrap confidence interval.

    Parameters
    ----------
    data : column, table or tuple of columns
        A table gives a result for each column. A callable receives a tuple as separate arguments.
        With a frame, `by`, `groups`, `strata`, `sample_weight` and `frequencies` may name its
        columns, which then are not data. A Dask DataFrame, a polars LazyFrame or a pyarrow Dataset
        is scanned, and never loaded: see `Buckets`.
    statistic : str, callable, or a list or dict of them
        "mean", "sum", "var", "std", "median", "ratio", "pearson", "spearman", one from
        `fastboot.statistics`, or any function. All share the same resamples. In a dict, a pair
        such as ``("delay", "mean")`` or ``(("clicks", "views"), "ratio")`` names its own columns.
    {by}
    n_resamples : int, default 9999
        The number of resamples.
    {design}
    {resamples}
    {interval}
    {alternative}
    {nan_policy}
    {sample_weight}
    {frequencies}
    {random_state}
    {execution}

    Returns
    -------
    Result
        The estimates and their intervals, labeled by segment, then by column, then by statistic.

    See Also
    --------
    compare : The differences or the ratios between arms, or between columns.
    score_predictions : The same for metrics of a model's predictions.

    Notes
    -----
    If rows are clustered, stratified or serially dependent, pass `groups`, `strata` or `scheme`.
    These affect an interval more than the choice of `method` does.

    References
    ----------
    Efron and Tibshirani (1993), An Introduction to the Bootstrap.

    Davison and Hinkley (1997), Bootstrap Methods and their Application.

    Examples
    --------
    >>> import fastboot as fb
    >>> result = fb.bootstrap([True] * 20)
    >>> round(result.low, 2), result.high
    (0.84, 1.0)
    """
    request = Request(
        n_resamples, scheme, resamples, random_state,
        confidence_level, method, alternative, Scheduler(n_jobs, progress),
    )  # fmt: skip
    row_options = {
        "by": by,
        "groups": groups,
        "strata": strata,
        "sample_weight": sample_weight,
        "frequencies": frequencies,
    }
    query = make_table_query(statistic, nan_policy)
    sources_by_arm, request = read_sources(query, data, row_options, request)
    return infer_values(build_partitions(sources_by_arm, request), request)


@insert_shared_docs
def compare(
    data: Table | tuple[ArrayLike, ...] | Mapping[Any, ArrayLike],
    statistic: StatisticOption = "mean",
    *,
    between: Labels | None = None,
    baseline: Name = None,
    pairs: bool = False,
    effect: EffectName = "difference",
    by: Labels | None = None,
    n_resamples: int = DEFAULT_STATISTIC_RESAMPLES,
    scheme: Scheme | None = None,
    groups: Labels | None = None,
    strata: Labels | None = None,
    resamples: Resamples | None = None,
    confidence_level: float = 0.95,
    method: MethodName = "auto",
    alternative: Alternative = "two-sided",
    nan_policy: NanPolicy = "raise",
    sample_weight: ArrayLike | str | None = None,
    frequencies: ArrayLike | str | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Auto = "auto",
) -> Comparison:
    """Compare statistics between the arms of one table, or between its columns on the same rows.

    Parameters
    ----------
    data : column, table or tuple of columns
        As for `bootstrap`. Without `between`, its columns are compared, such as values before and
        after, or several models' scores on the same items. It may then be a dict of columns.
    statistic : str, callable, or a list or dict of them
        As for `bootstrap`.
    {comparison}
    {by}
    n_resamples : int, default 9999
        The number of resamples.
    {design}
    {resamples}
    {interval}
    {alternative}
    {nan_policy}
    {sample_weight}
    {frequencies}
    {random_state}
    {execution}

    Returns
    -------
    Comparison
        Labeled by segment, then by arm or column, then by statistic.

    See Also
    --------
    compare_samples : Two samples that are passed as separate arguments.
    compare_predictions : Metrics of models or of subgroups.

    Notes
    -----
    Each arm is resampled independently. If a group has rows in several arms, or `strata` or
    `scheme` is given, the whole table is resampled and the arms are its domains (subpopulations).
    Repeated measurements of the same subjects are therefore paired through `groups`.

    References
    ----------
    Romano and Wolf (2005), "Stepwise multiple testing as formalized data snooping".

    Hedges (1981), "Distribution theory for Glass's estimator of effect size and related
    estimators".

    Examples
    --------
    >>> import fastboot as fb
    >>> scores = {"before": [3, 5, 4, 6, 8, 7, 5, 6], "after": [4, 7, 4, 8, 9, 9, 6, 7]}
    >>> change = fb.compare(scores, random_state=0)["after"]
    >>> change.estimate, change.p_value < 0.05
    (1.25, True)
    """
    request = Request(
        n_resamples, scheme, resamples, random_state,
        confidence_level, method, alternative, Scheduler(n_jobs, progress),
    )  # fmt: skip
    row_options = {
        "by": by,
        "groups": groups,
        "strata": strata,
        "sample_weight": sample_weight,
        "frequencies": frequencies,
    }
    make_contrasts = functools.partial(
        Contrasts.from_options,
        effect=effect,
        baseline=baseline,
        pairs=pairs,
        n_resamples=len(request.resample_ids),
    )
    if between is None:
        make_column_contrasts = functools.partial(make_contrasts, kind="column")
        query = make_columns_query(statistic, nan_policy, make_column_contrasts)
        sources_by_arm, request = read_sources(query, data, row_options, request)
        contrasts = make_column_contrasts([name for (name,) in sources_by_arm])
    else:
        query = make_table_query(statistic, nan_policy, with_variances=effect == "standardized")
        row_options["between"] = between
        sources_by_arm, request = read_sources(query, data, row_options, request)
        contrasts = make_contrasts(arm_names(sources_by_arm[()][0].rows), "arm")
    level_names = DEFAULT_LEVEL_NAMES._replace(arm=("column",))
    return infer_effects(build_partitions(sources_by_arm, request), request, contrasts, level_names)


@insert_shared_docs
def compare_samples(
    control: Table | tuple[ArrayLike, ...],
    treatment: Table | tuple[ArrayLike, ...],
    statistic: StatisticOption = "mean",
    *,
    effect: EffectName = "difference",
    n_resamples: int = DEFAULT_STATISTIC_RESAMPLES,
    scheme: Scheme | tuple[Scheme, Scheme] | None = None,
    groups: tuple[Labels | None, Labels | None] | None = None,
    strata: tuple[Labels | None, Labels | None] | None = None,
    resamples: Resamples | None = None,
    confidence_level: float = 0.95,
    method: MethodName = "auto",
    alternative: Alternative = "two-sided",
    nan_policy: NanPolicy = "raise",
    sample_weight: tuple[ArrayLike | None, ArrayLike | None] | None = None,
    frequencies: tuple[ArrayLike | None, ArrayLike | None] | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Auto = "auto",
) -> Comparison:
    """Compare a statistic between two samples, resampled independently unless they share groups.

    Parameters
    ----------
    control, treatment : column, table or tuple of columns
        The samples, of any sizes.
    statistic : str, callable, or a list or dict of them
        As for `bootstrap`.
    effect : {"difference", "ratio", "relative", "standardized"}, default "difference"
        Treatment minus control, treatment divided by control, or the difference divided by the
        control's absolute value. For means, "standardized" is Hedges' g.
    n_resamples : int, default 9999
        The number of resamples.
    scheme : Scheme or pair of them, optional
        How units are drawn, in both samples or in each.
    groups, strata : pair of array-like, optional
        Labels as for `bootstrap`: one entry for the control and one for the treatment. A label
        that occurs in both is one group, which is drawn once for both.
    {resamples}
    {interval}
    {alternative}
    {nan_policy}
    sample_weight, frequencies : pair of array-like, optional
        As for `bootstrap`: one entry for the control's rows and one for the treatment's.
    {random_state}
    {execution}

    Returns
    -------
    Comparison
        In its `resamples` the control's rows come before the treatment's.

    See Also
    --------
    compare : Any number of arms in one table.

    Notes
    -----
    The p-value is the smallest alpha at which the interval excludes the null effect.

    References
    ----------
    Welch (1947), "The generalization of 'Student's' problem when several different population
    variances are involved", for the degrees of freedom.

    Examples
    --------
    >>> import fastboot as fb
    >>> result = fb.compare_samples([1, 2, 3, 4, 5, 6], [11, 12, 13, 15, 14, 19], random_state=0)
    >>> result.estimate, result.p_value < 0.01
    (10.5, True)
    """
    contrasts = Contrasts.from_options(SIDES, "arm", effect, baseline=None, pairs=False)
    contrasts = contrasts._replace(is_labelled=False)
    schemes = _read_pair(scheme, "scheme") if isinstance(scheme, tuple | list) else (scheme, scheme)
    request = Request(
        n_resamples, schemes[0] or schemes[1], resamples, random_state,
        confidence_level, method, alternative, Scheduler(n_jobs, progress),
    )  # fmt: skip
    row_options = {
        "sample_weight": sample_weight,
        "frequencies": frequencies,
        "groups": groups,
        "strata": strata,
    }
    rows_by_arm = _read_two_samples(control, treatment, row_options, nan_policy)
    make_source = functools.partial(
        _make_arm_source, statistic, rows_by_arm, contrasts.is_standardized
    )
    sources = [make_source(0), make_source(1)]
    sources[0].check_same_columns(sources[1])
    partitions = build_sample_partitions(
        sources, functools.partial(make_source, separate_columns=True), schemes, request
    )
    return infer_effects(partitions, request, contrasts, DEFAULT_LEVEL_NAMES)


def _read_two_samples(
    control: Any, treatment: Any, row_options: Mapping[str, Any], nan_policy: str
) -> list[ValidatedData]:
    """Validate both samples. Each value of `row_options` is None or a (control, treatment) pair."""
    rows_by_arm = []
    for arm_index, data in enumerate((control, treatment)):
        arguments = split_arguments(data, SIDES[arm_index])
        arm_options = {
            name: _read_pair(pair, name)[arm_index] for name, pair in row_options.items()
        }
        rows_by_arm.append(read_rows(arguments, nan_policy=nan_policy, **arm_options))
    return rows_by_arm


def _make_arm_source(
    statistic: StatisticOption,
    rows_by_arm: list[ValidatedData],
    is_standardized: bool,
    arm_index: int,
    separate_columns: bool = False,
) -> Any:
    """Return the source of `statistic` for the control (`arm_index` 0) or the treatment (1)."""
    arm_name = SIDES[arm_index]

    def make_sources(rows: ValidatedData) -> list[Source]:
        return [
            Statistics(
                statistic,
                rows,
                arm_name,
                separate_columns=separate_columns,
                with_variances=is_standardized,
            )
        ]

    return make_sources_on_used_rows(make_sources, rows_by_arm[arm_index], arm_name)[0]


def _read_pair(value: Any, parameter: str) -> Any:
    if value is None:
        return None, None
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise ValueError(f"{parameter} must be a pair (control, treatment); got {value!r:.60}.")
    return value
