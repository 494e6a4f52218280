"""Sparse rows on a GPU, kept by rows and by columns; see `kernels/sparse_products.cu`."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..backend import UpdateRule
from ..losses.loss import Loss
from .block import TEMPORARY_ENTRIES, Descent, GpuBlock
from .device import Array, Device
from .plan import WARP, ceil_div, lanes_for
from .source import program

SEGMENT_ENTRIES = 2048  # most entries of a column that one team sums
INT32_SIDE = 2**31  # fewer rows and columns than this get 32-bit indices
_SWEEP_THREADS = 256


class Runs(NamedTuple):
    """Run i is the entries from `starts[i]` to `starts[i + 1]`, as in a CSR matrix."""

    entries: Array
    indices: Array
    starts: Array


class SparseMatrix:
    """A CSR matrix on a GPU. The host's matrix is kept too, for picking rows from."""

    def __init__(self, device: Device, host: Any) -> None:
        self.device, self.host = device, host
        self.shape, self.dtype, self.nnz = host.shape, host.dtype, int(host.nnz)
        self.index_type = np.dtype(np.int32 if max(host.shape) < INT32_SIDE else np.int64)
        self.kernels = program("sparse_products", Stored=self.dtype, Index=self.index_type)
        self.rows = self._upload(host, host.indptr)

        by_column = host.tocsc()
        counts = -(-np.diff(by_column.indptr).astype(np.int64) // SEGMENT_ENTRIES)
        first_segments = np.append(0, np.cumsum(counts))
        within_column = np.arange(first_segments[-1]) - np.repeat(first_segments[:-1], counts)
        starts = np.repeat(by_column.indptr[:-1], counts) + SEGMENT_ENTRIES * within_column
        self.segments = self._upload(by_column, np.append(starts, self.nnz))
        self.first_segments = device.upload(first_segments)

    def _upload(self, matrix: Any, starts: np.ndarray) -> Runs:
        indices = matrix.indices[: self.nnz].astype(self.index_type, copy=False)
        parts = matrix.data[: self.nnz], indices, starts.astype(np.int64, copy=False)
        return Runs(*map(self.device.upload, parts))

    def dots(
        self, runs: Runs, vector: Array, offset: Array | None = None, squared: bool = False
    ) -> Array:
        count = len(runs.starts) - 1
        dots, lanes = self.device.empty(count), lanes_for(self.nnz // max(count, 1))
        arguments = *runs, count, lanes, vector, offset, squared, dots
        self.device.spread(self.kernels, "sparse_dots", count * lanes, *arguments)
        return dots

    def column_sums(self, factors: Array, sums: Array, squared: bool = False) -> None:
        """Write Σ factor · x, or Σ factor · x², at the start of `sums`."""
        dots, columns = self.dots(self.segments, factors, squared=squared), self.shape[1]
        arguments = dots, self.first_segments, columns, sums
        self.device.spread(self.kernels, "add_segments", columns, *arguments)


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
                *X.rows,
                *X.segments,
                X.first_segments,
                columns,
                curvatures,
                slices,
                partials,
            )
            device.spread(X.kernels, "sparse_hessian", WARP * slices * columns, *arguments)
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
        self.X.column_sums(factors, sums, squared)
        return self.device.download(sums)

    def _host_matrix(self) -> Any:
        return self.X.host

    def _take_matrix(self, rows: np.ndarray, rows_on_gpu: Array) -> SparseMatrix:
        return SparseMatrix(self.device, self.X.host[rows])

    def _scores(self, w: Array, precise: bool) -> Array:
        return self.X.dots(self.X.rows, w, offset=w[-1:])

    def _sum_rows(
        self, loss: Loss, parameters: Array, w: Array, precise: bool, sums: Array
    ) -> None:
        factors = self._scores(w, precise)
        self._to_factors(loss, parameters, factors, sums[-2:])
        self.X.column_sums(factors, sums)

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
            *(*X.rows, columns, *self.targets, order, len(order), batch_size, parameters),
            *(last_used, clock, device.empty(batch_size), step_count, descent.w, descent.steps),
            *(descent.l1, descent.l2, descent.intercept, descent.values, descent.iterates),
        )
