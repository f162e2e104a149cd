"""Estimators get the rows of a resample in the order of X."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.model_selection import cross_val_score

import fastboot as fb
from fastboot.splitters import OutOfBagSplit

RNG = np.random.default_rng(0)
ROW_INDICES = np.arange(120.0)[:, None]
QUERIES = pd.DataFrame({"x": RNG.normal(size=120), "qid": np.arange(120) // 6})
RELEVANCE = (QUERIES["x"] > 0).astype(int)
RANKER = xgboost.XGBRanker(n_estimators=2, n_jobs=1)


class RowRecorder(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.rows_ = X[:, 0].astype(int)
        return self

    def predict(self, X):
        return X[:, 0]


class FailingEstimator(BaseEstimator):
    def fit(self, X, y):
        raise AssertionError("fit was called")


@pytest.mark.parametrize(
    ("options", "order"),
    [
        ({}, np.sort),
        ({"groups": np.arange(120) % 20}, np.sort),
        ({"scheme": fb.Blocks(5)}, np.asarray),
    ],
)
def test_training_rows_are_sorted_unless_they_are_blocks(options, order):
    arguments = RowRecorder(), ROW_INDICES, RELEVANCE
    evaluation = fb.evaluate(*arguments, n_resamples=2, performance=False, **options)
    expected = order(evaluation.resamples[1].indices())
    np.testing.assert_array_equal(evaluation.estimator(1, *arguments[1:]).rows_, expected)

    result = fb.bootstrap_model(
        *arguments, lambda model: model.rows_, n_resamples=99, method="percentile", **options
    )
    np.testing.assert_array_equal(result.replicates[1], order(result.resamples[1].indices()))

    ensemble = fb.BaggingRegressor(RowRecorder(), 1, scheme=options.get("scheme"))
    ensemble.fit(ROW_INDICES, RELEVANCE, groups=options.get("groups"))
    expected = order(ensemble.estimators_samples_[0])
    np.testing.assert_array_equal(ensemble.estimators_[0].rows_, expected)


@pytest.mark.parametrize(
    ("options", "order"),
    [
        ({}, np.asarray),
        ({"groups": QUERIES["qid"]}, np.sort),
    ],
)
def test_out_of_bag_split_sorts_rows_only_with_groups(options, order):
    splitter = OutOfBagSplit(1, random_state=0, **options)
    train, _ = next(splitter.split(QUERIES))
    np.testing.assert_array_equal(train, order(splitter.resamples(QUERIES)[0].indices()))


def test_evaluate_and_out_of_bag_split_fit_a_ranker():
    groups = QUERIES["qid"]
    result = fb.evaluate(
        RANKER, QUERIES, RELEVANCE, groups=groups, n_resamples=3, random_state=0, performance=False
    )
    splitter = OutOfBagSplit(3, random_state=0)
    expected = cross_val_score(RANKER, QUERIES, RELEVANCE, groups=groups, cv=splitter)
    np.testing.assert_allclose(result.replicates, expected)
    assert result.estimate > 0.95


def test_bagging_fits_a_ranker():
    model = fb.BaggingRegressor(RANKER, 2, random_state=0)
    scores = model.fit(QUERIES, RELEVANCE, groups=QUERIES["qid"]).predict(QUERIES)
    assert np.corrcoef(scores, RELEVANCE)[0, 1] > 0.9


@pytest.mark.parametrize("call", [fb.evaluate, fb.bootstrap_model])
def test_query_sizes_in_params_are_rejected(call):
    with pytest.raises(ValueError, match="'group' holds the sizes of 20 queries"):
        call(lightgbm.LGBMRanker(), QUERIES, RELEVANCE, lambda *_: 0, params={"group": [6] * 20})


@pytest.mark.parametrize(
    "call",
    [
        lambda model, *data: fb.evaluate(model, *data, n_resamples=10**12),
        lambda model, *data: fb.evaluate(model, *data, cv=OutOfBagSplit(10**12)),
        lambda model, *data: fb.compare_models({"a": model, "b": model}, *data, n_resamples=10**12),
        lambda model, *data: fb.bootstrap_model(model, *data, "coef_", n_resamples=10**12),
    ],
)
def test_too_many_resamples_raise_memory_error_before_any_fit(call):
    with pytest.raises(MemoryError, match="resamples"):
        call(FailingEstimator(), ROW_INDICES, RELEVANCE)
