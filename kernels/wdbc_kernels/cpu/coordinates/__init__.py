"""Coordinate descent on the numba backend; see `wdbc_kernels.coordinates`."""

from typing import Any

import numpy as np

from ...coordinates import Quadratic
from ...losses.loss import Loss
from ..runtime.pointers import read_only
from ..runtime.private import thread_count
from ..runtime.team import together
from . import dual, lasso, primal
from .prox import prox_address

_LEAST_CHUNK_ENTRIES = 1 << 18
_SPARE = 16  # slots for a chunk's unwanted entries, so that no two threads share a cache line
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

    def gather_columns(self, X: Any, columns: np.ndarray) -> Any:
        from scipy import sparse

        places = np.zeros(X.shape[1], np.int32)
        places[columns] = np.arange(1, len(columns) + 1)
        chunks = max(1, min(thread_count(), X.nnz // _LEAST_CHUNK_ENTRIES))
        cuts = np.linspace(0, X.shape[0], chunks + 1).astype(np.int64)
        counts = np.zeros((chunks, len(columns) + 1), np.int64)
        together(primal.count_entries, _arrays(X), cuts, places, counts)
        counts[:, 0] = _SPARE
        begins = np.append(0, np.cumsum(counts.T))
        values, rows = np.empty(begins[-1]), np.empty(begins[-1], X.indptr.dtype)
        ends = begins[:-1].reshape(-1, chunks).T.copy()
        together(primal.copy_entries, _arrays(X), cuts, places, ends, values, rows)
        first = begins[chunks]
        kept = values[first:], rows[first:], (begins[chunks::chunks] - first).astype(rows.dtype)
        return sparse.csc_array(kept, shape=(X.shape[0], len(columns)))

    def weigh(self, X: Any, roots: np.ndarray) -> tuple[Any, np.ndarray]:
        weighed, sums = np.empty(X.nnz, np.float32), np.empty((3, X.shape[1]))
        primal.weigh(_arrays(X), roots, weighed, sums)
        return type(X)((weighed, X.indices, X.indptr), X.shape), sums

    def primal_sweep(
        self,
        X: Any,
        model: Quadratic,
        order: np.ndarray,
        coef: np.ndarray,
        moves: np.ndarray,
    ) -> None:
        primal.sweep(_arrays(X), tuple(model), order, coef, moves)

    def dense_minima(
        self, columns: np.ndarray, slopes: np.ndarray, aims: np.ndarray, coefs: np.ndarray
    ) -> int:
        (count, rows), most = columns.shape, min(len(columns), _MOST_FACTORED)
        room = np.empty((most, most)), np.empty(most, np.int64), np.empty(rows + 4 * count)
        return lasso.minimise(np.ascontiguousarray(columns), slopes, aims, coefs, *room)
