"""Fit y = x sin x with bagged trees of depth 3, and plot the members and the ensemble."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.tree import DecisionTreeRegressor

import fastboot as fb

rng = np.random.default_rng(0)
x = np.sort(rng.uniform(0, 10, 200))
X, y = x[:, None], x * np.sin(x) + rng.normal(size=200)

model = fb.BaggingRegressor(DecisionTreeRegressor(max_depth=3), 200, oob_score=True, random_state=0)
model.fit(X, y)
print(f"Out-of-bag R²: {model.oob_score_:.3f}")

figure, axes = plt.subplot_mosaic("012;fff;fff;ooo", figsize=(8, 8), layout="constrained")
for k, rows in enumerate(model.estimators_samples_[:3]):
    axes[str(k)].scatter(x, y, s=4 * np.bincount(rows, minlength=200), color="grey", linewidths=0)
    axes[str(k)].plot(x, model.estimators_[k].predict(X))
    axes[str(k)].set(title=f"resample {k} and its tree", xlabel="x0", ylabel="y")
model.plot_fit(X, y, ax=axes["f"])
model.plot_oob(ax=axes["o"])
figure.savefig("bagging.png")
