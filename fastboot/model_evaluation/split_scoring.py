"""The task that fits and scores a tile of splits, and the accumulator of its results."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastboot._types import Array
from fastboot.arrays.ragged import Ragged, compute_offsets
from fastboot.execution.fit_log import FitLog
from fastboot.execution.memory import allocate_array
from fastboot.execution.scheduler import BatchConfig
from fastboot.learners.fallback import FittedModel
from fastboot.learners.out_of_bag import OutOfBagMeans
from fastboot.learners.protocol import Learner, ModelBatch, Response
from fastboot.metrics.predictions import Predictions
from fastboot.model_evaluation.memorization import compute_squared_errors, get_targets
from fastboot.model_evaluation.scoring import ScoreSet
from fastboot.model_evaluation.splits import ListedSplits, ResampledSplits
from fastboot.resampling.tile import Tile


class TileScores(NamedTuple):
    """The result of `SplitScoringTask` for one tile of splits."""

    #: Shape (row sets, scores, splits). The row sets are the test rows and, with `optimism`, the
    #: training rows and all rows.
    scores: Array
    #: The concatenated test rows of the models that were fitted.
    test_rows: Array
    #: For each of `test_rows`, its losses and then its prediction. None if that is not numeric.
    row_values: Array | None
    log: FitLog
    #: With `optimism`, shape (2, fitted models): the mean squared test and training errors.
    squared_errors: Array | None = None


@dataclass
class SplitScoringTask:
    """Fits and scores a tile of splits. It holds all the state that a worker needs."""

    learner: Learner
    score_set: ScoreSet
    splits: ResampledSplits | ListedSplits
    #: Whether each model is also scored on its training rows and on all rows.
    optimism: bool
    can_predict: bool

    @property
    def is_ordinary_bootstrap(self) -> bool:
        """Whether each resample is n draws out of n with replacement, as the .632 rule assumes."""
        return (
            isinstance(self.splits, ResampledSplits)
            and self.splits.design.sampler.properties.is_ordinary
        )

    @cached_property
    def row_loss_indices(self) -> list[int]:
        """The indices of the metrics whose .632 estimate needs each row's out-of-bag loss."""
        if not self.is_ordinary_bootstrap:
            return []
        return [
            score_index
            for score_index, metric in self.score_set.metrics.items()
            if metric.loss and metric.loss.compute_no_information_rate
        ]

    @cached_property
    def squared_error_targets(self) -> Array | None:
        """The targets for the memorization test, or None if it is not needed or has none."""
        # A survival model may predict a risk, which is not on the scale of y.
        if not (self.optimism and self.can_predict) or "times" in self.score_set.prediction_kinds:
            return None
        return get_targets(self.learner.problem)

    def make_batch_config(self) -> BatchConfig:
        batch_config = self.learner.make_batch_config(len(self.splits))
        if self.score_set.scorers:  # The cost of Python scorers is unknown.
            return batch_config._replace(nanoseconds_per_resample=None)
        return batch_config

    def __call__(self, split_indices: range) -> TileScores:
        tile, test_rows = self.splits.make_tile(split_indices)
        row_sets = [test_rows, *self._make_optimism_row_sets(tile)]
        scores = np.full((len(row_sets), len(self.score_set.names), len(split_indices)), np.nan)
        responses = []
        fitted_mask = np.zeros(len(split_indices), bool)
        prediction_kinds = self.score_set.prediction_kinds
        with self.learner.problem.capture_fit_log() as log:
            for batch in self.learner.fit_tile(tile, log):
                batch_slice = slice(batch.tile_indices.start, batch.tile_indices.stop)
                try:
                    self._run_scorers(batch, row_sets, scores, log)
                    rows = row_sets[-1][batch_slice]  # The last row set contains all the others.
                    if self.can_predict and len(rows.values):
                        responses.append(batch.predict(self.learner.inputs, rows, prediction_kinds))
                    fitted_mask[batch_slice] = True
                except Exception as error:  # Such as a category that is absent from the resample.
                    scores[:, :, batch_slice] = np.nan
                    log.record_failure(error)
        if not responses:
            return TileScores(scores, test_rows.values[:0], None, log)

        response = Response.from_parts(responses)
        scored_rows, test_response, test_predictions = self._score_row_set(
            response, test_rows, fitted_mask, scores[0]
        )
        for rows, out in zip(row_sets[1:], scores[1:], strict=True):
            self._score_row_set(response, rows, fitted_mask, out)
        squared_errors = None
        if (targets := self.squared_error_targets) is not None:
            fitted_row_sets = [list(itertools.compress(rows, fitted_mask)) for rows in row_sets[:2]]
            weights = self.learner.problem.weights
            squared_errors = compute_squared_errors(response, targets, weights, fitted_row_sets)
        row_values = self._build_row_values(test_response, test_predictions)
        return TileScores(scores, scored_rows, row_values, log, squared_errors)

    def _make_optimism_row_sets(self, tile: Tile) -> list[Ragged]:
        """Return two row sets with `optimism`: each model's training rows, and all rows."""
        if not self.optimism:
            return []
        problem = self.learner.problem
        training_rows = tile.rows
        if problem.inner_split_name:
            training_rows = Ragged.from_arrays(list(map(problem.get_training_rows, training_rows)))
        all_rows = np.arange(problem.n, dtype=np.int32)
        return [training_rows, Ragged.from_arrays([all_rows] * len(training_rows))]

    def _run_scorers(
        self, batch: ModelBatch, row_sets: list[Ragged], scores: Array, log: FitLog
    ) -> None:
        if not self.score_set.scorers:
            return
        for k, tile_index in enumerate(batch.tile_indices):
            fitted = FittedModel(batch.get_estimator(k), None, batch.columns)
            for rows, out in zip(row_sets, scores, strict=True):
                self.score_set.run_scorers(fitted, rows[tile_index], out[:, tile_index], log)

    def _score_row_set(
        self, response: Response, row_set: Ragged, fitted_mask: Array, out: Array
    ) -> tuple[Array, Response, Predictions | None]:
        """Write the metrics on `row_set` to `out`, of shape (scores, splits).

        Return the concatenated rows of the models in `fitted_mask`, and the response and the
        predictions for those rows.
        """
        lengths = np.diff(row_set.offsets)
        rows = row_set.values if fitted_mask.all() else row_set.values[fitted_mask.repeat(lengths)]
        if self.optimism:  # `response` has all n rows for each fitted model.
            model_indices = np.arange(fitted_mask.sum()).repeat(lengths[fitted_mask])
            indices = rows + self.learner.problem.n * model_indices
            response = Response(*(None if array is None else array[indices] for array in response))
        if not self.score_set.metrics:
            return rows, response, None
        predictions = self.score_set.build_predictions(response, rows)
        self.score_set.compute_metrics(predictions, compute_offsets(lengths * fitted_mask), out)
        return rows, response, predictions

    def _build_row_values(self, response: Response, predictions: Any) -> Array | None:
        """Return `TileScores.row_values`."""
        outputs = response.value_matrix
        if outputs.dtype.kind not in "biuf":
            return None
        outputs = outputs.reshape(len(outputs), int(np.prod(outputs.shape[1:])))
        losses: list[Any] = [self.score_set.metrics[k].loss for k in self.row_loss_indices]
        row_values = np.empty((len(outputs), len(losses) + outputs.shape[1]))
        for k, column in enumerate(
            [*(loss.compute_row_losses(predictions) for loss in losses), *outputs.T]
        ):
            row_values[:, k] = column
        return row_values


class ScoreAccumulator:
    """Collects the `TileScores` of all splits. Per-row values are kept only as running means."""

    def __init__(self, task: SplitScoringTask, log: FitLog) -> None:
        row_set_count = 3 if task.optimism else 1
        shape = row_set_count, len(task.score_set.names), len(task.splits)
        self.scores = allocate_array(shape, np.float64, "Ask for fewer resamples.")
        self.squared_errors: list[Array] = []
        self.log = log
        self._problem = task.learner.problem
        self._row_loss_indices = task.row_loss_indices
        self._row_means: OutOfBagMeans | None = None

    def add_tile(self, split_indices: range, tile: TileScores) -> None:
        self.scores[:, :, split_indices.start : split_indices.stop] = tile.scores
        self.log.merge_log(tile.log)
        if tile.squared_errors is not None:
            self.squared_errors.append(tile.squared_errors)
        if tile.row_values is not None:
            if self._row_means is None:
                self._row_means = OutOfBagMeans(self._problem.n, tile.row_values.shape[1])
            self._row_means.add_rows(tile.test_rows, tile.row_values)

    def compute_row_losses(self, score_index: int) -> Array | None:
        """Return each row's mean out-of-bag loss, or None if it was not recorded for that score.

        Their mean is the leave-one-out bootstrap error (Efron and Tibshirani 1997).
        """
        if score_index not in self._row_loss_indices or self._row_means is None:
            return None
        return self._row_means.compute_means()[:, self._row_loss_indices.index(score_index)]

    def compute_oob_predictions(self) -> Array | None:
        """Return each row's mean prediction over the models for which it was a test row."""
        if self._row_means is None:
            return None
        means = self._row_means.compute_means()[:, len(self._row_loss_indices) :]
        means.flags.writeable = False
        return means[:, 0] if means.shape[1] == 1 and self._problem.labels is None else means
