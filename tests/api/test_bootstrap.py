"""`bootstrap`: containers, missing values, argument errors and the result object."""

import dataclasses
import gc
import pickle
import tracemalloc
import weakref

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastboot as fb
from fastboot.statistics import quantile

SEQUENCE = np.arange(1.0, 11.0)
NORMAL_SAMPLE = np.random.default_rng(0).normal(size=50)


def run_bootstrap(*arguments, **options):
    return fb.bootstrap(*arguments, **{"n_resamples": 199, "random_state": 0} | options)


def assert_same_result(actual, expected):
    np.testing.assert_array_equal(actual.replicates, expected.replicates)
    np.testing.assert_array_equal([actual.low, actual.high], [expected.low, expected.high])


def test_bootstrap_gives_equal_results_for_all_containers(tmp_path):
    np.save(tmp_path / "a.npy", SEQUENCE)
    statistics = ["mean", "median", "std"]
    expected = run_bootstrap(SEQUENCE, statistics)
    for data in [
        SEQUENCE.tolist(),
        tuple(SEQUENCE),
        range(1, 11),
        SEQUENCE.astype(np.int8),
        SEQUENCE.astype(np.float16),
        SEQUENCE.astype(">f8"),
        SEQUENCE.astype(object),
        SEQUENCE.repeat(2)[::2],
        np.load(tmp_path / "a.npy", mmap_mode="r"),
        np.ma.array(SEQUENCE),
        pd.Series(SEQUENCE, index=SEQUENCE[::-1]),
        pd.Series(SEQUENCE, dtype="Int64"),
        pd.Series(SEQUENCE, dtype="category"),
        pl.Series(SEQUENCE),
        pa.array(SEQUENCE),
        pa.chunked_array([SEQUENCE[:3], SEQUENCE[3:]]),
    ]:
        assert_same_result(run_bootstrap(data, statistics), expected)


def test_bootstrap_labels_table_results_by_column():
    columns = {"a": SEQUENCE, "b": SEQUENCE**2}
    for table in (pd.DataFrame(columns), pl.DataFrame(columns), pa.table(columns)):
        assert_same_result(run_bootstrap(table)["b"], run_bootstrap(SEQUENCE**2))
        assert run_bootstrap(table, ["mean", "std"]).names == (
            ("a", "mean"),
            ("a", "std"),
            ("b", "mean"),
            ("b", "std"),
        )
    for table in (
        np.column_stack([SEQUENCE, SEQUENCE**2]),
        np.array([SEQUENCE, SEQUENCE**2]).T,
        [[a, a * a] for a in SEQUENCE],
    ):
        assert_same_result(run_bootstrap(table, "median")[1], run_bootstrap(SEQUENCE**2, "median"))


@pytest.mark.parametrize(
    "data",
    [
        np.append(SEQUENCE, np.nan),
        [*SEQUENCE, None],
        [*SEQUENCE, pd.NA],
        np.ma.masked_equal(np.append(SEQUENCE, -999).astype(int), -999),
        pd.Series([*SEQUENCE, None], dtype="Float64"),
        pl.Series([*SEQUENCE, None]),
        pa.array([*SEQUENCE, None]),
    ],
    ids=lambda data: type(data).__name__,
)
@pytest.mark.parametrize("statistic", ["mean", lambda x: float(np.mean(np.asarray(x, float)))])
def test_bootstrap_raises_on_missing_values_or_omits_them_before_resampling(data, statistic):
    with pytest.raises(ValueError, match=r"data has missing.*nan_policy"):
        run_bootstrap(data, statistic)
    assert_same_result(
        run_bootstrap(data, statistic, nan_policy="omit"), run_bootstrap(SEQUENCE, statistic)
    )


def test_omit_drops_the_same_rows_from_groups_and_scheme_weights():
    data, groups = np.append(np.nan, SEQUENCE), np.append(7, np.arange(10) // 2)
    options = {"groups": groups, "scheme": fb.WeightLimited(groups + 1), "nan_policy": "omit"}
    assert_same_result(
        run_bootstrap(data, **options),
        run_bootstrap(SEQUENCE, groups=groups[1:], scheme=fb.WeightLimited(groups[1:] + 1)),
    )


@pytest.mark.parametrize("method", ["auto", "percentile", "bca", "basic", "normal", "studentized"])
@pytest.mark.filterwarnings(
    "ignore:.*Undefined replicates:UserWarning", "ignore:.*is open:UserWarning"
)
def test_omit_does_not_drop_infinite_values(method):
    data = np.append(SEQUENCE, np.inf)
    result = run_bootstrap(data, method=method, nan_policy="omit")
    np.testing.assert_allclose(result.replicates, data[result.resamples.indices()].mean(axis=1))
    assert result.estimate == np.inf
    assert not np.isfinite([result.low, result.high]).all()
    assert run_bootstrap(data, "median").estimate == 6


def test_bootstrap_casts_numeric_dtypes_to_float64():
    for data in [
        (NORMAL_SAMPLE + 1e6).astype(np.float32),
        17 * 10**17 + (NORMAL_SAMPLE * 1e9).astype(np.int64),
        NORMAL_SAMPLE > 0,
    ]:
        assert_same_result(
            run_bootstrap(data, ["mean", "sum", "std"]),
            run_bootstrap(data.astype(float), ["mean", "sum", "std"]),
        )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"confidence_level": 95}, "confidence_level.*0.95"),
        ({"confidence_level": 0}, "confidence_level"),
        ({"confidence_level": -0.5}, "confidence_level"),
        ({"n_resamples": 0}, "n_resamples"),
        ({"resamples": fb.Resamples(10, 50), "random_state": None}, "resamples has 50"),
        ({"data": pd.DataFrame(index=range(5))}, "data has no columns"),
        ({"groups": pd.DataFrame(index=range(10))}, "groups has no columns"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"statistic": "meen"}, "Did you mean 'mean'"),
        ({"statistic": SEQUENCE}, "compare_samples"),
        ({"statistic": []}, "empty"),
        ({"statistic": "pearson"}, "2 columns"),
        ({"method": "percentil"}, "Did you mean 'percentile'"),
        ({"nan_policy": "propagate"}, "nan_policy"),
        ({"strata": [1, 1, 2, 2]}, "strata has 4 rows"),
        ({"sample_weight": -SEQUENCE}, "sample_weight has negative"),
        (
            {
                "sample_weight": SEQUENCE,
                "statistic": fb.statistics.from_sums(lambda x: [x], np.add),
            },
            "does not support sample_weight",
        ),
        ({"sample_weight": SEQUENCE, "statistic": max}, "sample_weight"),
        ({"data": [3.0]}, "at least two rows"),
        ({"data": []}, "at least two rows"),
        ({"data": [SEQUENCE, SEQUENCE]}, "tuple.*compare_samples"),
        ({"data": [[1, 2], [3]]}, "differ in length"),
        ({"data": (SEQUENCE, SEQUENCE[1:])}, r"data\[1\] has 9 rows"),
        ({"data": ["1", "2"]}, "real numbers"),
        ({"data": SEQUENCE * 1j}, "real numbers"),
        ({"data": pd.DataFrame({"a": SEQUENCE, "b": "x"})}, "Column 'b'"),
        ({"data": (pd.Series(SEQUENCE), pd.Series(SEQUENCE)[::-1])}, "pandas indexes"),
        ({"resamples": fb.Resamples(9, 5), "random_state": None}, "9 rows"),
        ({"resamples": fb.Resamples(10, 5)}, "cannot be combined"),
    ],
)
def test_bootstrap_error_names_the_invalid_argument(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        run_bootstrap(**{"data": SEQUENCE} | arguments)


def test_low_resample_count_warning_points_to_the_calling_line():
    with pytest.warns(UserWarning, match="tails") as caught:
        run_bootstrap(SEQUENCE, n_resamples=10, confidence_level=0.99)
    assert caught[0].filename == __file__


def test_result_shapes_and_names_follow_the_statistic_argument():
    scalar, vector = run_bootstrap(NORMAL_SAMPLE), run_bootstrap(NORMAL_SAMPLE, ["mean"])
    assert (type(scalar.estimate), scalar.replicates.shape, scalar.p_value) == (float, (199,), None)
    assert (vector.estimate.shape, vector.replicates.shape) == ((1,), (199, 1))
    multiple = run_bootstrap(NORMAL_SAMPLE, {"location": "mean", "tails": quantile([0.1, 0.9])})
    assert multiple.names == ("location", ("tails", "quantile(0.1)"), ("tails", "quantile(0.9)"))
    assert multiple["tails"].names == ("quantile(0.1)", "quantile(0.9)")
    assert multiple.method == ("studentized", "order_statistics", "order_statistics")
    assert_same_result(multiple["location"], scalar)
    assert multiple.to_frame().loc["location", "low"] == scalar.low
    with pytest.raises(KeyError, match="Did you mean 'location'"):
        multiple["locaton"]


def test_interval_computes_other_levels_and_methods_without_resampling():
    result, other = (
        run_bootstrap(NORMAL_SAMPLE, method="bca"),
        run_bootstrap(NORMAL_SAMPLE, method="basic", confidence_level=0.8),
    )
    assert result.interval() == result.interval(0.95, "BCa") == (result.low, result.high)
    assert result.interval(0.8, "basic") == (other.low, other.high)
    with pytest.raises(ValueError, match="not computed"):
        result.interval(0.9, "studentized")


def test_result_is_immutable_and_picklable_and_does_not_reference_data():
    data = NORMAL_SAMPLE.copy()
    result, data_reference = run_bootstrap(data, ["mean", lambda x: x.std()]), weakref.ref(data)
    del data
    gc.collect()
    assert data_reference() is None
    assert_same_result(pickle.loads(pickle.dumps(result)), result)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.confidence_level = 0.5
    for array in (result.replicates, result.low, result["mean"].replicates):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


def test_repr_escapes_html_and_prints_enough_digits_to_distinguish_bounds():
    result = run_bootstrap(pd.DataFrame({"<b>x</b>": NORMAL_SAMPLE + 1e9}))
    assert "&lt;b&gt;x&lt;/b&gt;" in result._repr_html_()
    assert len(set(repr(result).splitlines()[1].split()[1:4])) == 3


def test_bootstrap_uses_the_given_resamples():
    resamples = fb.Resamples(50, 400, random_state=5)[100::2]
    result = fb.bootstrap(NORMAL_SAMPLE, resamples=resamples)
    np.testing.assert_allclose(result.replicates, NORMAL_SAMPLE[resamples.indices()].mean(axis=1))


@pytest.mark.parametrize("n", [300, 5000])
def test_replicates_do_not_depend_on_n_jobs_or_n_resamples(n):
    x = np.random.default_rng(0).normal(size=n)
    assert_same_result(
        run_bootstrap(x, n_resamples=3001, n_jobs=1), run_bootstrap(x, n_resamples=3001, n_jobs=2)
    )
    np.testing.assert_array_equal(
        run_bootstrap(x).replicates, run_bootstrap(x, n_resamples=3001).replicates[:199]
    )


def test_peak_memory_is_proportional_to_data_size():
    x = np.random.default_rng(0).normal(size=400_000)
    run_bootstrap(x[:5000], method="bca")
    tracemalloc.start()
    run_bootstrap(x, method="bca", n_resamples=500)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * x.nbytes


def test_bootstrap_accepts_series_with_attribute_names_in_its_index():
    series = pd.Series(SEQUENCE, ["columns", "tocsr", *"abcdefgh"])
    assert run_bootstrap(series).interval() == run_bootstrap(SEQUENCE).interval()


@pytest.mark.parametrize("statistic", ["mean", "std", "median"])
@pytest.mark.parametrize("n", [30, 2500])
def test_wide_table_results_equal_single_column_results(rng, statistic, n):
    table = rng.lognormal(size=(n, 40))
    table_result = run_bootstrap(table, statistic)
    for k in (0, 17, 39):
        column_result = fb.bootstrap(table[:, k], statistic, resamples=table_result.resamples)
        np.testing.assert_allclose(table_result[k].replicates, column_result.replicates, rtol=1e-11)
        assert table_result[k].interval() == pytest.approx(column_result.interval(), rel=1e-9)
