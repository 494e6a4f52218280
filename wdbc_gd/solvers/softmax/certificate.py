"""The duality gap of the softmax objective. `../certificate.py` has the argument.

A row's dual variable is a distribution q over the classes, and its share of the gap is the
divergence of q from the model's probabilities p. A Newton step changes p to a q whose pull is
what the penalty resists.
"""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from wdbc_kernels.backend import Block
from wdbc_kernels.losses.softmax import probabilities, softmax_terms
from wdbc_kernels.residence import device_of
from wdbc_kernels.selector import array_module

from .. import local_model
from ..certificate import Certifier, Claim, Proof
from ..problem import Point
from ..requests import Fold, Task
from ..row_duals import EPSILON, Tally
from .hessian import parts, softmax_model
from .preconditioner import pool_size
from .problem import SoftmaxProblem

_ROUNDED_PULL = 64 * EPSILON  # of a slope times an entry: as if X were off in its last digits
_MOST_SCORE_ROUNDING = 1e-4
_MOST_CORRECTIONS = 3
_NEAR_MISS = 1e4
_LONG_MOVE = 0.1  # of a score
_NO_COST = 1e-8  # of the objective, however loose tol is


class SoftmaxCertifier(Certifier):
    problem: SoftmaxProblem

    def rounding(self, point: Point, first_order: bool) -> float:
        glimpse, w = self.problem.glimpse, self.problem.to_w(point.v)
        sizes = (abs(glimpse.X) @ abs(w[:, :-1]).T + abs(w[:, -1])).max(axis=1)
        blur = min(2 * EPSILON * float(np.median(sizes)), _MOST_SCORE_ROUNDING)
        return self._slope(point) * blur * (1 if first_order else blur)

    def is_exact_fit(self, point: Point) -> bool:
        return False  # no finite score has a loss of 0

    def prove(self, claim: Claim, last: bool = False) -> Task[Proof]:
        problem, point, coefs = self.problem, claim.point, claim.columns
        if not problem.penalty and problem.size > local_model.MOST_COLUMNS:
            spreads = np.tile(np.append(problem.glimpse.spreads, 1.0), (problem.classes, 1))
            most = max(0.01 * math.sqrt(self.tol), 1e-12) * self._slope(point) / problem.classes
            small = abs(point.gradient) <= most * problem.flat(spreads)
            return Proof(None, settled=bool(small.all()))
        if claim.model:
            return (yield from self._correct(point, problem, claim.model))
        if coefs is None and problem.size > local_model.MOST_COLUMNS:
            coefs = np.empty(0, int)
        if not problem.intercept and coefs is not None and not len(coefs):
            return Proof(self.gap(point, self.pull(point), slope=self._slope(point)))
        if (count := pool_size(problem)) and (rows := problem.sample(count)).total_weight:
            sample: Any = problem.variant(rows=rows)
            share = rows.total_weight / problem.rows.total_weight
            model = yield from softmax_model(sample, point.v, coefs, share)
            proof = yield from self._correct(point, sample, model)
            if proof.at_most <= self.allowed(point) and not proof.runaways:
                return proof
        model = yield from softmax_model(problem, point.v, coefs)
        return (yield from self._correct(point, problem, model))

    def pull(self, point: Point) -> np.ndarray:
        pull, coefs = point.gradient.copy(), slice(self.problem.columns)
        pull[coefs] -= self.problem.penalty.l2 * point.v[coefs]
        return pull

    def gap(
        self, point: Point, pull: np.ndarray, doubt: np.ndarray | float = 0.0, slope: float = 0.0
    ) -> float:
        """The penalty's share of the gap, for duals whose entries have about the size `slope`."""
        problem, penalty = self.problem, self.problem.penalty
        bound, forces = penalty.gaps(point.v[: problem.columns], pull[: problem.columns])
        forces = (abs(forces) + doubt).reshape(problem.classes, -1)
        forces = np.maximum(forces - _ROUNDED_PULL * slope * problem.glimpse.magnitudes, 0).ravel()
        if penalty.l2:
            bound += float(forces @ forces) / (2 * penalty.l2)
        elif excess := float(forces.max()):
            # Smaller duals pull less than the L1 penalty resists, and the gap is convex in them.
            bound += 2 * excess / penalty.l1 * point.value if penalty.l1 else math.inf
        return bound if bound >= 0 else math.inf

    def _correct(
        self, point: Point, corrected: SoftmaxProblem, model: local_model.LocalModel
    ) -> Task[Proof]:
        """Changes the duals of these rows: a sample can cancel the pull of them all."""
        problem, rows, coefs = self.problem, corrected.rows, slice(self.problem.columns)
        weight, allowed, w = problem.rows.total_weight, self.allowed(point), problem.to_w(point.v)
        v, best = point.v, point.value  # the objective is never negative
        steps: list[np.ndarray] = []
        pull = left = self.pull(point)
        if not np.isfinite(model.hessian).all():
            return Proof(best)
        for _ in range(_MOST_CORRECTIONS):
            gradient = left.copy()
            gradient[coefs] += problem.penalty.l2 * v[coefs]
            step = model.step(v, gradient)
            v, steps = v + step, [*steps, problem.to_w(step)]
            tally = yield Fold(rows, partial(_tally, w, steps), Tally.merged)
            change = problem.centred(tally.pull / weight)
            left, share = pull + change, tally.share / weight
            slope, doubt = tally.slopes / rows.total_weight, 4 * EPSILON * abs(change)
            costless = share <= min(allowed, _NO_COST * point.value)
            if costless and (runaways := self._separating(v - point.v, tally.longest_move)):
                return Proof(best, runaways)
            if ((abs(left) + doubt)[coefs.stop :] <= _ROUNDED_PULL * slope).all():
                best = min(best, share + self.gap(point, left, doubt[coefs], slope))
                if best <= allowed or problem.penalty.l2:
                    break
            if not share <= _NEAR_MISS * allowed:
                break
        return Proof(best)

    def _separating(self, step: np.ndarray, longest_move: float) -> tuple[int, ...]:
        """At no cost, scores move far. Unless a huge entry did that, they never stop."""
        problem = self.problem
        if problem.penalty or not longest_move > _LONG_MOVE:
            return ()
        moves = np.ptp(problem.table(step)[:, :-1], axis=0) * problem.glimpse.spreads
        if not moves.max() > _LONG_MOVE**2:
            return ()
        return tuple(np.flatnonzero(moves >= _LONG_MOVE * moves.max()).tolist())

    def _slope(self, point: Point) -> float:
        glimpse, w = self.problem.glimpse, self.problem.to_w(point.v)
        slopes = softmax_terms((glimpse.X @ w[:, :-1].T + w[:, -1]).T, glimpse.y)[1]
        return float(abs(slopes).sum(axis=0) @ glimpse.weights)


def _tally(W: np.ndarray, steps: Sequence[np.ndarray], block: Block) -> Tally:
    with device_of(block.X):
        return reduce(Tally.merged, (_tally_part(W, steps, part) for part in parts(block, len(W))))


@np.errstate(all="ignore")
def _tally_part(W: np.ndarray, steps: Sequence[np.ndarray], block: Block) -> Tally:
    y, given = block.local_targets()
    xp = array_module(y)
    weights = xp.ones(len(y)) if given is None else given
    p = np.where(weights, probabilities(block.matmat(W)), 1 / len(W))
    moves = np.where(weights, sum(block.matmat(step) for step in steps), 0)
    top = p.argmax(axis=0), xp.arange(len(y))
    moves -= moves[top]
    moves -= (p * moves).sum(axis=0)
    # q = p · (1 + ratio), never negative. The likeliest class takes what makes it add up to 1.
    ratios = np.maximum(moves, -1)
    ratios[top] = 0
    ratios[top] = -(p * ratios).sum(axis=0) / p[top]
    # These lie above (1 + r) · log(1 + r) − r, and lose no digits for a small r.
    rising = np.minimum(ratios**2 / 2, ratios * np.log1p(abs(ratios)))
    heights = np.where(ratios >= 0, rising, ratios**2 * (1 - ratios) / 2)
    share = float((p * heights).sum(axis=0) @ weights) if ratios.min() >= -1 else math.inf
    true = y.astype(np.intp), top[1]
    changes, p[true] = p * ratios * weights, 0
    slopes = 2 * float(p.sum(axis=0) @ weights)
    return Tally(share, slopes, block.rmatmat(changes), float(abs(moves).max()))
