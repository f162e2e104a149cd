"""Time whole processes against SciPy's. Run ``python -m benchmarks.startup``."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.timing import print_row

_SCIPY_SCRIPT = """
import numpy as np
from scipy.stats import bootstrap
str(bootstrap((np.random.default_rng(0).normal(size=1000),), np.mean).confidence_interval)
"""
_PIPELINE_SCRIPT = """
import fastboot
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from benchmarks.cases.pipelines import load_table
from benchmarks.competitors.preprocessor import make_preprocessor
model = make_pipeline(make_preprocessor(), LogisticRegression())
fastboot.evaluate(model, *load_table("penguins")[:2])
"""


def make_mean_script(row_count):
    """Return a script that computes and formats the interval of a mean, and prints nothing."""
    return (
        "import numpy as np, fastboot\n"
        f"str(fastboot.bootstrap(np.random.default_rng(0).normal(size={row_count})))"
    )


def measure_process_seconds(script, empty_cache=False):
    """Return the minimum duration of several processes that run `script`."""
    durations = []
    for _ in range(2 if empty_cache else 7):
        with tempfile.TemporaryDirectory() as cache_directory:
            environment = os.environ | ({"NUMBA_CACHE_DIR": cache_directory} if empty_cache else {})
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, "-c", script], env=environment, check=True, capture_output=True
            )
            durations.append(time.perf_counter() - start)
    return min(durations)


def main():
    quickstart_script = (Path(__file__).parents[1] / "examples" / "quickstart.py").read_text()
    mean_script = make_mean_script(1000)
    scipy_import_seconds = measure_process_seconds("import scipy.stats")
    scipy_mean_seconds = measure_process_seconds(_SCIPY_SCRIPT)
    print("| process | seconds | SciPy's | ratio | max ratio |\n|---|--:|--:|--:|--:|")
    for name, script, empty_cache, scipy_seconds, max_ratio in [
        ("import", "import fastboot", False, scipy_import_seconds, 1),
        ("mean of 1,000 values, warm cache", mean_script, False, scipy_mean_seconds, 1),
        ("the same, empty cache", mean_script, True, scipy_mean_seconds, 4),
        ("quickstart, empty cache", quickstart_script, True, scipy_mean_seconds, 15),
        ("first pipeline, empty cache", _PIPELINE_SCRIPT, True, scipy_mean_seconds, 30),
    ]:
        seconds = measure_process_seconds(script, empty_cache)
        ratio = seconds / scipy_seconds
        ratio_cell = f"{ratio:.2f}" + " (exceeded)" * (ratio > max_ratio)
        print_row(name, f"{seconds:.2f}", f"{scipy_seconds:.2f}", ratio_cell, str(max_ratio))


if __name__ == "__main__":
    main()
