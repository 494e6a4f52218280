"""Where the columns and the targets lie, from a few rows, in measures that a fill value spares."""

from functools import reduce
from typing import Any

import numpy as np

from wdbc_kernels.backend import Block
from wdbc_kernels.caching import cached_property
from wdbc_kernels.defaults import runs_of
from wdbc_kernels.residence import beside
from wdbc_kernels.storage.grouped import column_entries

from ..rows import Rows
from .duals import EPSILON
from .trace import Trace

_ENTRIES, _LEAST_ROWS = 1 << 15, 32
_MOST_UNEVEN = 100
_SORTED_ROWS = 15  # enough for a median that an outlier cannot move, and quick for any width


class Samples:
    """What is known of some rows, whatever the loss and the penalty."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self._drawn: dict[int, Rows] = {}
        self._subsample: Subsample | None = None
        self._entries: np.ndarray | None = None

    def of(self, count: int, trace: Trace) -> Rows:
        """Drawing from disk or from workers is slow, so smaller samples come from larger ones."""
        if count not in self._drawn:
            larger = [size for size in self._drawn if size > count]
            source = self._drawn[min(larger)] if larger else self.rows
            trace.passes += source.streamed
            self._drawn[count] = source.sample(count)
        return self._drawn[count]

    def entries_in(self, sample: Rows, few: "Subsample") -> np.ndarray:
        """Of each sparse column. A GPU's are estimated from the few rows that are on the host."""
        if self._entries is None:
            block = next(sample.blocks())
            X = few.X if block.backend.on_device else block.X
            self._entries = column_entries(X) * (block.shape[0] // X.shape[0])
        return self._entries

    def subsample(self, trace: Trace) -> "Subsample":
        count = max(_ENTRIES // self.rows.shape[1], _LEAST_ROWS)
        while self._subsample is None:
            # Few rows may have any weight, and those without say nothing of the columns.
            if (rows := self.of(count, trace)).total_weight or count >= self.rows.shape[0]:
                self._subsample = Subsample(next(rows.blocks()))
            count *= 16
        return self._subsample


class Subsample:
    """Some rows on the host, none of weight 0, with weights that add up to 1."""

    def __init__(self, block: Block) -> None:
        X, y, weights = block.to_host()
        offset: Any = np.zeros(len(y)) if block.offset is None else block.host_offset()
        if weights is None or not weights.any():
            self.weights, kept = np.full(len(y), 1 / len(y)), np.arange(len(y))
        else:
            kept = np.flatnonzero(weights)
            X, y, offset = X[kept], y[kept], offset[kept]
            self.weights = weights[kept] / weights.sum(dtype=float)
        self.X: Any = X
        self._block, self._kept = block, kept
        self._offset = offset.T
        self.y, self.sparse = y.astype(np.float64, copy=False), block.sparse

    @cached_property
    def _quartiles(self) -> tuple[np.ndarray | slice, np.ndarray]:
        """Which columns may have any that is not 0, and the three quartiles of those."""
        count = min(_SORTED_ROWS, len(self.y))
        is_wide = self.sparse and len(self.y) * self.X.shape[1] > _ENTRIES
        X = self.X.toarray() if self.sparse and not is_wide else self.X
        rows = X[np.arange(count) * len(self.y) // count]
        columns: np.ndarray | slice = slice(None)
        if is_wide:
            used, entries = np.unique(rows.indices, return_counts=True)
            columns = used[entries > count // 4]
            rows = rows[:, columns].toarray()
        ordered = np.array(rows.T, np.float64, order="C")
        ordered.sort()
        return columns, ordered[:, [count // 4, count // 2, count - 1 - count // 4]].T

    @cached_property
    def means(self) -> np.ndarray:
        """Of dense columns; exactly the value of a constant one."""
        means, first = self.weights @ self.X, self.X[0]
        return np.where(abs(means - first) <= len(self.y) * EPSILON * abs(means), first, means)

    @cached_property
    def variances(self) -> np.ndarray:
        """Of dense columns."""
        return self.weights @ np.square(apart := self.X - self.means, out=apart)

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
            sizes[unknown] = _least(self.X)[unknown] if self.sparse else _least(self.X[:, unknown])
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

    @property
    def row_entries(self) -> float:
        return self.X.size / len(self.y)

    @property
    def is_even(self) -> bool:
        """Whether no sparse entry, or no dense column's spread, is far above a typical one."""
        if not self.sparse:
            return bool(self.variances.max() <= _MOST_UNEVEN * typical(self.variances))
        return bool(abs(self.X.data).max(initial=0) <= _MOST_UNEVEN * typical(self.X.data))

    def scores(self, w: np.ndarray) -> np.ndarray:
        """On a GPU, if w is. There is then no offset."""
        if not isinstance(w, np.ndarray):
            return self._block.matmat(w)[:, beside(w, self._kept)]
        return (self.X @ w.T[:-1] + w.T[-1]).T + self._offset


def least_entries(columns: np.ndarray, block: Block) -> np.ndarray:
    """The least size in each of these columns, but for zeros; inf if there is no other."""
    runs = [block] if block.sparse else runs_of(block, len(columns))
    return reduce(np.minimum, (_least(run.take_columns(columns).to_host().X) for run in runs))


def _least(X: Any) -> np.ndarray:
    if isinstance(X, np.ndarray):
        return np.where(X, abs(X), np.inf).min(axis=0, initial=np.inf)
    least = np.full(X.shape[1], np.inf)
    np.minimum.at(least, X.indices, np.where(X.data, abs(X.data), np.inf))
    return least


def typical(values: np.ndarray) -> float:
    """The median size of the values that are not 0; 0 if there are none."""
    sizes = abs(values[values != 0])
    middle = (len(sizes) - 1) // 2
    return float(np.partition(sizes, middle)[middle]) if len(sizes) else 0.0
