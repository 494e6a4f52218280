"""The Hessian of a dense X, in one read.

Rows with any curvature are centred into a small buffer, whose product with itself is added to the
upper triangle. Unlike a BLAS call, this copies no X, skips flat rows, threads well when d is
small, and gives the same bits for any number of threads.
"""

from typing import Any

import numpy as np

from .jit import helper, inlined, kernel
from .job import Pass, differentiate, load_coef, prepare, score_rows, span
from .plan import power_of_two
from .pointers import Pointer, clear, on_stack, opaque, pointer
from .simd import Lanes, constant, load, multiply_add, store
from .team import bind, share
from .tile_loss import CURVATURES

_DEPTH = 96  # rows in the buffer
_PANEL = 12  # columns stored together: three vectors, times four rows of sums, fill the registers
_PANEL_SIZE = _DEPTH * _PANEL
_TILE_ROWS = 32


def side(columns: int) -> int:
    """The side of a chunk's matrix: the columns and the intercept, in whole panels."""
    return (columns // _PANEL + 1) * _PANEL


def chunk_count(X: np.ndarray) -> int:
    """As many as keep the chunks' matrices and buffers to a small share of X."""
    affordable = X.nbytes // (16 * 8 * room(X.shape[1]))
    return power_of_two(max(min(affordable, 64), 2 if X.size * X.shape[1] > 4e6 else 1))


def room(columns: int) -> int:
    """Entries for one chunk: its matrix, the buffer plain and weighted, and one row."""
    return side(columns) * (side(columns) + 2 * _DEPTH + 1)


@inlined
def _accumulate(out: Pointer, a: Lanes, b: Lanes, c: Lanes) -> None:
    store(out, load(out, out) + a)
    store(out + 4, load(out + 4, out) + b)
    store(out + 8, load(out + 8, out) + c)


@inlined
def _multiply_patch(left: Pointer, right: Pointer, depth: int, out: Pointer, pitch: int) -> None:
    """Add four columns of one panel, times a whole panel, to a 4 × 12 patch."""
    a0 = a1 = a2 = b0 = b1 = b2 = c0 = c1 = c2 = d0 = d1 = d2 = constant(out, 0)
    at = 0
    while at < depth * _PANEL:
        x0, x1, x2 = load(right + at, out), load(right + at + 4, out), load(right + at + 8, out)
        f = constant(out, left[at])
        a0, a1, a2 = multiply_add(f, x0, a0), multiply_add(f, x1, a1), multiply_add(f, x2, a2)
        f = constant(out, left[at + 1])
        b0, b1, b2 = multiply_add(f, x0, b0), multiply_add(f, x1, b1), multiply_add(f, x2, b2)
        f = constant(out, left[at + 2])
        c0, c1, c2 = multiply_add(f, x0, c0), multiply_add(f, x1, c1), multiply_add(f, x2, c2)
        f = constant(out, left[at + 3])
        d0, d1, d2 = multiply_add(f, x0, d0), multiply_add(f, x1, d1), multiply_add(f, x2, d2)
        at = opaque(at + _PANEL)
    _accumulate(out, a0, a1, a2)
    _accumulate(out + pitch, b0, b1, b2)
    _accumulate(out + 2 * pitch, c0, c1, c2)
    _accumulate(out + 3 * pitch, d0, d1, d2)


@helper
def _multiply_buffer(plain: Pointer, weighted: Pointer, depth: int, out: Pointer, d: int) -> None:
    panels = d // _PANEL + 1
    pitch = panels * _PANEL
    for panel in range(panels):
        for row in range(0, min((panel + 1) * _PANEL, d + 1), 4):
            left = weighted + (row // _PANEL * _PANEL_SIZE + row % _PANEL)
            patch = out + (row * pitch + panel * _PANEL)
            _multiply_patch(left, plain + panel * _PANEL_SIZE, depth, patch, pitch)


@inlined
def _pack(
    row: Pointer, center: Pointer, curvature: float, panels: int, plain: Pointer, weighted: Pointer
) -> None:
    for panel in range(panels):
        for part in range(0, _PANEL, 4):
            at, to = panel * _PANEL + part, panel * _PANEL_SIZE + part
            centred = load(row + at, center) - load(center + at, center)
            store(plain + to, centred)
            store(weighted + to, centred * curvature)


@helper
def _gram_chunk(task: tuple[Pass, Pointer, int], chunk: int) -> None:
    job, center, chunk_room = task
    n, d, fortran = job.plan.rows, job.plan.columns, job.plan.fortran
    panels = d // _PANEL + 1
    pitch = panels * _PANEL
    out = job.room + chunk * chunk_room
    plain = out + pitch * pitch
    weighted, copied = plain + pitch * _DEPTH, plain + 2 * pitch * _DEPTH
    clear(out, pitch * pitch)
    clear(copied, pitch)
    copied[d] = 1
    # Whole panels of a C-ordered row are packed in place; all else goes through `copied`.
    direct = 0 if fortran else panels - 1
    rest, rest_packed = direct * _PANEL, direct * _PANEL_SIZE
    row_stride, column_stride = (1, n) if fortran else (d, 1)
    curvatures, sums = on_stack(_TILE_ROWS, center), on_stack(2, np.float64)
    depth = 0
    start, stop = span(n, job.plan.chunks, chunk)
    for row in range(start, stop, _TILE_ROWS):
        count = min(_TILE_ROWS, stop - row)
        score_rows(job, row, count, curvatures)
        clear(sums, 2)
        differentiate(job, row, count, curvatures, CURVATURES, sums)
        for index in range(count):
            curvature = curvatures[index]
            if curvature == 0:
                continue
            entries, slot = job.X + (row + index) * row_stride, depth * _PANEL
            for column in range(rest, d):
                copied[column] = entries[column * column_stride]
            _pack(entries, center, curvature, direct, plain + slot, weighted + slot)
            slot += rest_packed
            _pack(
                copied + rest,
                center + rest,
                curvature,
                panels - direct,
                plain + slot,
                weighted + slot,
            )
            depth += 1
            if depth == _DEPTH:
                _multiply_buffer(plain, weighted, depth, out, d)
                depth = 0
    _multiply_buffer(plain, weighted, depth, out, d)


@kernel
def hessian(
    board: Any,
    X: Any,
    fields: Any,
    workspace: Any,
    loss: int,
    parameters: Any,
    w: Any,
    center: Any,
    chunk_room: int,
    out: Any,
) -> None:
    """`center` is padded with zeros to the matrix's side."""
    job = prepare(X, fields, workspace, loss, parameters, w)
    load_coef(job)
    share(pointer(board), bind(_gram_chunk, (job, pointer(center), chunk_room)), job.plan.chunks)
    for i in range(len(out)):
        for j in range(i, len(out)):
            entry = 0.0
            for chunk in range(job.plan.chunks):
                entry += job.room[chunk * chunk_room + i * len(center) + j]
            out[i, j] = out[j, i] = entry
