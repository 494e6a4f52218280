"""The losses of generalised linear models: half the unit deviance with a log link, and quantiles.

A deviance is the small difference of large terms where the counts are large. So each is written
in t = log(mean / y), with a series near t = 0.
"""

from dataclasses import replace

import numpy as np

from .expr import Expr, Operand, exp, log, where
from .loss import Limit, Loss, define_loss

Terms = tuple[Operand, Operand, Operand]

_NEAR = 1 / 16  # within it, the series below is exact to rounding


def _bend(u: Expr) -> Operand:
    """(eᵘ − 1 − u) / u², for small u."""
    series: Operand = 1.0
    for order in range(10, 2, -1):
        series = 1 + u * (series * (1 / order))
    return 0.5 * series


@define_loss(link="log")
def poisson(z: Expr, y: Expr) -> Terms:
    mean, t = exp(z), z - log(where(y > 0, y, 1))
    value = where(abs(t) < _NEAR, y * t * t * _bend(t), mean - y - y * t)
    return where(y > 0, value, mean), mean - y, mean


@define_loss(link="log")
def gamma(z: Expr, y: Expr) -> Terms:
    t = z - log(y)
    ratio = exp(-t)
    return where(abs(t) < _NEAR, t * t * _bend(-t), ratio - 1 + t), 1 - ratio, ratio


@define_loss(link="log")
def tweedie(z: Expr, y: Expr, power: Operand = 1.5) -> Terms:
    rise, fall, log_y = 2 - power, 1 - power, log(where(y > 0, y, 1))
    t, size = z - log_y, exp(rise * log_y)
    rising, falling = exp(rise * z), where(y > 0, size * exp(fall * t), 0)

    def excess(rate: Operand, grown: Expr) -> Expr:
        """size · (exp(rate · t) − 1 − rate · t) / rate, also at a rate of 0."""
        u = rate * t
        return where(abs(u) < _NEAR, size * u * t * _bend(u), (grown - size) / rate - size * t)

    value = where(y > 0, excess(rise, rising) - excess(fall, falling), rising / rise)
    return value, rising - falling, rise * rising - fall * falling


@define_loss(smooth=False)
def quantile(z: Expr, y: Expr, level: Operand = 0.5) -> Terms:
    slope = where(z > y, 1 - level, where(z < y, -level, 0))
    return slope * (z - y), slope, 0


tweedie = replace(tweedie, limits=(Limit("power", 1, 2, closed=True),))
quantile = replace(quantile, limits=(Limit("level", 0, 1, closed=False),))

FAMILIES = {loss.name: loss for loss in (poisson, gamma, tweedie, quantile)}


def variance_power(loss: Loss) -> float | None:
    """The p of a family whose variance goes as meanᵖ. None for any other loss."""
    if loss.formula == tweedie.formula:
        return float(loss.values[0])
    return (
        1.0 if loss.formula == poisson.formula else 2.0 if loss.formula == gamma.formula else None
    )


def require_domain(loss: Loss, y: np.ndarray) -> None:
    """Refuse the first target that a family cannot have."""
    power = variance_power(loss)
    if power is not None and (outside := y <= 0 if power == 2 else y < 0).any():
        wanted, at = "above 0" if power == 2 else "of 0 or more", int(outside.argmax())
        hint = "for zeros, use tweedie with a power below 2; " * bool(y[at] == 0)
        raise ValueError(
            f"loss {loss} needs targets {wanted}; {hint}y holds {float(y[at]):g}, at index {at}"
        )
