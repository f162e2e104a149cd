"""The seeded data of a `Call`, as a dict of NumPy columns. NaN and None are missing values."""

import numpy as np

from .calls import METRIC_FUNCTIONS, MODEL_FUNCTIONS

DISTRIBUTIONS = {
    "normal": lambda rng, n: rng.normal(1, 2, n),
    "lognormal": lambda rng, n: rng.lognormal(0, 1.5, n),
    "ties": lambda rng, n: rng.integers(1, 6, n).astype(float),
    "binary": lambda rng, n: (rng.random(n) < 0.4).astype(float),
    "mostly_zero": lambda rng, n: (rng.random(n) < 0.25) * rng.lognormal(2, 1, n),
    "large_offset": lambda rng, n: rng.normal(1e5, 1, n),
    "constant": lambda rng, n: np.full(n, 2.5),
    "zero": lambda rng, n: np.zeros(n),
}
WEIGHTS = {
    "real": lambda rng, n: rng.uniform(0.2, 3, n),
    "with_zeros": lambda rng, n: rng.choice([0.0, 1.0, 2.0, 3.0], n, p=[0.1, 0.3, 0.3, 0.3]),
    "constant": lambda rng, n: np.full(n, 2.0),
}
FREQUENCIES = {
    "positive": lambda rng, n: rng.integers(1, 5, n),
    "with_zeros": lambda rng, n: rng.choice([0, 1, 2, 6], n, p=[0.1, 0.3, 0.3, 0.3]),
}
CLASS_COUNTS = {"binary": 2, "multiclass": 3}


def make_table(call):
    """Return the columns that `call` uses. Each option has a random stream of its own, so changing
    one field of `call` leaves the other columns as they are.
    """
    data_rng, label_rng, weight_rng, frequency_rng, missing_rng = np.random.default_rng(
        call.seed
    ).spawn(5)
    if call.function in MODEL_FUNCTIONS:
        table = _make_model_columns(call, data_rng)
    elif call.function in METRIC_FUNCTIONS:
        table = _make_prediction_columns(call, data_rng)
    else:
        table = {name: _sample_values(call, data_rng) for name in call.columns}
    if call.missing:
        for name in ["y_true"] if call.function in MODEL_FUNCTIONS else table:
            table[name] = np.where(missing_rng.random(call.row_count) < 0.1, np.nan, table[name])
    table |= _make_label_columns(call, label_rng)
    if call.missing == "values_and_labels" and call.segments:
        table["by"][missing_rng.random(call.row_count) < 0.1] = None
    if call.weights:
        weights = WEIGHTS[call.weights](weight_rng, call.row_count)
        table["sample_weight"] = weights * call.weight_scale
    if call.frequencies:
        table["frequencies"] = FREQUENCIES[call.frequencies](frequency_rng, call.row_count)
    return table


def _sample_values(call, rng):
    return DISTRIBUTIONS[call.distribution](rng, call.row_count) * call.value_scale


def _make_prediction_columns(call, rng):
    """Return y_true, and for each model m its predictions and, if binary, its `m_score`."""
    if call.target == "continuous":
        y_true = _sample_values(call, rng)
        return {"y_true": y_true} | {m: y_true + _sample_values(call, rng) for m in call.columns}
    y_true, *random_labels = rng.integers(CLASS_COUNTS[call.target], size=(4, call.row_count))
    table = {"y_true": y_true}
    for model, labels in zip(call.columns, random_labels, strict=False):
        table[model] = np.where(rng.random(call.row_count) < 0.5, y_true, labels)
        if call.target == "binary":
            scores = 0.25 * y_true + rng.uniform(0.06, 0.69, call.row_count)
            table[f"{model}_score"] = scores.round(1) if call.distribution == "ties" else scores
    return table


def _make_model_columns(call, rng):
    x, z = rng.normal(size=(2, call.row_count))
    y_true = (x - z / 2 + rng.normal(size=call.row_count)) * call.value_scale
    return {
        "y_true": (y_true > 0).astype(int) if call.target == "binary" else y_true,
        "x": x,
        "z": z,
        "factor": _to_text("f", rng.permutation(call.row_count) % 3),
    }


def _make_label_columns(call, rng):
    """Return the columns of labels, each under the name of the parameter that takes it."""
    rows = np.arange(call.row_count)
    # The arms are contiguous, since the resamples of compare_samples number the control first.
    arms = rows * call.arm_count // call.row_count
    if call.function != "compare_samples":
        arms = rng.permutation(arms)
    segments = rng.integers(2, size=call.row_count)
    if call.segments == "tiny":
        segments[:3] = [2, 3, 3]
    clusters = rng.integers(max(2, call.row_count // 3), size=call.row_count)
    # Crossed groups have rows in several arms and segments. Nested groups do not.
    groups = {"crossed": clusters, "nested": clusters * 16 + arms * 4 + segments}.get(
        call.groups, rows
    )
    columns = {
        "between": call.arm_count and np.array(["a", "b", "c"], object)[arms],
        "by": call.segments and _to_text("s", segments),
        "groups": call.groups and (_to_text("g", groups) if call.seed % 2 else groups),
        "strata": call.strata and (groups % 3 if call.strata == "several" else 0 * rows),
    }
    return {name: column for name, column in columns.items() if isinstance(column, np.ndarray)}


def _to_text(prefix, codes):
    return np.array([f"{prefix}{code}" for code in codes], object)
