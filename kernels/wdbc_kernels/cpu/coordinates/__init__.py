"""Coordinate descent on the numba backend; see `wdbc_kernels.coordinates`."""

from typing import Any

import numpy as np

from ...losses.loss import Loss
from ..runtime.pointers import read_only
from . import dual, lasso
from .prox import prox_address

_MOST_FACTORED = 2048  # columns


def _arrays(X: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return read_only(X.data), read_only(X.indices), read_only(X.indptr)


def _prox(loss: Loss) -> tuple[int, np.ndarray, bool]:
    return prox_address(loss.formula), loss.values, loss.smooth


class NumbaCoordinates:
    def squared_lengths(self, X: Any) -> np.ndarray:
        lengths = np.empty(X.shape[0])
        dual.squared_lengths(_arrays(X), lengths)
        return lengths

    def dual_epoch(
        self, X: Any, loss: Loss, rows: np.ndarray, order: np.ndarray, w: np.ndarray, ones: float
    ) -> None:
        dual.epoch(_arrays(X), *_prox(loss), rows, order, w, ones)

    def dual_block(
        self, gram: np.ndarray, loss: Loss, rows: np.ndarray, scores: np.ndarray, sweeps: int
    ) -> None:
        dual.block(np.ascontiguousarray(gram), *_prox(loss), rows, scores, sweeps)

    def dense_minima(
        self, columns: np.ndarray, slopes: np.ndarray, aims: np.ndarray, coefs: np.ndarray
    ) -> int:
        (count, rows), most = columns.shape, min(len(columns), _MOST_FACTORED)
        room = np.empty((most, most)), np.empty(most, np.int64), np.empty(rows + 4 * count)
        return lasso.minimise(np.ascontiguousarray(columns), slopes, aims, coefs, *room)
