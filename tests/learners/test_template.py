"""Seeded clones from `EstimatorTemplate`."""

import pickle

import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import AdaBoostClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from fastboot.learners.template import EstimatorTemplate

TREE = DecisionTreeClassifier(max_features=1)


@pytest.mark.parametrize(
    "model",
    [
        SVC(C=3),
        SVC(random_state=4),
        SVC(class_weight={0: 2}),
        make_pipeline(StandardScaler().set_output(transform="pandas"), TREE),
        make_pipeline(make_column_transformer((PCA(1), [0, 1]), remainder="passthrough"), TREE),
        AdaBoostClassifier(TREE, n_estimators=3),
        VotingClassifier([("a", TREE), ("b", TREE)]),
        GridSearchCV(TREE, {"max_depth": [1, 2]}),
    ],
)
def test_template_returns_seeded_clones_without_shared_state(model, iris):
    template = pickle.loads(pickle.dumps(EstimatorTemplate(model)))
    first, second = template(7).fit(*iris), template(7)
    for name, value in model.get_params().items():
        if name.endswith("random_state"):
            assert second.get_params()[name] == value or value is None
            assert isinstance(second.get_params()[name], int)
    nested_objects = [second, *second.get_params().values()]
    assert not any("n_features_in_" in getattr(nested, "__dict__", ()) for nested in nested_objects)
    np.testing.assert_array_equal(first.predict(iris[0]), second.fit(*iris).predict(iris[0]))


def test_template_seeds_candidates_and_splitters_without_modifying_original():
    model = GridSearchCV(make_pipeline(SVC()), {"svc": [TREE]}, cv=KFold(shuffle=True))
    cloned = EstimatorTemplate(model)(7)
    assert None not in (cloned.cv.random_state, cloned.param_grid["svc"][0].random_state)
    assert (model.cv.random_state, TREE.random_state) == (None, None)


class SelfReferencingEstimator(BaseEstimator):
    def __init__(self):
        self.model = SVC()
        self.pipeline = make_pipeline(self.model)
        self.get_self = lambda: self


def test_template_preserves_references_created_by_constructor():
    cloned = EstimatorTemplate(SelfReferencingEstimator())(0)
    assert cloned.pipeline[0] is cloned.model
    assert cloned.get_self() is cloned


def test_template_discards_fitted_state_unless_estimator_is_frozen(iris):
    scaler = StandardScaler().fit(iris[0])
    assert not hasattr(EstimatorTemplate(scaler)(0), "mean_")
    cloned = EstimatorTemplate(make_pipeline(FrozenEstimator(scaler), SVC()))(0)
    assert cloned[0].mean_ is scaler.mean_
