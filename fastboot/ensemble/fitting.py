"""The task that fits a tile of an ensemble's members."""

from typing import NamedTuple

import numpy as np

from fastboot._types import Array
from fastboot.arrays.ragged import Ragged
from fastboot.execution.fit_log import FitLog
from fastboot.execution.memory import allocate_array
from fastboot.learners.protocol import Learner, ModelBatch
from fastboot.model_evaluation.splits import ResampledSplits

#: A lower bound on the size of the Python objects for one member: an array view, tuple and int.
_MIN_MEMBER_BYTES = 200


class FittedTile(NamedTuple):
    """The members of one tile, with their out-of-bag predictions."""

    batches: list[ModelBatch]
    out_of_bag_rows: Ragged
    #: The members' predictions for those rows, or None if they were not computed.
    predictions: Array | None
    log: FitLog


def check_ensemble_size(n_estimators: int, feature_count: int) -> None:
    """Raise a MemoryError if the lists of members and of their features exceed the memory."""
    member_bytes = _MIN_MEMBER_BYTES + feature_count * np.dtype(np.intp).itemsize
    allocate_array(
        (int(n_estimators), member_bytes), np.uint8, f"Lower n_estimators={n_estimators}."
    )


def fit_member_tile(
    learner: Learner,
    splits: ResampledSplits,
    output_count: int,
    requires_predictions: bool,
    split_indices: range,
) -> FittedTile:
    """Fit the members at `split_indices`, and predict their out-of-bag rows.

    The predictions have `output_count` columns, and are skipped if that is 0. An error in
    predicting is raised only with `requires_predictions`.
    """
    tile, out_of_bag_rows = splits.make_tile(split_indices)
    if not tile.row_counts.any(axis=1).all():
        raise ValueError("scheme drew an empty resample, on which no member can be fitted.")
    with learner.problem.capture_fit_log() as log:
        batches = list(learner.fit_tile(tile, log))
        if not output_count:
            return FittedTile(batches, out_of_bag_rows, None, log)
        predictions = [np.empty((0, output_count))]
        try:
            for batch in batches:
                rows = out_of_bag_rows[batch.tile_indices.start : batch.tile_indices.stop]
                if len(rows.values):
                    predictions.append(batch.predict(learner.inputs, rows).value_matrix)
        except Exception:
            if requires_predictions:
                raise
            return FittedTile(batches, out_of_bag_rows, None, log)
    return FittedTile(batches, out_of_bag_rows, np.concatenate(predictions), log)
