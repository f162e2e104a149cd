"""Cells for clustered regression, crossed factors, surveys and automatic blocks."""

import itertools
from functools import partial

import numpy as np
import pandas as pd
from scipy import signal

import fastboot as fb
from benchmarks.coverage import textbook
from benchmarks.coverage.cells import Cell


def _regress_on_treatment(table, method="auto", **options):
    """The competitor is BCa on resampled clusters."""
    scheme = None if method == "auto" else fb.Multinomial()
    options |= {"groups": "cluster", "scheme": scheme, "method": method}
    return fb.regress("y ~ treatment + x", table, **options)["treatment"]


def generate_cluster_cells():
    def draw_sample(count, treated_count, is_heteroscedastic, rng):
        sizes = np.geomspace(5, 60, count).astype(int)
        cluster = rng.permutation(count).repeat(sizes)
        x, noise = (
            rng.normal(size=(2, len(cluster))) + 0.5 * rng.normal(size=(2, count))[:, cluster]
        )
        treatment = 1.0 * (cluster < treated_count)
        y = x + noise * (1 + is_heteroscedastic * treatment)
        return (pd.DataFrame({"y": y, "x": x, "treatment": treatment, "cluster": cluster}),)

    designs = [(6, 3), (12, 3), (12, 6), (25, 2), (25, 5), (50, 5), (50, 25)]
    for (count, treated_count), is_heteroscedastic in itertools.product(designs, (0, 1)):
        case = f"{treated_count} of {count} treated" + ", with twice the noise" * is_heteroscedastic
        yield Cell(
            "wild",
            case,
            0,
            partial(draw_sample, count, treated_count, is_heteroscedastic),
            _regress_on_treatment,
            run_fraction=0.6,
        )


def generate_crossed_cells():
    def draw_sample(shape, effects, rng):
        first, second = np.indices(shape).reshape(2, -1)
        shared = rng.normal(size=shape[0])[first] + rng.normal(size=shape[1])[second]
        return effects * shared + rng.normal(size=len(first)), first, second

    def run_fastboot(x, first, second, **options):
        return fb.bootstrap(x, scheme=fb.Crossed(first, second), **options)

    for shape, effects in itertools.product([(6, 30), (20, 20), (50, 10)], (0.3, 1)):
        case = f"{shape[0]} by {shape[1]}, effects of {effects}"
        yield Cell(
            "crossed",
            case,
            0,
            partial(draw_sample, shape, effects),
            run_fastboot,
            competitor_method="percentile",
        )


def generate_survey_cells():
    def draw_sample(count, size, rng):
        groups = np.arange(count * size).repeat(12)
        x = rng.exponential(size=count * size)[groups] + rng.normal(size=len(groups))
        return x, rng.uniform(1, 5, len(x)), groups, groups // size

    def run_fastboot(x, weights, groups, strata, **options):
        options |= {"sample_weight": weights, "groups": groups, "strata": strata}
        return fb.bootstrap(x, scheme=fb.RaoWu(), **options)

    for count, size in [(8, 2), (30, 2), (10, 5)]:
        case, draw_data = f"{count} strata of {size}", partial(draw_sample, count, size)
        yield Cell(
            "Rao-Wu",
            case,
            1,
            draw_data,
            run_fastboot,
            textbook.compute_taylor_interval,
            "percentile",
        )

    def regress_on_intercept(x, weights, groups, strata, **options):
        options |= {"sample_weight": weights, "groups": groups, "strata": strata}
        return fb.regress("x ~ 1", pd.DataFrame({"x": x}), scheme=fb.RaoWu(), **options)

    case, draw_data = "regress, 3 strata of 2", partial(draw_sample, 3, 2)
    yield Cell(
        "Rao-Wu",
        case,
        1,
        draw_data,
        regress_on_intercept,
        textbook.compute_taylor_interval,
        "percentile",
        run_fraction=0.5,
    )


def generate_series_cells():
    def draw_sample(autocorrelation, n, rng):
        return (signal.lfilter([1], [1, -autocorrelation], rng.normal(size=n + 99))[99:],)

    run_fastboot = partial(fb.bootstrap, scheme=fb.Blocks("auto"))
    for autocorrelation, n in itertools.product((0.3, 0.8), (200, 2000)):
        case, draw_data = f"AR({autocorrelation}), {n}", partial(draw_sample, autocorrelation, n)
        yield Cell(
            "automatic blocks", case, 0, draw_data, run_fastboot, competitor_method="percentile"
        )


CELL_GENERATORS = (
    generate_cluster_cells,
    generate_crossed_cells,
    generate_survey_cells,
    generate_series_cells,
)
