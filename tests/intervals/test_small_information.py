"""The default interval at small effective sample sizes: textbook values and infinite bounds."""

import numpy as np
import pytest
from scipy import optimize, stats

import fastboot as fb
from fastboot.statistics import quantile

# Stricter than the project default: no warning of any category is allowed.
pytestmark = pytest.mark.filterwarnings("error")


def draw_normals(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


@pytest.mark.parametrize("n", [2, 3, 4, 7])
def test_auto_selects_student_for_the_mean_of_few_rows(n):
    x = draw_normals(n)
    result = fb.bootstrap(x, random_state=0)
    assert result.method == "student"
    assert result.interval() == pytest.approx(stats.ttest_1samp(x, 0).confidence_interval())


def test_auto_selects_student_on_group_means_for_few_groups():
    x = draw_normals(3, 200) + draw_normals(3, 1, seed=1)
    result = fb.bootstrap(x.ravel(), groups=np.arange(3).repeat(200), random_state=0)
    expected = stats.ttest_1samp(x.mean(axis=1), 0).confidence_interval()
    assert result.interval() == pytest.approx(expected)


def test_std_of_few_rows_uses_the_log_scale():
    x = draw_normals(3)
    jackknife_values = [np.delete(x, i).std(ddof=1) for i in range(3)]
    factor = np.exp(stats.t.ppf(0.975, 2) * np.sqrt(2) * np.std(jackknife_values) / x.std(ddof=1))
    expected = x.std(ddof=1) / factor, x.std(ddof=1) * factor
    assert fb.bootstrap(x, "std", random_state=0).interval() == pytest.approx(expected)


def test_auto_selects_welch_for_two_very_small_samples():
    control, treatment = draw_normals(3), 2 + 3 * draw_normals(4, seed=1)
    result = fb.compare_samples(control, treatment, random_state=0)
    expected = stats.ttest_ind(treatment, control, equal_var=False)
    assert result.method == "welch"
    assert result.interval() == pytest.approx(expected.confidence_interval())
    assert result.p_value == pytest.approx(expected.pvalue, rel=1e-4)


@pytest.mark.parametrize("sizes", [(12, 30), (150, 400)])
def test_pooled_t_matches_resampling_of_pooled_residuals(sizes):
    rng = np.random.default_rng(0)
    samples = [rng.lognormal(size=size) for size in sizes]
    result = fb.compare_samples(*samples, n_resamples=39_999, random_state=0)

    def compute_standard_error(first, second):
        return np.hypot(stats.sem(first, axis=-1), stats.sem(second, axis=-1))

    pooled_residuals = np.concatenate(
        [(x - x.mean()) * np.sqrt(len(x) / (len(x) - 1)) for x in samples]
    )
    first, second = (rng.choice(pooled_residuals, (20_000, size)) for size in sizes)
    pivots = (second.mean(axis=1) - first.mean(axis=1)) / compute_standard_error(first, second)
    critical_values = (result.estimate - np.array(result.interval())) / compute_standard_error(
        *samples
    )
    assert result.method == "pooled_t"
    np.testing.assert_allclose(critical_values, np.quantile(pivots, [0.975, 0.025]), atol=0.12)


@pytest.mark.slow
def test_type_one_error_is_nominal_for_zero_inflated_arms():
    rng, rejection_count = np.random.default_rng(0), 0
    for _ in range(400):
        arms = ((rng.random(n) < 0.05) * rng.lognormal(3, 1.5, n) for n in (2500, 300))
        rejection_count += (
            fb.compare_samples(*arms, n_resamples=399, random_state=rng).p_value < 0.05
        )
    assert 8 <= rejection_count <= 32


def test_auto_selects_fieller_for_a_noisy_denominator():
    numerator, denominator = 3 + draw_normals(40), 0.7 + draw_normals(40, seed=1)
    result = fb.bootstrap((numerator, denominator), "ratio", random_state=0)

    def compute_p_value_excess(ratio):
        return stats.ttest_1samp(numerator - ratio * denominator, 0).pvalue - 0.05

    expected = [
        optimize.brentq(compute_p_value_excess, result.estimate, limit) for limit in (-100, 100)
    ]
    assert (result.method, result.interval()) == ("fieller", pytest.approx(expected))


def test_ratio_is_unbounded_when_the_denominator_may_be_zero():
    with pytest.warns(UserWarning, match="the denominator may be zero"):
        result = fb.compare_samples(draw_normals(40), 3 + draw_normals(40, seed=1), effect="ratio")
    assert result.interval() == (-np.inf, np.inf)


@pytest.mark.parametrize(("n", "q"), [(11, 0.5), (200, 0.9), (5000, 0.01)])
def test_quantile_interval_uses_beta_distributed_ranks(n, q):
    x = draw_normals(n)
    ranks = (n + 1) * stats.beta.ppf([0.025, 0.975], (n + 1) * q, (n + 1) * (1 - q))
    expected = np.interp(ranks, np.arange(1, n + 1), np.sort(x))
    assert fb.bootstrap(x, quantile(q), random_state=0).interval() == pytest.approx(expected)


def test_extreme_quantile_has_no_upper_bound():
    x = draw_normals(100)
    with pytest.warns(UserWarning, match="too few observations lie beyond"):
        low, high = fb.bootstrap(x, quantile(0.99), random_state=0).interval()
    assert (np.quantile(x, 0.9) < low < x.max(), high) == (True, np.inf)


@pytest.mark.parametrize("statistic", [np.max, lambda x: len(np.unique(x))])
def test_upper_bound_is_infinite_when_the_bootstrap_is_inconsistent(statistic):
    x = np.random.default_rng(0).integers(0, 150, 80)
    with pytest.warns(UserWarning, match="the bootstrap fails"):
        assert fb.bootstrap(x, statistic, n_resamples=999, random_state=0).high == np.inf


def test_callable_median_of_tied_data_has_finite_bounds():
    x = np.repeat([70.0, 80, 90], [57, 60, 110])
    assert fb.bootstrap(x, np.nanmedian, n_resamples=999, random_state=0).interval() == (80, 90)


@pytest.mark.slow
def test_type_one_error_is_nominal_when_only_the_large_sample_is_skewed():
    rng, rejection_count = np.random.default_rng(0), 0
    for _ in range(400):
        wide, narrow = 4 * rng.lognormal(0, 1.2, 1000), rng.normal(4 * np.exp(0.72), 2, 40)
        rejection_count += (
            fb.compare_samples(wide, narrow, n_resamples=399, random_state=rng).p_value < 0.05
        )
    assert rejection_count <= 30


def test_two_group_strata_match_taylor_standard_error():
    x = draw_normals(30, 2, 5)
    design = {"groups": np.arange(60).repeat(5), "strata": np.arange(30).repeat(10)}
    result = fb.bootstrap(x.ravel(), method="normal", random_state=0, **design)
    taylor = np.sqrt((x.mean(axis=2).var(axis=1, ddof=1) / 2).sum()) / 30
    assert result.standard_error == pytest.approx(taylor, rel=0.03)
    assert result.high - result.low == pytest.approx(2 * 1.96 * taylor, rel=0.03)


def test_block_interval_approximates_long_run_standard_error():
    noise, widths = draw_normals(40, 400), []
    for t in range(1, 400):
        noise[:, t] += 0.8 * noise[:, t - 1]
    for x in noise[:, 100:]:
        result = fb.bootstrap(x, scheme=fb.Blocks(18), n_resamples=499, random_state=0)
        widths.append(result.high - result.low)
    assert 1 < np.mean(widths) / (2 * 1.96 * 5 / np.sqrt(300)) < 1.25


def test_auto_selects_studentized_when_effective_sample_size_is_small():
    revenue = np.zeros(50_000)
    revenue[:12] = np.exp(draw_normals(12))
    assert fb.bootstrap(revenue, n_resamples=999).method == "studentized"
    assert fb.bootstrap(draw_normals(50_000), n_resamples=999).method == "expanded_bca"


def test_macro_average_over_small_classes_accounts_for_bias():
    rng = np.random.default_rng(0)
    y_true = rng.integers(0, 500, 2500)
    y_pred = np.where(rng.random(2500) < 0.7, y_true, rng.integers(0, 500, 2500))
    result = fb.score_predictions(y_true, y_pred, metrics="f1_macro", random_state=0)
    assert result.method == "bias_aware"
    assert result.estimate < (result.low + result.high) / 2
    assert result.low < 0.7 < result.high


def test_stratifying_by_class_warns_only_for_prevalence_dependent_metrics():
    y_true, y_pred = draw_normals(200) > 1, draw_normals(200) + draw_normals(200, seed=1) > 1
    with pytest.warns(UserWarning, match="interval for precision is valid only at that prevalence"):
        fb.score_predictions(y_true, y_pred, metrics=["precision", "recall"], strata=y_true)
    fb.score_predictions(y_true, y_pred, metrics="recall", strata=y_true)
    fb.score_predictions(y_true, y_pred, metrics="precision", strata=np.arange(200) % 2)


def test_p_value_at_the_resolution_limit_prints_as_a_bound():
    assert "<0.0002" in repr(
        fb.compare_samples(draw_normals(50), 5 + draw_normals(50), random_state=0)
    )
    assert "<" not in repr(
        fb.compare_samples(draw_normals(50), draw_normals(50, seed=1), random_state=0)
    )


def test_binary_values_are_a_proportion_but_float_zeros_are_not():
    assert "treated as a proportion" in repr(fb.bootstrap(np.arange(50) % 2 * 1.0))
    with pytest.warns(UserWarning, match="no width"):
        assert fb.bootstrap(np.zeros(50)).interval() == (0, 0)


def test_constant_stratum_with_large_weight_widens_a_proportion_interval():
    successes = np.concatenate([np.zeros(3, bool), np.arange(2100) % 10 < 3])
    strata = np.repeat([0, 1], [3, 2100])
    weights = np.where(strata == 0, 700.0, 1.0)
    result = fb.bootstrap(successes, strata=strata, sample_weight=weights, random_state=0)
    assert result.estimate == pytest.approx(0.15)
    assert result.low < 0.1
    assert result.high > 0.35


@pytest.mark.parametrize(
    ("statistic", "stratum_count", "size"), [("mean", 3, 2), ("sum", 2, 3), ("sum", 1, 4)]
)
def test_student_interval_in_small_strata_uses_taylor_standard_error(
    statistic, stratum_count, size
):
    x = np.random.default_rng(0).normal(size=(stratum_count, size))
    result = fb.bootstrap(x.ravel(), statistic, strata=np.arange(stratum_count).repeat(size))
    standard_error = np.sqrt(size * x.var(axis=1, ddof=1).sum()) / (
        x.size if statistic == "mean" else 1
    )
    critical = (result.high - result.low) / 2 / standard_error
    assert result.method == "student"
    assert (
        stats.t.ppf(0.975, stratum_count * (size - 1)) - 1e-9 < critical < stats.t.ppf(0.975, 1.5)
    )


def test_minimum_and_maximum_quantiles_have_one_infinite_bound():
    with pytest.warns(UserWarning, match="too few observations lie beyond"):
        result = fb.bootstrap(np.arange(50.0), quantile([0, 1]))
    assert (result.low[0], result.high[1]) == (-np.inf, np.inf)
    assert 0 <= result.high[0] < 9 < 40 < result.low[1] <= 49
