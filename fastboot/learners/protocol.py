"""The interface through which `evaluate`, `bootstrap_model` and bagging fit models.

A `Learner` fits a tile of resamples and yields `ModelBatch` objects. Every model equals the result
of the estimator's `fit`: where a compiled learner cannot verify that, it calls `fit` instead.
"""

import itertools
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fastboot._types import Array, Data, Estimator
from fastboot.arrays.ragged import Ragged
from fastboot.execution.fit_log import FitLog
from fastboot.execution.scheduler import BatchConfig
from fastboot.inputs.containers import is_sparse
from fastboot.learners.problem import FitProblem
from fastboot.resampling.tile import Tile


class UnsupportedError(ValueError):
    """Compiled code cannot fit or predict with this input. The message gives the reason."""


@dataclass(eq=False)
class PredictionInputs:
    """The X to predict for, and keyword arguments for the prediction methods."""

    X: Data
    params: dict[str, Any] = field(default_factory=dict)
    _cache: dict[Any, Any] = field(default_factory=dict)

    def get_cached[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the value cached under `key`, calling `compute` on first use."""
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    def to_matrix(self, dtype: type, allow_missing: bool = False) -> Array:
        """Return X as a C-ordered matrix of finite `dtype` values, optionally allowing NaN."""
        return self.get_cached(
            (dtype, allow_missing), lambda: self._convert_to_matrix(dtype, allow_missing)
        )

    def _convert_to_matrix(self, dtype: type, allow_missing: bool) -> Array:
        if is_sparse(self.X) or self.params:
            raise UnsupportedError("X is sparse, or prediction has metadata parameters")
        try:
            with np.errstate(over="ignore"):
                matrix: Array = np.require(self._to_array(dtype), dtype, ["C", "W"])
        except TypeError, ValueError:
            raise UnsupportedError("X is not numeric") from None
        has_invalid = np.isinf(matrix).any() if allow_missing else not np.isfinite(matrix).all()
        if matrix.ndim != 2 or has_invalid:
            raise UnsupportedError("X has missing or infinite values")
        return matrix

    def _to_array(self, dtype: type) -> Array:
        if hasattr(type(self.X), "iloc"):  # NumPy would box mixed columns, and fail on pd.NA.
            return np.asarray(self.X.to_numpy(dtype, na_value=np.nan))
        return np.asarray(self.X)


class Response(NamedTuple):
    """Predictions for a set of rows. Scores have one column per class, in class index order."""

    #: The predicted value or class index. A classifier may omit it if no metric needs it.
    y_pred: Any
    probability: Any = None
    #: The input of ranking metrics: the decision function if the model has one.
    ranking_score: Any = None

    @classmethod
    def from_parts(cls, parts: Sequence[Response]) -> Response:
        """Concatenate `parts` along the rows."""
        if len(parts) == 1:
            return parts[0]
        fields = zip(*parts, strict=True)
        return cls(*(None if arrays[0] is None else np.concatenate(arrays) for arrays in fields))

    @property
    def value_matrix(self) -> Array:
        """The 2-D array to average over models: class probabilities, or one column per output."""
        values = self.y_pred if self.probability is None else self.probability
        return values if values.ndim > 1 else values[:, None]


class ModelBatch:
    """The fitted models of consecutive resamples in a tile. They hold no training data."""

    #: The indices of those resamples in the tile.
    tile_indices: range
    #: Approximate time for one compiled model to predict one row. None if it is not compiled.
    nanoseconds_per_row: float | None = None
    uses_blas = False
    #: The columns of X that each model reads, or None for all.
    columns: Array | None

    def __len__(self) -> int:
        return len(self.tile_indices)

    def prepare_inputs(self, inputs: PredictionInputs) -> object:
        """Convert `inputs` for the compiled kernels, or raise `UnsupportedError`."""
        return None

    def predict(
        self, inputs: PredictionInputs, rows: Ragged, prediction_kinds: Collection[str] = ()
    ) -> Response:
        """Predict `rows[k]` with model k, and concatenate. Metrics need `prediction_kinds`."""
        raise NotImplementedError

    def add_predictions(self, inputs: PredictionInputs, rows: range, out: Array) -> None:
        """Add every compiled model's predictions for `rows` to `out`, of shape (rows, columns)."""
        raise NotImplementedError

    def get_estimator(self, k: int) -> Estimator:
        """Return model k as a fitted scikit-learn estimator."""
        raise NotImplementedError

    def get_attribute(self, name: str) -> Array | None:
        """Return fitted attribute `name` with one row per model, or None without a fast path."""
        return None


class Learner:
    """Fits a problem's estimator on tiles of resamples."""

    problem: FitProblem
    inputs: PredictionInputs

    def make_batch_config(self, resample_count: int) -> BatchConfig:
        """Return how to split `resample_count` resamples into tiles."""
        raise NotImplementedError

    def fit_tile(self, tile: Tile, log: FitLog) -> Iterator[ModelBatch]:
        """Yield the fits that succeed, in tile order, and record failures in `log`."""
        raise NotImplementedError


def find_runs(values: Array) -> list[range]:
    """Return the index range of each run of equal consecutive `values`."""
    boundaries = [0, *(np.flatnonzero(values[1:] != values[:-1]) + 1).tolist(), len(values)]
    return list(itertools.starmap(range, itertools.pairwise(boundaries)))
