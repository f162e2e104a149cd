"""Parsing of a formula into its response, its terms and its absorbed factors."""

from collections.abc import Collection
from typing import Any, NamedTuple

lazy import formulaic
lazy from formulaic.parser.algos.tokenize import tokenize

from fastboot.regression.expressions import Expression


class ParsedFormula(NamedTuple):
    """The parts of `response ~ terms | absorbed`."""

    #: formulaic's terms on the left of the ~, and those between the ~ and the |.
    response: Any
    terms: Any
    #: The factors of `response` and `terms`, by their source text.
    expressions: dict[str, Expression]
    #: The names of the columns after the |, which are fixed effects.
    absorbed: list[str]


def parse_formula(
    formula: str, columns: Collection[str], option_columns: set[str]
) -> ParsedFormula:
    """Parse `formula`, in which "." stands for the `columns` that have no other role.

    `option_columns` holds the columns that options such as `groups` name.
    """
    response, terms, absorbed = _split_formula(formula, columns)
    expressions = _parse_factors(response, columns)
    if not any(expression.uses for expression in expressions.values()):
        raise ValueError(f"formula must have a column on the left of ~, got {formula!r}.")
    if "." in formula:
        response_columns = {
            name for expression in expressions.values() for name in expression.columns
        }
        excluded = response_columns | option_columns | set(absorbed)
        _, terms, _ = _split_formula(formula, [name for name in columns if name not in excluded])
    return ParsedFormula(response, terms, expressions | _parse_factors(terms, columns), absorbed)


def _split_formula(formula: str, columns: Collection[str]) -> tuple[Any, Any, list[str]]:
    """Return the response's terms, the other terms and the absorbed columns."""
    try:
        operators = [token.token for token in tokenize(formula) if token.kind.value == "operator"]
        if "".join(operators).count("~") > 1:
            raise ValueError(
                f"formula must have one ~, got {formula!r}. Instrumental variables are not "
                "supported."
            )
        context = {"__formulaic_variables_available__": columns}
        parsed = formulaic.Formula.from_spec(formula, context=context)
    except (formulaic.errors.FormulaicError, SyntaxError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"formula={formula!r} cannot be parsed: {reason}") from error
    if not isinstance(getattr(parsed, "lhs", None), formulaic.SimpleFormula):
        raise ValueError(f"formula must have one response on the left of ~, got {formula!r}.")
    terms, *after_bar = parsed.rhs if isinstance(parsed.rhs, tuple) else [parsed.rhs]
    if len(after_bar) > 1:
        raise ValueError(
            f"formula must have at most one |, got {formula!r}. Join fixed effects with +."
        )
    absorbed = [term for part in after_bar for term in part if term != "1"]
    for term in absorbed:
        if len(term.factors) > 1 or term.factors[0].eval_method.value != "lookup":
            raise ValueError(
                f"formula must have plain columns joined by + after the |, got {str(term)!r}. "
                "To absorb an interaction of two factors, add it to data as a column."
            )
    return parsed.lhs, terms, [term.factors[0].expr for term in absorbed]


def _parse_factors(terms: Any, columns: Collection[str]) -> dict[str, Expression]:
    return {
        factor.expr: Expression(factor, columns)
        for term in terms
        for factor in term.factors
        if factor.eval_method.value != "literal"
    }
