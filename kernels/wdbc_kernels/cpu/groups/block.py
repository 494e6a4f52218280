"""Groups of columns on the numba backend: allocates, and calls the kernels. All in float64."""

import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from ... import accurate
from ...backend import Block, UpdateRule
from ...host import HostBlock
from ...losses.loss import Loss
from ...storage.aligned import aligned_zeros
from ..dense.compensated import add_residual_sums
from ..dense.patches import DEPTH, STRIP
from ..dense.plan import Plan, power_of_two, target_fields
from ..runtime.pointers import padded, read_only
from ..runtime.private import thread_count
from ..runtime.team import ALONE, together
from ..tile_loss import loss_address
from . import curvature, many_pass, passes
from .packed import LEAST_CHUNK_ENTRIES, Packed, chunk_count, pack

_TILE_ENTRIES = 1 << 15  # of numbers, so that they are still in a core's cache for the gradient
_LEAST_TOGETHER = 5  # models; fewer leave most of a vector idle
_NONE = np.empty(0)

_ieee = np.errstate(all="ignore")  # inf and NaN are results here, which callers look for


def _rooms(work: int, room: int) -> np.ndarray:
    """Zeros for each chunk, in cache lines of its own."""
    return aligned_zeros(chunk_count(work, room), padded(room))


def _filled(packed: Packed, center: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which columns are filled, and the centre and offsets of a `curvature.Filled`."""
    numbers, d = packed.number_columns, len(center)
    (is_centred := center != 0)[numbers] = False
    others = is_centred.nonzero()[0]
    columns = np.concatenate([numbers, others, [d]])
    padded_center = np.zeros(len(columns) + -len(columns) % STRIP)
    padded_center[: len(columns)] = np.append(center[columns[:-1]], -1)
    offsets = np.full(d + 1 if len(others) else 0, -1, np.int64)
    offsets[others] = curvature.offset(len(numbers) + np.arange(len(others)))
    return columns, padded_center, offsets


class GroupedBlock(HostBlock):
    @property
    def packed(self) -> Packed:
        return pack(self.X)

    def _run(
        self, kernel: Any, packed: Packed, chunks: int, loss: Loss | None, w: np.ndarray, *rest: Any
    ) -> None:
        w, count = self._checked(w), len(packed.number_columns)
        plan = Plan(
            self.shape[0],
            count,
            True,
            False,
            chunks,
            min(max(_TILE_ENTRIES // (count + 1) & -16, 64), passes.MOST_TILE_ROWS),
            padded(count),
            *target_fields(self.y, self.weights),
        )
        function = 0 if loss is None else loss_address(loss.formula, w.dtype)
        scored = packed.categories and packed.categories * bool(w[:-1].any())
        given = (
            *(packed.arrays, packed.categories, scored, np.array(plan, np.int64)),
            *(np.empty(plan.width + 16), function, read_only(w if loss is None else loss.values)),
            np.append(w[packed.number_columns], w[-1]),
            read_only(np.append(w[:-1], 0) if packed.categories else w),
        )
        if chunks > 1:
            together(kernel, given, *rest)
        else:
            kernel(ALONE, given, *rest)

    def scores(self, w: np.ndarray, precise: bool = False) -> np.ndarray:
        packed, out = self.packed, np.empty(self.shape[0])
        self._run(passes.scores, packed, chunk_count(packed.entries, 1), None, w, out)
        return out

    @_ieee
    def loss_grad(
        self, loss: Loss, w: np.ndarray, precise: bool = False
    ) -> tuple[float, np.ndarray]:
        packed = self.packed
        count = len(packed.number_columns)
        start = 2 + padded(count)
        stop = start + self.shape[1] + 1
        rooms = _rooms(packed.entries, stop)
        self._run(passes.loss_grad, packed, len(rooms), loss, w, rooms)
        sums = rooms.sum(axis=0)
        gradient = sums[start:stop]
        gradient[packed.number_columns], gradient[-1] = sums[2 : 2 + count], sums[0]
        return float(sums[1]), gradient

    def sums(
        self, loss: Loss, models: Sequence[Block], W: np.ndarray, precise: bool = True
    ) -> np.ndarray:
        least = _LEAST_TOGETHER * (3 if self.packed.categories else 1)  # codes have a fast pass
        if len(W) < least or len(W) != len(models):
            return super().sums(loss, models, W)
        if any(model.shape != self.shape for model in models):
            raise ValueError("the models of one pass must be blocks of one matrix")
        return self._many(loss_address(loss.formula, np.dtype(float)), W, models, loss.values)

    def target_sums(self, Y: np.ndarray, W: np.ndarray) -> np.ndarray:
        if Y.shape != (self.shape[0], len(W)):
            raise ValueError(f"Y has the shape {Y.shape}, for {len(W)} models")
        return self._many(many_pass.ERRORS, W, [self], lines=np.require(Y, float, "A").T)

    def softmax_sums(self, W: np.ndarray, precise: bool = True) -> np.ndarray:
        return self._many(many_pass.SOFTMAX, W, [self])

    def matmat(self, W: np.ndarray) -> np.ndarray:
        if len(W) < _LEAST_TOGETHER:
            return super().matmat(W)
        self._many(many_pass.SCORES, W, lines=(lines := np.empty((len(W), self.shape[0]))))
        return lines

    def rmatmat(self, factors: np.ndarray) -> np.ndarray:
        if len(factors) < _LEAST_TOGETHER or factors.shape[1] != self.shape[0]:
            return super().rmatmat(factors)
        return self._many(many_pass.FACTORS, lines=np.require(factors, float, "A"))[:, :-1]

    @_ieee
    def _many(
        self,
        loss: int,
        W: np.ndarray = _NONE,
        models: Sequence[Block] = (),
        parameters: np.ndarray = _NONE,
        lines: np.ndarray = _NONE,
    ) -> np.ndarray:
        packed, d, count = self.packed, self.shape[1], len(W) or len(lines)
        pitch = count + -count % many_pass.LANES
        coef = aligned_zeros(1, (d + 1) * pitch if len(W) else 0).reshape(-1, pitch)
        if len(W):
            self._checked(W[0])
            coef[:, :count] = W.T
        held = [model.host_targets() for model in models]  # alive while the kernel reads them
        targets = np.array([target_fields(*each) for each in held], np.int64).ravel()
        chunks = min(thread_count(), packed.entries // max(2 * d, LEAST_CHUNK_ENTRIES // pitch))
        rooms = aligned_zeros(max(min(chunks, self.shape[0] // 64), 1), many_pass.room(d, pitch))
        columns = packed.arrays, packed.number_columns, packed.categories, *self.shape
        steps = lines.ctypes.data, lines.strides[0] // 8, lines.strides[-1] // 8
        given = count, pitch, loss, read_only(parameters), targets, coef, bool(W.any()), steps
        together(many_pass.sums, columns, given, rooms)
        sums = reduce(operator.iadd, rooms[:, : (d + 2) * pitch * (loss != many_pass.SCORES)])
        return np.ascontiguousarray(sums.reshape(-1, pitch)[:, :count].T)

    @_ieee
    def hessian(self, loss: Loss, w: np.ndarray, center: np.ndarray) -> np.ndarray:
        packed, side = self.packed, self.shape[1] + 1
        columns, center, offsets = _filled(packed, self._checked(np.append(center, 0))[:-1])
        count, pitch, curvatures = len(columns), len(center), np.empty(self.shape[0])
        start, stop = pitch * 2 * DEPTH, pitch * (2 * DEPTH + pitch + side)
        rooms = _rooms(packed.entries + self.shape[0] * count, stop)
        chunks = len(rooms)
        self._run(curvature.sum_filled, packed, chunks, loss, w, center, offsets, rooms, curvatures)
        sums = rooms[:, start:stop].sum(axis=0).reshape(-1, pitch)[:, :count]
        del rooms
        square, cross, out = sums[:count], sums[pitch:], np.zeros((side, side))
        owners = power_of_two(min(thread_count(), packed.entries // LEAST_CHUNK_ENTRIES))
        self._run(curvature.sum_pairs, packed, owners, None, w, curvatures, owners, out)
        levels = packed.level_columns
        out[levels, levels] = cross[levels, -1]  # the square of a 1 is its product with a 1
        cross[columns] = np.where(np.tri(count, dtype=bool), square.T, square)
        out[:, columns], out[columns] = cross, cross.T
        return out

    @_ieee
    def hessian_diagonal(self, loss: Loss, w: np.ndarray, center: np.ndarray) -> np.ndarray:
        packed, side = self.packed, self.shape[1] + 1
        columns, center, offsets = _filled(packed, self._checked(np.append(center, 0))[:-1])
        pitch = len(center)
        start, stop = pitch * DEPTH, pitch * (DEPTH + 1) + side
        rooms, none = _rooms(packed.entries, stop), np.empty(0)
        self._run(curvature.sum_filled, packed, len(rooms), loss, w, center, offsets, rooms, none)
        sums = rooms[:, start:stop].sum(axis=0)
        diagonal = sums[pitch:]
        diagonal[columns] = sums[: len(columns)]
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
        as_csr = self.backend.place(*self.to_host())
        return as_csr.sweep(loss, w, steps, rule, order, batch_size, average)
