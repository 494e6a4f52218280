"""Least squares' gradient in double-double: twice float64's digits, as pairs (high, low)."""

from typing import Any

from ..runtime.jit import inlined, kernel
from ..runtime.pointers import pointer
from ..runtime.simd import Lanes, constant, exact_multiply_add, load, store


@inlined
def _add_product(high: Lanes, low: Lanes, a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    """(high, low) + a · b, with the rounding errors of both operations kept in low."""
    product = a * b
    added = high + product
    taken = added - high
    lost = (high - (added - taken)) + (product - taken)
    return added, low + (lost + exact_multiply_add(a, b, -product))


@kernel
def add_residual_sums(columns: Any, w: Any, sums: Any) -> None:
    """Add Σ weight · r · (x, 1, r), with r = y − x · w, to `sums[j]` = (4 high, 4 low) lanes.

    `columns` holds those of X, then ones, y and the weights, padded with 0 to whole vectors.
    """
    width, rows = len(w), columns.shape[1]
    out, zero = pointer(sums), constant(w, 0)
    for row in range(0, rows, 4):
        entries = pointer(columns) + row
        high, low = load(entries + width * rows, w), zero
        for j in range(width):
            high, low = _add_product(high, low, load(entries + j * rows, w), constant(w, -w[j]))
        residual, remainder = _add_product(high, zero, low, constant(w, 1))
        weight = load(entries + (width + 1) * rows, w)
        high, low = _add_product(zero, weight * remainder, weight, residual)
        for j in range(width + 1):
            x = load(entries + j * rows, w) if j < width else residual
            lanes = out + 8 * j
            total, error = _add_product(load(lanes, w), load(lanes + 4, w) + x * low, x, high)
            store(lanes, total)
            store(lanes + 4, error if j < width else error + remainder * high)
