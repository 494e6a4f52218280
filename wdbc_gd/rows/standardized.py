"""Rows with standardised columns, for descent, whose steps are defined on the columns themselves.

Each block is a copy. The other methods put the columns' scales into the penalty instead.
"""

import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from wdbc_kernels.backend import Block
from wdbc_kernels.residence import device_of
from wdbc_kernels.shifted import with_offset

from .base import Rows, T
from .memory import MemoryRows


class Standardization(NamedTuple):
    """The change from x to (x − center) / scales."""

    center: np.ndarray
    scales: np.ndarray

    @property
    def inverse(self) -> "Standardization":
        return Standardization(-self.center / self.scales, 1 / self.scales)

    def of_weights(self, w: np.ndarray) -> np.ndarray:
        """Those that give the same scores."""
        return np.append(w[:-1] * self.scales, w[-1] + self.center @ w[:-1])

    def of_rows(self, rows: Rows) -> Rows:
        if isinstance(rows, MemoryRows):
            return MemoryRows(self.of_block(rows.block), rows.block.host_targets()[1])
        return _StandardizedRows(rows, self)

    def of_block(self, block: Any) -> Block:
        xp = block.backend.array_module
        with device_of(block.X):
            if block.sparse:
                X, ones = block.to_host().X, sparse.csr_array(np.ones((block.shape[0], 1)))
                X = sparse.csr_matrix(X - ones @ sparse.csr_array(self.center[None]))
                X.data /= self.scales[X.indices]
            else:
                X = block.X - xp.asarray(self.center)
                X /= xp.asarray(self.scales)
            return with_offset(block.backend.place(X, *block.host_targets()), block.offset)


class _StandardizedRows(Rows):
    def __init__(self, rows: Rows, change: Standardization) -> None:
        self._rows, self._change = rows, change
        for name in ("shape", "sparse", "backend", "has_threads", "total_weight", "streamed"):
            setattr(self, name, getattr(rows, name))

    def reduce(
        self, function: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add
    ) -> T:
        return self._rows.reduce(partial(_of_standardized, self._change, function), merge)

    def sample(self, count: int) -> Rows:
        return self._change.of_rows(self._rows.sample(count))

    def blocks(self, rng: np.random.Generator | None = None) -> Iterator[Block]:
        return map(self._change.of_block, self._rows.blocks(rng))


def _of_standardized(change: Standardization, function: Callable[[Block], T], block: Block) -> T:
    return function(change.of_block(block))
