"""Real estimators score out of bag as they do on subsamples, and their inputs are not modified."""

import pickle

import numpy as np
import pytest
import sklearn
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import cross_val_score
from threadpoolctl import threadpool_limits

import fastboot as fb
from benchmarks.estimator_suite import ESTIMATOR_SUITE, make_data

QUICK_CASES = ["search over a target encoder", "in-place MinMaxScaler", "stacking"]
# Each resample is compared with the subsample that has the same test rows. That removes the
# variance between test sets, so that the first count is usually enough for the tolerance. An
# estimator's own randomness averages out at the second count, and a bias does not.
RESAMPLE_COUNTS = (8, 40)
TOLERANCE = 0.03

# The forest with `oob_score=True` has so few trees that a row may be in every tree's sample.
allow_missing_oob_scores = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")


@pytest.fixture
def case(name):
    case = ESTIMATOR_SUITE[name]
    with sklearn.config_context(enable_metadata_routing=case.needs_routing), threadpool_limits(1):
        yield case


@pytest.fixture
def model(case):
    try:
        return case.make_estimator()
    except ModuleNotFoundError as error:
        pytest.skip(f"{error.name} is not installed")


def make_fit_params(case, y):
    return {"sample_weight": 1 + np.arange(len(y)) % 2} if case.needs_routing else {}


def generate_parameters():
    for name in ESTIMATOR_SUITE:
        for features in ("continuous", "discrete"):
            for signal in (1, 0):
                is_quick = name in QUICK_CASES and features == "discrete" and signal
                marks = () if is_quick else pytest.mark.slow
                yield pytest.param(name, features, signal, marks=marks)


def score_subsamples(model, X, y, metric, fit_params, resamples):
    """Return scikit-learn's mean out-of-bag score of fits on the distinct rows of `resamples`."""
    scorer = get_scorer(metric)
    scorer = scorer.set_score_request(sample_weight=True) if fit_params else scorer
    splits = [(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in resamples.oob()]
    return cross_val_score(model, X, y, scoring=scorer, cv=splits, params=fit_params).mean()


def measure_score_difference(model, X, y, fit_params, scheme=None):
    """Return fastboot's score minus the subsamples' score."""
    metric = "roc_auc" if is_classifier(model) else "r2"
    options = {"scheme": scheme, "performance": False, "random_state": 0, **fit_params}
    for resample_count in RESAMPLE_COUNTS:
        result = fb.evaluate(model, X, y, metric, n_resamples=resample_count, **options)
        assert result.n_undefined == 0
        expected = score_subsamples(model, X, y, metric, fit_params, result.resamples)
        if abs(result.estimate - expected) < TOLERANCE:
            break
    return result.estimate - expected


@allow_missing_oob_scores
@pytest.mark.parametrize(("name", "features", "signal"), list(generate_parameters()))
def test_out_of_bag_score_matches_subsample_score(case, model, features, signal):
    X, y = make_data(is_classifier(model), features == "discrete", signal)
    fit_params = make_fit_params(case, y)
    difference = measure_score_difference(model, X, y, fit_params)
    if case.duplicate_penalty_reason:
        assert difference < TOLERANCE
        difference = measure_score_difference(model, X, y, fit_params, fb.Subsample(0.632))
    assert abs(difference) < TOLERANCE


@allow_missing_oob_scores
@pytest.mark.parametrize("name", ESTIMATOR_SUITE)
@pytest.mark.slow
def test_seeded_call_is_reproducible_and_does_not_modify_inputs(case, model):
    # The innermost folds of "nested search" need at least 25 rows, its largest `n_neighbors`.
    X, y = make_data(is_classifier(model), is_discrete=False, signal=1, row_count=200)
    pickled_inputs = pickle.dumps((model, X.to_numpy(), y))
    options = {"n_resamples": 2, "random_state": 0, **make_fit_params(case, y)}
    first, second = (fb.evaluate(model, X, y, **options) for _ in range(2))
    np.testing.assert_array_equal(first.oob_prediction, second.oob_prediction)
    assert first.n_undefined == 0
    assert pickle.dumps((model, X.to_numpy(), y)) == pickled_inputs
    assert ("distinct rows" in repr(first)) == case.has_inner_split
