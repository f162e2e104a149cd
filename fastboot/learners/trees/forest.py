"""scikit-learn's random forests and extremely randomized trees, fitted by the compiled kernels."""

from collections.abc import Iterator

import numpy as np

from fastboot._types import Array, Estimator
from fastboot.execution.scheduler import BatchConfig
from fastboot.execution.threads import check_interrupt, split_range
from fastboot.learners import sklearn_internals as internals
from fastboot.learners.problem import FULL_SAMPLE_IDS
from fastboot.learners.protocol import ModelBatch, UnsupportedError
from fastboot.learners.trees.agreement import check_same_tree
from fastboot.learners.trees.builder import GROWTH_PARAMETERS, make_tree_inputs
from fastboot.learners.trees.features import SortedFeatures
from fastboot.learners.trees.learner import TreeLearner
from fastboot.learners.trees.mersenne_twister import (
    allocate_twister_state,
    build_sampling_table,
    draw_seeds,
    draw_tree_samples,
)
from fastboot.learners.trees.models import ForestModel, TreeBatch
from fastboot.learners.trees.nodes import TreeArrays, TreeInputs
from fastboot.resampling.tile import Tile


class ForestLearner(TreeLearner):
    """Fits a forest on each resample. Its trees sample from that resample's ordered rows."""

    _SUPPORTED_PARAMETERS = GROWTH_PARAMETERS | {
        "random_state", "class_weight", "n_estimators", "bootstrap", "max_samples", "n_jobs",
    }  # fmt: skip

    def _check_options(self) -> None:
        if self.final_problem.is_bagged:
            raise UnsupportedError("forests are not compiled as members of an ensemble")
        super()._check_options()

    @property
    def _has_weighted_sampling(self) -> bool:
        """Whether weights act as sampling probabilities, instead of being passed to the trees."""
        is_balanced_per_tree = getattr(self.model, "class_weight", None) == "balanced_subsample"
        return self.model.bootstrap and not is_balanced_per_tree

    def _compute_weight_factors(self) -> Array | None:
        return None if self._has_weighted_sampling else super()._compute_weight_factors()

    def _check_agreement(self, counts: Array, reference: Estimator) -> None:
        rows = np.arange(len(counts), dtype=np.int32)
        columns = self._get_columns(FULL_SAMPLE_IDS)[0]
        batch = self._fit_forest(self._features, columns, rows, FULL_SAMPLE_IDS, 0, max_trees=3)
        compiled = batch.get_estimator(0)
        internals.check_attributes(compiled, reference)
        for tree, reference_tree in zip(compiled.estimators_, reference.estimators_, strict=False):
            check_same_tree(tree, reference_tree)

    def make_batch_config(self, resample_count: int) -> BatchConfig:
        tree_count = self.model.n_estimators
        tile_size = max(1, min(4 * self._trees_per_call // tree_count, -(-resample_count // 8)))
        nanoseconds_per_forest = tree_count * self._nanoseconds_per_tree
        return BatchConfig(tile_size, nanoseconds_per_forest, self.preprocessing is not None)

    def _fit_without_preprocessing(self, tile: Tile, sample_counts: Array) -> Iterator[ModelBatch]:
        columns = self._get_columns(FULL_SAMPLE_IDS)[0]
        for index in np.flatnonzero(sample_counts).tolist():
            if (forest := self._fit_resample(self._features, columns, tile, index, 0)) is not None:
                yield forest

    def _fit_resample(
        self, features: SortedFeatures, columns: Array, tile: Tile, index: int, sample_count: int
    ) -> TreeBatch | None:
        resample_ids = tile.resample_ids[index : index + 1]
        try:
            return self._fit_forest(
                features, columns, tile.rows[index], resample_ids, index, self.model.n_estimators
            )
        except ValueError:  # For example, max_samples exceeds the size of the resample.
            return None

    def _fit_forest(
        self,
        features: SortedFeatures,
        columns: Array,
        rows: Array,
        resample_ids: range,
        tile_index: int,
        max_trees: int,
    ) -> ForestModel:
        """Grow the first `max_trees` trees of the forest of one resample, which has `rows`."""
        seeds = self._derive_seeds(resample_ids)
        tree_seeds = np.empty(min(max_trees, self.model.n_estimators), np.int64)
        draw_seeds(seeds, allocate_twister_state(), tree_seeds[None])
        weights = None
        if self.is_weighted:
            weights = self.compute_row_weights(
                np.bincount(rows, minlength=self.final_problem.n)[None]
            )[0, rows]
        sampling_table = build_sampling_table(weights if self._has_weighted_sampling else None)
        bag_size = (
            internals.compute_bootstrap_size(self.model, len(rows), weights)
            if self.model.bootstrap
            else 0
        )
        parts = []
        for chunk in split_range(len(tree_seeds), self._trees_per_call):
            check_interrupt()
            chunk_seeds = tree_seeds[chunk.start : chunk.stop]
            inputs = self._draw_tree_inputs(rows, sampling_table, bag_size, columns, chunk_seeds)
            parts.append(self._grow_weighted_trees(features, inputs, len(rows)))
        return ForestModel(
            tile_indices=range(tile_index, tile_index + 1),
            trees=TreeArrays.from_parts(parts),
            seeds=seeds,
            metadata=self._metadata,
            columns=None,
            tree_seeds=tree_seeds,
            target=self._target[rows],
            weights=weights,
        )

    def _draw_tree_inputs(
        self,
        rows: Array,
        sampling_table: tuple[Array, Array],
        bag_size: int,
        columns: Array,
        seeds: Array,
    ) -> TreeInputs:
        """Return one tree's inputs per seed: `bag_size` draws from `rows`, or all of `rows`."""
        shape = (len(seeds), self.final_problem.n)
        columns = np.tile(columns, (len(seeds), 1))
        if not self.model.bootstrap:
            counts = np.broadcast_to(np.bincount(rows, minlength=self.final_problem.n), shape)
            return make_tree_inputs(counts, counts, columns, seeds)
        weights, multiplicity = np.empty((2, *shape), np.int32)
        inputs = TreeInputs(weights, multiplicity, columns, np.empty(len(seeds), np.int64))
        state = allocate_twister_state()
        indices, draw_counts = np.empty(bag_size, np.int64), np.empty(len(rows), np.int32)
        draw_tree_samples(seeds, rows, sampling_table, state, indices, draw_counts, inputs)
        if self._weight_factors is not None and not (weights @ self._weight_factors).all():
            raise ValueError("The bootstrap sample of a tree has a total sample_weight of 0.")
        return inputs
