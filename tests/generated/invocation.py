"""The translation of a `Call` and its table into a call of a public function."""

import sys

import cloudpickle
import joblib
import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import fastboot as fb
from fastboot.statistics import from_sums, quantile, trimmed_mean

from .calls import CURVE_GRID
from .containers import COLUMN_CONTAINERS, convert_table

# A worker process cannot import a test module, so the callables are sent to it by value.
cloudpickle.register_pickle_by_value(sys.modules[__name__])


def compute_mean_square(values, sample_weight=None):
    return np.average(np.asarray(values, float) ** 2, weights=_check_total(sample_weight))


def compute_range(values, axis=-1):
    return np.ptp(np.asarray(values, float), axis=axis)


def compute_cross_product(x, y, sample_weight=None):
    products = np.asarray(x, float) * np.asarray(y, float)
    return np.average(products, weights=_check_total(sample_weight))


def compute_mean_error(y_true, y_pred, sample_weight=None):
    errors = np.asarray(y_pred, float) - np.asarray(y_true, float)
    return np.average(errors, weights=_check_total(sample_weight))


def _check_total(weights):
    """Return NaN weights if their total is 0, for which `np.average` would raise."""
    return weights if weights is None or np.any(weights) else np.full(len(weights), np.nan)


#: The statistics and metrics that are objects. All others are passed by name.
STATISTIC_OBJECTS = {
    "quantile": quantile(0.8),
    "trimmed_mean": trimmed_mean(0.2),
    "from_sums": from_sums(lambda x: [np.abs(x)], lambda n, total: total / n),
    "numpy_std": np.std,
    "callable_mean_square": compute_mean_square,
    "callable_range": compute_range,
    "callable_cross_product": compute_cross_product,
    "callable_mean_error": compute_mean_error,
}
#: Each function takes the number of rows.
SCHEMES = {
    "multinomial": lambda n: fb.Multinomial(),
    "m_out_of_n": lambda n: fb.Multinomial(0.7),
    "subsample": lambda n: fb.Subsample(0.5),
    "poisson": lambda n: fb.Poisson(),
    "bayesian": lambda n: fb.Bayesian(),
    "rao_wu": lambda n: fb.RaoWu(),
    "buckets": lambda n: fb.Buckets(64),
    "circular_blocks": lambda n: fb.Blocks(3, "circular"),
    "moving_blocks": lambda n: fb.Blocks(2, "moving"),
    "stationary_blocks": lambda n: fb.Blocks(2, "stationary"),
    "automatic_blocks": lambda n: fb.Blocks("auto"),
    "weight_limited": lambda n: fb.WeightLimited(1 + np.arange(n) % 3, 1.5 * n),
    "crossed": lambda n: fb.Crossed(np.arange(n) % 4, np.arange(n) // 4),
}
#: The joblib backend and `n_jobs`.
BACKENDS = {
    "default": ("sequential", None),
    "one_job": ("threading", 1),
    "threads": ("threading", 2),
    "processes": ("loky", 2),
}
ESTIMATORS = {
    "least_squares": LinearRegression(),
    "ridge": Ridge(),
    "scaled_ridge": make_pipeline(StandardScaler(), Ridge()),
    "logistic": LogisticRegression(tol=1e-10, solver="newton-cholesky"),
    "tree": DecisionTreeRegressor(max_depth=2, min_samples_leaf=3, random_state=0),
    "neighbors": KNeighborsRegressor(2),
    "ridge_in_pipeline": make_pipeline(Ridge()),
    "ridge_after_passthrough": make_pipeline("passthrough", Ridge()),
}
ROW_PARAMETERS = ("by", "between", "groups", "strata", "sample_weight", "frequencies")


def invoke_function(call, table):
    """Return the result of `call` on `table`."""
    args, kwargs = _ARGUMENT_BUILDERS[call.function](call, table)
    backend, n_jobs = BACKENDS[call.backend]
    with joblib.parallel_config(backend=backend):
        return getattr(fb, call.function)(*args, **kwargs, **_get_options(call), n_jobs=n_jobs)


def _get_options(call):
    """Return the keyword arguments that hold no column."""
    options = {
        "n_resamples": call.n_resamples,
        "random_state": call.seed,
        "confidence_level": call.confidence_level,
        "nan_policy": "omit" if call.missing else "raise",
        "scheme": call.scheme and SCHEMES[call.scheme](call.row_count),
    }
    if call.function != "evaluate":
        options["method"] = call.method
    if call.function != "curve":
        options["alternative"] = call.alternative
    if call.is_comparison:
        options["effect"] = call.effect
    if call.contrast == "pairs":
        options["pairs"] = True
    if call.contrast == "last_baseline":
        options["baseline"] = call.compared_labels[-1]
    return options


def _get_statistics(call):
    return {name: STATISTIC_OBJECTS.get(name, name) for name in call.statistics}


def _get_row_arguments(columns, table):
    return {name: columns[name] for name in ROW_PARAMETERS if name in table}


def _convert_columns(call, table):
    """Return the data frame, if there is one, and what to pass for each column."""
    converted = convert_table(table, call.container)
    if call.container in COLUMN_CONTAINERS:
        return None, converted
    return converted, {name: name for name in table}


def _build_statistic_arguments(call, table):
    frame, columns = _convert_columns(call, table)
    statistics = _get_statistics(call)
    data = tuple(columns[name] for name in call.columns)
    data = data if len(data) > 1 else data[0]
    if frame is not None and (call.is_bivariate or len(call.columns) == 1):
        statistics = {name: (data, statistic) for name, statistic in statistics.items()}
    return (data if frame is None else frame, statistics), _get_row_arguments(columns, table)


def _build_compare_arguments(call, table):
    (data, statistics), kwargs = _build_statistic_arguments(call, table)
    if isinstance(data, tuple) and not call.arm_count:
        data = dict(zip(call.columns, data, strict=True))
    return (data, statistics), kwargs


def _build_compare_samples_arguments(call, table):
    samples, row_arguments = [], []
    for arm in call.compared_labels:
        arm_table = {name: column[table["between"] == arm] for name, column in table.items()}
        del arm_table["between"]
        columns = convert_table(arm_table, call.container)
        samples.append(tuple(columns[name] for name in call.columns))
        row_arguments.append(_get_row_arguments(columns, arm_table))
    control, treatment = row_arguments
    kwargs = {name: (control[name], treatment[name]) for name in control}
    return (*samples, _get_statistics(call)), kwargs


def _build_metric_arguments(call, table):
    frame, columns = _convert_columns(call, table)

    def get_predictions(suffix):
        by_model = {model: columns[model + suffix] for model in call.columns}
        return by_model if len(by_model) > 1 else by_model[call.columns[0]]

    kwargs = _get_row_arguments(columns, table) | {"data": frame}
    if call.target == "binary":
        kwargs["y_score"] = get_predictions("_score")
    if call.function == "curve":
        kwargs |= {"kind": call.statistics[0], "grid": CURVE_GRID}
    else:
        kwargs |= {"y_pred": get_predictions(""), "metrics": _get_statistics(call)}
    return (columns["y_true"],), kwargs


def _build_regress_arguments(call, table):
    frame, columns = _convert_columns(call, table)
    return (call.model, frame), _get_row_arguments(columns, table)


def _build_estimator_arguments(call, table):
    columns = convert_table(table, call.container)
    if call.container in COLUMN_CONTAINERS:
        X = np.column_stack([table["x"], table["z"]])
    else:
        X = convert_table({"x": table["x"], "z": table["z"]}, call.container)
    statistic = list(call.statistics) if call.function == "evaluate" else "coef_"
    args = ESTIMATORS[call.model], X, columns["y_true"], statistic
    return args, _get_row_arguments(columns, table)


_ARGUMENT_BUILDERS = {
    "bootstrap": _build_statistic_arguments,
    "compare": _build_compare_arguments,
    "compare_samples": _build_compare_samples_arguments,
    "score_predictions": _build_metric_arguments,
    "compare_predictions": _build_metric_arguments,
    "curve": _build_metric_arguments,
    "regress": _build_regress_arguments,
    "evaluate": _build_estimator_arguments,
    "bootstrap_model": _build_estimator_arguments,
}
