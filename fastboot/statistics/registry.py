"""The registry of compiled statistics, and the factories of those that take a parameter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastboot._types import Array, Name
from fastboot.inputs.options import check_choice, check_number
from fastboot.statistics.evaluator import Evaluator, SumEvaluator, ValueMetadata
from fastboot.statistics.moments import (
    CenteredColumns,
    build_dispersion_evaluator,
    build_mean_evaluator,
    build_pearson_evaluator,
    build_ratio_of_sums_evaluator,
    build_total_evaluator,
)
from fastboot.statistics.ranks import QuantileEvaluator, SpearmanEvaluator, TrimmedMeanEvaluator
from fastboot.statistics.weighted import WeightedQuantileEvaluator, WeightedTrimmedMeanEvaluator


@dataclass(frozen=True, repr=False)
class Statistic:
    """The specification of a compiled statistic. `evaluator_factory` binds it to data."""

    name: str
    evaluator_factory: Callable[[CenteredColumns], Evaluator]
    #: Whether it has one value per column, as opposed to one value for all columns jointly.
    is_columnwise: bool = True
    #: The number of columns that it requires, or None for any number.
    column_count: int | None = None
    #: Whether it supports `sample_weight`.
    supports_weights: bool = True
    #: Whether it has the measurement unit of its column, or of the first of two columns.
    preserves_unit: bool = True
    #: Whether only the order of each column's values matters.
    is_ordinal: bool = False
    #: For quantiles, their levels.
    quantile_levels: tuple[float, ...] = ()
    #: The names of its values, if it has several.
    labels: tuple[Name, ...] | None = None

    def __repr__(self) -> str:
        return self.name


def build_quantile_evaluator(columns: CenteredColumns, levels: Sequence[float]) -> Evaluator:
    return (QuantileEvaluator if columns.weights is None else WeightedQuantileEvaluator)(
        columns, levels
    )


def _build_trimmed_mean_evaluator(columns: CenteredColumns, proportion: float) -> Evaluator:
    return (TrimmedMeanEvaluator if columns.weights is None else WeightedTrimmedMeanEvaluator)(
        columns, proportion
    )


def quantile(q: float | Sequence[float]) -> Statistic:
    """Return the quantile at level `q`, or several at once, by NumPy's default method.

    Parameters
    ----------
    q : float or sequence of float
        The levels, from 0 to 1.

    Returns
    -------
    Statistic
        To pass as `statistic`. It runs in compiled code.

    See Also
    --------
    numpy.quantile : The same estimate, without an interval.

    References
    ----------
    Hyndman and Fan (1996), "Sample quantiles in statistical packages". This is their type 7 and,
    with `sample_weight`, their type 2.

    Examples
    --------
    >>> import fastboot as fb
    >>> from fastboot.statistics import quantile
    >>> fb.bootstrap(range(101), quantile([0.25, 0.95])).estimate.tolist()
    [25.0, 95.0]
    """
    levels = tuple(check_number(level, "q") for level in np.ravel(q).tolist())
    if not levels or max(levels) > 1:
        raise ValueError(f"q must be one or more levels within [0, 1]; got {q}.")
    labels = tuple(f"quantile({level:.12g})" for level in levels)
    name, value_labels = ("quantile", labels) if np.ndim(q) else (labels[0], None)
    return Statistic(
        name,
        partial(build_quantile_evaluator, levels=levels),
        quantile_levels=levels,
        labels=value_labels,
    )


def trimmed_mean(proportion: float) -> Statistic:
    """Return the mean after trimming `proportion` of the rows per tail, like SciPy's `trim_mean`.

    Parameters
    ----------
    proportion : float
        The fraction to trim from each tail, below 0.5. The number of rows is rounded down.

    Returns
    -------
    Statistic
        To pass as `statistic`. It runs in compiled code.

    See Also
    --------
    quantile : The median, which is the limit of trimming.

    References
    ----------
    Tukey and McLaughlin (1963), "Less vulnerable confidence and significance procedures for
    location based on a single sample".

    Examples
    --------
    >>> import fastboot as fb
    >>> from fastboot.statistics import trimmed_mean
    >>> fb.bootstrap([1, 2, 3, 4, 100], trimmed_mean(0.2)).estimate
    3.0
    """
    if check_number(proportion, "proportion") >= 0.5:
        raise ValueError(f"proportion must be below 0.5; got {proportion}.")
    return Statistic(
        f"trimmed_mean({proportion:g})",
        partial(_build_trimmed_mean_evaluator, proportion=proportion),
    )


def from_sums(
    terms: Callable[..., Sequence[Array]], finish: Callable[..., Array], *, name: str = "statistic"
) -> Statistic:
    """Make a compiled statistic from any function of sums over rows.

    Parameters
    ----------
    terms : callable
        Takes the data's columns, and returns arrays with a value for each row. It is called once.
    finish : callable
        Takes the number of rows and then each term's sum, as arrays over many resamples.
    name : str
        The name in results.

    Returns
    -------
    Statistic
        To pass as `statistic`.

    See Also
    --------
    fastboot.bootstrap : Also takes any function of the data, at that function's own speed.

    Notes
    -----
    The terms of a row must depend on that row alone. A resample then costs one pass over its
    counts, and the jackknife has a closed form.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> from fastboot.statistics import from_sums
    >>> geometric_mean = from_sums(lambda x: [np.log(x)], lambda n, logs: np.exp(logs / n))
    >>> round(fb.bootstrap([1, 10, 100], geometric_mean).estimate, 9)
    10.0
    """

    def build_evaluator(columns: CenteredColumns) -> Evaluator:
        row_terms = [np.array(term, np.float64, ndmin=2) for term in terms(*columns.values.copy())]
        row_count = columns.values.shape[1]
        for term in row_terms:
            if term.shape != (1, row_count):
                raise ValueError(
                    "terms must return a list of arrays, each with one value for each row "
                    f"({row_count}); got an array of shape {np.squeeze(term).shape}."
                )
        return SumEvaluator(
            [None, *row_terms], partial(_call_with_broadcast_sums, finish), [ValueMetadata()]
        )

    return Statistic(
        name, build_evaluator, is_columnwise=False, supports_weights=False, preserves_unit=False
    )


def _call_with_broadcast_sums(finish: Callable[..., Array], *sums: Array) -> Array:
    """Call `finish` on copies of `sums` with a common shape, since a fixed size is stored once."""
    return finish(*(term_sums.copy() for term_sums in np.broadcast_arrays(*sums)))


_STATISTICS_BY_NAME = {
    statistic.name: statistic
    for statistic in [
        Statistic("mean", build_mean_evaluator),
        Statistic("sum", build_total_evaluator),
        Statistic(
            "var",
            partial(build_dispersion_evaluator, ddof=1, take_root=False),
            preserves_unit=False,
        ),
        Statistic("std", partial(build_dispersion_evaluator, ddof=1, take_root=True)),
        Statistic(
            "median", partial(build_quantile_evaluator, levels=[0.5]), quantile_levels=(0.5,)
        ),
        Statistic("ratio", build_ratio_of_sums_evaluator, is_columnwise=False, column_count=2),
        Statistic(
            "pearson",
            build_pearson_evaluator,
            is_columnwise=False,
            column_count=2,
            preserves_unit=False,
        ),
        Statistic(
            "spearman",
            SpearmanEvaluator,
            is_columnwise=False,
            column_count=2,
            preserves_unit=False,
            is_ordinal=True,
        ),
    ]
}
_NUMPY_EQUIVALENTS = [
    (np.mean, _STATISTICS_BY_NAME["mean"]),
    (np.sum, _STATISTICS_BY_NAME["sum"]),
    (np.median, _STATISTICS_BY_NAME["median"]),
    (
        np.var,
        Statistic(
            "var",
            partial(build_dispersion_evaluator, ddof=0, take_root=False),
            preserves_unit=False,
        ),
    ),
    (np.std, Statistic("std", partial(build_dispersion_evaluator, ddof=0, take_root=True))),
]


def find_statistic(statistic: Any) -> Any:
    """Return the compiled `Statistic` for a name or NumPy function; other callables unchanged."""
    if isinstance(statistic, str):
        return _STATISTICS_BY_NAME[check_choice(statistic, "statistic", _STATISTICS_BY_NAME)]
    if not callable(statistic) and not isinstance(statistic, Statistic):
        raise TypeError(
            f"statistic must be a name or a callable; got {statistic!r:.60}. "
            "For two independent samples, use compare_samples."
        )
    return next(
        (compiled for function, compiled in _NUMPY_EQUIVALENTS if function is statistic), statistic
    )
