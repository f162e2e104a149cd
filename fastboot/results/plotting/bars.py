"""A bar chart of the resamples with the best scores."""

from collections.abc import Sequence
from typing import Any

from fastboot._types import Array
from fastboot.results.plotting.axes import FILL_COLOR, LITERAL_TEXT, PRIMARY_COLOR, ensure_axes


def plot_best_resamples(
    metric_names: Sequence[str], resample_ids: Sequence[Array], scores: Sequence[Array], ax: Any
) -> Any:
    """Plot one group of bars per metric. `resample_ids` and `scores` have one array per metric."""
    ax = ensure_axes(ax, height=0.8 + 0.22 * sum(len(ids) + 1 for ids in resample_ids))
    tick_positions: list[int] = []
    tick_labels = []
    group_start = 0
    groups = zip(metric_names, resample_ids, scores, strict=True)
    for k, (name, group_ids, group_scores) in enumerate(groups):
        positions = range(group_start, group_start + len(group_ids))
        bars = ax.barh(positions, group_scores, color=FILL_COLOR if k % 2 else PRIMARY_COLOR)
        ax.bar_label(bars, fmt="%.4g", padding=3)
        tick_positions += positions
        tick_labels += [f"{name}, resample {resample_id}" for resample_id in group_ids]
        group_start += len(group_ids) + 1
    ax.set_yticks(tick_positions, tick_labels, **LITERAL_TEXT)
    ax.set(ylim=(group_start - 1.3, -0.7), xlabel="out-of-bag score")
    ax.margins(x=0.18)
    return ax
