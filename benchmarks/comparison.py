"""Time fastboot and its competitors, and print the ratios as a Markdown table."""

import argparse
import contextlib
import math
import re
import warnings
from functools import partial
from typing import NamedTuple

lazy from matplotlib import pyplot as plt
lazy from matplotlib import ticker

from benchmarks.cases.published import PUBLISHED
from benchmarks.cases.registry import CASES
from benchmarks.competitors.environments import start_worker
from benchmarks.competitors.runners import run_on_all_cores
from benchmarks.timing import format_number, measure_seconds, print_row

_ROUND_COUNT = 2
#: Name prefixes of the large groups of cases, which run only if a pattern selects them.
_OPT_IN_GROUPS = ("sweep", "estimator suite")


class Timing(NamedTuple):
    seconds: float
    name: str
    #: Whether `seconds` is extrapolated linearly from two smaller resample counts.
    is_extrapolated: bool


class CaseResult(NamedTuple):
    fastboot: Timing
    #: The fastest competitor that is installed, if any is.
    competitor: Timing | None
    #: The import error of each competitor that is not installed, by the competitor's name.
    missing: dict[str, str]


def start_competitors(competitors, exit_stack):
    """Return the installed competitors with warm runners, and the import errors of the others.

    A serial competitor is returned twice: as it is, and divided among all cores.
    """
    installed, missing = [], {}
    for competitor in competitors:
        runners = {competitor.name: competitor.run}
        if competitor.is_parallelizable:
            runners[f"{competitor.name}, on all cores"] = partial(run_on_all_cores, competitor.run)
        try:
            for name, runner in runners.items():
                if competitor.environment:
                    runner = exit_stack.enter_context(start_worker(competitor.environment, runner))
                runner(4)
                installed.append(competitor._replace(name=name, run=runner))
        except ImportError as error:
            missing[competitor.name] = str(error)
    return installed, missing


def select_resample_counts(competitor, resample_count):
    """Return `resample_count` or, for a slow competitor, two counts to extrapolate from."""
    max_count = min(resample_count, competitor.max_resample_count)
    count = min_count = min(resample_count, 4)
    base_seconds = measure_seconds(competitor.run, min_count, 0.05)
    while count < max_count:
        count = min(4 * count, max_count)
        if measure_seconds(competitor.run, count, 0.02) > max(0.5, 2.5 * base_seconds):
            break
    return (count,) if count == resample_count else (min_count, count)


def extrapolate_timing(name, seconds_by_count, resample_count):
    """Return the timing at `resample_count`, on the line through the measured durations."""
    min_count, max_count = min(seconds_by_count), max(seconds_by_count)
    seconds = seconds_by_count[max_count]
    gradient = (seconds - seconds_by_count[min_count]) / max(max_count - min_count, 1)
    if gradient <= 0:
        gradient = seconds / max_count
    seconds += gradient * (resample_count - max_count)
    return Timing(seconds, name, is_extrapolated=max_count < resample_count)


def run_case(case):
    """Time fastboot and each installed competitor. All are warm, and alternate in each round."""
    workload = case.make_workload()
    with contextlib.ExitStack() as exit_stack:
        competitors, missing = start_competitors(workload.make_competitors(), exit_stack)
        runners = {"fastboot": workload.run} | {each.name: each.run for each in competitors}
        counts = dict.fromkeys(runners, (case.resample_count,))
        if case.can_extrapolate:
            for competitor in competitors:
                counts[competitor.name] = select_resample_counts(competitor, case.resample_count)
        for name, runner in runners.items():
            runner(min(*counts[name], 50))
        min_seconds = {name: dict.fromkeys(counts[name], math.inf) for name in runners}
        for _ in range(_ROUND_COUNT):
            for name, runner in runners.items():
                for count, seconds in min_seconds[name].items():
                    min_seconds[name][count] = min(seconds, measure_seconds(runner, count))
    fastboot_timing, *competitor_timings = (
        extrapolate_timing(name, min_seconds[name], case.resample_count) for name in runners
    )
    return CaseResult(fastboot_timing, min(competitor_timings, default=None), missing)


def format_result(result, target_ratio):
    """Return the cells from "ms" to "Notes" of one row."""
    cells = [format_number(1e3 * result.fastboot.seconds), "", "", ""]
    notes = [f"missing: {name} ({error})" for name, error in result.missing.items()]
    if competitor := result.competitor:
        ratio = competitor.seconds / result.fastboot.seconds
        marker = "†" * competitor.is_extrapolated
        figures = (format_number(value) + marker for value in (1e3 * competitor.seconds, ratio))
        cells[1:] = competitor.name, *figures
        if ratio < target_ratio:
            notes.append(f"below the target of {target_ratio:.3g}")
    return [*cells, "; ".join(notes)]


def print_comparison(cases):
    """Run the dictionary `cases`, print a row for each, and return the results by the same keys."""
    print_row("Job", "Resamples", "ms", "Fastest competitor", "Its ms", "Ratio", "Notes")
    print("|---|--:|--:|---|--:|--:|---|")
    results = {}
    for label, case in cases.items():
        try:
            with warnings.catch_warnings(action="ignore"):
                results[label] = run_case(case)
            cells = format_result(results[label], case.target_ratio)
        except ModuleNotFoundError as error:  # The workload itself needs an optional package.
            cells = ["", "", "", "", f"missing: {error.name}"]
        print_row(label, f"{case.resample_count:,}", *cells)
    return results


def plot_ratios(results, output_path):
    """Plot each job's ratio as a dot, which is hollow if the competitor's time is extrapolated."""
    _, ax = plt.subplots(figsize=(8, 0.23 * len(results) + 1), layout="constrained")
    for index, result in enumerate(results.values()):
        if result.competitor is None:
            ax.text(1, index, " competitor missing", fontsize=8, verticalalignment="center")
            continue
        ratio = result.competitor.seconds / result.fastboot.seconds
        fill_color = "white" if result.competitor.is_extrapolated else "C0"
        ax.plot([1, ratio], [index, index], color="lightgray", zorder=1)
        ax.plot(ratio, index, "o", color="C0", markerfacecolor=fill_color)
    ax.axvline(1, color="black", linewidth=1)
    ax.set_yticks(range(len(results)), [label.replace("`", "") for label in results], fontsize=8)
    ax.set(xscale="log", ylim=(len(results), -1))
    ax.set_xlabel("times as fast as the fastest competitor (hollow: its time is extrapolated)")
    ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,g}"))
    plt.savefig(output_path, dpi=110)


def select_cases(pattern):
    """Return the cases, by name, whose name or label in the docs matches the regex `pattern`."""
    labels = {name: label for label, name in PUBLISHED.items()}
    return {
        name: case
        for name, case in CASES.items()
        if re.search(pattern, name) or re.search(pattern, labels.get(name, name))
    }


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.comparison", description=__doc__)
    parser.add_argument(
        "pattern",
        nargs="?",
        help="a regular expression for the names of the cases, or their labels in the docs "
        "(default: all but the sweep and the estimator suite)",
    )
    parser.add_argument("--list", action="store_true", help="print the selected names, and exit")
    parser.add_argument(
        "--published", metavar="IMAGE_PATH", help="run the cases in the docs, and plot their ratios"
    )
    options = parser.parse_args(arguments)
    if options.published:
        cases = {label: CASES[name] for label, name in PUBLISHED.items()}
    elif options.pattern is None:
        cases = {name: case for name, case in CASES.items() if not name.startswith(_OPT_IN_GROUPS)}
    else:
        try:
            cases = select_cases(options.pattern)
        except re.PatternError as error:
            parser.error(f"pattern {options.pattern!r} is not a regular expression: {error}")
    if not cases:
        parser.error(f"pattern {options.pattern!r} matches no case; `--list .` prints all names")
    if options.list:
        print(*cases, sep="\n")
        return
    results = print_comparison(cases)
    if options.published:
        plot_ratios(results, options.published)


if __name__ == "__main__":
    main()
