"""Validate a logistic risk model on the Wisconsin breast cancer data that scikit-learn ships."""

from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastboot as fb

X, benign = load_breast_cancer(return_X_y=True, as_frame=True)
X, malignant = X.iloc[:150, [1, 4, 8, 9, 11, 14]], 1 - benign.iloc[:150]
model = make_pipeline(StandardScaler(), LogisticRegression())

scoring = ["roc_auc", "brier_score", "calibration_slope"]
print(fb.evaluate(model, X, malignant, scoring, optimism=True, n_resamples=1000, random_state=0))

coefficients = fb.bootstrap_model(model, X, malignant, random_state=0)
print(coefficients)
coefficients.plot().figure.savefig("risk_model.png")
