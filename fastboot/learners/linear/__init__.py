"""Least squares, ridge, elastic-net and logistic regression, solved for many resamples at once."""
