"""All use of scikit-learn's private interfaces.

If a release changes any of them, the compiled learners fall back to the estimator's `fit`. Nothing
here can fail on import.
"""

import contextlib
import functools
import inspect
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
lazy from sklearn.ensemble._bootstrap import _get_n_samples_bootstrap

from fastboot._types import Array, Estimator
from fastboot.learners.protocol import UnsupportedError


@contextlib.contextmanager
def handle_private_api_errors() -> Iterator[None]:
    """Convert the errors that a changed private interface causes to `UnsupportedError`."""
    try:
        yield
    except UnsupportedError:
        raise
    except (AttributeError, ImportError, LookupError, TypeError, ValueError) as error:
        raise UnsupportedError(f"a private scikit-learn interface has changed ({error})") from error


def check_parameters(estimator: Estimator, supported: Collection[str]) -> None:
    """Raise `UnsupportedError` if a parameter outside `supported` differs from its default."""
    estimator_type: Any = type(estimator)
    for name, default in _get_defaults(estimator_type).items():
        value = getattr(estimator, name)
        is_default = isinstance(value, str | int | float | tuple | None) and value == default
        if name not in supported and not is_default:
            raise UnsupportedError(
                f"{estimator_type.__name__}'s {name}={value!r:.40} is not compiled"
            )


@functools.cache
def _get_defaults(estimator_type: type) -> dict[str, Any]:
    parameters = inspect.signature(estimator_type).parameters
    return {name: parameter.default for name, parameter in parameters.items()}


def check_no_callbacks(estimator: Estimator) -> None:
    """Reject an estimator with callbacks, which `clone` preserves but `get_params` omits."""
    if getattr(estimator, "_skl_callbacks", None):
        raise UnsupportedError(f"{type(estimator).__name__} has callbacks")


def check_attributes(compiled: Estimator, reference: Estimator) -> None:
    """Raise `UnsupportedError` if `compiled` lacks an attribute of the `reference` fit."""
    missing = sorted(vars(reference).keys() - vars(compiled).keys())
    if missing:
        raise UnsupportedError(f"a compiled {type(reference).__name__} would lack {missing[0]}")


def extend_constraints(estimator_type: type, **extra_constraints: list[Any]) -> dict[str, Any]:
    """Return the `_parameter_constraints` of `estimator_type`, updated with `extra_constraints`."""
    return {**getattr(estimator_type, "_parameter_constraints", {}), **extra_constraints}


def validate_parameters(estimator: Estimator) -> None:
    if hasattr(estimator, "_validate_params"):
        estimator._validate_params()


def get_score_function(scorer: Any) -> Any:
    """Return the function that `scorer` wraps, or any other callable itself."""
    return getattr(scorer, "_score_func", scorer)


def get_scorer_options(scorer: Any) -> dict[str, Any] | None:
    """Return the keyword arguments that `make_scorer` got, or None for any other callable."""
    return getattr(scorer, "_kwargs", None)


def get_response_method(scorer: Any) -> str:
    """Return a key that is equal for scorers which read the same predictions."""
    return str(getattr(scorer, "_response_method", id(scorer)))


def compute_bootstrap_size(forest: Estimator, n: int, weights: Array | None) -> int:
    """Return the number of draws for each tree of a forest."""
    return int(_get_n_samples_bootstrap(n, forest.max_samples, weights))


@functools.cache
def has_known_leaf_order() -> bool:
    """Return whether leaves with equal gain are split in the order of GCC's heap.

    scikit-learn leaves that order to the C++ library that it was built with.
    """
    bits = np.arange(16)[:, None] >> np.arange(4) & 1
    model = DecisionTreeClassifier(max_leaf_nodes=16).fit(bits.repeat(2, 0), np.arange(32) // 2)
    split_order = np.argsort(model.tree_.children_left)[16:].tolist()
    return bool(split_order == [0, 1, 2, 3, 5, 6, 8, 10, 11, 12, 4, 9, 22, 7, 21])


@functools.lru_cache(8)
def _fit_stump(n_features: int) -> Estimator:
    """Return a fitted tree of one split, as a template for the private node layout."""
    return DecisionTreeRegressor().fit(np.tile([[0.0], [1.0]], n_features), [0.0, 1.0])


def _mark_fitted(model: Estimator, n_features: int) -> None:
    """Set the attributes of a tree or forest fitted on `n_features` columns and one output."""
    for name, value in vars(_fit_stump(n_features)).items():
        if value is None and (name.startswith("_") or name.endswith("_")):
            setattr(model, name, None)
    model.n_features_in_, model.n_outputs_ = n_features, 1


def fill_tree(
    model: Estimator, links: Array, node_statistics: Array, values: Array, n_features: int
) -> None:
    """Set the fitted state of the unfitted tree `model` from a compiled tree's nodes.

    `links`, `node_statistics` and `values` have one entry per node. A split's left child is the
    next entry, and `node_statistics` holds each node's id in scikit-learn's order.
    """
    tree_type, arguments, state = _fit_stump(n_features).tree_.__reduce__()
    is_split = links["right"] > 0
    right_children = links["right"].astype(np.intp)
    splits = np.flatnonzero(is_split)
    node_ids = node_statistics["node_id"]

    nodes = state["nodes"][np.where(is_split, 0, 1)]  # Each starts as the stump's root or leaf.
    nodes["left_child"][splits] = node_ids[splits + 1]
    nodes["right_child"][splits] = node_ids[right_children[splits]]
    nodes["feature"][splits] = node_statistics["slot"][splits]
    nodes["threshold"][splits] = node_statistics["threshold"][splits]
    nodes["impurity"] = node_statistics["impurity"]
    nodes["n_node_samples"] = node_statistics["sample_count"]
    nodes["weighted_n_node_samples"] = node_statistics["weight"]
    nodes["missing_go_to_left"][splits] = links["missing_go_to_right"][splits] == 0
    order = np.argsort(node_ids, kind="stable")
    nodes, values = nodes[order], values[order]

    depth = 0
    level_splits = splits[:1]
    while len(level_splits):
        depth += 1
        children = np.concatenate([level_splits + 1, right_children[level_splits]])
        level_splits = children[is_split[children]]

    model.tree_ = tree_type(n_features, np.array([values.shape[1]], np.intp), 1, *arguments[3:])
    fitted_state = {
        "max_depth": depth,
        "node_count": len(nodes),
        "nodes": nodes,
        "values": np.ascontiguousarray(values[:, None]),
    }
    model.tree_.__setstate__(state | fitted_state)
    _mark_fitted(model, n_features)
    if is_classifier(model):
        model.n_classes_ = np.intp(values.shape[1])


def fill_forest(forest: Estimator, n_samples: int, n_features: int, weights: Array | None) -> None:
    """Mark `forest` as fitted, and set the private attributes that `estimators_samples_` reads."""
    _mark_fitted(forest, n_features)
    forest._n_samples = n_samples
    forest._sample_weight = weights
    forest._n_samples_bootstrap = (
        compute_bootstrap_size(forest, n_samples, weights) if forest.bootstrap else None
    )


def update_missing_indicator(indicator: Estimator, features: Array, n_features: int) -> None:
    """Make a fitted MissingIndicator indicate `features` among `n_features` input columns."""
    indicator.features_ = features
    indicator.n_features_in_ = indicator._n_features = n_features


def update_one_hot_encoder(encoder: Estimator, dropped_indices: list[int | None]) -> None:
    """Update a OneHotEncoder's private state from its `categories_` and `dropped_indices`."""
    encoder._n_features_outs = [
        len(categories) - (dropped_index is not None)
        for categories, dropped_index in zip(encoder.categories_, dropped_indices, strict=True)
    ]
    if encoder.drop_idx_ is not None:
        encoder.drop_idx_ = encoder._drop_idx_after_grouping = np.array(dropped_indices, object)


def update_ordinal_encoder(encoder: Estimator) -> None:
    """Update an OrdinalEncoder's private state from its `categories_`, in which NaN is last."""
    encoder._missing_indices = {
        j: len(categories) - 1
        for j, categories in enumerate(encoder.categories_)
        if categories[-1] != categories[-1]
    }


def get_input_indices(transformer: Estimator, name: str) -> list[int]:
    """Return the indices of the input columns of branch `name` in a fitted ColumnTransformer."""
    return list(map(int, transformer._transformer_to_input_indices[name]))
