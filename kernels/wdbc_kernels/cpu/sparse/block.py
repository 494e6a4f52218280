"""A CSR matrix on the numba backend. One that holds a table is regrouped once that pays."""

from typing import Any

import numpy as np

from ...backend import Backend, Block, UpdateRule
from ...losses.loss import Loss
from ...matrix import Capabilities
from ..dense.block import FLOAT64
from ..dense.plan import Plan, target_fields
from ..groups.block import GroupedBlock
from ..groups.packed import LEAST_CHUNK_ENTRIES, Packed
from ..groups.regroup import regrouped
from ..runtime.private import thread_count
from ..runtime.team import ALONE, together
from ..tile_loss import loss_address
from . import kernels
from .columns import take_columns

# Regrouping reads X twice, and halves the bytes of a pass. A block that gets more passes than this
# is being fitted, where one that gets fewer may be a piece of a stream, soon to be dropped.
_PASSES_AS_CSR = 2


class _Form:
    """How a matrix is read, by all the blocks that share it."""

    def __init__(self, X: Any) -> None:
        self.X, self._passes, self._settled = X, 0, False
        self.packed = self.as_csr = Packed(X.shape, rest=X)

    def expect(self, passes: int) -> None:
        """No lock, which a fork could inherit: at worst, two threads make the same table."""
        self._passes += passes
        if self._passes > _PASSES_AS_CSR and not self._settled:
            self.packed, self._settled = regrouped(self.X) or self.as_csr, True


class SparseBlock(GroupedBlock):
    """A single sparse group, with a pass and a sweep of its own."""

    capabilities = Capabilities(coordinates=True)

    def __init__(
        self,
        backend: Backend,
        X: Any,
        y: np.ndarray,
        weights: np.ndarray | None,
        form: _Form | None = None,
    ) -> None:
        super().__init__(backend, X, y, weights)
        self._form = form or _Form(X)
        self._arrays = self._form.as_csr.arrays[2:]
        unused = dict.fromkeys(["fortran", "by_columns", "chunks", "tile_rows", "width"], 0)
        target = dict(zip(Plan._fields[-4:], target_fields(y, weights), strict=True))
        plan = Plan(rows=self.shape[0], columns=self.shape[1], **unused, **target)
        self._fields = np.array(plan, dtype=np.int64)

    @property
    def packed(self) -> Packed:
        return self._form.packed

    def attach(self, y: np.ndarray, weights: np.ndarray | None = None) -> Block:
        return SparseBlock(self.backend, self.X, y, weights, self._form)

    def take_columns(self, columns: np.ndarray) -> Block:
        return self.backend.place(take_columns(self.X, columns), self.y, self.weights)

    def loss_grad(
        self, loss: Loss, w: np.ndarray, precise: bool = False
    ) -> tuple[float, np.ndarray]:
        self._form.expect(1)
        if self.packed is not self._form.as_csr:
            return super().loss_grad(loss, w)
        (n, d), starts = self.shape, self.X.indptr
        # A chunk has its own copy of all d sums, so there is at most one for each thread.
        chunks = max(1, min(thread_count(), int(starts[-1]) // max(2 * d, LEAST_CHUNK_ENTRIES)))
        shares = np.arange(chunks) * int(starts[-1]) // chunks
        cuts = np.append(np.searchsorted(starts, shares.astype(starts.dtype)), n)
        function, out = loss_address(loss.formula, FLOAT64), np.empty(d + 1)
        given = self._arrays, self._fields, function, loss.values, self._checked(w)
        arguments = *given, cuts, np.empty((chunks, d + 1, 2)), out
        kernel = kernels.loss_grad
        return together(kernel, *arguments) if chunks > 1 else kernel(ALONE, *arguments), out

    def hessian(self, loss: Loss, w: np.ndarray, center: np.ndarray) -> np.ndarray:
        self._form.expect(_PASSES_AS_CSR + 1)  # most of a table's products become vector ones
        return super().hessian(loss, w, center)

    def hessian_diagonal(self, loss: Loss, w: np.ndarray, center: np.ndarray) -> np.ndarray:
        self._form.expect(1)
        return super().hessian_diagonal(loss, w, center)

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
