"""Dense rows on a GPU. They are kept row-major, at any pitch and alignment."""

from __future__ import annotations

import numpy as np

from ..backend import Backend
from ..losses.loss import Loss
from .block import FLOAT64, TEMPORARY_ENTRIES, Descent, GpuBlock, Targets, take_rows
from .device import Array, Device
from .plan import MAX_THREADS, WIDEST_FUSED, Tiling, ceil_div, lanes_for, tiling
from .source import Program, program

# One thread block gets through this many entries in about the time of a step's three launches.
ONE_BLOCK_ENTRIES = 1 << 17
_MOST_SLICES = 4096  # of partial column sums, which few threads then add


def upload_dense(device: Device, X: np.ndarray) -> Array:
    """A row-major copy on the GPU. Column-major data is turned there, a piece at a time."""
    if X.flags.c_contiguous or not X.flags.f_contiguous:
        return device.upload(X)
    matrix, entries = device.empty(X.shape, X.dtype), X.T.reshape(-1)
    kernels = program("copies", Stored=X.dtype)
    for first in range(0, X.size, TEMPORARY_ENTRIES):
        piece = device.upload(entries[first : first + TEMPORARY_ENTRIES])
        device.spread(
            kernels, "store_columns", len(piece), piece, first, len(piece), *X.shape, matrix
        )
    return matrix


def adopt_dense(device: Device, X: Array) -> Array:
    """X itself if the kernels can read it, and otherwise a copy on the same GPU that they can."""
    if X.dtype not in (np.float32, np.float64):
        return device.row_major_copy(X, np.float64)
    adjacent = X.strides[1] == X.dtype.itemsize or X.shape[1] == 1
    return X if adjacent and device.is_aligned(X) else device.row_major_copy(X, X.dtype)


class GpuDenseBlock(GpuBlock):
    sparse = False

    def __init__(self, backend: Backend, device: Device, X: Array, targets: Targets) -> None:
        super().__init__(backend, device, X, targets)
        self._pitch = X.strides[0] // X.dtype.itemsize
        self._matrix = X, self._pitch, self.shape[1]  # as the kernels take it
        self._fused = self.shape[1] <= WIDEST_FUSED

    def hessian(self, loss: Loss, w: np.ndarray, center: np.ndarray) -> np.ndarray:
        device, (rows, columns) = self.device, self.shape
        most_rows = min(ceil_div(TEMPORARY_ENTRIES, columns + 1), rows)
        with device.active():
            curvatures, _ = self._curvatures(loss, w)
            (center_on_gpu,) = device.upload_together(self._per_column(center))
            total = device.zeros((columns + 1, columns + 1))
            buffers = [device.empty((most_rows, columns + 1)) for _ in range(2)]
            for first in range(0, rows, most_rows):
                count = min(most_rows, rows - first)
                sides = [buffer[:count] for buffer in buffers]
                part = self.X[first:], self._pitch, columns, count, curvatures[first:]
                arguments = *part, center_on_gpu, *sides
                device.spread(self._products(), "hessian_sides", sides[0].size, *arguments)
                device.add_product(total, *sides)
            return device.download(total)

    def hessian_diagonal(self, loss: Loss, w: np.ndarray, center: np.ndarray) -> np.ndarray:
        device = self.device
        with device.active():
            curvatures, totals = self._curvatures(loss, w)
            (center_on_gpu,) = device.upload_together(self._per_column(center))
            sums = device.empty(self.shape[1])
            self._column_sums(curvatures, sums, center=center_on_gpu)
            return np.append(device.download(sums), device.download(totals)[0])

    def _host_matrix(self) -> np.ndarray:
        return self.device.download(self.X)

    def first_non_finite(self) -> tuple[float, int, int] | None:
        most = ceil_div(TEMPORARY_ENTRIES, self.shape[1])
        with self.device.active():
            for start in range(0, self.shape[0], most):
                if not (finite := self.device.xp.isfinite(self.X[start : start + most])).all():
                    row, column = divmod(int(finite.argmin()), self.shape[1])
                    return float(self.X[start + row, column]), start + row, column
        return None

    def _take_matrix(self, rows: Array) -> Array:
        return take_rows(self.device, self.X, self._pitch, rows)

    def _real(self, precise: bool) -> np.dtype:
        return FLOAT64 if precise else self.X.dtype

    def _products(self, precise: bool = True) -> Program:
        return program("dense_products", Stored=self.X.dtype, Real=self._real(precise))

    def _fused_program(
        self, file: str, loss: Loss, precise: bool, ordered: bool
    ) -> tuple[Program, Tiling]:
        stored, real = self.X.dtype, self._real(precise)
        tiles = tiling(self.shape[1], self._pitch, self.device.address(self.X), stored, real)
        return fused_program(file, loss, tiles, stored, real, self.targets.y.dtype, ordered), tiles

    def _scores(self, w: Array, precise: bool, order: Array | None = None) -> Array:
        count, lanes = self.shape[0] if order is None else len(order), lanes_for(self.shape[1])
        scores = self.device.empty(count, self._real(precise))
        arguments = *self._matrix, order, count, lanes, w, scores
        self.device.spread(self._products(precise), "dense_scores", count * lanes, *arguments)
        return scores

    def _column_sums(
        self, factors: Array, sums: Array, order: Array | None = None, center: Array | None = None
    ) -> None:
        device, count, columns = self.device, len(factors), self.shape[1]
        slices = max(min(device.resident_threads // columns, count, _MOST_SLICES), 1)
        partials = device.empty((slices, columns))
        arguments = *self._matrix, order, count, factors, center, slices, partials
        device.spread(self._products(), "dense_column_sums", partials.size, *arguments)
        self._add_partials(partials, sums)

    def _sum_rows(
        self,
        loss: Loss,
        parameters: Array,
        w: Array,
        precise: bool,
        sums: Array,
        order: Array | None = None,
    ) -> None:
        if not self._fused:
            factors = self._scores(w, True, order)
            self._to_factors(loss, parameters, factors, sums[-2:], order)
            self._column_sums(factors, sums, order)
            return
        device, count = self.device, self.shape[0] if order is None else len(order)
        kernels, tiles = self._fused_program("dense_pass", loss, precise, order is not None)
        blocks = tiles.blocks(count, device.multiprocessors)
        partials = sums if blocks == 1 else device.empty((blocks, len(sums)))
        arguments = *self._matrix, *self.targets, order, count, w, parameters, partials
        device.launch(kernels, "dense_pass", blocks, tiles.threads(count), *arguments)
        if blocks > 1:
            self._add_partials(partials, sums)

    def _descend(self, loss: Loss, parameters: Array, descent: Descent, precise: bool) -> None:
        if self._fits_one_block(self.shape[0]):
            self._steps_in_one_launch(loss, parameters, descent, precise, None, self.shape[0])
        else:
            super()._descend(loss, parameters, descent, precise)

    def _sweep(
        self, loss: Loss, parameters: Array, descent: Descent, order: Array, batch_size: int
    ) -> None:
        if self._fits_one_block(batch_size):
            self._steps_in_one_launch(loss, parameters, descent, True, order, batch_size)
            return
        sums = self.device.empty(self.shape[1] + 2)
        for index, first in enumerate(range(0, len(order), batch_size)):
            batch = order[first : first + batch_size]
            self._sum_rows(loss, parameters, descent.w, True, sums, batch)
            self._update(descent, index, sums, share=1 / len(batch))

    def _fits_one_block(self, rows: int) -> bool:
        # However few its columns, a row occupies a team that could hold 16.
        return self._fused and rows * max(self.shape[1], 16) <= ONE_BLOCK_ENTRIES

    def _steps_in_one_launch(
        self,
        loss: Loss,
        parameters: Array,
        descent: Descent,
        precise: bool,
        order: Array | None,
        batch_size: int,
    ) -> None:
        kernels, tiles = self._fused_program("dense_steps", loss, precise, order is not None)
        count = self.shape[0] if order is None else len(order)
        rows = *self._matrix, *self.targets, order, count, batch_size
        sums = self.device.empty(self.shape[1] + 2)
        arguments = *rows, parameters, sums, len(descent.steps), *descent
        self.device.launch(kernels, "dense_steps", 1, tiles.threads(batch_size), *arguments)


def fused_program(
    file: str,
    loss: Loss,
    tiles: Tiling,
    stored: np.dtype,
    real: np.dtype,
    target: np.dtype,
    ordered: bool,
) -> Program:
    """A file that includes `dense_sums.cuh`, with the types and constants that it needs."""
    return program(
        file,
        loss.formula,
        Stored=stored,
        Real=real,
        Target=target,
        TEAM=tiles.team,
        COLUMNS=tiles.columns,
        ROWS=tiles.rows,
        PACK=tiles.pack,
        MAX_THREADS=MAX_THREADS,
        ORDERED=ordered,
    )
