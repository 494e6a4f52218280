"""Losses and gradients of many models in one read of a dense X.

Arithmetic bounds such a pass, not memory. So each tile is first copied to float64 in one layout,
whatever X's type and order, and the next is fetched while this one is multiplied. The models'
scores become slopes either one model at a time, by any loss, or together, by softmax.
"""

import math
from typing import Any, NamedTuple

from ..runtime.jit import helper, inlined, kernel
from ..runtime.numbers import number
from ..runtime.pointers import (
    CACHE_LINE,
    Pointer,
    address,
    aligned,
    clear,
    entry_bytes,
    on_stack,
    pointer,
    prefetch,
)
from ..runtime.simd import (
    constant,
    double_width,
    first_lanes,
    lanes,
    load,
    load_masked,
    store,
    total,
    where,
)
from ..runtime.team import bind, share
from ..runtime.vector_math import exp, log1p
from ..tile_loss import SLOPES, apply_loss
from .job import gather, span
from .many_patches import GROUP, PATCH_COLUMNS, Tile, add_gradients, add_scores
from .patches import STRIP
from .plan import Plan, power_of_two, read_plan

SOFTMAX, SCORES = -1, -2  # in place of a loss's address

_MOST_HEIGHT = 128
_TILE_ENTRIES = 4096 if STRIP == 8 else 16384  # narrower patches need longer runs to pay
_LEAST_CHUNK_PRODUCTS = 1 << 18
_TAIL = 8  # entries after each model's line, for its intercept or its two sums; they also keep
# the lines of a power-of-two width out of each other's cache sets


class _Job(NamedTuple):
    X: Pointer
    plan: Plan
    models: int
    loss: int
    parameters: Pointer
    targets: Pointer  # `target_fields` of each model; for softmax, of all
    coef: Pointer
    room: Pointer
    scores: Pointer  # the result of SCORES


def planned(plan: Plan, models: int) -> Plan:
    """The single pass's plan, cut for so many models. The chunks' room is a small share of X."""
    width = -(-plan.columns // PATCH_COLUMNS) * PATCH_COLUMNS
    height = max(min(max(_TILE_ENTRIES // width, 32), _MOST_HEIGHT, plan.rows // 16) & -8, 8)
    plan = plan._replace(width=width, tile_rows=height)
    entries = plan.rows * plan.columns
    affordable = max(entries // (32 * _chunk_room.py_func(plan, models)), 2)
    worthwhile = min(plan.rows * width * models // _LEAST_CHUNK_PRODUCTS, plan.rows // 32)
    return plan._replace(chunks=power_of_two(min(affordable, worthwhile, 64)))


def room(plan: Plan, models: int) -> int:
    return 8 + models * (plan.width + _TAIL) + plan.chunks * _chunk_room.py_func(plan, models)


@inlined
def _chunk_room(plan: Plan, models: int) -> int:
    """For its gradients, a tile and the tile's factors."""
    return (models + plan.tile_rows) * (plan.width + _TAIL) + models * plan.tile_rows


@inlined
def _pack(job: _Job, first: int, count: int, tile: Tile) -> None:
    n, d, like = job.plan.rows, job.plan.columns, double_width(tile.rows)
    if job.plan.fortran:
        for column in range(d):
            source = job.X + (column * n + first)
            for ahead in range(0, count * entry_bytes(source), CACHE_LINE):
                prefetch(address(source + count) + ahead)
            for row in range(count):
                tile.rows[row * tile.pitch + column] = number(source, row)
        return
    whole = d & -lanes(like)
    for row in range(count):
        source, out = job.X + (first + row) * d, tile.rows + row * tile.pitch
        for at in range(0, whole, lanes(like)):
            store(out + at, load(source + at, like))
        if whole < d:
            store(out + whole, load_masked(source + whole, first_lanes(like, d - whole)))


@helper
def _softmax(
    tile: Tile, count: int, y: Pointer, weights: Pointer, intercepts: Pointer, sums: Pointer
) -> None:
    """The true class's slope is minus the others' sum, which keeps a sure row's tiny slopes."""
    zero = double_width(tile.factors)
    for row in range(0, count, lanes(zero)):
        z, label = tile.factors + row, load(y + row, zero)
        top, own = constant(zero, -math.inf), zero
        for model in range(tile.models):
            score = load(z + model * tile.height, zero) + intercepts[model * tile.pitch]
            store(z + model * tile.height, score)
            top, own = where(score > top, score, top), where(label == model, score, own)
        others = own_odds = zero
        for model in range(tile.models):
            odds = exp(load(z + model * tile.height, zero) - top)
            store(z + model * tile.height, odds)
            others += where(label == model, 0, odds)
            own_odds = where(label == model, odds, own_odds)
        weight = load(weights + row, zero) if address(weights) else constant(zero, 1)
        counted = first_lanes(zero, count - row) & (weight != 0)
        value = log1p(others + (own_odds - 1)) + (top - own)
        sums[1] += total(where(counted, weight * value, 0))
        factor = weight / (others + own_odds)
        for model in range(tile.models):
            odds = where(label == model, -others, load(z + model * tile.height, zero))
            slope = where(counted, factor * odds, 0)
            store(z + model * tile.height, slope)
            sums[model * tile.pitch] += total(slope)


@helper
def _sum_chunk(job: _Job, chunk: int) -> None:
    plan, models = job.plan, job.models
    height, pitch = plan.tile_rows, plan.width + _TAIL
    gradients = job.room + chunk * _chunk_room(plan, models)
    clear(gradients, _chunk_room(plan, models))
    rows = gradients + models * pitch
    turns = (1 if job.loss == SCORES else 2) * -(-models // GROUP) * plan.width // PATCH_COLUMNS
    step = 0 if plan.fortran else -(-plan.columns * entry_bytes(job.X) // turns)
    tile = Tile(rows, rows + height * pitch, height, plan.width, pitch, models, step)
    y_room, weight_room = on_stack(_MOST_HEIGHT, rows), on_stack(_MOST_HEIGHT, rows)
    clear(y_room, _MOST_HEIGHT)
    clear(weight_room, _MOST_HEIGHT)
    start, stop = span(plan.rows, plan.chunks, chunk)
    for first in range(start, stop, height):
        count = min(height, stop - first)
        _pack(job, first, count, tile)
        clear(tile.factors, models * height)
        fetched = add_scores(tile, count, job.coef, address(job.X + (first + count) * plan.columns))
        for model in range(1 if job.loss == SOFTMAX else models):
            z, at, given = tile.factors + model * height, model * pitch + plan.width, job.targets
            if job.loss == SCORES:
                for row in range(count):
                    job.scores[model * plan.rows + first + row] = z[row] + job.coef[at]
                continue
            given, sums = given + 4 * model, gradients + at
            y = gather(given[0], given[1], first, count, 0, y_room)
            weights = gather(given[2], given[3], first, count, 0, weight_room)
            if job.loss == SOFTMAX:
                _softmax(tile, count, y, weights, job.coef + at, sums)
            else:
                arguments = (job.parameters, z, y, weights, count, job.coef[at], SLOPES, sums)
                apply_loss(job.loss, arguments)
        if job.loss != SCORES:
            add_gradients(tile, count, gradients, fetched)


@kernel
def sums(
    board: Any,
    X: Any,
    fields: Any,
    workspace: Any,
    loss: int,
    parameters: Any,
    targets: Any,
    W: Any,
    out: Any,
) -> None:
    """`out` has a row for each model: its scores, or else zeros to add its sums to."""
    plan, coef, models = read_plan(pointer(fields)), aligned(pointer(workspace)), len(W)
    d, pitch = plan.columns, plan.width + _TAIL
    clear(coef, models * pitch)
    for model in range(models):
        for column in range(d):
            coef[model * pitch + column] = W[model, column]
        coef[model * pitch + plan.width] = W[model, d]
    rest, given = coef + models * pitch, pointer(targets)
    job = _Job(pointer(X), plan, models, loss, pointer(parameters), given, coef, rest, pointer(out))
    share(pointer(board), bind(_sum_chunk, job), plan.chunks)
    for chunk in range(0 if loss == SCORES else plan.chunks):
        for model in range(models):
            partial = rest + (chunk * _chunk_room(plan, models) + model * pitch)
            for column in range(d):
                out[model, column] += partial[column]
            out[model, d] += partial[plan.width]
            out[model, d + 1] += partial[plan.width + 1]
