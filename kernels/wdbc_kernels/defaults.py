"""The operations of a block that follow from the others. A backend may do them better."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import accurate
from .backend import Block, UpdateRule
from .losses.loss import Loss
from .losses.terms import loss_terms
from .many import ManyDefaults
from .storage.gpu_arrays import on_host


class BlockDefaults(ManyDefaults):
    def attach(self: Block, y: np.ndarray, weights: np.ndarray | None = None) -> Block:
        return self.backend.place(self.X, y, weights)

    def local_targets(self: Block) -> tuple[Any, Any]:
        return self.host_targets()

    def local_scores(self: Block, W: np.ndarray) -> Any:
        return self.many_scores(W)

    def curvatures(self: Block, loss: Loss, w: np.ndarray) -> Any:
        return loss_terms(loss, on_host(self.scores(w, precise=True)), *self.host_targets())[2]

    def take_run(self: Block, start: int, stop: int) -> Block:
        return self.take(np.arange(start, stop))

    def take_columns(self: Block, columns: np.ndarray) -> Block:
        X, y, weights = self.to_host()
        taken = X[:, columns] if self.sparse else np.take(X, columns, axis=1)
        return self.backend.place(taken, y, weights)

    def sums(self: Block, loss: Loss, models: Sequence[Block], W: np.ndarray) -> np.ndarray:
        sums = np.empty((len(W), self.shape[1] + 2))
        for row, model, w in zip(sums, models, W, strict=True):
            row[-1], row[:-1] = model.loss_grad(loss, w, precise=True)
        return sums

    def r_factor(self: Block, center: np.ndarray) -> np.ndarray:
        return accurate.r_factor(self, center)

    def residual_sums(self: Block, w: np.ndarray) -> np.ndarray:
        return accurate.residual_sums(self, w)

    @np.errstate(all="ignore")
    def descend(
        self: Block,
        loss: Loss,
        w: np.ndarray,
        steps: np.ndarray,
        rule: UpdateRule,
        precise: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        return rule.descend(lambda at: self.loss_grad(loss, at, precise), w, steps)
