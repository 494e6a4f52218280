"""The two products of a tile of X with a vector, four lines at a time.

A line is a row of a C-ordered X or a column of a Fortran-ordered one, so the same two products
give scores and gradient in one order, and gradient and scores in the other. They share one loop:
while it reuses one tile from the cache, the next streams in, and memory never waits.

Rows are long streams, which the hardware prefetches better than software can. A tile's columns end
before it has got going, so there each four ask for the next four.
"""

from typing import NamedTuple

from ..runtime.jit import helper, inlined
from ..runtime.pointers import Pointer, address, opaque, prefetch
from ..runtime.simd import (
    Lanes,
    add_totals,
    constant,
    double_width,
    first_lanes,
    lanes,
    load,
    load_masked,
    multiply_add,
    store,
    width_for,
)


class Shape(NamedTuple):
    """Line 4g + k of a tile starts `g * group_stride + k * line_stride` entries into it."""

    line_stride: int
    group_stride: int
    lines: int
    length: int


class Product(NamedTuple):
    """`out += tile × vector`. Both vectors are zero-padded."""

    tile: Pointer
    vector: Pointer
    out: Pointer


@inlined
def _multiply(
    shape: Shape, dot: Product, add: Product, like: Lanes, dotting: bool, adding: bool, ahead: bool
) -> None:
    whole = shape.length & -lanes(like)
    tail = first_lanes(like, shape.length - whole)
    b, c, d = shape.line_stride, 2 * shape.line_stride, 3 * shape.line_stride
    of_a = of_b = of_c = of_d = constant(like, 0)
    line = start = 0
    while line < shape.lines:
        if line + 4 > shape.lines:  # a short last group repeats its final line
            d = (shape.lines - 1 - line) * shape.line_stride
            b, c = min(b, d), d
        sum_a = sum_b = sum_c = sum_d = constant(like, 0)
        if adding:
            of_a, of_b = constant(like, add.vector[line]), constant(like, add.vector[line + 1])
            of_c, of_d = constant(like, add.vector[line + 2]), constant(like, add.vector[line + 3])
        following = start + shape.group_stride if line + 4 < shape.lines else shape.length
        at = 0
        while at < whole:
            if dotting:
                x, factor = dot.tile + (start + at), load(dot.vector + at, like)
                sum_a = multiply_add(load(x, like), factor, sum_a)
                sum_b = multiply_add(load(x + b, like), factor, sum_b)
                sum_c = multiply_add(load(x + c, like), factor, sum_c)
                sum_d = multiply_add(load(x + d, like), factor, sum_d)
            if adding:
                if ahead:
                    for k in range(4):
                        prefetch(address(add.tile + (following + at + k * shape.line_stride)))
                # Backwards, so that wide rows of the two tiles do not fight for one cache set.
                to = at if ahead else whole - lanes(like) - at
                x = add.tile + (start + to)
                added = multiply_add(load(x + b, like), of_b, load(x, like) * of_a)
                added = multiply_add(load(x + c, like), of_c, added)
                added = multiply_add(load(x + d, like), of_d, added)
                store(add.out + to, load(add.out + to, like) + added)
            at = opaque(at + lanes(like))
        if dotting:
            if whole < shape.length:
                x, factor = dot.tile + (start + whole), load(dot.vector + whole, like)
                sum_a = multiply_add(load_masked(x, tail), factor, sum_a)
                sum_b = multiply_add(load_masked(x + b, tail), factor, sum_b)
                sum_c = multiply_add(load_masked(x + c, tail), factor, sum_c)
                sum_d = multiply_add(load_masked(x + d, tail), factor, sum_d)
            add_totals(dot.out + line, sum_a, sum_b, sum_c, sum_d)
        if adding and whole < shape.length:
            x = add.tile + (start + whole)
            added = multiply_add(load_masked(x + b, tail), of_b, load_masked(x, tail) * of_a)
            added = multiply_add(load_masked(x + c, tail), of_c, added)
            added = multiply_add(load_masked(x + d, tail), of_d, added)
            store(add.out + whole, load(add.out + whole, like) + added)
        line += 4
        start = opaque(start + shape.group_stride)


@inlined
def multiply_both(shape: Shape, scoring: Product, summing: Product, by_row: bool) -> None:
    """The scores of a tile that is not yet in the cache, and the gradient of one that is."""
    if by_row:
        _multiply(shape, scoring, summing, width_for(scoring.tile, scoring.out), True, True, False)
    else:
        _multiply(shape, summing, scoring, double_width(scoring.out), True, True, True)


@helper
def multiply_one(shape: Shape, product: Product, dotting: bool) -> None:
    """out[i] += line i · vector if `dotting`, and otherwise out += Σ vector[i] · line i."""
    like = width_for(product.tile, product.out)
    if dotting:
        _multiply(shape, product, product, like, True, False, False)
    else:
        _multiply(shape, product, product, like, False, True, False)
