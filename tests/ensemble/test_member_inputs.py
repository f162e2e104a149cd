"""Members get the user's labels, column types and weights."""

import pickle

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import clone, metrics
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.class_weight import compute_sample_weight

import fastboot as fb

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 3))
VALUES = X[:, 0] + RNG.normal(size=400)
IS_RARE = np.quantile(VALUES, 0.98) < VALUES
BALANCED_WEIGHTS = compute_sample_weight("balanced", IS_RARE)
CODES = RNG.integers(20, size=400)
CATEGORY_EFFECTS = RNG.normal(size=20)[CODES]


@pytest.mark.parametrize("labels", [(1, 2), ("common", "rare"), (-1, 0)])
@pytest.mark.parametrize(
    "estimator", [LogisticRegression(tol=1e-9), DecisionTreeClassifier(max_depth=2)], ids=type
)
def test_class_weight_applies_to_the_label_that_it_names(estimator, labels):
    y = np.array(labels)[(VALUES > 0).astype(int)]
    estimator = clone(estimator).set_params(class_weight={labels[0]: 50})
    model = fb.BaggingClassifier(estimator, 3, random_state=0).fit(X, y)
    expected = [
        clone(member).fit(X, y, np.bincount(rows, minlength=400)).predict_proba(X)
        for member, rows in zip(model.estimators_, model.estimators_samples_, strict=True)
    ]
    np.testing.assert_allclose(model.predict_proba(X), np.mean(expected, axis=0), atol=1e-4)
    assert model.estimators_[0].classes_.tolist() == list(labels)


@pytest.mark.parametrize("categories", [CODES, np.char.add("c", CODES.astype(str))])
@pytest.mark.parametrize(
    "estimator",
    [
        HistGradientBoostingRegressor(max_iter=2, max_depth=2),
        lightgbm.LGBMRegressor(n_estimators=2, max_depth=2, verbose=-1, n_jobs=1),
    ],
    ids=type,
)
def test_members_get_categorical_columns(estimator, categories):
    frame = pd.DataFrame({"category": pd.Categorical(categories), "noise": X[:, 1]})
    model = fb.BaggingRegressor(estimator, 1, random_state=0).fit(frame, CATEGORY_EFFECTS)
    counts = np.bincount(model.estimators_samples_[0], minlength=400)
    expected = clone(model.estimators_[0]).fit(frame, CATEGORY_EFFECTS, sample_weight=counts)
    np.testing.assert_allclose(model.predict(frame), expected.predict(frame))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("estimator", [DecisionTreeRegressor(max_depth=3), KNeighborsRegressor()])
@pytest.mark.parametrize("options", [{"max_features": 2}, {"bootstrap_features": True}])
@pytest.mark.parametrize(
    "make_frame",
    [
        pd.DataFrame,
        pl.DataFrame,
        pa.table,
        lambda columns: pd.DataFrame(columns).set_axis([7, 3, 5], axis=1),
    ],
)
def test_feature_subsets_of_a_frame_predict_as_those_of_an_array(estimator, options, make_frame):
    frame = make_frame(dict(zip(["a", "a_", "step__b"], X.T, strict=True)))
    model = fb.BaggingRegressor(estimator, 4, random_state=0, **options)
    expected = clone(model).fit(X, VALUES)
    np.testing.assert_allclose(model.fit(frame, VALUES).predict(frame), expected.predict(X))
    model.estimators_ = list(model.estimators_)
    np.testing.assert_allclose(model.predict(frame), expected.predict(X))
    if isinstance(estimator, DecisionTreeRegressor):
        np.testing.assert_allclose(model.feature_importances_, expected.feature_importances_)


def test_trees_are_compiled_on_nullable_columns():
    array = np.where(X > 2, np.nan, X)
    frame = pd.DataFrame(array).astype("Float64")
    model = fb.BaggingRegressor(n_estimators=3, random_state=0)
    expected = clone(model).fit(array, VALUES).predict(array)
    np.testing.assert_allclose(model.fit(frame, VALUES).predict(frame), expected)
    assert model.compiled_


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_weights_without_replacement_are_passed_to_members_at_any_scale(scale):
    estimator = LogisticRegression(tol=1e-9)
    model = fb.BaggingClassifier(estimator, 2, bootstrap=False).fit(
        X, IS_RARE, scale * BALANCED_WEIGHTS
    )
    expected = clone(estimator).fit(X, IS_RARE, BALANCED_WEIGHTS)
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize(
    ("estimator", "parameter"),
    [
        (DecisionTreeRegressor(max_depth=2), "sample_weight"),
        (make_pipeline(DecisionTreeRegressor(max_depth=2)), "decisiontreeregressor__sample_weight"),
        (make_pipeline(StandardScaler(), LinearRegression()), "linearregression__sample_weight"),
    ],
)
def test_weights_without_replacement_apply_to_each_subsample(estimator, parameter):
    weights = np.arange(400) % 4 * BALANCED_WEIGHTS
    model = fb.BaggingRegressor(estimator, 2, bootstrap=False, max_samples=0.5, random_state=0)
    model.fit(X, VALUES, weights)
    expected = [
        clone(member).fit(X[rows], VALUES[rows], **{parameter: weights[rows]}).predict(X)
        for member, rows in zip(model.estimators_, model.estimators_samples_, strict=True)
    ]
    np.testing.assert_allclose(model.predict(X), np.mean(expected, axis=0))


def test_regression_trees_are_compiled_with_weights_without_replacement():
    assert fb.BaggingRegressor(bootstrap=False).fit(X, VALUES, np.arange(400) % 4).compiled_


@pytest.mark.parametrize("labels", [{}, {"groups": np.arange(400) // 4}, {"strata": CODES}])
def test_rows_of_zero_weight_are_not_drawn_without_replacement(labels):
    model = fb.BaggingClassifier(KNeighborsClassifier(), 2, bootstrap=False)
    model.fit(X, IS_RARE, np.arange(400) >= 4, **labels)
    for rows in pickle.loads(pickle.dumps(model)).estimators_samples_:
        np.testing.assert_array_equal(np.sort(rows), np.arange(4, 400))


def test_weights_without_replacement_need_a_member_that_takes_them():
    model = fb.BaggingClassifier(KNeighborsClassifier(), bootstrap=False)
    with pytest.raises(ValueError, match=r"KNeighborsClassifier does not take.*bootstrap=True"):
        model.fit(X, IS_RARE, BALANCED_WEIGHTS)


@pytest.mark.parametrize("oob_score", ["balanced_accuracy", metrics.balanced_accuracy_score])
def test_oob_score_is_nan_if_a_class_is_never_out_of_bag(oob_score):
    model = fb.BaggingClassifier(n_estimators=30, oob_score=oob_score, random_state=0)
    with pytest.warns(UserWarning, match=r"NaN because .* classes \[True\]"):
        model.fit(X, IS_RARE, BALANCED_WEIGHTS)
    assert np.isnan(model.oob_scores_).all()


@pytest.mark.parametrize("bagging_type", [fb.BaggingClassifier, fb.BaggingRegressor])
def test_oob_score_is_nan_if_the_heavy_rows_are_never_out_of_bag(bagging_type):
    model = bagging_type(n_estimators=30, oob_score=True, random_state=0)
    with pytest.warns(UserWarning, match="NaN because they hold 50% of sample_weight in 2%"):
        model.fit(X, IS_RARE.astype(int), BALANCED_WEIGHTS)
    assert np.isnan(model.oob_score_)


def test_oob_accuracy_is_defined_without_a_class_of_one_row():
    y = np.where(np.arange(400) == 0, 2, VALUES > 0)
    model = fb.BaggingClassifier(n_estimators=30, oob_score=True, random_state=0)
    with pytest.warns(UserWarning, match="leaves them out"):
        model.fit(X, y, strata="y")
    assert model.oob_score_ > 0.6


@pytest.mark.parametrize("bagging_type", [fb.BaggingClassifier, fb.BaggingRegressor])
@pytest.mark.parametrize("max_features", [1.0, 2])
def test_too_many_members_raise_memory_error(bagging_type, max_features):
    with pytest.raises(MemoryError, match="n_estimators=1000000000000"):
        bagging_type(n_estimators=10**12, max_features=max_features).fit(X, IS_RARE)
