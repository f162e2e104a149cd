"""`score_predictions` and `compare_predictions`."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from scipy.special import xlogy
from sklearn import metrics

import fastboot as fb

RNG = np.random.default_rng(0)
Y_TRUE = RNG.integers(2, size=300)
Y_SCORE = 1 / (1 + np.exp(0.5 - Y_TRUE - RNG.normal(size=300)))
BETTER_Y_SCORE = 1 / (1 + np.exp(0.7 - 1.4 * Y_TRUE - RNG.normal(size=300)))
OPTIONS = {"n_resamples": 499, "random_state": 0}


@pytest.mark.parametrize("labels", [(1, 2), ("a", "b"), (-1, 1), (2**60, 2**60 + 1)])
def test_score_predictions_encodes_labels_without_casting(labels):
    result = fb.score_predictions(labels * 10, labels[::-1] * 10, metrics="accuracy")
    assert (result.estimate, result.low, round(result.high, 2)) == (0, 0, 0.16)


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pd.Categorical, pl.Series])
@pytest.mark.parametrize("n", [300, 6000])
def test_scores_are_invariant_to_class_names(container, n):
    y_true, y_score = np.resize(Y_TRUE, n), np.resize(Y_SCORE.round(1), n)
    options = {
        "y_score": y_score,
        "metrics": ["f1", "roc_auc", "brier_score", "cohen_kappa"],
    } | OPTIONS
    names = np.array(["well", "ill"])
    named = [container(names[codes].tolist()) for codes in (y_true, (y_score > 0.5) * 1)]
    result = fb.score_predictions(*named, pos_label="ill", **options)
    np.testing.assert_allclose(
        result.replicates, fb.score_predictions(y_true, y_score > 0.5, **options).replicates
    )


def test_default_metrics_depend_on_the_input_types():
    def get_metric_names(*arguments, **options):
        return " ".join(fb.score_predictions(*arguments, **options, **OPTIONS).names)

    assert get_metric_names(Y_TRUE, Y_SCORE > 0.5) == "accuracy precision recall f1"
    assert (
        get_metric_names(list("abcabc") * 9, list("abccba") * 9)
        == "accuracy precision_macro recall_macro f1_macro"
    )
    assert get_metric_names(Y_TRUE, y_score=Y_SCORE) == "roc_auc log_loss brier_score"
    assert get_metric_names(Y_TRUE, y_score=Y_SCORE * 9) == "roc_auc"
    assert (
        get_metric_names(Y_SCORE, BETTER_Y_SCORE)
        == "r2 root_mean_squared_error mean_absolute_error"
    )


def test_probability_frame_is_matched_to_classes_by_column_name():
    y_true = np.array(["no", "yes"])[Y_TRUE]
    frame = pd.DataFrame({"yes": Y_SCORE, "no": 1 - Y_SCORE})
    result = fb.score_predictions(y_true, y_score=frame, **OPTIONS)
    np.testing.assert_allclose(
        result.estimate, fb.score_predictions(Y_TRUE, y_score=Y_SCORE, **OPTIONS).estimate
    )


def test_callable_metric_receives_scores_when_y_pred_is_absent():
    named_metrics = {"compiled": "roc_auc", "callable": metrics.roc_auc_score}
    result = fb.score_predictions(
        Y_TRUE,
        y_score=Y_SCORE,
        metrics=named_metrics,
        sample_weight=BETTER_Y_SCORE,
        n_resamples=40,
        method="basic",
    )
    np.testing.assert_allclose(result["compiled"].replicates, result["callable"].replicates)


@pytest.mark.parametrize("metric", ["accuracy", "recall", "f1", "f1_macro", "roc_auc"])
def test_perfect_score_has_an_interval_of_positive_width(metric):
    y_true = np.arange(20) % 2
    depends_on_prevalence = metric not in ("recall", "roc_auc")
    with pytest.warns(UserWarning, match="prevalence") if depends_on_prevalence else nullcontext():
        result = fb.score_predictions(
            y_true, y_true, y_score=y_true, metrics=metric, random_state=0, strata=y_true
        )
    assert (0.7 < result.low < 0.85, result.high) == (True, 1)


def test_undefined_replicates_are_counted_and_excluded():
    y_true = np.arange(30) >= 28
    with pytest.warns(UserWarning, match="Undefined replicates") as caught:
        result = fb.score_predictions(y_true, y_score=range(30), metrics="average_precision")
    assert set(result.replicates[~np.isnan(result.replicates)]) == {1}
    assert result.n_undefined / 9999 == pytest.approx(0.126, abs=0.015)
    assert (len(caught), "strata" in str(caught[0].message)) == (1, False)
    with pytest.warns(UserWarning, match="strata=y"):
        fb.score_predictions(y_true, y_score=range(30), metrics="roc_auc")


@pytest.mark.parametrize("metric", ["accuracy", "f1_macro", "roc_auc", "neg_log_loss", "r2"])
def test_interval_methods_agree_on_a_balanced_sample(metric):
    options = {"y_score": Y_SCORE, "metrics": metric, "n_resamples": 999, "random_state": 0}
    default_result = fb.score_predictions(Y_TRUE, Y_SCORE > 0.5, **options)
    models = {"a": Y_SCORE, "b": BETTER_Y_SCORE}
    paired_options = (
        {"y_pred": {key: value > 0.5 for key, value in models.items()}}
        | options
        | {"y_score": models}
    )
    default_comparison = fb.compare_predictions(Y_TRUE, **paired_options)
    for method in ("percentile", "basic", "normal", "bca", "studentized"):
        result = fb.score_predictions(Y_TRUE, Y_SCORE > 0.5, method=method, **options)
        assert result.interval() == pytest.approx(
            default_result.interval(), abs=0.5 * default_result.standard_error
        )
        result = fb.compare_predictions(Y_TRUE, method=method, **paired_options)
        np.testing.assert_allclose(
            result.interval(),
            default_comparison.interval(),
            atol=0.5 * default_comparison.standard_error[0],
        )


def test_compare_predictions_scores_models_on_the_same_resamples():
    models = {"old": Y_SCORE, "new": BETTER_Y_SCORE, "same": BETTER_Y_SCORE.copy()}
    with pytest.warns(UserWarning, match="no width"):
        result = fb.compare_predictions(Y_TRUE, y_score=models, baseline="new", **OPTIONS)
    old, new = (
        fb.score_predictions(Y_TRUE, y_score=s, resamples=result.resamples)
        for s in (Y_SCORE, BETTER_Y_SCORE)
    )
    np.testing.assert_allclose(result["old"].replicates, old.replicates - new.replicates)
    assert result["same"].p_value.tolist() == [1, 1, 1]
    table = result.to_frame()
    assert table["p_holm"].min() == pytest.approx(min(1, 6 * table["p_value"].min()))
    assert table.loc[("old", "roc_auc"), "estimate"] == result["old", "roc_auc"].estimate


def compare_paired_accuracy(n, gained, lost):
    rows = np.arange(n)
    models = {"old": rows >= gained, "new": rows < n - lost}
    result = fb.compare_predictions(
        np.ones(n, bool), models, metrics="accuracy", n_resamples=99_999, random_state=0
    )
    return result["new", "accuracy"]


@pytest.mark.parametrize(
    ("n", "gained", "lost"), [(21, 1, 7), (100, 4, 0), (5000, 0, 2), (40, 0, 0)]
)
def test_paired_accuracy_matches_score_interval_and_mcnemar_test(n, gained, lost):
    result = compare_paired_accuracy(n, gained, lost)
    for bound, sign in ((result.low, 1), (result.high, -1)):
        # The constrained maximum likelihood proportion of lost rows, by grid search.
        proportions = np.linspace(max(0, -bound), (1 - bound) / 2, 200_001)
        likelihood = xlogy(gained, proportions + bound) + xlogy(lost, proportions)
        likelihood += xlogy(n - gained - lost, (1 - 2 * proportions - bound).clip(0))
        variance = (2 * proportions[likelihood.argmax()] + bound - bound**2) / n
        assert (result.estimate - bound) / variance**0.5 == pytest.approx(sign * 1.96, rel=0.02)
    mcnemar = stats.chi2.sf((gained - lost) ** 2 / max(gained + lost, 1), 1)
    assert result.p_value == pytest.approx(mcnemar, rel=0.06)


ROWS = np.arange(2000)


@pytest.mark.parametrize(
    ("y_true", "first", "second", "options"),
    [
        (
            ROWS % 2,
            ROWS >= 0,
            (ROWS < 14) | (ROWS < 26) & (ROWS % 2 == 1),
            {"metrics": "precision"},
        ),
        (ROWS >= 0, ROWS % 10 < 7, ROWS < 1600, {"metrics": "accuracy", "groups": ROWS // 100}),
        (ROWS >= 0, ROWS < 800, ROWS >= 800, {"metrics": "accuracy", "groups": ROWS // 200}),
    ],
)
def test_paired_proportion_interval_is_consistent_with_its_standard_error(
    y_true, first, second, options
):
    models = {"a": 1 * first, "b": 1 * second}
    (result,) = fb.compare_predictions(1 * y_true, models, **options).to_frame().itertuples()
    assert 0.9 < (result.high - result.low) / (3.92 * result.standard_error) < 1.5
    assert result.p_value > 0.1


def test_paired_ranking_metrics_reject_score_intervals():
    models = {"a": Y_SCORE, "b": BETTER_Y_SCORE}
    with pytest.raises(ValueError, match="paired ranking metrics"):
        fb.compare_predictions(Y_TRUE, y_score=models, metrics="roc_auc", method="wilson")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"metrics": "acuracy"}, "Did you mean 'accuracy'"),
        ({"metrics": "roc_auc"}, "need y_score"),
        ({"y_pred": None}, "one of y_pred and y_score"),
        ({"y_pred": Y_SCORE}, "y_score"),
        ({"y_pred": Y_SCORE, "metrics": "f1"}, "y_score"),
        ({"y_pred": Y_TRUE.astype(str)}, "different types"),
        ({"y_pred": Y_TRUE[1:]}, "y_pred has 299 rows"),
        ({"y_pred": [None, *Y_TRUE[1:]]}, "y_pred has missing"),
        ({"y_pred": np.arange(300) % 3, "metrics": "f1"}, "f1_macro"),
        ({"pos_label": 7, "metrics": "f1"}, "pos_label=7"),
        ({"y_score": Y_SCORE * 2, "metrics": "log_loss"}, "probabilities"),
        ({"y_pred": np.full(300, np.inf), "metrics": "r2"}, "not finite"),
        ({"y_true": pd.Series(Y_TRUE), "y_pred": pd.Series(Y_TRUE)[::-1]}, "pandas indexes"),
    ],
)
def test_score_predictions_error_names_the_invalid_argument(arguments, message):
    with pytest.raises(ValueError, match=message):
        fb.score_predictions(**{"y_true": Y_TRUE, "y_pred": Y_TRUE} | arguments)


def test_compare_predictions_rejects_mismatched_model_names():
    with pytest.raises(ValueError, match="same models"):
        fb.compare_predictions(Y_TRUE, {"a": Y_TRUE, "b": Y_TRUE}, y_score={"a": Y_SCORE})
    with pytest.raises(ValueError, match="baseline='c'"):
        fb.compare_predictions(Y_TRUE, {"a": Y_TRUE, "b": Y_TRUE}, baseline="c")


def test_score_columns_must_match_the_classes():
    with pytest.raises(ValueError, match="3 columns"):
        fb.score_predictions([1, 2] * 9, y_score=np.full((18, 3), 1 / 3), metrics="log_loss")
    frame = pl.DataFrame({"1": Y_SCORE, "0": 1 - Y_SCORE})
    result = fb.score_predictions(Y_TRUE, y_score=frame, metrics="roc_auc", **OPTIONS)
    assert result.estimate == pytest.approx(metrics.roc_auc_score(Y_TRUE, Y_SCORE))


def test_average_precision_has_an_interval_without_negative_rows():
    assert (
        0.8 < fb.score_predictions([1] * 20, y_score=range(20), metrics="average_precision").low < 1
    )


def test_callable_metric_input_is_selected_by_parameter_name(rng):
    y_true = rng.random(80) < 0.5
    scores = 0.3 * y_true + 0.7 * rng.random(80)
    names = {
        "roc_auc": "roc_auc_score",
        "log_loss": "log_loss",
        "brier_score": "brier_score_loss",
        "sensitivity": "recall_score",
    }
    options = {"y_score": scores, "n_resamples": 40, "method": "percentile", "random_state": 0}
    functions = [getattr(metrics, name) for name in names.values()]
    from_callables, compiled = (
        fb.score_predictions(y_true, scores > 0.5, metrics=m, **options)
        for m in (functions, list(names))
    )
    np.testing.assert_allclose(from_callables.replicates, compiled.replicates)
    with pytest.raises(ValueError, match="do not identify which one it takes"):
        fb.score_predictions(y_true, scores > 0.5, metrics=lambda a, b: 0.0, **options)
