"""Grown trees and forests as model batches."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from fastboot._types import Array, Estimator
from fastboot.arrays.ragged import Ragged
from fastboot.learners import sklearn_internals as internals
from fastboot.learners.fallback import get_unique_names
from fastboot.learners.protocol import ModelBatch, PredictionInputs, Response
from fastboot.learners.template import EstimatorTemplate
from fastboot.learners.trees.builder import resolve_max_features
from fastboot.learners.trees.nodes import TreeArrays
from fastboot.learners.trees.prediction import (
    add_tree_predictions,
    compute_forest_importances,
    compute_tree_importances,
    predict_per_tree,
)


class TreeMetadata(NamedTuple):
    """What is needed, besides the nodes, to convert trees to scikit-learn estimators."""

    template: EstimatorTemplate
    classes: Any
    #: Whether `classes_` includes classes of zero weight, as it does after a fit with weights.
    has_all_classes: bool
    feature_names: Array | None
    #: The number of features in X, and the number that each tree receives.
    feature_count: int
    slot_count: int


@dataclass
class TreeBatch(ModelBatch):
    """One decision tree for each of some consecutive resamples."""

    tile_indices: range
    trees: TreeArrays
    seeds: Array
    metadata: TreeMetadata
    columns: Array | None
    nanoseconds_per_row = 20.0

    def prepare_inputs(self, inputs: PredictionInputs) -> tuple[Array, bool]:
        """Return X as a float32 matrix, and whether it has missing values."""
        X = inputs.to_matrix(np.float32, allow_missing=True)
        return X, inputs.get_cached("has_missing", lambda: bool(np.isnan(X).any()))

    def predict(
        self, inputs: PredictionInputs, rows: Ragged, prediction_kinds: Collection[str] = ()
    ) -> Response:
        X, has_missing = self.prepare_inputs(inputs)
        values = predict_per_tree(self.trees, X, has_missing, rows.values, rows.offsets)
        return self._to_response(values)

    def _to_response(self, values: Array) -> Response:
        if self.metadata.classes is None:
            return Response(values[:, 0])
        return Response(values.argmax(axis=1), values, values)

    def add_predictions(self, inputs: PredictionInputs, rows: range, out: Array) -> None:
        row_indices = np.arange(rows.start, rows.stop, dtype=np.int32)
        add_tree_predictions(self.trees, *self.prepare_inputs(inputs), row_indices, out)

    def get_attribute(self, name: str) -> Array | None:
        if name != "feature_importances_":
            return None
        return compute_tree_importances(self.trees, self.metadata.feature_count)

    def get_estimator(self, k: int) -> Estimator:
        root_value = self.trees.values[self.trees.offsets[k]]
        present_classes = (root_value > 0) | self.metadata.has_all_classes
        model = self._make_labeled_estimator(k, present_classes)
        return self._fill_nodes(model, k, present_classes)

    def _make_labeled_estimator(self, k: int, present_classes: Array) -> Estimator:
        """Return estimator `k` with only `classes_` and `feature_names_in_` set."""
        model = self.metadata.template(self.seeds[k])
        if self.metadata.classes is not None:
            model.classes_ = self.metadata.classes[present_classes]
        if (names := self.metadata.feature_names) is not None:
            if self.columns is not None:
                names = np.array(get_unique_names(names.tolist(), self.columns[k]), object)
            model.feature_names_in_ = names
        return model

    def _fill_nodes(self, model: Estimator, tree_index: int, present_classes: Array) -> Estimator:
        """Give the unfitted tree `model` the nodes of tree `tree_index`, and return it."""
        trees, slot_count = self.trees, self.metadata.slot_count
        nodes = slice(trees.offsets[tree_index], trees.offsets[tree_index + 1])
        values = trees.values[nodes]
        if self.metadata.classes is not None:
            values = values[:, present_classes]
        internals.fill_tree(model, trees.links[nodes], trees.statistics[nodes], values, slot_count)
        model.max_features_ = resolve_max_features(model.max_features, slot_count)
        return model


@dataclass
class ForestModel(TreeBatch):
    """The forest of one resample, as a batch of length 1."""

    tree_seeds: Array
    #: The class index or value of each training sample, and its weight if the fit is weighted.
    target: Array
    weights: Array | None

    def predict(
        self, inputs: PredictionInputs, rows: Ragged, prediction_kinds: Collection[str] = ()
    ) -> Response:
        sums = np.zeros((len(rows.values), self.trees.values.shape[1]))
        add_tree_predictions(self.trees, *self.prepare_inputs(inputs), rows.values, sums)
        return self._to_response(sums / len(self.tree_seeds))

    def get_attribute(self, name: str) -> Array | None:
        if name != "feature_importances_":
            return None
        return compute_forest_importances(self.trees, self.metadata.feature_count)[None]

    def get_estimator(self, k: int) -> Estimator:
        present_classes = np.unique(self.target)
        forest = self._make_labeled_estimator(0, present_classes)
        forest.estimator_ = clone(forest.estimator)
        forest.estimators_ = []
        tree_parameters = {name: getattr(forest, name) for name in forest.estimator_params}
        for tree_index, seed in enumerate(self.tree_seeds.tolist()):
            tree = type(forest.estimator)(**tree_parameters | {"random_state": seed})
            if self.metadata.classes is not None:
                forest.n_classes_ = len(present_classes)
                tree.classes_ = np.arange(float(len(present_classes)))
            forest.estimators_.append(self._fill_nodes(tree, tree_index, present_classes))
        internals.fill_forest(forest, len(self.target), self.metadata.slot_count, self.weights)
        return forest
