"""Sparse rows on a GPU, kept by rows and by columns; see `kernels/sparse_products.cu`."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..backend import UpdateRule
from ..losses.loss import Loss
from .block import TEMPORARY_ENTRIES, Descent, GpuBlock
from .device import Array
from .plan import WARP, ceil_div, lanes_for
from .source import program
from .sparse_matrix import SparseMatrix

_SWEEP_THREADS = 256


def _kernels(X: SparseMatrix) -> Any:
    return program("sparse_products", Stored=X.dtype, Index=X.index_type)


def _dots(
    X: SparseMatrix, runs: Any, vector: Array, offset: Any = None, squared: bool = False
) -> Array:
    count = len(runs.starts) - 1
    dots, lanes = X.device.empty(count), lanes_for(X.nnz // max(count, 1))
    arguments = *runs[:3], count, lanes, vector, offset, squared, dots
    X.device.spread(_kernels(X), "sparse_dots", count * lanes, *arguments)
    return dots


def _column_sums(X: SparseMatrix, factors: Array, sums: Array, squared: bool = False) -> None:
    dots, columns = _dots(X, X.columns.segments, factors, squared=squared), X.shape[1]
    arguments = dots, X.columns.first_segments, columns, sums
    X.device.spread(_kernels(X), "add_segments", columns, *arguments)


class GpuSparseBlock(GpuBlock):
    """Computes in float64, whatever the type of the entries."""

    X: SparseMatrix
    sparse = True

    @np.errstate(all="ignore")  # callers look for inf and NaN
    def hessian(self, loss: Loss, w: np.ndarray, center: np.ndarray) -> np.ndarray:
        device, X, columns = self.device, self.X, self.shape[1]
        center = self._per_column(center)
        wanted = min(ceil_div(device.resident_threads, WARP * columns), self.shape[0])
        slices = max(min(wanted, TEMPORARY_ENTRIES // columns**2), 1)
        with device.active():
            curvatures, totals = self._curvatures(loss, w)
            partials = device.zeros((slices, columns**2))
            arguments = (
                *X.rows[:3],
                *X.columns.segments[:3],
                X.columns.first_segments,
                columns,
                curvatures,
                slices,
                partials,
            )
            device.spread(_kernels(X), "sparse_hessian", WARP * slices * columns, *arguments)
            products = partials if slices == 1 else device.empty(columns**2)
            if slices > 1:
                self._add_partials(partials, products)
            square = device.download(products).reshape(columns, columns)
            total, sums = device.download(totals)[0], self._host_column_sums(curvatures)
        centred = sums - total * center  # centring comes after the product, to keep X sparse
        square -= np.outer(sums, center)
        square -= np.outer(center, centred)
        return np.block([[square, centred[:, None]], [centred, total]])

    @np.errstate(all="ignore")
    def hessian_diagonal(self, loss: Loss, w: np.ndarray, center: np.ndarray) -> np.ndarray:
        center = self._per_column(center)
        with self.device.active():
            curvatures, totals = self._curvatures(loss, w)
            total, sums = self.device.download(totals)[0], self._host_column_sums(curvatures)
            squares = self._host_column_sums(curvatures, squared=True)
        return np.append(squares + center * (center * total - 2 * sums), total)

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

    def _host_column_sums(self, factors: Array, squared: bool = False) -> np.ndarray:
        sums = self.device.empty(self.shape[1])
        _column_sums(self.X, factors, sums, squared)
        return self.device.download(sums)

    def _host_matrix(self) -> Any:
        return self.X.get()

    def first_non_finite(self) -> tuple[float, int, int] | None:
        with self.device.active():
            return self.X.first_non_finite()

    def reserve_work_space(self) -> None:
        _ = self.X.columns
        super().reserve_work_space()

    def _take_matrix(self, rows: Array) -> SparseMatrix:
        return self.X.take(rows)

    def _scores(self, w: Array, precise: bool) -> Array:
        return _dots(self.X, self.X.rows, w, offset=w[-1:])

    def _sum_rows(
        self, loss: Loss, parameters: Array, w: Array, precise: bool, sums: Array
    ) -> None:
        factors = self._scores(w, precise)
        self._to_factors(loss, parameters, factors, sums[-2:])
        _column_sums(self.X, factors, sums)

    def _sweep(
        self, loss: Loss, parameters: Array, descent: Descent, order: Array, batch_size: int
    ) -> None:
        device, X, columns, step_count = self.device, self.X, self.shape[1], len(descent.steps)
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
