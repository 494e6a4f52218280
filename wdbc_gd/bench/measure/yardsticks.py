"""Workloads that measure the processor: its memory ceiling, and how fast it is at the moment."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np

from wdbc_kernels.cpu.ceiling import STREAMS, read_all

from ..results import Entry
from .contest import Call, Contestant, checked

REFERENCES = ["memory", "arithmetic"]

_THREADED_BYTES = 256 << 10  # smaller problems run on one thread
_TASK_BYTES = 8 << 20  # enough work to dwarf handing it to a thread
_TASKS_A_THREAD = 4
_FIRST_CACHE_ENTRIES = 2048


def ceilings(X: np.ndarray) -> list[Contestant]:
    """Every way to read X. The fastest is the ceiling."""
    total = X.sum(dtype=np.float64)
    reads = []
    for streams in STREAMS:
        entry = Entry(f"read, {streams} at once", "ceiling")
        # Entries are of order 1, so this is the error of their mean.
        entry.error = checked(entry.name, abs(read_all(X, streams) - total) / X.size, 1e-4)
        reads.append(Contestant(entry, partial(read_all, X, streams)))
    return reads


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="wdbc-gd reference")


def _scan(parts: list[np.ndarray], reduce: np.ufunc, threads: int) -> Call:
    """Reduce each part, over and over if it is small, in one call that is free of the GIL."""
    tasks = [
        np.broadcast_to(part, (math.ceil(_TASK_BYTES / part.nbytes), part.size)) for part in parts
    ]
    spread = map if threads == 1 else _pool(threads).map
    return lambda: list(spread(partial(reduce.reduce, axis=1), tasks))


def references(X: np.ndarray, threads: int) -> list[Contestant]:
    """The workloads that `compare` divides by.

    They share no code with the kernels, or a regression in that code would cancel out. Changing
    them makes saved results incomparable, unless their names change too.
    """
    if X.nbytes < _THREADED_BYTES:
        threads = 1
    tasks = threads * _TASKS_A_THREAD
    cached = np.ones(_FIRST_CACHE_ENTRIES)
    flat = X.ravel(order="K") if X.size >= _FIRST_CACHE_ENTRIES else cached
    calls = [
        _scan(np.array_split(flat, tasks) if threads > 1 else [flat] * tasks, np.maximum, threads),
        _scan([cached] * tasks, np.add, threads),
    ]
    return [
        Contestant(Entry(name, "reference"), call)
        for name, call in zip(REFERENCES, calls, strict=True)
    ]
