"""The wild bootstrap, which keeps every row and multiplies its residual by a random weight."""

import math
from typing import Literal

import numpy as np

from fastboot._types import Array
from fastboot.arrays.jit import kernel
from fastboot.arrays.ragged import Ragged
from fastboot.inputs.options import check_choice
from fastboot.resampling.design import Design
from fastboot.resampling.rng.generator import fill_uniform_floats
from fastboot.resampling.sampler import CountSampler, Sampler, Scheme, SchemeProperties
from fastboot.resampling.units import Units

_SQRT_5 = math.sqrt(5)
#: The support of each weight distribution. The points are equally likely, except for Mammen's.
_SUPPORT_POINTS = {
    "rademacher": [-1.0, 1.0],
    "webb": [sign * math.sqrt(square) for sign in (-1, 1) for square in (0.5, 1, 1.5)],
    "mammen": [(1 - _SQRT_5) / 2, (1 + _SQRT_5) / 2],
}
_MAMMEN_LOW_PROBABILITY = (_SQRT_5 + 1) / (2 * _SQRT_5)
#: With fewer groups, Rademacher weights give too few distinct resamples for a 5% test.
_MIN_UNITS_FOR_RADEMACHER = 12


class Wild(Scheme):
    """Multiply the residuals of each row, or of each group, by a weight of mean 0 and variance 1.

    Parameters
    ----------
    weights : {"auto", "rademacher", "webb", "mammen"}, default "auto"
        Random signs, Webb's six points [1]_ or Mammen's two skewed ones [2]_. "auto" takes Webb's
        for under 12 groups, and otherwise signs.

    Attributes
    ----------
    weights : str
        The weight distribution, as passed.

    See Also
    --------
    regress : Least squares, for which this is the default.
    bootstrap_model : Refits any regressor on the fitted values plus the weighted residuals.

    Notes
    -----
    If there are no more sign patterns than resamples, each is used once. `Resamples.counts`
    gives each row's weight.

    References
    ----------
    .. [1] Webb, M. D. (2023). Reworking wild bootstrap-based inference for clustered errors.
       Canadian Journal of Economics 56, 839-858.
    .. [2] Mammen, E. (1993). Bootstrap and wild bootstrap for high dimensional linear models.
       Annals of Statistics 21, 255-285.

    Examples
    --------
    >>> import fastboot as fb
    >>> sorted(set(fb.Resamples(50, 9, scheme=fb.Wild()).counts().ravel().tolist()))
    [-1.0, 1.0]
    """

    def __init__(self, weights: Literal["auto", "rademacher", "webb", "mammen"] = "auto") -> None:
        self.weights = check_choice(weights, "weights", ["auto", *_SUPPORT_POINTS])

    def _make_sampler(self, units: Units) -> Sampler:
        if units.is_stratified:
            raise ValueError("Wild() does not support strata: every resample contains every row.")
        default = "webb" if units.unit_count < _MIN_UNITS_FOR_RADEMACHER else "rademacher"
        return MultiplierSampler(
            units.unit_count, default if self.weights == "auto" else self.weights
        )


class MultiplierSampler(CountSampler):
    """Draws an independent wild bootstrap weight for each unit from `distribution`."""

    dtype = np.float64
    properties = SchemeProperties(
        unsupported_reason="Wild() reweights residuals, so it is for regress and bootstrap_model."
    )

    def __init__(self, unit_count: int, distribution: str) -> None:
        super().__init__(unit_count)
        self.distribution = distribution

    def fill_counts(self, keys: Array, out: Array) -> None:
        fill_uniform_floats(keys, out)
        support = np.array(_SUPPORT_POINTS[self.distribution])
        is_mammen = self.distribution == "mammen"
        scale = 1 / _MAMMEN_LOW_PROBABILITY if is_mammen else float(len(support))
        _map_to_support(support, scale, out.reshape(-1))


@kernel
def _map_to_support(support: Array, scale: float, uniforms: Array) -> None:
    """Replace each of `uniforms` by a point of `support`, in place.

    Each point has probability 1 / `scale`, except the last, which has the remainder.
    """
    for i in range(len(uniforms)):
        uniforms[i] = support[min(np.uint32(uniforms[i] * scale), np.uint32(len(support) - 1))]


class WildDesign(Design):
    """The wild bootstrap of residuals. It enumerates all sign patterns if there are few enough."""

    sampler: MultiplierSampler

    def __init__(self, design: Design, resample_ids: range) -> None:
        super().__init__(design.units, design.sampler, design.key)
        self.properties = SchemeProperties()
        unit_count = self.units.unit_count
        has_few_patterns = unit_count < len(resample_ids).bit_length()
        self.is_enumerated = self.sampler.distribution == "rademacher" and has_few_patterns
        #: The resamples to generate. With enumeration they may be fewer than requested.
        self.resample_ids = range(2**unit_count) if self.is_enumerated else resample_ids

    def draw_unit_counts(self, resample_ids: range) -> Array:
        if not self.is_enumerated:
            return super().draw_unit_counts(resample_ids)
        # Bit u of the resample id is the sign of unit u.
        return 1.0 - 2 * (np.array(resample_ids)[:, None] >> np.arange(self.units.unit_count) & 1)

    def draw_indices(self, resample_ids: range) -> Ragged:
        return Ragged.from_arrays([np.arange(self.n, dtype=np.int32)] * len(resample_ids))

    def describe_draws(self) -> str:
        if self.is_enumerated:
            return "Wild bootstrap, with every pattern of signs."
        return f"Wild bootstrap, with {self.sampler.distribution.capitalize()} weights."
