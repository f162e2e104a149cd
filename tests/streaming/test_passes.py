"""A scan raises an error if its source stops early, or differs between passes."""

import itertools

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from pyarrow import dataset

import fastboot as fb
from fastboot.streaming import chunks, readers

OPTIONS = {"n_resamples": 199, "random_state": 0, "scheme": fb.Buckets(64)}
ROW_COUNT = 600
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "user": np.arange(ROW_COUNT),
        "arm": RNG.choice(["a", "b"], ROW_COUNT),
        "x": RNG.normal(size=ROW_COUNT),
        "time": RNG.normal(1.7e9, size=ROW_COUNT),
        "y_true": RNG.choice(["p", "q"], ROW_COUNT),
        "y_pred": RNG.choice(["p", "q"], ROW_COUNT),
    }
)
MEDIAN = {"m": ("x", "median")}
CALLS = {
    "quantile": lambda data, **options: fb.bootstrap(data, MEDIAN, by="arm", **OPTIONS, **options),
    "comparison": lambda data: fb.compare(
        data, {"m": ("time", "median")}, between="arm", **OPTIONS
    ),
    "centering": lambda data: fb.bootstrap(data, {"v": ("time", "var")}, **OPTIONS),
    "classes": lambda data: fb.score_predictions(
        "y_true", "y_pred", metrics="f1_macro", data=data, **OPTIONS
    ),
}
SCANNERS = {"polars": pl.scan_parquet, "arrow": dataset.dataset, "dask": dd.read_parquet}


@pytest.fixture
def make_changing_source(monkeypatch, tmp_path):
    """Return a function that makes a source of `TABLE` in the first pass and then `modified`."""

    def make_source(modified, library="polars"):
        path = tmp_path / "0.parquet"
        scan = SCANNERS[library]
        TABLE.to_parquet(path, index=False)
        source = scan(path)
        reader_type = type(readers.LazyTable.from_data(source))
        run_pass = reader_type.run_pass

        def run_and_replace_file(reader, *arguments):
            summary = run_pass(reader, *arguments)
            modified.to_parquet(tmp_path / "1.parquet", index=False)
            reader._source = scan(tmp_path / "1.parquet")
            return summary

        monkeypatch.setattr(reader_type, "run_pass", run_and_replace_file)
        return source

    return make_source


@pytest.mark.parametrize(("library", "call"), list(zip(itertools.cycle(SCANNERS), CALLS)))
@pytest.mark.parametrize("row_count", [0, 500])
def test_scan_rejects_row_count_change(make_changing_source, library, call, row_count):
    with pytest.raises(ValueError, match=f"600 rows and then {row_count} rows"):
        CALLS[call](make_changing_source(TABLE[:row_count], library))


@pytest.mark.parametrize("library", SCANNERS)
@pytest.mark.parametrize("call", ["quantile", "comparison"])
def test_quantile_rejects_row_order_change(make_changing_source, library, call):
    with pytest.raises(ValueError, match=r"Collect the table, sort it .* or pass groups"):
        CALLS[call](make_changing_source(TABLE[::-1], library))


def test_quantile_rejects_permutation_of_only_values(make_changing_source):
    source = make_changing_source(TABLE.assign(time=TABLE["time"].to_numpy()[::-1]))
    with pytest.raises(ValueError, match="different row order"):
        fb.bootstrap(source, {"m": ("time", "median")}, **OPTIONS)


@pytest.mark.parametrize("call", ["centering", "classes"])
def test_sums_accept_row_order_change(make_changing_source, call):
    actual = CALLS[call](make_changing_source(TABLE[::-1]))
    np.testing.assert_allclose(actual.replicates, CALLS[call](TABLE[::-1]).replicates, 1e-6)


def test_quantile_with_groups_accepts_row_order_change_and_rounding(make_changing_source):
    modified = TABLE.assign(x=np.nextafter(TABLE["x"], np.inf))[::-1]
    actual = CALLS["quantile"](make_changing_source(modified), groups="user")
    expected = CALLS["quantile"](TABLE, groups="user")
    np.testing.assert_allclose(actual.replicates, expected.replicates, atol=1e-12)


def test_quantile_with_groups_rejects_one_changed_value(make_changing_source):
    modified = TABLE.assign(x=TABLE["x"] + 1e-6 * (TABLE["user"] == 7))
    with pytest.raises(ValueError, match="different values in two passes"):
        CALLS["quantile"](make_changing_source(modified), groups="user")


@pytest.mark.parametrize("chunk_row_count", [256, 1024])
def test_metrics_reject_new_class(make_changing_source, monkeypatch, chunk_row_count):
    monkeypatch.setattr(readers, "_MAX_CHUNK_ROWS", chunk_row_count)
    modified = TABLE.assign(y_true=["r", *TABLE["y_true"][1:]])
    with pytest.raises(ValueError, match="in two passes"):
        CALLS["classes"](make_changing_source(modified))


def test_polars_scan_rejects_file_truncated_after_planning(tmp_path):
    for index in range(3):
        TABLE.to_parquet(tmp_path / f"{index}.parquet")
    source = pl.scan_parquet(tmp_path / "*.parquet")
    source.collect_schema()
    TABLE[:9].to_parquet(tmp_path / "2.parquet")
    with pytest.raises(RuntimeError, match="polars stopped reading data"):
        fb.bootstrap(source, {"m": ("x", "mean")}, **OPTIONS)


def test_scan_rejects_float_segments_in_first_chunk():
    values = np.random.default_rng(0).random(chunks._MAX_SEGMENT_COUNT + 1)
    with pytest.raises(ValueError, match=r"at most 100,000 segments.*\['price'\].*Bin"):
        fb.bootstrap(pl.LazyFrame({"price": values, "x": values}), by="price")


def test_scan_counts_segments_across_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "_MAX_SEGMENT_COUNT", 400)
    with pytest.raises(ValueError, match="at most 400 segments"):
        fb.compare(dd.from_pandas(TABLE, 3), MEDIAN, between="user")
