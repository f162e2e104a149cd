"""Tests that every compiled replicate matches `compiled=False` on ill-conditioned data."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import fastboot as fb


def insert_sentinel(X, rng):
    X[rng.integers(len(X), size=rng.integers(1, 3)), : rng.integers(1, 3)] = 999999


def insert_rare_dummy(X, rng):
    X[:, -1] = np.arange(len(X)) < rng.integers(1, 6)


def insert_common_dummy(X, rng):
    X[:, -1] = np.arange(len(X)) >= rng.integers(1, 6)


def insert_rare_baseline(X, rng):
    level = np.where(np.arange(len(X)) < 4, 0, rng.integers(1, 3, len(X)))
    X[:, -2:] = level[:, None] == [1, 2]


def make_columns_nearly_equal(X, rng):
    different_row_count = rng.integers(4)
    X[different_row_count:, 1] = X[different_row_count:, 0]


def make_column_constant(X, rng):
    X[:, 2] = rng.choice([0, 0.1, 7])


def rescale_all_columns(X, rng):
    X *= 10.0 ** rng.integers(-6, 7, X.shape[1])


def rescale_first_column(X, rng):
    X[:, 0] *= 10.0 ** rng.integers(-6, 7)


def skip_perturbation(X, rng):
    pass


PERTURBATIONS = [
    insert_sentinel, insert_rare_dummy, insert_common_dummy, insert_rare_baseline,
    make_columns_nearly_equal, make_column_constant, rescale_all_columns, rescale_first_column,
    skip_perturbation,
]  # fmt: skip
# Depending on the data, a linear model may correctly fall back to scikit-learn.
AUTO_OPTIONS = {"compiled": "auto", "expect_compiled": None, "n_resamples": 16}


def make_hostile_data(seed, class_count):
    rng = np.random.default_rng(seed)
    n, has_rare_events = [(120, False), (400, False), (3000, True)][seed // len(PERTURBATIONS) % 3]
    X = rng.normal(size=(n, 4))
    signal = X[:, :2] @ rng.normal(size=2)
    PERTURBATIONS[seed % len(PERTURBATIONS)](X, rng)
    if class_count is None:
        return X, signal + rng.normal(size=n)
    y = rng.random(n) < expit(signal - 5.5 * has_rare_events)
    return X, y * rng.integers(1, class_count, n)


def assert_within_standard_errors(actual, expected, tolerance):
    np.testing.assert_array_equal(np.isnan(actual.replicates), np.isnan(expected.replicates))
    differences = np.nan_to_num(np.abs(actual.replicates - expected.replicates))
    assert (differences <= tolerance * np.nan_to_num(expected.standard_error) + 1e-300).all()


@pytest.mark.parametrize("is_scaled", [False, True])
@pytest.mark.parametrize("model", [LinearRegression(), Ridge()], ids=repr)
@pytest.mark.parametrize("seed", range(18))
@pytest.mark.filterwarnings("ignore:Undefined replicates")
@pytest.mark.filterwarnings("ignore:.*tails")
def test_least_squares_matches_sklearn_on_hostile_data(
    seed, model, is_scaled, run_compiled_and_reference
):
    model = make_pipeline(StandardScaler(), model) if is_scaled else model
    actual, expected = run_compiled_and_reference(
        fb.bootstrap_model,
        model,
        *make_hostile_data(seed, None),
        statistic=["coef_", "intercept_"],
        **AUTO_OPTIONS,
    )
    assert_within_standard_errors(actual, expected, 1e-4)


@pytest.mark.parametrize("is_scaled", [False, True])
@pytest.mark.parametrize("alpha", [1.0, 0.0])
@pytest.mark.parametrize("seed", range(27))
@pytest.mark.filterwarnings("ignore:Undefined replicates")
@pytest.mark.filterwarnings("ignore:.*tails")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_logistic_regression_matches_sklearn_on_hostile_data(
    seed, alpha, is_scaled, run_compiled_and_reference
):
    model = LogisticRegression(alpha=alpha)
    model = make_pipeline(StandardScaler(), model) if is_scaled else model
    actual, expected = run_compiled_and_reference(
        fb.bootstrap_model,
        model,
        *make_hostile_data(seed, 3 if seed % 4 == 3 else 2),
        statistic="coef_",
        **AUTO_OPTIONS,
    )
    assert_within_standard_errors(actual, expected, 0.5)  # Mostly scikit-learn's stopping error.


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), RandomForestClassifier(2)], ids=repr)
@pytest.mark.parametrize("seed", range(9))
@pytest.mark.filterwarnings("ignore:Undefined replicates")
@pytest.mark.filterwarnings("ignore:.*tails")
@pytest.mark.filterwarnings("ignore:The interval has no width")  # For a constant column.
def test_trees_match_sklearn_on_hostile_data(seed, model, run_compiled_and_reference):
    actual, expected = run_compiled_and_reference(
        fb.bootstrap_model,
        model,
        *make_hostile_data(seed, 3),
        statistic="feature_importances_",
        compiled="auto",
    )
    np.testing.assert_allclose(actual.replicates, expected.replicates, atol=1e-12)


@pytest.mark.parametrize(
    "perturbation",
    [
        insert_sentinel,
        insert_rare_dummy,
        make_column_constant,
        rescale_all_columns,
        skip_perturbation,
    ],
)
def test_scaled_logistic_regression_stays_compiled(perturbation):
    X, y = make_hostile_data(len(PERTURBATIONS) + PERTURBATIONS.index(perturbation), 2)
    model = make_pipeline(StandardScaler(), LogisticRegression())
    assert fb.evaluate(model, X, y, n_resamples=2).compiled
