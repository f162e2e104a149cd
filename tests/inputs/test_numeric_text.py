"""Numbers that were read as text get an error that names the column, the cell and its row."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import fastboot as fb
from fastboot.inputs.text import check_not_numeric_text

VALUES = np.random.default_rng(0).normal(size=20).round(2)


def make_text_column(cell):
    texts = list(map(str, VALUES))
    texts[7] = cell
    return texts


@pytest.mark.parametrize("cell", ["N/A", "3,750", "18.7%", "1,5", "$5", " 4", "(4)"])
def test_check_not_numeric_text_names_the_cell(cell):
    with pytest.raises(TypeError, match=f"price .*{re.escape(repr(cell))} in row 7"):
        check_not_numeric_text(pl.Series(make_text_column(cell)), "price")


@pytest.mark.parametrize(
    "column",
    [
        ["$5", "$1,200", "$7"],
        ["3750 g", "3800 g"],
        ["0", "1"] * 9 + ["N/A", "-"],  # Most cells, but only half of the distinct values.
        ["N/A"] * 9 + ["1", "2"],  # Most of the distinct values, but few cells.
    ],
)
def test_check_not_numeric_text_counts_cells_and_distinct_values(column):
    with pytest.raises(TypeError, match="read as text"):
        check_not_numeric_text(column, "price")


@pytest.mark.parametrize(
    "column", [["low", "high", "1"], ["0-9", "10-19"], ["2024-01"], ["1st", "2nd"], [1, None]]
)
def test_check_not_numeric_text_accepts_categories_and_numbers(column):
    check_not_numeric_text(column, "level")


def test_bootstrap_names_the_text_among_numbers():
    with pytest.raises(TypeError, match="'-' in row 2"):
        fb.bootstrap(pd.Series([42, 51, "-"]))


CALLS = {
    "bootstrap": lambda table: fb.bootstrap(table),
    "compare": lambda table: fb.compare(table),
    "compare_samples": lambda table: fb.compare_samples(table, table),
    "weights": lambda table: fb.bootstrap(table["x"], sample_weight=table["price"]),
    "y_true": lambda table: fb.score_predictions("price", "x", data=table),
    "both": lambda table: fb.score_predictions("price", "price", data=table),
    "y_pred": lambda table: fb.compare_predictions("x", {"a": "x", "b": "price"}, data=table),
    "curve": lambda table: fb.curve([0, 1] * 10, table["price"]),
    "X": lambda table: fb.evaluate(LinearRegression(), table, VALUES),
    "y": lambda table: fb.evaluate(LinearRegression(), table[["x"]], table["price"]),
}


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_public_functions_name_the_text_cell(call, library):
    table = library.DataFrame({"x": VALUES, "price": make_text_column("3,750")})
    with pytest.raises(TypeError, match=r"'price'.*'3,750' in row 7"):
        call(table)


def test_reported_row_index_includes_omitted_rows():
    table = pl.DataFrame({"price": [None, *make_text_column("N/A")], "arm": [None] + [0, 1] * 10})
    with pytest.raises(TypeError, match="'N/A' in row 8"):
        fb.compare(table, between="arm", nan_policy="omit")


def test_missing_value_marker_among_numeric_class_labels_is_rejected():
    labels = pl.Series(["0", "1"] * 9 + ["N/A", "1"])
    with pytest.raises(TypeError, match="'N/A' in row 18"):
        fb.score_predictions(labels, labels, metrics="accuracy")
    with pytest.raises(TypeError, match="'N/A' in row 18"):
        fb.evaluate(LogisticRegression(), VALUES[:, None], labels)


def test_integers_as_text_are_class_labels():
    result = fb.score_predictions(["0", "1"] * 20, ["0", "1", "1", "0"] * 10, random_state=0)
    assert result["accuracy"].estimate == 0.5


def test_missing_value_error_names_the_column():
    with pytest.raises(ValueError, match=r"Column 'b' of data has missing values .* row 1"):
        fb.bootstrap(pd.DataFrame({"a": [1, 2, 3], "b": [1, None, 3]}))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_evaluate_names_the_cell_that_the_estimator_rejects(value):
    X = pd.DataFrame({"a": VALUES, "b": VALUES**2})
    X.loc[7, "b"] = value
    with pytest.raises(ValueError, match=f"Column 'b' of X has {value} in row 7"):
        fb.evaluate(LinearRegression(), X, np.r_[np.nan, VALUES[1:]], nan_policy="omit")
