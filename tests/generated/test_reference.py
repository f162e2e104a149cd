"""Each generated call is rejected by fastboot itself, or gives the reference's values."""

from hypothesis import given

from .profiles import make_settings
from .properties import (
    assert_interval_is_ordered,
    assert_matches_reference,
    assert_pickles_and_prints,
)
from .strategies import generate_model_calls, generate_table_calls


def assert_call_is_correct(runner, call):
    if (result := runner.run(call)) is not None:
        assert_matches_reference(call, result)
        assert_interval_is_ordered(result)
        assert_pickles_and_prints(result)


@make_settings(150)
@given(generate_table_calls(["bootstrap", "compare", "compare_samples"]))
def test_statistics_match_reference(runner, call):
    assert_call_is_correct(runner, call)


@make_settings(80)
@given(generate_table_calls(["score_predictions", "compare_predictions"]))
def test_metrics_match_reference(runner, call):
    assert_call_is_correct(runner, call)


@make_settings(15)
@given(generate_table_calls(["curve"]))
def test_curves_match_reference(runner, call):
    assert_call_is_correct(runner, call)


@make_settings(30)
@given(generate_model_calls())
def test_models_match_reference(runner, call):
    assert_call_is_correct(runner, call)
