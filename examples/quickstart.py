"""Score a decision tree on iris over 2,000 resamples."""

import time

from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier

import fastboot as fb

X, y = load_iris(return_X_y=True)
scoring = ["accuracy", "precision_macro", "recall_macro", "f1_macro"]

seconds = []
for _ in range(2):
    start = time.perf_counter()
    scores = fb.evaluate(DecisionTreeClassifier(), X, y, scoring, n_resamples=2000, random_state=0)
    seconds.append(time.perf_counter() - start)

print(scores)
print(f"2,000 fits took {seconds[1]:.3f} s.")
print(f"The first call, which loads or compiles the kernels, took {seconds[0]:.1f} s.")
