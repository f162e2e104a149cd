"""Least squares from a formula, with the wild and the pairs bootstrap."""
