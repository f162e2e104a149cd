"""Compare two classifiers on simulated items in clusters, such as questions on one passage."""

import numpy as np

import fastboot as fb

rng = np.random.default_rng(0)
passage = np.arange(600) // 10
y_true = rng.integers(2, size=600)


def simulate_predictions(ability):
    """Return predicted labels, whose accuracy varies with a random effect for each passage."""
    correct = rng.normal(ability, 1, size=60)[passage] + rng.normal(size=600) > 0
    return np.where(correct, y_true, 1 - y_true)


models = {"old": simulate_predictions(0.8), "new": simulate_predictions(1.1)}
print("Resampling items as if they were independent:")
print(fb.compare_predictions(y_true, models, metrics=["accuracy", "f1"], random_state=0))
print("\nResampling whole passages:")
print(
    fb.compare_predictions(
        y_true, models, metrics=["accuracy", "f1"], groups=passage, random_state=0
    )
)
