"""Block bootstraps, which draw runs of consecutive rows of a time series."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from fastboot._types import Array, Data
from fastboot.arrays.jit import kernel
from fastboot.inputs.containers import get_frame_columns, to_array
from fastboot.inputs.numbers import to_floats
from fastboot.inputs.options import check_choice, check_integer, check_number
from fastboot.resampling.rng.generator import derive_key, draw_integer, draw_uniform_float
from fastboot.resampling.rng.substreams import SECOND_DRAW
from fastboot.resampling.sampler import Sampler, Scheme, SchemeProperties
from fastboot.resampling.schemes.block_length import estimate_block_length
from fastboot.resampling.units import Units


class Blocks(Scheme):
    """Draw blocks of consecutive rows until there are n rows. Each stratum is its own series.

    Parameters
    ----------
    length : int, float or "auto"
        Rows in a block. For "stationary" it is their mean number, and may be a float. "auto" takes
        the largest optimal length [4]_ of any numeric column in the data, and the result prints it.
    kind : {"circular", "moving", "stationary"}, default "circular"
        Circular blocks [2]_ wrap around the end, so that all rows are equally likely. Moving
        blocks [1]_ do not. Stationary blocks [3]_ wrap, and have geometric lengths.

    Attributes
    ----------
    length : int or float
        The length, as passed.
    kind : str
        The kind, as passed.

    See Also
    --------
    Multinomial : The ordinary bootstrap, for independent rows.

    Notes
    -----
    The rows must be in time order. Dependence is preserved only within a block, so
    `length` should exceed the lags at which the series is noticeably correlated. It must be less
    than the length of the shortest series. Blocks do not combine with `groups`.

    References
    ----------
    .. [1] Künsch, H. R. (1989). The jackknife and the bootstrap for general stationary
       observations. Annals of Statistics 17, 1217-1241.
    .. [2] Politis, D. N. and Romano, J. P. (1992). A circular block-resampling procedure for
       stationary data. In Exploring the Limits of Bootstrap. Wiley.
    .. [3] Politis, D. N. and Romano, J. P. (1994). The stationary bootstrap. Journal of the
       American Statistical Association 89, 1303-1313.
    .. [4] Patton, A., Politis, D. N. and White, H. (2009). Correction to "Automatic block-length
       selection for the dependent bootstrap". Econometric Reviews 28, 372-375.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> rows = fb.Resamples(12, 1, scheme=fb.Blocks(4, "moving"))[0].indices()
    >>> np.diff(rows.reshape(3, 4)).tolist()
    [[1, 1, 1], [1, 1, 1], [1, 1, 1]]
    """

    def __init__(
        self,
        length: float | Literal["auto"],
        kind: Literal["circular", "moving", "stationary"] = "circular",
    ) -> None:
        check_choice(kind, "kind", ["circular", "moving", "stationary"])
        if isinstance(length, str):
            check_choice(length, "length", ["auto"])
        elif kind != "stationary":
            check_integer(length, "length")
        elif check_number(length, "length") < 1:
            raise ValueError(f"length must be at least 1, got {length}.")
        self.length: Any = length
        self.kind = kind

    def _resolve_from_data(self, data: Sequence[Data], strata: Data) -> Blocks:
        if self.length != "auto":
            return self
        columns = [column for argument in data for column in _list_numeric_columns(argument)]
        if not columns:
            return self
        units = Units.from_labels(len(columns[0]), None, strata)
        order = np.arange(units.n) if units.rows is None else units.rows
        series_rows = np.split(order, units.stratum_offsets[1:-1])
        is_stationary = self.kind == "stationary"

        def estimate_median_length(column: Array) -> float:
            series = (_select_finite(column[rows]) for rows in series_rows)
            return np.median([estimate_block_length(values, is_stationary) for values in series])

        length = max(map(estimate_median_length, columns))
        length = max(min(float(length), units.stratum_sizes.min() - 1.0), 1.0)
        return Blocks(length if is_stationary else math.ceil(length), self.kind)

    def _make_sampler(self, units: Units) -> Sampler:
        if self.length == "auto":
            raise ValueError(
                "Blocks(length='auto') estimates the length from numeric data columns, but there "
                "are none. Give a length."
            )
        if units.group_offsets is not None:
            raise ValueError(
                "Blocks does not support groups, because it draws runs of consecutive rows. "
                "For several series, pass their labels as strata."
            )
        min_series_length = units.stratum_sizes.min()
        if self.length >= min_series_length:
            raise ValueError(
                f"Blocks needs a length below the {min_series_length} rows of the shortest series, "
                f"got length={self.length}. Otherwise all resamples would contain the same rows."
            )
        return _BlockSampler(self, units)


def _list_numeric_columns(data: Data) -> list[Array]:
    """Return the numeric, Boolean and duration columns of `data` as float vectors."""
    if data is None:
        return []
    columns = (get_frame_columns(data) or {"": data}).values()
    arrays = (to_array(column, "data") for column in columns)
    numeric = (to_floats(a, "data") for a in arrays if a.dtype.kind in "biufm")
    return [column for array in numeric for column in array.reshape(len(array), -1).T]


def _select_finite(series: Array) -> Array:
    """Return the finite values of `series`, or a single zero if it has none."""
    return series[np.isfinite(series)] if np.isfinite(series).any() else np.zeros(1)


class _BlockSampler(Sampler):
    def __init__(self, scheme: Blocks, units: Units) -> None:
        self.size = self.typical_size = units.unit_count
        self.dtype = np.uint8
        self.properties = SchemeProperties(block_length=scheme.length)
        self._stratum_offsets = units.stratum_offsets
        self._length = int(scheme.length)
        self._margin = self._length - 1 if scheme.kind == "moving" else 0
        is_geometric = scheme.kind == "stationary" and scheme.length > 1
        self._geometric_scale = 1 / math.log1p(-1 / scheme.length) if is_geometric else 0.0

    def fill_indices(self, keys: Array, offsets: Array, out: Array) -> None:
        tile = out.reshape(len(keys), -1)
        _fill_blocks(
            keys, self._stratum_offsets, self._length, self._margin, self._geometric_scale, tile
        )


@kernel
def _fill_blocks(
    keys: Array,
    stratum_offsets: Array,
    length: int,
    margin: int,
    geometric_scale: float,
    out: Array,
) -> None:
    """Fill `out`, of shape (resamples, rows), with blocks that wrap around within each stratum.

    No block starts in the last `margin` rows of its stratum. If `geometric_scale` is 0, blocks have
    `length` rows. If it is 1 / log(1 - p), their lengths are geometric with mean 1 / p.
    """
    for b in range(len(keys)):
        key = keys[b]
        length_key = derive_key(key, SECOND_DRAW)
        block_index = np.int64(0)
        for h in range(len(stratum_offsets) - 1):
            low = stratum_offsets[h]
            series = out[b, low : stratum_offsets[h + 1]]
            n, cursor = len(series), 0
            while cursor < n:
                start = draw_integer(key, block_index, n - margin)
                if geometric_scale:
                    u = draw_uniform_float(length_key, block_index)
                    length = 1 + int(geometric_scale * math.log(u))
                # Writing whole SIMD vectors is faster, and the next block overwrites the excess.
                block = series[cursor : cursor + ((length + 15) & -16)]
                first_row, end_row = np.uint32(low + start), np.uint32(low + n)
                for i in range(len(block)):
                    row = np.uint32(first_row + i)
                    block[i] = np.uint32(row - n) if row >= end_row else row
                cursor += length
                block_index += 1
