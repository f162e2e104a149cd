"""The compiled metrics that take a parameter."""

from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from fastboot.inputs.options import check_number
from fastboot.metrics.operating_points import PartialAucEvaluator, TruePositiveRateEvaluator
from fastboot.metrics.registry import Metric
from fastboot.metrics.survival import ConcordanceEvaluator


def _validate_fraction(value: Any, name: str) -> float:
    if not 0 < check_number(value, name) <= 1:
        raise ValueError(f"{name} must be above 0 and at most 1; got {value}.")
    return float(value)


def _make_ranking_metric(factory: Any, name: str) -> Metric:
    return Metric(factory, "rank", 1, ignores_prevalence=True, scans_rows=True, name=name)


def sensitivity_at(specificity: float) -> Metric:
    """Return the highest sensitivity of any threshold that has at least this specificity.

    Parameters
    ----------
    specificity : float
        Above 0 and at most 1. Each resample chooses its threshold again.

    Returns
    -------
    Metric
        To pass in `metrics` or `scoring`. It reads `y_score`.

    See Also
    --------
    specificity_at : The same with the classes swapped.

    Examples
    --------
    >>> import fastboot as fb
    >>> metric = fb.metrics.sensitivity_at(0.9)
    >>> fb.score_predictions([0] * 20 + [1] * 20, y_score=range(40), metrics=metric).estimate
    1.0
    """
    factory = partial(
        TruePositiveRateEvaluator, levels=[1 - _validate_fraction(specificity, "specificity")]
    )
    return _make_ranking_metric(factory, f"sensitivity_at({specificity:g})")


def specificity_at(sensitivity: float) -> Metric:
    """Return the highest specificity of any threshold that has at least this sensitivity.

    Parameters
    ----------
    sensitivity : float
        Above 0 and at most 1. Each resample chooses its threshold again.

    Returns
    -------
    Metric
        To pass in `metrics` or `scoring`. It reads `y_score`.

    See Also
    --------
    sensitivity_at : The same with the classes swapped.

    Examples
    --------
    >>> import fastboot as fb
    >>> fb.metrics.specificity_at(0.95)
    specificity_at(0.95)
    """
    factory = partial(
        TruePositiveRateEvaluator,
        levels=[1 - _validate_fraction(sensitivity, "sensitivity")],
        swap_classes=True,
    )
    return _make_ranking_metric(factory, f"specificity_at({sensitivity:g})")


def partial_auc(max_fpr: float) -> Metric:
    """Return the area under the ROC curve up to a false positive rate, from 0.5 for chance to 1.

    Parameters
    ----------
    max_fpr : float
        Above 0 and at most 1, as in scikit-learn's `roc_auc_score`.

    Returns
    -------
    Metric
        To pass in `metrics` or `scoring`. It reads `y_score`.

    See Also
    --------
    fastboot.curve : The whole curve, with a band.

    References
    ----------
    McClish (1989), "Analyzing a portion of the ROC curve".

    Examples
    --------
    >>> import fastboot as fb
    >>> fb.metrics.partial_auc(0.2)
    partial_auc(0.2)
    """
    factory = partial(PartialAucEvaluator, max_fpr=_validate_fraction(max_fpr, "max_fpr"))
    return _make_ranking_metric(factory, f"partial_auc({max_fpr:g})")


def concordance(event: ArrayLike | None = None) -> Metric:
    """Return Harrell's C for the right-censored times in `y_true`.

    Parameters
    ----------
    event : array-like of shape (n,), or the name of a column of `data`, optional
        True or 1 where the time ended in an event, and False or 0 where it was censored. It is not
        needed where `y_true` is scikit-survival's structured array of events and times.

    Returns
    -------
    Metric
        To pass in `metrics` or `scoring`. It reads `y_score` as a risk, which is higher for shorter
        times. Without one it reads `y_pred`, or a regressor's predictions, as times. A model that
        is fitted to a structured `y` predicts risks, as in scikit-survival.

    See Also
    --------
    fastboot.score_predictions : The call that takes it.

    References
    ----------
    Harrell, Califf, Pryor, Lee and Rosati (1982), "Evaluating the yield of medical tests".

    Examples
    --------
    >>> import fastboot as fb
    >>> metric = fb.metrics.concordance([1, 0] * 15)
    >>> fb.score_predictions(range(30), y_score=range(30, 0, -1), metrics=metric).estimate
    1.0
    """
    return Metric(
        ConcordanceEvaluator, "times", 1, scans_rows=True, name="concordance", event=event
    )
