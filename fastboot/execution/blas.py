"""Limiting BLAS to one thread, to avoid oversubscription while this package's threads run."""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Iterator

lazy from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@functools.lru_cache(1)
def _find_blas_libraries(module_count: int) -> ThreadpoolController:
    """Return a controller of the loaded BLAS libraries.

    The search takes milliseconds. It is repeated only when `module_count` shows a new import, which
    may have loaded another library, as SciPy does.
    """
    return ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread for the calling thread.

    A limit is process-wide in some builds and thread-local in others, such as OpenBLAS on OpenMP.
    So each thread limits only the libraries that are not yet limited, and restores only those.
    """
    controller = _find_blas_libraries(len(sys.modules))
    with contextlib.ExitStack() as stack:
        with _lock:
            libraries = controller.lib_controllers
            unlimited_paths = [
                library.filepath for library in libraries if library.num_threads != 1
            ]
            if unlimited_paths:
                stack.enter_context(controller.select(filepath=unlimited_paths).limit(limits=1))
        yield
