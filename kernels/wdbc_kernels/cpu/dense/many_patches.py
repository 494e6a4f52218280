"""The two products of a tile of rows with many models, in patches that fill the registers.

A patch is four vectors of the tile by up to GROUP models, so each load feeds several products. It
is written as LLVM code, because its 20 running sums would each need a name in Python.
"""

from itertools import product
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..runtime.jit import helper, inlined
from ..runtime.pointers import BYTES, I32, I64, Lowered, Pointer, call_llvm
from ..runtime.private import cgutils
from ..runtime.simd import splat
from .patches import STRIP

GROUP = 5 if STRIP == 8 else 3  # 512-bit vectors come with twice as many registers
PATCH_COLUMNS = 4 * STRIP

_SEGMENT = 256  # columns, of which a group's coefficients stay in the first cache
_VECTOR = ir.VectorType(ir.DoubleType(), STRIP)


class Tile(NamedTuple):
    """Rows in float64, with zeros up to a whole patch. Lines of `factors` are `height` apart."""

    rows: Pointer
    factors: Pointer  # a line for each model: the rows' scores, and later their slopes
    height: int
    width: int
    pitch: int  # between rows, and between the models' coefficients or gradients
    models: int
    fetch_step: int  # bytes of the next tile that each turn of a patch asks for


def _at(builder: Any, base: Any, times: int, stride: Any, kind: Any = _VECTOR) -> Any:
    place = builder.gep(base, [builder.mul(I64(times), stride)])
    return builder.bitcast(place, kind.as_pointer())


def _add_to(builder: Any, place: Any, value: Any) -> None:
    builder.store(builder.fadd(builder.load(place, align=8), value), place, align=8)


def _pair_sums(builder: Any, a: Any, b: Any, count: int) -> Any:
    """The first `count` sums of neighbours, of a and then of b."""
    picks = (ir.VectorType(I32, count)(list(range(odd, 2 * count, 2))) for odd in (0, 1))
    return builder.fadd(*(builder.shuffle_vector(a, b, each) for each in picks))


def _totals(builder: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    halves = _pair_sums(builder, a, b, STRIP), _pair_sums(builder, c, d, STRIP)
    sums = _pair_sums(builder, *halves, STRIP)
    return sums if STRIP == 4 else _pair_sums(builder, sums, sums, 4)


def _emit_patch(builder: Any, models: int, scoring: bool, arguments: Any) -> None:
    """Scoring runs along four rows. Summing runs down four vectors of columns."""
    _, rows, given, out, turns, height, pitch, fetched, fetch_step = arguments
    sums = {
        key: cgutils.alloca_once_value(builder, _VECTOR(None))
        for key in product(range(models), range(4))
    }
    forward, apart = (I64(STRIP), pitch) if scoring else (pitch, I64(STRIP))
    with cgutils.for_range(builder, turns) as loop:
        places = [builder.add(fetched, builder.mul(loop.index, fetch_step))]
        if STRIP == 8:  # a turn's share of the next tile can then be two cache lines
            places.append(builder.add(places[0], builder.lshr(fetch_step, I64(1))))
        for place in places:
            hint = [builder.inttoptr(place, BYTES), I32(0), I32(2), I32(1)]
            call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), hint)
        moved = builder.mul(loop.index, forward)
        factors = []
        for model in range(models):
            if scoring:
                factor = builder.load(_at(builder, builder.gep(given, [moved]), model, pitch))
            else:
                slope = _at(
                    builder, builder.gep(given, [loop.index]), model, height, _VECTOR.element
                )
                factor = splat(builder, builder.load(slope), STRIP)
            factors.append(factor)
        for k in range(4):  # one vector of the tile at a time, or 16 registers would not do
            x = builder.load(_at(builder, builder.gep(rows, [moved]), k, apart))
            for model, factor in enumerate(factors):
                terms = [factor, x, builder.load(sums[model, k])]
                added = call_llvm(builder, f"llvm.fmuladd.v{STRIP}f64", _VECTOR, terms)
                builder.store(added, sums[model, k])
    for model in range(models):
        found = [builder.load(sums[model, k]) for k in range(4)]
        if scoring:
            totals = _totals(builder, *found)
            _add_to(builder, _at(builder, out, model, height, totals.type), totals)
        else:
            line = _at(builder, out, model, pitch, _VECTOR.element)
            for k, vector in enumerate(found):
                _add_to(builder, _at(builder, line, k, apart), vector)


def _patch(scoring: bool) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for models in range(1, GROUP + 1):
            with builder.if_then(builder.icmp_signed("==", arguments[0], I64(models))):
                _emit_patch(builder, models, scoring, arguments)

    def typer(
        typing: Any,
        models: Any,
        rows: Any,
        given: Any,
        out: Any,
        turns: Any,
        height: Any,
        pitch: Any,
        fetched: Any,
        fetch_step: Any,
    ) -> Lowered:
        return types.void(types.int64, rows, given, out, *[types.int64] * 5), generate

    return intrinsic(typer)


_score_patch, _sum_patch = _patch(True), _patch(False)


@inlined
def _group(models: int, groups: int, group: int) -> tuple[int, int]:
    """Its first model and their number. The groups are even, as a lone model wastes the loads."""
    first = models * group // groups
    return first, models * (group + 1) // groups - first


@helper
def add_scores(tile: Tile, count: int, coef: Pointer, fetched: int) -> int:
    """factors += coef · rowsᵀ. It fetches memory from an address on, and returns the next."""
    height, pitch, step = tile.height, tile.pitch, tile.fetch_step
    groups = -(-tile.models // GROUP)
    for column in range(0, tile.width, _SEGMENT):
        turns = min(_SEGMENT, tile.width - column) // STRIP
        for group in range(groups):
            first, models = _group(tile.models, groups, group)
            given = coef + (first * pitch + column)
            for row in range(0, count, 4):
                rows, out = (
                    tile.rows + (row * pitch + column),
                    tile.factors + (first * height + row),
                )
                _score_patch(models, rows, given, out, turns, height, pitch, fetched, step)
                fetched += turns * step
    return fetched


@helper
def add_gradients(tile: Tile, count: int, gradients: Pointer, fetched: int) -> None:
    """gradients += factors · rows."""
    height, pitch, step = tile.height, tile.pitch, tile.fetch_step
    groups = -(-tile.models // GROUP)
    for column in range(0, tile.width, PATCH_COLUMNS):
        for group in range(groups):
            first, models = _group(tile.models, groups, group)
            given = tile.factors + first * height
            out = gradients + (first * pitch + column)
            _sum_patch(models, tile.rows + column, given, out, count, height, pitch, fetched, step)
            fetched += count * step
