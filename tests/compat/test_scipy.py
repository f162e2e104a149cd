"""`fastboot.compat.scipy.bootstrap` against `scipy.stats.bootstrap`."""

import inspect

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fastboot.compat.scipy import bootstrap

RNG = np.random.default_rng(0)
X, Y, ARRAY_3D = RNG.gamma(4, size=40), RNG.gamma(5, size=40), RNG.gamma(4, size=(2, 30, 3))


def test_bootstrap_signature_matches_scipy():
    actual, expected = (inspect.signature(f).parameters for f in (bootstrap, stats.bootstrap))
    assert {p.name: (p.kind, p.default) for p in actual.values() if p.name in expected} == {
        p.name: (p.kind, p.default) for p in expected.values()
    }


@pytest.mark.parametrize(
    "options",
    [{}, {"method": "basic", "alternative": "less"}, {"method": "percentile", "batch": 77}],
)
@pytest.mark.parametrize(
    ("data", "statistic", "data_options"),
    [
        ((X,), np.std, {}),
        ([X.tolist()], lambda x: x.std(), {}),
        (X[None], stats.skew, {}),
        ((ARRAY_3D,), np.mean, {"axis": 1}),
        ((ARRAY_3D[0],), lambda x: x.mean(), {}),
        ((ARRAY_3D,), lambda x, axis: np.array([x.mean(axis), x.std(axis)]), {"axis": -2}),
        ((X, Y[:25]), lambda x, y, axis: x.mean(axis) / y.mean(axis), {}),
        ((X, Y[:25]), lambda x, y: x.mean() - y.mean(), {"vectorized": False}),
        ((X, Y), lambda x, y, axis: (x * y).mean(axis), {"paired": True}),
        ((ARRAY_3D[0].T, X), lambda x, y, axis: x.mean(axis) - y.mean(axis), {"axis": -1}),
    ],
)
def test_bootstrap_result_matches_scipy(data, statistic, data_options, options):
    expected = stats.bootstrap(data, statistic, n_resamples=1500, rng=0, **data_options, **options)
    actual = bootstrap(data, statistic, n_resamples=1500, rng=0, **data_options, **options)
    assert actual.bootstrap_distribution.shape == expected.bootstrap_distribution.shape
    assert type(actual.standard_error) is type(expected.standard_error)
    np.testing.assert_allclose(actual.standard_error, expected.standard_error, rtol=0.12)
    reused = bootstrap(
        data, statistic, n_resamples=0, bootstrap_result=expected, **data_options, **options
    )
    np.testing.assert_allclose(reused.confidence_interval, expected.confidence_interval, rtol=1e-8)


def test_bootstrap_is_reproducible_and_extends_previous_result():
    np.random.seed(1)  # noqa: NPY002
    first = bootstrap((X,), np.mean, n_resamples=50)
    np.random.seed(1)  # noqa: NPY002
    extended = bootstrap((X,), np.mean, n_resamples=50, bootstrap_result=first)
    np.testing.assert_array_equal(
        extended.bootstrap_distribution, np.tile(first.bootstrap_distribution, 2)
    )
    seeded = bootstrap((X,), np.mean, rng=3), bootstrap((X,), lambda x: x.mean(), random_state=3)
    np.testing.assert_allclose(*(result.bootstrap_distribution for result in seeded))


@pytest.mark.parametrize(
    "arguments",
    [
        {"data": X},
        {"data": ()},
        {"data": (X, Y[1:]), "paired": True},
        {
            "data": (ARRAY_3D, ARRAY_3D.T),
            "statistic": lambda x, y, axis: x.mean(axis) - y.mean(axis),
        },
        {"axis": 1.5},
        {"axis": 3},
        {"paired": "yes"},
        {"vectorized": "yes"},
        {"n_resamples": -1},
        {"n_resamples": 0},
        {"n_resamples": 1.5},
        {"batch": 0},
        {"method": "magic"},
        {"alternative": "both"},
        {"bootstrap_result": 3},
        {"rng": 1, "random_state": 1},
        {"confidence_level": "high"},
    ],
    ids=lambda arguments: "-".join(arguments),
)
def test_bootstrap_exception_types_match_scipy(arguments):
    arguments = {"data": (X,), "statistic": np.mean} | arguments
    with pytest.raises((ValueError, TypeError, IndexError)) as expected:
        stats.bootstrap(**arguments)
    with pytest.raises((ValueError, TypeError, IndexError)) as actual:
        bootstrap(**arguments)
    assert isinstance(actual.value, expected.type)


class TestDeliberateDifferences:
    @pytest.mark.parametrize(
        "data", [np.append(X, np.nan), np.ma.masked_less(np.append(X, -999), 0)]
    )
    def test_missing_values_raise_unless_statistic_handles_nan(self, data):
        with pytest.raises(ValueError, match="nan_policy"):
            bootstrap((data,), np.mean)
        low, high = bootstrap((data,), np.nanmean).confidence_interval
        assert 3 < low < X.mean() < high

    def test_constant_data_gives_zero_width_interval_and_warns(self):
        with pytest.warns(stats.DegenerateDataWarning):
            assert bootstrap(([5.0] * 10,), np.mean).confidence_interval == (5, 5)

    def test_constant_jackknife_values_give_finite_interval(self):
        assert bootstrap(
            ([1, 2, 2, 3, 3, 3, 3, 4, 4, 5, 9],), np.median, rng=0
        ).confidence_interval == (2, 4)

    def test_undefined_replicates_are_excluded(self):
        with pytest.warns(stats.DegenerateDataWarning, match="left out"):
            result = bootstrap((X,), lambda x: x.mean() if X[0] in x else np.nan, n_resamples=500)
        assert np.isfinite(result.confidence_interval).all()

    def test_replicates_equal_up_to_rounding_count_as_ties(self):
        result = bootstrap((0.1 * (np.arange(20) < 3) + 0.2,), np.mean, n_resamples=200_000, rng=0)
        assert result.confidence_interval == pytest.approx((0.205, 0.235))

    def test_floats_are_summed_in_double_precision_at_any_scale(self):
        single_precision = (X + 1e6).astype(np.float32)
        results = [
            bootstrap((data,), np.std, rng=0)
            for data in (single_precision, single_precision.astype(float) * 1e-120)
        ]
        np.testing.assert_allclose(
            np.multiply(results[0].confidence_interval, 1e-120),
            results[1].confidence_interval,
            1e-6,
        )

    def test_confidence_level_outside_unit_interval_raises(self):
        with pytest.raises(ValueError, match="confidence_level"):
            bootstrap((X,), np.mean, confidence_level=95)

    def test_bca_on_many_rows_is_not_quadratic(self, rng):
        calls = []
        bootstrap((rng.normal(size=20_000),), lambda x: calls.append(1) or x.mean(), n_resamples=50)
        assert len(calls) == 1 + 50 + 100

    def test_paired_series_must_be_aligned(self):
        with pytest.raises(ValueError, match="pandas indexes"):
            bootstrap((pd.Series(X), pd.Series(Y)[::-1]), np.dot, paired=True)


def test_bootstrap_returns_empty_intervals_for_empty_batch_axis():
    result = bootstrap((np.empty((0, 10)),), np.mean, axis=1, n_resamples=50)
    assert result.confidence_interval.low.shape == (0,)
    assert result.bootstrap_distribution.shape == (0, 50)
