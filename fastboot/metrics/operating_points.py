"""Points and partial areas of ROC and precision-recall curves, with per-resample thresholds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastboot._types import Array
from fastboot.arrays.jit import kernel
from fastboot.metrics.predictions import Predictions
from fastboot.metrics.ranking import (
    Ranking,
    RankingEvaluator,
    WeightedRanking,
    accumulate_weights,
    make_binary_problems,
)
from fastboot.statistics.evaluator import ValueMetadata

#: A rate within this distance of a level counts as equal to it, to allow for rounding error.
_LEVEL_TOLERANCE = 1e-12


class _OperatingPointEvaluator(RankingEvaluator):
    """Base class of curve ordinates, with one value for each abscissa in `levels`."""

    is_smooth = False

    def __init__(
        self, predictions: Predictions, levels: Sequence[float], swap_classes: bool = False
    ) -> None:
        """If `swap_classes`, the negative class is treated as positive and scores are negated."""
        ((positive_mask, scores),) = make_binary_problems(
            predictions, "A curve, or a point on it,", False
        )
        super().__init__(
            predictions, [(~positive_mask, -scores) if swap_classes else (positive_mask, scores)]
        )
        self._levels = np.array(levels, np.float64)
        self.metadata = [self.metadata[0]] * len(levels)


class TruePositiveRateEvaluator(_OperatingPointEvaluator):
    """The highest sensitivity of any threshold whose false positive rate is at most the level."""

    def __init__(
        self, predictions: Predictions, levels: Sequence[float], swap_classes: bool = False
    ) -> None:
        super().__init__(predictions, levels, swap_classes)
        ((positive_mask, _),) = self._problems
        effective_sizes = (
            _compute_effective_size(predictions, positive_mask),
            _compute_effective_size(predictions, ~positive_mask),
        )
        self.metadata = [
            self.metadata[0]._replace(roc_point=(level, *effective_sizes)) for level in levels
        ]

    def _compute_replicates(
        self, counts: Array, ranking: WeightedRanking, workspace: Array, out: Array
    ) -> None:
        _compute_true_positive_rates(
            counts, *ranking, self._levels, workspace[0], workspace[1], out
        )


def _compute_effective_size(predictions: Predictions, mask: Array) -> float:
    """Return Kish's effective sample size of the rows in `mask`."""
    weights = predictions.make_term(mask)[0]
    totals = weights * predictions.multiplicity
    return float(totals.sum() ** 2 / max((totals * weights).sum(), 1e-300))


class PrecisionEvaluator(_OperatingPointEvaluator):
    """The precision of the highest threshold whose recall is at least the level."""

    def _compute_replicates(
        self, counts: Array, ranking: WeightedRanking, workspace: Array, out: Array
    ) -> None:
        _compute_precisions(counts, *ranking, self._levels, workspace[0], workspace[1], out)


class PartialAucEvaluator(RankingEvaluator):
    """The ROC area up to `max_fpr`, scaled so that the diagonal gives 0.5 (McClish 1989)."""

    def __init__(self, predictions: Predictions, max_fpr: float) -> None:
        super().__init__(predictions, make_binary_problems(predictions, "partial_auc", False))
        self._max_fpr = max_fpr
        reason = self.metadata[0].undefined_when
        self.metadata = [ValueMetadata("model", (0.0, 1.0), undefined_when=reason)]

    def _compute_replicates(
        self, counts: Array, ranking: WeightedRanking, workspace: Array, out: Array
    ) -> None:
        _compute_partial_area(counts, *ranking, self._max_fpr, workspace[0], out[0])
        diagonal_area = self._max_fpr**2 / 2
        out[0] = (1 + (out[0] - diagonal_area) / (self._max_fpr - diagonal_area)) / 2


@kernel
def _compute_true_positive_rates(
    counts: Array,
    ranking: Ranking,
    positive_weights: Any,
    negative_weights: Any,
    levels: Array,
    false_positives: Array,
    true_positives: Array,
    out: Array,
) -> None:
    """Write the sensitivity at each false positive rate in `levels` to `out` (levels, resamples).

    `counts` has shape (resamples, units), and the weights are those of a `WeightedRanking`.
    `false_positives` and `true_positives` (n + 1,) are workspaces whose first elements must be 0.
    """
    cumulative_negatives = false_positives[1 : len(ranking.negatives) + 1]
    for b in range(len(counts)):
        negative_total = accumulate_weights(
            counts[b], ranking.negatives, negative_weights, false_positives
        )
        positive_total = accumulate_weights(
            counts[b], ranking.positives, positive_weights, true_positives
        )
        for k in range(len(levels)):
            allowed_negatives = np.searchsorted(
                cumulative_negatives, (levels[k] + _LEVEL_TOLERANCE) * negative_total, "right"
            )
            # The threshold is just above the first negative that would exceed the level.
            detected_positives = np.searchsorted(
                ranking.negatives_at_or_above, allowed_negatives, "right"
            )
            out[k, b] = (
                true_positives[detected_positives] / positive_total if negative_total else np.nan
            )


@kernel
def _compute_precisions(
    counts: Array,
    ranking: Ranking,
    positive_weights: Any,
    negative_weights: Any,
    levels: Array,
    false_positives: Array,
    true_positives: Array,
    out: Array,
) -> None:
    """Write the precision at each recall in `levels` to `out` (levels, resamples).

    The other parameters are those of `_compute_true_positive_rates`.
    """
    cumulative_positives = true_positives[1 : len(ranking.positives) + 1]
    for b in range(len(counts)):
        accumulate_weights(counts[b], ranking.negatives, negative_weights, false_positives)
        positive_total = accumulate_weights(
            counts[b], ranking.positives, positive_weights, true_positives
        )
        out[:, b] = np.nan
        for k in range(len(levels) if positive_total else 0):
            threshold_index = np.searchsorted(
                cumulative_positives,
                max(levels[k] - _LEVEL_TOLERANCE, _LEVEL_TOLERANCE) * positive_total,
            )
            true_positive_weight = float(
                true_positives[ranking.positives_at_or_above[threshold_index]]
            )
            out[k, b] = true_positive_weight / (
                true_positive_weight
                + false_positives[ranking.negatives_at_or_above[threshold_index]]
            )


@kernel
def _compute_partial_area(
    counts: Array,
    ranking: Ranking,
    positive_weights: Any,
    negative_weights: Any,
    max_fpr: float,
    cumulative: Array,
    out: Array,
) -> None:
    """Write the unscaled ROC area up to `max_fpr` to `out` (resamples,).

    Each positive row raises the curve linearly over the negatives that it ties with, from
    `ramp_start` to `ramp_end` false positives. `counts` has shape (resamples, units), and
    `cumulative` (n + 1,) is a workspace whose first element must be 0.
    """
    for b in range(len(counts)):
        negative_total = accumulate_weights(
            counts[b], ranking.negatives, negative_weights, cumulative
        )
        max_false_positives = max_fpr * negative_total
        area = positive_total = 0.0
        for i in range(len(ranking.positives)):
            draw_count = counts[b, ranking.positives[i]]
            weight = draw_count if positive_weights is None else draw_count * positive_weights[i]
            positive_total += weight
            ramp_start = float(cumulative[ranking.negatives_above[i]])
            if ramp_start < max_false_positives:
                ramp_end = float(cumulative[ranking.negatives_at_or_above[i]])
                if ramp_end <= max_false_positives:
                    area += weight * (max_false_positives - (ramp_start + ramp_end) / 2)
                else:
                    area += (
                        weight
                        * (max_false_positives - ramp_start) ** 2
                        / (2 * (ramp_end - ramp_start))
                    )
        out[b] = area / (positive_total * negative_total)
