"""What the problems of one X can share: a read of the rows, and work that no target affects."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from wdbc_kernels.backend import Block

from ..rows import Rows, Source
from ..rows.base import MOST_TOGETHER
from ..rows.targets import Encoder
from .costs import MOST_HESSIAN_SIDE
from .problem import Problem
from .requests import Reduce, T, Task

Job = tuple[Source, Encoder]

_LEAST_SHARED_ENTRIES = 1 << 17  # a smaller X stays in the cache from one model's pass to the next
_ALWAYS_AFFORDABLE, _SPARSE_AFFORDABLE = 1 << 19, 1 << 25  # entries
_PENDING = object()


def in_groups(jobs: Sequence[Job], hessians: bool = True) -> Iterator[list[Rows]]:
    """The rows of each job in turn, in groups that the driver serves from one read.

    All are of one source, or of its subsets. `hessians` is whether each may hold its own.
    """
    group: list[Rows] = []
    for count, (source, encode) in enumerate(jobs, 1):
        group.append(rows := source.rows(encode))
        most = MOST_TOGETHER if rows.source else _most_in_memory(rows, hessians)
        if len(group) == most or count == len(jobs):
            for rows in group if len(group) > 1 else ():
                rows.source = rows.source or source
            yield group
            group = []


def _most_in_memory(rows: Rows, hessians: bool) -> int:
    """As many as keep their targets and Hessians to a small share of X."""
    n, d = rows.shape
    if rows.sparse and rows.has_threads and n * d >= _LEAST_SHARED_ENTRIES:
        own = 12 * n + (3 * d * d if hessians and d <= MOST_HESSIAN_SIDE else 16 * d)
        return max(min(_SPARSE_AFFORDABLE // own, MOST_TOGETHER), 1)
    if rows.sparse or n * d < _LEAST_SHARED_ENTRIES or n < d:
        return 1
    own = 2 * n + (3 * min(d, MOST_HESSIAN_SIDE) ** 2 if hessians else 0)
    return max(min(max(n * d // 10, _ALWAYS_AFFORDABLE) // own, MOST_TOGETHER), 1)


class Shared:
    """Results that serve all the problems of one X and its weights."""

    def __init__(self, models: int = 1) -> None:
        self.models = models
        self.known: dict[Hashable, tuple[Hashable, Any]] = {}

    def kept(self, name: Hashable, function: Callable[[], T]) -> T:
        """As `once`, for what needs no read."""
        if name not in self.known:
            self.known[name] = None, function()
        return self.known[name][1]

    def once(
        self, problem: Problem, name: str, key: Hashable, task: Callable[[], Task[T]]
    ) -> Task[T]:
        """The task's result, from whichever problem asked first. Only the latest key's is kept."""
        known = self.known
        while name in known and known[name][1] is _PENDING:
            yield Reduce(problem.rows, _nothing)  # sit through the read that serves the other
        if name not in known or known[name][0] != key:
            known[name] = key, _PENDING
            known[name] = key, (yield from task())
        return known[name][1]


def _nothing(block: Block) -> int:
    return 0
