"""Find the five best resamples of a tree on iris, and refit the tree on one of them."""

from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier, export_text

import fastboot as fb

X, y = load_iris(return_X_y=True, as_frame=True)
scores = fb.evaluate(
    DecisionTreeClassifier(), X, y, ["accuracy", "f1_macro"], n_resamples=1000, random_state=0
)
print(scores)

best_ids = scores.best("accuracy", k=5)
print("Highest-scoring resamples:", best_ids)
tree, oob_mask = scores.estimator(best_ids[0], X, y), scores.resamples[best_ids[0]].oob()
print(export_text(tree, feature_names=X.columns))
print("Recorded accuracy:", scores["accuracy"].replicates[best_ids[0]])
print("Refitted accuracy:", tree.score(X[oob_mask], y[oob_mask]))
scores.plot_best().figure.savefig("iris_tree.png")
