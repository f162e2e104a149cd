"""ROC AUC and average precision, with one sort for all resamples."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastboot._types import Array, Scalar
from fastboot.arrays.jit import inline_kernel, kernel
from fastboot.metrics.predictions import Predictions
from fastboot.resampling.layout import TileLayout
from fastboot.resampling.tile import Tile
from fastboot.statistics.evaluator import Evaluator, Reducer
from fastboot.statistics.moments import make_proportion_metadata


class Ranking(NamedTuple):
    """The units of the positive rows and of the negative rows, each by descending score."""

    positives: Array
    negatives: Array
    #: For each positive row, the number of rows of a class with a higher (or at least equal) score.
    negatives_above: Array
    negatives_at_or_above: Array
    positives_at_or_above: Array


class WeightedRanking(NamedTuple):
    """A `Ranking` with the sample weights of its rows, in the same order."""

    ranking: Ranking
    #: Both are None without sample weights.
    positive_weights: Any
    negative_weights: Any


class RankingEvaluator(Evaluator):
    """Base class of ranking metrics, averaged over binary problems (positive mask, scores)."""

    is_smooth = True

    def __init__(self, predictions: Predictions, problems: Sequence[tuple[Array, Array]]) -> None:
        self._problems, self._weights = problems, predictions.weights
        self.nanoseconds_per_row = 0.7 * len(problems)
        # For a perfect ranking, the size of the smallest class determines the interval's width.
        class_masks = (
            mask
            for positive_mask, _ in problems
            for mask in (positive_mask, ~positive_mask)
            if mask.any()
        )
        exposure = min(class_masks, key=predictions.count_observations)
        reason = "a resample lacks a class"
        metadata = make_proportion_metadata(
            predictions.make_term(exposure), 0, is_binomial=False, undefined_when=reason
        )
        self.metadata = [metadata._replace(is_ranking=True)]

    def _build_rankings(self, layout: TileLayout) -> list[WeightedRanking]:
        rankings = []
        for positive_mask, unsorted_scores in self._problems:
            order = np.argsort(-unsorted_scores)
            is_positive, scores = positive_mask[order], unsorted_scores[order]
            # Ties are resolved from the boundaries of each run of equal scores.
            run_ids = np.concatenate([[0], scores[1:] != scores[:-1]]).cumsum()
            positive_runs = run_ids[is_positive]
            run_count = run_ids[-1] + 1
            negatives_in_run = np.bincount(run_ids[~is_positive], minlength=run_count)
            cumulative_negatives = negatives_in_run.cumsum()
            cumulative_positives = np.bincount(positive_runs, minlength=run_count).cumsum()
            counts_by_run = (
                cumulative_negatives - negatives_in_run,
                cumulative_negatives,
                cumulative_positives,
            )
            counts_by_positive = [
                counts[positive_runs].astype(np.uint32) for counts in counts_by_run
            ]
            class_rows = order[is_positive], order[~is_positive]
            ranking = Ranking(*map(layout.units.get_row_units, class_rows), *counts_by_positive)
            weights = [
                None if self._weights is None else self._weights[rows] for rows in class_rows
            ]
            rankings.append(WeightedRanking(ranking, *weights))
        return rankings

    def _compute_replicates(
        self, counts: Array, ranking: WeightedRanking, workspace: Array, out: Array
    ) -> None:
        """Write the metric to `out` (values, resamples). `workspace` has shape (2, n + 1)."""
        raise NotImplementedError

    def make_reducer(self, layout: TileLayout) -> Reducer:
        rankings = self._build_rankings(layout)
        n = len(self._problems[0][0])

        def reduce_tile(tile: Tile) -> Array:
            out = np.empty((len(rankings), len(self.metadata), len(tile.counts)))
            has_integer_sums = self._weights is None and tile.counts.itemsize <= 4
            workspace = np.zeros((2, n + 1), np.uint32 if has_integer_sums else np.float64)
            for ranking, replicates in zip(rankings, out, strict=True):
                self._compute_replicates(tile.counts, ranking, workspace, replicates)
            return out.mean(axis=0)

        return reduce_tile


class _AucEvaluator(RankingEvaluator):
    """The fraction of concordant (positive, negative) pairs (Hanley and McNeil 1982)."""

    def _compute_replicates(
        self, counts: Array, ranking: WeightedRanking, workspace: Array, out: Array
    ) -> None:
        _compute_auc(counts, *ranking, workspace[0], out[0])

    def compute_jackknife(self, layout: TileLayout) -> Array | None:
        if layout.units.is_grouped:
            return None
        out = np.zeros((1, len(layout.sample_counts)))
        for ranking, positive_weights, negative_weights in self._build_rankings(layout):
            if positive_weights is None:
                positive_weights = negative_weights = 1.0
            positive_counts = layout.sample_counts[ranking.positives].astype(np.float64)
            negative_counts = layout.sample_counts[ranking.negatives].astype(np.float64)
            positive_totals = positive_weights * positive_counts
            negative_totals = negative_weights * negative_counts
            cumulative = np.append(0.0, negative_totals.cumsum())
            positive_total, negative_total = positive_totals.sum(), cumulative[-1]
            # A row's placement is the weight of the other class with which it is concordant
            # (DeLong, DeLong and Clarke-Pearson 1988), here without normalization.
            above, at_or_above = ranking.negatives_above, ranking.negatives_at_or_above
            positive_placements = negative_total - (cumulative[above] + cumulative[at_or_above]) / 2
            weights_by_rank = [
                np.bincount(ranks, positive_totals, len(cumulative))
                for ranks in (above, at_or_above)
            ]
            negative_placements = (weights_by_rank[0] + weights_by_rank[1]).cumsum()[:-1] / 2
            concordant_weight = (positive_totals * positive_placements).sum()
            pair_weight = (positive_total - positive_weights) * negative_total
            out[0, ranking.positives] += (
                concordant_weight - positive_weights * positive_placements
            ) / pair_weight
            pair_weight = positive_total * (negative_total - negative_weights)
            out[0, ranking.negatives] += (
                concordant_weight - negative_weights * negative_placements
            ) / pair_weight
        return out / len(self._problems)


class _AveragePrecisionEvaluator(RankingEvaluator):
    """The mean over the positive rows of the precision with that row's score as the threshold."""

    def _compute_replicates(
        self, counts: Array, ranking: WeightedRanking, workspace: Array, out: Array
    ) -> None:
        _compute_average_precision(counts, *ranking, workspace[0], workspace[1], out[0])


def make_binary_problems(
    predictions: Predictions, name: str, defaults_to_label_one: bool, by_class: bool = False
) -> list[tuple[Array, Array]]:
    """Return (positive mask, scores) for each binary problem. `name` is used in error messages.

    There is one problem per label for multilabel data, and one per class if `by_class` and there
    are more than two classes. Otherwise there is a single problem, for the positive class.
    """
    if predictions.is_multilabel or (by_class and predictions.ranking_score.shape[1:] > (2,)):
        class_masks = predictions.make_class_masks(predictions.true_class)
        return list(zip(class_masks, predictions.ranking_score.T, strict=True))
    positive_class = predictions.get_positive_class(
        name, defaults_to_label_one=defaults_to_label_one
    )
    scores = predictions.get_class_scores(predictions.ranking_score, positive_class)
    return [(predictions.true_class == positive_class, scores)]


def build_roc_auc_evaluator(predictions: Predictions) -> Evaluator:
    if predictions.requires_pos_label and predictions.ranking_score.ndim == 2:
        # With one score column per class, the AUC does not depend on which class is positive.
        predictions = replace(predictions, requires_pos_label=False)
    return _AucEvaluator(
        predictions, make_binary_problems(predictions, "roc_auc", defaults_to_label_one=False)
    )


def build_roc_auc_ovr_evaluator(predictions: Predictions) -> Evaluator:
    scores = predictions.probability
    if scores.ndim == 1:
        positive_class = predictions.get_positive_class(
            "roc_auc_ovr on a vector", defaults_to_label_one=False
        )
        return _AucEvaluator(predictions, [(predictions.true_class == positive_class, scores)])
    classes = range(len(predictions.classes)) if len(predictions.classes) > 2 else [1]
    return _AucEvaluator(
        predictions, [(predictions.true_class == k, scores[:, k]) for k in classes]
    )


def build_average_precision_evaluator(predictions: Predictions) -> Evaluator:
    return _AveragePrecisionEvaluator(
        predictions,
        make_binary_problems(
            predictions, "average_precision", defaults_to_label_one=True, by_class=True
        ),
    )


@inline_kernel
def accumulate_weights(
    counts: Array, units: Array, weights: Array | None, cumulative: Array
) -> Scalar:
    """Write the cumulative sum of `counts[units] * weights` to `cumulative[1:]`; return the total.

    `counts` is one resample, of shape (units,). `weights` has the shape of `units`, or is None for
    ones. `cumulative` is longer than `units`, and `cumulative[0]` must be 0.
    """
    total = cumulative[0]
    for i in range(len(units)):
        total += counts[units[i]] if weights is None else counts[units[i]] * weights[i]
        cumulative[i + 1] = total
    return float(total)


@kernel
def _compute_auc(
    counts: Array,
    ranking: Ranking,
    positive_weights: Array | None,
    negative_weights: Array | None,
    cumulative: Array,
    out: Array,
) -> None:
    """Write the AUC of each resample in `counts` (resamples, units) to `out` (resamples,).

    The weights are those of a `WeightedRanking`. `cumulative` (n + 1,) is a workspace whose first
    element must be 0.
    """
    positive_units = ranking.positives
    above, at_or_above = ranking.negatives_above, ranking.negatives_at_or_above
    for b in range(len(counts)):
        unit_counts = counts[b]
        negative_total = accumulate_weights(
            unit_counts, ranking.negatives, negative_weights, cumulative
        )
        positive_total = twice_discordant = cumulative[0]
        for i in range(len(positive_units)):
            draw_count = unit_counts[positive_units[i]]
            weight = draw_count if positive_weights is None else draw_count * positive_weights[i]
            positive_total += weight
            # A discordant pair is counted twice, and a tied pair once.
            twice_discordant += weight * (cumulative[above[i]] + cumulative[at_or_above[i]])
        auc = 1 - twice_discordant / (2.0 * positive_total * negative_total)
        # With weights, a reversed ranking leaves rounding error, by which a ratio would divide.
        out[b] = 0.0 if auc < 1e-14 else auc


@kernel
def _compute_average_precision(
    counts: Array,
    ranking: Ranking,
    positive_weights: Array | None,
    negative_weights: Array | None,
    false_positives: Array,
    true_positives: Array,
    out: Array,
) -> None:
    """Write the average precision of each resample in `counts` to `out` (resamples,).

    It is computed as 1 minus the mean false discovery rate. `false_positives` and `true_positives`
    (n + 1,) are workspaces whose first elements must be 0. The other parameters are as in
    `_compute_auc`.
    """
    at_or_above = ranking.negatives_at_or_above
    positives_at_or_above = ranking.positives_at_or_above
    for b in range(len(counts)):
        accumulate_weights(counts[b], ranking.negatives, negative_weights, false_positives)
        positive_total = accumulate_weights(
            counts[b], ranking.positives, positive_weights, true_positives
        )
        error_sum = 0.0
        for i in range(len(positives_at_or_above)):
            false_positive_weight = float(false_positives[at_or_above[i]])
            error_sum += (
                (true_positives[i + 1] - true_positives[i])
                * false_positive_weight
                / max(true_positives[positives_at_or_above[i]] + false_positive_weight, 1e-300)
            )
        out[b] = 1 - error_sum / positive_total
