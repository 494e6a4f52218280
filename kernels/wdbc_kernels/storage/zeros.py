"""Arrays that are mostly zeros, as indicator columns make them, are read faster as CSR."""

from typing import Any

import numpy as np

from ..costs import cores
from ..threads import in_threads

_PIECE = 1 << 20  # entries; a smaller array is quick as it is
_MOST_BYTES = 1 / 8  # of the array's
_PROBES = np.arange(4096) * (5**0.5 - 1) / 2 % 1  # spread evenly, and in step with no width


def without_zeros(X: Any) -> Any:
    """A contiguous host array as CSR, if that is far smaller. Anything else is let be."""
    if not isinstance(X, np.ndarray) or X.size < _PIECE:
        return X
    dtype = np.result_type(X.dtype, np.float32)
    share = np.count_nonzero(X.ravel("K")[(_PROBES * X.size).astype(int)]) / len(_PROBES)
    if share * (dtype.itemsize + 4) > _MOST_BYTES * X.itemsize:
        return X
    from scipy import sparse

    lines = X if X.flags.c_contiguous else X.T
    width = lines.shape[1]
    index = np.int32 if width < 1 << 31 else np.int64

    def piece(own: np.ndarray) -> Any:
        places = np.flatnonzero(own != 0)  # SciPy's own conversion is many times slower
        starts = places.searchsorted(width * np.arange(len(own) + 1))
        entries = own.take(places).astype(dtype), (places % width).astype(index)
        return sparse.csr_array((*entries, starts.astype(index)), shape=own.shape)

    pieces = np.array_split(lines, min(X.size // _PIECE, len(lines)))
    matrix = sparse.vstack(in_threads(piece, pieces, cores()), format="csr")
    return matrix if lines is X else matrix.T.tocsr()
