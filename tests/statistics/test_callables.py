"""User-defined statistics: calling conventions, output labels and group relabeling."""

import numba
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats

import fastboot as fb

X, Y = np.random.default_rng(0).gamma(2, size=(2, 40))
OPTIONS = {"n_resamples": 60, "random_state": 0}
# For statistics at the edge of their range, where `method="auto"` warns of an unbounded interval.
PERCENTILE_OPTIONS = OPTIONS | {"method": "percentile"}


@pytest.mark.parametrize("design", [{}, {"scheme": fb.Poisson()}, {"groups": np.arange(40) // 7}])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: (x.mean(), (x * y).mean()),
        lambda x, y: {"a": x.mean(), "b": (x * y).mean()},
        lambda x, y, axis: np.array([x.mean(axis), (x * y).mean(axis)]),
        lambda x, y, axis: np.stack([x.mean(axis), (x * y).mean(axis)], axis=-1),
        lambda x, y, axis: {"a": x.mean(axis), "b": (x * y).mean(axis)},
        numba.njit(lambda x, y: (x.mean(), (x * y).mean())),
        numba.njit(lambda x, y: np.array([x.mean(), (x * y).mean()])),
    ],
)
def test_plain_vectorized_and_jitted_callables_give_equal_results(function, design):
    result = fb.bootstrap((X, Y), function, **OPTIONS, **design)
    expected = [(X[rows].mean(), (X * Y)[rows].mean()) for rows in result.resamples.indices()]
    np.testing.assert_allclose(result.replicates, expected)
    reference = fb.bootstrap(X, "mean", method=result.method, **OPTIONS, **design)
    assert (result.low[0], result.high[0]) == pytest.approx((reference.low, reference.high))


@pytest.mark.parametrize("container_type", [pd.DataFrame, pl.DataFrame])
def test_plain_callable_receives_the_input_container_type(container_type):
    def sum_selected_rows(table):
        assert type(table) is container_type
        return (table["x"] * (table["label"] == "u")).sum()

    result = fb.bootstrap(
        container_type({"x": X, "label": ["u", "v"] * 20}), sum_selected_rows, **OPTIONS
    )
    assert result.estimate == pytest.approx(X[::2].sum())


def test_vectorized_callable_returns_one_value_per_named_column():
    result = fb.bootstrap(pd.DataFrame({"x": X, "y": Y}), stats.skew, **OPTIONS)
    np.testing.assert_allclose(result["y"].replicates, stats.skew(Y[result.resamples.indices()], 1))


def test_pandas_method_receives_a_series():
    assert fb.bootstrap(pd.Series(X), pd.Series.median, **OPTIONS).estimate == np.median(X)


def test_labeled_outputs_are_aligned_by_label():
    labels = pd.Series(["a"] * 10 + ["b"] * 9 + ["c"])
    with pytest.warns(UserWarning, match="Undefined.* for c"):
        result = fb.bootstrap(labels, lambda series: series.value_counts(), **PERCENTILE_OPTIONS)
    counts = result.resamples.counts()
    np.testing.assert_array_equal(result["b"].replicates, counts[:, 10:19].sum(axis=1))
    assert result["c"].n_undefined == (counts[:, 19] == 0).sum()


def test_callable_receives_blocks_in_time_order():
    result = fb.bootstrap(
        np.arange(40),
        lambda x: (np.diff(x) == 1).sum(),
        scheme=fb.Blocks(10, "moving"),
        **PERCENTILE_OPTIONS,
    )
    assert result.replicates.min() == 36


def test_callable_that_mutates_its_argument_does_not_modify_the_data():
    def sort_and_select(x):
        x.sort()
        return x[3]

    x = X.copy()
    fb.bootstrap(x, sort_and_select, **OPTIONS)
    np.testing.assert_array_equal(x, X)


def test_parallel_callable_equals_serial_result():
    results = [fb.bootstrap(X, lambda x: x.std(), n_jobs=n_jobs, **OPTIONS) for n_jobs in (None, 2)]
    np.testing.assert_array_equal(results[0].replicates, results[1].replicates)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: "text", "real numbers"),
        (lambda x: None, "real numbers"),
        (lambda x: np.unique(x), "aligned by label"),
        (lambda x, axis: x.mean(), "only along that axis"),
    ],
)
def test_invalid_callable_output_raises(function, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fb.bootstrap(X, function, **OPTIONS)


def test_callable_with_unrelated_axis_parameter_is_called_per_resample():
    result = fb.bootstrap((X, Y), stats.spearmanr, **OPTIONS)
    np.testing.assert_allclose(
        result.replicates[:, 0], fb.bootstrap((X, Y), "spearman", **OPTIONS).replicates
    )


def test_columnwise_values_are_indexed_by_column_first():
    table = pd.DataFrame({"x": X, "y": Y})
    assert fb.bootstrap(table, [np.max, "mean"], **PERCENTILE_OPTIONS)["x"].names == ("max", "mean")
    result = fb.bootstrap(table, lambda x, axis: np.quantile(x, [0.1, 0.9], axis), **OPTIONS)
    np.testing.assert_allclose(
        result[0, 1].replicates, np.quantile(Y[result.resamples.indices()], 0.1, 1)
    )


USERS = np.arange(1000) // 5
REVENUE = np.random.default_rng(0).exponential(size=1000)
SALES = {"revenue": REVENUE, "user": USERS}
USER_NAMES = pd.Series(USERS).map("user {}".format)


@pytest.mark.parametrize(
    ("data", "groups", "statistic"),
    [
        (pd.DataFrame(SALES), USERS, lambda table: table.revenue.sum() / table.user.nunique()),
        (pd.DataFrame(SALES), USER_NAMES, lambda table: table.groupby("user").revenue.sum().mean()),
        (
            pd.DataFrame(SALES | {"user": USER_NAMES.astype("category")}),
            USER_NAMES,
            lambda table: table.revenue.sum() / len(table.user.cat.categories),
        ),
        (
            pd.DataFrame(SALES).set_index("user"),
            USERS,
            lambda table: table.revenue.sum() / table.index.nunique(),
        ),
        (
            pl.DataFrame(SALES | {"user": USER_NAMES.tolist()}),
            USERS,
            lambda table: table["revenue"].sum() / table["user"].n_unique(),
        ),
        (
            pa.table(SALES),
            USERS,
            lambda table: np.sum(np.array(table["revenue"])) / len(table["user"].unique()),
        ),
        (pd.Series(REVENUE, USERS), USERS, lambda series: series.groupby(level=0).sum().mean()),
        (
            pd.Series(REVENUE, [USERS % 2, USERS]),
            USERS,
            lambda series: series.groupby(level=1).sum().mean(),
        ),
        ((REVENUE, USER_NAMES), USER_NAMES, lambda revenue, user: revenue.sum() / user.nunique()),
        (
            (REVENUE, USERS.astype(np.uint8)),
            USERS,
            numba.njit(lambda x, user: x.sum() / len(set(user))),
        ),
        (
            np.column_stack([REVENUE, USERS]),
            USERS,
            lambda matrix: matrix[:, 0].sum() / len(set(matrix[:, 1])),
        ),
        (
            (REVENUE, USERS),
            USERS,
            lambda x, user, axis: (
                x.sum(axis) / (1 + np.count_nonzero(np.diff(np.sort(user)), axis))
            ),
        ),
    ],
)
def test_repeated_draws_of_a_group_get_distinct_labels(data, groups, statistic):
    result = fb.bootstrap(data, statistic, groups=groups, n_resamples=40, method="percentile")
    np.testing.assert_allclose(result.replicates, result.resamples.counts() @ REVENUE / 200)
    rerun = fb.bootstrap(data, statistic, resamples=result.resamples, method="percentile")
    # A float column is recognized as group labels only if it equals `groups`, which `rerun` lacks.
    has_float_labels = isinstance(data, np.ndarray)
    assert has_float_labels or np.allclose(rerun.replicates, result.replicates)


def test_group_labels_are_unchanged_when_the_statistic_depends_on_their_values():
    def fit_slope(table):
        return np.polyfit(table.user, table.revenue, 1)[0]

    frame = pd.DataFrame(SALES)
    with pytest.warns(UserWarning, match="depends on the values of the group labels"):
        result = fb.bootstrap(frame, fit_slope, groups=USERS, n_resamples=40, method="percentile")
    assert result.replicates[3] == fit_slope(frame.iloc[result.resamples[3].indices()])
