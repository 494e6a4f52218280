"""A file whose rows can be read in batches: into memory, for a stream, or by Dask's workers."""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from .content import Content

Key = str | int  # a column's name, or its position in a file without names
Arrays = tuple[Any, list[np.ndarray]]  # the matrix of features or None, and the other columns


def plain_values(column: pa.Array) -> np.ndarray:
    if pa.types.is_dictionary(column.type):
        return plain_values(column.dictionary)[column.indices.to_numpy()]
    if pa.types.is_decimal(column.type):
        column = column.cast("float64")
    return column.to_numpy(zero_copy_only=False)


class DataFile(ABC):
    """A file's description. It holds nothing open, so it can be sent to another process."""

    format: str
    length: int
    # The NumPy type of each column; `object` for text, and a description for anything else.
    types: dict[Key, np.dtype | str]
    opaque: Collection[Key] = ()  # columns, such as lists, whose cells cannot be written as text
    index: Collection[Key] = ()  # columns that name the rows, and so are not features
    categorical: Collection[Key] = ()  # columns that are declared to be categories
    partition: Collection[Key] = ()  # columns whose value is in a folder's name

    def __init__(self, content: Content) -> None:
        self.content, self.name = content, content.name
        self.stamp = self._current_stamp()

    def _current_stamp(self) -> tuple[int, int]:
        status = os.stat(self.content.path)
        return status.st_size, status.st_mtime_ns

    def require_unchanged(self) -> None:
        if self._current_stamp() != self.stamp:
            raise ValueError(f"{self.name} has changed since the stream was opened")

    @abstractmethod
    def spans(self, block_rows: int) -> Iterator[range]:
        """Runs of rows that can be read by themselves, as near to a block as the format allows."""

    @abstractmethod
    def batches(
        self, span: range, block_rows: int, columns: Sequence[Key]
    ) -> Iterator[list[pa.Array]]:
        """A span's cells as they are stored, at most `block_rows` at a time."""

    @abstractmethod
    def arrays(
        self,
        span: range,
        block_rows: int,
        features: Sequence[Key],
        dtype: np.dtype,
        others: Sequence[Key],
    ) -> Iterator[Arrays]:
        """The same batches, with the features as a contiguous matrix. A null is an error."""
