"""The reference implementation of the calls that fit a model, in NumPy and scikit-learn."""

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from .reference_statistics import SCORE_METRICS, Sample, compute_statistic

#: For each formula, the columns of its design matrix that are reported, and those that are not.
FORMULAS = {
    "y_true ~ x": (["Intercept", "x"], []),
    "y_true ~ x * z": (["Intercept", "x", "z", "x:z"], []),
    "y_true ~ x + C(factor)": (["Intercept", "x", "f1", "f2"], []),
    "y_true ~ x | factor": (["x"], ["Intercept", "f1", "f2"]),
}


def fit_formula(call, table, counts):
    """Return the coefficients of weighted least squares, or None if they are not identified."""
    terms = {
        "Intercept": np.ones(call.row_count),
        "x": table["x"],
        "z": table["z"],
        "x:z": table["x"] * table["z"],
        "f1": table["factor"] == "f1",
        "f2": table["factor"] == "f2",
    }
    reported, absorbed = FORMULAS[call.model]
    root_weights = np.sqrt(counts * table.get("sample_weight", 1))
    matrix = np.column_stack([terms[name] * root_weights for name in reported + absorbed])
    target = np.nan_to_num(table["y_true"]) * root_weights
    coefficients, _, rank, _ = np.linalg.lstsq(matrix, target)
    return coefficients[: len(reported)] if rank == matrix.shape[1] else None


def fit_estimator(estimator, table, counts):
    """Return a clone that is fitted on a resample, or None if its rows cannot identify it."""
    rows = np.repeat(np.arange(len(counts)), counts)
    X, y = _get_features(table)[rows], table["y_true"][rows]
    weights = table["sample_weight"][rows] if "sample_weight" in table else None
    weighted_rows = slice(None) if weights is None else weights > 0
    if len(np.unique(X[weighted_rows, 0])) <= X.shape[1] or np.ptp(y[weighted_rows]) == 0:
        return None
    prefix = f"{estimator.steps[-1][0]}__" if isinstance(estimator, Pipeline) else ""
    params = {} if weights is None else {f"{prefix}sample_weight": weights}
    model = clone(estimator).fit(X, y, **params)
    return None if hasattr(model, "tree_") and _has_tied_split(model, X[weighted_rows]) else model


def _has_tied_split(model, X):
    """Return whether both features can make one of the splits, so that rounding selects one."""
    tree, node_masks = model.tree_, model.decision_path(X).toarray().T.astype(bool)
    for node in np.flatnonzero(tree.children_left >= 0):
        other_feature = X[:, 1 - tree.feature[node]]
        left = other_feature[node_masks[tree.children_left[node]]]
        right = other_feature[node_masks[tree.children_right[node]]]
        if left.max() < right.min() or right.max() < left.min():
            return True
    return False


def get_coefficients(model):
    return (model[-1] if isinstance(model, Pipeline) else model).coef_.ravel()


def score_model(call, table, model, mask):
    """Return each metric of a fitted `model` on the rows in `mask`."""
    X = _get_features(table)
    weights = table["sample_weight"][mask] if call.weights else None
    scores = []
    for name in call.statistics:
        predictions = model.predict_proba(X)[:, 1] if name in SCORE_METRICS else model.predict(X)
        sample = Sample(table["y_true"][mask], predictions[mask], weights, np.ones(mask.sum()))
        scores.append(compute_statistic(name, sample))
    return scores


def _get_features(table):
    return np.column_stack([table["x"], table["z"]])
