"""Time scans of a Parquet directory against polars' point estimate, each in a new process."""

import argparse
import multiprocessing
import resource
import time
from pathlib import Path

import numpy as np
lazy import polars as pl
lazy from dask import dataframe
lazy from pyarrow import dataset

import fastboot as fb

ROWS_PER_FILE = 5_000_000
CLICK_RATE = {"rate": (("clicks", "views"), "ratio")}
JOBS = {
    "mean": (
        lambda table: fb.bootstrap(table, {"mean": ("revenue", "mean")}),
        lambda table: table.select(pl.col("revenue").mean()),
    ),
    "ratio by arm, with users as groups": (
        lambda table: fb.compare(table, CLICK_RATE, between="arm", groups="user"),
        lambda table: table.group_by("arm").agg(pl.col("clicks").sum() / pl.col("views").sum()),
    ),
    "median": (
        lambda table: fb.bootstrap(table, {"median": ("revenue", "median")}),
        lambda table: table.select(pl.col("revenue").median()),
    ),
}


def write_missing_files(directory, file_count):
    """Return the paths of `file_count` Parquet files, after writing those that do not exist."""
    directory.mkdir(parents=True, exist_ok=True)
    paths = [directory / f"{file_index:03}.parquet" for file_index in range(file_count)]
    for file_index, path in enumerate(paths):
        if path.exists():
            continue
        rng = np.random.default_rng(file_index)
        user, views = rng.integers(10**7, size=ROWS_PER_FILE), rng.poisson(3, ROWS_PER_FILE) + 1
        columns = {"user": user, "arm": pl.Series(["A", "B"]).gather(user % 2), "views": views}
        columns |= {"revenue": rng.lognormal(3, 1, len(user)), "clicks": rng.binomial(views, 0.1)}
        pl.DataFrame(columns).write_parquet(path)
    return [str(path) for path in paths]


def open_table(library, paths):
    if library == "pyarrow":
        return dataset.dataset(paths)
    if library == "dask":
        return dataframe.read_parquet(paths)
    return pl.scan_parquet(paths)


def measure_job(job, library, paths):
    """Return the min of two durations, after a warm-up on one file, and the peak RSS in MB."""
    run_fastboot, build_query = JOBS[job]
    call = run_fastboot if library else lambda table: build_query(table).collect(engine="streaming")
    durations = []
    for selected_paths in (paths[:1], paths, paths):
        start = time.perf_counter()
        call(open_table(library, selected_paths))
        durations.append(time.perf_counter() - start)
    return min(durations[1:]), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.lazy_tables", description=__doc__)
    parser.add_argument("directory", type=Path, help="missing Parquet files are written here")
    parser.add_argument(
        "millions", nargs="?", type=int, default=200, help="millions of rows (default: %(default)s)"
    )
    options = parser.parse_args()
    file_count = max(options.millions * 10**6 // ROWS_PER_FILE, 1)
    paths = write_missing_files(options.directory, file_count)
    print("| Job | Table | Seconds | Over polars' estimate | Peak MB |\n|---|---|--:|--:|--:|")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for job in JOBS:
            baseline_seconds, _ = pool.apply(measure_job, (job, None, paths))
            for library in ("polars", "pyarrow", "dask")[: 1 if job == "median" else 3]:
                seconds, peak_megabytes = pool.apply(measure_job, (job, library, paths))
                cells = f"{seconds:.1f} | {seconds / baseline_seconds:.1f}× | {peak_megabytes:.0f}"  # noqa: RUF001
                print(f"| {job} | {library} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
