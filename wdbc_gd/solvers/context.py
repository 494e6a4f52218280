"""The surroundings of a solve."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np

from wdbc_kernels.residence import device_of
from wdbc_kernels.threads import one_blas_thread

from ..rows import Rows

_LEAST_THREADED_ENTRIES = 1 << 17


def solving(rows: Rows) -> AbstractContextManager[Any]:
    """Solvers look for overflow themselves, and BLAS threads would spin against the kernels'."""
    threaded = rows.has_threads and math.prod(rows.shape) >= _LEAST_THREADED_ENTRIES
    block = getattr(rows, "block", None)
    X = block.X if block and block.backend.on_device else None
    return _around(X, threaded) if threaded or X is not None else np.errstate(all="ignore")


@contextmanager
def _around(X: Any, threaded: bool) -> Iterator[None]:
    with np.errstate(all="ignore"), one_blas_thread if threaded else nullcontext(), device_of(X):
        yield
