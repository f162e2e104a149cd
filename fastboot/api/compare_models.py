"""`compare_models`: which of several estimators will score better on new data."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from fastboot._docs import insert_shared_docs
from fastboot._types import (
    Alternative,
    Auto,
    EffectName,
    Features,
    Labels,
    Model,
    Name,
    NanPolicy,
    ResolvedSeed,
    Seed,
)
from fastboot.api.evaluate import evaluate
from fastboot.estimation.contrast_options import Contrasts
from fastboot.estimation.metrics import MetricOption
from fastboot.estimation.pipeline import build_comparison
from fastboot.estimation.request import DEFAULT_EVALUATION_RESAMPLES, Request
from fastboot.execution.scheduler import Scheduler
from fastboot.inputs.options import check_choice
from fastboot.model_evaluation.comparison import make_comparison_report, stack_performances
from fastboot.resampling.resamples import Resamples
from fastboot.resampling.rng.generator import make_root_key
from fastboot.results.comparison import Comparison


@insert_shared_docs
def compare_models(
    estimators: Mapping[Any, Model],
    X: Features,
    y: Features | None = None,
    scoring: MetricOption | None = None,
    *,
    baseline: Name = None,
    pairs: bool = False,
    effect: EffectName = "difference",
    threshold: float | None = None,
    pos_label: Name = None,
    n_resamples: int = DEFAULT_EVALUATION_RESAMPLES,
    groups: Labels | None = None,
    strata: Labels | None = None,
    resamples: Resamples | None = None,
    confidence_level: float = 0.95,
    alternative: Alternative = "two-sided",
    nan_policy: NanPolicy = "raise",
    sample_weight: ArrayLike | None = None,
    compiled: Auto = "auto",
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Auto = "auto",
) -> Comparison:
    """Refit several estimators on the same resamples, and compare their scores on new data.

    Parameters
    ----------
    estimators : dict
        Each estimator or Pipeline by its name. They are cloned and never changed.
    X, y : array-like
        As for `evaluate`.
    scoring : str, callable, or a list or dict of them, optional
        As for `evaluate`.
    baseline : label, optional
        The name of the model that the others are compared with. The default is the first.
    pairs : bool, default False
        Whether to compare all pairs instead of using a baseline. Each is labeled as "b - a", or as
        "b / a" with effect="ratio".
    effect : {"difference", "ratio", "relative"}, default "difference"
        With b the baseline's score: score - b, score / b, or (score - b) / abs(b).
    {threshold}
    {pos_label}
    n_resamples : int, default 200
        The number of resamples.
    groups, strata : array-like, optional
        As for `evaluate`.
    {resamples}
    confidence_level : float, default 0.95
        The interval's level, between 0 and 1.
    {alternative}
    {nan_policy}
    sample_weight : array-like of shape (n,), optional
        Passed to both the fits and the scores.
    compiled : bool or "auto", default "auto"
        As for `evaluate`. It is resolved separately for each estimator.
    {random_state}
    {execution}

    Returns
    -------
    Comparison
        Keyed as ``result[model, metric]``. Its `levels` hold each model's `Evaluation.performance`.

    See Also
    --------
    evaluate : One model's performance.
    compare_predictions : Models that are fitted already, on a test set.

    References
    ----------
    Nadeau and Bengio (2003), "Inference for the generalization error".

    Examples
    --------
    >>> import fastboot as fb
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import LinearRegression
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> models = {"tree": DecisionTreeRegressor(), "linear": LinearRegression()}
    >>> fb.compare_models(models, *load_diabetes(return_X_y=True))["linear", "r2"].low > 0
    True
    """
    if not isinstance(estimators, Mapping):
        raise TypeError(
            f"estimators must be a dict of estimators by name, got {type(estimators).__name__}."
        )
    check_choice(effect, "effect", ["difference", "ratio", "relative"])
    contrasts = Contrasts.from_options(list(estimators), "model", effect, baseline, pairs)
    key = make_root_key(random_state)
    # One resolved seed gives every estimator the same resamples, so the scores are paired.
    seed: Any = ResolvedSeed(key) if resamples is None else random_state
    evaluations = {
        name: evaluate(
            estimator, X, y, scoring, pos_label=pos_label, n_resamples=n_resamples, groups=groups,
            strata=strata, resamples=resamples, confidence_level=confidence_level,
            alternative=alternative, nan_policy=nan_policy, sample_weight=sample_weight,
            threshold=threshold, compiled=compiled, random_state=seed,
            n_jobs=n_jobs, progress=progress,
        )
        for name, estimator in estimators.items()
    }  # fmt: skip
    estimates = stack_performances(evaluations)
    request = Request(
        n_resamples, None, None, None, confidence_level, "stabilized_t", alternative,
        Scheduler(n_jobs, progress), warns=False,
    )  # fmt: skip
    report = make_comparison_report(evaluations)
    return build_comparison(estimates, request, report, contrasts, paired=True, key=key)
