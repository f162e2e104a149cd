"""Harrell's concordance index for right-censored times (Harrell and others 1982)."""

import math

import numpy as np

from fastboot._types import Array
from fastboot.arrays.jit import kernel
from fastboot.metrics.predictions import Predictions
from fastboot.resampling.layout import TileLayout
from fastboot.resampling.tile import Tile
from fastboot.statistics.evaluator import Evaluator, Reducer
from fastboot.statistics.moments import make_proportion_metadata


class ConcordanceEvaluator(Evaluator):
    """The fraction of concordant pairs among the pairs of an event and a longer time.

    A time that is censored at the time of an event counts as longer. Tied predictions count 1/2.
    """

    is_smooth = True

    def __init__(self, predictions: Predictions) -> None:
        self._predictions = predictions
        events = predictions.make_term(predictions.event)
        self.nanoseconds_per_row = math.log2(events.size + 1)
        reason = "a resample has no event before another time"
        metadata = make_proportion_metadata(events, 0, is_binomial=False, undefined_when=reason)
        self.metadata = [metadata._replace(is_ranking=True)]

    def make_reducer(self, layout: TileLayout) -> Reducer:
        predictions = self._predictions
        order = np.lexsort((predictions.event, -predictions.y_true))
        times, events = predictions.y_true[order], predictions.event[order]
        run_starts = np.flatnonzero(
            np.r_[True, (times[1:] != times[:-1]) | (events[1:] != events[:-1]), True]
        )
        # Risks are negated, so that they have the same direction as times.
        predicted = (
            predictions.y_pred if predictions.ranking_score is None else -predictions.ranking_score
        )
        distinct_predictions, ranks = np.unique(predicted[order], return_inverse=True)
        weights = np.ones(len(order)) if predictions.weights is None else predictions.weights[order]
        sorted_rows = (
            layout.units.get_row_units(order),
            weights,
            ranks.astype(np.uint32),
            events,
            run_starts,
        )

        def reduce_tile(tile: Tile) -> Array:
            out = np.empty((1, len(tile.counts)))
            tree, weight_by_rank = np.empty((2, len(distinct_predictions) + 1))
            _compute_concordance(tile.counts, *sorted_rows, tree, weight_by_rank, out[0])
            return out

        return reduce_tile


@kernel
def _compute_concordance(
    counts: Array,
    units: Array,
    weights: Array,
    ranks: Array,
    events: Array,
    run_starts: Array,
    tree: Array,
    weight_by_rank: Array,
    out: Array,
) -> None:
    """Write the concordance index of each resample in `counts` (resamples, units) to `out`.

    `units`, `weights`, `ranks` (of the predictions) and `events` have shape (n,) and are sorted by
    descending time, with censored rows first among ties. `run_starts` delimits the runs of equal
    (time, event). When a run is scored, the workspaces `tree`, a Fenwick (1994) tree, and
    `weight_by_rank`, both (distinct ranks + 1,), hold the weights of all longer times by rank.
    """
    one, tree_size = np.uint64(1), np.uint64(len(tree))
    for b in range(len(counts)):
        tree.fill(0)
        weight_by_rank.fill(0)
        longer_weight = pair_weight = discordant_weight = 0.0
        for run in range(len(run_starts) - 1):
            start, stop = np.uint64(run_starts[run]), np.uint64(run_starts[run + 1])
            for i in range(start, stop if events[start] else start):
                weight = counts[b, units[i]] * weights[i]
                node = np.uint64(ranks[i] if weight else 0)
                weight_below = weight_by_rank[ranks[i]] / 2
                while node:
                    weight_below += tree[node]
                    node &= node - one
                discordant_weight += weight * weight_below
                pair_weight += weight * longer_weight
            for i in range(start, stop):
                weight = counts[b, units[i]] * weights[i]
                weight_by_rank[ranks[i]] += weight
                longer_weight += weight
                node = np.uint64(ranks[i]) + one if weight else tree_size
                while node < tree_size:
                    tree[node] += weight
                    node += node & (~node + one)
        out[b] = 1 - discordant_weight / pair_weight
