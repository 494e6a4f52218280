"""Where the columns and the targets lie, from a few rows, in measures that a fill value spares."""

from typing import Any

import numpy as np

from wdbc_kernels.backend import Block
from wdbc_kernels.caching import cached_property

_SORTED_ROWS = 15  # enough for a median that an outlier cannot move, and quick for any width


class Glimpse:
    """Some rows on the host, none of weight 0, with weights that add up to 1."""

    def __init__(self, block: Block) -> None:
        X, y, weights = block.to_host()
        if weights is None or not weights.any():
            self.weights = np.full(len(y), 1 / len(y))
        else:
            kept = np.flatnonzero(weights)
            X, y, self.weights = X[kept], y[kept], weights[kept] / weights.sum(dtype=float)
        self.X: Any = X
        self.y, self.sparse = y.astype(np.float64, copy=False), block.sparse

    @cached_property
    def _quartiles(self) -> tuple[np.ndarray | slice, np.ndarray]:
        """Which columns may have any that is not 0, and the three quartiles of those."""
        count = min(_SORTED_ROWS, len(self.y))
        rows = self.X[np.arange(count) * len(self.y) // count]
        columns: np.ndarray | slice = slice(None)
        if self.sparse:
            used, entries = np.unique(rows.indices, return_counts=True)
            columns = used[entries > count // 4]
            rows = rows[:, columns].toarray()
        ordered = np.array(rows.T, np.float64, order="C")
        ordered.sort()
        return columns, ordered[:, [count // 4, count // 2, count - 1 - count // 4]].T

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        first = self.X[0].astype(np.float64)
        apart = self.X - first
        shift = self.weights @ apart
        return first + shift, np.maximum(self.weights @ np.square(apart, out=apart) - shift**2, 0)

    @property
    def means(self) -> np.ndarray:
        """Of dense columns; exactly the value of a constant one."""
        return self._moments[0]

    @property
    def variances(self) -> np.ndarray:
        return self._moments[1]

    @cached_property
    def center(self) -> np.ndarray:
        """The mean, unless outliers have moved it. Sparse columns stay at 0, unless far from it."""
        columns, (lower, median, upper) = self._quartiles
        if not self.sparse:
            return np.where(abs(self.means - median) <= upper - lower, self.means, median)
        center = np.zeros(self.X.shape[1])
        center[columns] = np.where(abs(median) > 4 * (upper - lower), median, 0)
        return center

    @cached_property
    def magnitudes(self) -> np.ndarray:
        """How large each column's entries are where they are not 0. If in doubt, too small."""
        columns, quartiles = self._quartiles
        sizes = np.zeros(self.X.shape[1])
        sizes[columns] = np.sort(abs(quartiles), axis=0)[1]
        if len(unknown := np.flatnonzero(sizes == 0)):
            least = np.full(len(sizes), np.inf)
            if self.sparse:
                np.minimum.at(
                    least, self.X.indices, np.where(self.X.data, abs(self.X.data), np.inf)
                )
            else:
                entries = abs(self.X[:, unknown])
                least[unknown] = np.where(entries, entries, np.inf).min(axis=0)
            sizes[unknown] = least[unknown]
            unseen = np.isinf(sizes)
            sizes[unseen] = 1.0 if unseen.all() else sizes.min()
        return sizes

    @cached_property
    def spreads(self) -> np.ndarray:
        """How far each column's entries differ, where they do."""
        columns, (lower, median, upper) = self._quartiles
        spreads = np.zeros(self.X.shape[1])
        spreads[columns] = np.minimum(upper - median, median - lower)
        return np.where(spreads > 0, spreads, self.magnitudes)

    @cached_property
    def middle_target(self) -> float:
        return float(np.partition(self.y, len(self.y) // 2)[len(self.y) // 2])

    @cached_property
    def target_spread(self) -> float:
        return typical(self.y - self.middle_target) or abs(self.middle_target) or 1.0

    def scores(self, w: np.ndarray) -> np.ndarray:
        if not self.sparse and 32 * np.count_nonzero(in_use := w[:-1] != 0) < len(w):
            (used,) = in_use.nonzero()
            return self.X.take(used, axis=1) @ w[used] + w[-1]
        return self.X @ w[:-1] + w[-1]


def typical(values: np.ndarray) -> float:
    """The median size of the values that are not 0; 0 if there are none."""
    sizes = abs(values[values != 0])
    middle = (len(sizes) - 1) // 2
    return float(np.partition(sizes, middle)[middle]) if len(sizes) else 0.0
