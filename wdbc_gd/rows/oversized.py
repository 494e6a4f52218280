"""A host matrix that a GPU has no room for goes through it a block at a time."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from wdbc_kernels.backend import Backend, Block
from wdbc_kernels.deferred import host_bytes
from wdbc_kernels.selector import get_backend

from .arrays import as_matrix, is_sparse
from .base import Rows, T
from .blockwise import BlockwiseSource, Piece
from .memory import MemorySource
from .targets import Encoder, Targets

_MOST_BLOCK_BYTES = 256 << 20


class MatrixSource(MemorySource):
    """X stays with its backend if it fits there."""

    _blockwise: BlockwiseSource | None = None

    def map_rows(self, function: Callable[[Block, Targets], T]) -> list[T]:
        return self._blockwise.map_rows(function) if self._blockwise else super().map_rows(function)

    def rows(self, encode: Encoder) -> Rows:
        if self._blockwise is None:
            try:
                return super().rows(encode)
            except MemoryError:
                on_host = isinstance(self._X, np.ndarray) or is_sparse(self._X)
                if not on_host or not get_backend(self._backend).on_device:
                    raise
            # Outside the handler, whose traceback would keep a failed upload's memory.
            parts = _slices_that_fit(self._X, get_backend(self._backend))
            self._blockwise = BlockwiseSource(
                parts, self.columns, self._given, self._backend, self.targets, is_sparse(self._X)
            )
            warnings.warn(
                f"X does not fit in the GPU's memory, so every pass uploads its "
                f"{host_bytes(self._X) / 1e6:,.1f} MB in {len(parts)} blocks: float32, float16 or "
                "backend numba may be faster",
                RuntimeWarning,
                stacklevel=3,
            )
        return self._blockwise.rows(encode)


@dataclass(frozen=True)
class _Slice:
    X: Any
    start: int
    length: int

    def matrix(self) -> Any:
        rows = self.X[self.start : self.start + self.length]
        return as_matrix(rows) if is_sparse(rows) or rows.flags.forc else rows.copy(order="K")

    def read(self, features: bool, targets: bool) -> Iterator[Piece]:
        yield Piece(self.matrix() if features else None, None, None, 0, self.length)


def _slices_that_fit(X: Any, backend: Backend) -> list[_Slice]:
    """Slices of about equal bytes, halved until the GPU has room for two at once.

    Stochastic descent holds one block while it asks for the next.
    """
    count = X.shape[0]
    if is_sparse(X):
        row_bytes = np.diff(X.indptr).astype(np.int64) * (X.dtype.itemsize + 8)
    else:
        row_bytes = np.full(count, X[0].nbytes)
    ends = np.cumsum(row_bytes + 32)  # with y, the weights and the work space
    blocks = max(2, -(-int(ends[-1]) // _MOST_BLOCK_BYTES))

    def try_out(slices: list[_Slice]) -> list[_Slice]:
        longest = max(slices, key=lambda each: each.length)
        fullest = max(slices, key=lambda each: row_bytes[each.start :][: each.length].sum())
        held = [backend.place(each.matrix(), np.zeros(each.length)) for each in (longest, fullest)]
        del held
        return slices

    while True:
        cuts = np.searchsorted(ends, np.arange(1, blocks) * (ends[-1] / blocks))
        bounds = np.unique([0, *cuts, count]).tolist()
        slices = [_Slice(X, start, stop - start) for start, stop in pairwise(bounds)]
        if blocks >= count:
            return try_out(slices)
        with suppress(MemoryError):
            return try_out(slices)
        blocks *= 2
