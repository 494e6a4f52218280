"""The losses of generalised linear models: half the unit deviance, and quantiles.

A deviance is the small difference of large terms where the counts are large. So each is written
in t = log(mean / y), with a series near t = 0.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from .expr import Expr, Operand, exp, log, log1p, where
from .links import NEAR, Outcome, bend, cloglog_outcomes, logit_outcomes, probit_outcomes
from .loss import Limit, Loss, define_loss

Terms = tuple[Operand, Operand, Operand]


def _of_count(y: Any, mean: Expr, t: Expr) -> Expr:
    """Half of Poisson's deviance."""
    value = where(abs(t) < NEAR, y * t * t * bend(t), mean - y - y * t)
    return where(y > 0, value, mean)


@define_loss(link="log")
def poisson(z: Expr, y: Expr) -> Terms:
    mean = exp(z)
    return _of_count(y, mean, z - log(where(y > 0, y, 1))), mean - y, mean


@define_loss(link="log")
def gamma(z: Expr, y: Expr) -> Terms:
    t = z - log(y)
    ratio = exp(-t)
    return where(abs(t) < NEAR, t * t * bend(-t), ratio - 1 + t), 1 - ratio, ratio


@define_loss(link="log")
def tweedie(z: Expr, y: Expr, power: Operand = 1.5) -> Terms:
    rise, fall, log_y = 2 - power, 1 - power, log(where(y > 0, y, 1))
    t, size = z - log_y, exp(rise * log_y)
    rising, falling = exp(rise * z), where(y > 0, size * exp(fall * t), 0)

    def excess(rate: Operand, grown: Expr) -> Expr:
        """size · (exp(rate · t) − 1 − rate · t) / rate, also at a rate of 0."""
        u = rate * t
        return where(abs(u) < NEAR, size * u * t * bend(u), (grown - size) / rate - size * t)

    value = where(y > 0, excess(rise, rising) - excess(fall, falling), rising / rise)
    return value, rising - falling, rise * rising - fall * falling


@define_loss(link="log", positive=["theta"])
def negative_binomial(z: Expr, y: Expr, theta: Operand = 1.0) -> Terms:
    """It is the binomial's for y events in y + θ trials, at odds of mean / θ."""
    (event, other), trials = logit_outcomes(z - log(theta)), y + theta
    value = _of_count(y, trials * event.chance, event.log + log1p(theta / y))
    value += _of_count(theta, trials * other.chance, other.log + log1p(y / theta))
    return value, theta * event.chance - y * other.chance, trials * event.curvature


def _of_share(y: Expr, event: Outcome, other: Outcome) -> Terms:
    """The deviance is Poisson's for both outcomes. A label of −1 counts as a share of 0."""
    share = where(y > 0, y, 0)
    rest = 1 - share

    def mixed(of_event: Expr, of_other: Expr) -> Expr:
        return where(share > 0, share * of_event, 0) + where(rest > 0, rest * of_other, 0)

    value = _of_count(share, event.chance, event.log - log(share))
    value += _of_count(rest, other.chance, other.log - log1p(-share))
    return value, mixed(-event.hazard, other.hazard), mixed(event.curvature, other.curvature)


@define_loss(link="logit")
def binomial(z: Expr, y: Expr) -> Terms:
    return _of_share(y, *logit_outcomes(z))


@define_loss(link="probit")
def probit(z: Expr, y: Expr) -> Terms:
    return _of_share(y, *probit_outcomes(z))


@define_loss(link="cloglog")
def cloglog(z: Expr, y: Expr) -> Terms:
    return _of_share(y, *cloglog_outcomes(z))


@define_loss(smooth=False)
def quantile(z: Expr, y: Expr, level: Operand = 0.5) -> Terms:
    slope = where(z > y, 1 - level, where(z < y, -level, 0))
    return slope * (z - y), slope, 0


tweedie = replace(tweedie, limits=(Limit("power", 1, 2, closed=True),))
quantile = replace(quantile, limits=(Limit("level", 0, 1, closed=False),))

SHARES = {loss.link: loss for loss in (binomial, probit, cloglog)}
FAMILIES = {
    loss.name: loss
    for loss in (poisson, gamma, tweedie, negative_binomial, *SHARES.values(), quantile)
}


def is_family(loss: Loss) -> bool:
    """Whether it is half the deviance of one of ours, and so has a domain."""
    ours = FAMILIES.get(loss.name)
    return bool(ours and loss.link and loss.formula == ours.formula)


def of_labels(loss: Loss) -> Loss:
    """A family of shares as a classifier's loss, for labels of ±1. Any other loss is let be."""
    is_share = loss.link in SHARES and is_family(loss)
    return replace(loss, margin=True, link=None) if is_share else loss


def variance_power(loss: Loss) -> float | None:
    """The p of a family whose variance goes as meanᵖ. None for any other loss."""
    if loss.formula == tweedie.formula:
        return float(loss.values[0])
    return (
        1.0 if loss.formula == poisson.formula else 2.0 if loss.formula == gamma.formula else None
    )


def require_domain(loss: Loss, y: np.ndarray) -> None:
    """Refuse the first target that a family cannot have."""
    if not is_family(loss):
        return
    outside, wanted, hint = y < 0, "of 0 or more", ""
    if loss.link in SHARES:
        outside, wanted = outside | (y > 1), "from 0 to 1"
        hint = "divide counts by their trials, and give those as weights; " * bool(y.max() > 1)
    elif variance_power(loss) == 2:
        outside, wanted = y <= 0, "above 0"
        hint = "for zeros, use tweedie with a power below 2; " * bool(y.min() == 0)
    if outside.any():
        at = int(outside.argmax())
        raise ValueError(
            f"loss {loss} needs targets {wanted}; {hint}y holds {float(y[at]):g}, at index {at}"
        )
