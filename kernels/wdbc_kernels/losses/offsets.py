"""loss(z + offset, y) as a loss of z alone, by other targets and weights.

A pass then reads nothing more for an offset. A loss without such a rule takes `shifted.py`.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from operator import sub
from typing import Any, NamedTuple

import numpy as np

from .builtin import absolute, half_squared, huber, squared
from .expr import Expr, Formula, Operand, log, trace, where
from .families import quantile, variance_power
from .loss import Loss

_OF_RESIDUALS = [loss.formula for loss in (squared, half_squared, absolute, huber, quantile)]


class OffsetRule(NamedTuple):
    loss: Loss  # of the new targets
    target: Callable[[Any, Any], Any]  # the new one, from y and the offset
    degree: float = 0.0  # a row's weight grows by exp(degree · offset)
    exponential: bool = True  # whether the offset must be small enough for exp


def offset_rule(loss: Loss) -> OffsetRule | None:
    if loss.margin:
        return OffsetRule(reading_labels(loss), _in_labels)
    if (power := variance_power(loss)) is not None:  # it grows by c²⁻ᵖ if y and exp(z) grow by c
        return OffsetRule(loss, _divided, 2 - power)
    return OffsetRule(loss, sub, exponential=False) if loss.formula in _OF_RESIDUALS else None


def _divided(y: Any, offset: Any) -> Any:
    return y * np.exp(-offset)


def _in_labels(y: Any, offset: Any) -> Any:
    """The size of a label of ±1 is free to carry the offset."""
    return y * np.exp(offset)


def reading_labels(loss: Loss) -> Loss:
    """The loss of labels that carry an offset. On labels of ±1 it is the loss itself."""
    return replace(loss, formula=_reading_labels(loss.formula, len(loss.parameters)))


@cache
def _reading_labels(formula: Formula, parameters: int) -> Formula:
    def terms(z: Expr, y: Expr, *values: Expr) -> tuple[Operand, ...]:
        return formula(z + log(abs(y)), where(y > 0, 1, -1), *values)

    return trace(terms, 2 + parameters)
