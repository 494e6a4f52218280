"""loss(z + offset, y) as a loss of z alone, by other targets and weights.

So kernels and solvers need no offset, and a pass reads nothing more for one.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from .builtin import is_built_in
from .checking import probes
from .expr import Expr, Formula, Operand, log, trace, where
from .families import variance_power
from .loss import Loss
from .terms import loss_terms

Folded = tuple[np.ndarray, np.ndarray | None]  # the targets, and factors for the weights

_TRIED_OFFSETS = (-1.37, 0.59, 2.11)


@dataclass(frozen=True)
class Subtracted:
    """For a loss of the residual z − y."""

    def __call__(self, y: np.ndarray, offset: np.ndarray) -> Folded:
        return y - offset, None


@dataclass(frozen=True)
class Divided:
    """For a loss that grows by the factor cᵈᵉᵍʳᵉᵉ when y and exp(z) both grow by c."""

    degree: float

    def __call__(self, y: np.ndarray, offset: np.ndarray) -> Folded:
        return y * np.exp(-offset), np.exp(self.degree * offset) if self.degree else None


@dataclass(frozen=True)
class InLabels:
    """For labels of ±1, whose size is free to carry the offset. It goes with `reading_labels`."""

    def __call__(self, y: np.ndarray, offset: np.ndarray) -> Folded:
        return y * np.exp(offset), None


OffsetRule = Subtracted | Divided | InLabels


def reading_labels(loss: Loss) -> Loss:
    """The loss of labels that `InLabels` made. On labels of ±1 it is the loss itself."""
    return replace(loss, formula=_reading_labels(loss.formula, len(loss.parameters)))


@cache
def _reading_labels(formula: Formula, parameters: int) -> Formula:
    def terms(z: Expr, y: Expr, *values: Expr) -> tuple[Operand, ...]:
        return formula(z + log(abs(y)), where(y > 0, 1, -1), *values)

    return trace(terms, 2 + parameters)


@np.errstate(all="ignore")
def offset_rule(loss: Loss, targets: np.ndarray) -> OffsetRule:
    """The rule that keeps the loss's slope, tried on some of its targets."""
    if loss.margin:
        return InLabels()
    if (power := variance_power(loss)) is not None:
        return Divided(2 - power)
    if is_built_in(loss):
        return Subtracted()
    z, y = probes(loss, targets)
    growths = np.log(loss_terms(loss, z + 1, y * np.e)[1] / loss_terms(loss, z, y)[1])
    growths = growths[np.isfinite(growths)]
    degree = round(float(np.median(growths)), 12) if len(growths) else 0.0
    for rule in Subtracted(), Divided(degree):
        if all(_keeps_slope(rule, loss, z, y, offset) for offset in _TRIED_OFFSETS):
            return rule
    raise ValueError(
        f"loss {loss.name} cannot take an offset: that needs a loss of z - y, a family with a log "
        "link such as poisson, or a loss with margin=True"
    )


def _keeps_slope(rule: OffsetRule, loss: Loss, z: np.ndarray, y: np.ndarray, offset: float) -> bool:
    wanted = loss_terms(loss, z, y)[1]
    found = loss_terms(loss, z - offset, *rule(y, np.full(y.shape, offset)))[1]
    known = np.isfinite(wanted)
    rounding = 1e-9 * np.median(abs(wanted[known])) + 16 * np.spacing(abs(y[known]))
    return bool((abs(found - wanted)[known] <= 1e-8 * abs(wanted[known]) + rounding).all())
