"""A scan reads and validates labels and column types as a table in memory does."""

import datetime
import uuid
from decimal import Decimal

import dask
import dask.dataframe as dd
import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from pyarrow import dataset

import fastboot as fb
from fastboot.streaming import readers, whitespace

OPTIONS = {"n_resamples": 199, "random_state": 0, "scheme": fb.Buckets(64)}
ROW_COUNT = 600
X = np.random.default_rng(0).normal(size=ROW_COUNT)
IDS = [index % 30 for index in range(ROW_COUNT)]
SOURCES = {
    "polars": lambda table: pl.from_arrow(table).lazy(),
    "arrow": dataset.dataset,
    "dask": lambda table: dd.from_pandas(table.to_pandas(types_mapper=pd.ArrowDtype), 3),
}


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(readers, "_MAX_CHUNK_ROWS", 256)


def make_table(labels):
    return pa.table({"label": labels, "x": X})


def assert_same_result(source, table, argument, **options):
    actual, expected = (
        fb.bootstrap(data, **{argument: "label"}, **OPTIONS, **options) for data in (source, table)
    )
    assert actual.names == expected.names
    assert str(actual).splitlines()[-1] == str(expected).splitlines()[-1]
    np.testing.assert_array_equal(actual.n, expected.n)
    np.testing.assert_allclose(actual.replicates, expected.replicates, atol=1e-12)
    return actual


LABEL_TYPES = {
    "string_view": lambda ids: pa.array([f"u{i}" for i in ids], pa.string_view()),
    "uuid": lambda ids: pa.array([uuid.UUID(int=i).bytes for i in ids], pa.uuid()),
    "run_end": lambda ids: pc.run_end_encode(pa.array(sorted(ids))),
    "max_date": lambda ids: pa.array([datetime.date(9999, 12, 31 - i) for i in ids]),
    "max_time": lambda ids: pa.array([datetime.datetime(9999, 12, 31 - i) for i in ids]),
    "nanoseconds": lambda ids: pa.array([10**18 + i for i in ids], pa.timestamp("ns")),
    "zoned": lambda ids: pa.array([10**18 + i for i in ids], pa.timestamp("ns", "Europe/Paris")),
    "duration": lambda ids: pa.array(ids, pa.duration("s")),
}


@pytest.mark.parametrize(
    ("label_type", "library"),
    [(name, "arrow") for name in LABEL_TYPES]
    + [(name, "polars") for name in ("max_date", "nanoseconds", "zoned")]
    + [(name, "dask") for name in ("uuid", "max_date", "nanoseconds", "zoned")],
)
def test_scan_reads_label_type(label_type, library):
    groups = make_table(LABEL_TYPES[label_type](IDS))
    assert_same_result(SOURCES[library](groups), groups, "groups")
    segments = make_table(LABEL_TYPES[label_type]([i % 3 for i in IDS]))
    in_memory = pl.from_arrow(segments) if library == "polars" else segments
    result = assert_same_result(SOURCES[library](segments), in_memory, "by")
    assert len(set(result.names)) == 3


@pytest.mark.parametrize("offset", [0, 2**100])
def test_scan_reads_int128_from_narwhals(offset):
    for argument, modulus in [("groups", 30), ("by", 3)]:
        labels = pl.Series([offset + i % modulus for i in IDS], dtype=pl.Int128)
        frame = pl.DataFrame({"label": labels, "x": pl.Series(range(ROW_COUNT), dtype=pl.Int128)})
        assert_same_result(nw.from_native(frame.lazy()), frame, argument)


@pytest.mark.parametrize(("argument", "modulus"), [("groups", 30), ("by", 3)])
def test_scan_matches_decimals_of_different_scale(argument, modulus):
    labels = [Decimal(f"{i % modulus / 2:.{1 + row // 200}f}") for row, i in enumerate(IDS)]
    frame = pd.DataFrame({"label": labels, "x": X})
    with dask.config.set({"dataframe.convert-string": False}):
        assert_same_result(dd.from_pandas(frame, 3), frame, argument)


def test_scan_rounds_decimal_values_correctly():
    table = pa.table({"x": [Decimal("1.15")] * 5 + [Decimal("1.00"), Decimal("2.00")] * 20})
    assert fb.bootstrap(dataset.dataset(table), "median", **OPTIONS).estimate == [1.15]


@pytest.mark.parametrize("argument", ["by", "groups"])
def test_scan_reads_pandas_intervals(argument):
    bins = [0, 2, 10, 20] if argument == "by" else range(-1, 30)
    frame = pd.DataFrame({"label": pd.cut(IDS, bins), "x": X})
    frame["label"] = frame["label"].cat.reorder_categories(frame["label"].cat.categories[::-1])
    assert_same_result(dd.from_pandas(frame, 3), frame, argument, nan_policy="omit")


@pytest.mark.parametrize("scan", [dataset.dataset, dd.read_parquet])
def test_scan_reads_pandas_periods(scan, tmp_path):
    months = pd.period_range("2024-11", periods=3, freq="M")
    frame = pd.DataFrame({"label": months.repeat(200), "x": X})
    frame.to_parquet(tmp_path / "0.parquet")
    assert_same_result(scan(tmp_path), frame, "by")


@pytest.mark.parametrize("scan", [dataset.dataset, dd.read_parquet])
def test_scan_reads_pandas_index_only_by_name(scan, tmp_path):
    frame = make_table(IDS).to_pandas()
    frame.set_index("label").to_parquet(tmp_path / "0.parquet")
    assert_same_result(scan(tmp_path), frame, "groups")
    assert len(fb.bootstrap(scan(tmp_path), **OPTIONS).names) == 1


HIVE = dataset.partitioning(pa.schema({"label": pa.string()}), flavor="hive")
HIVE_SCANNERS = {
    "polars": lambda path: pl.scan_parquet(path, hive_partitioning=True),
    "arrow": lambda path: dataset.dataset(path, partitioning="hive"),
    "dictionary": lambda path: dataset.dataset(
        path, partitioning=dataset.HivePartitioning.discover(infer_dictionary=True)
    ),
    "dask": lambda path: dd.read_parquet(path, dataset={"partitioning": HIVE}),
}


@pytest.mark.parametrize("library", HIVE_SCANNERS)
def test_scan_treats_null_hive_partition_as_missing(library, tmp_path):
    table = make_table(["a", "b", None] * 200)
    dataset.write_dataset(table, tmp_path, format="parquet", partitioning=HIVE)
    source = HIVE_SCANNERS[library](tmp_path)
    result = fb.bootstrap(source, by="label", nan_policy="omit", **OPTIONS)
    np.testing.assert_allclose(result.estimate, [X[::3].mean(), X[1::3].mean()])
    with pytest.raises(ValueError, match="'label' has missing values"):
        fb.bootstrap(source, by="label", **OPTIONS)


@pytest.mark.parametrize("blank", ["", " ", "\N{NO-BREAK SPACE}\t"])
@pytest.mark.parametrize("encode", [pa.array, pc.dictionary_encode])
def test_scan_treats_blank_label_as_missing(blank, encode):
    table = make_table(encode(pa.array(["a", "é"] * 299 + [blank, blank])))
    assert_same_result(dataset.dataset(table), table, "by", nan_policy="omit")
    with pytest.raises(ValueError, match="'label' has missing values"):
        fb.compare(dataset.dataset(table), between="label", **OPTIONS)
    for data in (table, dataset.dataset(table)):
        with pytest.raises(ValueError, match="groups has missing labels"):
            fb.bootstrap(data, groups="label", **OPTIONS)


def test_scan_omits_blank_class():
    table = pa.table({"y": ["a", "b", " "] * 200, "p": ["a", "b", "a", "a"] * 150})
    options = {"metrics": "accuracy", "nan_policy": "omit", **OPTIONS}
    result = fb.score_predictions("y", "p", data=dataset.dataset(table), **options)
    assert (result.n, result.estimate) == pytest.approx((400, 0.5))


@pytest.mark.parametrize("library", [*SOURCES, "memory"])
@pytest.mark.parametrize("argument", ["by", "groups"])
def test_whitespace_variants_in_different_chunks_are_rejected(library, argument):
    labels = [f"u{i}" for i in IDS]
    labels[-9] = "u21 "
    data = SOURCES.get(library, pa.table)(make_table(labels))
    with pytest.raises(ValueError, match=r"'u21 '.* differ only by surrounding whitespace"):
        fb.bootstrap(data, **{argument: "label"}, **OPTIONS)


def test_scan_samples_untrimmed_groups(monkeypatch):
    monkeypatch.setattr(whitespace, "_MAX_UNTRIMMED_COUNT", 4)
    consistent = make_table([f"{i:3}" for i in IDS])
    assert_same_result(dataset.dataset(consistent), consistent, "groups")
    mixed = make_table([f"{i:{3 + row // 300}}" for row, i in enumerate(IDS)])
    with pytest.raises(ValueError, match="differ only by surrounding whitespace"):
        fb.bootstrap(dataset.dataset(mixed), groups="label", **OPTIONS)


@pytest.mark.parametrize("library", SOURCES)
def test_scan_names_text_cell_in_numeric_column(library):
    cells = ["0.5"] * 500 + ["N/A"] + ["0.25"] * 99
    source = SOURCES[library](pa.table({"score": cells, "y": [0, 1] * 300}))
    with pytest.raises(TypeError, match=r"'score' must hold real numbers.*'N/A' in row 500"):
        fb.bootstrap(source)
    with pytest.raises(TypeError, match=r"'score' must hold real numbers.*'N/A' in row 500"):
        fb.score_predictions("y", y_score="score", metrics="neg_log_loss", data=source)
    with pytest.raises(TypeError, match=r"'score' must hold real numbers.*'N/A' in row 500"):
        fb.score_predictions("score", "y", metrics=["r2", "accuracy"], data=source)


def test_scan_does_not_report_row_within_chunk():
    source = dataset.dataset(pa.table({"y": X, "p": np.append(X[1:], np.inf)}))
    with pytest.raises(ValueError, match=r"not finite, which cannot be scored\.$"):
        fb.score_predictions("y", "p", metrics="r2", data=source)


def test_scan_rejects_outer_groups_that_vary_in_one_row():
    subjects = np.zeros(ROW_COUNT, int)
    subjects[444] = 1
    source = dataset.dataset(pa.table({"subject": subjects, "cell": IDS, "x": X}))
    with pytest.raises(ValueError, match="groups has 2 columns"):
        fb.bootstrap(source, groups=["subject", "cell"], **OPTIONS)


def test_scan_accepts_several_columns_as_both_labels_and_values():
    frame = pl.DataFrame({"a": [1, 2] * 300, "b": [1, 1, 2] * 200, "x": X})
    statistics = {"a": (("x", "a"), "ratio"), "b": (("x", "b"), "ratio")}
    actual, expected = (
        fb.bootstrap(data, statistics, by=["a", "b"], **OPTIONS) for data in (frame.lazy(), frame)
    )
    np.testing.assert_allclose(actual.replicates, expected.replicates, atol=1e-12)
