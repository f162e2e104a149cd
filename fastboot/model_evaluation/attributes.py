"""Extraction of a fitted model's attributes, labeled by feature and class."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import _safe_indexing  # Public in spite of its name.

from fastboot._types import Array, Estimator
from fastboot.inputs.containers import is_missing, is_sparse
from fastboot.inputs.options import check_choice
from fastboot.learners.fallback import FittedModel, select_features
from fastboot.learners.nesting import get_final_feature_names, get_final_step, get_transformers
from fastboot.learners.problem import FitProblem

#: The attributes whose last axis indexes the features.
PER_FEATURE_ATTRIBUTES = ("coef_", "feature_importances_")
#: With more features, the Gram matrix of the rank check would cost far more than the fit.
_MAX_FEATURES_FOR_RANK_CHECK = 4000


def read_attribute(fitted: FittedModel, name: Any, problem: FitProblem, rows: Array) -> Any:
    """Return attribute `name` of the model fitted on `rows`, with NaN for unidentified values.

    Return None for coefficients if `rows` lack a class or a reference category: they would be
    different contrasts from those of the fit on all rows.
    """
    final_step = get_final_step(fitted.model)
    _check_attribute_name(final_step, name)
    values = _to_dense(getattr(final_step, name))
    if name in ("coef_", "intercept_") and hasattr(final_step, "coef_"):
        design_matrix = _build_design_matrix(fitted, problem, rows)
        unidentified_mask, is_intercept_unidentified = _find_unidentified(final_step, design_matrix)
        classes = problem.classes
        is_class_absent = classes is not None and len(final_step.classes_) < len(classes)
        if is_class_absent or _is_reference_category_absent(fitted, problem, rows):
            return None
        if name == "intercept_":
            values = np.where(is_intercept_unidentified, np.nan, values)
        elif values.shape[-1:] == unidentified_mask.shape:
            values = np.where(unidentified_mask, np.nan, values)
    return _to_labeled_values(fitted.model, name, values)


def _check_attribute_name(estimator: Estimator, name: Any) -> None:
    if isinstance(name, str) and hasattr(estimator, name):
        return
    if hasattr(estimator, "best_estimator_"):
        raise ValueError(
            f"statistic={name!r} is not an attribute of {type(estimator).__name__}. To read an "
            "attribute of its best estimator, pass a function such as "
            "lambda search: search.best_estimator_.coef_."
        )
    fitted_names = [key for key in dir(estimator) if key.endswith("_") and not key.startswith("_")]
    check_choice(name, "statistic", [key for key in fitted_names if hasattr(estimator, key)])


def get_reference_categories(model: Estimator) -> list[Any]:
    """Return the category that each one-hot encoded column in `model` drops, or None for it."""
    if isinstance(model, OneHotEncoder) and getattr(model, "drop_idx_", None) is not None:
        dropped = [
            None if index is None else categories[index]
            for categories, index in zip(model.categories_, model.drop_idx_, strict=True)
        ]
        return [None if is_missing(category) else category for category in dropped]
    steps = getattr(model, "transformers_", None) or getattr(model, "steps", [])
    return [category for _, step, *_ in steps for category in get_reference_categories(step)]


def _is_reference_category_absent(fitted: FittedModel, problem: FitProblem, rows: Array) -> bool:
    """Return whether an encoder with fixed `categories` drops one that is not in `rows`."""
    encoders = [
        nested
        for nested in problem.template.nested_objects
        if isinstance(nested.value, OneHotEncoder)
    ]
    if all(isinstance(encoder.params["categories"], str) for encoder in encoders):
        return False
    X = select_features(problem.X, rows, fitted.columns)
    return any(_iter_absence_flags(fitted.model, X))


def _iter_absence_flags(step: Estimator, X: Any) -> Iterator[bool]:
    """Yield, for each column that `step` one-hot encodes, whether X lacks its dropped category."""
    if isinstance(step, OneHotEncoder):
        columns = np.asarray(X, object).T
        for category, column in zip(get_reference_categories(step), columns, strict=False):
            yield category is not None and category not in set(column)
    for _, transformer, columns in getattr(step, "transformers_", []):
        if get_reference_categories(transformer):
            yield from _iter_absence_flags(transformer, _safe_indexing(X, columns, axis=1))
    for transformer in get_transformers(step):
        yield from _iter_absence_flags(transformer, X)
        X = transformer.transform(X)
    if isinstance(step, Pipeline):
        yield from _iter_absence_flags(get_final_step(step), X)


def _to_dense(values: Any) -> Array:
    return np.asarray(values.toarray() if is_sparse(values) else values)


def _build_design_matrix(fitted: FittedModel, problem: FitProblem, rows: Array) -> Any:
    """Return the distinct `rows` of positive weight, transformed for the model's final step."""
    rows = np.unique(rows)
    if problem.weights is not None:
        rows = rows[problem.weights[rows] > 0]
    X = select_features(problem.X, rows, fitted.columns)
    for transformer in get_transformers(fitted.model):
        X = transformer.transform(X)
    return X.tocsr().astype(np.float64) if is_sparse(X) else np.asarray(X, np.float64)


def _find_unidentified(model: Estimator, X: Any) -> tuple[Array, bool]:
    """Return a mask of the coefficients that X does not identify, and that flag for the intercept.

    The coefficient of a constant feature is determined only by the penalty or by a convention.
    Without a penalty, so are those of collinear features (Searle 1971, on estimability).
    """
    minima = _to_dense(X.min(axis=0)).ravel()
    maxima = _to_dense(X.max(axis=0)).ravel()
    has_intercept = getattr(model, "fit_intercept", True)
    mask = (minima == maxima) & ((maxima == 0) | has_intercept)
    # A scaler maps a constant to 0 only up to rounding error.
    has_nonzero_constant = bool((np.abs(maxima[mask]) > 1e-9).any())
    if not _is_unpenalized(model) or X.shape[1] > _MAX_FEATURES_FOR_RANK_CHECK or mask.all():
        return mask, has_nonzero_constant
    X = X[:, np.flatnonzero(~mask)]
    means = np.ravel(X.mean(axis=0)) * has_intercept
    if is_sparse(X):
        gram = _to_dense(X.T @ X) - X.shape[0] * np.outer(means, means)
    else:
        X = X - means
        gram = X.T @ X
    norms = np.sqrt(gram.diagonal())
    eigenvalues, eigenvectors = np.linalg.eigh(gram / np.outer(norms, norms))
    null_space = eigenvectors[:, eigenvalues < 1e-13 * len(gram)]
    mask[~mask] = np.linalg.norm(null_space, axis=1) > 1e-4
    # The intercept changes along a null vector unless that is orthogonal to the feature means.
    scaled_means = means * np.sqrt(X.shape[0]) / norms
    intercept_change = np.linalg.norm(scaled_means @ null_space)
    tolerance = 1e-6 * (1 + np.linalg.norm(scaled_means))
    return mask, has_nonzero_constant or bool(intercept_change > tolerance)


def _is_unpenalized(model: Estimator) -> bool:
    return (
        isinstance(model, LinearRegression)
        or getattr(model, "penalty", "l2") is None
        or getattr(model, "C", None) == np.inf
        or np.array_equal(getattr(model, "alpha", 1), 0)
    )


def _to_labeled_values(model: Estimator, name: str, values: Array) -> Any:
    """Return per-feature and per-class `values` as a dict by label, and others unchanged."""
    final_step = get_final_step(model)
    classes: Any = getattr(final_step, "classes_", None)
    if classes is not None and values.ndim and len(values) == 1:
        values = values[0]
    is_one_vs_one = hasattr(final_step, "dual_coef_")  # An SVC has a row for each pair of classes.
    is_per_class = classes is not None and values.shape[:1] == (len(classes),) and not is_one_vs_one
    if name == "intercept_" or not values.ndim:
        return dict(zip(classes.tolist(), values, strict=True)) if is_per_class else values
    features = get_final_feature_names(model)
    if name not in PER_FEATURE_ATTRIBUTES or values.shape[-1] != len(features) or values.ndim > 2:
        return values
    if values.ndim == 1:
        return dict(zip(features, values.tolist(), strict=True))
    outputs = classes.tolist() if is_per_class else range(len(values))
    labels = [(output, feature) for output in outputs for feature in features]
    return dict(zip(labels, values.ravel().tolist(), strict=True))
