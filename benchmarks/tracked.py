"""The asv suite: one class for each area. Every result is a time or a size, so lower is better.

The workloads are those of the comparison, and never call a competitor.
"""

import functools
import warnings
from functools import partial
from typing import ClassVar

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import fastboot as fb
from benchmarks.cases import calls, draws, metrics, models, pipelines, regression, statistics
from benchmarks.startup import make_mean_script

_TIMEOUT_SECONDS = 600  # The first benchmark that uses a kernel compiles it.


@functools.cache
def _get_warm_runner(make_workload, row_count, resample_count):
    """Return a runner that has been called once. asv calls `setup` before every sample."""
    runner = make_workload(row_count).run
    runner(resample_count)
    return runner


class _Area:
    """Times each of `workloads` at each size in `resample_counts`."""

    #: Maps a name to a function from `row_count` to a Workload.
    workloads: ClassVar[dict]
    #: Maps `row_count` to a `resample_count` at which a call takes about 5 to 100 ms.
    resample_counts: ClassVar[dict]
    param_names = ("workload", "row_count")
    repeat = (5, 20, 0.3)  # The min and max sample count in a round, and its budget in seconds.
    timeout = _TIMEOUT_SECONDS

    def __init_subclass__(cls):
        cls.params = (list(cls.workloads), list(cls.resample_counts))

    def setup(self, workload, row_count):
        warnings.simplefilter("ignore")
        self.resample_count = self.resample_counts[row_count]
        self.runner = _get_warm_runner(self.workloads[workload], row_count, self.resample_count)

    def time_call(self, workload, row_count):
        self.runner(self.resample_count)


_DRAW_RESAMPLE_COUNTS = {150: 50_000, 10_000: 1000, 1_000_000: 10}


class Indices(_Area):
    workloads: ClassVar = {
        "uniform": draws.make_indices_workload,
        "strata": partial(draws.make_stratified_workload, stratum_count=3),
        "groups": partial(draws.make_grouped_workload, group_count=20),
        "blocks": partial(draws.make_blocks_workload, kind="circular"),
        "train-test split": draws.make_split_workload,
    }
    resample_counts = _DRAW_RESAMPLE_COUNTS


class Counts(_Area):
    workloads: ClassVar = {
        "multinomial": draws.make_counts_workload,
        "poisson": draws.make_poisson_workload,
        "bayesian": draws.make_bayesian_workload,
    }
    resample_counts = _DRAW_RESAMPLE_COUNTS


class OutOfBagMasks(_Area):
    workloads: ClassVar = {"multinomial": draws.make_oob_workload}
    resample_counts = _DRAW_RESAMPLE_COUNTS


class WeightLimitedDraws(_Area):
    workloads: ClassVar = {
        "indices": draws.make_weight_limited_workload,
        "train-test split": draws.make_weight_limited_split_workload,
    }
    resample_counts = _DRAW_RESAMPLE_COUNTS


class Statistics(_Area):
    workloads: ClassVar = {
        "mean": partial(statistics.make_interval_workload, "mean"),
        "std": partial(statistics.make_interval_workload, "std"),
        "median": partial(statistics.make_interval_workload, "median"),
        "pearson": partial(statistics.make_interval_workload, "pearson"),
        "12 segments": partial(calls.make_segments_workload, "pandas"),
        "4 arms": partial(calls.make_arms_workload, "pandas"),
        "survey mean": calls.make_survey_workload,
        "wild regression": partial(regression.make_regression_workload, cluster_count=50),
    }
    resample_counts: ClassVar = {600: 9999, 100_000: 999}


class Metrics(_Area):
    workloads: ClassVar = {
        name: partial(metrics.make_metric_workload, name)
        for name in ("f1", "roc_auc", "average_precision", "log_loss", "r2")
    }
    resample_counts: ClassVar = {200: 9999, 100_000: 999}


def _make_evaluate_workload(model, row_count, **options):
    return models.make_evaluate_workload(model, f"{row_count}x20", **options)


class JoblibDriver(_Area):
    """The estimator is cheap and not compiled, so that the driver's overhead is visible."""

    workloads: ClassVar = {
        f"n_jobs={n_jobs}": partial(_make_evaluate_workload, GaussianNB(), n_jobs=n_jobs)
        for n_jobs in (1, 2)
    }
    resample_counts: ClassVar = {200: 100, 10_000: 20}


class CompiledLearners(_Area):
    workloads: ClassVar = {
        "tree classifier": partial(_make_evaluate_workload, DecisionTreeClassifier()),
        "tree regressor": partial(_make_evaluate_workload, DecisionTreeRegressor()),
        "forest": partial(_make_evaluate_workload, RandomForestClassifier(10)),
        "ridge": partial(_make_evaluate_workload, Ridge()),
        "lasso": partial(_make_evaluate_workload, Lasso()),
        "logistic": partial(_make_evaluate_workload, LogisticRegression()),
        "pipeline": partial(pipelines.make_pipeline_workload, LogisticRegression(), "credit"),
    }
    resample_counts: ClassVar = {200: 200, 4000: 20}


class Bagging(_Area):
    """A resample is one tree: fitted, or applied to all rows."""

    workloads: ClassVar = {
        "fit": lambda row_count: models.make_bagging_fit_workload(f"{row_count}x20"),
        "predict": lambda row_count: models.make_bagging_predict_workload(f"{row_count}x20"),
    }
    resample_counts: ClassVar = {500: 100, 20_000: 10}


class StartUp:
    """Each sample is a new process. asv parses its stdout, so the scripts print nothing."""

    repeat = 3
    timeout = _TIMEOUT_SECONDS

    def timeraw_import(self):
        return "import fastboot"

    def timeraw_first_mean(self, row_count):
        return make_mean_script(row_count)

    timeraw_first_mean.params = (1000, 100_000)
    timeraw_first_mean.param_names = ("row_count",)

    def timeraw_first_mean_with_empty_cache(self):
        setup_script = (
            "import os, tempfile\n"
            "cache_directory = tempfile.TemporaryDirectory()\n"
            "os.environ['NUMBA_CACHE_DIR'] = cache_directory.name"
        )
        return make_mean_script(1000), setup_script

    timeraw_first_mean_with_empty_cache.warmup_time = 0


class PeakMemory:
    """The peak resident size of the process, which includes the imported libraries."""

    timeout = _TIMEOUT_SECONDS

    def setup_cache(self):
        """Compile the kernels in another process, so that the compiler's memory is not counted."""
        self.peakmem_bca(10**6)
        self.peakmem_count_batches(10**4)
        self.peakmem_evaluate(2000)

    def peakmem_bca(self, row_count):
        values = np.random.default_rng(0).normal(size=row_count)
        fb.bootstrap(values, method="bca", n_resamples=199, random_state=0)

    peakmem_bca.params = (10**6, 10**7)
    peakmem_bca.param_names = ("row_count",)

    def peakmem_count_batches(self, row_count):
        for batch in fb.Resamples(row_count, 10**4, random_state=0).batches():
            batch.counts()

    peakmem_count_batches.params = (10**4, 10**5)
    peakmem_count_batches.param_names = ("row_count",)

    def peakmem_evaluate(self, resample_count):
        models.make_evaluate_workload(DecisionTreeClassifier(), "breast cancer").run(resample_count)

    peakmem_evaluate.params = (2000, 10_000)
    peakmem_evaluate.param_names = ("resample_count",)


TIMED_AREAS = _Area.__subclasses__()
