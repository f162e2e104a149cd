"""Public functions give the NumPy result for every container, with or without missing values."""

import datetime
import functools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import Ridge

import fastboot as fb
from fastboot.compat import scipy, sklearn

RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(2, 60))
MISSING_MASK = np.arange(60) % 7 == 0
OPTIONS = {"n_resamples": 40, "random_state": 0}


class Tensor:
    """A mock of a JAX or torch array: `take` flattens, and NumPy can convert it."""

    def __init__(self, array):
        self._array = array
        self.shape = array.shape
        self.ndim = array.ndim

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self._array, dtype)

    def __len__(self):
        return len(self._array)

    def __getitem__(self, item):
        return Tensor(np.asarray(self._array[item]))

    def take(self, indices):
        return Tensor(self._array.take(indices))


def replace_nan_with_none(x):
    return [None if np.isnan(value) else value for value in x]


def make_optional_converter(module, convert):
    """Return a converter that skips the test if `module` is not installed."""
    return lambda x: convert(pytest.importorskip(module), x)


ARRAYS = {
    "array interface": Tensor,
    "masked": np.ma.masked_invalid,
    "torch": make_optional_converter("torch", lambda torch, x: torch.tensor(x, requires_grad=True)),
    "xarray": make_optional_converter("xarray", lambda xarray, x: xarray.DataArray(x)),
}
COLUMNS = ARRAYS | {
    "list": list,
    "list with None": replace_nan_with_none,
    "objects": lambda x: np.array(replace_nan_with_none(x), object),
    "pandas": pd.Series,
    "pandas nullable": lambda x: pd.Series(replace_nan_with_none(x), dtype="Float64"),
    "pandas nullable with NaN": lambda x: pd.Series(
        pd.arrays.FloatingArray(x, np.zeros(len(x), bool))
    ),
    "pandas Arrow": lambda x: pd.Series(
        pd.arrays.ArrowExtensionArray(pa.array(replace_nan_with_none(x)))
    ),
    "pandas Arrow with NaN": lambda x: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(x))),
    "polars": lambda x: pl.Series(replace_nan_with_none(x)),
    "polars with NaN": pl.Series,
    "Arrow": lambda x: pa.array(replace_nan_with_none(x)),
    "Arrow chunks with NaN": lambda x: pa.chunked_array([x[:9], x[9:]]),
}


def to_feature_matrix(column):
    return np.asarray(column.detach() if hasattr(column, "detach") else column, float)[:, None]


def make_frame_converter(make_frame, column_container):
    return lambda x: make_frame(
        {name: COLUMNS[column_container](values) for name, values in zip("ab", x.T, strict=True)}
    )


TABLES = ARRAYS | {
    "rows": np.ndarray.tolist,
    **{
        name: make_frame_converter(pd.DataFrame, name)
        for name in COLUMNS
        if name.startswith("pandas")
    },
    **{
        name: make_frame_converter(pl.DataFrame, name)
        for name in COLUMNS
        if name.startswith("polars")
    },
    "Arrow table": make_frame_converter(pa.table, "Arrow chunks with NaN"),
    "Arrow batch": make_frame_converter(pa.record_batch, "Arrow"),
}
COLUMN_CALLS = {
    "bootstrap": lambda a, b, **options: fb.bootstrap(
        a, ["median", "std", lambda x: len(x) + np.asarray(x, float)[0]], **options
    ),
    "pair": lambda a, b, **options: fb.bootstrap((a, b), "spearman", **options),
    "weights": lambda a, b, **options: fb.bootstrap(b, sample_weight=a, **options),
    "compare_samples": lambda a, b, **options: fb.compare_samples(a, B, **options),
    "score_predictions": lambda a, b, **options: fb.score_predictions(b, a, **options),
    "compare_predictions": lambda a, b, **options: fb.compare_predictions(
        b, {"a": a, "b": b}, metrics="mean_squared_error", **options
    ),
    "evaluate": lambda a, b, **options: fb.evaluate(Ridge(), to_feature_matrix(b), a, **options),
    "bootstrap_model": lambda a, b, **options: fb.bootstrap_model(
        Ridge(), to_feature_matrix(b), a, **options
    ),
}


@functools.cache
def compute_numpy_result(call_name, has_missing):
    """Return the result of a call on NumPy arrays that hold only the complete rows."""
    is_complete = ~(MISSING_MASK & has_missing)
    return COLUMN_CALLS[call_name](A[is_complete] ** 2, B[is_complete], **OPTIONS)


def assert_results_close(result, expected):
    for name in ("estimate", "low", "high", "replicates", "n"):
        np.testing.assert_allclose(getattr(result, name), getattr(expected, name), 1e-9, 1e-12)


@pytest.mark.parametrize("has_missing", [False, True])
@pytest.mark.parametrize("container", COLUMNS)
@pytest.mark.parametrize("call_name", COLUMN_CALLS)
def test_column_container_gives_numpy_result_of_complete_rows(call_name, container, has_missing):
    call = COLUMN_CALLS[call_name]
    convert = COLUMNS[container]
    arguments = convert(np.where(MISSING_MASK & has_missing, np.nan, A**2)), convert(B)
    result = call(*arguments, nan_policy="omit", **OPTIONS)
    assert_results_close(result, compute_numpy_result(call_name, has_missing))
    assert ("9 rows with missing values were dropped" in repr(result)) == has_missing
    if has_missing:
        with pytest.raises(ValueError, match="missing values in 9 of 60 rows"):
            call(*arguments)


@pytest.mark.parametrize("has_missing", [False, True])
@pytest.mark.parametrize("container", TABLES)
def test_each_statistic_omits_only_rows_missing_in_its_columns(container, has_missing):
    table = np.column_stack([np.where(MISSING_MASK & has_missing, np.nan, A), B])
    statistics = ["mean", "median", "pearson", lambda rows: len(rows)]
    options = {"nan_policy": "omit", "scheme": fb.Poisson(), **OPTIONS}
    result = fb.bootstrap(TABLES[container](table), statistics, **options)
    complete_count = 60 - 9 * has_missing
    assert result.n.tolist() == [complete_count] * 4 + [60] * 2
    for b in (0, 39):
        resampled = pd.DataFrame(table[result.resamples[b].indices()])
        means, medians = resampled.mean(), resampled.median()
        expected = [
            means[0],
            medians[0],
            resampled.corr()[0][1],
            len(resampled.dropna()),
            means[1],
            medians[1],
        ]
        np.testing.assert_allclose(result.replicates[b], expected)


MODEL_TABLE = np.column_stack([A, B])
MODEL_TARGET = A + B**2


def predict_with_bagging(X):
    return fb.BaggingRegressor(random_state=0).fit(X, MODEL_TARGET).predict(X)


@pytest.fixture(scope="module")
def compiled_numpy_results():
    results = {
        call: call(Ridge(), MODEL_TABLE, MODEL_TARGET, **OPTIONS)
        for call in (fb.evaluate, fb.bootstrap_model)
    }
    assert all(result.compiled for result in results.values())
    return results


@pytest.fixture(scope="module")
def numpy_bagging_predictions():
    return predict_with_bagging(MODEL_TABLE)


@pytest.mark.parametrize("container", TABLES)
def test_model_functions_accept_any_table(container, compiled_numpy_results):
    X = TABLES[container](MODEL_TABLE)
    for call, expected in compiled_numpy_results.items():
        assert_results_close(call(Ridge(), X, MODEL_TARGET, compiled=False, **OPTIONS), expected)


@pytest.mark.parametrize("container", TABLES)
def test_bagging_accepts_any_table(container, numpy_bagging_predictions):
    X = TABLES[container](MODEL_TABLE)
    np.testing.assert_allclose(predict_with_bagging(X), numpy_bagging_predictions)


@pytest.mark.parametrize("container", COLUMNS)
def test_groups_accept_any_column(container):
    convert = COLUMNS[container]
    groups = np.arange(60.0) // 3
    actual = fb.bootstrap(A, groups=convert(groups), **OPTIONS)
    assert_results_close(actual, fb.bootstrap(A, groups=groups, **OPTIONS))
    with pytest.raises(ValueError, match="groups has missing"):
        fb.bootstrap(A, groups=convert(np.where(MISSING_MASK, np.nan, groups)))


@pytest.fixture(scope="module")
def numpy_standard_error():
    return scipy.bootstrap((A,), np.mean, rng=0).standard_error


@pytest.mark.parametrize("container", COLUMNS)
def test_scipy_compat_bootstrap_accepts_any_column(container, numpy_standard_error):
    result = scipy.bootstrap((COLUMNS[container](A),), np.mean, rng=0)
    assert result.standard_error == pytest.approx(numpy_standard_error, rel=0.05)


def test_sklearn_compat_resample_does_not_flatten_tensor():
    assert sklearn.resample(Tensor(np.ones((60, 2)))).shape == (60, 2)


def test_metric_omits_only_rows_missing_in_its_model_or_baseline():
    y_true = A > 0
    options = {"nan_policy": "omit", **OPTIONS}
    scores = np.where(MISSING_MASK, np.nan, A + B)
    result = fb.score_predictions(
        y_true, A + B > 0, y_score=scores, metrics=["accuracy", "roc_auc"], **options
    )
    assert result.n.tolist() == [60, 51]
    assert result.estimate[0] == np.mean(y_true == (A + B > 0))
    models = {
        "baseline": A + B,
        "incomplete": np.where(MISSING_MASK, np.nan, 2 * A),
        "complete": 2 * A,
    }
    result = fb.compare_predictions(A, models, metrics="mean_squared_error", **options)
    rows = result.resamples[3].indices()
    loss_difference = (A**2 - B**2)[rows]
    np.testing.assert_allclose(
        result.replicates[3], [loss_difference[~MISSING_MASK[rows]].mean(), loss_difference.mean()]
    )
    assert result.n.tolist() == [51, 60]


def test_mostly_missing_column_has_interval_of_its_complete_rows():
    column = np.where(np.arange(600) < 15, np.resize(A, 600), np.nan)
    for values in (column, np.where(np.isnan(column), np.nan, column > 0)):
        in_table = fb.bootstrap((values, np.arange(600.0)), nan_policy="omit", random_state=0)[0]
        standalone = fb.bootstrap(values[:15], random_state=0)
        assert in_table.interval() == pytest.approx(
            standalone.interval(), abs=0.3 * standalone.standard_error
        )
    with pytest.raises(ValueError, match="Column 0 needs at least two rows"):
        fb.bootstrap((np.full(60, np.nan), B), nan_policy="omit")


def test_result_repr_reports_groups_and_strata():
    result = fb.bootstrap(A, groups=np.arange(60) // 3, strata=np.arange(60) // 30)
    assert "n = 60.\nResampled 20 groups (60 rows) in 2 strata." in repr(result)


SECONDS = np.round(600 + 60 * A)
DELAYS = SECONDS.astype("timedelta64[s]")


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        np.ndarray.tolist,
        pd.Series,
        pa.array,
        lambda x: pl.Series(x.astype("timedelta64[ms]")),
        lambda x: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(x))),
    ],
)
def test_bootstrap_of_durations_matches_seconds(convert):
    delays = convert(np.append(DELAYS, np.timedelta64("NaT", "s")))
    result, in_seconds = (fb.bootstrap(x, nan_policy="omit", **OPTIONS) for x in (delays, SECONDS))
    for name in ("estimate", "low", "standard_error", "replicates"):
        np.testing.assert_allclose(
            getattr(result, name) / np.timedelta64(1, "s"), getattr(in_seconds, name)
        )
    assert f"0:10:{SECONDS.mean() - 600:04.1f}" in repr(result)


def test_statistic_of_durations_is_timedelta_only_when_its_unit_is_time():
    frame = pd.DataFrame({"delay": DELAYS, "stops": B**2})
    result = fb.bootstrap(
        frame, ["median", "var", "ratio", "pearson", lambda d: d.delay.mean()], **OPTIONS
    )
    durations = [name for name in result if isinstance(result[name].estimate, np.timedelta64)]
    assert durations == [("delay", "median"), "ratio", "statistic"]
    assert result.estimate[0] == np.median(SECONDS)
    later = DELAYS + np.timedelta64(1, "m")
    difference = fb.compare_samples(DELAYS, later).to_frame().estimate.item()
    assert difference == datetime.timedelta(minutes=1)
    assert isinstance(fb.compare_samples(DELAYS, later, effect="ratio").estimate, float)
    error_result = fb.score_predictions(DELAYS, later + DELAYS, metrics="mean_absolute_error")
    assert isinstance(error_result.estimate, np.timedelta64)
    assert fb.score_predictions(DELAYS, later + DELAYS).names[0] == "r2"
    with pytest.raises(ValueError, match="both hold durations or both hold numbers"):
        fb.score_predictions(DELAYS, SECONDS)
    with pytest.raises(TypeError, match="Subtract a reference date"):
        fb.bootstrap(np.datetime64("2020-01-01") + DELAYS)


def test_integers_beyond_float_precision_stay_distinct_and_ordered():
    ids = [2**63 + k // 3 for k in range(57)] + [1] * 3
    assert_results_close(*(fb.bootstrap(A, groups=g, **OPTIONS) for g in (ids, np.arange(60) // 3)))
    timestamps = 1_700_000_000_000_000_000 + np.arange(60)
    assert fb.score_predictions(np.arange(60) > 30, y_score=timestamps).estimate == [1.0]
    assert_results_close(
        *(fb.bootstrap((x, A), "spearman", **OPTIONS) for x in (timestamps, np.arange(60)))
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame({"a": A}).groupby(A > 0), "Pass the table itself"),
        ("y ~ x", "fit it in a function"),
    ],
)
def test_bootstrap_rejects_groupby_and_formula_with_advice(data, message):
    with pytest.raises(TypeError, match=message):
        fb.bootstrap(data)


def test_compare_samples_rejects_dask_frame_and_suggests_compute():
    from dask import dataframe

    with pytest.raises(TypeError, match=r"\.compute\(\)"):
        fb.compare_samples(dataframe.from_pandas(pd.DataFrame({"a": A}), 2), A)


def test_bootstrap_rejects_crossed_groups():
    panel = pd.DataFrame({"firm": np.arange(60) // 6, "year": np.arange(60) % 6})
    with pytest.raises(ValueError, match="crossed"):
        fb.bootstrap(A, groups=panel)
