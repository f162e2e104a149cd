"""Array allocation that raises MemoryError immediately if the array cannot fit in memory."""

import contextlib
import functools
import math
import os
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from fastboot._types import Array

_CGROUP_LIMIT_PATHS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@functools.cache
def get_memory_limit() -> int:
    """Return the memory of this machine or container, in bytes.

    With overcommit, a larger allocation can succeed, and the process is killed when it writes to
    the array.
    """
    limits = [2**62]
    with contextlib.suppress(AttributeError):  # Windows has no sysconf, and does not overcommit.
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CGROUP_LIMIT_PATHS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def allocate_array(shape: tuple[int, ...], dtype: DTypeLike, advice: str) -> Array:
    """Return an uninitialized array, or raise a MemoryError that gives its size and `advice`."""
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    if byte_count <= get_memory_limit():
        with contextlib.suppress(MemoryError):
            return np.empty(shape, dtype)
    raise MemoryError(
        f"An array of shape {shape} needs {byte_count / 2**30:,.1f} GiB, which does not fit in "
        f"memory. {advice}"
    )
