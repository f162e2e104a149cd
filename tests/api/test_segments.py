"""`by=`, and arguments that name a frame's columns."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import f1_score, roc_auc_score

import fastboot as fb
from fastboot.statistics import quantile


@pytest.fixture
def table(rng):
    n = 3000
    user = rng.integers(400, size=n)
    return pd.DataFrame(
        {
            "user": user,
            "region": np.array(["north", "east", "south"])[user % 3],
            "day": rng.integers(1, 4, n),
            "spend": rng.gamma(2, size=n) + rng.normal(size=400)[user],
            "views": 1.0 + rng.poisson(3, n),
            "weight": rng.uniform(0.5, 2, n),
        }
    )


STATISTICS = {
    "spend": ("spend", "mean"),
    "total": ("spend", "sum"),
    "per view": (("spend", "views"), "ratio"),
    "median": ("spend", "median"),
    "std": ("views", lambda views: views.std()),
}


def compute_pandas_reference(rows, by):
    def compute_statistics(part):
        spend, views = part.spend, part.views
        return pd.Series(
            [spend.mean(), spend.sum(), spend.sum() / views.sum(), spend.median(), views.std()]
        )

    return rows.groupby(by)[["spend", "views"]].apply(compute_statistics).to_numpy().ravel()


@pytest.mark.parametrize(
    ("by", "design"),
    [
        (["region", "day"], {}),
        ("region", {"groups": "user"}),
        ("day", {"groups": "user"}),
        ("day", {"groups": "user", "strata": "region"}),
        (["region", "day"], {"strata": "region"}),
        ("day", {"scheme": fb.Poisson()}),
        ("day", {"scheme": fb.Blocks(10)}),
    ],
    ids=str,
)
def test_replicates_equal_pandas_groupby_on_resampled_rows(table, by, design):
    table = table[:1200]
    result = fb.bootstrap(table, STATISTICS, by=by, n_resamples=60, **design)
    np.testing.assert_allclose(result.estimate, compute_pandas_reference(table, by))
    for b in (0, 59):
        resample = result.resamples[b]
        np.testing.assert_allclose(
            result.replicates[b], compute_pandas_reference(table.iloc[resample.indices()], by)
        )
        np.testing.assert_array_equal(
            np.bincount(resample.indices(), minlength=len(table)), resample.counts()
        )
    repeated = fb.bootstrap(table, STATISTICS, by=by, resamples=result.resamples)
    np.testing.assert_allclose(repeated.replicates, result.replicates)


@pytest.mark.parametrize("groups", [None, "user"])
@pytest.mark.parametrize("by", ["region", "day"])
def test_segment_interval_matches_a_call_on_that_segment(table, by, groups):
    statistics = {key: STATISTICS[key] for key in ("spend", "per view", "median")}
    options = {"groups": groups, "sample_weight": "weight", "n_resamples": 3999}
    result = fb.bootstrap(table, statistics, by=by, **options)
    for label, rows in table.groupby(by):
        actual = result[label]
        expected = fb.bootstrap(rows, statistics, **options)
        assert (actual.method, list(actual.n)) == (expected.method, list(expected.n))
        assert (
            np.abs(np.subtract(actual.interval(), expected.interval()))
            < 0.3 * expected.standard_error
        ).all()


def test_domain_total_matches_taylor_standard_error(table):
    result = fb.bootstrap(
        table, {"total": ("spend", "sum")}, by="day", groups="user", strata="region"
    )
    by_user = (table.spend * (table.day == 2)).groupby([table.region, table.user]).sum()
    variance = by_user.groupby("region").agg(lambda totals: len(totals) * totals.var()).sum()
    assert result[2, "total"].standard_error == pytest.approx(np.sqrt(variance), rel=0.03)


@pytest.mark.filterwarnings("ignore:.*is open:UserWarning", "ignore:.*no width:UserWarning")
def test_small_segments_are_independent_and_invariant_to_n_jobs(rng):
    x, by = rng.lognormal(size=(4000, 2)), rng.integers(300, size=4000)
    results = [
        fb.bootstrap(
            x, ["mean", "std"], by=by, n_resamples=n_resamples, n_jobs=n_jobs, random_state=0
        )
        for n_resamples, n_jobs in [(300, 1), (700, 2)]
    ]
    np.testing.assert_allclose(results[0].replicates, results[1].replicates[:300], atol=1e-12)
    rows = results[1].resamples[650].indices()
    expected = pd.DataFrame(x[rows]).groupby(by[rows]).agg(["mean", "std"]).to_numpy().ravel()
    np.testing.assert_allclose(results[1].replicates[650], expected, atol=1e-7)
    correlations = np.corrcoef(results[1].replicates[:, ::4].T) - np.eye(300)
    assert np.abs(correlations).max() < 0.2


def test_labels_are_ordered_from_segment_to_statistic(table):
    statistics = {key: STATISTICS[key] for key in ("spend", "total", "median")}
    result = fb.bootstrap(table, statistics, by=["region", "day"], n_resamples=99)
    assert result.names[:2] == (("east", 1, "spend"), ("east", 1, "total"))
    assert result["north"].names[0] == (1, "spend")
    assert result["north", 2, "median"].estimate == result["north"][2]["median"].estimate
    assert result.to_frame().index.names == ["region", "day", "statistic"]
    assert result["north"].to_frame().index.names == ["day", "statistic"]
    assert isinstance(
        fb.bootstrap(table.spend, by=table.region, n_resamples=99)["east"].estimate, float
    )
    assert pickle.loads(pickle.dumps(result)).names == result.names


def test_columns_named_by_options_are_excluded_from_data(table):
    result = fb.bootstrap(
        table, by=["region", "day"], groups="user", sample_weight="weight", n_resamples=99
    )
    assert result["east", 1].names == ("spend", "views")


@pytest.mark.parametrize(
    ("labels", "order"),
    [
        (pd.Categorical(["lo", "hi", "mid"], ["none", "lo", "mid", "hi"]), ["lo", "mid", "hi"]),
        (pl.Series(["lo", "hi", "mid"], dtype=pl.Enum(["lo", "mid", "hi"])), ["lo", "mid", "hi"]),
        (np.array([10, 9, -1]), [-1, 9, 10]),
        (
            np.array(["2024-03", "2024-01", "2024-02"], "M8[ns]"),
            [datetime.datetime(2024, m, 1) for m in (1, 2, 3)],
        ),
    ],
)
def test_segments_are_in_sorted_or_categorical_order(labels, order, rng):
    result = fb.bootstrap(rng.normal(size=30), by=labels[np.arange(30) % 3])
    assert [name[0] for name in result.names] == order


def test_polars_result_equals_pandas_result(table):
    options = {"by": ["region", "day"], "groups": "user", "random_state": 0, "n_resamples": 99}
    statistics = {key: item for key, item in STATISTICS.items() if key != "std"}
    actual, expected = (
        fb.bootstrap(frame, statistics, **options) for frame in (pl.from_pandas(table), table)
    )
    pd.testing.assert_frame_equal(actual.to_frame(), expected.to_frame())


@pytest.mark.parametrize(
    "statistic", ["mean", "median", lambda x: x.iloc[0] - x.iloc[0] + x.mean()]
)
def test_small_and_empty_segments_are_reported_with_one_warning(statistic, rng):
    x = pd.Series([*rng.normal(size=30), 5.0, np.nan, np.nan])
    with pytest.warns(UserWarning, match="There is no interval.*empty.*single") as caught:
        result = fb.bootstrap(
            x,
            statistic,
            by=["full"] * 30 + ["single", "empty", "empty"],
            nan_policy="omit",
            n_resamples=99,
        )
    assert len(caught) == 1
    np.testing.assert_array_equal(result.estimate[[0, 2]], [np.nan, 5])
    assert list(np.isnan(result.low)) == [True, False, True]
    assert list(result.n) == [0, 30, 1]


def test_segment_within_one_group_has_no_interval(table):
    table["segment"] = np.where(table.user == 7, "one user", table.day.astype(str))
    with pytest.warns(UserWarning, match="There is no interval.*one user"):
        result = fb.bootstrap(table.spend, by=table.segment, groups=table.user, n_resamples=99)
    assert list(np.isnan(result.low)) == [False, False, False, True]


def test_missing_segment_labels_follow_nan_policy(rng):
    x, by = rng.normal(size=40), [None, "a", "b", "a"] * 10
    with pytest.raises(ValueError, match="by has missing values in 10"):
        fb.bootstrap(x, by=by)
    assert list(fb.bootstrap(x, by=by, nan_policy="omit").n) == [20, 10]


def test_proportion_is_detected_over_all_segments():
    by = ["none"] * 20 + ["some"] * 20
    assert fb.bootstrap([0.0] * 25 + [1.0] * 15, by=by)["none"].high == pytest.approx(
        0.161, abs=1e-3
    )
    assert "wilson" not in fb.bootstrap([0, 1] * 10 + [0, 7] * 10, by=by).method


def test_frequencies_apply_within_segments():
    counts = pd.DataFrame({"hit": [0, 1, 0, 1], "site": list("aabb"), "n": [900, 100, 50, 50]})
    result = fb.bootstrap(counts, by="site", frequencies="n")
    assert (list(result.estimate), list(result.n)) == (pytest.approx([0.1, 0.5]), [1000, 100])


@pytest.mark.parametrize("groups", [None, "user"])
def test_segment_metrics_equal_scikit_learn(table, groups):
    table["y_true"], table["label"] = table.spend + table.weight > 3, table.spend > 2
    options = {"y_score": "spend", "metrics": ["f1", "roc_auc"], "by": "day", "groups": groups}
    result = fb.score_predictions("y_true", "label", data=table, n_resamples=99, **options)
    rows = table.iloc[result.resamples[3].indices()].query("day == 2")
    expected = f1_score(rows.y_true, rows.label), roc_auc_score(rows.y_true, rows.spend)
    np.testing.assert_allclose(result[2].replicates[3], expected)


def test_single_class_segment_gives_nan_without_raising(rng):
    y_true, by = np.r_[np.zeros(20, int), np.arange(20) % 2], np.arange(40) // 20
    with pytest.warns(UserWarning, match="Undefined replicates"):
        result = fb.score_predictions(y_true, y_score=rng.random(40), metrics="roc_auc", by=by)
    assert list(np.isnan(result.estimate)) == [True, False]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"by": "regoin"}, ValueError, "Did you mean 'region'"),
        ({"statistic": {"a": ("spent", "mean")}}, ValueError, "Did you mean 'spend'"),
        (
            {"statistic": {"m": ("spend", quantile(0.5))}, "by": "user", "n_resamples": 10**9},
            MemoryError,
            "into several calls",
        ),
    ],
)
def test_error_suggests_a_correction(table, options, error, message):
    with pytest.raises(error, match=message):
        fb.bootstrap(table, **options)


def test_column_name_requires_a_data_frame():
    with pytest.raises(TypeError, match="needs the data as a data frame"):
        fb.bootstrap([1, 2, 3], by="region")
