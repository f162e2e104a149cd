"""A comparison in which the value of one arm is undefined."""

import numpy as np
import pytest

import fastboot as fb

OPTIONS = {"n_resamples": 199, "random_state": 0}
CLICKS, VIEWS = np.random.default_rng(0).poisson([3, 5], (120, 2)).T.astype(float)
ARMS, COUNTRIES = np.tile(["a", "b"], 60), np.repeat(["x", "y", "z"], 40)


@pytest.mark.parametrize("arm", ["a", "b"])
@pytest.mark.parametrize("effect", ["difference", "ratio"])
def test_zero_denominator_gives_nan_for_that_segment_only(arm, effect):
    options = {"between": ARMS, "by": COUNTRIES, "effect": effect, **OPTIONS}
    views = np.where(np.equal(COUNTRIES, "y") & np.equal(ARMS, arm), 0, VIEWS)
    with pytest.warns(UserWarning, match="Undefined replicates.*y, b.*denominator sums to zero"):
        actual = fb.compare((CLICKS, views), "ratio", **options)
    expected = fb.compare((CLICKS, VIEWS), "ratio", **options)
    assert np.isnan([actual.estimate[1], actual.low[1], actual.high[1], actual.p_value[1]]).all()
    np.testing.assert_array_equal(actual.low[[0, 2]], expected.low[[0, 2]])


def test_zero_denominator_gives_nan_in_compare_samples():
    with pytest.warns(UserWarning, match="denominator sums to zero"):
        result = fb.compare_samples((CLICKS, VIEWS), (CLICKS, 0 * VIEWS), "ratio", **OPTIONS)
    assert np.isnan([result.estimate, result.low, result.high]).all()
