"""A group for each row and a single stratum do not change a result."""

import numpy as np
import pandas as pd
import pytest

import fastboot as fb

OPTIONS = {"n_resamples": 199, "random_state": 0}


def assert_same_interval(actual, expected):
    assert actual.method == expected.method
    np.testing.assert_array_equal(actual.replicates, expected.replicates)
    np.testing.assert_array_equal(actual.interval(), expected.interval())


@pytest.mark.parametrize("statistic", ["median", "mean"])
@pytest.mark.parametrize("row_count", [40, 1200])
def test_bootstrap_ignores_a_group_for_each_row(rng, statistic, row_count):
    values = rng.lognormal(size=row_count)
    actual = fb.bootstrap(values, statistic, groups=rng.permutation(row_count), **OPTIONS)
    assert_same_interval(actual, fb.bootstrap(values, statistic, **OPTIONS))


def test_score_predictions_selects_wilson_with_a_group_for_each_row(rng):
    y_true, y_pred = rng.integers(2, size=(2, 40))
    result = fb.score_predictions(y_true, y_pred, metrics="accuracy", groups=range(40), **OPTIONS)
    assert result.method == "wilson"


def test_bootstrap_keeps_single_row_groups_that_have_frequencies(rng):
    values = rng.normal(size=40)
    result = fb.bootstrap(values, groups=range(40), frequencies=[100] * 40, **OPTIONS)
    assert result.standard_error == pytest.approx(fb.bootstrap(values, **OPTIONS).standard_error)


def test_callable_gets_distinct_labels_for_repeats_of_a_single_row_group(rng):
    visits = pd.DataFrame({"patient": range(40), "cost": rng.gamma(2, size=40)})
    result = fb.bootstrap(
        visits, lambda d: d.cost.sum() / d.patient.nunique(), groups=visits.patient, **OPTIONS
    )
    np.testing.assert_allclose(result.replicates, fb.bootstrap(visits.cost, **OPTIONS).replicates)


def test_compare_ignores_a_single_stratum(rng):
    values, arms = rng.lognormal(size=60), np.arange(60) % 2
    actual = fb.compare(values, between=arms, strata=["all"] * 60, **OPTIONS)
    assert_same_interval(actual, fb.compare(values, between=arms, **OPTIONS))


def test_buckets_ignore_a_single_stratum(rng):
    values, options = rng.normal(size=200), OPTIONS | {"scheme": fb.Buckets(32)}
    actual = fb.bootstrap(values, strata=np.zeros(200, int), **options)
    assert_same_interval(actual, fb.bootstrap(values, **options))


def test_resamples_of_buckets_ignore_a_single_stratum():
    options = {"scheme": fb.Buckets(32), "random_state": 0}
    actual = fb.Resamples(200, 5, strata=np.zeros(200, int), **options).counts()
    np.testing.assert_array_equal(actual, fb.Resamples(200, 5, **options).counts())
