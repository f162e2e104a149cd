"""Routing of sample weights and groups to the parameters of an estimator's `fit`."""

import inspect
from annotationlib import Format
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from fastboot._types import Estimator
from fastboot.inputs.containers import is_per_row
from fastboot.learners.nesting import get_final_step, iter_nested_objects
from fastboot.learners.problem import FitProblem


def build_fit_arguments(problem: FitProblem) -> tuple[dict[str, Any], bool]:
    """Return the arguments for `fit` on all rows, and whether metadata routing delivers them."""
    estimator = problem.estimator
    arguments = dict(problem.params)
    is_routed = problem.config["enable_metadata_routing"]
    if problem.weights is not None:
        names = ["sample_weight"] if is_routed else _list_weight_parameters(estimator)
        conflicts = set(names) & set(arguments)
        if conflicts:
            raise ValueError(f"sample_weight is passed to fit, so params must not set {conflicts}.")
        arguments |= dict.fromkeys(names, problem.weights)
    has_groups = any(name.rpartition("__")[2] == "groups" for name in arguments)
    if problem.groups is not None and not has_groups and has_group_splitter(estimator):
        # Only metadata routing reaches a splitter at any depth.
        is_routed = is_routed or not arguments
        names = ["groups"] if is_routed else _list_group_parameters(estimator)
        arguments |= dict.fromkeys(names, problem.groups)
    return arguments, is_routed


def check_no_group_sizes(problem: FitProblem) -> None:
    """Reject a ranker's `group` parameter, whose query sizes apply only to the original X."""
    for name, value in problem.params.items():
        if name.rpartition("__")[2] != "group" or is_per_row(value, problem.n):
            continue
        sizes = np.asarray(value)
        if sizes.ndim == 1 and sizes.dtype.kind in "iuf" and sizes.sum() == problem.n:
            raise ValueError(
                f"The fit parameter {name!r} holds the sizes of {len(sizes)} queries, but each "
                "resample has different queries. Pass a query id per row instead: as a 'qid' "
                "column of X for XGBRanker, or to a subclass whose fit computes group from the ids."
            )


def has_query_weights(estimator: Estimator) -> bool:
    """Return whether `sample_weight` is per query and not per row, as in XGBRanker."""
    return "qid" in _get_fit_parameters(estimator)


def can_take_weights(estimator: Estimator, is_routed: bool) -> bool:
    """Return whether the final step accepts `sample_weight`, or `**kwargs` that may forward it."""
    if is_routed:
        return supports_sample_weight(estimator, is_routed)
    return any(
        name == "sample_weight" or parameter.kind is parameter.VAR_KEYWORD
        for name, parameter in _get_fit_parameters(estimator).items()
    )


def _get_fit_parameters(estimator: Estimator) -> Mapping[str, inspect.Parameter]:
    fit = get_final_step(estimator).fit
    return inspect.signature(fit, annotation_format=Format.FORWARDREF).parameters


def supports_sample_weight(estimator: Estimator, is_routed: bool) -> bool:
    """Return whether `fit` declares `sample_weight` or, if `is_routed`, requests it."""
    if is_routed:
        return bool(get_routing_for_object(estimator).consumes("fit", ["sample_weight"]))
    return has_fit_parameter(estimator, "sample_weight")


def has_group_splitter(estimator: Any) -> bool:
    """Return whether `estimator` contains a splitter that requests `groups`."""
    splitters = (nested.value for nested in iter_nested_objects(estimator) if not nested.params)
    return any(get_routing_for_object(cv).consumes("split", ["groups"]) for cv in splitters)


def _list_weight_parameters(estimator: Estimator) -> list[str]:
    """Return the `fit` parameter name of `sample_weight` for each step that accepts weights."""
    if isinstance(estimator, Pipeline):
        *steps, (final_name, final_step) = estimator.steps
        weighted_steps = [name for name, step in steps if has_fit_parameter(step, "sample_weight")]
        final_parameters = [f"{final_name}__{name}" for name in _list_weight_parameters(final_step)]
        return [f"{name}__sample_weight" for name in weighted_steps] + final_parameters
    wrapped = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    if isinstance(wrapped, Pipeline) and not has_fit_parameter(estimator, "sample_weight"):
        return _list_weight_parameters(wrapped)
    return ["sample_weight"]


def _list_group_parameters(estimator: Estimator) -> list[str]:
    """Return the `fit` parameter names that pass `groups` to each splitter without routing."""
    if not isinstance(estimator, Pipeline):
        is_search = hasattr(estimator, "refit") and hasattr(estimator, "error_score")
        if not is_search or has_group_splitter(estimator.estimator):
            raise ValueError(
                f"With sample_weight or params, passing groups to {type(estimator).__name__}'s "
                "splitter requires sklearn.set_config(enable_metadata_routing=True)."
            )
        return ["groups"]
    steps = [(name, step) for name, step in estimator.steps if has_group_splitter(step)]
    return [f"{name}__{inner}" for name, step in steps for inner in _list_group_parameters(step)]
