"""Intervals for statistics, against SciPy, foostrap and rapidstats."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

import fastboot as fb
from benchmarks.cases.case import (
    Case,
    Competitor,
    Workload,
    make_foostrap_competitor,
    make_rapidstats_competitor,
)
from fastboot.compat.scipy import bootstrap as drop_in_bootstrap

RNG = np.random.default_rng(0)


def compute_pearson(x, y, axis):
    x, y = x - x.mean(axis, keepdims=True), y - y.mean(axis, keepdims=True)
    return np.vecdot(x, y) / np.sqrt(np.vecdot(x, x) * np.vecdot(y, y))


def compute_ratio(x, y, axis):
    return x.sum(axis) / y.sum(axis)


def compute_peak_to_mean(x, axis):
    return x.max(axis) / x.mean(axis)


class Statistic(NamedTuple):
    fastboot_statistic: Any
    scipy_statistic: Callable
    #: None if foostrap does not support the statistic.
    foostrap_options: dict | None
    #: The target ratios for a small sample and for a large one.
    target_ratios: tuple[float, float] = (2, 5)
    column_count: int = 1


_P95 = fb.statistics.quantile(0.95)
STATISTICS = {
    "mean": Statistic("mean", np.mean, {}),
    "std": Statistic("std", np.std, {"statistic": "std"}),
    "ratio": Statistic("ratio", compute_ratio, {"statistic": "ratio"}, column_count=2),
    "pearson": Statistic("pearson", compute_pearson, {"statistic": "pearson"}, column_count=2),
    "median": Statistic("median", np.median, {"statistic": "quantile"}, (5, 15)),
    "p95": Statistic(
        _P95, partial(np.quantile, q=0.95), {"statistic": "quantile", "q": 0.95}, (5, 15)
    ),
    "vectorized callable": Statistic(compute_peak_to_mean, compute_peak_to_mean, None, (1, 1.5)),
}


def make_bootstrap_runner(data, *arguments, **options):
    """Return a runner that calls `fastboot.bootstrap`."""
    return lambda count: fb.bootstrap(data, *arguments, n_resamples=count, **options)


def make_scipy_competitors(columns, statistic, **options):
    """Return SciPy at two batch sizes, with percentile intervals: its BCa takes quadratic time."""

    def run_scipy(batch_size, resample_count):
        return stats.bootstrap(
            columns,
            statistic,
            n_resamples=resample_count,
            batch=batch_size,
            method="percentile",
            rng=0,
            **options,
        )

    batch_sizes = {max(1, value_count // columns[0].size) for value_count in (2**15, 2**18)}
    return [Competitor(f"SciPy, batch={size}", partial(run_scipy, size)) for size in batch_sizes]


def make_interval_competitors(name, *columns):
    """Return every competitor that supports the statistic `name`."""
    statistic, table = STATISTICS[name], np.column_stack(columns).squeeze()
    competitors = make_scipy_competitors(
        columns, statistic.scipy_statistic, paired=len(columns) > 1
    )
    if statistic.foostrap_options is not None:
        competitors.append(make_foostrap_competitor([(table,)], **statistic.foostrap_options))
    if name == "mean":
        competitors.append(make_rapidstats_competitor("mean", table))
    return competitors


def make_interval_workload(name, row_count, draw_column=RNG.lognormal):
    statistic = STATISTICS[name].fastboot_statistic
    columns = tuple(draw_column(size=row_count) for _ in range(STATISTICS[name].column_count))
    # The competitor may run a Python function on several processes, so fastboot may too.
    n_jobs = -1 if callable(statistic) and row_count >= 10_000 else None
    run_fastboot = make_bootstrap_runner(columns, statistic, n_jobs=n_jobs)
    return Workload(run_fastboot, partial(make_interval_competitors, name, *columns))


def make_drop_in_workload(statistic):
    def run_fastboot(resample_count):
        return drop_in_bootstrap(columns, statistic, n_resamples=resample_count)

    columns = (RNG.lognormal(size=10_000),)
    return Workload(run_fastboot, partial(make_scipy_competitors, columns, statistic))


def make_sublinear_workload(name):
    """Compare a call that need not draw each of its million rows with one sort of as many."""
    values = RNG.random(10**6)
    y_true, y_pred = values < 0.3, RNG.random(10**6) < values
    call = {
        "0/1 mean": partial(fb.bootstrap, y_true),
        "accuracy": partial(fb.score_predictions, y_true, y_pred, metrics="accuracy"),
        "f1": partial(fb.score_predictions, y_true, y_pred, metrics="f1"),
        "median": partial(fb.bootstrap, values, "median"),
        "p95": partial(fb.bootstrap, values, _P95),
    }[name]
    competitor = Competitor("np.sort", lambda _: np.sort(values), is_parallelizable=False)
    return Workload(lambda resample_count: call(n_resamples=resample_count), lambda: [competitor])


def generate_cases():
    for name, statistic in STATISTICS.items():
        for row_count in (100, 10_000, 1_000_000):
            yield Case(
                f"statistics: {name}, n={row_count:,}",
                200 if "callable" in name and row_count > 10_000 else 9999,
                statistic.target_ratios[row_count > 100],
                partial(make_interval_workload, name, row_count),
            )
    factory = partial(
        make_interval_workload, "mean", 10**6, lambda size: 1.0 * (RNG.random(size) < 0.02)
    )
    yield Case("statistics: 0/1 mean, n=1,000,000", 9999, 2, factory)
    for name, statistic, target_ratio in [
        ("mean", np.mean, 10),
        ("median", np.median, 10),
        ("vectorized callable", compute_peak_to_mean, 1),
        ("plain callable", lambda x: x.max(), 1),
    ]:
        factory = partial(make_drop_in_workload, statistic)
        yield Case(f"statistics: SciPy drop-in, {name}, n=10,000", 9999, target_ratio, factory)
    max_sort_counts = {"0/1 mean": 20, "accuracy": 20, "f1": 20, "median": 100, "p95": 100}
    for name, max_sort_count in max_sort_counts.items():
        factory = partial(make_sublinear_workload, name)
        label = f"sublinear: {name}, n=1,000,000"
        yield Case(label, 9999, 1 / max_sort_count, factory, can_extrapolate=False)
