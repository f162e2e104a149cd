"""What cannot matter does not change a result."""

from dataclasses import replace

from hypothesis import assume, given
from hypothesis import strategies as st

from . import invariances
from .calls import Call
from .containers import LAZY_CONTAINERS
from .invariances import assert_invariant
from .profiles import PROFILE, make_settings
from .strategies import (
    IN_MEMORY_CONTAINERS,
    SCHEMES_WITHOUT_GROUPS,
    SCHEMES_WITHOUT_STRATA,
    UNWEIGHTED_STATISTICS,
    generate_model_calls,
    generate_table_calls,
    is_scannable,
)
from .tables import WEIGHTS


def generate_all_calls(**fixed):
    table_calls = generate_table_calls(**fixed)
    return st.integers(0, 4).flatmap(
        lambda k: table_calls if k < 4 else generate_model_calls(**fixed)
    )


@make_settings(20)
@given(generate_table_calls())
def test_result_scales_with_data_unit(runner, call):
    # Zeros and ones are documented to be taken for a rate.
    assume(call.target == "continuous" and call.distribution != "binary")
    invariances.assert_data_unit_invariant(runner, call)


@make_settings(20)
@given(generate_table_calls(), st.sampled_from(list(WEIGHTS)))
def test_result_ignores_weight_unit(runner, call, weights):
    assume(not UNWEIGHTED_STATISTICS.intersection(call.statistics))
    invariances.assert_weight_unit_invariant(runner, replace(call, weights=weights))


@make_settings(20)
@given(generate_table_calls(["compare"], missing=None, frequencies=None))
def test_long_table_equals_wide_table(runner, call):
    assume(not call.arm_count and not call.is_lazy)
    # These schemes, and the algorithms for large samples, draw groups and rows differently.
    assume(call.scheme not in {*SCHEMES_WITHOUT_GROUPS, "weight_limited", "buckets"})
    assume(call.row_count < 1024)
    invariances.assert_layout_invariant(runner, call)


@make_settings(20)
@given(generate_all_calls(groups=None, frequencies=None))
def test_result_ignores_group_for_each_row(runner, call):
    # Buckets hash a group's label, and otherwise a row's number.
    assume(not call.is_lazy and call.scheme not in {*SCHEMES_WITHOUT_GROUPS, "buckets"})
    assert_invariant(runner, call, groups="per_row")


@make_settings(20)
@given(generate_all_calls(strata=None))
def test_result_ignores_single_stratum(runner, call):
    assume(not call.is_lazy and call.scheme not in SCHEMES_WITHOUT_STRATA)
    assume(call.function != "regress" or call.scheme)  # There, strata change the default scheme.
    assert_invariant(runner, call, strata="single")


@make_settings(12)
@given(generate_model_calls(["regress"]))
def test_regress_ignores_formula_spelling(runner, call):
    invariances.assert_formula_invariant(runner, call)


@make_settings(6)
@given(
    generate_model_calls(["evaluate", "bootstrap_model"], model="ridge", weights=None),
    st.sampled_from(["ridge_in_pipeline", "ridge_after_passthrough"]),
)
def test_result_ignores_estimator_spelling(runner, call, model):
    assert_invariant(runner, call, model=model)


@make_settings(20)
@given(generate_table_calls(container="numpy"), st.sampled_from(IN_MEMORY_CONTAINERS[1:]))
def test_result_ignores_container(runner, call, container):
    assert_invariant(runner, call, container=container)


@make_settings(20)
@given(
    generate_table_calls(container="numpy", scheme="buckets", strata=None, frequencies=None),
    st.sampled_from(list(LAZY_CONTAINERS)),
    st.sampled_from([None, "values", "values_and_labels"]),
)
def test_lazy_table_equals_buckets_in_memory(runner, call, container, missing):
    assume(is_scannable(call))
    assert_invariant(runner, replace(call, missing=missing), container=container)


@make_settings(15)
@given(generate_all_calls(backend="default"), st.sampled_from(PROFILE.backends))
def test_result_ignores_backend(runner, call, backend):
    assert_invariant(runner, call, backend=backend)


@make_settings(15)
@given(generate_all_calls())
def test_replicates_ignore_n_resamples(runner, call):
    invariances.assert_prefix_invariant(runner, call)


def test_weight_unit_does_not_decide_whether_the_jackknife_deletes_a_class(runner):
    call = Call(
        function="score_predictions",
        statistics=("f1_macro",),
        columns=("p",),
        seed=564,
        row_count=12,
        target="multiclass",
        weights="real",
        scheme="moving_blocks",
        strata="several",
        segments="tiny",
    )
    invariances.assert_weight_unit_invariant(runner, call)


def test_data_unit_does_not_decide_whether_a_long_run_variance_is_zero(runner):
    call = Call(function="compare_samples", row_count=12, scheme="circular_blocks", arm_count=2)
    invariances.assert_data_unit_invariant(runner, call)


def test_single_stratum_does_not_prevent_compression(runner):
    call = Call(row_count=1100, distribution="binary")
    assert_invariant(runner, call, strata="single")


def test_weight_unit_does_not_decide_whether_an_auc_is_zero(runner):
    call = Call(
        function="compare_predictions",
        statistics=("roc_auc",),
        columns=("p", "q"),
        seed=3184,
        row_count=16,
        target="binary",
        weights="real",
        segments="balanced",
        contrast="last_baseline",
        effect="ratio",
        scheme="multinomial",
    )
    invariances.assert_weight_unit_invariant(runner, call)
