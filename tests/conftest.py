import os
import random

import numpy as np
import pytest

os.environ.setdefault("MPLBACKEND", "Agg")
# The pytest-xdist workers inherit these limits, which prevent oversubscription of the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def _repeatable(monkeypatch):
    """Seed the sources of entropy, so that calls without `random_state` are reproducible."""
    monkeypatch.setattr("secrets.randbits", random.Random(0).getrandbits)
    np.random.seed(0)  # noqa: NPY002


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def iris():
    from sklearn.datasets import load_iris

    return load_iris(return_X_y=True)
