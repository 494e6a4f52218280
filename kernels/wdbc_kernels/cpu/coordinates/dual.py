"""Dual coordinate descent, on one thread: each visit needs the one before.

Rows come in random order, which defeats the hardware's prefetching. So while a row is scored, the
entries of a later one are asked for, a cache line at a time.
"""

from typing import Any

import numpy as np

from ...coordinates import GAP, HEIGHT, LENGTH, REACH, REST, ROW_FIELDS, STILL, TARGET, THETA
from ..runtime.jit import inlined, kernel
from ..runtime.pointers import Pointer, address, on_stack, pointer, prefetch
from .prox import apply_prox

_AHEAD = 2  # rows; their places are asked for twice as early
_LONGEST_REST = 16.0  # epochs


@kernel
def squared_lengths(arrays: tuple[Any, Any, Any], out: Any) -> None:
    values, starts = pointer(arrays[0]), pointer(arrays[2])
    for row in range(len(out)):
        at, stop, even, odd = np.int64(starts[row]), np.int64(starts[row + 1]), 0.0, 0.0
        while at + 1 < stop:
            even += np.float64(values[at]) ** 2
            odd += np.float64(values[at + 1]) ** 2
            at += 2
        out[row] = even + odd + (np.float64(values[at]) ** 2 if at < stop else 0.0)


@inlined
def _visit(prox: tuple[int, Pointer, bool], row: Pointer, score: float, length: float) -> float:
    """Makes the row's θ optimal, and returns how far w is to move along x."""
    out, theta, q = on_stack(3, row), row[THETA], row[REACH] * length
    apply_prox(prox[0], (prox[1], prox[2], row[TARGET], score, score + q * theta, q, out))
    row[GAP] = out[2] - theta * score - row[HEIGHT]
    row[THETA], row[HEIGHT] = out[0], out[1]
    return row[REACH] * (theta - out[0])


@kernel
def epoch(
    arrays: tuple[Any, Any, Any],
    loss: int,
    parameters: Any,
    smooth: bool,
    states: Any,
    order: Any,
    weights: Any,
    ones: float,
) -> None:
    values, columns, starts = pointer(arrays[0]), pointer(arrays[1]), pointer(arrays[2])
    rows, w, prox = pointer(states), pointer(weights), (loss, pointer(parameters), smooth)
    intercept, last = weights[-1], len(order) - 1
    for index in range(len(order)):
        later = order[min(index + 2 * _AHEAD, last)]
        prefetch(address(starts + later))
        prefetch(address(rows + ROW_FIELDS * later))
        coming = order[min(index + _AHEAD, last)]
        fetched, fetch_stop = np.int64(starts[coming]), np.int64(starts[coming + 1])
        first, stop = np.int64(starts[order[index]]), np.int64(starts[order[index] + 1])
        at, a, b, c, d = first, intercept, 0.0, 0.0, 0.0
        while at + 8 <= stop:
            if fetched < fetch_stop:
                prefetch(address(values + fetched))
                prefetch(address(columns + fetched))
                fetched += 8
            for four in range(at, at + 8, 4):
                a += values[four] * w[columns[four]]
                b += values[four + 1] * w[columns[four + 1]]
                c += values[four + 2] * w[columns[four + 2]]
                d += values[four + 3] * w[columns[four + 3]]
            at += 8
        for rest in range(at, stop):
            a += values[rest] * w[columns[rest]]
        while fetched < fetch_stop:
            prefetch(address(values + fetched))
            prefetch(address(columns + fetched))
            fetched += 8
        row = rows + ROW_FIELDS * order[index]
        move = _visit(prox, row, a + b + (c + d), row[LENGTH] + ones)
        if move == 0:
            row[REST] = row[STILL]
            row[STILL] = min(2 * row[STILL] + 1, _LONGEST_REST)
            continue
        row[STILL] = 0
        intercept += move * ones
        for entry in range(first, stop):
            w[columns[entry]] += move * values[entry]
    weights[-1] = intercept


@kernel
def block(
    gram: Any, loss: int, parameters: Any, smooth: bool, states: Any, scores: Any, sweeps: int
) -> None:
    rows, prox = pointer(states), (loss, pointer(parameters), smooth)
    for _ in range(sweeps):
        for index in range(len(scores)):
            move = _visit(prox, rows + ROW_FIELDS * index, scores[index], gram[index, index])
            if move != 0:
                for other in range(len(scores)):
                    scores[other] += move * gram[index, other]
