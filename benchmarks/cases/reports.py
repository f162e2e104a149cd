"""The metrics and the band of a test-set report, against loops."""

from functools import partial

import numpy as np
from sklearn import metrics

import fastboot as fb
from benchmarks.cases.case import Case, Competitor, Workload, make_loop_workload
from benchmarks.competitors.runners import run_lifelines_loop

RNG = np.random.default_rng(0)


def make_cohort(row_count):
    """Return each patient's predicted risk and event indicator."""
    risks = RNG.beta(2, 4, row_count)
    return risks, RNG.random(row_count) < risks


def make_clinical_metrics_workload(row_count):
    def run_fastboot(resample_count):
        return fb.score_predictions(
            events, y_score=risks, n_resamples=resample_count, **options
        ).low

    def run_once():
        rows = RNG.integers(row_count, size=row_count)
        y_true, y_score = events[rows], risks[rows]
        scores = metrics.precision_recall_fscore_support(y_true, y_score >= 0.3, average="binary")
        return scores, metrics.roc_auc_score(y_true, y_score, max_fpr=0.2)

    risks, events = make_cohort(row_count)
    options = {"threshold": 0.3, "metrics": ["sensitivity", "ppv", fb.metrics.partial_auc(0.2)]}
    return make_loop_workload(run_fastboot, run_once, "a loop on scikit-learn")


def make_roc_band_workload(row_count):
    def run_fastboot(resample_count):
        return fb.curve(events, risks, n_resamples=resample_count).low

    def run_once():
        rows = RNG.integers(row_count, size=row_count)
        return np.interp(np.arange(1, 100) / 100, *metrics.roc_curve(events[rows], risks[rows])[:2])

    risks, events = make_cohort(row_count)
    return make_loop_workload(run_fastboot, run_once, "a loop on scikit-learn")


def make_concordance_workload(row_count):
    def run_fastboot(resample_count):
        return fb.score_predictions(durations, n_resamples=resample_count, **options).low

    risks, events = make_cohort(row_count)
    durations = RNG.exponential(1 / risks)
    options = {"y_score": risks, "metrics": fb.metrics.concordance(events)}
    run_loop = partial(run_lifelines_loop, durations, risks, events)
    competitor = Competitor("a loop on lifelines", run_loop, environment="lifelines")
    return Workload(run_fastboot, lambda: [competitor])


def generate_cases():
    for name, target_ratio, make_workload in [
        ("clinical metrics", 100, make_clinical_metrics_workload),
        ("ROC band", 100, make_roc_band_workload),
        ("concordance", 30, make_concordance_workload),
    ]:
        for row_count, resample_count in [(200, 9999), (10_000, 9999), (1_000_000, 199)]:
            factory = partial(make_workload, row_count)
            yield Case(f"report: {name}, {row_count:,} rows", resample_count, target_ratio, factory)
