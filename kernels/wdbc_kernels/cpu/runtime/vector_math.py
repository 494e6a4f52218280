"""exp, log and log1p on vectors, good to a few units in the last place, with IEEE's edge cases.

The C library's are scalar, and would cost more than reading X. Tests of `entry_bytes` choose
between float32 and float64, and are settled at compile time.
"""

import math

from .jit import inlined
from .pointers import entry_bytes
from .simd import (
    Lanes,
    multiply_add,
    or_bits,
    polynomial,
    shift_bits_left,
    shift_bits_right,
    where,
)

# ln 2 in two parts; the first has few enough bits to multiply by any exponent exactly.
_LN2_HIGH, _LN2_LOW = 0.693145751953125, 1.42860682030941723212e-6
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(14))
_ATANH_SERIES = tuple(2 / (2 * power + 3) for power in range(10))
_SQRT2 = math.sqrt(2)

_exp_series = polynomial(_EXP_SERIES[:8], _EXP_SERIES)
_atanh_series = polynomial(_ATANH_SERIES[:4], _ATANH_SERIES)


@inlined
def _format(x: Lanes) -> tuple[int, float, float]:
    """Bits of mantissa, 2 to that power, and the exponent's bias."""
    if entry_bytes(x) == 4:
        return 23, 2.0**23, 127.0
    return 52, 2.0**52, 1023.0


@inlined
def exp(x: Lanes) -> Lanes:
    mantissa, unit, bias = _format(x)
    limit = 110.0 if entry_bytes(x) == 4 else 760.0
    x = where(x > limit, limit, x)
    x = where(x < -limit, -limit, x)
    # Adding `rounder` leaves a whole number, with its biased exponent in the lowest bits.
    rounder = 1.5 * unit + bias
    power = multiply_add(x, 1 / math.log(2), rounder) - rounder
    rest = multiply_add(power, -_LN2_LOW, multiply_add(power, -_LN2_HIGH, x))
    series = _exp_series(rest)
    # Two factors, so that the result can overflow to inf and fade through the subnormals.
    first = multiply_add(power, 0.5, rounder)
    second = power - (first - rounder) + rounder
    return series * shift_bits_left(first, mantissa) * shift_bits_left(second, mantissa)


@inlined
def _log_of_normal(x: Lanes, x_less_one: Lanes, exponent_offset: Lanes) -> Lanes:
    mantissa, unit, bias = _format(x)
    exponent = or_bits(shift_bits_right(x * _SQRT2, mantissa), unit) - (unit + bias)
    fraction = multiply_add(x, shift_bits_left(unit + bias - exponent, mantissa), -1.0)
    exponent += exponent_offset
    fraction = where(exponent == 0, x_less_one, fraction)
    ratio = fraction / (2 + fraction)
    square = ratio * ratio
    series = _atanh_series(square)
    result = multiply_add(exponent, math.log(2), ratio * multiply_add(square, series, 2.0))
    edge = where(x == 0, -math.inf, where(x < 0, math.nan, x))
    return where((x > 0) & (x < math.inf), result, edge)


@inlined
def log(x: Lanes) -> Lanes:
    mantissa, unit, _ = _format(x)
    # Both ends of the range move inwards, clear of the subnormals and of overflow.
    scale = where(x < 1 / unit, unit, where(x > unit, 1 / unit, 1.0))
    offset = where(x < 1 / unit, -mantissa, where(x > unit, mantissa, 0))
    return _log_of_normal(x * scale, x - 1, offset)


@inlined
def log1p(x: Lanes) -> Lanes:
    huge = x > 1e30
    return _log_of_normal(where(huge, 0.125 * x, 1 + x), x, where(huge, 3, 0))
