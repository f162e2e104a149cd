"""Simulate the default 95% interval in each cell, with BCa and the textbook interval.

Run ``python -m benchmarks.coverage [PATTERN] [--runs N] [--held-out]``. A third of the cells are
held out: do not run them while you change what "auto" does. A bound of NaN does not cover.
"""

import argparse
import re
import warnings
import zlib
from typing import NamedTuple

import joblib
import numpy as np

from benchmarks.coverage.registry import CELLS

RESAMPLE_COUNT = 999


class CellResult(NamedTuple):
    """One cell's coverage in percent, and median width, for fastboot, BCa and the textbook."""

    name: str
    coverage: np.ndarray
    width: np.ndarray
    #: The percentage of the runs in which fastboot warned.
    warning_percentage: float

    @property
    def excess_width(self):
        """fastboot's width over that of the narrowest competitor with 93% coverage or more."""
        widths = self.width[1:][self.coverage[1:] >= 93]
        if not len(widths):
            return np.nan
        return 1.0 if self.width[0] == widths.min() else self.width[0] / widths.min()

    @property
    def is_low(self):
        """Whether fastboot's coverage is below both 90% and a competitor's."""
        return self.coverage[0] < min(90, np.nanmax(self.coverage[1:]))


def simulate_cell(name, run_count):
    cell, rng = CELLS[name], np.random.default_rng(zlib.crc32(name.encode()))
    bounds, warning_count = np.full((round(run_count * cell.run_fraction), 3, 2), np.nan), 0
    with np.errstate(all="ignore"):
        for fastboot_bounds, bca_bounds, textbook_bounds in bounds:
            data = cell.draw_sample(rng)
            options = {"n_resamples": RESAMPLE_COUNT, "random_state": rng, "n_jobs": 1}
            with warnings.catch_warnings(record=True, action="always") as caught_warnings:
                result = cell.run_fastboot(*data, **options)
                warning_count += bool(caught_warnings)
                fastboot_bounds[:] = np.ravel(result.interval())
                if cell.competitor_method != "percentile":
                    result = cell.run_fastboot(*data, method=cell.competitor_method, **options)
                bca_bounds[:] = np.ravel(result.interval(method=cell.competitor_method))
                textbook_bounds[:] = cell.textbook(*data) if cell.textbook else np.nan
        covered = (bounds[..., 0] <= cell.true_value) & (cell.true_value <= bounds[..., 1])
        coverage = 100 * covered.mean(axis=0) * [1, 1, 1 if cell.textbook else np.nan]
        widths = np.nan_to_num(bounds[..., 1] - bounds[..., 0], nan=np.inf, posinf=np.inf)
    return CellResult(name, coverage, np.median(widths, axis=0), 100 * warning_count / len(bounds))


def print_cells(cell_results):
    print("| cell | fastboot | BCa | textbook | width | warned |\n|---|--:|--:|--:|--:|--:|")
    for cell_result in cell_results:
        figures = [
            *(f"{coverage:.1f}" for coverage in cell_result.coverage),
            f"{cell_result.excess_width:.2f}",
            f"{cell_result.warning_percentage:.0f}",
        ]
        print(f"| {cell_result.name} | " + " | ".join(figures).replace("nan", "") + " |")


def print_summary(cell_results):
    print(
        "\n| cells | number | fastboot | BCa | below 90% | "
        "of those, behind a competitor | too wide |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|")
    subsets = {"development": [], "held out": []}
    for cell_result in cell_results:
        subsets["held out" if CELLS[cell_result.name].is_held_out else "development"].append(
            cell_result
        )
        subsets.setdefault(CELLS[cell_result.name].family, []).append(cell_result)
    for name, subset in filter(lambda item: item[1], subsets.items()):
        fastboot_distance, bca_distance = np.mean(
            [abs(cell_result.coverage[:2] - 95) for cell_result in subset], axis=0
        )
        counts = np.sum(
            [(each.coverage[0] < 90, each.is_low, each.excess_width > 1.1) for each in subset],
            axis=0,
        )
        print(
            f"| {name} | {len(subset)} | {fastboot_distance:.2f} | {bca_distance:.2f} | "
            + " | ".join(map(str, counts))
            + " |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--held-out", action="store_true", help="also run the held-out cells")
    options = parser.parse_args()
    names = [name for name in CELLS if re.search(options.pattern, name)]
    names = [name for name in names if options.held_out or not CELLS[name].is_held_out]
    cell_results = joblib.Parallel(-1)(
        joblib.delayed(simulate_cell)(name, options.runs) for name in names
    )
    print_cells(cell_results)
    print_summary(cell_results)


if __name__ == "__main__":
    main()
