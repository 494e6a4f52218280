"""Coordinate descent on the numba backend; see `wdbc_kernels.coordinates`."""

from typing import Any

import numpy as np
from scipy import sparse

from ...coordinates import Quadratic
from ...losses.loss import Loss
from ..runtime.pointers import read_only
from . import dual, primal
from .prox import prox_address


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

    def gather_columns(self, X: Any, columns: np.ndarray) -> Any:
        places = np.full(X.shape[1], -1, np.int32)
        places[columns] = np.arange(len(columns))
        starts = np.zeros(len(columns) + 1, X.indptr.dtype)
        primal.count_entries(_arrays(X), places, starts)
        starts[0] = 0
        starts = np.cumsum(starts, dtype=starts.dtype)
        values, rows = np.empty(starts[-1]), np.empty(starts[-1], starts.dtype)
        primal.copy_entries(_arrays(X), places, starts.copy(), values, rows)
        return sparse.csc_array((values, rows, starts), shape=(X.shape[0], len(columns)))

    def primal_sweep(
        self,
        X: Any,
        model: Quadratic,
        order: np.ndarray,
        coef: np.ndarray,
        moves: np.ndarray,
    ) -> None:
        primal.sweep(_arrays(X), tuple(model), order, coef, moves)
