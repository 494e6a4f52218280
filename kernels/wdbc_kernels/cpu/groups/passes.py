"""Scores, and loss and gradient in one read, of packed columns.

A tile's numbers go through the dense kernels' vector products. A code costs one look-up for the
score and one addition for the gradient, with no multiplication. Those additions take four rows of
each category in turn: sorted data sends a run of them to one level, each waiting for the last, and
the other categories fill the wait. Each chunk of rows has sums of its own.
"""

from typing import Any

from ..dense.job import differentiate, span, tile_at
from ..dense.tiles import Product, multiply_one
from ..runtime.jit import helper, kernel
from ..runtime.pointers import Pointer, on_stack, opaque, pointer
from ..runtime.team import bind, share
from ..tile_loss import SLOPES
from .job import Job, rest_of, score_tile, start_job
from .packed import ROW_STEP

MOST_TILE_ROWS = 256


@helper
def _score_chunk(task: tuple[Job, Pointer], chunk: int) -> None:
    job, out = task
    plan, tile = job.numbers.plan, on_stack(MOST_TILE_ROWS, out)
    intercept = job.numbers.w[plan.columns]
    start, stop = span(plan.rows, plan.chunks, chunk)
    for row in range(start, stop, plan.tile_rows):
        count = min(plan.tile_rows, stop - row)
        score_tile(job, row, count, tile)
        for index in range(count):
            out[row + index] = tile[index] + intercept


@kernel
def scores(board: Any, given: tuple[Any, ...], out: Any) -> None:
    job = start_job(given)
    share(pointer(board), bind(_score_chunk, (job, pointer(out))), job.numbers.plan.chunks)


@helper
def _sum_chunk(task: tuple[Job, Pointer, int], chunk: int) -> None:
    job, rooms, room = task
    plan, width = job.numbers.plan, job.categories
    sums = rooms + chunk * room
    number_sums, gradient = sums + 2, sums + (2 + plan.width)
    slopes = on_stack(MOST_TILE_ROWS, rooms)
    start, stop = span(plan.rows, plan.chunks, chunk)
    for row in range(start, stop, plan.tile_rows):
        count = min(plan.tile_rows, stop - row)
        score_tile(job, row, count, slopes)
        differentiate(job.numbers, row, count, slopes, SLOPES, sums)
        tile, shape = tile_at(job.numbers, row, count, 0)
        multiply_one(shape, Product(tile, slopes, number_sums), True)
        for first in range(0, count if width else 0, ROW_STEP):
            codes = job.codes + (row + first) * width
            a, b, c, d = slopes[first], slopes[first + 1], slopes[first + 2], slopes[first + 3]
            at = 0
            while at < width:
                gradient[codes[at]] += a
                gradient[codes[at + width]] += b
                gradient[codes[at + 2 * width]] += c
                gradient[codes[at + 3 * width]] += d
                at = opaque(at + 1)
        for index in range(count if job.has_rest else 0):
            slope, (begin, end) = slopes[index], rest_of(job, row + index)
            for at in range(begin, end):
                gradient[job.columns[at]] += slope * job.values[at]


@kernel
def loss_grad(board: Any, given: tuple[Any, ...], rooms: Any) -> None:
    """Adds to a row of `rooms` for each chunk.

    It holds the sums of slopes and of values; the numbers' gradient, in the plan's width; then the
    other columns' gradient, and an entry for no level.
    """
    task = start_job(given), pointer(rooms), rooms.shape[1]
    share(pointer(board), bind(_sum_chunk, task), len(rooms))
