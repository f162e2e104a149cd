"""Formatting of labels and numbers in a printed table."""

import numpy as np
import pytest

import fastboot as fb

OPTIONS = {"n_resamples": 199, "random_state": 0}
VALUES = np.random.default_rng(0).normal(10, size=40)


def test_pairs_of_ratios_are_labeled_as_quotients():
    options = {"pairs": True, "effect": "ratio", **OPTIONS}
    arms = fb.compare(VALUES, between=["a", "b"] * 20, **options)
    assert arms["b / a"].estimate == pytest.approx(VALUES[1::2].mean() / VALUES[::2].mean())
    predictions = {"a": VALUES + 1, "b": VALUES * 1.3}
    models = fb.compare_predictions(VALUES, predictions, metrics="mean_absolute_error", **options)
    assert models["b / a"].estimate == pytest.approx(0.3 * VALUES.mean())


@pytest.mark.parametrize(
    ("label", "expected"), [("a\nb", r"a\nb"), ("a\r\tb", r"a\r\tb"), ("é\u2028b", r"é\u2028b")]
)
def test_control_characters_in_a_label_are_printed_escaped(label, expected):
    segments = fb.bootstrap(VALUES, by=[label, "ü"] * 20, **OPTIONS)
    columns = fb.compare({"baseline": VALUES, label: VALUES[::-1]}, **OPTIONS)
    for result in (segments, columns):
        assert repr(result).splitlines()[1].startswith(expected)
        assert result.names[0][0] == label


def test_negative_zero_is_printed_as_zero():
    result = fb.bootstrap(np.tile([-1.0, 1.0], 20), **OPTIONS).transform(np.negative)
    assert repr(result).splitlines()[1].split()[1] == "0"
