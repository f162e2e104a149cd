"""Sums of per-row terms, weighted by the counts of each resample."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastboot._types import Array
from fastboot.arrays.grouping import factorize_rows, sort_by_code, to_writable_floats
from fastboot.arrays.jit import kernel, reduction_kernel
from fastboot.execution.blas import limit_blas_threads
from fastboot.resampling.layout import TileLayout
from fastboot.resampling.tile import Tile
from fastboot.resampling.units import BucketUnits

_UNITS_PER_BLOCK = 2048  # Two blocks of this many floats fit in the L1 cache.
_MAX_DENSE_COMPONENTS = 4  # A `ClassTerm` with more components is stored sparsely.
# From this many components, a matrix product is worth converting the counts to floats.
_MIN_BLAS_COMPONENTS = 16


@dataclass(eq=False)
class ClassTerm:
    """A term with a component for each class. Row i adds `weights[i]` to component `codes[i]`."""

    codes: Array
    weights: Array
    component_count: int


#: Per-row values of shape (components, n). None represents a single component of ones.
Term = Array | ClassTerm | None


class TermSums:
    """Sums of terms over resamples. A term that several evaluators share is summed once.

    The terms are first summed within units, so the cost of a resample is proportional to the number
    of units, not of rows.
    """

    def __init__(self, terms: Sequence[Term], layout: TileLayout) -> None:
        self._terms = list({id(term): term for term in terms}.values())
        self._indices = {id(term): k for k, term in enumerate(self._terms)}
        self._unit_sums = [_aggregate_term(term, layout) for term in self._terms]
        # Non-finite values are handled separately, because a count of 0 times infinity is NaN.
        self._nonfinite = {
            k: (np.where(np.isfinite(term), term, 0.0), np.nonzero(~np.isfinite(term)))
            for k, term in enumerate(self._unit_sums)
            if isinstance(term, np.ndarray) and not np.isfinite(term).all()
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Rebuild the index of the terms, since unpickling changes their ids."""
        vars(self).update(state)
        self._indices = {id(term): k for k, term in enumerate(self._terms)}

    def select_sums(self, totals: Sequence[Any], terms: Sequence[Term]) -> list[Any]:
        """Return the entries of `totals` for `terms`. `totals` is ordered as by `compute_sums`."""
        return [totals[self._indices[id(term)]] for term in terms]

    def get_unit_sums(self, terms: Sequence[Term]) -> list[Any]:
        """Return the per-unit sums of each of `terms`; see `_aggregate_term`."""
        return self.select_sums(self._unit_sums, terms)

    @property
    def component_count(self) -> int:
        return sum(len(term) for term in self._unit_sums if term is not None)

    @property
    def uses_blas(self) -> bool:
        return any(map(_should_use_blas, self._unit_sums))

    @property
    def nanoseconds_per_resample(self) -> float:
        return sum(
            0.04 * term.size if isinstance(term, np.ndarray) else 0.5 * len(term.units)
            for term in self._unit_sums
            if term is not None
        )

    def compute_sums(self, tile: Tile) -> list[Array]:
        """Return each term's sums, of shape (components, resamples), or (1, 1) for a fixed size."""
        counts, sums = tile.counts, []
        unpaired: dict[int, tuple[Array, Array]] = {}
        for k, term in enumerate(self._unit_sums):
            if term is None:
                sizes = counts.sum(axis=1) if tile.size is None else [tile.size]
                sums.append(np.array([sizes], np.float64))
                continue
            finite_term = self._nonfinite[k][0] if k in self._nonfinite else term
            if _should_use_blas(term):
                sums.append(_multiply_blockwise(finite_term, counts))
                continue
            sums.append(np.zeros((len(term), len(counts))))
            if isinstance(term, _SparseClassTerm):
                _compute_sparse_sums(counts, term.starts, term.units, term.weights, sums[k])
                continue
            # The kernel sums two terms per pass, which halves the conversions of counts to floats.
            if len(term) in unpaired:
                _accumulate_paired_sums(counts, *unpaired.pop(len(term)), finite_term, sums[k])
            else:
                unpaired[len(term)] = finite_term, sums[k]
        # An unpaired term is split into two halves, which overlap if its length is odd.
        for term, out in unpaired.values():
            half = -(-len(term) // 2)
            upper_sums = np.zeros((half, len(counts)))
            _accumulate_paired_sums(counts, term[:half], out[:half], term[-half:], upper_sums)
            out[-half:] = upper_sums
        for k, (_, nonfinite_indices) in self._nonfinite.items():
            for component, unit in zip(*nonfinite_indices, strict=True):
                sums[k][component, counts[:, unit] > 0] += self._unit_sums[k][component, unit]
        return sums


class _SparseClassTerm:
    """A `ClassTerm` in compressed sparse row format, with one row per component.

    Component k has `weights` (None for ones) at `units`, in the range `starts[k]:starts[k + 1]`.
    """

    def __init__(self, term: ClassTerm, layout: TileLayout) -> None:
        rows = np.flatnonzero(term.weights)
        components = term.codes[rows]
        units = layout.units.get_row_units(rows)
        weights = term.weights[rows]
        if layout.units.is_grouped:
            pair_codes, first_rows = factorize_rows([components, units])
            components, units = components[first_rows], units[first_rows]
            weights = np.bincount(pair_codes, weights)
        order, starts = sort_by_code(components)
        self.starts = np.pad(starts, (0, term.component_count + 1 - len(starts)), mode="edge")
        self.units = units[order]
        self.weights = None if (weights == 1).all() else weights[order]

    def __len__(self) -> int:
        return len(self.starts) - 1


def _aggregate_term(term: Term, layout: TileLayout) -> Any:
    """Return the per-unit sums of `term`, dense or sparse, or None for a fixed resample size."""
    if term is None and layout.size is not None and not layout.units.is_grouped:
        return None
    # A hash bucket contains rows of most classes, so sparse storage would not help.
    is_dense = isinstance(layout.units, BucketUnits)
    if (
        isinstance(term, ClassTerm)
        and term.component_count > _MAX_DENSE_COMPONENTS
        and not is_dense
    ):
        return _SparseClassTerm(term, layout)
    return compute_unit_sums(term, layout)


def compute_unit_sums(term: Term, layout: TileLayout) -> Array:
    """Sum `term` within each unit. The result has shape (components, units)."""
    if isinstance(term, np.ndarray):
        return to_writable_floats(layout.units.sum_within_units(term))
    unit_count = len(layout.sample_counts)
    if term is None:
        if layout.units.group_offsets is None:
            return np.ones((1, unit_count))
        return np.diff(layout.units.group_offsets)[None] * 1.0
    units = np.arange(unit_count) if layout.units.unit_of_row is None else layout.units.unit_of_row
    flat_indices = term.codes * np.int64(unit_count) + units
    return np.bincount(flat_indices, term.weights, term.component_count * unit_count).reshape(
        -1, unit_count
    )


def _should_use_blas(term: Any) -> bool:
    return isinstance(term, np.ndarray) and len(term) >= _MIN_BLAS_COMPONENTS


def _multiply_blockwise(term: Array, counts: Array) -> Array:
    """Return `term @ counts.T`, converting one block of `counts` to floats at a time."""
    starts = range(0, term.shape[1], _UNITS_PER_BLOCK)
    blocks = (slice(start, start + _UNITS_PER_BLOCK) for start in starts)
    with limit_blas_threads():
        block_sums = (term[:, block] @ counts[:, block].astype(np.float64).T for block in blocks)
        return functools.reduce(operator.iadd, block_sums)


@reduction_kernel
def _accumulate_paired_sums(
    counts: Array, x: Array, x_sums: Array, y: Array, y_sums: Array
) -> None:
    """Add `x @ counts.T` to `x_sums` and `y @ counts.T` to `y_sums`, four resamples at a time.

    `counts` has shape (resamples, units), `x` and `y` (components, units), and the sums
    (components, resamples).
    """
    last = len(counts) - 1
    for start in range(0, counts.shape[1], _UNITS_PER_BLOCK):
        stop = start + _UNITS_PER_BLOCK
        for component in range(len(x)):
            u, v = x[component, start:stop], y[component, start:stop]
            for b in range(0, last + 1, 4):
                # With fewer than four resamples remaining, the last is repeated, so that all are
                # summed in the same order.
                c0, c1 = counts[b, start:stop], counts[min(b + 1, last), start:stop]
                c2, c3 = counts[min(b + 2, last), start:stop], counts[min(b + 3, last), start:stop]
                u0 = u1 = u2 = u3 = v0 = v1 = v2 = v3 = 0.0
                for i in range(len(u)):
                    u0, u1, u2, u3 = (
                        u0 + c0[i] * u[i], u1 + c1[i] * u[i], u2 + c2[i] * u[i], u3 + c3[i] * u[i]
                    )  # fmt: skip
                    v0, v1, v2, v3 = (
                        v0 + c0[i] * v[i], v1 + c1[i] * v[i], v2 + c2[i] * v[i], v3 + c3[i] * v[i]
                    )  # fmt: skip
                for k in range(min(4, last + 1 - b)):
                    x_sums[component, b + k] += (u0, u1, u2, u3)[k]
                    y_sums[component, b + k] += (v0, v1, v2, v3)[k]


@kernel
def _compute_sparse_sums(
    counts: Array, starts: Array, units: Array, weights: Array | None, out: Array
) -> None:
    """Write the sums of a `_SparseClassTerm` to `out` (components, resamples).

    `counts` has shape (resamples, units). `starts`, `units` and `weights` are the term's arrays.
    """
    for b in range(len(counts)):
        unit_counts = counts[b]
        for component in range(len(out)):
            # The total has an integer type for integer counts, which is faster.
            total = unit_counts[0] * np.int64(0)
            for j in range(np.uint64(starts[component]), np.uint64(starts[component + 1])):
                total += (
                    unit_counts[units[j]] if weights is None else unit_counts[units[j]] * weights[j]
                )
            out[component, b] = total
