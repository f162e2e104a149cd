"""The calls for tables and designs, with each container, at sizes that nothing was tuned for."""

import importlib
import itertools
from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

import fastboot as fb
from benchmarks.cases.case import (
    Case,
    Competitor,
    Workload,
    make_foostrap_competitor,
    make_loop_workload,
)
from benchmarks.cases.models import load_dataset, make_options_workload
from benchmarks.cases.statistics import make_interval_competitors
from benchmarks.competitors.runners import run_arch_interval, run_joblib_loop

RNG = np.random.default_rng(2)


def make_interval_runner(data, **options):
    """Return a runner that calls `bootstrap` and reads the interval."""
    return lambda resample_count: fb.bootstrap(data, n_resamples=resample_count, **options).low


def make_p_value_runner(compare, *arguments, **options):
    """Return a runner that calls the function `compare` and reads the p-values."""
    return lambda count: compare(*arguments, n_resamples=count, **options).p_value


def make_table(library, row_count, label_count):
    """Return a table of values and string labels, and the values of each label."""
    values, codes = RNG.lognormal(size=row_count), np.arange(row_count) % label_count
    labels = np.array([f"kind {code}" for code in range(label_count)])
    columns = {"x": values, "label": labels[codes]}
    module = importlib.import_module(library)
    table = module.table(columns) if library == "pyarrow" else module.DataFrame(columns)
    return table, [values[code::label_count].copy() for code in range(label_count)]


def make_segments_workload(library, row_count):
    table, segments = make_table(library, row_count, 12)
    competitor = make_foostrap_competitor([(values,) for values in segments])
    return Workload(make_interval_runner(table, by="label"), lambda: [competitor])


def make_arms_workload(library, row_count):
    table, (baseline, *treatments) = make_table(library, row_count, 4)
    competitor = make_foostrap_competitor([(values, baseline) for values in treatments])
    return Workload(make_p_value_runner(fb.compare, table, between="label"), lambda: [competitor])


def make_paired_workload(row_count):
    before, after = RNG.lognormal(size=(2, row_count))
    run = make_p_value_runner(fb.compare, {"before": before, "after": after})
    return Workload(run, partial(make_interval_competitors, "mean", after - before))


def make_survey_workload(row_count):
    """The competitor's loop uses precomputed sums for each sampling unit."""
    values, weights = RNG.lognormal(size=(2, row_count))
    units, unit_count = np.arange(row_count) // 10, row_count // 10
    unit_sums = np.array([np.bincount(units, weights * values), np.bincount(units, weights)])

    def run_once():
        resampled_units = np.arange(0, unit_count, 2) + RNG.integers(2, size=unit_count // 2)
        return np.divide(*unit_sums[:, resampled_units].sum(axis=1))

    design = {"groups": units, "strata": units // 2, "scheme": fb.RaoWu(), "sample_weight": weights}
    return make_loop_workload(make_interval_runner(values, **design), run_once)


def make_crossed_workload(row_count):
    level_count = int(row_count**0.5)
    values = RNG.normal(size=(level_count, level_count))

    def run_once():
        row_counts, column_counts = (
            np.bincount(levels, minlength=level_count)
            for levels in RNG.integers(level_count, size=(2, level_count))
        )
        return row_counts @ values @ column_counts / level_count**2

    scheme = fb.Crossed(*np.indices(values.shape).reshape(2, -1))
    return make_loop_workload(make_interval_runner(values.ravel(), scheme=scheme), run_once)


def make_series_workload(row_count):
    series = np.convolve(RNG.normal(size=row_count), np.ones(4), "same")
    competitor = Competitor("arch", partial(run_arch_interval, series))
    return Workload(make_interval_runner(series, scheme=fb.Blocks("auto")), lambda: [competitor])


def make_buckets_workload(row_count):
    values = RNG.lognormal(size=row_count)
    run = make_interval_runner(values, scheme=fb.Buckets())
    return Workload(run, partial(make_interval_competitors, "mean", values))


def make_model_comparison_workload(dataset_name):
    def run_loops(resample_count):
        return [run_joblib_loop(model, X, y, resample_count) for model in models.values()]

    models = {"tree": DecisionTreeClassifier(), "logistic": LogisticRegression()}
    X, y = load_dataset(dataset_name, models["tree"])
    competitor = Competitor("joblib loop", run_loops, is_parallelizable=False)
    return Workload(make_p_value_runner(fb.compare_models, models, X, y), lambda: [competitor])


def generate_cases():
    resample_counts = {600: 9999, 40_000: 9999, 400_000: 1999}
    table_workloads = {"12 segments": make_segments_workload, "4 arms": make_arms_workload}
    design_workloads = {
        "paired": make_paired_workload,
        "survey": make_survey_workload,
        "crossed": make_crossed_workload,
        "series": make_series_workload,
    }
    libraries = ("pandas", "polars", "pyarrow")
    for library, row_count, name in itertools.product(libraries, resample_counts, table_workloads):
        label = f"calls: {name}, {library}, n={row_count:,}"
        factory = partial(table_workloads[name], library, row_count)
        yield Case(label, resample_counts[row_count], 2, factory)
    for name, row_count in itertools.product(design_workloads, resample_counts):
        factory = partial(design_workloads[name], row_count)
        yield Case(f"calls: {name}, n={row_count:,}", resample_counts[row_count], 2, factory)
    for row_count in (10**6, 10**7):
        factory = partial(make_buckets_workload, row_count)
        yield Case(f"calls: buckets, n={row_count:,}", 9999, 2, factory)
    for dataset_name in ("700x9", "7000x9"):
        factory = partial(make_model_comparison_workload, dataset_name)
        yield Case(f"calls: compare_models, {dataset_name}", 200, 2, factory)
        for model in (DecisionTreeClassifier(), LogisticRegression(), GaussianNB()):
            label = f"calls: performance, {type(model).__name__}, {dataset_name}"
            options = {"performance": True}, {"performance": False}
            factory = partial(make_options_workload, model, dataset_name, *options)
            yield Case(label, 200, 0.8, factory, can_extrapolate=False)
