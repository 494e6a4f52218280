"""A CSR matrix on the numba backend. Scores and the full Hessian are SciPy's products."""

from typing import Any

import numpy as np

from ... import accurate
from ...backend import Backend, UpdateRule
from ...host import centred_sparse
from ...losses.loss import Loss
from ...losses.terms import loss_terms
from ...reference import NumpyBlock
from ..dense.block import FLOAT64
from ..dense.compensated import add_residual_sums
from ..dense.plan import Plan, target_fields
from ..runtime.pointers import read_only
from ..runtime.private import thread_count
from ..runtime.team import ALONE, together
from ..tile_loss import CURVATURES, SLOPES, loss_address
from . import kernels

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
        kernel = kernels.sum_derivatives
        return together(kernel, *arguments) if chunks > 1 else kernel(ALONE, *arguments), out

    def loss_grad(
        self, loss: Loss, w: np.ndarray, precise: bool = False
    ) -> tuple[float, np.ndarray]:
        return self._sum(loss, w, SLOPES)

    def hessian_diagonal(self, loss: Loss, w: np.ndarray, center: np.ndarray) -> np.ndarray:
        diagonal = self._sum(loss, w, CURVATURES, squared=True)[1]
        if len(centred := np.flatnonzero(center)):
            curvatures = loss_terms(loss, self.scores(w), self.y, self.weights)[2]
            squares = centred_sparse(self.X[:, centred], center[centred]).power(2)
            diagonal[centred] = squares.T @ curvatures
        return diagonal

    def residual_sums(self, w: np.ndarray) -> np.ndarray:
        return accurate.residual_sums(self, w, add_residual_sums)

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
        state[:, kernels.COEF] = w
        given = self._arrays, self._fields, loss_address(loss.formula, FLOAT64), loss.values
        slopes = np.empty(min(batch_size, len(order)))
        settings = rule.intercept, float(rule.l1), float(rule.l2)
        met = kernels.sweep(*given, state, steps, order, slopes, settings)
        iterates = state[:, kernels.ITERATES].copy() if average else None
        return state[:, kernels.COEF].copy(), met, iterates
