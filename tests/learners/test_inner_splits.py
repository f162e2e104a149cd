"""Estimators that split their own training rows are fitted on a resample's distinct rows."""

import itertools

import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingRegressor,
)
from sklearn.linear_model import LassoCV, LogisticRegression, Ridge, RidgeCV
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    PredefinedSplit,
    ShuffleSplit,
    TimeSeriesSplit,
    TunedThresholdClassifierCV,
    cross_val_score,
)
from sklearn.multioutput import RegressorChain
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.svm import SVC

import fastboot as fb

RNG = np.random.default_rng(0)
X, LABELS = RNG.normal(size=(120, 3)), RNG.integers(2, size=120)
# The first column identifies the subject, for LeakageDetector.
X_WITH_ROW_IDS = np.column_stack([np.arange(120), X])


def run_bootstrap_model(model, X, y, statistic, **options):
    # A 95% interval from 8 resamples would warn that there are too few.
    options = {"n_resamples": 8, "random_state": 0, "confidence_level": 0.5} | options
    return fb.bootstrap_model(model, X, y, statistic, **options)


def run_evaluate(model, X, y, scoring=None, **options):
    return fb.evaluate(model, X, y, scoring, performance=False, **options)


def make_counter():
    """Return a statistic that accepts any model and is not constant, which would warn."""
    counter = itertools.count()
    return lambda model: next(counter)


class LeakageDetector(RegressorMixin, BaseEstimator):
    """Raises if `predict` receives a subject id, in column 0, that occurred in training."""

    def __init__(self, strict=True):
        self.strict = strict

    def fit(self, X, y):
        self.subjects_ = set(X[:, 0])
        return self

    def predict(self, X):
        if self.subjects_ & set(X[:, 0]):
            raise AssertionError("A subject occurs in both the training and the test rows.")
        return X[:, 1]


def make_search(model, cv, **options):
    return GridSearchCV(model, {}, cv=cv, error_score="raise", **options)


def make_nested_searches(cv):
    """Return estimators that contain a search with `cv` at different depths."""
    return [
        make_search(LeakageDetector(), cv),
        make_pipeline(StandardScaler(), make_search(LeakageDetector(), cv)),
        make_search(make_search(LeakageDetector(), cv), cv),
        TransformedTargetRegressor(make_search(LeakageDetector(), cv)),
    ]


@pytest.mark.parametrize(
    "model",
    [
        *make_nested_searches(2),
        StackingRegressor([("inner", make_search(LeakageDetector(), 2))], Ridge(), cv=2),
        make_search(LeakageDetector(), KFold(3, shuffle=True)),
        make_search(LeakageDetector(), TimeSeriesSplit(2)),
    ],
)
def test_inner_training_and_test_rows_are_disjoint(model):
    assert run_bootstrap_model(model, X_WITH_ROW_IDS, X[:, 0], make_counter()).n_undefined == 0
    fb.BaggingRegressor(model, 3).fit(X_WITH_ROW_IDS, X[:, 0])


@pytest.mark.parametrize("model", make_nested_searches(GroupKFold(2)))
def test_nested_group_splitter_receives_groups(model):
    subjects = np.arange(120) % 30
    features = np.column_stack([subjects, X])
    result = run_bootstrap_model(model, features, X[:, 0], make_counter(), groups=subjects)
    assert result.n_undefined == 0
    assert "ignores the groups" not in repr(result)
    fb.BaggingRegressor(model, 3).fit(features, X[:, 0], groups=subjects)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_replicate_equals_reference_fit_on_sorted_distinct_rows(is_weighted, rng):
    groups = rng.permutation(np.arange(120) % 30).astype(str)
    weights = {"sample_weight": rng.random(120)} if is_weighted else {}
    model = GridSearchCV(Ridge(), {"alpha": [1, 99]}, cv=GroupKFold(3))
    result = run_bootstrap_model(
        model, X, X[:, 0] + LABELS, "best_score_", groups=groups, **weights
    )
    rows = np.unique(result.resamples[5].indices())
    weights = {name: values[rows] for name, values in weights.items()}
    model.fit(X[rows], (X[:, 0] + LABELS)[rows], groups=groups[rows], **weights)
    assert result.replicates[5] == model.best_score_


def test_repr_notes_that_ungrouped_inner_split_ignores_groups():
    result = run_evaluate(LassoCV(alphas=3), X, LABELS, groups=np.arange(120) // 2, n_resamples=2)
    assert "LassoCV splits or samples its own rows" in repr(result)
    assert "ignores the groups" in repr(result)


def test_evaluate_preserves_row_order_of_cv_splits():
    model = LassoCV(alphas=5, cv=2)
    cv = ShuffleSplit(3, random_state=0)
    expected = cross_val_score(model, X, X[:, 0] + LABELS, cv=cv)
    np.testing.assert_allclose(run_evaluate(model, X, X[:, 0] + LABELS, cv=cv).replicates, expected)


@pytest.mark.parametrize(
    "design",
    [
        {},
        {"scheme": fb.Poisson()},
        {"scheme": fb.Multinomial(0.5)},
        {"scheme": fb.Subsample(0.4)},
        {"scheme": fb.Blocks(3)},
        {"groups": np.arange(300) // 3},
        {"strata": np.arange(300) % 3},
    ],
    ids=str,
)
def test_standard_error_from_distinct_rows_matches_ordinary_bootstrap(design, rng):
    features = rng.normal(size=(300, 1))
    y = features[:, 0] + rng.normal(size=300)
    options = {"n_resamples": 400, **design}
    actual = run_bootstrap_model(RidgeCV([1.0]), features, y, "coef_", **options)
    expected = run_bootstrap_model(Ridge(), features, y, "coef_", **options)
    np.testing.assert_allclose(actual.standard_error, expected.standard_error, rtol=0.1)


def test_optimism_from_distinct_rows_matches_ordinary_bootstrap(rng):
    features = rng.normal(size=(200, 10))
    y = features[:, 0] + rng.normal(size=200)

    def compute_optimism(model):
        result = run_evaluate(model, features, y, n_resamples=600, optimism=True, random_state=0)
        return result.apparent - result.optimism_corrected

    assert compute_optimism(RidgeCV([1.0])) == pytest.approx(compute_optimism(Ridge()), rel=0.15)


def test_neighbors_search_on_noise_has_no_inflated_score():
    model = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 5, 15]})
    assert run_bootstrap_model(model, X, LABELS, "best_score_").replicates.mean() < 0.65


def test_calibrated_probabilities_on_noise_are_near_base_rate():
    result = run_evaluate(
        CalibratedClassifierCV(KNeighborsClassifier(1)),
        X,
        LABELS,
        "brier_score",
        n_resamples=8,
        random_state=0,
    )
    assert result.estimate < 0.28


@pytest.mark.parametrize("model", [RidgeCV(np.logspace(-2, 4, 7)), LassoCV(alphas=10, tol=0.01)])
def test_cross_validated_penalty_on_noise_prevents_overfitting(model, rng):
    noise, y = rng.normal(size=(80, 60)), rng.normal(size=80)
    assert np.median(run_evaluate(model, noise, y, n_resamples=9, random_state=0).replicates) > -0.5


@pytest.mark.parametrize(
    "model",
    [
        HistGradientBoostingClassifier(early_stopping=True, min_samples_leaf=2),
        GradientBoostingClassifier(n_iter_no_change=10, max_depth=6),
    ],
)
def test_early_stopping_on_noise_stops_early(model, rng):
    noise, labels = rng.normal(size=(600, 3)), rng.integers(2, size=600)

    def get_iteration_count(pipeline):
        return getattr(pipeline[-1], "n_iter_", None) or pipeline[-1].n_estimators_

    result = run_bootstrap_model(
        make_pipeline(StandardScaler(), model), noise, labels, get_iteration_count, n_resamples=5
    )
    assert np.median(result.replicates) < 20


@pytest.mark.parametrize(("row_count", "has_inner_split"), [(600, False), (10_001, True)])
def test_boosting_has_inner_split_only_when_auto_enables_early_stopping(
    row_count, has_inner_split, rng
):
    features = rng.normal(size=(row_count, 1))
    model = HistGradientBoostingClassifier(max_iter=1)
    result = run_evaluate(model, features, features[:, 0] > 0, n_resamples=1)
    assert ("distinct" in repr(result)) == has_inner_split


def test_internal_holdout_estimates_on_noise_are_not_inflated(rng):
    noise, labels = rng.normal(size=(300, 5)), rng.integers(2, size=300)
    forest = run_bootstrap_model(
        RandomForestClassifier(30, oob_score=True), noise, labels, "oob_score_"
    )
    assert forest.replicates.mean() == pytest.approx(0.5, abs=0.06)
    with pytest.warns(FutureWarning, match="probability"):
        scores = run_evaluate(SVC(probability=True), noise, labels, "log_loss", n_resamples=15)
    assert scores.estimate == pytest.approx(0.70, abs=0.015)


def test_target_encoder_does_not_leak_target():
    def get_coefficient(pipeline):
        return pipeline[-1].coef_[0]

    model = make_pipeline(TargetEncoder(), Ridge())
    row_ids = np.arange(120)[:, None]
    assert run_bootstrap_model(model, row_ids, X[:, 0], get_coefficient).replicates.max() < 0.1


def test_rows_with_equal_values_are_not_deduplicated(rng):
    categories = rng.integers(8, size=(1000, 1))
    y = rng.random(1000) < np.linspace(0.2, 0.8, 8)[categories[:, 0]]
    model = make_search(make_pipeline(TargetEncoder(), LogisticRegression()), 2)
    result = run_evaluate(model, categories, y, "roc_auc", n_resamples=8, random_state=0)
    assert result.estimate == pytest.approx(roc_auc_score(y, categories), abs=0.03)


def test_fixed_folds_are_accepted_as_groups_and_rejected_as_indices():
    features = np.column_stack([np.arange(120) // 30, X])
    model = make_search(LeakageDetector(), LeaveOneGroupOut())
    params = {"groups": features[:, 0]}
    with pytest.warns(UserWarning, match="width"):
        result = run_bootstrap_model(model, features, X[:, 0], "n_splits_", params=params)
    assert set(result.replicates) == {4}
    for cv in (PredefinedSplit(features[:, 0]), list(KFold(2).split(X))):
        with pytest.raises(ValueError, match="LeaveOneGroupOut"):
            run_bootstrap_model(make_search(LeakageDetector(), cv), features, X[:, 0], "n_splits_")


def test_inner_split_is_detected_in_search_candidates(rng):
    nested = GridSearchCV(
        make_pipeline(Ridge()),
        {"ridge": [make_search(LeakageDetector(), 2)]},
        cv=2,
        error_score="raise",
    )
    assert run_bootstrap_model(nested, X_WITH_ROW_IDS, X[:, 0], make_counter()).n_undefined == 0
    boosting = GridSearchCV(
        HistGradientBoostingClassifier(min_samples_leaf=2), {"early_stopping": [True]}, cv=2
    )
    noise, labels = rng.normal(size=(600, 3)), rng.integers(2, size=600)
    result = run_bootstrap_model(
        boosting, noise, labels, lambda fit: fit.best_estimator_.n_iter_, n_resamples=3
    )
    assert np.median(result.replicates) < 25


def test_chain_cv_none_and_fractional_cv_are_supported():
    targets = np.column_stack([X[:, 0] + LABELS] * 2)
    chain = run_bootstrap_model(
        RegressorChain(Ridge(1e-6)), X, targets, lambda fit: fit.estimators_[1].coef_[-1]
    )
    np.testing.assert_allclose(chain.replicates, 1, atol=1e-3)
    tuned = TunedThresholdClassifierCV(KNeighborsClassifier(), cv=0.3)
    assert run_bootstrap_model(tuned, X, LABELS, "best_threshold_").n_undefined == 0


def test_groups_with_sample_weight_require_metadata_routing():
    model = CalibratedClassifierCV(LogisticRegression(), cv=GroupKFold(3))
    with pytest.raises(ValueError, match="enable_metadata_routing=True"):
        run_evaluate(model, X, LABELS, groups=np.arange(120) // 2, sample_weight=np.ones(120))


def test_rescaled_interval_stays_within_probability_range():
    model = CalibratedClassifierCV(KNeighborsClassifier(3), cv=2, method="isotonic")
    result = fb.bootstrap_model(
        model,
        X,
        X[:, 0] > 0,
        lambda fit: fit.predict_proba(X)[:, 1],
        n_resamples=40,
        random_state=0,
    )
    assert (result.low.min(), result.high.max()) == (0, 1)
