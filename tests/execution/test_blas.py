import subprocess
import sys
import threading

import pytest
from threadpoolctl import ThreadpoolController

from fastboot.execution import blas
from fastboot.execution.scheduler import BatchConfig, Scheduler
from fastboot.execution.threads import count_threads


class ThreadLocalLibrary(threading.local):
    """A BLAS whose limit applies to one thread, as in an OpenMP build of OpenBLAS."""

    user_api = "blas"
    prefix = "mock"
    filepath = "libmock.so"
    num_threads = 4

    def set_num_threads(self, num_threads):
        self.num_threads = num_threads

    def info(self, **options):
        return {"user_api": self.user_api, "num_threads": self.num_threads}


@pytest.mark.skipif(count_threads(2, 1e9) < 2, reason="This needs two cores.")
def test_scheduler_limits_thread_local_blas_on_every_worker_thread(monkeypatch):
    library = ThreadLocalLibrary()
    controller = ThreadpoolController._from_controllers([library])
    monkeypatch.setattr(blas, "_find_blas_libraries", lambda module_count: controller)
    barrier = threading.Barrier(2)
    limits = []

    def get_limit(tile):
        barrier.wait(timeout=30)
        return library.num_threads

    Scheduler(2).run_task(
        get_limit, 2, BatchConfig(1, 1e9, uses_blas=True), lambda _, limit: limits.append(limit)
    )
    assert limits == [1, 1]
    assert library.num_threads == 4


def test_limit_blas_threads_covers_library_loaded_after_first_call():
    code = (
        "import threadpoolctl\n"
        "from fastboot.execution.blas import limit_blas_threads\n"
        "with limit_blas_threads(): pass\n"
        "import scipy.linalg\n"
        "threadpoolctl.threadpool_limits(2)\n"
        "get_limits = lambda: {lib['num_threads'] for lib in threadpoolctl.threadpool_info()}\n"
        "with limit_blas_threads(): print(get_limits())\n"
        "print(get_limits())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "{1}\n{2}\n"
