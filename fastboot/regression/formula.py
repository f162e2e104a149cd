"""Evaluation of a formula on a table, which gives the response and the model matrix."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
lazy import formulaic
lazy import pandas as pd
lazy from formulaic.parser.types import Factor, Term

from fastboot._types import Array, Data
from fastboot.arrays.grouping import factorize_rows
from fastboot.execution.memory import allocate_array
from fastboot.inputs.containers import as_container, get_frame_columns
from fastboot.inputs.labels import read_labels
from fastboot.inputs.named import NamedColumns
from fastboot.inputs.rows import ValidatedData, check_missing_values, read_rows
from fastboot.regression.columns import to_series
from fastboot.regression.expressions import find_missing_values
from fastboot.regression.parsing import ParsedFormula, parse_formula

#: The wild test takes 8 * terms**2 operations for each row and resample, and there are more rows
#: than terms. Above this limit, 9,999 resamples take over 6e14 operations, which is hours.
_MAX_TERM_COUNT = 2000
ABSORB_ADVICE = "Absorb factors with many levels as fixed effects, as in 'y ~ x | g'."


class ModelMatrices(NamedTuple):
    """The numeric inputs of a regression, on the retained rows."""

    rows: ValidatedData
    response: Array
    #: The model matrix, with shape (rows, terms).
    terms: Array
    term_names: list[str]
    #: Each row's level code, by the name of the absorbed factor.
    absorbed_codes: dict[str, Array]
    #: Whether the first term is the intercept.
    has_intercept: bool


def read_formula(formula: str, data: Data, nan_policy: str, **row_options: Any) -> ModelMatrices:
    """Evaluate `formula` on the rows of `data` that are complete and have a positive weight."""
    _require_formula_extra()
    if not isinstance(formula, str) or "~" not in formula:
        raise ValueError(f"formula must be a string such as 'y ~ x', got {formula!r:.60}.")
    data = as_container(data, "data")
    named_columns = NamedColumns(data)
    column_names = [name for name in get_frame_columns(data) or () if isinstance(name, str)]
    parsed = parse_formula(formula, column_names, _get_option_columns(row_options))
    inputs = _FormulaInputs(parsed, named_columns)
    rows = _select_rows(inputs, named_columns, row_options, nan_policy)
    rows, factors = _evaluate_factors(inputs, rows, nan_policy)

    response_names, response = _build_matrix(parsed.response, factors, rows.n)
    if len(response_names) != 1:
        raise ValueError(
            f"formula must have one numeric column on the left of ~, got {response_names!r:.60}."
        )
    term_names, terms = _build_matrix(parsed.terms, factors, rows.n)
    has_intercept = len(term_names) > 0 and parsed.terms[0] == "1"
    if has_intercept and parsed.absorbed:  # The fixed effects span the intercept.
        term_names, terms = term_names[1:], terms[:, 1:]
        has_intercept = False
    if not term_names:
        raise ValueError(f"formula={formula!r} has no term to estimate.")
    row_indices = rows.passthrough[-1]
    absorbed_codes = {
        name: factorize_rows([codes[row_indices]])[0]
        for name, codes in inputs.absorbed_codes.items()
    }
    rows = rows._replace(passthrough=())
    return ModelMatrices(rows, response[:, 0], terms, term_names, absorbed_codes, has_intercept)


def _require_formula_extra() -> None:
    try:
        _ = formulaic.Formula, pd.Series  # Resolves the lazy imports.
    except ImportError as error:
        raise ImportError(
            'regress needs formulaic, from the "formula" extra: run pip install ".[formula]" in '
            "the clone."
        ) from error


def _select_rows(
    inputs: _FormulaInputs,
    named_columns: NamedColumns,
    row_options: Mapping[str, Any],
    nan_policy: str,
) -> ValidatedData:
    """Return the complete rows with a positive weight. `passthrough[-1]` holds their indices."""
    missing_markers = [
        (name, np.where(mask, np.nan, 0)) for name, mask in inputs.find_missing_masks().items()
    ]
    rows = read_rows(
        missing_markers,
        passthrough=[("data", inputs.first_column), ("data", inputs.row_indices)],
        nan_policy=nan_policy,
        **named_columns.resolve_options(row_options),
    )
    rows = rows.filter_rows(rows.find_complete_rows())
    if rows.weights is not None:
        rows = rows.filter_rows(rows.weights > 0)._replace(n_dropped=rows.n_dropped)
    rows.check_totals_row([("data", inputs.first_column)])
    return rows


def _get_option_columns(row_options: Mapping[str, Any]) -> set[str]:
    """Return the strings in `row_options`, which include all the column names that they use."""
    values = (
        value if isinstance(value, list | tuple) else [value] for value in row_options.values()
    )
    return {item for items in values for item in items if isinstance(item, str)}


class _FormulaInputs:
    """The validated columns and lags that a formula reads, before any row is dropped."""

    def __init__(self, parsed: ParsedFormula, named_columns: NamedColumns) -> None:
        self._expressions = parsed.expressions
        uses = [use for expression in self._expressions.values() for use in expression.uses]
        names = dict.fromkeys(use.name for use in uses)
        native_columns = {
            name: named_columns.get_column(name, "The formula's column")
            for name in [*names, *parsed.absorbed]
        }
        #: A column in its original container. Row options must have the same pandas index.
        self.first_column = next(iter(native_columns.values()))
        self.row_indices = np.arange(len(self.first_column))
        numeric_candidates = {use.name for use in uses if not use.is_text}
        unnormalized_names = {use.name for use in uses if not use.has_str_accessor}
        self._columns = {
            name: to_series(
                native_columns[name],
                f"Column {name!r}",
                rejects_numeric_text=name in numeric_candidates,
                checks_label_variants=name in unnormalized_names,
            )
            for name in names
        }
        self._lags = {
            source: expression.evaluate_lags(self._columns)
            for source, expression in self._expressions.items()
        }
        self.absorbed_codes = {
            name: read_labels(native_columns[name], f"Column {name!r}").codes
            for name in parsed.absorbed
        }

    def find_missing_masks(self) -> dict[str, Array]:
        """Return a mask of the missing rows for each column and lag with missing values."""
        masks = {}
        for source, expression in self._expressions.items():
            for name in expression.required_columns:
                masks[f"Column {name!r}"] = find_missing_values(self._columns[name].array)
            for identifier, values in self._lags[source].items():
                masks[expression.lags[identifier].source] = find_missing_values(values)
        masks |= {f"Column {name!r}": codes < 0 for name, codes in self.absorbed_codes.items()}
        return {name: mask for name, mask in masks.items() if mask.any()}

    def evaluate(self, row_indices: Array) -> dict[str, Any]:
        """Return each factor's values on the rows `row_indices`, by its source text."""

        def take_rows(columns: Mapping[str, pd.Series]) -> Mapping[str, pd.Series]:
            if len(row_indices) == len(self.row_indices):
                return columns
            return {
                name: pd.Series(column.array.take(row_indices)).infer_objects()
                for name, column in columns.items()
            }

        columns = take_rows(self._columns)
        return {
            source: expression.evaluate(columns, take_rows(self._lags[source]))
            for source, expression in self._expressions.items()
        }


def _evaluate_factors(
    inputs: _FormulaInputs, rows: ValidatedData, nan_policy: str
) -> tuple[ValidatedData, dict[str, Any]]:
    """Return the rows in which no factor is missing, and the factors' values on those."""
    rows.check_row_count("data")
    row_indices = rows.passthrough[-1]
    complete = np.ones(rows.n, bool)
    factors = inputs.evaluate(row_indices)
    for source, values in factors.items():
        if (missing := find_missing_values(values)).all():
            raise ValueError(f"{source} in formula is missing in all {rows.n} rows.")
        if missing.any():
            # NaN markers at the original indices make the error report the original row numbers.
            missing_indicators = np.zeros(len(inputs.row_indices))
            missing_indicators[row_indices[missing]] = np.nan
            check_missing_values(source, missing_indicators, nan_policy)
            complete &= ~missing
    if complete.all():
        return rows, factors
    # Evaluate again: levels and stateful transforms such as center(x) depend on the retained rows.
    rows = rows.filter_rows(complete)
    rows.check_row_count("data")
    factors = inputs.evaluate(rows.passthrough[-1])
    for source, values in factors.items():
        if find_missing_values(values).any():
            raise ValueError(
                f"{source} in formula has new missing values after its missing rows are dropped. "
                "Compute it as a column of data."
            )
    return rows, factors


def _build_matrix(terms: Any, factors: dict[str, Any], row_count: int) -> tuple[list[str], Array]:
    """Return the column names and the model matrix of `terms`, from the evaluated `factors`."""
    _check_term_count(terms, factors, row_count)
    # formulaic only encodes the factors: it looks up their values instead of evaluating them.
    lookups = [
        Term(
            Factor(factor.expr, eval_method="lookup") if factor.expr in factors else factor
            for factor in term.factors
        )
        for term in terms
    ]
    try:
        with np.errstate(all="ignore"):
            matrix = formulaic.model_matrix(
                formulaic.SimpleFormula(lookups, _ordering="none"),
                pd.DataFrame(index=range(row_count)),
                context=factors,
                na_action="ignore",
                output="numpy",
            )
    except (formulaic.errors.FormulaicError, ValueError, TypeError) as error:
        raise ValueError(f"The terms {terms} of formula cannot be encoded: {error}") from error
    names, values = list(matrix.model_spec.column_names), np.asarray(matrix, np.float64)
    if not (finite := np.isfinite(values).all(axis=0)).all():
        raise ValueError(
            f"{names[finite.argmin()]} in formula is infinite or not defined in some rows."
        )
    return names, values


def _check_term_count(terms: Any, factors: dict[str, Any], row_count: int) -> None:
    """Raise if the model matrix of `terms` is too large, before formulaic builds it."""
    contrast_counts = {
        source: max(len(values.dtype.categories) - 1, 1)
        for source, values in factors.items()
        if isinstance(getattr(values, "dtype", None), pd.CategoricalDtype)
    }
    column_counts = {
        term: math.prod(contrast_counts.get(factor.expr, 1) for factor in term.factors)
        for term in terms
    }
    if (total_column_count := sum(column_counts.values())) > _MAX_TERM_COUNT:
        largest_term = max(column_counts, key=column_counts.__getitem__)
        raise ValueError(
            f"formula has at least {total_column_count:,} coefficients, "
            f"{column_counts[largest_term]:,} of them for {largest_term}; "
            f"at most {_MAX_TERM_COUNT:,} are supported. {ABSORB_ADVICE}"
        )
    allocate_array((row_count, total_column_count), np.float64, ABSORB_ADVICE)
