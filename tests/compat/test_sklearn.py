"""`fastboot.compat.sklearn.resample` against `sklearn.utils.resample`."""

import inspect

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn import utils

from fastboot.compat.sklearn import resample

ROWS = np.arange(100)


def test_resample_signature_matches_sklearn():
    actual, expected = (
        inspect.signature(f).parameters.values() for f in (resample, utils.resample)
    )
    assert [(p.name, p.kind, p.default) for p in actual] == [
        (p.name, p.kind, p.default) for p in expected
    ]


def test_resample_preserves_container_types_and_row_alignment():
    arrays = [
        ROWS,
        ROWS.tolist(),
        pd.DataFrame({"a": ROWS}),
        pl.Series(ROWS),
        pa.array(ROWS),
        sparse.coo_array(ROWS[:, None]),
    ]
    resampled = resample(*arrays, n_samples=130, random_state=0)
    assert [type(array) for array in resampled] == [*map(type, arrays[:-1]), sparse.csr_array]
    for array in [*resampled[:-1], resampled[-1].toarray(), resampled[2].index]:
        np.testing.assert_array_equal(np.ravel(array), resampled[0])
    assert resample() is None


def test_resample_applies_replace_sample_weight_and_stratify():
    assert sorted(resample(ROWS, replace=False)) == ROWS.tolist()
    assert set(resample(ROWS, sample_weight=ROWS < 2)) == {0, 1}
    assert (resample(ROWS, stratify=ROWS < 30, n_samples=10, replace=False) < 30).sum() == 3


def test_resample_defaults_to_numpy_global_seed():
    np.random.seed(0)  # noqa: NPY002
    first, second = resample(ROWS), resample(ROWS)
    np.random.seed(0)  # noqa: NPY002
    assert (np.array_equal(resample(ROWS), first), np.array_equal(first, second)) == (True, False)


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"n_samples": 0}, ValueError),
        ({"n_samples": 0.5}, ValueError),
        ({"n_samples": 101, "replace": False}, ValueError),
        ({"random_state": "a"}, ValueError),
        ({"sample_weight": ROWS, "replace": False}, NotImplementedError),
        ({"sample_weight": ROWS, "stratify": ROWS % 2}, NotImplementedError),
    ],
)
@pytest.mark.parametrize("function", [resample, utils.resample])
def test_resample_exception_types_match_sklearn(function, arguments, error):
    with pytest.raises(error):
        function(ROWS, **arguments)


class TestDeliberateDifferences:
    def test_rare_stratum_gets_at_least_one_draw(self):
        assert (resample(ROWS, stratify=ROWS < 2, n_samples=20) < 2).sum() == 1

    @pytest.mark.parametrize("labels", [[0, 0, 1, 1], np.where(ROWS, 1, np.nan)])
    def test_short_or_missing_labels_raise(self, labels):
        with pytest.raises(ValueError, match="strat"):
            resample(ROWS, stratify=labels)

    def test_series_must_be_aligned(self):
        with pytest.raises(ValueError, match="pandas indexes"):
            resample(pd.Series(ROWS), pd.Series(ROWS)[::-1])


@pytest.mark.parametrize("replace", [True, False])
def test_resample_randomizes_remainder_allocation_and_row_order(replace):
    labels = np.repeat([0, 1], 5)
    options = {"stratify": labels, "n_samples": 5, "replace": replace}
    resampled = np.array([resample(labels, random_state=seed, **options) for seed in range(300)])
    np.testing.assert_allclose(resampled.mean(axis=0), 0.5, atol=0.1)
    assert set(resampled.sum(axis=1)) == {2, 3}
