"""Where Dask's blocks are kept and worked on: a cluster's workers, or this process.

A handle stands for a value that stays where it was computed.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, Protocol
from uuid import uuid4

import cloudpickle
import dask
from dask.base import get_scheduler


class Workers(Protocol):
    remote: bool

    def compute(self, delayed: Sequence[Any]) -> list[Any]:
        """Handles to the values of delayed objects."""

    def map(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
        """Handles to the results. Handles among the arguments, or in lists there, become values."""

    def survey(self, function: Callable[[Any], Any], handles: Sequence[Any]) -> list[Any]:
        """A quick `function` of each value."""

    def keep(self, handles: Sequence[Any]) -> None:
        """Take these as the blocks that `visit` works on."""

    def visit(self, function: Callable[[list[Any]], Any]) -> list[Any]:
        """`function` of the blocks that each worker keeps."""


def active_workers() -> Workers:
    """Those of the `distributed.Client` that Dask itself would use, if there is one."""
    client = getattr(get_scheduler(), "__self__", None)
    return Cluster(client) if hasattr(client, "who_has") else ThisProcess()


class ThisProcess:
    """Dask's local scheduler computes the blocks. After that, the backend's threads suffice."""

    remote = False

    def compute(self, delayed: Sequence[Any]) -> list[Any]:
        return list(dask.compute(*delayed))

    def map(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
        return list(map(function, *arguments))

    def survey(self, function: Callable[[Any], Any], handles: Sequence[Any]) -> list[Any]:
        return _survey(function, handles)

    def keep(self, handles: Sequence[Any]) -> None:
        self._blocks = list(handles)

    def visit(self, function: Callable[[list[Any]], Any]) -> list[Any]:
        return [function(self._blocks)]


class Cluster:
    """Handles are futures, so the scheduler can compute a lost worker's blocks again."""

    remote = True

    def __init__(self, client: Any) -> None:
        self._client = client

    def compute(self, delayed: Sequence[Any]) -> list[Any]:
        return self._client.compute(list(delayed))

    def map(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
        batch, name = uuid4().hex, function.__name__.strip("_")
        keys = [(f"wdbc-gd-{name}-{batch}", at) for at in range(len(arguments[0]))]
        return self._client.map(function, *arguments, key=keys, pure=False)

    def survey(self, function: Callable[[Any], Any], handles: Sequence[Any]) -> list[Any]:
        """One task for each worker: the scheduler takes far longer over a task than this does."""
        groups = list(self._by_holder(handles).values())
        results = self._client.gather(self.map(_survey, [function] * len(groups), groups))
        by_key = dict(zip((each.key for each in chain(*groups)), chain(*results), strict=True))
        return [by_key[handle.key] for handle in handles]

    def keep(self, handles: Sequence[Any]) -> None:
        self._blocks, self._groups = list(handles), self._by_holder(handles)

    def _by_holder(self, handles: Sequence[Any]) -> dict[Any, list[Any]]:
        from distributed import wait

        wait(handles)
        holders = self._client.who_has(list(handles))
        groups: dict[Any, list[Any]] = defaultdict(list)
        for block in handles:
            # A block that has failed, or has just been lost, has no holder.
            addresses = sorted(holders.get(block.key, ())) or [block.key]
            groups[min(addresses, key=lambda each: len(groups.get(each, ())))].append(block)
        return dict(groups)

    def visit(self, function: Callable[[list[Any]], Any]) -> list[Any]:
        """One task for each worker, which the scheduler sends to where its blocks are."""
        groups = self._groups
        sealed = [cloudpickle.dumps(function)] * len(groups)  # the scheduler need not open it
        replies = self._client.gather(self.map(_visit, sealed, list(groups.values())))
        if [address for address, _ in replies] != list(groups):  # blocks have moved
            self.keep(self._blocks)
        return [result for _, result in replies]


def _survey(function: Callable[[Any], Any], values: Sequence[Any]) -> list[Any]:
    return list(map(function, values))


def _visit(sealed: bytes, blocks: list[Any]) -> tuple[str, Any]:
    from distributed import get_worker

    worker = get_worker()
    with _at_most_threads(worker.state.nthreads):
        return worker.address, cloudpickle.loads(sealed)(blocks)


@contextmanager
def _at_most_threads(count: int) -> Iterator[None]:
    """numba would take every core in each of a machine's workers. Dask itself limits BLAS."""
    import numba

    from wdbc_kernels.cpu.runtime.private import thread_count

    before = thread_count()
    if count >= before:
        yield
        return
    numba.set_num_threads(count)
    try:
        yield
    finally:
        numba.set_num_threads(before)
