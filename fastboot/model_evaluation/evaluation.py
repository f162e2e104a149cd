"""`Evaluation`: a model's out-of-bag scores, and the estimates derived from them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy import pandas as pd
lazy from matplotlib.axes import Axes

from fastboot._types import Array, Features, Model, Name, Values
from fastboot.execution.fit_log import FitLog
from fastboot.inputs.options import check_confidence_level, check_integer
from fastboot.learners.selection import select_learner
from fastboot.model_evaluation.corrections import Corrections
from fastboot.model_evaluation.specification import RefitSpecification, TrainingArguments
from fastboot.results.index import ValueIndex
from fastboot.results.result import Result
from fastboot.results.summary import Summary
lazy from fastboot.results.plotting.axes import make_stacked_axes
lazy from fastboot.results.plotting.bars import plot_best_resamples
lazy from fastboot.results.plotting.intervals import plot_performance_marker

_MAX_PANEL_COUNT = 4


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Evaluation(Summary):
    """A model's out-of-bag scores.

    It is immutable, and holds no models, indices or data. A single metric gives floats.
    Several give arrays, and ``evaluation[name]`` is the Evaluation for one of them.

    Attributes
    ----------
    performance : Result
        The number to report: how the model that is fitted on all rows will score on new data, with
        a confidence interval. If it is unavailable, reading it raises a ValueError with the reason.
    replicates : ndarray of shape (n_resamples,) or (n_resamples, k)
        Each resample's score on its out-of-bag rows.
    estimate, std : float or ndarray
        Their mean and their standard deviation.
    low, high : float or ndarray
        Their percentile range. It is how much the score of one resample varies, and is not a
        confidence interval.
    apparent : float or ndarray
        The score of the model that is fitted and scored on all rows.
    point632, point632_plus, optimism_corrected : float or ndarray
        Corrections of the apparent score. NaN where they are not defined or were not requested.
    oob_prediction : ndarray
        Each row's mean out-of-bag prediction, or mean out-of-bag class probabilities.
    names : tuple
        The metrics.
    method : str
        Always "percentile".
    confidence_level : float
        The fraction of the scores between `low` and `high`.
    alternative : {"two-sided", "less", "greater"}
        Which bounds that range has.
    n : int or ndarray
        The number of rows that were split.
    n_undefined : int or ndarray
        The number of scores that are NaN, which are excluded.
    resamples : Resamples or None
        The draws. None with a `cv` that is not an `OutOfBagSplit`.
    compiled : bool
        Whether the fits ran in compiled code.

    See Also
    --------
    evaluate : The call that returns one.

    Examples
    --------
    >>> import fastboot as fb
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import LinearRegression
    >>> scores = fb.evaluate(LinearRegression(), *load_diabetes(return_X_y=True))
    >>> round(scores.apparent, 2), scores.estimate < scores.apparent
    (0.52, True)
    """

    oob_prediction: NDArray[np.float64] | None
    compiled: bool
    #: Each metric's optimal value, or NaN if higher is always better.
    _optimal_values: Array
    #: For each metric, whether lower is better.
    _loss_mask: Array
    _corrections: Corrections
    _specification: RefitSpecification
    _performance: Result | None
    #: Why `_performance` is None, and otherwise empty.
    _no_performance_reason: str

    method = "percentile"

    @property
    def performance(self) -> Result:
        if self._performance is None:
            raise ValueError(self._describe_missing_performance())
        return self._performance

    @property
    def apparent(self) -> Values:
        return self._format_values(self._corrections.apparent)

    @property
    def point632(self) -> Values:
        return self._format_values(self._corrections.point632)

    @property
    def point632_plus(self) -> Values:
        return self._format_values(self._corrections.point632_plus)

    @property
    def optimism_corrected(self) -> Values:
        return self._format_values(self._corrections.optimism_corrected)

    @property
    def std(self) -> Values:
        return self._format_values(self._intervals.distribution.standard_error)

    def interval(self, confidence_level: float | None = None) -> tuple[Values, Values]:
        """Return the range that contains another fraction of the scores.

        Parameters
        ----------
        confidence_level : float, optional
            The fraction. The default is the evaluation's own.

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
        low, high = self._intervals.limits(level, self.alternative)
        return self._format_values(low), self._format_values(high)

    def best(self, metric: Name = None, k: int = 5) -> NDArray[np.intp]:
        """Return the indices of the resamples with the best scores.

        A high rank indicates out-of-bag rows that are easy to predict, and not a better model.

        Parameters
        ----------
        metric : str, optional
            The metric to rank by, if there are several.
        k : int, default 5
            The number of resamples to return.

        Returns
        -------
        ndarray
            Their indices, best first.
        """
        if metric is None and len(self.names) > 1:
            raise ValueError(f"metric must be one of {list(self.names)}, got None.")
        selected = self[self.names[0] if metric is None else metric]
        scores = selected.replicates
        (optimal_value,) = selected._optimal_values
        sort_keys = -scores if np.isnan(optimal_value) else np.abs(scores - optimal_value)
        order = np.argsort(sort_keys, kind="stable")
        defined_count = len(scores) - selected._undefined_counts[0]
        return order[: min(check_integer(k, "k"), defined_count)]

    def estimator(
        self,
        b: int,
        X: Features,
        y: Features | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        params: Mapping[str, Any] | None = None,
    ) -> Model:
        """Fit the model of one resample again.

        Parameters
        ----------
        b : int
            The index of the resample.
        X, y : array-like
            The same data that `evaluate` was given.
        sample_weight : array-like, optional
            The same weights, if it was given any.
        params : dict, optional
            The same arguments for `fit`, if it was given any.

        Returns
        -------
        estimator
            The fitted model.
        """
        resample_count = self._n_resamples
        if not -resample_count <= check_integer(b, "b", minimum=-(2**62)) < resample_count:
            raise IndexError(f"b={b} is out of range for {resample_count} resamples.")
        split_index = b % resample_count
        problem = self._specification.restore_problem(
            TrainingArguments(X, y, sample_weight, params)
        )
        splits = self._specification.make_splits(problem)
        learner = select_learner(problem, self.compiled).learner
        tile, _ = splits.make_tile(range(split_index, split_index + 1))
        log = FitLog()
        for batch in learner.fit_tile(tile, log):
            return batch.get_estimator(0)
        raise ValueError(f"The fit of resample {b} fails with {log.first_error}")

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each metric's performance with its confidence interval, above the held-out scores.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. The default is a new figure, with a panel for each metric.

        Returns
        -------
        Axes
            The axes that were drawn on. With several panels, it is the first.
        """
        label = f"range of {100 * self.confidence_level:g}% of the scores"
        if self._performance is None:
            return self._make_plot_specification(label, self._limits).draw_plot(ax)
        metric_count = len(self.names)
        if metric_count > (_MAX_PANEL_COUNT if ax is None else 1):
            return self._performance.plot(ax)
        panel_height = 0.6 + 2.6 / metric_count**0.5
        axes = make_stacked_axes([panel_height] * metric_count) if ax is None else [ax]
        for name, panel in zip(self.names, axes, strict=True):
            selected = self[name]
            selected._make_plot_specification(label, selected._limits).draw_plot(panel)
            result = selected.performance
            plot_performance_marker(
                result.estimate, result.low, result.high, self.confidence_level, panel
            )
        return axes[0]

    def to_frame(self) -> pd.DataFrame:
        """Return the table as a pandas DataFrame.

        Returns
        -------
        DataFrame
            A row for each metric. `performance`, `performance_ci_low` and `performance_ci_high`
            are the estimate to report and its confidence interval. `low` and `high` are
            percentiles of the out-of-bag scores.
        """
        frame = super().to_frame()
        if (result := self._performance) is None:
            return frame
        return frame.assign(
            performance=result.estimate,
            performance_ci_low=result.low,
            performance_ci_high=result.high,
        )

    def __repr__(self) -> str:
        if self._performance is None:
            return super().__repr__()
        return f"Performance\n{self._performance!r}\n\nHeld-out scores\n{super().__repr__()}"

    def _repr_html_(self) -> str:
        if self._performance is None:
            return super()._repr_html_()
        return (
            f"<b>Performance</b>{self._performance._repr_html_()}"
            f"<b>Held-out scores</b>{super()._repr_html_()}"
        )

    def plot_best(self, k: int = 5, ax: Axes | None = None) -> Axes:
        """Draw bars of the best resamples for each metric.

        Parameters
        ----------
        k : int, default 5
            The number of resamples to draw.
        ax : Axes, optional
            Where to draw. The default is a new figure.

        Returns
        -------
        Axes
            The axes that were drawn on.
        """
        best_indices = [self.best(name, k) for name in self.names]
        replicates = self._intervals.distribution.replicates
        best_scores = [
            scores[indices] for scores, indices in zip(replicates, best_indices, strict=True)
        ]
        return plot_best_resamples(self._index.display_names, best_indices, best_scores, ax)

    def _take_values(self, value_indices: Array, index: ValueIndex) -> Self:
        subset = super()._take_values(value_indices, index)
        return subset._replace(
            _optimal_values=self._optimal_values[value_indices],
            _loss_mask=self._loss_mask[value_indices],
            _corrections=Corrections(*(scores[value_indices] for scores in self._corrections)),
            _performance=self._performance and self._performance._take_values(value_indices, index),
        )

    def _get_table_columns(self) -> dict[str, Array]:
        columns = super()._get_table_columns()
        columns["std"] = self._intervals.distribution.standard_error
        for column_name, scores in self._corrections._asdict().items():
            if column_name == "apparent" or not np.isnan(scores).all():
                columns[column_name] = scores
        if self._undefined_counts.any():
            columns["n_undefined"] = self._undefined_counts
        return columns

    def _format_headline(self) -> str:
        summary_line = (
            f"Mean of {self._n_resamples:,} held-out scores. low and high span "
            f"{100 * self.confidence_level:g}% of them: a spread, not a confidence interval."
        )
        if self._no_performance_reason:
            return f"{summary_line} {self._describe_missing_performance()}"
        return summary_line

    def _describe_missing_performance(self) -> str:
        return f"Evaluation.performance is unavailable: {self._no_performance_reason}."
