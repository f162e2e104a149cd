"""`compare`, and joint inference on the values of a Comparison or a Result."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import recall_score

import fastboot as fb


@pytest.fixture
def events(rng):
    user = np.arange(1200).repeat(1 + rng.poisson(1, 1200))
    arm = np.array(list("ABCD"))[user % 4]
    spend = rng.gamma(2, size=len(user)) + 0.6 * (arm == "C")
    columns = {
        "spend": spend,
        "bought": rng.random(len(user)) < 0.3,
        "day": rng.integers(2, size=len(user)),
    }
    return pd.DataFrame({"user": user, "arm": arm, **columns})


METRICS = {"spend": ("spend", "mean"), "bought": ("bought", "mean"), "median": ("spend", "median")}


@pytest.mark.parametrize("effect", ["difference", "ratio", "relative", "standardized"])
@pytest.mark.parametrize("column", ["spend", "bought"])
@pytest.mark.parametrize("grouped", [False, True])
def test_compare_with_two_arms_equals_compare_samples(events, effect, column, grouped):
    two_arms = events[events.arm < "C"]
    control, treatment = (rows for _, rows in two_arms.groupby("arm"))
    actual = fb.compare(
        two_arms[column],
        between=two_arms.arm,
        groups=two_arms.user if grouped else None,
        effect=effect,
        n_resamples=999,
        random_state=0,
    )["B"]
    expected = fb.compare_samples(
        control[column],
        treatment[column],
        groups=(control.user, treatment.user) if grouped else None,
        effect=effect,
        n_resamples=999,
        random_state=0,
    )
    assert (actual.low, actual.high, actual.p_value) == pytest.approx(
        (expected.low, expected.high, expected.p_value)
    )
    assert actual.method == expected.method


def test_compare_of_binary_columns_equals_compare_predictions(rng):
    scores = pd.DataFrame(rng.random((300, 3)) < [0.7, 0.72, 0.85], columns=list("abc"))
    actual = fb.compare(scores, random_state=0)
    expected = fb.compare_predictions(
        np.ones(300, bool), scores, metrics="accuracy", random_state=0
    )
    np.testing.assert_allclose(
        [actual.low, actual.high, actual.p_value], [expected.low, expected.high, expected.p_value]
    )
    assert actual.method == "tango"


@pytest.mark.parametrize("by", [None, "day"])
def test_replicates_equal_the_effects_on_resampled_rows(events, by):
    result = fb.compare(
        events,
        METRICS,
        between="arm",
        baseline="B",
        groups="user",
        by=by,
        effect="relative",
        n_resamples=199,
    )
    rows = events.iloc[result.resamples[5].indices()]
    if by:
        rows, result = rows[rows.day == 1], result[1]
    means = rows.groupby("arm").spend.mean()
    assert result["D", "spend"].replicates[5] == pytest.approx(means.D / means.B - 1)
    assert result["C", "spend"].method == "pooled_fieller"
    assert "baseline 'B'" in repr(result)


def test_to_frame_reports_each_arm_with_its_effect(events):
    result = fb.compare(events, METRICS, between="arm")
    row, spend = result.to_frame().loc["C", "spend"], events.groupby("arm").spend
    assert (row.level, row.baseline) == pytest.approx((spend.mean().C, spend.mean().A))
    assert (row.n, row.baseline_n) == (spend.size().C, spend.size().A)
    assert result.to_frame().index.names == ["arm", "statistic"]
    single_arm = fb.bootstrap(events.spend[events.arm == "C"])
    assert result.levels["C", "spend"].interval() == pytest.approx(single_arm.interval(), abs=0.01)


def test_compare_pairs_arms_that_share_groups(rng):
    before = rng.normal(0, 5, 40)
    after = before + rng.normal(0.5, 1, 40)
    long_table = pd.DataFrame(
        {"y": [*before, *after], "time": [0] * 40 + [1] * 40, "id": [*range(40)] * 2}
    )
    expected = stats.ttest_rel(after, before).confidence_interval()
    assert fb.compare(long_table, between="time", groups="id")[1, "y"].interval() == pytest.approx(
        expected, abs=0.04
    )
    assert fb.compare((before, after))[1].interval() == pytest.approx(expected, abs=0.04)


def test_compare_uses_pairwise_complete_rows(rng):
    scores = pd.DataFrame(rng.normal(size=(60, 3)), columns=list("abc"))
    scores.iloc[:10, 0] = scores.iloc[5:25, 2] = np.nan
    result = fb.compare(scores, pairs=True, nan_policy="omit")
    assert [name for name, _ in result.names] == ["b - a", "c - a", "c - b"]
    assert result["c - b"].estimate == pytest.approx((scores.c - scores.b).mean())
    assert list(result.n) == [50, 35, 40]


@pytest.mark.parametrize("paired", [False, True])
def test_standardized_effect_equals_hedges_g(paired, rng):
    x, y = rng.normal([[0], [0.7]], size=(2, 60))
    result = (
        fb.compare((x, y), effect="standardized")[1]
        if paired
        else fb.compare_samples(x, y, effect="standardized")
    )
    hedges_g = (
        (y.mean() - x.mean())
        / np.sqrt((x.var(ddof=1) + y.var(ddof=1)) / 2)
        * (1 - 3 / (4 * 118 - 1))
    )
    assert result.estimate == pytest.approx(hedges_g, rel=1e-4)
    assert result.high - result.low == pytest.approx(
        2 * 1.98 * np.sqrt(2 / 60 + hedges_g * hedges_g / 240), rel=0.15
    )
    with pytest.raises(ValueError, match="supports only statistic='mean'"):
        fb.compare_samples(x, y, "median", effect="standardized")


def test_effect_is_nan_for_an_arm_missing_from_a_segment(events):
    events = events[(events.arm != "D") | (events.day == 0)]
    with pytest.warns(UserWarning, match="There is no interval.*1, D"):
        result = fb.compare(events, METRICS, between="arm", by="day", n_resamples=199)
    assert np.isnan(result[1, "D"].estimate).all()
    assert np.isfinite(result[0, "D"].p_adjusted).all()


def test_compare_predictions_estimates_the_difference_between_subgroups(rng):
    y_true, sex = rng.random(900) < 0.4, rng.choice(["f", "m"], 900)
    y_pred = y_true ^ (rng.random(900) < np.where(sex == "f", 0.3, 0.1))
    difference = fb.compare_predictions(y_true, y_pred, between=sex, metrics=["recall"])[
        "m", "recall"
    ]
    recalls = [recall_score(y_true[sex == s], y_pred[sex == s]) for s in "fm"]
    assert difference.estimate == pytest.approx(recalls[1] - recalls[0])
    assert (difference.method, difference.p_value < 0.01) == ("combined_wilson", True)
    two_models = fb.compare_predictions(
        y_true, {"x": y_pred, "y": y_true}, between=sex, metrics="recall"
    )
    assert two_models.names == (("m", "x", "recall"), ("m", "y", "recall"))


def test_adjusted_p_values_account_for_correlation(rng):
    x = rng.normal(size=200)
    x += 0.15 - x.mean()
    duplicated = fb.bootstrap(np.column_stack([x] * 5)).test(0)
    np.testing.assert_allclose(duplicated.p_adjusted, duplicated.p_value, atol=0.001)
    noise = rng.normal(size=(200, 4))
    independent = fb.bootstrap(np.column_stack([x, noise - noise.mean(axis=0)])).test(0)
    assert independent.p_adjusted[0] == pytest.approx(
        1 - (1 - independent.p_value[0]) ** 5, rel=0.1
    )
    assert independent[0].p_adjusted == independent.p_adjusted[0]


def test_adjusted_p_values_lie_between_unadjusted_and_holm(events):
    table = fb.compare(events, METRICS, between="arm").to_frame()
    assert ((table.p_value <= table.p_adjusted) & (table.p_adjusted <= table.p_holm)).all()
    assert (table.p_adjusted < table.p_holm).any()


def test_simultaneous_pairwise_intervals_match_tukey_hsd(rng):
    y, arm = rng.normal(size=2000), np.arange(2000) % 5
    low, high = fb.compare(y, between=arm, pairs=True).interval(simultaneous=True)
    tukey = stats.tukey_hsd(*(y[arm == k] for k in range(5))).confidence_interval()
    assert np.mean(high - low) == pytest.approx((tukey.high - tukey.low)[0, 1], rel=0.03)


def test_ranks_are_consistent_with_pairwise_intervals(rng):
    noise = rng.normal(size=(400, 4))
    scores = pd.DataFrame(noise - noise.mean(axis=0) + [0, 1, 1.02, 2], columns=list("abcd"))
    ranks = fb.compare(scores, pairs=True).ranks()
    assert list(ranks.values()) == [(4, 4), (2, 3), (2, 3), (1, 1)]
    errors = fb.compare_predictions(np.zeros(400), scores, metrics="mean_squared_error", pairs=True)
    assert errors.ranks()["a", "mean_squared_error"] == (1, 1)
    with pytest.raises(ValueError, match="pairs=True"):
        fb.compare(scores).ranks()


def test_p_value_is_available_for_any_null_value(rng):
    x = rng.normal(0.3, size=80)
    result = fb.bootstrap(x)
    assert result.p_value is None
    assert result.test(0.1).p_value == pytest.approx(stats.ttest_1samp(x, 0.1).pvalue, abs=0.03)
    assert result.test(result.low).p_value == pytest.approx(0.05, abs=1e-3)


@pytest.mark.parametrize("function", [np.exp, np.negative])
def test_monotonic_transform_maps_the_interval_and_preserves_the_p_value(function, rng):
    result = fb.compare(rng.normal([0, 0.3, 0.1], size=(50, 3)))
    transformed = result.transform(function)
    np.testing.assert_allclose(
        transformed.interval(0.9), np.sort(function(result.interval(0.9)), axis=0)
    )
    np.testing.assert_allclose(transformed.p_value, result.p_value, rtol=1e-3)
    assert transformed[1].estimate == function(result[1].estimate)
    assert transformed[1].low == transformed.low[0]
    with pytest.raises(ValueError, match="must be monotonic"):
        result.transform(np.square)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"between": "arm", "baseline": "E"}, "not among the arms"),
        ({"between": "arm", "baseline": "A", "pairs": True}, "no baseline"),
        ({}, "cannot contain .* pairs"),
    ],
)
def test_compare_rejects_conflicting_options(events, options, message):
    with pytest.raises(ValueError, match=message):
        fb.compare(events, METRICS, **options)
