"""Repeated cross-validation, which scores the pooled held-out predictions of each repetition.

A single fold has too few rows for a score such as R² or F1, which would be biased on it.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from fastboot._types import Array
from fastboot.arrays.ragged import Ragged, compute_slices
from fastboot.execution.fit_log import FitLog
from fastboot.learners.fallback import FittedModel, select_features
from fastboot.learners.nesting import get_final_step
from fastboot.learners.protocol import Learner, Response
from fastboot.model_evaluation.corrections import compute_nanmean
from fastboot.model_evaluation.scoring import ScoreSet
from fastboot.resampling.design import Design
from fastboot.resampling.rng.substreams import FOLDS
from fastboot.resampling.tile import Tile

FOLD_COUNT = 10


class _FoldFit(NamedTuple):
    fitted: FittedModel
    test_rows: Array


@dataclass
class CrossValidationTask:
    """Scores repetitions of cross-validation. The folds are stratified, and keep groups whole."""

    learner: Learner
    score_set: ScoreSet
    design: Design

    def __call__(self, repetitions: range) -> Array:
        """Return the scores, of shape (repetitions, scores)."""
        return np.array([self._score_repetition(repetition) for repetition in repetitions])

    def _assign_folds(self, repetition: int) -> Array:
        """Return each row's fold: units are sorted by stratum, class and a random key."""
        units, labels = self.design.units, self.learner.problem.labels
        rng = np.random.default_rng([self.design.key, FOLDS, repetition])
        sort_keys = [rng.permutation(units.unit_count)]
        if labels is not None and not units.is_grouped:
            _, class_codes = labels
            sort_keys.append(class_codes if units.rows is None else class_codes[units.rows])
        sort_keys.append(np.arange(len(units.stratum_sizes)).repeat(units.stratum_sizes))
        unit_folds = np.empty(units.unit_count, np.int32)
        unit_folds[np.lexsort(sort_keys)] = np.arange(units.unit_count) % FOLD_COUNT
        return unit_folds if units.unit_of_row is None else unit_folds[units.unit_of_row]

    def _make_tile(self, repetition: int) -> tuple[Tile, Ragged]:
        """Return the training tile and the test rows of the folds of `repetition`."""
        row_folds = self._assign_folds(repetition)
        test_masks = row_folds == np.arange(row_folds.max() + 1)[:, None]
        training_rows, test_rows = (
            Ragged.from_arrays([np.flatnonzero(mask).astype(np.int32) for mask in masks])
            for masks in (~test_masks, test_masks)
        )
        first_id = repetition * FOLD_COUNT
        resample_ids = range(first_id, first_id + len(test_masks))
        return Tile.from_rows(training_rows, self.learner.problem.n, resample_ids), test_rows

    def _score_repetition(self, repetition: int) -> Array:
        learner, score_set = self.learner, self.score_set
        tile, test_rows = self._make_tile(repetition)
        responses, predicted_rows, fold_fits = [], [], []
        scores = np.full((len(score_set.names), 1), np.nan)
        with learner.problem.capture_fit_log() as log:
            for batch in learner.fit_tile(tile, log):
                batch_rows = test_rows[batch.tile_indices.start : batch.tile_indices.stop]
                if score_set.metrics:
                    try:
                        responses.append(
                            batch.predict(learner.inputs, batch_rows, score_set.prediction_kinds)
                        )
                    except Exception:  # The resamples fail in the same way, and report it.
                        continue
                    predicted_rows.append(batch_rows.values)
                if score_set.scorers:
                    for k, rows in enumerate(batch_rows):
                        fitted = FittedModel(batch.get_estimator(k), None, batch.columns)
                        fold_fits.append(_FoldFit(fitted, rows))
            if fold_fits:
                self._run_scorers(fold_fits, scores[:, 0], log)
        if responses:
            rows = np.concatenate(predicted_rows)
            predictions = score_set.build_predictions(Response.from_parts(responses), rows)
            score_set.compute_metrics(predictions, np.array([0, len(rows)]), scores)
        return scores[:, 0]

    def _run_scorers(self, fold_fits: Sequence[_FoldFit], out: Array, log: FitLog) -> None:
        """Write each scorer's value on the pooled held-out predictions to `out`.

        A scorer that needs more from a model than those predictions gets its mean over the folds.
        """
        score_set = self.score_set
        fold_scores = np.full((len(fold_fits), len(out)), np.nan)
        for (fitted, test_rows), scores in zip(fold_fits, fold_scores, strict=True):
            score_set.run_scorers(fitted, test_rows, scores, log)
        fold_sizes = np.array([len(fit.test_rows) for fit in fold_fits], np.float64)
        out[:] = [compute_nanmean(scores, fold_sizes) for scores in fold_scores.T]

        pooled_rows = np.concatenate([fit.test_rows for fit in fold_fits])
        placeholder = FittedModel(None, None)
        for score_index, scorer in score_set.scorers.items():
            pooled_scorer = functools.partial(_score_pooled_folds, scorer, fold_fits)
            output = score_set.try_scorer(pooled_scorer, placeholder, pooled_rows)
            if not isinstance(output, str):
                score_set.store_output(score_index, output, out)


def _score_pooled_folds(
    scorer: Any, fold_fits: Sequence[_FoldFit], placeholder: None, X: Any, y: Any, **options: Any
) -> Any:
    return scorer(_CrossFittedProxy(fold_fits, X), X, y, **options)


class _CrossFittedProxy:
    """An estimator proxy that predicts each row of X with the model that held it out.

    X is the concatenated test rows of `fold_fits`. Predicting any other input, or reading an
    attribute that differs between the folds, raises a RuntimeError.
    """

    def __init__(self, fold_fits: Sequence[_FoldFit], X: Any) -> None:
        self._fold_fits = fold_fits
        self._X = X

    def __getattr__(self, name: str) -> Any:
        model = self._fold_fits[0].fitted.model
        attribute = getattr(model, name)
        if name in ("classes_", "__sklearn_tags__"):
            return attribute
        if name.startswith(("predict", "decision_function")):
            return functools.wraps(attribute)(functools.partial(self._predict_folds, name))
        score_method = getattr(type(get_final_step(model)), "score", None)
        if name == "score" and score_method in (ClassifierMixin.score, RegressorMixin.score):
            return functools.partial(score_method, self)
        raise RuntimeError(f"The attribute {name!r} may differ between the folds.")

    def _predict_folds(self, method_name: str, X: Any) -> Array:
        if X is not self._X:
            raise RuntimeError("X must be the object that was passed to the scorer.")
        fold_slices = compute_slices(len(fit.test_rows) for fit in self._fold_fits)
        predictions = []
        for (fitted, _), fold_slice in zip(self._fold_fits, fold_slices, strict=True):
            fold_X = select_features(X, np.r_[fold_slice], fitted.columns)
            predictions.append(getattr(fitted.model, method_name)(fold_X))
        return np.concatenate(predictions)
