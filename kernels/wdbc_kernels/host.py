"""What the blocks of all backends that compute in host memory have in common."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from .backend import Backend, Block, Data, UpdateRule
from .loss import Loss


class HostBlock(ABC):
    """Holds the caller's arrays as they are."""

    def __init__(self, backend: Backend, X: Any, y: np.ndarray, weights: np.ndarray | None) -> None:
        self.backend, self.X, self.y, self.weights = backend, X, y, weights
        self.shape: tuple[int, int] = X.shape
        self.sparse = not isinstance(X, np.ndarray)

    def take(self, rows: np.ndarray) -> Block:
        weights = None if self.weights is None else self.weights[rows]
        return self.backend.place(self.X[rows], self.y[rows], weights)

    def to_host(self) -> Data:
        return Data(self.X, self.y, self.weights)

    @abstractmethod
    def loss_grad(
        self, loss: Loss, w: np.ndarray, precise: bool = False
    ) -> tuple[float, np.ndarray]: ...

    @np.errstate(all="ignore")
    def descend(
        self, loss: Loss, w: np.ndarray, steps: np.ndarray, rule: UpdateRule, precise: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        w, values = w.copy(), np.empty(len(steps))
        for index, step in enumerate(steps):
            values[index], gradient = self.loss_grad(loss, w, precise)
            w = rule.apply(w, gradient, step)
        return w, values

    def _checked(self, w: np.ndarray) -> np.ndarray:
        """Compiled code reads w through a bare pointer."""
        if len(w) != self.shape[1] + 1:
            raise ValueError(f"w has {len(w)} entries, not {self.shape[1]} and an intercept")
        return np.ascontiguousarray(w, np.float64)

    def __reduce__(self) -> tuple[Any, ...]:
        # Subclasses keep addresses, which mean nothing in another process.
        return self.backend.place, tuple(self.to_host())


def sparse_hessian(X: Any, curvatures: np.ndarray, center: np.ndarray) -> np.ndarray:
    """`Block.hessian` of a CSR matrix. Centring comes after the product, to keep X sparse."""
    weighted = X.multiply(curvatures[:, None]).tocsr()
    total, sums = curvatures.sum(), X.T @ curvatures
    centred = sums - total * center
    square = (X.T @ weighted).toarray() - np.outer(sums, center) - np.outer(center, centred)
    return np.block([[square, centred[:, None]], [centred, total]])
