"""Choose a backend. Each is imported only when it is first wanted."""

import os
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from .backend import Backend, BackendUnavailableError, Block

# Each module has `load()`, which returns its backend or raises BackendUnavailableError.
_MODULES = {"numpy": ".reference", "numba": ".cpu"}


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
    """Hand checked rows (see `Backend.place`) to the named backend, or to the best one for them."""
    return get_backend(backend).place(X, y, weights)
