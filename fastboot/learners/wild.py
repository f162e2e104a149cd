"""The wild bootstrap for any regressor: refits on fitted values plus reweighted residuals.

See Wu (1986).
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastboot._types import Array
from fastboot.arrays.ragged import Ragged
from fastboot.execution.fit_log import FitLog
from fastboot.execution.threads import check_interrupt
from fastboot.learners.fallback import FallbackLearner, FittedModel
from fastboot.learners.problem import FULL_SAMPLE_IDS, FitProblem
from fastboot.learners.protocol import ModelBatch
from fastboot.resampling.tile import Tile
from fastboot.resampling.units import Units

_FOLD_COUNT = 20


class WildLearner(FallbackLearner):
    """Uses cross-validated residuals, since a flexible model's in-sample ones are too small."""

    def __init__(self, problem: FitProblem, full_fit: FittedModel, units: Units) -> None:
        if problem.labels is not None or problem.target is None or problem.target.ndim > 1:
            raise ValueError("scheme=Wild() needs a regressor and a one-dimensional numeric y.")
        super().__init__(problem)
        all_rows = np.arange(problem.n, dtype=np.int32)
        self._fitted_values = self._predict_rows(full_fit, all_rows)
        self._residuals = np.array(problem.target, float)
        unit_ranks = np.random.default_rng(problem.key).permutation(units.unit_count)
        row_folds = unit_ranks[units.get_row_units(all_rows)] % _FOLD_COUNT
        seed = problem.derive_seeds(FULL_SAMPLE_IDS)[0]
        for fold in np.unique(row_folds):
            is_held_out = row_folds == fold
            model = self.fit_rows(all_rows[~is_held_out], seed)
            self._residuals[is_held_out] -= self._predict_rows(model, all_rows[is_held_out])

    def _predict_rows(self, model: FittedModel, rows: Array) -> Array:
        return np.ravel(model.predict(self.inputs, Ragged.from_arrays([rows])).y_pred)

    def fit_tile(
        self, tile: Tile, log: FitLog, tile_indices: range | None = None
    ) -> Iterator[ModelBatch]:
        """Fit every resample of `tile`, whose `row_counts` hold the residuals' multipliers."""
        all_rows = np.arange(self.problem.n)
        for k, seed in enumerate(self.problem.derive_seeds(tile.resample_ids)):
            check_interrupt()
            y = self._fitted_values + tile.row_counts[k] * self._residuals
            try:
                learner = FallbackLearner(replace(self.problem, y=y))
                model = learner.fit_rows(all_rows, seed, None, k)
            except Exception as error:
                log.record_failure(error)
            else:
                yield model
