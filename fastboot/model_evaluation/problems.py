"""Validation of an estimator and its training data, and their conversion to a `FitProblem`."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastboot._types import Array, Data, Estimator
from fastboot.inputs.containers import (
    as_container,
    count_rows,
    is_per_row,
    is_sparse,
    take_columns,
    to_array,
)
from fastboot.inputs.labels import encode_values, split_label_columns
from fastboot.inputs.options import check_choice
from fastboot.inputs.rows import ValidatedData, read_rows
from fastboot.learners.fallback import is_pairwise
from fastboot.learners.problem import FitProblem
from fastboot.learners.routing import has_group_splitter
from fastboot.learners.selection import LearnerSelection
from fastboot.metrics.reading import is_continuous
from fastboot.resampling.design import Design
from fastboot.resampling.units import Units


def read_training_data(
    X: Data, y: Data, params: Mapping[str, Any] | None, strata: Data = None, **options: Any
) -> tuple[ValidatedData, dict[str, Any]]:
    """Return the complete rows, and `params` with its per-row values filtered to those rows.

    In the result, y is `data[0]` and X is `passthrough[0]`. `options` are passed to `read_rows`.
    """
    if not isinstance(params, Mapping | None):
        raise TypeError(f"params must be a dict of arguments for fit, got {params!r:.60}.")
    X = as_container(X, "X")
    params = dict(params or {})
    row_count = count_rows(X, "X")
    if is_sparse(X) and X.format not in ("csr", "csc"):
        X = X.tocsr()
    elif isinstance(X, np.ma.MaskedArray):
        X = to_array(X, "X")
    row_params = {name: value for name, value in params.items() if is_per_row(value, row_count)}
    is_stratified_by_target = isinstance(strata, str)
    validated = read_rows(
        [("y", y)],
        passthrough=[("X", X), *row_params.items()],
        strata=None if is_stratified_by_target else strata,
        class_names=["y"],
        **options,
    )
    validated = validated.filter_rows(validated.find_complete_rows())
    validated.check_row_count("y")
    if is_stratified_by_target:
        labels = resolve_strata(strata, validated.data[0])
        validated = validated._replace(strata=tuple(split_label_columns(labels, "y", validated.n)))
    return validated, params | dict(zip(row_params, validated.passthrough[1:], strict=True))


def resolve_strata(strata: Data, y: Data) -> Data:
    """Return the stratum labels: the classes `y` if `strata` is "y", and otherwise `strata`."""
    if not isinstance(strata, str):
        return strata
    check_choice(strata, "strata", ["y"])
    if y is None or (np.ndim(y) == 1 and is_continuous(y, "y")):
        actual = "None" if y is None else "continuous values"
        raise ValueError(f'strata="y" requires class labels in y, got {actual}.')
    return y


def encode_sorted_groups(units: Units, labels: Data) -> Array | None:
    """Return each row's group code in the sort order of `labels`, which group splitters use."""
    columns = split_label_columns(labels, "groups", units.n)
    if len(columns) == 1:
        codes, values = encode_values(columns[0], "groups")
        with contextlib.suppress(TypeError):  # Labels of mixed types have no order.
            return np.argsort(np.argsort(values))[codes]
    return units.group_of_row


def compute_max_row_count(design: Design) -> float:
    """Return the row count of a resample if that is fixed, and otherwise twice the typical one."""
    return design.size or 2 * design.typical_size


def make_problem(
    estimator: Estimator,
    validated: ValidatedData,
    params: dict[str, Any],
    key: int,
    **options: Any,
) -> FitProblem:
    """Return the `FitProblem` of `estimator` on the output of `read_training_data`."""
    if isinstance(estimator, Mapping | list | tuple):
        raise TypeError(
            f"estimator must be a single estimator, got a {type(estimator).__name__}. To compare "
            "several, use compare_models."
        )
    if not hasattr(estimator, "get_params"):
        raise TypeError(
            f"estimator must follow scikit-learn's conventions, got {type(estimator).__name__}. "
            "For any other model, pass bootstrap a function that fits it to a table."
        )
    y = validated.data[0]
    if isinstance(y, np.ma.MaskedArray):
        y = np.asarray(y)
    elif validated.retained_mask is not None and isinstance(y, np.ndarray) and y.dtype == object:
        y = y.tolist()  # Only the missing values, which are now dropped, required dtype object.
    X = validated.passthrough[0]
    if validated.retained_mask is not None and is_pairwise(estimator):
        X = take_columns(X, np.flatnonzero(validated.retained_mask))
    return FitProblem(estimator, X, y, validated.n, key, validated.weights, params, **options)


def describe_fits(selection: LearnerSelection) -> tuple[str, ...]:
    """Return the notes of a printed result that state how the models were fitted."""
    problem = selection.learner.problem
    if selection.compiles_only_preprocessing:
        notes = [f"Only the preprocessing is compiled: {selection.fallback_reason}."]
    elif selection.fallback_reason:
        notes = [f"Not compiled: {selection.fallback_reason}."]
    else:
        notes = ["Fitted in compiled code."]
    if problem.inner_split_name:
        notes.append(
            f"{problem.inner_split_name} splits or samples its own rows, so each fit got only the "
            "distinct rows of its resample."
        )
        if problem.groups is not None and not has_group_splitter(problem.estimator):
            notes.append("It ignores the groups, as it will in your final model.")
    return tuple(notes)
