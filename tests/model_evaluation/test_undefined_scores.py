"""The reasons that `evaluate` reports for undefined scores."""

import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

import fastboot as fb


@pytest.mark.parametrize("rare_class", [0, 2])
def test_per_class_metric_reports_its_reason_for_every_class(rare_class):
    X = np.random.default_rng(0).normal(size=(60, 2))
    y = (np.repeat([0, 1, 2], [2, 29, 29]) + rare_class) % 3
    with pytest.warns(UserWarning, match="an out-of-bag set has no row of the class"):
        fb.evaluate(
            GaussianNB(), X, y, "recall_per_class", n_resamples=20, performance=False,
            random_state=0,
        )  # fmt: skip
