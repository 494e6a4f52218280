"""Choose a backend. Each is imported only when it is first wanted."""

import os
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from .backend import Backend, BackendUnavailableError, Block
from .compiling import compiles
from .deferred import DeferredBackend, repays_compiling
from .outside import OutsideBackend
from .storage.gpu_arrays import is_gpu_array

# Each module has `load()`, which returns its backend or raises BackendUnavailableError.
_MODULES = {"numpy": ".reference", "numba": ".cpu", "cupy": ".cuda"}

ENTRY_POINT_GROUP = "wdbc_gd.backends"
_registered: dict[str, Callable[[], Any]] = {}


def register_backend(name: str, factory: Callable[[], Any]) -> None:
    """Make `backend=name` run on what `factory()` returns. docs/backends.md says what that is.

    The factory is called when the backend is first wanted. `auto` never picks it.
    """
    if not isinstance(name, str) or not name:
        raise ValueError(f"a backend's name must be some text, not {name!r}")
    if name in ("auto", *_MODULES):
        raise ValueError(f"the backend name {name!r} is built in: choose another")
    if not callable(factory):
        raise TypeError(f"the factory of backend {name} must be a function or a class")
    _registered[name] = factory
    _load_outside.cache_clear()


@cache
def _installed() -> dict[str, Any]:
    from importlib.metadata import entry_points  # slow, and seldom needed

    return {entry.name: entry for entry in entry_points(group=ENTRY_POINT_GROUP)}


def _names() -> list[str]:
    outside = sorted({*_registered, *_installed()} - {"auto", *_MODULES})
    return [*_MODULES, *outside]


def requested_name(name: str | None) -> str:
    """The argument if it names a backend, else WDBC_BACKEND, else "auto"."""
    source = "backend"
    if name is None or name == "auto":
        name, source = os.environ.get("WDBC_BACKEND") or "auto", "WDBC_BACKEND"
    if name not in ("auto", *_MODULES) and name not in _names():
        raise ValueError(f"unknown {source} {name!r}: choose from auto, {', '.join(_names())}")
    return name


@cache
def _load(name: str) -> Backend:
    try:
        return import_module(_MODULES[name], __package__).load()
    except ImportError as error:
        raise BackendUnavailableError(f"backend {name} cannot be imported: {error}") from error


@cache
def _load_outside(name: str) -> Backend:
    try:
        factory = _registered.get(name) or _installed()[name].load()
        return OutsideBackend(name, factory(), get_backend)
    except Exception as error:  # one broken plugin must not stop the others from being listed
        reason = f"{type(error).__name__}: {error}"
        raise BackendUnavailableError(f"backend {name} cannot start ({reason})") from error


def _named(name: str) -> Backend:
    return _load(name) if name in _MODULES else _load_outside(name)


def _fastest_on_host() -> Backend:
    try:
        return _load("numba")
    except BackendUnavailableError:
        return _load("numpy")


def get_backend(name: str | None = None) -> Backend:
    """The backend of this name; never another. With no data to judge by, `auto` is numba."""
    name = requested_name(name)
    return _fastest_on_host() if name == "auto" else _named(name)


def backend_for(name: str | None, rows: int, size: int, is_hard: bool = False) -> Any:
    """The backend of this name, or for `auto` the host's best for one job of `size` bytes."""
    if (name := requested_name(name)) != "auto":
        return _named(name)
    compiles_now = repays_compiling(rows, size, is_hard)
    return _fastest_on_host() if compiles_now else DeferredBackend(_fastest_on_host)


def will_compile(block: Block) -> bool:
    """Whether the first pass over the block is sure to wait for the compiler."""
    return block.backend.name == "numba" and not compiles.have_any()


def backend_problems() -> dict[str, str | None]:
    """For every backend, why it cannot run here, or None if it can."""
    problems: dict[str, str | None] = {}
    for name in _names():
        try:
            _named(name)
            problems[name] = None
        except BackendUnavailableError as error:
            problems[name] = str(error)
    return problems


def available_backends() -> list[str]:
    """The names of the backends that work on this machine."""
    return [name for name, problem in backend_problems().items() if problem is None]


def host_name(name: str) -> str:
    """This backend's name if it computes on the host, and else that of the best one that does."""
    return _fastest_on_host().name if name == "cupy" else name


def array_module(x: Any) -> Any:
    """CuPy for the scores of rows on a GPU, and NumPy for anything else."""
    return gpu_backend().array_module if is_gpu_array(x) else np


def gpu_backend() -> Any:
    """The backend for arrays that are on a GPU already."""
    return _load("cupy")
