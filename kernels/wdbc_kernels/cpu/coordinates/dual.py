"""Dual coordinate descent, for one model or a vector of them. Each visit needs the one before.

Rows come in random order, which defeats the hardware's prefetching. So while a row is scored, the
entries of a later one are asked for, a cache line at a time.
"""

from typing import Any

import numpy as np

from ...coordinates import GAP, HEIGHT, LENGTH, REACH, REST, ROW_FIELDS, STILL, TARGET, THETA
from ..runtime.jit import inlined, kernel
from ..runtime.pointers import Pointer, address, clear, on_stack, pointer, pointer_at, prefetch
from ..runtime.simd import double_width, load, multiply_add, store
from .prox import AIM, LANES, OFFSET, ROOM, SCORE, SLOPE, VALUE, Q, Y, apply_prox

_AHEAD = 2  # rows; their places are asked for twice as early
_LONGEST_REST = 16.0  # epochs


@kernel
def squared_lengths(arrays: tuple[Any, Any, Any], scales: Any, out: Any) -> None:
    values, columns, starts = pointer(arrays[0]), pointer(arrays[1]), pointer(arrays[2])
    for row in range(len(out)):
        even = odd = 0.0
        for at in range(starts[row], starts[row + 1]):
            scale = scales[columns[at]] if len(scales) else 1.0
            even, odd = odd, even + scale * np.float64(values[at]) ** 2
        out[row] = even + odd


@inlined
def _pose(row: Pointer, score: float, length: float, io: Pointer) -> None:
    io[Y], io[SCORE], io[Q] = row[TARGET], score, row[REACH] * length
    io[AIM] = score + io[Q] * row[THETA]


@inlined
def _settle(row: Pointer, io: Pointer, sums: Pointer) -> float:
    """Takes the row's optimal θ, and returns how far w is to move along x."""
    theta, reach = row[THETA], row[REACH]
    row[GAP] = io[VALUE] - theta * io[SCORE] - row[HEIGHT]
    sums[0] += reach * row[GAP]
    sums[1] += reach * (io[SLOPE] - theta)
    sums[2] += reach * (io[OFFSET] - row[HEIGHT])
    row[THETA], row[HEIGHT] = io[SLOPE], io[OFFSET]
    return reach * (theta - io[SLOPE])


@inlined
def _rest(row: Pointer, move: float, epoch: int) -> None:
    row[REST] = epoch + 1 + row[STILL] * (move == 0)
    row[STILL] = min(2 * row[STILL] + 1, _LONGEST_REST) * (move == 0)


@kernel
def awake(places: Any, count: int, epoch: int, out: Any) -> int:
    """Lists the rows that count and do not rest, in any of the states at these addresses."""
    listed = 0
    for index in range(count):
        wanted = False
        for place in places:
            row = pointer_at(place + 8 * ROW_FIELDS * index, np.float64)
            if row[REACH] != 0 and row[REST] <= epoch:
                wanted = True
                break
        out[listed], listed = index, listed + wanted
    return listed


@kernel
def epoch(
    arrays: tuple[Any, Any, Any],
    scales: Any,
    loss: tuple[int, Any, bool],
    places: Any,
    order: Any,
    number: int,
    weights: Any,
    ones: Any,
    sums: Any,
    bounded: Any,
) -> None:
    values, columns, starts = pointer(arrays[0]), pointer(arrays[1]), pointer(arrays[2])
    rows, w = pointer_at(places[0], np.float64), pointer(weights)
    intercept, last, io = weights[-1], len(order) - 1, on_stack(ROOM, w)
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
        _pose(row, a + b + (c + d), row[LENGTH] + ones[0], io)
        apply_prox(loss[0], (pointer(loss[1]), loss[2], io))
        move = _settle(row, io, pointer(sums))
        _rest(row, move, number)
        intercept += move * ones[0]
        if move != 0 and len(bounded):
            for entry in range(first, stop):
                own = pointer(bounded) + 3 * np.int64(columns[entry])
                own[0] += move * values[entry] * (scales[columns[entry]] if len(scales) else 1.0)
                w[columns[entry]] = min(max(own[0], own[1]), own[2])
        elif move != 0 and len(scales):
            for entry in range(first, stop):
                w[columns[entry]] += move * values[entry] * scales[columns[entry]]
        elif move != 0:
            for entry in range(first, stop):
                w[columns[entry]] += move * values[entry]
    weights[-1] = intercept


@kernel
def epochs(
    arrays: tuple[Any, Any, Any],
    scales: Any,
    loss: tuple[int, Any, bool],
    places: Any,
    order: Any,
    number: int,
    weights: Any,
    ones: Any,
    sums: Any,
) -> None:
    """`epoch` for up to LANES models. `weights` has a line of LANES for each column."""
    values, columns, starts = pointer(arrays[0]), pointer(arrays[1]), pointer(arrays[2])
    w, last, models = pointer(weights), len(order) - 1, len(places)
    intercepts, zero = w + (len(weights) - LANES), double_width(w)
    io, moves = on_stack(ROOM, w), on_stack(LANES, w)
    clear(io, ROOM)
    clear(moves, LANES)
    for index in range(len(order)):
        later, coming = order[min(index + 2 * _AHEAD, last)], order[min(index + _AHEAD, last)]
        prefetch(address(starts + later))
        for lane in range(models):
            prefetch(places[lane] + 8 * ROW_FIELDS * later)
        for at in range(starts[coming], starts[coming + 1], 8):
            prefetch(address(values + at))
            prefetch(address(columns + at))
        following, own = order[min(index + 1, last)], order[index]
        for at in range(starts[following], starts[following + 1]):
            prefetch(address(w + LANES * np.int64(columns[at])))
        even, odd = load(intercepts, zero), zero
        for at in range(starts[own], starts[own + 1]):
            line = load(w + LANES * np.int64(columns[at]), zero)
            even, odd = odd, multiply_add(line, values[at], even)
        store(io + SCORE, even + odd)
        for lane in range(models):
            row = pointer_at(places[lane], w) + ROW_FIELDS * own
            _pose(row, io[SCORE + lane], row[LENGTH] + ones[lane], io + lane)
        apply_prox(loss[0], (pointer(loss[1]), loss[2], io))
        for lane in range(models):
            row, moves[lane] = pointer_at(places[lane], w) + ROW_FIELDS * own, 0
            if row[REACH]:
                moves[lane] = _settle(row, io + lane, pointer(sums) + 3 * lane)
                _rest(row, moves[lane], number)
                intercepts[lane] += moves[lane] * ones[lane]
        move = load(moves, zero)
        for at in range(starts[own], starts[own + 1]):
            line = w + LANES * np.int64(columns[at])
            value = values[at] * (scales[columns[at]] if len(scales) else 1.0)
            store(line, multiply_add(move, value, load(line, zero)))


@kernel
def block(gram: Any, loss: tuple[int, Any, bool], states: Any, scores: Any, sweeps: int) -> None:
    rows = pointer(states)
    io, sums = on_stack(ROOM, rows), on_stack(3, rows)
    for _ in range(sweeps):
        for index in range(len(scores)):
            _pose(rows + ROW_FIELDS * index, scores[index], gram[index, index], io)
            apply_prox(loss[0], (pointer(loss[1]), loss[2], io))
            move = _settle(rows + ROW_FIELDS * index, io, sums)
            if move != 0:
                for other in range(len(scores)):
                    scores[other] += move * gram[index, other]
