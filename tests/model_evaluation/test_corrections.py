"""The .632, .632+ and optimism corrections of `evaluate`."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    Ridge,
)
from sklearn.model_selection import (
    GridSearchCV,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

import fastboot as fb
from tests.model_evaluation.shared_inputs import LABELS, VALUES, X, run_evaluation


def test_optimism_of_logistic_regression_matches_rms():
    features, y = load_breast_cancer(return_X_y=True)
    features = StandardScaler().fit_transform(features[:150, [1, 4, 8, 9, 11, 14]])
    scoring = ["roc_auc", "brier_score", "calibration_slope"]
    result = run_evaluation(
        LogisticRegression(alpha=0), features, y[:150], scoring, optimism=True, n_resamples=3000
    )
    assert result.compiled
    np.testing.assert_allclose(result.apparent, [0.9281, 0.1075, 1], rtol=1e-3)
    np.testing.assert_allclose(result.optimism_corrected, [0.912, 0.124, 0.855], rtol=0.012)


def test_optimism_of_linear_regression_matches_rms():
    features, y = load_diabetes(return_X_y=True)
    scoring = ["r2", "mean_squared_error"]
    result = run_evaluation(
        LinearRegression(), features, y, scoring, optimism=True, n_resamples=3000
    )
    assert result.compiled
    np.testing.assert_allclose(result.apparent, [0.5177, 2859.7], rtol=1e-4)
    np.testing.assert_allclose(result.optimism_corrected, [0.496, 3000], rtol=0.006)


def test_point632_plus_matches_ipred():
    data, y = load_wine(return_X_y=True)
    result = run_evaluation(
        LinearDiscriminantAnalysis(), data[:, 1:3], y, n_resamples=200, performance=False
    )
    # R divides the pooled covariance by n - 3 and not by n, which moves one row.
    assert 1 - result.apparent == pytest.approx(0.3989, abs=1.01 / 178)
    assert (1 - result.estimate, 1 - result.point632_plus) == pytest.approx(
        (0.416, 0.411), abs=0.006
    )


@pytest.mark.parametrize(
    ("name", "loss"),
    [
        ("mean_squared_error", lambda y, p: (y - p) ** 2),
        ("mean_absolute_error", lambda y, p: abs(y - p)),
        ("neg_mean_absolute_error", lambda y, p: abs(y - p)),
        ("brier_score", lambda y, p: (y - p) ** 2),
        ("log_loss", lambda y, p: -np.log(np.where(y, p, 1 - p))),
        ("accuracy", lambda y, p: 1.0 * (y != (p > 0.5))),
    ],
)
def test_point632_matches_the_formulas_of_efron_and_tibshirani(name, loss):
    is_regression = name.endswith("error")
    model, y = (Ridge(), VALUES) if is_regression else (GaussianNB(), LABELS)

    def fit_and_predict(rows):
        model.fit(X[rows], y[rows])
        return model.predict(X) if is_regression else model.predict_proba(X)[:, 1]

    result = run_evaluation(model, X, y, name, n_resamples=30, performance=False)
    out_of_bag_mask = result.resamples.oob()
    predictions = [fit_and_predict(rows) for rows in result.resamples.indices()]
    oob_predictions = np.where(out_of_bag_mask, predictions, np.nan)
    oob_losses = np.where(out_of_bag_mask, loss(y, oob_predictions), np.nan)
    oob_error = np.nanmean(oob_losses, axis=0).mean()
    full_predictions = fit_and_predict(np.arange(90))
    apparent_error = loss(y, full_predictions).mean()
    no_information_error = loss(y[:, None], full_predictions).mean()
    overfitting_rate = (oob_error - apparent_error) / (no_information_error - apparent_error)
    oob_weights = np.array([0.632, 0.632 / (1 - 0.368 * overfitting_rate)])
    expected = (1 - oob_weights) * apparent_error + oob_weights * oob_error
    if name == "accuracy":
        expected = 1 - expected
    elif name.startswith("neg_"):
        expected = -expected
    np.testing.assert_allclose([result.point632, result.point632_plus], expected)
    np.testing.assert_allclose(
        result.oob_prediction.reshape(90, -1)[:, -1], np.nanmean(oob_predictions, axis=0)
    )


def test_point632_plus_stays_in_range_without_signal(rng):
    noise = run_evaluation(
        LinearRegression(), X[:30], rng.normal(size=30), "mean_squared_error", n_resamples=99
    )
    assert noise.apparent < noise.point632 <= noise.point632_plus < 2 * noise.estimate
    constant = run_evaluation(DummyClassifier(), X, LABELS, ["accuracy", "roc_auc"], n_resamples=50)
    np.testing.assert_allclose(constant.point632_plus, 0.5, atol=0.08)


def test_point632_is_nan_for_r2_and_for_subsampling():
    for result in (
        run_evaluation(Ridge(), X, VALUES),
        run_evaluation(GaussianNB(), X, LABELS, scheme=fb.Subsample(0.8)),
    ):
        assert np.isnan(result.point632)
        assert "632" not in repr(result)
        assert "not a confidence interval" in repr(result)
    assert not hasattr(result, "standard_error")


@pytest.mark.parametrize(
    ("model", "y", "scoring"),
    [
        (RandomForestClassifier(30), LABELS, ["roc_auc", "accuracy", "brier_score"]),
        (RandomForestRegressor(30), VALUES, "r2"),
        (GridSearchCV(KNeighborsClassifier(1), {}, cv=2), LABELS, "accuracy"),
    ],
)
def test_optimism_corrected_is_nan_for_a_model_that_memorizes(model, y, scoring):
    with pytest.warns(UserWarning, match="Harrell's correction fails for a model that memorizes"):
        result = run_evaluation(
            model, X[::-1], y, scoring, optimism=True, n_resamples=20, performance=False
        )
    assert np.isnan(result.optimism_corrected).all()
