"""Pipelines with samplers. imbalanced-learn is optional: its metadata pins scikit-learn."""

import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ShuffleSplit, cross_val_score
from sklearn.preprocessing import StandardScaler

import fastboot as fb

imblearn = pytest.importorskip("imblearn")


@pytest.mark.parametrize("is_sampler_last", [False, True])
def test_oversampled_rows_reach_final_step(is_sampler_last, rng):
    X = rng.normal(size=(11_000, 2))
    y = X[:, 0] + rng.normal(size=11_000) > 2.1
    steps = [imblearn.over_sampling.SMOTE(), StandardScaler()][:: -1 if is_sampler_last else 1]
    model = imblearn.pipeline.make_pipeline(*steps, HistGradientBoostingClassifier(max_iter=10))
    result = fb.evaluate(model, X, y, "recall", n_resamples=2, performance=False, random_state=0)
    assert result.estimate > 0.72


def test_neighbor_based_sampler_receives_distinct_rows(rng):
    X = rng.normal(size=(500, 3))
    y = X[:, 0] + rng.normal(size=500) > 0.8
    model = imblearn.pipeline.make_pipeline(
        imblearn.under_sampling.EditedNearestNeighbours(), LogisticRegression()
    )
    cv = ShuffleSplit(30, train_size=0.632, random_state=0)
    expected = cross_val_score(model, X, y, scoring="recall", cv=cv).mean()
    result = fb.evaluate(model, X, y, "recall", n_resamples=30, performance=False, random_state=0)
    assert result.estimate == pytest.approx(expected, abs=0.03)
