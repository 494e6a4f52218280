"""Rows that are one block, in the memory of the host or of a GPU."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from wdbc_kernels.backend import Block, UpdateRule
from wdbc_kernels.losses.loss import Loss
from wdbc_kernels.residence import device_of
from wdbc_kernels.selector import place, will_compile
from wdbc_kernels.storage.grouped import GroupedMatrix

from .arrays import as_matrix, as_targets, as_weights, require_finite
from .base import Rows, Source, T, chosen_rows
from .targets import Encoder, tagged, with_offsets


class MemoryRows(Rows):
    def __init__(
        self, block: Block, weights: np.ndarray | None, drawn: dict[int, Block] | None = None
    ) -> None:
        """`weights` are the block's, on the host or where it is.

        All the rows of one X share `drawn`: its latest sample, by size.
        """
        self.block, self._drawn = block, drawn
        self.shape, self.sparse = block.shape, block.sparse
        self.has_threads = block.backend.has_threads
        self.total_weight = float(block.shape[0] if weights is None else weights.sum(dtype=float))

    @property
    def backend(self) -> str:  # type: ignore[override]
        return self.block.backend.name  # which `auto` may change as it goes

    def fold(self, function: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add) -> T:
        return function(self.block)

    def sample(self, count: int) -> "MemoryRows":
        if count >= self.shape[0]:
            return self
        block: Any = self.block
        if block.backend.on_device:
            with device_of(block.X):
                return MemoryRows(drawn := block.draw(count), drawn.local_targets()[1])
        rows = chosen_rows(self.shape[0], count)
        if self._drawn and count in self._drawn:
            y, weights = block.host_targets()
            taken = self._drawn[count].attach(y[rows], None if weights is None else weights[rows])
        else:
            taken = block.take(rows)
            if self._drawn is not None:
                self._drawn.clear()
                self._drawn[count] = taken
        return MemoryRows(taken, taken.host_targets()[1])

    def blocks(self, rng: np.random.Generator | None = None) -> Iterator[Block]:
        yield self.block

    def loss_grad(
        self, loss: Loss, w: np.ndarray, precise: bool = False
    ) -> tuple[float, np.ndarray]:
        return self.block.loss_grad(loss, w, precise)

    def descend(
        self, loss: Loss, w: np.ndarray, steps: np.ndarray, rule: UpdateRule
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.block.descend(loss, w, steps, rule, precise=True)

    def require_finite(self) -> None:
        block = self.block
        as_it_is = block.backend.on_device or isinstance(block.X, GroupedMatrix)
        require_finite(block.X if as_it_is else block.to_host().X)


class MemorySource(Source):
    _placed: Block | None = None
    _drawn: dict[int, Block] | None = None
    _y: Any

    def __init__(
        self, X: Any, y: Any, sample_weight: Any, backend: str, offset: Any = None
    ) -> None:
        self._X, self._backend = as_matrix(X), backend
        count, self.columns = self._X.shape
        self._y = with_offsets(as_targets(y, count), offset)
        self._weights = as_weights(sample_weight, count)

    def map_targets(self, function: Callable[[np.ndarray, np.ndarray | None], T]) -> list[T]:
        return [function(self._y, self._weights)]

    def tag(self, groups: np.ndarray) -> None:
        self._y = tagged(self._y, 0, groups)

    def rows(self, encode: Encoder) -> Rows:
        y, weights = encode(self._y, self._weights)
        if self._placed is None:
            self._placed = place(self._X, y, weights, self._backend, self.work)
            self._drawn = {}
            rows = MemoryRows(self._placed, weights, self._drawn)
            if will_compile(self._placed):  # or a NaN would show only after the wait
                rows.require_finite()
            return rows
        return self._attached(y, weights)

    def _attached(self, y: Any, weights: Any) -> MemoryRows:
        assert self._placed is not None
        return MemoryRows(self._placed.attach(y, weights), weights, self._drawn)
