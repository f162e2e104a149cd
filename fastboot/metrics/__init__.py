"""Compiled metrics, shared by the scoring of fixed predictions and of refitted models."""

from fastboot.metrics.parametrized import concordance, partial_auc, sensitivity_at, specificity_at

__all__ = ["concordance", "partial_auc", "sensitivity_at", "specificity_at"]
