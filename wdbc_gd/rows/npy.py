"""Blocks of a .npy file. Each has a memory map of its own, since mapped pages count as memory."""

import mmap
from collections.abc import Iterator, Sequence
from pathlib import Path
from tokenize import TokenError

import numpy as np

from .data_file import Batch, Column, DataFile


def _plain_type(dtype: np.dtype) -> np.dtype | str:
    if dtype.kind == "U":
        return np.dtype(object)
    return dtype.newbyteorder("=") if dtype.kind in "biuf" else str(dtype)


class NpyFile(DataFile):
    """A matrix, or a vector of records with named fields."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        array = self._mapped()
        names = array.dtype.names
        if array.ndim != (1 if names else 2):
            raise ValueError(
                f"{self.name} holds an array of shape {array.shape}, not rows and columns"
            )
        self.length = len(array)
        if names:
            self.types = {name: _plain_type(array.dtype[name]) for name in names}
        else:
            self.types = dict.fromkeys(range(array.shape[1]), _plain_type(array.dtype))

    def _mapped(self) -> np.ndarray:
        try:
            return np.asarray(np.lib.format.open_memmap(self.path, mode="r"))
        except (ValueError, TokenError, SyntaxError) as error:
            raise ValueError(
                f"{self.name} is damaged, or is not a .npy file of numbers: {error}"
            ) from None

    def spans(self, block_rows: int) -> Iterator[range]:
        for start in range(0, self.length, block_rows):
            yield range(start, min(start + block_rows, self.length))

    def read(
        self,
        span: range,
        block_rows: int,
        features: Sequence[Column],
        dtype: np.dtype,
        others: Sequence[Column],
    ) -> Iterator[Batch]:
        rows = self._mapped()[span.start : span.stop]
        columns = rows if rows.dtype.names else rows.T
        X = _matrix(rows, features, dtype) if features else None
        yield X, [np.array(columns[column]) for column in others]


def _matrix(rows: np.ndarray, features: Sequence[Column], dtype: np.dtype) -> np.ndarray:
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
