"""The four iterators of the `bootstrapsplit` package."""

import math
import numbers
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastboot._docs import insert_shared_docs
from fastboot._types import Array, Features, Labels, ResolvedSeed, Seed, Table
from fastboot.arrays.ragged import Ragged, compute_offsets
from fastboot.execution.memory import allocate_array
from fastboot.execution.threads import count_threads, run_on_threads, split_range
from fastboot.inputs.containers import check_row_alignment
from fastboot.inputs.numbers import to_weights
from fastboot.inputs.options import check_integer, check_number
from fastboot.resampling.design import Design
from fastboot.resampling.resamples import Resamples
from fastboot.resampling.rng.generator import derive_keys, make_root_key
from fastboot.resampling.schemes.weight_limited import WeightLimited
from fastboot.resampling.split_samplers import SplitSampler, WeightLimitedSplitSampler
from fastboot.resampling.units import Units


class _IndexIterator:
    """Base class of the iterators. The seed is resolved once, so every pass repeats the draws."""

    _repr_parameters: tuple[str, ...] = ()

    def __init__(self, n: int, n_iter: int, random_state: Seed) -> None:
        self.n, self.n_iter = check_integer(n, "n"), check_integer(n_iter, "n_iter")
        self.random_state = random_state
        self._seed = ResolvedSeed(make_root_key(random_state))

    def __len__(self) -> int:
        return self.n_iter

    def __repr__(self) -> str:
        names = ("n_iter", *self._repr_parameters, "random_state")
        options = ", ".join(f"{name}={getattr(self, name)}" for name in names)
        return f"{type(self).__name__}({self.n}, {options})"


class _ResampleIterator(_IndexIterator):
    """Base class of the iterators that yield one array of indices per iteration."""

    _resamples: Resamples

    def indices(self, *, n_jobs: int | None = None) -> Array | Ragged:
        """Return the draws of all iterations at once.

        Parameters
        ----------
        n_jobs : int, optional
            The number of threads. By default a large request uses all cores.

        Returns
        -------
        ndarray of shape (n_iter, n) or Ragged
            The rows of each iteration. Under a weight limit it is a `Ragged`.
        """
        return self._resamples.indices(n_jobs=n_jobs)

    def __iter__(self) -> Iterator[Array]:
        for batch in self._resamples.batches():
            yield from batch.indices()


class _SplitIterator(_IndexIterator):
    """Base class of the iterators that yield a (train, test) pair per iteration."""

    _repr_parameters = ("train_size", "test_size")

    def _draw_splits(self, iteration_slice: slice, n_jobs: int | None) -> tuple[Any, Any]:
        """Return the training and test indices of the iterations in `iteration_slice`."""
        raise NotImplementedError

    def indices(self, *, n_jobs: int | None = None) -> tuple[Array, Array] | tuple[Ragged, Ragged]:
        """Return the training draws and the test draws of all iterations at once.

        Parameters
        ----------
        n_jobs : int, optional
            The number of threads. By default a large request uses all cores.

        Returns
        -------
        train : ndarray of shape (n_iter, train_size) or Ragged
            The training rows of each iteration. Under weight limits it is a `Ragged`.
        test : ndarray of shape (n_iter, test_size) or Ragged
            The test rows, likewise.
        """
        return self._draw_splits(slice(None), n_jobs)

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        batch_size = max(1, 2**20 // self.n)
        for start in range(0, self.n_iter, batch_size):
            yield from zip(*self._draw_splits(slice(start, start + batch_size), None), strict=True)

    def split(
        self, X: Features | None = None, y: Table | None = None, groups: Labels | None = None
    ) -> Iterator[tuple[Array, Array]]:
        """Iterate over the splits, as a scikit-learn splitter does.

        Parameters
        ----------
        X, y : array-like, optional
            They are only checked to have `n` rows.
        groups : array-like, optional
            Ignored. To resample each group as one unit, use `OutOfBagSplit`.

        Returns
        -------
        iterator of (ndarray, ndarray)
            The training rows and the test rows of each iteration.
        """
        check_row_alignment([("this splitter", range(self.n)), ("X", X), ("y", y)])
        return iter(self)

    def get_n_splits(
        self, X: Features | None = None, y: Table | None = None, groups: Labels | None = None
    ) -> int:
        """Return the number of splits.

        Parameters
        ----------
        X, y, groups : array-like, optional
            Ignored. scikit-learn passes them to every splitter.

        Returns
        -------
        int
            The value of `n_iter`.
        """
        return self.n_iter


@insert_shared_docs
class Bootstrap(_ResampleIterator):
    """Yield `n_iter` arrays of `n` indices, drawn with replacement.

    Parameters
    ----------
    n : int
        The number of rows.
    n_iter : int, default 3
        The number of resamples.
    {random_state}

    Attributes
    ----------
    n, n_iter : int
        As passed.
    random_state : int, Generator, RandomState, SeedSequence or None
        As passed.

    See Also
    --------
    fastboot.Resamples : The same draws, with counts, groups, strata and other schemes.
    BootstrapSplit : Pairs of a training and a test sample.

    Notes
    -----
    This is the ordinary bootstrap [1]_. Iterating again repeats the same draws.

    References
    ----------
    .. [1] Efron, B. (1979). Bootstrap methods: another look at the jackknife. Annals of
       Statistics 7, 1-26.

    Examples
    --------
    >>> from fastboot.splitters import Bootstrap
    >>> [len(rows) for rows in Bootstrap(13)]
    [13, 13, 13]
    """

    def __init__(self, n: int, n_iter: int = 3, random_state: Seed = None) -> None:
        super().__init__(n, n_iter, random_state)
        self._resamples = Resamples(n, n_iter, random_state=self._seed)


@insert_shared_docs
class WeightLimitedBootstrap(_ResampleIterator):
    """Yield `n_iter` arrays of indices, each drawn until the next would exceed `max_weight`.

    Parameters
    ----------
    weights : array-like of shape (n,)
        Each row's weight. It counts towards the limit, and is not a sampling probability.
    n_iter : int, default 3
        The number of resamples.
    max_weight : int or float, default 1.0
        An int, or a float above 1, is an absolute weight. A float up to 1 is a fraction of the
        total, which is rounded up if all weights are integers.
    {random_state}

    Attributes
    ----------
    weights : ndarray of shape (n,)
        The weights.
    n, n_iter : int
        The numbers of rows and of resamples.
    max_weight : int or float
        The limit, as an absolute weight.
    random_state : int, Generator, RandomState, SeedSequence or None
        As passed.

    See Also
    --------
    fastboot.WeightLimited : The scheme that makes these draws.
    WeightLimitedBootstrapSplit : Pairs of a training and a test sample, each with a limit.

    Examples
    --------
    >>> from fastboot.splitters import WeightLimitedBootstrap
    >>> [len(rows) for rows in WeightLimitedBootstrap([2, 2, 2], max_weight=11)]
    [5, 5, 5]
    """

    _repr_parameters = ("max_weight",)

    def __init__(
        self,
        weights: ArrayLike,
        n_iter: int = 3,
        max_weight: float = 1.0,
        random_state: Seed = None,
    ) -> None:
        self.weights = to_weights(weights, "weights")
        super().__init__(len(self.weights), n_iter, random_state)
        resolver = _SizeResolver.from_weights(self.weights)
        self.max_weight = resolver.resolve_size(max_weight, "max_weight", math.ceil)
        scheme = WeightLimited(self.weights, self.max_weight)
        self._resamples = Resamples(self.n, n_iter, scheme=scheme, random_state=self._seed)


@insert_shared_docs
class BootstrapSplit(_SplitIterator):
    """Yield `n_iter` (train, test) pairs, drawn with replacement from disjoint row partitions.

    Parameters
    ----------
    n : int
        The number of rows.
    n_iter : int, default 3
        The number of splits.
    train_size : int or float, default 0.5
        An int is a number of rows. A float in [0, 1] is a fraction, rounded up.
    test_size : int or float, optional
        As `train_size`, for the test sample. A fraction is rounded up unless the sizes would then
        sum to more than `n`. The default is `n` minus the training size.
    {random_state}

    Attributes
    ----------
    n, n_iter : int
        As passed.
    train_size, test_size : int
        The sizes, as numbers of rows.
    random_state : int, Generator, RandomState, SeedSequence or None
        As passed.

    See Also
    --------
    OutOfBagSplit : Trains on a resample of all rows, and tests on its out-of-bag rows.
    WeightLimitedBootstrapSplit : Sizes in weight, instead of rows.

    Notes
    -----
    Each iteration shuffles the rows and takes two disjoint partitions. Each sample then draws as
    many rows as its partition has. So a row can repeat within a sample, but is never in both.

    Examples
    --------
    >>> from fastboot.splitters import BootstrapSplit
    >>> BootstrapSplit(13, random_state=0)
    BootstrapSplit(13, n_iter=3, train_size=7, test_size=6, random_state=0)
    """

    def __init__(
        self,
        n: int,
        n_iter: int = 3,
        train_size: float = 0.5,
        test_size: float | None = None,
        random_state: Seed = None,
    ) -> None:
        super().__init__(n, n_iter, random_state)
        for name, size in (("train_size", train_size), ("test_size", test_size)):
            if isinstance(size, float | np.floating) and size > 1:
                raise ValueError(f"{name} must be an int, or a fraction from 0 to 1, got {size}.")
        resolver = _SizeResolver(self.n, is_integer=True)
        sizes = resolver.resolve_split_sizes(train_size, test_size, math.ceil)
        self.train_size, self.test_size = map(int, sizes)
        sampler = SplitSampler(self.n, self.train_size, self.test_size)
        design = Design(Units.from_labels(self.n), sampler, self._seed.key)
        self._resamples = Resamples._from_design(design, range(self.n_iter))

    def _draw_splits(self, iteration_slice: slice, n_jobs: int | None) -> tuple[Array, Array]:
        indices = np.asarray(self._resamples[iteration_slice].indices(n_jobs=n_jobs))
        return indices[:, : self.train_size], indices[:, self.train_size :]


@insert_shared_docs
class WeightLimitedBootstrapSplit(_SplitIterator):
    """Yield `n_iter` (train, test) pairs from disjoint partitions, each within a weight limit.

    Parameters
    ----------
    weights : array-like of shape (n,)
        Each row's weight. It counts towards the limits, and is not a sampling probability.
    n_iter : int, default 3
        The number of splits.
    train_size : int or float, default 0.5
        An int, or a float above 1, is an absolute weight. A float up to 1 is a fraction of the
        total.
    test_size : int or float, optional
        As `train_size`, for the test sample. The default is the remaining weight.
    {random_state}

    Attributes
    ----------
    weights : ndarray of shape (n,)
        The weights.
    n, n_iter : int
        The numbers of rows and of splits.
    train_size, test_size : int or float
        The limits, as absolute weights.
    random_state : int, Generator, RandomState, SeedSequence or None
        As passed.

    See Also
    --------
    BootstrapSplit : Sizes in rows, instead of weight.
    WeightLimitedBootstrap : One sample within a weight limit.

    Notes
    -----
    Each iteration shuffles the rows and takes two disjoint partitions by weight. Each sample then
    draws from its partition with replacement, until the next row would exceed its limit. A
    partition skips any row whose weight exceeds its limit, so a sample is empty only if no
    remaining row fits. If all weights are integers, a training fraction is rounded up and a test
    fraction down.

    Examples
    --------
    >>> from fastboot.splitters import WeightLimitedBootstrapSplit
    >>> splits = WeightLimitedBootstrapSplit([2] * 10, n_iter=2, train_size=0.8)
    >>> [(len(train), len(test)) for train, test in splits]
    [(8, 2), (8, 2)]
    """

    def __init__(
        self,
        weights: ArrayLike,
        n_iter: int = 3,
        train_size: float = 0.5,
        test_size: float | None = None,
        random_state: Seed = None,
    ) -> None:
        self.weights = to_weights(weights, "weights")
        super().__init__(len(self.weights), n_iter, random_state)
        resolver = _SizeResolver.from_weights(self.weights)
        sizes = resolver.resolve_split_sizes(train_size, test_size, math.floor)
        self.train_size, self.test_size = sizes
        self._sampler = WeightLimitedSplitSampler(self.weights, *map(float, sizes))

    def _draw_splits(self, iteration_slice: slice, n_jobs: int | None) -> tuple[Ragged, Ragged]:
        resample_ids = range(self.n_iter)[iteration_slice]
        # The array is discarded: this only raises early if the result cannot fit in memory.
        allocate_array(
            (len(resample_ids), 2 * self.n), np.int32, "Iterate over the splitter instead."
        )
        tiles: list[Any] = []

        def draw_tile(tile: range) -> list[tuple[Array, Array]]:
            keys = derive_keys(self._seed.key, resample_ids[tile.start : tile.stop])
            return self._sampler.draw_splits(keys)

        run_on_threads(
            draw_tile,
            split_range(len(resample_ids), max(1, 2**17 // self.n)),
            count_threads(n_jobs, 3.0 * len(resample_ids) * self.n),
            lambda _, samples: tiles.append(samples),
        )

        def concatenate_samples(partition_index: int) -> Ragged:
            values, lengths = zip(*(tile[partition_index] for tile in tiles), strict=True)
            return Ragged(np.concatenate(values), compute_offsets(np.concatenate(lengths)))

        return concatenate_samples(0), concatenate_samples(1)


class _SizeResolver:
    """Converts fractional sizes to absolute ones, relative to a `total` row count or weight.

    If `is_integer`, the absolute sizes of fractions are rounded to integers.
    """

    def __init__(self, total: float, *, is_integer: bool) -> None:
        self.total = int(total) if is_integer else total
        self.is_integer = is_integer

    @classmethod
    def from_weights(cls, weights: Array) -> _SizeResolver:
        # The sampler sums weights sequentially, so a smaller pairwise sum could exclude a last row.
        total = float(max(weights.sum(), weights.cumsum()[-1]))
        return cls(total, is_integer=np.array_equal(weights, np.rint(weights)))

    def resolve_size(self, size: float, name: str, rounding: Callable[[float], int]) -> float:
        """Validate the parameter `name`, and return its value `size` as an absolute size."""
        check_number(size, name)
        if not _is_fraction(size):
            return size
        absolute_size = size * self.total
        if not self.is_integer:
            return absolute_size
        # 0.07 * 100 is 7.000000000000001, which must not be rounded up to 8.
        return rounding(float(f"{absolute_size:.14g}"))

    def resolve_split_sizes(
        self, train_size: float, test_size: float | None, test_rounding: Callable[[float], int]
    ) -> tuple[float, float]:
        """Return the absolute training and test sizes, whose sum must not exceed the total."""
        train = self.resolve_size(train_size, "train_size", math.ceil)
        remainder = max(self.total - train, 0)
        if test_size is None:
            test = remainder
        else:
            test = self.resolve_size(test_size, "test_size", test_rounding)
            are_fractions = _is_fraction(train_size) and _is_fraction(test_size)
            if are_fractions and train_size + test_size <= 1 + 1e-12:
                test = min(test, remainder)
        if train + test > self.total * (1 + 1e-12):
            raise ValueError(
                f"train_size={train_size} and test_size={test_size} sum to {train + test}, "
                f"but the total is only {self.total}."
            )
        return train, test


def _is_fraction(size: float) -> bool:
    return not isinstance(size, numbers.Integral) and size <= 1
