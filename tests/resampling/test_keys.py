import numba
import numpy as np
import pytest

import fastboot as fb

LABELS = np.arange(40) % 4


@pytest.mark.parametrize(
    "design",
    [
        {"groups": LABELS},
        {"strata": LABELS},
        {"strata": np.sort(LABELS)},
        {"scheme": fb.Blocks(4)},
        {"scheme": fb.Poisson()},
        {"scheme": fb.Multinomial(p=LABELS + 1)},
    ],
)
def test_keys_raises_where_uniform_indices_would_draw_other_rows(design):
    with pytest.raises(ValueError, match=r"keys\(\) needs the scheme Multinomial"):
        fb.Resamples(40, 3, **design).keys()


@pytest.mark.parametrize("statistic", ["mean", "median"])
def test_keys_of_a_compressed_design_raises_unless_resamples_are_given(statistic, rng):
    values = rng.normal(size=2000)
    with pytest.raises(ValueError, match="resamples=Resamples"):
        fb.bootstrap(values, statistic, n_resamples=99).resamples.keys()

    resamples = fb.bootstrap(values, statistic, resamples=fb.Resamples(2000, 99)).resamples
    actual = np.empty(2000, np.int32)
    fb.uniform_indices(resamples.keys()[5], 2000, actual)
    np.testing.assert_array_equal(actual, resamples[5].indices())


@pytest.mark.parametrize(
    "design", [{}, {"scheme": fb.Multinomial(25)}, {"strata": np.zeros(40)}, {"groups": range(40)}]
)
def test_uniform_indices_accepts_keys_as_python_integers(design):
    resamples = fb.Resamples(40, 8, random_state=0, **design)
    keys = resamples.keys().tolist()
    assert min(keys) < 2**63 < max(keys)
    actual = np.empty_like(resamples.indices())
    for index in np.argsort(resamples.keys()):
        fb.uniform_indices(keys[index], 40, actual[index])
    np.testing.assert_array_equal(actual, resamples.indices())


@pytest.mark.parametrize("compile_function", [lambda function: function, numba.njit])
def test_uniform_indices_rejects_a_dtype_that_cannot_hold_the_indices(compile_function):
    draw_indices = compile_function(lambda key, n, out: fb.uniform_indices(key, n, out))
    out = np.empty(1000, np.int16)
    draw_indices(np.uint64(1), 2**15, out)
    assert out.min() >= 0
    with pytest.raises(ValueError, match="dtype of out"):
        draw_indices(np.uint64(1), 2**15 + 1, out)
