"""What the blocks of all backends that compute in host memory have in common."""

from typing import Any

import numpy as np

from .backend import Backend, Block, Data
from .defaults import BlockDefaults
from .storage.grouped import GroupedMatrix, centred_sparse, expanded
from .storage.narrow import widened


class HostBlock(BlockDefaults):
    """Holds the caller's arrays as they are."""

    def __init__(self, backend: Backend, X: Any, y: np.ndarray, weights: np.ndarray | None) -> None:
        self.backend, self.X, self.y, self.weights = backend, X, y, weights
        self.shape: tuple[int, int] = X.shape
        self.sparse = not isinstance(X, np.ndarray)

    def take(self, rows: np.ndarray) -> Block:
        weights = None if self.weights is None else self.weights[rows]
        return self.backend.place(self.X[rows], self.y[rows], weights)

    def take_run(self, start: int, stop: int) -> Block:
        if self.sparse or not self.X.flags.c_contiguous:
            return self.take(np.arange(start, stop))
        weights = None if self.weights is None else self.weights[start:stop]
        return self.backend.place(self.X[start:stop], self.y[start:stop], weights)

    def take_columns(self, columns: np.ndarray) -> Block:
        taken: Any
        if isinstance(self.X, GroupedMatrix):
            taken = self.X.take_columns(columns)
        else:
            taken = self.X[:, columns] if self.sparse else np.take(self.X, columns, axis=1)
        return self.backend.place(taken, self.y, self.weights)

    def to_host(self) -> Data:
        return Data(widened(expanded(self.X)), self.y, self.weights)

    def host_targets(self) -> tuple[np.ndarray, np.ndarray | None]:
        return self.y, self.weights

    def _checked(self, w: np.ndarray) -> np.ndarray:
        """Compiled code reads w through a bare pointer."""
        if len(w) != self.shape[1] + 1:
            raise ValueError(f"w has {len(w)} entries, not {self.shape[1]} and an intercept")
        return np.ascontiguousarray(w, np.float64)

    def __reduce__(self) -> tuple[Any, ...]:
        # Subclasses keep addresses, which mean nothing in another process.
        return self.backend.place, (self.X, self.y, self.weights)


def sparse_hessian(X: Any, curvatures: np.ndarray, center: np.ndarray) -> np.ndarray:
    """`Block.hessian` of a CSR matrix, or of groups of columns."""
    X = centred_sparse(X, center)
    sums, square = X.T @ curvatures, (X.T @ X.multiply(curvatures[:, None]).tocsr()).toarray()
    return np.block([[square, sums[:, None]], [sums, curvatures.sum()]])
