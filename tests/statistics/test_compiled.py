"""Each compiled statistic against its NumPy or SciPy reference, on the result's own resamples."""

import statistics

import numpy as np
import pytest
from scipy import stats

import fastboot as fb
from fastboot.resampling.resamples import make_design
from fastboot.resampling.tile import Tile
from fastboot.statistics import from_sums, quantile, trimmed_mean
from fastboot.statistics.evaluator_set import EvaluatorSet
from fastboot.statistics.moments import CenteredColumns
from fastboot.statistics.registry import find_statistic

REFERENCES = [
    ("mean", np.mean),
    ("sum", np.sum),
    ("var", lambda x: np.var(x, ddof=1)),
    ("std", lambda x: np.std(x, ddof=1)),
    ("median", np.median),
    (np.var, np.var),
    (np.std, np.std),
    *((quantile(q), lambda x, q=q: np.quantile(x, q)) for q in (0, 0.03, 0.95, 1)),
    *((trimmed_mean(p), lambda x, p=p: stats.trim_mean(x, p)) for p in (0, 0.2, 0.49)),
]
PAIRED_REFERENCES = [
    ("ratio", lambda x, y: x.sum() / y.sum() if y.sum() else np.nan),
    ("pearson", lambda x, y: stats.pearsonr(x, y).statistic),
    ("spearman", lambda x, y: stats.spearmanr(x, y).statistic),
]


def make_random_case(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([12, 61, 300, 2500, 9000]))
    data = [rng.normal(size=(2, n)), rng.integers(0, 3, (2, n)), rng.pareto(0.8, (2, n))][seed % 3]
    groups = rng.permutation(n) // 3
    design = [
        {},
        {},
        {"groups": groups},
        {"strata": np.arange(n) % 2},
        {"groups": groups, "strata": groups % 2},
        {"scheme": fb.Poisson()},
        {"scheme": fb.Blocks(3, "stationary")},
        {"scheme": fb.Subsample(0.6)},
        {"scheme": fb.Multinomial(20.0)},
        {"scheme": fb.WeightLimited(rng.uniform(1, 2, n))},
    ][seed % 10]
    # At this confidence level, 11 resamples are enough to avoid the warning about their number.
    options = {"method": "normal", "confidence_level": 0.8, "n_resamples": 11, "random_state": seed}
    return data.astype(float), design | options


@pytest.mark.filterwarnings("ignore:The interval has no width")  # For the discrete data.
@pytest.mark.parametrize("seed", range(30))
def test_replicates_equal_the_reference_on_the_resampled_rows(seed):
    (x, y), options = make_random_case(seed)
    for statistic, reference in REFERENCES + PAIRED_REFERENCES:
        columns = (x, y) if (statistic, reference) in PAIRED_REFERENCES else (x,)
        result = fb.bootstrap(columns, statistic, **options)
        expected = [
            reference(*(column[rows] for column in columns)) for rows in result.resamples.indices()
        ]
        np.testing.assert_allclose(result.replicates, expected, 1e-9, 1e-11, err_msg=str(statistic))
        np.testing.assert_allclose(result.estimate, reference(*columns), 1e-9, 1e-11)


@pytest.mark.filterwarnings("ignore:The interval has no width")  # For the rounded data.
@pytest.mark.parametrize("rounding_scale", [None, 40, 400])
def test_quantile_windows_of_a_large_sample_are_exact(rounding_scale):
    x = np.random.default_rng(0).exponential(size=60_000)
    x, levels = (
        x if rounding_scale is None else np.round(x * rounding_scale),
        [0.001, 0.5, 0.505, 0.95],
    )
    result = fb.bootstrap(x, quantile(levels), n_resamples=40, random_state=0)
    expected = np.quantile(x[result.resamples.indices()], levels, axis=1).T
    np.testing.assert_allclose(result.replicates, expected)
    rerun = fb.bootstrap(x, quantile(levels), resamples=result.resamples)
    np.testing.assert_array_equal(rerun.replicates, result.replicates)


@pytest.mark.parametrize("statistic", ["mean", "median"])
def test_compressed_design_preserves_the_bootstrap_distribution(statistic):
    rng = np.random.default_rng(0)
    x = rng.normal(size=6000) if statistic == "median" else rng.integers(0, 4, 6000)
    uncompressed = fb.bootstrap(x, statistic, resamples=fb.Resamples(6000, 9999, random_state=1))
    compressed = fb.bootstrap(x, statistic, random_state=0)
    assert (
        stats.ks_2samp(uncompressed.replicates.round(9), compressed.replicates.round(9)).pvalue
        > 1e-3
    )


def test_resamples_below_the_compression_threshold_depend_only_on_the_seed():
    result = fb.bootstrap(np.arange(1023) % 2, n_resamples=39, random_state=3)
    assert np.array_equal(
        result.resamples.indices(), fb.Resamples(1023, 39, random_state=3).indices()
    )


@pytest.mark.parametrize("scheme", [None, fb.Bayesian()])
def test_sample_weights_are_resampled_with_their_rows(scheme):
    x, y, sample_weight = np.random.default_rng(0).random((3, 40))
    options = {
        "sample_weight": sample_weight,
        "scheme": scheme,
        "n_resamples": 50,
        "random_state": 0,
    }
    result = fb.bootstrap((x, y), ["mean", "sum", "ratio"], **options)
    weights = result.resamples.counts() * sample_weight
    np.testing.assert_allclose(result[1, "mean"].replicates, weights @ y / weights.sum(axis=1))
    np.testing.assert_allclose(result[0, "sum"].replicates, weights @ x)
    np.testing.assert_allclose(result["ratio"].replicates, weights @ x / (weights @ y))


def make_evaluator_set(statistic, data, is_studentized=False, groups=None, strata=None):
    layout = make_design(data.shape[1], None, groups, strata, 0).make_layout()
    evaluator = find_statistic(statistic).evaluator_factory(CenteredColumns(data))
    return EvaluatorSet([evaluator], layout, {0: None} if is_studentized else {}), layout


@pytest.mark.parametrize(("statistic", "reference"), REFERENCES + PAIRED_REFERENCES[:2])
@pytest.mark.parametrize("n", [9, 20])
def test_closed_form_jackknife_equals_deleting_each_row(statistic, reference, n):
    data = np.random.default_rng(n).integers(1, 12, (2, n)).astype(float)
    data = data if (statistic, reference) in PAIRED_REFERENCES else data[:1]
    expected = [reference(*np.delete(data, i, axis=1)) for i in range(n)]
    expected = np.multiply(expected, n / (n - 1) if statistic == "sum" else 1)
    evaluator_set, _ = make_evaluator_set(statistic, data)
    ((_, jackknife),) = evaluator_set.compute_jackknife([0])
    np.testing.assert_allclose(jackknife[0], expected)


@pytest.mark.parametrize("statistic", ["mean", "sum", "var", "std", "ratio", "pearson"])
@pytest.mark.parametrize(
    "labels", [{}, {"groups": np.arange(30) // 4}, {"strata": np.arange(30) % 3}]
)
def test_standard_errors_equal_the_numerical_delta_method(statistic, labels):
    data = np.random.default_rng(0).gamma(2, size=(2, 30))
    evaluator_set, layout = make_evaluator_set(statistic, data, True, **labels)
    perturbed_counts = layout.sample_counts + 1e-6 * np.eye(len(layout.sample_counts))
    upper, lower = (
        evaluator_set.reduce_tile(Tile.from_counts(counts, layout.units), [0]).values[0]
        for counts in (perturbed_counts, 2 - perturbed_counts)
    )
    stratum_gradients = np.split((upper - lower) / 2e-6, layout.units.stratum_offsets[1:-1])
    variance = sum(len(gradient) * gradient.var(ddof=1) for gradient in stratum_gradients)
    standard_error = evaluator_set.compute_estimates().standard_errors[0, 0]
    assert standard_error == pytest.approx(np.sqrt(variance), rel=1e-6)


@pytest.mark.parametrize("outlier", [1e12, 1e200])
def test_std_is_accurate_on_resamples_without_an_extreme_outlier(outlier):
    x = np.append(np.random.default_rng(0).normal(size=30), outlier)
    result = fb.bootstrap(x, "std", n_resamples=99, random_state=0)
    expected = [statistics.stdev(x[rows].tolist()) for rows in result.resamples.indices()]
    np.testing.assert_allclose(result.replicates, expected)


@pytest.mark.filterwarnings("ignore:Undefined replicates", "ignore:invalid value")
@pytest.mark.filterwarnings("ignore:.*replicates are infinite")
@pytest.mark.parametrize("proportion", [0, 0.1, 0.3, 0.45])
def test_trimmed_mean_is_infinite_only_if_an_infinity_is_retained(proportion):
    x = np.append(np.arange(8.0), [np.inf, np.inf, np.inf, -np.inf, -np.inf])
    result = fb.bootstrap(x, trimmed_mean(proportion), n_resamples=999, random_state=0)
    expected = stats.trim_mean(x[result.resamples.indices()], proportion, axis=1)
    np.testing.assert_allclose(result.replicates, expected, atol=1e-12)


@pytest.mark.parametrize("method", ["percentile", "bca"])
def test_from_sums_passes_arrays_of_equal_shape(rng, method):
    x, options = rng.gamma(2, size=50), {"method": method, "random_state": 0}
    mean = from_sums(lambda x: [x], lambda n, total: np.divide(total, n, out=n))
    expected = fb.bootstrap(x, **options).interval()
    assert fb.bootstrap(x, mean, **options).interval() == pytest.approx(expected)


def test_studentized_interval_is_nan_when_the_variance_overflows(rng):
    result = fb.bootstrap(rng.gamma(2, size=50) * 1e160, "var", method="studentized")
    assert np.isnan(result.interval()).all()


def test_from_sums_equals_the_reference():
    x = np.random.default_rng(0).gamma(2, size=50)
    harmonic = from_sums(lambda x: [1 / x], lambda n, inverses: n / inverses, name="harmonic")
    result = fb.bootstrap(x, harmonic, groups=np.arange(50) // 3, n_resamples=99)
    expected = [stats.hmean(x[rows]) for rows in result.resamples.indices()]
    np.testing.assert_allclose(result.replicates, expected)
    with pytest.raises(ValueError, match="one value for each row"):
        fb.bootstrap(x, from_sums(lambda x: [x[1:]], np.add))


@pytest.mark.parametrize("excluded_value", [1e20, np.inf])
def test_rows_of_weight_zero_do_not_affect_the_estimate(excluded_value):
    x = np.append(np.arange(1.0, 11), [excluded_value] * 11)
    assert fb.bootstrap(x, ["mean", "sum"], sample_weight=x < 11).estimate.tolist() == [5.5, 55]


def test_mean_of_an_all_zero_resample_is_exactly_zero():
    result = fb.bootstrap([0.1] * 4 + [0, 0], ["mean", "sum"], random_state=0)
    is_all_zero = result.resamples.oob()[:, :4].all(axis=1)
    assert (is_all_zero.any(), result.replicates[is_all_zero].any()) == (True, False)
