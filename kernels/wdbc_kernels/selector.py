"""Choose a backend. Each is imported only when it is first wanted."""

import os
import warnings
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from .backend import Backend, BackendUnavailableError, Block
from .storage.gpu_arrays import download_matrix, is_gpu_array
from .storage.gpu_arrays import to_host as to_host

# The size of host data from which `auto` expects a GPU to repay starting CUDA and the upload.
# An estimate, never measured: scripts/gpu_check.py measures it on a machine with a GPU.
GPU_THRESHOLD_BYTES = 1 << 28

# Each module has `load()`, which returns its backend or raises BackendUnavailableError.
_MODULES = {"numpy": ".reference", "numba": ".cpu", "cupy": ".cuda"}


def requested_name(name: str | None) -> str:
    """The argument if it names a backend, else WDBC_BACKEND, else "auto"."""
    source = "backend"
    if name is None or name == "auto":
        name, source = os.environ.get("WDBC_BACKEND") or "auto", "WDBC_BACKEND"
    if name not in ("auto", *_MODULES):
        raise ValueError(f"unknown {source} {name!r}: choose from auto, {', '.join(_MODULES)}")
    return name


@cache
def _load(name: str) -> Backend:
    try:
        return import_module(_MODULES[name], __package__).load()
    except ImportError as error:
        raise BackendUnavailableError(f"backend {name} cannot be imported: {error}") from error


def get_backend(name: str | None = None) -> Backend:
    """The backend of this name; never another. With no data to judge by, `auto` is numba."""
    name = requested_name(name)
    return _load("numba" if name == "auto" else name)


def backend_problems() -> dict[str, str | None]:
    """For every backend, why it cannot run here, or None if it can."""
    problems: dict[str, str | None] = {}
    for name in _MODULES:
        try:
            _load(name)
            problems[name] = None
        except BackendUnavailableError as error:
            problems[name] = str(error)
    return problems


def available_backends() -> list[str]:
    """The names of the backends that work on this machine."""
    return [name for name, problem in backend_problems().items() if problem is None]


def place(X: Any, y: np.ndarray, weights: np.ndarray | None, backend: str | None = None) -> Block:
    """Hand checked rows (see `Backend.place`) to the named backend, or to the best one for them.

    A matrix on a GPU is taken whatever the name: a CPU backend gets a copy in host memory.
    """
    name, on_gpu = requested_name(backend), is_gpu_array(X)
    if name == "auto":
        if on_gpu or _host_bytes(X) >= GPU_THRESHOLD_BYTES:
            block = _try_gpu(X, y, weights, on_gpu)
            if block is not None:
                return block
        name = "numba"
    if on_gpu and name != "cupy":
        X = download_matrix(X, y, weights)
    return _load(name).place(X, y, weights)


def host_name(name: str) -> str:
    """This backend's name if it computes on the host, and else that of the best one that does."""
    return "numba" if name in ("auto", "cupy") else name


def array_module(x: Any) -> Any:
    """CuPy for the scores of rows on a GPU, and NumPy for anything else."""
    return gpu_backend().array_module if is_gpu_array(x) else np


def _host_bytes(X: Any) -> int:
    return X.nbytes if isinstance(X, np.ndarray) else X.nnz * (X.dtype.itemsize + 4)


def gpu_backend() -> Any:
    """The backend for arrays that are on a GPU already."""
    return _load("cupy")


@cache
def _gpu_doubt() -> tuple[str, bool] | None:
    """Why `auto` does not trust a GPU, and whether there is one at all. Found out once."""
    try:
        backend = gpu_backend()
    except BackendUnavailableError as error:
        return str(error), False
    try:
        backend.self_check()
    except MemoryError:
        raise  # which may pass, so it is not remembered
    except Exception as error:  # a broken installation fails in many ways, and the CPU still works
        return f"the GPU failed its self-check ({type(error).__name__}: {error})", True
    return None


def _try_gpu(X: Any, y: np.ndarray, weights: np.ndarray | None, on_gpu: bool) -> Block | None:
    try:
        doubt = _gpu_doubt()
        if doubt is None:
            return gpu_backend().place(X, y, weights)
        reason, has_gpu = doubt
    except (MemoryError, RuntimeError) as error:  # CUDA's errors, as in a forked child
        reason, has_gpu = str(error), True
    if has_gpu or on_gpu:
        warnings.warn(f"using the CPU: {reason}", RuntimeWarning, stacklevel=3)
    return None
