"""Copy some columns out of a CSR matrix, on all threads."""

from typing import Any

import numpy as np

from ..dense.job import span
from ..groups.packed import chunk_count
from ..runtime.jit import helper, kernel
from ..runtime.pointers import pointer, read_only
from ..runtime.team import bind, share, together


def take_columns(X: Any, columns: np.ndarray) -> Any:
    from scipy import sparse

    places, chunks = np.full(X.shape[1], -1, np.int32), chunk_count(X.nnz, 1)
    places[columns] = np.arange(len(columns))
    given = tuple(map(read_only, (X.data, X.indices, X.indptr))), places, chunks
    starts = np.zeros_like(X.indptr)
    together(_take, *given, starts, np.empty(0, X.dtype), np.empty(0, X.indices.dtype))
    np.cumsum(starts, out=starts)
    values, indices = np.empty(starts[-1], X.dtype), np.empty(starts[-1], X.indices.dtype)
    if starts[-1]:
        together(_take, *given, starts, values, indices)
    return sparse.csr_array((values, indices, starts), shape=(X.shape[0], len(columns)))


@helper
def _take_chunk(task: tuple[Any, ...], chunk: int) -> None:
    entries, columns, begins, places, rows, chunks, starts, values, indices, counts = task
    first, last = span(rows, chunks, chunk)
    for row in range(first, last):
        if counts:
            kept = 0
            for at in range(begins[row], begins[row + 1]):
                kept += places[columns[at]] >= 0
            starts[row + 1] = kept
            continue
        at, slot, stop = begins[row] + 0, starts[row] + 0, starts[row + 1]
        while slot < stop:  # an unwanted entry is overwritten, as a branch would be mispredicted
            values[slot], indices[slot] = entries[at], places[columns[at]]
            at, slot = at + 1, slot + (indices[slot] >= 0)


@kernel
def _take(
    board: Any, X: Any, places: Any, chunks: int, starts: Any, values: Any, indices: Any
) -> None:
    """With no room for `values`, it counts each row's entries into `starts`."""
    given = pointer(X[0]), pointer(X[1]), pointer(X[2]), pointer(places), len(starts) - 1, chunks
    out = pointer(starts), pointer(values), pointer(indices), len(values) == 0
    share(pointer(board), bind(_take_chunk, given + out), chunks)
