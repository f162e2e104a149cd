"""Resolution of the items of `scoring` to metric names and scikit-learn scorers."""

from functools import partial
from typing import Any

from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import check_scoring, get_scorer_names, jaccard_score, make_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline

from fastboot._types import Estimator, Name
from fastboot.learners.nesting import get_final_step, iter_nested_objects
from fastboot.learners.problem import FitProblem
from fastboot.learners.sklearn_internals import (
    get_response_method,
    get_score_function,
    get_scorer_options,
)
from fastboot.metrics.registry import METRICS, Metric
from fastboot.statistics.callables import get_function_name, get_parameters


def call_score_method(
    estimator: Estimator, X: Any, y: Any = None, sample_weight: Any = None
) -> float:
    """Return `estimator.score(X, y)`. This is the scorer of last resort for `scoring=None`."""
    options = {} if sample_weight is None else {"sample_weight": sample_weight}
    return float(estimator.score(X, y, **options))


def get_default_scoring(estimator: Estimator) -> Any:
    """Return the name of the metric that `estimator.score` computes, or `call_score_method`."""
    score_method = getattr(type(get_final_step(estimator)), "score", None)
    if not hasattr(estimator, "score"):
        raise TypeError(f"{type(estimator).__name__} has no score method, so scoring is required.")
    if score_method in (ClassifierMixin.score, KNeighborsClassifier.score):
        return "accuracy"
    if score_method is RegressorMixin.score:
        return "r2"
    return call_score_method


def find_search_metric(estimator: Estimator) -> str | None:
    """Return the compiled metric that a hyperparameter search's `score` computes, or None.

    An optimization: unlike a call to `score`, that metric needs no second prediction.
    """
    search = get_final_step(estimator)
    if not _is_search(search) or not isinstance(search.scoring, str | None):
        return None
    if search.scoring is not None:
        return search.scoring if search.scoring in METRICS else None
    models = [
        nested.value
        for nested in iter_nested_objects(search)
        if hasattr(type(nested.value), "score")
    ]
    if any(_is_search(model) and model.scoring is not None for model in models):
        return None
    # Searches and pipelines delegate `score` to the estimators that they contain.
    delegates = [
        model for model in models if not (_is_search(model) or isinstance(model, Pipeline))
    ]
    names = {get_default_scoring(model) for model in delegates if hasattr(model, "score")}
    return names.pop() if names in ({"accuracy"}, {"r2"}) else None


def _is_search(estimator: Estimator) -> bool:
    return getattr(type(estimator), "score", None) is GridSearchCV.score


def get_score_name(scoring_item: Any) -> Name:
    """Return the label of `scoring_item` in the result."""
    if isinstance(scoring_item, str | Metric):
        return str(scoring_item)
    name = get_function_name(get_score_function(scoring_item))
    return "score" if scoring_item is call_score_method or name == "statistic" else name


def resolve_scorer(scoring_item: Any, problem: FitProblem, pos_label: Any) -> Any:
    """Return a function of (estimator, X, y) for a `scoring_item` that has no compiled metric."""
    if scoring_item == "jaccard" and pos_label is not None:
        return make_scorer(jaccard_score, pos_label=pos_label)
    if isinstance(scoring_item, str):
        if "likelihood_ratio" in scoring_item and pos_label is not None:
            raise ValueError(
                f"scoring={scoring_item!r} does not take pos_label, got {pos_label!r}. Pass a "
                "scorer with its labels set."
            )
        if f"neg_{scoring_item}" in get_scorer_names():
            return partial(_negate_score, check_scoring(problem.estimator, f"neg_{scoring_item}"))
        if scoring_item not in get_scorer_names():
            raise make_classifier_required_error(scoring_item)
    scorer = check_scoring(problem.estimator, scoring_item)
    if pos_label not in (None, 1) and _has_default_pos_label(scorer):
        raise ValueError(
            f"pos_label={pos_label!r} is not passed to the scorer "
            f"{get_score_name(scoring_item)!r}, whose positive class is 1. Pass pos_label to "
            "make_scorer too."
        )
    supports_weights = "sample_weight" in get_parameters(get_score_function(scorer))
    if problem.weights is not None and not supports_weights:
        raise ValueError(
            f"The scorer {get_score_name(scoring_item)!r} does not take sample_weight. Add that "
            "parameter to it."
        )
    return scorer


def make_classifier_required_error(scoring_item: Any) -> ValueError:
    return ValueError(f"scoring={scoring_item!r} needs a classifier and one column of labels in y.")


def _negate_score(
    scorer: Any, model: Estimator, X: Any, y: Any, sample_weight: Any = None
) -> float:
    return -float(scorer(model, X, y, sample_weight=sample_weight))


def _has_default_pos_label(scorer: Any) -> bool:
    """Return whether `scorer` is a binary `make_scorer` metric with the default `pos_label=1`."""
    options = get_scorer_options(scorer)
    if options is None or "pos_label" in options or options.get("average", "binary") != "binary":
        return False
    parameter = get_parameters(get_score_function(scorer)).get("pos_label")
    return parameter is not None and parameter.default == 1


def group_by_response_method(
    scorers: dict[int, Any], estimator: Estimator
) -> list[tuple[list[int], Any]]:
    """Return the keys of each group of `scorers` that can share predictions, and its joint scorer.

    A joint scorer predicts once. It returns a dict, with the traceback of any scorer that raises.
    """
    groups: dict[str, dict[str, Any]] = {}
    for score_index, scorer in scorers.items():
        groups.setdefault(get_response_method(scorer), {})[str(score_index)] = scorer
    return [
        (list(map(int, group)), check_scoring(estimator, group, raise_exc=False))
        for group in groups.values()
    ]
