"""The user's metrics, read together with the truth and a model's predictions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastboot._types import Array, Data, Name
from fastboot.estimation.request import read_named_items
from fastboot.estimation.source import (
    Dependence,
    Item,
    LabeledEvaluator,
    Source,
    Standardization,
    simplify_mask,
)
from fastboot.inputs.containers import take_rows, to_array, to_vector
from fastboot.inputs.labels import encode_columns, encode_values, is_text_column
from fastboot.inputs.numbers import is_duration, to_floats
from fastboot.inputs.options import emit_warning
from fastboot.inputs.rows import ValidatedData
from fastboot.inputs.table import convert_for_callable
from fastboot.inputs.text import check_not_numeric_text, report_original_rows
from fastboot.metrics.classes import find_classes
from fastboot.metrics.predictions import Predictions, has_default_positive
from fastboot.metrics.probabilities import check_extreme_probabilities, uses_logarithms
from fastboot.metrics.reading import (
    is_continuous,
    is_multilabel_target,
    read_predictions,
    read_survival_predictions,
)
from fastboot.metrics.registry import (
    UNIT_PRESERVING_METRICS,
    Metric,
    append_stratify_advice,
    find_metric,
)
from fastboot.results.index import ValueLabel
from fastboot.results.summary import format_first_items
from fastboot.statistics.callables import (
    build_callable_evaluator,
    get_function_name,
    get_prediction_kind,
)

type _One = str | Metric | Callable[..., Any]
type MetricOption = _One | Sequence[_One] | Mapping[Any, _One]


class Metrics(Source):
    """The metrics of one model. The data of `rows` are y_true, and y_pred and y_score for each."""

    def __init__(
        self,
        option: Any,
        rows: ValidatedData,
        pos_label: Any,
        model: int = 0,
        column: tuple[Name, ...] = (),
    ) -> None:
        self.rows, self._pos_label, self._column = rows, pos_label, column
        self._predicted, self._scores = 1 + 2 * model, 2 + 2 * model
        self._options, alone = read_named_items(option, "metrics", _name)
        self.single_name = next(iter(self._options)) if alone else None
        self.items = []
        for key, item in self._options.items():
            metric = item if callable(item) else find_metric(item, "metrics")
            present = (
                simplify_mask(rows.find_complete_rows([0, self._argument(metric)]))
                if rows.missing_masks
                else None
            )
            self.items.append(Item(key, present, "y_true", metric))
        self.compiled = all(isinstance(item.specification, Metric) for item in self.items)
        for item in self.items:
            if callable(item.specification) and self._argument(item.specification) == self._scores:
                _check_positive_class(item.specification, rows, self._scores, pos_label)
        self._read: dict[Any, tuple[Predictions, Array | None]] = {}

    def _argument(self, metric: Any) -> int:
        """Return which of the data a metric reads beside the truth."""
        predicted, scores = self._predicted, self._scores
        if isinstance(metric, Metric) and metric.prediction_kind == "times":
            return predicted if self.rows.data[scores] is None else scores
        if isinstance(metric, Metric):
            return predicted if metric.prediction_kind in ("labels", "values") else scores
        if self.rows.data[predicted] is None or self.rows.data[scores] is None:
            return scores if self.rows.data[predicted] is None else predicted
        return scores if _takes_scores(metric) else predicted

    def _whole(self, item: Item) -> tuple[Predictions, Array | None]:
        """Return the predictions in all the rows that an item has, and each row's place in them.

        They are read once for all segments, so that each knows all the classes.
        """
        if (key := _pattern(item)) not in self._read:
            clean = (
                self.rows if item.present_mask is None else self.rows.filter_rows(item.present_mask)
            )
            alike = [other.specification for other in self.items if _pattern(other) == key]
            reads = {metric.prediction_kind for metric in alike if isinstance(metric, Metric)}
            outputs = clean.data[self._predicted], clean.data[self._scores]
            with report_original_rows(clean.retained_mask):
                if "times" in reads:
                    event = clean.passthrough[0] if clean.passthrough else None
                    predictions = read_survival_predictions(clean.data[0], *outputs, event)
                else:
                    predictions = read_predictions(clean.data[0], *outputs, reads, self._pos_label)
            predictions.weights = clean.weights
            predictions.multiplicity = 1 if clean.frequencies is None else clean.frequencies
            self._read[key] = (
                predictions,
                None if item.present_mask is None else item.present_mask.cumsum() - 1,
            )
        return self._read[key]

    def get_centered_columns(self) -> Array:
        if not any(item.specification.prediction_kind == "values" for item in self.items):
            return np.empty((0, self.rows.n))
        return to_floats(to_vector(self.rows.data[0], "y_true"), "y_true")[None]

    def get_dependence(self, rows: Array | None) -> Dependence:
        if len(set(map(_pattern, self.items))) > 1:
            return Dependence([])
        predictions, _ = self._whole(self.items[0])
        return Dependence(
            (predictions if rows is None else predictions.take_rows(rows)).get_row_arrays()
        )

    def make_evaluator_factory(
        self,
        rows: Array | None,
        copies: Array | None,
        groups: Array | None,
        anchor: Standardization | None = None,
    ) -> Callable[[Item], LabeledEvaluator]:
        shared: dict[int, Predictions] = {}

        def measure(item: Item) -> LabeledEvaluator:
            label = ValueLabel(column=self._column, statistic=(item.key,))
            if not isinstance(item.specification, Metric):
                return self._call(item.specification, label, rows)
            whole, places = self._whole(item)
            if rows is not None and id(whole) not in shared:
                at = rows if places is None else places[rows]
                shared[id(whole)] = whole.take_rows(at, 1 if copies is None else copies)
            predictions = shared.get(id(whole), whole)
            if anchor is not None:
                predictions = replace(predictions, center=anchor.centre, scale=anchor.scale)
            return self._compile(item.specification, label, predictions)

        return measure

    def _compile(
        self, metric: Metric, label: ValueLabel, predictions: Predictions
    ) -> LabeledEvaluator:
        measure, option = metric.build_evaluator(predictions), self._options[label.statistic[0]]
        in_units = str(option).removeprefix("neg_") in UNIT_PRESERVING_METRICS
        known: dict[str, Any] = {
            "is_duration": in_units and is_duration(to_array(self.rows.data[0][:999], "y_true")),
            "is_loss": metric.is_loss,
        }
        # Strata cannot give a segment a class that it lacks.
        advised = None if self.rows.by or self.rows.between else metric
        measure.metadata = [
            traits._replace(
                undefined_when=append_stratify_advice(traits.undefined_when, advised), **known
            )
            for traits in measure.metadata
        ]
        if measure.value_labels is None:
            return LabeledEvaluator(measure, [label], [0])
        label = (
            label
            if self.single_name is None or metric.is_per_class
            else label._replace(statistic=())
        )
        labels = [label._replace(point=(point,)) for point in measure.value_labels]
        return LabeledEvaluator(measure, labels, [0] * len(labels))

    def _call(
        self, metric: Callable[..., Any], label: ValueLabel, rows: Array | None
    ) -> LabeledEvaluator:
        by_row = self.rows.data[0], self.rows.data[self._argument(metric)], self.rows.weights
        *pair, weights = by_row if rows is None else (take_rows(data, rows) for data in by_row)
        function = build_callable_evaluator(
            metric, [convert_for_callable(data, "y_pred") for data in pair], weights
        )
        if function.labels is None:
            return LabeledEvaluator(function, [label], [0])
        labels = [label._replace(point=(point,)) for point in function.labels]
        return LabeledEvaluator(function, labels, [0] * len(labels))

    def check_probabilities(self, name: str) -> None:
        """Report probabilities of 0 or 1 in the argument `name`, if a metric takes their log."""
        items = [item for item in self.items if uses_logarithms(item.specification)]
        if not items or (predictions := self._whole(items[0])[0]).is_multilabel:
            return
        kept, present = self.rows.retained_mask, items[0].present_mask
        rows = np.arange(self.rows.n) if kept is None else np.flatnonzero(kept)
        rows = rows if present is None else rows[present]
        check_extreme_probabilities(predictions, [item.specification for item in items], rows, name)

    def warn_of_fixed_prevalence(self, strata: Array) -> None:
        """Name the metrics that depend on the classes' shares, if these strata hold those fixed."""
        names = [
            str(key)
            for key, _, _, metric in self.items
            if isinstance(metric, Metric)
            and metric.prediction_kind not in ("values", "times")
            and not metric.ignores_prevalence
        ]
        if (
            names
            and encode_columns(
                [strata, encode_values(self.rows.data[0], "y_true").codes], "strata"
            ).max()
            == strata.max()
        ):
            emit_warning(
                "strata fixes the class proportions, so the interval for "
                f"{format_first_items(names)} is valid only at that prevalence. Omit strata unless "
                "the data were sampled by class."
            )


def _check_positive_class(
    metric: Callable[..., Any], rows: ValidatedData, score_index: int, pos_label: Any
) -> None:
    """Refuse a scikit-learn function that would take a score vector for another class's."""
    if not getattr(metric, "__module__", "").startswith("sklearn."):
        return
    truth, scores = rows.data[0], rows.data[score_index]
    if not is_text_column(truth, "y_true") or is_multilabel_target(scores):
        return
    classes = find_classes(
        [encode_values(rows.filter_rows(rows.find_complete_rows([0])).data[0], "y_true")], None
    )
    if len(classes) == 2 and not has_default_positive(classes) and pos_label != classes[1]:
        raise ValueError(
            f"scikit-learn's {get_function_name(metric)} takes y_score as the score of class "
            f"{classes[1]!r}, but pos_label={pos_label!r}. Pass pos_label with a metric's name, "
            "such as 'roc_auc', or pass a boolean y_true."
        )


def _pattern(item: Item) -> tuple[bytes | None, bool]:
    """Return a key that is equal for the items that can share their predictions."""
    rows = None if item.present_mask is None else np.packbits(item.present_mask).tobytes()
    return rows, isinstance(
        item.specification, Metric
    ) and item.specification.prediction_kind == "times"


def get_event_column(option: Any) -> Data:
    """Return the column that tells events from censoring, if some metric has one."""
    items = normalize_metric_option(option).values()
    events = [item.event for item in items if isinstance(item, Metric) and item.event is not None]
    if len(events) > 1:
        raise ValueError(f"metrics may include at most one concordance; got {len(events)}.")
    return events[0] if events else None


def reads_classes(option: Any) -> bool:
    """Tell whether the default or some compiled metrics take class labels. Callables may not."""
    compiled = [item for item in normalize_metric_option(option).values() if not callable(item)]
    reads = {find_metric(item, "metrics").prediction_kind for item in compiled}
    return option is None or bool(reads - {"values", "times"})


def can_be_summed(metric: Any) -> bool:
    """Tell whether a scan serves a metric: a function of sums, or a quantile of the errors."""
    if callable(metric):
        return False
    found = find_metric(metric, "metrics")
    return not found.scans_rows or found is find_metric("median_absolute_error", "metrics")


def normalize_metric_option(option: Any) -> dict[Name, Any]:
    """Return the metrics that were asked for, by name."""
    return {} if option is None else read_named_items(option, "metrics", _name)[0]


def select_default_metrics(rows: ValidatedData, pos_label: Any) -> list[str]:
    """Return the metrics that suit all the models' predictions."""
    # Text selects the metrics of classes, which would be wrong for numbers that were read as text.
    for name, data in [("y_true", rows.data[0]), *(("y_pred", data) for data in rows.data[1::2])]:
        if data is not None and is_text_column(data, name):
            advice = "If these are class labels, pass metrics explicitly."
            with report_original_rows(rows.retained_mask):
                check_not_numeric_text(data, name, advice, allow_integers=True)
    complete = rows.filter_rows(rows.find_complete_rows())
    complete.check_row_count("y_true")
    outputs = zip(complete.data[1::2], complete.data[2::2], strict=True)
    usual = [_usual_metrics(complete.data[0], *output, pos_label) for output in outputs]
    return [name for name in usual[0] if all(name in names for names in usual)] or usual[0]


def _takes_scores(metric: Callable[..., Any]) -> bool:
    """Tell by the name of its second parameter whether a function takes scores or labels."""
    if kind := get_prediction_kind(metric):
        return kind == "scores"
    raise ValueError(
        "Both y_pred and y_score were given, and the parameter names of "
        f"{get_function_name(metric)} do not identify which one it takes. Wrap it as lambda "
        "y_true, y_pred: ... or lambda y_true, y_score: ..."
    )


def _name(item: Any) -> Name:
    return get_function_name(item) if callable(item) else getattr(item, "name", item)


def _usual_metrics(truth: Data, predicted: Data, scores: Data, pos_label: Any) -> list[str]:
    if is_multilabel_target(truth):
        of_labels = ["accuracy", "f1_micro", "f1_macro"] * (predicted is not None)
        return of_labels + ["roc_auc", "average_precision"] * (scores is not None)
    continuous = is_continuous(truth, "y_true")
    labels = None if continuous else encode_values(truth, "y_true")
    if scores is None and (labels is None or is_continuous(predicted, "y_pred")):
        if labels is not None and set(labels.values.tolist()) <= {0, 1}:
            raise ValueError(
                "y_true is 0 or 1, but y_pred is continuous. Pass probabilities as y_score, or "
                "name regression metrics in metrics."
            )
        return ["r2", "root_mean_squared_error", "mean_absolute_error"]
    columns = [labels or encode_values(truth, "y_true")]
    columns += [] if predicted is None else [encode_values(predicted, "y_pred")]
    classes, names = find_classes(columns, pos_label), []
    if predicted is not None:
        positive = len(classes) <= 2 and (pos_label is not None or 1 in classes)
        average = "" if positive else "_macro"
        names += ["accuracy", *(name + average for name in ("precision", "recall", "f1"))]
    if scores is not None:
        values = to_array(scores, "y_score")
        names.append("roc_auc_ovr" if values.shape[1:] > (2,) else "roc_auc")
        if values.dtype.kind in "biuf" and values.min() >= 0 and values.max() <= 1:
            names += ["log_loss", "brier_score"]
    return names
