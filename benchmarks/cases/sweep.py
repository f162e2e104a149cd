"""Designs, methods, containers and shapes other than those that fastboot was tuned for."""

import importlib
from functools import partial

import numpy as np
from scipy import special, stats
from sklearn import clone, ensemble, metrics
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import fastboot as fb
from benchmarks.cases.calls import make_p_value_runner
from benchmarks.cases.case import (
    Case,
    Competitor,
    Workload,
    make_foostrap_competitor,
    make_loop,
    make_loop_workload,
)
from benchmarks.cases.metrics import (
    SWEEP_METRICS,
    generate_metric_cases,
    make_predictions,
    make_score_runner,
    make_sklearn_competitor,
)
from benchmarks.cases.models import load_dataset, make_options_workload
from benchmarks.cases.statistics import (
    make_bootstrap_runner,
    make_interval_competitors,
    make_interval_workload,
    make_scipy_competitors,
)

RNG = np.random.default_rng(1)
DISTRIBUTIONS = {
    "ties": lambda size: RNG.integers(1, 400, size).astype(float),
    "0/1": lambda size: 1.0 * (RNG.random(size) < 0.4),
    "heavy tails": lambda size: RNG.pareto(1.2, size),
}


def to_container(container, values):
    if container in ("list", "array"):
        return values.tolist() if container == "list" else values
    return importlib.import_module(container).Series(values)


def make_method_workload(method, row_count):
    values = RNG.lognormal(size=row_count)
    run_fastboot = make_bootstrap_runner(values, "std", method=method)
    return Workload(run_fastboot, partial(make_scipy_competitors, (values,), np.std))


def make_design_workload(design, statistic, row_count):
    values = RNG.lognormal(size=row_count)
    labels = np.sort(RNG.integers(row_count // 10, size=row_count))
    compute_statistic = getattr(np, statistic)
    _, starts, sizes = np.unique(labels, return_index=True, return_counts=True)
    sums = np.add.reduceat(values, starts)
    row_starts, row_sizes = starts.repeat(sizes), sizes.repeat(sizes)

    def resample_groups():
        groups = RNG.integers(len(sizes), size=len(sizes))
        if statistic == "mean":
            return sums[groups].sum() / sizes[groups].sum()
        counts = np.bincount(groups, minlength=len(sizes)).repeat(sizes)
        return compute_statistic(values.repeat(counts))

    def resample_strata():
        offsets = (RNG.random(row_count) * row_sizes).astype(int)
        return compute_statistic(values[row_starts + offsets])

    def resample_blocks():
        block_starts = RNG.integers(row_count - 4, size=(row_count // 5, 1))
        return compute_statistic(values[block_starts + np.arange(5)])

    def resample_poisson():
        return compute_statistic(values.repeat(RNG.poisson(1, row_count)))

    def draw_subsample():
        return compute_statistic(RNG.choice(values, row_count // 2, replace=False, shuffle=False))

    options, run_once = {
        "groups": ({"groups": labels}, resample_groups),
        "strata": ({"strata": labels}, resample_strata),
        "blocks": ({"scheme": fb.Blocks(5, "moving")}, resample_blocks),
        "Poisson": ({"scheme": fb.Poisson()}, resample_poisson),
        "Subsample": ({"scheme": fb.Subsample(0.5)}, draw_subsample),
    }[design]
    return make_loop_workload(make_bootstrap_runner(values, statistic, **options), run_once)


def make_container_workload(container, row_count):
    values = RNG.lognormal(size=row_count)
    run_fastboot = make_bootstrap_runner(to_container(container, values))
    return Workload(run_fastboot, partial(make_interval_competitors, "mean", values))


def make_string_labels_workload(container, class_count, row_count=50_000):
    y_true = RNG.integers(class_count, size=row_count)
    y_pred = np.where(RNG.random(row_count) < 0.7, y_true, y_true[::-1])
    names = np.array([f"class {code}" for code in range(class_count)])
    columns = [to_container(container, names[codes]) for codes in (y_true, y_pred)]
    competitor = make_sklearn_competitor("f1_score", y_true, y_pred, average="macro")
    return Workload(make_score_runner(*columns, metrics="f1_macro"), lambda: [competitor])


def make_wide_table_workload(statistic, row_count):
    table = RNG.normal(size=(row_count, 1000))
    make_competitors = partial(make_scipy_competitors, (table,), getattr(np, statistic))
    return Workload(make_bootstrap_runner(table, statistic), make_competitors)


def make_other_statistic_workload(name, row_count):
    x, y = RNG.lognormal(size=(2, row_count))
    columns, fastboot_statistic, scipy_statistic = {
        "trimmed mean": (
            (x,),
            fb.statistics.trimmed_mean(0.1),
            partial(stats.trim_mean, proportiontocut=0.1),
        ),
        "spearman": (
            (x, y),
            "spearman",
            lambda x, y, axis: stats.spearmanrho(x, y, axis=axis).statistic,
        ),
        "plain callable": ((x,), lambda x: x.max(), lambda x: x.max()),
    }[name]
    competitors = make_scipy_competitors(columns, scipy_statistic, paired=len(columns) > 1)
    return Workload(make_bootstrap_runner(columns, fastboot_statistic), lambda: competitors)


def make_two_samples_workload(statistic, row_count):
    x, y = RNG.lognormal(size=(2, row_count))
    foostrap_statistic = "mean" if statistic == "mean" else "quantile"
    competitor = make_foostrap_competitor([(x, y)], statistic=foostrap_statistic)
    return Workload(make_p_value_runner(fb.compare_samples, x, y, statistic), lambda: [competitor])


def make_two_models_workload(row_count):
    def run_once():
        rows = RNG.integers(row_count, size=row_count)
        areas = [metrics.roc_auc_score(y_true[rows], y_score[rows]) for y_score in scores.values()]
        return np.subtract(*areas)

    y_true, probabilities = make_predictions(row_count)["scores"]
    scores = {"a": probabilities, "b": probabilities + RNG.random(row_count)}
    run_fastboot = make_p_value_runner(
        fb.compare_predictions, y_true, y_score=scores, metrics="roc_auc"
    )
    return make_loop_workload(run_fastboot, run_once, "sklearn.metrics loop")


def make_calibration_workload(row_count):
    def run_once():
        rows = RNG.integers(row_count, size=row_count)
        return LogisticRegression(alpha=0).fit(log_odds[rows], y_true[rows]).coef_

    y_true, probabilities = make_predictions(row_count)["scores"]
    log_odds = special.logit(probabilities)[:, None]
    run_fastboot = make_score_runner(y_true, y_score=probabilities, metrics="calibration_slope")
    return make_loop_workload(run_fastboot, run_once, "sklearn loop")


def make_coefficients_workload(model, dataset_name):
    def run_fastboot(resample_count):
        return fb.bootstrap_model(model, X, y, n_resamples=resample_count)

    def run_once():
        rows = RNG.integers(len(y), size=len(y))
        return clone(model).fit(X[rows], y[rows]).coef_

    X, y = load_dataset(dataset_name, model)
    competitor = Competitor("serial loop", make_loop(run_once), is_parallelizable=False)
    return Workload(run_fastboot, lambda: [competitor])


def make_bagging_workload(model, dataset_name):
    def fit_ensemble(ensemble_class, n_jobs, member_count):
        return ensemble_class(model, member_count, n_jobs=n_jobs).fit(X, y)

    X, y = load_dataset(dataset_name, model)
    competitors = [
        Competitor(
            f"sklearn Bagging, n_jobs={n_jobs}",
            partial(fit_ensemble, ensemble.BaggingRegressor, n_jobs),
            is_parallelizable=False,
        )
        for n_jobs in (1, -1)
    ]
    return Workload(partial(fit_ensemble, fb.BaggingRegressor, None), lambda: competitors)


def make_case(name, make_workload, *arguments, resample_count=9999, target_ratio=2):
    return Case(f"sweep: {name}", resample_count, target_ratio, partial(make_workload, *arguments))


def generate_location_cases(statistic):
    for row_count, resample_count in [(30, 9999), (1500, 9999), (70_000, 9999), (10**7, 199)]:
        for distribution, draw_column in DISTRIBUTIONS.items():
            name = f"{statistic}, {distribution}, n={row_count:,}"
            arguments = statistic, row_count, draw_column
            yield make_case(name, make_interval_workload, *arguments, resample_count=resample_count)
    name = f"{statistic}, a million resamples, n=50"
    yield make_case(name, make_interval_workload, statistic, 50, resample_count=10**6)
    for row_count, resample_count in [(300, 9999), (10**6, 199)]:
        make_sized_case = partial(make_case, resample_count=resample_count)
        for design in ("groups", "strata", "blocks", "Poisson", "Subsample"):
            name = f"{statistic}, {design}, n={row_count:,}"
            yield make_sized_case(name, make_design_workload, design, statistic, row_count)
        name = f"compare_samples, {statistic}, n={row_count:,}"
        yield make_sized_case(name, make_two_samples_workload, statistic, row_count)
    for row_count in (30, 3000):
        name = f"{statistic}, 1,000 columns, n={row_count:,}"
        yield make_case(name, make_wide_table_workload, statistic, row_count, resample_count=1999)


def generate_option_cases(row_count):
    size = f"n={row_count:,}"
    for method in ("percentile", "basic", "normal", "bca", "studentized"):
        yield make_case(f"std, {method}, {size}", make_method_workload, method, row_count)
    for container in ("list", "pandas", "polars"):
        yield make_case(f"mean, {container}, {size}", make_container_workload, container, row_count)
    for name, target_ratio in [("trimmed mean", 2), ("spearman", 2), ("plain callable", 1)]:
        factory = partial(make_other_statistic_workload, name, row_count)
        yield make_case(f"{name}, {size}", factory, target_ratio=target_ratio)


def generate_prediction_cases():
    for row_count in (60, 60_000):
        size = f"n={row_count:,}"
        yield make_case(f"compare_predictions, AUC, {size}", make_two_models_workload, row_count)
        yield make_case(f"calibration slope, {size}", make_calibration_workload, row_count)
    for row_count in (200, 1_000_000):
        yield from generate_metric_cases(SWEEP_METRICS, "sweep", row_count)
    for container in ("array", "list", "pandas", "polars"):
        for class_count in (3, 1000):
            name = f"macro F1, {class_count:,} string classes, {container}"
            yield make_case(name, make_string_labels_workload, container, class_count)


def generate_model_cases():
    for model in (Ridge(), LogisticRegression()):
        name = f"bootstrap_model, {model}, 2000x12"
        yield make_case(name, make_coefficients_workload, model, "2000x12", resample_count=1999)
    for model, dataset_name, target_ratio in [
        (Ridge(), "3000x12", 2),
        (DecisionTreeRegressor(), "3000x12", 2),
        (DecisionTreeRegressor(), "20000x20", 20),
    ]:
        factory = partial(make_bagging_workload, model, dataset_name)
        yield Case(f"sweep: bagging, {model}, {dataset_name}", 100, target_ratio, factory)
    for model, dataset_name, resample_count in [
        (DecisionTreeClassifier(), "5000x12x200", 30),
        (DecisionTreeClassifier(max_depth=2), "200000x4", 4),
        (DecisionTreeClassifier(max_features=1), "60x20000", 30),
        (DecisionTreeClassifier(), "iris", 4),
        (DecisionTreeRegressor(), "20000x20", 10),
        (ensemble.RandomForestRegressor(10), "300x500", 10),
        (LinearRegression(), "1000x250", 30),
        (Ridge(), "300x250", 30),
        (Ridge(), "500000x5", 4),
        (Ridge(), "diabetes", 4),
        (LogisticRegression(), "5000x30x25", 10),
        (LogisticRegression(), "3000x300", 10),
        (LogisticRegression(), "200000x5", 4),
    ]:
        name = f"compiled against general, {model}, {dataset_name}, {resample_count} resamples"
        factory = partial(make_options_workload, model, dataset_name, {}, {"compiled": False})
        yield Case(f"sweep: {name}", resample_count, 1, factory, can_extrapolate=False)


def generate_cases():
    for statistic in ("mean", "median"):
        yield from generate_location_cases(statistic)
    for row_count in (30, 30_000):
        yield from generate_option_cases(row_count)
    yield from generate_prediction_cases()
    yield from generate_model_cases()
