"""A loss as a C function over a tile of scores.

Kernels call it by address, once a tile. So they are compiled once for all losses, and a new loss
compiles only this small loop.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..losses.expr import Formula
from ..losses.render import python_source
from .runtime import simd, vector_math
from .runtime.jit import callback, inlined
from .runtime.pointers import Lowered, Pointer, address, opaque
from .runtime.simd import constant, double_width, first_lanes, lanes, load, store, total, where

SLOPES, CURVATURES = range(2)

VECTOR_SCOPE = {
    "constant": constant,
    "where": where,
    "sqrt": simd.sqrt,
    "exp": vector_math.exp,
    "log": vector_math.log,
    "log1p": vector_math.log1p,
}


def _signature(number: Any) -> Any:
    doubles, numbers = types.CPointer(types.float64), types.CPointer(number)
    return types.void(
        doubles,  # the loss's parameters
        numbers,  # in: scores without the intercept; out: weighted derivatives, zero-padded
        numbers,  # y
        numbers,  # the weights, or null
        types.int64,  # how many rows; all three arrays have room for whole vectors
        types.float64,  # the intercept
        types.int64,  # SLOPES or CURVATURES
        doubles,  # two sums to add to: the derivatives' and the values'
    )


@intrinsic
def apply_loss(typing: Any, function: Any, arguments: Any) -> Lowered:
    """Call a loss by address, with a tuple of the arguments that `_signature` lists."""
    wanted = _signature(arguments[1].dtype).args

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        values = [
            context.cast(builder, builder.extract_value(given[1], index), kind, wanted[index])
            for index, kind in enumerate(arguments)
        ]
        c_type = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(given[0], c_type.as_pointer()), values)

    return types.void(types.int64, arguments), generate


def _compile(formula: Formula, dtype: np.dtype) -> Any:
    name = f"loss_{formula.digest}"
    scope: dict[str, Any] = {"__name__": __name__, **VECTOR_SCOPE}
    exec(python_source(formula, name), scope)
    terms = inlined(scope[name])

    def over_tile(
        parameters: Pointer,
        tile: Pointer,
        y: Pointer,
        weights: Pointer,
        count: int,
        intercept: float,
        wanted: int,
        sums: Pointer,
    ) -> None:
        values = derivatives = wide = double_width(tile)
        row = 0
        while row < count:
            z = load(tile + row, wide) + intercept
            value, derivative, curvature = terms(z, load(y + row, wide), parameters)
            if wanted == CURVATURES:
                derivative = curvature
            if address(weights) or count - row < lanes(wide):
                weight = load(weights + row, wide) if address(weights) else constant(wide, 1)
                counted = first_lanes(wide, count - row) & (weight != 0)
                value = where(counted, weight * value, 0)
                derivative = where(counted, weight * derivative, 0)
            store(tile + row, derivative)
            values += value
            derivatives += derivative
            row = opaque(row + lanes(wide))
        sums[0] += total(derivatives)
        sums[1] += total(values)

    over_tile.__qualname__ = f"{name}_{dtype}"  # the cache and the linker know it by this name
    return callback(over_tile, _signature(getattr(types, dtype.name)))


_compiled: dict[tuple[str, str], tuple[int, Any]] = {}  # each address, and what keeps it alive


def loss_address(formula: Formula, dtype: np.dtype) -> int:
    """Where the formula's loop for this type of arithmetic is, compiling it if need be."""
    if (key := (formula.digest, dtype.char)) not in _compiled:
        _compiled.setdefault(key, ((loop := _compile(formula, dtype)).address, loop))
    return _compiled[key][0]
