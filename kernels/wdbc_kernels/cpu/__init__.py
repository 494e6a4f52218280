"""The numba backend: fused, vectorised and threaded kernels for the CPU."""

from typing import Any

import numba
import numpy as np

from ..backend import BackendUnavailableError, Block
from .dense import DenseBlock
from .sparse import SparseBlock
from .team import thread_count


class NumbaBackend:
    name = "numba"

    def describe(self) -> str:
        return f"numba {numba.__version__}, threads: {thread_count()}"

    def place(self, X: Any, y: np.ndarray, weights: np.ndarray | None = None) -> Block:
        return (DenseBlock if isinstance(X, np.ndarray) else SparseBlock)(self, X, y, weights)


def load() -> NumbaBackend:
    if numba.config.DISABLE_JIT:
        raise BackendUnavailableError("backend numba needs its compiler: unset NUMBA_DISABLE_JIT")
    return NumbaBackend()
