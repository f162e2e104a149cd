"""The positive class, mismatched labels, extreme probabilities and survival times."""

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.base import BaseEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

import fastboot as fb
from fastboot.metrics import concordance, sensitivity_at

RNG = np.random.default_rng(0)
RISK = expit(RNG.normal(size=200) * 1.5)
IS_CASE = RNG.random(200) < RISK
LABELS = np.where(IS_CASE, "case", "control")
RISK_MATRIX = np.column_stack([RISK, 1 - RISK])
OPTIONS = {"n_resamples": 999, "random_state": 0}
EVALUATE_OPTIONS = {"n_resamples": 5, "random_state": 0, "performance": False, "compiled": False}
AMBIGUOUS_CALLS = {
    "default": lambda: fb.score_predictions(LABELS, y_score=RISK),
    "brier_score": lambda: fb.score_predictions(LABELS, y_score=RISK, metrics="brier_score"),
    "function": lambda: fb.score_predictions(LABELS, y_score=RISK, metrics=roc_auc_score),
    "threshold": lambda: fb.score_predictions(LABELS, y_score=RISK_MATRIX, threshold=0.3),
    "matrix": lambda: fb.score_predictions(
        LABELS, y_score=RISK_MATRIX, metrics=sensitivity_at(0.9)
    ),
    "labels": lambda: fb.score_predictions(LABELS, LABELS, metrics="positive_likelihood_ratio"),
    "compare": lambda: fb.compare_predictions(LABELS, y_score={"a": RISK, "b": RISK**2}),
    "curve": lambda: fb.curve(LABELS, RISK),
}


@pytest.mark.parametrize("call", AMBIGUOUS_CALLS.values(), ids=AMBIGUOUS_CALLS)
def test_text_labels_require_pos_label(call):
    with pytest.raises(ValueError, match="pos_label"):
        call()


@pytest.mark.parametrize(("scores", "pos_label"), [(RISK, "case"), (RISK_MATRIX, None)])
def test_scores_of_text_labels_equal_scikit_learn(scores, pos_label):
    result = fb.score_predictions(LABELS, y_score=scores, pos_label=pos_label, **OPTIONS)
    assert result["roc_auc"].estimate == pytest.approx(roc_auc_score(IS_CASE, RISK))
    assert result["brier_score"].estimate == pytest.approx(brier_score_loss(IS_CASE, RISK))


@pytest.mark.parametrize(
    ("scoring", "is_named"),
    [("roc_auc", True), ("positive_likelihood_ratio", True), ("accuracy", False)],
)
def test_evaluate_names_the_default_positive_class(scoring, is_named):
    result = fb.evaluate(
        LogisticRegression(), logit(RISK)[:, None], LABELS, scoring, **EVALUATE_OPTIONS
    )
    assert ("The positive class is 'control'" in str(result)) == is_named


def test_disjoint_labels_raise_an_error_that_lists_both_sets():
    y_true, y_pred = ["Yes", "No"] * 10, ["yes", "no"] * 10
    message = r"\['No', 'Yes'\].*\['no', 'yes'\]"
    with pytest.raises(ValueError, match=message):
        fb.score_predictions(y_true, y_pred)
    with pytest.raises(ValueError, match=message):
        fb.compare_predictions(y_true, {"a": y_true, "b": y_pred}, metrics="accuracy")


def test_label_spelling_is_compared_between_y_true_and_y_pred():
    y_true = ["Yes", "No"] * 10
    with pytest.raises(ValueError, match="'Yes' and 'Yes '"):
        fb.score_predictions(y_true, ["Yes ", "No"] * 10)
    with pytest.warns(UserWarning, match="'Yes' and 'yes'"):
        fb.score_predictions(y_true, ["yes", "No"] * 10, metrics="accuracy", **OPTIONS)


def test_accuracy_is_zero_for_a_single_mispredicted_class():
    assert fb.score_predictions(["a"] * 20, ["b"] * 20, metrics="accuracy").estimate == 0


def replace_risks(rows, values):
    risk = RISK.copy()
    risk[rows] = values
    return risk


@pytest.mark.parametrize("metric", ["calibration_slope", "calibration_intercept"])
def test_calibration_rejects_an_outcome_of_probability_zero(metric):
    risk = replace_risks([0, 5, 9], [np.nan, ~IS_CASE[5], ~IS_CASE[9]])
    options = {"metrics": metric, "nan_policy": "omit"}
    with pytest.raises(ValueError, match=r"2 rows \(5, 9\).*no log odds"):
        fb.score_predictions(IS_CASE, y_score=risk, **options)
    with pytest.raises(ValueError, match=r"y_score\['b'\].*2 rows \(5, 9\)"):
        fb.compare_predictions(IS_CASE, y_score={"a": RISK, "b": risk}, **options)


def fit_slope(risk, outcome):
    model = LogisticRegression(alpha=0, tol=1e-10).fit(logit(risk)[:, None], outcome)
    return model.coef_.item()


def test_calibration_excludes_correct_probabilities_of_zero_or_one():
    risk = replace_risks([0, 1], IS_CASE[:2])
    with pytest.warns(UserWarning, match=r"2 rows \(0, 1\).*no log odds"):
        result = fb.score_predictions(IS_CASE, y_score=risk, metrics="calibration_slope", **OPTIONS)
    assert result.estimate == pytest.approx(fit_slope(RISK[2:], IS_CASE[2:]), rel=1e-5)


def test_calibration_does_not_clip_tiny_probabilities():
    risk = replace_risks([IS_CASE.argmax(), IS_CASE.argmin()], [1e-30, 1e-300])
    options = {"metrics": "calibration_slope", "method": "percentile", **OPTIONS}
    result = fb.score_predictions(IS_CASE, y_score=risk, **options)
    assert result.estimate == pytest.approx(fit_slope(risk, IS_CASE), rel=1e-4)


def test_evaluate_gives_no_calibration_slope_for_outcomes_of_probability_zero():
    model = KNeighborsClassifier(3)
    with pytest.warns(UserWarning, match="no log odds"):
        result = fb.evaluate(model, RISK[:, None], IS_CASE, "calibration_slope", **EVALUATE_OPTIONS)
    assert np.isnan(result.replicates).all()


def test_log_loss_names_the_rows_that_it_clips():
    risk = replace_risks([5], ~IS_CASE[5])
    options = {"metrics": "log_loss", "method": "percentile", **OPTIONS}
    with pytest.warns(UserWarning, match="probability of 0 in row 5"):
        result = fb.score_predictions(IS_CASE, y_score=risk, **options)
    assert result.estimate == pytest.approx(log_loss(IS_CASE, risk))


TIMES, EVENTS = RNG.exponential(1 / RISK), RNG.random(200) < 0.7
SURVIVAL = np.array(list(zip(EVENTS, TIMES, strict=True)), [("status", bool), ("days", float)])


def compute_concordance(rows):
    is_pair = EVENTS[rows, None] & (TIMES[rows, None] < TIMES[rows])
    return (RISK[rows, None] > RISK[rows])[is_pair].mean()


class RiskModel(BaseEstimator):
    """Predicts its only feature as a risk, in the manner of scikit-survival."""

    def fit(self, X, y):
        self.n_features_in_ = 1
        return self

    def predict(self, X):
        return X[:, 0]


class TimeModel(RiskModel):
    _predict_risk_score = False

    def predict(self, X):
        return 1 / X[:, 0]


@pytest.mark.parametrize("event", [None, EVENTS], ids=["implied", "given"])
def test_concordance_reads_a_structured_target(event):
    result = fb.score_predictions(SURVIVAL, y_score=RISK, metrics=concordance(event), **OPTIONS)
    assert result.estimate == pytest.approx(compute_concordance(np.arange(200)))


@pytest.mark.parametrize("model", [RiskModel(), TimeModel()], ids=["risk", "time"])
def test_evaluate_orients_the_predictions_of_a_survival_model(model):
    result = fb.evaluate(model, RISK[:, None], SURVIVAL, concordance(), **EVALUATE_OPTIONS)
    out_of_bag = np.flatnonzero(result.resamples.counts()[0] == 0)
    assert result.replicates[0] == pytest.approx(compute_concordance(out_of_bag))


def test_concordance_rejects_negative_times():
    signed_times = np.where(EVENTS, TIMES, -TIMES)
    message = f"not negative.* row {EVENTS.argmin()}"
    with pytest.raises(ValueError, match=message):
        fb.score_predictions(signed_times, y_score=RISK, metrics=concordance(EVENTS))
    with pytest.raises(ValueError, match=message):
        fb.evaluate(
            LinearRegression(), RISK[:, None], signed_times, concordance(EVENTS), **EVALUATE_OPTIONS
        )


def test_concordance_requires_events():
    with pytest.raises(ValueError, match="concordance needs event"):
        fb.score_predictions(TIMES, y_score=RISK, metrics=concordance())


def test_per_class_metric_raises_memory_error_for_too_many_classes(monkeypatch):
    monkeypatch.setattr("fastboot.execution.memory.get_memory_limit", lambda: 2**34)
    labels = np.arange(100_000)
    with pytest.raises(MemoryError, match=r"100,000 classes. Use f1_macro"):
        fb.score_predictions(labels, labels, metrics="f1_per_class")
