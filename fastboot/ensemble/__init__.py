"""Bagging estimators with the interface of scikit-learn's."""
