"""Axes, axis limits, legends and colors that all plots share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastboot._types import Array

try:
    import matplotlib.pyplot as plt
except ImportError as error:
    raise ImportError(
        'Plots need matplotlib, from the "plot" extra: run pip install ".[plot]" in the clone.'
    ) from error

PRIMARY_COLOR = "#1f5fa8"
FILL_COLOR = "#b9cfe8"
ACCENT_COLOR = "#c4451c"
NEUTRAL_COLOR = "#666666"
#: Text options that disable mathtext, since user-supplied names may contain dollar signs.
LITERAL_TEXT = {"parse_math": False}


def ensure_axes(ax: Any, width: float = 6.4, height: float = 4.0) -> Any:
    """Return `ax` or, if it is None, the axes of a new figure with that size in inches."""
    if ax is None:
        ax = plt.subplots(figsize=(width, height), layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def make_stacked_axes(heights: Sequence[float]) -> list[Any]:
    """Return the vertically stacked axes of a new figure, with `heights` in inches."""
    figure_size = 6.4, sum(heights) + 0.6 * len(heights) + 0.45
    _, grid = plt.subplots(
        len(heights),
        figsize=figure_size,
        height_ratios=heights,
        layout="constrained",
        squeeze=False,
    )
    for ax in grid.flat:
        ax.spines[["top", "right"]].set_visible(False)
    return list(grid.flat)


def compute_finite_range(values: Array) -> tuple[float, float]:
    """Return the minimum and maximum of the finite `values`, or (0, 1) if there are none."""
    values = values[np.isfinite(values)]
    return (values.min(), values.max()) if len(values) else (0.0, 1.0)


def pad_range(minimum: float, maximum: float) -> tuple[float, float]:
    """Return axis limits with a margin of 5% on each side."""
    margin = 0.05 * ((maximum - minimum) or 1.0)
    return minimum - margin, maximum + margin


def add_legend_above(ax: Any, column_count: int = 2, **options: Any) -> None:
    """Add a legend above `ax`, where it covers no data. `options` are passed to `ax.legend`."""
    labels = options.get("labels", ())
    if labels:  # Some matplotlib releases omit a label that starts with "_", so use placeholders.
        options["labels"] = ["x"] * len(labels)
    legend = ax.legend(
        ncols=column_count,
        fontsize="small",
        title_fontsize="small",
        alignment="left",
        loc="lower left",
        bbox_to_anchor=(0, 1),
        frameon=False,
        **options,
    )
    for text, label in zip(legend.get_texts(), labels, strict=False):
        text.set_text(label)
    for text in legend.get_texts():
        text.set(**LITERAL_TEXT)
