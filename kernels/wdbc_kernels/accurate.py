"""Sums for ill-conditioned problems, on the host. They merge across blocks without loss."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from .backend import Block

_TILE_ENTRIES = 1 << 18
_SPLITTER = 2.0**27 + 1  # Dekker's: it cuts a float64 into two halves that multiply exactly

Pair = tuple[np.ndarray, np.ndarray]  # high and low: twice float64's digits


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
    d = block.shape[1]
    factor = np.empty((0, d + 1))
    for tile in _column_tiles(block):
        tile[:d] -= center[:, None]
        rows = tile[[d, *range(d)]] * np.sqrt(tile[d + 2])
        factor = merge_r_factors(factor, rows.T[tile[d + 2] > 0])
    return factor


def merge_residual_sums(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Add two arrays of terms without loss, as a (high, low) pair for each row."""
    terms = np.concatenate([first, second], axis=1)
    if not np.isfinite(terms).all():
        return np.full((len(terms), 2), np.nan)
    pairs = [(high := math.fsum(row), math.fsum([*row, -high])) for row in terms.tolist()]
    return np.array(pairs)


def _exact_sum(a: np.ndarray, b: np.ndarray) -> Pair:
    added = a + b
    taken = added - a
    return added, (a - (added - taken)) + (b - taken)


def _halves(a: np.ndarray) -> Pair:
    spread = _SPLITTER * a
    high = spread - (spread - a)
    return high, a - high


def _exact_product(a: np.ndarray, b: np.ndarray) -> Pair:
    product, (a_high, a_low), (b_high, b_low) = a * b, _halves(a), _halves(b)
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _pairwise(high: np.ndarray, low: np.ndarray) -> Pair:
    """The sum along the first axis, by halves."""
    lost = low.sum(axis=0)
    while (half := len(high) // 2) > 0:
        added, error = _exact_sum(high[:half], high[half : 2 * half])
        high, lost = np.concatenate([added, high[2 * half :]]), lost + error.sum(axis=0)
    return _exact_sum(high[0], lost)


def _add_residual_sums(tile: np.ndarray, w: np.ndarray, lanes: np.ndarray) -> None:
    columns, weights = tile[:-2], tile[-1]
    residual, remainder = _pairwise(*_exact_product(tile[:-1], np.append(-w, 1)[:, None]))
    weighted, low = _exact_product(weights, residual)
    factors = np.vstack([columns, residual])
    products, errors = _exact_product(factors, weighted)
    errors[-1] += remainder * weighted
    high, low = _pairwise(products.T, (errors + factors * (low + weights * remainder)).T)
    lanes[:, 0], error = _exact_sum(lanes[:, 0], high)
    lanes[:, 4] += low + error


@np.errstate(all="ignore")
def residual_sums(
    block: Block, w: np.ndarray, add: Callable[..., None] = _add_residual_sums
) -> np.ndarray:
    """`add(tile, w, lanes)` adds a tile's terms to four high and four low lanes for each sum."""
    lanes = np.zeros((len(w) + 1, 8))
    for tile in _column_tiles(block):
        add(tile, w, lanes)
    return merge_residual_sums(lanes[:, :4], lanes[:, 4:])
