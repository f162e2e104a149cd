from typing import TYPE_CHECKING

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer

import fastboot as fb
from fastboot.compat.scipy import bootstrap as scipy_bootstrap

if TYPE_CHECKING:
    from numpy.typing import NDArray

VALUES = np.random.default_rng(0).normal(size=30)
OPTIONS = {"n_resamples": 200, "random_state": 0}


def compute_mean(values: NDArray, axis: int = -1) -> NDArray:
    return values.mean(axis=axis)


def compute_error(y_true: NDArray, y_pred: NDArray) -> float:
    return np.abs(y_true - y_pred).mean()


def score_model(model: Ridge, X: NDArray, y: NDArray) -> float:
    return compute_error(y, model.predict(X))


def test_bootstrap_accepts_statistic_with_type_checking_only_annotations():
    assert fb.bootstrap(VALUES, compute_mean, **OPTIONS).estimate == pytest.approx(VALUES.mean())
    interval = scipy_bootstrap((VALUES,), compute_mean, rng=0).confidence_interval
    assert interval.low < VALUES.mean() < interval.high


def test_score_predictions_accepts_metric_with_type_checking_only_annotations():
    result = fb.score_predictions(VALUES, VALUES[::-1], metrics=compute_error, **OPTIONS)
    assert result.estimate == pytest.approx(compute_error(VALUES, VALUES[::-1]))


@pytest.mark.parametrize("scorer", [score_model, make_scorer(compute_error)])
def test_evaluate_accepts_scorer_with_type_checking_only_annotations(scorer):
    X, y = VALUES[:, None], VALUES**2
    result = fb.evaluate(Ridge(), X, y, scorer, n_resamples=20, random_state=0)
    assert result.apparent == pytest.approx(score_model(Ridge().fit(X, y), X, y))
