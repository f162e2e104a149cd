"""`PlotSpecification`: selects the plot type for labeled values, and assigns them to panels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastboot._types import Array, Name
from fastboot.inputs.options import check_choice
from fastboot.intervals.distribution import Distribution
from fastboot.results.index import ValueIndex, ValueLabel, format_label
lazy from fastboot.results.plotting.axes import make_stacked_axes
lazy from fastboot.results.plotting.intervals import plot_forest, plot_histogram
lazy from fastboot.results.plotting.profiles import plot_profiles

_MAX_PANEL_COUNT = 12

#: The label parts that all the values in one panel have in common.
type _PanelKey = tuple[Name, ...]


class ReferenceLine(NamedTuple):
    """The reference line of a curve, such as the diagonal of a ROC plot."""

    name: str
    x: Array
    y: Array


@dataclass
class PlotSpecification:
    """The values, intervals and labels of a plot."""

    index: ValueIndex
    distribution: Distribution
    #: The lower and upper bounds, with shape (2, values).
    limits: Array
    is_duration: Array
    #: The legend text for the intervals.
    interval_label: str
    null: float | None = None
    #: The text before the statistic's name in an axis label, such as "difference in ".
    effect_prefix: str = ""
    reference: ReferenceLine | None = None

    def draw_plot(self, ax: Any, x: Any = None, hue: Name = None) -> Any:
        """Draw the plot, and return its first axes. The arguments are those of `Result.plot`."""
        if x is not None:
            return self._draw_profiles(x, hue, ax)
        if hue is not None:
            raise ValueError(
                f"hue needs x, a level name or the horizontal coordinates; got hue={hue!r} and "
                "x=None."
            )
        return self._draw_forests(ax) if len(self.index) > 1 else self._draw_histogram(ax)

    def _draw_histogram(self, ax: Any) -> Any:
        (label,) = self.index.labels
        axis_label = self._format_axis_label(label.column + label.statistic + label.point, [0])
        if subset_name := format_label(label.segment + label.arm):
            axis_label += f": {subset_name}"
        sorted_replicates = self.distribution.ordered[0]
        estimate = self.distribution.estimates[0]
        low, high = self.limits[:, 0]
        return plot_histogram(
            axis_label, sorted_replicates, estimate, low, high, self.interval_label, ax
        )

    def _draw_forests(self, ax: Any) -> Any:
        panels: dict[_PanelKey, list[int]] = {}
        for value_index, label in enumerate(self.index.labels):
            panels.setdefault(_get_forest_panel_key(label), []).append(value_index)
        if ax is not None or len(panels) > _MAX_PANEL_COUNT:
            panels = {(): list(range(len(self.index)))}
        heights = [0.22 * len(value_indices) + 0.15 for value_indices in panels.values()]
        axes = make_stacked_axes(heights) if ax is None else [ax]
        for k, (panel_key, value_indices) in enumerate(panels.items()):
            plot_forest(
                [self._format_row_label(self.index.labels[i], panel_key) for i in value_indices],
                *self._take_intervals(value_indices),
                self._format_axis_label(panel_key, value_indices),
                "" if k else self.interval_label,
                self.null,
                axes[k],
            )
            axes[k].set_ylabel(format_label(self._outer_levels), parse_math=False)
        return axes[0]

    def _format_row_label(self, label: ValueLabel, panel_key: _PanelKey) -> str:
        """Format the parts of `label` that are not in `panel_key`, or else its last part."""
        parts = label.segment + label.arm
        if len(panel_key) <= len(label.statistic):
            parts += label.column
        if not panel_key:
            parts += label.statistic
        parts += label.point
        return format_label(parts[self.index.depth :] or label.key[-1:])

    def _draw_profiles(self, x: Any, hue: Name, ax: Any) -> Any:
        x_level = x if isinstance(x, str) else None
        # For each value, a mapping from level name to label.
        value_labels = [
            dict(zip(self.index.get_level_names(label), sum(label[:-1], ()), strict=True))
            for label in self.index.labels
        ]
        for argument, level in [("x", x_level), ("hue", hue)]:
            if level is not None and level not in value_labels[0]:
                check_choice(str(level), argument, value_labels[0])
        panels = self._group_profiles(value_labels, x_level, hue)
        max_panel_count = _MAX_PANEL_COUNT if ax is None else 1
        if len(panels) > max_panel_count:
            raise ValueError(
                f"These values need {len(panels)} panels, but the maximum is {_MAX_PANEL_COUNT}, "
                "or 1 if ax is given. Select a subset, as in result[name].plot()."
            )

        heights = [3.6 if len(panels) == 1 else 2.2] * len(panels)
        axes = make_stacked_axes(heights) if ax is None else [ax]
        if x_level is None:
            x_label = str(getattr(x, "name", "") or self._default_x_label)
            segments = None
        else:
            x_label = x_level
            segments = list(dict.fromkeys(labels[x_level] for labels in value_labels))
        for k, (panel_key, indices_by_profile) in enumerate(panels.items()):
            profiles = {}
            for name, value_indices in indices_by_profile.items():
                x_values = (
                    _check_x_values(x, len(value_indices))
                    if x_level is None
                    else [value_labels[i][x_level] for i in value_indices]
                )
                profiles[name] = x_values, *self._take_intervals(value_indices)
            axis_labels = x_label, self._format_axis_label(panel_key, value_indices)
            interval_label = "" if k else self.interval_label
            plot_profiles(
                profiles, segments, axis_labels, interval_label, self.null, self.reference, axes[k]
            )
        return axes[0]

    def _group_profiles(
        self, value_labels: Sequence[dict[Name, Name]], x_level: str | None, hue: Name
    ) -> dict[_PanelKey, dict[str, list[int]]]:
        """Group the value indices by panel, and then by the name of their profile.

        The levels that determine neither the x coordinate nor the color determine the panel.
        """
        other_levels = [
            level for level in self._outer_levels if x_level is None or level != x_level
        ]
        color_levels = other_levels if hue is None else [hue]
        x_levels = self.index.levels.point if x_level is None else [x_level]
        mapped_levels = {*color_levels, *x_levels}
        panels: dict[_PanelKey, dict[str, list[int]]] = {}
        for value_index, labels in enumerate(value_labels):
            visible_labels = list(labels.items())[self.index.depth :]
            panel_key = tuple(part for level, part in visible_labels if level not in mapped_levels)
            profile_name = format_label([labels[level] for level in color_levels])
            panels.setdefault(panel_key, {}).setdefault(profile_name, []).append(value_index)
        return panels

    @property
    def _outer_levels(self) -> Sequence[Name]:
        """The names of the segment and arm levels."""
        label = self.index.labels[0]
        return self.index.get_level_names(ValueLabel(label.segment, label.arm))[self.index.depth :]

    @property
    def _default_x_label(self) -> Name:
        (name,) = self.index.levels.point
        return "x" if name in ("point", "feature") else name

    def _take_intervals(self, value_indices: list[int]) -> tuple[Array, Array, Array]:
        """Return the estimates, the lower bounds and the upper bounds at `value_indices`."""
        low, high = self.limits[:, value_indices]
        return self.distribution.estimates[value_indices], low, high

    def _format_axis_label(self, panel_key: _PanelKey, value_indices: Sequence[int]) -> str:
        """Return the label of the axis that shows the estimates at `value_indices`."""
        names = list(panel_key)
        single_name = self.index.single_name
        if single_name is not None and single_name not in names:
            names.append(single_name)
        if not names:
            statistics = (name for i in value_indices for name in self.index.labels[i].statistic)
            names = list(dict.fromkeys(statistics))[:3]
        unit = " (seconds)" if self.is_duration[value_indices].all() else ""
        return self.effect_prefix + (format_label(names) or "estimate") + unit


def _get_forest_panel_key(label: ValueLabel) -> _PanelKey:
    """Return one key per statistic, and also per column if the rows are segments or arms."""
    return label.column + label.statistic if label.segment or label.arm else label.statistic


def _check_x_values(x: Any, value_count: int) -> Array:
    x_values = np.asarray(x)
    if x_values.shape != (value_count,):
        raise ValueError(
            f"x must have a number for each of the {value_count} values; got shape "
            f"{x_values.shape}."
        )
    return x_values
