"""`Resamples`: a lazy sequence of resamples, viewed as indices, counts or out-of-bag masks."""

import operator
from collections.abc import Callable, Iterator
from typing import Any, overload

import numpy as np
from numpy.typing import DTypeLike

from fastboot._docs import insert_shared_docs
from fastboot._types import Array, Data, Labels, Seed
from fastboot.arrays.ragged import Ragged, compute_offsets
from fastboot.execution.memory import allocate_array
from fastboot.execution.threads import count_threads, run_on_threads, split_range
from fastboot.inputs.containers import MAX_ROW_COUNT
from fastboot.inputs.groups import check_group_columns
from fastboot.inputs.labels import split_label_columns
from fastboot.inputs.options import check_integer
from fastboot.resampling.design import Design, RowDesign
from fastboot.resampling.rng.generator import derive_keys, make_root_key
from fastboot.resampling.sampler import Scheme
from fastboot.resampling.schemes.multinomial import Multinomial, UniformSampler

_MAX_TILE_ELEMENTS = 2**19
_MEMORY_HINT = "Iterate over batches() to process the resamples in slices that fit in memory."


@insert_shared_docs
class Resamples:
    """A lazy, immutable, picklable sequence of resamples of `n` rows.

    Resample b depends only on the seed, the design and b. Its indices, counts and out-of-bag mask
    describe the same draw. ``r[b]`` is one resample, and a slice is again a `Resamples`.

    Parameters
    ----------
    n : int
        The number of rows, at most 2**31 - 1.
    n_resamples : int
        The number of resamples.
    {design}
    {random_state}

    Attributes
    ----------
    n : int
        The number of rows.

    See Also
    --------
    bootstrap : A confidence interval for a statistic, from such resamples.
    Scheme : The base class of the sampling schemes.
    fastboot.splitters.OutOfBagSplit : Resamples as a scikit-learn splitter.

    Notes
    -----
    No draws are stored. Each view regenerates them from the seed, with the same result for any
    `n_jobs`. A unit is a row or, with `groups`, a group, which gives the cluster bootstrap [2]_.

    References
    ----------
    .. [1] Efron, B. and Tibshirani, R. J. (1993). An Introduction to the Bootstrap. Chapman & Hall.
    .. [2] Field, C. A. and Welsh, A. H. (2007). Bootstrapping clustered data. Journal of the Royal
       Statistical Society B 69, 369-390.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> r = fb.Resamples(150, 2000, random_state=0)
    >>> r.indices().shape
    (2000, 150)
    >>> np.array_equal(np.bincount(r[397].indices(), minlength=150), r.counts()[397])
    True
    """

    _design: RowDesign
    _resample_ids: range

    def __init__(
        self,
        n: int,
        n_resamples: int,
        *,
        scheme: Scheme | None = None,
        groups: Labels | None = None,
        strata: Labels | None = None,
        random_state: Seed = None,
    ) -> None:
        self._resample_ids = range(check_integer(n_resamples, "n_resamples"))
        self._design = make_design(n, scheme, groups, strata, random_state)
        check_group_columns(
            split_label_columns(groups, "groups", n), split_label_columns(strata, "strata", n)
        )

    @classmethod
    def _from_design(cls, design: RowDesign, resample_ids: range) -> Resamples:
        resamples = cls.__new__(cls)
        resamples._design, resamples._resample_ids = design, resample_ids
        return resamples

    @property
    def n(self) -> int:
        """The number of rows that are resampled."""
        return self._design.n

    def __len__(self) -> int:
        return len(self._resample_ids)

    @overload
    def __getitem__(self, item: int) -> Resample: ...
    @overload
    def __getitem__(self, item: slice) -> Resamples: ...
    def __getitem__(self, item: int | slice) -> Resample | Resamples:
        if isinstance(item, slice):
            return self._from_design(self._design, self._resample_ids[item])
        if not -len(self) <= operator.index(item) < len(self):
            raise IndexError(f"Resample index {item} is out of range for {len(self)} resamples.")
        resample_id = self._resample_ids[item]
        return Resample(self._from_design(self._design, range(resample_id, resample_id + 1)))

    def __iter__(self) -> Iterator[Resample]:
        return (self[b] for b in range(len(self)))

    def __repr__(self) -> str:
        return f"<Resamples: {len(self):,} of {self.n:,} rows>"

    def indices(self, *, n_jobs: int | None = None) -> Array | Ragged:
        """Return the rows of each resample, in draw order.

        Parameters
        ----------
        n_jobs : int, optional
            The number of threads. By default a large request uses all cores.

        Returns
        -------
        ndarray of shape (n_resamples, size) or Ragged
            Row indices as int32. It is a `Ragged` if the resamples can differ in length.
        """
        design = self._design
        design.require_indices("indices()")
        # Allocate first, so that an oversized request raises before any length is drawn.
        values = allocate_array(
            (len(self), design.size or int(design.typical_size)), np.int32, _MEMORY_HINT
        )
        if design.size is None:
            lengths = np.empty(len(self), np.int64)

            def fill_lengths(output_slice: slice, resample_ids: range) -> None:
                lengths[output_slice] = design.compute_lengths(resample_ids)

            self._fill_tiles(fill_lengths, n_jobs)
            offsets = compute_offsets(lengths)
            values = allocate_array((int(offsets[-1]),), np.int32, _MEMORY_HINT)
        else:
            offsets = np.arange(len(self) + 1) * design.size

        def fill_tile(output_slice: slice, resample_ids: range) -> None:
            tile_offsets = offsets[output_slice.start : output_slice.stop + 1]
            target = values.reshape(-1)[tile_offsets[0] : tile_offsets[-1]]
            design.fill_indices(resample_ids, tile_offsets - tile_offsets[0], target)

        self._fill_tiles(fill_tile, n_jobs)
        return Ragged(values, offsets) if design.size is None else values

    def counts(self, dtype: DTypeLike | None = None, *, n_jobs: int | None = None) -> Array:
        """Return how often each resample draws each row.

        Parameters
        ----------
        dtype : data-type, optional
            The default is int32, float64 for weights, or int64 for very large frequencies.
        n_jobs : int, optional
            The number of threads. By default a large request uses all cores.

        Returns
        -------
        ndarray of shape (n_resamples, n)
            The counts or, for `Bayesian`, `RaoWu` and `Wild`, the weights.

        Raises
        ------
        OverflowError
            If `dtype` cannot hold a count.
        """
        design = self._design
        if dtype is None:
            integer_dtype = np.int32 if design.typical_size <= MAX_ROW_COUNT else np.int64
            dtype = np.float64 if design.is_fractional else integer_dtype
        count_dtype: Any = np.dtype(dtype)
        allowed_kinds = "f" if design.is_fractional else "iuf"
        if count_dtype.kind not in allowed_kinds:
            expected = "a float" if design.is_fractional else "an integer or float"
            raise TypeError(f"dtype must be {expected} type for this scheme, got {count_dtype}.")
        if count_dtype.kind == "f":  # Larger integers are not all representable.
            max_count = 2 ** (np.finfo(count_dtype).nmant + 1)
        else:
            max_count = np.iinfo(count_dtype).max
        out = allocate_array((len(self), self.n), count_dtype, _MEMORY_HINT)

        def fill_tile(output_slice: slice, resample_ids: range) -> None:
            tile = design.draw_counts(resample_ids)
            if not np.can_cast(tile.dtype, count_dtype) and tile.max().item() > max_count:
                raise OverflowError(f"dtype={count_dtype} cannot hold a count of {tile.max()}.")
            out[output_slice] = tile

        self._fill_tiles(fill_tile, n_jobs)
        return out

    def oob(self, *, n_jobs: int | None = None) -> Array:
        """Return a mask of the out-of-bag rows, which a resample does not draw.

        Parameters
        ----------
        n_jobs : int, optional
            The number of threads. By default a large request uses all cores.

        Returns
        -------
        ndarray of bool, of shape (n_resamples, n)
            True where the count is 0. In the ordinary bootstrap that is about 36.8% of the rows.
        """
        design = self._design
        design.require_indices("oob()")
        out = allocate_array((len(self), self.n), bool, _MEMORY_HINT)

        def fill_tile(output_slice: slice, resample_ids: range) -> None:
            np.equal(design.draw_counts(resample_ids), 0, out=out[output_slice])

        self._fill_tiles(fill_tile, n_jobs)
        return out

    def batches(self, max_bytes: int = 2**26) -> Iterator[Resamples]:
        """Split the resamples into consecutive slices that each fit in memory.

        Parameters
        ----------
        max_bytes : int, default 2**26
            The approximate memory limit for the indices or the counts of one slice.

        Returns
        -------
        iterator of Resamples
            The slices in order, each of at least one resample.
        """
        item_size = 8 if self._design.is_fractional else 4
        bytes_per_resample = self._count_elements_per_resample() * item_size
        batch_size = max(1, check_integer(max_bytes, "max_bytes") // bytes_per_resample)
        return (self[start : start + batch_size] for start in range(0, len(self), batch_size))

    def keys(self) -> Array:
        """Return the key of each resample's random stream.

        Returns
        -------
        ndarray of uint64, of shape (n_resamples,)
            The keys, from which `uniform_indices` draws the same rows as `indices`.

        Raises
        ------
        ValueError
            If `uniform_indices` would draw other rows: with `groups`, `strata`, `p` or another
            scheme than `Multinomial`, or where a call has compressed the design.
        """
        design = self._design
        if not (isinstance(design, Design) and _is_uniform_over_rows(design)):
            raise ValueError(
                "keys() needs the scheme Multinomial() without groups, strata or p, because "
                "uniform_indices makes only those draws. A result may use a compressed "
                "design, unless the call was given resamples=Resamples(n, n_resamples). "
                "For any design, use indices() or counts() on batches()."
            )
        return derive_keys(design.key, self._resample_ids)

    def _count_elements_per_resample(self) -> int:
        """Return the length of a resample's counts or of its indices, whichever is larger."""
        return max(self.n, int(self._design.typical_size))

    def _fill_tiles(self, fill_tile: Callable[[slice, range], None], n_jobs: int | None) -> None:
        """Call `fill_tile(output_slice, resample_ids)` for each tile, on up to `n_jobs` threads."""

        def run_tile(tile: range) -> None:
            output_slice = slice(tile.start, tile.stop)
            fill_tile(output_slice, self._resample_ids[output_slice])

        element_count = self._count_elements_per_resample()
        thread_count = count_threads(n_jobs, 0.5 * len(self) * element_count)
        resamples_per_thread = -(-len(self) // thread_count)
        tile_size = max(1, min(_MAX_TILE_ELEMENTS // element_count, resamples_per_thread))
        run_on_threads(run_tile, split_range(len(self), tile_size), thread_count)


class Resample:
    """One resample, with the three views of `Resamples` as 1-D arrays."""

    def __init__(self, resamples: Resamples) -> None:
        self._resamples = resamples

    def indices(self) -> Array:
        """Return the rows in draw order."""
        return self._resamples.indices()[0]

    def counts(self, dtype: DTypeLike | None = None) -> Array:
        """Return how often each row is drawn."""
        return self._resamples.counts(dtype)[0]

    def oob(self) -> Array:
        """Return a mask of the rows that are not drawn."""
        return self._resamples.oob()[0]

    def __repr__(self) -> str:
        return f"<Resample {self._resamples._resample_ids[0]} of {self._resamples.n:,} rows>"


def _is_uniform_over_rows(design: Design) -> bool:
    """Return whether every draw of `design` is uniform on all rows, in their given order."""
    units = design.units
    if (
        type(design.sampler) is not UniformSampler
        or units.is_stratified
        or units.unit_count != units.n
    ):
        return False
    return units.rows is None or np.array_equal(units.rows, np.arange(units.n))


def make_design(
    n: int, scheme: Scheme | None, groups: Data, strata: Data, random_state: Seed
) -> Design:
    """Validate the design options, and return the seeded design for `n` rows."""
    n = check_integer(n, "n")
    if n > MAX_ROW_COUNT:
        raise ValueError(f"n must be at most 2**31 - 1, got {n}. Aggregate or subsample the rows.")
    scheme, key = check_scheme(scheme), make_root_key(random_state)
    units = scheme._make_units(n, groups, strata, key)
    return Design(units, scheme._make_sampler(units), key)


def check_scheme(scheme: Scheme | None) -> Scheme:
    """Return the validated `scheme`, or `Multinomial()` if it is None."""
    if scheme is not None and not isinstance(scheme, Scheme):
        raise TypeError(f"scheme must be a scheme such as fastboot.Poisson(), got {scheme!r}.")
    return scheme or Multinomial()
