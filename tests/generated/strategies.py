"""Hypothesis strategies for `Call`.

They avoid most of the combinations that the manual says are refused, so that most calls return
values to check. The first option of each choice is the simplest, which Hypothesis shrinks to.
"""

from dataclasses import replace

from hypothesis import strategies as st

from . import reference_statistics as reference
from .calls import Call
from .containers import COLUMN_CONTAINERS, FRAME_CONTAINERS, LAZY_CONTAINERS
from .invocation import SCHEMES
from .profiles import PROFILE
from .reference_models import FORMULAS
from .tables import DISTRIBUTIONS, FREQUENCIES, WEIGHTS

STATISTIC_FUNCTIONS = ("bootstrap", "compare", "compare_samples")
PREDICTION_FUNCTIONS = ("score_predictions", "compare_predictions")
#: The relative frequency of each function that fits no model.
TABLE_FUNCTIONS = (*STATISTIC_FUNCTIONS * 3, *PREDICTION_FUNCTIONS * 2, "curve")
IN_MEMORY_CONTAINERS = (*COLUMN_CONTAINERS, *FRAME_CONTAINERS)

METRICS = {
    "continuous": [*reference.REGRESSION_METRICS],
    "binary": [*reference.MULTICLASS_METRICS, *reference.BINARY_METRICS, *reference.SCORE_METRICS],
    "multiclass": [*reference.MULTICLASS_METRICS],
}
CALLABLES = {name for name in reference.STATISTIC_NAMES if name.startswith("callable")}
QUANTILES = {"median", "quantile", "median_absolute_error"}
RANK_STATISTICS = {"spearman", "trimmed_mean", "roc", "roc_auc", "average_precision"}
UNWEIGHTED_STATISTICS = {"from_sums", "callable_range"}

FRACTIONAL_SCHEMES = {"bayesian", "rao_wu"}
BLOCK_SCHEMES = {name for name in SCHEMES if name.endswith("blocks")}
SCHEMES_WITHOUT_GROUPS = BLOCK_SCHEMES | {"crossed"}
SCHEMES_WITHOUT_STRATA = {"poisson", "crossed"}
#: These have an argument with a value for each row of one whole table.
SCHEMES_WITH_COLUMNS = {"weight_limited", "crossed"}

GENERAL_METHODS = ("percentile", "basic", "normal", "expanded_percentile", "expanded_basic")
#: These apply only to some statistics and designs, so they are often refused.
SPECIAL_METHODS = ("bca", "expanded_bca", "studentized", "student", "wilson", "fieller")


def sample_option(default, options, one_in):
    """Return a strategy that gives one of `options` once in `one_in` draws, or else `default`."""
    options = list(options)
    return st.sampled_from([default] * (one_in - 1) * len(options) + options)


def sample_names(names):
    return st.lists(st.sampled_from(list(names)), min_size=1, max_size=2, unique=True).map(tuple)


@st.composite
def generate_table_calls(draw, functions=TABLE_FUNCTIONS, **fixed):
    """Generate calls of statistics and metrics. `fixed` overrides fields of the final call."""
    call = draw(_generate_common_fields(draw(st.sampled_from(functions))))
    call = draw(
        _add_statistics(call) if call.function in STATISTIC_FUNCTIONS else _add_metrics(call)
    )
    call = replace(call, distribution=draw(sample_option("normal", DISTRIBUTIONS, 1)))
    if call.function != "compare_samples":
        call = replace(call, segments=draw(sample_option(None, ["balanced", "tiny"], 3)))
    if call.is_comparison:
        call = draw(_add_comparison(call))
    if UNWEIGHTED_STATISTICS.intersection(call.statistics):
        call = replace(call, weights=None)
    call = draw(_add_design(call, _list_schemes(call)))
    if call.scheme is None or call.groups:
        call = replace(call, frequencies=draw(sample_option(None, FREQUENCIES, 5)))
    if is_scannable(call) and draw(st.booleans()):
        call = replace(call, container=draw(st.sampled_from(list(LAZY_CONTAINERS))))
    methods = [*GENERAL_METHODS * 2, *SPECIAL_METHODS]
    return replace(call, **{"method": draw(sample_option("auto", methods, 3))} | fixed)


@st.composite
def generate_model_calls(draw, functions=("regress", "evaluate", "bootstrap_model"), **fixed):
    """Generate calls that fit a model. `fixed` overrides fields of the final call."""
    call = draw(_generate_common_fields(draw(st.sampled_from(functions))))
    call = replace(call, row_count=call.row_count + 15)
    schemes = ["multinomial", "m_out_of_n", "subsample", "poisson", "circular_blocks"]
    if call.function == "regress":
        call = replace(
            call,
            model=draw(st.sampled_from(list(FORMULAS))),
            container=draw(st.sampled_from(list(FRAME_CONTAINERS))),
        )
        return replace(draw(_add_design(call, [*schemes, "bayesian", "rao_wu"])), **fixed)
    models = ["least_squares", "ridge", "logistic"]
    models += ["scaled_ridge"] * (call.weights is None)
    if call.function == "evaluate":
        models += ["tree"] + ["neighbors"] * (call.weights is None)
    model = fixed.get("model") or draw(st.sampled_from(models))
    target = "binary" if model == "logistic" else "continuous"
    # The logistic fits agree only to a tolerance, so their metrics must be continuous.
    names = ["log_loss", "brier_score"] if model == "logistic" else METRICS["continuous"]
    metrics = draw(sample_names(name for name in names if name not in CALLABLES))
    call = replace(call, model=model, target=target, statistics=metrics, n_resamples=10)
    return replace(draw(_add_design(call, schemes)), **fixed)


def is_scannable(call):
    """Tell whether the manual allows `call` on a lazy table."""
    return (
        call.function in ("bootstrap", "compare", *PREDICTION_FUNCTIONS)
        and call.scheme in (None, "buckets")
        and not (call.strata or call.frequencies)
        and not (CALLABLES | RANK_STATISTICS).intersection(call.statistics)
    )


@st.composite
def _generate_common_fields(draw, function):
    return Call(
        function=function,
        seed=draw(st.integers(0, 9999)),
        # From 1,024 rows on, resamples are drawn by other algorithms.
        row_count=draw(st.sampled_from([*range(12, 80, 2), 5, 8, 300, 1100, 1500])),
        missing=draw(sample_option(None, ["values", "values_and_labels"], 3)),
        weights=draw(sample_option(None, WEIGHTS, 3)),
        container=draw(st.sampled_from(IN_MEMORY_CONTAINERS)),
        alternative=draw(sample_option("two-sided", ["less", "greater"], 5)),
        confidence_level=draw(sample_option(0.95, [0.8], 2)),
        backend=draw(sample_option("default", PROFILE.backends, 5)),
    )


@st.composite
def _add_statistics(draw, call):
    if call.function != "bootstrap":
        arm_counts = [2] if call.function == "compare_samples" else [2, 3, 0]
        call = replace(call, arm_count=draw(st.sampled_from(arm_counts)))
    univariate = sample_names(["mean"] * 4 + list(reference.UNIVARIATE))
    if call.is_comparison and not call.arm_count:
        columns = draw(st.sampled_from([("x", "y"), ("x", "y", "z")]))
        return replace(call, columns=columns, statistics=draw(univariate))
    if draw(sample_option(False, [True], 4)):
        return replace(call, columns=("x", "y"), statistics=draw(sample_names(reference.BIVARIATE)))
    call = replace(call, statistics=draw(univariate))
    if (CALLABLES | {"from_sums"}).intersection(call.statistics):  # These take all columns at once.
        return call
    return replace(call, columns=draw(sample_option(("x",), [("x", "y")], 3)))


@st.composite
def _add_metrics(draw, call):
    if call.function == "curve":
        curve = draw(st.sampled_from(list(reference.CURVES)))
        return replace(call, target="binary", columns=("p",), statistics=(curve,))
    target = draw(st.sampled_from(["binary", "binary", "continuous", "multiclass"]))
    call = replace(call, target=target, statistics=draw(sample_names(METRICS[target])))
    if not call.is_comparison:
        return replace(call, columns=("p",))
    columns = draw(st.sampled_from([("p", "q"), ("p", "q", "r"), ("p",)]))
    return replace(call, columns=columns, arm_count=2 if len(columns) == 1 else 0)


@st.composite
def _add_comparison(draw, call):
    effects = ["difference", "difference", "ratio", "relative"]
    effects += ["standardized"] * 2 * (call.statistics == ("mean",))
    call = replace(call, effect=draw(st.sampled_from(effects)))
    if call.function == "compare_samples":
        return call
    contrast = draw(sample_option("default_baseline", ["last_baseline", "pairs"], 2))
    return replace(call, contrast=contrast)


def _list_schemes(call):
    excluded = set()
    if (CALLABLES | QUANTILES | RANK_STATISTICS).intersection(call.statistics):
        excluded |= FRACTIONAL_SCHEMES
    if call.function == "compare_samples":
        excluded |= SCHEMES_WITH_COLUMNS
    return [name for name in SCHEMES if name not in excluded]


@st.composite
def _add_design(draw, call, schemes):
    call = replace(call, scheme=draw(sample_option(None, schemes, 2)))
    if call.scheme not in SCHEMES_WITHOUT_GROUPS:
        call = replace(call, groups=draw(sample_option(None, ["nested", "crossed"], 3)))
    if call.scheme not in SCHEMES_WITHOUT_STRATA:
        call = replace(call, strata=draw(sample_option(None, ["several"], 4)))
    return call
