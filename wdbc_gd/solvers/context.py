"""The surroundings of a solve."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np

from wdbc_kernels.residence import device_of
from wdbc_kernels.threads import one_blas_thread

from ..rows import Rows

_LEAST_THREADED_ENTRIES = 1 << 17


@contextmanager
def solving(rows: Rows) -> Iterator[None]:
    """Solvers look for overflow themselves, and BLAS threads would spin against the kernels'."""
    threaded = rows.has_threads and math.prod(rows.shape) >= _LEAST_THREADED_ENTRIES
    block = getattr(rows, "block", None)
    there = device_of(block.X) if block and block.backend.on_device else nullcontext()
    with np.errstate(all="ignore"), one_blas_thread if threaded else nullcontext(), there:
        yield
