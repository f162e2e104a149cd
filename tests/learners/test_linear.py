"""Tests that the compiled linear models agree with scikit-learn's."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_wine, make_classification, make_regression
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import fastboot as fb


def make_scaled_pipeline(model):
    return make_pipeline(StandardScaler(), model)


def list_steps(model):
    return [step for _, step in getattr(model, "steps", [("", model)])]


@pytest.mark.parametrize(
    "model",
    [
        LinearRegression(),
        Ridge(3.0),
        make_scaled_pipeline(Ridge(20.0)),
        make_scaled_pipeline(LinearRegression()),
    ],
    ids=repr,
)
@pytest.mark.parametrize("case", ["plain", "wide", "weighted", "rare dummies", "offset"])
def test_least_squares_matches_sklearn(model, case, run_compiled_and_reference):
    rng = np.random.default_rng(0)
    X, y = make_regression(160, 55 if case == "wide" else 5, noise=30, random_state=0)
    if case == "rare dummies":  # Resamples lose a column's variance, or make two columns equal.
        X = np.column_stack([X, np.arange(160) < 1, np.arange(160) < 40, np.arange(160) < 41])
    if case == "offset":
        X, y = X * [1, 30, 0.05, 1, 1] + 1e4, y + 1e5
    X = pd.DataFrame(X).add_prefix("c")
    weights = {"sample_weight": rng.random(160)} if case == "weighted" else {}
    actual, expected = run_compiled_and_reference(fb.evaluate, model, X, y, **weights)
    np.testing.assert_allclose(actual.replicates, expected.replicates, atol=1e-8)
    fitted = [result.estimator(4, X, y, **weights) for result in (actual, expected)]
    for steps in zip(*map(list_steps, fitted), strict=True):
        assert set(vars(steps[0])) == set(vars(steps[1]))
        for name in ("coef_", "intercept_", "singular_", "rank_", "mean_", "scale_"):
            np.testing.assert_allclose(*(getattr(step, name, 0) for step in steps), 1e-6, 1e-6)
    is_undefined = case == "rare dummies"
    with pytest.warns(UserWarning, match="Undefined replicates") if is_undefined else nullcontext():
        actual, expected = run_compiled_and_reference(
            fb.bootstrap_model,
            model,
            X,
            y,
            n_resamples=40,
            statistic=["coef_", "intercept_"],
            **weights,
        )
    np.testing.assert_allclose(actual.replicates, expected.replicates, 1e-7, 1e-7)


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (LogisticRegression(), make_classification(300, 8, random_state=0)),
        (
            LogisticRegression(alpha=0),
            make_classification(60, 4, n_redundant=0, flip_y=0.1, random_state=1),
        ),
        (
            LogisticRegression(alpha=0),
            make_classification(
                400, 5, n_informative=5, n_redundant=0, n_classes=4, random_state=0
            ),
        ),
        (make_scaled_pipeline(LogisticRegression()), load_breast_cancer(return_X_y=True)),
        (make_scaled_pipeline(LogisticRegression(alpha=10)), load_wine(return_X_y=True)),
    ],
)
def test_logistic_regression_matches_sklearn_within_solver_tolerance(
    model, data, run_compiled_and_reference
):
    X, y = data
    actual, expected = run_compiled_and_reference(
        fb.evaluate, model, X, y, scoring=["accuracy", "brier_score", "roc_auc_ovr"], n_resamples=45
    )
    np.testing.assert_allclose(actual.estimate, expected.estimate, atol=0.002)
    np.testing.assert_allclose(actual.oob_prediction, expected.oob_prediction, atol=0.02)
    oob_rows = actual.resamples[9].oob()
    assert actual.estimator(9, X, y).score(X[oob_rows], y[oob_rows]) == actual.replicates[9, 0]


def test_logistic_coefficients_match_converged_solver(run_compiled_and_reference):
    model, data = (
        make_scaled_pipeline(LogisticRegression(solver="newton-cholesky", tol=1e-10)),
        load_wine(return_X_y=True),
    )
    actual, expected = run_compiled_and_reference(fb.bootstrap_model, model, *data, n_resamples=40)
    np.testing.assert_allclose(actual.replicates, expected.replicates, atol=3e-3)


class CustomTree(DecisionTreeClassifier):
    pass


@pytest.mark.parametrize(
    ("model", "transform", "reason"),
    [
        (CustomTree(), np.asarray, "no compiled CustomTree"),
        (DecisionTreeClassifier(class_weight="balanced"), np.asarray, "class_weight"),
        (DecisionTreeClassifier(), sparse.csr_array, "sparse"),
        (make_pipeline(MaxAbsScaler(), Ridge()), np.asarray, "no compiled MaxAbsScaler"),
        (LinearRegression(), lambda X: X[:, [0, 0]] + [0, 1e-5] * X[:, 1:3], "ill-conditioned"),
        (LogisticRegression(solver="saga"), np.asarray, "converged"),
        (LogisticRegression(), np.asarray, "converged"),
    ],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_unsupported_model_falls_back_and_reports_reason(model, transform, reason):
    X, y = load_breast_cancer(return_X_y=True)
    result = fb.evaluate(model, transform(X), y, n_resamples=2)
    assert (result.compiled, reason in repr(result)) == (False, True)
    with pytest.raises(ValueError, match=reason):
        fb.evaluate(model, transform(X), y, compiled=True)


def test_logistic_regression_converges_on_resamples_without_the_outlier(run_compiled_and_reference):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    y = X[:, 0] + rng.normal(size=300) > 0
    X[0, 0] = 999999
    actual, expected = run_compiled_and_reference(
        fb.evaluate,
        make_scaled_pipeline(LogisticRegression()),
        X,
        y,
        scoring="brier_score",
        n_resamples=24,
    )
    np.testing.assert_allclose(actual.replicates, expected.replicates, atol=1e-3)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.filterwarnings("ignore:.*tails")
def test_logistic_regression_falls_back_when_solver_stops_early_on_rare_events(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(scale=0.1, size=(20_000, 1))
    y = rng.random(20_000) < 0.002 * np.exp(3 * X[:, 0])
    assert not fb.bootstrap_model(LogisticRegression(), X, y, n_resamples=2).compiled
    assert fb.bootstrap_model(LogisticRegression(tol=1e-8), X, y, n_resamples=2).compiled


@pytest.mark.parametrize("is_requested", [False, True])
def test_routed_weights_reach_only_the_steps_that_request_them(is_requested, rng):
    X, y = make_regression(3000, 5, noise=30, random_state=0)
    X[2:, 1] = X[2:, 0]  # scikit-learn fits the resamples without rows 0 and 1, on any thread.
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=is_requested)
        model = make_pipeline(scaler, LinearRegression().set_fit_request(sample_weight=True))
        options = {"sample_weight": rng.lognormal(size=3000), "n_resamples": 60, "random_state": 0}
        actual, expected = (
            fb.evaluate(model, X, y, compiled=c, **options) for c in ("auto", False)
        )
    assert (actual.compiled, actual.n_undefined) == (is_requested, 0)
    np.testing.assert_allclose(actual.replicates, expected.replicates, atol=1e-7)


@pytest.mark.parametrize("is_global", [False, True])
def test_pandas_output_gives_the_last_step_its_feature_names(is_global, run_compiled_and_reference):
    X, y = load_wine(return_X_y=True, as_frame=True)
    model = make_scaled_pipeline(LogisticRegression()).set_output(
        transform=None if is_global else "pandas"
    )
    with sklearn.config_context(transform_output="pandas" if is_global else "default"):
        actual, expected = (
            r.estimator(0, X, y)[-1] for r in run_compiled_and_reference(fb.evaluate, model, X, y)
        )
    assert vars(actual).keys() == vars(expected).keys()
    assert list(actual.feature_names_in_) == list(X)


def make_regression_data(rng, n=200):
    X = rng.normal(size=(n, 6)) * [1, 3, 0.3, 1, 1, 1] + [0, 5, 0, -1, 0, 0]
    return X, 2 + X @ [1, 0.5, 2, 0, 0, 0.05] + rng.normal(size=n)


@pytest.mark.parametrize(
    "model",
    [
        LinearRegression(fit_intercept=False),
        Ridge(5.0, fit_intercept=False),
        make_scaled_pipeline(Ridge(5.0, fit_intercept=False)),
        Lasso(0.1),
        Lasso(0.05, fit_intercept=False),
        Lasso(0.02, positive=True),
        make_scaled_pipeline(Lasso(0.1)),
        ElasticNet(0.1, l1_ratio=0.3),
        Lasso(100),
    ],
    ids=repr,
)
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.filterwarnings("ignore:The interval has no width")
def test_penalized_and_no_intercept_fits_match_sklearn(
    model, is_weighted, rng, run_compiled_and_reference
):
    X, y = make_regression_data(rng)
    options = {"statistic": ["coef_", "intercept_"]}
    options |= {"sample_weight": rng.lognormal(size=len(y))} if is_weighted else {}
    actual, expected = run_compiled_and_reference(
        fb.bootstrap_model, model, X, y, n_resamples=40, **options
    )
    np.testing.assert_allclose(actual.replicates, expected.replicates, atol=1e-6)
    np.testing.assert_array_equal(actual.replicates == 0, expected.replicates == 0)


@pytest.mark.parametrize(
    "model", [LinearRegression(), Ridge(), Lasso(0.1), make_scaled_pipeline(Ridge())], ids=repr
)
def test_float32_fit_matches_sklearn_within_rounding(model, rng, run_compiled_and_reference):
    X, y = make_regression_data(rng)
    actual, expected = run_compiled_and_reference(fb.evaluate, model, X.astype(np.float32), y)
    np.testing.assert_allclose(actual.replicates, expected.replicates, atol=1e-4)


def test_collinear_features_get_minimum_norm_solution(rng, run_compiled_and_reference):
    X, y = make_regression_data(rng)
    X = np.column_stack([X, 100 * X[:, 0] - X[:, 1], np.eye(3)[rng.integers(3, size=len(y))]])
    actual, expected = run_compiled_and_reference(fb.evaluate, LinearRegression(), X, y)
    np.testing.assert_allclose(actual.replicates, expected.replicates, atol=1e-8)
    fits = [result.estimator(3, X, y) for result in (actual, expected)]
    np.testing.assert_allclose(fits[0].coef_, fits[1].coef_, atol=1e-7)
    assert fits[0].rank_ == fits[1].rank_ == 8


@pytest.mark.parametrize(
    "options",
    [
        {"class_weight": "balanced"},
        {"class_weight": {False: 0.4, True: 3}},
        {"fit_intercept": False},
        {"solver": "newton-cd"},
        {"l1_ratio": 1, "alpha": 10},
        {"l1_ratio": 1, "class_weight": "balanced", "fit_intercept": False},
        {"solver": "saga", "l1_ratio": 1, "alpha": 10, "max_iter": 5000},
        {"solver": "saga", "l1_ratio": 0.5, "alpha": 10, "max_iter": 5000},
    ],
    ids=str,
)
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.filterwarnings("ignore:The interval has no width")
def test_logistic_options_reach_the_optimum_of_a_converged_solver(
    options, is_weighted, rng, run_compiled_and_reference
):
    X, y = make_regression_data(rng, 300)
    X, y = X / [1, 5, 1, 1, 1, 1], y + rng.logistic(size=300) > 6
    weights = {"sample_weight": rng.uniform(0.5, 2, len(y))} if is_weighted else {}
    model = LogisticRegression(tol=1e-7, **options)
    actual, expected = run_compiled_and_reference(
        fb.bootstrap_model,
        model,
        X,
        y,
        n_resamples=40,
        statistic=["coef_", "intercept_"],
        **weights,
    )
    np.testing.assert_allclose(actual.replicates, expected.replicates, atol=0.01)
    assert ((actual.replicates == 0) != (expected.replicates == 0)).mean() < 0.01
