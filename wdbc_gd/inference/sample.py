"""The rows of a frame that a formula is fitted to, and why the others are not."""

from collections.abc import Callable, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from formulaic.parser.types import Factor

from wdbc_kernels.losses.families import require_domain
from wdbc_kernels.losses.loss import Loss
from wdbc_kernels.residence import on_host
from wdbc_kernels.storage.grouped import GroupedMatrix
from wdbc_kernels.storage.groups import Dense

from ..design.factors import Evaluated, Evaluator, FrameColumns, LevelFactor, NumberFactor, typed
from ..design.formula import ModelFormula
from ..design.model_matrix import ModelMatrix, combined
from ..rows.targets import Targets
from .basis import MOST_TERMS
from .clusters import cells_of
from .family import Family
from .result import described


class FormulaSample:
    """X, whose last groups are the absorbed `codes`; and `targets`, whose `fold` is the cell."""

    def __init__(
        self,
        text: str,
        data: Any,
        evaluate: Evaluator,
        loss: Loss,
        weights: Any,
        offset: Any,
        ways: list[Any],
    ) -> None:
        self.columns = columns = FrameColumns(data)
        taken = [each for each in (weights, offset, *ways) if isinstance(each, str)]
        self.formula = formula = ModelFormula.parse(text, columns, taken)
        y = _target(evaluate(formula.target, columns), formula.target.expr, loss)
        factors, absorbed = formula.evaluated(evaluate, columns)
        shift = None if offset is None else per_row("offset", offset, evaluate, columns)
        weight = per_row("weights", 1.0 if weights is None else weights, evaluate, columns)
        labels = [per_row("cluster", way, evaluate, columns, is_category=True) for way in ways]
        for row in np.flatnonzero(weight < 0)[:1]:
            raise ValueError(f"weights is negative in row {row} (counting from 0)")

        gaps = np.isnan(y) | np.isnan(weight) | (shift is not None and np.isnan(shift))
        for each in *factors.values(), *absorbed.values(), *labels:
            gaps |= each.gaps()
        dropped = _dropped(formula, factors, absorbed, Family.of(loss), y, weight, gaps)
        self.dropped = {why: int(np.count_nonzero(rows)) for why, rows in dropped.items()}
        if not (kept := ~np.logical_or.reduce([*dropped.values()])).any():
            reasons = "; ".join(described(self.dropped)) or "data has none"
            raise ValueError(f"no rows are left to fit: {reasons}")
        self._factors, self._separated = factors, dropped["separated"]

        weight = np.where(kept, weight, 0)
        self.matrix = ModelMatrix(formula, factors, absorbed, ~gaps, weight, MOST_TERMS)
        rows = slice(None) if kept.all() else kept
        self.codes = self.matrix.codes(absorbed, rows)
        groups = [*self.matrix.groups(factors, rows), *self.codes]
        self.X = GroupedMatrix(groups or [Dense(np.zeros((kept.sum(), 1)))])
        cells, self.clusters = cells_of([x.codes[rows] for x in labels]) if ways else (None, [])
        given = Targets(y, None if weights is None else weight, shift)
        self.targets = given.take(rows)._replace(fold=cells)

    def separated_terms(self) -> set[int]:
        """The columns that are not 0 in the rows of separated levels."""
        if not (self._separated.any() and self.matrix.names):
            return set()
        X = GroupedMatrix(self.matrix.groups(self._factors, self._separated)).expanded
        return {*np.flatnonzero(abs(X).sum(axis=0)).tolist()}


def per_row(
    role: str, given: Any, evaluate: Evaluator, data: FrameColumns, is_category: bool = False
) -> Any:
    """From a column's name, an expression of columns, an array or a number."""
    if isinstance(given, str):
        is_name = given in data or not set(given) & set("()*/+-")
        found = evaluate(
            Factor(given, eval_method="lookup" if is_name else "python"), data, is_category
        )
    else:
        values = np.full(data.rows, given) if np.ndim(given) == 0 else on_host(given)
        if np.shape(values) != (data.rows,):
            raise ValueError(
                f"data has {data.rows:,} rows, but the shape of {role} is {np.shape(values)}"
            )
        found = typed(
            role,
            values if isinstance(values, pd.Series | list) else np.asarray(values),
            is_category,
        )
    if not is_category and not (isinstance(found, NumberFactor) and len(found.columns) == 1):
        raise ValueError(f"{role} must be one column of numbers")
    return found if is_category else found[1][0].astype(float, copy=False)


def _target(found: Evaluated, name: str, loss: Loss) -> np.ndarray:
    """Of two labels, the second is the event. NaN is a gap."""
    if isinstance(found, LevelFactor):
        used = np.flatnonzero(np.bincount(found.codes + np.intp(1))[1:])
        if not Family.of(loss).has_shares or len(used) != 2:
            raise ValueError(
                f"the target {name} is a category of {len(used):,} levels, but it must be numbers, "
                "or two labels with loss 'logistic', 'probit' or 'cloglog'"
            )
        return np.where(found.gaps(), np.nan, found.codes == used[1])
    if len(found.columns) > 1:
        raise ValueError(f"the target {name} must be one column")
    y = found.columns[0].astype(float, copy=False)
    if loss.margin and not np.isin(y[~np.isnan(y)], (0, 1)).all():
        if len(labels := np.unique(y[~np.isnan(y)])) != 2 or (labels % 1).any():
            raise ValueError(
                f"loss logistic needs a target of two labels, but {name} has other values: for "
                "shares, use loss='binomial' with the trials as weights"
            )
        return (y - labels[0]) / (labels[1] - labels[0])
    require_domain(loss, y)
    return y


def _dropped(
    formula: ModelFormula,
    factors: dict[str, Evaluated],
    absorbed: dict[str, LevelFactor],
    family: Family,
    y: np.ndarray,
    weights: np.ndarray,
    gaps: np.ndarray,
) -> dict[str, np.ndarray]:
    """By the reason. Singletons go before separated rows, as in pyfixest."""
    dropped = {"gaps": gaps, "no_weight": ~gaps & (weights == 0)}
    kept = ~gaps & (weights > 0)
    cells = [combined([absorbed[each.expr] for each in term.factors]) for term in formula.absorbed]
    cells = [pd.factorize(own)[0] if own.max() > len(own) else own for own in cells]

    def is_separated(codes: np.ndarray, rows: np.ndarray) -> np.ndarray:
        counts, zeros = np.bincount(codes), np.bincount(codes, y[rows] == 0)
        ones = np.bincount(codes, y[rows] == 1) if family.has_shares else 0
        return (counts > 0) & ((zeros == counts) | (ones == counts))

    dropped["singletons"] = _in_marked_levels(cells, kept, lambda codes, _: np.bincount(codes) == 1)
    for term in formula.terms:
        own = factors.get(term.factors[0].expr)
        if len(term.factors) == 1 and isinstance(own, LevelFactor) and own.frees_each_level:
            cells.append(own.codes)
    kept &= ~dropped["singletons"]
    dropped["separated"] = _in_marked_levels(
        cells * bool(family.at_limit(y).any()), kept, is_separated
    )
    return dropped


def _in_marked_levels(
    categories: Sequence[np.ndarray],
    kept: np.ndarray,
    marked: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> np.ndarray:
    """Dropping one category's rows can mark another's levels, so it goes round until none is."""
    left, unchanged = kept.copy(), 0
    for codes in cycle(categories):
        if unchanged == len(categories):
            break
        own = codes[left]
        levels, unchanged = marked(own, left), unchanged + 1
        if levels.any():
            left[left.copy()], unchanged = ~levels[own], 1
    return kept & ~left
