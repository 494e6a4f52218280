"""The terms as directions among the columns, chosen so that their Gram matrix keeps its digits.

A Gram matrix squares the columns' condition, and cannot tell a term that nearly follows from
earlier ones from a term that does. So such a term is replaced by what those leave of it, and its
products are measured again from the scores that it moves. If nothing is left, it is collinear.
Absorbed categories are partialled out of every term in the same way, and never form a matrix.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from wdbc_kernels.backend import Block
from wdbc_kernels.storage.grouped import GroupedMatrix
from wdbc_kernels.storage.groups import Dense

from ..rows import Rows
from .absorbing import Absorber
from .directions import Directions, Factors, column_sums, scores_along

MOST_TERMS = 5000  # several matrices of 200 MB, and some seconds for each factorisation

_LEAST_PIVOT = 1e-5  # of a term's square; with less, the Gram matrix leaves it under 11 digits
_NOTHING = 1e-9  # of a term's spread
_SINGLE_ROUNDING, _DOUBLE_ROUNDING = 2.0**-23, 2.0**-50  # the second has that of a score too
_MOST_KEPT = 1 << 25  # scores
_MOST_ROUNDS, _PANEL = 12, 128


class TermColumns(NamedTuple):
    """What the columns are. The first have `names`, any others are absorbed, and d is the 1."""

    names: list[str]
    intercept: bool  # whether it is a term
    categories: Sequence[np.ndarray] = ()  # the columns of each that has all its levels
    absorbed: Block | None = None  # those columns alone
    singles: Any = False  # `single_columns`, if placing X may have widened them


@dataclass
class Basis:
    """A row of B is 1 at its term's column, and else uses only earlier terms and absorbed ones."""

    rows: Rows
    terms: TermColumns
    center: np.ndarray
    rounding: np.ndarray  # of each column, relative to its entries
    references: np.ndarray  # the level from which each category's others differ
    columns: np.ndarray  # of the terms that have an estimate
    B: np.ndarray
    is_plain: np.ndarray
    null: dict[int, np.ndarray]  # by the column of any other term, a direction that moves no score
    absorber: Absorber | None = None
    _scores: np.ndarray | None = None  # along B

    @classmethod
    def start(cls, rows: Rows, terms: TermColumns, weights: Factors) -> "Basis":
        d, count = rows.shape[1], len(terms.names)
        sums, squares, singles = rows.reduce(partial(_moments, weights))
        if not np.isfinite(squares).all():
            rows.require_finite()
            raise ValueError("X is too large for its squares to fit float64: rescale it")
        center, is_far = np.zeros(d), sums**2 > squares * sums[-1] / 2
        if terms.intercept or terms.absorbed:
            center[:count] = np.where(is_far, sums / sums[-1], 0)[:count]
        references = np.array([own[(sums[own] > 0).argmax()] for own in terms.categories], int)
        others = np.setdiff1d(np.arange(count), references)
        columns = np.concatenate([[d] * terms.intercept, others, references]).astype(int)
        B = np.zeros((len(columns), d + 1))
        B[:, -1] = -np.append(center, 0)[columns]
        B[np.arange(len(columns)), columns] = 1
        rounding = np.where(singles + terms.singles, _SINGLE_ROUNDING, _DOUBLE_ROUNDING)
        is_plain = np.full(len(columns), not terms.absorbed)
        return cls(rows, terms, center, rounding, references, columns, B, is_plain, {})

    def directions(self) -> tuple[Directions, Any]:
        """And the index that puts a matrix between those in the order of the terms."""
        order = np.argsort(np.argsort(~self.is_plain, kind="stable"))
        plain, W = self.columns[self.is_plain], self.B[~self.is_plain]
        return Directions(plain, self.center, W, self._scores), order

    def factorise(self, factors: Factors) -> None:
        """Under these factors, find the collinear terms, and factor the others' Gram matrix."""
        self.squares = self.rows.reduce(partial(_squares, factors, self.center))
        if categories := self.terms.absorbed:
            block = next(self.rows.blocks())
            self.absorber = Absorber(block, categories, factors(block))
        stale = np.ones(len(self.B), bool)
        for left in reversed(range(_MOST_ROUNDS)):
            before = np.zeros(len(self.B))
            if self.absorber:
                before[stale] = [
                    self.absorber.partial_out(self.B[at]) for at in np.flatnonzero(stale)
                ]
                if len(self.B) * block.shape[0] <= _MOST_KEPT:
                    self._scores = scores_along(block, self.B)
            directions, order = self.directions()
            gram = self.rows.reduce(partial(_gram, factors, directions))[np.ix_(order, order)]
            sizes, floors = gram.diagonal(), self.floors(self.columns, self.B)
            kept = sizes > floors
            scale = np.where(kept, sizes, np.inf) ** -0.5
            lower = _cholesky(gram * scale * scale[:, None], floors * scale**2)
            strong = lower.diagonal() > 0
            weak = kept & ~strong
            if weak.any():
                square, cross = lower[np.ix_(strong, strong)], lower[np.ix_(weak, strong)]
                mix = linalg.solve_triangular(square, cross.T, lower=True, trans=1).T
                self.B[weak] -= (mix * scale[strong] / scale[weak, None]) @ self.B[strong]
            kept, stale = kept if left else strong, weak | (sizes < _LEAST_PIVOT * before)
            self.null |= dict(zip(self.columns[~kept].tolist(), self.B[~kept], strict=True))
            self.columns, self.B = self.columns[kept], self.B[kept]
            self.is_plain, stale = (self.is_plain & ~weak)[kept], stale[kept]
            self._scores = self._scores if kept.all() else None
            if not stale.any():
                break
        self._lower = lower[np.ix_(kept, kept)] / scale[kept, None]

    def floors(self, columns: np.ndarray, W: np.ndarray) -> np.ndarray:
        """The squares below which these terms' directions are nothing, or rounding."""
        uncentred = self.squares + np.append(self.center, 0) ** 2 * self.squares[-1]
        return _NOTHING**2 * self.squares[columns] + W**2 @ (self.rounding**2 * uncentred)

    def null_moves(self) -> np.ndarray:
        """The null directions, so scaled that they move by over 1 only a row unlike the fitted."""
        W = np.array([*self.null.values()]).reshape(len(self.null), self.B.shape[1])
        noise = np.sqrt(self.floors(np.array([*self.null], int), W) / self.squares[-1])
        W /= 1e3 * noise[:, None] + 1e-100
        return np.vstack([W, self.absorber.null_move()]) if self.absorber else W

    def inverse(self, right: np.ndarray) -> np.ndarray:
        """The inverse of the Gram matrix, times a vector or a matrix."""
        return linalg.cho_solve((self._lower, True), right) if len(right) else right

    def solve(self, sums: np.ndarray, square: float) -> np.ndarray:
        """The w that best fits a line, from its weighted sums with the columns and its square."""
        w = self.inverse(self.B @ sums) @ self.B
        if absorber := self.absorber:
            w[absorber.columns] += absorber.fit(sums[absorber.columns], square)
        return w

    def without_null(self, w: np.ndarray) -> np.ndarray:
        """The same scores, from the terms that have an estimate."""
        while left := [column for column in self.null if w[column]]:
            for column in reversed(left):
                w = w - w[column] * self.null[column]
        return w


def _cholesky(gram: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """In the given order, so that later terms yield. A column with a small pivot is left 0."""
    lower = np.zeros_like(gram)
    for start in range(0, len(gram), _PANEL):
        own = slice(start, start + _PANEL)
        panel = gram[start:, own] - lower[start:, :start] @ lower[own, :start].T
        for at in range(start, start + panel.shape[1]):
            column = panel[at - start :, at - start] - lower[at:, start:at] @ lower[at, start:at]
            if column[0] > max(_LEAST_PIVOT, floors[at]):
                lower[at:, at] = column / np.sqrt(column[0])
    return lower


def single_columns(X: Any) -> np.ndarray:
    """Which were rounded to float32, with an entry for the 1."""
    singles = np.zeros(X.shape[1] + 1, bool)
    if not isinstance(X, GroupedMatrix):
        singles[:-1] = X.dtype == np.float32
    for group, places in getattr(X, "parts", ()):
        singles[places] = isinstance(group, Dense) and group.values.dtype == np.float32
    return singles


def _moments(weights: Factors, block: Block) -> np.ndarray:
    squares = _squares(weights, np.zeros(block.shape[1]), block)
    return np.array([column_sums(block, weights(block)[None])[0], squares, single_columns(block.X)])


def _squares(factors: Factors, center: np.ndarray, block: Block) -> np.ndarray:
    return block.sandwich_diagonal(block.backend.array_module.asarray(factors(block)), center)


def _gram(factors: Factors, directions: Directions, block: Block) -> np.ndarray:
    return directions.gram(block, np.sqrt(factors(block)))
