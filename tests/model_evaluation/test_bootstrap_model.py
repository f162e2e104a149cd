"""`bootstrap_model`: labels, and coefficients that a resample does not identify."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import fastboot as fb

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(200, 2)), columns=["age", "dose"])
Y = X["dose"] * 2 + RNG.normal(size=200)
OPTIONS = {"n_resamples": 40, "random_state": 0}


@pytest.mark.parametrize("method", ["auto", "bca"])
def test_coefficient_intervals_match_normal_theory(method):
    result = fb.bootstrap_model(LinearRegression(), X, Y, method=method, random_state=0)
    assert result.compiled
    assert result.names == ("age", "dose")
    np.testing.assert_allclose(result.high - result.low, 2 * 1.96 / np.sqrt(200), rtol=0.2)


@pytest.mark.parametrize("model", [Ridge(), Lasso(0.1)])
def test_callable_statistic_receives_each_refitted_model(model):
    result = fb.bootstrap_model(model, X, Y, lambda fitted: fitted.predict(X[:3]), **OPTIONS)
    rows = result.resamples[17].indices()
    np.testing.assert_allclose(
        result.replicates[17], model.fit(X.iloc[rows], Y[rows]).predict(X[:3])
    )


def test_features_are_aligned_by_name_when_a_category_is_absent():
    frame = X.assign(site=["a"] + ["b"] * 99 + ["c"] * 100)
    model = make_pipeline(
        make_column_transformer(
            (OneHotEncoder(), ["site"]), remainder="passthrough", verbose_feature_names_out=False
        ),
        Ridge(),
    )
    with pytest.warns(UserWarning, match="Undefined replicates.*site_a"):
        result = fb.bootstrap_model(model, frame, Y, **OPTIONS)
    np.testing.assert_array_equal(
        np.isnan(result["site_a"].replicates), result.resamples.oob()[:, 0]
    )
    np.testing.assert_allclose(result["dose"].replicates, 2, atol=0.4)


def test_coefficients_are_labeled_by_class():
    result = fb.bootstrap_model(
        LogisticRegression(),
        X,
        np.array(["u", "v", "w"])[np.arange(200) % 3],
        ["coef_", "intercept_"],
        **OPTIONS,
    )
    assert result["coef_"].names[:3] == (("u", "age"), ("u", "dose"), ("v", "age"))
    assert result["intercept_"].names == ("u", "v", "w")
    assert isinstance(
        fb.bootstrap_model(LogisticRegression(), X, Y > 0, "intercept_", **OPTIONS).low, float
    )


def test_y_is_optional_and_invalid_attributes_are_rejected():
    result = fb.bootstrap_model(PCA(2), X, statistic="explained_variance_", **OPTIONS)
    assert result.names == (0, 1)
    np.testing.assert_allclose(result.estimate, PCA(2).fit(X).explained_variance_)
    with pytest.raises(ValueError, match="aligns"):
        fb.bootstrap_model(PCA(), X, statistic="components_")
    with pytest.raises(ValueError, match="Did you mean 'coef_'"):
        fb.bootstrap_model(Ridge(), X, Y, "coef")


@pytest.mark.parametrize("categories", ["auto", [["a", "b", "c"]]])
def test_coefficients_are_undefined_when_the_reference_category_is_absent(categories):
    sites = pd.DataFrame({"site": ["a"] + ["b"] * 99 + ["c"] * 100})
    with pytest.warns(UserWarning, match="category"):
        result = fb.bootstrap_model(
            make_pipeline(
                make_column_transformer(
                    (OneHotEncoder(drop="first", categories=categories), ["site"]),
                    verbose_feature_names_out=False,
                ),
                Ridge(),
            ),
            sites,
            Y,
            **OPTIONS,
        )
    np.testing.assert_array_equal(
        np.isnan(result["site_c"].replicates), result.resamples.oob()[:, 0]
    )


def test_selected_features_are_labeled_after_a_step_without_feature_names():
    model = make_pipeline(FunctionTransformer(np.tanh), SelectKBest(k=1), LogisticRegression())
    with pytest.warns(UserWarning, match="lacks a feature"):
        result = fb.bootstrap_model(model, X.to_numpy(), X.sum(axis=1) > 0, **OPTIONS)
    assert sorted(result.names) == ["x0", "x1"]
    assert result.n_undefined.sum() == OPTIONS["n_resamples"]
    assert np.isnan(result.estimate).tolist() == [False, True]


@pytest.mark.parametrize("compiled", ["auto", False])
@pytest.mark.parametrize(
    "model",
    [LinearRegression(), Ridge(0.01), Lasso(1e-3), make_pipeline(StandardScaler(), Ridge())],
)
def test_coefficient_is_undefined_where_its_feature_is_constant(model, compiled):
    frame = X.assign(rare=1.0 * (np.arange(200) < 2))
    with pytest.warns(UserWarning, match="rare.*constant"):
        result = fb.bootstrap_model(
            model, frame, Y + 10 * frame["rare"], compiled=compiled, **OPTIONS
        )
    is_absent = result.resamples.oob()[:, :2].all(axis=1)
    np.testing.assert_array_equal(np.isnan(result.replicates), np.outer(is_absent, [0, 0, 1]))
    assert result["rare"].low > 0
    assert result.compiled == (compiled == "auto")


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_collinear_coefficients_are_undefined_without_a_penalty(container):
    categories = np.append(
        0, 1 + np.arange(199) % 2
    )  # Without its first row, the dummies sum to 1.
    design_matrix = container(np.column_stack([categories == 1, categories == 2, X["dose"]]))
    with pytest.warns(UserWarning, match="collinear"):
        result = fb.bootstrap_model(
            LinearRegression(), design_matrix, Y, ["coef_", "intercept_"], **OPTIONS
        )
    is_absent = result.resamples.oob()[:, 0]
    np.testing.assert_array_equal(np.isnan(result.replicates), np.outer(is_absent, [1, 1, 0, 1]))


def test_coefficients_are_undefined_where_a_class_is_missing():
    labels = np.append(2, np.arange(199) % 2)
    with pytest.warns(UserWarning, match="class"):
        result = fb.bootstrap_model(LogisticRegression(), X, labels, **OPTIONS)
    np.testing.assert_array_equal(result.n_undefined, [result.resamples.oob()[:, 0].sum()] * 6)
