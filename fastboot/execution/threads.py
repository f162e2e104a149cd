"""A thread pool for compiled tasks.

Kernels are serial and release the GIL. Numba's `prange` is unsuitable for a library: its OpenMP
layer kills forked child processes, and its workqueue layer aborts on concurrent calls.
"""

import functools
import multiprocessing
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import joblib
import numba

from fastboot.inputs.options import check_integer

#: Computes the result of a tile, which is a range of resample ids.
Task = Callable[[range], Any]
#: Receives a tile and its result.
Consumer = Callable[[range, Any], object]

#: The minimum work that justifies a thread. Waking one takes about a third of this time.
_MIN_NANOSECONDS_PER_THREAD = 150_000


def split_range(total: int, tile_size: int) -> list[range]:
    """Split `range(total)` into consecutive tiles of at most `tile_size` items."""
    return [range(start, min(start + tile_size, total)) for start in range(0, total, tile_size)]


def check_jobs(n_jobs: int | None) -> None:
    """Raise an error unless `n_jobs` is None or a nonzero integer, as joblib requires."""
    if n_jobs is not None and check_integer(n_jobs, "n_jobs", minimum=-(2**31)) == 0:
        raise ValueError("n_jobs must not be 0. Use 1 for one core, or -1 for all.")


@functools.cache
def _get_core_count() -> int:
    return min(joblib.cpu_count(), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


@functools.cache
def _get_thread_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(_get_core_count() - 1, 1), thread_name_prefix="fastboot")


if hasattr(os, "register_at_fork"):
    # A forked child process does not inherit the pool's threads.
    os.register_at_fork(after_in_child=_get_thread_pool.cache_clear)


def should_use_threads(nanoseconds: float) -> bool:
    """Return whether work that takes `nanoseconds` on one thread is faster on several."""
    return nanoseconds >= 2 * _MIN_NANOSECONDS_PER_THREAD


def count_threads(n_jobs: int | None, nanoseconds: float) -> int:
    """Return the thread count for compiled work that takes `nanoseconds` on one thread."""
    check_jobs(n_jobs)
    if not should_use_threads(nanoseconds):
        return 1
    if n_jobs is None:
        backend, configured_n_jobs = joblib.parallel.get_active_backend()
        is_worker = backend.nesting_level or multiprocessing.parent_process() is not None
        default_n_jobs = 1 if is_worker else -1
        n_jobs = configured_n_jobs or default_n_jobs
    requested_count = n_jobs if n_jobs > 0 else _get_core_count() + 1 + n_jobs
    max_useful_count = int(nanoseconds / _MIN_NANOSECONDS_PER_THREAD)
    return max(1, min(requested_count, _get_core_count(), max_useful_count))


class _TaskCanceled(BaseException):
    """Cancels a task because another thread of its run has failed or been interrupted."""


#: Its attribute `errors` lists the exceptions of the run that this thread is working on.
_current_run = threading.local()


def check_interrupt() -> None:
    """Cancel the calling task if another thread of its run has failed or been interrupted."""
    if getattr(_current_run, "errors", None):
        raise _TaskCanceled


def run_on_threads(
    task: Task, tiles: list[range], thread_count: int, consume: Consumer | None = None
) -> None:
    """Run `task` on each of `tiles`, and pass the results to `consume` serially and in order.

    The calling thread is one of the `thread_count` workers. So the run makes progress even if the
    pool is busy, and KeyboardInterrupt is handled between tiles.
    """
    pending_tiles = list(enumerate(tiles))[::-1]
    pending_results: dict[int, Any] = {}
    errors: list[BaseException] = []
    lock = threading.Lock()
    consumed_count = 0

    def run_pending_tiles() -> None:
        nonlocal consumed_count
        outer_errors = getattr(_current_run, "errors", None)
        _current_run.errors = errors
        try:
            while True:
                try:
                    tile_index, tile = pending_tiles.pop()
                except IndexError:
                    return
                result = task(tile)
                if consume is None:
                    continue
                with lock:
                    pending_results[tile_index] = result
                    while consumed_count in pending_results:
                        consume(tiles[consumed_count], pending_results.pop(consumed_count))
                        consumed_count += 1
        except BaseException as error:
            errors.append(error)
            pending_tiles.clear()
        finally:
            _current_run.errors = outer_errors

    futures = [
        _get_thread_pool().submit(run_pending_tiles)
        for _ in range(min(thread_count, len(tiles)) - 1)
    ]
    run_pending_tiles()
    try:
        for future in futures:
            if not future.cancel():
                future.result()
    except KeyboardInterrupt as error:
        errors.insert(0, error)
    if errors:
        raise errors[0]
