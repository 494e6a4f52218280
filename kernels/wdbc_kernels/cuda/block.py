"""What dense and sparse blocks on a GPU share: sums in two passes, and descent."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..backend import Backend, Block, Data, UpdateRule
from ..defaults import BlockDefaults
from ..losses.loss import Loss
from ..storage.gpu_arrays import check_shapes, is_gpu_array
from .device import Array, Device
from .plan import MAX_THREADS, WARP, ceil_div
from .source import program

FLOAT64 = np.dtype(np.float64)
TEMPORARY_ENTRIES = 1 << 23  # most entries in a temporary copy of part of X
WATCHDOG_ROWS = 1 << 14  # most rows in a launch of several steps, where long kernels are ended

_ADD_PARTIALS, _DRAWS, _UPDATE = map(program, ["add_partials", "draws", "update"])
_ADDING_WARPS = 16


class Targets(NamedTuple):
    """y and the weights on the GPU, in one type."""

    y: Array
    weights: Array | None

    @classmethod
    def of(cls, device: Device, X: Any, y: Any, weights: Any) -> Targets:
        """In float32 only if everything is: no digit is lost, and few kernels are compiled."""
        given = [each.dtype for each in (y, weights) if each is not None]
        dtype = np.result_type(np.float32, X.dtype, *given)
        y = device.zeros(X.shape[0], dtype) if y is None else device.vector(y, dtype)
        return cls(y, None if weights is None else device.vector(weights, dtype))


class Descent(NamedTuple):
    """The state of a descent on the GPU, in the order in which the kernels take it."""

    w: Array
    steps: Array
    center: Array
    scale: Array
    l1: float
    l2: float
    intercept: bool
    values: Array  # the loss that each step met
    iterates: Array | None


class GpuBlock(BlockDefaults, ABC):
    """Never changes, and each call allocates its own work space, so threads may share it.

    Sums on the GPU have d + 2 entries: the gradient, the sum of the slopes, and the loss.
    """

    sparse: bool

    def __init__(self, backend: Backend, device: Device, X: Any, targets: Targets) -> None:
        self.backend, self.device, self.X, self.targets = backend, device, X, targets
        self.shape: tuple[int, int] = X.shape

    @abstractmethod
    def _host_matrix(self) -> Any: ...

    @abstractmethod
    def _take_matrix(self, rows: Array) -> Any: ...

    @abstractmethod
    def _scores(self, w: Array, precise: bool) -> Array: ...

    @abstractmethod
    def _sum_rows(
        self, loss: Loss, parameters: Array, w: Array, precise: bool, sums: Array
    ) -> None:
        """Queue the loss and gradient of all the rows."""

    @abstractmethod
    def _sweep(
        self, loss: Loss, parameters: Array, descent: Descent, order: Array, batch_size: int
    ) -> None:
        """Queue a stochastic descent."""

    def reserve_work_space(self) -> None:
        """Run out of memory now, while `auto` can still turn to the CPU. CuPy's pool keeps it.

        It is room for a few numbers for each row, and for pieces of X in float64.
        """
        rows, columns = self.shape
        entries = self.X.nnz if self.sparse else rows * columns
        self.device.empty(3 * rows + 2 * min(entries + rows, TEMPORARY_ENTRIES))

    def attach(self, y: Any, weights: Any = None) -> Block:
        check_shapes(self.X, y, weights)
        with self.device.active():
            block = self._like(self.X, Targets.of(self.device, self.X, y, weights))
            self.device.synchronize()
        return block

    def _like(self, X: Any, targets: Targets) -> Any:
        return type(self)(self.backend, self.device, X, targets)

    def take(self, rows: Any) -> Block:
        """The indices may be on the GPU, if they were found there."""
        device = self.device
        with device.active():
            picked = rows if is_gpu_array(rows) else device.upload(self._checked_rows(rows))
            y, weights = (
                None if vector is None else take_rows(device, vector, 1, picked)
                for vector in self.targets
            )
            taken = self._like(self._take_matrix(picked), Targets(y, weights))
            device.synchronize()
        return taken

    def draw(self, count: int) -> Block:
        """A row from each of `count` equal runs, the same every time."""
        with self.device.active():
            rows = self.device.empty(count, np.int64)
            self.device.spread(_DRAWS, "draw_rows", count, self.shape[0], count, rows)
            return self.take(rows)

    def local_targets(self) -> tuple[Array, Array | None]:
        return self.targets

    def local_scores(self, W: np.ndarray) -> Array:
        with self.device.active():
            return self.device.xp.stack([self.scores(w, True) for w in W], axis=1).T

    def to_host(self) -> Data:
        with self.device.active():
            return Data(self._host_matrix(), *self.host_targets())

    def host_targets(self) -> tuple[np.ndarray, np.ndarray | None]:
        (y, weights), download = self.targets, self.device.download
        with self.device.active():
            return download(y), None if weights is None else download(weights)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.backend.place, tuple(self.to_host())

    def scores(self, w: np.ndarray, precise: bool = False) -> Array:
        with self.device.active():
            (w_on_gpu,) = self.device.upload_together(self._checked_w(w))
            scores = self._scores(w_on_gpu, precise)
            self.device.synchronize()  # X's owner may reuse its memory, on any stream
        return scores

    def loss_grad(
        self, loss: Loss, w: np.ndarray, precise: bool = False
    ) -> tuple[float, np.ndarray]:
        device = self.device
        with device.active():
            w_on_gpu, parameters = device.upload_together(self._checked_w(w), loss.values)
            sums = device.empty(self.shape[1] + 2)
            self._sum_rows(loss, parameters, w_on_gpu, precise, sums)
            found = device.download(sums)
        return float(found[-1]), found[:-1]

    def descend(
        self, loss: Loss, w: np.ndarray, steps: np.ndarray, rule: UpdateRule, precise: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        if len(steps) == 0:
            return w.copy(), np.empty(0)
        device = self.device
        with device.active():
            parameters, descent = self._start(loss, w, steps, rule, average=False)
            for _, stretch in self._stretches(descent, self.shape[0]):
                self._descend(loss, parameters, stretch, precise)
            return device.download(descent.w), device.download(descent.values)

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
        if batch_size < 1 or len(steps) != ceil_div(len(order), batch_size):
            raise ValueError(
                f"{len(steps)} step sizes do not fit {len(order)} rows in batches of {batch_size}"
            )
        if len(order) == 0:
            return w.copy(), 0.0, np.zeros(len(w)) if average else None
        device = self.device
        with device.active():
            parameters, descent = self._start(loss, w, steps, rule, average)
            order_on_gpu = device.upload(self._checked_rows(order))
            batch_size = min(int(batch_size), len(order))
            for positions, stretch in self._stretches(descent, batch_size):
                self._sweep(loss, parameters, stretch, order_on_gpu[positions], batch_size)
            iterates = device.download(descent.iterates) if average else None
            with np.errstate(all="ignore"):  # callers look for inf and NaN
                met = float(device.download(descent.values).sum())
            return device.download(descent.w), met, iterates

    def _start(
        self, loss: Loss, w: np.ndarray, steps: np.ndarray, rule: UpdateRule, average: bool
    ) -> tuple[Array, Descent]:
        parameters, w, steps, center, scale = self.device.upload_together(
            loss.values,
            self._checked_w(w),
            steps,
            *map(self._per_column, (rule.center, rule.scale)),
        )
        values = self.device.zeros(len(steps))
        iterates = self.device.zeros(len(w)) if average else None
        penalties = float(rule.l1), float(rule.l2)
        descent = Descent(
            w, steps, center, scale, *penalties, bool(rule.intercept), values, iterates
        )
        return parameters, descent

    def _stretches(self, descent: Descent, step_rows: int) -> Iterator[tuple[slice, Descent]]:
        """Runs of steps short enough for one launch, each with its part of a sweep's order."""
        count = len(descent.steps)
        most = max(WATCHDOG_ROWS // step_rows, 1) if self.device.has_watchdog else count
        for first in range(0, count, most):
            part = slice(first, first + most)
            stretch = descent._replace(steps=descent.steps[part], values=descent.values[part])
            yield slice(part.start * step_rows, part.stop * step_rows), stretch

    def _descend(self, loss: Loss, parameters: Array, descent: Descent, precise: bool) -> None:
        """Queue every step without waiting for any."""
        sums = self.device.empty(self.shape[1] + 2)
        for index in range(len(descent.steps)):
            self._sum_rows(loss, parameters, descent.w, precise, sums)
            self._update(descent, index, sums, share=1.0, penalised=True)

    def _update(
        self, descent: Descent, index: int, sums: Array, share: float, penalised: bool = False
    ) -> None:
        columns = self.shape[1]
        threads = min(WARP * ceil_div(columns, WARP), MAX_THREADS)
        arguments = sums, share, penalised, index, columns, *descent
        self.device.launch(_UPDATE, "update", 1, threads, *arguments)

    def _to_factors(
        self,
        loss: Loss,
        parameters: Array,
        scores: Array,
        totals: Array,
        order: Array | None = None,
        curvature: bool = False,
    ) -> None:
        """Turn scores into weighted slopes or curvatures. `totals` gets their sum, and the loss."""
        count = len(scores)
        partials = self.device.empty((self.device.blocks_for(count), 2))
        kernels = program("row_factors", loss.formula, Target=self.targets.y.dtype)
        arguments = scores, *self.targets, order, count, parameters, curvature, partials
        self.device.spread(kernels, "row_factors", count, *arguments)
        self._add_partials(partials, totals)

    def _curvatures(self, loss: Loss, w: np.ndarray) -> tuple[Array, Array]:
        """Each row's weighted curvature, and an array that starts with their sum."""
        w_on_gpu, parameters = self.device.upload_together(self._checked_w(w), loss.values)
        factors, totals = self._scores(w_on_gpu, precise=True), self.device.empty(2)
        self._to_factors(loss, parameters, factors, totals, curvature=True)
        return factors, totals

    def _add_partials(self, partials: Array, sums: Array) -> None:
        count, width = partials.shape
        blocks, threads = ceil_div(width, WARP), WARP * min(count, _ADDING_WARPS)
        self.device.launch(
            _ADD_PARTIALS, "add_partials", blocks, threads, partials, count, width, sums
        )

    # Kernels trust their sizes and indices, and a wild read ends the process's use of the GPU.

    def _checked_w(self, w: np.ndarray) -> np.ndarray:
        if w.shape != (self.shape[1] + 1,):
            raise ValueError(f"w has shape {w.shape}, not {self.shape[1]} columns and an intercept")
        return w

    def _per_column(self, vector: np.ndarray) -> np.ndarray:
        if vector.shape != (self.shape[1],):
            raise ValueError(f"a center or scale has shape {vector.shape}, not ({self.shape[1]},)")
        return vector

    def _checked_rows(self, rows: np.ndarray) -> np.ndarray:
        if len(rows) == 0 or rows.min() < 0 or rows.max() >= self.shape[0]:
            raise IndexError(f"need at least one row index, and all from 0 to {self.shape[0] - 1}")
        return np.ascontiguousarray(rows, dtype=np.int64)


def take_rows(device: Device, array: Array, pitch: int, rows: Array) -> Array:
    """Copy rows of a matrix, or entries of a vector."""
    taken = device.empty((len(rows), *array.shape[1:]), array.dtype)
    arguments = array, pitch, taken.size // len(rows), rows, len(rows), taken
    device.spread(program("copies", Stored=array.dtype), "take_rows", taken.size, *arguments)
    return taken
