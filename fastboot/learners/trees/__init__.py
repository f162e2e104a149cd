"""Exact CART trees and random forests, identical to those that scikit-learn grows.

The methods are those of Breiman, Friedman, Olshen and Stone (1984), and of Breiman (2001).

Throughout the package, a *row* is a distinct row of X, and a *sample* is one copy of it in a
resample. A *feature* is a column of X, and a *slot* is an index into one tree's list of features,
which may be a subset of the columns.
"""
