"""Pipelines whose preprocessing is compiled and whose final step is fitted by scikit-learn."""

from collections.abc import Iterator

import numpy as np

from fastboot.execution.scheduler import BatchConfig
from fastboot.execution.threads import check_interrupt
from fastboot.inputs.containers import take_param_rows, take_rows
from fastboot.learners.compiled import CompiledLearner
from fastboot.learners.fallback import FittedModel, is_pairwise
from fastboot.learners.preprocessing.models import PipelineBatch
from fastboot.learners.preprocessing.refits import PreprocessingRefits
from fastboot.learners.protocol import ModelBatch, UnsupportedError
from fastboot.learners.routing import has_group_splitter
from fastboot.resampling.tile import Tile


class PreprocessingOnlyLearner(CompiledLearner):
    """Calls the final step's `fit` on transformed rows, in the container that a Pipeline uses."""

    def prepare_problem(self) -> None:
        assert self.preprocessing is not None
        self.preprocessing.require_exact()
        if is_pairwise(self.model) or has_group_splitter(self.model):
            raise UnsupportedError(
                "the final step takes a precomputed kernel or has a group splitter"
            )

    def make_batch_config(self, resample_count: int) -> BatchConfig:
        return self.fallback.make_batch_config(resample_count)

    def try_fit_tile(self, tile: Tile, refits: PreprocessingRefits | None) -> Iterator[ModelBatch]:
        assert self.preprocessing is not None
        assert refits is not None
        problem = self.final_problem
        seeds = problem.derive_seeds(tile.resample_ids)
        for k in np.flatnonzero(refits.is_supported).tolist():
            check_interrupt()
            rows = problem.get_training_rows(tile.rows[k])
            model = problem.template(seeds[k])
            X = refits.transform_to_container(k, self.preprocessing.matrix, rows)
            arguments = take_param_rows(self.preprocessing.final_fit_arguments, problem.n, rows)
            try:
                model.fit(X, take_rows(problem.y, rows), **arguments)
            except Exception:  # The fallback then fits the whole Pipeline and reports the error.
                continue
            tile_indices = range(k, k + 1)
            final_step = FittedModel(model, problem.classes, None, tile_indices)
            yield PipelineBatch(tile_indices, refits, final_step)
