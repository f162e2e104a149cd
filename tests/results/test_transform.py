"""`Result.transform`: direction, domain and validation of the function."""

import numpy as np
import pytest

import fastboot as fb

OPTIONS = {"n_resamples": 999, "random_state": 0}
COLUMNS = np.random.default_rng(0).normal([1, 2, 3], size=(50, 3))
#: The mean is positive, and its interval includes 0.
NEAR_ZERO = COLUMNS[:, 0] - COLUMNS[:, 0].mean() + 0.1


def test_decreasing_function_swaps_the_side_of_a_one_sided_comparison():
    control, treatment = (np.arange(5000) < count for count in (100, 20))
    ratio = fb.compare_samples(
        control, treatment, effect="ratio", alternative="less", random_state=0
    )
    efficacy = ratio.transform(lambda value: 1 - value)
    assert efficacy.alternative == "greater"
    assert efficacy.low == pytest.approx(0.70, abs=0.01)
    assert efficacy.high == np.inf
    assert efficacy.p_value == ratio.p_value <= 1e-4
    assert efficacy.test(efficacy.low).p_value == pytest.approx(0.05, abs=1e-3)


@pytest.mark.parametrize("alternative", ["less", "greater", "two-sided"])
def test_negation_preserves_p_values_and_is_its_own_inverse(alternative):
    result = fb.bootstrap(COLUMNS, alternative=alternative, **OPTIONS).test([1.1, 2.1, 2.9])
    negated = result.transform(np.negative)
    np.testing.assert_array_equal(negated.interval(0.9), -np.array(result.interval(0.9))[::-1])
    np.testing.assert_array_equal(negated.p_adjusted, result.p_adjusted)
    assert negated[1].p_value == result.p_value[1]
    assert negated.transform(np.negative).to_frame().equals(result.to_frame())


def test_constant_replicates_take_the_direction_at_the_estimate():
    result = fb.bootstrap(np.full(20, 5.0), alternative="less", **OPTIONS)
    negated = result.transform(np.negative)
    assert (negated.low, negated.high) == (-5, np.inf)


def test_one_sided_result_rejects_mixed_directions():
    result = fb.bootstrap(COLUMNS[:, :2] * [1, -1], alternative="less", **OPTIONS)
    with pytest.raises(ValueError, match="increasing for all the values or decreasing for all"):
        result.transform(np.square)


def test_decreasing_function_preserves_ranks():
    result = fb.compare(COLUMNS, pairs=True, **OPTIONS)
    assert result.transform(np.negative).ranks() == result.ranks()
    assert list(result.ranks().values()) == [(3, 3), (2, 2), (1, 1)]


@pytest.mark.parametrize(
    "function",
    [
        lambda values: values - values[..., :1],
        lambda values: values - values[1],
        lambda values: values / values.sum(),
        np.diff,
        np.mean,
    ],
)
def test_function_that_combines_values_is_rejected(function):
    with pytest.raises(ValueError, match="must be elementwise"):
        fb.bootstrap(COLUMNS, **OPTIONS).transform(function)


@pytest.mark.parametrize("sign", [1, -1])
def test_bound_outside_the_domain_is_infinite(sign):
    result = fb.bootstrap(NEAR_ZERO, **OPTIONS)
    with pytest.warns(UserWarning, match="function is undefined .* for mean"):
        logarithm = result.transform(lambda value: sign * np.log(value))
    expected = sorted([-sign * np.inf, sign * np.log(result.high)])
    assert [logarithm.low, logarithm.high] == expected


def test_estimate_outside_the_domain_has_no_interval():
    with pytest.warns(UserWarning, match="function is undefined"):
        logarithm = fb.bootstrap(-NEAR_ZERO, **OPTIONS).transform(np.log)
    assert np.isnan([logarithm.estimate, logarithm.low, logarithm.high]).all()


def test_bound_past_a_pole_is_infinite():
    result = fb.bootstrap(COLUMNS[:, 2], alternative="less", **OPTIONS)
    reciprocal = result.transform(np.reciprocal)
    assert (reciprocal.low, reciprocal.high) == (1 / result.high, np.inf)


def test_closure_that_changes_later_gives_no_wrong_interval():
    result, scales = fb.bootstrap(COLUMNS[:, 0], **OPTIONS), [2]
    scaled = result.transform(lambda value: value * scales[0])
    scales[0] = 3
    assert scaled.low == 2 * result.low
    with pytest.raises(ValueError, match="now returns other values"):
        scaled.interval(0.9)


def test_reference_line_of_a_curve_is_transformed():
    curve = fb.curve(COLUMNS[:, 0] + COLUMNS[:, 1] > 3, y_score=COLUMNS[:, 0], **OPTIONS)
    percent = curve.transform(lambda rate: 100 * rate)
    np.testing.assert_array_equal(percent._reference.y, 100 * np.asarray(curve._reference.y))
