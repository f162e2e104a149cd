"""Threshold, per-class, multilabel and survival metrics and curves, against references."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sklearn_metrics
from sklearn.linear_model import LinearRegression, LogisticRegression

import fastboot as fb
from fastboot.metrics import concordance, partial_auc, sensitivity_at, specificity_at

RNG = np.random.default_rng(5)
ROW_COUNT = 240
RISK = RNG.beta(2, 3, ROW_COUNT).round(1).clip(0.05, 0.95)
IS_POSITIVE = RNG.random(ROW_COUNT) < RISK
WEIGHTS = RNG.integers(1, 4, ROW_COUNT) / 2
# At this confidence level, 3 resamples are enough to avoid the warning about their number.
FEW_RESAMPLES = {"method": "normal", "confidence_level": 0.5, "n_resamples": 3}
DESIGNS = [
    {},
    {"sample_weight": WEIGHTS},
    {"groups": np.arange(ROW_COUNT) // 3, "sample_weight": WEIGHTS},
]


def assert_replicates_equal_reference(result, compute_reference, options, *columns):
    weights = options.get("sample_weight", np.ones(ROW_COUNT))
    for b, rows in enumerate(result.resamples.indices()):
        expected = compute_reference(
            *(column[rows] for column in columns), sample_weight=weights[rows]
        )
        np.testing.assert_allclose(result.replicates[b], expected, atol=1e-12)


def compute_sensitivity_at(y_true, y_score, sample_weight, level):
    false_positive_rates, true_positive_rates, _ = sklearn_metrics.roc_curve(
        y_true, y_score, sample_weight=sample_weight, drop_intermediate=False
    )
    return true_positive_rates[false_positive_rates <= level + 1e-9].max()


@pytest.mark.parametrize("options", DESIGNS)
def test_threshold_metrics_equal_scikit_learn(options):
    def compute_reference(y_true, y_score, sample_weight):
        arguments = {"y_true": y_true, "y_pred": y_score >= 0.4, "sample_weight": sample_weight}
        return [
            sklearn_metrics.precision_score(**arguments),
            sklearn_metrics.precision_score(**arguments, pos_label=False),
            *sklearn_metrics.class_likelihood_ratios(**arguments),
            sklearn_metrics.roc_auc_score(
                y_true, y_score, sample_weight=sample_weight, max_fpr=0.25
            ),
            compute_sensitivity_at(y_true, y_score, sample_weight, 0.2),
            compute_sensitivity_at(~y_true, -y_score, sample_weight, 0.1),
        ]

    metrics = ["ppv", "npv", "positive_likelihood_ratio", "negative_likelihood_ratio"]
    metrics += [partial_auc(0.25), sensitivity_at(0.8), specificity_at(0.9)]
    result = fb.score_predictions(
        IS_POSITIVE,
        y_score=RISK,
        threshold=0.4,
        metrics=metrics,
        **FEW_RESAMPLES,
        **options,
    )
    assert_replicates_equal_reference(result, compute_reference, options, IS_POSITIVE, RISK)


def test_threshold_supports_string_labels_missing_scores_and_several_models():
    y_true = np.where(IS_POSITIVE, "ill", "well")
    incomplete_risk = np.where(np.arange(ROW_COUNT) < 9, np.nan, RISK)
    result = fb.compare_predictions(
        y_true,
        y_score={"complete": RISK, "incomplete": incomplete_risk},
        threshold=0.4,
        pos_label="ill",
        metrics="recall",
        nan_policy="omit",
    )
    assert result.levels["incomplete"].estimate == pytest.approx(
        sklearn_metrics.recall_score(IS_POSITIVE[9:], RISK[9:] >= 0.4)
    )


@pytest.mark.parametrize("options", DESIGNS)
def test_per_class_metrics_equal_scikit_learn(options):
    y_true, scores = RNG.integers(3, size=ROW_COUNT), RNG.dirichlet([1, 1, 1], ROW_COUNT)

    def compute_reference(y_true, scores, sample_weight):
        class_scores = sklearn_metrics.precision_recall_fscore_support(
            y_true, scores.argmax(1), average=None, sample_weight=sample_weight
        )
        return [
            *np.ravel(class_scores[:3]),
            sklearn_metrics.average_precision_score(y_true, scores, sample_weight=sample_weight),
        ]

    metrics = ["precision_per_class", "recall_per_class", "f1_per_class", "average_precision"]
    result = fb.score_predictions(
        y_true,
        scores.argmax(1),
        y_score=scores,
        metrics=metrics,
        **FEW_RESAMPLES,
        **options,
    )
    assert result["f1_per_class"].names == (0, 1, 2)
    assert_replicates_equal_reference(result, compute_reference, options, y_true, scores)


@pytest.mark.parametrize("options", DESIGNS)
def test_multilabel_metrics_equal_scikit_learn(options):
    scores = RNG.random((ROW_COUNT, 4))
    y_true = RNG.random((ROW_COUNT, 4)) < scores
    averages = ["micro", "macro", "weighted", "samples"]

    def compute_reference(y_true, scores, sample_weight):
        f1 = partial(
            sklearn_metrics.f1_score,
            y_true,
            scores >= 0.5,
            sample_weight=sample_weight,
            zero_division=0,
        )
        return [
            *(f1(average=average) for average in averages),
            *f1(average=None),
            sklearn_metrics.accuracy_score(y_true, scores >= 0.5, sample_weight=sample_weight),
            sklearn_metrics.roc_auc_score(y_true, scores, sample_weight=sample_weight),
        ]

    metrics = [*(f"f1_{average}" for average in averages), "f1_per_class", "accuracy", "roc_auc"]
    frame = pd.DataFrame(y_true, columns=list("abcd"))
    result = fb.score_predictions(
        frame,
        y_score=scores,
        threshold=0.5,
        metrics=metrics,
        **FEW_RESAMPLES,
        **options,
    )
    assert_replicates_equal_reference(result, compute_reference, options, y_true, scores)


def compute_concordance(time, event, risk, sample_weight):
    is_longer = (time[:, None] < time) | ((time[:, None] == time) & ~event)
    pairs = event[:, None] * is_longer * np.outer(sample_weight, sample_weight)
    return (pairs * (1 + np.sign(risk[:, None] - risk)) / 2).sum() / pairs.sum()


@pytest.mark.parametrize("options", DESIGNS)
def test_concordance_equals_the_all_pairs_reference(options):
    time = RNG.exponential(3 / RISK).round()
    result = fb.score_predictions(
        time,
        y_score=RISK,
        metrics=concordance(IS_POSITIVE),
        **FEW_RESAMPLES,
        **options,
    )
    assert_replicates_equal_reference(result, compute_concordance, options, time, IS_POSITIVE, RISK)


def test_concordance_aligns_events_with_segments_and_omitted_rows():
    table = pd.DataFrame(
        {
            "time": RNG.exponential(1 / RISK),
            "died": IS_POSITIVE,
            "risk": RISK,
            "site": np.arange(ROW_COUNT) % 2,
        }
    )
    table.loc[:9, "risk"] = np.nan
    result = fb.score_predictions(
        "time",
        y_score="risk",
        metrics=concordance("died"),
        by="site",
        data=table,
        nan_policy="omit",
    )
    rows = table.dropna().query("site == 1")
    assert result[1].estimate == pytest.approx(
        compute_concordance(
            *(rows[name].to_numpy() for name in ("time", "died", "risk")), np.ones(len(rows))
        )
    )


def compute_precision_at(y_true, y_score, sample_weight, level):
    precision, recall, _ = sklearn_metrics.precision_recall_curve(
        y_true, y_score, sample_weight=sample_weight
    )
    return precision[recall >= level - 1e-9][-1]


def compute_net_benefit_at(y_true, y_score, sample_weight, level):
    return np.average(
        (y_score >= level) * np.where(y_true, 1, -level / (1 - level)), weights=sample_weight
    )


@pytest.mark.parametrize("options", DESIGNS)
@pytest.mark.parametrize(
    ("kind", "compute_point"),
    [
        ("roc", compute_sensitivity_at),
        ("precision_recall", compute_precision_at),
        ("net_benefit", compute_net_benefit_at),
    ],
)
def test_curves_equal_their_definitions(kind, compute_point, options):
    grid = [0.05, 0.2, 0.5, 0.7]
    result = fb.curve(IS_POSITIVE, RISK, kind, grid=grid, **FEW_RESAMPLES, **options)
    assert_replicates_equal_reference(
        result,
        lambda *pair, sample_weight: [compute_point(*pair, sample_weight, x) for x in grid],
        options,
        IS_POSITIVE,
        RISK,
    )


def test_calibration_curve_equals_local_linear_regression():
    levels, risk_index, sizes = np.unique(RISK, return_inverse=True, return_counts=True)
    ranks = (sizes.cumsum() - sizes / 2) / ROW_COUNT
    bandwidth = 0.3 * min(IS_POSITIVE.sum(), (~IS_POSITIVE).sum()) ** -0.2
    result = fb.curve(IS_POSITIVE, RISK, "calibration", grid=[0.25, 0.6], **FEW_RESAMPLES)

    def compute_reference(y_true, y_score, risk_index, sample_weight):
        windows = (
            np.exp(-0.25 * ((np.interp(x, levels, ranks) - ranks[risk_index]) / bandwidth) ** 2)
            for x in result.x
        )
        return [
            np.polyfit(y_score - x, y_true, 1, w=w)[1]
            for x, w in zip(result.x, windows, strict=True)
        ]

    assert_replicates_equal_reference(result, compute_reference, {}, IS_POSITIVE, RISK, risk_index)


def test_curve_plots_all_models_of_a_segment_on_one_axes():
    result = fb.curve(
        IS_POSITIVE,
        {"old": RISK, "new": RISK + 0.1 * IS_POSITIVE},
        by=np.arange(ROW_COUNT) % 2,
        confidence_level=0.8,
        n_resamples=999,
    )
    ax = result[1].plot(simultaneous=True)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["old", "new", "chance"]
    assert "simultaneous" in ax.get_legend().get_title().get_text()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("false positive rate", "sensitivity")


def test_evaluate_supports_per_class_threshold_and_survival_metrics():
    X, metrics = RISK[:, None], ["f1_per_class", "npv", sensitivity_at(0.8)]
    scores = fb.evaluate(
        LogisticRegression(), X, IS_POSITIVE, metrics, threshold=0.35, n_resamples=12
    )
    assert scores.compiled
    rows = scores.resamples[0].oob()
    risk = scores.estimator(0, X, IS_POSITIVE).predict_proba(X[rows])[:, 1]
    expected = [
        *sklearn_metrics.f1_score(IS_POSITIVE[rows], risk >= 0.35, average=None),
        sklearn_metrics.precision_score(IS_POSITIVE[rows], risk >= 0.35, pos_label=False),
        compute_sensitivity_at(IS_POSITIVE[rows], risk, None, 0.2),
    ]
    np.testing.assert_allclose(scores.replicates[0], expected)
    assert (
        fb.curve(
            IS_POSITIVE, fb.evaluate(LogisticRegression(), X, IS_POSITIVE).oob_prediction
        ).estimate[49]
        > 0.5
    )
    time = RNG.exponential(1 / RISK)
    evaluation = fb.evaluate(LinearRegression(), X, time, concordance(IS_POSITIVE))
    assert evaluation.apparent == pytest.approx(
        compute_concordance(time, IS_POSITIVE, RISK, np.ones(ROW_COUNT))
    )


def test_integer_scores_passed_as_y_pred_raise():
    with pytest.raises(ValueError, match="pass scores as y_score"):
        fb.score_predictions(IS_POSITIVE, 400 + np.arange(ROW_COUNT))


def test_missing_event_follows_nan_policy():
    time, risk = np.random.default_rng(0).random((2, 40))
    event = np.r_[np.nan, np.arange(39) % 2]
    options = {"y_score": risk, "metrics": fb.metrics.concordance(event), "n_resamples": 99}
    with pytest.raises(ValueError, match="event has missing values"):
        fb.score_predictions(time, **options)
    assert fb.score_predictions(time, nan_policy="omit", **options).n == 39


def test_roc_interval_stays_narrow_for_sensitivity_near_one():
    weights = np.r_[1e-4, np.ones(399)]
    y_true = np.arange(400) < 200
    y_score = np.where(y_true, np.linspace(0.5, 3, 400), np.linspace(-3, 0.6, 400))
    y_score[0] = 0
    roc = fb.curve(y_true, y_score, grid=[0.045, 0.06, 0.1], sample_weight=weights, random_state=0)
    assert (roc.estimate < 1).all()
    assert (roc.low > 0.85).all()
