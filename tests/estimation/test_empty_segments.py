import numpy as np
import pytest

import fastboot as fb

OPTIONS = {"n_resamples": 199, "random_state": 0}


@pytest.mark.parametrize("effect", ["difference", "ratio", "standardized"])
def test_paired_effect_is_undefined_in_a_segment_without_common_rows(effect, rng):
    table = dict(zip("abc", rng.normal(10, size=(3, 60)), strict=True))
    table["a"][:15] = table["b"][15:30] = np.nan
    segments = np.repeat(["disjoint", "complete"], 30)
    with pytest.warns(UserWarning, match="There is no interval"):
        result = fb.compare(
            table, by=segments, pairs=True, effect=effect, nan_policy="omit", **OPTIONS
        )
    assert np.isnan(result["disjoint"].estimate).tolist() == [True, False, False]
    assert np.isfinite(result["complete"].low).all()


def test_resamples_have_zero_counts_in_a_segment_whose_frequencies_are_zero(rng):
    frequencies = np.repeat([0, 3], [2, 20])
    with pytest.warns(UserWarning, match="There is no interval"):
        result = fb.bootstrap(
            rng.normal(size=22), by=frequencies > 0, frequencies=frequencies, **OPTIONS
        )
    counts = result.resamples.counts()
    assert not counts[:, :2].any()
    assert (counts.sum(axis=1) == 60).all()
