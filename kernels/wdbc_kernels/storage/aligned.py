"""Arrays that start on a cache line, so that no vector straddles two."""

import numpy as np

CACHE_LINE = 64


def aligned_zeros(lines: int, size: int) -> np.ndarray:
    zeros = np.zeros(lines * size + CACHE_LINE // 8)
    start = -zeros.ctypes.data % CACHE_LINE // 8
    return zeros[start : start + lines * size].reshape(lines, size)
