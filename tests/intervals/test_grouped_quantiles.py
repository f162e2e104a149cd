"""Bounds of a quantile when groups are resampled."""

import numpy as np
import pytest

import fastboot as fb


def test_grouped_quantile_is_bounded_only_if_many_groups_exceed_it():
    rng, unit = np.random.default_rng(0), np.arange(6000) // 200
    statistic, options = fb.statistics.quantile(0.95), {"groups": unit, "n_resamples": 299}
    assert fb.bootstrap(rng.normal(size=6000), statistic, **options).high < 2
    with pytest.warns(UserWarning, match="is open"):
        assert fb.bootstrap(np.arange(6000), statistic, **options).high == np.inf
