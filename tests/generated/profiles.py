"""How many calls are generated. The environment variable GENERATED_PROFILE selects a profile."""

import os
from typing import NamedTuple

from hypothesis import HealthCheck, settings


class Profile(NamedTuple):
    #: Multiplies each test's number of examples.
    example_factor: int
    derandomize: bool
    backends: tuple[str, ...]


PROFILES = {
    "quick": Profile(1, derandomize=True, backends=("one_job", "threads")),
    "long": Profile(32, derandomize=False, backends=("one_job", "threads", "processes")),
}
PROFILE = PROFILES[os.environ.get("GENERATED_PROFILE", "quick")]


def make_settings(quick_example_count):
    return settings(
        max_examples=quick_example_count * PROFILE.example_factor,
        derandomize=PROFILE.derandomize,
        database=None,
        deadline=None,  # A call may have to compile a kernel.
        suppress_health_check=[
            HealthCheck.too_slow,
            HealthCheck.filter_too_much,
            HealthCheck.function_scoped_fixture,
        ],
    )
