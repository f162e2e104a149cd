"""Absorbed effects give the inference of the same model with dummy terms."""

import warnings

import numpy as np
import pandas as pd
import pytest
import threadpoolctl

import fastboot as fb
from fastboot.regression import effects, fit, wild


@pytest.fixture
def panel():
    rng, row_count = np.random.default_rng(0), 240
    firm = rng.integers(30, size=row_count)
    x, z, noise = rng.normal(size=(3, row_count))
    columns = {
        "y": 0.2 * x + rng.normal(size=30)[firm] + noise,
        "x": x,
        "z": z,
        "firm": firm,
        "state": firm // 2,
        "region": firm // 6,
        "year": rng.integers(5, size=row_count),
        "batch": rng.permutation(row_count) // 2,
        "weight": rng.uniform(1, 3, row_count),
    }
    return pd.DataFrame(columns)


def assert_absorbed_equals_dummies(table, factors, **options):
    options = {"n_resamples": 199, "random_state": 0, **options}
    absorbed = fb.regress(f"y ~ x + z | {' + '.join(factors)}", table, **options)
    with warnings.catch_warnings():
        # The dummies' own coefficients may be unbounded or undefined.
        warnings.filterwarnings("ignore", "(?s).*(Intercept|C\\()", UserWarning)
        terms = " + ".join(f"C({name})" for name in factors)
        dummies = fb.regress(f"y ~ x + z + {terms}", table, **options)
    for name in ("x", "z"):
        actual, expected = absorbed[name], dummies[name]
        np.testing.assert_allclose(actual.replicates, expected.replicates, atol=1e-6)
        assert actual.interval() == pytest.approx(expected.interval(), abs=1e-5)
        assert actual.p_value == pytest.approx(expected.p_value, abs=1e-5)


@pytest.mark.parametrize("scheme", [fb.Wild(), fb.Multinomial()])
@pytest.mark.parametrize("groups", [None, "state", "batch"])
@pytest.mark.parametrize("factors", [["firm"], ["year", "firm"], ["region", "year"]])
def test_absorbed_effects_equal_dummy_terms(panel, factors, groups, scheme):
    assert_absorbed_equals_dummies(
        panel, factors, groups=groups, scheme=scheme, sample_weight="weight"
    )


@pytest.mark.parametrize(
    "options",
    [
        {"scheme": fb.Wild("mammen"), "groups": "year"},
        {"scheme": fb.Bayesian()},
        {"scheme": fb.Blocks(4)},
        {"scheme": fb.Crossed(np.arange(240) % 15, np.arange(240) // 15)},
        {"scheme": fb.RaoWu(), "groups": "state", "strata": "region"},
        {"scheme": fb.Multinomial(), "method": "bca", "groups": "state"},
        {"strata": "year"},
    ],
)
def test_absorbed_effects_equal_dummy_terms_under_each_scheme(panel, options):
    assert_absorbed_equals_dummies(panel, ["firm", "year"], **options)


def test_sparse_scores_equal_dense_scores(panel, monkeypatch):
    monkeypatch.setattr(wild, "_MAX_APPENDED_LEVELS", 0)
    monkeypatch.setattr(wild, "_MAX_SCORE_FLOATS", 1)
    monkeypatch.setattr(effects, "CHUNK_SIZE", 64)
    assert_absorbed_equals_dummies(panel, ["firm", "year"], groups="state")


@pytest.mark.parametrize("scheme", [fb.Wild(), fb.Multinomial()])
@pytest.mark.parametrize("pupil_count", [1, 5])
def test_matched_pairs_equal_dummy_terms(scheme, pupil_count):
    rng, school = np.random.default_rng(0), np.arange(80).repeat(pupil_count)
    y, z = rng.normal(size=(2, len(school))) + rng.normal(size=(2, 80))[:, school]
    table = pd.DataFrame({"y": y, "x": school % 2, "z": z, "pair": school // 2})
    assert_absorbed_equals_dummies(table, ["pair"], groups=school, scheme=scheme)


@pytest.mark.parametrize("scheme", [fb.Wild(), fb.Multinomial()])
@pytest.mark.parametrize("factors", ["firm", "firm + year"])
def test_redundant_factor_does_not_change_inference(panel, scheme, factors):
    options = {"scheme": scheme, "n_resamples": 199, "random_state": 0}
    expected = fb.regress(f"y ~ x | {factors}", panel, **options)
    actual = fb.regress(f"y ~ x | region + {factors}", panel, **options)
    np.testing.assert_allclose(actual.interval(), expected.interval(), atol=1e-6)


def test_single_treated_state_has_unbounded_interval():
    state, quarter = np.divmod(np.arange(160), 8)
    table = pd.DataFrame({"state": state, "quarter": quarter, "t": (state == 0) & (quarter > 3)})
    table["y"] = np.random.default_rng(0).normal(size=160)
    with pytest.warns(UserWarning, match="single treated group"):
        result = fb.regress("y ~ t | state + quarter", table, groups="state", n_resamples=199)
    assert result["t"].interval() == (-np.inf, np.inf)
    assert np.isnan(result["t"].p_value)


@pytest.mark.parametrize("scheme", [fb.Wild(), fb.Multinomial()])
def test_footer_names_absorbed_effects(panel, scheme):
    result = fb.regress("y ~ x | firm + year", panel, scheme=scheme, n_resamples=199)
    assert "Absorbed fixed effects: firm, year." in repr(result)


@pytest.mark.parametrize("scheme", [fb.Wild(), fb.Multinomial()])
def test_level_limit_applies_only_to_levels_that_span_groups(panel, scheme, monkeypatch):
    monkeypatch.setattr(effects, "_MAX_DENSE_LEVELS", 4)
    options = {"scheme": scheme, "groups": "state", "n_resamples": 199}
    fb.regress("y ~ x | firm + state", panel, **options)
    with pytest.raises(ValueError, match="5 levels outside the largest"):
        fb.regress("y ~ x | firm + year", panel, **options)


def test_fit_limits_blas_threads(panel, monkeypatch):
    thread_counts = []

    def record_thread_counts(*arguments):
        libraries = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
        thread_counts.extend(library["num_threads"] for library in libraries)

    monkeypatch.setattr(fit, "_check_rank", record_thread_counts)
    with threadpoolctl.threadpool_limits(2, "blas"):
        fb.regress("y ~ x", panel, n_resamples=199)
    assert set(thread_counts) == {1}
