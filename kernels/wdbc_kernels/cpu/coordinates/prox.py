"""A loss's proximal step as a C function: the score a that minimises q · ℓ(a) + ½ (a − z₀)².

Newton's method finds it, inside a bracket. At a corner, the tangents at the bracket's ends meet in
it. Kernels call the function by address, so they are compiled once for all losses.
"""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ...losses.expr import Formula
from ...losses.render import python_source
from ..runtime.jit import callback, inlined
from ..runtime.pointers import Lowered, Pointer

_DOUBLES = types.CPointer(types.float64)
_SIGNATURE = types.void(
    _DOUBLES,  # the loss's parameters
    types.int64,  # whether it is smooth
    types.float64,  # y
    types.float64,  # the present score, from which the search starts
    types.float64,  # z₀
    types.float64,  # q
    _DOUBLES,  # out: the slope θ at a, ℓ(a) − θ · a, and the loss at the present score
)
_MOST_STEPS = 60
_CLOSE = 1e-3  # of the first step: the next visit mends the rest


@intrinsic
def apply_prox(typing: Any, function: Any, arguments: Any) -> Lowered:
    """Call it by address, with a tuple of the arguments that `_SIGNATURE` lists."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        values = [
            context.cast(builder, builder.extract_value(given[1], index), kind, wanted)
            for index, (kind, wanted) in enumerate(zip(arguments, _SIGNATURE.args, strict=True))
        ]
        c_type = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(given[0], c_type.as_pointer()), values)

    return types.void(types.int64, arguments), generate


@inlined
def _constant(like: float, value: float) -> float:
    return float(value)


@inlined
def _where(condition: bool, if_true: float, if_false: float) -> float:
    return if_true if condition else if_false


def _compile(formula: Formula) -> Any:
    name = f"loss_{formula.digest}"
    scope: dict[str, Any] = {"__name__": __name__, "constant": _constant, "where": _where}
    scope |= {each: getattr(math, each) for each in ("exp", "log", "log1p", "sqrt")}
    exec(python_source(formula, name), scope)
    terms = inlined(scope[name])

    def prox(
        parameters: Pointer, smooth: int, y: float, a: float, z0: float, q: float, out: Pointer
    ) -> None:
        low, low_value, low_slope = -math.inf, 0.0, 0.0
        high, high_value, high_slope = math.inf, 0.0, 0.0
        value, slope, curvature = terms(a, y, parameters)
        out[2], enough = value, 0.0
        for step in range(_MOST_STEPS):
            force = a - z0 + q * slope
            move = force / (1 + q * curvature)
            if not step:
                enough = (_CLOSE * abs(move) if smooth else 0.0) + 4e-16 * (abs(a) + abs(z0))
            if abs(move) <= enough:
                break
            if force < 0:
                low, low_value, low_slope = a, value, slope
            else:
                high, high_value, high_slope = a, value, slope
            a -= move
            width, jump = high - low, high_slope - low_slope
            cornered = not smooth and width < math.inf and jump > 0
            if cornered:
                a = low + (high_slope * width - (high_value - low_value)) / jump
            elif not low < a < high:
                a = low + width / 2
            value, slope, curvature = terms(a, y, parameters)
            size = abs(low_value) + abs(high_value) + jump * (abs(low) + abs(high))
            if cornered and value - low_value - low_slope * (a - low) <= 1e-15 * size:
                slope = min(max((z0 - a) / q, low_slope), high_slope)
                break
        out[0], out[1] = slope, value - slope * a

    prox.__qualname__ = f"{name}_prox"  # the cache and the linker know it by this name
    return callback(prox, _SIGNATURE)


_compiled: dict[str, Any] = {}


def prox_address(formula: Formula) -> int:
    key = formula.digest
    return (_compiled.get(key) or _compiled.setdefault(key, _compile(formula))).address
