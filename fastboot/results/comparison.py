"""`Comparison`: effects against a baseline or between all pairs, with their p-values."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from fastboot._types import Array, Name
from fastboot.intervals.comparison import Effect
from fastboot.intervals.joint import holm
from fastboot.results.durations import format_duration
from fastboot.results.index import ValueIndex
from fastboot.results.plotting.specification import PlotSpecification
from fastboot.results.result import Result


class ContrastSides(NamedTuple):
    """The baseline and the treatment of each contrast.

    Each array has shape (2, contrasts): row 0 is the baseline, and row 1 is the treatment.
    """

    #: The index of the arm, column or model in `Comparison.levels`.
    level_indices: Array
    #: Its estimate and row count. For paired data, both use only the complete pairs.
    estimates: Array
    n: Array


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Comparison(Result):
    """The effects of some arms, columns or models against a baseline, or between all pairs.

    It is a `Result` whose labels are the segment, the arm (or column or model) and the statistic.

    Attributes
    ----------
    p_value : float or ndarray
        The smallest alpha at which the interval excludes the null value of no effect.
    p_adjusted : float or ndarray
        The p-value adjusted for all the values of the call, also in a subset of the result.
        Rejecting below alpha gives a family-wise error rate of about alpha.
    levels : Result
        The estimate for each compared arm, column or model, with its own interval.

    See Also
    --------
    compare : The most general call that returns one.
    Result : All its other attributes.

    Notes
    -----
    The table has the estimate (`level`) and the row count (`n`) of the compared arm, and the same
    for the `baseline`. `to_frame` adds `p_holm`, which is Holm's (1979) adjustment.

    References
    ----------
    Romano and Wolf (2005), "Stepwise multiple testing as formalized data snooping".

    Examples
    --------
    >>> import fastboot as fb
    >>> result = fb.compare([1, 2, 3, 4, 11, 12, 13, 14], between=list("aaaabbbb"))
    >>> result["b"].estimate, result.levels["a"].estimate
    (10.0, 2.5)
    """

    levels: Any = None
    _sides: Any = None
    _effect: Any = None
    #: For each of `levels`, whether lower is better. None unless all pairs were compared.
    _is_loss: Any = None

    def ranks(self, ascending: bool | None = None) -> dict[Name, tuple[int, int]]:
        """Return a simultaneous confidence interval for the rank of each arm, column or model.

        It requires ``pairs=True``. One arm ranks below another if the simultaneous interval for
        their contrast excludes the null value. Each segment and statistic is ranked separately.

        Parameters
        ----------
        ascending : bool, optional
            Whether the smallest value has rank 1. The default is True for metrics that are losses,
            and False otherwise.

        Returns
        -------
        dict
            The best and the worst rank for each name in `levels`.
        """
        has_all_pairs = self._is_loss is not None
        if not has_all_pairs or self.alternative != "two-sided":
            raise ValueError(
                "ranks needs a two-sided comparison with pairs=True; got "
                f"alternative={self.alternative!r} and pairs={has_all_pairs}."
            )
        baselines, treatments = self._sides.level_indices
        low, high = self._compute_limits(self.confidence_level, simultaneous=True)
        null = self._effect.null if self._null is None else self._null
        is_ascending = self._is_loss[baselines] if ascending is None else ascending
        # After a decreasing transformation, a larger effect means a smaller treatment value.
        is_lower_better = is_ascending ^ self._intervals.is_reversed
        is_treatment_better = np.where(is_lower_better, high < null, low > null)
        is_baseline_better = np.where(is_lower_better, low > null, high < null)

        def count_by_level(*level_indices: Array) -> Array:
            return np.bincount(np.concatenate(level_indices), minlength=len(self._is_loss))

        better_arm_counts = count_by_level(
            baselines[is_treatment_better], treatments[is_baseline_better]
        )
        worse_arm_counts = count_by_level(
            treatments[is_treatment_better], baselines[is_baseline_better]
        )
        contrast_counts = count_by_level(baselines, treatments)
        best_ranks = 1 + better_arm_counts
        worst_ranks = 1 + contrast_counts - worse_arm_counts
        return {
            self.levels.names[k]: (int(best_ranks[k]), int(worst_ranks[k]))
            for k in np.flatnonzero(contrast_counts)
        }

    def _take_values(self, value_indices: Array, index: ValueIndex) -> Self:
        sides = ContrastSides(*(array[:, value_indices] for array in self._sides))
        return super()._take_values(value_indices, index)._replace(_sides=sides)

    def _make_interval_plot(self, simultaneous: bool) -> PlotSpecification:
        effect: Effect = self._effect
        return replace(super()._make_interval_plot(simultaneous), effect_prefix=effect.axis)

    def _get_table_columns(self) -> dict[str, Array]:
        columns = super()._get_table_columns()
        columns.pop("n", None)
        return columns | {
            "p_holm": holm(self._p_values),
            "level": self._sides.estimates[1],
            "n": self._sides.n[1],
            "baseline": self._sides.estimates[0],
            "baseline_n": self._sides.n[0],
        }

    def _get_printed_columns(self) -> dict[str, Array]:
        columns = super()._get_printed_columns()
        del columns["p_holm"]
        duration_mask = self.levels._is_duration[self._sides.level_indices[0]]
        if duration_mask.any():
            for heading in ("level", "baseline"):
                pairs = zip(columns[heading].tolist(), duration_mask, strict=True)
                texts = [
                    format_duration(value, 4) if is_duration else f"{value:.4g}"
                    for value, is_duration in pairs
                ]
                columns[heading] = np.array(texts)
        return columns
