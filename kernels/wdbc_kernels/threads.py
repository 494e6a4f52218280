"""Python threads for work that releases the GIL, each with a BLAS that runs on it alone."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")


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


one_blas_thread = _OneBlasThread()


def in_threads(function: Callable[[Any], T], items: Sequence[Any], backend: Any) -> list[T]:
    """The function of each item, on so many threads, or on as many as that backend has."""
    threads = backend if isinstance(backend, int) else getattr(backend, "threads", 1)
    if (threads := min(threads, len(items))) <= 1:
        return [function(item) for item in items]
    context = copy_context()  # NumPy's error state is in it
    with one_blas_thread, ThreadPoolExecutor(threads, "wdbc-gd") as pool:
        return list(pool.map(lambda item: context.copy().run(function, item), items))
