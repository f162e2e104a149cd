"""Intervals for values: the one pipeline from input to Result, and the calls that use it."""
