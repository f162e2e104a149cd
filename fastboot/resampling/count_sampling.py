"""The ordinary bootstrap, drawn as counts with fewer random draws than rows.

It uses two exact identities:

- For any partition of the rows into categories, the category totals are multinomial, so they can be
  drawn as conditional binomials. A category of interchangeable rows needs only its total.
- Independent Poisson counts are multinomial given their sum. A large category is therefore filled
  with Poisson counts whose sum is slightly below its total, and completed with uniform draws.
"""

import math
from functools import cached_property

import numpy as np

from fastboot._types import Array, Scalar
from fastboot.arrays.jit import inline_kernel, kernel
from fastboot.resampling.rng.generator import BLOCK_SIZE, count_uniform_draws, derive_key
from fastboot.resampling.rng.variates import (
    allocate_poisson_workspace,
    build_binomial_table,
    draw_binomial,
    draw_from_table,
    fill_poisson_counts,
)
from fastboot.resampling.sampler import CountSampler, SchemeProperties

#: The minimum number of draws in a category for which Poisson counts are faster than uniform draws.
MIN_DRAWS_FOR_POISSON = 512


class CategorySampler(CountSampler):
    """Draws a total for each category of rows, and distributes it uniformly over its units.

    Category k has `sizes[k]` rows, which are represented by units `offsets[k]:offsets[k + 1]`.
    With `has_fixed_totals`, the categories are strata, and each total equals the category's size.
    Two samplers that differ only in the unit count of one category draw the same totals, and the
    same counts in the other categories.
    """

    size: int
    properties = SchemeProperties(is_ordinary=True, supports_acceleration=True, is_symmetric=True)

    def __init__(self, sizes: Array, offsets: Array, *, has_fixed_totals: bool) -> None:
        super().__init__(int(offsets[-1]))
        self.size = int(sizes.sum())
        self.dtype = np.uint8 if self.unit_count == self.size else np.int32
        self._sizes, self._offsets, self._has_fixed_totals = sizes, offsets, has_fixed_totals

    @cached_property
    def _first_binomial_table(self) -> tuple[int, Array]:
        """The tabulated distribution of the first total, which is the same in every resample."""
        return build_binomial_table(self.size, int(self._sizes[0]))

    def fill_counts(self, keys: Array, out: Array) -> None:
        totals = np.empty((len(keys), len(self._sizes)), np.int64)
        if self._has_fixed_totals:
            totals[...] = self._sizes
        else:
            guide = np.empty(2048, np.uint32)
            _draw_totals(keys, self._sizes, *self._first_binomial_table, guide, totals)
        if self.unit_count == len(self._sizes):
            out[...] = totals
        else:
            workspace, buffer = allocate_poisson_workspace(), np.empty(BLOCK_SIZE, np.int32)
            _distribute_totals(keys, totals, self._offsets, workspace, buffer, out)


@kernel
def _draw_totals(
    keys: Array, sizes: Array, min_count: int, cdf: Array, guide: Array, totals: Array
) -> None:
    """Fill `totals`, of shape (resamples, categories), with multinomial rows of mean `sizes`.

    `min_count` and `cdf` tabulate the first category's total; `guide` is their search workspace.
    """
    size, last = sizes.sum(), len(sizes) - 1
    draw_from_table(keys, cdf, guide, totals[:, 0])
    for b in range(len(keys)):
        totals[b, 0] += min_count
        remaining_draws, remaining_rows = size - totals[b, 0], size - sizes[0]
        for k in range(1, last):
            key = derive_key(keys[b], 2 * k)
            totals[b, k] = draw_binomial(key, remaining_draws, sizes[k] / remaining_rows)
            remaining_draws -= totals[b, k]
            remaining_rows -= sizes[k]
        totals[b, last] = remaining_draws if last else size


@kernel
def _distribute_totals(
    keys: Array, totals: Array, offsets: Array, workspace: Array, buffer: Array, out: Array
) -> None:
    """Distribute `totals[b, k]` draws uniformly over `out[b, offsets[k]:offsets[k + 1]]`."""
    for b in range(len(keys)):
        for k in range(totals.shape[1]):
            counts = out[b, offsets[k] : offsets[k + 1]]
            if len(counts) == 1:
                counts[0] = totals[b, k]
            else:
                key = derive_key(keys[b], 2 * k + 1)
                _fill_multinomial_counts(key, totals[b, k], workspace, buffer, counts)


@inline_kernel
def _fill_multinomial_counts(
    key: Scalar, total: Scalar, workspace: Array, buffer: Array, counts: Array
) -> None:
    """Fill `counts` with equiprobable multinomial counts that sum to `total`.

    `workspace` is that of `fill_poisson_counts`, and `buffer` that of `count_uniform_draws`.
    """
    poisson_total, attempt = 0, np.int64(1)
    if total < MIN_DRAWS_FOR_POISSON:
        counts.fill(0)
    else:
        rate = min(1.0, (total - 2.5 * math.sqrt(total)) / len(counts))
        poisson_total = total + 1
        # One attempt in 160 exceeds `total`. Given any sum, the counts are multinomial.
        while poisson_total > total:
            poisson_total = fill_poisson_counts(derive_key(key, attempt), rate, workspace, counts)
            attempt += 1
    count_uniform_draws(derive_key(key, 0), total - poisson_total, 0, len(counts), buffer, counts)
