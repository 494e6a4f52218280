"""Rows in a Dask array or data frame. Functions go to the blocks, and their sums come back."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial, reduce
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
from dask.sizeof import sizeof

from wdbc_kernels.backend import Block
from wdbc_kernels.placement import place
from wdbc_kernels.selector import host_name, requested_name

from ...design.schema import Schema
from ..arrays import as_targets
from ..base import MOST_TOGETHER, Rows, Source, T, chosen_rows
from ..memory import MemoryRows, MemorySource, shifted
from ..pieces import chosen_within, counted_from, stacked
from ..targets import Encoder, Targets, joined
from .input import NAMES, as_array, checked_matrix, delayed_rows
from .workers import active_workers


class _Encoding(NamedTuple):
    """An encoder, with a name by which a worker knows it again."""

    name: str
    encode: Encoder


class _Shard:
    """A block of X with its targets, on a worker. It goes to a backend when it is first used."""

    def __init__(self, start: int, X: Any, given: Targets, backend: str, width: int) -> None:
        self.start, self.X, self.given, self.settings = start, X, given, (backend, width)
        with counted_from(start):
            self.source = MemorySource(X, given, backend, width)
        self._encoded: dict[str, Any] = {}

    def rows(self, encoding: _Encoding) -> MemoryRows:
        rows: Any = self._encoded.get(encoding.name)
        if rows is None:
            rows = self.source.rows(encoding.encode)
            self._encoded = dict([*self._encoded.items(), (encoding.name, rows)][-MOST_TOGETHER:])
        return rows

    def __reduce__(self) -> tuple[Any, ...]:
        # Its next worker has another backend.
        return _Shard, (self.start, self.X, self.given, *self.settings)

    def __sizeof__(self) -> int:
        return sizeof((self.X, *self.given))  # by which Dask decides what to move or to spill


class DaskSource(Source):
    def __init__(
        self, X: Any, given: Targets, backend: str, width: int, schema: Schema | None
    ) -> None:
        X = checked_matrix(X, schema)
        if given.y is None:
            as_targets(None, 0)  # the usual error, before anything is computed
        self.columns, self.backend = schema.width if schema else X.shape[1], requested_name(backend)
        self.workers = workers = active_workers()

        blocks = self._computed(delayed_rows(X, schema, given))
        matrices, self._bounds = blocks["X"]
        self.count = self._bounds[-1]
        if not self.count:
            raise ValueError("X has no rows")
        cuts = [
            _cut_blocks(name, *blocks[name], self._bounds)
            if name in blocks
            else _cut(name, value, self._bounds)
            for name, value in zip(NAMES, given, strict=True)
        ]
        backends, widths = [self.backend] * len(matrices), [width] * len(matrices)
        self._shards = workers.map(_shard, self._bounds[:-1], matrices, backends, widths, *cuts)
        workers.keep(self._shards)

    def assign_folds(self, fold: np.ndarray) -> None:
        self._shards = self.workers.map(_assigned, self._shards, np.split(fold, self._bounds[1:-1]))
        self.workers.keep(self._shards)

    def _computed(self, delayed: dict[str, list[Any]]) -> dict[str, tuple[list[Any], list[int]]]:
        """Each collection's blocks that have rows, and the rows at which they start and end."""
        handles = self.workers.compute(list(chain(*delayed.values())))
        shapes = self.workers.survey(_shape, handles)
        found, blocks = iter(zip(handles, shapes, strict=True)), {}
        for name, tasks in delayed.items():
            filled = [block for block in (next(found) for _ in tasks) if block[1]]
            for _, shape in filled:
                if name == "X" and shape[1] != self.columns:
                    raise ValueError(f"X has {self.columns} columns, but a block has {shape[1]}")
            bounds = list(accumulate((shape[0] for _, shape in filled), initial=0))
            blocks[name] = [handle for handle, _ in filled], bounds
        return blocks

    def each(self, function: Callable[[_Shard], T]) -> list[T]:
        """`function` of every shard, in the order of the rows."""
        results = chain(*self.workers.visit(partial(_each, function)))
        return [result for _, result in sorted(results, key=operator.itemgetter(0))]

    def map_targets(self, function: Callable[[Targets], T]) -> list[T]:
        return self.each(partial(_map_targets, function))

    def map_rows(self, function: Callable[[Block, Targets], T]) -> list[T]:
        return self.each(partial(_map_rows, function))

    def rows(self, encode: Encoder) -> "DaskRows":
        return DaskRows(self, _Encoding(uuid4().hex, encode))

    def reduce_together(
        self,
        rows: Sequence["DaskRows"],
        function: Callable[[Sequence[Block]], T],
        merge: Callable[[T, T], T],
    ) -> T:
        encodings = [each.encoding for each in rows]
        results = self.workers.visit(partial(_reduced, encodings, function, merge))
        with np.errstate(over="ignore", invalid="ignore"):  # solvers look for inf and NaN
            return reduce(merge, results)


class DaskRows(Rows):
    source: DaskSource

    def __init__(self, source: DaskSource, encoding: _Encoding) -> None:
        self.source, self.encoding = source, encoding
        described = source.each(partial(_describe, encoding))
        weights, sparse, backends, threaded = zip(*described, strict=True)
        self.has_threads = all(threaded)
        self.shape, self.sparse = (source.count, source.columns), any(sparse)
        self.total_weight, self.backend = sum(weights), "+".join(sorted(set(backends)))

    def reduce(
        self, function: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add
    ) -> T:
        return self.source.reduce_together([self], partial(_of_first, function), merge)

    def sample(self, count: int) -> MemoryRows:
        source = self.source
        take = partial(_take, self.encoding, source.count, min(count, source.count))
        matrices, taken = zip(*filter(None, source.each(take)), strict=True)
        X, targets = stacked(matrices), joined(taken)
        # The machine that directs workers with GPUs need not have one.
        backend = host_name(source.backend) if source.workers.remote else source.backend
        block = place(X, targets.y, targets.weight, backend)
        return MemoryRows(shifted(block, targets), targets.weight)

    def blocks(self, rng: np.random.Generator | None = None) -> Iterator[Block]:
        raise ValueError(
            "solver 'sgd' cannot run on Dask data: each of its steps needs the one before, so "
            "only one worker could work at a time; use solver='auto', or wdbc_gd.stream"
        )

    def require_finite(self) -> None:
        self.source.each(partial(_require_finite, self.encoding))


def _cut(name: str, values: Any, bounds: list[int]) -> list[Any]:
    """For each block of X, its pieces of the values: each an array, a start and a stop."""
    if values is None:
        return [[] for _ in bounds[1:]]
    array = np.full(bounds[-1], values) if np.isscalar(values) else as_array(name, values)
    if array.shape[:1] != (bounds[-1],):
        raise ValueError(f"X has {bounds[-1]} rows, but the shape of {name} is {array.shape}")
    return [[[array[start:stop], 0, stop - start]] for start, stop in pairwise(bounds)]


def _cut_blocks(name: str, handles: list[Any], own: list[int], bounds: list[int]) -> list[Any]:
    """As `_cut`, for a collection whose blocks have their `own` bounds."""
    if own[-1] != bounds[-1]:
        raise ValueError(f"X has {bounds[-1]} rows, but {name} has {own[-1]}")
    cuts = []
    for start, stop in pairwise(bounds):
        touched = range(np.searchsorted(own, start, "right") - 1, np.searchsorted(own, stop))
        cuts.append([[handles[at], max(start - own[at], 0), stop - own[at]] for at in touched])
    return cuts


# What follows runs on the workers.


def _shape(block: Any) -> tuple[int, ...] | None:
    return None if block is None or not block.shape[0] else tuple(block.shape)


def _shard(start: int, X: Any, backend: str, width: int, *fields: list[Any]) -> _Shard:
    given = Targets(*(_joined(pieces) if pieces else None for pieces in fields))
    return _Shard(start, X, given, backend, width)


def _assigned(shard: _Shard, fold: np.ndarray) -> _Shard:
    return _Shard(shard.start, shard.X, shard.given._replace(fold=fold), *shard.settings)


def _joined(pieces: list[Any]) -> np.ndarray:
    arrays = [array[start:stop] for array, start, stop in pieces]
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _each(function: Callable[[_Shard], T], shards: Sequence[_Shard]) -> list[tuple[int, T]]:
    results = []
    for shard in shards:
        with counted_from(shard.start):
            results.append((shard.start, function(shard)))
    return results


def _map_targets(function: Callable[[Targets], T], shard: _Shard) -> T:
    return shard.source.map_targets(function)[0]


def _map_rows(function: Callable[[Block, Targets], T], shard: _Shard) -> T:
    return shard.source.map_rows(function)[0]


def _describe(encoding: _Encoding, shard: _Shard) -> tuple[float, bool, str, bool]:
    rows = shard.rows(encoding)
    return rows.total_weight, rows.sparse, rows.backend, rows.has_threads


def _of_first(function: Callable[[Block], T], blocks: Sequence[Block]) -> T:
    return function(blocks[0])


def _reduced(
    encodings: Sequence[_Encoding],
    function: Callable[[Sequence[Block]], T],
    merge: Callable[[T, T], T],
    shards: Sequence[_Shard],
) -> T:
    with np.errstate(over="ignore", invalid="ignore"):
        attached = ([shard.rows(each).block for each in encodings] for shard in shards)
        return reduce(merge, map(function, attached))


_chosen_rows = lru_cache(maxsize=1)(chosen_rows)  # the same for all of a worker's shards


def _take(encoding: _Encoding, total: int, count: int, shard: _Shard) -> tuple[Any, Targets] | None:
    rows = chosen_within(_chosen_rows(total, count), shard.start, shard.X.shape[0])
    if not len(rows):
        return None
    return shard.source.map_rows(partial(_taken, encoding.encode, rows))[0]


def _taken(encode: Encoder, rows: np.ndarray, block: Block, given: Targets) -> tuple[Any, Targets]:
    return block.take(rows).to_host().X, encode(given.take(rows))._replace(fold=None)


def _require_finite(encoding: _Encoding, shard: _Shard) -> None:
    shard.rows(encoding).require_finite()
