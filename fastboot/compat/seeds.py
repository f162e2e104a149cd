"""Seed conventions of SciPy and scikit-learn."""

from typing import Any

import numpy as np

from fastboot._types import ResolvedSeed
from fastboot.resampling.rng.generator import make_root_key


def read_seed(seed: Any) -> ResolvedSeed:
    """Convert `seed` to a key. None draws it from the global generator of `np.random.seed`."""
    if seed is None or seed is np.random:
        return ResolvedSeed(int.from_bytes(np.random.bytes(8), "little"))  # noqa: NPY002
    if isinstance(seed, list | tuple | np.ndarray | np.random.BitGenerator):
        seed = np.random.default_rng(seed)
    return ResolvedSeed(make_root_key(seed))
