"""A block whose scores have an offset. Its passes are built from the matrix's algebra.

They read X twice, so an offset that `losses/offsets.py` can put into y goes there instead.
"""

from typing import Any

import numpy as np

from .backend import Block
from .defaults import BlockDefaults
from .losses.loss import Loss
from .losses.terms import loss_terms
from .matrix import Capabilities


def with_offset(block: Block, offset: Any) -> Any:
    """`offset` has a number for each row, or for softmax a row of them, one for each class."""
    return block if offset is None else ShiftedBlock(block, offset)


class ShiftedBlock(BlockDefaults):
    def __init__(self: Any, block: Block, offset: Any) -> None:
        self.unshifted, self.offset = block, block.backend.array_module.asarray(offset)
        self.capabilities = Capabilities()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "unshifted"), name)

    def __reduce__(self) -> tuple[Any, ...]:
        return ShiftedBlock, (self.unshifted, self.host_offset())

    def host_offset(self) -> np.ndarray:
        return self.offset.get() if self.backend.on_device else self.offset

    def attach(self, y: Any, weights: Any = None) -> Block:
        """Other targets come with their own offset, if any."""
        return self.unshifted.attach(y, weights)

    def take(self, rows: Any) -> Any:
        there = self.backend.array_module.asarray(rows)
        return ShiftedBlock(self.unshifted.take(rows), self.offset[there])

    def take_run(self, start: int, stop: int) -> Any:
        return ShiftedBlock(self.unshifted.take_run(start, stop), self.offset[start:stop])

    def take_columns(self, columns: np.ndarray) -> Any:
        return ShiftedBlock(self.unshifted.take_columns(columns), self.offset)

    def draw(self, count: int) -> Any:
        numbered: Any = self.attach(self.backend.array_module.arange(self.shape[0]) * 1.0)
        return self.take(numbered.draw(count).local_targets()[0].astype(np.int64))

    def local_targets(self) -> tuple[Any, Any]:
        return self.unshifted.local_targets()

    def matmat(self, W: np.ndarray) -> Any:
        return self.unshifted.matmat(W)

    def scores(self, w: np.ndarray, precise: bool = False) -> Any:
        return self.matmat(w[None])[0] + self.offset

    def loss_grad(
        self, loss: Loss, w: np.ndarray, precise: bool = False
    ) -> tuple[float, np.ndarray]:
        values, slopes, _ = loss_terms(loss, self.scores(w), *self.local_targets())
        return float(values.sum()), self.rmatmat(slopes[None])[0]

    def rmatmat(self, factors: Any) -> np.ndarray:
        return self.unshifted.rmatmat(factors)

    def hessian(self, loss: Loss, w: np.ndarray, center: np.ndarray) -> np.ndarray:
        return self.unshifted.sandwich(self.curvatures(loss, w), center)

    def hessian_diagonal(self, loss: Loss, w: np.ndarray, center: np.ndarray) -> np.ndarray:
        return self.unshifted.sandwich_diagonal(self.curvatures(loss, w), center)
