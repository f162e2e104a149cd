"""The steps of `bootstrap_model`: refit a model on each resample, and read its statistics."""

import functools
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastboot._types import Array, Auto, Estimator, Name
from fastboot.arrays.ragged import compute_slices
from fastboot.estimation.binding import check_design
from fastboot.estimation.request import Request
from fastboot.estimation.sample import Sample
from fastboot.execution.fit_log import FitLog
from fastboot.execution.memory import allocate_array
from fastboot.execution.scheduler import BatchConfig
from fastboot.inputs.rows import ValidatedData
from fastboot.learners.fallback import FittedModel
from fastboot.learners.protocol import ModelBatch
from fastboot.learners.selection import LearnerSelection, select_learner
from fastboot.learners.wild import WildLearner
from fastboot.model_evaluation.attributes import get_reference_categories, read_attribute
from fastboot.model_evaluation.components import check_identified
from fastboot.model_evaluation.problems import (
    compute_max_row_count,
    encode_sorted_groups,
    make_problem,
)
from fastboot.model_evaluation.splits import draw_training_tile
from fastboot.resampling.design import Design
from fastboot.resampling.resamples import Resamples
from fastboot.resampling.schemes.wild import MultiplierSampler, WildDesign
from fastboot.resampling.tile import Tile
from fastboot.results.index import DEFAULT_LEVEL_NAMES, ValueIndex, ValueLabel
from fastboot.statistics.callables import align_output, get_output_labels, read_output
from fastboot.statistics.evaluator import Family, ValueMetadata
from fastboot.statistics.evaluator_set import TileValues

_UNDEFINED_REASON = (
    "a resample lacks a feature, category or class, or a feature is constant or collinear in it"
)


def make_refit_design(
    request: Request, validated: ValidatedData, compiled: Auto
) -> tuple[Design, Request]:
    """Return the design, and `request` with the resamples of a wild bootstrap set."""
    design = request.make_design(validated)
    if isinstance(design.sampler, MultiplierSampler):
        design = WildDesign(design, request.resample_ids)
        request = replace(request, resamples=Resamples._from_design(design, design.resample_ids))
        if compiled is True:
            raise ValueError(
                "compiled=True, but Wild() is not compiled. For least squares, use regress."
            )
    else:
        design.require_indices("bootstrap_model")
    check_design(design, request.method)
    return design, request


def select_refit_learner(
    estimator: Estimator,
    validated: ValidatedData,
    fit_params: dict[str, Any],
    design: Design,
    compiled: Auto,
) -> LearnerSelection:
    """Return the learner that refits `estimator` on the resamples of `design`."""
    problem = make_problem(
        estimator,
        validated,
        fit_params,
        design.key,
        groups=encode_sorted_groups(design.units, validated.groups),
        max_row_count=compute_max_row_count(design),
        is_inspected=True,
    )
    if not isinstance(design, WildDesign):
        return select_learner(problem, compiled)
    selection = select_learner(problem, False)
    with problem.capture_fit_log():
        learner = WildLearner(problem, selection.get_full_fit(), design.units)
    return selection._replace(
        learner=learner, fallback_reason="the wild bootstrap refits on a new y"
    )


class _ExtraValue(NamedTuple):
    """A value of one resample's fit that the fit on all rows lacks, such as another feature's."""

    statistic_index: int
    output_label: Name
    tile_index: int
    value: float


class _TileStatistics(NamedTuple):
    """The statistics of the fits on one tile."""

    #: Shape (values, resamples).
    values: Array
    extra_values: list[_ExtraValue]
    log: FitLog


class _ModelEstimand:
    """The `Estimand` whose values are `statistics`: attribute names or functions of a model."""

    def __init__(self, selection: LearnerSelection, statistics: list[Any]) -> None:
        self._learner = selection.learner
        self._statistics = statistics
        full_fit = selection.get_full_fit()
        all_rows = np.arange(selection.learner.problem.n)
        self._reference_categories = get_reference_categories(full_fit.model)
        outputs = [self._read_statistic(full_fit, statistic, all_rows) for statistic in statistics]
        for output, statistic in zip(outputs, statistics, strict=True):
            if output is None and not callable(statistic):
                raise ValueError(
                    f"statistic={statistic!r} is not identified: no row of X has the reference "
                    "category that a OneHotEncoder drops."
                )
        #: For each statistic, the labels of its values on all rows, or None for a scalar.
        self.output_labels = [get_output_labels(output) for output in outputs]
        estimates = list(map(align_output, outputs, self.output_labels, strict=True))
        self._slices = compute_slices(map(len, estimates))
        # The last value is always NaN. It is the estimate of every `_ExtraValue`.
        self._estimates = np.concatenate([*estimates, [np.nan]])
        self.value_count = len(self._estimates)

    def make_batch_config(self, resample_count: int, row_count: float) -> BatchConfig:
        batch_config = self._learner.make_batch_config(resample_count)
        if any(map(callable, self._statistics)):  # The cost of Python functions is unknown.
            return batch_config._replace(nanoseconds_per_resample=None)
        return batch_config

    def compute_estimates(self) -> TileValues:
        return TileValues(self._estimates[:, None])

    def compute_jackknife(self, value_indices: Array) -> list[tuple[slice, Array]]:
        return []

    def reduce_tile(self, tile: Tile, value_indices: Array | None = None) -> TileValues:
        return TileValues(self.refit_tile(tile).values)

    def refit_tile(self, tile: Tile) -> _TileStatistics:
        """Fit each resample of `tile`, and read its statistics. A failure gives NaN."""
        values = np.full((len(tile.resample_ids), self.value_count), np.nan)
        extra_values = []
        with self._learner.problem.capture_fit_log() as log:
            for batch in self._learner.fit_tile(tile, log):
                batch_values = values[batch.tile_indices.start : batch.tile_indices.stop]
                unread_indices = self._read_batch_attributes(batch, batch_values)
                if not unread_indices:
                    continue
                for k, tile_index in enumerate(batch.tile_indices):
                    fitted = FittedModel(batch.get_estimator(k), None, batch.columns)
                    try:
                        extra_values += self._read_model_statistics(
                            fitted, unread_indices, tile, tile_index, values[tile_index]
                        )
                    except Exception as error:  # Such as a category absent from the resample.
                        values[tile_index] = np.nan
                        log.record_failure(error)
        return _TileStatistics(values.T, extra_values, log)

    def _read_batch_attributes(self, batch: ModelBatch, out: Array) -> list[int]:
        """Write the attributes that `batch` has as arrays to `out`. Return the others' indices."""
        unread_indices = []
        for k, statistic in enumerate(self._statistics):
            values = None if callable(statistic) else batch.get_attribute(statistic)
            if values is None:
                unread_indices.append(k)
            else:
                out[:, self._slices[k]] = values
        return unread_indices

    def _read_model_statistics(
        self,
        fitted: FittedModel,
        statistic_indices: list[int],
        tile: Tile,
        tile_index: int,
        out: Array,
    ) -> list[_ExtraValue]:
        """Write the statistics of one model to `out`, and return the values with new labels."""
        extra_values = []
        for k in statistic_indices:
            statistic, known_labels = self._statistics[k], self.output_labels[k]
            if callable(statistic):
                output = statistic(fitted.model)
            elif get_reference_categories(fitted.model) != self._reference_categories:
                continue  # With another reference category, a coefficient is another contrast.
            elif (output := self._read_statistic(fitted, statistic, tile.rows[tile_index])) is None:
                continue
            out[self._slices[k]] = align_output(output, known_labels)
            labels, values = read_output(output)
            if not (labels and known_labels and values.ndim == 1):
                continue
            if new_labels := set(labels) - set(known_labels):
                extra_values += [
                    _ExtraValue(k, label, tile_index, value)
                    for label, value in zip(labels, values, strict=True)
                    if label in new_labels
                ]
        return extra_values

    def _read_statistic(self, fitted: FittedModel, statistic: Any, rows: Array) -> Any:
        if callable(statistic):
            return statistic(fitted.model)
        return read_attribute(fitted, statistic, self._learner.problem, rows)


def compute_model_replicates(
    selection: LearnerSelection,
    statistics: dict[Name, Any],
    is_single: bool,
    design: Design,
    request: Request,
) -> tuple[Sample, TileValues]:
    """Refit on all resamples, and return the `Sample` of `statistics` and its replicates.

    The labels are known only after all fits, because a resample may select other features.
    `is_single` says whether the user passed one statistic, and not a list or dict.
    """
    for statistic in statistics.values():
        if isinstance(statistic, str):
            check_identified(selection.get_full_fit().model, statistic)
    problem = selection.learner.problem
    estimand = _ModelEstimand(selection, list(statistics.values()))
    values, extra_replicates = _collect_replicates(estimand, design, request, selection.log)
    selection.log.emit_warnings()

    # Each value is keyed by (statistic index, output label), and they are sorted by statistic.
    full_fit_keys = [
        (k, label) for k, labels in enumerate(estimand.output_labels) for label in labels or [()]
    ]
    value_keys = [*full_fit_keys, *extra_replicates]
    sort_order = np.argsort([k for k, _ in value_keys], kind="stable")
    value_keys = [value_keys[i] for i in sort_order]
    replicates = np.vstack([values[:-1], *extra_replicates.values()])[sort_order]
    estimand_indices = np.minimum(sort_order, len(full_fit_keys))
    names = list(statistics)
    index = ValueIndex(
        tuple(_make_label(names[k], label, is_single) for k, label in value_keys),
        is_single and estimand.output_labels[0] is None,
        levels=DEFAULT_LEVEL_NAMES._replace(point=("feature",)),
        single_name=names[0] if is_single else None,
    )

    reason = selection.log.describe_failures(problem.labels is not None) or _UNDEFINED_REASON
    families: list[Family] = [
        "coefficient" if statistic in ("coef_", "intercept_") else "model"
        for statistic in statistics.values()
    ]
    metadata = [ValueMetadata(families[k], undefined_when=reason) for k, _ in value_keys]
    properties = design.properties
    if problem.inner_split_name and not design.is_fractional:
        # Each fit used only the distinct rows.
        properties = properties._replace(
            scale_factor=properties.scale_factor * design.compute_distinct_scale_factor(),
            is_off_center=True,
        )
        estimates = estimand.compute_estimates().values[estimand_indices]
        sample_ranges = _infer_sample_ranges(np.hstack([estimates, replicates]))
        metadata = [
            value_metadata._replace(sample_range=sample_range)
            for value_metadata, sample_range in zip(metadata, sample_ranges, strict=True)
        ]
    layout = design.make_layout()
    sample = Sample(estimand, index, metadata, estimand_indices, design, design, layout, properties)
    return sample, TileValues(replicates)


def _collect_replicates(
    estimand: _ModelEstimand, design: Design, request: Request, log: FitLog
) -> tuple[Array, dict[tuple[int, Name], Array]]:
    """Return the replicates of `estimand`, and the extra ones by (statistic index, label)."""
    resample_count = len(request.resample_ids)
    shape = estimand.value_count, resample_count
    values = allocate_array(shape, np.float64, "Ask for fewer resamples.")
    extra_replicates: dict[tuple[int, Name], Array] = {}

    def store_tile(resample_indices: range, tile: _TileStatistics) -> None:
        values[:, resample_indices.start : resample_indices.stop] = tile.values
        log.merge_log(tile.log)
        for extra_value in tile.extra_values:
            key = extra_value.statistic_index, extra_value.output_label
            if key not in extra_replicates:
                extra_replicates[key] = np.full(resample_count, np.nan)
            extra_replicates[key][resample_indices[extra_value.tile_index]] = extra_value.value

    task = functools.partial(_draw_and_refit, estimand, design, request.resample_ids)
    batch_config = estimand.make_batch_config(resample_count, design.n)
    request.scheduler.run_task(task, resample_count, batch_config, store_tile)
    return values, extra_replicates


def _draw_and_refit(
    estimand: _ModelEstimand, design: Design, resample_ids: range, resample_indices: range
) -> _TileStatistics:
    tile_ids = resample_ids[resample_indices.start : resample_indices.stop]
    return estimand.refit_tile(draw_training_tile(design, tile_ids))


def _make_label(statistic_name: Name, output_label: Name, is_single: bool) -> ValueLabel:
    point = output_label if isinstance(output_label, tuple) else (output_label,)
    return ValueLabel(statistic=() if is_single and point else (statistic_name,), point=point)


def _infer_sample_ranges(values: Array) -> list[tuple[float, float]]:
    """Return the narrowest of [0, 1], [0, inf] and [-inf, inf] that holds each row of `values`.

    This keeps a rescaled interval within limits that no fit crossed.
    """
    has_negative = (values < 0).any(axis=1)
    exceeds_one = (values > 1).any(axis=1)
    lows = np.where(has_negative, -np.inf, 0.0)
    highs = np.where(has_negative | exceeds_one, np.inf, 1.0)
    return list(zip(lows, highs, strict=True))
