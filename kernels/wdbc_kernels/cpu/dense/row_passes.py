"""The lesser passes over a dense X: scores, and the Hessian's diagonal."""

from typing import Any

import numpy as np

from ..runtime.jit import helper, kernel
from ..runtime.numbers import number
from ..runtime.pointers import Pointer, clear, on_stack, pointer
from ..runtime.simd import constant, first_lanes, lanes, load, load_masked, multiply_add, total
from ..runtime.team import bind, share
from ..tile_loss import CURVATURES
from .job import Pass, differentiate, load_coef, prepare, score_rows, span

_TILE_ROWS = 512


@helper
def _score_chunk(task: tuple[Pass, Pointer], chunk: int) -> None:
    job, out = task
    tile = on_stack(_TILE_ROWS, out)
    start, stop = span(job.plan.rows, job.plan.chunks, chunk)
    for row in range(start, stop, _TILE_ROWS):
        count = min(_TILE_ROWS, stop - row)
        score_rows(job, row, count, tile)
        for index in range(count):
            out[row + index] = tile[index] + job.w[job.plan.columns]


@kernel
def scores(board: Any, X: Any, fields: Any, workspace: Any, w: Any, out: Any) -> None:
    job = prepare(X, fields, workspace, 0, w, w)
    load_coef(job)
    share(pointer(board), bind(_score_chunk, (job, pointer(out))), job.plan.chunks)


@helper
def _diagonal_chunk(task: tuple[Pass, Pointer, Pointer], chunk: int) -> None:
    job, center, partials = task
    n, d = job.plan.rows, job.plan.columns
    curvatures, sums = on_stack(_TILE_ROWS, center), on_stack(2, np.float64)
    clear(sums, 2)
    out = partials + chunk * (d + 1)
    start, stop = span(n, job.plan.chunks, chunk)
    tile_rows = _TILE_ROWS if job.plan.fortran else max(4, min(64, 4096 // d))
    for row in range(start, stop, tile_rows):
        count = min(tile_rows, stop - row)
        score_rows(job, row, count, curvatures)
        differentiate(job, row, count, curvatures, CURVATURES, sums)
        if job.plan.fortran:
            for j in range(d):
                column, running = job.X + (j * n + row), constant(center, 0)
                for i in range(0, count, lanes(center)):
                    x = load_masked(column + i, first_lanes(center, count - i)) - center[j]
                    running = multiply_add(x * x, load(curvatures + i, center), running)
                out[j] += total(running)
        else:
            for i in range(count):
                entries, curvature = job.X + (row + i) * d, curvatures[i]
                for j in range(d):
                    centred = number(entries, j) - center[j]
                    out[j] += curvature * centred * centred
    out[d] = sums[0]


@kernel
def hessian_diagonal(
    board: Any,
    X: Any,
    fields: Any,
    workspace: Any,
    loss: int,
    parameters: Any,
    w: Any,
    center: Any,
    partials: Any,
) -> None:
    """Adds to a row of `partials` for each chunk."""
    job = prepare(X, fields, workspace, loss, parameters, w)
    load_coef(job)
    task = job, pointer(center), pointer(partials)
    share(pointer(board), bind(_diagonal_chunk, task), job.plan.chunks)
