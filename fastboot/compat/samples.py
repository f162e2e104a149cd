"""Adapts the arguments of `scipy.stats.bootstrap`, whose observations lie along one axis."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastboot._types import Array, ResolvedSeed
from fastboot.arrays.ragged import compute_offsets
from fastboot.estimation.binding import Cell, bind_cells, compress_for_cells
from fastboot.estimation.request import Request
from fastboot.estimation.sample import Sample
from fastboot.estimation.statistics import Statistics
from fastboot.execution.scheduler import BatchConfig
from fastboot.inputs.containers import (
    as_container,
    check_row_alignment,
    find_missing_rows,
    to_array,
)
from fastboot.inputs.rows import ValidatedData
from fastboot.resampling.design import Design, JoinedDesign
from fastboot.resampling.layout import TileLayout
from fastboot.resampling.resamples import make_design
from fastboot.resampling.rng.generator import derive_keys
from fastboot.resampling.tile import Tile
from fastboot.resampling.units import Units
from fastboot.results.index import ValueIndex, ValueLabel
from fastboot.statistics.callables import get_parameters
from fastboot.statistics.evaluator import ValueMetadata
from fastboot.statistics.evaluator_set import TileValues
from fastboot.statistics.registry import Statistic, find_statistic

#: Limits the resampled data of one batch to 512 KiB of float64.
_MAX_BATCH_ELEMENTS = 2**16


def bind_samples(
    data: Sequence[Any],
    statistic: Callable[..., Any],
    vectorized: bool | None,
    paired: bool,
    axis: int,
    batch: int | None,
    seed: ResolvedSeed,
    request: Request,
) -> tuple[Sample, tuple[int, ...]]:
    """Return the `Sample` for the estimation pipeline, and the shape of the statistic's output."""
    arrays = _read_samples(data, axis)
    if paired:
        _check_paired(data, arrays)
    sample_sizes = [array.shape[-1] for array in (arrays[:1] if paired else arrays)]
    keys = derive_keys(seed.key, range(len(sample_sizes))).tolist()
    designs = [
        make_design(n, None, None, None, ResolvedSeed(key))
        for n, key in zip(sample_sizes, keys, strict=True)
    ]
    if _can_compile(arrays, statistic):
        rows = ValidatedData(sample_sizes[0], [arrays[0].reshape(-1, sample_sizes[0]).T])
        cells = [Cell([Statistics(statistic, rows, "data")])]
        sample: Any = bind_cells(cells, compress_for_cells(cells, designs[0], request), request)
        return sample, arrays[0].shape[:-1]

    estimand = _LastAxisEstimand(arrays, statistic, vectorized, sample_sizes, batch)
    design: Any = designs[0] if len(designs) == 1 else _IndependentSamplesDesign(designs)
    layout = TileLayout(design.units, np.ones(design.n, np.uint8), design.n)
    index = ValueIndex(tuple(ValueLabel(point=(k,)) for k in range(estimand.value_count)))
    metadata = [ValueMetadata()] * len(index)
    value_order = np.arange(len(index))
    sample = Sample(
        estimand, index, metadata, value_order, design, design, layout, design.properties
    )
    return sample, estimand.shape


class _IndependentSamplesDesign(JoinedDesign):
    """Ordinary bootstraps of several samples, which interval methods treat as strata."""

    def __init__(self, parts: Sequence[Design]) -> None:
        super().__init__(parts)
        self.units = Units(self.n, compute_offsets(np.array([part.n for part in parts])))
        self.properties = parts[0].properties
        self.stratum_sizes = self.units.stratum_sizes


class _LastAxisEstimand:
    """The estimand for a SciPy-style statistic. Row indices refer to the concatenated samples."""

    def __init__(
        self,
        arrays: list[Array],
        statistic: Callable[..., Any],
        vectorized: bool | None,
        sample_sizes: list[int],
        batch: int | None,
    ) -> None:
        self._arrays = arrays
        self._statistic = statistic
        if vectorized is None:
            vectorized = "axis" in get_parameters(statistic)
        self._is_vectorized = vectorized
        self._sample_offsets = compute_offsets(np.array(sample_sizes))[:-1]
        element_count = max(1, sum(array.size for array in arrays))
        max_batch_size = max(1, _MAX_BATCH_ELEMENTS // element_count)
        self._batch_size = min(batch or max_batch_size, max_batch_size)
        copied_arrays = [array.copy() for array in arrays]  # The statistic may modify its input.
        self._estimate = np.asarray(self._call_statistic(copied_arrays), np.float64)
        self.shape = self._estimate.shape
        self.value_count = self._estimate.size
        if np.isnan(self._estimate).any() and any(
            find_missing_rows(array, "data").any() for array in arrays
        ):
            raise ValueError(
                "`data` has missing values, which make the statistic NaN. Drop them, or use "
                "fastboot.bootstrap with nan_policy='omit'."
            )

    def make_batch_config(self, total: int, rows: float) -> BatchConfig:
        return BatchConfig(self._batch_size, None)

    def compute_estimates(self) -> TileValues:
        return TileValues(self._estimate.reshape(-1, 1))

    def compute_jackknife(self, value_indices: Array) -> list[tuple[slice, Array]]:
        return []

    def reduce_tile(self, tile: Tile, only: Array | None = None) -> TileValues:
        rows = tile.rows
        if tile.size is None and np.ptp(np.diff(rows.offsets)):  # Jackknife folds differ in size.
            return TileValues(np.hstack([self._evaluate_batch(fold[None]) for fold in rows]))
        return TileValues(self._evaluate_batch(rows.values.reshape(len(rows), -1)))

    def _evaluate_batch(self, rows: Array) -> Array:
        """Map row indices of shape (batch, draws) to replicates of shape (values, batch)."""
        sample_indices = [rows.astype(np.intp)] * len(self._arrays)
        if len(self._sample_offsets) > 1:  # Unpaired: each sample has its own range of columns.
            offsets = self._sample_offsets
            split_points = [np.count_nonzero(rows[0] < offset) for offset in offsets[1:]]
            parts = np.split(sample_indices[0], split_points, axis=1)
            sample_indices = list(map(np.subtract, parts, offsets, strict=True))
        resampled = [
            array.take(indices, axis=-1)
            for array, indices in zip(self._arrays, sample_indices, strict=True)
        ]
        values = np.asarray(self._call_statistic(resampled))
        expected_shape = (*self.shape, len(rows))
        if values.shape != expected_shape:
            raise ValueError(
                "`statistic` must reduce `axis`, and put any axes that it adds first: expected "
                f"shape {expected_shape}; got {values.shape}."
            )
        return values.reshape(self.value_count, len(rows))

    def _call_statistic(self, arrays: list[Array]) -> Any:
        """Apply the statistic along the last axis. Axes that it adds come first in the output."""
        if self._is_vectorized:
            return self._statistic(*arrays, axis=-1)
        shape = np.broadcast_shapes(*(array.shape[:-1] for array in arrays))
        matrices = [
            np.broadcast_to(array, (*shape, array.shape[-1])).reshape(-1, array.shape[-1])
            for array in arrays
        ]
        matrices = [matrix if matrix.flags.writeable else matrix.copy() for matrix in matrices]
        values = np.array(list(map(self._statistic, *matrices, strict=True)))
        return np.moveaxis(values, 0, -1).reshape((*values.shape[1:], *shape))


def _can_compile(arrays: list[Array], statistic: Callable[..., Any]) -> bool:
    """Return whether `statistic` has a kernel, and `arrays` is one sample of finite numbers."""
    if len(arrays) > 1 or not isinstance(find_statistic(statistic), Statistic):
        return False
    (array,) = arrays
    return array.dtype.kind in "biuf" and array.size > 0 and bool(np.isfinite(array).all())


def _check_paired(data: Sequence[Any], arrays: list[Array]) -> None:
    if len({array.shape[-1] for array in arrays}) > 1:
        raise ValueError(
            "When `paired is True`, all samples must have the same length along `axis`"
        )
    pandas_samples = [
        (f"data[{k}]", sample) for k, sample in enumerate(data) if hasattr(sample, "iloc")
    ]
    if pandas_samples:
        check_row_alignment(pandas_samples)


def _read_samples(data: Sequence[Any], axis: int) -> list[Array]:
    """Return the samples with `axis` moved to the end, and their other axes broadcast."""
    if axis != int(axis):
        raise ValueError("`axis` must be an integer.")
    if not hasattr(data, "__len__"):
        raise ValueError("`data` must be a sequence of samples.")
    if not len(data):
        raise ValueError("`data` must contain at least one sample.")
    arrays = [
        to_array(sample, "data") if np.ndim(as_container(sample, "data")) else np.asarray(sample)
        for sample in data
    ]
    ndim = max(array.ndim for array in arrays)
    arrays = [array[(None,) * (ndim - array.ndim)] for array in arrays]
    arrays = [np.moveaxis(array, int(axis), -1) for array in arrays]
    if any(array.shape[-1] < 2 for array in arrays):
        raise ValueError(
            "each sample in `data` must contain two or more observations along `axis`."
        )
    shape = np.broadcast_shapes(*(array.shape[:-1] for array in arrays))
    return [
        np.ascontiguousarray(
            np.broadcast_to(array, (*shape, array.shape[-1])),
            np.float64 if array.dtype.kind == "f" else None,
        )
        for array in arrays
    ]
