"""Totals rows, missing labels and other input errors that must name their cause."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import LinearRegression

import fastboot as fb
from fastboot.inputs.totals import check_no_totals_row

OPTIONS = {"n_resamples": 199, "random_state": 0}
CONTAINERS = [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas]


@pytest.fixture
def sales(rng):
    table = pd.DataFrame(rng.uniform(10, 90, (12, 2)).round(2), columns=["actual", "forecast"])
    table.loc[12] = table.sum().round(2)
    return table


@pytest.mark.parametrize("convert", CONTAINERS)
@pytest.mark.parametrize(
    "call",
    [
        lambda table: fb.bootstrap(table["actual"]),
        lambda table: fb.bootstrap(table, lambda rows: 0),
        lambda table: fb.compare(table),
        lambda table: fb.score_predictions("actual", "forecast", data=table),
        lambda table: fb.evaluate(LinearRegression(), np.ones((13, 1)), table["actual"], "r2"),
        lambda table: fb.regress("actual ~ forecast", table),
    ],
)
def test_totals_row_is_rejected(sales, convert, call):
    with pytest.raises(ValueError, match=r"Column 'actual'.* last row, 12, which is the sum"):
        call(convert(sales))


def test_totals_row_is_detected_in_other_types(sales):
    values = sales["actual"].to_numpy()
    for data in (values.astype(np.float32), -values, np.insert(values, 10, np.nan), list(values)):
        with pytest.raises(ValueError, match="totals row"):
            check_no_totals_row(data, "data")
    with pytest.raises(ValueError, match="Column 1 of data"):
        check_no_totals_row(np.column_stack([np.ones(13), values]), "data")


def test_dropped_totals_row_is_accepted(sales):
    segments = ["a", "b"] * 6 + [None]
    result = fb.bootstrap(sales["actual"], by=segments, nan_policy="omit", **OPTIONS)
    assert result.n.tolist() == [6, 6]


@pytest.mark.parametrize(
    "values",
    [
        [1, 2, 3],
        [1, *2 ** np.arange(30)],
        [0] * 20,
        [1] * 1000 + [1000],
        [1, 1, 2, 1, 3, 2, 2, 12],
        np.array([1, 1, 2, 1, 3, 2, 2, 12]) / 7,
        [1000, 2000, 2000, 3000, 2000, 10_000],
        [1.5, 2.25, 3.0, np.inf],
        [np.nan, np.nan, 3.0],
    ],
)
def test_coincidental_sum_is_accepted(values):
    check_no_totals_row(values, "data")


@pytest.mark.parametrize(
    "call",
    [
        lambda table: fb.bootstrap(table.y, groups=table.g, nan_policy="omit"),
        lambda table: fb.bootstrap(table.y, strata=table.g, nan_policy="omit"),
        lambda table: fb.bootstrap(table.y, groups=table.g, by=table.x % 2, nan_policy="omit"),
        lambda table: fb.bootstrap(table.y, strata=table.g, by=table.x % 2, nan_policy="omit"),
        lambda table: fb.bootstrap(table.y, strata=table.g, frequencies=table.x, nan_policy="omit"),
        lambda table: fb.compare_samples(
            table.y, table.y, groups=(table.g, table.g), nan_policy="omit"
        ),
        lambda table: fb.regress("y ~ x", table, groups="g", nan_policy="omit"),
        lambda table: fb.evaluate(
            LinearRegression(), table[["x"]], table.y, "r2", groups=table.g, nan_policy="omit"
        ),
    ],
)
def test_missing_label_is_reported_in_original_row(call, rng):
    table = pd.DataFrame({"x": range(20), "y": rng.normal(size=20), "g": list("abcd") * 5})
    table.loc[[1, 2], "y"] = np.nan
    table.loc[9, "g"] = None
    with pytest.raises(ValueError, match=r"missing labels.* first in row 9\."):
        call(table)


@pytest.mark.parametrize("convert", [list, pd.Series, pl.Series])
@pytest.mark.parametrize(
    ("labels", "error", "message"),
    [
        (["a", "b", "a "], ValueError, "surrounding whitespace"),
        (["a", "b", " "], ValueError, "missing labels.* row 2"),
        (["a", "b", None], ValueError, "missing labels.* row 2"),
        (["0", "1", "N/A"], TypeError, "'N/A' in row 2"),
    ],
)
def test_bagging_validates_class_labels(convert, labels, error, message):
    with pytest.raises(error, match=message):
        fb.BaggingClassifier().fit(np.arange(12)[:, None], convert(labels * 4))


def test_statistic_key_that_names_a_column_is_rejected(sales):
    with pytest.raises(ValueError, match="key 'actual', which is also a column"):
        fb.bootstrap(sales[:12], {"actual": "mean", "forecast": "median"})


@pytest.mark.parametrize("convert", CONTAINERS)
@pytest.mark.parametrize(
    "fill_expression", ["x.fillna(0)", "np.nan_to_num(x)", "np.where(x.isna(), 0, x)"]
)
def test_formula_keeps_rows_whose_missing_values_it_handles(convert, fill_expression, rng):
    table = pd.DataFrame({"x": rng.integers(9, size=30), "y": rng.normal(size=30)})
    table["x"] = table.x.astype("Int64").mask(table.index < 6)
    result = fb.regress(f"y ~ {fill_expression} + x.isna()", convert(table), **OPTIONS)
    terms = np.column_stack([np.ones(30), table.x.fillna(0), table.x.isna()]).astype(float)
    np.testing.assert_allclose(result.estimate, np.linalg.lstsq(terms, table.y)[0])
