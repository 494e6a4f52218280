"""Loss and gradient of a dense X so wide that threads share out its columns.

A band of rows is read twice: for each chunk's share of the scores, then for its gradient.
"""

from typing import Any

import numpy as np

from ..runtime.jit import helper, inlined, kernel
from ..runtime.pointers import Pointer, clear, on_stack, pointer
from ..runtime.team import bind, share
from ..tile_loss import SLOPES
from .job import Pass, clear_scores, differentiate, prepare, span
from .plan import TILE_ROOM, Plan
from .tiles import Product, Shape, multiply_one

Band = tuple[Pass, int, int, Pointer]  # the job, its first row, its rows, and the gradient


def room(plan: Plan, dtype: np.dtype) -> int:
    """Each chunk's scores, then the band's gradient."""
    return plan.chunks * TILE_ROOM + plan.width


@inlined
def _piece(job: Pass, row: int, count: int, start: int, stop: int) -> tuple[Pointer, Shape]:
    n, d = job.plan.rows, job.plan.columns
    if job.plan.fortran:
        return job.X + (start * n + row), Shape(n, 4 * n, stop - start, count)
    return job.X + (row * d + start), Shape(d, 4 * d, count, stop - start)


@helper
def _score(band: Band, chunk: int) -> None:
    job, row, count, _ = band
    start, stop = span(job.plan.columns, job.plan.chunks, chunk)
    piece, shape = _piece(job, row, count, start, stop)
    scores = job.room + chunk * TILE_ROOM
    if row == 0:
        for column in range(start, stop):
            job.coef[column] = job.w[column]
    clear_scores(scores, count)
    multiply_one(shape, Product(piece, job.coef + start, scores), not job.plan.fortran)


@helper
def _sum(band: Band, turn: int) -> None:
    job, row, count, gradient = band
    plan = job.plan
    start, stop = span(plan.columns, plan.chunks, plan.chunks - 1 - turn)  # still cached first
    piece, shape = _piece(job, row, count, start, stop)
    sums = job.room + plan.chunks * TILE_ROOM
    clear(sums + start, stop - start)
    multiply_one(shape, Product(piece, job.room, sums + start), plan.fortran != 0)
    if row == 0:
        clear(gradient + start, stop - start)
    for column in range(start, stop):
        gradient[column] += sums[column]


@kernel
def loss_grad(
    board: Any, X: Any, fields: Any, workspace: Any, loss: int, parameters: Any, w: Any, out: Any
) -> float:
    job = prepare(X, fields, workspace, loss, parameters, w)
    plan, sums = job.plan, on_stack(2, np.float64)
    clear(job.coef + plan.columns, plan.width - plan.columns)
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
