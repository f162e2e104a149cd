"""The data set and the default options that several test modules of `evaluate` share."""

import numpy as np

import fastboot as fb

_RNG = np.random.default_rng(0)
X = _RNG.normal(size=(90, 3))
LABELS = (X[:, 0] + _RNG.normal(size=90) > 0).astype(int)
VALUES = X[:, 0] + _RNG.normal(size=90)


def run_evaluation(*arguments, **options):
    """Call `evaluate` with a seed and, by default, 6 resamples."""
    return fb.evaluate(*arguments, **{"n_resamples": 6, "random_state": 0} | options)
