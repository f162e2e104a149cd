"""The rescaled bootstrap for surveys."""

import numpy as np

from fastboot._types import Array, Data
from fastboot.inputs.labels import encode_columns, split_label_columns
from fastboot.resampling.sampler import CountSampler, Sampler, Scheme, SchemeProperties
from fastboot.resampling.schemes.multinomial import UniformSampler
from fastboot.resampling.units import Units


class RaoWu(Scheme):
    """Draw one group fewer than each stratum has, and rescale the counts to compensate.

    See Also
    --------
    Multinomial : The ordinary bootstrap, which also takes groups within strata.

    Notes
    -----
    In a stratum of m groups, a group's weight is its count times m / (m - 1). So the replicates
    of a total have the variance of Taylor linearization, with groups drawn with replacement. Those
    of a mean or a ratio come near it, unless its rows lie mostly in a few groups.
    `Resamples.counts` gives these factors; multiply by the survey weights for replicate weights.
    A label of `groups` may recur in other strata, where it is another group.

    References
    ----------
    .. [1] Rao, J. N. K., Wu, C. F. J. and Yue, K. (1992). Some recent work on resampling methods
       for complex surveys. Survey Methodology 18, 209-217.

    Examples
    --------
    >>> import fastboot as fb
    >>> design = {"groups": [1, 2, 1, 2], "strata": list("aabb"), "scheme": fb.RaoWu()}
    >>> sorted(fb.Resamples(4, 1, **design).counts()[0].tolist())
    [0.0, 0.0, 2.0, 2.0]
    """

    def _make_units(self, n: int, groups: Data, strata: Data, key: int) -> Units:
        if groups is not None and strata is not None:
            stratum_columns = split_label_columns(strata, "strata", n)
            group_columns = split_label_columns(groups, "groups", n)
            groups = encode_columns(stratum_columns + group_columns, "groups or strata")
        return Units.from_labels(n, groups, strata)

    def _make_sampler(self, units: Units) -> Sampler:
        return _RaoWuSampler(units)


class _RaoWuSampler(CountSampler):
    dtype = np.float64
    properties = SchemeProperties(has_unbiased_variance=True)

    def __init__(self, units: Units) -> None:
        super().__init__(units.unit_count)
        # The only group of a stratum is in every resample.
        sizes = np.maximum(units.stratum_sizes - 1, 1)
        self._uniform_sampler = UniformSampler(units, sizes)
        self._scale_factors = (units.stratum_sizes / sizes).repeat(units.stratum_sizes)

    def fill_counts(self, keys: Array, out: Array) -> None:
        counts: Array = np.empty(out.shape, self._uniform_sampler.dtype)
        self._uniform_sampler.fill_counts(keys, counts)
        np.multiply(counts, self._scale_factors, out=out)
