"""The covariance, with statsmodels' corrections, or beside absorbed levels pyfixest's."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from wdbc_kernels.backend import Block

from .clusters import Clusters
from .directions import Directions
from .likelihood import Likelihood
from .maximum import Maximum
from .theta import ThetaScores

_VANISHED = 1e-12  # of the variance that equal residuals would give


class Absorbed(NamedTuple):
    levels: int
    is_nested: bool  # in a way of clustering


class Errors(NamedTuple):
    covariance: np.ndarray  # between the columns of the basis; NaN where there is none
    kind: str
    parameters: int  # all that were estimated, but for a dispersion
    dispersion: float
    degrees: float  # of freedom of Student's t; inf is the normal


def errors_of(
    found: Maximum,
    errors: str,
    clusters: Clusters | None,
    absorbed: list[Absorbed],
    theta: ThetaScores | None,
) -> Errors:
    at, basis, n = found.at, found.basis, found.totals.rows
    family, is_model = at.family, errors == "model" and not clusters
    if (is_model or absorbed) and not (family.is_canonical or theta):
        basis.factorise(at.expected)
    effects = sum(each.levels - 1 for each in absorbed) + bool(absorbed)
    k = len(basis.columns) + effects + bool(theta)
    left = n - k if n > k else math.nan
    dispersion = basis.rows.reduce(at.pearson) / left if family.has_dispersion else 1.0
    # The influence on the estimates of each direction's summed score, and then of θ's.
    T = basis.B[:, basis.columns]
    influence = basis.inverse(T).T
    bread = influence @ T
    if theta:
        follows = theta.w[basis.columns]
        influence = np.column_stack([influence, -follows / theta.information])
        bread += np.outer(follows, follows) / theta.information
    if is_model:
        factor = (n - 1) / left if absorbed and not family.has_dispersion else dispersion
        return Errors(
            factor * bread, "model", k, dispersion, left if family.is_normal else math.inf
        )

    directions, order = basis.directions()
    influence[:, order] = influence[:, : len(order)].copy()
    extra, degrees = theta.scores if theta else None, left
    if clusters:
        counts, meats = zip(*clusters.meats(basis.rows, at, directions, extra), strict=True)
        sizes = np.full(len(counts), min(counts)) if absorbed else np.array(counts)
        meat = np.tensordot([1, 1, -1][: len(sizes)] * sizes / (sizes - 1), meats, 1)
        meat *= (n - 1) / (left + sum(each.levels - 1 for each in absorbed if each.is_nested))
        ways = (f"{name} ({count:,})" for name, count in zip(clusters.names, counts, strict=False))
        kind, degrees = f"clustered by {' and '.join(ways)}", min(counts) - 1
    else:
        kind, meat = "robust", basis.rows.reduce(partial(_meat, at, directions, extra))
        meat *= n / left if absorbed or family.is_normal or n <= k else 1.0
    covariance = influence @ meat @ influence.T
    # A level that is a cluster has scores that add up to 0, and two ways can subtract too much.
    usual = 2 * found.totals.value / n * bread.diagonal()
    lost = ~(covariance.diagonal() >= _VANISHED * usual)
    covariance[lost] = covariance[:, lost] = np.nan
    return Errors(
        covariance, kind, k, dispersion, degrees if absorbed and family.is_normal else math.inf
    )


def _meat(at: Likelihood, directions: Directions, extra: Any, block: Block) -> np.ndarray:
    return directions.gram(block, at.terms(block).slope, extra and extra(block))
