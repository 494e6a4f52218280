"""Each column's mean and spread, gathered a block of rows at a time."""

import operator
from dataclasses import dataclass
from functools import reduce

import numpy as np

_BLOCK_CELLS = 1 << 16  # the copies of a block stay in the cache


@dataclass(frozen=True)
class Moments:
    """No square is ever formed at the data's own scale, where it could overflow."""

    rows: int
    means: np.ndarray
    spreads: np.ndarray  # standard deviations: exactly 0 for a constant

    def __add__(self, other: "Moments") -> "Moments":
        rows = self.rows + other.rows
        mine, theirs, gap = self.rows / rows, other.rows / rows, other.means - self.means
        within = np.hypot(mine**0.5 * self.spreads, theirs**0.5 * other.spreads)
        spreads = np.hypot(within, (mine * theirs) ** 0.5 * gap)
        return Moments(rows, self.means + theirs * gap, spreads)

    def standardization(self, centre: bool) -> tuple[np.ndarray, np.ndarray]:
        """Each column's mean (or 0), and its root mean square about that (or 1, if that is 0)."""
        centres = self.means if centre else np.zeros_like(self.means)
        scales = np.hypot(self.spreads, self.means - centres)
        return centres, np.where(scales > 0, scales, 1.0)


def moments(X: np.ndarray) -> Moments:
    step = max(_BLOCK_CELLS // X.shape[1], 64)
    return reduce(operator.add, (_of_block(X[at : at + step]) for at in range(0, len(X), step)))


def _of_block(X: np.ndarray) -> Moments:
    first = X[0].astype(np.float64)
    deviations = X - first  # so that a constant's mean has no rounding for scaling to blow up
    shift = deviations.mean(axis=0)
    deviations -= shift
    reach = abs(deviations).max(axis=0)
    deviations /= np.where(reach > 0, reach, 1.0)
    squares = np.einsum("ij,ij->j", deviations, deviations)
    return Moments(len(X), first + shift, reach * np.sqrt(squares / len(X)))
