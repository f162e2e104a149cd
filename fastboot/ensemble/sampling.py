"""The rows, the weights and the features that each member of an ensemble gets."""

from numbers import Integral, Real
from typing import Any, Protocol

import numpy as np
from sklearn import get_config

from fastboot._types import Array, Data, Estimator, ResolvedSeed
from fastboot.inputs.containers import check_row_alignment
from fastboot.inputs.numbers import to_weights
from fastboot.learners.nesting import get_final_step
from fastboot.learners.routing import can_take_weights
from fastboot.resampling.design import Design
from fastboot.resampling.resamples import Resamples, make_design
from fastboot.resampling.rng.generator import derive_keys
from fastboot.resampling.rng.substreams import FEATURES
from fastboot.resampling.sampler import Sampler, Scheme
from fastboot.resampling.schemes.multinomial import Multinomial
from fastboot.resampling.schemes.subsample import Subsample
from fastboot.resampling.units import Units


class SamplingOptions(Protocol):
    """The attributes of a bagging estimator that determine its draws."""

    estimator_: Estimator
    n_estimators: int
    max_samples: Any
    max_features: Any
    bootstrap: bool
    bootstrap_features: bool
    scheme: Scheme | None
    n_features_in_: int


def read_weights(sample_weight: Data, row_count: int) -> Array:
    """Return one validated weight for each row."""
    if isinstance(sample_weight, Real):
        sample_weight = np.full(row_count, sample_weight)
    weights = to_weights(sample_weight, "sample_weight")
    check_row_alignment([("X", range(row_count)), ("sample_weight", weights)])
    return weights


def make_row_design(
    options: SamplingOptions, n: int, weights: Array | None, groups: Data, strata: Data, key: int
) -> Design:
    """Return the design that draws each member's rows out of `n`."""
    scheme = options.scheme
    if scheme is None:
        scheme = _make_scheme(options, Units.from_labels(n, groups), weights)
    elif options.max_samples is not None or weights is not None or not options.bootstrap:
        raise ValueError(
            "scheme specifies how rows are drawn, so it cannot be combined with max_samples, "
            "bootstrap=False or sample_weight."
        )
    design = make_design(n, scheme, groups, strata, ResolvedSeed(key))
    design.require_indices("bagging")
    return design


def _make_scheme(options: SamplingOptions, units: Units, weights: Array | None) -> Scheme:
    """Return the scheme that `bootstrap`, `max_samples` and the weights specify."""
    if weights is not None and units.is_varying_within_units(weights):
        raise ValueError(
            "Groups are drawn whole, so sample_weight must be the same within a group."
        )
    if options.bootstrap:
        population_size: Any = units.unit_count
        if weights is not None and units.group_offsets is None:
            # Weights that average 1 or more are frequencies. Smaller ones are only probabilities.
            population_size = max(weights.sum(), np.count_nonzero(weights))
        return Multinomial(
            _resolve_draw_count(options.max_samples, units.unit_count, population_size), weights
        )
    unit_count = units.unit_count if weights is None else len(_find_weighted_units(units, weights))
    size = _resolve_draw_count(options.max_samples, unit_count, unit_count)
    if size > unit_count:
        raise ValueError(
            f"max_samples={size} must be <= n_samples={unit_count} without replacement, where "
            "n_samples counts the rows or groups of positive weight."
        )
    return Subsample(size) if weights is None else _PositiveWeightSubsample(size, weights)


def _resolve_draw_count(size: Any, default: int, population_size: float) -> int:
    """Return `default` for None, an integer `size`, or the fraction `size` of `population_size`."""
    if size is None:
        return default
    if isinstance(size, Integral):
        return int(size)
    return max(int(size * population_size), 1)


def _find_weighted_units(units: Units, weights: Array) -> Array:
    return np.unique(units.get_row_units(np.flatnonzero(weights))).astype(np.int32)


class _PositiveWeightSubsample(Scheme):
    """Uniform draws without replacement from the units of positive weight."""

    def __init__(self, size: int, weights: Array) -> None:
        self.size, self.weights = size, weights

    def _make_sampler(self, units: Units) -> Sampler:
        unit_indices = _find_weighted_units(units, self.weights)
        stratum_offsets = np.unique(unit_indices.searchsorted(units.stratum_offsets))
        sampler = Subsample(self.size)._make_sampler(Units(len(unit_indices), stratum_offsets))
        return _SubsetSampler(sampler, unit_indices)


class _SubsetSampler(Sampler):
    """Draws from the units in `unit_indices`, with a `sampler` of indices into that array."""

    def __init__(self, sampler: Sampler, unit_indices: Array) -> None:
        self._sampler, self._unit_indices = sampler, unit_indices
        self.size, self.typical_size, self.dtype = sampler.size, sampler.typical_size, sampler.dtype

    def fill_indices(self, keys: Array, offsets: Array, out: Array) -> None:
        self._sampler.fill_indices(keys, offsets, out)
        out[:] = self._unit_indices[out]


def get_member_weights(options: SamplingOptions, weights: Array | None) -> Array | None:
    """Return the weights for the members' `fit`, or None if the draws account for them.

    Draws without replacement cannot: a row is drawn at most once, however large its weight. The
    weights are scaled to a mean of 1, so that their unit has no effect, as with replacement.
    """
    if weights is None or options.bootstrap:
        return None
    positive_weights = weights[weights > 0]
    if np.ptp(positive_weights) == 0:
        return None
    if not can_take_weights(options.estimator_, get_config()["enable_metadata_routing"]):
        raise ValueError(
            "With bootstrap=False, sample_weight is passed to the members' fit, but "
            f"{type(get_final_step(options.estimator_)).__name__} does not take or request it. Use "
            "bootstrap=True, which draws rows in proportion to sample_weight."
        )
    return weights / positive_weights.mean()


def draw_features(options: SamplingOptions, key: int) -> Array | None:
    """Return the columns of each member, or None if every member gets all columns."""
    feature_count = options.n_features_in_
    draw_count = _resolve_draw_count(options.max_features, feature_count, feature_count)
    if draw_count > feature_count:
        raise ValueError(f"max_features must be <= n_features={feature_count}, got {draw_count}.")
    if draw_count == feature_count and not options.bootstrap_features:
        return None
    scheme = Multinomial(draw_count) if options.bootstrap_features else Subsample(draw_count)
    seed = ResolvedSeed(int(derive_keys(key, range(FEATURES, FEATURES + 1))[0]))
    resamples = Resamples(feature_count, options.n_estimators, scheme=scheme, random_state=seed)
    return np.asarray(resamples.indices())
