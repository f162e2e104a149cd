"""scikit-learn's decision trees and extra trees, fitted by the compiled kernels."""

import math
from collections.abc import Iterator
from numbers import Integral

import numpy as np

from fastboot._types import Array, Estimator
from fastboot.execution.scheduler import BatchConfig
from fastboot.inputs.containers import take_rows
from fastboot.learners import sklearn_internals as internals
from fastboot.learners.compiled import CompiledLearner
from fastboot.learners.fallback import select_features
from fastboot.learners.preprocessing.models import PipelineBatch
from fastboot.learners.preprocessing.refits import PreprocessingRefits
from fastboot.learners.problem import FULL_SAMPLE_IDS
from fastboot.learners.protocol import ModelBatch, PredictionInputs, UnsupportedError, find_runs
from fastboot.learners.routing import supports_sample_weight
from fastboot.learners.trees.agreement import check_same_tree
from fastboot.learners.trees.builder import (
    GROWTH_PARAMETERS,
    grow_trees,
    make_tree_inputs,
    resolve_max_features,
)
from fastboot.learners.trees.features import SortedFeatures, sort_features
from fastboot.learners.trees.models import TreeBatch, TreeMetadata
from fastboot.learners.trees.nodes import TreeArrays, TreeInputs
from fastboot.resampling.tile import Tile

#: A bagged tree is compared with scikit-learn's on a subset large enough for this leaf count.
_REFERENCE_LEAF_COUNT = 32
#: Up to this total, the squares of integer weights are exact in floating point.
_MAX_TOTAL_WEIGHT = 2**24
_NONINTEGER_WEIGHT_REASON = (
    "class_weight and sample_weight must be small integers for a compiled classification tree, "
    "since otherwise rounding breaks ties between splits differently from scikit-learn"
)


class TreeLearner(CompiledLearner):
    """Fits a decision tree on each resample."""

    _SUPPORTED_PARAMETERS = GROWTH_PARAMETERS | {"random_state", "class_weight", "splitter"}

    def prepare_problem(self) -> None:
        problem, preprocessing = self.final_problem, self.preprocessing
        self._check_options()
        inputs = self.inputs
        if preprocessing is not None:
            preprocessing.require_exact()
            inputs = PredictionInputs(
                preprocessing.full_sample_refit.transform(0, preprocessing.matrix)
            )
        X = inputs.to_matrix(np.float32, allow_missing=True)
        row_count, feature_count = X.shape
        if problem.labels:
            classes, self._target = problem.labels
            self._value_count = len(classes)
        else:
            self._target = np.array(problem.target, np.float64)
            self._value_count = 1
        self._features = sort_features(X, self._value_count)
        slot_count = feature_count if problem.columns is None else problem.columns.shape[1]
        self._metadata = TreeMetadata(
            template=problem.template,
            classes=problem.classes,
            has_all_classes=problem.counts_are_weights or self.is_weighted,
            feature_names=problem.feature_names,
            feature_count=feature_count,
            slot_count=slot_count,
        )

        depth = min(self.model.max_depth or 99, math.log2(row_count) + 1)
        max_features = resolve_max_features(self.model.max_features, slot_count)
        self._nanoseconds_per_tree = row_count * min(slot_count, 4 * max_features) * depth + 2000
        # One kernel call takes a few milliseconds, and its memory is bounded.
        time_limit = 4e6 / self._nanoseconds_per_tree
        memory_limit = 2**20 / (row_count * self._value_count)
        self._trees_per_call = max(1, int(min(time_limit, memory_limit)))

        if problem.is_bagged:
            counts, reference = self._fit_reference_on_subset()
        else:
            counts, reference = np.ones(row_count), self.get_reference_fit()
        self._weight_factors = self._compute_weight_factors()
        with internals.handle_private_api_errors():
            self._check_agreement(counts, reference)

    def _check_options(self) -> None:
        """Raise UnsupportedError for options that the kernels do not implement."""
        problem, model = self.final_problem, self.model
        internals.check_parameters(model, self._SUPPORTED_PARAMETERS)
        if model.criterion not in ("gini", "entropy", "log_loss", "squared_error"):
            raise UnsupportedError(f"criterion={model.criterion!r} is not compiled")
        if not (problem.is_bagged or isinstance(model.random_state, Integral | None)):
            raise UnsupportedError(
                f"random_state must be None or an int; got {type(model.random_state).__name__}"
            )
        if model.max_leaf_nodes is not None and not internals.has_known_leaf_order():
            raise UnsupportedError("max_leaf_nodes is not compiled for this build of scikit-learn")
        is_routed = problem.config["enable_metadata_routing"]
        if (
            problem.counts_are_weights
            and is_routed
            and not supports_sample_weight(model, is_routed)
        ):
            raise UnsupportedError("the tree does not request sample_weight")

    def _compute_weight_factors(self) -> Array | None:
        """Return the factor from each row's count to its weight, or None for an unweighted fit."""
        problem = self.final_problem
        if not self.is_weighted:
            return None
        if isinstance(getattr(self.model, "class_weight", None), str):
            raise UnsupportedError(_NONINTEGER_WEIGHT_REASON)
        factors = self.compute_row_weights(np.ones((1, problem.n)))[0]
        if problem.labels is None:
            return factors
        max_total_weight = factors.max() * max(problem.max_row_count, problem.n)
        if (factors % 1).any() or max_total_weight > _MAX_TOTAL_WEIGHT:
            raise UnsupportedError(_NONINTEGER_WEIGHT_REASON)
        return factors.astype(np.int32)

    def _fit_reference_on_subset(self) -> tuple[Array, Estimator]:
        """Return row counts that select a small subset, and scikit-learn's fit on that subset.

        Its fit on all rows would take longer than the whole compiled ensemble.
        """
        problem, min_samples_leaf = self.final_problem, self.model.min_samples_leaf
        leaf_size = max(int(min_samples_leaf), 1) if isinstance(min_samples_leaf, Integral) else 1
        rows = np.arange(problem.n) if problem.weights is None else np.flatnonzero(problem.weights)
        subset_size = min(_REFERENCE_LEAF_COUNT * leaf_size, len(rows))
        rows = rows[np.linspace(0, len(rows) - 1, subset_size).astype(np.intp)]
        if problem.labels:
            row_of_class = np.empty(self._value_count, np.intp)
            row_of_class[problem.labels[1]] = np.arange(problem.n)
            rows = np.union1d(rows, row_of_class)
        counts = np.zeros(problem.n, np.intp)
        counts[rows] = 1 + np.arange(len(rows)) % 3
        weights: Array | None = None
        if problem.counts_are_weights:
            weights = counts[rows]
        else:
            rows = rows.repeat(counts[rows])
        if problem.weights is not None:
            weights = problem.weights[rows] * (1 if weights is None else weights)
        columns = None if problem.columns is None else problem.columns[-1]
        X = select_features(problem.X, rows, columns)
        model = problem.template(self._derive_seeds(FULL_SAMPLE_IDS)[0])
        return counts, model.fit(X, take_rows(problem.y, rows), sample_weight=weights)

    def _check_agreement(self, counts: Array, reference: Estimator) -> None:
        """Raise UnsupportedError unless the compiled fit on `counts` equals `reference`."""
        sample_count = (
            np.count_nonzero(counts) if self.final_problem.counts_are_weights else counts.sum()
        )
        columns = self._get_columns(FULL_SAMPLE_IDS)
        batch = self._fit_trees(
            self._features, counts[None], columns, FULL_SAMPLE_IDS, range(1), int(sample_count)
        )
        check_same_tree(batch.get_estimator(0), reference)

    def make_batch_config(self, resample_count: int) -> BatchConfig:
        has_preprocessing = self.preprocessing is not None
        min_tile_count = 2 if self.final_problem.is_bagged else 8
        max_tile_size = max(self._trees_per_call, 8) if has_preprocessing else self._trees_per_call
        tile_size = min(max_tile_size, -(-resample_count // min_tile_count))
        return BatchConfig(tile_size, self._nanoseconds_per_tree, has_preprocessing)

    def try_fit_tile(self, tile: Tile, refits: PreprocessingRefits | None) -> Iterator[ModelBatch]:
        counts = tile.row_counts
        # A sample count of 0 marks a resample that scikit-learn must fit.
        sample_counts = counts.sum(axis=1, dtype=np.int64) * self._has_weight_in_all_classes(counts)
        if self.final_problem.counts_are_weights:
            sample_counts[sample_counts > 0] = self.final_problem.n
        if refits is None:
            yield from self._fit_without_preprocessing(tile, sample_counts)
            return
        for index, features, columns in self._iter_refitted_features(refits, sample_counts > 0):
            batch = self._fit_resample(features, columns, tile, index, int(sample_counts[index]))
            if batch is not None:
                batch.metadata = self._select_metadata(columns)
                yield PipelineBatch(batch.tile_indices, refits, batch)

    def _fit_without_preprocessing(self, tile: Tile, sample_counts: Array) -> Iterator[ModelBatch]:
        """Yield the fits of the resamples of `tile` whose `sample_counts` are positive."""
        # With a fractional limit, only resamples of equal size have the same TreeParameters.
        limits = self.model.min_samples_split, self.model.min_samples_leaf
        has_fractional_limit = any(isinstance(limit, float) for limit in limits)
        for tile_indices in find_runs(sample_counts if has_fractional_limit else sample_counts > 0):
            if sample_count := int(sample_counts[tile_indices.start]):
                selection = slice(tile_indices.start, tile_indices.stop)
                counts, resample_ids = tile.row_counts[selection], tile.resample_ids[selection]
                columns = self._get_columns(resample_ids)
                yield self._fit_trees(
                    self._features, counts, columns, resample_ids, tile_indices, sample_count
                )

    def _has_weight_in_all_classes(self, counts: Array) -> Array:
        """Return a mask over the resamples in `counts`. It is all True for an unweighted fit.

        The rows of a regression count as one class.
        """
        if not self.is_weighted:
            return np.ones(len(counts), bool)
        class_of_row = self._target if self.final_problem.labels else np.zeros(self.final_problem.n)
        weights = counts * self.compute_row_weights(np.ones((1, self.final_problem.n)))
        class_weights = weights @ np.equal.outer(class_of_row, range(self._value_count))
        return (class_weights > 0).all(axis=1)

    def _iter_refitted_features(
        self, refits: PreprocessingRefits, is_requested: Array
    ) -> Iterator[tuple[int, SortedFeatures, Array]]:
        """Yield each resample's tile index, its preprocessed features, and its retained columns.

        The features are updated in place: only those that differ from the previous resample's are
        sorted again.
        """
        assert self.preprocessing is not None
        matrix = self.preprocessing.matrix
        features = SortedFeatures(*(array.copy() for array in self._features))
        previous = self.preprocessing.full_sample_refit, 0
        for index in np.flatnonzero(is_requested & refits.is_supported).tolist():
            if len(changed_columns := refits.find_changed_columns(index, *previous)):
                X = refits.transform(index, matrix, columns=changed_columns, dtype=np.float32)
                updates = sort_features(X, self._value_count)
                for array, update in zip(features, updates, strict=True):
                    array[changed_columns] = update
            previous = refits, index
            yield index, features, np.flatnonzero(refits.maps.retained_mask[index]).astype(np.int32)

    def _select_metadata(self, columns: Array) -> TreeMetadata:
        """Return the metadata of a tree that receives only `columns`."""
        names = take_rows(self._metadata.feature_names, columns)
        return self._metadata._replace(feature_names=names, slot_count=len(columns))

    def _fit_resample(
        self, features: SortedFeatures, columns: Array, tile: Tile, index: int, sample_count: int
    ) -> TreeBatch | None:
        """Return the fit of resample `index` of `tile`, or None if scikit-learn must fit it."""
        counts = tile.row_counts[index : index + 1]
        resample_ids = tile.resample_ids[index : index + 1]
        return self._fit_trees(
            features, counts, columns[None], resample_ids, range(index, index + 1), sample_count
        )

    def _derive_seeds(self, resample_ids: range) -> Array:
        """Return the `random_state` of the estimator of each resample."""
        fixed_seed = None if self.final_problem.is_bagged else self.model.random_state
        if fixed_seed is None:
            return self.final_problem.derive_seeds(resample_ids)
        return np.full(len(resample_ids), fixed_seed)

    def _get_columns(self, resample_ids: range) -> Array:
        """Return the feature in each slot, with shape (resamples, slots)."""
        if self.final_problem.columns is None:
            all_columns = np.arange(self._metadata.slot_count, dtype=np.int32)
            return np.tile(all_columns, (len(resample_ids), 1))
        return self.final_problem.columns[resample_ids]

    def _fit_trees(
        self,
        features: SortedFeatures,
        counts: Array,
        columns: Array,
        resample_ids: range,
        tile_indices: range,
        sample_count: int,
    ) -> TreeBatch:
        """Fit one tree for each row of `counts`, which has shape (resamples, rows)."""
        seeds = self._derive_seeds(resample_ids)
        multiplicity = counts > 0 if self.final_problem.counts_are_weights else counts
        inputs = make_tree_inputs(counts, multiplicity, columns, seeds)
        trees = self._grow_weighted_trees(features, inputs, sample_count)
        selected_columns = None if self.final_problem.columns is None else columns
        return TreeBatch(tile_indices, trees, seeds, self._metadata, selected_columns)

    def _grow_weighted_trees(
        self, features: SortedFeatures, inputs: TreeInputs, sample_count: int
    ) -> TreeArrays:
        """Apply any sample weights and class weights to `inputs`, and grow the trees."""
        if self._weight_factors is not None:
            inputs = inputs._replace(weights=inputs.weights * self._weight_factors)
        return grow_trees(
            self.model, features, inputs, self._target, self._value_count, sample_count
        )
