"""A CSR matrix on the numba backend. Scores and the full Hessian are SciPy's products."""

from typing import Any

import numpy as np

from ..backend import Backend, UpdateRule
from ..loss import Loss
from ..reference import NumpyBlock
from . import sparse_kernels
from .dense import FLOAT64
from .plan import Plan, target_fields
from .pointers import read_only
from .team import ALONE, thread_count, together
from .tile_loss import CURVATURES, SLOPES, loss_address

_LEAST_CHUNK_ENTRIES = 20_000


class SparseBlock(NumpyBlock):
    def __init__(self, backend: Backend, X: Any, y: np.ndarray, weights: np.ndarray | None) -> None:
        super().__init__(backend, X, y, weights)
        self._arrays = read_only(X.data), read_only(X.indices), read_only(X.indptr)
        unused = dict.fromkeys(["fortran", "by_columns", "chunks", "tile_rows", "width"], 0)
        target = dict(zip(Plan._fields[-4:], target_fields(y, weights), strict=True))
        plan = Plan(rows=self.shape[0], columns=self.shape[1], **unused, **target)
        self._fields = np.array(plan, dtype=np.int64)

    def _sum(
        self, loss: Loss, w: np.ndarray, wanted: int, squared: bool = False
    ) -> tuple[float, np.ndarray]:
        (n, d), starts = self.shape, self.X.indptr
        # A chunk has its own copy of all d sums, so there is at most one for each thread.
        chunks = max(1, min(thread_count(), int(starts[-1]) // max(2 * d, _LEAST_CHUNK_ENTRIES)))
        shares = np.arange(chunks) * int(starts[-1]) // chunks
        cuts = np.append(np.searchsorted(starts, shares.astype(starts.dtype)), n)
        function, out = loss_address(loss.formula, FLOAT64), np.empty(d + 1)
        given = self._arrays, self._fields, function, loss.values, self._checked(w)
        arguments = *given, wanted, squared, cuts, np.empty((chunks, d + 1, 2)), out
        kernel = sparse_kernels.sum_derivatives
        return together(kernel, *arguments) if chunks > 1 else kernel(ALONE, *arguments), out

    def loss_grad(
        self, loss: Loss, w: np.ndarray, precise: bool = False
    ) -> tuple[float, np.ndarray]:
        return self._sum(loss, w, SLOPES)

    def hessian_diagonal(self, loss: Loss, w: np.ndarray, center: np.ndarray) -> np.ndarray:
        diagonal = self._sum(loss, w, CURVATURES, squared=True)[1]
        if center.any():
            sums = self._sum(loss, w, CURVATURES)[1]
            diagonal[:-1] += center * (center * sums[-1] - 2 * sums[:-1])
        return diagonal

    def sweep(
        self,
        loss: Loss,
        w: np.ndarray,
        steps: np.ndarray,
        rule: UpdateRule,
        order: np.ndarray,
        batch_size: int,
        average: bool = False,
    ) -> tuple[np.ndarray, float, np.ndarray | None]:
        state = np.zeros((self.shape[1] + 1, 4))
        state[:, sparse_kernels.COEF] = w
        given = self._arrays, self._fields, loss_address(loss.formula, FLOAT64), loss.values
        slopes = np.empty(min(batch_size, len(order)))
        settings = rule.intercept, float(rule.l1), float(rule.l2)
        met = sparse_kernels.sweep(*given, state, steps, order, slopes, settings)
        iterates = state[:, sparse_kernels.ITERATES].copy() if average else None
        return state[:, sparse_kernels.COEF].copy(), met, iterates
