"""Plot the distribution of a random forest's accuracy on iris over resamples."""

from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier

import fastboot as fb

X, y = load_iris(return_X_y=True)
scores = fb.evaluate(RandomForestClassifier(), X, y, n_resamples=1000, random_state=0)
print(f"95% of the accuracies lie between {scores.low:.3f} and {scores.high:.3f}.")
scores.plot().figure.savefig("iris_forest.png")
