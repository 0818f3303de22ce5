"""Compilation and disk caching of kernels."""

import hashlib
import pickle
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching
from numba.core.runtime import rtsys

# numba checks only a kernel's source file for changes, but kernels call kernels in other files.
_SOURCE_BYTES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_FINGERPRINT = hashlib.sha256(_SOURCE_BYTES).hexdigest(), numba.config.BOUNDSCHECK  # type: ignore[attr-defined]


class _CacheFiles(caching.IndexDataCacheFile):
    """One file per key, containing the key, the machine code and a checksum.

    numba's index file has no lock, so two processes could store code under each other's key. Code
    for another CPU or signature, like corrupt code, would crash or return wrong counts.
    """

    def _get_path(self, key: Any) -> Path:
        return Path(self._data_path(self._data_name(zlib.crc32(repr(key).encode()))))

    def save(self, key: Any, data: Any) -> None:
        payload = self._dump(((self._version, _FINGERPRINT, key), data))
        with self._open_for_write(self._get_path(key)) as file:
            file.write(payload + zlib.crc32(payload).to_bytes(4))

    def load(self, key: Any) -> Any:
        content = self._get_path(key).read_bytes()
        if zlib.crc32(content[:-4]).to_bytes(4) != content[-4:]:
            return None
        identity, data = pickle.loads(content)
        return data if identity == (self._version, _FINGERPRINT, key) else None


class _Cache(caching.FunctionCache):
    """A cache that any kernel change invalidates. Its failures only cause recompilation."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _CacheFiles(self.cache_path, self._impl.filename_base, _FINGERPRINT)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # The base method first imports all of the compiler's dependencies, including SciPy,
            # which takes a third of a second. Cached code needs only the memory allocator.
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        except Exception:
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, compiled)


@contextmanager
def _enable_jit() -> Iterator[None]:
    """Kernels cannot run as Python, so NUMBA_DISABLE_JIT applies only to other code."""
    config: Any = numba.config
    disabled, config.DISABLE_JIT = config.DISABLE_JIT, 0
    try:
        yield
    finally:
        config.DISABLE_JIT = disabled


@cache
def _print_notice_once() -> None:
    print("pantk: compiling for this machine, once for each kind of job...", file=sys.stderr)


@contextmanager
def _wrap_compilation() -> Iterator[None]:
    _print_notice_once()
    with _enable_jit():
        yield


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, release the GIL, and cache on disk where that is possible."""
    with _enable_jit():
        compiled: Any = numba.njit(nogil=True, error_model="numpy")(function)
    compiled._compiler.compile = _wrap_compilation()(compiled._compiler.compile)
    with suppress(RuntimeError):  # no writable directory: compile in each process
        compiled._cache = _Cache(function)
    return compiled


def inlined(function: Callable[..., Any]) -> Any:
    """Mark `function` to be inlined into the kernels that call it."""
    with _enable_jit():
        return numba.njit(inline="always", error_model="numpy")(function)
