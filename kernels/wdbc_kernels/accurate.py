"""Two results for ill-conditioned least squares. Both run on the host, and merge across blocks."""

import math
from collections.abc import Iterator

import numpy as np

from .backend import Block

_TILE_ENTRIES = 1 << 18


def _column_tiles(block: Block) -> Iterator[np.ndarray]:
    """Some rows at a time, a column to a line: those of X, then ones, y and the weights."""
    n, d = block.shape
    most = max(_TILE_ENTRIES // (d + 3), min(4 * d, 8192), 4)
    for start in range(0, n, most):
        part = block if n <= most else block.take(np.arange(start, min(start + most, n)))
        X, y, weights = part.to_host()
        tile = np.zeros((d + 3, -(-len(y) // 4) * 4))  # rows of weight 0 fill the last vector
        used = tile[:, : len(y)]
        used[:d] = (X.toarray() if block.sparse else X).T
        used[d], used[d + 1], used[d + 2] = 1, y, 1 if weights is None else weights
        yield tile


def merge_r_factors(upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """The R factor of two stacked matrices, from them or from their own R factors."""
    return np.asarray(np.linalg.qr(np.vstack([upper, lower]), mode="r"))


def r_factor(block: Block, center: np.ndarray) -> np.ndarray:
    """R of the QR factorisation of √weight · (1, x − center, y), with at most d + 2 rows."""
    d = block.shape[1]
    factor = np.empty((0, d + 2))
    for tile in _column_tiles(block):
        tile[:d] -= center[:, None]
        rows = tile[[d, *range(d), d + 1]] * np.sqrt(tile[d + 2])
        factor = merge_r_factors(factor, rows.T[tile[d + 2] > 0])
    return factor


def merge_residual_sums(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Add two arrays of terms without loss, as a (high, low) pair for each row."""
    terms = np.hstack([first, second])
    if not np.isfinite(terms).all():
        return np.full((len(terms), 2), np.nan)
    highs = [math.fsum(row) for row in terms.tolist()]
    lows = [math.fsum([*row, -high]) for row, high in zip(terms.tolist(), highs, strict=True)]
    return np.column_stack([highs, lows])


def residual_sums(block: Block, w: np.ndarray) -> np.ndarray:
    """Σ weight · r · (x, 1, r), with r = y − x · w, as d + 2 pairs (high, low)."""
    from .cpu.compensated import add_residual_sums

    lanes = np.zeros((len(w) + 1, 8))
    for tile in _column_tiles(block):
        add_residual_sums(tile, w, lanes)
    return merge_residual_sums(lanes[:, :4], lanes[:, 4:])
