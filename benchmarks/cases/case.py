"""The records that describe a benchmark."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from benchmarks.competitors import runners

#: Performs a job with the given number of resamples.
type Runner = Callable[[int], Any]


class Competitor(NamedTuple):
    name: str
    run: Runner
    #: Whether it uses one core, and is also timed with its resamples divided among processes.
    is_parallelizable: bool = True
    #: The separate environment that it runs in, if any. `run` must then be picklable.
    environment: str | None = None
    max_resample_count: float = math.inf


class Workload(NamedTuple):
    """One job on data that are already in memory."""

    #: fastboot's runner.
    run: Runner
    #: Only the comparison calls this, since it can be expensive.
    make_competitors: Callable[[], list[Competitor]]


class Case(NamedTuple):
    name: str
    resample_count: int
    #: The target for the fastest competitor's time divided by fastboot's.
    target_ratio: float
    make_workload: Callable[[], Workload]
    #: Whether a slow competitor may run fewer resamples, with its time extrapolated linearly.
    can_extrapolate: bool = True


def make_loop(run_once: Callable[[], Any]) -> Runner:
    """Return a runner that calls `run_once` for each resample, and keeps the results."""
    return lambda resample_count: [run_once() for _ in range(resample_count)]


def make_loop_workload(run: Runner, run_once: Callable[[], Any], name="NumPy loop") -> Workload:
    """Return a workload whose one competitor is a loop over `run_once`."""
    return Workload(run, lambda: [Competitor(name, make_loop(run_once))])


def make_foostrap_competitor(argument_tuples: list[tuple], **options) -> Competitor:
    name = "foostrap" if len(argument_tuples) == 1 else "a loop on foostrap"
    run = partial(runners.run_foostrap, argument_tuples, **options)
    return Competitor(name, run, is_parallelizable=False)


def make_rapidstats_competitor(method_name: str, *arrays) -> Competitor:
    return Competitor(
        "rapidstats",
        partial(runners.run_rapidstats, method_name, arrays),
        is_parallelizable=False,
        environment="rapidstats",
        max_resample_count=1000,  # It has crashed with more.
    )
