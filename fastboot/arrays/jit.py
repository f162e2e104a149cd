"""The Numba decorators, their compile options and the on-disk kernel cache."""

import contextlib
import functools
import hashlib
import inspect
import pickle
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.extending import overload, register_jitable

# Kernels allocate nothing, so reference counting (_nrt) is disabled. It would cost two atomic
# operations for each array that an inner loop slices or passes to a function.
_JIT_OPTIONS: Any = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INLINE_OPTIONS = _JIT_OPTIONS | {"forceinline": True}
_PACKAGE_NAME = __name__.partition(".")[0]


@functools.cache
def _hash_module(module_name: str) -> str:
    """Hash the source and constants of `module_name`, and of its dependencies in this package.

    Dependencies are read from the module's namespace, so the form of an import does not matter.
    """
    module = sys.modules[module_name]
    path = Path(inspect.getfile(module))
    is_package = hasattr(module, "__path__")
    files = sorted(path.parent.rglob("*.py")) if is_package else [path]
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files))
    digest.update(str(numba.config.BOUNDSCHECK).encode())  # type: ignore[attr-defined]
    for global_name, value in [] if is_package else vars(module).items():
        origin = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
        if origin != module_name and str(origin).partition(".")[0] == _PACKAGE_NAME:
            digest.update(_hash_module(origin).encode())
        elif _is_constant(value):
            digest.update(f"{global_name}={np.array(value, object).tolist()}".encode())
    return digest.hexdigest()[:12]


def _is_constant(value: Any) -> bool:
    """Return whether Numba would embed the global `value` in a kernel as a constant."""
    if type(value) is tuple:
        return all(map(_is_constant, value))
    return isinstance(value, int | float | np.generic | np.dtype | np.ndarray)


@functools.cache
def _print_compilation_notice() -> None:
    """Print once, if stderr is a terminal, that the call is slow because of compilation."""
    if sys.stderr is not None and sys.stderr.isatty():
        print("fastboot is compiling kernels for this call, and will cache them.", file=sys.stderr)


class _VerifiedCacheFile(IndexDataCacheFile):
    """Stores each kernel with its key and a checksum, since corrupt machine code would crash.

    The key is checked because Numba writes its index without a lock, so two processes can assign
    one data file to two signatures.
    """

    def save(self, key: Any, data: Any) -> None:
        payload = self._dump((key, data))
        super().save(key, (zlib.crc32(payload), payload))

    def load(self, key: Any) -> Any:
        if (entry := super().load(key)) is None:
            return None
        checksum, payload = entry
        if zlib.crc32(payload) != checksum:
            return None
        stored_key, data = pickle.loads(payload)
        return data if stored_key == key else None


class _KernelCache(FunctionCache):
    """A kernel cache that treats a read error as a cache miss, and ignores write errors."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        impl = self._impl
        source_stamp = impl.locator.get_source_stamp()
        self._cache_file = _VerifiedCacheFile(self.cache_path, impl.filename_base, source_stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # For speed: the base method also imports the compiler (0.3 s).
        try:
            compiled = self._load_overload(signature, context)
        except Exception:  # A file is truncated or corrupt, so the kernel is recompiled.
            with contextlib.suppress(OSError):
                self.flush()
            compiled = None
        if compiled is None:
            _print_compilation_notice()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # For example, the disk is full.
            super().save_overload(signature, compiled)


@contextlib.contextmanager
def _enable_jit() -> Iterator[None]:
    """Override NUMBA_DISABLE_JIT: run as Python, the kernels would silently overflow integers."""
    config: Any = numba.config
    with global_compiler_lock:
        was_disabled = config.DISABLE_JIT
        config.DISABLE_JIT = False
        try:
            yield
        finally:
            config.DISABLE_JIT = was_disabled


def _make_dispatcher[F: Callable[..., Any]](function: F, **options: Any) -> F:
    """Return a cached Numba dispatcher for `function`, with extra `numba.njit` `options`."""
    # Numba's cache watches only the kernel's own file. With the digest in its name, the kernel is
    # also recompiled when a callee or a constant changes in another file.
    function.__qualname__ += f"_{_hash_module(function.__module__)}"
    with _enable_jit():
        dispatcher = numba.njit(nogil=True, **_JIT_OPTIONS, **options)(function)
    dispatcher.compile = _enable_jit()(dispatcher.compile)
    with contextlib.suppress(RuntimeError):  # Raised if no cache directory is writable.
        dispatcher._cache = _KernelCache(function)
    return cast(F, dispatcher)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function on its first call, cache it on disk, and run it without the GIL."""
    return _make_dispatcher(function)


def reduction_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile as `kernel` does, but allow sums to be reordered so that they vectorize."""
    return _make_dispatcher(function, fastmath={"reassoc", "contract"})


def inline_kernel[F: Callable[..., Any]](function: F) -> F:
    """Mark a function that compiled code inlines. Called from Python, it runs as plain Python."""
    return cast(F, register_jitable(**_INLINE_OPTIONS)(function))


def overload_by_type(
    select_implementation: Callable[..., Callable[..., Any]],
) -> Callable[..., Any]:
    """Make an inline kernel whose implementation depends on the Numba types of its arguments.

    `select_implementation` takes those types and returns the implementation. Only that one is
    compiled and, unlike a function passed as an argument, it can be cached.
    """

    def call_from_python(*arguments: Any) -> Any:
        raise TypeError(f"{select_implementation.__name__} can be called only from compiled code.")

    call_from_python.__module__ = select_implementation.__module__
    overload(call_from_python, jit_options=_INLINE_OPTIONS, strict=False)(select_implementation)
    return call_from_python
