"""How the fused pass shares a dense matrix among threads; see `kernels/dense_sums.cuh`."""

from typing import NamedTuple

import numpy as np

WARP = 32
MAX_THREADS = 512  # one such block fills a multiprocessor's registers, at 128 a thread
WIDEST_FUSED = 8 * MAX_THREADS  # a wider row does not fit in a block's registers, and is read twice

_LOAD_BYTES = 16  # the widest load
_TILE_BYTES = 128  # of a thread's registers, for the rows in use; as many again are on their way


def ceil_div(amount: int, size: int) -> int:
    return -(-amount // size)


def power_of_two(least: int) -> int:
    """The smallest power of two that is at least `least`."""
    return 1 << max(least - 1, 0).bit_length()


def lanes_for(entries: int) -> int:
    """How many lanes of a warp should share a dot product of about this length."""
    return min(power_of_two(ceil_div(entries, 4)), WARP)


class Tiling(NamedTuple):
    team: int  # threads that share a row
    columns: int  # that each thread holds
    rows: int  # that a team takes at a time
    pack: int  # entries in one load

    def threads(self, rows: int) -> int:
        """The size of a thread block, for a pass over this many rows."""
        wanted = self.team * ceil_div(rows, self.rows)
        return min(WARP * ceil_div(wanted, WARP), MAX_THREADS)

    def blocks(self, rows: int, multiprocessors: int) -> int:
        return min(ceil_div(rows, MAX_THREADS // self.team * self.rows), multiprocessors)


def tiling(columns: int, pitch: int, address: int, stored: np.dtype, real: np.dtype) -> Tiling:
    """For rows `pitch` entries apart, the first at `address`; at most WIDEST_FUSED columns."""
    held = 4 if columns <= 4 * WARP else 8
    team = max(power_of_two(ceil_div(columns, held)), 4)
    rows = min(_TILE_BYTES // (held * real.itemsize), team)
    pack = _LOAD_BYTES // stored.itemsize
    while columns % pack or pitch % pack or address // stored.itemsize % pack:
        pack //= 2
    return Tiling(team, held, rows, pack)
