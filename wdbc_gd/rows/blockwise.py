"""Rows that come to the backend a block at a time, each read while the one before is summed."""

import operator
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import reduce
from itertools import accumulate
from typing import Any, NamedTuple, Protocol

import numpy as np

from wdbc_kernels.backend import Block
from wdbc_kernels.selector import backend_for

from .arrays import as_targets, as_vector, as_weights, require_finite
from .base import Rows, Source, T, chosen_rows
from .memory import MemoryRows
from .pieces import chosen_within, counted_from, stacked
from .targets import Encoder, tagged, with_offsets


class Piece(NamedTuple):
    """Some rows in host memory, at least one. What was not asked for, or is not there, is None."""

    X: Any
    y: Any
    weights: np.ndarray | None
    start: int  # the index of its first row
    length: int


class Part(Protocol):
    """A run of rows that can be read without those before it."""

    @property
    def length(self) -> int: ...

    def read(self, features: bool, targets: bool) -> Iterator[Piece]:
        """Its pieces in order, with `start` counted from its own first row."""


def read_pieces(
    parts: Sequence[Part],
    features: bool = True,
    targets: bool = True,
    rng: np.random.Generator | None = None,
) -> Generator[Piece, None, None]:
    """Every piece, with `start` counted over all parts. Another thread keeps one piece ahead."""
    starts = list(accumulate((part.length for part in parts), initial=0))
    order = range(len(parts)) if rng is None else rng.permutation(len(parts)).tolist()
    pieces = (
        piece._replace(start=starts[at] + piece.start)
        for at in order
        for piece in parts[at].read(features, targets)
    )
    with closing(pieces), ThreadPoolExecutor(1, "wdbc-gd reader") as reader:
        coming = reader.submit(next, pieces, None)
        while (piece := coming.result()) is not None:
            coming = reader.submit(next, pieces, None)
            yield piece


class BlockwiseSource(Source):
    """`y` and `sample_weight` are vectors in memory, or None for what the parts carry."""

    def __init__(
        self,
        parts: Sequence[Part],
        columns: int,
        y: Any,
        sample_weight: Any,
        backend: str,
        sparse: bool = False,
        offset: Any = None,
    ) -> None:
        self.parts, self.columns, self.sparse = parts, columns, sparse
        self.count = sum(part.length for part in parts)
        # `auto` is the CPU here: it sums a block sooner than it could send it to a GPU.
        self.backend = backend_for(backend, self.count, 8 * self.count * columns)
        self._y = None if y is None else as_targets(y, self.count)
        self._weights = as_weights(sample_weight, self.count)
        self._offset = None if offset is None else as_vector(offset, "offset", self.count)
        self._sampled: dict[int, tuple[Any, ...]] = {}
        self._groups: np.ndarray | None = None

    def tag(self, groups: np.ndarray) -> None:
        self._groups = groups

    def pieces(
        self, features: bool = True, rng: np.random.Generator | None = None
    ) -> Iterator[Piece]:
        for piece in read_pieces(self.parts, features, rng=rng):
            rows = slice(piece.start, piece.start + piece.length)
            y = piece.y if self._y is None else self._y[rows]
            weights = piece.weights if self._weights is None else self._weights[rows]
            if self._offset is not None:
                y = with_offsets(y, self._offset[rows])
            if self._groups is not None:
                y = tagged(y, piece.start, self._groups[rows])
            yield piece._replace(y=y, weights=weights)

    def map_targets(self, function: Callable[[np.ndarray, np.ndarray | None], T]) -> list[T]:
        results = []
        for piece in self.pieces(features=False):
            with counted_from(piece.start):
                results.append(function(piece.y, piece.weights))
        return results

    def sampled(self, count: int) -> tuple[Any, ...]:
        """X, y and weights of the rows that a matrix in memory would give. Classes share it."""
        count = min(count, self.count)
        if count not in self._sampled:
            chosen, taken = chosen_rows(self.count, count), []
            for X, y, weights, start, length in self.pieces():
                rows = chosen_within(chosen, start, length)
                taken.append((X[rows], y[rows], None if weights is None else weights[rows]))
            self._sampled = {count: stacked(taken)}
        return self._sampled[count]

    def rows(self, encode: Encoder) -> "BlockwiseRows":
        return BlockwiseRows(self, encode)

    def fold_together(
        self,
        rows: Sequence["BlockwiseRows"],
        function: Callable[[Sequence[Block]], T],
        merge: Callable[[T, T], T],
    ) -> T:
        def visit(piece: Piece) -> T:
            first = rows[0].placed(piece)
            others = (first.attach(*each.encode(piece.y, piece.weights)) for each in rows[1:])
            return function([first, *others])

        with np.errstate(over="ignore", invalid="ignore"):
            return reduce(merge, map(visit, self.pieces()))


class BlockwiseRows(Rows):
    streamed = True
    source: BlockwiseSource

    def __init__(self, source: BlockwiseSource, encode: Encoder) -> None:
        self.source, self.encode = source, encode
        self.shape, self.sparse = (source.count, source.columns), source.sparse
        self.has_threads = source.backend.has_threads
        self.total_weight = float(sum(source.map_targets(self._encoded_weight)))

    @property
    def backend(self) -> str:  # type: ignore[override]
        return self.source.backend.name

    def _encoded_weight(self, y: np.ndarray, weights: np.ndarray | None) -> float:
        y, weights = self.encode(y, weights)
        return len(y) if weights is None else weights.sum(dtype=float)

    def placed(self, piece: Piece) -> Block:
        return self.source.backend.place(piece.X, *self.encode(piece.y, piece.weights))

    def fold(self, function: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add) -> T:
        # No name holds a block, so that a GPU is rid of one before it takes the next.
        with np.errstate(over="ignore", invalid="ignore"):  # solvers look for inf and NaN
            return reduce(merge, map(function, self.blocks()))

    def blocks(self, rng: np.random.Generator | None = None) -> Iterator[Block]:
        return map(self.placed, self.source.pieces(rng=rng))

    def sample(self, count: int) -> MemoryRows:
        X, y, weights = self.source.sampled(count)
        y, weights = self.encode(y, weights)
        return MemoryRows(self.source.backend.place(X, y, weights), weights)

    def require_finite(self) -> None:
        for piece in read_pieces(self.source.parts, targets=False):
            with counted_from(piece.start):
                require_finite(piece.X)
