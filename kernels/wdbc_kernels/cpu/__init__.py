"""The numba backend: fused, vectorised and threaded kernels for the CPU."""

from typing import Any

import numba
import numpy as np

from ..backend import BackendUnavailableError, Block, targets_or_zeros
from ..storage.grouped import GroupedMatrix, simplified
from ..storage.narrow import is_narrow
from .dense.block import DenseBlock
from .dense.narrow import NarrowBlock
from .groups.block import GroupedBlock
from .runtime.private import thread_count
from .sparse.block import SparseBlock


class NumbaBackend:
    name, on_device, has_threads, array_module = "numba", False, True, np

    @property
    def threads(self) -> int:
        return thread_count()

    @property
    def coordinates(self) -> Any:
        from .coordinates import NumbaCoordinates  # which most fits do not need

        return NumbaCoordinates()

    def describe(self) -> str:
        return f"numba {numba.__version__}, threads: {thread_count()}"

    def place(
        self, X: Any, y: np.ndarray | None = None, weights: np.ndarray | None = None
    ) -> Block:
        X, y = simplified(X), targets_or_zeros(X, y)
        if isinstance(X, GroupedMatrix):
            return GroupedBlock(self, X, y, weights)
        if is_narrow(X):
            return NarrowBlock(self, X, y, weights)
        return (DenseBlock if isinstance(X, np.ndarray) else SparseBlock)(self, X, y, weights)


def load() -> NumbaBackend:
    if numba.config.DISABLE_JIT:
        raise BackendUnavailableError("backend numba needs its compiler: unset NUMBA_DISABLE_JIT")
    return NumbaBackend()
