"""The surroundings of a solve."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from typing import Any

import numpy as np

from wdbc_kernels.residence import device_of

from ..rows import Rows

_LEAST_THREADED_ENTRIES = 1 << 17


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _OneBlasThread:
    """The limit is the whole process's, so it lasts until the last of concurrent fits ends."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        take, free = self._lock.acquire, self._lock.release  # so that no child inherits it held
        with suppress(AttributeError):  # Windows has no fork
            os.register_at_fork(before=take, after_in_parent=free, after_in_child=free)

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = _thread_pools().limit(limits=1, user_api="blas")
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


_one_blas_thread = _OneBlasThread()


@contextmanager
def solving(rows: Rows) -> Iterator[None]:
    """Solvers look for overflow themselves, and BLAS threads would spin against the kernels'."""
    threaded = rows.has_threads and math.prod(rows.shape) >= _LEAST_THREADED_ENTRIES
    block = getattr(rows, "block", None)
    there = device_of(block.X) if block and block.backend.on_device else nullcontext()
    with np.errstate(all="ignore"), _one_blas_thread if threaded else nullcontext(), there:
        yield
