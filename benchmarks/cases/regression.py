"""All nine terms' intervals and p-values, against one term's p-value from wildboottest."""

from functools import partial

import numpy as np
lazy import pandas as pd

import fastboot as fb
from benchmarks.cases.case import Case, Competitor, Workload
from benchmarks.competitors.runners import run_wildboottest


def make_regression_workload(row_count, cluster_count):
    def run_fastboot(resample_count):
        return fb.regress(formula, table, groups="cluster", n_resamples=resample_count).to_frame()

    rng, feature_names = np.random.default_rng(0), list("abcdefgh")
    clusters = rng.integers(cluster_count, size=row_count)
    values = rng.normal(size=(row_count, 9)) + rng.normal(size=(cluster_count, 9))[clusters]
    table = pd.DataFrame(values, columns=[*feature_names, "y"]).assign(cluster=clusters)
    formula = f"y ~ {' + '.join(feature_names)}"
    run_competitor = partial(run_wildboottest, formula, table, "a")
    competitor = Competitor("wildboottest", run_competitor, is_parallelizable=False)
    return Workload(run_fastboot, lambda: [competitor])


def generate_cases():
    for row_count, cluster_count in [(1000, 12), (10_000, 50), (100_000, 2000)]:
        name = f"regress: {row_count:,} rows in {cluster_count:,} clusters"
        factory = partial(make_regression_workload, row_count, cluster_count)
        yield Case(name, 9999, 10, factory, can_extrapolate=cluster_count > 50)
