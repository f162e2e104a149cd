"""Intervals for metrics, against a loop over scikit-learn's and against rapidstats."""

from functools import partial

import numpy as np
from sklearn import metrics as sklearn_metrics

import fastboot as fb
from benchmarks.cases.case import Case, Competitor, Workload, make_loop, make_rapidstats_competitor

RNG = np.random.default_rng(0)
#: Each metric's kind of prediction, scikit-learn's function, and rapidstats' method.
METRICS = {
    "accuracy": ("labels", "accuracy_score", "confusion_matrix"),
    "f1": ("labels", "f1_score", "confusion_matrix"),
    "matthews_corrcoef": ("labels", "matthews_corrcoef", "confusion_matrix"),
    "roc_auc": ("scores", "roc_auc_score", "roc_auc"),
    "average_precision": ("scores", "average_precision_score", "average_precision"),
    "log_loss": ("scores", "log_loss", None),
    "brier_score": ("scores", "brier_score_loss", "brier_loss"),
    "mean_squared_error": ("values", "mean_squared_error", "mean_squared_error"),
    "r2": ("values", "r2_score", "r2"),
    "median_absolute_error": ("values", "median_absolute_error", None),
}
#: The same for the metrics that only the sweep times.
SWEEP_METRICS = {
    "balanced_accuracy": ("labels", "balanced_accuracy_score", "confusion_matrix"),
    "precision": ("labels", "precision_score", "confusion_matrix"),
    "recall": ("labels", "recall_score", "confusion_matrix"),
    "specificity": ("labels", "confusion_matrix", "confusion_matrix"),
    "cohen_kappa": ("labels", "cohen_kappa_score", None),
    "f1_micro": ("labels", "f1_score", None),
    "precision_macro": ("labels", "precision_score", None),
    "recall_weighted": ("labels", "recall_score", None),
    "root_mean_squared_error": ("values", "root_mean_squared_error", "root_mean_squared_error"),
    "mean_absolute_error": ("values", "mean_absolute_error", None),
    "mean_absolute_percentage_error": ("values", "mean_absolute_percentage_error", None),
}
TEN_METRICS = [
    "accuracy",
    "balanced_accuracy",
    "precision",
    "recall",
    "f1",
    "matthews_corrcoef",
    "roc_auc",
    "average_precision",
    "log_loss",
    "brier_score",
]


def make_predictions(row_count):
    """Return `y_true` and the predictions, for each kind of prediction."""
    y_true, noise = RNG.normal(size=(2, row_count))
    labels, probabilities = y_true > 0.4, 1 / (1 + np.exp(-y_true - noise))
    return {
        "labels": (labels, probabilities > 0.5),
        "scores": (labels, probabilities),
        "values": (y_true, y_true + noise),
    }


def make_score_runner(*arrays, **options):
    """Return a runner that calls `score_predictions`."""
    return lambda count: fb.score_predictions(*arrays, n_resamples=count, **options)


def make_sklearn_competitor(function_name, y_true, predictions, **options):
    def run_once():
        rows = RNG.integers(len(y_true), size=len(y_true))
        return compute_metric(y_true[rows], predictions[rows], **options)

    compute_metric = getattr(sklearn_metrics, function_name)
    return Competitor("sklearn.metrics loop", make_loop(run_once))


def make_metric_workload(name, row_count, against_rapidstats=False):
    kind, function_name, method_name = (METRICS | SWEEP_METRICS)[name]
    y_true, predictions = make_predictions(row_count)[kind]
    if against_rapidstats:
        competitor = make_rapidstats_competitor(method_name, y_true, predictions)
    else:
        suffix = name.rpartition("_")[2]
        options = {"average": suffix} if suffix in ("micro", "macro", "weighted") else {}
        competitor = make_sklearn_competitor(function_name, y_true, predictions, **options)
    keyword = "y_score" if kind == "scores" else "y_pred"
    run = make_score_runner(y_true, metrics=name, **{keyword: predictions})
    return Workload(run, lambda: [competitor])


def make_ten_metrics_workload(row_count):
    predictions = make_predictions(row_count)
    run_ten, run_one = (
        make_score_runner(*predictions["labels"], y_score=predictions["scores"][1], metrics=metrics)
        for metrics in (TEN_METRICS, "average_precision")
    )
    competitor = Competitor("only average_precision", run_one, is_parallelizable=False)
    return Workload(run_ten, lambda: [competitor])


def generate_metric_cases(metrics, prefix, row_count):
    for name, (kind, _, method_name) in metrics.items():
        label = f"{prefix}: {name}, n={row_count:,}"
        factory = partial(make_metric_workload, name, row_count)
        yield Case(label, 9999, 25 if kind == "values" else 100, factory)
        if method_name:
            factory = partial(factory, against_rapidstats=True)
            yield Case(f"{label} (rapidstats)", 9999, 30 if name == "roc_auc" else 5, factory)


def generate_cases():
    for row_count in (200, 10_000, 1_000_000):
        yield from generate_metric_cases(METRICS, "metrics", row_count)
        yield Case(
            f"metrics: ten at once, n={row_count:,}",
            9999 if row_count < 10**6 else 999,
            1 / 3,
            partial(make_ten_metrics_workload, row_count),
            can_extrapolate=False,
        )
