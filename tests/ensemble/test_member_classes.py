"""Members whose resample lacks a class or a column, and functions as `oob_score`."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR, LinearSVC

import fastboot as fb

CODES = np.repeat(range(4), [1, 20, 20, 20])
LABELS = np.array(list("abcd"))[CODES]
NOISE = np.random.default_rng(0).normal(size=(len(CODES), 2))
X = NOISE + 10 * np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])[CODES]
OUTCOMES = np.where(NOISE[:, 0] + NOISE[::-1, 1] > 0.5, "bad", "good")


@pytest.mark.parametrize("row_count", [41, 61])
@pytest.mark.parametrize(
    "estimator",
    [
        LinearSVC(),
        SVC(),
        SVC(class_weight={"a": 5}),
        VotingClassifier([("svm", LinearSVC())]),
        make_pipeline(StandardScaler(), SVC(class_weight={"a": 5})),
    ],
)
def test_svm_member_that_lacks_a_class_predicts_the_other_labels(estimator, row_count):
    features, labels = X[:row_count], LABELS[:row_count]
    model = fb.BaggingClassifier(estimator, random_state=0).fit(features, labels)
    assert any(0 not in rows for rows in model.estimators_samples_)
    for member in model.estimators_:
        assert (member.predict(features[1:]) == labels[1:]).all()
    if hasattr(model, "decision_function"):
        assert (model.decision_function(features[1:]).argmax(axis=1) == CODES[1:row_count]).all()


def test_absent_class_does_not_change_the_class_weight_of_other_members():
    pipeline = make_pipeline(StandardScaler(), SVC(class_weight={"a": 5}))
    model = fb.BaggingClassifier(pipeline, random_state=0).fit(X, LABELS)
    for member, rows in zip(model.estimators_, model.estimators_samples_, strict=True):
        assert member[-1].class_weight == ({"a": 5} if 0 in rows else {})
    assert pipeline[-1].class_weight == {"a": 5}


def test_member_error_names_the_absent_class():
    model = fb.BaggingClassifier(SVC(), random_state=0)
    with pytest.raises(ValueError, match=r"lacks the classes \['a'\].*strata"):
        model.fit(X[:21], LABELS[:21])
    model.fit(X[:21], LABELS[:21], strata="y")


def test_member_error_names_max_features():
    pipeline = make_pipeline(make_column_transformer(("passthrough", ["u", "v"])), GaussianNB())
    with pytest.raises(ValueError, match="max_features or bootstrap_features gave"):
        fb.BaggingClassifier(pipeline, max_features=1).fit(
            pd.DataFrame(X, columns=["u", "v"]), LABELS
        )


@pytest.mark.parametrize(
    ("metric", "labels", "columns"),
    [
        (metrics.roc_auc_score, OUTCOMES, 1),
        (metrics.roc_auc_score, OUTCOMES == "bad", 1),
        (partial(metrics.average_precision_score, pos_label="bad"), OUTCOMES, 0),
        (metrics.log_loss, np.arange(len(X)) % 3, slice(None)),
    ],
)
def test_oob_function_of_scores_gets_probabilities(metric, labels, columns):
    model = fb.BaggingClassifier(GaussianNB(), 20, oob_score=metric, random_state=0)
    model.fit(NOISE, labels)
    expected = metric(labels, model.oob_decision_function_[:, columns])
    assert model.oob_score_ == pytest.approx(expected)


def test_oob_score_rejects_a_scorer():
    with pytest.raises(TypeError, match=r"oob_score must be .* got the scorer"):
        fb.BaggingClassifier(oob_score=metrics.get_scorer("roc_auc")).fit(NOISE, OUTCOMES)


def test_plot_fit_rejects_a_text_feature():
    frame = pd.DataFrame({"u": X[:, 0], "label": LABELS})
    pipeline = make_pipeline(make_column_transformer(("passthrough", ["u"])), SVR())
    model = fb.BaggingRegressor(pipeline, 2).fit(frame, X[:, 1])
    with pytest.raises(ValueError, match="feature='label' must be a numeric column"):
        model.plot_fit(frame, feature="label")
