"""Timing and formatting that the command-line benchmarks share."""

import time

_MAX_CALL_COUNT = 200


def measure_seconds(runner, resample_count, budget_seconds=0.4):
    """Return the minimum duration of as many calls as start within `budget_seconds`."""
    durations = []
    while sum(durations) < budget_seconds and len(durations) < _MAX_CALL_COUNT:
        start = time.perf_counter()
        runner(resample_count)
        durations.append(time.perf_counter() - start)
    return min(durations)


def format_number(value):
    """Format `value` with at least three significant digits."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def print_row(*cells):
    """Print one row of a Markdown table."""
    print("|", " | ".join(cells), "|", flush=True)
