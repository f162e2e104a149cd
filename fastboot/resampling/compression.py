"""Compressed designs, which make the ordinary bootstrap cheaper for compiled statistics.

Their resamples have the same distribution as those of a `Resamples` with the same seed, but are
different draws.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastboot._types import Array
from fastboot.arrays.grouping import factorize_rows, sort_by_code
from fastboot.arrays.ragged import compute_offsets
from fastboot.resampling.count_sampling import MIN_DRAWS_FOR_POISSON, CategorySampler
from fastboot.resampling.design import Design
from fastboot.resampling.units import Units

#: Designs with fewer units are not compressed.
MIN_UNITS_TO_COMPRESS = 1024
#: A category needs one binomial variate, which costs about as much as this many rows of a tile.
_MIN_ROWS_PER_CATEGORY = 128


class CompressedDesign(NamedTuple):
    """The same draws over all rows, for the user, and over fewer rows, for the statistics."""

    #: The design over all rows.
    full: Design
    #: The same draws over `retained_rows`, each representing `multiplicity` interchangeable rows.
    compressed: Design
    retained_rows: Array | None = None
    multiplicity: Array | None = None


def compress_design(
    design: Design, columns: Sequence[Array], levels: Sequence[float]
) -> CompressedDesign:
    """Return a compressed `design` with the same resampling distribution, if that is faster.

    `design` is an ordinary bootstrap, and the statistics depend only on `columns`. If `levels` is
    not empty, there is one column, and they depend only on its quantiles at those levels.
    """
    units = design.units
    if units.unit_count < max(
        MIN_UNITS_TO_COMPRESS, MIN_DRAWS_FOR_POISSON * len(units.stratum_sizes)
    ):
        return CompressedDesign(design, design)
    if columns and units.rows is None:
        # A quantile's window has up to about 9 * sqrt(n) rows, and windows are used if together
        # they have under a quarter of the rows. `row_count` is the tile width to improve on.
        uses_windows = bool(levels) and 36 * len(levels) < np.sqrt(units.n)
        row_count = 9 * len(levels) * int(np.sqrt(units.n)) if uses_windows else units.n
        codes, first_rows = factorize_rows(columns, limit=row_count // _MIN_ROWS_PER_CATEGORY)
        if len(first_rows):
            return _compress_categories(codes, np.zeros(len(first_rows), bool), design.key)
        if uses_windows:
            codes, is_in_window = _categorize_by_quantile_windows(columns[0], np.array(levels))
            return _compress_categories(codes, is_in_window, design.key)
    sampler = CategorySampler(units.stratum_sizes, units.stratum_offsets, has_fixed_totals=True)
    count_design = Design(units, sampler, design.key)
    return CompressedDesign(count_design, count_design)


def _categorize_by_quantile_windows(values: Array, levels: Array) -> tuple[Array, Array]:
    """Categorize `values` by the rank windows that contain a resample's quantiles at `levels`.

    By Bernstein's inequality, a quantile leaves its window less than once in 10**17 resamples.
    Return the category of each row, and a mask of the categories that are inside a window.
    """
    n = len(values)
    margins = 9 * np.sqrt(n * levels * (1 - levels)) + 32
    ranks = np.clip([n * levels - margins, n * levels + margins], 0, n - 1).astype(np.intp)
    lows, highs = np.sort(values)[ranks]
    edges = np.unique([lows, highs])
    codes = np.zeros(n, np.int16)  # 2k + 1 for a value on edge k, and even between the edges.
    for edge in edges:
        codes += values >= edge
        codes += values > edge
    is_in_window = np.zeros(2 * len(edges) + 1, bool)
    window_covers_interval = (lows[:, None] <= edges[:-1]) & (edges[1:] <= highs[:, None])
    is_in_window[2:-1:2] = window_covers_interval.any(axis=0)
    categories, first_rows = factorize_rows([codes], limit=len(is_in_window))
    return categories, is_in_window[codes[first_rows]]


def _compress_categories(codes: Array, retains_all_rows: Array, key: int) -> CompressedDesign:
    """Retain all rows of the categories in `retains_all_rows`, and one row of each other one."""
    rows, offsets = sort_by_code(codes)
    sizes = np.diff(offsets)
    retained_sizes = np.where(retains_all_rows, sizes, 1)
    retained_offsets = compute_offsets(retained_sizes)
    shifts = (offsets - retained_offsets)[:-1].repeat(retained_sizes)
    retained_rows = rows[np.arange(retained_offsets[-1]) + shifts]
    full_sampler = CategorySampler(sizes, offsets, has_fixed_totals=False)
    compressed_sampler = CategorySampler(sizes, retained_offsets, has_fixed_totals=False)
    return CompressedDesign(
        full=Design(Units(len(rows), offsets[[0, -1]], rows), full_sampler, key),
        compressed=Design(Units.from_labels(len(retained_rows)), compressed_sampler, key),
        retained_rows=retained_rows,
        multiplicity=(sizes // retained_sizes).repeat(retained_sizes),
    )
