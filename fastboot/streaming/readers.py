"""Passes over a Dask DataFrame, a polars LazyFrame or an Arrow Dataset, in Arrow chunks."""

import collections
import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
lazy import dask
lazy import pandas as pd
lazy import polars as pl
lazy from dask.callbacks import Callback
lazy from distributed import as_completed
lazy from pyarrow import dataset

from fastboot.execution.progress import ProgressBar
from fastboot.execution.scheduler import Scheduler
from fastboot.execution.threads import count_threads, split_range
from fastboot.inputs.arrow import normalize_arrow, normalize_polars
from fastboot.inputs.containers import get_lazy_loader, to_native

_MAX_CHUNK_VALUES = 3 * 2**20
_MAX_CHUNK_ROWS = 2**20
#: The number of summaries that one Dask task merges.
_MERGE_FAN_IN = 8
_SENTINEL_COLUMN = "__fastboot_is_sentinel__"


class ScanPass(NamedTuple):
    """One map-reduce pass over a table. The `len` of a summary must estimate its size."""

    columns: list[str]
    #: Maps a chunk and the index of its first row to a summary.
    summarize: Callable[[pa.Table, int], Any]
    #: Merges the summaries of consecutive chunks into one.
    merge: Callable[[Sequence[Any]], Any]
    #: Whether `summarize` needs the true index of the first row, which costs Dask an extra pass.
    needs_row_indices: bool
    #: The approximate number of values computed per row, which determines the chunk size.
    values_per_row: int

    def iter_chunks(
        self, tables: Iterable[pa.Table], first_row: int
    ) -> Iterator[tuple[pa.Table, int]]:
        """Split and concatenate `tables` into similar sizes. Yield (chunk, its first row index)."""
        max_row_count = max(min(_MAX_CHUNK_VALUES // self.values_per_row, _MAX_CHUNK_ROWS), 256)
        slices = (
            table.slice(start, max_row_count)
            for table in tables
            for start in range(0, len(table), max_row_count)
        )
        buffer: list[pa.Table] = []
        for table_slice in itertools.chain(slices, [None]):
            row_count = sum(map(len, buffer))
            if buffer and (table_slice is None or row_count + len(table_slice) > max_row_count):
                yield pa.concat_tables(buffer), first_row
                first_row += row_count
                buffer = []
            buffer.append(table_slice)

    def summarize_tables(
        self, tables: Iterable[pa.Table], first_row: int, thread_count: int, progress: ProgressBar
    ) -> Any:
        """Return the merged summary of `tables`, or None if they have no rows."""
        summaries = []
        pending = collections.deque[tuple[Future[Any], int]]()

        def collect_oldest() -> None:
            future, row_count = pending.popleft()
            summaries.append(future.result())
            progress.advance(row_count)
            # Merging only once the new summaries exceed the merged one keeps the total cost linear.
            if sum(map(len, summaries[1:])) > max(len(summaries[0]), 2**18):
                summaries[:] = [self.merge(summaries)]

        with ThreadPoolExecutor(thread_count) as executor:
            for chunk, chunk_start in self.iter_chunks(tables, first_row):
                pending.append((executor.submit(self.summarize, chunk, chunk_start), len(chunk)))
                if len(pending) > thread_count + 1:
                    collect_oldest()
            while pending:
                collect_oldest()
        return self.merge_nonempty(summaries)

    def merge_nonempty(self, summaries: Sequence[Any]) -> Any:
        """Merge the `summaries` that are not None, or return None if all are."""
        nonempty = [summary for summary in summaries if summary is not None]
        return self.merge(nonempty) if nonempty else None


class LazyTable:
    """An adapter for a lazy table, which its own library reads again in each pass."""

    def __init__(self, source: Any) -> None:
        self._source = source

    @staticmethod
    def from_data(data: Any) -> LazyTable:
        adapter_by_loader = {
            "compute": _DaskTable,
            "collect": _PolarsTable,
            "to_table": _ArrowDatasetTable,
        }
        return adapter_by_loader[str(get_lazy_loader(data))](to_native(data))

    @property
    def column_names(self) -> list[str]:
        raise NotImplementedError

    @property
    def index_names(self) -> list[str]:
        """The names of a pandas index, which is read only if an argument names it."""
        return []

    def read_empty(self, columns: list[str]) -> pa.Table:
        """Return a table with the types of `columns` and no rows."""
        raise NotImplementedError

    def to_native(self, table: pa.Table) -> Any:
        """Convert `table` to the library's in-memory frame, with the original category order."""
        raise NotImplementedError

    def run_pass(self, scan_pass: ScanPass, scheduler: Scheduler) -> Any:
        """Return the summary of all the rows, or None if there are none."""
        with contextlib.closing(ProgressBar(None, scheduler.progress, "rows")) as progress:
            thread_count = count_threads(scheduler.n_jobs, 1e12)
            return scan_pass.summarize_tables(
                self.read_tables(scan_pass.columns), 0, thread_count, progress
            )

    def read_tables(self, columns: list[str]) -> Iterator[pa.Table]:
        """Yield `columns` of all the rows in order, in the types of `normalize_arrow`."""
        raise NotImplementedError


class _PolarsTable(LazyTable):
    @property
    def column_names(self) -> list[str]:
        return list(self._source.collect_schema())

    def read_empty(self, columns: list[str]) -> pa.Table:
        return normalize_arrow(self._select_columns(columns).clear().collect().to_arrow())

    def to_native(self, table: pa.Table) -> Any:
        frame, schema = pl.DataFrame(table), self._source.collect_schema()
        # Restore the types that Arrow lacks, except in value columns that were converted to floats.
        names = [
            name
            for name, dtype in frame.schema.items()
            if schema[name] in (pl.Enum, pl.Int128, pl.UInt128) and not dtype.is_float()
        ]
        return frame.cast({name: schema[name] for name in names})

    def _select_columns(self, columns: list[str]) -> Any:
        return normalize_polars(self._source.select(columns))

    def read_tables(self, columns: list[str]) -> Iterator[pa.Table]:
        # collect_batches stops silently if the engine panics, so a sentinel row marks the end.
        rows = self._select_columns(columns).with_columns(pl.lit(False).alias(_SENTINEL_COLUMN))
        sentinel = rows.clear(1).with_columns(pl.lit(True).alias(_SENTINEL_COLUMN))
        row_count, is_complete = 0, False
        for frame in pl.concat([rows, sentinel]).collect_batches():
            if frame.is_empty():
                continue
            # For speed: `drop` would run a query for each batch.
            is_complete = frame.drop_in_place(_SENTINEL_COLUMN)[-1]
            table = frame.to_arrow().slice(0, len(frame) - is_complete)
            row_count += len(table)
            yield normalize_arrow(table)
        if not is_complete:
            raise RuntimeError(
                f"polars stopped reading data after {row_count:,} rows, before its end. If a file "
                "was modified after the LazyFrame was created, create the LazyFrame again. "
                "Otherwise, data.collect() raises the underlying error."
            )


class _ArrowDatasetTable(LazyTable):
    @property
    def column_names(self) -> list[str]:
        index_names = self.index_names
        return [name for name in self._source.schema.names if name not in index_names]

    @property
    def index_names(self) -> list[str]:
        index = (self._source.schema.pandas_metadata or {}).get("index_columns", [])
        return [name for name in self._source.schema.names if name in index]

    def read_empty(self, columns: list[str]) -> pa.Table:
        schema = pa.schema(map(self._source.schema.field, columns))
        return normalize_arrow(
            pa.table([pa.nulls(0, dtype) for dtype in schema.types], schema=schema)
        )

    def to_native(self, table: pa.Table) -> Any:
        return _to_pandas(table) if _find_pandas_columns(table) else table

    def read_tables(self, columns: list[str]) -> Iterator[pa.Table]:
        # With threads of its own, the scanner reads ahead without limit.
        scanner = self._source.scanner(
            columns=columns, use_threads=False, batch_readahead=2, fragment_readahead=1
        )
        validated_path = None
        for batch, fragment in scanner.scan_batches():
            if (path := getattr(fragment, "path", None)) != validated_path:
                # Arrow would fill a column that a file lacks with nulls.
                partition_keys = dataset.get_partition_keys(fragment.partition_expression)
                available_columns = {*partition_keys, *fragment.physical_schema.names}
                if missing_columns := set(columns) - available_columns:
                    raise KeyError(f"{path} lacks the column {min(missing_columns)!r}.")
                validated_path = path
            yield normalize_arrow(batch)


class _DaskTable(LazyTable):
    def __init__(self, source: Any) -> None:
        super().__init__(source.to_frame() if source.ndim == 1 else source)
        self._partition_lengths: list[int] | None = None

    @property
    def column_names(self) -> list[str]:
        return list(self._source.columns)

    @property
    def index_names(self) -> list[str]:
        return [
            name
            for name in self._source._meta.index.names
            if name not in (None, *self.column_names)
        ]

    def _select_columns(self, columns: list[str]) -> Any:
        has_index = not set(columns).isdisjoint(self.index_names)
        return (self._source.reset_index() if has_index else self._source)[columns]

    def read_empty(self, columns: list[str]) -> pa.Table:
        return _from_pandas(self._select_columns(columns)._meta)

    def to_native(self, table: pa.Table) -> Any:
        frame, dtypes = _to_pandas(table), self._select_columns(table.column_names)._meta.dtypes
        for name in _find_pandas_columns(table):  # Their dictionaries have been decoded.
            declared_categories = getattr(dtypes[name], "categories", ())
            categories = list(dict.fromkeys([*declared_categories, *frame[name].dropna()]))
            frame[name] = pd.Categorical(frame[name], pd.Index(categories, object))
        return frame

    def read_tables(self, columns: list[str]) -> Iterator[pa.Table]:
        return (
            _from_pandas(partition.compute())
            for partition in self._select_columns(columns).to_delayed()
        )

    def run_pass(self, scan_pass: ScanPass, scheduler: Scheduler) -> Any:
        """Summarize each partition on its worker, and merge the summaries by tree reduction."""
        partitions = self._select_columns(scan_pass.columns).to_delayed()
        first_rows: Iterable[int] = range(len(partitions))
        if scan_pass.needs_row_indices:
            if self._partition_lengths is None:
                self._partition_lengths = list(dask.compute(*map(dask.delayed(len), partitions)))
            first_rows = itertools.accumulate(self._partition_lengths, initial=0)
        summarize = dask.delayed(functools.partial(_summarize_partition, scan_pass), pure=False)
        merge = dask.delayed(scan_pass.merge_nonempty, pure=False)
        tasks = leaves = list(map(summarize, partitions, first_rows, strict=False))
        while len(tasks) > 1:
            batches = split_range(len(tasks), _MERGE_FAN_IN)
            tasks = [merge(tasks[batch.start : batch.stop]) for batch in batches]
        progress = ProgressBar(len(leaves), scheduler.progress, "partitions")
        with contextlib.closing(progress):
            return _compute_with_progress(tasks[0], leaves, progress)


def _from_pandas(frame: Any) -> pa.Table:
    table = pa.Table.from_pandas(frame, preserve_index=False, nthreads=1)
    return normalize_arrow(table.replace_schema_metadata())


def _find_pandas_columns(table: pa.Table) -> list[str]:
    """Return the columns of periods and intervals, the only extension types that are left."""
    return [field.name for field in table.schema if isinstance(field.type, pa.BaseExtensionType)]


def _to_pandas(table: pa.Table) -> Any:
    names = _find_pandas_columns(table)
    frame = table.drop_columns(names).to_pandas(integer_object_nulls=True, ignore_metadata=True)
    for name in names:  # Arrow would convert a null to an interval of arbitrary integers.
        labels = table[name].drop_null().to_pandas().astype(object)
        frame[name] = labels.set_axis(np.flatnonzero(table[name].is_valid()))
    return frame[table.column_names]


def _summarize_partition(scan_pass: ScanPass, frame: Any, first_row: int) -> Any:
    return scan_pass.summarize_tables([_from_pandas(frame)], first_row, 1, ProgressBar(None, False))


def _compute_with_progress(root: Any, leaves: list[Any], progress: ProgressBar) -> Any:
    """Compute `root` on Dask's current scheduler, and advance `progress` as `leaves` finish."""
    client = getattr(dask.base.get_scheduler(collections=[root]), "__self__", None)
    if client is None:
        leaf_keys = {leaf.key for leaf in leaves}
        callback = Callback(posttask=lambda key, *_: progress.advance(key in leaf_keys))
        return root.compute(callbacks=[callback._callback], optimize_graph=False)
    # Futures of the leaves themselves would keep all their summaries in memory.
    result, *completion_flags = client.compute([root, *map(dask.delayed(bool), leaves)])
    for flag in as_completed(completion_flags):
        if flag.status == "error":
            break
        progress.advance(1)
        flag.release()
    return result.result()
