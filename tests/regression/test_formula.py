"""How `regress` parses a formula and reads the types of its columns."""

import datetime
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastboot as fb

LEVELS = ["low", "mid", "high"]
CONTAINERS = [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas]


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    columns = dict(zip("yx", rng.normal(size=(2, 60)), strict=True))
    columns |= {"a": rng.integers(20, 100, 60), "b": rng.integers(5, 120, 60)}
    return pd.DataFrame(columns).assign(g=LEVELS * 20, id=np.arange(60) // 4)


def fit_coefficients(formula, data, **options):
    """Return the coefficients by name."""
    result = fb.regress(formula, data, n_resamples=199, random_state=0, **options)
    return result.to_frame()["estimate"].to_dict()


def assert_matches_lstsq(coefficients, response, *columns):
    expected = np.linalg.lstsq(np.column_stack([np.ones(len(response)), *columns]), response)[0]
    np.testing.assert_allclose(list(coefficients.values()), expected, rtol=1e-6)


@pytest.mark.parametrize("dtype", ["int8", "uint32", "uint64", "float16", "Int8"])
@pytest.mark.parametrize("terms", ["a * b", "I(a**11)", "I(a - b)", "np.square(a)", "I(-a)"])
def test_arithmetic_equals_float64(table, terms, dtype):
    expected = fit_coefficients(f"y ~ {terms}", table.astype({"a": float, "b": float}))
    actual = fit_coefficients(f"y ~ {terms}", table.astype({"a": dtype, "b": dtype}))
    assert actual == pytest.approx(expected, rel=1e-9, abs=0)


def test_booleans_add_as_numbers(table):
    actual = fit_coefficients("y ~ I((a > 50) + (b > 50))", table)
    assert_matches_lstsq(actual, table.y, 1.0 * (table.a > 50) + (table.b > 50))


@pytest.mark.parametrize("convert", CONTAINERS)
def test_integer_levels_keep_their_names(table, convert):
    table["k"] = pd.array([None, *np.arange(59) % 2], "Int8")
    for term in ("C(k)", "C(k * 1)"):
        assert f"{term}[T.1]" in fit_coefficients(f"y ~ {term}", convert(table), nan_policy="omit")


@pytest.mark.parametrize("term", ["g", "C(g)"])
@pytest.mark.parametrize("library", ["pandas", "polars", "arrow", "pandas_arrow"])
def test_ordered_categories_keep_their_order(table, library, term):
    categories = ["unused", *LEVELS]
    ordered = table.astype({"g": pd.CategoricalDtype(categories, ordered=True)})
    chunked = pa.concat_tables([pa.table(ordered[:1]), pa.table(ordered[1:])])
    data = {
        "pandas": ordered,
        "polars": pl.from_pandas(table).cast({"g": pl.Enum(categories)}),
        "arrow": chunked,
        "pandas_arrow": chunked.to_pandas(types_mapper=pd.ArrowDtype),
    }[library]
    actual = fit_coefficients(f"y ~ {term}", data)
    assert list(actual) == ["Intercept", f"{term}[T.mid]", f"{term}[T.high]"]
    assert_matches_lstsq(actual, table.y, table.g == "mid", table.g == "high")


@pytest.mark.parametrize("convert", CONTAINERS)
def test_decimals_are_numbers(table, convert):
    table["price"] = [Decimal(int(value)).scaleb(-2) for value in table.a]
    assert_matches_lstsq(fit_coefficients("y ~ price", convert(table)), table.y, table.a / 100)
    assert_matches_lstsq(
        fit_coefficients("price ~ np.log(price)", convert(table)),
        table.a / 100,
        np.log(table.a / 100),
    )


@pytest.mark.parametrize(
    "term",
    [
        "C(g.map({'low': 0, 'mid': 1}))",
        "I(g.map({'low': 0, 'mid': 1}))",
        "C(g, levels=['low', 'mid'])",
    ],
)
def test_unmapped_level_is_missing(table, term):
    formula, retained = f"y ~ center(x) + {term}", table[table.g != "high"]
    with pytest.raises(ValueError, match="missing values in 20 of 60 rows, first in row 2"):
        fit_coefficients(formula, table)
    actual = fit_coefficients(formula, table, nan_policy="omit")
    assert_matches_lstsq(actual, retained.y, retained.x - retained.x.mean(), retained.g == "mid")
    assert list(actual)[-1].startswith(term)


@pytest.mark.parametrize("term", ["lag(x)", "x.shift(1)", "center(lag(x))"])
def test_lag_is_taken_before_rows_are_dropped(table, term):
    with pytest.raises(ValueError, match="missing values in 1 of 60 rows, first in row 0"):
        fit_coefficients(f"y ~ {term}", table)
    table.loc[10, "y"] = table.loc[20, "x"] = np.nan
    retained = table.assign(x=table.x.shift()).dropna()
    lagged = retained.x - retained.x.mean() * term.startswith("center")
    assert_matches_lstsq(
        fit_coefficients(f"y ~ {term}", table, nan_policy="omit"), retained.y, lagged
    )


def test_invalid_operation_is_not_omitted(table):
    with pytest.raises(ValueError, match="not defined"):
        fit_coefficients("y ~ np.log(x)", table, nan_policy="omit")
    assert len(fit_coefficients("y ~ np.where(x > 0, np.log(x), 0)", table)) == 2


@pytest.mark.parametrize("dtype", [bool, np.int8])
def test_bar_within_a_term_is_not_a_separator(table, dtype):
    p, q = table.a > 70, table.b > 70
    table = table.assign(p=p.astype(dtype), q=q.astype(dtype), **{"p|q": p | q, "i|d": table.id})
    assert_matches_lstsq(fit_coefficients("y ~ I(p | q)", table), table.y, p | q)
    assert fit_coefficients("y ~ `p|q` | `i|d`", table)["p|q"] == pytest.approx(
        fit_coefficients("y ~ I(p | q) | id", table)["I(p | q)"]
    )


def test_dot_excludes_columns_with_other_roles(table):
    actual = fit_coefficients("center(y) ~ . | g", table, groups="id", sample_weight="b")
    assert list(actual) == ["x", "a"]
    assert list(fit_coefficients("y ~ . - g - id", table)) == ["Intercept", "x", "a", "b"]


@pytest.mark.parametrize(
    "term",
    ["Q('x')", "scale(scale, scale=False)", "np.abs(`x 1` + 9)", "x.map(lambda value: value)"],
)
def test_columns_are_detected_in_expressions(table, term):
    table = table.assign(scale=table.x, value=np.nan, **{"x 1": table.x})
    slope = list(fit_coefficients(f"y ~ {term}", table).values())[1]
    assert slope == pytest.approx(np.polyfit(table.x, table.y, 1)[0])


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x | id", "y ~ 0 + g + x"])
def test_large_offset_does_not_change_slope(table, formula):
    options = {"n_resamples": 199, "random_state": 0}
    expected = fb.regress(formula, table, **options)["x"]
    actual = fb.regress(formula, table.assign(x=table.x + 1.7e9), **options)["x"]
    assert actual.interval() == pytest.approx(expected.interval(), abs=1e-5)


@pytest.mark.parametrize("terms", ["x + I(x + 1.7e9)", "I(x + 1.7e9) + x", "I(0 * x + 0.1)"])
def test_collinearity_is_detected_despite_rounding(table, terms):
    with pytest.raises(ValueError, match="combination of the terms"):
        fit_coefficients(f"y ~ {terms}", table)


@pytest.mark.parametrize("convert", CONTAINERS)
@pytest.mark.parametrize("start", [datetime.date(2020, 1, 1), pd.Timestamp("2020-01-01", tz="CET")])
def test_date_term_error_gives_a_working_alternative(table, convert, start):
    data = convert(table.assign(day=[start + datetime.timedelta(k % 5) for k in range(60)]))
    with pytest.raises(TypeError, match="day in formula holds dates"):
        fit_coefficients("y ~ day", data)
    assert_matches_lstsq(
        fit_coefficients("y ~ I((day - day.min()).dt.days)", data), table.y, np.arange(60) % 5
    )
    assert_matches_lstsq(
        fit_coefficients("y ~ I(day.dt.day)", data), table.y, np.arange(60) % 5 + 1
    )
    assert len(fit_coefficients("y ~ C(day)", data)) == 5


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x | a ~ b", "Instrumental variables"),
        ("y ~ x | id | g", "at most one"),
        ("y ~ x | id:g", "plain columns"),
        ("y | a ~ x", "one response"),
        ("1 ~ x", "a column on the left"),
        ("~ x", "one response"),
        ("g ~ x", "one numeric column"),
        ("y ~ x + 1.7e9", "1.7e9"),
        ("y ~ (x", "cannot be parsed"),
        ("y ~ I(x +)", "cannot be parsed"),
        ("y ~ sqrt(x)", "sqrt.* cannot be evaluated"),
        ("y ~ I(2)", "a value for each"),
        ("y ~ center(xx)", "Did you mean 'x'"),
        ("y ~ C(g, contr.treatment('none'))", "cannot be encoded"),
        ("y ~ 0", "no term"),
    ],
)
def test_invalid_formula_error_names_the_cause(table, formula, message):
    with pytest.raises(ValueError, match=message):
        fit_coefficients(formula, table)


@pytest.mark.parametrize("convert", CONTAINERS)
@pytest.mark.parametrize("cell", ["N/A", "3,750", "18.7%"])
def test_numbers_read_as_text_are_rejected(table, convert, cell):
    table["mass"] = [cell if index % 20 == 7 else str(index % 2) for index in range(60)]
    table.loc[0, "x"] = np.nan
    for formula in ("y ~ x + mass", "mass ~ x", "y ~ np.log(mass)"):
        with pytest.raises(TypeError, match=f"'mass'.*'{cell}' in row 7"):
            fit_coefficients(formula, convert(table), nan_policy="omit")
    assert len(fit_coefficients("y ~ C(mass)", convert(table))) == 3
    assert len(fit_coefficients("y ~ I(mass == '1') | g", convert(table))) == 1


@pytest.mark.parametrize("formula", ["y ~ g", "y ~ C(g)", "y ~ x | g"])
def test_labels_are_validated(table, formula):
    def replace_label(label):
        return table.assign(g=table.g.mask(table.index % 12 == 3, label))

    with pytest.raises(ValueError, match="'low' and 'low '"):
        fit_coefficients(formula, replace_label("low "))
    with pytest.warns(UserWarning, match="only by case"):
        fit_coefficients(formula, replace_label("Low"))
    with pytest.raises(ValueError, match="'g' has missing values"):
        fit_coefficients(formula, replace_label(" "))
    expected = fit_coefficients(formula, table[table.index % 12 != 3])
    assert fit_coefficients(formula, replace_label(" "), nan_policy="omit") == pytest.approx(
        expected
    )
    assert len(fit_coefficients("y ~ C(g.str.strip())", replace_label("low "))) == 3


@pytest.mark.parametrize("term", ["C(g)", "label", "C(g // 100):C(g % 100)"])
def test_too_many_levels_are_rejected_before_encoding(term):
    table = pd.DataFrame({"y": np.arange(40_000.0), "g": np.arange(40_000) // 2})
    with pytest.raises(ValueError, match=r"at most 2,000 .* 'y ~ x \| g'"):
        fb.regress(f"y ~ {term}", table.assign(label="id" + table.g.astype(str)))


def test_missing_extra_is_named():
    script = (
        "import sys; sys.modules['formulaic'] = None; import fastboot; fastboot.regress; "
        "assert 'pandas' not in sys.modules; fastboot.regress('y ~ x', None)"
    )
    process = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=False
    )
    assert 'from the "formula" extra' in process.stderr


@pytest.mark.parametrize("term", ["center(x)", "scale(x)", "poly(x, 1, raw=True)", "`a.b`"])
def test_columns_are_detected_within_stateful_transforms(term):
    x = np.random.default_rng(0).normal(size=60)
    x = (x - x.mean()) / x.std(ddof=1)
    table = pd.DataFrame({"y": 2 * x + np.sin(x * 99), "x": x, "a.b": x, "raw": np.nan})
    slope = fb.regress(f"y ~ {term}", table, n_resamples=99).estimate[1]
    assert slope == pytest.approx(np.polyfit(x, table["y"], 1)[0])
    with pytest.raises(ValueError, match="backticks"):
        fb.regress("y ~ center(a.b)", table)
    with pytest.raises(ValueError, match="plain columns"):
        fb.regress("y ~ x | C(x)", table)
