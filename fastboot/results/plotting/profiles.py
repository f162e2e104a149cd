"""Plots of intervals against a horizontal axis: error bars per segment, or a confidence band."""

import datetime
import itertools
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from fastboot._types import Array, Name
from fastboot.results.plotting.axes import (
    LITERAL_TEXT,
    NEUTRAL_COLOR,
    PRIMARY_COLOR,
    add_legend_above,
    compute_finite_range,
    pad_range,
)

#: The x values, the estimates, the lower bounds and the upper bounds.
type Profile = tuple[Any, Array, Array, Array]


def plot_profiles(
    profiles: Mapping[str, Profile],
    segments: Sequence[Name] | None,
    axis_labels: tuple[str, str],
    interval_label: str,
    null: float | None,
    reference: tuple[str, Array, Array] | None,
    ax: Any,
) -> Any:
    """Plot each profile in its own color, as error bars at `segments` or, if None, as a band.

    `reference` has the name, x values and y values of a dashed line. An empty `interval_label`
    omits the legend.
    """
    y_values: list[Any] = [array for _, *arrays in profiles.values() for array in arrays]
    if null is not None:
        y_values.append([null])
    if reference is not None:
        y_values.append(reference[2])
    y_limits = pad_range(*compute_finite_range(np.concatenate(y_values)))
    lines = []
    for k, (x, estimates, *bounds) in enumerate(profiles.values()):
        color = f"C{k}" if len(profiles) > 1 else PRIMARY_COLOR
        low, high = np.clip(bounds, *y_limits)  # An infinite bound extends to the axis limit.
        if segments is None:
            lines += _plot_band((x, estimates, low, high), color, ax)
        else:
            offset = (k - (len(profiles) - 1) / 2) * 0.5 / len(profiles)
            positions = _compute_positions(x, segments, offset)
            style = "o-" if _is_continuous_axis(segments) else "o"
            lines += _plot_error_bars((positions, estimates, low, high), style, color, ax)
    if segments is not None and not _is_continuous_axis(segments):
        _set_category_ticks(segments, ax)
    if null is not None:
        ax.axhline(null, color=NEUTRAL_COLOR, linewidth=0.8, zorder=0)
    ax.set_ylim(*y_limits)
    ax.set_xlabel(axis_labels[0], **LITERAL_TEXT)
    ax.set_ylabel(axis_labels[1], **LITERAL_TEXT)
    legend_labels = [name or "estimate" for name in profiles]
    if reference is not None:
        lines += ax.plot(*reference[1:], "--", color=NEUTRAL_COLOR, linewidth=0.8, zorder=0)
        legend_labels.append(reference[0])
    if interval_label:
        column_count = 2 if max(map(len, legend_labels)) > 14 else 5
        add_legend_above(
            ax, column_count, handles=lines, labels=legend_labels, title=interval_label
        )
    return ax


def _plot_band(profile: Profile, color: str, ax: Any) -> Any:
    """Plot a curve with its confidence band, and return its legend handles."""
    order = np.argsort(profile[0], kind="stable")
    x, estimates, low, high = (array[order] for array in profile)
    ax.fill_between(x, low, high, color=color, alpha=0.22, linewidth=0)
    return ax.plot(x, estimates, color=color)


def _plot_error_bars(profile: Profile, style: str, color: str, ax: Any) -> Any:
    """Plot markers with error bars, and return their legend handles."""
    x, estimates, low, high = profile
    ax.vlines(x, low, high, color=color)
    lines = ax.plot(x, estimates, style, color=color, markersize=4, linewidth=0.8)
    if (is_hollow := np.isnan(low)).any():  # An estimate without an interval has a hollow marker.
        ax.plot(x[is_hollow], estimates[is_hollow], "o", color=color, mfc="white", markersize=4)
    return lines


def _set_category_ticks(segments: Sequence[Name], ax: Any) -> None:
    tick_labels = list(map(str, segments))
    character_count = sum(len(label) + 2 for label in tick_labels)
    rotation = {"rotation": 45, "ha": "right"} if character_count > 70 else {}
    ax.set_xticks(range(len(segments)), tick_labels, **rotation, **LITERAL_TEXT)
    ax.set_xlim(-0.6, len(segments) - 0.4)


def _is_continuous_axis(segments: Sequence[Name]) -> bool:
    """Return whether all `segments` are numbers or dates, as opposed to categories."""
    return all(
        isinstance(segment, Real | datetime.date) and not isinstance(segment, bool)
        for segment in segments
    )


def _compute_positions(x: Sequence[Any], segments: Sequence[Any], offset: float) -> Array:
    """Return the coordinates of `x`, shifted by `offset` times the minimum segment spacing."""
    if not _is_continuous_axis(segments):
        index_by_segment = {segment: k for k, segment in enumerate(segments)}
        return np.array([index_by_segment[segment] for segment in x]) + offset
    spacings = [right - left for left, right in itertools.pairwise(sorted(segments))]
    return np.array([segment + min(spacings) * offset for segment in x] if spacings else x)
