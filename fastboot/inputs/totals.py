"""Detection of a spreadsheet's totals row at the end of a table."""

import numpy as np

from fastboot._types import Array, Data
from fastboot.inputs.containers import describe_column, get_frame_columns, is_sparse, to_array

#: The last value of [1, 2, 3] or of a doubling series is the sum of the others by construction,
#: but at most twice their maximum.
_MIN_RATIO_TO_MAXIMUM = 3
#: Bounds the rate of false alarms on sorted data with a Pareto tail of index 1. Unsorted data
#: divide that rate by the row count, and lighter tails practically never reach their own sum.
_MAX_COINCIDENCE_PROBABILITY = 1e-4
#: Spreadsheets export 15 digits, and add in another order than NumPy does.
_RELATIVE_TOLERANCE = 1e-12
#: For speed, this many of the last rows select the columns that are read in full.
_TAIL_ROW_COUNT = 8


def check_no_totals_row(data: Data, name: str) -> None:
    """Raise ValueError if the last value of a numeric column is the total of the others."""
    if data is None or is_sparse(data):
        return
    if hasattr(type(data), "select_dtypes"):  # For speed: pandas is slow to make each Series.
        numeric = data[-_TAIL_ROW_COUNT:].select_dtypes("number", exclude=["timedelta", "complex"])
        tail = numeric.to_numpy(np.float64, na_value=np.nan)
        for key in numeric.columns[_find_candidate_columns(tail)]:
            check_no_totals_row(data[key], f"Column {key!r} of {name}")
        return
    if (columns := get_frame_columns(data)) is not None:
        for key, column in columns.items():
            check_no_totals_row(column, f"Column {key!r} of {name}")
        return
    for index in _find_candidate_columns(to_array(data[-_TAIL_ROW_COUNT:], name)):
        array = to_array(data, name)
        values = array if array.ndim == 1 else array[:, index]
        if _has_trailing_total(values):
            argument = name if array.ndim == 1 else f"Column {index} of {name}"
            subject = describe_column(data, argument)
            raise ValueError(
                f"{subject} has {values[-1]} in its last row, {len(values) - 1}, which is the sum "
                "of all other rows. Drop that row if it is a totals row. If it is an observation, "
                "move it to another position."
            )


def _find_candidate_columns(tail: Array) -> Array:
    """Return the indices of the numeric columns whose last value could be a total."""
    if tail.dtype.kind not in "iuf" or tail.ndim > 2:
        return np.empty(0, np.intp)
    magnitudes = np.abs(tail, dtype=np.float64)
    exceeds_limit = magnitudes[:-1] > magnitudes[-1] / _MIN_RATIO_TO_MAXIMUM
    return np.flatnonzero(~exceeds_limit.any(axis=0))


def _has_trailing_total(column: Array) -> bool:
    """Return whether the last value of `column` is the sum of the others, and not by chance."""
    values = column.astype(np.float64)
    total = abs(values[-1])
    others = values[:-1][~np.isnan(values[:-1])]
    maximum = np.abs(others).max(initial=0)
    if not 0 < maximum <= total / _MIN_RATIO_TO_MAXIMUM < np.inf:
        return False
    epsilon = float(np.finfo(column.dtype).eps) if column.dtype.kind == "f" else 0
    tolerance = max(_RELATIVE_TOLERANCE, epsilon)
    fractions = others / values[-1]
    # Constant values with one outlier, as in [1] * 1000 + [1000], are constructed data.
    if abs(fractions.sum() - 1) > tolerance or others.min() == others.max():
        return False
    # Above `maximum`, a Pareto tail of index 1 has the density maximum / total**2 at `total`.
    probability = maximum / total * _estimate_resolution(fractions, tolerance)
    return bool(probability <= _MAX_COINCIDENCE_PROBABILITY)


def _estimate_resolution(values: Array, tolerance: float) -> float:
    """Return an upper bound on the step of which all `values` are multiples.

    As in Euclid's algorithm, differences of multiples are multiples. Three rounds suffice to
    separate ten real numbers from small counts.
    """
    for _ in range(3):
        differences = np.diff(np.unique(np.append(values, 0)))
        values = differences[differences > tolerance]
    return float(values.min(initial=1))
