"""Loss and gradient of a dense X so wide that threads share out its columns.

A band of rows is read twice: for each chunk's share of the scores, then for its gradient.
"""

from typing import Any

import numpy as np

from ..runtime.jit import helper, inlined, kernel
from ..runtime.pointers import Pointer, clear, entry_bytes, on_stack, pointer
from ..runtime.team import bind, share
from ..tile_loss import SLOPES
from .job import Pass, clear_scores, differentiate, prepare, span
from .plan import BAND_BYTES, TILE_ROOM, Plan
from .tiles import Product, Shape, multiply_one

Band = tuple[Pass, int, int, Pointer]  # the job, its first row, its rows, and the gradient

# With few rows, copies of w and of the gradient would cost as much as X. So they are made a strip
# at a time, on the stack, where they stay in the cache. Rows from memory need longer runs.
_NEAR_STRIP, _FAR_STRIP = 1024, 16384
_STRIP_ROOM = _FAR_STRIP + 32


def room(plan: Plan, dtype: np.dtype) -> int:
    """Each chunk's scores."""
    return plan.chunks * TILE_ROOM


@inlined
def _strip(job: Pass) -> int:
    is_cached = job.plan.rows * job.plan.columns * entry_bytes(job.X) <= BAND_BYTES
    return _NEAR_STRIP if is_cached else _FAR_STRIP


@inlined
def _piece(job: Pass, row: int, count: int, start: int, stop: int) -> tuple[Pointer, Shape]:
    n, d = job.plan.rows, job.plan.columns
    if job.plan.fortran:
        return job.X + (start * n + row), Shape(n, 4 * n, stop - start, count)
    return job.X + (row * d + start), Shape(d, 4 * d, count, stop - start)


@helper
def _score(band: Band, chunk: int) -> None:
    job, row, count, _ = band
    first, last = span(job.plan.columns, job.plan.chunks, chunk)
    coef, scores = on_stack(_STRIP_ROOM, job.coef), job.room + chunk * TILE_ROOM
    clear_scores(scores, count)
    for start in range(first, last, _strip(job)):
        width, w = min(_strip(job), last - start), job.w + start
        for column in range(width):
            coef[column] = w[column]
        clear(coef + width, 16)
        piece, shape = _piece(job, row, count, start, start + width)
        multiply_one(shape, Product(piece, coef, scores), not job.plan.fortran)


@helper
def _sum(band: Band, turn: int) -> None:
    job, row, count, gradient = band
    plan, sums = job.plan, on_stack(_STRIP_ROOM, job.coef)
    first, last = span(plan.columns, plan.chunks, plan.chunks - 1 - turn)  # still cached first
    for start in range(first, last, _strip(job)):
        width, out = min(_strip(job), last - start), gradient + start
        piece, shape = _piece(job, row, count, start, start + width)
        clear(sums, width + 16)
        multiply_one(shape, Product(piece, job.room, sums), plan.fortran != 0)
        if row == 0:
            for column in range(width):
                out[column] = sums[column]
        else:
            for column in range(width):
                out[column] += sums[column]


@kernel
def loss_grad(
    board: Any, X: Any, fields: Any, workspace: Any, loss: int, parameters: Any, w: Any, out: Any
) -> float:
    job = prepare(X, fields, workspace, loss, parameters, w)
    plan, sums = job.plan, on_stack(2, np.float64)
    clear(sums, 2)
    for row in range(0, plan.rows, plan.tile_rows):
        count = min(plan.tile_rows, plan.rows - row)
        band = job, row, count, pointer(out)
        share(pointer(board), bind(_score, band), plan.chunks)
        for chunk in range(1, plan.chunks):
            for index in range(count):
                job.room[index] += job.room[chunk * TILE_ROOM + index]
        differentiate(job, row, count, job.room, SLOPES, sums)
        share(pointer(board), bind(_sum, band), plan.chunks)
    out[plan.columns] = sums[0]
    return sums[1]
