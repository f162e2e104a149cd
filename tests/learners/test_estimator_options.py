"""Options and estimator state that a compiled fit must either apply or reject."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.callback import FitCallback
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.naive_bayes import BernoulliNB, GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import fastboot as fb

# A 95% interval from 10 resamples would warn that there are too few.
BOOTSTRAP_OPTIONS = {"n_resamples": 10, "random_state": 0, "confidence_level": 0.5}
FALLBACK_OPTIONS = {"compiled": "auto", "expect_compiled": False, "performance": False}


def make_binary_problem(rng):
    X = rng.normal(size=(200, 3))
    return X, X[:, 0] + rng.logistic(size=200) > 0


def test_linear_regression_with_small_tol_keeps_small_singular_values(
    rng, run_compiled_and_reference
):
    x = rng.normal(size=100)
    X, y = np.column_stack([x, x + 1e-8 * rng.normal(size=100)]), x + rng.normal(size=100)
    X[0, 1] += 1
    model = LinearRegression(tol=1e-12)
    actual, expected = run_compiled_and_reference(
        fb.evaluate, model, X, y, n_resamples=10, performance=False
    )
    np.testing.assert_allclose(actual.replicates, expected.replicates, rtol=1e-6)
    predictions = fb.BaggingRegressor(model, 10, random_state=0).fit(X, y).predict(X[:1])
    assert abs(predictions[0]) > 1e4


class FitCounter(FitCallback):
    def __init__(self):
        self.fit_count = 0

    def setup(self, estimator, context):
        self.fit_count += 1


@pytest.mark.parametrize("owner", ["estimator", "pipeline", "transformer", "final_step"])
def test_callbacks_run_in_every_fit(owner, rng):
    pipeline = make_pipeline(StandardScaler(), LogisticRegression(solver="lbfgs"))
    counter = FitCounter()
    callback_owner = {"pipeline": pipeline, "transformer": pipeline[0]}.get(owner, pipeline[1])
    callback_owner.set_callbacks(counter)
    model = pipeline[1] if owner == "estimator" else pipeline
    X, y = make_binary_problem(rng)
    result = fb.evaluate(model, X, y, n_resamples=4, performance=False, random_state=0)
    assert "has callbacks" in repr(result)
    assert counter.fit_count == 5
    assert not fb.BaggingClassifier(model, 2, random_state=0).fit(X, y).compiled_


def test_deprecated_c_compiles_as_reciprocal_of_alpha(rng):
    X, y = make_binary_problem(rng)
    options = BOOTSTRAP_OPTIONS | {"compiled": True}
    with pytest.warns(FutureWarning, match="'C' was deprecated"):
        actual = fb.bootstrap_model(LogisticRegression(C=0.1), X, y, **options)
    expected = fb.bootstrap_model(LogisticRegression(alpha=10), X, y, **options)
    np.testing.assert_allclose(actual.replicates, expected.replicates)


def select_by_variance(frame):
    return list(frame.var().nlargest(3).index)


@pytest.mark.parametrize("is_nested", [False, True])
def test_callable_column_selector_is_called_on_each_resample(is_nested, rng):
    X, y = pd.DataFrame(rng.normal(size=(60, 12))).add_prefix("x"), rng.normal(size=60)
    columns = make_column_transformer(("passthrough", select_by_variance))
    if is_nested:
        columns = make_column_transformer((make_pipeline(columns), list(X)))
    model = make_pipeline(columns, Ridge())
    result = fb.evaluate(model, X, y, n_resamples=4, performance=False, random_state=0)
    rows, held_out = result.resamples[3].indices(), result.resamples[3].oob()
    expected = sklearn.clone(model).fit(X.iloc[rows], y[rows]).score(X[held_out], y[held_out])
    assert result.replicates[3] == pytest.approx(expected)
    members = fb.BaggingRegressor(model, 5, random_state=0).fit(X, y).estimators_
    assert len({tuple(member[0].get_feature_names_out()) for member in members}) > 1


@pytest.mark.parametrize("is_nested", [False, True])
def test_pipeline_transforms_validation_set_in_params(is_nested, rng, run_compiled_and_reference):
    X = rng.normal(100, 10, size=(300, 2))
    y = X[:, 0] + rng.normal(size=300)
    final_step = HistGradientBoostingRegressor(max_iter=8, early_stopping=True, n_iter_no_change=2)
    prefix = "histgradientboostingregressor__"
    if is_nested:
        final_step = make_pipeline(final_step)
        prefix = f"pipeline__{prefix}"
    params = {f"{prefix}X_val": X[200:], f"{prefix}y_val": y[200:]}
    model = make_pipeline(StandardScaler(), final_step)
    actual, expected = run_compiled_and_reference(
        fb.evaluate, model, X[:200], y[:200], params=params, n_resamples=2, **FALLBACK_OPTIONS
    )
    np.testing.assert_array_equal(actual.replicates, expected.replicates)


def test_routed_weights_skip_final_step_that_declines_them(rng, run_compiled_and_reference):
    X, y = make_binary_problem(rng)
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=True)
        model = make_pipeline(scaler, GaussianNB().set_fit_request(sample_weight=False))
        options = {"scoring": "brier_score", "sample_weight": 1 + 9.0 * y, "n_resamples": 3}
        actual, expected = run_compiled_and_reference(
            fb.evaluate, model, X, y, **options, **FALLBACK_OPTIONS
        )
    np.testing.assert_allclose(actual.replicates, expected.replicates)


@pytest.mark.parametrize("is_scaled", [False, True])
def test_liblinear_coefficient_of_constant_feature_is_undefined(
    is_scaled, rng, run_compiled_and_reference
):
    X, y = make_binary_problem(rng)
    X[:, 2] = 1 + (np.arange(200) == 0)
    model = LogisticRegression(solver="liblinear", tol=1e-7)
    model = make_pipeline(StandardScaler(with_mean=False), model) if is_scaled else model
    with (
        pytest.warns(FutureWarning, match="liblinear"),
        pytest.warns(UserWarning, match="(?i)undefined"),
    ):
        actual, expected = run_compiled_and_reference(
            fb.bootstrap_model,
            model,
            X,
            y,
            statistic=["coef_", "intercept_"],
            compiled="auto",
            **BOOTSTRAP_OPTIONS,
        )
    np.testing.assert_array_equal(np.isnan(actual.replicates[:, 2]), actual.resamples.oob()[:, 0])
    np.testing.assert_allclose(actual.replicates, expected.replicates, atol=0.01)


@pytest.mark.parametrize(
    "final_step",
    [LogisticRegression(), DecisionTreeClassifier(max_depth=2), BernoulliNB()],
    ids=repr,
)
def test_very_sparse_matrix_is_never_densified(final_step, rng):
    X, y = (np.arange(5000) % 500)[:, None], rng.random(5000) < 0.5
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), final_step)
    options = {"n_resamples": 2, "performance": False, "random_state": 0}
    assert "sparse fit is faster" in repr(fb.evaluate(model, X, y, **options))
    tracemalloc.start()
    try:
        fb.BaggingClassifier(model, 1, random_state=0).fit(X, y)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 5000 * 500 * 8 / 2


@pytest.mark.parametrize(("row_count", "category_count"), [(500, 100), (6000, 30)])
def test_small_or_moderately_sparse_matrix_is_compiled(row_count, category_count, rng):
    X, y = (np.arange(row_count) % category_count)[:, None], rng.normal(size=row_count)
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), Ridge())
    assert fb.evaluate(model, X, y, n_resamples=2, performance=False, random_state=0).compiled


def test_unconverged_logistic_fit_is_not_compiled(run_compiled_and_reference):
    X, y = load_breast_cancer(return_X_y=True)
    options = FALLBACK_OPTIONS | {"scoring": "log_loss", "n_resamples": 3}
    with pytest.warns(ConvergenceWarning):
        actual, expected = run_compiled_and_reference(
            fb.evaluate, LogisticRegression(), X[:, :8], y, **options
        )
    np.testing.assert_array_equal(actual.replicates, expected.replicates)


@pytest.mark.parametrize(
    ("is_scaled", "iteration_ratio", "is_compiled"),
    [(True, 1.2, False), (True, 1.8, True), (False, 1.8, False), (False, 3.0, True)],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_max_iter_must_allow_for_slower_resamples(is_scaled, iteration_ratio, is_compiled):
    X, y = load_breast_cancer(return_X_y=True)
    X = StandardScaler().fit_transform(X) if is_scaled else X[:, :3]
    max_iter = int(iteration_ratio * LogisticRegression().fit(X, y).n_iter_[0])
    model = LogisticRegression(max_iter=max_iter)
    options = {"n_resamples": 2, "random_state": 0}
    assert fb.evaluate(model, X, y, performance=False, **options).compiled == is_compiled


def test_l1_logistic_fit_with_large_tol_is_not_compiled(rng):
    model = LogisticRegression(l1_ratio=1, solver="saga", tol=0.01)
    with pytest.raises(ValueError, match=r"tol=0\.01"):
        fb.bootstrap_model(model, *make_binary_problem(rng), compiled=True)


@pytest.mark.parametrize(
    ("row_count", "alpha", "reason"), [(300, 1.0, "too many coefficients"), (1500, 0.0, "too wide")]
)
def test_wide_logistic_fit_that_would_be_slower_is_not_compiled(row_count, alpha, reason, rng):
    X, y = rng.normal(size=(row_count, 300)), rng.random(row_count) < 0.5
    with pytest.raises(ValueError, match=reason):
        fb.evaluate(LogisticRegression(alpha=alpha), X, y, compiled=True)
