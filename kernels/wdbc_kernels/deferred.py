"""`auto` on the host: compiled kernels if they are cached or repay compiling, and else NumPy.

A job tries the kernels with compiling forbidden. From the first that is missing it runs on NumPy,
and its work is added up. Once the process has spent a good part of a compile's time that way, it
compiles. Work is counted and never timed, so that equal runs on equal caches give equal bits.
"""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .backend import Backend, Block
from .compiling import NotCompiledError, allowed, compiles
from .coordinates import coordinates_of
from .host import HostBlock
from .reference import NumpyBackend

# Rough seconds on NumPy. They need only be right to within a few times.
BUDGET = 4.0
_CALL, _ROW, _BYTE = 4e-5, 4e-8, 2.5e-10
_PASSES_OF_A_FIT, _PASSES_OF_A_HARD_FIT = 50, 3000
_WITHOUT_A_PASS = {"attach", "take", "take_run", "take_columns", "to_host", "host_targets"}

_NUMPY = NumpyBackend()
spent = 0.0  # by this process


def repays_compiling(rows: int, size: int, is_hard: bool = False) -> bool:
    """Whether a job on so many rows, of `size` bytes, should not even start on NumPy."""
    passes = _PASSES_OF_A_HARD_FIT if is_hard else _PASSES_OF_A_FIT
    return spent >= BUDGET or passes * _pass_seconds(rows, size) >= BUDGET


def host_bytes(X: Any) -> int:
    return X.nbytes if hasattr(X, "nbytes") else X.nnz * (X.dtype.itemsize + 4)


def _pass_seconds(rows: int, size: int) -> float:
    return _CALL + _ROW * rows + _BYTE * size


def _seconds(block: Block, operation: str, arguments: tuple[Any, ...]) -> float:
    if operation in _WITHOUT_A_PASS:
        return 0.0
    one = _pass_seconds(block.shape[0], host_bytes(block.X))
    if operation == "sweep":
        return one + len(arguments[2]) * _CALL * (5 if block.sparse else 1)
    if operation == "descend":
        return one * len(arguments[2])
    if operation in ("hessian", "sandwich", "r_factor", "residual_sums"):
        return one * (4 if block.sparse else 4 + block.shape[1] / 32)
    models = [len(each) for each in arguments if getattr(each, "ndim", 0) == 2]
    return one * max(models, default=1)


class DeferredBackend:
    """One job's choice. It reads as the backend that the job is on at the moment."""

    def __init__(self, load_compiled: Callable[[], Backend]) -> None:
        self._load_compiled = load_compiled
        # With nothing cached, even importing the compiler would take longer than a small fit.
        self.current = load_compiled() if compiles.have_any() else _NUMPY

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "current"), name)

    @property
    def coordinates(self) -> Any:
        kernels = coordinates_of(self.current)
        return kernels and _DeferredKernels(self, kernels)

    def place(self, X: Any, y: np.ndarray | None = None, weights: np.ndarray | None = None) -> Any:
        token = allowed.set(spent >= BUDGET)
        try:
            return DeferredBlock(self, self.current.place(X, y, weights))
        except NotCompiledError:
            self.current = _NUMPY
            return DeferredBlock(self, _NUMPY.place(X, y, weights))
        finally:
            allowed.reset(token)

    def charge(self, seconds: float) -> None:
        """Count work that NumPy is about to do, unless it is time to compile."""
        global spent
        spent += seconds
        self.current = self._load_compiled() if spent >= BUDGET else _NUMPY


class _DeferredKernels:
    """Kernels that NumPy has no match for. On NotCompiledError, the caller finds another method."""

    def __init__(self, backend: DeferredBackend, kernels: Any) -> None:
        self._backend, self._kernels = backend, kernels

    def __getattr__(self, name: str) -> Any:
        return partial(self._run, getattr(self._kernels, name))

    def _run(self, kernel: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        token = allowed.set(spent >= BUDGET)
        try:
            return kernel(*arguments, **options)
        except NotCompiledError:
            self._backend.charge(_CALL)
            raise
        finally:
            allowed.reset(token)


class DeferredBlock:
    """Passes every operation on to a block of the backend that its job is on."""

    def __init__(self, backend: DeferredBackend, block: Block) -> None:
        self.backend, self._block = backend, block
        self.shape, self.sparse = block.shape, block.sparse

    def _placed(self) -> Block:
        block, current = self._block, self.backend.current
        if block.backend is not current:
            block = self._block = current.place(block.X, *block.host_targets())
        return block

    def _run(self, operation: str, *arguments: Any, **options: Any) -> Any:
        if self.backend.current is not _NUMPY:
            token = allowed.set(spent >= BUDGET)
            try:
                result = getattr(self._placed(), operation)(*arguments, **options)
                return self._wrapped(result) if isinstance(result, HostBlock) else result
            except NotCompiledError:
                pass
            finally:
                allowed.reset(token)
        self.backend.charge(_seconds(self._block, operation, arguments))
        # An operation that only the compiled backend has must be waited for.
        block = self._placed() if hasattr(self._placed(), operation) else self._compiled()
        result = getattr(block, operation)(*arguments, **options)
        return self._wrapped(result) if isinstance(result, HostBlock) else result

    def _compiled(self) -> Block:
        self.backend.charge(BUDGET)
        return self._placed()

    def _wrapped(self, block: Any) -> "DeferredBlock":
        return DeferredBlock(self.backend, block)

    def loss_grad(self, *arguments: Any, **options: Any) -> Any:
        return self._run("loss_grad", *arguments, **options)  # spares `__getattr__`'s microsecond

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._placed(), name)
        return partial(self._run, name) if inspect.ismethod(found) else found

    def __reduce__(self) -> Any:
        return self._block.__reduce__()
