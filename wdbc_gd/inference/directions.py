"""Products of the scores along some directions, which are mostly the columns themselves."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from wdbc_kernels.backend import Block
from wdbc_kernels.defaults import runs_of
from wdbc_kernels.residence import on_host

Factors = Callable[[Block], np.ndarray]  # one for each row


def column_sums(block: Block, lines: np.ndarray) -> np.ndarray:
    return block.rmatmat(block.backend.array_module.asarray(lines))


def scores_along(block: Block, W: np.ndarray) -> np.ndarray:
    return on_host(block.matmat(W)) if len(W) else np.empty((0, block.shape[0]))


def runs(block: Block, lines: int) -> Iterator[tuple[Block, slice]]:
    """Long ones, since each is a copy."""
    stop = 0
    for run in runs_of(block, 1 + lines // 8):
        yield run, slice(stop, stop := stop + run.shape[0])


class Directions(NamedTuple):
    """The centred columns `plain`, which the kernels multiply, and then the rows of W."""

    plain: np.ndarray
    center: np.ndarray
    W: np.ndarray
    scores: np.ndarray | None = None  # along W, if they were kept

    def along(self, run: Block, rows: slice) -> np.ndarray:
        """The scores along W of a run, which is these rows of its block."""
        return scores_along(run, self.W) if self.scores is None else self.scores[:, rows]

    def gram(self, block: Block, roots: np.ndarray, extra: np.ndarray | None = None) -> np.ndarray:
        """Of all the directions' scores times the roots, and of an `extra` line."""
        plain, center = self.plain, self.center
        count, lines = len(plain), len(self.W) + (extra is not None)
        gram, cross = np.zeros((count + lines,) * 2), np.zeros((lines, len(center) + 1))
        if count:
            factors = block.backend.array_module.asarray(roots**2)
            gram[:count, :count] = block.sandwich(factors, center)[np.ix_(plain, plain)]
        for run, rows in runs(block, lines) if lines else ():
            own = self.along(run, rows) * roots[rows]
            own = own if extra is None else np.vstack([own, extra[rows]])
            gram[count:, count:] += own @ own.T
            if count:
                cross += column_sums(run, own * roots[rows])
        gram[count:, :count] = (cross - cross[:, -1:] * np.append(center, 0))[:, plain]
        gram[:count, count:] = gram[count:, :count].T
        return gram
