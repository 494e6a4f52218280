"""Coordinate descent on a quadratic model of a few sparse columns, and copying those out."""

from typing import Any

import numpy as np

from ..dense.job import shrink
from ..runtime.jit import kernel
from ..runtime.pointers import pointer


@kernel
def count_entries(arrays: tuple[Any, Any, Any], places: Any, counts: Any) -> None:
    """Column `place` is counted at `place` + 1, and all unwanted ones at 0."""
    columns, place, count = pointer(arrays[1]), pointer(places), pointer(counts) + 1
    for at in range(arrays[2][-1]):
        count[place[columns[at]]] += 1


@kernel
def copy_entries(
    arrays: tuple[Any, Any, Any], places: Any, ends: Any, values: Any, rows: Any
) -> None:
    entries, columns, starts = pointer(arrays[0]), pointer(arrays[1]), arrays[2]
    place, end = pointer(places), pointer(ends)
    value, row_of = pointer(values), pointer(rows)
    for row in range(len(starts) - 1):
        for at in range(starts[row], starts[row + 1]):
            column = place[columns[at]]
            if column >= 0:
                value[end[column]], row_of[end[column]] = entries[at], row
                end[column] += 1


@kernel
def sweep(
    arrays: tuple[Any, Any, Any], model: tuple[Any, ...], order: Any, coef: Any, moves: Any
) -> None:
    values, rows, starts = pointer(arrays[0]), pointer(arrays[1]), pointer(arrays[2])
    curvatures, slopes, bends, means, l1, l2 = model
    move, curvature, total, mass = pointer(moves), pointer(curvatures), 0.0, 0.0
    for row in range(len(moves)):
        total += curvature[row] * move[row]
        mass += curvature[row]
    for column in order:
        old, bend, mean = coef[column], bends[column], means[column]
        first, stop = np.int64(starts[column]), np.int64(starts[column + 1])
        at, even, odd = first, slopes[column] - mean * total, 0.0
        while at + 1 < stop:
            even += values[at] * curvature[rows[at]] * move[rows[at]]
            odd += values[at + 1] * curvature[rows[at + 1]] * move[rows[at + 1]]
            at += 2
        if at < stop:
            even += values[at] * curvature[rows[at]] * move[rows[at]]
        new = shrink(old * bend - (even + odd), l1) / (bend + l2) if bend + l2 > 0 else old
        if new != old:
            coef[column], step = new, new - old
            total += step * mean * mass
            for entry in range(first, stop):
                move[rows[entry]] += step * values[entry]
