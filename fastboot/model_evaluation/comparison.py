"""The paired comparison of several models' `Evaluation.performance`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastboot.estimation.labeled_estimates import LabeledEstimates
from fastboot.estimation.pipeline import Report
from fastboot.model_evaluation.evaluation import Evaluation
from fastboot.model_evaluation.performance import make_score_distribution, to_labeled_estimates
from fastboot.statistics.evaluator import ValueMetadata

_UNDEFINED_REASON = "a fit fails, or the score is not defined on the held-out rows"
_COMPARISON_NOTE = "It is for the scores that the models fitted on all rows will have on new data."


def stack_performances(evaluations: Mapping[Any, Evaluation]) -> LabeledEstimates:
    """Return the performance estimates of all `evaluations`, labeled by model and metric."""
    first = next(iter(evaluations.values()))
    for evaluation in evaluations.values():
        if evaluation.names != first.names:
            raise ValueError(
                "All estimators must have the same scores, got "
                f"{list(first.names)} and {list(evaluation.names)}. Pass scoring."
            )
    labels = [label._replace(arm=(name,)) for name in evaluations for label in first._index.labels]
    index = replace(
        first._index,
        labels=tuple(labels),
        is_scalar=False,
        levels=first._index.levels._replace(arm=("model",)),
        single_name=first.names[0] if first._index.is_scalar else None,
    )
    metadata = [
        ValueMetadata(is_loss=bool(is_loss), undefined_when=_UNDEFINED_REASON)
        for is_loss in first._loss_mask
    ]
    distributions = [
        evaluation.performance._intervals.distribution for evaluation in evaluations.values()
    ]
    stacked = make_score_distribution(
        np.concatenate([distribution.estimates for distribution in distributions]),
        np.concatenate([distribution.replicates for distribution in distributions]),
        np.concatenate([distribution.degrees_of_freedom for distribution in distributions]),
        np.concatenate([distribution.bounds for distribution in distributions]),
    )
    return to_labeled_estimates(index, stacked, metadata * len(evaluations), first._row_counts[0])


def make_comparison_report(evaluations: Mapping[Any, Evaluation]) -> Report:
    """Return the shared resamples and split note of `evaluations`, with each model's fit notes."""
    first = next(iter(evaluations.values()))
    fit_notes = [
        f"{name}: {' '.join(evaluation._notes[1:])}" for name, evaluation in evaluations.items()
    ]
    return Report(first.resamples, (_COMPARISON_NOTE, first._notes[0], *fit_notes))
