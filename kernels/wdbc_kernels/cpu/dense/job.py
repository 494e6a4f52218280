"""What the threads of a pass over a dense X share, and the steps that all such passes take."""

from typing import Any, NamedTuple

import numpy as np

from ..runtime.jit import helper, inlined
from ..runtime.pointers import Pointer, aligned, clear, on_stack, opaque, pointer, pointer_at
from ..runtime.simd import constant, lanes, store
from ..tile_loss import apply_loss
from .plan import TILE_ROOM, Plan, read_plan
from .tiles import Product, Shape, multiply_one


class Pass(NamedTuple):
    X: Pointer
    plan: Plan
    loss: int
    parameters: Pointer
    w: Pointer  # float64, as given
    has_intercept: bool  # whether w ends in one
    coef: Pointer  # without the intercept, zero-padded, in the type of the arithmetic
    room: Pointer  # the chunks' own


@inlined
def prepare(X: Any, fields: Any, workspace: Any, loss: int, parameters: Any, w: Any) -> Pass:
    coef = aligned(pointer(workspace))
    plan = read_plan(pointer(fields))
    given = loss, pointer(parameters), pointer(w), len(w) > plan.columns
    return Pass(pointer(X), plan, *given, coef, coef + plan.width)


@inlined
def intercept_of(job: Pass) -> float:
    return job.w[job.plan.columns] if job.has_intercept else 0.0


@helper
def load_coef(job: Pass) -> None:
    for column in range(job.plan.columns):
        job.coef[column] = job.w[column]
    clear(job.coef + job.plan.columns, job.plan.width - job.plan.columns)


@inlined
def span(total: int, parts: int, part: int) -> tuple[int, int]:
    """The bounds of one of some nearly equal parts, cut at whole cache lines."""
    stop = total if part == parts - 1 else (total * (part + 1) // parts) & -16
    return (total * part // parts) & -16, stop


@inlined
def _gather_from(source: Pointer, count: int, gap: int, out: Pointer) -> None:
    if gap == 0:
        for row in range(count):
            out[row] = source[row]
    else:
        at = 0
        while at < count:
            out[at], out[at + 1] = source[0], source[gap]
            out[at + 2], out[at + 3] = source[2 * gap], source[3 * gap]
            source, at = source + 1, opaque(at + 4)


@inlined
def gather(place: int, size: int, row: int, count: int, gap: int, out: Pointer) -> Pointer:
    """Copy y or the weights of a tile: neighbouring rows, or in turn from four runs `gap` apart.

    Returns `out`, or null if there is nothing at `place`.
    """
    if size == 8:
        _gather_from(pointer_at(place, np.float64) + row, count, gap, out)
    elif size == 4:
        _gather_from(pointer_at(place, np.float32) + row, count, gap, out)
    return out if place else pointer_at(0, out)


@inlined
def clear_scores(scores: Pointer, count: int) -> None:
    """For so few entries, a call to memset would cost more than this loop."""
    at = 0
    while at < count:
        store(scores + at, constant(scores, 0))
        store(scores + at + lanes(scores), constant(scores, 0))
        at = opaque(at + 2 * lanes(scores))


@inlined
def tile_at(job: Pass, row: int, count: int, gap: int) -> tuple[Pointer, Shape]:
    """Where some whole rows start, and their shape. See `gather` for `gap`."""
    n, d = job.plan.rows, job.plan.columns
    if job.plan.fortran:
        return job.X + row, Shape(n, 4 * n, d, count)
    return job.X + row * d, Shape(gap * d, d, count, d) if gap else Shape(d, 4 * d, count, d)


@helper
def score_rows(job: Pass, row: int, count: int, scores: Pointer) -> None:
    """The scores of neighbouring rows, without the intercept."""
    tile, shape = tile_at(job, row, count, 0)
    clear_scores(scores, count)
    multiply_one(shape, Product(tile, job.coef, scores), not job.plan.fortran)


@helper
def differentiate(
    job: Pass, row: int, count: int, scores: Pointer, wanted: int, sums: Pointer
) -> None:
    """Turn the scores of neighbouring rows into weighted slopes or curvatures."""
    plan = job.plan
    y = gather(plan.y, plan.y_bytes, row, count, 0, on_stack(TILE_ROOM, scores))
    weights = gather(plan.weights, plan.weight_bytes, row, count, 0, on_stack(TILE_ROOM, scores))
    intercept = intercept_of(job)
    apply_loss(job.loss, (job.parameters, scores, y, weights, count, intercept, wanted, sums))


@inlined
def shrink(value: float, amount: float) -> float:
    """Move a coefficient towards 0, and not past it."""
    return value - (amount if value > amount else -amount if value < -amount else value)
