"""A scan of a lazy table matches the in-memory result for the same rows and buckets."""

import datetime
import functools
import itertools
import os
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import dataset
lazy from distributed import Client

import fastboot as fb
from fastboot.resampling.rng.hashing import hash_labels
from fastboot.statistics import from_sums, quantile, trimmed_mean
from fastboot.streaming import quantiles, readers

OPTIONS = {"n_resamples": 299, "random_state": 1, "scheme": fb.Buckets(256)}


def make_events(n=24_000):
    rng = np.random.default_rng(0)
    user = rng.integers(6000, size=n)
    risk = rng.random(n)
    table = pd.DataFrame(
        {
            "user": [f"u{number}" for number in user],
            "arm": np.array(["A", "B", "C"])[user % 3],
            "day": np.sort(rng.integers(4, size=n)),
            "spend": rng.lognormal(1 + (user % 7) / 4, 1),
            "views": rng.poisson(3, n) + 1,
            "change": rng.normal(0.1, 1, n),
            "weight": rng.random(n) * (rng.random(n) < 0.9),
            "risk": risk,
            "ill": rng.random(n) < risk,
            "kind": rng.choice(list("abcdef"), n),
        }
    )
    table["guess"] = table["kind"].where(rng.random(n) < 0.7, "a")
    table["delay"] = table["spend"].where((rng.random(n) < 0.8) & (table.index > n // 5))
    table["late"] = (table["spend"] + table["change"]).where(rng.random(n) < 0.7)
    table["site"] = pd.Series(rng.choice(["x", "y"], n)).where(rng.random(n) < 0.9)
    table.loc[n - 3 :, ["day", "kind"]] = [9, "z"]  # A small segment and a class, at the very end.
    table["stamp"] = table["change"] + 1e9 * (table["day"] == 1)
    return table


EVENTS = make_events()
ZONED_TIMES = pd.to_datetime(["2024-03-01", "2024-03-02"]).tz_localize("Europe/Paris")


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(readers, "_MAX_CHUNK_ROWS", 5000)
    monkeypatch.setattr(quantiles, "_INITIAL_SAMPLE_SIZE", 1)


def write_parquet_files(table, directory):
    """Write five files of unequal size, including one with a single row and an empty one."""
    frame = pl.from_pandas(table)
    for k, (start, stop) in enumerate(itertools.pairwise([0, 1, 1, 4000, 15_000, None])):
        frame[start:stop].write_parquet(directory / f"{k}.parquet")
    return directory


@pytest.fixture(scope="module")
def events_directory(tmp_path_factory):
    return write_parquet_files(EVENTS, tmp_path_factory.mktemp("events"))


READERS = {
    "polars": lambda directory: pl.scan_parquet(directory / "*.parquet"),
    "arrow": dataset.dataset,
    "dask": dd.read_parquet,
}


def assert_results_close(actual, expected):
    assert actual.names == expected.names
    assert actual.method == expected.method
    assert str(actual).splitlines()[-1] == str(expected).splitlines()[-1]
    for name in ("estimate", "low", "high", "standard_error", "n", "replicates"):
        np.testing.assert_allclose(getattr(actual, name), getattr(expected, name), 1e-6, 1e-9)


MOMENTS = {
    "mean": ("spend", "mean"),
    "sum": ("views", "sum"),
    "std": ("spend", "std"),
    "rate": ("ill", "mean"),
    "ratio": (("spend", "views"), "ratio"),
    "signed": (("spend", "change"), "ratio"),
    "r": (("spend", "change"), "pearson"),
}
GEOMETRIC_MEAN = {
    "g": ("spend", from_sums(lambda x: [np.log(x)], lambda n, logs: np.exp(logs / n)))
}
QUANTILES = {"q": ("spend", quantile([0.01, 0.5, 0.9])), "tied": ("views", "median")}
WITH_MISSING = {"a": ("delay", "mean"), "b": ("late", "median"), "c": (("delay", "late"), "ratio")}
CLASS_METRICS = ["accuracy", "balanced_accuracy", "f1_macro", "recall_per_class"]
CALLS = {
    "moments": lambda data: fb.bootstrap(data, MOMENTS | GEOMETRIC_MEAN, **OPTIONS),
    "segments": lambda data: fb.bootstrap(data, MOMENTS, by=["arm", "day"], **OPTIONS),
    "domains": lambda data: fb.bootstrap(
        data, MOMENTS | QUANTILES, by="day", groups="user", **OPTIONS
    ),
    "weights": lambda data: fb.bootstrap(
        data, MOMENTS | QUANTILES, sample_weight="weight", **OPTIONS
    ),
    "quantiles": lambda data: fb.bootstrap(data, QUANTILES, **OPTIONS),
    "offsets": lambda data: fb.bootstrap(data, {"v": ("stamp", "var")}, by="day", **OPTIONS),
    "missing": lambda data: fb.bootstrap(
        data, WITH_MISSING, by="site", nan_policy="omit", **OPTIONS
    ),
    "arms": lambda data: fb.compare(data, MOMENTS, between="arm", groups="user", **OPTIONS),
    "effect size": lambda data: fb.compare(
        data, {"m": ("spend", "mean")}, between="arm", effect="standardized", **OPTIONS
    ),
    "classes": lambda data: fb.score_predictions(
        "kind", "guess", metrics=CLASS_METRICS, data=data, groups="user", **OPTIONS
    ),
    "risks": lambda data: fb.score_predictions(
        "ill",
        y_score="risk",
        threshold=0.3,
        by="arm",
        data=data,
        **OPTIONS,
        metrics=["ppv", "positive_likelihood_ratio", "neg_log_loss", "matthews_corrcoef"],
    ),
    "errors": lambda data: fb.compare_predictions(
        "spend",
        {"one": "delay", "other": "late"},
        data=data,
        nan_policy="omit",
        **OPTIONS,
        metrics=["r2", "root_mean_squared_error", "median_absolute_error"],
    ),
}


@functools.cache
def compute_in_memory(call):
    return CALLS[call](EVENTS)


# Only some calls warn, mostly about the three-row segment or class, or the tied median.
@pytest.mark.filterwarnings(
    "ignore:Undefined replicates",
    "ignore:There is no interval",
    "ignore:An end of the interval is open",
    "ignore:The interval has no width",
)
@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("call", CALLS)
def test_scan_matches_in_memory_result(call, reader, events_directory):
    assert_results_close(CALLS[call](READERS[reader](events_directory)), compute_in_memory(call))


def test_scan_compares_columns_on_complete_pairs():
    table = EVENTS[["delay", "late", "user"]]
    options = {"groups": "user", "nan_policy": "omit", **OPTIONS}
    lazy = pl.from_pandas(table).lazy()
    assert_results_close(
        *(fb.compare(data, ["mean", "median"], **options) for data in (lazy, table))
    )


def test_quantiles_are_exact_when_initial_windows_are_too_narrow(monkeypatch, events_directory):
    compute_edges = quantiles.QuantileSearch._compute_edges
    first_margin = iter([0.1])

    def compute_edges_with_small_first_margin(search, retained, current, target, margin):
        return compute_edges(search, retained, current, target, next(first_margin, margin))

    monkeypatch.setattr(
        quantiles.QuantileSearch, "_compute_edges", compute_edges_with_small_first_margin
    )
    with pytest.warns(UserWarning, match="no width for tied"):
        assert_results_close(
            CALLS["quantiles"](dataset.dataset(events_directory)), compute_in_memory("quantiles")
        )


def test_scan_defaults_to_buckets_and_reports_them(events_directory):
    result = fb.bootstrap(
        pl.scan_parquet(events_directory / "*.parquet").select("spend"), n_resamples=99
    )
    assert "random buckets (24,000 rows)" in str(result)
    assert result["spend"].estimate == pytest.approx(EVENTS["spend"].mean())


def test_bucket_replicates_match_resample_counts():
    with pytest.warns(UserWarning, match="is open.* ptp"):
        result = fb.bootstrap(EVENTS["spend"], ["mean", np.ptp], groups=EVENTS["user"], **OPTIONS)
    counts = result.resamples[7].counts()
    assert result["mean"].replicates[7] == pytest.approx(
        np.average(EVENTS["spend"], weights=counts)
    )
    assert pd.Series(counts).groupby(EVENTS["user"]).nunique().max() == 1


@pytest.mark.parametrize("period", [2, 256, 4096, 2**18])
def test_bucket_standard_error_is_correct_for_sorted_or_periodic_rows(period):
    values = np.arange(2**18) % period
    result = fb.bootstrap(values, scheme=fb.Buckets(4096), random_state=0)
    assert result.standard_error == pytest.approx(values.std() / 2**9, rel=0.045)


def test_buckets_are_nested_within_strata():
    draws = fb.Resamples(90, 5, scheme=fb.Buckets(4), strata=np.arange(90) % 3, random_state=0)
    assert len(np.unique(draws.counts(), axis=1).T) > 4
    assert all(counts[k::3].any() for counts in draws.counts() for k in range(3))


def test_callable_receives_distinct_label_per_resampled_group():
    table = EVENTS[["user", "spend"]][:900]
    result = fb.bootstrap(
        table, lambda data: data["user"].nunique(), groups=table["user"], **OPTIONS
    )
    assert result.replicates.mean() == pytest.approx(table["user"].nunique(), rel=0.02)


@pytest.mark.parametrize(
    "columns",
    [
        [
            np.array([1, 5, 1]),
            [1.0, 5.0, 1.0],
            pd.array([1, 5, 1]),
            pa.chunked_array([[1], [5, 1]]),
        ],
        [
            ZONED_TIMES[[0, 1, 0]],
            pa.chunked_array([ZONED_TIMES[[0, 1, 0]]]),
            pl.Series(ZONED_TIMES[[0, 1, 0]]),
        ],
        [["é", "", "é"], np.array(["é", "", "é"]), pl.Series(["é", "", "é"])],
        [pd.Categorical(["é", "b", "é"]), pa.chunked_array([["x", "é"], ["b", "é"]])[1:]],
    ],
)
def test_hash_labels_is_independent_of_container(columns):
    hashes = np.array([hash_labels([column], 3, 7) for column in columns])
    assert (hashes == hashes[0]).all()
    assert hashes[0, 0] == hashes[0, 2] != hashes[0, 1]


def test_row_indices_above_32_bits_have_distinct_hashes():
    low, high = (
        fb.Buckets()._compute_hashes(range(start, start + 999), None, 0) for start in (0, 2**32)
    )
    assert not np.isin(low, high).any()


def test_scan_preserves_category_order():
    order = ["C", "A", "B"]
    table = EVENTS[["arm", "spend"]].astype({"arm": pd.CategoricalDtype(order)})
    as_enum = pl.from_pandas(EVENTS[["arm", "spend"]]).cast({"arm": pl.Enum(order)})
    for lazy in (dd.from_pandas(table, 3), as_enum.lazy()):
        assert_results_close(*(fb.bootstrap(data, by="arm", **OPTIONS) for data in (lazy, table)))


@pytest.mark.parametrize(
    "labels",
    [
        [2**60 + 1, 2**60 + 2],
        [Decimal("9.99"), Decimal("19.99")],
        [datetime.date(2024, 3, 1), datetime.date(2024, 3, 2)],
        list(ZONED_TIMES.to_pydatetime()),
    ],
)
def test_scan_preserves_labels_in_column_with_nulls(labels):
    table = pa.table({"label": [*labels, None] * 9, "x": np.arange(27.0)})
    frame, nullable = pl.from_arrow(table), table.to_pandas(types_mapper=pd.ArrowDtype)
    lazy_tables = [frame.lazy(), dataset.dataset(table), dd.from_pandas(nullable, 2)]
    for data in [table, frame, nullable, *lazy_tables]:
        result = fb.bootstrap(data, by="label", nan_policy="omit", **OPTIONS)
        assert [result[label, "x"].estimate for label in labels] == [12, 13]


def test_ordered_categorical_in_parquet_sets_baseline(tmp_path):
    arm = pd.Categorical(["old", "new"] * 50, ["old", "new"], ordered=True)
    pd.DataFrame({"arm": arm, "x": np.arange(100.0)}).to_parquet(tmp_path / "0.parquet")
    for data in (dd.read_parquet(tmp_path), dataset.dataset(tmp_path)):
        assert fb.compare(data, between="arm", **OPTIONS).estimate == [1]


@pytest.mark.parametrize(("groups", "unit_count"), [(None, 400_000), ("user", 40_000)])
def test_zero_proportion_bound_uses_unit_count_instead_of_bucket_count(groups, unit_count):
    table = pl.LazyFrame({"user": np.arange(400_000) // 10, "event": False})
    options = {"groups": groups, "n_resamples": 99, "random_state": 0}
    result = fb.bootstrap(table, {"rate": ("event", "mean")}, **options)
    assert result.high == pytest.approx(3.84 / unit_count, rel=0.05)


def make_unreadable_table():
    def raise_on_read(frame):
        raise AssertionError("The table was read.")

    table = EVENTS[["spend", "ill", "risk", "day", "user"]]
    table = table.astype({"user": "string", "day": "datetime64[s]"})
    return dd.from_pandas(table, 2).map_partitions(raise_on_read, meta=table[:0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"statistic": {"m": ("spend", trimmed_mean(0.1))}}, "cannot be used with a lazy table"),
        ({"statistic": {"m": ("spend", np.ptp)}}, "A callable cannot"),
        ({"strata": "user"}, "strata='user' cannot"),
        ({"scheme": fb.Poisson()}, "scheme=Poisson"),
        ({"groups": np.arange(9)}, "groups must be a column name"),
        ({"groups": "usr"}, "user"),
        ({}, "'day' must hold real numbers"),
    ],
)
def test_scan_rejects_unsupported_options_before_reading(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fb.bootstrap(make_unreadable_table(), **options)
    with pytest.raises(ValueError, match="'roc_auc' cannot"):
        fb.score_predictions("ill", y_score="risk", metrics="roc_auc", data=make_unreadable_table())


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("fault", ["truncated", "column"])
def test_scan_raises_for_invalid_file(fault, reader, tmp_path):
    last_path = write_parquet_files(EVENTS[["spend", "views"]], tmp_path) / "4.parquet"
    if fault == "truncated":
        last_path.write_bytes(last_path.read_bytes()[:999])
    else:
        pl.read_parquet(last_path).rename({"spend": "cost"}).write_parquet(last_path)
    with pytest.raises(Exception, match="(?i)parquet" if fault == "truncated" else "spend|cost"):
        fb.bootstrap(READERS[reader](tmp_path), nan_policy="omit", **OPTIONS)


def test_scan_rejects_missing_values_and_empty_table(events_directory):
    lazy = pl.scan_parquet(events_directory / "*.parquet")
    with pytest.raises(ValueError, match="'delay' has missing values"):
        fb.bootstrap(lazy.select("delay"))
    with pytest.raises(ValueError, match="at least two rows"):
        fb.bootstrap(lazy.select("spend").head(0))


@pytest.mark.parametrize("reader", READERS)
def test_scan_displays_progress(reader, events_directory, capsys):
    fb.bootstrap(
        READERS[reader](events_directory), {"m": ("spend", "mean")}, progress=True, **OPTIONS
    )
    assert ("partitions" if reader == "dask" else "rows") in capsys.readouterr().err


@pytest.mark.slow
def test_scan_result_is_unchanged_by_worker_failure(events_directory, tmp_path):
    def exit_worker_once(frame, marker_path=tmp_path / "died"):
        if len(frame) > 10_000 and not marker_path.exists():
            marker_path.touch()
            os._exit(1)
        return frame

    lazy = dd.read_parquet(events_directory)
    lazy = lazy.map_partitions(exit_worker_once, meta=lazy._meta)
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None):
        actual = CALLS["arms"](lazy)
    assert (tmp_path / "died").exists()
    assert_results_close(actual, compute_in_memory("arms"))
