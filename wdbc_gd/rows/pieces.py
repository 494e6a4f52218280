"""What data in several blocks needs in order to act like one matrix."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from wdbc_kernels.storage.grouped import expanded

from .arrays import as_matrix, is_sparse


@contextmanager
def counted_from(start: int) -> Iterator[None]:
    """Complete the message of a check that sees one block, and so counts from that block's top."""
    try:
        yield
    except ValueError as error:
        if not start or not any(word in str(error) for word in ("at index", "in row")):
            raise
        raise ValueError(f"{error} of the block that starts at row {start}") from None


def chosen_within(chosen: np.ndarray, start: int, length: int) -> np.ndarray:
    """Those of the sorted row indices that fall in a block, counted from its top."""
    first, last = np.searchsorted(chosen, [start, start + length])
    return chosen[first:last] - start


def stacked(matrices: Sequence[Any]) -> Any:
    """One X, from that of each block."""
    matrices = tuple(map(expanded, matrices))
    if any(map(is_sparse, matrices)):
        from scipy import sparse

        X = sparse.vstack([sparse.csr_array(matrix) for matrix in matrices])
    else:
        X = np.concatenate(matrices)
    return as_matrix(X)
