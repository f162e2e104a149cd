"""The base class of the compiled learners: preprocessing, row weights and the fallback."""

from collections.abc import Callable, Iterator

import numpy as np

from fastboot._types import Array, Estimator
from fastboot.execution.fit_log import FitLog
from fastboot.learners.fallback import FallbackLearner, FittedModel
from fastboot.learners.nesting import get_final_step
from fastboot.learners.preprocessing.preprocessor import CompiledPreprocessor
from fastboot.learners.preprocessing.refits import PreprocessingRefits
from fastboot.learners.protocol import Learner, ModelBatch
from fastboot.resampling.tile import Tile


class CompiledLearner(Learner):
    """Fits an estimator, or the final step of a Pipeline whose other steps are compiled.

    The constructor raises `UnsupportedError` unless the compiled fit on all rows equals the
    estimator's. `fallback` fits each resample for which a subclass yields no model.
    """

    def __init__(
        self,
        fallback: FallbackLearner,
        get_full_fit: Callable[[], FittedModel],
        preprocessing: CompiledPreprocessor | None,
    ) -> None:
        self.fallback = fallback
        self.problem = fallback.problem
        self.inputs = fallback.inputs
        self.preprocessing = preprocessing
        #: The problem of the final step, whose X is the output of the preprocessing.
        self.final_problem = self.problem if preprocessing is None else preprocessing.final_problem
        #: The unfitted final step.
        self.model = self.final_problem.estimator
        self._get_full_fit = get_full_fit
        self.prepare_problem()
        del self._get_full_fit  # Otherwise it would be pickled and sent to every worker.

    def get_reference_fit(self) -> Estimator:
        """Return the final step as fitted by scikit-learn on all rows, during construction only."""
        return get_final_step(self._get_full_fit().model)

    def prepare_problem(self) -> None:
        """Check that the problem is supported, and precompute what all resamples share."""
        raise NotImplementedError

    def try_fit_tile(self, tile: Tile, refits: PreprocessingRefits | None) -> Iterator[ModelBatch]:
        """Yield, in tile order, the fits that are verified to equal the estimator's."""
        raise NotImplementedError

    def fit_tile(self, tile: Tile, log: FitLog) -> Iterator[ModelBatch]:
        refits = None
        if self.preprocessing is not None:
            refits = self.preprocessing.refit_steps(tile.row_counts)
        next_index = 0
        for batch in self.try_fit_tile(tile, refits):
            if skipped_indices := range(next_index, batch.tile_indices.start):
                yield from self.fallback.fit_tile(tile, log, skipped_indices)
            yield batch
            next_index = batch.tile_indices.stop
        if skipped_indices := range(next_index, len(tile.resample_ids)):
            yield from self.fallback.fit_tile(tile, log, skipped_indices)

    @property
    def is_weighted(self) -> bool:
        """Whether the fit has sample weights or class weights."""
        has_class_weight = getattr(self.model, "class_weight", None) is not None
        return self.final_problem.weights is not None or has_class_weight

    def compute_row_weights(self, counts: Array) -> Array:
        """Return sample weight times class weight, with the shape (resamples, rows) of `counts`."""
        problem = self.final_problem
        class_weight = getattr(self.model, "class_weight", None)
        weights = np.broadcast_to(1.0 if problem.weights is None else problem.weights, counts.shape)
        if class_weight is None or problem.labels is None:
            return weights
        classes, codes = problem.labels
        if isinstance(class_weight, dict):
            return weights * np.array([class_weight.get(label, 1.0) for label in classes])[codes]
        class_totals = np.array([np.bincount(codes, row, len(classes)) for row in counts * weights])
        balanced_weights = class_totals.sum(axis=1, keepdims=True) / (len(classes) * class_totals)
        return weights * balanced_weights[:, codes]
