"""Runners that call other libraries. The last parameter of each is `resample_count`.

Each imports its library when it is called, so that a missing one affects no other benchmark.
"""

import pkgutil
import warnings

import joblib
import numpy as np


def _run_without_warnings(runner, resample_count):
    with warnings.catch_warnings(action="ignore"):
        runner(resample_count)


def run_on_all_cores(runner, resample_count):
    """Divide the resamples among warm processes, which discard their results."""
    chunk_sizes = map(len, np.array_split(range(resample_count), joblib.cpu_count()))
    task = joblib.delayed(_run_without_warnings)
    joblib.Parallel(-1)(task(runner, max(chunk_size, 2)) for chunk_size in chunk_sizes)


def _fit_and_score(model, X, y, seeds):
    from sklearn import clone

    scores, indexer = [], getattr(X, "iloc", X)
    for seed in seeds:
        rows = np.random.default_rng(seed).integers(len(y), size=len(y))
        oob_mask = np.bincount(rows, minlength=len(y)) == 0
        fitted_model = clone(model).fit(indexer[rows], y[rows])
        scores.append(fitted_model.score(indexer[oob_mask], y[oob_mask]))
    return scores


def run_joblib_loop(model, X, y, resample_count, n_jobs=-1):
    """Fit and score `model` on each resample, with one chunk of resamples for each job."""
    chunks = np.array_split(range(resample_count), joblib.effective_n_jobs(n_jobs))
    task = joblib.delayed(_fit_and_score)
    return joblib.Parallel(n_jobs)(task(model, X, y, seeds) for seeds in chunks)


def prepend_steps(step_factories, estimator):
    """Return `estimator`, in a pipeline after one step from each of `step_factories` if any."""
    from sklearn.pipeline import make_pipeline

    steps = [make_step() for make_step in step_factories]
    return make_pipeline(*steps, estimator) if steps else estimator


def run_intelex_loop(step_factories, class_path, params, X, y, resample_count):
    """Run the joblib loop on the estimator at `class_path` in sklearnex."""
    estimator = pkgutil.resolve_name(f"sklearnex.{class_path}")(**params)
    return run_joblib_loop(prepend_steps(step_factories, estimator), X, y, resample_count)


def fit_intelex_forest(X, y, max_features, resample_count):
    from sklearnex.ensemble import RandomForestClassifier

    return RandomForestClassifier(resample_count, max_features=max_features, n_jobs=-1).fit(X, y)


def run_rapidstats(method_name, arrays, resample_count):
    from rapidstats import Bootstrap

    return getattr(Bootstrap(resample_count), method_name)(*arrays)


def run_lifelines_loop(durations, risks, events, resample_count):
    from lifelines.utils import concordance_index

    rng, row_count = np.random.default_rng(0), len(durations)
    resamples = (rng.integers(row_count, size=row_count) for _ in range(resample_count))
    return [concordance_index(durations[rows], -risks[rows], events[rows]) for rows in resamples]


def run_foostrap(argument_tuples, resample_count, **options):
    """Call foostrap once for each tuple of one or two samples."""
    from foostrap import foostrap

    return [
        foostrap(*samples, boot_samples=resample_count, **options) for samples in argument_tuples
    ]


def draw_arch_blocks(class_name, block_length, row_count, resample_count):
    from arch import bootstrap

    sampler = getattr(bootstrap, class_name)(block_length, np.empty(row_count), seed=0)
    return [sampler.update_indices() for _ in range(resample_count)]


def run_arch_interval(series, resample_count):
    from arch import bootstrap

    block_length = max(round(bootstrap.optimal_block_length(series)["circular"].item()), 1)
    sampler = bootstrap.CircularBlockBootstrap(block_length, series)
    return sampler.conf_int(np.mean, resample_count, "percentile")


def run_wildboottest(formula, table, term, resample_count):
    from statsmodels.formula.api import ols
    from wildboottest.wildboottest import wildboottest

    options = {"param": term, "cluster": table.cluster, "bootstrap_type": "31", "show": False}
    return wildboottest(ols(formula, table), B=resample_count, **options)
