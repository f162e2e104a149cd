"""Every result type, and each of its methods, works after a pickle round trip."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import fastboot as fb

OPTIONS = {"n_resamples": 199, "random_state": 0}
RNG = np.random.default_rng(0)
X = RNG.normal([5, 6, 7], size=(60, 3))
Y = X[:, 0] + RNG.normal(size=60)
ARMS = np.arange(60) % 3
LABELS = (Y > 5).astype(int)
FRAME = pd.DataFrame({"x": X[:, 0], "y": Y})

CALLS = {
    "callable": lambda: fb.bootstrap(X, lambda rows: rows.mean(axis=0), **OPTIONS),
    "segments": lambda: fb.bootstrap(Y, ["mean", "median"], by=ARMS, **OPTIONS),
    "scan": lambda: fb.bootstrap(pl.from_pandas(FRAME).lazy(), **OPTIONS),
    "columns": lambda: fb.compare(X, pairs=True, **OPTIONS),
    "ratio": lambda: fb.compare(Y, between=ARMS, effect="ratio", pairs=True, **OPTIONS),
    "relative": lambda: fb.compare(LABELS, between=ARMS, effect="relative", **OPTIONS),
    "standardized": lambda: fb.compare_samples(Y, X[:, 1], effect="standardized", **OPTIONS),
    "predictions": lambda: fb.compare_predictions(
        Y, {"a": X[:, 0], "b": X[:, 1]}, metrics="r2", **OPTIONS
    ),
    "regression": lambda: fb.regress("y ~ x", FRAME, **OPTIONS),
    "model": lambda: fb.bootstrap_model(LinearRegression(), X, Y, "coef_", **OPTIONS),
    "models": lambda: fb.compare_models({"a": Ridge(), "b": Ridge(alpha=50)}, X, Y, **OPTIONS),
}


def copy_by_pickle(result):
    """Pickle twice, since a loaded result must be picklable too."""
    return pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(result))))


@pytest.mark.parametrize("name", CALLS)
def test_result_is_equal_after_pickling(name):
    result = CALLS[name]()
    transformed = result.transform(lambda value: 1 - 2 * value)
    for expected in [result, result.test(0.5), transformed, transformed.test(0)[result.names[0]]]:
        actual = copy_by_pickle(expected)
        assert repr(actual) == repr(expected)
        np.testing.assert_array_equal(actual.interval(0.8), expected.interval(0.8))
        np.testing.assert_array_equal(actual.test(1).p_adjusted, expected.test(1).p_adjusted)
        np.testing.assert_array_equal(actual.transform(np.cbrt).low, np.cbrt(expected.low))
    np.testing.assert_array_equal(actual.resamples[:2].counts(), result.resamples[:2].counts())


def test_comparison_keeps_levels_and_ranks_after_pickling():
    expected = CALLS["columns"]()
    actual = copy_by_pickle(expected)
    assert actual.ranks() == expected.ranks()
    assert repr(actual.levels) == repr(expected.levels)


@pytest.mark.parametrize("options", [{"n_resamples": 4}, {"cv": KFold(3)}])
def test_evaluation_of_estimator_with_lambda_refits_after_pickling(options):
    model = make_pipeline(FunctionTransformer(lambda rows: 2 * rows), LinearRegression())
    expected = fb.evaluate(model, X, Y, random_state=0, **options)
    actual = copy_by_pickle(expected)
    assert repr(actual) == repr(expected)
    np.testing.assert_allclose(*(e.estimator(1, X, Y).predict(X) for e in (actual, expected)))
