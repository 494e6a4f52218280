"""The product of a small buffer of rows with itself, in patches that fill the registers.

A buffer is stored as strips: a vector's worth of neighbouring columns, row after row. Unlike a
pass, this is bound by arithmetic, so it uses 512-bit vectors where the processor has them. The
order of each entry's sum, and so its bits, do not depend on that. A buffer of float32 has strips
twice as wide and twice as deep; its product is still added up in float64.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..runtime.jit import helper, inlined
from ..runtime.pointers import CACHE_LINE, I64, Lowered, Pointer, address, call_llvm, prefetch
from ..runtime.private import cgutils, target
from ..runtime.simd import Vector, lanes, splat

STRIP = 8 if "+avx512f" in target()[2] else 4
DEPTH = 96  # rows in a buffer of float64
STRIP_SIZE = DEPTH * STRIP

_PANEL_BYTES = 144 << 10  # of `left`, which stay in the second cache while `right` goes by


@intrinsic
def strip_of_zeros(typing: Any, buffer: Any) -> Lowered:
    vector = Vector(buffer.dtype, 8 * STRIP)
    return vector(buffer), lambda *_: vector.llvm(None)


@inlined
def depth_of(buffer: Pointer) -> int:
    return DEPTH * lanes(strip_of_zeros(buffer)) // STRIP


def _patch(strips: int) -> Any:
    """Adds STRIP columns of `left`, times this many strips of `right`, to `out`.

    Written as LLVM code because a patch has up to 24 running sums, each needing a name in Python.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        left, right, depth, out, pitch = arguments
        vector = Vector(signature.args[0].dtype, 8 * STRIP)
        width, fused = vector.count, f"llvm.fmuladd.v{vector.count}f{vector.bits}"
        size, wide = DEPTH * width * width // STRIP, ir.VectorType(ir.DoubleType(), width)

        def vector_at(base: Any, *offsets: Any) -> Any:
            for offset in offsets:
                base = builder.gep(base, [offset])
            return builder.bitcast(base, vector.llvm.as_pointer())

        sums = {
            (row, strip): cgutils.alloca_once_value(builder, vector.llvm(None))
            for row in range(STRIP)
            for strip in range(strips)
        }
        with cgutils.for_range(builder, depth) as loop:
            at = builder.mul(loop.index, I64(width))
            xs = [builder.load(vector_at(right, at, I64(k * size))) for k in range(strips)]
            for row in range(STRIP):
                entry = builder.load(builder.gep(left, [builder.add(at, I64(row))]))
                factor = splat(builder, entry, width)
                for strip, x in enumerate(xs):
                    terms = [factor, x, builder.load(sums[row, strip])]
                    builder.store(call_llvm(builder, fused, x.type, terms), sums[row, strip])
        for (row, strip), running in sums.items():
            place = vector_at(out, builder.mul(pitch, I64(row)), I64(strip * width))
            place, found = builder.bitcast(place, wide.as_pointer()), builder.load(running)
            found = found if vector.bits == 64 else builder.fpext(found, wide)
            builder.store(builder.fadd(builder.load(place, align=8), found), place, align=8)

    def typer(typing: Any, left: Any, right: Any, depth: Any, out: Any, pitch: Any) -> Lowered:
        return types.void(left, right, types.int64, out, types.int64), generate

    return intrinsic(typer)


_times_one, _times_two, _times_three = map(_patch, (1, 2, 3))


@helper
def add_product(
    left: Pointer, right: Pointer, strips: int, depth: int, out: Pointer, upcoming: tuple[int, int]
) -> None:
    """Adds leftᵀ · right to the upper triangle of `out`. All three start a cache line.

    Meanwhile it fetches the memory between the two `upcoming` addresses.
    """
    width = lanes(strip_of_zeros(left))
    pitch, size = strips * width, depth_of(left) * width
    panel = _PANEL_BYTES // (depth_of(left) * 8 * STRIP)
    fetched, last = upcoming
    share = 6 * (last - fetched) // (pitch // STRIP * (strips + 3)) + 1
    for top in range(0, strips, panel):
        for end in range(strips, top, -3):
            for column in range(top * width, min(top + panel, end) * width, STRIP):
                stop = min(fetched + share, last)
                while fetched < stop:
                    prefetch(fetched)
                    fetched += CACHE_LINE
                strip = column // width
                first = max(strip, end - 3)
                a, b = left + (strip * size + column - strip * width), right + first * size
                patch = out + (column * pitch + first * width)
                for row in range(STRIP if strips > panel else 0):
                    for across in range(0, (end - first) * width, STRIP):
                        prefetch(address(patch + (row * pitch + across)))
                if end - first == 3:
                    _times_three(a, b, depth, patch, pitch)
                elif end - first == 2:
                    _times_two(a, b, depth, patch, pitch)
                else:
                    _times_one(a, b, depth, patch, pitch)
