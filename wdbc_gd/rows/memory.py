"""Rows that are one block, in the memory of the host or of a GPU."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from wdbc_kernels.backend import Block, UpdateRule
from wdbc_kernels.losses.loss import Loss
from wdbc_kernels.placement import place
from wdbc_kernels.residence import beside, device_of, on_host
from wdbc_kernels.selector import will_compile
from wdbc_kernels.shifted import with_offset
from wdbc_kernels.storage.grouped import GroupedMatrix

from .arrays import as_matrix, require_finite
from .base import Rows, Source, T, chosen_rows
from .targets import Encoder, Targets


def attached(block: Block, targets: Targets) -> Block:
    """The block's matrix, not copied, with encoded targets."""
    return shifted(block.attach(targets.y, targets.weight), targets)


def shifted(block: Block, targets: Targets) -> Block:
    """A block that has the targets' y and weights, with their offset too."""
    offset = targets.offset if block.backend.on_device else on_host(targets.offset)
    return with_offset(block, offset)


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

    def reduce(
        self, function: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add
    ) -> T:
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
            targets = Targets(y, weights, block.host_offset()).take(rows)
            taken = attached(self._drawn[count], targets)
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

    def __init__(
        self, X: Any, given: Targets, backend: str, width: int = 1, on_gpu: bool = False
    ) -> None:
        """y has `width` columns. The targets go to the host, or to the GPU that holds X."""
        self._X, self._backend, self.targets = as_matrix(X), backend, width
        count, self.columns = self._X.shape
        self.is_wide = count < self.columns
        self._where = self._X if on_gpu else None
        with device_of(self._where):
            self._given = given.checked(count, width, self._where)

    def map_targets(self, function: Callable[[Targets], T]) -> list[T]:
        with device_of(self._where):
            return [function(self._given)]

    def map_rows(self, function: Callable[[Block, Targets], T]) -> list[T]:
        with device_of(self._where):
            block = self._placed or place(self._X, None, None, self._backend, self.work)
            return [function(block, self._given)]

    def assign_folds(self, fold: np.ndarray) -> None:
        self._given = self._given._replace(fold=beside(self._where, fold))

    def rows(self, encode: Encoder) -> Rows:
        with device_of(self._where):
            return self._rows(encode(self._given))

    def _rows(self, targets: Targets) -> MemoryRows:
        if self._placed is None:
            self._placed = place(self._X, targets.y, targets.weight, self._backend, self.work)
            self._drawn = {}
            rows = MemoryRows(shifted(self._placed, targets), targets.weight, self._drawn)
            if will_compile(self._placed):  # or a NaN would show only after the wait
                rows.require_finite()
            return rows
        if self._where is not None and not self._placed.backend.on_device:  # `auto` gave up
            targets = targets.map(on_host)
        return MemoryRows(attached(self._placed, targets), targets.weight, self._drawn)
