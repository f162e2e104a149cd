"""Arrow and polars types without compute kernels give the results of the plain types."""

import uuid
from decimal import Decimal

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from sklearn.linear_model import LogisticRegression

import fastboot as fb
from fastboot.inputs.arrow import normalize_arrow

VALUES = np.random.default_rng(0).normal(size=60)
IDS = (np.arange(60) // 3).tolist()
TEXTS = [f"id{group_id}" for group_id in IDS]
OPTIONS = {"n_resamples": 199, "random_state": 0}
UUIDS = pa.array([uuid.UUID(int=group_id) for group_id in IDS], pa.uuid())
VIEWS = pa.array(TEXTS, pa.string_view())
GROUPS = {
    "string_view": VIEWS,
    "binary_view": VIEWS.cast(pa.binary_view()),
    "dictionary_of_views": pa.table(pl.DataFrame({"id": TEXTS}, {"id": pl.Categorical}))["id"],
    "run_end_encoded": pa.chunked_array([pc.run_end_encode(pa.array(TEXTS))]),
    "sliced_runs_of_views": pa.RunEndEncodedArray.from_arrays(
        np.arange(3, 66, 3), pa.array([None, *TEXTS[::3]], pa.string_view())
    )[3:],
    "uuid": UUIDS,
    "json": pa.array(list(map(str, IDS)), pa.json_()),
    "decimal32": pa.array(list(map(Decimal, IDS)), pa.decimal32(5, 2)),
    "pandas_uuid": pd.Series(pd.arrays.ArrowExtensionArray(UUIDS)),
    "pandas_string_view": pd.Series(pd.arrays.ArrowExtensionArray(VIEWS)),
    "period": pa.array(pd.period_range("2020-01", periods=20, freq="M")[IDS].array),
    "interval": pa.array(pd.cut(IDS, 20)),
    "int128": pl.Series(IDS, dtype=pl.Int128),
    "int128_beyond_int64": pl.Series([2**100 + group_id for group_id in IDS], dtype=pl.Int128),
    "narwhals": nw.from_native(pl.Series(TEXTS), series_only=True),
}


def compute_replicates(groups):
    values = np.r_[np.nan, VALUES[1:]]  # The omitted row makes the call index the labels.
    return fb.bootstrap(values, groups=groups, nan_policy="omit", **OPTIONS).replicates


@pytest.fixture(scope="module")
def integer_group_replicates():
    return compute_replicates(IDS)


@pytest.mark.parametrize("groups", GROUPS.values(), ids=GROUPS)
def test_bootstrap_with_any_group_type_matches_integer_groups(groups, integer_group_replicates):
    np.testing.assert_array_equal(compute_replicates(groups), integer_group_replicates)


def test_resamples_rejects_null_string_view_in_groups():
    with pytest.raises(ValueError, match=r"groups has missing labels.* row 1"):
        fb.Resamples(3, 10, groups=pa.array(["a", None, "b"], pa.string_view()))


def test_bootstrap_passes_table_with_string_views_to_callable():
    table = pa.table({"value": VALUES, "id": VIEWS})
    result = fb.bootstrap(table, lambda rows: pc.mean(rows["value"]).as_py(), **OPTIONS)
    assert result.replicates[0] == pytest.approx(VALUES[result.resamples.indices()[0]].mean())


@pytest.mark.parametrize(
    "target",
    [pa.array(["0", "1"] * 30, pa.string_view()), pl.Series([0, 1] * 30, dtype=pl.Int128)],
    ids=["string_view", "int128"],
)
def test_evaluate_with_any_target_type_matches_integer_target(target):
    options = {"n_resamples": 5, "random_state": 0, "performance": False, "compiled": False}
    actual = fb.evaluate(LogisticRegression(), VALUES[:, None], target, **options)
    expected = fb.evaluate(LogisticRegression(), VALUES[:, None], [0, 1] * 30, **options)
    np.testing.assert_array_equal(actual.replicates, expected.replicates)


@pytest.mark.parametrize("dtype", [pl.Int128, pl.Decimal(10, 2)], ids=str)
def test_bootstrap_reads_int128_and_decimal_as_numbers(dtype):
    frame = nw.from_native(pl.DataFrame({"value": IDS}).cast(dtype))
    assert fb.bootstrap(frame, **OPTIONS).estimate == pytest.approx(9.5)


def test_normalize_arrow_returns_a_plain_table_unchanged():
    table = pa.table({"value": VALUES, "id": TEXTS})
    assert normalize_arrow(table) is table
