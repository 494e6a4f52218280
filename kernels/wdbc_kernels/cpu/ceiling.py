"""Plain threaded reads of an array: the speed that a pass over it can hope for."""

from typing import Any

import numpy as np

from .dense.job import span
from .runtime.jit import helper, kernel
from .runtime.pointers import Pointer, pointer, read_only
from .runtime.simd import constant, lanes, load, total
from .runtime.team import bind, share, together

STREAMS = (1, 2, 4, 8)  # which is fastest depends on the processor
_CHUNK_BYTES = 256 << 10


@helper
def _sum_chunk(job: tuple[Pointer, int, int, int, Pointer], chunk: int) -> None:
    values, size, chunks, streams, sums = job
    start, stop = span(size, chunks, chunk)
    # Eight vectors a step, shared evenly among the streams.
    step = 8 // streams * lanes(values)
    run = (stop - start) // streams // step * step
    offsets = [(k % streams) * run + k // streams * lanes(values) for k in range(8)]
    o0, o1, o2, o3, o4, o5, o6, o7 = offsets
    a = b = c = d = constant(values, 0)
    for at in range(start, start + run, step):
        here = values + at
        a += load(here + o0, values) + load(here + o4, values)
        b += load(here + o1, values) + load(here + o5, values)
        c += load(here + o2, values) + load(here + o6, values)
        d += load(here + o3, values) + load(here + o7, values)
    sums[chunk] = total(a + b + c + d)
    for at in range(start + streams * run, stop):
        sums[chunk] += values[at]


@kernel
def _sum(board: Any, values: Any, streams: int, sums: Any) -> None:
    job = (pointer(values), len(values), len(sums), streams, pointer(sums))
    share(pointer(board), bind(_sum_chunk, job), len(sums))


def read_all(X: np.ndarray, streams: int) -> float:
    """The sum of a contiguous array, with each thread reading `streams` places at once."""
    sums = np.empty(min(max(X.nbytes // _CHUNK_BYTES, 1), 256))
    together(_sum, read_only(X), streams, sums)
    return float(sums.sum())
