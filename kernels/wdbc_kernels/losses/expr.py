"""Tracing: run a loss on symbols, and record what it computes as a flat formula."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple, NoReturn

from ..caching import cached_property

_CONDITIONS = frozenset({"lt", "le", "eq", "ne", "and", "or", "not"})
_CONDITION_OPERANDS = {"and": 2, "or": 2, "not": 1, "where": 1}


def _operator(op: str, *, swapped: bool = False) -> Callable[[Expr, Operand], Expr]:
    return lambda left, right: _apply(op, right, left) if swapped else _apply(op, left, right)


class Expr:
    """A number or a condition inside a loss that is being traced."""

    __array_priority__ = 1  # NumPy scalars then defer to the reflected operators

    def __init__(self, op: str, operands: tuple[Expr, ...] = (), value: float = 0.0) -> None:
        self.op, self.operands, self.value = op, operands, value

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swapped=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swapped=True)
    __lt__, __gt__ = _operator("lt"), _operator("lt", swapped=True)
    __le__, __ge__ = _operator("le"), _operator("le", swapped=True)
    __and__, __or__ = _operator("and"), _operator("or")

    def __eq__(self, other: Any) -> Any:
        return _apply("eq", self, other)

    def __ne__(self, other: Any) -> Any:
        return _apply("ne", self, other)

    def __neg__(self) -> Expr:
        return _apply("neg", self)

    def __abs__(self) -> Expr:
        return _apply("abs", self)

    def __invert__(self) -> Expr:
        return _apply("not", self)

    def __pow__(self, power: float) -> Expr:
        if not isinstance(power, Real) or not float(power).is_integer():
            raise TypeError("a power in a loss must be a whole number: use sqrt or exp(p * log(x))")
        if power < 0:
            return 1 / self ** -int(power)
        if power < 2:
            return self if power else _lift(1)
        root = self ** (int(power) // 2)
        return root * root * self if power % 2 else root * root

    def __rpow__(self, base: float) -> NoReturn:
        raise TypeError("a power in a loss must be a whole number: use exp(p * log(x))")

    def __bool__(self) -> NoReturn:
        raise TypeError("a loss cannot use if, and, or, min or max: use where(condition, a, b)")

    def __float__(self) -> NoReturn:
        raise TypeError("a loss cannot call math: import exp, log, log1p or sqrt from wdbc_kernels")

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError(
            "a loss cannot call NumPy: import where, exp, log, log1p or sqrt from wdbc_kernels"
        )


Operand = Expr | float


def _lift(operand: Operand) -> Expr:
    if isinstance(operand, Expr):
        return operand
    if not isinstance(operand, Real):
        raise TypeError(f"a loss computes with numbers, not {type(operand).__name__}")
    return Expr("constant", value=float(operand))


def _apply(op: str, *operands: Operand) -> Expr:
    lifted = [_lift(operand) for operand in operands]
    conditions = _CONDITION_OPERANDS.get(op, 0)
    if any(operand.op not in _CONDITIONS for operand in lifted[:conditions]):
        raise TypeError(f"'{op}' in a loss needs a condition, such as (z > 0)")
    return Expr(op, (*lifted[:conditions], *map(_as_number, lifted[conditions:])))


def _as_number(expr: Expr) -> Expr:
    return where(expr, 1, 0) if expr.op in _CONDITIONS else expr


def where(condition: Expr, if_true: Operand, if_false: Operand) -> Expr:
    """Choose between two values. Both are evaluated, and the unused one may be inf or NaN."""
    return _apply("where", condition, if_true, if_false)


def exp(x: Operand) -> Expr:
    """e to the power x."""
    return _apply("exp", x)


def log(x: Operand) -> Expr:
    """The natural logarithm."""
    return _apply("log", x)


def log1p(x: Operand) -> Expr:
    """log(1 + x), accurate for small x."""
    return _apply("log1p", x)


def sqrt(x: Operand) -> Expr:
    """The square root."""
    return _apply("sqrt", x)


class Step(NamedTuple):
    """One operation on the results of earlier steps."""

    op: str
    operands: tuple[int, ...]
    value: float  # of a constant, or the position of an input

    @property
    def is_condition(self) -> bool:
        return self.op in _CONDITIONS


@dataclass(frozen=True)
class Formula:
    """Value, slope and curvature from the inputs z, y and the parameters. Plain, picklable data."""

    steps: tuple[Step, ...]
    outputs: tuple[int, ...]

    @cached_property
    def digest(self) -> str:
        """Names the formula in caches."""
        return hashlib.sha256(repr((self.steps, self.outputs)).encode()).hexdigest()[:16]

    def __hash__(self) -> int:
        return hash(self.digest)

    def __call__(self, *inputs: Operand) -> tuple[Expr, ...]:
        """Replay the formula inside another trace."""
        results: list[Expr] = []
        for op, operands, value in self.steps:
            traced = Expr(op, tuple(results[index] for index in operands), value)
            results.append(_lift(inputs[int(value)]) if op == "input" else traced)
        return tuple(results[index] for index in self.outputs)


def trace(function: Callable[..., Sequence[Operand]], inputs: int) -> Formula:
    """Record `function`, computing each repeated subexpression once."""
    returned = function(*(Expr("input", value=position) for position in range(inputs)))
    if not isinstance(returned, tuple | list) or len(returned) != 3:
        raise TypeError("a loss must return three things: value, slope, curvature")
    outputs = [_as_number(_lift(output)) for output in returned]
    positions: dict[tuple[Step, str], int] = {}
    visited: dict[int, int] = {}

    def record(expr: Expr) -> int:
        if id(expr) not in visited:
            step = Step(expr.op, tuple(map(record, expr.operands)), expr.value)
            key = step, repr(step.value)  # 0.0 equals -0.0, but they divide differently
            visited[id(expr)] = positions.setdefault(key, len(positions))
        return visited[id(expr)]

    recorded = tuple(map(record, outputs))
    return Formula(tuple(step for step, _ in positions), recorded)
