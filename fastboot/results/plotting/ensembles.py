"""Plots of a bagged ensemble."""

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
    ensure_axes,
)

_MAX_PLOTTED_MEMBERS = 30


def plot_oob_curve(scores: Array, metric_name: str, ax: Any) -> Any:
    """Plot the out-of-bag `scores` against the number of ensemble members."""
    ax = ensure_axes(ax)
    ax.plot(np.arange(1, len(scores) + 1), scores, color=PRIMARY_COLOR)
    ax.set_xlabel("members")
    ax.set_ylabel(f"out-of-bag {metric_name}", **LITERAL_TEXT)
    ax.xaxis.get_major_locator().set_params(integer=True)
    return ax


def plot_member_predictions(
    x: Array,
    member_predictions: Array,
    band: tuple[Array, Array] | None,
    confidence_level: float | None,
    data_points: tuple[Array, Array] | None,
    axis_labels: tuple[str, str],
    ax: Any,
) -> Any:
    """Plot the first members' predictions along `x`, and the average of all members.

    `member_predictions` has shape (members, len(x)). `band` has the bounds of the prediction
    interval, and `data_points` has the observed x and y values.
    """
    ax = ensure_axes(ax)
    if band is not None and confidence_level is not None:
        label = f"{100 * confidence_level:g}% prediction interval"
        ax.fill_between(x, *band, color=FILL_COLOR, alpha=0.6, linewidth=0, label=label)
    curves = ax.plot(
        x,
        member_predictions[:_MAX_PLOTTED_MEMBERS].T,
        color=PRIMARY_COLOR,
        alpha=0.2,
        linewidth=0.7,
    )
    curves[0].set_label("members")
    ax.plot(x, member_predictions.mean(axis=0), color=ACCENT_COLOR, linewidth=2, label="average")
    if data_points is not None:
        ax.plot(*data_points, ".", color=NEUTRAL_COLOR, markersize=3, label="data")
    ax.set_xlabel(axis_labels[0], **LITERAL_TEXT)
    ax.set_ylabel(axis_labels[1], **LITERAL_TEXT)
    add_legend_above(ax, 4)
    return ax
