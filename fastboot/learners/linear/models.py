"""Fitted linear models, with or without preprocessing."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from fastboot._types import Array, Estimator
from fastboot.arrays.exponential import compute_exp
from fastboot.arrays.jit import kernel
from fastboot.arrays.ragged import Ragged
from fastboot.learners.preprocessing.models import PipelineBatch
from fastboot.learners.protocol import ModelBatch, PredictionInputs, Response, UnsupportedError
from fastboot.learners.template import EstimatorTemplate


class LinearMetadata(NamedTuple):
    """What is needed, besides the coefficients, to build scikit-learn estimators."""

    template: EstimatorTemplate
    classes: Array | None
    feature_names: Array | None
    dtype: Any


@dataclass
class LinearBatch(ModelBatch):
    """Linear models, in the estimator's units. The first axis of each array is the model."""

    tile_indices: range
    #: Shapes (models, outputs, features) and (models, outputs).
    coef: Array
    intercepts: Array
    #: Masks of the features that the preprocessing retains, and of those that are constant.
    retained_mask: Array
    is_constant: Array
    #: Whether a constant feature is confounded with the intercept.
    is_intercept_confounded: Array
    #: Whether some model has collinear features.
    has_collinear_features: bool
    #: Maps a tile index to the solver's fitted attributes, such as `n_iter_`.
    diagnostics: Callable[[int], dict[str, Any]]
    seeds: Array
    metadata: LinearMetadata
    columns = None
    nanoseconds_per_row = 4.0
    uses_blas = True

    def prepare_inputs(self, inputs: PredictionInputs) -> Array:
        return inputs.to_matrix(np.float64)

    def predict(
        self, inputs: PredictionInputs, rows: Ragged, prediction_kinds: Collection[str] = ()
    ) -> Response:
        model_count, output_count, feature_count = self.coef.shape
        products = self.coef.reshape(-1, feature_count) @ self.prepare_inputs(inputs).T
        scores = np.empty((len(rows.values), output_count))
        _gather_scores(
            products.reshape(model_count, output_count, -1),
            self.intercepts,
            rows.values,
            rows.offsets,
            scores,
        )
        return self._to_response(scores)

    def add_predictions(self, inputs: PredictionInputs, rows: range, out: Array) -> None:
        matrix = self.prepare_inputs(inputs)[rows.start : rows.stop]
        if self.metadata.classes is None:  # The sum of linear models is a linear model.
            out += matrix @ self.coef.sum(axis=0).T + self.intercepts.sum()
            return
        products = matrix @ self.coef.reshape(-1, matrix.shape[1]).T
        scores = products.reshape(len(matrix), len(self), -1) + self.intercepts
        out += self._to_response(scores).probability.sum(axis=1)

    def _to_response(self, scores: Array) -> Response:
        """Convert linear `scores`, with the outputs on the last axis, to predictions."""
        if self.metadata.classes is None:
            return Response(scores[..., 0])
        if scores.shape[-1] > 1:
            return Response(scores.argmax(axis=-1), softmax(scores, axis=-1), scores)
        probability, ranking_score = np.empty((2, *scores.shape[:-1], 2))
        _compute_binary_response(scores.ravel(), probability.reshape(-1), ranking_score.reshape(-1))
        return Response((scores[..., 0] > 0).astype(np.intp), probability, ranking_score)

    def get_attribute(self, name: str) -> Array | None:
        if self.has_collinear_features or name not in ("coef_", "intercept_"):
            return None
        if name == "intercept_":
            return np.where(self.is_intercept_confounded[:, None], np.nan, self.intercepts)
        # The coefficient of a feature that is constant in a resample is not identified.
        return np.where(self.is_constant[:, None], np.nan, self.coef).reshape(len(self), -1)

    def get_estimator(self, k: int) -> Estimator:
        template, classes, names, dtype = self.metadata
        model: Estimator = template(self.seeds[k])
        retained_mask = self.retained_mask[k]
        model.n_features_in_ = int(retained_mask.sum())
        if names is not None:
            model.feature_names_in_ = names[retained_mask]
        coef, intercepts = (
            self.coef[k][:, retained_mask].astype(dtype),
            self.intercepts[k].astype(dtype),
        )
        if classes is None:
            model.coef_, model.intercept_ = coef[0], intercepts[0]
        else:
            model.coef_, model.intercept_, model.classes_ = coef, intercepts, classes
        for name, value in self.diagnostics(self.tile_indices[k]).items():
            setattr(model, name, value)
        return model


@dataclass
class LinearPipelineBatch(PipelineBatch):
    """Fitted Pipelines. Each is linear in the raw variables and their missing-value indicators."""

    final_step: LinearBatch
    uses_blas = True

    def _compose_with_preprocessing(
        self, inputs: PredictionInputs
    ) -> tuple[LinearBatch, PredictionInputs]:
        """Return linear models equivalent to the Pipelines, and the inputs that they read."""
        matrix, final_step = self.refits.plan.read_variables(inputs), self.final_step
        feature_count = final_step.retained_mask.shape[1]
        selection = slice(self.tile_indices.start, self.tile_indices.stop)
        missing_columns, filled = inputs.get_cached(
            (self.refits.plan, "filled"),
            lambda: _encode_missing_values(matrix[:, :feature_count]),
        )
        maps = self.refits.maps
        zero_values = maps.transform_values(np.zeros(feature_count))[selection]
        imputed_values = (maps.fill * maps.slope)[selection, missing_columns]
        if np.isnan(imputed_values).any():
            raise UnsupportedError("X has missing values")
        coef = [
            final_step.coef * maps.slope[selection, None],
            final_step.coef[..., missing_columns] * imputed_values[:, None],
        ]
        intercepts = final_step.intercepts + (final_step.coef * zero_values[:, None]).sum(axis=2)
        return replace(final_step, coef=np.concatenate(coef, axis=2), intercepts=intercepts), filled

    def prepare_inputs(self, inputs: PredictionInputs) -> Array:
        self._compose_with_preprocessing(inputs)
        return super().prepare_inputs(inputs)

    def predict(
        self, inputs: PredictionInputs, rows: Ragged, prediction_kinds: Collection[str] = ()
    ) -> Response:
        for k in self._find_models_lacking_categories():
            self.refits.check_categories(
                self.tile_indices[k], super().prepare_inputs(inputs), rows[k]
            )
        models, filled = self._compose_with_preprocessing(inputs)
        return models.predict(filled, rows, prediction_kinds)

    def add_predictions(self, inputs: PredictionInputs, rows: range, out: Array) -> None:
        for k in self._find_models_lacking_categories():
            self.refits.check_categories(
                self.tile_indices[k], super().prepare_inputs(inputs), slice(rows.start, rows.stop)
            )
        models, filled = self._compose_with_preprocessing(inputs)
        models.add_predictions(filled, rows, out)

    def _find_models_lacking_categories(self) -> list[int]:
        """Return the indices of the models whose encoders may receive an unknown category."""
        selection = slice(self.tile_indices.start, self.tile_indices.stop)
        return np.flatnonzero(self.refits.lacks_category[selection]).tolist()


def _encode_missing_values(variables: Array) -> tuple[Array, PredictionInputs]:
    """Return the columns of `variables` that have NaN, and a matrix without NaN.

    The matrix holds `variables` with 0 for NaN, followed by an indicator for each such column.
    """
    missing_columns = np.flatnonzero(np.isnan(np.ones(len(variables)) @ variables))
    if not len(missing_columns):
        return missing_columns, PredictionInputs(variables)
    filled = np.hstack([variables, np.isnan(variables[:, missing_columns])])
    filled[:, missing_columns] = np.nan_to_num(filled[:, missing_columns])
    return missing_columns, PredictionInputs(filled)


@kernel
def _gather_scores(
    products: Array, intercepts: Array, rows: Array, offsets: Array, out: Array
) -> None:
    """Write model k's scores for `rows[offsets[k]:offsets[k + 1]]` to that range of `out`.

    `products` has shape (models, outputs, all rows), and `intercepts` (models, outputs).
    """
    for k in range(len(products)):
        for output in range(out.shape[1]):
            for i in range(np.uint64(offsets[k]), np.uint64(offsets[k + 1])):
                out[i, output] = products[k, output, np.uint32(rows[i])] + intercepts[k, output]


@kernel
def _compute_binary_response(scores: Array, probability: Array, ranking_score: Array) -> None:
    """Write the values of class 0 and class 1 for `scores[i]` at 2 * i and 2 * i + 1."""
    for i in range(len(scores)):
        positive_probability = 1 / (1 + compute_exp(-scores[i]))
        probability[2 * i], probability[2 * i + 1] = 1 - positive_probability, positive_probability
        ranking_score[2 * i], ranking_score[2 * i + 1] = -scores[i], scores[i]
