"""Selection of a compiled learner or, as a fallback, the estimator's own `fit`."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn import ensemble, linear_model, tree
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from fastboot._types import Auto
from fastboot.execution.fit_log import FitLog
from fastboot.inputs.options import check_choice
from fastboot.inputs.text import diagnose_invalid_cells
from fastboot.learners.fallback import FallbackLearner, FittedModel
from fastboot.learners.linear.elastic_net import ElasticNetLearner
from fastboot.learners.linear.least_squares import LeastSquaresLearner
from fastboot.learners.linear.sparse_logistic import make_logistic_learner
from fastboot.learners.nesting import get_final_step, get_transformers
from fastboot.learners.preprocessing.preprocessor import CompiledPreprocessor
from fastboot.learners.preprocessing_only import PreprocessingOnlyLearner
from fastboot.learners.problem import FitProblem
from fastboot.learners.protocol import Learner, UnsupportedError
from fastboot.learners.sklearn_internals import check_no_callbacks
from fastboot.learners.trees.forest import ForestLearner
from fastboot.learners.trees.learner import TreeLearner

_COMPILED_LEARNERS: dict[type, Callable[..., Learner]] = {
    tree.DecisionTreeClassifier: TreeLearner,
    tree.DecisionTreeRegressor: TreeLearner,
    tree.ExtraTreeClassifier: TreeLearner,
    tree.ExtraTreeRegressor: TreeLearner,
    ensemble.RandomForestClassifier: ForestLearner,
    ensemble.RandomForestRegressor: ForestLearner,
    ensemble.ExtraTreesClassifier: ForestLearner,
    ensemble.ExtraTreesRegressor: ForestLearner,
    linear_model.LinearRegression: LeastSquaresLearner,
    linear_model.Ridge: LeastSquaresLearner,
    linear_model.Lasso: ElasticNetLearner,
    linear_model.ElasticNet: ElasticNetLearner,
    linear_model.LogisticRegression: make_logistic_learner,
}


class LearnerSelection(NamedTuple):
    """The learner that `select_learner` chose, and the estimator's fit on all rows."""

    learner: Learner
    #: Why the model is not fitted in compiled code, or "" if it is.
    fallback_reason: str
    #: Returns the estimator's own fit on all rows, which is computed at most once.
    get_full_fit: Callable[[], FittedModel]
    #: The warnings of that fit.
    log: FitLog

    @property
    def compiles_only_preprocessing(self) -> bool:
        """Whether the preprocessing steps are compiled and the final step is not."""
        return isinstance(self.learner, PreprocessingOnlyLearner)


def select_learner(problem: FitProblem, compiled: Auto) -> LearnerSelection:
    """Return the learner that compiles as much of the estimator as it can reproduce.

    With `compiled=True`, raise ValueError unless the whole estimator is compiled.
    """
    check_choice(compiled, "compiled", ["auto", True, False])
    fallback = FallbackLearner(problem)
    log = FitLog()

    @functools.cache
    def get_full_fit() -> FittedModel:
        with problem.capture_fit_log() as fit_log, diagnose_invalid_cells(X=problem.X, y=problem.y):
            model = fallback.fit_all_rows()
        log.merge_log(fit_log)
        return model

    learner: Learner = fallback
    reason = "compiled=False"
    if compiled:
        with problem.capture_fit_log(), diagnose_invalid_cells(y=problem.y):
            learner, reason = _build_learner(fallback, get_full_fit)
        if reason and compiled != "auto":
            raise ValueError(f"compiled=True, but {reason}.")
    return LearnerSelection(learner, reason, get_full_fit, log)


def _build_learner(
    fallback: FallbackLearner, get_full_fit: Callable[[], FittedModel]
) -> tuple[Learner, str]:
    """Return a learner, and the reason that it is not fully compiled ("" if it is)."""
    problem = fallback.problem
    preprocessing = None
    try:
        for nested in problem.template.nested_objects:
            check_no_callbacks(nested.value)
        if type(problem.estimator) is Pipeline:
            preprocessing = CompiledPreprocessor(fallback, get_full_fit)
        return _get_learner_factory(problem)(fallback, get_full_fit, preprocessing), ""
    except UnsupportedError as error:
        reason = str(error)
    if preprocessing is not None and get_transformers(problem.estimator):
        try:
            return PreprocessingOnlyLearner(fallback, get_full_fit, preprocessing), reason
        except UnsupportedError as error:
            reason = reason if reason == str(error) else f"{reason}, and {error}"
    return fallback, reason


def _get_learner_factory(problem: FitProblem) -> Callable[..., Learner]:
    estimator = problem.estimator
    estimator_type = type(get_final_step(estimator) if type(estimator) is Pipeline else estimator)
    if estimator_type not in _COMPILED_LEARNERS:
        raise UnsupportedError(f"there is no compiled {estimator_type.__name__}")
    if problem.params:
        raise UnsupportedError("compiled fits do not support params")
    if problem.target is None or problem.target.ndim > 1 or np.ndim(problem.y) > 1:
        raise UnsupportedError("y is not one-dimensional")
    if (problem.labels is not None) != is_classifier(estimator):
        raise UnsupportedError("the estimator type (classifier or regressor) does not match y")
    return _COMPILED_LEARNERS[estimator_type]
