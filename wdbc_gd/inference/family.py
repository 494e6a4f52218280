"""What a loss says of the targets' distribution, beyond its value and derivatives."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from wdbc_kernels.losses import get_loss, half_squared, is_built_in, logistic, negative_binomial
from wdbc_kernels.losses.families import (
    SHARES,
    binomial,
    is_family,
    of_labels,
    variance_power,
)
from wdbc_kernels.losses.loss import Loss
from wdbc_kernels.losses.means import inverse_link

_CHOICES = (
    "half_squared, logistic, binomial, probit, cloglog, poisson, negative_binomial, gamma or "
    "tweedie"
)


@dataclass(frozen=True)
class Family:
    loss: Loss  # half the unit deviance

    @classmethod
    def of(cls, given: str | Loss) -> "Family":
        loss = get_loss(given)
        name = loss.name if is_built_in(loss) else None
        if name in ("squared", "half_squared", "logistic"):
            return cls(binomial if name == "logistic" else half_squared)
        if is_family(loss):
            return cls(loss)
        reason = (
            "is not known to be the likelihood of a family, on which these errors rest"
            if loss.smooth
            else "has a corner, and no curvature from which errors could be found"
        )
        raise ValueError(f"loss {loss.name} {reason}: bootstrap it, or use {_CHOICES}")

    @property
    def is_normal(self) -> bool:
        return self.loss.link is None

    @property
    def has_shares(self) -> bool:
        return self.loss.link in SHARES

    @property
    def is_canonical(self) -> bool:
        """Whether the observed information is the expected."""
        return self.loss.name in ("half_squared", "binomial", "poisson")

    @property
    def has_dispersion(self) -> bool:
        return self.loss.name in ("half_squared", "gamma", "tweedie")

    @property
    def of_labels(self) -> Loss:
        """For shares that are all 0 or 1, as labels of ±1. Its passes are quicker."""
        return logistic if self.loss == binomial else of_labels(self.loss)

    def mean(self, z: np.ndarray) -> np.ndarray:
        return inverse_link(self.loss.link, z)

    def at_limit(self, y: np.ndarray) -> np.ndarray:
        """The targets that only an infinite score predicts."""
        if self.is_normal:
            return np.zeros(len(y), bool)
        return (y == 0) | (y == 1) if self.has_shares else y == 0

    def pearson(self, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        """Each row's squared residual over its variance, for a family with a dispersion."""
        mean = self.mean(z)
        return (y - mean) ** 2 / mean ** (variance_power(self.loss) or 0)

    def saturated(self, y: np.ndarray, weight: np.ndarray, dispersion: float) -> np.ndarray:
        """Each row's log-likelihood at a mean of y. The loss is what a fit loses of it."""
        shape, power = weight / dispersion, variance_power(self.loss)
        if self.is_normal:
            return np.log(shape / math.tau) / 2
        if self.has_shares:  # the weights are trials
            ways = -np.log1p(weight) - special.betaln(weight * y + 1, weight * (1 - y) + 1)
            return ways + weight * (special.xlogy(y, y) + special.xlog1py(1 - y, -y))
        if self.loss.formula == negative_binomial.formula:
            theta = self.loss.values[0]
            ways = -np.log(y + theta) - special.betaln(y + 1, theta)
            return weight * (ways + special.xlogy(y, y / (y + theta)) - theta * np.log1p(y / theta))
        if not self.has_dispersion:
            return weight * (special.xlogy(y, y) - y - special.gammaln(y + 1))
        if power == 2:
            return shape * (np.log(shape) - 1) - special.gammaln(shape) - np.log(y)
        if power is None or power == 1:  # quasi-Poisson has none
            return np.full(len(y), np.nan)
        # Dunn and Smyth's series for the density is Wright's generalised Bessel function.
        order = (2 - power) / (power - 1)
        argument = (shape * y / (power - 1)) ** order * shape / (2 - power)
        series = special.log_wright_bessel(order, 0, argument) - np.log(y)
        return np.where(y > 0, series + shape * y ** (2 - power) / (1 - power) / (2 - power), 0)
