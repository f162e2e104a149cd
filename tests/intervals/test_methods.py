"""The interval methods, against published values, SciPy and their definitions."""

import numpy as np
import pytest
from scipy import stats

import fastboot as fb
from fastboot.intervals.distribution import Distribution
from fastboot.intervals.joint import holm

HOURS = [3, 5, 7, 18, 43, 85, 91, 98, 100, 130, 230, 487]
CITIES = ([143, 104, 69, 260, 75, 63, 50, 48, 111, 50], [138, 93, 61, 179, 48, 37, 29, 23, 30, 2])
SCHOOLS = (
    [576, 635, 558, 578, 666, 580, 555, 661, 651, 605, 653, 575, 545, 572, 594],
    [3.39, 3.30, 2.81, 3.03, 3.44, 3.07, 3.00, 3.43, 3.36, 3.13, 3.12, 2.74, 2.76, 2.88, 2.96],
)
NORMAL_SAMPLE = np.random.default_rng(0).normal(size=50)


def compute_interval(*arguments, **options):
    result = fb.bootstrap(*arguments, **{"random_state": 0} | options)
    return np.array([result.low, result.high])


def get_acceleration(result):
    """Return the acceleration of a scalar BCa result."""
    return result._intervals.parts[0].inputs[0].item()


# From R's boot 1.3-28, on the data of Proschan, of Cochran, and of Efron and Tibshirani.
@pytest.mark.parametrize(
    ("data", "statistic", "estimate", "standard_error", "method", "expected"),
    [
        (HOURS, "mean", 108.083, 37.63, "percentile", (46.7, 191.2)),
        (HOURS, "mean", 108.083, 37.63, "basic", (25.0, 169.5)),
        (HOURS, "mean", 108.083, 37.63, "normal", (34.3, 181.8)),
        (HOURS, "mean", 108.083, 37.63, "bca", (57.0, 226.2)),
        (HOURS, "mean", 108.083, 37.63, "studentized", (47.1, 292.5)),
        (CITIES, "ratio", 1.5203, 0.2213, "percentile", (1.252, 2.105)),
        (CITIES, "ratio", 1.5203, 0.2213, "basic", (0.936, 1.789)),
        # This one is SciPy's. R centers its jackknife on the estimate, and gets (1.243, 2.066).
        (CITIES, "ratio", 1.5203, 0.2213, "bca", (1.247, 2.087)),
        (SCHOOLS, "pearson", 0.7764, 0.1338, "percentile", (0.460, 0.962)),
        (SCHOOLS, "pearson", 0.7764, 0.1338, "basic", (0.591, 1.093)),
        (SCHOOLS, "pearson", 0.7764, 0.1338, "bca", (0.334, 0.942)),
    ],
)
def test_intervals_match_published_values(
    data, statistic, estimate, standard_error, method, expected
):
    result = fb.bootstrap(data, statistic, method=method, n_resamples=400_000, random_state=0)
    assert result.estimate == pytest.approx(estimate, rel=1e-4)
    assert result.standard_error == pytest.approx(standard_error, rel=0.01)
    assert (result.low, result.high) == pytest.approx(expected, abs=0.05 * standard_error)


@pytest.mark.parametrize("method", ["percentile", "basic", "bca"])
@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
def test_intervals_equal_scipy_on_the_same_replicates(method, alternative):
    x, options = (
        np.exp(NORMAL_SAMPLE),
        {"method": method, "alternative": alternative, "confidence_level": 0.9},
    )
    actual = fb.bootstrap(x, np.std, random_state=0, **options)
    previous = stats.bootstrap((x,), np.std, n_resamples=9, method="basic")
    previous.bootstrap_distribution = actual.replicates
    expected = stats.bootstrap((x,), np.std, n_resamples=0, bootstrap_result=previous, **options)
    assert (actual.low, actual.high) == pytest.approx(
        np.array(expected.confidence_interval), rel=1e-9
    )
    assert actual.standard_error == pytest.approx(expected.standard_error)


def test_studentized_interval_matches_its_definition():
    result = fb.bootstrap(NORMAL_SAMPLE, method="studentized", random_state=0)
    resampled = NORMAL_SAMPLE[result.resamples.indices()]
    pivots = (resampled.mean(axis=1) - NORMAL_SAMPLE.mean()) / stats.sem(resampled, axis=1)
    expected = NORMAL_SAMPLE.mean() - stats.sem(NORMAL_SAMPLE) * np.quantile(pivots, [0.975, 0.025])
    assert (result.low, result.high) == pytest.approx(expected)


def test_jackknife_deletes_groups_within_strata():
    x, groups = np.exp(NORMAL_SAMPLE), np.arange(50) // 5
    result = fb.bootstrap(x, np.std, groups=groups, strata=groups % 2, method="bca")
    # The remaining four groups in the stratum are reweighted by 5 / 4.
    multiplicities = [np.where(groups % 2 == g % 2, 5, 4) * (groups != g) for g in range(10)]
    jackknife_values = np.array([x.repeat(counts).std() for counts in multiplicities]).reshape(5, 2)
    influence = jackknife_values.mean(axis=0) - jackknife_values
    expected = (influence**3).sum() / (6 * (influence**2).sum() ** 1.5)
    assert get_acceleration(result) == pytest.approx(expected)


def test_grouped_jackknife_of_a_callable_approximates_the_exact_jackknife():
    x, calls = np.random.default_rng(0).lognormal(0, 2, 3000), []
    grouped = fb.bootstrap(x, lambda x: calls.append(1) or x.mean(), method="bca", n_resamples=99)
    exact = fb.bootstrap(x, method="bca", n_resamples=99)
    assert get_acceleration(grouped) == pytest.approx(get_acceleration(exact), abs=0.03)
    assert len(calls) < 210


def test_jackknife_of_compressed_rows_equals_that_of_all_rows():
    x = np.random.default_rng(0).poisson(0.1, 5000)
    result = fb.bootstrap(x, method="bca")
    assert get_acceleration(result) == pytest.approx(stats.skew(x) / 6 / np.sqrt(5000))


@pytest.mark.parametrize("statistic", ["mean", "sum"])
@pytest.mark.parametrize(
    "scheme",
    [fb.Multinomial(0.2), fb.Subsample(0.7), fb.WeightLimited(np.ones(50), 20), fb.Bayesian()],
    ids=repr,
)
def test_replicates_are_rescaled_for_other_resample_sizes(statistic, scheme):
    result = fb.bootstrap(NORMAL_SAMPLE + 3, statistic, scheme=scheme, random_state=0)
    expected = fb.bootstrap(NORMAL_SAMPLE + 3, statistic, random_state=0)
    assert result.standard_error == pytest.approx(expected.standard_error, rel=0.04)
    assert result.low == pytest.approx(expected.low, abs=0.25 * expected.standard_error)
    raw = result.resamples.counts() @ (NORMAL_SAMPLE + 3)
    assert np.corrcoef(raw, result.replicates)[0, 1] == pytest.approx(1)


def test_intervals_are_equivariant_under_extreme_offsets_and_scales():
    np.testing.assert_allclose(
        compute_interval(NORMAL_SAMPLE + 1e9, "std"),
        compute_interval(NORMAL_SAMPLE, "std"),
        rtol=1e-5,
    )
    paired = compute_interval(
        (NORMAL_SAMPLE + 1e9, NORMAL_SAMPLE**3 - 1e9), "pearson", method="bca"
    )
    np.testing.assert_allclose(
        paired,
        compute_interval((NORMAL_SAMPLE, NORMAL_SAMPLE**3), "pearson", method="bca"),
        rtol=1e-5,
    )
    for statistic, power in [("mean", 1), ("var", 2)]:
        for method in ("bca", "auto", "normal"):
            tiny = (
                compute_interval(NORMAL_SAMPLE * 1e-120, statistic, method=method) / 1e-120**power
            )
            np.testing.assert_allclose(
                tiny, compute_interval(NORMAL_SAMPLE, statistic, method=method)
            )


def test_bca_counts_ties_as_one_half_despite_rounding():
    options = {"method": "bca", "n_resamples": 200_000}
    x = np.repeat([1.0, 0.0], [18, 2])
    np.testing.assert_allclose(compute_interval(x, **options), [0.7, 1.0])
    np.testing.assert_allclose(compute_interval(1 - x, **options), [0, 0.3])
    x = np.repeat([0.0, 1.0], [17, 3])
    np.testing.assert_allclose(compute_interval(x, **options), [0.05, 0.35])
    for statistic in ("mean", lambda x, axis: x.mean(axis)):
        np.testing.assert_allclose(
            (compute_interval(0.1 * x + 0.2, statistic, **options) - 0.2) * 10, [0.05, 0.35]
        )


def test_constant_jackknife_gives_zero_acceleration():
    result = fb.bootstrap([1, 2, 2, 3, 3, 3, 3, 4, 4, 5, 9], "median", method="bca", random_state=0)
    assert (result.low, result.high, get_acceleration(result)) == (2, 4, 0)


@pytest.mark.parametrize(("success_count", "n"), [(20, 20), (0, 20), (1, 10), (2900, 3000)])
def test_auto_selects_wilson_for_a_proportion(success_count, n):
    expected = stats.binomtest(success_count, n).proportion_ci(method="wilson")
    np.testing.assert_allclose(compute_interval(np.arange(n) < success_count), expected, atol=1e-12)


def test_proportion_of_one_uses_the_group_count_as_sample_size():
    np.testing.assert_allclose(
        compute_interval(np.ones(200), groups=np.arange(200) // 10), compute_interval(np.ones(20))
    )


def test_constant_data_warns_of_zero_width():
    with pytest.warns(UserWarning, match="no width"):
        assert compute_interval([5.0] * 10).tolist() == [5, 5]


@pytest.mark.filterwarnings(
    "ignore:.*Undefined replicates:UserWarning",
    "ignore:.*no width:UserWarning",
    "ignore:.*is open:UserWarning",
)
@pytest.mark.parametrize("seed", range(25))
def test_auto_is_finite_and_in_range_on_small_tied_data(seed):
    rng = np.random.default_rng(seed)
    x = rng.choice([0, 2, 3, 50], (rng.integers(2, 14), 2), p=[0.6, 0.3, 0.05, 0.05])
    x[:, 1] += 1
    result = fb.bootstrap(
        x, ["mean", "std", "median", "ratio", "sum"], n_resamples=1999, random_state=seed
    )
    assert (result.low <= result.high).all()
    assert min(result[0, "std"].low, result[1, "std"].low) >= 0
    # The extremes of five observations cover the median with probability only 15 / 16.
    assert np.isinf([result.low, result.high]).sum() == (4 if len(x) <= 5 else 0)
    if (mean := result[0, "mean"]).method != "student":
        assert 0 <= mean.low <= mean.high <= max(x[:, 0].max(), 1)


def test_standard_error_counts_a_repeated_group_with_its_multiplicity():
    result = fb.bootstrap(
        NORMAL_SAMPLE[:30].repeat(10), groups=np.arange(300) // 10, random_state=0
    )
    assert result.standard_error == pytest.approx(NORMAL_SAMPLE[:30].std() / np.sqrt(30), rel=0.03)


@pytest.mark.parametrize("statistic", ["mean", lambda x, axis: x.mean(axis)])
def test_coverage_is_nominal_with_many_small_strata(statistic):
    rng, strata = np.random.default_rng(0), np.arange(200) // 2
    options = {"strata": strata, "n_resamples": 399}
    bounds = np.array(
        [compute_interval(rng.normal(size=200) + strata, statistic, **options) for _ in range(300)]
    )
    assert 0.91 < ((bounds[:, 0] < 49.5) & (bounds[:, 1] > 49.5)).mean() < 0.985


def test_single_row_stratum_warns():
    with pytest.warns(UserWarning, match="1 of the strata"):
        compute_interval(NORMAL_SAMPLE, strata=np.arange(50) == 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scheme": fb.Multinomial(p=np.arange(1, 51))}, "sample_weight"),
        ({"scheme": fb.Blocks(5), "method": "bca"}, "percentile"),
        ({"scheme": fb.Subsample(0.5), "method": "studentized"}, "percentile"),
        ({"scheme": fb.Subsample(1.0)}, "never varies"),
        ({"statistic": "median", "method": "studentized"}, "bca"),
        ({"statistic": "median", "scheme": fb.Bayesian()}, "Bayesian"),
        ({"method": "wilson"}, "proportions"),
        ({"groups": np.zeros(50)}, "only one"),
    ],
)
def test_invalid_method_or_design_error_suggests_an_alternative(options, message):
    with pytest.raises(ValueError, match=message):
        fb.bootstrap(NORMAL_SAMPLE, **options)


def test_holm_applies_step_down_adjustment():
    np.testing.assert_allclose(
        holm(np.array([0.04, np.nan, 0.01, 0.03])), [0.06, np.nan, 0.03, 0.06]
    )


@pytest.mark.parametrize("scheme", [fb.Subsample(0.5), fb.Multinomial(30)])
def test_rounding_stratum_sizes_does_not_shift_the_interval(scheme):
    strata = np.arange(300) // 15
    x = strata + np.resize(NORMAL_SAMPLE, 300)
    np.testing.assert_allclose(
        compute_interval(x, strata=strata, scheme=scheme),
        compute_interval(x, strata=strata),
        atol=0.03,
    )


def test_studentized_interval_of_compressed_rows_equals_that_of_all_rows():
    ratings = np.random.default_rng(0).integers(1, 6, 1100)
    compressed = fb.bootstrap(ratings, random_state=0)
    uncompressed = fb.bootstrap(ratings, method="studentized", resamples=compressed.resamples)
    assert (compressed.method, compressed.interval()) == (
        "studentized",
        pytest.approx(uncompressed.interval()),
    )


@pytest.mark.parametrize("scale", [1e-200, 1.0, 1e200])
@pytest.mark.parametrize("missing", [[], [0], [0, 1, 30, 49]])
def test_distribution_moments_use_only_defined_replicates(scale, missing):
    values = NORMAL_SAMPLE + 1000
    values[missing] = np.nan
    distribution = Distribution.from_replicates(np.array([1000 * scale]), values[None] * scale)
    expected = scale * (np.nanmean(values) - 1000), scale * np.nanstd(values, ddof=1)
    assert (*distribution.bias, *distribution.standard_error) == pytest.approx(
        expected, rel=1e-9, abs=0
    )
    assert (*distribution.n_defined, *distribution.straddles) == (50 - len(missing), True)


@pytest.mark.parametrize(
    ("values", "moments"),
    [
        ([0.1, 0.1, 0.1], (0.1, 0.0)),
        ([np.nan, 2.0], (np.nan, np.nan)),
        ([np.nan, np.nan], (np.nan, np.nan)),
        ([1.0, np.inf, 2.0], (np.nan, np.nan)),
        ([np.inf, np.inf], (np.nan, np.nan)),
    ],
)
def test_distribution_moments_of_constant_too_few_or_infinite_replicates(values, moments):
    distribution = Distribution.from_replicates(np.zeros(1), np.array([values]))
    np.testing.assert_array_equal((*distribution.bias, *distribution.standard_error), moments)
    assert not distribution.straddles[0]


def test_interval_of_a_small_sample_mean_can_exceed_the_sample_range():
    result = fb.bootstrap([14.9, 10, 10.3, 9.1, 18, 10.1, 10.9, 11], random_state=0)
    assert result.high == 18 < result.interval(0.99)[1]
    assert result.test(18.1).p_value > 0.03
