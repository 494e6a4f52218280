"""Differentiate a traced expression."""

from collections.abc import Callable

from .expr import Expr, Operand, where

# From a result, its operands and their derivatives. An operation without a rule is a condition.
_RULES: dict[str, Callable[..., Operand]] = {
    "add": lambda result, a, b, da, db: da + db,
    "sub": lambda result, a, b, da, db: da - db,
    "mul": lambda result, a, b, da, db: da * b + a * db,
    "div": lambda result, a, b, da, db: (da - result * db) / b,
    "neg": lambda result, a, da: -da,
    "abs": lambda result, a, da: where(a < 0, -da, da),
    "exp": lambda result, a, da: result * da,
    "log": lambda result, a, da: da / a,
    "log1p": lambda result, a, da: da / (1 + a),
    "sqrt": lambda result, a, da: da / (2 * result),
    "where": lambda result, condition, a, b, _, da, db: where(condition, da, db),
}


def derivative(output: Expr, variable: Expr) -> Expr:
    """At a corner, that of one side. It may overflow where a formula by hand would not."""
    zero = Expr("constant", value=0.0)
    known: dict[int, Operand] = {id(variable): Expr("constant", value=1.0)}

    def of(expr: Expr) -> Operand:
        if id(expr) not in known:
            rule = _RULES.get(expr.op)
            known[id(expr)] = rule(expr, *expr.operands, *map(of, expr.operands)) if rule else zero
        return known[id(expr)]

    return zero + of(output)
