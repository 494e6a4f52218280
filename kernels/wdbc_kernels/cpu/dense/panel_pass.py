"""Loss and gradient from rows copied into panels, where a vector holds entries of one column.

Scores then need no sums across a vector's lanes. The copy pays for rows so short that they would
leave most of a vector empty, and for a small X that descent reads many times.
"""

from typing import Any

import numpy as np

from ..runtime.jit import helper, inlined, kernel
from ..runtime.numbers import number
from ..runtime.pointers import Pointer, aligned, clear, on_stack, opaque, pointer
from ..runtime.simd import constant, double_width, lanes, load, multiply_add, store, total
from ..runtime.team import bind, share
from ..tile_loss import SLOPES
from .fused_pass import Rule, add_partials, partial_of, update
from .job import Pass, differentiate, load_coef, prepare, span
from .plan import Plan

_MOST_HEIGHT = 64  # rows in a panel: four double-width vectors of float32
_TILE_ROWS = 512
_TILE_ENTRIES = 2048  # so that a tile is still in the first cache for its gradient
_MOST_NARROW_COLUMNS = 3
_NARROW_TILE_ROOM = _TILE_ROWS * _MOST_NARROW_COLUMNS
_MOST_DESCENT_COLUMNS = 64
_RUNNING_ROOM = 16 * _MOST_DESCENT_COLUMNS


def suits_pass(plan: Plan) -> bool:
    return plan.columns <= _MOST_NARROW_COLUMNS and not (plan.fortran or plan.by_columns)


def suits_descent(plan: Plan) -> bool:
    return plan.chunks == 1 and plan.rows >= _MOST_HEIGHT and plan.columns <= _MOST_DESCENT_COLUMNS


def room_for_copy(plan: Plan) -> int:
    return (plan.rows + _MOST_HEIGHT) * plan.columns + 16


@inlined
def _pack(job: Pass, row: int, count: int, panels: Pointer, d: int, fortran: bool) -> None:
    row_stride, column_stride = (1, job.plan.rows) if fortran else (d, 1)
    height = 4 * lanes(double_width(panels))
    for first in range(0, count, height):
        for column in range(d):
            source = job.X + ((row + first) * row_stride + column * column_stride)
            out = panels + (first * d + column * height)
            if first + height <= count:
                for at in range(height):
                    out[at] = number(source, at * row_stride)
            else:
                for at in range(height):
                    out[at] = number(source, at * row_stride) if first + at < count else 0


@helper
def _sum_tile(
    job: Pass, row: int, count: int, panels: Pointer, running: Pointer, sums: Pointer
) -> None:
    """Adds to a vector in `running` for each column, and to the loss's two `sums`."""
    wide, columns = double_width(panels), job.plan.columns
    step = lanes(wide)
    scores = on_stack(_TILE_ROWS, panels)
    x = panels
    for first in range(0, count, 4 * step):
        a = b = c = d = wide
        column = 0
        while column < columns:
            factor = constant(wide, job.coef[column])
            a = multiply_add(load(x, wide), factor, a)
            b = multiply_add(load(x + step, wide), factor, b)
            c = multiply_add(load(x + 2 * step, wide), factor, c)
            d = multiply_add(load(x + 3 * step, wide), factor, d)
            x, column = x + 4 * step, opaque(column + 1)
        for at, vector in enumerate((a, b, c, d)):
            store(scores + (first + at * step), vector)
    differentiate(job, row, count, scores, SLOPES, sums)
    clear(scores + count, -count & (4 * step - 1))
    x = panels
    for first in range(0, count, 4 * step):
        slopes = scores + first
        a, b = load(slopes, wide), load(slopes + step, wide)
        c, d = load(slopes + 2 * step, wide), load(slopes + 3 * step, wide)
        column = 0
        while column < columns:
            added = multiply_add(load(x + step, wide), b, load(x, wide) * a)
            added = multiply_add(load(x + 2 * step, wide), c, added)
            added = multiply_add(load(x + 3 * step, wide), d, added)
            store(running + column * step, load(running + column * step, wide) + added)
            x, column = x + 4 * step, opaque(column + 1)


@inlined
def _flush(running: Pointer, columns: int, gradient: Pointer) -> None:
    wide = double_width(running)
    for column in range(columns):
        gradient[column] += total(load(running + column * lanes(wide), wide))
        store(running + column * lanes(wide), wide)


@helper
def _sum_chunk(job: Pass, chunk: int) -> None:
    panels, running = on_stack(_NARROW_TILE_ROOM, job.coef), on_stack(_RUNNING_ROOM, job.coef)
    partial = partial_of(job, chunk)
    clear(running, 16 * _MOST_NARROW_COLUMNS)
    clear(partial, job.plan.width + 2)
    start, stop = span(job.plan.rows, job.plan.chunks, chunk)
    for row in range(start, stop, _TILE_ROWS):
        count = min(_TILE_ROWS, stop - row)
        if job.plan.columns == 2:  # with a constant stride, the copy is made in vectors
            _pack(job, row, count, panels, 2, False)
        else:
            _pack(job, row, count, panels, _MOST_NARROW_COLUMNS, False)
        _sum_tile(job, row, count, panels, running, partial + job.plan.width)
        _flush(running, job.plan.columns, partial)


@kernel
def loss_grad(
    board: Any, X: Any, fields: Any, workspace: Any, loss: int, parameters: Any, w: Any, out: Any
) -> float:
    job = prepare(X, fields, workspace, loss, parameters, w)
    load_coef(job)
    share(pointer(board), bind(_sum_chunk, job), job.plan.chunks)
    return add_partials(job, pointer(out))


@kernel
def descend(
    board: Any,
    X: Any,
    fields: Any,
    workspace: Any,
    loss: int,
    parameters: Any,
    w: Any,
    gradient: Any,
    steps: Any,
    rule: Rule,
    values: Any,
) -> None:
    """As `fused_pass.descend`, on one thread and a copy of the whole X."""
    job = prepare(X, fields, workspace, loss, parameters, w)
    n, d = job.plan.rows, job.plan.columns
    panels, running = aligned(job.room), on_stack(_RUNNING_ROOM, job.coef)
    sums = on_stack(2, np.float64)
    tile_rows = min(max(_TILE_ENTRIES // d & -_MOST_HEIGHT, _MOST_HEIGHT), _TILE_ROWS)
    _pack(job, 0, n, panels, d, job.plan.fortran != 0)
    clear(running, _RUNNING_ROOM)
    for index in range(len(steps)):
        load_coef(job)
        clear(sums, 2)
        for row in range(0, n, tile_rows):
            _sum_tile(job, row, min(tile_rows, n - row), panels + row * d, running, sums)
        clear(pointer(gradient), d)
        _flush(running, d, pointer(gradient))
        gradient[d], values[index] = sums[0], sums[1]
        values[index] += update(w, gradient, steps[index], rule)
