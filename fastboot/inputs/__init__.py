"""Validation of users' data and options, and their conversion to arrays, at the API boundary."""
