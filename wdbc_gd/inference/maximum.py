"""From near the likelihood's maximum to the maximum itself, without the rows that deny it one.

A solver stops when the objective is right, and by then a coefficient has half as many digits. The
Hessian is needed anyway, so Newton's steps give the rest. They also push separated rows further
out. Once such rows are faint, the others leave some direction undetermined, and it moves just them.
"""

import math
from dataclasses import replace
from functools import partial
from operator import or_
from typing import NamedTuple

import numpy as np

from wdbc_kernels.backend import Block
from wdbc_kernels.losses.terms import loss_terms

from ..rows import Rows
from .basis import Basis, TermColumns
from .directions import runs, scores_along
from .family import Family
from .likelihood import Likelihood, Separation, Totals

_FAINT = 1e-9  # of the loss of a row at its limit, under the mean prediction
_SETTLED = 1e-6  # a move of the scores that leaves the Hessian as it was
_UNSEEN = 1e-24  # of a sum of squares
_MOST_STEPS, _MOST_HALVINGS = 200, 30
_NEAR = 1e-6  # of the objective: a model that is further out was not fitted to these rows


class Maximum(NamedTuple):
    at: Likelihood
    basis: Basis  # under the observed information
    totals: Totals
    separated_rows: int = 0
    separated_terms: frozenset[int] = frozenset()


def maximise(
    rows: Rows, terms: TermColumns, family: Family, w: np.ndarray, is_fitted: bool = False
) -> Maximum:
    """If w `is_fitted`, it must be close to the maximum."""
    weight, total, square = rows.reduce(_target_sums)
    if not weight:
        raise ValueError("every weight is zero, so there is nothing to fit")
    least = _FAINT
    if family.loss.link == "log":
        require_events(family, total)
        least *= loss_terms(family.loss, np.log([total / weight]), np.zeros(1))[0][0]
    at = Likelihood(family, w, least)
    totals = rows.reduce(partial(at.totals, None), Totals.merged)
    start = Maximum(at, Basis.start(rows, terms, at.weights), totals)
    allowed = (_NEAR + 0.01 / totals.rows) * totals.value + 1e-18 * square
    return climbed(start, allowed if is_fitted else math.inf)


def require_events(family: Family, total: float) -> None:
    if not (total or family.is_normal):
        raise ValueError("every target is 0, so no estimate is finite")


def climbed(found: Maximum, allowed: float = math.inf) -> Maximum:
    """`allowed` is how far the first step may expect the objective to fall."""
    rows, is_normal = found.basis.rows, found.at.family.is_normal
    checked, last = 0, math.inf  # faint rows that are known not to be separated
    for count in range(_MOST_STEPS):
        if found.totals.faint > checked:
            found = _without_separated(found)
            checked = found.totals.faint
        at, basis, totals = found[:3]
        fall = math.inf
        if math.isfinite(totals.value):
            if not (is_normal and count):
                basis.factorise(at.observed)
            step = -basis.solve(totals.gradient, 2 * totals.value)
            fall = abs(float(step @ totals.gradient)) / 2
        if not count and not fall <= allowed:
            raise ValueError(
                "the model is not at its optimum on these rows: pass the X, y, sample_weight and "
                "offset that it was fitted to, or fit it with solver='auto' and a smaller tol"
            )
        if not fall < math.inf:
            break
        if is_normal and count and (fall <= _UNSEEN * totals.value or fall > last / 2):
            return found
        start = basis.without_null(at.w)
        for halvings in range(_MOST_HALVINGS):
            after = replace(at, w=start + step / 2**halvings)
            moved = None if is_normal else after.w - at.w
            reached = rows.reduce(partial(after.totals, moved), Totals.merged)
            if is_normal or reached.value <= totals.value * (1 + 1e-9) + at.least:
                break
        found = found._replace(at=after, totals=reached)
        is_settled = (
            reached.move * 2**halvings <= _SETTLED or last / 2 < fall <= 1e-12 * totals.value
        )
        if is_settled and not is_normal and reached.faint <= checked:
            return found
        last = fall
    raise ValueError("the likelihood's maximum was not found: look for terms that nearly agree")


def _without_separated(found: Maximum) -> Maximum:
    at, rows, terms = found.at, found.basis.rows, found.basis.terms
    if found.totals.faint == found.totals.rows:
        raise ValueError(
            "the terms predict every row perfectly (they are separated), so no estimate is "
            "finite: use fewer terms, or a model with a penalty"
        )
    basis = Basis.start(rows, terms, at.without_faint)
    basis.factorise(at.without_faint)
    W = basis.null_moves()
    if not len(W) or not (separates := rows.reduce(partial(_moves_faint, at, W), or_)).any():
        return found
    direction = np.random.default_rng(0).uniform(0.5, 1, separates.sum()) @ W[separates]
    at = replace(at, separations=(*at.separations, Separation(at.w, direction)))
    totals = rows.reduce(partial(at.totals, None), Totals.merged)
    columns = {column for column, does in zip(basis.null, separates, strict=False) if does}
    count = found.separated_rows + found.totals.rows - totals.rows
    basis = Basis.start(rows, terms, at.weights)
    return Maximum(at, basis, totals, count, found.separated_terms | columns)


def _moves_faint(at: Likelihood, W: np.ndarray, block: Block) -> np.ndarray:
    """Which of the directions move a faint row."""
    faint = at.terms(block).faint
    each = [
        abs(scores_along(run, W)).max(axis=1, where=faint[rows], initial=0)
        for run, rows in runs(block, len(W))
    ]
    return np.max(each, axis=0) > 1


def _target_sums(block: Block) -> np.ndarray:
    y, weight = block.host_targets()
    y, weight = np.asarray(y, float), np.ones(len(y)) if weight is None else weight
    return np.array([weight.sum(dtype=float), weight @ y, weight @ y**2])
