"""All cases of the comparison, by name."""

from benchmarks.cases import (
    calls,
    draws,
    metrics,
    models,
    pipelines,
    regression,
    reports,
    segments,
    statistics,
    sweep,
)

_MODULES = (draws, statistics, metrics, models, pipelines, segments, reports, regression, calls)
CASES = {case.name: case for module in (*_MODULES, sweep) for case in module.generate_cases()}
