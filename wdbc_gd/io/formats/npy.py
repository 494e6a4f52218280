"""Batches of a .npy file. Each has its own memory map, since mapped pages count as memory."""

import mmap
from collections.abc import Iterator, Sequence
from tokenize import TokenError

import numpy as np
import pyarrow as pa

from .content import Content
from .data_file import Arrays, DataFile, Key


def _plain_type(dtype: np.dtype) -> np.dtype | str:
    if dtype.kind == "U":
        return np.dtype(object)
    return dtype.newbyteorder("=") if dtype.kind in "biuf" else str(dtype)


class NpyFile(DataFile):
    """A matrix, or a vector of records with named fields."""

    format = ".npy"

    def __init__(self, content: Content) -> None:
        super().__init__(content)
        self._held: np.ndarray | None = None
        array = self._mapped()
        names = array.dtype.names
        if array.ndim != (1 if names else 2):
            raise ValueError(
                f"{self.name} holds an array of shape {array.shape}, not rows and columns"
            )
        self.length = len(array)
        stored: dict[Key, np.dtype]
        if names:
            stored = {name: array.dtype[name] for name in names}
        else:
            stored = dict.fromkeys(range(array.shape[1]), array.dtype)
        self.types = {key: _plain_type(dtype) for key, dtype in stored.items()}
        self.opaque = [key for key, dtype in stored.items() if dtype.kind not in "biufUS"]

    def _mapped(self) -> np.ndarray:
        try:
            if self.content.held is None:
                return np.asarray(np.lib.format.open_memmap(self.content.path, mode="r"))
            if self._held is None:
                self._held = np.lib.format.read_array(self.content.open(), allow_pickle=False)
            return self._held
        except (ValueError, TokenError, SyntaxError) as error:
            raise ValueError(
                f"{self.name} is damaged, or is not a .npy file of numbers: {error}"
            ) from None

    def spans(self, block_rows: int) -> Iterator[range]:
        for start in range(0, self.length, block_rows):
            yield range(start, min(start + block_rows, self.length))

    def batches(
        self, span: range, block_rows: int, columns: Sequence[Key]
    ) -> Iterator[list[pa.Array]]:
        stored = _by_column(self._mapped()[span.start : span.stop])
        yield [_cells(stored[key]) for key in columns]

    def arrays(
        self,
        span: range,
        block_rows: int,
        features: Sequence[Key],
        dtype: np.dtype,
        others: Sequence[Key],
    ) -> Iterator[Arrays]:
        rows = self._mapped()[span.start : span.stop]
        X = _matrix(rows, features, dtype) if features else None
        yield X, [np.array(_by_column(rows)[key]) for key in others]


def _by_column(rows: np.ndarray) -> np.ndarray:
    return rows if rows.dtype.names else rows.T


def _cells(values: np.ndarray) -> pa.Array:
    """A copy, of a type that Arrow has."""
    wide = values.dtype.kind == "f" and values.itemsize > 8
    return pa.array(values.astype(np.float64 if wide else values.dtype.newbyteorder("=")))


def _matrix(rows: np.ndarray, features: Sequence[Key], dtype: np.dtype) -> np.ndarray:
    if rows.dtype.names:
        return np.array([rows[name] for name in features], dtype).T
    positions = np.array(features)
    if (np.diff(positions) != 1).any():
        return np.require(rows[:, positions], dtype, ["F", "A"])
    X = rows[:, positions[0] : positions[-1] + 1]
    if not (X.flags.c_contiguous and X.flags.aligned and X.dtype == dtype):
        return X.astype(dtype, order="K")
    X.reshape(-1)[:: mmap.PAGESIZE // X.itemsize].max()  # read the pages now, ahead of the kernel
    return X
