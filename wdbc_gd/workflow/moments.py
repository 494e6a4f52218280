"""Each column's mean and spread, gathered a block of rows at a time."""

import operator
from dataclasses import dataclass
from functools import reduce

import numpy as np

_BLOCK_CELLS = 1 << 16  # the copies of a block stay in the cache


@dataclass(frozen=True)
class Moments:
    """No square is ever formed at the data's own scale, where it could overflow."""

    weight: float  # the number of rows, unless they have weights
    means: np.ndarray
    spreads: np.ndarray  # standard deviations: exactly 0 for a constant

    def __add__(self, other: "Moments") -> "Moments":
        if not (self.weight and other.weight):
            return self if self.weight else other
        weight = self.weight + other.weight
        mine, theirs, gap = self.weight / weight, other.weight / weight, other.means - self.means
        within = np.hypot(mine**0.5 * self.spreads, theirs**0.5 * other.spreads)
        spreads = np.hypot(within, (mine * theirs) ** 0.5 * gap)
        return Moments(weight, self.means + theirs * gap, spreads)


def moments(X: np.ndarray, weights: np.ndarray | None = None) -> Moments:
    step = max(_BLOCK_CELLS // X.shape[1], 64)
    runs = (slice(at, at + step) for at in range(0, len(X), step))
    blocks = (_of_block(X[run], None if weights is None else weights[run]) for run in runs)
    return reduce(operator.add, blocks)


def _of_block(X: np.ndarray, weights: np.ndarray | None) -> Moments:
    if weights is not None:
        X, weights = X[weights > 0], weights[weights > 0]
        if not len(X):
            return Moments(0, *np.full((2, X.shape[1]), np.nan))
    total = len(X) if weights is None else float(weights.sum())
    first = X[0].astype(np.float64)
    deviations = X - first  # so that a constant's spread is exactly 0
    shift = np.average(deviations, axis=0, weights=weights)
    deviations -= shift
    reach = abs(deviations).max(axis=0)
    deviations /= np.where(reach > 0, reach, 1.0)
    weighted = deviations if weights is None else weights[:, None] * deviations
    squares = np.einsum("ij,ij->j", deviations, weighted)
    return Moments(total, first + shift, reach * np.sqrt(squares / total))
