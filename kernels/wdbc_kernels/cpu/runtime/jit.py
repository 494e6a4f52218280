"""Compile with numba, and keep the machine code on disk for later processes.

numba's own cache misses edits to a kernel's helpers, raises on a damaged file or a read-only home,
and shares an index between processes. Here each entry is one checksummed file, named by everything
that it depends on.
"""

import hashlib
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import numba

from ...compiling import cache_folder, compiles
from . import private

_OPTIONS = {"error_model": "numpy", "boundscheck": False}
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class _DiskCache(private.NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"

    def _path(self, signature: Any) -> Path:
        key = f"{numba.__version__} {signature} {private.target()}"
        return cache_folder() / f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:16]}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError):
            stored = self._path(signature).read_bytes()
            checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if hashlib.sha256(payload).digest() == checksum:
                return private.thawed(context, pickle.loads(payload))
        compiles.begin(self._name)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        compiles.end()
        payload, path = private.frozen(compiled), self._path(signature)
        # Not a file of `tempfile`'s, which only its owner could read.
        draft = path.with_name(f".{uuid4().hex}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            os.replace(draft, path)
        except OSError:  # with nowhere to write, each process compiles for itself
            with suppress(OSError):
                draft.unlink()


def kernel(function: Callable[..., Any]) -> Any:
    """An entry point: called from Python, cached on disk, and run without the GIL."""
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    return private.with_cache(dispatcher, _DiskCache(function))


def _for_compiled_callers(function: Callable[..., Any], **options: Any) -> Any:
    if numba.config.DISABLE_JIT:  # the backend then refuses to load, but it must import
        return function
    wrapperless = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    dispatcher = numba.njit(**wrapperless, **_OPTIONS, **options)(function)
    return private.ignoring_constants(dispatcher)


def helper(function: Callable[..., Any]) -> Any:
    """A function that only compiled code calls."""
    return _for_compiled_callers(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A helper that is too small or too hot to be worth a call."""
    return _for_compiled_callers(function, forceinline=True)


def reordered(function: Callable[..., Any]) -> Any:
    """A helper whose sums the compiler may take in any order, so as to use vectors."""
    return _for_compiled_callers(function, fastmath={"reassoc", "contract"})


def callback(function: Callable[..., Any], signature: Any) -> Any:
    """A cached C function, which kernels call through its `.address`."""
    compiled = private.c_function(function, signature, dict(_OPTIONS))
    private.with_cache(compiled, _DiskCache(function)).compile()
    return compiled
