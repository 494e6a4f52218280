"""Coordinate descent on the numba backend; see `wdbc_kernels.coordinates`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...coordinates import Dual
from ...losses.loss import Loss
from ...storage.aligned import aligned_zeros
from ..runtime.pointers import read_only
from . import dual, lasso
from .prox import LANES, prox_address

_MOST_FACTORED = 2048  # columns


def _arrays(X: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return read_only(X.data), read_only(X.indices), read_only(X.indptr)


def _prox(loss: Loss, lanes: bool = False) -> tuple[int, np.ndarray, bool]:
    return prox_address(loss.formula, lanes), loss.values, loss.smooth


class NumbaCoordinates:
    def squared_lengths(self, X: Any, scales: np.ndarray) -> np.ndarray:
        lengths = np.empty(X.shape[0])
        dual.squared_lengths(_arrays(X), scales, lengths)
        return lengths

    def dual_epoch(
        self, X: Any, scales: np.ndarray, loss: Loss, models: Sequence[Dual], epoch: int
    ) -> tuple[np.ndarray, int]:
        places = np.array([each.rows.ctypes.data for each in models])
        order = np.empty(X.shape[0], np.int64)
        order = order[: dual.awake(places, len(order), epoch, order)]
        np.random.default_rng(epoch).shuffle(order)
        ones, sums = np.array([each.ones for each in models]), np.zeros((len(models), 3))
        given = _arrays(X), scales, _prox(loss, len(models) > 1), places, order, epoch
        if len(models) == 1:
            dual.epoch(*given, models[0].w, ones, sums, models[0].bounded)
            return sums, len(order)
        W = aligned_zeros(X.shape[1] + 1, LANES)
        W[:, : len(models)] = np.array([each.w for each in models]).T
        dual.epochs(*given, W.ravel(), ones, sums)
        for each, w in zip(models, np.ascontiguousarray(W.T), strict=False):
            each.w[:] = w
        return sums, len(order)

    def dual_block(
        self, gram: np.ndarray, loss: Loss, rows: np.ndarray, scores: np.ndarray, sweeps: int
    ) -> None:
        dual.block(np.ascontiguousarray(gram), _prox(loss), rows, scores, sweeps)

    def dense_minima(
        self, columns: np.ndarray, slopes: np.ndarray, aims: np.ndarray, coefs: np.ndarray
    ) -> int:
        (count, rows), most = columns.shape, min(len(columns), _MOST_FACTORED)
        room = np.empty((most, most)), np.empty(most, np.int64), np.empty(rows + 4 * count)
        return lasso.minimise(np.ascontiguousarray(columns), slopes, aims, coefs, *room)
