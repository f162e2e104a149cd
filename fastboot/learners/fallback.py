"""The fallback for any estimator: its own `fit`, called on a copy of each resample's data."""

import copy
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
from sklearn import config_context
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, LinearSVC, NuSVC
from sklearn.utils import get_tags

from fastboot._types import Array, Data, Estimator
from fastboot.arrays.ragged import Ragged
from fastboot.execution.fit_log import FitLog
from fastboot.execution.scheduler import BatchConfig
from fastboot.execution.threads import check_interrupt
from fastboot.inputs.containers import count_rows, take_columns, take_param_rows, take_rows
from fastboot.learners.nesting import get_final_step, get_transformers, iter_nested_objects
from fastboot.learners.problem import FULL_SAMPLE_IDS, FitProblem
from fastboot.learners.protocol import Learner, ModelBatch, PredictionInputs, Response
from fastboot.learners.routing import (
    build_fit_arguments,
    check_no_group_sizes,
    has_query_weights,
    supports_sample_weight,
)
from fastboot.resampling.tile import Tile

# These predict the most probable class, so one call gives both the labels and the probabilities.
_ARGMAX_CLASSIFIERS = {
    "CalibratedClassifierCV", "DecisionTreeClassifier", "ExtraTreesClassifier", "GaussianNB",
    "GradientBoostingClassifier", "HistGradientBoostingClassifier", "KNeighborsClassifier",
    "LGBMClassifier", "LogisticRegression", "MLPClassifier", "MultinomialNB",
    "RandomForestClassifier", "VotingClassifier",
}  # fmt: skip
# These delegate prediction to the estimator in the named attribute.
_DELEGATE_ATTRIBUTES = {
    "StackingClassifier": "final_estimator_",
    "RFE": "estimator_",
    "RFECV": "estimator_",
}
_DELEGATE_ATTRIBUTES |= {
    f"{prefix}SearchCV": "best_estimator_"
    for prefix in ("Grid", "Randomized", "HalvingGrid", "HalvingRandom")
}
# These list a class of total weight 0 in `classes_`, but their solvers drop it. The later classes
# then get the wrong labels.
_DROP_UNWEIGHTED_CLASSES = (SVC, NuSVC, LinearSVC)


class FallbackLearner(Learner):
    """Fits a clone of the estimator on each resample's rows, in the container types of X and y."""

    def __init__(self, problem: FitProblem) -> None:
        self.problem = problem
        self.inputs = PredictionInputs(problem.X)
        self.fit_arguments, self._is_routed = build_fit_arguments(problem)
        self.passes_counts_as_weights = (
            not problem.inner_split_name
            and problem.counts_are_weights
            and supports_sample_weight(problem.estimator, self._is_routed)
            and not has_query_weights(problem.estimator)
        )
        if not self.passes_counts_as_weights:
            check_no_group_sizes(problem)
        self._drops_unweighted_classes = self.passes_counts_as_weights and any(
            isinstance(nested.value, _DROP_UNWEIGHTED_CLASSES)
            for nested in problem.template.nested_objects
        )
        self._is_pairwise = is_pairwise(problem.estimator)
        shape = getattr(problem.X, "shape", None) if self._is_pairwise else None
        if self._is_pairwise and shape != (problem.n, problem.n):
            raise ValueError(
                "A precomputed kernel or distance X must be a square array of shape "
                f"{(problem.n, problem.n)}; got {type(problem.X).__name__} with shape {shape}."
            )

    def make_batch_config(self, resample_count: int) -> BatchConfig:
        n = self.problem.n
        # Fits on few rows are fast, so more of them share the fixed overhead of a tile.
        tile_size = max(resample_count // 32, min(resample_count // 16, 2**13 // n))
        return BatchConfig(max(1, min(tile_size, 32, 2**20 // n)), None)

    def fit_tile(
        self, tile: Tile, log: FitLog, tile_indices: range | None = None
    ) -> Iterator[ModelBatch]:
        """Fit the resamples of `tile` at `tile_indices`, by default all of them."""
        rows_by_resample = tile.rows
        seeds = self.problem.derive_seeds(tile.resample_ids)
        for k in tile_indices or range(len(seeds)):
            check_interrupt()
            columns = None
            if self.problem.columns is not None:
                columns = self.problem.columns[tile.resample_ids[k]]
            try:
                model = self.fit_rows(rows_by_resample[k], seeds[k], columns, k)
            except Exception as error:
                if self.problem.is_bagged:
                    _add_member_notes(error, self.problem, rows_by_resample[k], columns)
                    raise
                log.record_failure(error)
            else:
                yield model

    def fit_all_rows(self) -> FittedModel:
        seed = self.problem.derive_seeds(FULL_SAMPLE_IDS)[0]
        return self.fit_rows(np.arange(self.problem.n), seed)

    def fit_rows(
        self, resampled_rows: Array, seed: int, columns: Array | None = None, tile_index: int = 0
    ) -> FittedModel:
        """Fit a clone seeded with `seed` on `resampled_rows` and `columns` (None means all)."""
        problem = self.problem
        model = problem.template(seed)
        if self.passes_counts_as_weights:
            rows = np.arange(problem.n)
        else:
            rows = problem.get_training_rows(resampled_rows)
        arguments = take_param_rows(self.fit_arguments, problem.n, rows)
        if self.passes_counts_as_weights:
            counts = np.bincount(resampled_rows, minlength=problem.n)
            arguments["sample_weight"] = counts * arguments.get("sample_weight", 1)
        if self._drops_unweighted_classes and problem.labels is not None:
            codes = problem.labels[1]
            has_positive_weight = np.bincount(codes, arguments["sample_weight"]) > 0
            rows = np.flatnonzero(has_positive_weight[codes])
            arguments = take_param_rows(arguments, problem.n, rows)
        if problem.is_bagged and (absent_classes := _find_absent_classes(problem, rows)):
            _remove_class_weights(model, absent_classes)
        columns = rows if self._is_pairwise else columns
        with config_context(enable_metadata_routing=self._is_routed):
            model.fit(
                select_features(problem.X, rows, columns), take_rows(problem.y, rows), **arguments
            )
        return FittedModel(model, problem.classes, columns, range(tile_index, tile_index + 1))


def _find_absent_classes(problem: FitProblem, rows: Array) -> list[Any]:
    """Return the classes that do not occur in `rows`."""
    if problem.labels is None:
        return []
    classes, codes = problem.labels
    return list(np.delete(classes, codes[rows]).tolist())


def _remove_class_weights(model: Estimator, absent_classes: list[Any]) -> None:
    """Remove `absent_classes` from each `class_weight` in `model`, since `fit` may reject them."""
    for nested in iter_nested_objects(model):
        if isinstance(weights := nested.params.get("class_weight"), dict):
            present_weights = {
                label: weight for label, weight in weights.items() if label not in absent_classes
            }
            nested.value.set_params(class_weight=present_weights)


def _add_member_notes(
    error: Exception, problem: FitProblem, resampled_rows: Array, columns: Array | None
) -> None:
    """Add notes to `error` with an ensemble member's absent classes and selected columns."""
    if absent_classes := _find_absent_classes(problem, resampled_rows):
        error.add_note(
            f"This member's resample lacks the classes {absent_classes}. "
            'Pass strata="y" to fit to keep every class in each resample.'
        )
    if columns is not None:
        error.add_note(
            "max_features or bootstrap_features gave this member only the columns at positions "
            f"{np.unique(columns)}. An estimator that refers to columns by name or position needs "
            "max_features=1.0 and bootstrap_features=False."
        )


def _is_argmax_classifier(model: Estimator) -> bool:
    """Return whether `model.predict` is known to equal the argmax of `model.predict_proba`."""
    final_step = get_final_step(model)
    if type(final_step).__module__.partition(".")[0] not in ("sklearn", "lightgbm"):
        return False
    class_name = type(final_step).__name__
    if class_name in _DELEGATE_ATTRIBUTES:
        return _is_argmax_classifier(getattr(final_step, _DELEGATE_ATTRIBUTES[class_name]))
    return class_name in _ARGMAX_CLASSIFIERS


def is_pairwise(estimator: Estimator) -> bool:
    """Return whether `estimator` takes a precomputed kernel or distance matrix as X."""
    return hasattr(estimator, "__sklearn_tags__") and get_tags(estimator).input_tags.pairwise


def select_features(X: Data, rows: Array, columns: Array | None) -> Data:
    """Return a copy of `X` at `rows` and `columns`. Columns may repeat, and None means all."""
    X = take_rows(X, rows)
    if columns is None:
        return X
    if not hasattr(type(X), "columns") or len(set(columns.tolist())) == len(columns):
        return take_columns(X, columns)
    frame = nw.from_native(X, eager_only=True)
    names = get_unique_names(frame.columns, columns)
    selected = [
        frame[:, index].alias(name) for index, name in zip(columns.tolist(), names, strict=True)
    ]
    return frame.select(selected).to_native()


def get_unique_names(names: Sequence[Any], columns: Array) -> list[Any]:
    """Return a unique name for each index in `columns`, which may repeat, as a frame requires.

    A repeated name gets trailing underscores. Names that are not strings become positions.
    """
    if not all(isinstance(name, str) for name in names):
        return list(range(len(columns)))
    unique_names: list[str] = []
    for index in columns:
        name = names[index]
        while name in unique_names or (name != names[index] and name in names):
            name += "_"
        unique_names.append(name)
    return unique_names


@dataclass
class FittedModel(ModelBatch):
    """One estimator that was fitted by its own `fit`."""

    model: Estimator
    #: All classes of y, including any absent from the training rows. None for a regressor.
    classes: Any
    columns: Array | None = None
    tile_indices: range = range(1)

    def get_estimator(self, k: int) -> Estimator:
        return self.model

    def predict(
        self, inputs: PredictionInputs, rows: Ragged, prediction_kinds: Collection[str] = ()
    ) -> Response:
        """Predict `rows`, calling only the methods that `prediction_kinds` requires.

        Without `predict_proba`, the predicted class gets probability 1.
        """
        methods = self._select_methods(prediction_kinds)
        outputs = self._call_methods(methods, inputs, rows.values)
        if self.classes is None:
            values = np.asarray(outputs["predict"])
            return Response(values[:, 0] if values.shape[1:] == (1,) else values)
        predicted: Any = None
        if "predict" in outputs:
            predicted = self._encode_labels(np.ravel(outputs["predict"]))
        if "predict_proba" in outputs:
            probability = self._expand_to_all_classes(outputs["predict_proba"], 0.0)
            predicted = probability.argmax(axis=1) if predicted is None else predicted
        else:
            probability = np.equal.outer(predicted, range(len(self.classes))).astype(np.float64)
        if "decision_function" not in outputs:
            return Response(predicted, probability, probability)
        ranking_score = self._expand_to_all_classes(outputs["decision_function"], -np.inf)
        return Response(predicted, probability, ranking_score)

    def compute_decision_function(self, inputs: PredictionInputs) -> Array:
        """Return the decision function of all rows, with NaN for classes absent in training."""
        X = select_features(inputs.X, np.arange(count_rows(inputs.X, "X")), self.columns)
        return self._expand_to_all_classes(self.model.decision_function(X, **inputs.params), np.nan)

    def _select_methods(self, prediction_kinds: Collection[str]) -> list[str]:
        """Return the names of the model's methods that give `prediction_kinds`."""
        model = self.model
        if self.classes is None:
            return ["predict"]
        if not hasattr(model, "predict_proba") and "probability" not in prediction_kinds:
            return ["predict", "decision_function"] if "rank" in prediction_kinds else ["predict"]
        methods = ["predict_proba"]
        if {"labels", "values"} & set(prediction_kinds) and not _is_argmax_classifier(model):
            methods.append("predict")
        if "rank" in prediction_kinds and hasattr(model, "decision_function"):
            methods.append("decision_function")
        return methods

    def _call_methods(
        self, methods: list[str], inputs: PredictionInputs, rows: Array
    ) -> dict[str, Any]:
        """Return the output of each of `methods` for `rows`, by method name."""
        model = self.model
        X = select_features(inputs.X, rows, self.columns)
        if len(methods) > 1 and type(model) is Pipeline and not isinstance(model[-1], Pipeline):
            # Optimization: transform the rows once instead of once per method.
            for step in get_transformers(model):
                X = step.transform(X)
            model = model[-1]
        X_copies = [*(copy.deepcopy(X) for _ in methods[1:]), X]
        return {
            method: getattr(model, method)(X_copy, **inputs.params)
            for method, X_copy in zip(methods, X_copies, strict=True)
        }

    def _expand_to_all_classes(self, scores: Array, fill_value: float) -> Array:
        """Return `scores` with one column per class, and `fill_value` for those absent in training.

        One-dimensional `scores` are those of the second of two classes.
        """
        scores = np.asarray(scores)
        fitted_codes = self._encode_labels(self.model.classes_)
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        has_all_classes = len(fitted_codes) == len(self.classes)
        if has_all_classes and (fitted_codes[1:] > fitted_codes[:-1]).all():
            return scores
        expanded = np.full((len(scores), len(self.classes)), fill_value, scores.dtype)
        expanded[:, fitted_codes] = scores[:, : len(fitted_codes)]
        return expanded

    def _encode_labels(self, labels: Array) -> Array:
        """Return the index of each of `labels` in `classes`."""
        codes = self.classes[:-1].searchsorted(labels)
        if (self.classes[codes] != labels).any():
            raise ValueError("The estimator predicted a label that is not in y.")
        return codes
