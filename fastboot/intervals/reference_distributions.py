"""The normal law and Student's."""

from typing import Any

lazy from scipy.special import ndtr, ndtri, stdtrit

from fastboot._types import Array


def compute_normal_cdf(score: Any) -> Array:
    return ndtr(score)


def compute_normal_quantile(level: Any) -> Array:
    return ndtri(level)


def compute_student_quantile(freedom: Any, level: Any) -> Array:
    return stdtrit(freedom, level)


def small_sample_factor(freedom: Any) -> Array:
    """Return by how much to raise an uncertain variance, so that z gives t's 95% interval."""
    return (compute_student_quantile(freedom, 0.975) / compute_normal_quantile(0.975)) ** 2
