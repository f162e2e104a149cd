"""Means, sums, variances, ratios and Pearson's correlation, as functions of sums over rows."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fastboot._types import Array
from fastboot.statistics.evaluator import SumEvaluator, ValueMetadata
from fastboot.statistics.sums import Term

NO_WEIGHT_REASON = "a resample is empty or has no weight"
_NONNEGATIVE_RANGE = (0.0, np.inf)


class CenteredColumns:
    """Numeric columns of shape (columns, n), with the cached terms that their statistics share."""

    def __init__(
        self,
        values: Array,
        weights: Array | None = None,
        center: Array | None = None,
        binary_flags: Sequence[bool] | None = None,
        scale: Array | None = None,
    ) -> None:
        """`binary_flags` marks the columns of 0/1 outcomes, whose means are proportions.

        If `center` and `scale` are given, a row's terms do not depend on the other rows in
        `values`.
        """
        self.binary_flags = [False] * len(values) if binary_flags is None else binary_flags
        # Rows of weight zero must not affect the center or the scale.
        if weights is not None and not weights.all():
            values = np.where(weights > 0, values, values[:, weights.argmax(), None])
        self.values = values
        if center is not None:
            self.center = center
        if scale is not None:
            self.scale = scale
        self.weights = None if weights is None else weights[None]

    @cached_property
    def ranges(self) -> list[tuple[float, float]]:
        """The (min, max) of each column."""
        low, high = self.values.min(axis=1).tolist(), self.values.max(axis=1).tolist()
        return list(zip(low, high, strict=True))

    @cached_property
    def center(self) -> Array:
        """Each column's approximate median, of shape (columns, 1).

        Centering on the mean would let one outlier reduce the precision of the resamples without
        it.
        """
        subsample = np.sort(self.values[:, :: 1 + self.values.shape[1] // 512])
        center = subsample[:, subsample.shape[1] // 2, None]
        return np.where(np.isfinite(center), center, 0.0)

    @cached_property
    def scale(self) -> Array:
        """A power of two, which divides exactly and prevents underflow and overflow of squares."""
        return compute_binary_scale(
            np.abs(np.array(self.ranges) - self.center).max(axis=1, keepdims=True)
        )

    @cached_property
    def deviations(self) -> Array:
        """`(values - center) / scale`, in C order."""
        if not self.center.any() and (self.scale == 1).all():
            return np.ascontiguousarray(self.values)
        deviations = np.subtract(self.values, self.center, order="C")
        deviations /= self.scale
        return deviations

    @cached_property
    def weighted_deviations(self) -> Array:
        return self.apply_weights(self.deviations)

    @cached_property
    def weighted_squares(self) -> Array:
        return self.weighted_deviations * self.deviations

    @cached_property
    def single_columns(self) -> list[CenteredColumns]:
        """One instance for each column, with the same center and scale."""
        weights = None if self.weights is None else self.weights[0]
        return [
            CenteredColumns(
                self.values[k, None], weights, self.center[k, None], scale=self.scale[k, None]
            )
            for k in range(len(self.values))
        ]

    def apply_weights(self, values: Array) -> Array:
        return values if self.weights is None else values * self.weights

    def restore_sums(self, deviations: Array, total_weight: Array | float = 1.0) -> Array:
        """Convert sums of `deviations` to sums of values, setting pure rounding error to 0."""
        shift = self.center * total_weight
        sums = shift + self.scale * deviations
        sums[np.abs(sums) < 1e-14 * np.abs(shift)] = 0.0
        return sums


def compute_binary_scale(max_deviation: Array) -> Array:
    """Return the power of two by which to divide deviations of up to `max_deviation`."""
    exponent = np.frexp(max_deviation)[1] - 1
    # Large values are scaled down only as far as necessary, so that small ones do not underflow.
    return np.ldexp(1.0, np.minimum(exponent, np.maximum(exponent - 200, 0)))


def make_proportion_metadata(
    exposure: Array | None, n: int, *, is_binomial: bool, undefined_when: str
) -> ValueMetadata:
    """Return the metadata of a proportion. `exposure=None` gives each of `n` rows weight 1."""
    exposure = np.broadcast_to(1.0, n) if exposure is None else exposure.ravel()
    return ValueMetadata(
        "rate",
        (0.0, 1.0),
        exposure=exposure,
        is_binomial=is_binomial,
        undefined_when=undefined_when,
    )


def build_ratio_evaluator(
    numerator: Term, denominator: Term, metadata: Sequence[ValueMetadata]
) -> SumEvaluator:
    """Return the evaluator of sum(`numerator`) / sum(`denominator`), which is NaN for x / 0."""
    return SumEvaluator(
        [numerator, denominator],
        lambda numerator, denominator: np.where(denominator != 0, numerator / denominator, np.nan),
        metadata,
        lambda numerator, denominator: (1 / denominator, -numerator / denominator / denominator),
    )


def compute_centered_squares(total: Array, squares: Array, total_weight: Array) -> Array:
    """Return the sum of squares about the mean, setting pure rounding error to exactly 0."""
    centered_squares = squares - total * (total / total_weight)
    centered_squares[centered_squares <= 1e-14 * squares] = 0.0
    return centered_squares


def build_mean_evaluator(columns: CenteredColumns) -> SumEvaluator:
    values, scale, weights = columns.values, columns.scale, columns.weights
    proportion = make_proportion_metadata(
        weights, values.shape[1], is_binomial=weights is None, undefined_when=NO_WEIGHT_REASON
    )
    metadata = [
        proportion
        if is_binary
        else ValueMetadata("moment", sample_range=sample_range, undefined_when=NO_WEIGHT_REASON)
        for sample_range, is_binary in zip(columns.ranges, columns.binary_flags, strict=True)
    ]
    return SumEvaluator(
        [columns.weighted_deviations, weights],
        lambda total, total_weight: columns.restore_sums(total / total_weight),
        metadata,
        lambda total, total_weight: (
            scale / total_weight,
            total * (-scale / total_weight / total_weight),
        ),
    )


def build_total_evaluator(columns: CenteredColumns) -> SumEvaluator:
    metadata = [
        ValueMetadata(
            "moment",
            sample_range=(0 if low >= 0 else -np.inf, 0 if high <= 0 else np.inf),
            is_extensive=True,
        )
        for low, high in columns.ranges
    ]
    center, scale = columns.center, columns.scale
    return SumEvaluator(
        [columns.weighted_deviations, columns.weights],
        lambda total, total_weight: columns.restore_sums(total, total_weight),
        metadata,
        lambda total, total_weight: (scale, center),
    )


def build_dispersion_evaluator(
    columns: CenteredColumns, *, ddof: int, take_root: bool
) -> SumEvaluator:
    """Return the evaluator of the variance or, with `take_root`, the standard deviation.

    Weights are reliability weights, like `aweights` in `np.cov`: their scale has no effect, and the
    divisor is their sum minus `ddof` times their weighted mean.
    """
    scale = columns.scale
    terms: list[Term] = [columns.weighted_deviations, columns.weighted_squares, columns.weights]
    if columns.weights is not None:
        terms.append(columns.weights**2)

    def compute_divisor(total_weight: Array, *squared_weights: Array) -> Array:
        mean_weight = squared_weights[0] / total_weight if squared_weights else 1
        divisor = total_weight - ddof * mean_weight
        return np.where(divisor > 1e-12 * total_weight, divisor, np.nan)

    def compute_scaled_variance(total: Array, squares: Array, *weight_sums: Array) -> Array:
        centered_squares = compute_centered_squares(total, squares, weight_sums[0])
        return centered_squares * (1 / compute_divisor(*weight_sums))

    def combine_sums(*sums: Array) -> Array:
        variance = compute_scaled_variance(*sums)
        return scale * np.sqrt(variance) if take_root else scale * (scale * variance)

    def compute_gradient(
        total: Array, squares: Array, total_weight: Array, *squared_weights: Array
    ) -> list[Array]:
        variance = compute_scaled_variance(total, squares, total_weight, *squared_weights)
        average = total / total_weight
        outer_derivative = 0.5 / np.sqrt(variance) if take_root else scale
        chain_factor = scale / compute_divisor(total_weight, *squared_weights) * outer_derivative
        derivatives = [
            average * chain_factor * -2,
            chain_factor,
            (average * average - variance) * chain_factor,
        ]
        for squared_weight in squared_weights:
            d_squared_weight = ddof * variance / total_weight * chain_factor
            derivatives[2] -= d_squared_weight * squared_weight / total_weight
            derivatives.append(d_squared_weight)
        return derivatives

    reason = "a resample has too few rows, or an infinite value"
    metadata = [ValueMetadata("moment", _NONNEGATIVE_RANGE, undefined_when=reason)] * len(scale)
    return SumEvaluator(terms, combine_sums, metadata, compute_gradient)


def build_ratio_of_sums_evaluator(columns: CenteredColumns) -> SumEvaluator:
    """Return the evaluator of the sum of column 0 divided by the sum of column 1."""
    weighted = columns.apply_weights(columns.values)
    sample_range, observations = (-np.inf, np.inf), None
    min_denominator, max_denominator = columns.ranges[1]
    # With positive denominators, the statistic is a weighted mean of the per-row ratios.
    if min_denominator > 0:
        with np.errstate(all="ignore"):
            row_ratios = columns.values[0] / columns.values[1]
        sample_range = row_ratios.min(), row_ratios.max()
        observations = row_ratios, None
    elif min(low for low, _ in columns.ranges) >= 0:
        sample_range = _NONNEGATIVE_RANGE
    metadata = ValueMetadata(
        "moment",
        sample_range=sample_range,
        observations=observations,
        undefined_when="the denominator sums to zero",
    )
    if min_denominator < 0 < max_denominator:
        metadata = metadata._replace(family="signed ratio", exposure=weighted[1])
    return build_ratio_evaluator(weighted[:1], weighted[1:], [metadata])


CORRELATION_METADATA = ValueMetadata(
    "correlation", (-1.0, 1.0), undefined_when="a column is constant in a resample"
)


def build_pearson_evaluator(columns: CenteredColumns) -> SumEvaluator:
    first, second = columns.single_columns

    def compute_correlation(
        x: Array, y: Array, xx: Array, yy: Array, xy: Array, total_weight: Array
    ) -> Sequence[Array]:
        """Return r, its denominator, and the centered sums of squares of x and y."""
        xx = compute_centered_squares(x, xx, total_weight)
        yy = compute_centered_squares(y, yy, total_weight)
        norm = np.sqrt(xx * yy)
        norm[norm == 0] = np.nan
        return np.clip((xy - x * y / total_weight) / norm, -1, 1), norm, xx, yy

    def compute_gradient(*sums: Array) -> Sequence[Array]:
        r, norm, xx, yy = compute_correlation(*sums)
        x_mean, y_mean = sums[0] / sums[5], sums[1] / sums[5]
        # `d_xx` is the partial derivative of r with respect to the sum `xx`, and so on.
        d_xx, d_yy, d_xy = -0.5 * r / xx, -0.5 * r / yy, 1 / norm
        d_x = -2 * x_mean * d_xx - y_mean * d_xy
        d_y = -2 * y_mean * d_yy - x_mean * d_xy
        d_weight = x_mean * x_mean * d_xx + y_mean * y_mean * d_yy + x_mean * y_mean * d_xy
        return d_x, d_y, d_xx, d_yy, d_xy, d_weight

    x, y = first.weighted_deviations, second.weighted_deviations
    with np.errstate(invalid="ignore"):
        terms = [
            x,
            y,
            first.weighted_squares,
            second.weighted_squares,
            x * second.deviations,
            columns.weights,
        ]
    return SumEvaluator(
        terms, lambda *sums: compute_correlation(*sums)[0], [CORRELATION_METADATA], compute_gradient
    )
