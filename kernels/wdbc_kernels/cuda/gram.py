"""Σ curvature · v vᵀ with v = (x − center, 1), for dense rows. Only one triangle is computed."""

import numpy as np

from .device import Array, Device
from .plan import GRAM_ROWS, TILE_THREADS, WARP, WIDEST_GRAM, ceil_div
from .source import program

PIECE_ENTRIES = 1 << 23
_BLOCKS_PER_MULTIPROCESSOR = 2


def dense_gram(
    device: Device, X: Array, pitch: int, curvatures: Array, center: Array
) -> np.ndarray:
    upper = _fused if X.shape[1] <= WIDEST_GRAM else _by_cublas
    return mirrored(upper(device, X, pitch, curvatures, center))


def mirrored(upper: np.ndarray) -> np.ndarray:
    return np.triu(upper) + np.triu(upper, 1).T


def _fused(device: Device, X: Array, pitch: int, curvatures: Array, center: Array) -> np.ndarray:
    (count, columns), side = X.shape, ceil_div(X.shape[1] + 1, 4)
    across, down = np.tril_indices(side)
    blocks = min(ceil_div(count, GRAM_ROWS), _BLOCKS_PER_MULTIPROCESSOR * device.multiprocessors)
    partials, sums = device.empty((blocks, 16 * len(down))), device.empty(16 * len(down))
    kernels = program("dense_gram", Stored=X.dtype, THREADS=TILE_THREADS, ROWS=GRAM_ROWS, SIDE=side)
    arguments = X, pitch, columns, count, curvatures, center, partials
    device.launch(kernels, "dense_gram", blocks, TILE_THREADS, *arguments)
    device.add_partials(partials, sums)
    patches = np.zeros((side, 4, side, 4))
    patches[down, :, across, :] = device.download(sums).reshape(4, 4, -1).transpose(2, 0, 1)
    return patches.reshape(4 * side, -1)[: columns + 1, : columns + 1]


def _by_cublas(
    device: Device, X: Array, pitch: int, curvatures: Array, center: Array
) -> np.ndarray:
    """`syrk` squares its matrix, so rows of negative curvature are summed apart, and subtracted."""
    count, columns = X.shape
    most_rows = min(ceil_div(PIECE_ENTRIES, columns + 1), count)
    total, buffer = device.zeros((columns + 1,) * 2).T, device.empty((most_rows, columns + 1))
    kernels = program("dense_products", Stored=X.dtype, Real=np.dtype(np.float64))
    for sign in (1.0, -1.0) if (curvatures < 0).any() else (1.0,):
        for first in range(0, count, most_rows):
            piece = buffer[: count - first]
            arguments = X[first:], pitch, columns, len(piece), curvatures[first:], sign, center
            device.spread(kernels, "rooted_rows", WARP * len(piece), *arguments, piece)
            device.add_square(total, piece, sign)
    return device.download(total)
