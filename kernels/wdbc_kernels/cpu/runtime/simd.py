"""An explicit 256-bit vector type for numba, so that no kernel depends on the auto-vectoriser.

The operations are LLVM's portable ones: AVX2 and AVX-512 run them whole, Arm and SSE in halves.
Numbers mix freely with vectors, and take the vector's type.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .numbers import FLOATS, converted, stored_as
from .pointers import I32, Lowered, call_llvm, hide
from .private import cgutils

Lanes: TypeAlias = Any  # a vector in compiled code

VECTOR_BYTES = 32


class Vector(types.Type):
    def __init__(self, dtype: Any, size: int = VECTOR_BYTES) -> None:
        self.dtype, self.bits = dtype, dtype.bitwidth
        self.count = 8 * size // self.bits
        super().__init__(f"Vector({self.count} x {dtype})")

    @classmethod
    def like(cls, kind: Any) -> "Vector":
        """`kind` if it is a vector; else the vector of what that pointer or array holds."""
        return kind if isinstance(kind, Vector) else cls(kind.dtype)

    @property
    def llvm(self) -> Any:
        return ir.VectorType(FLOATS[self.dtype], self.count)

    @property
    def integers(self) -> Any:
        return ir.VectorType(ir.IntType(self.bits), self.count)


class Mask(types.Type):
    """The result of comparing two vectors."""

    def __init__(self, vector: Vector) -> None:
        self.vector, self.llvm = vector, ir.VectorType(ir.IntType(1), vector.count)
        super().__init__(f"Mask({vector})")


@register_model(Vector)
@register_model(Mask)
class _InRegister(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, numba_type.llvm)


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(I32, len(picks))(picks))


def splat(builder: Any, number: Any, count: int) -> Any:
    single = builder.insert_element(ir.VectorType(number.type, count)(ir.Undefined), number, I32(0))
    return _shuffle(builder, single, single, [0] * count)


def _as_vectors(context: Any, builder: Any, vector: Vector, kinds: Any, values: Any) -> list[Any]:
    return [
        value
        if isinstance(kind, Vector | Mask)
        else splat(builder, context.cast(builder, value, kind, vector.dtype), vector.count)
        for kind, value in zip(kinds, values, strict=True)
    ]


def _vector_among(kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, Vector)), None)


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """A code generator that hands `emit(builder, vector, *operands)` only vectors."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = _vector_among([signature.return_type, *signature.args])
        operands = _as_vectors(context, builder, vector, signature.args, arguments)
        return emit(builder, vector, *operands)

    return generate


def _llvm(name: str) -> Callable[..., Any]:
    return lambda builder, vector, *operands: call_llvm(
        builder, f"llvm.{name}.v{vector.count}f{vector.bits}", vector.llvm, list(operands)
    )


def _binary(functions: list[Any], emit: Callable[..., Any], result: Any = lambda v: v) -> None:
    def typer(left: Any, right: Any) -> Any:
        vector = _vector_among([left, right])
        return None if vector is None else result(vector)

    for function in functions:
        type_callable(function)(lambda context: typer)
        for pair in [(Vector, Vector), (Vector, types.Number), (types.Number, Vector)]:
            lower_builtin(function, *pair)(_lanewise(emit))


def _closed(function: Any, kind: type, arity: int, emit: Callable[..., Any]) -> None:
    """An operation whose operands and result are all of one type."""
    typers = {
        1: lambda only: only if isinstance(only, kind) else None,
        2: lambda left, right: left if isinstance(left, kind) and left == right else None,
    }
    type_callable(function)(lambda context: typers[arity])
    lower_builtin(function, *[kind] * arity)(_lanewise(emit))


_binary([operator.add, operator.iadd], lambda builder, _, a, b: builder.fadd(a, b))
_binary([operator.sub, operator.isub], lambda builder, _, a, b: builder.fsub(a, b))
_binary([operator.mul, operator.imul], lambda builder, _, a, b: builder.fmul(a, b))
_binary([operator.truediv], lambda builder, _, a, b: builder.fdiv(a, b))
_binary([operator.lt], lambda builder, _, a, b: builder.fcmp_ordered("<", a, b), Mask)
_binary([operator.gt], lambda builder, _, a, b: builder.fcmp_ordered(">", a, b), Mask)
_binary([operator.le], lambda builder, _, a, b: builder.fcmp_ordered("<=", a, b), Mask)
_binary([operator.eq], lambda builder, _, a, b: builder.fcmp_ordered("==", a, b), Mask)
_binary([operator.ne], lambda builder, _, a, b: builder.fcmp_unordered("!=", a, b), Mask)
_closed(operator.neg, Vector, 1, lambda builder, _, a: builder.fneg(a))
_closed(abs, Vector, 1, _llvm("fabs"))
_closed(operator.and_, Mask, 2, lambda builder, _, a, b: builder.and_(a, b))
_closed(operator.or_, Mask, 2, lambda builder, _, a, b: builder.or_(a, b))
_closed(operator.invert, Mask, 1, lambda builder, _, a: builder.not_(a))


@intrinsic
def lanes(typing: Any, like: Any) -> Lowered:
    """The entries in a vector of what `like` (a vector, pointer or array) holds."""
    count = Vector.like(like).count
    return types.int64(like), lambda context, *_: context.get_constant(types.int64, count)


@intrinsic
def constant(typing: Any, like: Any, number: Any) -> Lowered:
    """`number` in every lane of a vector of what `like` holds."""
    vector = Vector.like(like)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _as_vectors(context, builder, vector, [number], arguments[1:])[0]

    return vector(like, number), generate


@intrinsic
def double_width(typing: Any, like: Any) -> Lowered:
    """Zeros in a vector of two registers, whose long chains of operations run side by side."""
    vector = Vector(like.dtype, 2 * VECTOR_BYTES)
    return vector(like), lambda *_: vector.llvm(None)


@intrinsic
def width_for(typing: Any, source: Any, like: Any) -> Lowered:
    """Zeros in the vector of what `like` holds that best takes the entries at `source`.

    Widening bounds a pass over narrow numbers, not memory, so those take two registers' worth.
    """
    vector = Vector(like.dtype, VECTOR_BYTES * (2 if source.dtype.bitwidth < 32 else 1))
    return vector(source, like), lambda *_: vector.llvm(None)


def polynomial(for_float32: Sequence[float], for_float64: Sequence[float]) -> Any:
    """The function Σ coefficient[k] · xᵏ on vectors. Each list has an even length."""

    def emit(builder: Any, vector: Vector, x: Any) -> Any:
        coefficients = for_float32 if vector.bits == 32 else for_float64
        rows = [vector.llvm([coefficient] * vector.count) for coefficient in coefficients]
        stored = ir.ArrayType(vector.llvm, len(rows))(rows)
        name = builder.module.get_unique_name("coefficients")
        # Hidden, or LLVM would copy every coefficient to the stack before each short loop.
        table = hide(builder, cgutils.global_constant(builder, name, stored))
        terms = [builder.load(builder.gep(table, [I32(0), I32(k)])) for k in range(len(rows))]
        fused, square = _llvm("fmuladd"), builder.fmul(x, x)
        even, odd = terms[-2:]
        for k in range(len(terms) - 4, -1, -2):
            even = fused(builder, vector, even, square, terms[k])
            odd = fused(builder, vector, odd, square, terms[k + 1])
        return fused(builder, vector, odd, x, even)

    return intrinsic(lambda typing, x: (x(x), _lanewise(emit)))


@intrinsic
def where(typing: Any, mask: Any, a: Any, b: Any) -> Lowered:
    return mask.vector(mask, a, b), _lanewise(lambda builder, _, *ops: builder.select(*ops))


@intrinsic
def any_lane(typing: Any, mask: Any) -> Lowered:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], ir.IntType(mask.vector.count))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(mask), generate


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Lowered:
    """a · b + c, fused where the processor can."""
    return _vector_among([a, b, c])(a, b, c), _lanewise(_llvm("fmuladd"))


@intrinsic
def exact_multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Lowered:
    """a · b + c with one rounding, on any processor."""
    return _vector_among([a, b, c])(a, b, c), _lanewise(_llvm("fma"))


@intrinsic
def sqrt(typing: Any, x: Any) -> Lowered:
    return x(x), _lanewise(_llvm("sqrt"))


def _on_bits(operation: str, kind: Vector) -> Lowered:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        places = context.cast(builder, arguments[1], types.int64, types.Integer(f"int{kind.bits}"))
        bits = builder.bitcast(arguments[0], kind.integers)
        shifted = getattr(builder, operation)(bits, splat(builder, places, kind.count))
        return builder.bitcast(shifted, kind.llvm)

    return kind(kind, types.int64), generate


@intrinsic
def shift_bits_left(typing: Any, x: Any, places: Any) -> Lowered:
    return _on_bits("shl", x)


@intrinsic
def shift_bits_right(typing: Any, x: Any, places: Any) -> Lowered:
    return _on_bits("lshr", x)


@intrinsic
def or_bits(typing: Any, x: Any, y: Any) -> Lowered:
    def emit(builder: Any, vector: Vector, *operands: Any) -> Any:
        bits = [builder.bitcast(operand, vector.integers) for operand in operands]
        return builder.bitcast(builder.or_(*bits), vector.llvm)

    return x(x, y), _lanewise(emit)


@intrinsic
def first_lanes(typing: Any, like: Any, count: Any) -> Lowered:
    """The mask of the first `count` lanes, for a count below 2³¹."""
    vector = Vector.like(like)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        limit = context.cast(builder, arguments[1], types.int64, types.Integer(f"int{vector.bits}"))
        positions = vector.integers(list(range(vector.count)))
        return builder.icmp_signed("<", positions, splat(builder, limit, vector.count))

    return Mask(vector)(like, types.int64), generate


@intrinsic
def load(typing: Any, source: Any, like: Any) -> Lowered:
    """A vector of what `like` holds, converted from the unaligned entries at `source`."""
    vector = Vector.like(like)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored = ir.VectorType(stored_as(source.dtype), vector.count)
        loaded = builder.load(builder.bitcast(arguments[0], stored.as_pointer()), align=1)
        return converted(builder, loaded, source.dtype, vector.dtype)

    return vector(source, like), generate


@intrinsic
def load_masked(typing: Any, source: Any, mask: Any) -> Lowered:
    """Like `load`, but lanes outside the mask are 0, and their memory is not touched."""
    vector = mask.vector

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored = ir.VectorType(stored_as(source.dtype), vector.count)
        place = builder.bitcast(arguments[0], stored.as_pointer())
        name = f"llvm.masked.load.v{vector.count}{stored.element.intrinsic_name}.p0"
        loaded = call_llvm(builder, name, stored, [place, I32(1), arguments[1], stored(None)])
        return converted(builder, loaded, source.dtype, vector.dtype)

    return vector(source, mask), generate


def _store(builder: Any, value: Any, place: Any) -> None:
    builder.store(value, builder.bitcast(place, value.type.as_pointer()), align=1)


@intrinsic
def store(typing: Any, target: Any, value: Any) -> Lowered | None:
    if target.dtype != value.dtype:
        return None
    return types.void(target, value), lambda _, builder, __, args: _store(builder, *args[::-1])


@intrinsic
def store_rounded(typing: Any, target: Any, value: Any) -> Lowered:
    """Like `store`, to entries of any float type."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _store(builder, converted(builder, arguments[1], value.dtype, target.dtype), arguments[0])

    return types.void(target, value), generate


def _pair_sums(builder: Any, a: Any, b: Any) -> Any:
    """Sums of neighbours of a, then of b, within each 128-bit half: x86's horizontal add."""
    count = a.type.count
    half = count // 2
    evens = [
        source + start + lane
        for start in (0, half)
        for source in (0, count)
        for lane in range(0, half, 2)
    ]
    odds = [lane + 1 for lane in evens]
    return builder.fadd(_shuffle(builder, a, b, evens), _shuffle(builder, a, b, odds))


def _halved(builder: Any, value: Any) -> Any:
    half = value.type.count // 2
    low, high = (list(range(start, start + half)) for start in (0, half))
    return builder.fadd(_shuffle(builder, value, value, low), _shuffle(builder, value, value, high))


@intrinsic
def add_totals(typing: Any, target: Any, a: Any, b: Any, c: Any, d: Any) -> Lowered:
    """Add the totals of four vectors to four entries, in far fewer steps than four `total`s."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vectors = arguments[1:]
        if a.count * a.bits > 8 * VECTOR_BYTES:
            vectors = [_halved(builder, vector) for vector in vectors]
        left, right = _pair_sums(builder, *vectors[:2]), _pair_sums(builder, *vectors[2:])
        if a.bits == 32:
            totals = _halved(builder, _pair_sums(builder, left, right))
        else:
            halves = [
                _shuffle(builder, left, right, picks) for picks in ([0, 1, 6, 7], [2, 3, 4, 5])
            ]
            totals = builder.fadd(*halves)
        before = builder.load(builder.bitcast(arguments[0], totals.type.as_pointer()), align=1)
        _store(builder, builder.fadd(before, totals), arguments[0])

    return types.void(target, a, b, c, d), generate


@intrinsic
def total(typing: Any, x: Any) -> Lowered:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = arguments[0]
        while value.type.count > 1:
            value = _halved(builder, value)
        return builder.extract_element(value, I32(0))

    return x.dtype(x), generate
