import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import fastboot as fb
from fastboot.resampling.count_sampling import CategorySampler
from fastboot.resampling.rng.generator import derive_keys


def make_resamples(n, scheme=None, n_resamples=20_000, **design):
    return fb.Resamples(n, n_resamples, scheme=scheme, random_state=0, **design)


@pytest.mark.parametrize(
    ("scheme", "expected"),
    [
        (fb.Multinomial(), 1),
        (fb.Multinomial(22), 2),
        (fb.Multinomial(p=np.arange(11)), np.arange(11) / 5),
        (fb.WeightLimited(np.full(11, 0.1)), 1),
        (fb.Subsample(4), 4 / 11),
        (fb.Poisson(), 1),
        (fb.Bayesian(), 1),
        (fb.Blocks(3), 1),
        (fb.Blocks(2.5, "stationary"), 1),
        (fb.Blocks(3, "moving"), np.array([4, 8, 11, 11, 11, 11, 11, 11, 11, 7, 3]) / 9),
    ],
    ids=repr,
)
def test_scheme_gives_each_row_its_expected_count(scheme, expected):
    np.testing.assert_allclose(
        make_resamples(11, scheme).counts().mean(axis=0), expected, atol=0.035
    )


@pytest.mark.parametrize("limit", [0.0, 0.7, 25.0, 900.5])
def test_weight_limited_stops_at_the_first_row_that_does_not_fit(limit):
    weights = np.array([0.0, 0.3, 1.5, 2.25, 9.0])
    limited = make_resamples(5, fb.WeightLimited(weights, limit), 60).indices()
    longer = make_resamples(5, fb.WeightLimited(weights, limit + 100), 60).indices()
    for rows, candidates in zip(limited, longer, strict=True):
        draw_count = np.searchsorted(weights[candidates].cumsum(), limit, side="right")
        np.testing.assert_array_equal(rows, candidates[:draw_count])
    assert limited.offsets[-1] == len(limited.values)


def test_weight_limited_divides_limit_among_strata():
    weights, strata = np.array([1, 1, 3, 3]), np.array([0, 0, 1, 1])
    counts = make_resamples(4, fb.WeightLimited(weights, 16), 50, strata=strata).counts()
    assert set(counts[:, :2].sum(axis=1)) == set(counts[:, 2:].sum(axis=1)) == {4}


def test_multinomial_never_draws_row_with_zero_probability():
    p = np.random.default_rng(0).random(500) ** 8 * (np.arange(500) % 2)
    assert not make_resamples(500, fb.Multinomial(p=p), 2000).counts()[:, ::2].any()


def test_groups_are_drawn_whole_and_equally_often():
    groups = np.array(list("abacccbd"))
    counts = make_resamples(8, groups=groups).counts()
    np.testing.assert_array_equal(counts, counts[:, [0, 1, 0, 3, 3, 3, 1, 7]])
    assert set(counts[:, [0, 1, 3, 7]].sum(axis=1)) == {4}
    np.testing.assert_allclose(counts.mean(axis=0), 1, atol=0.03)


@pytest.mark.parametrize(
    ("scheme", "sizes"),
    [
        (None, [98, 2]),
        (fb.Multinomial(20), [19, 1]),
        (fb.Subsample(0.2), [19, 1]),
        (fb.Subsample(1.0), [98, 2]),
        (fb.Multinomial(p=np.arange(1, 101)), [98, 2]),
        (fb.Bayesian(), [98, 2]),
        (fb.Blocks(1), [98, 2]),
    ],
    ids=repr,
)
def test_strata_preserve_their_sizes_with_at_least_one_draw_each(scheme, sizes):
    is_rare = np.isin(np.arange(100), [10, 50])
    counts = make_resamples(100, scheme, 200, strata=is_rare).counts()
    np.testing.assert_allclose(counts @ np.column_stack([~is_rare, is_rare]), [sizes] * 200)


def test_strata_preserve_their_group_counts():
    groups = np.array([0, 1, 1, 2, 3, 3, 3, 4])
    counts = make_resamples(8, groups=groups, strata=groups % 2).counts()
    assert set(counts[:, [0, 3, 7]].sum(axis=1)) == {3}
    assert set(counts[:, [1, 4]].sum(axis=1)) == {2}


def test_labels_of_any_type_give_the_same_draws():
    a, b = np.array([5, 5, 2, 2, 5, 2, 9, 9]), np.array(list("xyxxxxyy"))
    joint = [f"{i}{j}" for i, j in zip(a, b, strict=True)]
    expected = make_resamples(8, None, 9, strata=[0, 1, 2, 2, 0, 2, 3, 3]).indices()
    for labels in [
        joint,
        np.array(joint),
        np.array(joint, "S"),
        np.array(joint, "T"),
        pd.Categorical(joint),
        pd.Series(joint, dtype="category"),
        pl.Series(joint),
        (a, b),
        [a, b],
        list(zip(a, b, strict=True)),
        pd.DataFrame({"a": a, "b": b}),
        pl.DataFrame({"a": a, "b": b}),
        [1, "1", 0.5, 0.5, 1, 0.5, "x", "x"],
        np.array([0.0, 1, 2, 2, -0.0, 2, 3, 3]),
        2**62 + np.array([0, 1, 2, 2, 0, 2, 3, 3]),
        np.array([0, 1, 2, 2, 0, 2, 3, 3], "datetime64[D]"),
    ]:
        np.testing.assert_array_equal(make_resamples(8, None, 9, strata=labels).indices(), expected)


def test_subsample_draws_every_ordered_sample_with_equal_probability():
    rows = make_resamples(5, fb.Subsample(3)).indices()
    _, observed = np.unique(rows, axis=0, return_counts=True)
    assert len(observed) == 5 * 4 * 3
    assert stats.chisquare(observed).pvalue > 1e-3


def test_poisson_counts_are_independent():
    np.testing.assert_allclose(
        np.cov(make_resamples(6, fb.Poisson()).counts().T), np.eye(6), atol=0.04
    )


def test_bayesian_weights_are_dirichlet_and_have_no_indices():
    resamples = make_resamples(6, fb.Bayesian())
    assert stats.kstest(resamples.counts()[:, 2] / 6, stats.beta(1, 5).cdf).pvalue > 1e-3
    for view in (resamples.indices, resamples.oob, resamples[0].indices):
        with pytest.raises(ValueError, match="Bayesian"):
            view()
    with pytest.raises(TypeError, match="dtype"):
        resamples.counts(int)


@pytest.mark.parametrize("length", [3, 20])
def test_blocks_draws_runs_of_consecutive_rows(length):
    is_within_block = np.arange(1, 50) % length != 0
    assert (
        np.diff(make_resamples(50, fb.Blocks(length), 300).indices())[:, is_within_block] % 50 == 1
    ).all()
    assert (
        np.diff(make_resamples(50, fb.Blocks(length, "moving"), 300).indices())[:, is_within_block]
        == 1
    ).all()
    breaks = np.diff(make_resamples(50, fb.Blocks(length, "stationary")).indices()) % 50 != 1
    np.testing.assert_allclose(breaks.mean(axis=0), 0.98 / length, atol=0.015)


@pytest.mark.parametrize("has_fixed_totals", [True, False])
def test_category_sampler_counts_are_multinomial(has_fixed_totals):
    sizes, offsets = np.array([3, 697, 100]), np.array([0, 3, 700, 800])
    sampler = CategorySampler(sizes, offsets, has_fixed_totals=has_fixed_totals)
    counts = sampler.draw_counts(derive_keys(0, range(20_000)))
    totals = np.add.reduceat(counts, offsets[:-1], axis=1, dtype=int)
    assert set(totals.sum(axis=1)) == {800}
    np.testing.assert_allclose(
        totals.var(axis=0), (not has_fixed_totals) * sizes * (1 - sizes / 800), 0.05
    )
    assert stats.chisquare(counts.sum(axis=0)).pvalue > 1e-3
    trials = 697 if has_fixed_totals else 800
    observed = np.bincount(np.minimum(counts[:, 3:700], 7).ravel())
    expected = np.diff([0, *stats.binom.cdf(np.arange(7), trials, 1 / trials), 1]) * observed.sum()
    assert stats.chisquare(observed, expected).pvalue > 1e-3


class OutOfRangeScheme(fb.Scheme):
    def draw(self, n, rng):
        return np.array([n])


@pytest.mark.parametrize(
    ("make_invalid", "message"),
    [
        (lambda: fb.WeightLimited([1, -1]), "weights has negative"),
        (lambda: fb.WeightLimited([1, None]), "weights has missing"),
        (lambda: fb.WeightLimited([0, 0]), "above zero"),
        (lambda: fb.WeightLimited([1e-9, 0], limit=1e6), "fit in memory"),
        (lambda: fb.WeightLimited([1, 2], limit=np.inf), "limit"),
        (lambda: make_resamples(3, fb.WeightLimited([1, 2])), "weights has 2"),
        (lambda: make_resamples(2, fb.WeightLimited([0, 2]), strata=[0, 1]), "stratum"),
        (lambda: make_resamples(2, fb.Multinomial(p=[0, 2]), strata=[0, 1]), "stratum"),
        (lambda: make_resamples(2, fb.Multinomial(p=[1, 2]), groups=[0, 0]), "within a group"),
        (lambda: make_resamples(4, fb.Multinomial(1), strata=[0, 0, 1, 1]), "too few"),
        (lambda: fb.Multinomial(0.0), "size"),
        (lambda: make_resamples(4, fb.Subsample(5)), "only 4"),
        (lambda: make_resamples(4, fb.Poisson(), strata=[0, 0, 1, 1]), "strata"),
        (lambda: make_resamples(4, fb.Blocks(2), groups=[0, 0, 1, 1]), "does not support groups"),
        (lambda: make_resamples(11, fb.Blocks(11)), "length below the 11 rows"),
        (lambda: fb.Blocks(3, "circle"), "Did you mean 'circular'"),
        (lambda: make_resamples(3, groups=[0, 0, 1], strata=[0, 1, 1]), "more than one stratum"),
        (lambda: make_resamples(3, OutOfRangeScheme(), 1).counts(), "integers from 0 to 2"),
    ],
)
def test_invalid_design_raises_with_the_cause(make_invalid, message):
    with pytest.raises(ValueError, match=message):
        make_invalid()
