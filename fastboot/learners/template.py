"""Seeded clones of an estimator."""

import functools
from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import Any

from sklearn.base import clone
from sklearn.model_selection import KFold, check_cv
from sklearn.preprocessing import TargetEncoder

from fastboot._types import Data, Estimator
from fastboot.learners.nesting import NestedObject, iter_nested_objects

_SEED_STRIDE = 0x3C6EF35F  # Odd and large, so that nested objects get unrelated seeds.


class EstimatorTemplate:
    """Makes clones in which each `random_state=None`, at any depth, is derived from one seed.

    With `overrides_seeds`, an estimator's `random_state` is replaced even if it is set.
    """

    def __init__(self, estimator: Estimator, overrides_seeds: bool = False) -> None:
        self.estimator = clone(estimator)
        self.nested_objects = list(iter_nested_objects(self.estimator))
        # An object that the clone shares with the original is the user's, and must not be modified.
        shared_ids = {id(nested.value) for nested in iter_nested_objects(estimator)}
        self._seeded_paths = [
            nested.path
            for nested in self.nested_objects
            if id(nested.value) not in shared_ids and _should_seed(nested, overrides_seeds)
        ]

    def __call__(self, seed: int) -> Estimator:
        model = clone(self.estimator)
        for k, path in enumerate(self._seeded_paths):
            child = functools.reduce(_get_child, path, model)
            child_seed = (int(seed) + k * _SEED_STRIDE) % 2**31
            if _is_unseeded_target_encoder(child):
                child.cv = _ShuffledFolds(child.cv, child.target_type != "continuous", child_seed)
            else:
                child.random_state = child_seed
        return model


def is_unseeded(splitter: Any) -> bool:
    """Return whether `splitter` yields different splits on each call."""
    return getattr(splitter, "random_state", 0) is None and getattr(splitter, "shuffle", True)


def _should_seed(nested: NestedObject, overrides_seeds: bool) -> bool:
    if not nested.params or isinstance(nested.value, TargetEncoder):
        return is_unseeded(nested.value) or _is_unseeded_target_encoder(nested.value)
    return "random_state" in nested.params and (
        overrides_seeds or nested.params["random_state"] is None
    )


def _get_child(parent: Any, key: Any) -> Any:
    return parent[key] if isinstance(parent, Mapping | list | tuple) else getattr(parent, key)


def _is_unseeded_target_encoder(value: Any) -> bool:
    """Return whether `value` is a TargetEncoder whose shuffled folds can be seeded only in `cv`."""
    return (
        isinstance(value, TargetEncoder)
        and isinstance(value.cv, Integral)
        and isinstance(getattr(value, "random_state", "removed"), str)
        and bool(getattr(value, "shuffle", True))
    )


class _ShuffledFolds(KFold):
    """A seeded equivalent of the splitter that a TargetEncoder builds from an integer `cv`."""

    def __init__(self, n_splits: int, stratify: bool, random_state: int) -> None:
        super().__init__(n_splits, shuffle=True, random_state=random_state)
        self.stratify = stratify

    def split(self, X: Data, y: Data = None, groups: Data = None) -> Iterator[Any]:
        shuffle_options = {"shuffle": True, "random_state": self.random_state}
        return check_cv(self.n_splits, y, classifier=self.stratify, **shuffle_options).split(X, y)
