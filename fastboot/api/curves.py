"""`curve`: ROC, precision-recall, calibration and net benefit curves, with confidence bands."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastboot._docs import insert_shared_docs
from fastboot._types import Array, Auto, Frame, Labels, MethodName, Name, NanPolicy, Seed, Table
from fastboot.api.prediction_sources import (
    ModelOutputs,
    make_sources_by_model,
    read_prediction_rows,
)
from fastboot.estimation.partitions import build_partitions
from fastboot.estimation.pipeline import infer_values
from fastboot.estimation.request import DEFAULT_STATISTIC_RESAMPLES, Request
from fastboot.execution.scheduler import Scheduler
from fastboot.inputs.options import check_choice
from fastboot.inputs.rows import ValidatedData
from fastboot.inputs.text import report_original_rows
from fastboot.metrics.operating_points import PrecisionEvaluator, TruePositiveRateEvaluator
from fastboot.metrics.predictions import Predictions
from fastboot.metrics.reading import read_finite_values, read_predictions
from fastboot.metrics.registry import Metric, PredictionKind
from fastboot.metrics.risk_curves import build_calibration_curve, build_net_benefit_curve
from fastboot.resampling.resamples import Resamples
from fastboot.resampling.sampler import Scheme
from fastboot.results.index import DEFAULT_LEVEL_NAMES
from fastboot.results.plotting.specification import ReferenceLine
from fastboot.results.result import Result
from fastboot.statistics.evaluator import Evaluator


class _CurveType(NamedTuple):
    """The computation and the axis labels for one value of `curve`'s parameter `kind`."""

    #: Builds the evaluator from the predictions and the grid.
    build_evaluator: Callable[[Predictions, Any], Evaluator]
    prediction_kind: PredictionKind
    x_label: str
    y_label: str
    #: The legend label of the reference line, and its y values as a function of x and prevalence.
    reference_label: str
    compute_reference: Callable[[Array, float], Any]


_CURVE_TYPES = {
    "roc": _CurveType(
        TruePositiveRateEvaluator,
        "rank",
        "false positive rate",
        "sensitivity",
        "chance",
        lambda x, prevalence: x,
    ),
    "precision_recall": _CurveType(
        PrecisionEvaluator,
        "rank",
        "recall",
        "precision",
        "chance",
        lambda x, prevalence: prevalence + 0 * x,
    ),
    "calibration": _CurveType(
        build_calibration_curve,
        "probability",
        "predicted risk",
        "observed risk",
        "ideal",
        lambda x, prevalence: x,
    ),
    "net_benefit": _CurveType(
        build_net_benefit_curve,
        "probability",
        "threshold",
        "net benefit",
        "treat all, or none",
        lambda x, prevalence: np.maximum(prevalence - (1 - prevalence) * x / (1 - x), 0),
    ),
}


@insert_shared_docs
def curve(
    y_true: ArrayLike,
    y_score: Table | Mapping[Any, Table],
    kind: Literal["roc", "precision_recall", "calibration", "net_benefit"] = "roc",
    *,
    grid: ArrayLike | None = None,
    pos_label: Name = None,
    by: Labels | None = None,
    data: Frame | None = None,
    n_resamples: int = DEFAULT_STATISTIC_RESAMPLES,
    scheme: Scheme | None = None,
    groups: Labels | None = None,
    strata: Labels | None = None,
    resamples: Resamples | None = None,
    confidence_level: float = 0.95,
    method: MethodName = "auto",
    nan_policy: NanPolicy = "raise",
    sample_weight: ArrayLike | None = None,
    frequencies: ArrayLike | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Auto = "auto",
) -> Result:
    """Estimate a performance curve of a binary classifier, with a confidence band.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        The true labels.
    y_score : array-like of shape (n,) or (n, 2), or a dict of them
        The positive class's scores, or those of several models by name. Calibration and net benefit
        need probabilities.
    kind : {"roc", "precision_recall", "calibration", "net_benefit"}, default "roc"
        Sensitivity against the false positive rate, precision against recall, observed against
        predicted risk, or net benefit against the threshold.
    grid : array-like, optional
        Increasing values within [0, 1] on the x axis. The default is 0.01 to 0.99 for the
        first two kinds, and otherwise 50 values over the central 95% of the predictions.
    {pos_label}
    {by}
    {data}
    n_resamples : int, default 9999
        The number of resamples.
    {design}
    {resamples}
    {interval}
    {nan_policy}
    {sample_weight}
    {frequencies}
    {random_state}
    {execution}

    Returns
    -------
    Result
        A value for each point of `x`, labeled by segment, then by model, then by that point. `low`
        and `high` are pointwise bounds. `plot` and `interval` take ``simultaneous=True``.

    See Also
    --------
    score_predictions : Scalar metrics, such as the area under the curve.

    References
    ----------
    Vickers and Elkin (2006), "Decision curve analysis".

    Examples
    --------
    >>> import fastboot as fb
    >>> roc = fb.curve([0, 0, 1, 0, 1, 1] * 9, [1, 2, 3, 4, 5, 6] * 9, grid=[0.1, 0.5])
    >>> roc.x.tolist(), roc.estimate.round(2).tolist()
    ([0.1, 0.5], [0.67, 1.0])
    """
    request = Request(
        n_resamples, scheme, resamples, random_state,
        confidence_level, method, "two-sided", Scheduler(n_jobs, progress),
    )  # fmt: skip
    curve_type = _CURVE_TYPES[check_choice(kind, "kind", _CURVE_TYPES)]
    row_options = {
        "by": by,
        "groups": groups,
        "strata": strata,
        "sample_weight": sample_weight,
        "frequencies": frequencies,
    }
    outputs = _to_model_outputs(y_score)
    rows = read_prediction_rows(y_true, outputs, data, nan_policy, row_options)
    scores, prevalence = _read_scores_and_prevalence(rows, curve_type.prediction_kind, pos_label)
    x = _make_default_grid(scores, kind) if grid is None else _read_grid(grid, kind)

    metric = _make_curve_metric(curve_type, x)
    sources_by_model = make_sources_by_model(outputs, metric, rows, pos_label)
    level_names = DEFAULT_LEVEL_NAMES._replace(arm=("model",), point=(curve_type.x_label,))
    result = infer_values(build_partitions(sources_by_model, request), request, level_names)

    # The other reference lines depend on the prevalence, which differs between segments.
    reference = None
    if by is None or kind in ("roc", "calibration"):
        reference_y = curve_type.compute_reference(x, prevalence)
        reference = ReferenceLine(curve_type.reference_label, x, reference_y)
    return result._replace(
        _is_curve=True, _reference=reference, _index=replace(result._index, is_scalar=False)
    )


def _to_model_outputs(y_score: Any) -> ModelOutputs:
    if isinstance(y_score, Mapping):
        return {(name,): (None, scores) for name, scores in y_score.items()}
    return {(): (None, y_score)}


def _make_curve_metric(curve_type: _CurveType, x: Array) -> Metric:
    """Return a metric with one value for each point of the grid `x`."""
    build_evaluator = partial(_build_curve_evaluator, curve_type.build_evaluator, x.tolist())
    return Metric(build_evaluator, curve_type.prediction_kind, 1, name=curve_type.y_label)


def _build_curve_evaluator(
    build_evaluator: Callable[[Predictions, Any], Evaluator],
    grid: list[float],
    predictions: Predictions,
) -> Evaluator:
    evaluator = build_evaluator(predictions, grid)
    evaluator.value_labels = grid
    return evaluator


def _read_scores_and_prevalence(
    rows: ValidatedData, prediction_kind: PredictionKind, pos_label: Any
) -> tuple[Array, float]:
    """Return all models' scores for the positive class, and that class's weighted proportion."""
    complete = rows.filter_rows(rows.find_complete_rows())
    complete.check_row_count("y_true")
    y_true = complete.data[0]
    scores = []
    for y_score in complete.data[2::2]:
        with report_original_rows(complete.retained_mask):
            predictions = read_predictions(y_true, None, y_score, {prediction_kind}, pos_label)
        if predictions.is_multilabel:
            raise ValueError(
                "curve requires y_true with one column of labels; got multilabel data."
            )
        positive_class = predictions.get_positive_class("A curve", defaults_to_label_one=False)
        scores.append(predictions.get_class_scores(predictions.ranking_score, positive_class))
    factors = [factor for factor in (complete.weights, complete.frequencies) if factor is not None]
    weights = np.prod(factors, axis=0) if factors else None
    prevalence = np.average(predictions.true_class == positive_class, weights=weights)
    return np.concatenate(scores), float(prevalence)


def _make_default_grid(scores: Array, kind: str) -> Array:
    """Return 0.01 to 0.99 for a ranking curve, or else 50 points over the central 95% of scores."""
    if _CURVE_TYPES[kind].prediction_kind != "probability":
        return np.arange(1, 100) / 100
    # Net benefit divides by 1 - threshold.
    max_x = 0.95 if kind == "net_benefit" else 1
    low, high = np.quantile(scores, [0.025, 0.975]).clip(max=max_x)
    return np.unique([float(f"{x:.4g}") for x in np.linspace(low, high, 50)])


def _read_grid(grid: Any, kind: str) -> Array:
    x = read_finite_values(np.atleast_1d(grid), "grid")
    excludes_one = kind == "net_benefit"
    is_in_range = len(x) and x[0] >= 0 and (x[-1] < 1 if excludes_one else x[-1] <= 1)
    if not is_in_range or (np.diff(x) <= 0).any():
        allowed_range = "[0, 1)" if excludes_one else "[0, 1]"
        raise ValueError(
            f"grid must be increasing within {allowed_range} for kind={kind!r}; got {grid!r:.60}."
        )
    return x
