"""The scheduler that runs a task on every tile of resample ids, on threads or through joblib."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import joblib
lazy import sklearn.utils.parallel

from fastboot._types import Auto
from fastboot.execution.blas import limit_blas_threads
from fastboot.execution.progress import ProgressBar
from fastboot.execution.threads import (
    Consumer,
    Task,
    check_jobs,
    count_threads,
    run_on_threads,
    split_range,
)
lazy from fastboot.execution.dask_broadcast import broadcast_to_workers

#: The target number of batches per worker. A batch is the list of tiles in one joblib call, and
#: dispatching it takes 1 ms plus the data transfer.
_BATCHES_PER_WORKER = 8


class BatchConfig(NamedTuple):
    """The tile size (resamples per call of a task) and the cost of the task.

    They never depend on the number of cores, so neither does any result.
    """

    tile_size: int
    #: The estimated time in compiled code, or None for Python code, which holds the GIL.
    nanoseconds_per_resample: float | None
    uses_blas: bool = False
    #: Whether a tile's result is small, so that a worker process may return many at once.
    has_small_result: bool = False


class Scheduler(NamedTuple):
    """The user's `n_jobs` and `progress` options, and the execution of tasks under them."""

    n_jobs: int | None = None
    progress: Auto = "auto"

    def run_task(
        self,
        task: Task,
        total: int,
        batch_config: BatchConfig,
        consume: Consumer,
        unit: str = "resamples",
    ) -> None:
        """Call `consume(tile, task(tile))` for the tiles that cover `range(total)`, in order.

        `unit` is what the progress bar calls the items.
        """
        check_jobs(self.n_jobs)
        tiles = split_range(total, batch_config.tile_size)
        nanoseconds = batch_config.nanoseconds_per_resample
        blas_limit = limit_blas_threads() if batch_config.uses_blas else contextlib.nullcontext()
        if batch_config.uses_blas:
            task = functools.partial(_run_with_serial_blas, task)
        with contextlib.closing(ProgressBar(total, self.progress, unit)) as progress, blas_limit:

            def handle_result(tile: range, result: Any) -> None:
                consume(tile, result)
                progress.advance(len(tile))

            if nanoseconds is not None and _can_use_threads():
                thread_count = count_threads(self.n_jobs, total * nanoseconds)
                run_on_threads(task, tiles, thread_count, handle_result)
            elif (worker_count := joblib.effective_n_jobs(self.n_jobs)) == 1:
                run_on_threads(task, tiles, 1, handle_result)
            else:
                if nanoseconds is not None and tiles:
                    # The first tile fills the kernel cache, or every worker would compile.
                    first_tile = tiles.pop(0)
                    handle_result(first_tile, task(first_tile))
                batches = _make_batches(tiles, worker_count, batch_config.has_small_result)
                _run_with_joblib(task, batches, worker_count, handle_result)


def _make_batches(
    tiles: list[range], worker_count: int, has_small_result: bool
) -> list[list[range]]:
    """Group consecutive `tiles` into joblib calls. A tile with a large result gets its own call."""
    batch_size = 1
    if has_small_result:
        batch_size = max(len(tiles) // (_BATCHES_PER_WORKER * worker_count), 1)
    return [tiles[start : start + batch_size] for start in range(0, len(tiles), batch_size)]


def _run_with_serial_blas(task: Task, tile: range) -> Any:
    """Run `task` with BLAS limited on the worker's own thread."""
    with limit_blas_threads():
        return task(tile)


@contextlib.contextmanager
def broadcast_tasks(*tasks: Task) -> Iterator[list[Task]]:
    """Yield equivalents of `tasks` whose shared data are sent to each Dask worker only once."""
    client = getattr(joblib.parallel.get_active_backend()[0], "client", None)
    if client is None:
        yield list(tasks)
        return
    with broadcast_to_workers(functools.partial(_dispatch_task, tasks), client) as dispatcher:
        yield [functools.partial(_run_indexed_task, dispatcher, k) for k in range(len(tasks))]


def _run_indexed_task(dispatcher: Any, task_index: int, tile: range) -> Any:
    """Run task `task_index` on `tile` through `dispatcher`, a proxy of `_dispatch_task`."""
    return dispatcher((task_index, tile))


def _dispatch_task(tasks: tuple[Task, ...], indexed_tile: Any) -> Any:
    task_index, tile = indexed_tile
    return tasks[task_index](tile)


def _can_use_threads() -> bool:
    """Return whether the configured joblib backend, if there is one, shares memory."""
    backend, _ = joblib.parallel.get_active_backend(prefer="threads")
    return bool(getattr(backend, "supports_sharedmem", False))


def _run_with_joblib(
    task: Task, batches: list[list[range]], worker_count: int, consume: Consumer
) -> None:
    """Run `task` on `batches` of tiles with joblib, and call `consume` for each tile in order."""
    backend, _ = joblib.parallel.get_active_backend()
    # scikit-learn's wrappers propagate its configuration and the warning filters to the workers.
    # Threads share the filters, so there the wrappers would race to restore them.
    shares_memory = getattr(backend, "supports_sharedmem", False)
    library = joblib if shares_memory else sklearn.utils.parallel
    run_batch = _run_batch
    if shares_memory:
        run_batch = sklearn.config_context(**sklearn.get_config())(_run_batch)
    return_as = "generator" if backend.supports_return_generator else "list"
    if return_as == "list":  # The "multiprocessing" backend, which cannot pickle closures either.
        task = joblib.wrap_non_picklable_objects(task, keep_wrapper=False)
    # Disabling joblib's automatic batching bounds the number of pending results in memory.
    parallel = library.Parallel(worker_count, return_as=return_as, batch_size=1)
    with contextlib.ExitStack() as stack:
        client = getattr(backend, "client", None)
        if client is not None:  # Only the Dask backend has a client.
            task = stack.enter_context(broadcast_to_workers(task, client))
        results = parallel(library.delayed(run_batch)(task, batch) for batch in batches)
        for batch, batch_results in zip(batches, results, strict=True):
            for tile, result in zip(batch, batch_results, strict=True):
                consume(tile, result)


def _run_batch(task: Task, tiles: list[range]) -> list[Any]:
    return list(map(task, tiles))
