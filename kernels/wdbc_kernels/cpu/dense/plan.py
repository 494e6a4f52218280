"""How a dense matrix is cut up for a pass.

The cuts depend on the matrix alone, never on the threads, so the sums always have the same bits.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from ..runtime.pointers import Lowered, padded

MOST_TILE_ROWS = 2048  # also the rows of a band, when threads share out columns
TILE_ROOM = MOST_TILE_ROWS + 16
BAND_BYTES = 8 << 20  # a band of rows is still in the last cache for its second read

_MOST_CHUNKS = 256
_LEAST_CHUNK_BYTES = 128 << 10  # less than this is not worth handing to another thread
_LEAST_CHUNK_COLUMN_BYTES = 512  # keeps the chunks' partial gradients to a few percent of X
_ROW_TILE_BYTES = 2 << 10  # so small that the hardware's prefetching runs on through the loss
_CACHED_BYTES = 1 << 20  # an X this small stays in cache, where larger tiles have less overhead
_COLUMN_TILE_BYTES = 512 << 10  # it is still near a core for its second read
_LEAST_RUN_BYTES = 512  # of each column in a tile
_FAR_RUN_BYTES = 32 << 10  # of each row in a chunk of columns, if it comes from memory
_LEAST_BAND_ROWS = 128  # as each band also reads w and the gradient
_MOST_STREAMS = 8  # the hardware follows this many columns at once, as it does rows
_MOST_FUSED_FORTRAN_COLUMNS = 768  # beyond this, a tile leaves a core's own cache
_MOST_FUSED_CACHED_COLUMNS = 2048  # beyond this, cores spend a short pass trading w and gradients


class Plan(NamedTuple):
    """Kernels get it as an int64 array, which numba accepts faster than a tuple."""

    rows: int
    columns: int
    fortran: int
    by_columns: int  # threads share out columns, and read each band of rows twice
    chunks: int
    tile_rows: int
    width: int  # room for a vector of one entry per column
    y: int  # an address
    y_bytes: int
    weights: int  # an address, or 0
    weight_bytes: int


@intrinsic
def read_plan(typing: Any, fields: Any) -> Lowered:
    """The Plan at a pointer."""
    plan = types.NamedUniTuple(types.int64, len(Plan._fields), Plan)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(
            builder.bitcast(arguments[0], context.get_value_type(plan).as_pointer())
        )

    return plan(fields), generate


def power_of_two(limit: int) -> int:
    """A number of chunks, at most `limit`, that divides evenly among threads."""
    return 1 << max(1, min(limit, _MOST_CHUNKS)).bit_length() - 1


def target_fields(y: np.ndarray, weights: np.ndarray | None) -> tuple[int, int, int, int]:
    weighting = (0, 0) if weights is None else (weights.ctypes.data, weights.itemsize)
    return (y.ctypes.data, y.itemsize, *weighting)


def plan_pass(X: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> Plan:
    """The caller keeps y and the weights alive."""
    rows, columns = X.shape
    fortran = X.flags.f_contiguous and (columns == 1 or not X.flags.c_contiguous)
    row_bytes = columns * X.itemsize
    worthwhile = (X.nbytes + 4 * y.nbytes) // _LEAST_CHUNK_BYTES
    chunks = power_of_two(min(worthwhile, rows * X.itemsize // _LEAST_CHUNK_COLUMN_BYTES))
    if fortran:
        too_wide = columns > _MOST_FUSED_FORTRAN_COLUMNS
    else:
        too_wide = columns > _MOST_FUSED_CACHED_COLUMNS and X.nbytes <= BAND_BYTES
    by_columns = worthwhile > 1 and (chunks == 1 or too_wide)
    if by_columns:
        run_bytes = _FAR_RUN_BYTES if X.nbytes > BAND_BYTES else _FAR_RUN_BYTES // 4
        parts = columns // 256 if fortran else row_bytes // run_bytes
        chunks = power_of_two(min(worthwhile, max(parts, 2)))
        band_rows = max(BAND_BYTES // row_bytes // 4 * 4, _LEAST_BAND_ROWS)
        tile_rows = MOST_TILE_ROWS if fortran else min(band_rows, MOST_TILE_ROWS)
    elif fortran and (columns > _MOST_STREAMS or X.nbytes <= _CACHED_BYTES):
        fitting = _COLUMN_TILE_BYTES // row_bytes // 16 * 16
        tile_rows = min(max(fitting, _LEAST_RUN_BYTES // X.itemsize), 1024)
    else:
        tile_bytes = _ROW_TILE_BYTES * (8 if X.nbytes <= _CACHED_BYTES else 1)
        tile_rows = power_of_two(min(max(tile_bytes // row_bytes, 4), 128))
    fields = (rows, columns, fortran, by_columns, chunks, tile_rows, padded(columns + 1))
    return Plan(*fields, *target_fields(y, weights))
