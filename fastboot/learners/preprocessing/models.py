"""Fitted Pipelines, as refitted preprocessing and a batch of final steps."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from fastboot._types import Array, Estimator
from fastboot.arrays.ragged import Ragged
from fastboot.learners.preprocessing.refits import PreprocessingRefits
from fastboot.learners.protocol import ModelBatch, PredictionInputs, Response


@dataclass
class PipelineBatch(ModelBatch):
    """One resample's fitted Pipeline.

    A compiled final step reads all columns of the fit on all rows. Any other final step receives
    only the columns that exist in its resample.
    """

    tile_indices: range
    refits: PreprocessingRefits
    final_step: ModelBatch
    columns = None

    def __post_init__(self) -> None:
        self.nanoseconds_per_row = self.final_step.nanoseconds_per_row

    def prepare_inputs(self, inputs: PredictionInputs) -> Array:
        return self.refits.plan.read_variables(inputs)

    def _transform_inputs(self, inputs: PredictionInputs, rows: Array) -> PredictionInputs:
        (k,) = self.tile_indices
        matrix = self.prepare_inputs(inputs)
        self.refits.check_categories(k, matrix, rows)
        if self.nanoseconds_per_row is None:
            return PredictionInputs(self.refits.transform_to_container(k, matrix, rows))
        return PredictionInputs(self.refits.transform(k, matrix, rows, dtype=np.float32))

    def predict(
        self, inputs: PredictionInputs, rows: Ragged, prediction_kinds: Collection[str] = ()
    ) -> Response:
        local_rows = Ragged(np.arange(len(rows.values), dtype=np.int32), rows.offsets)
        return self.final_step.predict(
            self._transform_inputs(inputs, rows.values), local_rows, prediction_kinds
        )

    def add_predictions(self, inputs: PredictionInputs, rows: range, out: Array) -> None:
        transformed = self._transform_inputs(
            inputs, np.arange(rows.start, rows.stop, dtype=np.int32)
        )
        self.final_step.add_predictions(transformed, range(len(rows)), out)

    def get_estimator(self, k: int) -> Estimator:
        return self.refits.build_pipeline(self.tile_indices[k], self.final_step.get_estimator(k))

    def get_attribute(self, name: str) -> Array | None:
        if (values := self.final_step.get_attribute(name)) is None:
            return None
        batch_slice = slice(self.tile_indices.start, self.tile_indices.stop)
        # Coefficients are relative to the baseline category, so they are undefined without it.
        is_defined = ~self.refits.lacks_baseline[batch_slice, None]
        if name not in ("coef_", "intercept_") and not is_defined.all():
            return None
        if name != "intercept_":
            retained_mask = self.refits.maps.retained_mask[batch_slice]
            repeat_count = values.shape[1] // retained_mask.shape[1]
            is_defined = is_defined & np.tile(retained_mask, repeat_count)
        return np.where(is_defined, values, np.nan)
