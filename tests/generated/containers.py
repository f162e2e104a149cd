"""Conversions of NumPy columns to each library's containers, with its own missing values."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset


def _to_list(column):
    return [None if value != value else value for value in column.tolist()]


def _to_masked_array(column):
    return np.ma.masked_invalid(column) if column.dtype.kind == "f" else column


def _to_pandas(table):
    frame = pd.DataFrame(table)
    return frame.set_axis(frame.index[::-1] * 2)  # Rows must be matched by position.


def _to_pandas_nullable(table):
    frame = _to_pandas(table)
    # convert_dtypes alone would turn floats that are whole numbers into integers.
    return frame.convert_dtypes().astype(dict.fromkeys(frame.select_dtypes(float), "Float64"))


def _to_pandas_categorical(table):
    frame = _to_pandas(table)
    return frame.astype({name: "category" for name in table if table[name].dtype == object})


def _to_polars(table):
    return pl.DataFrame({name: _to_list(column) for name, column in table.items()})


def _to_arrow(table):
    """Return a table of three chunks."""
    whole = pa.table({name: pa.array(column, from_pandas=True) for name, column in table.items()})
    return pa.Table.from_batches(whole.to_batches(max_chunksize=len(whole) // 3 + 1))


#: Containers whose columns are passed by value. Each function converts one column.
COLUMN_CONTAINERS = {
    "numpy": np.copy,
    "masked_array": _to_masked_array,
    "list": _to_list,
    "pandas_series": lambda column: _to_pandas({"values": column})["values"].rename(None),
    "polars_series": lambda column: pl.Series(_to_list(column)),
    "arrow_array": lambda column: pa.array(column, from_pandas=True),
}
#: Containers whose columns are passed by name. Each function converts a dict of columns.
FRAME_CONTAINERS = {
    "pandas": _to_pandas,
    "pandas_nullable": _to_pandas_nullable,
    "pandas_categorical": _to_pandas_categorical,
    "polars": _to_polars,
    "arrow": _to_arrow,
}
LAZY_CONTAINERS = {
    "lazy_polars": lambda table: _to_polars(table).lazy(),
    "lazy_arrow": lambda table: pyarrow.dataset.dataset(_to_arrow(table)),
}


def convert_table(table, container):
    """Return a data frame or, for one of `COLUMN_CONTAINERS`, a dict of converted columns."""
    if container in COLUMN_CONTAINERS:
        return {name: COLUMN_CONTAINERS[container](column) for name, column in table.items()}
    return (FRAME_CONTAINERS | LAZY_CONTAINERS)[container](table)
