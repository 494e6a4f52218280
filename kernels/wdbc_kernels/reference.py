"""The NumPy backend: two matrix products a pass, as anyone would write it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .backend import targets_or_zeros
from .host import HostBlock, sparse_hessian
from .losses.loss import Loss
from .losses.terms import loss_terms
from .storage.grouped import centred_sparse, simplified

_FLOAT32_ROWS = 1 << 15  # most rows summed in float32 before the sum moves to float64
_COPIED_ENTRIES = 1 << 20  # most entries of X in a temporary copy

_ieee = np.errstate(all="ignore")  # inf and NaN are results here, which callers look for


class NumpyBlock(HostBlock):
    def _parts(self, most_rows: int) -> Iterator[tuple[Any, np.ndarray, np.ndarray | None]]:
        if self.sparse or most_rows >= self.shape[0]:
            yield self.X, self.y, self.weights
            return
        for start in range(0, self.shape[0], most_rows):
            rows = slice(start, start + most_rows)
            yield self.X[rows], self.y[rows], None if self.weights is None else self.weights[rows]

    def _terms(
        self, loss: Loss, w: np.ndarray, most_rows: int
    ) -> Iterator[tuple[Any, list[np.ndarray]]]:
        for X, y, weights in self._parts(most_rows):
            yield X, loss_terms(loss, X @ w[:-1] + w[-1], y, weights)

    @property
    def _copied_rows(self) -> int:
        return max(1, _COPIED_ENTRIES // self.shape[1])

    def _arithmetic(self, w: np.ndarray, precise: bool) -> tuple[np.ndarray, int]:
        """w in the type to compute in, and the rows to take at a time."""
        if self.X.dtype == np.float64:
            return w, self.shape[0]
        if precise or self.sparse or self.X.dtype != np.float32:
            return w, self._copied_rows
        return w.astype(np.float32), _FLOAT32_ROWS

    @_ieee
    def scores(self, w: np.ndarray, precise: bool = False) -> np.ndarray:
        w, most_rows = self._arithmetic(w, precise)
        return np.concatenate([X @ w[:-1] + w[-1] for X, _, _ in self._parts(most_rows)])

    @_ieee
    def loss_grad(
        self, loss: Loss, w: np.ndarray, precise: bool = False
    ) -> tuple[float, np.ndarray]:
        value, gradient = 0.0, np.zeros(len(w))
        for X, (values, slopes, _) in self._terms(loss, *self._arithmetic(w, precise)):
            value += float(values.sum())
            gradient[:-1] += slopes @ X
            gradient[-1] += slopes.sum()
        return value, gradient

    @_ieee
    def hessian(self, loss: Loss, w: np.ndarray, center: np.ndarray) -> np.ndarray:
        total = np.zeros((len(w), len(w)))
        for X, (_, _, curvatures) in self._terms(loss, w, self._copied_rows):
            if self.sparse:
                return sparse_hessian(X, curvatures, center)
            centred = np.column_stack([X - center, np.ones(len(X))])
            total += centred.T @ (curvatures[:, None] * centred)
        return total

    @_ieee
    def hessian_diagonal(self, loss: Loss, w: np.ndarray, center: np.ndarray) -> np.ndarray:
        total = np.zeros(len(w))
        for X, (_, _, curvatures) in self._terms(loss, w, self._copied_rows):
            total[-1] += curvatures.sum()
            if self.sparse:
                total[:-1] += centred_sparse(X, center).power(2).T @ curvatures
            else:
                total[:-1] += curvatures @ (X - center) ** 2
        return total


class NumpyBackend:
    name, on_device, has_threads, array_module = "numpy", False, False, np

    def describe(self) -> str:
        return f"NumPy {np.__version__}, the plain reference"

    def place(
        self, X: Any, y: np.ndarray | None = None, weights: np.ndarray | None = None
    ) -> NumpyBlock:
        if isinstance(X := simplified(X), np.ndarray):
            X = np.require(X, requirements="A")  # BLAS takes only aligned arrays
        return NumpyBlock(self, X, targets_or_zeros(X, y), weights)


def load() -> NumpyBackend:
    return NumpyBackend()
