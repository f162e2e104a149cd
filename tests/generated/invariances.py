"""Changes to a call that must not change its result. Each function runs both forms of a call."""

from dataclasses import replace

import numpy as np
from numpy.testing import assert_allclose

from . import reference
from .known_failures import depends_on_layout, depends_on_weight_unit
from .properties import assert_equivalent
from .tables import make_table

#: A factor that is not a power of two, so that it also changes the rounding.
SCALE = 1000.0
#: The power of the data's unit that a statistic has, where that is not 1.
UNIT_EXPONENTS = {
    "var": 2,
    "callable_mean_square": 2,
    "callable_cross_product": 2,
    "mean_squared_error": 2,
    "ratio": 0,
    "pearson": 0,
    "spearman": 0,
    "r2": 0,
}
#: Another spelling of each formula, with its terms in the same order.
EQUIVALENT_FORMULAS = {
    "y_true ~ x": "y_true ~ 1 + I(x)",
    "y_true ~ x * z": "y_true ~ x + z + I(x * z)",
    "y_true ~ x + C(factor)": "y_true ~ x + factor",
    "y_true ~ x | factor": "y_true ~ x + C(factor)",
}


def assert_invariant(runner, call, **changes):
    assert_equivalent(runner.run(replace(call, **changes)), runner.run(call))


def assert_data_unit_invariant(runner, call):
    factors = _compute_factors(call, lambda statistic: UNIT_EXPONENTS.get(statistic, 1))
    assert_equivalent(runner.run(replace(call, value_scale=SCALE)), runner.run(call), factors)


def assert_weight_unit_invariant(runner, call):
    factors = _compute_factors(call, lambda statistic: statistic == "sum")
    actual, expected = runner.run(replace(call, weight_scale=SCALE)), runner.run(call)
    assert_equivalent(actual, expected, factors, check_interval=not depends_on_weight_unit(call))


def _compute_factors(call, get_exponent):
    """Return the factor by which `SCALE` changes each value."""
    if call.effect != "difference":
        return 1.0
    estimands = reference.list_estimands(call, make_table(call))
    return np.array([SCALE ** get_exponent(estimand.statistic) for estimand in estimands])


def assert_layout_invariant(runner, wide_call):
    """A comparison of columns equals that of arms in the long table, with subjects as groups."""
    wide_table, arm_count = make_table(wide_call), len(wide_call.columns)
    values = np.column_stack([wide_table[name] for name in wide_call.columns])
    long_table = {
        name: np.repeat(column, arm_count)
        for name, column in ({"groups": np.arange(wide_call.row_count)} | wide_table).items()
        if name not in wide_call.columns
    }
    long_call = replace(wide_call, columns=("x",), arm_count=arm_count, row_count=values.size)
    long_table["x"] = values.ravel()
    long_table["between"] = np.tile(np.array(long_call.compared_labels, object), len(values))
    actual, expected = runner.run(long_call, long_table), runner.run(wide_call)
    assert_equivalent(actual, expected, check_interval=not depends_on_layout(wide_call))


def assert_formula_invariant(runner, call):
    """Another spelling gives the same coefficients. With absorbed effects, only x is reported."""
    results = runner.run(replace(call, model=EQUIVALENT_FORMULAS[call.model])), runner.run(call)
    if "|" in call.model:
        results = [None if result is None else result["x"] for result in results]
    assert_equivalent(*results)


def assert_prefix_invariant(runner, call):
    """Resample b does not depend on `n_resamples`."""
    longer, shorter = runner.run(replace(call, n_resamples=call.n_resamples + 27)), runner.run(call)
    if longer is not None and shorter is not None:
        prefix = longer.replicates[: call.n_resamples]
        assert_allclose(prefix, shorter.replicates, rtol=1e-9, atol=1e-9)
