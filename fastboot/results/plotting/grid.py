"""A grid of inputs that vary in one feature, for plotting a model's predictions."""

from typing import Any

import narwhals as nw
import numpy as np

from fastboot._types import Array, Data
from fastboot.inputs.containers import get_frame_columns, take_rows

_GRID_SIZE = 300


def make_feature_grid(X: Data, feature: Any) -> tuple[Any, Array, Array, Data]:
    """Return the name of `feature`, its values in `X`, a grid over their range, and the grid rows.

    The grid rows are copies of the most central row of `X`, with `feature` set to each grid point.
    """
    columns = get_frame_columns(X) or dict(enumerate(np.asarray(X).T))
    if feature not in columns and not (isinstance(feature, int) and feature < len(columns)):
        raise ValueError(f"feature={feature!r} is not among the columns {list(columns)}.")
    name: Any = feature if feature in columns else list(columns)[feature]
    try:
        feature_values = np.asarray(columns[name], np.float64)
    except ValueError as error:
        raise ValueError(f"feature={name!r} must be a numeric column: {error}.") from error
    grid = np.linspace(np.nanmin(feature_values), np.nanmax(feature_values), _GRID_SIZE)
    row_indices = np.full(_GRID_SIZE, _find_central_row(columns))
    X_grid = take_rows(X if hasattr(X, "shape") else np.asarray(X), row_indices)
    if isinstance(X_grid, np.ndarray):
        X_grid = X_grid.astype(np.result_type(X_grid, np.float64))
        X_grid[:, name] = grid
    else:
        frame = nw.from_native(X_grid, eager_only=True)
        grid_column = nw.new_series(name, grid, backend=frame.implementation)
        X_grid = nw.maybe_reset_index(frame).with_columns(grid_column).to_native()
    return name, feature_values, grid, X_grid


def _find_central_row(columns: dict[Any, Data]) -> int:
    """Return the index of the row whose numeric features are closest in rank to their medians."""
    arrays = [array for array in map(np.asarray, columns.values()) if array.dtype.kind in "biuf"]
    ranks = np.argsort(np.argsort(arrays, axis=1), axis=1)
    return int(np.abs(ranks - ranks.shape[1] / 2).sum(axis=0).argmin())
