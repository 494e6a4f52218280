"""Coordinate descent on a quadratic model of a few sparse columns, and copying those out."""

from typing import Any

import numpy as np

from ..dense.job import shrink
from ..runtime.jit import helper, kernel
from ..runtime.pointers import pointer
from ..runtime.team import bind, share


@helper
def _count_chunk(task: tuple[Any, ...], chunk: int) -> None:
    columns, starts, cuts, place, counts, width = task
    count = counts + chunk * width
    for at in range(starts[cuts[chunk]], starts[cuts[chunk + 1]]):
        count[place[columns[at]]] += 1


@kernel
def count_entries(
    board: Any, arrays: tuple[Any, Any, Any], cuts: Any, places: Any, counts: Any
) -> None:
    """For each chunk of rows. A wanted column's place counts from 1, and all others have 0."""
    entries = pointer(arrays[1]), pointer(arrays[2]), pointer(cuts)
    task = entries + (pointer(places), pointer(counts), counts.shape[1])  # noqa: RUF005
    share(pointer(board), bind(_count_chunk, task), len(counts))


@helper
def _copy_chunk(task: tuple[Any, ...], chunk: int) -> None:
    entries, columns, starts, cuts, place, ends, width, values, rows = task
    end = ends + chunk * width
    for row in range(cuts[chunk], cuts[chunk + 1]):
        for at in range(starts[row], starts[row + 1]):
            # Unwanted entries all go to one spare slot: a branch would be mispredicted.
            column = place[columns[at]]
            slot = end[column]
            values[slot], rows[slot], end[column] = entries[at], row, slot + (column != 0)


@kernel
def copy_entries(
    board: Any,
    arrays: tuple[Any, Any, Any],
    cuts: Any,
    places: Any,
    ends: Any,
    values: Any,
    rows: Any,
) -> None:
    """`ends` says where each chunk's entries of each place begin."""
    X = pointer(arrays[0]), pointer(arrays[1]), pointer(arrays[2]), pointer(cuts)
    out = pointer(places), pointer(ends), ends.shape[1], pointer(values), pointer(rows)
    share(pointer(board), bind(_copy_chunk, X + out), len(ends))


@kernel
def weigh(arrays: tuple[Any, Any, Any], roots: Any, weighed: Any, sums: Any) -> None:
    """`sums` gets each column's unit, and its weighed products with the roots and itself."""
    values, rows, starts = pointer(arrays[0]), pointer(arrays[1]), arrays[2]
    root, out = pointer(roots), pointer(weighed)
    for column in range(len(starts) - 1):
        first, stop = starts[column], starts[column + 1]
        unit = 1e-150
        for at in range(first, stop):
            unit = max(unit, abs(values[at]))
        scale, total, squares = 1 / unit, 0.0, 0.0
        for at in range(first, stop):
            entry = np.float32(scale * values[at] * root[rows[at]])
            out[at] = entry
            total += entry * root[rows[at]]
            squares += np.float64(entry) ** 2
        sums[0, column], sums[1, column], sums[2, column] = unit, unit * total, unit**2 * squares


@kernel
def sweep(
    arrays: tuple[Any, Any, Any], model: tuple[Any, ...], order: Any, coef: Any, moves: Any
) -> None:
    values, rows, starts = pointer(arrays[0]), pointer(arrays[1]), pointer(arrays[2])
    roots, units, slopes, bends, means, l1, l2 = model
    move, total, mass = pointer(moves), 0.0, 0.0
    for row in range(len(moves)):
        total += roots[row] * move[row]
        mass += roots[row] * roots[row]
    for column in order:
        old, bend, mean = coef[column], bends[column], means[column]
        first, stop = np.int64(starts[column]), np.int64(starts[column + 1])
        at, a, b, c, d = first, 0.0, 0.0, 0.0, 0.0
        while at + 4 <= stop:
            a += values[at] * move[rows[at]]
            b += values[at + 1] * move[rows[at + 1]]
            c += values[at + 2] * move[rows[at + 2]]
            d += values[at + 3] * move[rows[at + 3]]
            at += 4
        for rest in range(at, stop):
            a += values[rest] * move[rows[rest]]
        slope = slopes[column] - mean * total + units[column] * (a + b + (c + d))
        new = shrink(old * bend - slope, l1) / (bend + l2) if bend + l2 > 0 else old
        if new != old:
            coef[column], step = new, (new - old) * units[column]
            total += (new - old) * mean * mass
            for entry in range(first, stop):
                move[rows[entry]] += step * values[entry]
