"""The Hessian of a dense X, in one read.

Rows with any curvature are centred into a small buffer, whose product with itself is added to the
upper triangle. Unlike a BLAS call, this copies no X, skips flat rows, threads well when d is
small, and gives the same bits for any number of threads. A buffer of float32 halves the time.
"""

from typing import Any

import numpy as np

from ..runtime.jit import helper, inlined, kernel
from ..runtime.numbers import number
from ..runtime.pointers import Pointer, address, clear, on_stack, pointer, pointer_at
from ..runtime.simd import first_lanes, lanes, load, load_masked, store_rounded
from ..runtime.team import bind, share
from ..tile_loss import CURVATURES
from .job import Pass, differentiate, load_coef, prepare, score_rows, span
from .patches import DEPTH, STRIP, add_product, depth_of, strip_of_zeros
from .plan import power_of_two

_TILE_ROWS = 32


def side(columns: int) -> int:
    """The side of a chunk's matrix: the columns and the intercept, in whole strips of any type."""
    return (columns // 16 + 1) * 16


def chunk_count(X: np.ndarray) -> int:
    """As many as keep the chunks' matrices and buffers to a small share of X."""
    affordable = X.nbytes // (16 * 8 * room(X.shape[1]))
    return power_of_two(max(min(affordable, 64), 2 if X.size * X.shape[1] > 4e6 else 1))


def room(columns: int) -> int:
    """Entries for one chunk: its matrix, the buffer plain and weighted, and one row."""
    return side(columns) * (side(columns) + 2 * DEPTH + 1)


@inlined
def _pack(
    row: Pointer, d: int, center: Pointer, curvature: float, plain: Pointer, weighted: Pointer
) -> None:
    like, width = strip_of_zeros(center), lanes(strip_of_zeros(plain))
    for at in range(0, (d // width + 1) * width, STRIP):
        if at + STRIP <= d:
            centred = load(row + at, like) - load(center + at, like)
        else:
            centred = load_masked(row + at, first_lanes(like, d - at)) - load(center + at, like)
        place = (at & -width) * depth_of(plain) + (at & (width - 1))
        store_rounded(plain + place, centred)
        store_rounded(weighted + place, centred * curvature)


@helper
def _gram_chunk(task: tuple[Pass, Pointer, int, Pointer], chunk: int) -> None:
    job, center, chunk_room, kind = task
    n, d, fortran = job.plan.rows, job.plan.columns, job.plan.fortran
    width, most = lanes(strip_of_zeros(kind)), depth_of(kind)
    strips = d // width + 1
    pitch = strips * width
    out = job.room + chunk * chunk_room
    plain, copied = pointer_at(out + pitch * pitch, kind), out + pitch * (pitch + 2 * DEPTH)
    weighted = plain + pitch * most
    clear(out, pitch * pitch)
    curvatures, sums = on_stack(_TILE_ROWS, center), on_stack(2, np.float64)
    depth = 0
    start, stop = span(n, job.plan.chunks, chunk)
    for first in range(start, stop, _TILE_ROWS):
        count = min(_TILE_ROWS, stop - first)
        score_rows(job, first, count, curvatures)
        clear(sums, 2)
        differentiate(job, first, count, curvatures, CURVATURES, sums)
        for row in range(first, first + count):
            curvature, slot = curvatures[row - first], depth * width
            if curvature == 0:
                continue
            if fortran:
                for column in range(d):
                    copied[column] = number(job.X, column * n + row)
                _pack(copied, d, center, curvature, plain + slot, weighted + slot)
            else:
                _pack(job.X + row * d, d, center, curvature, plain + slot, weighted + slot)
            depth += 1
            if depth == most:
                following = job.X + (first + count) * d
                upcoming = address(following), address(following + (0 if fortran else most * d))
                add_product(weighted, plain, strips, depth, out, upcoming)
                depth = 0
    add_product(weighted, plain, strips, depth, out, (0, 0))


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
    kind: Any,
    out: Any,
) -> None:
    """`center` is padded to the matrix's side: with −1, which centres 0 to the intercept's 1.

    `kind` is an empty array of the buffers' type.
    """
    job = prepare(X, fields, workspace, loss, parameters, w)
    load_coef(job)
    task, width = (job, pointer(center), chunk_room, pointer(kind)), lanes(strip_of_zeros(kind))
    share(pointer(board), bind(_gram_chunk, task), job.plan.chunks)
    pitch = (job.plan.columns // width + 1) * width
    for i in range(len(out)):
        for j in range(i, len(out)):
            entry = 0.0
            for chunk in range(job.plan.chunks):
                entry += job.room[chunk * chunk_room + i * pitch + j]
            out[i, j] = out[j, i] = entry
