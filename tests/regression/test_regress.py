"""`regress`: the wild and the pairs bootstrap, against explicit refits."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fastboot as fb


@pytest.fixture
def panel(rng):
    state = np.arange(9).repeat(rng.integers(8, 20, 9))
    x, year = rng.normal(size=len(state)), rng.integers(4, size=len(state))
    law, weight = 1.0 * ((state < 4) & (year > 1)), rng.uniform(1, 3, len(state))
    y = 0.3 * x + rng.normal(size=9)[state] + rng.normal(size=len(state))
    return pd.DataFrame(
        {"y": y, "x": x, "law": law, "state": state, "year": year, "weight": weight}
    )


def compute_reference_p_value(X, y, cluster, term, null, multipliers):
    """Refit on each wild resample, with residuals from restricted leave-one-cluster-out fits."""
    inverse = np.linalg.pinv(X)

    def compute_t_statistic(response, null_value):
        coefficients = inverse @ response
        influence = inverse[term] * (response - X @ coefficients)
        return (coefficients[term] - null_value) / np.linalg.norm(np.bincount(cluster, influence))

    other_terms = np.delete(X, term, 1)
    restricted_y = y - null * X[:, term]
    residuals = np.empty(len(y))
    for g in np.unique(cluster):
        coefficients = np.linalg.lstsq(other_terms[cluster != g], restricted_y[cluster != g])[0]
        residuals[cluster == g] = (restricted_y - other_terms @ coefficients)[cluster == g]
    return np.mean(
        np.abs([compute_t_statistic(w * residuals, 0) for w in multipliers])
        > abs(compute_t_statistic(y, null))
    )


@pytest.mark.parametrize("distribution", ["rademacher", "webb", "mammen"])
@pytest.mark.parametrize("groups", ["state", None])
def test_wild_p_values_and_bounds_match_explicit_refits(panel, distribution, groups):
    options = {"groups": groups, "sample_weight": "weight", "n_resamples": 599}
    result = fb.regress("y ~ x + law", panel, scheme=fb.Wild(distribution), **options)
    multipliers = result.resamples.counts()
    root_weights = np.sqrt(panel.weight.to_numpy())
    X = np.c_[root_weights, panel[["x", "law"]].to_numpy() * root_weights[:, None]]
    y = panel.y.to_numpy() * root_weights
    cluster = panel.state.to_numpy() if groups else np.arange(len(y))
    assert len(multipliers) == (512 if groups and distribution == "rademacher" else 599)
    expected = max(
        compute_reference_p_value(X, y, cluster, 2, 0, multipliers), 2 / (len(multipliers) + 1)
    )
    assert result["law"].p_value == pytest.approx(expected)
    low = result["x"].low
    outside, inside = (
        compute_reference_p_value(X, y, cluster, 1, low + step, multipliers)
        for step in (-1e-6, 1e-6)
    )
    assert outside < 0.05 < inside


def test_absorbed_effects_match_dummy_estimates(panel):
    options = {"groups": "state", "sample_weight": "weight", "random_state": 0}
    dummies = fb.regress("y ~ x + law + C(year)", panel, **options)["law"]
    assert fb.regress("y ~ x + law | year", panel, **options)["law"].estimate == pytest.approx(
        dummies.estimate
    )
    with pytest.warns(UserWarning, match="single treated group"):
        dummies = fb.regress("y ~ x + law + C(state)", panel, **options)["law"]
    absorbed = fb.regress("y ~ x + law | state", panel, **options)["law"]
    assert absorbed.interval() == pytest.approx(dummies.interval(), rel=1e-4)


def test_single_treated_cluster_has_no_p_value(panel):
    with pytest.warns(UserWarning, match="single treated group"):
        result = fb.regress(
            "y ~ x + treated", panel.assign(treated=panel.state == 2), groups="state"
        )
    assert result["treated"].interval() == (-np.inf, np.inf)
    assert np.isnan(result["treated"].p_value)
    assert np.isfinite(result["x"].low)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + I(2 * x)", "linear combination of the terms"),
        ("y ~ year | year", "and the fixed effects"),
        ("y ~ np.log(x)", "not defined"),
        ("y ~ lwa", "Did you mean 'law'"),
    ],
)
def test_regress_error_names_the_term(panel, formula, message):
    with pytest.raises(ValueError, match=message):
        fb.regress(formula, panel)


def test_regress_omits_missing_rows_of_a_polars_frame(panel):
    incomplete = panel.assign(x=panel.x.where(panel.index > 5), era="era " + panel.year.astype(str))
    with pytest.raises(ValueError, match="'x' has missing"):
        fb.regress("y ~ x", incomplete)
    expected = fb.regress("y ~ x + era", incomplete.dropna(), random_state=0)
    actual = fb.regress(
        "y ~ x + era", pl.from_pandas(incomplete), nan_policy="omit", random_state=0
    )
    np.testing.assert_allclose(actual.interval(), expected.interval())


def test_pairs_replicates_match_refits_on_resampled_rows(panel):
    scheme = fb.Crossed(panel.state, panel.index % 7)
    result = fb.regress("y ~ x", panel, scheme=scheme, n_resamples=99, random_state=0)
    rows = panel.iloc[result.resamples[3].indices()]
    np.testing.assert_allclose(result.replicates[3], np.polyfit(rows.x, rows.y, 1)[::-1])


@pytest.mark.parametrize("scheme", [fb.RaoWu(), None])
def test_intercept_interval_matches_mean_interval_for_few_units(scheme):
    rng, unit = np.random.default_rng(0), np.arange(120) // 20
    table = pd.DataFrame({"y": rng.normal(size=6)[unit] + rng.normal(size=120) + 0.15})
    design = {"groups": unit, "strata": unit // 2, "scheme": scheme, "random_state": 0}
    fitted, mean = fb.regress("y ~ 1", table, **design), fb.bootstrap(table, **design).test(0)
    assert np.ravel(fitted.interval()) == pytest.approx(np.ravel(mean.interval()), abs=0.03)
    assert mean.p_value - 0.01 < fitted.p_value < 0.3
