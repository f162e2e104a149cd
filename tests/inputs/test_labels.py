"""Labels are validated in the same way by every call and in every container."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import fastboot as fb
from fastboot.inputs.labels import read_labels, validate_labels
from fastboot.splitters import OutOfBagSplit

ROW_COUNT = 60
VALUES = np.random.default_rng(0).normal(size=ROW_COUNT)
X, Y = VALUES[:, None], np.arange(ROW_COUNT) % 2
OPTIONS = {"n_resamples": 999, "random_state": 0}
CONTAINERS = {
    "list": list,
    "numpy": np.array,
    "pandas": pd.Series,
    "categorical": lambda labels: pd.Series(labels, dtype="category"),
    "polars": pl.Series,
    "arrow": pa.array,
    "string_view": lambda labels: pa.array(labels, pa.string_view()),
}
CALLS_WITH_GROUPS = {
    "bootstrap": lambda groups: fb.bootstrap(VALUES, groups=groups),
    "buckets": lambda groups: fb.bootstrap(VALUES, groups=groups, scheme=fb.Buckets()),
    "rao_wu": lambda groups: fb.bootstrap(VALUES, groups=groups, strata=Y, scheme=fb.RaoWu()),
    "compare": lambda groups: fb.compare(VALUES, between=Y, groups=groups),
    "compare_samples": lambda groups: fb.compare_samples(VALUES, VALUES, groups=(groups, groups)),
    "score_predictions": lambda groups: fb.score_predictions(Y, Y, groups=groups),
    "compare_predictions": lambda groups: fb.compare_predictions(
        Y, {"a": Y, "b": Y}, groups=groups
    ),
    "curve": lambda groups: fb.curve(Y, VALUES, groups=groups),
    "evaluate": lambda groups: fb.evaluate(LinearRegression(), X, VALUES, groups=groups),
    "Resamples": lambda groups: fb.Resamples(ROW_COUNT, 10, groups=groups),
    "splitter": lambda groups: list(OutOfBagSplit(3).split(X, Y, groups)),
    "bagging": lambda groups: fb.BaggingRegressor().fit(X, VALUES, groups=groups),
}


def make_ids(replacement):
    ids = [f"id{row // 3}" for row in range(ROW_COUNT)]
    ids[4] = replacement
    return ids


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
def test_read_labels_takes_blank_text_as_missing(container):
    codes, values = read_labels(container(["b", " ", "a", "", "b", "\t"]), "by")
    assert codes.tolist() == [0, -1, 1, -1, 0, -1]
    assert values.tolist() == ["b", "a"]


def test_validate_labels_accepts_a_list_of_distinct_labels():
    assert validate_labels(["a", 1, None, " ", ""], "by").tolist() == [0, 0, 1, 1, 1]


@pytest.mark.parametrize("call", CALLS_WITH_GROUPS.values(), ids=CALLS_WITH_GROUPS)
def test_groups_that_differ_by_whitespace_are_rejected(call):
    with pytest.raises(ValueError, match="'id1' and 'id1 '"):
        call(make_ids("id1 "))


@pytest.mark.parametrize("call", CALLS_WITH_GROUPS.values(), ids=CALLS_WITH_GROUPS)
def test_blank_group_is_rejected_as_missing(call):
    with pytest.raises(ValueError, match="missing labels"):
        call(make_ids(" "))


def test_compare_samples_rejects_whitespace_variants_across_samples():
    ids = make_ids("id1")
    with pytest.raises(ValueError, match="'id0' and 'id0 '"):
        fb.compare_samples(VALUES, VALUES, groups=(ids, [f"{label} " for label in ids]))


def test_two_unicode_forms_of_a_label_are_rejected():
    with pytest.raises(ValueError, match="two Unicode forms"):
        fb.bootstrap(VALUES, by=["caf\xe9", "cafe\u0301"] * 30)


@pytest.mark.parametrize("spelling", ["A", "a.", "\N{FULLWIDTH LATIN SMALL LETTER A}"])
def test_similar_labels_warn_and_stay_distinct(spelling):
    with pytest.warns(UserWarning, match=f"'a' and '{spelling}'"):
        result = fb.bootstrap(VALUES, by=["a", spelling] * 30, **OPTIONS)
    assert result[spelling].estimate == pytest.approx(VALUES[1::2].mean())


@pytest.mark.parametrize("blank", [" ", None])
def test_blank_or_null_arm_is_missing(blank):
    table = pa.table(pl.DataFrame({"value": VALUES, "arm": [blank, "a", "b"] * 20}))
    with pytest.raises(ValueError, match="between has missing values in 20 of 60 rows"):
        fb.compare(table, between="arm")
    result = fb.compare(table, between="arm", nan_policy="omit", **OPTIONS)
    assert result.estimate == pytest.approx(VALUES[2::3].mean() - VALUES[1::3].mean())


def test_blank_class_is_missing():
    y_true, y_pred = ["a", "b", " "] * 20, ["a", "a", "a"] * 20
    options = {"metrics": "accuracy", "nan_policy": "omit", **OPTIONS}
    assert fb.score_predictions(y_true, y_pred, **options).estimate == 0.5
    with pytest.raises(ValueError, match="y has missing values in 20 of 60 rows"):
        fb.evaluate(LogisticRegression(), X, y_true)


def test_blank_text_is_data_for_a_callable():
    def compute_length_ratio(y_true, y_pred):
        return len("".join(y_pred)) / len("".join(y_true))

    y_true, y_pred = ["ab"] * 40, ["ab", ""] * 20
    result = fb.score_predictions(y_true, y_pred, metrics=compute_length_ratio, **OPTIONS)
    assert result.estimate == 0.5


NESTED_GROUPS = pd.DataFrame(
    {"school": np.arange(ROW_COUNT) // 12, "classroom": np.arange(ROW_COUNT) // 2 % 6}
)


@pytest.mark.parametrize("call", CALLS_WITH_GROUPS.values(), ids=CALLS_WITH_GROUPS)
def test_several_columns_of_groups_are_rejected(call):
    with pytest.raises(ValueError, match=r"outer column.*Crossed.*combined label"):
        call(NESTED_GROUPS)


def test_scan_rejects_several_columns_of_groups():
    table = pl.from_pandas(NESTED_GROUPS.assign(value=VALUES)).lazy()
    with pytest.raises(ValueError, match="outer column"):
        fb.bootstrap(table, groups=["school", "classroom"])


@pytest.mark.parametrize("argument", ["strata", "by"])
def test_multicolumn_groups_are_accepted_when_outer_column_is_constant_within_strata(argument):
    options = {argument: NESTED_GROUPS.school, "method": "normal", **OPTIONS}
    actual = fb.bootstrap(VALUES, groups=NESTED_GROUPS, **options)
    expected = fb.bootstrap(VALUES, groups=np.arange(ROW_COUNT) // 2, **options)
    np.testing.assert_array_equal(actual.replicates, expected.replicates)
