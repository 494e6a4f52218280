"""A formula's matrix: the terms' columns, and after them a code for each absorbed category."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wdbc_kernels.storage.groups import Codes, Group

from .factors import Evaluated, LevelFactor, NumberFactor
from .formula import ModelFormula, scoped_terms
from .products import FittedLevels, Interaction, warn_of_unseen, width_of


class AbsorbedTerm(NamedTuple):
    name: str
    factors: list[FittedLevels]
    cells: pd.Index  # the combinations of their levels that were fitted, each as one number
    shares: np.ndarray


def combined(factors: list[LevelFactor]) -> np.ndarray:
    """A number for each row's combination of levels."""
    if len(factors) == 1:
        return factors[0].codes
    sizes = [len(each.levels) for each in factors]
    return np.ravel_multi_index([each.codes for each in factors], sizes, mode="clip")


class ModelMatrix:
    """It is learnt from the `complete` rows, of which those that have `weights` are fitted."""

    def __init__(
        self,
        formula: ModelFormula,
        factors: Mapping[str, Evaluated],
        absorbed: Mapping[str, LevelFactor],
        complete: np.ndarray,
        weights: np.ndarray,
        most_terms: int,
    ) -> None:
        self.categories = {
            name: FittedLevels.learn(name, factor, complete, weights)
            for name, factor in factors.items()
            if isinstance(factor, LevelFactor)
        }
        scoped = scoped_terms(formula, factors)
        widths = [width_of(each, factors, self.categories) for each in scoped]
        if sum(widths) > most_terms:
            widest = ":".join(name for name, _ in scoped[int(np.argmax(widths))])
            raise ValueError(
                f"the formula has {sum(widths):,} terms, past the limit of {most_terms:,}, and "
                f"{max(widths):,} are of {widest}: absorb a wide category, as in 'y ~ x | category'"
            )
        self.intercept = [] in scoped and not formula.absorbed
        filled = (each for each, width in zip(scoped, widths, strict=True) if each and width)
        self._products = [Interaction(each, factors, self.categories) for each in filled]
        self.names = [name for each in self._products for name in each.names]
        self.absorbed: list[AbsorbedTerm] = []
        for term in formula.absorbed:
            own = {each.expr: absorbed[each.expr] for each in term.factors}
            keys, cells = combined([*own.values()])[complete], None
            if len(own) > 1:
                keys, cells = pd.factorize(keys)
            totals = np.bincount(keys, weights[complete])
            used = np.flatnonzero(totals)
            fitted = [
                FittedLevels(name, x.levels, np.ones(len(x.levels))) for name, x in own.items()
            ]
            cells, shares = used if cells is None else cells[used], totals[used] / totals.sum()
            self.absorbed.append(AbsorbedTerm(":".join(own), fitted, pd.Index(cells), shares))

    def groups(self, factors: Mapping[str, Evaluated], rows: Any) -> list[Group]:
        """The terms, in some of the rows that it was learnt from."""
        values = {
            name: [column[rows] for column in factor.columns]
            if isinstance(factor, NumberFactor)
            else self.categories[name].levels.get_indexer(factor.levels)[factor.codes[rows]]
            for name, factor in factors.items()
        }
        return [each.group(values) for each in self._products]

    def codes(self, absorbed: Mapping[str, LevelFactor], rows: Any) -> list[Codes]:
        """Likewise, the absorbed categories."""
        keys = ([absorbed[each.name] for each in term.factors] for term in self.absorbed)
        return [
            Codes(term.cells.get_indexer(combined(own)[rows]), len(term.cells))
            for term, own in zip(self.absorbed, keys, strict=True)
        ]

    def scores(
        self,
        W: np.ndarray,
        factors: Mapping[str, Any],
        absorbed: Mapping[str, LevelFactor],
        rows: int,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Of later rows, for each row of W; and which of them have a level that was not fitted."""
        scores, unseen, start = np.tile(W[:, -1:], rows), np.zeros(rows, bool), 0
        values = {name: getattr(factor, "columns", None) for name, factor in factors.items()}
        for name, fitted in self.categories.items():
            values[name] = codes = fitted.later_codes(factors[name])
            unseen |= warn_of_unseen(name, (codes < 0) & ~factors[name].gaps())
        for each in self._products:
            own = W[:, start : (start := start + len(each.names))]
            scores += [each.scores(coef, values, self.categories) for coef in own]
        for term in self.absorbed:
            known = [LevelFactor(x.later_codes(absorbed[x.name]), x.levels) for x in term.factors]
            codes = term.cells.get_indexer(combined(known))
            codes[np.logical_or.reduce([each.gaps() for each in known])] = -1
            gaps = np.logical_or.reduce([absorbed[each.name].gaps() for each in term.factors])
            unseen |= warn_of_unseen(term.name, (codes < 0) & ~gaps)
            own = W[:, start : (start := start + len(term.cells))]
            scores += np.column_stack([own, own @ term.shares])[:, codes]
        return scores, unseen
