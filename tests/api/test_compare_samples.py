"""`compare_samples`: effects, p-values and pairing by group labels."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fastboot as fb
from fastboot.statistics import quantile

RNG = np.random.default_rng(0)
CONTROL, TREATMENT = RNG.gamma(3, size=31), RNG.gamma(3.8, size=45)
EFFECTS = {
    "difference": np.subtract,
    "ratio": np.divide,
    "relative": lambda treatment, control: treatment / control - 1,
}


@pytest.mark.parametrize("effect", EFFECTS)
@pytest.mark.parametrize("groups", [None, (np.arange(31) // 2, np.arange(45) // 4)])
def test_replicates_equal_the_effects_on_concatenated_rows(effect, groups):
    options = {"effect": effect, "groups": groups, "n_resamples": 50}
    with pytest.warns(UserWarning, match="is open"):  # The samples are too small for the quantile.
        result = fb.compare_samples(CONTROL, TREATMENT, ["mean", quantile(0.95)], **options)
    concatenated = np.concatenate([CONTROL, TREATMENT])
    for rows, counts, replicates in zip(
        result.resamples.indices(), result.resamples.counts(), result.replicates, strict=True
    ):
        arms = [
            (arm.mean(), np.quantile(arm, 0.95))
            for arm in (concatenated[rows[rows >= 31]], concatenated[rows[rows < 31]])
        ]
        np.testing.assert_allclose(replicates, EFFECTS[effect](*np.array(arms)))
        np.testing.assert_array_equal(counts, np.bincount(rows, minlength=76))


@pytest.mark.parametrize("statistic", ["mean", lambda x: x.mean()])
def test_compare_samples_uses_the_given_resamples(statistic):
    concatenated, arm = np.concatenate([CONTROL, TREATMENT]), np.arange(76) >= 31
    previous = fb.compare_samples(CONTROL, TREATMENT, n_resamples=50).resamples
    for resamples in (previous, fb.Resamples(76, 50, strata=arm)):
        result = fb.compare_samples(CONTROL, TREATMENT, statistic, resamples=resamples)
        np.testing.assert_allclose(
            result.replicates, resamples.counts() @ (concatenated * np.where(arm, 1 / 45, -1 / 31))
        )
    with pytest.raises(ValueError, match="each sample independently"):
        fb.compare_samples(CONTROL, TREATMENT, resamples=fb.Resamples(76, 50))


@pytest.mark.parametrize("method", ["auto", "percentile", "basic", "normal", "bca", "studentized"])
@pytest.mark.parametrize("alternative", ["two-sided", "greater"])
@pytest.mark.parametrize("effect", ["difference", "ratio"])
def test_p_value_is_consistent_with_the_interval(method, alternative, effect):
    options = {"method": method, "alternative": alternative, "effect": effect, "random_state": 0}
    result = fb.compare_samples(CONTROL, TREATMENT * 0.9, **options)
    null = float(effect == "ratio")
    assert result.interval(1 - result.p_value * 1.001)[0] > null
    assert result.interval(1 - result.p_value * 0.999)[0] < null


def test_auto_approximates_welch_interval_on_normal_samples():
    # Normal scores, because the bootstrap would follow the sample skewness of a random sample.
    control, treatment = (stats.norm.ppf((np.arange(n) + 0.5) / n) for n in (200, 25))
    treatment = 1.5 + 3 * treatment
    result, welch = (
        fb.compare_samples(control, treatment, random_state=0),
        stats.ttest_ind(treatment, control, equal_var=False),
    )
    assert (result.low, result.high) == pytest.approx(welch.confidence_interval(), abs=0.06)


def test_bca_equals_scipy_on_the_same_replicates():
    def subtract_means(control, treatment, axis):
        return treatment.mean(axis) - control.mean(axis)

    actual = fb.compare_samples(CONTROL, TREATMENT, method="bca")
    previous = stats.bootstrap((CONTROL, TREATMENT), subtract_means, n_resamples=9, method="basic")
    previous.bootstrap_distribution = actual.replicates
    expected = stats.bootstrap(
        (CONTROL, TREATMENT), subtract_means, n_resamples=0, bootstrap_result=previous
    )
    assert (actual.low, actual.high) == pytest.approx(expected.confidence_interval)


def test_equal_proportions_of_one_have_an_interval_of_positive_width():
    result = fb.compare_samples(np.ones(20), np.ones(20), random_state=0)
    assert (result.low, result.high) == pytest.approx((-0.16, 0.16), abs=0.03)
    assert result.p_value == 1


def test_difference_of_proportions_approximates_newcombe_interval():
    # The first example of Newcombe (1998): 56 of 70 against 48 of 80.
    result = fb.compare_samples(np.arange(80) < 48, np.arange(70) < 56, random_state=0)
    assert (result.low, result.high) == pytest.approx((0.0524, 0.3339), abs=0.008)


def test_compare_samples_matches_columns_by_name():
    control = pd.DataFrame({"a": CONTROL, "b": CONTROL * 2})
    treatment = pd.DataFrame({"b": TREATMENT * 2, "a": TREATMENT})
    assert fb.compare_samples(control, treatment)["a"].estimate == pytest.approx(
        TREATMENT.mean() - CONTROL.mean()
    )
    with pytest.raises(ValueError, match="columns"):
        fb.compare_samples(control, treatment, "ratio")
    with pytest.raises(ValueError, match="must be a pair"):
        fb.compare_samples(control, treatment, groups=np.arange(31))


def test_ratio_is_undefined_when_control_is_zero():
    with (
        pytest.warns(UserWarning, match="is open"),
        pytest.warns(UserWarning, match="control's value is zero"),
    ):
        result = fb.compare_samples([0] * 9 + [3], TREATMENT, effect="ratio", random_state=0)
    assert result.n_undefined / 9999 == pytest.approx(0.9**10, abs=0.02)


# Student's (1908) data on two sleeping drugs, each of which was given to the same ten patients.
SLEEP = np.array(
    [
        [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0],
        [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4],
    ]
)


def test_shared_group_labels_pair_the_samples():
    ids = np.arange(10)
    result = fb.compare_samples(SLEEP[0], SLEEP[1][::-1], groups=(ids, ids[::-1]), random_state=0)
    paired = fb.bootstrap(SLEEP[1] - SLEEP[0], random_state=0)
    assert result.interval() == pytest.approx(paired.interval())
    assert (result.p_value < 0.005, result.n) == (True, 20)
    repeated = fb.compare_samples(SLEEP[0], SLEEP[1][::-1], resamples=result.resamples)
    assert repeated.interval() == result.interval()


@pytest.mark.parametrize("effect", ["difference", "ratio", "relative"])
@pytest.mark.parametrize("statistic", ["mean", "median", lambda x: x.std()])
def test_coincidentally_shared_labels_give_the_interval_of_independent_samples(
    statistic, effect, rng
):
    data = 5 + rng.normal(size=(2, 900))
    ids = np.arange(900) // 3, np.arange(900) // 4
    options = {"effect": effect, "n_resamples": 999, "random_state": 0}
    shared = fb.compare_samples(*data, statistic, groups=ids, **options)
    independent = fb.compare_samples(*data, statistic, groups=(ids[0], -1 - ids[1]), **options)
    assert shared.interval() == pytest.approx(
        independent.interval(), abs=0.6 * independent.standard_error
    )
    rows, function = shared.resamples[4].indices(), getattr(np, str(statistic), statistic)
    control, treatment = (function(data.ravel()[rows[side]]) for side in (rows < 900, rows >= 900))
    effects = {"difference": treatment - control, "ratio": treatment / control}
    assert shared.replicates[4] == pytest.approx(effects.get(effect, treatment / control - 1))


def test_relative_effect_is_positive_for_an_increase_from_a_negative_control(rng):
    control, treatment = rng.normal([[-10], [-5]], 0.01, (2, 50))
    result = fb.compare_samples(control, treatment, effect="relative", alternative="greater")
    assert (result.estimate, result.p_value < 0.001) == (pytest.approx(0.5, abs=0.01), True)


def test_groups_with_missing_rows_are_resampled_like_complete_groups(rng):
    before, ids = rng.normal(0, 10, 30), np.arange(30)
    after = np.where(ids < 2, np.nan, before + 1)
    result = fb.compare_samples(before, after, groups=(ids, ids), nan_policy="omit")
    assert result.resamples.counts()[:, :2].sum(axis=1).var() == pytest.approx(2 * 28 / 30, rel=0.1)
