"""`sample_weight` against reference implementations, and `frequencies` against expanded rows."""

import numpy as np
import pytest
from scipy import stats

import fastboot as fb
from fastboot.statistics import from_sums, quantile, trimmed_mean

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(2, 40)).round(1)
WEIGHTS = RNG.lognormal(size=40) * (np.arange(40) > 2)
FREQUENCIES = RNG.integers(0, 6, 40)


def compute_correlation(x, y, w):
    covariance = np.cov(x, y, aweights=w)
    return covariance[0, 1] / np.sqrt(covariance.diagonal().prod())


def compute_midranks(x, w):
    return (np.sign(x[:, None] - x) + 1) / 2 @ w


def compute_trimmed_mean(x, y, w):
    levels = np.linspace(0.2, 0.8, 40_001)[1::2]
    return np.quantile(x, levels, weights=w, method="inverted_cdf").mean()


@pytest.mark.parametrize(
    ("statistic", "reference"),
    [
        ("var", lambda x, y, w: np.cov(x, aweights=w)),
        ("std", lambda x, y, w: np.cov(x, aweights=w) ** 0.5),
        (np.var, lambda x, y, w: np.cov(x, aweights=w, ddof=0)),
        ("median", lambda x, y, w: np.quantile(x, 0.5, weights=w, method="inverted_cdf")),
        (quantile(0), lambda x, y, w: x[w > 0].min()),
        (quantile(1), lambda x, y, w: x[w > 0].max()),
        (quantile(0.9), lambda x, y, w: np.quantile(x, 0.9, weights=w, method="inverted_cdf")),
        (trimmed_mean(0.2), compute_trimmed_mean),
        ("pearson", compute_correlation),
        (
            "spearman",
            lambda x, y, w: compute_correlation(compute_midranks(x, w), compute_midranks(y, w), w),
        ),
    ],
)
@pytest.mark.parametrize("groups", [None, np.arange(40) // 2])
def test_weighted_statistics_equal_the_reference(statistic, reference, groups):
    result = fb.bootstrap(
        (X, Y), statistic, sample_weight=WEIGHTS, groups=groups, method="percentile", n_resamples=40
    )
    expected = [
        reference(X[rows], Y[rows], WEIGHTS[rows])
        for rows in [np.arange(40), *result.resamples.indices()]
    ]
    actual = np.append(
        result.estimate[0] if np.ndim(result.estimate) else result.estimate,
        result.replicates.reshape(40, -1)[:, 0],
    )
    np.testing.assert_allclose(
        actual, expected, atol=1e-4 if reference is compute_trimmed_mean else 1e-10
    )


@pytest.mark.parametrize("statistic", ["var", "median", trimmed_mean(0.25), "pearson", "spearman"])
def test_constant_weights_equal_the_unweighted_result(statistic):
    options = {"random_state": 0, "n_resamples": 999}
    weighted = fb.bootstrap((X, Y), statistic, sample_weight=np.full(40, 0.3), **options)
    unweighted = fb.bootstrap((X, Y), statistic, **options)
    np.testing.assert_allclose(weighted.replicates, unweighted.replicates, atol=1e-12)
    method = "percentile" if statistic == "median" else None  # Order statistics take no weights.
    np.testing.assert_allclose(
        weighted.interval(method=method), unweighted.interval(method=method), atol=0.005
    )


STATISTICS = [
    "mean", "sum", "std", quantile([0.3, 0.5]), trimmed_mean(0.1), "pearson", "spearman",
    from_sums(lambda x, y: [x * y], lambda n, total: total / n, name="product"),
    lambda x, y: np.abs(x - y).mean(),
]  # fmt: skip


@pytest.mark.filterwarnings("ignore:The interval has no width")  # For quantiles of many ties.
@pytest.mark.parametrize("scale", [1, 60])
@pytest.mark.parametrize(
    "labels", [{}, {"strata": X > 0}, {"groups": np.arange(40) // 2}], ids=list
)
def test_frequencies_give_the_distribution_of_the_expanded_rows(labels, scale):
    counts, options = scale * FREQUENCIES, {"n_resamples": 999, "random_state": 0}
    data = X + np.arange(40) / 1000, Y
    result = fb.bootstrap(data, STATISTICS, frequencies=counts, **labels, **options)
    repeated = {name: values.repeat(counts) for name, values in labels.items()}
    expanded = fb.bootstrap(
        tuple(column.repeat(counts) for column in data), STATISTICS, **repeated, **options
    )
    np.testing.assert_allclose(result.estimate, expanded.estimate, atol=1e-12)
    assert (result.method, result.n.tolist()) == (expanded.method, expanded.n.tolist())
    for actual, expected in zip(result.replicates.T, expanded.replicates.T, strict=True):
        assert stats.ks_2samp(actual.round(9), expected.round(9)).pvalue > 1e-4
    is_smooth = ["quantile" not in str(name) for name in result.names]
    assert (np.abs(result.high - expanded.high) <= 0.5 * expanded.standard_error)[is_smooth].all()


def test_frequency_replicate_matches_its_indices_and_counts():
    result = fb.bootstrap(X, "median", frequencies=FREQUENCIES, strata=Y > 0)
    rows = result.resamples[7].indices()
    np.testing.assert_array_equal(np.bincount(rows, minlength=40), result.resamples[7].counts())
    assert (result.replicates[7], len(rows)) == (np.median(X[rows]), FREQUENCIES.sum())
    rerun = fb.bootstrap(X, "median", frequencies=FREQUENCIES, resamples=result.resamples)
    np.testing.assert_array_equal(rerun.replicates, result.replicates)


def test_frequency_total_may_exceed_int32():
    ratings, counts = np.arange(1.0, 6), np.array([1, 2, 3, 9, 7]) * 10**10
    statistics = ["mean", "median", trimmed_mean(0.1)]
    with pytest.warns(UserWarning, match="no width for median"):
        result = fb.bootstrap(ratings, statistics, frequencies=counts, random_state=0)
    standard_error = np.sqrt(np.cov(ratings, aweights=counts, ddof=0) / counts.sum())
    mean = result["mean"]
    assert (mean.high - mean.low) / 2 == pytest.approx(1.96 * standard_error, rel=0.05)
    assert (mean.n, result.resamples[0].counts().sum()) == (counts.sum(),) * 2
    with pytest.raises(ValueError, match="from_sums"):
        fb.bootstrap(ratings, lambda x: x.mean(), frequencies=counts)


@pytest.mark.parametrize("scale", [1, 10**9])
def test_confusion_matrix_frequencies_give_the_metrics_of_the_expanded_rows(scale):
    y_true, y_pred, counts = np.array([[0, 0, 1, 1], [0, 1, 0, 1], [500, 40, 25, 90]])
    metrics = ["accuracy", "f1", "balanced_accuracy", "matthews_corrcoef", "roc_auc"]
    options = {"metrics": metrics, "random_state": 0}
    result = fb.score_predictions(
        y_true, y_pred, y_score=y_pred, frequencies=counts * scale, **options
    )
    y_true, y_pred = y_true.repeat(counts), y_pred.repeat(counts)
    expanded = fb.score_predictions(y_true, y_pred, y_score=y_pred, **options)
    np.testing.assert_allclose(result.estimate, expanded.estimate)
    widths = (result.high - result.low) * np.sqrt(scale)
    np.testing.assert_allclose(widths, expanded.high - expanded.low, rtol=0.06)


def test_comparisons_accept_frequencies():
    aggregated = fb.compare_samples(
        [0, 1], [0, 1], frequencies=([90, 10], [75, 25]), random_state=0
    )
    expanded = fb.compare_samples(np.arange(100) < 10, np.arange(100) < 25, random_state=0)
    assert (*aggregated.interval(), aggregated.n) == pytest.approx((*expanded.interval(), 200))
    models = {"old": [0, 0, 1, 1], "new": [0, 1, 0, 1]}
    paired = fb.compare_predictions([1] * 4, models, metrics="accuracy", frequencies=[9, 20, 8, 63])
    assert paired.p_value == pytest.approx(stats.chi2.sf(12**2 / 28, 1), rel=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frequencies": WEIGHTS}, "pass sample_weight"),
        ({"frequencies": -FREQUENCIES}, "negative"),
        ({"frequencies": FREQUENCIES, "scheme": fb.Poisson()}, "default scheme"),
        ({"frequencies": FREQUENCIES, "resamples": fb.Resamples(40, 99)}, "same frequencies"),
    ],
)
def test_invalid_frequencies_raise(options, message):
    with pytest.raises(ValueError, match=message):
        fb.bootstrap(X, **options)


@pytest.mark.parametrize("groups", [None, np.arange(40) // 2])
def test_many_unsorted_quantile_levels_equal_numpy(groups):
    levels = RNG.permutation(99) / 100
    result = fb.bootstrap(
        (X, Y), quantile(levels), groups=groups, method="percentile", n_resamples=40
    )
    rows = result.resamples[5].indices()
    np.testing.assert_allclose(
        result.replicates[5], np.quantile([X[rows], Y[rows]], levels, axis=1).T.ravel(), atol=1e-12
    )
