"""Print the draws and resamples per second of the tracked workloads, in this environment.

A resample counts as `row_count` draws.
"""

import argparse
import itertools

from benchmarks.timing import format_number, measure_seconds, print_row
from benchmarks.tracked import TIMED_AREAS


def print_throughput(areas):
    print_row("Area", "Workload", "Rows", "Resamples", "ms", "Resamples/s", "Million draws/s")
    print("|---|---|--:|--:|--:|--:|--:|")
    for area in areas:
        for workload, row_count in itertools.product(*area.params):
            benchmark = area()
            benchmark.setup(workload, row_count)
            seconds = measure_seconds(benchmark.runner, benchmark.resample_count)
            resamples_per_second = benchmark.resample_count / seconds
            figures = 1e3 * seconds, resamples_per_second, resamples_per_second * row_count / 1e6
            sizes = f"{row_count:,}", f"{benchmark.resample_count:,}"
            print_row(area.__name__, workload, *sizes, *map(format_number, figures))


def main():
    areas = {area.__name__: area for area in TIMED_AREAS}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.throughput", description=__doc__)
    parser.add_argument("areas", nargs="*", choices=list(areas), help="default: all")
    print_throughput(areas[name] for name in parser.parse_args().areas or areas)


if __name__ == "__main__":
    main()
