"""Softmax on scores that lie a row at a time, as a matrix product or a sparse pass leaves them."""

import math
from typing import Any

import numpy as np

from .. import products
from ..backend import Block
from .runtime.jit import helper, kernel
from .runtime.pointers import Pointer, entry_bytes, on_stack, pointer
from .runtime.simd import constant, double_width, lanes, load, store, total, where
from .runtime.vector_math import exp

LANES = 16  # a row of scores has room for a multiple of this

_CENTRED_ROWS = 15


@helper
def row_slopes(z: Pointer, classes: int, label: int, weight: float) -> float:
    """Turns a row's scores into its weighted slopes, and returns its weighted loss.

    The true class's slope is minus the others' sum, which keeps a sure row's tiny slopes.
    """
    zero, spilled = double_width(z), on_stack(LANES, z)
    width = -(-classes // lanes(zero)) * lanes(zero)
    for at in range(classes, width):
        z[at] = -math.inf
    tops = constant(zero, -math.inf)
    for at in range(0, width, lanes(zero)):
        scores = load(z + at, zero)
        tops = where(scores > tops, scores, tops)
    store(spilled, tops)
    top, own = spilled[0], z[label]
    for lane in range(1, lanes(zero)):
        top = max(top, spilled[lane])
    # Products of smaller odds would be subnormal numbers, which are very slow.
    least, sums, z[label] = -50.0 if entry_bytes(z) == 4 else -600.0, zero, -math.inf
    for at in range(0, width, lanes(zero)):
        below = load(z + at, zero) - top
        odds = where(below < least, 0, exp(where(below < least, 0, below)))
        store(z + at, odds)
        sums += odds
    others, behind = np.float64(total(sums)), np.float64(top) - own
    own_odds, z[label] = math.exp(-behind), -others
    factor = weight / (others + own_odds)
    for at in range(0, width, lanes(zero)):
        store(z + at, load(z + at, zero) * factor if weight else zero)
    return weight * (math.log1p(others + (own_odds - 1)) + behind) if weight else 0.0


@kernel
def _slopes(scores: Any, classes: int, y: Any, weights: Any) -> float:
    value = 0.0
    for row in range(len(y)):
        z, weight = pointer(scores) + row * scores.shape[1], weights[row] if len(weights) else 1.0
        value += row_slopes(z, classes, int(y[row]), weight)
    return value


@np.errstate(all="ignore")
def sums_by_products(block: Block, W: np.ndarray, dtype: Any) -> np.ndarray:
    """`Block.softmax_sums`, with the two products in this type, on centred rows."""
    (y, weights), classes = block.host_targets(), len(W)
    few = block.X[:: -(-block.shape[0] // _CENTRED_ROWS)].astype(np.float64)
    center = products.center_for(block, np.nan_to_num(np.median(few, axis=0)))
    coef = np.vstack([W.T[:-1], W[:, -1] + W[:, :-1] @ center]).astype(dtype)
    if weights is not None:  # so that float32 holds them
        weights = weights / (unit := float(weights.max()) or 1.0)

    def add(rows: slice, sums: np.ndarray) -> None:
        X = products.slab(block, rows, dtype, center)
        room = np.empty((len(X), classes + -classes % LANES), dtype)
        scores = np.matmul(X, coef, out=room[:, :classes])
        given = y[rows], np.empty(0) if weights is None else weights[rows]
        sums[0, -1] += _slopes(room, classes, *(each.astype(np.float64) for each in given))
        sums[:, :-1] += scores.T @ X

    sums = products.sum_over_slabs(block, (classes, W.shape[1] + 1), add)
    sums[:, :-2] += sums[:, -2:-1] * center
    return sums if weights is None else sums * unit
