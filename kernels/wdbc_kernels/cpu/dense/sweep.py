"""Stochastic descent over a dense X, on one thread: each update needs the one before."""

from typing import Any

import numpy as np

from ..runtime.jit import inlined, kernel
from ..runtime.numbers import number
from ..runtime.pointers import (
    CACHE_LINE,
    Pointer,
    address,
    clear,
    entry_bytes,
    on_stack,
    opaque,
    pointer,
    pointer_at,
    prefetch,
)
from ..runtime.simd import (
    constant,
    first_lanes,
    load,
    load_masked,
    multiply_add,
    store,
    total,
    where,
)
from ..tile_loss import SLOPES, apply_loss
from .plan import Plan, read_plan

LOOKAHEAD = 6  # shuffled rows defeat the hardware's prefetching, so ask this many rows early
_MOST_PREFETCHED = 2048  # bytes of a row; the hardware picks up a longer one by itself

# The rows of the state, each padded with zeros. The intercept is that of the centred columns.
COEF, CENTER, SCALE, ITERATES, _ROW, _GRADIENT = range(6)
STATE_ROWS = 6


@inlined
def _entry(place: int, size: int, row: int) -> float:
    if size == 8:
        return pointer_at(place, np.float64)[row]
    return pointer_at(place, np.float32)[row]


@inlined
def row_slope(
    plan: Plan, loss: int, parameters: Pointer, row: int, score: float, sums: Pointer
) -> float:
    """One row's weighted slope. Adds its weighted value to `sums[1]`."""
    weight = _entry(plan.weights, plan.weight_bytes, row) if plan.weights else 1.0
    if weight == 0:
        return 0.0
    # Whole vectors, since loading one from smaller stores stalls.
    lanes, terms = on_stack(16, sums), on_stack(2, sums)
    for at in (0, 4):
        store(lanes + at, constant(sums, score))
        store(lanes + 8 + at, constant(sums, _entry(plan.y, plan.y_bytes, row)))
    clear(terms, 2)
    apply_loss(loss, (parameters, lanes, lanes + 8, pointer_at(0, sums), 1, 0.0, SLOPES, terms))
    sums[1] += weight * terms[1]
    return weight * lanes[0]


@inlined
def prefetch_target(plan: Plan, row: int) -> None:
    prefetch(plan.y + row * plan.y_bytes)
    if plan.weights:
        prefetch(plan.weights + row * plan.weight_bytes)


@inlined
def _centre_and_score(X: Pointer, plan: Plan, row: int, state: Pointer) -> float:
    d, coef = plan.columns, state + COEF * plan.width
    center, centred = state + CENTER * plan.width, state + _ROW * plan.width
    if plan.fortran:
        score = 0.0
        for j in range(d):
            centred[j] = number(X, j * plan.rows + row) - center[j]
            score += centred[j] * coef[j]
        return score
    entries, at = X + row * d, 0
    even = odd = constant(state, 0)
    while at + 4 <= d:
        x = load(entries + at, state) - load(center + at, state)
        store(centred + at, x)
        even, odd = odd, multiply_add(x, load(coef + at, state), even)
        at = opaque(at + 4)
    x = load_masked(entries + at, first_lanes(state, d - at)) - load(center + at, state)
    store(centred + at, x)
    return total(multiply_add(x, load(coef + at, state), even) + odd)


@kernel
def sweep(
    matrix: Any,
    fields: Any,
    loss: int,
    parameters: Any,
    states: Any,
    steps: Any,
    order: Any,
    settings: tuple[int, bool, bool, float, float],
) -> float:
    """Updates `states`, with the intercept last in each padded row. Returns the losses met."""
    batch_size, average, fit_intercept, l1, l2 = settings
    X, plan, state = pointer(matrix), read_plan(pointer(fields)), pointer(states)
    d, width = plan.columns, plan.width
    coef, scale, iterates = state + COEF * width, state + SCALE * width, state + ITERATES * width
    centred, gradient = state + _ROW * width, state + _GRADIENT * width
    intercept, intercepts = coef[width - 1], 0.0
    prefetched = 0 if plan.fortran else min(d * entry_bytes(X) + CACHE_LINE - 1, _MOST_PREFETCHED)
    sums = on_stack(2, state)
    clear(sums, 2)
    for update in range(len(steps)):
        first, step = update * batch_size, steps[update]
        stop = min(first + batch_size, len(order))
        share, slopes = 1 / (stop - first), 0.0
        slope = 0.0
        for position in range(first, stop):
            upcoming = order[min(position + LOOKAHEAD, len(order) - 1)]
            prefetch_target(plan, upcoming)
            for offset in range(0, prefetched, CACHE_LINE):
                prefetch(address(X + upcoming * d) + offset)
            score = _centre_and_score(X, plan, order[position], state) + intercept
            slope = share * row_slope(plan, loss, pointer(parameters), order[position], score, sums)
            slopes += slope
            if position + 1 < stop:  # the last row joins in the update's own loop
                for at in range(0, d, 4):
                    added = multiply_add(
                        load(centred + at, state), slope, load(gradient + at, state)
                    )
                    store(gradient + at, added)
        at = 0
        while at < d:
            w, lane_step = load(coef + at, state), step * load(scale + at, state)
            direction = multiply_add(load(centred + at, state), slope, l2 * w)
            if batch_size > 1:
                direction += load(gradient + at, state)
                store(gradient + at, constant(state, 0))
            w -= lane_step * direction
            if l1:
                limit = l1 * lane_step
                w -= where(w > limit, limit, where(w < -limit, -limit, w))
            store(coef + at, w)
            if average:
                store(iterates + at, load(iterates + at, state) + w)
            at = opaque(at + 4)
        if fit_intercept:
            intercept -= step * slopes
        intercepts += intercept
    coef[width - 1], iterates[width - 1] = intercept, intercepts
    return sums[1]
