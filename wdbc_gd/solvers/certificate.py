"""The proof behind "converged": a bound on the gap to the optimum, by weak duality.

Take a dual number θ for each score, and the correlations u = mean of θ · x. The gap is at most the
rows' terms (`duals.py`) plus the penalty's (`Penalty.gap`), if u is 0 for the intercept. The slopes
are such a θ only at the optimum, so they are corrected by a Newton step. Any step gives a true
bound, because u is measured afterwards: a poor one only gives a loose bound.
"""

import math
from copy import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from wdbc_kernels.caching import cached_property
from wdbc_kernels.losses import is_built_in
from wdbc_kernels.losses.terms import loss_terms
from wdbc_kernels.residence import Pending, beside, on_host

from .costs import MOST_COMMON, MOST_HESSIAN_SIDE
from .curvature.base import Curvature, Measure
from .curvature.hessian import Hessian
from .duals import EPSILON, ROUNDED, DualPoint, DualSums, dual_sums
from .penalties import Penalty
from .problem import NONE, Point, Problem
from .reformulate.surrogates import damped, is_convex
from .requests import Reduce, Task
from .subsample import least_entries, typical

RESOLVED = 1e3  # times `ROUNDED`, in a direction that no other nearly agrees with
_MOST_CORRECTIONS = 4
_NEAR_MISS = 1e4  # times the gap allowed
_MOST_OVER_TYPICAL = 100  # times a typical row's loss; beyond it, a few rows own the objective
_MOST_SCORE_ROUNDING = 1e-4  # of the scores' unit, so that wild coefficients excuse nothing
_LONG_MOVE = 0.1  # of a margin
_NO_COST = 1e-8  # of the objective, however loose tol is
_CANCELLED = 1e-4


class Smoothed(NamedTuple):
    """A point of a problem with rounded corners, whose slopes stand in for those at the corners."""

    problem: Problem
    point: Point
    width: float


class Claim(NamedTuple):
    """A method yields this when it believes that a point is optimal. The rest helps the proof."""

    point: Point
    coefs: np.ndarray | None = None  # those whose correlations are worth correcting; None is all
    curvature: Curvature | None = None  # on those and all rows, at the point or near it
    smoothed: Smoothed | None = None
    duals: tuple[float, np.ndarray] | None = None  # the rows' terms at its own θ; weights · θ
    bound: float | None = None  # from a factorisation, or from an equivalent problem
    ray: np.ndarray | None = None  # along which an equivalent problem falls for ever


class Proof(NamedTuple):
    bound: float = math.inf  # on objective − optimum
    separating: tuple[int, ...] = ()  # columns along which the objective falls for ever


class Certifier:
    ray: np.ndarray | None = None  # along which it found the objective to fall for ever

    def __init__(
        self, problem: Problem, tol: float, wide: Measure | None = None, direct: bool = False
    ) -> None:
        """`wide` stands in for a dense Hessian of all the columns.

        A `direct` method does not stop at `tol`, so a few rows cannot make it stop early.
        """
        self.problem, self.tol, self._wide = problem, tol, wide
        is_even = direct or problem.loss.margin
        self._most_scale = (
            math.inf if is_even else _MOST_OVER_TYPICAL * problem.typical_loss or math.inf
        )

    def scale(self, point: Point) -> float:
        """The size of the objective, but for what a few rows may add."""
        scale, most = abs(point.value), self._most_scale
        return scale if scale <= most else min(scale, most + self.problem.penalty_at(point.v))

    def allowed(self, point: Point) -> float:
        return self.tol * self.scale(point)

    def suffices(self, value: float, bound: float) -> bool:
        """Whether a bound is `allowed` at any penalty."""
        return bound <= self.tol * min(abs(value), self._most_scale)

    def rounding(self, point: Point, first_order: bool) -> float:
        """How much of the objective is lost in rounding the scores and the coefficients."""
        problem, few, w = self.problem, self.problem.subsample, on_host(point.w)
        sizes = abs(w).T
        most = _MOST_SCORE_ROUNDING * problem.score_unit + 4 * EPSILON * abs(few.y)
        blur = np.minimum(2 * EPSILON * (abs(few.X) @ sizes[:-1] + sizes[-1]).T, most)
        z = few.scores(w)
        below, above = (loss_terms(problem.loss, z + k * blur, few.y)[1] for k in (-1, 1))
        slopes = np.maximum(abs(above), abs(below)) if first_order else abs(above - below)
        return float(
            (np.nan_to_num(slopes * np.minimum(blur, 8 * typical(blur))) @ few.weights).sum()
        )

    def is_exact_fit(self, point: Point) -> bool:
        """Whether the objective is 0, but for rounding."""
        size = self.problem.score_unit + abs(self.problem.subsample.middle_target)
        if not is_built_in(self.problem.loss) or point.value > 1e-6 * max(size, size * size):
            return False
        return point.value <= 4 * self.rounding(point, first_order=False)

    def is_stationary(self, point: Point) -> bool:
        """For a loss that is not convex, and so has no bound: whether its gradient has vanished."""
        problem = self.problem
        most = max(0.01 * math.sqrt(self.tol), 1e-12) * problem.typical_slope(point.w)
        return bool(
            (abs(problem.steepest(point)) <= most * problem.tiled(problem.subsample.spreads)).all()
        )

    def estimate(self, point: Point, corrected: np.ndarray = NONE) -> float:
        """What the proof will find, if the intercepts and these coefficients cost it nothing."""
        problem, coef = self.problem, point.v[: self.problem.n_coef]
        correlations = self._correlations(point)[: len(coef)]
        if len(corrected := np.append(corrected, problem.penalty.free)):
            corrected = beside(coef, corrected)
            correlations[corrected] -= problem.steepest(point)[corrected]
        return self.gap(problem.penalty, coef, correlations, point.value, 0.0)

    def gap(self, penalty: Penalty, coef: Any, u: Any, value: float, rows: float) -> float:
        """θ may have to shrink. The rows' terms are convex in it, and `value` bounds them at 0."""
        scale, gap = penalty.gap(coef, u)
        gap += rows + (0.0 if scale == 1 else (1 - scale) * self._over_zero(value))
        return gap if gap >= 0 else math.inf

    def prove(self, claim: Claim, last: bool = False) -> Task[Proof]:
        """Tries the cheapest proof first, and stops at one that is good enough."""
        problem, point, coefs = self.problem, claim.point, claim.coefs
        if claim.ray is not None and (separating := (yield from self._separating(claim.ray))):
            return Proof(separating=separating)
        if claim.bound is not None or not self.is_convex:
            return Proof(math.inf if claim.bound is None else claim.bound)
        if claim.duals:
            terms, thetas = claim.duals
            correlations = problem.centred((yield from problem.product("rmatmat", thetas)))
            return Proof(self._bound(point, terms, correlations, abs(thetas).sum()))
        at = claim.smoothed or Smoothed(problem, point, 0.0)
        if problem.penalty and coefs is None and (self._wide or problem.n_coef > MOST_HESSIAN_SIDE):
            coefs = NONE
        if coefs is not None and len(free := problem.penalty.free):
            coefs = None if self._wide and len(free) > MOST_COMMON else np.union1d(coefs, free)
        allowed, best = self.allowed(point), self._over_zero(point.value)
        if not claim.smoothed:
            if not problem.may_separate():
                slope = problem.typical_slope(point.w)
                best = min(best, self._bound(point, 0.0, self._correlations(point), slope))
                if best <= allowed:
                    return Proof(best)
            sizes = () if coefs is None else (len(coefs) + 1, problem.outputs - 1)
            count = problem.shape.sample_rows(*sizes)
            if (
                count
                and (coefs is not None or not self._wide)
                and problem.sample(count).total_weight
            ):
                rows = copy(problem.sample(count))
                rows.total_weight = problem.rows.total_weight
                proof = yield from self._corrected(
                    point, at._replace(problem=problem.variant(rows=rows)), coefs
                )
                # After a near miss, another iteration costs less than a Hessian of all the rows.
                if proof and proof.bound <= allowed * (
                    1 if last or claim.curvature else _NEAR_MISS
                ):
                    return proof
        proof = yield from self._corrected(point, at, coefs, claim.curvature)
        if proof and proof.bound >= best:
            # A row with a huge entry can hold its column with a θ so small that it looks flat.
            faint = problem.variant(loss=damped(at.problem.loss, unit=problem.score_unit))
            proof = yield from self._corrected(point, at._replace(problem=faint), coefs)
        return proof if proof and proof.bound <= best else Proof(best)

    def _corrected(
        self,
        point: Point,
        at: Smoothed,
        coefs: np.ndarray | None,
        curvature: Curvature | None = None,
    ) -> Task[Proof | None]:
        """Corrects θ on the rows of `at`: a sample can cancel the correlations of them all."""
        problem, rows, v = self.problem, at.problem.rows, at.point.v
        whole, may_separate = rows is problem.rows, problem.may_separate()
        measure = self._wide if self._wide and coefs is None else Hessian.measure
        curvature = curvature or (yield from measure(at.problem, v, coefs))
        if not np.isfinite(curvature.diagonal).all():
            return None
        if may_separate and not whole and not curvature.diagonal.all():
            return None
        dual = DualPoint(problem.loss, point.w, at.problem.loss, at.point.w, [], at.width, whole)
        allowed, best = self.allowed(point), math.inf
        first = left = self._correlations(at.point)
        for _ in range(_MOST_CORRECTIONS if whole else 1):
            step, _ = yield from curvature.step(v, problem.with_ridge(left.copy(), v), 0.0)
            v, dual = v + step, dual._replace(steps=[*dual.steps, problem.to_w(step)])
            sums = yield Reduce(rows, partial(dual_sums, dual), DualSums.merged)
            terms, slope, left, longest_move = sums.mean(rows.total_weight)
            left, doubt = problem.centred(left), 0.0
            if not whole:  # where the change all but cancels them, rounding hides what is left
                left, doubt, slope = (
                    first + left,
                    4 * EPSILON * abs(left),
                    problem.typical_slope(point.w),
                )
            best = min(best, self._bound(point, terms, left, slope, doubt))
            if best <= allowed or not terms <= _NEAR_MISS * allowed:
                break
        # At no cost, scores move far. Unless a huge entry did that, they never stop.
        is_free = best <= min(allowed, _NO_COST * self.scale(point))
        if may_separate and longest_move > _LONG_MOVE and is_free:
            rays = np.atleast_2d(problem.table(problem.balanced(v - point.v)))[:, :-1]
            self.ray = rays[abs(rays).argmax(axis=0), np.arange(problem.columns)]
            if separating := (yield from self._separating(self.ray)):
                return Proof(best, separating) if whole else None
        return Proof(best)

    def _separating(self, ray: np.ndarray) -> Task[tuple[int, ...]]:
        X, moves = self.problem.subsample.X, abs(ray) * self.problem.subsample.spreads
        is_seen = np.ones(X.shape[0]) @ abs(X) > 0
        if len(rare := np.flatnonzero(~is_seen & (ray != 0))):  # the likeliest to separate
            sizes = yield Reduce(self.problem.rows, partial(least_entries, rare), np.minimum)
            moves[rare] = np.nan_to_num(sizes, posinf=0) * abs(ray[rare])
        far = (moves > _LONG_MOVE**2) & (moves >= _LONG_MOVE * moves.max())
        # Columns that nearly agree can move far in opposite ways, and move only a fill value's row.
        together, apart = np.sort(abs(X @ (ray * far))), abs(X) @ abs(ray * far)
        cancel = together[:-1].max(initial=0) < _CANCELLED * min(np.median(apart), 1)
        return () if cancel and is_seen[far].all() else tuple(np.flatnonzero(far).tolist())

    def _bound(
        self,
        point: Point,
        terms: float,
        correlations: np.ndarray,
        slope: float,
        doubt: np.ndarray | float = 0.0,
    ) -> float:
        """The gap of a θ with these terms and correlations, whose entries are about `slope`."""
        problem, coefs, slack = self.problem, slice(self.problem.n_coef), ROUNDED * slope
        is_resolved = Pending(((abs(correlations) + doubt)[coefs.stop :] <= RESOLVED * slack).all())
        gap = partial(self.gap, problem.penalty, point.v[coefs], value=point.value, rows=terms)
        bound = gap(correlations[coefs]) if isinstance(doubt, float) else math.inf
        if not is_resolved.get() or bound <= self.allowed(point):
            return bound if is_resolved.get() else math.inf
        # Rounding may move each correlation towards the best, and doubt moves it away.
        off = problem.steepest(
            point._replace(gradient=problem.with_ridge(correlations.copy(), point.v))
        )
        room = slack * problem.tiled(beside(off, problem.subsample.magnitudes)) - doubt
        moves = np.sign(np.where(off, off, correlations)) * np.minimum(abs(off), room)
        return gap((correlations - moves)[coefs])

    def _correlations(self, point: Point) -> np.ndarray:
        return self.problem.with_ridge(point.gradient.copy(), -point.v)

    def _over_zero(self, value: float) -> float:
        """The gap of θ = 0. None of our own losses is ever negative."""
        return value if is_built_in(self.problem.loss) else math.inf

    @cached_property
    def is_convex(self) -> bool:
        return is_convex(self.problem.loss, self.problem.subsample.y)
