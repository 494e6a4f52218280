"""How kernels share a dense matrix among threads; each one's source explains the terms."""

from typing import NamedTuple

import numpy as np

WARP = 32
MAX_THREADS = 512  # one such block fills a multiprocessor's registers, at 128 a thread
TILE_THREADS = 256  # in a block that has a tile of rows in shared memory
WIDEST_FUSED = 8 * MAX_THREADS  # a wider row does not fit in a block's registers, and is read twice
WIDEST_MANY, MOST_MODELS = 4 * TILE_THREADS, 16  # likewise, for the gradients of many models
WIDEST_GRAM, GRAM_ROWS = 127, 32

_LOAD_BYTES = 16  # the widest load
_TILE_BYTES = 128  # of a thread's registers, for the rows in use; as many again are on their way
_SHARED_BYTES = 46 << 10  # what any card gives a block, less the room for its last sums


def ceil_div(amount: int, size: int) -> int:
    return -(-amount // size)


def power_of_two(least: int) -> int:
    """The smallest power of two that is at least `least`."""
    return 1 << max(least - 1, 0).bit_length()


def lanes_for(entries: int) -> int:
    """How many lanes of a warp should share a dot product of about this length."""
    return min(power_of_two(ceil_div(entries, 4)), WARP)


class Tiling(NamedTuple):
    """Of `kernels/dense_sums.cuh`."""

    team: int  # threads that share a row
    columns: int  # that each thread holds
    rows: int  # that a team takes at a time
    pack: int  # entries in one load
    most_threads: int

    def threads(self, rows: int) -> int:
        """The size of a thread block, for a pass over this many rows."""
        wanted = self.team * ceil_div(rows, self.rows)
        return min(WARP * ceil_div(wanted, WARP), self.most_threads)

    def blocks(self, rows: int, multiprocessors: int) -> int:
        resident = multiprocessors * (MAX_THREADS // self.most_threads)
        return min(ceil_div(rows, self.most_threads // self.team * self.rows), resident)


def tiling(
    columns: int,
    pitch: int,
    address: int,
    stored: np.dtype,
    real: np.dtype,
    alone: bool,
    crowded: bool = False,
) -> Tiling:
    """For rows `pitch` entries apart, the first at `address`; at most WIDEST_FUSED columns.

    Unless a block works `alone`, two share a multiprocessor: one loads while the other waits.
    A lone block's steps, and a long formula, leave the rows fewer registers: those are `crowded`.
    """
    held = 4 if columns <= 4 * WARP else 8
    team = max(power_of_two(ceil_div(columns, held)), 4)
    room = _TILE_BYTES // 2 if crowded or (alone and held > 4) else _TILE_BYTES
    rows = min(room // (held * real.itemsize), team)
    pack = min(_LOAD_BYTES // stored.itemsize, 4)
    while columns % pack or pitch % pack or address // stored.itemsize % pack:
        pack //= 2
    return Tiling(team, held, rows, pack, MAX_THREADS if alone else max(team, MAX_THREADS // 2))


def padded_models(models: int) -> int:
    return 4 * ceil_div(models, 4)


def many_tiling(columns: int, models: int, kept: np.dtype, real: np.dtype) -> dict[str, int]:
    """The constants of `kernels/dense_many.cu`, with the most rows that shared memory holds."""
    span = min(max(power_of_two(columns), 16), TILE_THREADS)
    held, models, rows = ceil_div(columns, span), padded_models(models), 64

    def shared_bytes() -> int:
        groups = TILE_THREADS // max(rows, WARP)
        return rows * ((span * held + 1) * kept.itemsize + (groups + 1) * models * real.itemsize)

    while shared_bytes() > _SHARED_BYTES:
        rows //= 2
    return {"MODELS": models, "ROWS": rows, "THREADS": TILE_THREADS, "SPAN": span, "COLUMNS": held}
