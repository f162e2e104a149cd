"""Read-only inspection of the estimators, splitters and steps nested in an estimator."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import PredefinedSplit
from sklearn.multioutput import ClassifierChain, RegressorChain
from sklearn.pipeline import Pipeline

from fastboot._types import Estimator

#: Above this many rows, `early_stopping="auto"` holds out a validation set.
_AUTO_EARLY_STOPPING_ROW_COUNT = 10_000
#: Parameters that hold rows out unless they are None, False or 0.
_HOLDOUT_PARAMETERS = ("oob_score", "train_split", "validation_size", "validation_split", "n_folds")


class NestedObject(NamedTuple):
    """An estimator or a splitter within an estimator."""

    value: Any
    params: dict[str, Any]
    #: The parameter names, keys and positions that lead to it from the outermost estimator.
    path: tuple[Any, ...]


def iter_nested_objects(value: Any, path: tuple[Any, ...] = ()) -> Iterator[NestedObject]:
    """Yield each estimator and splitter in `value` at any depth, including search candidates."""
    children: Any = ()
    if isinstance(value, FrozenEstimator | type):
        return
    if hasattr(value, "get_params"):
        children = value.get_params(deep=False).items()
        yield NestedObject(value, dict(children), path)
    elif hasattr(value, "get_n_splits"):
        yield NestedObject(value, {}, path)
    elif isinstance(value, Mapping):
        children = value.items()
    elif isinstance(value, list | tuple):
        children = enumerate(value)
    for key, item in children:
        if not isinstance(item, str | int | float | None):
            yield from iter_nested_objects(item, (*path, key))


def find_inner_split(nested_objects: Sequence[NestedObject], max_row_count: float) -> str:
    """Return the class name of the first object that splits or samples training rows, or ""."""
    for nested in nested_objects:
        cv = nested.params.get("cv")
        is_splitter_or_count = isinstance(cv, Real | str | None) or hasattr(cv, "split")
        if isinstance(cv, PredefinedSplit) or not is_splitter_or_count:
            raise ValueError(
                f"{type(nested.value).__name__}'s cv is a {type(cv).__name__}, which fixes row "
                "indices, but each resample has different rows. Use cv=LeaveOneGroupOut(), with "
                "params={'groups': each row's fold}."
            )
    for nested in nested_objects:
        if _has_inner_split(nested, max_row_count):
            return type(nested.value).__name__
    return ""


def _has_inner_split(nested: NestedObject, max_row_count: float) -> bool:
    params = nested.params
    # An imbalanced-learn sampler would treat the duplicates of a row as its nearest neighbors.
    if hasattr(nested.value, "fit_resample"):
        return True
    if isinstance(nested.value, ClassifierChain | RegressorChain):
        return params["cv"] not in (None, "prefit")  # Here None is not the default five folds.
    if isinstance(nested.value, GradientBoostingClassifier | GradientBoostingRegressor):
        return params["n_iter_no_change"] is not None or params["subsample"] != 1
    if not hasattr(nested.value, "get_params") or params.get("cv", "prefit") != "prefit":
        return True
    has_early_stopping = params.get("early_stopping")
    if has_early_stopping == "auto":
        has_early_stopping = max_row_count > _AUTO_EARLY_STOPPING_ROW_COUNT
    if has_early_stopping:
        return True
    return params.get("probability") in (True,) or any(map(params.get, _HOLDOUT_PARAMETERS))


def get_final_step(estimator: Estimator) -> Estimator:
    """Return the final step of a possibly nested Pipeline, or any other `estimator` itself."""
    return get_final_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def get_transformers(estimator: Estimator) -> list[Estimator]:
    """Return the steps before the final one that apply at prediction time, unlike samplers."""
    if not isinstance(estimator, Pipeline):
        return []
    steps = [step for _, step in estimator.steps[:-1] if step not in (None, "passthrough")]
    transformers = [step for step in steps if not hasattr(step, "fit_resample")]
    return transformers + get_transformers(estimator[-1])


def replace_steps(
    pipeline: Estimator, transformers: list[Estimator], final_step: Estimator
) -> Estimator:
    """Return a copy of `pipeline` whose steps are replaced by `transformers` and `final_step`."""
    replacements = iter(transformers)

    def copy_pipeline(original: Estimator) -> Estimator:
        if not isinstance(original, Pipeline):
            return final_step
        *steps, (final_name, nested_step) = original.steps
        result = copy.copy(original)
        result.steps = [
            (name, step if step in (None, "passthrough") else next(replacements))
            for name, step in steps
        ]
        result.steps.append((final_name, copy_pipeline(nested_step)))
        return result

    return copy_pipeline(pipeline)


def get_final_feature_names(model: Estimator) -> list[str]:
    """Return the names of the features that the final step of a fitted `model` receives."""
    names = None
    for step in get_transformers(model):
        if hasattr(step, "get_feature_names_out"):
            names = step.get_feature_names_out(getattr(step, "feature_names_in_", names))
        else:
            names = None  # Later steps generate default names: x0, x1, ...
    if names is None:
        final_step = get_final_step(model)
        default_names = [f"x{k}" for k in range(getattr(final_step, "n_features_in_", 0))]
        names = getattr(final_step, "feature_names_in_", default_names)
    return list(map(str, names))


def find_source_column(name: str, columns: list[str]) -> str:
    """Return the entry of `columns` from which the one-hot or missing indicator `name` derives."""
    name = name if name in columns else name.removeprefix("missingindicator_")
    matches = (column for column in columns if f"{name}_".startswith(f"{column}_"))
    return max(matches, key=len, default=name)
