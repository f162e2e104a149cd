"""The fitted members of an ensemble, stored in the batches that the learner returned."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastboot._types import Array, Estimator
from fastboot.arrays.ragged import Ragged
from fastboot.execution.scheduler import BatchConfig, Scheduler
from fastboot.inputs.containers import count_rows
from fastboot.learners.fallback import FittedModel
from fastboot.learners.nesting import (
    find_source_column,
    get_final_feature_names,
    get_final_step,
    get_transformers,
    iter_nested_objects,
)
from fastboot.learners.preprocessing.models import PipelineBatch
from fastboot.learners.preprocessing.registry import COMPILED_STEPS
from fastboot.learners.protocol import ModelBatch, PredictionInputs, Response, UnsupportedError


class MemberSequence(Sequence[Estimator]):
    """The members as scikit-learn estimators. Compiled members are converted on access."""

    def __init__(self, batches: Sequence[ModelBatch], classes: Array | None) -> None:
        self.batches = list(batches)
        self._classes = classes
        #: For each member, its batch and its index in that batch.
        self._locations = [(batch, k) for batch in batches for k in range(len(batch))]

    def __len__(self) -> int:
        return len(self._locations)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [batch.get_estimator(k) for batch, k in self._locations[index]]
        batch, k = self._locations[index]
        return batch.get_estimator(k)

    def __repr__(self) -> str:
        return f"<{len(self)} fitted members>"

    def unpack_batch(self, batch: ModelBatch) -> list[FittedModel]:
        """Return each member of `batch` as a `FittedModel`, which predicts through scikit-learn."""
        if isinstance(batch, FittedModel):
            return [batch]
        columns: Any = [None] * len(batch) if batch.columns is None else batch.columns
        return [
            FittedModel(batch.get_estimator(k), self._classes, columns[k])
            for k in range(len(batch))
        ]

    def _prepare_batches(self, inputs: PredictionInputs) -> list[ModelBatch]:
        """Return the batches, unpacked if compiled prediction does not support `inputs`."""
        try:
            for batch in self.batches:
                batch.prepare_inputs(inputs)
        except UnsupportedError:  # Such as a sparse matrix, which the estimators may accept.
            return [member for batch in self.batches for member in self.unpack_batch(batch)]
        return self.batches

    def predict_by_member(self, inputs: PredictionInputs) -> Array:
        """Return each member's predictions of a single output, with shape (members, rows)."""
        batches = self._prepare_batches(inputs)
        predictions = [_predict_all_rows(batch, inputs).y_pred for batch in batches]
        return np.concatenate(predictions).reshape(len(self), -1)

    def predict_mean(
        self, inputs: PredictionInputs, output_count: int, scheduler: Scheduler
    ) -> Array:
        """Return the members' mean prediction, with a column for each class or output.

        Compiled batches are parallelized over rows, and other members over members.
        """
        batches = self._prepare_batches(inputs)
        row_count = count_rows(inputs.X, "X")
        sums = np.zeros((row_count, output_count))
        if compiled := [batch for batch in batches if batch.nanoseconds_per_row is not None]:
            nanoseconds_per_row = sum(
                len(batch) * (batch.nanoseconds_per_row or 0) for batch in compiled
            )
            tile_size = max(256, min(4096, row_count // 4, int(2**22 / nanoseconds_per_row)))
            scheduler.run_task(
                functools.partial(_sum_predictions_for_rows, compiled, inputs, output_count),
                row_count,
                BatchConfig(tile_size, nanoseconds_per_row, compiled[0].uses_blas),
                lambda rows, tile_sums: np.copyto(sums[rows.start : rows.stop], tile_sums),
            )
        uncompiled = [batch for batch in batches if batch.nanoseconds_per_row is None]
        scheduler.run_task(
            functools.partial(_sum_predictions_of_members, uncompiled, inputs),
            len(uncompiled),
            BatchConfig(max(1, len(uncompiled) // 8), None),
            lambda _, tile_sums: np.add(sums, tile_sums, out=sums),
        )
        return sums / len(self)

    def sum_importances(self, feature_count: int) -> Array:
        """Return the sum of the members' `feature_importances_` for each column of X."""
        sums = np.zeros(feature_count)
        for batch in self.batches:
            if not isinstance(batch, PipelineBatch):
                batch_importances = batch.get_attribute("feature_importances_")
                if batch_importances is not None:
                    sums += batch_importances.sum(axis=0)
                    continue
            for member in self.unpack_batch(batch):
                importances = get_final_step(member.get_estimator(0)).feature_importances_
                np.add.at(sums, _find_source_columns(member, feature_count), importances)
        return sums


def _predict_all_rows(batch: ModelBatch, inputs: PredictionInputs) -> Response:
    """Return the concatenated predictions of each member of `batch` for all rows."""
    rows = np.arange(count_rows(inputs.X, "X"), dtype=np.int32)
    return batch.predict(inputs, Ragged.from_arrays([rows] * len(batch)))


def _sum_predictions_for_rows(
    batches: list[ModelBatch], inputs: PredictionInputs, output_count: int, rows: range
) -> Array:
    sums = np.zeros((len(rows), output_count))
    for batch in batches:
        batch.add_predictions(inputs, rows, sums)
    return sums


def _sum_predictions_of_members(
    members: list[ModelBatch], inputs: PredictionInputs, member_indices: range
) -> Any:
    return sum(_predict_all_rows(members[k], inputs).value_matrix for k in member_indices)


def _find_source_columns(member: ModelBatch, feature_count: int) -> Array:
    """Return the index in X of the source column of each input of the member's final step."""
    model = member.get_estimator(0)
    columns = np.arange(feature_count) if member.columns is None else member.columns
    default_names = [f"x{k}" for k in range(len(columns))]
    input_names = list(getattr(model, "feature_names_in_", default_names))
    source_names = [
        name if name in input_names else name.rpartition("__")[2]
        for name in get_final_feature_names(model)
    ]
    if all(
        type(nested.value) in COMPILED_STEPS
        for nested in iter_nested_objects(get_transformers(model))
    ):
        source_names = [find_source_column(name, input_names) for name in source_names]
    if not set(source_names) <= set(input_names):
        raise AttributeError(
            "feature_importances_ is unavailable, because the members' Pipeline derives a feature "
            "from several columns of X. Read the importances from estimators_."
        )
    return columns[[input_names.index(name) for name in source_names]]
