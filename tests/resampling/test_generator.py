import numba
import numpy as np
import pytest
from scipy import stats

import fastboot as fb
from fastboot.resampling.count_sampling import _draw_totals
from fastboot.resampling.rng import generator, variates
from fastboot.resampling.schemes.multinomial import _fill_short_counts

UINT64_MASK = 2**64 - 1


def generate_reference_word(key, counter):
    z = (key + (counter + 1) * 0x9E3779B97F4A7C15) & UINT64_MASK
    z = ((z ^ z >> 30) * 0xBF58476D1CE4E5B9) & UINT64_MASK
    z = ((z ^ z >> 27) * 0x94D049BB133111EB) & UINT64_MASK
    return z ^ z >> 31


def draw_reference_integer(key, counter, bound):
    bits = generate_reference_word(key, counter // 2) >> 32 * (counter % 2) & 0xFFFFFFFF
    attempt = 0
    while bits * bound % 2**32 < 2**32 % bound:
        substream_key = generate_reference_word(key, -2 - counter)
        bits = generate_reference_word(substream_key, attempt) & 0xFFFFFFFF
        attempt += 1
    return bits * bound >> 32


@numba.njit
def fill_words(key, out):
    for i in range(len(out)):
        out[i] = generator.generate_word(key, i)


def generate_words(key, size):
    words = np.empty(size, np.uint64)
    fill_words(np.uint64(key), words)
    return words


def test_generate_word_matches_published_splitmix64_sequence():
    assert generate_words(1234567, 5).tolist() == [
        6457827717110365317,
        3203168211198807973,
        9817491932198370423,
        4593380528125082431,
        16408922859458223821,
    ]


@pytest.mark.parametrize("bound", [1, 7, 150, 10**6, 3 * 2**29, 2**31 - 1])
def test_uniform_indices_matches_reference_rejection_method(bound):
    out = np.empty(1101, np.int32)
    fb.uniform_indices(np.uint64(99), bound, out)
    assert out.tolist() == [draw_reference_integer(99, i, bound) for i in range(len(out))]


@pytest.mark.parametrize("size", [1, 2000, 2001])
def test_count_uniform_draws_across_streams_matches_each_single_stream(size):
    bound = 2**32 // 1000 + 1  # One draw in 1,000 is rejected.
    keys = generator.derive_keys(1, range(9))
    counts = np.zeros((len(keys), bound), np.uint8)
    # This caller is a cached kernel, whereas a wrapper would be compiled in every test run.
    _fill_short_counts(keys, size, 0, bound, np.empty(generator.BLOCK_SIZE, np.int32), counts)
    for key, stream_counts in zip(keys.tolist(), counts, strict=True):
        indices = np.flatnonzero(stream_counts > 0)
        expected = sorted(draw_reference_integer(key, i, bound) for i in range(size))
        assert indices.repeat(stream_counts[indices]).tolist() == expected


def test_uniform_indices_is_unbiased_for_large_bound():
    # Without rejection, the three residues would have probabilities 3/8, 3/8 and 2/8.
    out = np.empty(300_000, np.int32)
    fb.uniform_indices(np.uint64(1), 3 * 2**29, out)
    assert stats.chisquare(np.bincount(out % 3)).pvalue > 1e-3


def test_uniform_indices_rejects_empty_range():
    with pytest.raises(ValueError, match="n must be"):
        fb.uniform_indices(np.uint64(1), 0, np.empty(3, np.int32))


@numba.njit
def fill_binomials(trials, p, out):
    for i in range(len(out)):
        out[i] = variates.draw_binomial(generator.derive_key(3, i), trials, p)


def draw_binomials(trials, p, size):
    out = np.empty(size, np.int64)
    fill_binomials(trials, p, out)
    return out


@pytest.mark.parametrize(
    ("trials", "p"), [(5, 0.5), (20, 0.5), (1000, 0.009), (1000, 0.011), (300, 0.9), (10**9, 0.3)]
)
def test_draw_binomial_follows_binomial_distribution(trials, p):
    distribution, actual = stats.binom(trials, p), draw_binomials(trials, p, 400_000)
    edges = np.unique(distribution.ppf(np.linspace(0.0005, 0.9, 60)))
    expected = np.diff([0, *distribution.cdf(edges), 1]) * len(actual)
    assert stats.chisquare(np.bincount(np.searchsorted(edges, actual)), expected).pvalue > 1e-3


@pytest.mark.parametrize(
    ("trials", "mean"), [(1024, 1), (1500, 600), (1500, 1499), (1500, 1500), (10**9, 3 * 10**8)]
)
def test_draw_from_table_inverts_binomial_cdf(trials, mean):
    keys = generator.derive_keys(2, range(3000))
    min_count, table = variates.build_binomial_table(trials, mean)
    # This cached kernel draws the total of the first category with `draw_from_table`.
    sizes, totals = np.array([mean, trials - mean]), np.empty((len(keys), 2), np.int64)
    _draw_totals(keys, sizes, min_count, table, np.empty(64, np.uint32), totals)
    uniforms = [
        generate_reference_word(generate_reference_word(key, -2), 0) / 2**64
        for key in keys.tolist()
    ]
    distribution = stats.binom(trials, mean / trials)
    np.testing.assert_array_equal(totals[:, 0], distribution.ppf(uniforms))
    assert distribution.cdf(min_count - 1) + distribution.sf(min_count + len(table) - 1) < 2**-53


def test_draw_binomial_is_constant_for_degenerate_parameters():
    assert set(draw_binomials(9, 1.0, 50)) == {9}
    assert set(draw_binomials(0, 0.3, 50)) == set(draw_binomials(9, 0.0, 50)) == {0}


@numba.njit
def fill_poisson_counts(key, rate, workspace, out):
    return variates.fill_poisson_counts(key, rate, workspace, out)


@pytest.mark.parametrize("rate", [1.0, 0.87, 0.01])
def test_fill_poisson_counts_inverts_poisson_cdf(rate):
    out = np.empty(200_003, np.uint8)
    total = fill_poisson_counts(np.uint64(5), rate, variates.allocate_poisson_workspace(), out)
    leading_bits = generate_words(5, 50_001).view(np.uint16)[: len(out)]
    remainders = generate_words(generate_reference_word(5, -2), len(out)) / 2.0**64
    cdf = stats.poisson(rate).cdf(np.arange(25))
    np.testing.assert_array_equal(out, cdf.searchsorted((leading_bits + remainders) / 65536))
    assert total == out.sum()
