"""Compile with numba, and keep the machine code on disk for later processes.

numba's own cache misses edits to a kernel's helpers, raises on a damaged file or a read-only home,
and shares an index between processes. Here each entry is one checksummed file, named by everything
that it depends on.
"""

import hashlib
import logging
import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba

from . import private

log = logging.getLogger("wdbc_kernels.compile")

_OPTIONS = {"error_model": "numpy", "boundscheck": False}
_CHECKSUM_BYTES = hashlib.sha256().digest_size


@cache
def _cache_folder() -> Path:
    sources = hashlib.sha256(f"{sys.version} {numba.__version__}".encode())
    package = Path(__file__).parents[2]
    for path in [*sorted(package.glob("cpu/**/*.py")), package / "losses" / "render.py"]:
        sources.update(path.read_bytes())
    root = Path(numba.config.CACHE_DIR or private.user_cache_dir())
    return root / "wdbc-gd" / sources.hexdigest()[:16]


class _DiskCache(private.NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"

    def _path(self, signature: Any) -> Path:
        key = f"{signature} {private.target()}"
        return _cache_folder() / f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:16]}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError):
            stored = self._path(signature).read_bytes()
            checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if hashlib.sha256(payload).digest() == checksum:
                return private.thawed(context, pickle.loads(payload))
        log.info("compiling %s", self._name)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        payload, path = private.frozen(compiled), self._path(signature)
        with suppress(OSError):  # with nowhere to write, each process compiles for itself
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
                file.write(hashlib.sha256(payload).digest() + payload)
            os.replace(file.name, path)


def kernel(function: Callable[..., Any]) -> Any:
    """An entry point: called from Python, cached on disk, and run without the GIL."""
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    return private.with_cache(dispatcher, _DiskCache(function))


def _for_compiled_callers(function: Callable[..., Any], **options: bool) -> Any:
    wrapperless = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    dispatcher = numba.njit(**wrapperless, **_OPTIONS, **options)(function)
    return private.ignoring_constants(dispatcher)


def helper(function: Callable[..., Any]) -> Any:
    """A function that only compiled code calls."""
    return _for_compiled_callers(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A helper that is too small or too hot to be worth a call."""
    return _for_compiled_callers(function, forceinline=True)


def callback(function: Callable[..., Any], signature: Any) -> Any:
    """A cached C function, which kernels call through its `.address`."""
    compiled = private.c_function(function, signature, dict(_OPTIONS))
    private.with_cache(compiled, _DiskCache(function)).compile()
    return compiled
