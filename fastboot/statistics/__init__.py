"""Compiled statistics that take a parameter."""

from fastboot.statistics.registry import from_sums, quantile, trimmed_mean

__all__ = ["from_sums", "quantile", "trimmed_mean"]
