"""Draws and splitters, against NumPy, scikit-learn and arch."""

from functools import partial

import numpy as np
from sklearn import utils

import fastboot as fb
from benchmarks.cases.case import Case, Competitor, Workload, make_loop, make_loop_workload
from benchmarks.competitors.runners import draw_arch_blocks
from fastboot.compat.sklearn import resample

RNG = np.random.default_rng(0)
RESAMPLE_COUNTS = {150: 100_000, 10_000: 2000, 1_000_000: 40}
_BLOCK_LENGTH = 12
_ARCH_CLASS_NAMES = {
    "circular": "CircularBlockBootstrap",
    "moving": "MovingBlockBootstrap",
    "stationary": "StationaryBootstrap",
}


def make_view_runner(row_count, method_name, **design):
    """Return a runner that calls `indices`, `counts` or `oob` of a new Resamples."""

    def run_fastboot(resample_count):
        resamples = fb.Resamples(row_count, resample_count, random_state=0, **design)
        return getattr(resamples, method_name)()

    return run_fastboot


def draw_indices(row_count, size=None):
    return RNG.integers(row_count, size=row_count if size is None else size, dtype=np.int32)


def make_indices_workload(row_count):
    def draw_with_numpy(resample_count):
        return draw_indices(row_count, (resample_count, row_count))

    competitor = Competitor("Generator.integers", draw_with_numpy)
    return Workload(make_view_runner(row_count, "indices"), lambda: [competitor])


def make_multinomial_competitors(row_count, run_loop):
    draw_multinomial = partial(RNG.multinomial, row_count, np.full(row_count, 1 / row_count))
    return [
        Competitor("NumPy loop", run_loop),
        Competitor("Generator.multinomial", draw_multinomial),
    ]


def make_counts_workload(row_count):
    def run_loop(resample_count):
        counts = np.empty((resample_count, row_count), np.int32)
        for row in counts:
            row[:] = np.bincount(RNG.integers(row_count, size=row_count), minlength=row_count)
        return counts

    make_competitors = partial(make_multinomial_competitors, row_count, run_loop)
    return Workload(make_view_runner(row_count, "counts"), make_competitors)


def make_oob_workload(row_count):
    def run_loop(resample_count):
        masks = np.ones((resample_count, row_count), bool)
        for mask in masks:
            mask[RNG.integers(row_count, size=row_count)] = False
        return masks

    make_competitors = partial(make_multinomial_competitors, row_count, run_loop)
    return Workload(make_view_runner(row_count, "oob"), make_competitors)


def draw_up_to_limit(weights, limit):
    """Draw indices until their total weight would exceed `limit`. The mean weight is 1.5."""
    rows = RNG.integers(len(weights), size=int(1.02 * limit / 1.5) + 30)
    return rows[: weights[rows].cumsum().searchsorted(limit, side="right")]


def make_weight_limited_workload(row_count):
    weights = RNG.uniform(1, 2, row_count)
    run_fastboot = make_view_runner(row_count, "indices", scheme=fb.WeightLimited(weights))
    return make_loop_workload(run_fastboot, partial(draw_up_to_limit, weights, weights.sum()))


def make_stratified_workload(row_count, stratum_count):
    strata = RNG.permutation(row_count) % stratum_count
    run_fastboot = make_view_runner(row_count, "indices", strata=strata)
    run_once = partial(utils.resample, np.arange(row_count), stratify=strata)
    return make_loop_workload(run_fastboot, run_once, "sklearn resample")


def make_grouped_workload(row_count, group_count):
    def run_loop(resample_count):
        members = np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum()[:-1])
        return [
            np.concatenate([members[group] for group in draw_indices(group_count).tolist()])
            for _ in range(resample_count)
        ]

    groups = RNG.integers(group_count, size=row_count)
    groups[:group_count] = range(group_count)
    run_fastboot = make_view_runner(row_count, "indices", groups=groups)
    return Workload(run_fastboot, lambda: [Competitor("NumPy loop", run_loop)])


def make_split_workload(row_count):
    def run_fastboot(resample_count):
        return fb.splitters.BootstrapSplit(row_count, resample_count).indices()

    def run_once():
        partitions = np.split(RNG.permutation(row_count), [row_count // 2])
        return [rows[draw_indices(len(rows))] for rows in partitions]

    return make_loop_workload(run_fastboot, run_once)


def make_weight_limited_split_workload(row_count):
    def run_fastboot(resample_count):
        return fb.splitters.WeightLimitedBootstrapSplit(weights, resample_count).indices()

    def run_once():
        order = RNG.permutation(row_count)
        partitions = np.split(order, weights[order].cumsum().searchsorted([limit]))
        return [rows[draw_up_to_limit(weights[rows], limit)] for rows in partitions]

    weights = RNG.uniform(1, 2, row_count)
    limit = weights.sum() / 2
    return make_loop_workload(run_fastboot, run_once)


def make_blocks_workload(row_count, kind):
    run_fastboot = make_view_runner(row_count, "indices", scheme=fb.Blocks(_BLOCK_LENGTH, kind))
    run_arch = partial(draw_arch_blocks, _ARCH_CLASS_NAMES[kind], _BLOCK_LENGTH, row_count)
    return Workload(run_fastboot, lambda: [Competitor("arch", run_arch)])


def make_unequal_probabilities_workload(row_count):
    def draw_with_numpy(resample_count):
        return RNG.choice(row_count, (resample_count, row_count), p=probabilities)

    probabilities = RNG.dirichlet(np.ones(row_count))
    run_fastboot = make_view_runner(row_count, "indices", scheme=fb.Multinomial(p=probabilities))
    return Workload(run_fastboot, lambda: [Competitor("Generator.choice", draw_with_numpy)])


def make_poisson_workload(row_count):
    def draw_with_numpy(resample_count):
        return RNG.poisson(1, (resample_count, row_count))

    run_fastboot = make_view_runner(row_count, "counts", scheme=fb.Poisson())
    return Workload(run_fastboot, lambda: [Competitor("Generator.poisson", draw_with_numpy)])


def make_bayesian_workload(row_count):
    competitor = Competitor("Generator.dirichlet", partial(RNG.dirichlet, np.ones(row_count)))
    run_fastboot = make_view_runner(row_count, "counts", scheme=fb.Bayesian())
    return Workload(run_fastboot, lambda: [competitor])


def make_subsample_workload(row_count):
    run_fastboot = make_view_runner(row_count, "indices", scheme=fb.Subsample(row_count // 2))
    return make_loop_workload(
        run_fastboot, partial(RNG.choice, row_count, row_count // 2, replace=False)
    )


def make_drop_in_workload(row_count):
    X, y = RNG.random((row_count, 4)), draw_indices(row_count)
    run_fastboot = make_loop(partial(resample, X, y))
    return make_loop_workload(run_fastboot, partial(utils.resample, X, y), "sklearn")


def generate_cases():
    for row_count, resample_count in RESAMPLE_COUNTS.items():
        for name, target_ratio, make_workload in [
            ("indices", 5, make_indices_workload),
            ("counts", 8, make_counts_workload),
            ("oob", 8, make_oob_workload),
            ("weight-limited", 8, make_weight_limited_workload),
            ("3 strata", 10, partial(make_stratified_workload, stratum_count=3)),
            ("strata of 5", 10, partial(make_stratified_workload, stratum_count=row_count // 5)),
            ("20 groups", 10, partial(make_grouped_workload, group_count=20)),
            ("groups of 5", 10, partial(make_grouped_workload, group_count=row_count // 5)),
            ("BootstrapSplit", 10, make_split_workload),
            ("WeightLimitedBootstrapSplit", 10, make_weight_limited_split_workload),
            *(
                (f"{kind} blocks", 5, partial(make_blocks_workload, kind=kind))
                for kind in _ARCH_CLASS_NAMES
            ),
            ("unequal probabilities", 5, make_unequal_probabilities_workload),
            ("Poisson", 5, make_poisson_workload),
            ("Bayesian", 2, make_bayesian_workload),
            ("Subsample", 2, make_subsample_workload),
        ]:
            factory = partial(make_workload, row_count)
            yield Case(f"draws: {name}, n={row_count:,}", resample_count, target_ratio, factory)
        factory = partial(make_drop_in_workload, row_count)
        yield Case(f"draws: resample drop-in, n={row_count:,}", resample_count // 20, 1, factory)
