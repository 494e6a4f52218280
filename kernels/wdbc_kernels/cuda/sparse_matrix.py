"""A sparse matrix on a GPU, kept by rows and by columns. All its copies are made there."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..caching import cached_property
from ..storage.gpu_arrays import check_real
from ..storage.narrow import stored_type
from .device import Array, Device

SEGMENT_ENTRIES = 2048  # most entries of a column that one team sums
INT32_SIDE = 2**31  # fewer rows and columns than this get 32-bit indices
_DLPACK_CUDA = 2


class Runs(NamedTuple):
    """Run i is the entries from `starts[i]` to `starts[i + 1]`, as in a CSR matrix.

    Category codes need less: every entry is 1, a row has `length` of them, and an index of −1
    stands for none.
    """

    entries: Array | None
    indices: Array
    starts: Array | None
    length: int = 0


class Columns(NamedTuple):
    segments: Runs
    first_segments: Array  # of each column, and then their number


def index_type(shape: tuple[int, int]) -> np.dtype:
    return np.dtype(np.int32 if max(shape) < INT32_SIDE else np.int64)


class SparseMatrix:
    """Call its methods inside `device.active()`. No row holds a column twice."""

    ndim = 2

    def __init__(self, device: Device, rows: Runs, shape: tuple[int, int]) -> None:
        self.device, self.shape, self.index_type = device, shape, index_type(shape)
        self.rows = rows._replace(indices=rows.indices.astype(self.index_type, copy=False))
        self.dtype = np.dtype(np.float32) if rows.entries is None else rows.entries.dtype
        self.nnz = len(rows.indices)
        self._centred: tuple[bytes, SparseMatrix] | None = None

    @classmethod
    def upload(cls, device: Device, host: Any) -> SparseMatrix:
        indices = host.indices[: host.nnz].astype(index_type(host.shape), copy=False)
        parts = host.data[: host.nnz], indices, host.indptr.astype(np.int64, copy=False)
        return cls(device, Runs(*map(device.upload, parts)), host.shape)

    @classmethod
    def adopt(cls, device: Device, given: Any) -> SparseMatrix:
        """One of CuPy's own. Its arrays are used in place if they suit."""
        if len(given.shape) != 2:
            raise ValueError(
                f"X must be a matrix of rows and columns, but its shape is {given.shape}"
            )
        check_real(given.dtype)
        given = given.tocsr()
        matrix = cls(device, _checked_rows(device, given), given.shape)
        rows, indices = matrix.entry_rows(), matrix.rows.indices
        if ((rows[1:] == rows[:-1]) & (indices[1:] <= indices[:-1])).any():
            given = given.copy()
            given.has_canonical_format = given.has_sorted_indices = False
            given.sum_duplicates()
            matrix = cls(device, _checked_rows(device, given), given.shape)
        return matrix

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self.device.index

    def get(self) -> Any:
        """As a SciPy CSR matrix."""
        from scipy import sparse

        with self.device.active():
            parts = tuple(map(self.device.download, self.spelled_out().rows[:3]))
        matrix = sparse.csr_array(parts, shape=self.shape)
        matrix.sort_indices()
        return matrix

    @cached_property
    def columns(self) -> Columns:
        """Made when first needed, since predictions need only the rows."""
        xp, (entries, indices, *_) = self.device.xp, self.rows
        order = xp.argsort(indices)  # CuPy's is stable
        wanted = xp.arange(self.shape[1] + 1)
        bounds = xp.searchsorted(indices[order], wanted)
        first_segments = self._starts((bounds[1:] - bounds[:-1] - 1) // SEGMENT_ENTRIES + 1)
        owners, within = self._spread(first_segments)
        starts = xp.concatenate([bounds[owners] + SEGMENT_ENTRIES * within, bounds[-1:]])
        rows = self.entry_rows()[order].astype(self.index_type)
        segments = Runs(None if entries is None else entries[order], rows, starts)
        self.device.synchronize()  # they may be used next from another stream
        return Columns(segments, first_segments)

    def entry_rows(self) -> Array:
        places = self.device.xp.arange(self.nnz)
        if self.rows.starts is None:
            return places // self.rows.length
        return self.device.xp.searchsorted(self.rows.starts, places, side="right") - 1

    def take(self, rows: Array) -> SparseMatrix:
        (entries, indices, starts, length), shape = self.rows, (len(rows), self.shape[1])
        if starts is None:
            codes = indices.reshape(-1, length)[rows].reshape(-1)
            return SparseMatrix(self.device, Runs(None, codes, None, length), shape)
        firsts = starts[rows]
        new_starts = self._starts(starts[rows + 1] - firsts)
        owners, within = self._spread(new_starts)
        places = firsts[owners] + within
        taken = Runs(None if entries is None else entries[places], indices[places], new_starts)
        return SparseMatrix(self.device, taken, shape)

    def take_columns(self, columns: np.ndarray) -> SparseMatrix:
        names = np.full(self.shape[1] + 1, -1)
        names[columns] = np.arange(len(columns))
        renamed = self.renamed(names, len(columns))
        return renamed if self.rows.starts is None else renamed._without_gaps()

    def spelled_out(self) -> SparseMatrix:
        """With entries and starts, even if it holds codes."""
        return self._without_gaps() if self.rows.starts is None else self

    def dense(self) -> Array:
        """In float64."""
        matrix, full = self.spelled_out(), self.device.zeros(self.shape)
        full[matrix.entry_rows(), matrix.rows.indices] = matrix.rows.entries
        return full

    def centred(self, center: np.ndarray) -> SparseMatrix:
        """X − center. Only columns whose centre is not 0 fill up.

        Centring after a product would cancel the digits of a column far from 0, such as a date.
        """
        if not len(moved := np.flatnonzero(center)):
            return self
        if (kept := self._centred) and kept[0] == center.tobytes():  # a fit keeps its centre
            return kept[1]
        values = self.take_columns(moved).dense() - self.device.upload(center[moved])
        names = np.append(np.where(center == 0, np.arange(len(center)), -1), -1)
        matrix = self.renamed(names, self.shape[1])._without_gaps().with_columns(values, moved)
        _ = matrix.columns  # which waits for all of it
        self._centred = center.tobytes(), matrix
        return matrix

    def with_columns(self, values: Array, columns: np.ndarray) -> SparseMatrix:
        """With these values in columns that were empty."""
        device, matrix, (count, width) = self.device, self.spelled_out(), values.shape
        xp, size = device.xp, matrix.nnz + count * width
        starts = matrix.rows.starts + width * xp.arange(count + 1)
        entries = device.empty(size, stored_type(np.result_type(matrix.dtype, values.dtype)))
        indices = device.empty(size, self.index_type)
        old = xp.arange(matrix.nnz) + width * matrix.entry_rows()
        entries[old], indices[old] = matrix.rows.entries, matrix.rows.indices
        new = starts[1:, None] - width + xp.arange(width)
        entries[new], indices[new] = values, device.upload(columns.astype(self.index_type))
        return SparseMatrix(device, Runs(entries, indices, starts), self.shape)

    def first_non_finite(self) -> tuple[float, int, int] | None:
        entries = self.rows.entries
        if entries is None or (finite := self.device.xp.isfinite(entries)).all():
            return None
        at = int(finite.argmin())
        return float(entries[at]), int(self.entry_rows()[at]), int(self.rows.indices[at])

    def renamed(self, names: np.ndarray, width: int) -> SparseMatrix:
        """The last of the `names` is that of index −1."""
        indices = self.device.upload(names.astype(self.index_type))[self.rows.indices]
        return SparseMatrix(
            self.device, self.rows._replace(indices=indices), (self.shape[0], width)
        )

    def _without_gaps(self) -> SparseMatrix:
        xp, (entries, indices, starts, length) = self.device.xp, self.rows
        kept = xp.flatnonzero(indices >= 0)
        starts = xp.arange(self.shape[0] + 1) * length if starts is None else starts
        entries = xp.ones(len(kept), self.dtype) if entries is None else entries[kept]
        rows = Runs(entries, indices[kept], xp.searchsorted(kept, starts))
        return SparseMatrix(self.device, rows, self.shape)

    def _starts(self, lengths: Array) -> Array:
        xp = self.device.xp
        return xp.concatenate([self.device.zeros(1, np.int64), xp.cumsum(lengths)])

    def _spread(self, starts: Array) -> tuple[Array, Array]:
        """For each member of the runs with these starts: its run, and its place within that."""
        places = self.device.xp.arange(int(starts[-1]))
        owners = self.device.xp.searchsorted(starts, places, side="right") - 1
        return owners, places - starts[owners]


def _checked_rows(device: Device, given: Any) -> Runs:
    """Kernels trust the indices, and a wild read ends the process's use of the GPU."""

    def require(condition: Any, fault: str) -> None:
        if not condition:
            raise ValueError(f"the sparse matrix X is malformed: {fault}")

    (count, width), starts = given.shape, given.indptr
    require(starts.dtype.kind == given.indices.dtype.kind == "i", "its indices are not integers")
    require(starts.shape == (count + 1,), f"indptr does not have {count + 1} entries")
    require(given.indices.shape == given.data.shape, "its indices and its data differ in length")
    used = int(starts[-1])
    rising = int(starts[0]) == 0 and used <= len(given.data) and (starts[1:] >= starts[:-1]).all()
    require(rising, "indptr does not rise from 0 to the number of entries")
    entries, indices = given.data[:used], given.indices[:used]
    outside = ((indices < 0) | (indices >= width)).any()
    require(not outside, f"an index is outside 0 to {width - 1}")
    dtype = np.float32 if entries.dtype == np.float32 else np.float64
    parts = (entries, dtype), (indices, indices.dtype), (starts, np.int64)
    return Runs(*(device.vector(*part) for part in parts))
