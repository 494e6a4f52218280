"""Partial absorbed categories out of a direction. They are the last columns of rows in memory."""

import numpy as np

from wdbc_kernels.backend import Block
from wdbc_kernels.losses import half_squared

from ..rows.memory import MemoryRows
from ..solvers import normal_equations
from .directions import column_sums, scores_along

_SOLVED = 1e-11  # of what is partialled out


class Absorber:
    def __init__(self, block: Block, categories: Block, factors: np.ndarray) -> None:
        """`categories` has the absorbed columns alone."""
        there = categories.backend.array_module.asarray(factors)
        self._weighted = categories.attach(0 * there, there)
        self._solve = normal_equations(MemoryRows(self._weighted, factors))
        self._block, self._categories, self._factors = block, categories, factors
        self.columns = slice(block.shape[1] - categories.shape[1], block.shape[1])

    def fit(self, sums: np.ndarray, square: float) -> np.ndarray:
        """The levels' effects on a line, from its weighted sums in each and its square."""
        return self._solve(sums, _SOLVED**2 * square)

    def null_move(self) -> np.ndarray:
        """A direction that moves by over 1 only the rows whose effect these do not determine.

        It is what is left of a random one, which has a part in every direction that is null.
        """
        w = np.append(1e4 * np.random.default_rng(0).standard_normal(self._categories.shape[1]), 0)
        for _ in range(2):  # the second mends the rounding of the first
            half, sums = self._weighted.loss_grad(half_squared, w, precise=True)
            w[:-1] -= self.fit(sums[:-1], 2 * half)
        return np.append(np.zeros(self.columns.start), w)

    def partial_out(self, w: np.ndarray) -> float:
        """In place. It gives the square of w's scores before."""
        scores = scores_along(self._block, w[None])
        weighted = scores * self._factors
        square = float(weighted[0] @ scores[0])
        w[self.columns] -= self.fit(column_sums(self._categories, weighted)[0, :-1], square)
        return square
