"""A concrete example of each exclusion in `known_failures.py`."""

import numpy as np
import pytest

import fastboot as fb

from .properties import assert_equivalent

OPTIONS = {"n_resamples": 999, "random_state": 0}


def expect_failure(reason):
    return pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True)


def assert_wide_equals_long(first, second, statistic):
    subjects = np.arange(len(first))
    wide = fb.compare({"a": first, "b": second}, statistic, **OPTIONS)
    long = fb.compare(
        np.r_[first, second],
        statistic,
        between=np.repeat(["a", "b"], len(first)),
        groups=np.tile(subjects, 2),
        **OPTIONS,
    )
    assert_equivalent(long, wide)


@expect_failure("Tango's interval counts its trials differently for rows and for groups")
def test_paired_rates_are_equal_in_wide_and_long_tables():
    assert_wide_equals_long(np.ones(30, int), np.repeat([1, 0], [26, 4]), "mean")


@expect_failure("auto selects bca for rows, but expanded_bca for groups")
def test_paired_trimmed_means_are_equal_in_wide_and_long_tables(rng):
    assert_wide_equals_long(*rng.normal(size=(2, 40)), fb.statistics.trimmed_mean(0.2))


@expect_failure("auto selects the method for paired rates by a threshold on the total weight")
def test_paired_rates_do_not_depend_on_weight_unit():
    rates = {"a": np.repeat([1, 0], [50, 10]), "b": np.repeat([1, 0], [46, 14])}
    actual, expected = (
        fb.compare(rates, groups=np.arange(60) // 2, sample_weight=[weight] * 60, **OPTIONS)
        for weight in (1000.0, 1.0)
    )
    assert_equivalent(actual, expected)
