"""The negative binomial's θ, estimated beside the coefficients, on rows in memory."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from wdbc_kernels.backend import Block
from wdbc_kernels.losses import negative_binomial

from .directions import column_sums, scores_along
from .family import Family
from .likelihood import Likelihood, RowTerms, Totals
from .maximum import Maximum, climbed

_MOST_ROUNDS, _SETTLED = 100, 1e-9
_WIDENINGS = 30


def with_best_theta(found: Maximum) -> Maximum:
    """From Poisson's maximum, which stays if the counts vary no more than it allows.

    The two are nearly independent, so each is found in turn.
    """
    rows = found.basis.rows
    y, weight, mean = _counted(rows.reduce(found.at.terms))
    if not (excess := weight @ ((y - mean) ** 2 - y)) > 0:
        return found
    theta, typical = weight @ mean**2 / excess, np.average(y, weights=weight)
    for count in range(_MOST_ROUNDS):
        before, theta = theta, _best_theta(rows.reduce(found.at.terms), theta)
        if count and abs(math.log((1 + typical / theta) / (1 + typical / before))) < _SETTLED:
            return found
        at = replace(found.at, family=Family(negative_binomial(theta=theta)))
        totals = rows.reduce(partial(at.totals, None), Totals.merged)
        found = climbed(found._replace(at=at, totals=totals))
    raise ValueError("theta could not be estimated: give it, as in negative_binomial(theta=2)")


def _counted(own: RowTerms) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    kept = own.weight > 0
    return own.y[kept], own.weight[kept], np.exp(own.z[kept])


def _slopes(y: np.ndarray, mean: np.ndarray, theta: float) -> np.ndarray:
    """Of minus each row's log-likelihood, in θ."""
    rise = special.digamma(y + theta) - special.digamma(theta)
    return np.log1p(mean / theta) - rise + (y - mean) / (mean + theta)


def _best_theta(own: RowTerms, guess: float) -> float:
    y, weight, mean = _counted(own)

    def slope(log_theta: float) -> float:
        return float(weight @ _slopes(y, mean, math.exp(log_theta)))

    near = math.log(guess)
    sign = np.sign(slope(near))
    for far in near - sign * np.geomspace(0.01, 40, _WIDENINGS // 3):
        if sign * slope(far) <= 0:
            return math.exp(optimize.brentq(slope, near, far, xtol=1e-11)) if sign else guess
        near = far
    return guess  # the likelihood is flat to rounding


class ThetaScores(NamedTuple):
    """What θ adds to the coefficients' errors, as one more parameter of the same likelihood."""

    at: Likelihood
    w: np.ndarray  # how the coefficients follow a fall in θ
    information: float  # on θ, when they do

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, found: Maximum) -> "ThetaScores":
        block, theta = next(found.basis.rows.blocks()), found.at.family.loss.values[0]
        own = found.at.terms(block)
        y, mean = own.y, np.exp(np.where(own.weight > 0, own.z, 0))
        residual = (mean - y) / (mean + theta) ** 2
        mixed = own.weight * mean * residual
        sums = column_sums(block, mixed[None])[0]
        w = found.basis.solve(sums, float(np.nansum(mixed**2 / own.curvature)))
        counts, places = np.unique(y, return_inverse=True)
        fall = (special.polygamma(1, theta) - special.polygamma(1, counts + theta))[places]
        curvature = own.weight @ (fall - mean / theta / (mean + theta) + residual)
        return cls(found.at, w, float(curvature - sums @ w))

    def scores(self, block: Block) -> np.ndarray:
        """Each row's, without the part that the coefficients take up."""
        own, theta = self.at.terms(block), self.at.family.loss.values[0]
        slopes = _slopes(own.y, np.exp(np.where(own.weight > 0, own.z, 0)), theta)
        return own.weight * slopes - own.slope * scores_along(block, self.w[None])[0]
