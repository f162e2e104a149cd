"""Thread-safe capture and counting of the warnings that fits emit."""

import contextlib
import os
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

#: The number of times that each (category, message) was emitted.
WarningCounts = Counter[tuple[type[Warning], str]]


class _SharedContext:
    """A reference-counted context: the first thread enters it, and the last thread exits it."""

    def __init__(self, make_context: Callable[[], contextlib.AbstractContextManager[Any]]) -> None:
        self._make_context = make_context
        self._stack = contextlib.ExitStack()
        self._lock = threading.Lock()
        self._reference_count = 0
        if hasattr(os, "register_at_fork"):
            lock = self._lock
            os.register_at_fork(
                before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
            )

    def __enter__(self) -> None:
        with self._lock:
            if not self._reference_count:
                self._stack.enter_context(self._make_context())
            self._reference_count += 1

    def __exit__(self, *exception_info: object) -> None:
        with self._lock:
            self._reference_count -= 1
            if not self._reference_count:
                self._stack.close()


_thread_state = threading.local()


@contextlib.contextmanager
def _route_warnings() -> Iterator[None]:
    """Send each warning to its thread's counter, or show it if that thread has no counter."""
    with warnings.catch_warnings():
        warnings.simplefilter("always", append=True)  # The user's filters take precedence.
        show_warning = warnings.showwarning

        def route_warning(message: Any, category: type[Warning], *args: Any, **kwargs: Any) -> None:
            warning_counts = getattr(_thread_state, "warning_counts", None)
            if warning_counts is None:
                show_warning(message, category, *args, **kwargs)
            else:
                warning_counts[category, str(message)] += 1

        warnings.showwarning = route_warning
        yield


_warning_router = _SharedContext(_route_warnings)


@contextlib.contextmanager
def collect_warnings() -> Iterator[WarningCounts]:
    """Count this thread's warnings instead of showing them. Other threads are unaffected."""
    outer_counts = getattr(_thread_state, "warning_counts", None)
    _thread_state.warning_counts = Counter()
    try:
        with _warning_router:
            yield _thread_state.warning_counts
    finally:
        _thread_state.warning_counts = outer_counts
