"""Evaluation of the factors of a formula, and detection of the columns that each one reads.

formulaic's own list of variables omits those in `center(x)` and other stateful transforms, so the
columns are read from the syntax tree.
"""

import ast
import builtins
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
lazy import formulaic
lazy import pandas as pd
lazy from formulaic.transforms import TRANSFORMS
lazy from formulaic.utils.code import sanitize_variable_names
lazy from formulaic.utils.stateful_transforms import stateful_eval

from fastboot.inputs.numbers import to_floats
from fastboot.regression.columns import cast_to_64_bits, to_categorical, to_float_operand

#: Functions that read neighboring rows, so they are evaluated before any row is dropped.
_LAG_FUNCTIONS = {"lag", "shift", "diff", "pct_change"}
#: Functions that accept missing values, so a missing argument does not cause a row to be dropped.
_MISSING_VALUE_FUNCTIONS = {"fillna", "isna", "notna", "isnull", "notnull", "isnan", "nan_to_num"}
#: Operations that overflow or saturate on integers and booleans.
_ARITHMETIC_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Pow)
_ARITHMETIC_FUNCTIONS = {"add", "subtract", "multiply", "power", "square"}
#: Attributes that show that a column is intended as text, so it is not checked for numeric text.
_TEXT_ATTRIBUTES = {"str", "astype", "map", "isin", "replace"}


class ColumnUse(NamedTuple):
    """One occurrence of a column in an expression."""

    name: str
    #: Whether the column is used as text or as categories.
    is_text: bool = False
    #: Whether its labels are transformed through `.str`, which may normalize their spelling.
    has_str_accessor: bool = False


class LagCall(NamedTuple):
    """A call that reads neighboring rows, such as lag(x)."""

    #: The call as the user wrote it, and as rewritten for evaluation.
    source: str
    code: str


class Expression:
    """A factor of a formula, rewritten as Python code on 64-bit columns."""

    def __init__(self, factor: Any, columns: Collection[str]) -> None:
        self.source: str = factor.expr
        self.uses: list[ColumnUse] = []
        #: Each lag, by the identifier that replaces it.
        self.lags: dict[str, LagCall] = {}
        self._column_by_identifier: dict[str, str] = {}
        #: The columns that are read outside of lags.
        self._direct_columns: list[str] = []
        #: The columns whose missing values the expression itself handles.
        self._nullable_columns: set[str] = set()
        self._available_columns = columns
        #: The original name for each identifier that replaces a name in backticks.
        self._aliases: dict[str, str] = {}
        #: The rewritten code, or None if the factor is a plain column.
        self._code: str | None = None
        if factor.eval_method.value == "lookup":
            self._add_column(self.source, [])
            return
        code = sanitize_variable_names(self.source, {}, self._aliases)
        tree = ast.parse(code, mode="eval").body
        # The names that lambdas and comprehensions bind are not columns.
        self._local_names = {
            node.arg if isinstance(node, ast.arg) else node.id
            for node in ast.walk(tree)
            if isinstance(node, ast.arg)
            or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
        }
        self._code = ast.unparse(self._transform_node(tree, []))

    @property
    def columns(self) -> list[str]:
        return list(self._column_by_identifier.values())

    @property
    def required_columns(self) -> list[str]:
        """The columns in which a missing value makes the same row of this factor missing."""
        return [name for name in self._direct_columns if name not in self._nullable_columns]

    def _transform_node(self, node: Any, ancestors: list[Any]) -> Any:
        """Return a copy of `node` with identifiers for columns and lags, and float arithmetic."""
        if isinstance(node, list):
            return [self._transform_node(item, ancestors) for item in node]
        if not isinstance(node, ast.AST):
            return node
        parent = ancestors[-1] if ancestors else None
        if (name := self._get_column_name(node, parent)) is not None:
            result: Any = self._add_column(name, ancestors)
        else:
            fields = ast.iter_fields(node)
            path = [*ancestors, node]
            result = type(node)(**{key: self._transform_node(value, path) for key, value in fields})
            if _is_lag(node) and not any(map(_is_lag, ancestors)):
                identifier = f"_lag_{len(self.lags)}"
                self.lags[identifier] = LagCall(ast.unparse(node), ast.unparse(result))
                result = ast.Name(identifier)
        # Within C(), integers remain integers, since they name the levels.
        is_operand = isinstance(node, ast.expr) and _is_arithmetic(parent)
        if is_operand and "C" not in map(_get_function_name, ancestors):
            return ast.Call(ast.Name("_to_float_operand"), [result])
        return result

    def _get_column_name(self, node: ast.AST, parent: Any) -> str | None:
        """Return the column that `node` refers to, which may be misspelled, or else None."""
        match node:
            case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
                return name
            case ast.Attribute(value=ast.Name()) if ast.unparse(node) in self._available_columns:
                raise ValueError(
                    "In formula, a column name that contains a dot requires backticks: "
                    f"`{ast.unparse(node)}`."
                )
            case ast.Name(id=identifier) if node is not getattr(parent, "func", None):
                name = self._aliases.get(identifier, identifier)
                is_global = name in TRANSFORMS or hasattr(builtins, name)
                if name not in self._local_names and (
                    name in self._available_columns or not is_global
                ):
                    return name
        return None

    def _add_column(self, name: str, ancestors: list[Any]) -> ast.expr:
        """Record a use of the column `name`, and return the node that replaces it."""
        identifier = f"_column_{len(self._column_by_identifier)}"
        self._column_by_identifier[identifier] = name
        has_str_accessor = any(getattr(node, "attr", None) == "str" for node in ancestors)
        self.uses.append(ColumnUse(name, any(map(_is_text_operation, ancestors)), has_str_accessor))
        if not any(map(_is_lag, ancestors)):
            self._direct_columns.append(name)
        if not _MISSING_VALUE_FUNCTIONS.isdisjoint(map(_get_function_name, ancestors)):
            self._nullable_columns.add(name)
        if ancestors and _get_function_name(ancestors[-1]) == "C":
            return ast.Name(identifier)
        return ast.Call(ast.Name("_cast_to_64_bits"), [ast.Name(identifier)])

    def evaluate_lags(self, columns: Mapping[str, pd.Series]) -> dict[str, pd.Series]:
        """Return the values of each lag on all rows of `columns`, by its identifier."""
        return {
            identifier: pd.Series(self._run_code(code, columns, {})[0])
            for identifier, (_, code) in self.lags.items()
        }

    def evaluate(self, columns: Mapping[str, pd.Series], lags: Mapping[str, pd.Series]) -> Any:
        """Return the values as floats or categories, unless a transform gives several columns."""
        if self._code is None:
            values, is_invalid = cast_to_64_bits(columns[self.source]), False
        else:
            values, is_invalid = self._run_code(self._code, columns, lags)
        if not isinstance(values, formulaic.FactorValues) and np.ndim(values) == 1:
            values = self._convert_vector(pd.Series(values, copy=False).infer_objects())
        if is_invalid and find_missing_values(values).any():
            raise ValueError(f"{self.source} in formula is infinite or not defined in some rows.")
        return values

    def _convert_vector(self, values: pd.Series) -> pd.Series:
        if values.dtype.kind == "M":
            raise TypeError(
                f"{self.source} in formula holds dates. Use C({self.source}) for categories, or a "
                f"number such as I(({self.source} - {self.source}.min()).dt.days)."
            )
        if values.dtype.kind == "O":
            return to_categorical(values)
        return pd.Series(to_floats(values.to_numpy(), self.source), copy=False)

    def _run_code(
        self, code: str, columns: Mapping[str, pd.Series], lags: Mapping[str, pd.Series]
    ) -> tuple[Any, bool]:
        """Return the value of `code`, and whether it had an invalid operation such as log(-1)."""
        namespace = {
            **TRANSFORMS,
            "C": _mark_categorical,
            "_cast_to_64_bits": cast_to_64_bits,
            "_to_float_operand": to_float_operand,
            **{key: columns[name] for key, name in self._column_by_identifier.items()},
            **lags,
        }
        invalid_operations: list[str] = []
        try:
            with np.errstate(
                all="ignore", invalid="call", call=lambda error, _: invalid_operations.append(error)
            ):
                values = stateful_eval(code, namespace, None, None, None)
        except Exception as error:  # The code is the user's, so it may raise anything.
            raise ValueError(
                f"{self.source} in formula cannot be evaluated: {type(error).__name__}: {error}"
            ) from error
        row_count = len(next(iter(columns.values())))
        if not isinstance(values, dict) and np.shape(values)[:1] != (row_count,):
            raise ValueError(
                f"{self.source} in formula must have a value for each of the {row_count} rows, "
                f"got shape {np.shape(values)}."
            )
        return values, bool(invalid_operations)


def find_missing_values(values: Any) -> Any:
    """Return a mask of the rows in which an evaluated factor is missing."""
    values = getattr(values, "__wrapped__", values)
    missing = np.asarray(pd.isna(pd.DataFrame(values) if isinstance(values, dict) else values))
    return missing if missing.ndim == 1 else missing.any(axis=1)


def _mark_categorical(values: Any, *arguments: Any, levels: Any = None, **options: Any) -> Any:
    """Call formulaic's C() with the values outside `levels` as missing.

    C() itself would merge those values into the reference level.
    """
    return TRANSFORMS["C"](to_categorical(values, levels), *arguments, **options)


def _get_function_name(node: Any) -> str | None:
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            return name
    return None


def _is_lag(node: Any) -> bool:
    return _get_function_name(node) in _LAG_FUNCTIONS


def _is_arithmetic(node: Any) -> bool:
    if isinstance(node, ast.BinOp):
        return isinstance(node.op, _ARITHMETIC_OPERATORS)
    is_negation = isinstance(getattr(node, "op", None), ast.USub)
    return is_negation or _get_function_name(node) in _ARITHMETIC_FUNCTIONS


def _is_text_operation(node: Any) -> bool:
    match node:
        case ast.Attribute(attr=name):
            return name in _TEXT_ATTRIBUTES
        case ast.Compare(ops=[ast.Eq() | ast.NotEq()], comparators=[ast.Constant(value=str())]):
            return True
    return _get_function_name(node) in ("C", "hashed")
