"""`score_predictions` and `compare_predictions`: intervals for metrics of fixed predictions."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from fastboot._docs import insert_shared_docs
from fastboot._types import (
    Alternative,
    Auto,
    Data,
    EffectName,
    Frame,
    Labels,
    MethodName,
    Name,
    NanPolicy,
    Seed,
    Table,
)
from fastboot.api.prediction_sources import ModelOutputs, ScoringArguments
from fastboot.estimation.contrast_options import Contrasts
from fastboot.estimation.metrics import MetricOption, Metrics
from fastboot.estimation.partitions import Partition, arm_names, build_partitions
from fastboot.estimation.pipeline import infer_effects, infer_values
from fastboot.estimation.request import DEFAULT_STATISTIC_RESAMPLES, Request
from fastboot.execution.scheduler import Scheduler
from fastboot.inputs.containers import as_container, get_frame_columns
from fastboot.resampling.resamples import Resamples
from fastboot.resampling.sampler import Scheme
from fastboot.results.comparison import Comparison
from fastboot.results.index import DEFAULT_LEVEL_NAMES
from fastboot.results.result import Result

_LEVEL_NAMES = DEFAULT_LEVEL_NAMES._replace(
    arm=("model",), column=("model",), statistic=("metric",)
)


@insert_shared_docs
def score_predictions(
    y_true: ArrayLike,
    y_pred: ArrayLike | None = None,
    *,
    y_score: Table | None = None,
    metrics: MetricOption | None = None,
    threshold: float | None = None,
    pos_label: Name = None,
    by: Labels | None = None,
    data: Frame | None = None,
    n_resamples: int = DEFAULT_STATISTIC_RESAMPLES,
    scheme: Scheme | None = None,
    groups: Labels | None = None,
    strata: Labels | None = None,
    resamples: Resamples | None = None,
    confidence_level: float = 0.95,
    method: MethodName = "auto",
    alternative: Alternative = "two-sided",
    nan_policy: NanPolicy = "raise",
    sample_weight: ArrayLike | None = None,
    frequencies: ArrayLike | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Auto = "auto",
) -> Result:
    """Estimate metrics of fixed predictions, with confidence intervals from shared resamples.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        The true labels or values. For multilabel data, a column of 0 and 1 for each label.
    y_pred : array-like of shape (n,), optional
        The predicted labels or values.
    y_score : array-like of shape (n,) or (n, classes), optional
        The positive class's probability or score, or a probability for each class in sorted order.
    metrics : str, callable, or a list or dict of them, optional
        Scorer names as in scikit-learn, or functions of `y_true` and one prediction. If both
        `y_pred` and `y_score` are given, the name of a function's second parameter selects the one
        that it receives. The default is the standard metrics for the type of the inputs.
    {threshold}
    {pos_label}
    {by}
    {data}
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
        Each metric with its interval.

    See Also
    --------
    compare_predictions : The differences between several models.
    evaluate : Refits a model on each resample.

    Notes
    -----
    The interval covers the sampling variability of the test set. The model is treated as fixed.

    References
    ----------
    Wilson (1927), "Probable inference, the law of succession, and statistical inference", for the
    default interval of proportions such as accuracy.

    Examples
    --------
    >>> import fastboot as fb
    >>> y_true, y_pred = ["cat", "dog"] * 50, ["cat", "dog"] * 45 + ["dog", "cat"] * 5
    >>> result = fb.score_predictions(y_true, y_pred, metrics="accuracy")
    >>> round(result.low, 2), result.estimate, round(result.high, 2)
    (0.83, 0.9, 0.94)
    """
    request = Request(
        n_resamples, scheme, resamples, random_state,
        confidence_level, method, alternative, Scheduler(n_jobs, progress),
    )  # fmt: skip
    if isinstance(y_pred, Mapping) or isinstance(y_score, Mapping):
        raise TypeError(
            "y_pred and y_score must be the predictions of one model; got a dict. For several "
            "models, use compare_predictions."
        )
    row_options = {
        "by": by,
        "groups": groups,
        "strata": strata,
        "sample_weight": sample_weight,
        "frequencies": frequencies,
    }
    outputs: ModelOutputs = {(): (y_pred, y_score)}
    scoring = ScoringArguments(y_true, outputs, metrics, threshold, pos_label, nan_policy)
    sources_by_arm, request = scoring.read_sources(data, row_options, request)
    partitions = build_partitions(sources_by_arm, request)
    _warn_if_strata_fix_prevalence(partitions)
    return infer_values(partitions, request, _LEVEL_NAMES)


@insert_shared_docs
def compare_predictions(
    y_true: ArrayLike,
    y_pred: Mapping[Any, Table] | Table | None = None,
    *,
    y_score: Mapping[Any, Table] | Table | None = None,
    metrics: MetricOption | None = None,
    between: Labels | None = None,
    baseline: Name = None,
    pairs: bool = False,
    effect: EffectName = "difference",
    threshold: float | None = None,
    pos_label: Name = None,
    by: Labels | None = None,
    data: Frame | None = None,
    n_resamples: int = DEFAULT_STATISTIC_RESAMPLES,
    scheme: Scheme | None = None,
    groups: Labels | None = None,
    strata: Labels | None = None,
    resamples: Resamples | None = None,
    confidence_level: float = 0.95,
    method: MethodName = "auto",
    alternative: Alternative = "two-sided",
    nan_policy: NanPolicy = "raise",
    sample_weight: ArrayLike | None = None,
    frequencies: ArrayLike | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Auto = "auto",
) -> Comparison:
    """Compare metrics between several models on the same rows, or between subgroups of the rows.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        The true labels or values.
    y_pred, y_score : dict, optional
        Each model's predictions by its name. A data frame with a column for each model works too.
        With `between`, they may be one model's predictions, as for `score_predictions`.
    metrics : str, callable, or a list or dict of them, optional
        As for `score_predictions`.
    {comparison}
    {threshold}
    {pos_label}
    {by}
    {data}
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
        Keyed as ``result[model, metric]`` or, with `between`, as ``result[subgroup, metric]``.

    See Also
    --------
    score_predictions : One model's metrics.

    Notes
    -----
    Both models are scored on the same rows of each resample, so their shared variation cancels.

    References
    ----------
    Tango (1998), "Equivalence test and confidence interval for the difference in proportions for
    the paired-sample design".

    Holm (1979), "A simple sequentially rejective multiple test procedure".

    Examples
    --------
    >>> import fastboot as fb
    >>> y_true = [0, 1] * 50
    >>> models = {"old": [0, 1] * 35 + [1, 0] * 15, "new": [0, 1] * 45 + [1, 0] * 5}
    >>> change = fb.compare_predictions(y_true, models, metrics="accuracy")["new", "accuracy"]
    >>> round(change.estimate, 2), change.p_value < 0.01
    (0.2, True)
    """
    request = Request(
        n_resamples, scheme, resamples, random_state,
        confidence_level, method, alternative, Scheduler(n_jobs, progress),
    )  # fmt: skip
    if effect == "standardized":
        raise ValueError(
            "effect='standardized' supports only means, not metrics. Compute a score for each row "
            "and pass it to compare."
        )
    row_options = {
        "by": by,
        "between": between,
        "groups": groups,
        "strata": strata,
        "sample_weight": sample_weight,
        "frequencies": frequencies,
    }
    outputs = _read_model_outputs(y_pred, y_score, compares_models=between is None)
    scoring = ScoringArguments(y_true, outputs, metrics, threshold, pos_label, nan_policy)
    if between is None:
        model_names = [name for (name,) in outputs]
        contrasts = Contrasts.from_options(
            model_names, "model", effect, baseline, pairs, len(request.resample_ids)
        )
        scoring = scoring._replace(model_pairs=contrasts.get_arm_indices(model_names))
        sources_by_arm, request = scoring.read_sources(data, row_options, request)
    else:
        sources_by_arm, request = scoring.read_sources(data, row_options, request)
        arms = arm_names(sources_by_arm[()][0].rows)
        contrasts = Contrasts.from_options(
            arms, "arm", effect, baseline, pairs, len(request.resample_ids)
        )
    partitions = build_partitions(sources_by_arm, request)
    _warn_if_strata_fix_prevalence(partitions)
    return infer_effects(partitions, request, contrasts, _LEVEL_NAMES)


def _warn_if_strata_fix_prevalence(partitions: list[Partition]) -> None:
    units = partitions[0].design.units
    source = partitions[0].cells[0].sources[0]
    if units.is_stratified and len(partitions) == 1 and isinstance(source, Metrics):
        source.warn_of_fixed_prevalence(units.stratum_of_row)


def _read_model_outputs(y_pred: Any, y_score: Any, compares_models: bool) -> ModelOutputs:
    """Pair `y_pred` with `y_score` by model. Unless `compares_models`, they may be one model's."""
    if not (compares_models or isinstance(y_pred, Mapping) or isinstance(y_score, Mapping)):
        return {(): (y_pred, y_score)}
    labels = _read_predictions_by_model(y_pred, "y_pred")
    scores = _read_predictions_by_model(y_score, "y_score")
    if labels and scores and set(labels) != set(scores):
        raise ValueError(
            f"y_pred and y_score must name the same models; got {list(labels)} and {list(scores)}."
        )
    return {(model,): (labels.get(model), scores.get(model)) for model in labels or scores}


def _read_predictions_by_model(predictions: Any, parameter: str) -> Mapping[Any, Data]:
    """Return `predictions`, a dict or a data frame with a column for each model, as a mapping."""
    if predictions is None:
        return {}
    by_model = get_frame_columns(as_container(predictions, parameter)) or predictions
    if not isinstance(by_model, Mapping):
        raise TypeError(
            f"{parameter} must be a dict of each model's predictions, unless between is given; "
            f"got {type(predictions).__name__}."
        )
    return by_model
