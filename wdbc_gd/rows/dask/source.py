"""Rows in a Dask array or data frame. Functions go to the blocks, and their sums come back."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial, reduce
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
from dask import is_dask_collection
from dask.sizeof import sizeof

from wdbc_kernels.backend import Block, Data
from wdbc_kernels.selector import host_name, place, requested_name

from ...io.schema import Schema
from ..arrays import as_targets, as_vector, as_weights
from ..base import MOST_TOGETHER, Rows, Source, T, chosen_rows
from ..memory import MemoryRows, MemorySource
from ..pieces import chosen_within, counted_from, stacked
from ..targets import Encoder, packed, tagged, with_offsets
from .input import checked_matrix, delayed_blocks, delayed_matrices
from .projection import with_used_columns
from .workers import active_workers


class _Encoding(NamedTuple):
    """An encoder, with a name by which a worker knows it again."""

    name: str
    encode: Encoder


class _Shard:
    """A block of X with its targets, on a worker. It goes to a backend when it is first used."""

    def __init__(self, start: int, X: Any, y: np.ndarray, weights: Any, backend: str) -> None:
        self.start, self._given = start, (X, y, weights, backend)
        with counted_from(start):
            self.source = MemorySource(X, y, weights, backend)
        self._encoded: dict[str, Any] = {}

    def rows(self, encoding: _Encoding) -> MemoryRows:
        rows: Any = self._encoded.get(encoding.name)
        if rows is None:
            rows = self.source.rows(encoding.encode)
            self._encoded = dict([*self._encoded.items(), (encoding.name, rows)][-MOST_TOGETHER:])
        return rows

    def __reduce__(self) -> tuple[Any, ...]:
        return _Shard, (self.start, *self._given)  # its next worker has another backend

    def __sizeof__(self) -> int:
        return sizeof(self._given)  # by which Dask decides what to move, and what to spill


class DaskSource(Source):
    def __init__(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        backend: str,
        targets: int,
        offset: Any,
        schema: Schema | None,
    ) -> None:
        X = checked_matrix(X, schema)
        if y is None:
            as_targets(y, 0)  # the usual error, before anything is computed
        self.columns, self.backend = schema.width if schema else X.shape[1], requested_name(backend)
        self.workers = workers = active_workers()

        X, y, sample_weight, offset = with_used_columns([X, y, sample_weight, offset])
        vectors = {"y": y, "sample_weight": sample_weight, "offset": offset}
        delayed = {"X": delayed_matrices(X, schema)}
        for name, vector in vectors.items():
            if is_dask_collection(vector):
                if getattr(vector, "ndim", 0) not in (1, 2):
                    raise ValueError(f"{name} must have an entry for each row of X")
                convert = packed if name == "y" and targets > 1 else partial(_as_vector, name)
                delayed[name] = delayed_blocks(vector, 1, convert)
        blocks = self._computed(delayed)

        matrices, bounds = blocks["X"]
        self.count = bounds[-1]
        if not self.count:
            raise ValueError("X has no rows")
        if "y" not in blocks:
            vectors["y"] = as_targets(packed(y) if targets > 1 else y, self.count)
        if "sample_weight" not in blocks:
            vectors["sample_weight"] = as_weights(sample_weight, self.count)
        if "offset" not in blocks and offset is not None:
            vectors["offset"] = as_vector(offset, "offset", self.count)
        cuts = [
            _cut_blocks(name, *blocks[name], bounds) if name in blocks else _cut(vector, bounds)
            for name, vector in vectors.items()
        ]
        backends = [self.backend] * len(matrices)
        self._shards = workers.map(_shard, bounds[:-1], matrices, *cuts, backends)
        self._bounds = bounds
        workers.keep(self._shards)

    def tag(self, groups: np.ndarray) -> None:
        self._shards = self.workers.map(_tagged, self._shards, np.split(groups, self._bounds[1:-1]))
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

    def map_targets(self, function: Callable[[np.ndarray, np.ndarray | None], T]) -> list[T]:
        return self.each(partial(_map_targets, function))

    def rows(self, encode: Encoder) -> "DaskRows":
        return DaskRows(self, _Encoding(uuid4().hex, encode))

    def fold_together(
        self,
        rows: Sequence["DaskRows"],
        function: Callable[[Sequence[Block]], T],
        merge: Callable[[T, T], T],
    ) -> T:
        encodings = [each.encoding for each in rows]
        results = self.workers.visit(partial(_fold, encodings, function, merge))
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

    def fold(self, function: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add) -> T:
        return self.source.fold_together([self], partial(_of_first, function), merge)

    def sample(self, count: int) -> MemoryRows:
        source = self.source
        take = partial(_take, self.encoding, source.count, min(count, source.count))
        X, y, weights = stacked([rows for rows in source.each(take) if rows])
        # The machine that directs workers with GPUs need not have one.
        backend = host_name(source.backend) if source.workers.remote else source.backend
        return MemoryRows(place(X, y, weights, backend), weights)

    def blocks(self, rng: np.random.Generator | None = None) -> Iterator[Block]:
        raise ValueError(
            "solver 'sgd' cannot run on Dask data: each of its steps needs the one before, so "
            "only one worker could work at a time; use solver='auto', or wdbc_gd.stream"
        )

    def require_finite(self) -> None:
        self.source.each(partial(_require_finite, self.encoding))


def _cut(vector: np.ndarray | None, bounds: list[int]) -> list[list[Any]]:
    """For each block of X, its pieces of the vector: each an array, a start and a stop."""
    if vector is None:
        return [[] for _ in bounds[1:]]
    return [[[vector[start:stop], 0, stop - start]] for start, stop in pairwise(bounds)]


def _cut_blocks(name: str, handles: list[Any], own: list[int], bounds: list[int]) -> list[Any]:
    """As `_cut`, for a vector whose blocks have their `own` bounds."""
    if own[-1] != bounds[-1]:
        raise ValueError(f"X has {bounds[-1]} rows, but {name} has {own[-1]}")
    cuts = []
    for start, stop in pairwise(bounds):
        touched = range(np.searchsorted(own, start, "right") - 1, np.searchsorted(own, stop))
        cuts.append([[handles[at], max(start - own[at], 0), stop - own[at]] for at in touched])
    return cuts


# What follows runs on the workers.


def _as_vector(name: str, block: Any) -> np.ndarray:
    if block.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} must be one column, but a block's shape is {block.shape}")
    return as_targets(block, block.shape[0])


def _shape(block: Any) -> tuple[int, ...] | None:
    return None if block is None or not block.shape[0] else tuple(block.shape)


def _shard(
    start: int, X: Any, y: list[Any], weights: list[Any], offset: list[Any], backend: str
) -> _Shard:
    with counted_from(start):
        targets = (
            with_offsets(as_targets(_joined(y), X.shape[0]), _joined(offset))
            if offset
            else _joined(y)
        )
    return _Shard(start, X, targets, _joined(weights) if weights else None, backend)


def _tagged(shard: _Shard, groups: np.ndarray) -> _Shard:
    X, y, weights, backend = shard._given
    return _Shard(shard.start, X, tagged(y, shard.start, groups), weights, backend)


def _joined(pieces: list[Any]) -> np.ndarray:
    arrays = [array[start:stop] for array, start, stop in pieces]
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _each(function: Callable[[_Shard], T], shards: Sequence[_Shard]) -> list[tuple[int, T]]:
    results = []
    for shard in shards:
        with counted_from(shard.start):
            results.append((shard.start, function(shard)))
    return results


def _map_targets(function: Callable[[np.ndarray, np.ndarray | None], T], shard: _Shard) -> T:
    return shard.source.map_targets(function)[0]


def _describe(encoding: _Encoding, shard: _Shard) -> tuple[float, bool, str, bool]:
    rows = shard.rows(encoding)
    return rows.total_weight, rows.sparse, rows.backend, rows.has_threads


def _of_first(function: Callable[[Block], T], blocks: Sequence[Block]) -> T:
    return function(blocks[0])


def _fold(
    encodings: Sequence[_Encoding],
    function: Callable[[Sequence[Block]], T],
    merge: Callable[[T, T], T],
    shards: Sequence[_Shard],
) -> T:
    with np.errstate(over="ignore", invalid="ignore"):
        attached = ([shard.rows(each).block for each in encodings] for shard in shards)
        return reduce(merge, map(function, attached))


_chosen_rows = lru_cache(maxsize=1)(chosen_rows)  # the same for all of a worker's shards


def _take(encoding: _Encoding, total: int, count: int, shard: _Shard) -> Data | None:
    block = shard.rows(encoding).block
    rows = chosen_within(_chosen_rows(total, count), shard.start, block.shape[0])
    return block.take(rows).to_host() if len(rows) else None


def _require_finite(encoding: _Encoding, shard: _Shard) -> None:
    shard.rows(encoding).require_finite()
