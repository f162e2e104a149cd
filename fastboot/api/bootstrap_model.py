"""`bootstrap_model`: confidence intervals for the attributes of a refitted model."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike

from fastboot._docs import insert_shared_docs
from fastboot._types import (
    Alternative,
    Auto,
    Features,
    Labels,
    MethodName,
    Model,
    NanPolicy,
    Seed,
)
from fastboot.estimation.pipeline import infer_sample
from fastboot.estimation.request import DEFAULT_MODEL_RESAMPLES, Request, read_named_items
from fastboot.execution.scheduler import Scheduler
from fastboot.intervals.gathering import check_replicate_memory
from fastboot.intervals.registry import METHODS
from fastboot.model_evaluation.problems import describe_fits, read_training_data
from fastboot.model_evaluation.refitting import (
    compute_model_replicates,
    make_refit_design,
    select_refit_learner,
)
from fastboot.model_evaluation.selection_frequency import compute_selection_frequency
from fastboot.resampling.resamples import Resamples
from fastboot.resampling.sampler import Scheme
from fastboot.results.result import Result
from fastboot.statistics.callables import get_function_name

type _ModelStatistic = str | Callable[[Any], Any]


@insert_shared_docs
def bootstrap_model(
    estimator: Model,
    X: Features,
    y: Features | None = None,
    statistic: _ModelStatistic
    | Sequence[_ModelStatistic]
    | Mapping[Any, _ModelStatistic] = "coef_",
    *,
    n_resamples: int = DEFAULT_MODEL_RESAMPLES,
    scheme: Scheme | None = None,
    groups: Labels | None = None,
    strata: Labels | None = None,
    resamples: Resamples | None = None,
    confidence_level: float = 0.95,
    method: MethodName = "auto",
    alternative: Alternative = "two-sided",
    nan_policy: NanPolicy = "raise",
    sample_weight: ArrayLike | None = None,
    params: Mapping[str, Any] | None = None,
    compiled: Auto = "auto",
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Auto = "auto",
) -> Result:
    """Refit a model on each resample, and give confidence intervals for its statistics.

    Parameters
    ----------
    {model}
    statistic : str, callable, or a list or dict of them
        An attribute of the model or of a Pipeline's last step, such as "coef_" or
        "feature_importances_", or a function of the fitted model.
    n_resamples : int, default 1999
        The number of resamples.
    {design}
    {resamples}
    {interval}
    {alternative}
    {nan_policy}
    {sample_weight}
    {fitting}
    {random_state}
    {execution}

    Returns
    -------
    Result
        Values are labeled by feature, and by class where there are several. A feature that a
        resample lacks is undefined there.

    See Also
    --------
    evaluate : How well the model predicts.

    Notes
    -----
    A coefficient that a resample cannot identify is NaN there. An estimator that splits its own
    rows is fitted on each resample's distinct rows, and the interval is rescaled for that. For a
    penalized model, the interval is for the shrunken coefficient and not the true one.

    References
    ----------
    Freedman (1981), "Bootstrapping regression models".

    Politis and Romano (1994), "Large sample confidence regions based on subsamples under minimal
    assumptions".

    Examples
    --------
    >>> import fastboot as fb
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import LinearRegression
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> fb.bootstrap_model(LinearRegression(), X, y, random_state=0)["bmi"].low > 0
    True
    """
    request = Request(
        n_resamples, scheme, resamples, random_state,
        confidence_level, method, alternative, Scheduler(n_jobs, progress),
    )  # fmt: skip
    statistics, is_single = read_named_items(statistic, "statistic", _get_statistic_name)
    if not request.is_automatic and METHODS[request.method].needs == "errors":
        raise ValueError(
            f"method={request.method!r} needs a closed-form standard error. Use 'auto' or 'bca'."
        )
    validated, fit_params = read_training_data(
        X, y, params, strata, sample_weight=sample_weight, groups=groups, nan_policy=nan_policy
    )
    check_replicate_memory(len(statistics), n_resamples)
    design, request = make_refit_design(request, validated, compiled)
    selection = select_refit_learner(estimator, validated, fit_params, design, compiled)
    sample, replicates = compute_model_replicates(selection, statistics, is_single, design, request)
    frequency = compute_selection_frequency(selection, statistics, sample.index, replicates.values)
    return infer_sample(
        sample,
        request,
        replicates,
        describe_fits(selection),
        validated.n_dropped,
        compiled=not selection.fallback_reason,
        selection_frequency=frequency,
    )


def _get_statistic_name(statistic: _ModelStatistic) -> Any:
    return get_function_name(statistic) if callable(statistic) else statistic
