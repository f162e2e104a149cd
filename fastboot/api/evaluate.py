"""`evaluate`: fit a model on each resample, and score it on the out-of-bag rows."""

from collections.abc import Iterable, Mapping
from typing import Any

from numpy.typing import ArrayLike
from sklearn.model_selection import BaseCrossValidator

from fastboot._docs import insert_shared_docs
from fastboot._types import Alternative, Auto, Features, Labels, Model, Name, NanPolicy, Seed
from fastboot.estimation.metrics import MetricOption
from fastboot.estimation.request import DEFAULT_EVALUATION_RESAMPLES, Request
from fastboot.execution.scheduler import Scheduler
from fastboot.inputs.text import report_original_rows
from fastboot.learners.selection import select_learner
from fastboot.model_evaluation.evaluation import Evaluation
from fastboot.model_evaluation.scoring import ScoreSet
from fastboot.model_evaluation.specification import TrainingArguments, prepare_evaluation
from fastboot.model_evaluation.workflow import (
    build_evaluation,
    emit_evaluation_warnings,
    score_splits,
)
from fastboot.resampling.resamples import Resamples
from fastboot.resampling.sampler import Scheme


@insert_shared_docs
def evaluate(
    estimator: Model,
    X: Features,
    y: Features | None = None,
    scoring: MetricOption | None = None,
    *,
    threshold: float | None = None,
    pos_label: Name = None,
    performance: bool = True,
    optimism: bool = False,
    cv: int | BaseCrossValidator | Iterable[tuple[ArrayLike, ArrayLike]] | None = None,
    n_resamples: int = DEFAULT_EVALUATION_RESAMPLES,
    scheme: Scheme | None = None,
    groups: Labels | None = None,
    strata: Labels | None = None,
    resamples: Resamples | None = None,
    confidence_level: float = 0.95,
    alternative: Alternative = "two-sided",
    nan_policy: NanPolicy = "raise",
    sample_weight: ArrayLike | None = None,
    params: Mapping[str, Any] | None = None,
    compiled: Auto = "auto",
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Auto = "auto",
) -> Evaluation:
    """Fit a clone of an estimator on each resample, and score it on the out-of-bag rows.

    Parameters
    ----------
    {model}
    scoring : str, callable, or a list or dict of them, optional
        Names of metrics or of scikit-learn's scorers, or functions of (estimator, X, y). The
        default is the estimator's own score. A function may return a dict or a Series of scores.
    {threshold}
    {pos_label}
    performance : bool, default True
        Whether to estimate how the model that is fitted on all rows will score on new data, with a
        confidence interval. That takes 20 more fits, or 10 with under 100 resamples.
    optimism : bool, default False
        Whether to also give Harrell's optimism-corrected score, which predicts all rows each time.
    cv : splitter, int or iterable of splits, optional
        Splits to use instead of a scheme.
    n_resamples : int, default 200
        The number of resamples.
    {design}
    {resamples}
    confidence_level : float, default 0.95
        The level of `performance`, and the fraction of the scores between `low` and `high`.
    {alternative}
    {nan_policy}
    sample_weight : array-like of shape (n,), optional
        Passed to both the fit and the score.
    {fitting}
    {random_state}
    {execution}

    Returns
    -------
    Evaluation
        Its `performance` is the number to report. It also has the out-of-bag scores, the apparent
        score and its corrections.

    See Also
    --------
    compare_models : The differences between several models.
    bootstrap_model : Intervals for what the model learns.
    score_predictions : Intervals for a fixed model's scores on a test set.

    Notes
    -----
    An estimator that splits its own rows, such as a search, is fitted on each resample's distinct
    rows, so that no duplicate of a row leaks across its split.

    References
    ----------
    Efron and Tibshirani (1997), "Improvements on cross-validation: the .632+ bootstrap method".

    Harrell, Lee and Mark (1996), "Multivariable prognostic models".

    Examples
    --------
    >>> import fastboot as fb
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> scores = fb.evaluate(DecisionTreeClassifier(), X, y, n_resamples=2000, random_state=0)
    >>> 0.94 < scores.estimate < 0.95, scores.compiled
    (True, True)
    """
    request = Request(
        n_resamples, scheme, resamples, random_state,
        confidence_level, "stabilized_t", alternative, Scheduler(n_jobs, progress),
    )  # fmt: skip
    validated, problem, specification = prepare_evaluation(
        estimator, TrainingArguments(X, y, sample_weight, params), request,
        cv=cv, groups=groups, strata=strata, nan_policy=nan_policy, optimism=optimism,
    )  # fmt: skip
    with report_original_rows(validated.retained_mask):
        selection = select_learner(problem, compiled)
        score_set = ScoreSet(scoring, selection, pos_label, threshold)
        apparent = score_set.score_full_fit(selection)
    splits = specification.make_splits(problem)
    results = score_splits(
        selection, score_set, splits, request, optimism=optimism, performance=performance
    )
    evaluation = build_evaluation(results, apparent, specification, request, validated.n_dropped)
    emit_evaluation_warnings(evaluation, results, apparent)
    return evaluation
