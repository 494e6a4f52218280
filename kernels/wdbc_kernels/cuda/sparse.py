"""Sums over sparse rows and category codes on a GPU; see `kernels/sparse_products.cu`."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..backend import Block, UpdateRule
from ..losses.loss import Loss
from .descent import Descent, SweepingBlock
from .device import Array
from .gram import mirrored
from .models import Models
from .plan import WARP, ceil_div, lanes_for
from .rows import TEMPORARY_ENTRIES
from .source import program
from .sparse_matrix import Runs, SparseMatrix

_SWEEP_THREADS = 256


class GpuSparseBlock(SweepingBlock):
    """Computes in float64, whatever the type of the entries."""

    X: SparseMatrix
    sparse = True

    def reserve_work_space(self) -> None:
        _ = self.X.columns
        super().reserve_work_space()

    def first_non_finite(self) -> tuple[float, int, int] | None:
        with self.device.active():
            return self.X.first_non_finite()

    def take_columns(self, columns: np.ndarray) -> Block:
        with self.device.active():
            taken = self.X.take_columns(columns)
            self.device.synchronize()
        return self._like(taken, self.targets)

    def take_matrix(self, rows: Array) -> SparseMatrix:
        return self.X.take(rows)

    def dense_rows(self) -> Array:
        return self.X.dense()

    def _host_matrix(self) -> Any:
        return self.X.get()

    def centred(self, center: np.ndarray) -> GpuSparseBlock:
        return self._like(self.X.centred(center), self.targets)

    def _spread(self, kernel: str, tasks: int, *arguments: Any) -> None:
        kernels = program("sparse_products", Stored=self.X.dtype, Index=self.X.index_type)
        self.device.spread(kernels, kernel, tasks, *arguments)

    def _count(self, runs: Runs) -> int:
        return self.shape[0] if runs.starts is None else len(runs.starts) - 1

    def _dots(self, runs: Runs, vector: Array, offset: Array | None, squared: bool) -> Array:
        count = self._count(runs)
        dots, lanes = self.device.empty(count), lanes_for(self.X.nnz // max(count, 1))
        self._spread(
            "sparse_dots", count * lanes, *runs, count, lanes, vector, offset, squared, dots
        )
        return dots

    def dots(self, coef: Array, offset: Array | None = None) -> Array:
        return self._dots(self.X.rows, coef, offset, False)

    def gather(
        self, factors: Array, sums: Array, partials: Array | None = None, squared: bool = False
    ) -> None:
        """Start `sums` with Σ factor · x, or x². The sum of the rows of `partials` follows."""
        dots = self._dots(self.X.columns.segments, factors, None, squared)
        self._add_segments(dots, 1, partials, sums)

    def _add_segments(self, dots: Array, models: int, partials: Array | None, sums: Array) -> None:
        columns, (count, width) = self.shape[1], (0, 0) if partials is None else partials.shape
        arguments = dots, self.X.columns.first_segments, columns, models, partials, count, width
        self._spread("add_segments", max(columns * models, WARP * width), *arguments, sums)

    def _many(self, runs: Runs, models: int, lines: Array, offsets: Array | None) -> Array:
        dots = self.device.empty((self._count(runs), models))
        arguments = *runs, len(dots), models, lines, lines.shape[1], offsets, dots
        self._spread("sparse_many", dots.size, *arguments)
        return dots

    def many_dots(self, models: Models, offsets: Array | None = None) -> Array:
        return self._many(self.X.rows, models.size, models.W, offsets)

    def gather_many(self, factors: Array, partials: Array | None) -> Array:
        """As `gather`, with a column for each model."""
        models = factors.shape[1]
        more = 0 if partials is None else partials.shape[1] // models
        sums = self.device.empty((self.shape[1] + more, models))
        dots = self._many(self.X.columns.segments, models, factors, None)
        self._add_segments(dots, models, partials, sums)
        return sums

    def row_scores(self, w: Array, precise: bool) -> Array:
        return self.dots(w, w[-1:])

    def column_sums(self, factors: Array, sums: Array, center: np.ndarray | None = None) -> None:
        block = self if center is None else self.centred(center)
        block.gather(factors, sums, squared=center is not None)

    def _sum_rows(
        self, loss: Loss, parameters: Array, w: Array, precise: bool, sums: Array
    ) -> None:
        factors = self.row_scores(w, precise)
        self.gather(factors, sums, self._to_factors(loss, parameters, factors))

    def model_scores(self, models: Models) -> Array:
        return self.many_dots(models, models.W[-1])

    def _rmatmat(self, factors: Array) -> Array:
        return self.gather_many(factors, None)

    def _sum_models(self, models: Models) -> Array:
        return self.gather_many(*self._model_factors(models))

    def gram(self, curvatures: Array, center: np.ndarray) -> np.ndarray:
        device, block, columns = self.device, self.centred(center), self.shape[1]
        wanted = min(ceil_div(device.resident_threads, WARP * columns), self.shape[0])
        slices = max(min(wanted, TEMPORARY_ENTRIES // columns**2), 1)
        partials, sums = device.zeros((slices, columns**2)), device.empty(columns**2 + columns + 1)
        segments, first_segments = block.X.columns
        matrix = *block.X.rows, *segments[:3], first_segments, columns
        block._spread(
            "sparse_hessian", WARP * slices * columns, *matrix, curvatures, slices, partials
        )
        device.add_partials(partials, sums)
        block.gather(curvatures, sums[columns**2 :])
        sums[-1] = curvatures.sum()
        square, edge = np.split(device.download(sums), [columns**2])
        hessian = np.zeros((columns + 1, columns + 1))
        hessian[:-1, :-1], hessian[:, -1] = square.reshape(columns, columns), edge
        return mirrored(hessian)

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
        if rule.center.any() or (rule.scale != 1).any():
            raise ValueError("a sweep over sparse rows cannot centre or scale the columns")
        return super().sweep(loss, w, steps, rule, order, batch_size, average)

    def _sweep(
        self, loss: Loss, parameters: Array, descent: Descent, order: Array, batch_size: int
    ) -> None:
        device, X, columns, step_count = (
            self.device,
            self.X.spelled_out(),
            self.shape[1],
            len(descent.steps),
        )
        kernels = program(
            "sparse_sweep",
            loss.formula,
            Stored=X.dtype,
            Index=X.index_type,
            Target=self.targets.y.dtype,
            MAX_THREADS=_SWEEP_THREADS,
        )
        last_used, clock = device.zeros(columns, np.int64), device.zeros((step_count + 1, 3))
        device.launch(
            kernels,
            "sparse_sweep",
            1,
            min(WARP * batch_size, _SWEEP_THREADS),
            *(*X.rows[:3], columns, *self.targets, order, len(order), batch_size, parameters),
            *(last_used, clock, device.empty(batch_size), step_count, descent.w, descent.steps),
            *(descent.l1, descent.l2, descent.intercept, descent.values, descent.iterates),
        )
