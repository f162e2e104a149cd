"""Cells for Buckets, whose results equal a scan's: many rows, groups and a small segment."""

import itertools
from functools import partial

import numpy as np

import fastboot as fb
from benchmarks.coverage import textbook
from benchmarks.coverage.cells import DISTRIBUTIONS, Cell

# Fewer than the default, so that these samples fill each bucket with many units.
BUCKETS = {"scheme": fb.Buckets(1024)}


def generate_bucket_cells():
    def draw_rows(distribution, n, rng):
        return (np.sort(distribution.draw_values(rng, n)),)

    def draw_users(distribution, user_count, rng):
        user = np.arange(user_count).repeat(1 + rng.poisson(2, user_count))
        return distribution.draw_values(rng, user_count)[user] * rng.exponential(
            size=len(user)
        ), user

    def bootstrap_by_user(x, user, **options):
        return fb.bootstrap(x, groups=user, **BUCKETS, **options)

    def compare_arms(x, user, **options):
        return fb.compare(x, between=user % 2, groups=user, **BUCKETS, **options)[1]

    def bootstrap_segment(size, x, **options):
        return fb.bootstrap(x, by=np.arange(len(x)) < size, **BUCKETS, **options)[True]

    for name in ("normal", "exponential", "lognormal"):
        distribution = DISTRIBUTIONS[name]
        draw_data = partial(draw_rows, distribution, 20_000)
        bootstrap_rows = partial(fb.bootstrap, **BUCKETS)
        yield Cell(
            "buckets",
            f"sorted mean, {name}",
            distribution.mean,
            draw_data,
            bootstrap_rows,
            textbook.compute_student_interval,
        )
        yield Cell(
            "buckets",
            f"5,000 users, {name}",
            distribution.mean,
            partial(draw_users, distribution, 5000),
            bootstrap_by_user,
        )
        yield Cell(
            "buckets",
            f"like arms, {name}",
            0,
            partial(draw_users, distribution, 5000),
            compare_arms,
        )
    for name, size in itertools.product(("normal", "exponential"), (10, 100)):
        distribution, run_fastboot = DISTRIBUTIONS[name], partial(bootstrap_segment, size)
        draw_data = partial(
            lambda distribution, rng: (distribution.draw_values(rng, 3000),), distribution
        )
        yield Cell(
            "buckets", f"a segment of {size}, {name}", distribution.mean, draw_data, run_fastboot
        )


CELL_GENERATORS = (generate_bucket_cells,)
