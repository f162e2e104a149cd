"""A drop-in replacement for `sklearn.utils.resample`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastboot._types import Array, Features, Labels, Seed
from fastboot.compat.seeds import read_seed
from fastboot.inputs.containers import check_row_alignment, take_rows
from fastboot.inputs.labels import list_named_columns
from fastboot.inputs.numbers import to_weights
from fastboot.inputs.options import check_choice, check_integer
from fastboot.resampling.design import Design
from fastboot.resampling.resamples import make_design
from fastboot.resampling.sampler import allocate_draws
from fastboot.resampling.schemes.multinomial import Multinomial, UniformSampler
from fastboot.resampling.schemes.subsample import ShuffleSampler, Subsample
from fastboot.resampling.units import Units


def resample(
    *arrays: Features,
    replace: bool = True,
    n_samples: int | None = None,
    random_state: Seed = None,
    stratify: Labels | None = None,
    sample_weight: ArrayLike | None = None,
) -> Any:
    """Take the same random rows of each array, as `sklearn.utils.resample` does.

    Parameters
    ----------
    *arrays : array-like
        Arrays, lists, data frames or sparse matrices with the same number of rows.
    replace : bool
        Whether to draw with replacement.
    n_samples : int, optional
        The number of rows to draw. The default is the number of input rows.
    random_state : int, Generator or RandomState, optional
        The seed. None uses NumPy's global random state.
    stratify : array-like, optional
        Labels whose proportions are preserved.
    sample_weight : array-like, optional
        The relative sampling probability of each row.

    Returns
    -------
    array-like or list of them
        The resampled array or, for several, a list of them. Each keeps its container type.

    See Also
    --------
    fastboot.Resamples : Many resamples at once.

    Examples
    --------
    >>> from fastboot.compat.sklearn import resample
    >>> letters, numbers = resample(["a", "b", "c"], [0, 1, 2], n_samples=5, random_state=0)
    >>> letters == ["abc"[k] for k in numbers]
    True
    """
    try:
        check_choice(replace, "replace", [True, False])
        draw_count = None if n_samples is None else check_integer(n_samples, "n_samples")
        seed = read_seed(random_state)
    except TypeError as error:
        raise ValueError(*error.args) from None
    if not arrays:
        return None
    named_arrays = [(f"arrays[{k}]", array) for k, array in enumerate(arrays)]
    n = check_row_alignment([*named_arrays, ("sample_weight", sample_weight)])
    check_row_alignment([named_arrays[0], *list_named_columns(n, stratify=stratify)])
    if sample_weight is not None and (not replace or stratify is not None):
        raise NotImplementedError(
            "sample_weight requires replace=True and stratify=None; got "
            f"replace={replace} and stratify={stratify!r:.40}."
        )
    if not replace and (draw_count or n) > n:
        raise ValueError(
            f"Cannot sample {draw_count} out of arrays with dim {n} when replace is False"
        )
    rows = np.empty(0, np.int32)
    if n or draw_count:
        probabilities = (
            None if sample_weight is None else to_weights(sample_weight, "sample_weight")
        )
        scheme = Multinomial(draw_count, probabilities) if replace else Subsample(draw_count or n)
        if stratify is None:
            rows = make_design(n, scheme, None, None, seed).draw_indices(range(1)).values
        else:
            units = Units.from_labels(n, None, stratify)
            rows = _draw_stratified_rows(units, draw_count, replace, seed.key)
    resampled = [take_rows(array, rows) for array in arrays]
    return resampled[0] if len(resampled) == 1 else resampled


def _draw_stratified_rows(units: Units, draw_count: int | None, replace: bool, key: int) -> Array:
    """Return the row indices of one stratified resample, in random order.

    `make_design` would allocate the draws to the strata, and order them, identically for all seeds.
    """
    rng = np.random.default_rng(key)
    sampler_type = UniformSampler if replace else ShuffleSampler
    sampler = sampler_type(units, allocate_draws(draw_count, units, rng))
    return rng.permutation(Design(units, sampler, key).draw_indices(range(1)).values)
