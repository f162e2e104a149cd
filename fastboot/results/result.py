"""`Result`: estimates with their confidence intervals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy from matplotlib.axes import Axes

from fastboot._types import Array, MethodName, Values
from fastboot.inputs.numbers import to_floats
from fastboot.inputs.options import check_choice, check_confidence_level, emit_warning
from fastboot.intervals.joint import romano_wolf, simultaneous_level
from fastboot.intervals.method import Method
from fastboot.intervals.registry import METHODS
from fastboot.intervals.transformed import Transformed
from fastboot.results.index import ValueIndex
from fastboot.results.plotting.specification import PlotSpecification, ReferenceLine
from fastboot.results.summary import Summary, format_first_items
from fastboot.statistics.callables import get_function_name


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Result(Summary):
    """Estimates with their confidence intervals.

    It is immutable, and holds no reference to the data. For a single scalar statistic the
    attributes are floats. Otherwise they are arrays, and ``result[name]`` is the Result for one
    value. Durations are `numpy.timedelta64`, or seconds in an array that also has other numbers.

    Attributes
    ----------
    estimate : float or ndarray
        The statistic on the data.
    low, high : float or ndarray
        The bounds of the confidence interval. A bound that the sample cannot determine is infinite,
        or the limit of the statistic's range.
    standard_error, bias : float or ndarray
        The standard deviation of the replicates, and their mean minus the estimate. With strata,
        both are corrected for the loss of one degree of freedom per stratum.
    p_value : float, ndarray or None
        For a comparison, or after `test`. The interval at level 1 - alpha excludes the null value
        if and only if the p-value is below alpha.
    p_adjusted : float, ndarray or None
        The p-values adjusted for multiple testing, by the step-down method of Romano and Wolf.
    replicates : ndarray of shape (n_resamples,) or (n_resamples, k)
        The statistic on each resample.
    names : tuple
        Each value's label, or a tuple of its labels from outer to inner.
    method : str or tuple of str
        The method that was used, or one for each value where they differ.
    confidence_level : float
        The level of `low` and `high`.
    alternative : {"two-sided", "less", "greater"}
        Whether the interval has both bounds, only an upper bound or only a lower bound.
    n : int or ndarray
        The number of rows used for each value. For two samples it is their total.
    n_undefined : int or ndarray
        The number of replicates that are NaN, and are excluded from the interval.
    resamples : Resamples
        The resamples on which the replicates were computed.
    compiled : bool or None
        For `bootstrap_model`: whether the fits ran in compiled code.
    x : ndarray or None
        For `curve`: the points along the horizontal axis.
    selection_frequency : dict or None
        For `bootstrap_model` with "coef_" or "feature_importances_": for each column of X, the
        fraction of the fits that selected it and gave it a nonzero value.

    See Also
    --------
    bootstrap : The simplest call that returns one.
    Evaluation : The counterpart for a model's out-of-bag scores.

    Examples
    --------
    >>> import fastboot as fb
    >>> result = fb.bootstrap([3, 5, 7, 18, 43, 85, 91, 98], ["mean", "median"], random_state=0)
    >>> result["median"].estimate
    30.5
    """

    compiled: bool | None = None
    selection_frequency: dict[str, float] | None = None
    #: The null hypothesis for each value, or None if there is no test.
    _null: Any = None
    #: A mask of the values that have too few rows or groups for an interval.
    _is_too_small: Any = None
    #: The result whose p-values are adjusted together, and the indices of these values in it.
    #: None if that family consists of this result's own values.
    _family: tuple[Result, Array] | None = None
    #: After `transform`, the p-values from the original scale, which it does not change.
    _inherited_p_values: Array | None = None
    _is_curve: bool = False
    _reference: ReferenceLine | None = None

    @property
    def x(self) -> NDArray[np.float64] | None:
        if not self._is_curve:
            return None
        points: list[Any] = [label.point[0] for label in self._index.labels]
        return np.unique(points)

    @property
    def bias(self) -> Values:
        return self._format_with_units(self._intervals.distribution.bias)

    @property
    def standard_error(self) -> Values:
        return self._format_with_units(self._intervals.distribution.standard_error)

    @property
    def method(self) -> str | tuple[str, ...]:
        method_names = np.where(self._is_too_small, "none", self._intervals.method_names).tolist()
        distinct_names = set(method_names) - {"none"} or {"none"}
        return distinct_names.pop() if len(distinct_names) == 1 else tuple(method_names)

    @property
    def p_value(self) -> Values | None:
        return None if self._null is None else self._format_values(self._p_values)

    @property
    def p_adjusted(self) -> Values | None:
        return None if self._null is None else self._format_values(self._p_adjusted)

    @property
    def _has_adjustment(self) -> bool:
        """Whether the p-values belong to a family of several hypotheses."""
        return len(self._index) > 1 or self._family is not None

    @cached_property
    def _p_values(self) -> Array:
        if self._inherited_p_values is not None:
            return self._inherited_p_values
        return self._intervals.p_values(self._null, self.alternative)

    @cached_property
    def _p_adjusted(self) -> Array:
        if self._family is not None:
            family, value_indices = self._family
            return family._p_adjusted[value_indices]
        return romano_wolf(self._p_values, self._intervals.distribution, self.alternative)

    def test(self, null: ArrayLike = 0) -> Self:
        """Return the same result with p-values for the hypothesis that each value is `null`.

        Parameters
        ----------
        null : float or array-like, default 0
            The value under the null hypothesis: one for all the values, or one for each.

        Returns
        -------
        Result
            With `p_value` and `p_adjusted`, which are one-sided if the intervals are.
        """
        nulls = to_floats(np.atleast_1d(null), "null")
        value_count = len(self._index)
        if nulls.shape not in ((1,), (value_count,)) or not np.isfinite(nulls).all():
            raise ValueError(
                f"null must be one finite number, or one for each of the {value_count} values; "
                f"got {null!r:.60}."
            )
        nulls = np.broadcast_to(nulls, value_count)
        return self._replace(_null=nulls, _family=None, _inherited_p_values=None)

    def transform(self, function: Callable[[NDArray[np.float64]], ArrayLike]) -> Self:
        """Return the result for a monotone function of each value, such as an odds ratio.

        Parameters
        ----------
        function : callable
            An elementwise, monotone function of an array, such as `np.exp`.

        Returns
        -------
        Result
            With `function` applied to the estimate, the bounds and the replicates. The p-values are
            unchanged. A bound outside the function's domain becomes infinite. A decreasing function
            swaps the bounds, and therefore swaps "less" and "greater".
        """
        if not callable(function):
            raise TypeError(f"function must be callable; got {function!r}.")
        intervals = Transformed.from_intervals(self._intervals, function, self.alternative)
        name = get_function_name(function)
        note = f"Transformed by {'a function' if name == 'statistic' else name}."
        transformed = self._replace(
            alternative=intervals.map_alternative(self.alternative),
            _intervals=intervals,
            _is_duration=np.zeros_like(self._is_duration),
            _notes=(*self._notes, note),
        )
        if self._null is not None:
            transformed = transformed._replace(
                _null=intervals.function(self._null),
                _inherited_p_values=self._p_values,
                _family=(self, np.arange(len(self._index))) if self._has_adjustment else None,
            )
        if (line := self._reference) is not None:
            y = intervals.function(np.asarray(line.y, np.float64))
            transformed = transformed._replace(_reference=line._replace(y=y))
        transformed._warn_outside_domain(self, intervals.is_decreasing)
        return transformed

    def _warn_outside_domain(self, original: Result, is_decreasing: Array) -> None:
        """Warn about values with a replicate or a bound that was finite only in `original`."""
        was_finite = np.isfinite(np.where(is_decreasing, original._limits[::-1], original._limits))
        has_new_nonfinite_bound = (was_finite & ~np.isfinite(self._limits)).any(axis=0)
        has_new_nan_replicates = self._undefined_counts > original._undefined_counts
        if names := self._format_names(has_new_nonfinite_bound | has_new_nan_replicates):
            emit_warning(
                f"function is undefined at some replicates or at an interval bound for {names}. "
                "Those replicates are NaN, and those bounds are infinite."
            )

    def interval(
        self,
        confidence_level: float | None = None,
        method: MethodName | None = None,
        *,
        simultaneous: bool = False,
    ) -> tuple[Values, Values]:
        """Return the interval at another level or by another method, without resampling again.

        Parameters
        ----------
        confidence_level : float, optional
            The default is the result's `confidence_level`.
        method : str, optional
            "percentile", "basic", "normal", "expanded_percentile" or the one that was computed,
            which is the default.
        simultaneous : bool, default False
            Whether `confidence_level` is the joint coverage of all the intervals. They are widened
            to a common level, from the distribution of the most extreme replicate (max-t).

        Returns
        -------
        low : float or ndarray
            The lower bound.
        high : float or ndarray
            The upper bound.
        """
        level = (
            self.confidence_level
            if confidence_level is None
            else check_confidence_level(confidence_level)
        )
        requested_method = None
        if method not in (None, "auto", self.method):
            requested_method = METHODS[check_choice(str(method).lower(), "method", METHODS)]
            if not self._intervals.offers(requested_method):
                available = [name for name in METHODS if self._intervals.offers(METHODS[name])]
                raise ValueError(
                    f"method={requested_method.name!r} was not computed. Pass it to the call that "
                    f"returned this result, or choose from {available}."
                )
        low, high = self._compute_limits(level, simultaneous, requested_method)
        return self._format_with_units(low), self._format_with_units(high)

    def _compute_limits(
        self, level: float, simultaneous: bool, method: Method | None = None
    ) -> Array:
        """Return the lower and upper bounds at confidence `level`, with shape (2, values)."""
        if simultaneous:
            level = simultaneous_level(self._intervals.distribution, level, self.alternative)
        self._warn_too_few_resamples(level)
        return self._intervals.limits(level, self.alternative, method)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        x: str | ArrayLike | None = None,
        hue: str | None = None,
        simultaneous: bool = False,
    ) -> Axes:
        """Plot a histogram of the replicates of one value, or the intervals of several values.

        Parameters
        ----------
        ax : Axes, optional
            The axes to draw on. The default is a new figure, with a panel for each statistic.
        x : str or array-like, optional
            The name of a level, such as one of `by`, to put along the horizontal axis. Or a number
            for each value, which draws them as a curve with a band.
        hue : str, optional
            With `x`, the name of the level that sets the color. The default is all other levels.
        simultaneous : bool, default False
            Whether to plot simultaneous intervals instead of pointwise ones.

        Returns
        -------
        Axes
            The axes that were drawn on. With several panels it is the first; see its `figure`.
        """
        specification = self._make_interval_plot(simultaneous)
        if x is None and len(self._index) > 1:
            x = self.x
        if x is not None and not isinstance(x, str):
            band_type = "simultaneous" if simultaneous else "pointwise"
            specification.interval_label = (
                f"{100 * self.confidence_level:g}% {band_type} confidence band"
            )
            specification.reference = self._reference
        return specification.draw_plot(ax, x, hue)

    def _make_interval_plot(self, simultaneous: bool) -> PlotSpecification:
        """Return the plot specification for the pointwise or simultaneous intervals."""
        level = self.confidence_level
        limits = self._compute_limits(level, simultaneous=True) if simultaneous else self._limits
        interval_type = "simultaneous confidence" if simultaneous else "confidence"
        nulls = [] if self._null is None else np.unique(self._null).tolist()
        common_null = nulls[0] if len(nulls) == 1 and np.isfinite(nulls[0]) else None
        interval_label = f"{100 * level:g}% {interval_type} interval"
        return self._make_plot_specification(interval_label, limits, common_null)

    def _take_values(self, value_indices: Array, index: ValueIndex) -> Self:
        subset = super()._take_values(value_indices, index)
        subset = subset._replace(_is_too_small=self._is_too_small[value_indices])
        if self._null is None:
            return subset
        inherited = self._inherited_p_values
        return subset._replace(
            _null=self._null[value_indices],
            _family=(self, value_indices),
            _inherited_p_values=None if inherited is None else inherited[value_indices],
        )

    def _get_table_columns(self) -> dict[str, Array]:
        columns = super()._get_table_columns()
        columns["standard_error"] = self._intervals.distribution.standard_error
        if self._null is not None:
            columns["p_value"] = self._p_values
            if self._has_adjustment:
                columns["p_adjusted"] = self._p_adjusted
        if np.ptp(self._row_counts):
            columns["n"] = self._row_counts
        if self._undefined_counts[~self._is_too_small].any():
            columns["n_undefined"] = self._undefined_counts
        if not isinstance(self.method, str):
            columns["method"] = np.array(self.method)
        return columns

    def _get_printed_columns(self) -> dict[str, Array]:
        columns = self._get_table_columns()
        if self._null is None:
            return columns
        # A p-value at the resolution of the resamples is only an upper bound.
        is_upper_bound = self._p_values <= self._intervals.resolution(self.alternative)
        prefixes = np.where(np.broadcast_to(is_upper_bound, len(self._index)), "<", "")
        for heading in {"p_value", "p_adjusted"} & set(columns):
            pairs = zip(prefixes, columns[heading], strict=True)
            columns[heading] = np.array([f"{prefix}{p_value:.4g}" for prefix, p_value in pairs])
        return columns

    def _format_headline(self) -> str:
        sidedness = "" if self.alternative == "two-sided" else " one-sided"
        method = f" ({self.method})" if isinstance(self.method, str) else ""
        sample_size = "" if np.ptp(self._row_counts) else f" n = {self._row_counts[0]:,}."
        return (
            f"{100 * self.confidence_level:g}%{sidedness} confidence interval{method}, "
            f"from {self._n_resamples:,} resamples.{sample_size}"
        )

    def _format_names(self, mask: Array) -> str:
        """List the first names of the values in `mask`, or return "" if there are none."""
        return format_first_items(
            [self._index.display_names[k] or "''" for k in np.flatnonzero(mask)]
        )

    def _warn_small_segments(self) -> None:
        if names := self._format_names(self._is_too_small):
            emit_warning(
                f"There is no interval for {names}, since each has fewer than two rows or groups."
            )

    def _warn_zero_width(self) -> None:
        low, high = self._limits
        if names := self._format_names(low == high):
            emit_warning(
                f"The interval has no width for {names}, because nearly all replicates are equal. "
                "Zero variance across resamples does not imply that the estimate is exact."
            )

    def _warn_open_bounds(self) -> None:
        """Warn about the values with a bound that the sample cannot determine, grouped by cause."""
        distribution = self._intervals.distribution
        # These masks have a last axis of length 2, for the lower and the upper bound.
        is_requested = np.array([self.alternative != "less", self.alternative != "greater"])
        level = self.confidence_level
        one_sided_level = (1 + level) / 2 if is_requested.all() else level
        exceeds_max_level = distribution.max_confidence_level < one_sided_level
        exceeds_max_level = exceeds_max_level & self._intervals.automatic
        is_open = (exceeds_max_level | np.isinf(self._limits.T)) & is_requested
        method_names = self._intervals.method_names
        names_by_cause: dict[str, list[str]] = {}
        for k in np.flatnonzero(is_open.any(axis=1) & np.isfinite(distribution.estimates)):
            cause = _describe_open_bound(
                method_names[k], distribution.max_confidence_level[k], exceeds_max_level[k].any()
            )
            names_by_cause.setdefault(cause, []).append(self._index.display_names[k])
        if names_by_cause:
            details = [
                f"{format_first_items(names)} ({cause})" for cause, names in names_by_cause.items()
            ]
            emit_warning(
                "An end of the interval is open, as the sample cannot bound "
                f"{format_first_items(details)}."
            )

    def _warn_too_few_resamples(self, level: float) -> None:
        """Warn if less than one replicate is expected beyond a bound at confidence `level`."""
        tail_probability = (1 - level) / (2 if self.alternative == "two-sided" else 1)
        expected_tail_count = (self._n_resamples + 1) * tail_probability
        if expected_tail_count < 1 - 1e-9 and not self._intervals.is_parametric:
            emit_warning(
                f"{self._n_resamples} resamples cannot locate the tails of a {100 * level:g}% "
                f"interval. Raise n_resamples to at least {round(25 / tail_probability):,}."
            )


def _describe_open_bound(method_name: str, max_levels: Array, exceeds_max_level: bool) -> str:
    """Return the cause of one value's open bound.

    `max_levels` are the highest one-sided confidence levels that the sample supports for the two
    bounds, and `exceeds_max_level` is whether the requested level is above either.
    """
    if exceeds_max_level and (max_levels == 0.5).any():
        return "the replicates lie to one side of the estimate, so the bootstrap fails for it"
    if exceeds_max_level or method_name == "order_statistics":
        return "too few observations lie beyond the quantile"
    if method_name == "wild_t":
        return "it depends on too few rows or groups, such as a single treated group"
    if method_name.endswith("fieller"):
        return "the denominator may be zero"
    if method_name in ("studentized", "pooled_t"):
        return "some resamples have a standard error of zero"
    return "some replicates are infinite"
