"""Loss and gradient in one read of a dense X.

Each small tile gives its scores, the loss turns them into slopes, and the tile, still in cache,
gives its share of the gradient. A C-ordered chunk is read as four distant runs of rows at once,
because a core fetches several streams faster than one.
"""

from typing import Any

import numpy as np

from ..runtime.jit import helper, inlined, kernel
from ..runtime.pointers import Pointer, clear, entry_bytes, on_stack, pointer, pointer_at
from ..runtime.team import bind, share
from ..tile_loss import SLOPES, apply_loss
from .job import Pass, clear_scores, gather, intercept_of, load_coef, prepare, shrink, span, tile_at
from .plan import TILE_ROOM, Plan
from .tiles import Product, multiply_both, multiply_one

_FLOAT32_RUN = 1024  # most rows summed in float32 before the sum moves to float64

Rule = tuple[Any, Any, bool, float, float]  # the fields of an UpdateRule


def room(plan: Plan, dtype: np.dtype) -> int:
    """Entries of the arithmetic's type that the chunks need."""
    return plan.chunks * (plan.width + 16) * (1 if dtype == np.float64 else 3)


@inlined
def partial_of(job: Pass, chunk: int) -> Pointer:
    """A chunk's float64 gradient, intercept's entry and value; then its float32 running sums."""
    per_entry = 1 if entry_bytes(job.coef) == 8 else 3
    return pointer_at(job.room + chunk * (job.plan.width + 16) * per_entry, np.float64)


@helper
def _sum_rows(job: Pass, chunk: int) -> None:
    plan, coef = job.plan, job.coef
    by_row = not plan.fortran
    scores, slopes = on_stack(TILE_ROOM, coef), on_stack(TILE_ROOM, coef)
    y_room, weight_room = on_stack(TILE_ROOM, coef), on_stack(TILE_ROOM, coef)
    clear(y_room, 16)  # stray subnormals in unused lanes would be slow
    partial = partial_of(job, chunk)
    sums = partial + plan.width
    in_float32 = entry_bytes(coef) == 4
    running = pointer_at(sums + 16 if in_float32 else partial, coef)
    clear(partial, (plan.width + 16) * (3 if in_float32 else 2) // 2)

    row, stop = span(plan.rows, plan.chunks, chunk)
    gap = (stop - row) >> 2 if by_row else 0
    runs_end, left = row + gap, stop - row
    last_tile, last_shape = tile_at(job, row, 0, 0)
    last_count = unflushed = 0
    while left or last_count:
        if gap and row == runs_end:
            row, gap = stop - left, 0  # up to three rows follow the four runs
        count = min(plan.tile_rows, 4 * (runs_end - row) if gap else left)
        tile, shape = tile_at(job, row, count, gap)
        y = gather(plan.y, plan.y_bytes, row, count, gap, y_room)
        weights = gather(plan.weights, plan.weight_bytes, row, count, gap, weight_room)
        clear_scores(scores, count)
        scoring, summing = Product(tile, coef, scores), Product(last_tile, slopes, running)
        if count == last_count:
            multiply_both(shape, scoring, summing, by_row)
        else:
            if last_count:
                multiply_one(last_shape, summing, not by_row)
            if count:
                multiply_one(shape, scoring, by_row)
        intercept = intercept_of(job)
        apply_loss(job.loss, (job.parameters, scores, y, weights, count, intercept, SLOPES, sums))
        unflushed += last_count
        if in_float32 and (unflushed >= _FLOAT32_RUN or count == 0):
            for column in range(plan.columns):
                partial[column] += running[column]
            clear(running, plan.width)
            unflushed = 0
        scores, slopes = slopes, scores
        last_tile, last_shape, last_count = tile, shape, count
        left -= count
        row += count >> 2 if gap else count


@inlined
def add_partials(job: Pass, gradient: Pointer) -> float:
    """The summed loss. Writes the gradient's d + 1 entries."""
    plan = job.plan
    clear(gradient, plan.columns + 1)
    value = 0.0
    for chunk in range(plan.chunks):
        partial = partial_of(job, chunk)
        for column in range(plan.columns):
            gradient[column] += partial[column]
        gradient[plan.columns] += partial[plan.width]
        value += partial[plan.width + 1]
    return value


@helper
def _sum_by_rows(board: Pointer, job: Pass, gradient: Pointer) -> float:
    load_coef(job)
    share(board, bind(_sum_rows, job), job.plan.chunks)
    return add_partials(job, gradient)


@kernel
def loss_grad(
    board: Any, X: Any, fields: Any, workspace: Any, loss: int, parameters: Any, w: Any, out: Any
) -> float:
    job = prepare(X, fields, workspace, loss, parameters, w)
    return _sum_by_rows(pointer(board), job, pointer(out))


@inlined
def update(w: Any, gradient: Any, size: float, rule: Rule) -> float:
    """`UpdateRule.apply`, in place. Returns the penalty before it."""
    center, scale, intercept, l1, l2 = rule
    d = len(w) - 1
    shift, penalty = size * gradient[d], 0.0
    if l1 or l2:
        for j in range(d):
            penalty += abs(w[j]) * (l1 + 0.5 * l2 * abs(w[j]))
    for j in range(d):
        step = size * scale[j]
        moved = w[j] - step * (gradient[j] - center[j] * gradient[d] + l2 * w[j])
        moved = shrink(moved, step * l1)
        shift += center[j] * (moved - w[j])
        w[j] = moved
    if intercept:
        w[d] -= shift
    return penalty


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
    """A pass and an update for each step. Changes w."""
    job = prepare(X, fields, workspace, loss, parameters, w)
    for index in range(len(steps)):
        values[index] = _sum_by_rows(pointer(board), job, pointer(gradient))
        values[index] += update(w, gradient, steps[index], rule)
