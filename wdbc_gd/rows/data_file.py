"""What a stream asks of a file, whatever its format."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

Column = str | int  # a name, or a position in a file without names
Batch = tuple[Any, list[np.ndarray]]  # the matrix of features or None, and the other columns


class DataFile(ABC):
    """A file's description. It holds nothing open, and reading refuses a file that has changed."""

    # The NumPy type of each column; `object` for text, and a description for anything else.
    types: dict[Column, np.dtype | str]
    row_names: Sequence[Column] = ()  # columns that identify rows, and are no features by default
    length: int

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.name, self.stamp = str(path), self._current_stamp()

    def _current_stamp(self) -> tuple[int, int]:
        status = os.stat(self.path)
        return status.st_size, status.st_mtime_ns

    def require_unchanged(self) -> None:
        if self._current_stamp() != self.stamp:
            raise ValueError(f"{self.name} has changed since the stream was opened")

    @abstractmethod
    def spans(self, block_rows: int) -> Iterator[range]:
        """Runs of rows that can be read by themselves, as near to a block as the format allows."""

    @abstractmethod
    def read(
        self,
        span: range,
        block_rows: int,
        features: Sequence[Column],
        dtype: np.dtype,
        others: Sequence[Column],
    ) -> Iterator[Batch]:
        """A span in batches of at most `block_rows`. Each matrix is contiguous, of `dtype`."""
