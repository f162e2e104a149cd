"""Reading of `y_true` and the models' predictions into sources of metrics."""

from collections.abc import Mapping, Sequence
from itertools import chain
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastboot._types import Data, Name
from fastboot.api.sources import read_sources
from fastboot.estimation.metrics import (
    Metrics,
    can_be_summed,
    get_event_column,
    normalize_metric_option,
    reads_classes,
    select_default_metrics,
)
from fastboot.estimation.partitions import SourcesByArm
from fastboot.estimation.query import Query, make_unsupported_scan_error
from fastboot.estimation.request import Request
from fastboot.estimation.source import Source, make_sources_on_used_rows
from fastboot.inputs.containers import get_lazy_loader
from fastboot.inputs.named import NamedColumns
from fastboot.inputs.rows import ValidatedData, check_missing_values, read_rows
from fastboot.inputs.text import report_original_rows
from fastboot.metrics.reading import apply_threshold
from fastboot.metrics.registry import find_metric

#: Each model's (y_pred, y_score). The key is (model name,), or () for a single unnamed model.
type ModelOutputs = Mapping[tuple[Name, ...], tuple[Data, Data]]


class ScoringArguments(NamedTuple):
    """The arguments that define what is scored. Arrays may be given as column names."""

    y_true: Data
    outputs: ModelOutputs
    metrics: Any
    threshold: float | None
    pos_label: Any
    nan_policy: str
    #: The index pairs of the models that are compared. Empty if models are not compared.
    model_pairs: Sequence[tuple[int, int]] = ()

    def read_sources(
        self, data: Data, row_options: dict[str, Any], request: Request
    ) -> tuple[SourcesByArm, Request]:
        """Return the sources of the metrics, and the request that resamples them."""
        arguments = _get_arrays_by_argument_name(self.y_true, self.outputs)
        metrics = normalize_metric_option(self.metrics)
        label_arguments = _get_label_arguments(arguments)
        if get_lazy_loader(data):
            _check_metrics_support_scan(metrics)
            if _has_only_regression_metrics(metrics):
                label_arguments = []
        query = Query(self._read_table, self.nan_policy, arguments, label_arguments=label_arguments)
        sources_by_arm, request = read_sources(query, data, row_options, request)

        score_arguments = [name for name in arguments if name.startswith("y_score")]
        sources = chain.from_iterable(sources_by_arm.values())
        for name, source in zip(score_arguments, sources, strict=False):
            if isinstance(source, Metrics):
                source.check_probabilities(name)
        return sources_by_arm, request

    def _read_table(self, data: Data, for_scan: bool = False, **row_options: Any) -> SourcesByArm:
        """Return the sources for `data` in memory. With `for_scan`, it is part of a lazy table."""
        rows = read_prediction_rows(
            self.y_true, self.outputs, data, self.nan_policy, row_options, self.metrics
        )
        rows = _add_thresholded_labels(rows, self.threshold, self.pos_label)
        metrics = self.metrics
        if metrics is None:
            metrics = _select_default_metrics(rows, self.pos_label, for_scan)
        if self.model_pairs:
            return make_sources_by_model(
                self.outputs, metrics, rows, self.pos_label, self.model_pairs
            )
        return {(): _make_metric_sources(list(self.outputs), metrics, rows, self.pos_label)}


def read_prediction_rows(
    y_true: Data,
    outputs: ModelOutputs,
    data: Data,
    nan_policy: str,
    row_options: dict[str, Any],
    metrics: Any = None,
) -> ValidatedData:
    """Validate `y_true` and `outputs`, which may name columns of `data`.

    The result's `data` holds `y_true`, and then y_pred and y_score of each model in turn. Its
    `passthrough` holds the event column, if one of `metrics` has one.
    """
    arguments = _get_arrays_by_argument_name(y_true, outputs)
    _, *predictions = arguments.values()
    if y_true is None or all(prediction is None for prediction in predictions):
        raise ValueError("y_true and at least one of y_pred and y_score are required; got None.")
    named_columns = NamedColumns(data)
    event = named_columns.resolve_options({"event": get_event_column(metrics)})["event"]
    rows = read_rows(
        list(named_columns.resolve_options(arguments).items()),
        passthrough=[] if event is None else [("event", event)],
        nan_policy=nan_policy,
        class_names=_get_label_arguments(arguments) if reads_classes(metrics) else (),
        **named_columns.resolve_options(row_options),
    )
    if not rows.passthrough:
        return rows
    missing_mask = check_missing_values("event", rows.passthrough[0], nan_policy)
    return rows if missing_mask is None else rows.filter_rows(~missing_mask)


def make_sources_by_model(
    outputs: ModelOutputs,
    metrics: Any,
    rows: ValidatedData,
    pos_label: Any,
    model_pairs: Sequence[tuple[int, int]] = (),
) -> SourcesByArm:
    """Return the sources of `metrics`, with each model of `outputs` as an arm."""
    sources = _make_metric_sources([()] * len(outputs), metrics, rows, pos_label, model_pairs)
    return {model: [source] for model, source in zip(outputs, sources, strict=True)}


def _make_metric_sources(
    column_labels: list[tuple[Name, ...]],
    metrics: Any,
    rows: ValidatedData,
    pos_label: Any,
    model_pairs: Sequence[tuple[int, int]] = (),
) -> list[Source]:
    """Return a source of `metrics` for each model, labeled by its entry in `column_labels`."""

    def make_sources(rows: ValidatedData) -> list[Source]:
        return [
            Metrics(metrics, rows, pos_label, model_index, column_label)
            for model_index, column_label in enumerate(column_labels)
        ]

    return make_sources_on_used_rows(make_sources, rows, "y_true", model_pairs)


def _get_arrays_by_argument_name(y_true: Data, outputs: ModelOutputs) -> dict[str, Data]:
    """Return each array by the name that errors use for it, such as "y_pred['new']"."""
    arguments = {"y_true": y_true}
    for model, (y_pred, y_score) in outputs.items():
        suffix = "".join(f"[{name!r}]" for name in model)
        arguments |= {f"y_pred{suffix}": y_pred, f"y_score{suffix}": y_score}
    return arguments


def _get_label_arguments(arguments: Mapping[str, Data]) -> list[str]:
    """Return the names of the `arguments` that may hold class labels."""
    return [name for name in arguments if not name.startswith("y_score")]


def _check_metrics_support_scan(metrics: Mapping[Any, Any]) -> None:
    for name, metric in metrics.items():
        if not can_be_summed(metric):
            raise make_unsupported_scan_error(f"The metric {name!r}")


def _has_only_regression_metrics(metrics: Mapping[Any, Any]) -> bool:
    return bool(metrics) and all(
        find_metric(metric, "metrics").prediction_kind == "values" for metric in metrics.values()
    )


def _select_default_metrics(rows: ValidatedData, pos_label: Any, for_scan: bool) -> Any:
    """Return the default metrics for `rows`. With `for_scan`, omit those that are not sums."""
    metrics = select_default_metrics(rows, pos_label)
    if for_scan:
        metrics = list(filter(can_be_summed, metrics))
    if not metrics:
        raise make_unsupported_scan_error(
            "The AUC, which is the default for scores without a threshold,"
        )
    return metrics


def _add_thresholded_labels(
    rows: ValidatedData, threshold: float | None, pos_label: Any
) -> ValidatedData:
    """Return `rows` with each model's y_pred derived from its y_score at `threshold`."""
    if threshold is None:
        return rows
    if not isinstance(threshold, Real) or np.isnan(threshold):
        raise TypeError(f"threshold must be one number, got {threshold!r:.60}.")
    data = list(rows.data)
    missing_masks = list(rows.missing_masks)
    for label_index in range(1, len(data), 2):
        score_index = label_index + 1
        if data[label_index] is not None or data[score_index] is None:
            raise ValueError(
                "threshold derives the labels from y_score, so it requires y_score and no y_pred."
            )
        complete_mask = rows.find_complete_rows([0, score_index])
        complete_rows = rows.filter_rows(complete_mask)
        y_true, y_score = complete_rows.data[0], complete_rows.data[score_index]
        with report_original_rows(complete_rows.retained_mask):
            labels = apply_threshold(threshold, y_true, y_score, pos_label)
        # An incomplete row gets an arbitrary label, which is never read.
        data[label_index] = labels[complete_mask.cumsum() - 1]
        if missing_masks:
            missing_masks[label_index] = missing_masks[score_index]
    return rows._replace(data=data, missing_masks=missing_masks)
