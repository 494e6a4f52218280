"""Find the table in a CSR matrix of numbers and one-hot categories, and pack it.

One read notes, for each column, the latest column that ever comes before it in a row, or that it
holds something other than 1, which makes it a number. Neighbouring columns of ones are then one
category for as long as none comes after another of them. A second read moves the entries.

A few rows are tried first: they need no more numbers and categories than all rows do.
"""

from typing import Any

import numpy as np

from ..dense.job import span
from ..runtime.jit import helper, kernel
from ..runtime.pointers import pointer, read_only
from ..runtime.team import bind, share, together
from .packed import LEAST_CHUNK_ENTRIES, Packed, blank_codes, chunk_count

_TRIED_ROWS = 64
_MOST_CELLS_PER_ENTRY = 1.5  # so that a table never has more bytes than its CSR matrix
_NUMBER = np.iinfo(np.int64).max


def regrouped(X: Any) -> Packed | None:
    """None unless X is a table, and large enough to gain by it."""
    (n, d), entries = X.shape, int(X.indptr[-1])
    if entries < max(LEAST_CHUNK_ENTRIES, 2 * d):
        return None
    step, most_cells = max(n // _TRIED_ROWS, 1), _MOST_CELLS_PER_ENTRY * entries / n
    if (X.indptr[1::step] - X.indptr[:-1:step]).max() > most_cells:
        return None
    arrays, cells = tuple(map(read_only, (X.data, X.indices, X.indptr))), np.empty(d, np.int64)
    for stride, chunks in [(step, 1), (1, chunk_count(entries, d))]:
        latest = np.full((chunks, d), -1, np.int64)
        numbers, categories = together(_survey, arrays, stride, latest, cells)
        if numbers + categories > most_cells:
            return None
    table, codes = np.zeros((n, numbers), X.dtype, order="F"), blank_codes(X.shape, categories)
    together(_move, arrays, chunk_count(entries, 1), cells, table.reshape(-1, order="F"), codes)
    return Packed(X.shape, table, np.flatnonzero(cells >= 0), codes, np.flatnonzero(cells < 0))


@helper
def _survey_chunk(task: tuple[Any, ...], chunk: int) -> None:
    values, columns, starts, n, stride, rooms, d, chunks = task
    latest = rooms + chunk * d
    start, stop = span(n, chunks, chunk)
    for row in range(start, stop, stride):
        previous = -1
        for at in range(starts[row], starts[row + 1]):
            column = columns[at]
            # Entries out of order could hide two of one category, so they count as numbers too.
            noted = previous if (values[at] == 1) & (previous < column) else _NUMBER
            if noted > latest[column]:
                latest[column] = noted
            previous = max(previous, column)


@kernel
def _survey(
    board: Any, arrays: tuple[Any, ...], stride: int, latest: Any, cells: Any
) -> tuple[int, int]:
    """Counts numbers and categories. A column's cell is its number's index, or ~ its category's."""
    X, n = (pointer(arrays[0]), pointer(arrays[1]), pointer(arrays[2])), len(arrays[2]) - 1
    chunks, d = latest.shape
    share(pointer(board), bind(_survey_chunk, (*X, n, stride, pointer(latest), d, chunks)), chunks)
    numbers = categories = 0
    first = -1  # the first column of the open category; −1 if there is none
    for column in range(d):
        noted = -1
        for chunk in range(chunks):
            noted = max(noted, latest[chunk, column])
        if noted == _NUMBER:
            cells[column], numbers, first = numbers, numbers + 1, -1
        else:
            if noted >= first:
                categories, first = categories + 1, column
            cells[column] = -categories
    return numbers, categories


@helper
def _move_chunk(task: tuple[Any, ...], chunk: int) -> None:
    values, columns, starts, n, chunks, cells, numbers, codes, categories = task
    start, stop = span(n, chunks, chunk)
    for row in range(start, stop):
        row_codes = codes + row * categories
        for at in range(starts[row], starts[row + 1]):
            cell = cells[columns[at]]
            if cell >= 0:
                numbers[cell * n + row] = values[at]
            else:
                row_codes[~cell] = columns[at]


@kernel
def _move(
    board: Any, arrays: tuple[Any, ...], chunks: int, cells: Any, numbers: Any, codes: Any
) -> None:
    X, n = (pointer(arrays[0]), pointer(arrays[1]), pointer(arrays[2])), len(arrays[2]) - 1
    task = *X, n, chunks, pointer(cells), pointer(numbers), pointer(codes), codes.shape[1]
    share(pointer(board), bind(_move_chunk, task), chunks)
