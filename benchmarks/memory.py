"""Measure the peak of the memory that calls allocate. Run ``python -m benchmarks.memory``."""

import tracemalloc
from functools import partial

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

import fastboot as fb


def measure_peak_megabytes(call, n_resamples):
    call(n_resamples=50)
    tracemalloc.start()
    call(n_resamples=n_resamples)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes / 1e6


def main():
    values = np.random.default_rng(0).normal(size=10**7)
    cancer_data = load_breast_cancer(return_X_y=True)
    regression_data = values[:500_000].reshape(-1, 5), values[:100_000]
    cases = [
        (f"BCa of the {name} of 80 MB", partial(fb.bootstrap, values, name, method="bca"), 999)
        for name in ("mean", "std", "median")
    ]
    cases.append(
        (
            ".632+ of ridge on 4 MB",
            partial(fb.evaluate, Ridge(), *regression_data, "mean_absolute_error"),
            200,
        )
    )
    for model in (DecisionTreeClassifier(), GaussianNB()):
        call = partial(fb.evaluate, model, *cancer_data)
        cases += [
            (f"evaluate {model} on breast cancer", call, resample_count)
            for resample_count in (200, 2000, 20_000)
        ]
    print("| call | resamples | peak MB beside the data |\n|---|--:|--:|")
    for name, call, resample_count in cases:
        print(
            f"| {name} | {resample_count:,} | {measure_peak_megabytes(call, resample_count):.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
