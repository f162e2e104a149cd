"""Time and memory are proportional to the result, and an oversized result raises early."""

import tracemalloc

import numpy as np
import pytest

import fastboot as fb
from fastboot.estimation import contrast_options, partitions, pipeline
from fastboot.statistics.evaluator_set import EvaluatorSet

RNG = np.random.default_rng(0)
VALUES, TABLE = RNG.normal(size=10_000), RNG.normal(size=(10, 2000))


@pytest.fixture
def disabled_binding(monkeypatch):
    """Limit the memory of comparisons to 16 GiB, and fail if a statistic is bound."""
    monkeypatch.setattr(contrast_options, "get_memory_limit", lambda: 2**34)
    monkeypatch.setattr(pipeline, "bind_pool", None)


@pytest.mark.usefixtures("disabled_binding")
@pytest.mark.parametrize(
    ("data", "options", "subject"),
    [
        (TABLE, {}, "pairs=True on 2,000 columns gives 1,999,000"),
        (VALUES, {"between": np.arange(10_000)}, "pairs=True on 10,000 arms"),
        (VALUES, {"between": np.arange(10_000), "n_resamples": 1}, "pairs=True on 10,000 arms"),
        (TABLE[:, :200], {"by": np.arange(10) // 2}, "19,900 pairs on 5 values"),
    ],
)
def test_too_many_pairs_raise_before_binding(data, options, subject):
    with pytest.raises(MemoryError, match=f"{subject}.*Pass baseline"):
        fb.compare(data, pairs=True, **options)


@pytest.mark.usefixtures("disabled_binding")
def test_too_many_model_pairs_raise_before_binding():
    with pytest.raises(MemoryError, match="pairs=True on 2,000 models"):
        fb.compare_predictions(VALUES[:10], dict(enumerate(TABLE.T)), metrics="r2", pairs=True)


def test_too_many_segments_raise_before_designs_are_built(monkeypatch):
    monkeypatch.setattr(partitions, "_designs", None)
    with pytest.raises(MemoryError, match="into several calls"):
        fb.bootstrap(VALUES, by=np.arange(10_000), n_resamples=10**9)


def test_tile_count_is_bounded_for_columns_with_their_own_missing_values(monkeypatch):
    """Each such column has its own evaluator, so the call count is columns times tiles."""
    tile_sizes, make_batch_config = [], EvaluatorSet.make_batch_config

    def record_tile_size(evaluators, resample_count, rows):
        tile_sizes.append(make_batch_config(evaluators, 9999, rows).tile_size)
        return make_batch_config(evaluators, resample_count, rows)

    monkeypatch.setattr(EvaluatorSet, "make_batch_config", record_tile_size)
    table = VALUES[:9000].reshape(30, 300).copy()
    table[np.random.default_rng(1).random(table.shape) < 0.2] = np.nan
    result = fb.bootstrap(table, nan_policy="omit", n_resamples=99, random_state=0)
    np.testing.assert_allclose(result.estimate, np.nanmean(table, axis=0))
    assert min(tile_sizes) >= 512


def test_memory_of_stratified_segments_does_not_grow_with_rows_times_resamples():
    rows = np.arange(len(VALUES))
    options = {"strata": rows // 10, "by": rows % 2, "random_state": 0, "n_jobs": 1}
    fb.bootstrap(VALUES, n_resamples=99, **options)  # Loads the kernels.
    tracemalloc.start()
    try:
        fb.bootstrap(VALUES, n_resamples=999, **options)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 15e6
