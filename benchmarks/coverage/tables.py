"""Cells for one long table: paired columns, segments that groups span, and joint intervals."""

import itertools
from functools import partial

import numpy as np

import fastboot as fb
from benchmarks.coverage import textbook
from benchmarks.coverage.cells import DISTRIBUTIONS, Cell


class SimultaneousInterval:
    """One interval that covers 0 exactly when all simultaneous intervals cover `true_values`.

    Its width is their mean width.
    """

    def __init__(self, result, true_values):
        self._result, self._true_values = result, true_values

    def interval(self, method=None):
        low, high = self._result.interval(method=method, simultaneous=True)
        width = np.mean(high - low)
        is_covered = ((low <= self._true_values) & (self._true_values <= high)).all()
        return (0, width) if is_covered else (1, 1 + width)


def generate_paired_column_cells():
    def draw_sample(distribution, n, rng):
        subject_effects = distribution.draw_values(rng, n)
        return subject_effects + distribution.draw_values(
            rng, n
        ), subject_effects + 1.5 * distribution.draw_values(rng, n)

    def run_fastboot(effect, before, after, **options):
        return fb.compare({"before": before, "after": after}, effect=effect, **options)["after"]

    for name, n in itertools.product(("normal", "exponential", "counts"), (6, 20, 200)):
        distribution, case = DISTRIBUTIONS[name], f"{name}, {n}"
        yield Cell(
            "columns",
            f"difference, {case}",
            distribution.mean / 2,
            partial(draw_sample, distribution, n),
            partial(run_fastboot, "difference"),
            lambda before, after: textbook.compute_student_interval(after - before),
        )
        yield Cell(
            "columns",
            f"ratio, {case}",
            1.25,
            partial(draw_sample, distribution, n),
            partial(run_fastboot, "ratio"),
            lambda before, after: textbook.compute_paired_fieller_interval(after, before),
        )


def generate_domain_cells():
    def draw_sample(distribution, count, rng):
        user = np.arange(count).repeat(2 + rng.poisson(4, count))
        day = rng.permutation(len(user)) % 3
        return (
            distribution.draw_values(rng, count)[user] + distribution.draw_values(rng, len(user)),
            user,
            day,
        )

    def bootstrap_segment(x, user, day, **options):
        return fb.bootstrap(x, by=day, groups=user, **options)[0]

    def compare_days(x, user, day, **options):
        return fb.compare(x, between=day, groups=user, **options)[1]

    def compute_textbook_interval(x, user, day):
        return textbook.compute_taylor_interval(x, 1.0 * (day == 0), user)

    for name, count in itertools.product(("normal", "exponential"), (8, 30, 200)):
        distribution, case = DISTRIBUTIONS[name], f"{name}, {count} groups"
        draw_data = partial(draw_sample, distribution, count)
        yield Cell(
            "domain",
            f"mean, {case}",
            2 * distribution.mean,
            draw_data,
            bootstrap_segment,
            compute_textbook_interval,
        )
        yield Cell("domain", f"difference, {case}", 0, draw_data, compare_days)


def generate_simultaneous_cells():
    def draw_sample(distribution, count, n, rng):
        return distribution.draw_values(rng, count * n), np.arange(count).repeat(n)

    def bootstrap_segments(true_values, x, labels, **options):
        return SimultaneousInterval(fb.bootstrap(x, by=labels, **options), true_values)

    def compare_pairs(x, labels, **options):
        return SimultaneousInterval(fb.compare(x, between=labels, pairs=True, **options), 0)

    for name, n in itertools.product(("normal", "exponential"), (15, 200)):
        distribution = DISTRIBUTIONS[name]
        draw_data = partial(draw_sample, distribution, 8, n)
        run_fastboot = partial(bootstrap_segments, distribution.mean)
        yield Cell(
            "simultaneous", f"8 segments, {name}, {n}", 0, draw_data, run_fastboot, run_fraction=0.5
        )
        draw_data = partial(draw_sample, distribution, 4, n)
        yield Cell(
            "simultaneous",
            f"pairs of 4 arms, {name}, {n}",
            0,
            draw_data,
            compare_pairs,
            run_fraction=0.5,
        )


CELL_GENERATORS = (generate_paired_column_cells, generate_domain_cells, generate_simultaneous_cells)
