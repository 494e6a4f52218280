"""A dense X of narrow numbers: the same kernels widen them in registers, always to float64."""

import numpy as np

from ...backend import Backend
from ..runtime.numbers import readable
from .block import DenseBlock


class NarrowBlock(DenseBlock):
    def __init__(
        self, backend: Backend, X: np.ndarray, y: np.ndarray, weights: np.ndarray | None
    ) -> None:
        entries = readable(X)
        super().__init__(backend, entries, y, weights)
        if entries.itemsize == X.itemsize:  # a view, whose type is for kernels alone
            self.X = X
        self._workspace[False] = self._workspace[True]

    def scores(self, w: np.ndarray, precise: bool = False) -> np.ndarray:
        return super().scores(w, precise=True)
