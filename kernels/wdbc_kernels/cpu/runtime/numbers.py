"""The types in which kernels find X, and how an entry becomes a float32 or a float64."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .pointers import Lowered
from .private import target

FLOATS = {types.float32: ir.FloatType(), types.float64: ir.DoubleType()}

# numba has no float16. As a record, its bits cannot be taken for an integer by mistake.
_HALF_BITS = np.dtype([("float16", np.uint16)])
_HALF = numba.from_dtype(_HALF_BITS)
# Elsewhere, LLVM would call a library that the process may not have.
_WIDENS_HALVES = "+f16c" in target()[2] or target()[0].startswith(("aarch64", "arm64"))


def readable(X: np.ndarray) -> np.ndarray:
    """X in a type that kernels take: a view, unless this processor cannot widen float16."""
    if X.dtype == np.float16:
        return X.view(_HALF_BITS) if _WIDENS_HALVES else X.astype(np.float64)
    return X.view(np.uint8) if X.dtype == np.bool_ else X


def stored_as(kind: Any) -> Any:
    """The LLVM type in which to load an entry of this numba type."""
    return FLOATS[kind] if kind in FLOATS else ir.IntType(kind.bitwidth)


def converted(builder: Any, value: Any, kind: Any, wanted: Any) -> Any:
    """A number or a vector that was loaded `stored_as(kind)`, in the float type `wanted`."""

    def shaped(element: Any) -> Any:
        is_vector = isinstance(value.type, ir.VectorType)
        return ir.VectorType(element, value.type.count) if is_vector else element

    result = shaped(FLOATS[wanted])
    if kind == wanted:
        return value
    if kind == _HALF:
        return builder.fpext(builder.bitcast(value, shaped(ir.HalfType())), result)
    if isinstance(kind, types.Integer):
        return (builder.sitofp if kind.signed else builder.uitofp)(value, result)
    return (builder.fpext if kind.bitwidth < wanted.bitwidth else builder.fptrunc)(value, result)


@intrinsic
def number(typing: Any, source: Any, index: Any) -> Lowered:
    """`source[index]` for a pointer into X, whatever its type. Narrow ones give a float64."""
    kind = source.dtype
    wanted = kind if kind in FLOATS else types.float64

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        entries = builder.bitcast(arguments[0], stored_as(kind).as_pointer())
        loaded = builder.load(builder.gep(entries, [arguments[1]]), align=1)
        return converted(builder, loaded, kind, wanted)

    return wanted(source, types.int64), generate
