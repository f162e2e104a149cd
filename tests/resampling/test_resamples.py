import pickle

import numpy as np
import pytest
from scipy import stats

import fastboot as fb


class RandomSizeScheme(fb.Scheme):
    def draw(self, n, rng):
        return rng.integers(n, size=rng.integers(1, n + 1))


def make_random_design(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(24, 700))
    groups = rng.permutation(n) // rng.integers(1, 5) if rng.random() < 0.5 else None
    strata = (np.arange(n) if groups is None else groups) % 3 if rng.random() < 0.5 else None
    probabilities = 1.0 + (np.arange(n) if groups is None else groups) % 4
    scheme = [
        None,
        fb.Multinomial(0.6),
        fb.Multinomial(40.0),
        fb.Multinomial(p=probabilities),
        fb.WeightLimited(rng.random(n)),
        fb.Subsample(0.7),
        RandomSizeScheme(),
        fb.Poisson(),
        fb.Blocks(3, rng.choice(["circular", "moving", "stationary"]).item()),
    ][seed % 9]
    if isinstance(scheme, fb.Blocks):
        groups = None
    if isinstance(scheme, fb.Poisson):
        strata = None
    return n, {"scheme": scheme, "groups": groups, "strata": strata, "random_state": seed}


@pytest.mark.parametrize("seed", range(72))
def test_resamples_views_slices_and_pickles_describe_the_same_draws(seed):
    n, design = make_random_design(seed)
    resamples = fb.Resamples(n, 23, **design)
    indices, counts = resamples.indices(), resamples.counts()
    assert (indices[0].dtype, counts.dtype, len(indices)) == (np.int32, np.int32, 23)
    np.testing.assert_array_equal(counts, [np.bincount(rows, minlength=n) for rows in indices])
    np.testing.assert_array_equal(resamples.oob(), counts == 0)
    np.testing.assert_array_equal(resamples[17].indices(), indices[17])
    np.testing.assert_array_equal(resamples[-1].oob(), counts[-1] == 0)
    np.testing.assert_array_equal(resamples[20:3:-4].counts(), counts[20:3:-4])
    np.testing.assert_array_equal(
        np.vstack([b.counts() for b in resamples.batches(20 * n)]), counts
    )
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(resamples)).counts(), counts)
    np.testing.assert_array_equal(fb.Resamples(n, 5, **design).counts(), counts[:5])
    assert len(resamples[:0].indices()) == len(resamples[:0].counts()) == 0


@pytest.mark.parametrize("scheme", [None, fb.WeightLimited(np.arange(3000.0))])
def test_resamples_do_not_depend_on_n_jobs(scheme):
    resamples = fb.Resamples(3000, 701, scheme=scheme, random_state=0)
    np.testing.assert_array_equal(resamples.counts(n_jobs=1), resamples.counts(n_jobs=2))
    np.testing.assert_array_equal(*(np.concatenate(resamples.indices(n_jobs=k)) for k in (1, -1)))


def test_counts_are_multinomial():
    n, counts = 8, fb.Resamples(8, 400_000, random_state=0).counts()
    assert stats.chisquare(counts.sum(axis=0)).pvalue > 1e-3
    np.testing.assert_allclose(np.cov(counts.T), np.eye(n) - 1 / n, atol=0.01)
    assert (counts == 0).mean() == pytest.approx((1 - 1 / n) ** n, abs=1e-3)


def test_indices_of_adjacent_draws_resamples_and_seeds_are_independent():
    first, second = (fb.Resamples(10, 20_000, random_state=seed).indices() for seed in (1, 2))
    for a, b in [
        (first[:, :-1], first[:, 1:]),
        (first[:-1], first[1:]),
        (first, second),
        (first[1:], second[:-1]),
    ]:
        assert stats.chisquare(np.bincount((10 * a + b).ravel())).pvalue > 1e-3


def test_resamples_of_adjacent_seeds_are_distinct():
    indices = np.vstack([fb.Resamples(30, 5000, random_state=s).indices() for s in (1, 2)])
    assert len(np.unique(indices, axis=0)) == 10_000


@pytest.mark.parametrize("make_generator", [np.random.default_rng, np.random.RandomState])
def test_resamples_advances_generator_once_per_construction(make_generator):
    rng = make_generator(0)
    first, second = (fb.Resamples(50, 2, random_state=rng) for _ in range(2))
    assert not np.array_equal(first.indices(), second.indices())
    assert np.array_equal(
        first.indices(), fb.Resamples(50, 2, random_state=make_generator(0)).indices()
    )


def test_random_state_none_is_resolved_once_and_seed_sequence_is_reproducible():
    resamples, sequence = fb.Resamples(50, 2), np.random.SeedSequence(4)
    assert np.array_equal(resamples.indices(), resamples.indices())
    assert not np.array_equal(resamples.indices(), fb.Resamples(50, 2).indices())
    assert np.array_equal(*(fb.Resamples(50, 2, random_state=sequence).indices() for _ in "ab"))


def test_counts_raises_instead_of_overflowing_dtype():
    resamples = fb.Resamples(2, 3, scheme=fb.Multinomial(10_000), random_state=0)
    assert resamples.counts(np.int16).sum(axis=1).tolist() == [10_000] * 3
    for dtype in (np.uint8, np.float16):
        with pytest.raises(OverflowError, match="cannot hold"):
            resamples.counts(dtype)
    with pytest.raises(TypeError, match="dtype"):
        resamples.counts(bool)


@pytest.mark.parametrize("view", ["indices", "counts", "oob"])
@pytest.mark.parametrize("scheme", [None, fb.Poisson()])
def test_views_exceeding_memory_raise_and_suggest_batches(view, scheme):
    with pytest.raises(MemoryError, match=r"GiB.*batches\(\)"):
        getattr(fb.Resamples(10**7, 10**7, scheme=scheme), view)()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n": 0}, "n must"),
        ({"n": 2**31}, r"2\*\*31"),
        ({"n": 5.0}, "n must"),
        ({"n_resamples": 0}, "n_resamples"),
        ({"random_state": -1}, "random_state"),
        ({"random_state": "a"}, "random_state"),
        ({"scheme": "poisson"}, "scheme"),
        ({"strata": [0, 0, 1, 1]}, "strata has 4 rows"),
        ({"groups": ["a"] * 9 + [None]}, "groups has missing"),
        ({"groups": ["a"] * 9 + [np.nan]}, "groups has missing"),
    ],
)
def test_resamples_error_names_the_invalid_argument(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fb.Resamples(**{"n": 10, "n_resamples": 5} | arguments)


def test_getitem_rejects_out_of_range_index():
    with pytest.raises(IndexError, match="index 5 is out of range"):
        fb.Resamples(10, 5)[5]


def test_resamples_reads_structured_array_fields_as_label_columns():
    columns = np.arange(12) // 6, np.array(["a", "b"] * 6)
    counts = [
        fb.Resamples(12, 20, groups=labels, strata=columns[0], random_state=0).counts()
        for labels in (np.rec.fromarrays(columns), columns)
    ]
    np.testing.assert_array_equal(*counts)
