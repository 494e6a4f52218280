"""The product of a small buffer of rows with itself, in patches that fill the registers.

A buffer is stored as strips: a vector's worth of neighbouring columns, row after row. Unlike a
pass, this is bound by arithmetic, so it uses 512-bit vectors where the processor has them. The
order of each entry's sum, and so its bits, do not depend on that.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic

from ..runtime.jit import helper
from ..runtime.pointers import CACHE_LINE, I64, Lowered, Pointer, address, call_llvm, prefetch
from ..runtime.private import cgutils, target
from ..runtime.simd import Vector, splat

STRIP = 8 if "+avx512f" in target()[2] else 4
DEPTH = 96  # rows in a buffer
STRIP_SIZE = DEPTH * STRIP

_PANEL = 192 // STRIP  # strips of `left` that stay in the second cache while `right` goes by
_VECTOR = Vector(types.float64, 8 * STRIP)


@intrinsic
def strip_of_zeros(typing: Any) -> Lowered:
    return _VECTOR(), lambda *_: _VECTOR.llvm(None)


def _patch(strips: int) -> Any:
    """Adds one strip of `left`, times this many of `right`, to `out`.

    Written as LLVM code because a patch has up to 24 running sums, each needing a name in Python.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        left, right, depth, out, pitch = arguments

        def vector_at(base: Any, *offsets: Any) -> Any:
            for offset in offsets:
                base = builder.gep(base, [offset])
            return builder.bitcast(base, _VECTOR.llvm.as_pointer())

        sums = {
            (row, strip): cgutils.alloca_once_value(builder, _VECTOR.llvm(None))
            for row in range(STRIP)
            for strip in range(strips)
        }
        with cgutils.for_range(builder, depth) as loop:
            at = builder.mul(loop.index, I64(STRIP))
            xs = [builder.load(vector_at(right, at, I64(k * STRIP_SIZE))) for k in range(strips)]
            for row in range(STRIP):
                entry = builder.load(builder.gep(left, [builder.add(at, I64(row))]))
                factor = splat(builder, entry, STRIP)
                for strip, x in enumerate(xs):
                    terms = [factor, x, builder.load(sums[row, strip])]
                    added = call_llvm(builder, f"llvm.fmuladd.v{STRIP}f64", x.type, terms)
                    builder.store(added, sums[row, strip])
        for (row, strip), running in sums.items():
            place = vector_at(out, builder.mul(pitch, I64(row)), I64(strip * STRIP))
            builder.store(builder.fadd(builder.load(place), builder.load(running)), place)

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
    pitch = strips * STRIP
    fetched, last = upcoming
    share = 6 * (last - fetched) // (strips * (strips + 3)) + 1
    for top in range(0, strips, _PANEL):
        for end in range(strips, top, -3):
            for strip in range(top, min(top + _PANEL, end)):
                stop = min(fetched + share, last)
                while fetched < stop:
                    prefetch(fetched)
                    fetched += CACHE_LINE
                first = max(strip, end - 3)
                a, b = left + strip * STRIP_SIZE, right + first * STRIP_SIZE
                patch = out + (strip * pitch + first) * STRIP
                for row in range(STRIP if strips > _PANEL else 0):
                    for across in range(end - first):
                        prefetch(address(patch + (row * pitch + across * STRIP)))
                if end - first == 3:
                    _times_three(a, b, depth, patch, pitch)
                elif end - first == 2:
                    _times_two(a, b, depth, patch, pitch)
                else:
                    _times_one(a, b, depth, patch, pitch)
