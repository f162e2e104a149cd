"""Each compiled metric against scikit-learn, on the result's own resamples."""

from functools import partial

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn import config_context, metrics
from sklearn.linear_model import LogisticRegression

import fastboot as fb
from fastboot.metrics.registry import METRICS

# At this confidence level, 3 resamples are enough to avoid the warning about their number.
RESAMPLING_OPTIONS = {
    "method": "normal",
    "confidence_level": 0.5,
    "n_resamples": 3,
    "random_state": 0,
}
SCORE_FUNCTIONS = {
    "precision": metrics.precision_score,
    "recall": metrics.recall_score,
    "f1": metrics.f1_score,
}
LABEL_REFERENCES = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "cohen_kappa": metrics.cohen_kappa_score,
    "matthews_corrcoef": lambda y_true, y_pred, **weights: (
        metrics.matthews_corrcoef(y_true, y_pred, **weights)
        if min(len(set(y_true)), len(set(y_pred))) > 1
        else np.nan
    ),
} | {
    f"{name}_{average}": partial(score, average=average, zero_division=0)
    for name, score in SCORE_FUNCTIONS.items()
    for average in ("macro", "micro", "weighted")
}
BINARY_REFERENCES = {
    name: partial(score, zero_division=np.nan) for name, score in SCORE_FUNCTIONS.items()
} | {"specificity": partial(metrics.recall_score, pos_label=0, zero_division=np.nan)}
REGRESSION_REFERENCES = {
    name: getattr(metrics, name) for name in METRICS if name.endswith("error") and "neg" not in name
} | {
    "r2": lambda y_true, y_pred, **weights: (
        metrics.r2_score(y_true, y_pred, **weights) if np.ptp(y_true) else np.nan
    ),
    "neg_mean_absolute_error": lambda y_true, y_pred, **weights: (
        -metrics.mean_absolute_error(y_true, y_pred, **weights)
    ),
}


def fit_calibration_slope(y_true, probability, sample_weight):
    if probability[y_true == 0].max(initial=0) <= probability[y_true == 1].min(initial=1):
        return np.nan
    if probability[y_true == 1].max(initial=0) <= probability[y_true == 0].min(initial=1):
        return np.nan
    model = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-14)
    return model.fit(logit(probability)[:, None], y_true, sample_weight).coef_[0, 0]


def fit_calibration_intercept(y_true, probability, sample_weight):
    def compute_mean_residual(shift):
        return np.average(y_true - expit(shift + logit(probability)), weights=sample_weight)

    return brentq(compute_mean_residual, -30, 30) if np.ptp(y_true) else np.nan


def make_probability_references(class_count):
    def compute_auc(y_true, scores, **weights):
        if len(set(y_true)) < class_count:
            return np.nan
        return metrics.roc_auc_score(y_true, scores, multi_class="ovr", **weights)

    references = {
        "log_loss": partial(metrics.log_loss, labels=range(class_count)),
        "brier_score": partial(metrics.brier_score_loss, labels=range(class_count)),
        "roc_auc_ovr": compute_auc,
    }
    binary_references = {
        "roc_auc": compute_auc,
        "average_precision": lambda y_true, y_score, **weights: (
            metrics.average_precision_score(y_true, y_score, **weights) if y_true.any() else np.nan
        ),
        "calibration_slope": fit_calibration_slope,
        "calibration_intercept": fit_calibration_intercept,
    }
    return references | (binary_references if class_count == 2 else {})


def assert_metrics_equal_references(references, y_true, predictions, keyword, weights, **design):
    """Compare the estimate and each replicate with `references`, a dict of functions by metric.

    `predictions` is passed as the argument `keyword`, which is "y_pred" or "y_score".
    """
    options = {keyword: predictions, "metrics": list(references), "sample_weight": weights}
    result = fb.score_predictions(y_true, **RESAMPLING_OPTIONS, **options, **design)
    actual = np.vstack([result.estimate, result.replicates])
    row_sets = [np.arange(len(y_true)), *result.resamples.indices()]
    for values, rows in zip(actual, row_sets, strict=True):
        rows = rows if weights is None else rows[weights[rows] > 0]
        row_weights = None if weights is None else weights[rows]
        for value, (name, reference) in zip(values, references.items(), strict=True):
            # scikit-learn's validation takes longer than most of its metrics.
            with config_context(assume_finite=True, skip_parameter_validation=True):
                expected = reference(y_true[rows], predictions[rows], sample_weight=row_weights)
            np.testing.assert_allclose(value, expected, 1e-9, 1e-9, err_msg=name)


# The small samples have resamples that lack a class or whose metrics are all equal.
@pytest.mark.filterwarnings("ignore:y_pred contains classes not in y_true")
@pytest.mark.filterwarnings("ignore:Undefined replicates", "ignore:The interval has no width")
@pytest.mark.parametrize("seed", range(24))
def test_metrics_equal_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    n, class_count = [14, 70, 2500][seed % 3], [2, 2, 3, 7][seed % 4]
    y_true = rng.choice(class_count, n, p=rng.dirichlet(np.ones(class_count)))
    y_true[:class_count] = range(class_count)
    y_pred = np.where(rng.random(n) < 0.6, y_true, rng.integers(class_count, size=n))
    scores = (
        rng.integers(1, 4 if seed % 5 else 999, (n, class_count))
        + 1.0 * np.eye(class_count)[y_true]
    )
    scores /= scores.sum(axis=1, keepdims=True)
    weights = (
        rng.choice([0, 0.5, 1.25, 3], n, p=[0.1, 0.3, 0.3, 0.3]) if rng.random() < 0.5 else None
    )
    design = [{}, {}, {"groups": np.arange(n) // 3}, {"strata": np.arange(n) % 2}][rng.integers(4)]
    assert_metrics_equal_references(
        LABEL_REFERENCES | (BINARY_REFERENCES if class_count == 2 else {}),
        y_true,
        y_pred,
        "y_pred",
        weights,
        **design,
    )
    scores = scores[:, 1] if class_count == 2 else scores
    assert_metrics_equal_references(
        make_probability_references(class_count), y_true, scores, "y_score", weights, **design
    )
    assert_metrics_equal_references(
        REGRESSION_REFERENCES,
        y_true * 1.5,
        y_pred + rng.normal(size=n).round(seed % 2),
        "y_pred",
        weights,
        **design,
    )


def test_references_cover_the_metric_registry():
    covered = {
        *LABEL_REFERENCES,
        *BINARY_REFERENCES,
        *REGRESSION_REFERENCES,
        *make_probability_references(2),
    }
    suffixes_tested_elsewhere = ("pv", "_ratio", "_per_class", "_samples")
    covered |= {name for name in METRICS if name.endswith(suffixes_tested_elsewhere)}
    assert {name.removeprefix("neg_") for name in METRICS} - covered == {"sensitivity"}
    assert METRICS["sensitivity"] is METRICS["recall"]


@pytest.mark.filterwarnings("ignore:y_pred contains classes not in y_true")  # From scikit-learn.
def test_label_metrics_equal_scikit_learn_for_thousands_of_classes():
    rng = np.random.default_rng(0)
    y_true = rng.integers(2100, size=5000)
    assert_metrics_equal_references(
        LABEL_REFERENCES,
        y_true,
        np.where(rng.random(5000) < 0.7, y_true, y_true[::-1]),
        "y_pred",
        None,
    )


@pytest.mark.parametrize("name", ["roc_auc", "f1", "f1_macro", "r2", "neg_log_loss"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_acceleration_equals_that_of_deleting_each_row(name, is_weighted):
    rng = np.random.default_rng(0)
    y_true = rng.integers(2, size=30)
    scores, weights = (
        (rng.integers(1, 6, 30) + 2 * y_true) / 9,
        rng.random(30) if is_weighted else None,
    )

    def score_rows(rows, **options):
        row_weights = None if weights is None else weights[rows]
        inputs = {"y_score": scores[rows], "metrics": name, "sample_weight": row_weights}
        return fb.score_predictions(
            y_true[rows], scores[rows] > 0.5, n_resamples=99, **inputs, **options
        )

    jackknife = np.array(
        [score_rows(np.arange(30) != i, method="basic").estimate for i in range(30)]
    )
    influence = jackknife.mean() - jackknife
    expected = (influence**3).sum() / (6 * (influence**2).sum() ** 1.5)
    assert score_rows(slice(None), method="bca")._intervals.parts[0].inputs[
        0
    ].item() == pytest.approx(expected)
