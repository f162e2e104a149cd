"""A drop-in replacement for `scipy.stats.bootstrap`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.stats import DegenerateDataWarning

from fastboot._types import Alternative, Array, Seed
from fastboot.compat.samples import bind_samples
from fastboot.compat.seeds import read_seed
from fastboot.estimation.pipeline import infer_sample
from fastboot.estimation.request import Request
from fastboot.execution.scheduler import Scheduler
from fastboot.inputs.options import check_choice, emit_warning
from fastboot.results.result import Result
from fastboot.statistics.evaluator_set import TileValues


class ConfidenceInterval(NamedTuple):
    low: Any
    high: Any


@dataclass
class BootstrapResult:
    """The result of `bootstrap`. The last axis of `bootstrap_distribution` indexes resamples."""

    confidence_interval: ConfidenceInterval
    bootstrap_distribution: Array
    standard_error: Any


def bootstrap(
    data: Sequence[ArrayLike],
    statistic: Callable[..., Any],
    *,
    n_resamples: int = 9999,
    batch: int | None = None,
    vectorized: bool | None = None,
    paired: bool = False,
    axis: int = 0,
    confidence_level: float = 0.95,
    alternative: Alternative = "two-sided",
    method: Literal["percentile", "basic", "BCa", "bca"] = "BCa",
    bootstrap_result: BootstrapResult | None = None,
    rng: Seed = None,
    random_state: Seed = None,
) -> BootstrapResult:
    """Compute a bootstrap confidence interval, with the arguments of `scipy.stats.bootstrap`.

    Parameters
    ----------
    data : sequence of array-like
        One or more samples.
    statistic : callable
        A function with an argument for each sample.
    n_resamples : int, default 9999
        The number of new resamples.
    batch : int, optional
        The maximum number of resamples in one call to a vectorized statistic.
    vectorized : bool, optional
        Whether the statistic takes `axis`. By default this is inferred from its signature.
    paired : bool, default False
        Whether to resample all samples with the same indices, instead of independently.
    axis : int, default 0
        The axis along which the observations lie.
    confidence_level : float, default 0.95
        The confidence level of the interval.
    alternative : {"two-sided", "less", "greater"}, default "two-sided"
        "less" gives only an upper bound, and "greater" only a lower one.
    method : {"percentile", "basic", "BCa"}, default "BCa"
        The interval method.
    bootstrap_result : BootstrapResult, optional
        An earlier result, whose replicates come before the new ones.
    rng, random_state : int, Generator or RandomState, optional
        The seed, under either name. None uses NumPy's global random state.

    Returns
    -------
    BootstrapResult
        With `confidence_interval`, `bootstrap_distribution` and `standard_error`.

    See Also
    --------
    fastboot.bootstrap : Has designs, more compiled statistics, and better default coverage.

    Notes
    -----
    `np.mean`, `np.median`, `np.sum`, `np.std` and `np.var` of one sample run in compiled code. The
    random streams differ from SciPy's, so results agree in distribution but are not identical.

    References
    ----------
    Efron (1987), "Better bootstrap confidence intervals".

    Examples
    --------
    >>> import numpy as np
    >>> from fastboot.compat.scipy import bootstrap
    >>> result = bootstrap((np.arange(100.0),), np.mean, rng=0)
    >>> np.round(result.confidence_interval).tolist()
    [44.0, 55.0]
    """
    if rng is not None and random_state is not None:
        raise TypeError("bootstrap() got both rng and random_state. Pass only rng.")
    _check_options(statistic, n_resamples, batch, vectorized, paired)
    previous_replicates = _get_previous_replicates(bootstrap_result, n_resamples)
    request = Request(
        max(int(n_resamples), 1), None, None, None, float(confidence_level),
        check_choice(method.lower(), "method", ["percentile", "basic", "bca"]),
        cast(Alternative, alternative.lower()), Scheduler(progress=False), warns=False,
    )  # fmt: skip
    seed = read_seed(random_state if rng is None else rng)
    batch = None if batch is None else int(batch)
    sample, shape = bind_samples(data, statistic, vectorized, paired, axis, batch, seed, request)
    if not len(sample.index):
        empty = np.empty(shape)
        return BootstrapResult(
            ConfidenceInterval(empty, empty), np.empty((*shape, n_resamples)), empty
        )
    combined_replicates = None
    if previous_replicates.size:
        if previous_replicates.shape[:-1] != shape:
            raise ValueError(
                f"`bootstrap_result` must be for a statistic of shape {shape}; got shape "
                f"{previous_replicates.shape[:-1]}."
            )
        parts = [previous_replicates.reshape(len(sample.index), -1)]
        if n_resamples:
            parts.append(sample.replicate(request).values)
        combined_replicates = TileValues(np.hstack(parts, dtype=np.float64))

    result = infer_sample(sample, request, combined_replicates)
    _warn_if_degenerate(result)
    low, high, standard_errors = (
        np.array(values).reshape(shape)[()]
        for values in (result.low, result.high, result.standard_error)
    )
    distribution = result._intervals.distribution.replicates.reshape(*shape, -1)
    return BootstrapResult(ConfidenceInterval(low, high), distribution, standard_errors)


def _check_options(
    statistic: Any, n_resamples: Any, batch: Any, vectorized: Any, paired: Any
) -> None:
    for name, value, minimum in (("n_resamples", n_resamples, 0), ("batch", batch, 1)):
        if value is not None and not minimum <= int(value) == value:
            requirement = "positive" if minimum else "non-negative"
            raise ValueError(f"`{name}` must be a {requirement} integer.")
    if vectorized not in (True, False, None):
        raise ValueError("`vectorized` must be `True`, `False`, or `None`.")
    if paired not in (True, False):
        raise ValueError("`paired` must be `True` or `False`.")
    if not callable(statistic):
        raise TypeError("`statistic` must be callable.")


def _get_previous_replicates(bootstrap_result: Any, n_resamples: int) -> Array:
    """Return the replicates of `bootstrap_result`, or an empty array if it is None."""
    if bootstrap_result is not None and not hasattr(bootstrap_result, "bootstrap_distribution"):
        raise ValueError("`bootstrap_result` must have attribute `bootstrap_distribution`.")
    replicates = (
        np.empty(0) if bootstrap_result is None else bootstrap_result.bootstrap_distribution
    )
    if not n_resamples and not replicates.size:
        raise ValueError(
            "Either `bootstrap_result.bootstrap_distribution.size` or `n_resamples` must be "
            "positive."
        )
    return replicates


def _warn_if_degenerate(result: Result) -> None:
    has_nan = (result._undefined_counts > 0) | np.isnan(result._limits).any(axis=0)
    messages = []
    if result.method == "bca" and (~has_nan & (result.standard_error == 0)).any():
        messages.append("The bootstrap distribution is degenerate, so the interval has no width.")
    if has_nan.any():
        messages.append("The statistic is NaN on some resamples, which are left out.")
    if messages:
        emit_warning(" ".join(messages), DegenerateDataWarning)
