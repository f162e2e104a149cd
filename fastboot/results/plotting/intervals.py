"""Plots of intervals: a histogram for one value, and a forest plot for several."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastboot._types import Array
from fastboot.results.plotting.axes import (
    ACCENT_COLOR,
    FILL_COLOR,
    LITERAL_TEXT,
    NEUTRAL_COLOR,
    PRIMARY_COLOR,
    add_legend_above,
    compute_finite_range,
    ensure_axes,
    pad_range,
)

_MAX_BIN_COUNT = 40


def plot_histogram(
    axis_label: str,
    sorted_replicates: Array,
    estimate: float,
    low: float,
    high: float,
    interval_label: str,
    ax: Any,
) -> Any:
    """Plot a histogram of the finite replicates, with lines at the estimate and the bounds."""
    ax = ensure_axes(ax)
    values = sorted_replicates[np.isfinite(sorted_replicates)]
    if len(values):
        bin_edges = _compute_bin_edges(values)
        ax.hist(values, bin_edges, color=FILL_COLOR, edgecolor="white", linewidth=0.5)
    digits = 3
    # A narrow interval needs more digits to distinguish its bounds.
    if 0 < high - low < abs(estimate):
        digits += max(0, int(np.log10(abs(estimate) / (high - low))))
    if 1 <= abs(estimate) < 1e6:  # Enough digits to avoid scientific notation.
        digits = max(digits, int(np.log10(abs(estimate))) + 2)
    ax.axvline(estimate, color=PRIMARY_COLOR, linewidth=2, label=f"estimate: {estimate:.{digits}g}")
    legend_label = f"{interval_label}: {low:.{digits}g} to {high:.{digits}g}"
    for bound in filter(np.isfinite, (low, high)):
        ax.axvline(bound, color=ACCENT_COLOR, linestyle="--", label=legend_label)
        legend_label = "_"  # Excludes the second bound from the legend.
    ax.set_xlabel(axis_label, **LITERAL_TEXT)
    ax.set_ylabel("resamples")
    add_legend_above(ax)
    return ax


def _compute_bin_edges(sorted_values: Array) -> Array:
    """Return bin edges. For values on a lattice, each bin covers equally many lattice points."""
    minimum, maximum = sorted_values[0], sorted_values[-1]
    value_range = maximum - minimum
    if value_range <= 1e-12 * abs(minimum):
        return minimum + np.array([-0.005, 0.005]) * (abs(minimum) or 1)
    differences = np.diff(sorted_values)
    step = differences[differences > 1e-9 * value_range].min()
    lattice_indices = (sorted_values - minimum) / step
    is_dense = value_range > 25 * _MAX_BIN_COUNT * step
    if is_dense or np.abs(lattice_indices - lattice_indices.round()).max() > 1e-3:
        bin_count = min(_MAX_BIN_COUNT, 2 + int(2 * np.sqrt(len(sorted_values))))
        return np.linspace(minimum, maximum, bin_count + 1)
    bin_width = step * np.ceil((value_range / step + 1) / _MAX_BIN_COUNT)
    edge_count = np.floor((value_range + step / 2) / bin_width) + 2
    return minimum - step / 2 + bin_width * np.arange(edge_count)


def plot_forest(
    names: Sequence[str],
    estimates: Array,
    lows: Array,
    highs: Array,
    axis_label: str,
    interval_label: str,
    null: float | None,
    ax: Any,
) -> Any:
    """Plot one interval per row. An infinite bound is an arrow at the axis limit.

    An empty `interval_label` omits the legend.
    """
    ax = ensure_axes(ax, height=1.3 + 0.22 * len(names))
    rows = np.arange(len(names))
    plotted_values = np.concatenate([estimates, lows, highs, [] if null is None else [null]])
    minimum, maximum = compute_finite_range(plotted_values)
    x_limits = pad_range(minimum, maximum)
    clipped_lows, clipped_highs = np.clip([lows, highs], *x_limits)
    ax.hlines(rows, clipped_lows, clipped_highs, color=PRIMARY_COLOR, label=interval_label)
    ax.plot(estimates, rows, "o", color=PRIMARY_COLOR, markersize=5, label="estimate")
    for bounds, clipped, marker in [(lows, clipped_lows, "<"), (highs, clipped_highs, ">")]:
        if (is_open := np.isinf(bounds)).any():
            ax.scatter(
                clipped[is_open], rows[is_open], marker=marker, color=PRIMARY_COLOR, clip_on=False
            )
    if null is not None or minimum < 0 < maximum:
        ax.axvline(null or 0, color=NEUTRAL_COLOR, linewidth=0.8, zorder=0)
    ax.set_yticks(rows, names, **LITERAL_TEXT)
    ax.set(xlim=x_limits, ylim=(len(names) - 0.4, -0.6))
    ax.set_xlabel(axis_label, **LITERAL_TEXT)
    ax.grid(axis="y", color="#eeeeee")
    ax.set_axisbelow(True)
    if interval_label:
        add_legend_above(ax)
    return ax


def plot_performance_marker(
    estimate: Any, low: Any, high: Any, confidence_level: float, ax: Any
) -> None:
    """Add a model's performance interval above the histogram in `ax`, and first in its legend."""
    height = 1.08 * ax.get_ylim()[1]
    line = ax.plot([low, high], [height, height], color="black", linewidth=2.5)
    ax.plot(estimate, height, "o", color="black")
    ax.set_ylim(top=1.08 * height)
    handles, labels = ax.get_legend_handles_labels()
    labels = [label.replace("estimate:", "mean held-out score:") for label in labels]
    interval_text = f"{100 * confidence_level:g}% confidence interval {low:.3g} to {high:.3g}"
    performance_label = f"performance: {estimate:.3g} ({interval_text})"
    add_legend_above(ax, 1, handles=[*line, *handles], labels=[performance_label, *labels])
