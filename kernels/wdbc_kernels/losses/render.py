"""Print a traced formula as source code: a language is a table from operation to text."""

import math
import struct
from collections.abc import Callable, Mapping

from .expr import Formula, Step

_SHARED = {
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "div": "{} / {}",
    "neg": "-{}",
    "lt": "{} < {}",
    "le": "{} <= {}",
    "eq": "{} == {}",
    "ne": "{} != {}",
    "exp": "exp({})",
    "log": "log({})",
    "log1p": "log1p({})",
    "sqrt": "sqrt({})",
}
_PYTHON = _SHARED | {
    "abs": "abs({})",
    "and": "{} & {}",
    "or": "{} | {}",
    "not": "~{}",
    "where": "where({}, {}, {})",
    "constant": "constant(z, {})",
}
_CUDA = _SHARED | {
    "abs": "fabs({})",
    "and": "{} && {}",
    "or": "{} || {}",
    "not": "!{}",
    "where": "{} ? {} : {}",
    "constant": "T({})",
}


def python_source(formula: Formula, name: str) -> str:
    """`def name(z, y, parameters)`, for NumPy arrays or numba's vectors.

    The caller supplies the functions that it names. `constant(z, x)` gives x the type of z.
    """
    body = [f"    t{i} = {text}" for i, _, text in _expressions(formula, _PYTHON, _python_number)]
    returned = ", ".join(f"t{index}" for index in formula.outputs)
    return "\n".join([f"def {name}(z, y, parameters):", *body, f"    return {returned}", ""])


def cuda_source(formula: Formula) -> str:
    """The device function `loss_terms`, a template over float and double."""
    body = [
        f"  const {'bool' if step.is_condition else 'T'} t{i} = {text};"
        for i, step, text in _expressions(formula, _CUDA, _cuda_number)
    ]
    value, slope, curvature = formula.outputs
    return "\n".join(
        [
            "template <typename T>",
            "__device__ __forceinline__ void loss_terms(",
            "    T z, T y, const double* parameters, T& value, T& slope, T& curvature) {",
            *body,
            f"  value = t{value};",
            f"  slope = t{slope};",
            f"  curvature = t{curvature};",
            "}",
            "",
        ]
    )


def _expressions(
    formula: Formula, table: Mapping[str, str], number: Callable[[float], str]
) -> list[tuple[int, Step, str]]:
    def text(step: Step) -> str:
        if step.op == "constant":
            return table["constant"].format(number(step.value))
        if step.op == "input":
            position = int(step.value)
            parameter = table["constant"].format(f"parameters[{position - 2}]")
            return "zy"[position] if position < 2 else parameter
        return table[step.op].format(*(f"t{index}" for index in step.operands))

    return [(index, step, text(step)) for index, step in enumerate(formula.steps)]


def _python_number(value: float) -> str:
    """inf and NaN have no literal."""
    return {"inf": "1e999", "-inf": "-1e999", "nan": "0.0 * 1e999"}.get(repr(value), repr(value))


def _cuda_number(value: float) -> str:
    """Without includes, inf and NaN can be written only as their bits."""
    if math.isfinite(value):
        return repr(value)
    (bits,) = struct.unpack("q", struct.pack("d", value))
    return f"__longlong_as_double({bits:#x}LL)"
