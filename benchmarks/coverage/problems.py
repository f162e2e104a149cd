"""Learning problems whose populations are known, and the models that are fitted to them."""

import hashlib
from typing import NamedTuple

import numpy as np
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor


class Population(NamedTuple):
    n: int
    feature_count: int
    #: The standard deviation of the signal, over that of the noise.
    signal: float
    #: The number of rows in a group, which share part of their features and of their noise.
    group_size: int = 1

    def draw_sample(self, rng, is_classification, n=None):
        n = n or self.n
        groups = np.arange(n) // self.group_size
        table = rng.normal(size=(n, self.feature_count + 1))
        if self.group_size > 1:
            table = (
                table + rng.normal(size=(groups[-1] + 1, self.feature_count + 1))[groups]
            ) / 2**0.5
        X, noise = table[:, :-1], table[:, -1]
        signal = (X[:, :3] @ [1, 0.7, 0.5] + 0.5 * X[:, 0] * X[:, 1]) / 1.41
        y = self.signal * signal + noise
        return (
            X,
            (y > 0.5).astype(int) if is_classification else y,
            groups if self.group_size > 1 else None,
        )


POPULATIONS = {
    "100 rows, 5 features, easy": Population(100, 5, 3),
    "100 rows, 40 features, noisy": Population(100, 40, 1),
    "400 rows, 20 features, easy": Population(400, 20, 3),
    "400 rows, 5 features, noisy": Population(400, 5, 0.6),
    "40 groups of 8 rows": Population(320, 5, 1.5, 8),
    "2,000 rows, 5 features": Population(2000, 5, 1.5),
}


class _Neighbours(BaseEstimator):
    """The mean of seven nearest neighbours. scikit-learn's would take most of a run's time."""

    def fit(self, X, y):
        self.X_, self.y_, self.classes_ = X, y, np.array([0, 1])
        return self

    def _compute_mean(self, X):
        distances = (self.X_**2).sum(axis=1) - 2 * X @ self.X_.T
        return self.y_[np.argpartition(distances, 7)[:, :7]].mean(axis=1)


class NeighboursRegressor(RegressorMixin, _Neighbours):
    def predict(self, X):
        return self._compute_mean(X)


class NeighboursClassifier(ClassifierMixin, _Neighbours):
    def predict_proba(self, X):
        probabilities = special.expit(
            4 * self._compute_mean(X) - 2
        )  # Within (0, 1), for a finite log loss.
        return np.column_stack([1 - probabilities, probabilities])

    def predict(self, X):
        return (self._compute_mean(X) > 0.5).astype(int)


_FOREST_OPTIONS = {"n_estimators": 10, "min_samples_leaf": 3, "max_features": "sqrt"}
#: Each model, with its relative speed: those below 1 are slow.
MODELS = {
    "tree classifier": (DecisionTreeClassifier(), 1),
    "tree regressor": (DecisionTreeRegressor(), 1),
    "forest classifier": (RandomForestClassifier(**_FOREST_OPTIONS), 0.5),
    "forest regressor": (RandomForestRegressor(**_FOREST_OPTIONS), 0.5),
    "logistic": (LogisticRegression(alpha=2), 1),
    "ridge": (Ridge(5), 1),
    "lasso": (Lasso(0.1), 1),
    "k-NN classifier": (NeighboursClassifier(), 0.5),
    "k-NN regressor": (NeighboursRegressor(), 0.5),
}


def get_metrics(name):
    """A tree gives probabilities of 0 and 1, whose log loss only counts how they are clipped."""
    if "regressor" in name or name in ("ridge", "lasso"):
        return ["mean_squared_error", "r2"]
    return ["accuracy", "roc_auc", "f1"] + ["log_loss"] * (
        name.split()[0] not in ("tree", "forest")
    )


#: The slow models are left out at 2,000 rows.
PROBLEMS = [
    (model, population)
    for model in MODELS
    for population in POPULATIONS
    if POPULATIONS[population].n < 2000 or MODELS[model][1] == 1
]


def is_held_out(model, population):
    return hashlib.sha256(f"{model}: {population}".encode()).digest()[0] % 3 == 0
