"""The proof behind "converged": a bound on the gap to the optimum, by weak duality.

Take a number θ for each row, and the pull u = mean of θ · x. The gap is at most the rows' shares
(`row_duals.py`) plus the penalty's (`Penalty.gaps`), if u is 0 wherever no penalty resists it.
The slopes are such a θ only at the optimum, so they are corrected by one Newton step. Any step
gives a true bound, because the pull is measured afterwards: a poor one only gives a loose bound.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from wdbc_kernels.caching import cached_property
from wdbc_kernels.losses import is_built_in
from wdbc_kernels.losses.terms import loss_terms

from . import local_model as models
from .glimpse import typical
from .local_model import LocalModel, local_model
from .problem import Point, Problem
from .requests import Fold, Task
from .row_duals import EPSILON, Recipe, Tally, tally_recipe, tally_thetas
from .sampling import sample_size
from .surrogates import is_convex, never_flat

_ROUNDED_PULL = 64 * EPSILON  # of a slope times an entry: as if X were off in its last digits
RESOLVED = 1e3  # times as much, in a direction that no other nearly agrees with
_MOST_CORRECTIONS = 4
_NEAR_MISS = 1e4
_MOST_OVER_TYPICAL = 100  # times a typical row's loss; beyond it, a few rows own the objective
_MOST_SCORE_ROUNDING = 1e-4  # of the scores' unit, so that wild coefficients excuse nothing
_LONG_MOVE = 0.1  # of a margin
_CANCELLED = 1e-4


class Guide(NamedTuple):
    """A point of a smoothed problem, whose slopes stand in for those at the corners."""

    problem: Problem
    point: Point
    width: float


class Claim(NamedTuple):
    """A method yields this when it believes that a point is optimal. The rest helps the proof."""

    point: Point
    columns: np.ndarray | None = None  # those whose pull is worth correcting; None is all
    model: LocalModel | None = None  # on those columns and all rows, at the point or near it
    guide: Guide | None = None
    thetas: np.ndarray | None = None  # the method's own, for rows in one block
    scores: np.ndarray | None = None  # of those rows, at the point
    bound: float | None = None  # from a factorisation, or from an equivalent problem
    ray: np.ndarray | None = None  # along which an equivalent problem falls for ever
    w: np.ndarray | None = None  # the point as it is to be returned, if centring would round it
    slope: float | None = None  # the mean size of the rows' slopes, if it is at hand


class Proof(NamedTuple):
    bound: float | None  # on objective − optimum; None where there can be none
    runaways: tuple[int, ...] = ()  # columns along which the objective falls for ever
    settled: bool = False  # with no bound: whether the gradient has all but vanished

    @property
    def at_most(self) -> float:
        return math.inf if self.bound is None else self.bound


class Certifier:
    def __init__(self, problem: Problem, tol: float, direct: bool = False) -> None:
        """A `direct` method does not stop at `tol`, so a few rows cannot make it stop early."""
        self.problem, self.tol = problem, tol
        if direct or problem.loss.margin:
            self._most_scale = math.inf

    def scale(self, point: Point) -> float:
        """The size of the objective, but for what a few rows may add."""
        scale, most = abs(point.value), self._most_scale
        return scale if scale <= most else min(scale, most + self.problem.penalty_at(point.v))

    def allowed(self, point: Point) -> float:
        return self.tol * self.scale(point)

    def rounding(self, point: Point, first_order: bool) -> float:
        """How much of the objective is lost in rounding the scores and the coefficients."""
        problem, glimpse = self.problem, self.problem.glimpse
        w = problem.to_w(point.v)
        most = _MOST_SCORE_ROUNDING * problem.score_unit + 4 * EPSILON * abs(glimpse.y)
        blur = np.minimum(2 * EPSILON * (abs(glimpse.X) @ abs(w[:-1]) + abs(w[-1])), most)
        z = glimpse.scores(w)
        below, above = (loss_terms(problem.loss, z + k * blur, glimpse.y)[1] for k in (-1, 1))
        slopes = np.maximum(abs(above), abs(below)) if first_order else abs(above - below)
        return float(glimpse.weights @ np.nan_to_num(slopes * np.minimum(blur, 8 * typical(blur))))

    def is_exact_fit(self, point: Point) -> bool:
        """Whether the objective is 0, but for rounding."""
        problem = self.problem
        size = problem.score_unit + abs(problem.glimpse.middle_target)
        if not is_built_in(problem.loss) or point.value > 1e-6 * max(size, size * size):
            return False
        return point.value <= 4 * self.rounding(point, first_order=False)

    def prove(self, claim: Claim, last: bool = False) -> Task[Proof]:
        """Tries the cheapest proof first, and stops at one that is good enough."""
        problem, point = self.problem, claim.point
        if claim.ray is not None and (runaways := self._runaways(claim.ray)):
            return Proof(None, runaways)
        if claim.bound is not None:
            return Proof(claim.bound)
        if claim.thetas is not None and claim.scores is not None:
            return Proof((yield from self._from_thetas(point, claim.scores, claim.thetas)))
        guide = claim.guide or Guide(problem, point, 0.0)
        too_wide = problem.columns > models.MOST_COLUMNS
        if not self.is_convex or (too_wide and not problem.penalty):
            return Proof(None, settled=self._is_settled(guide))
        columns = np.empty(0, int) if too_wide and claim.columns is None else claim.columns
        allowed, pull = self.allowed(point), self._pull(guide.point)
        may_run_away = problem.falls_for_ever()
        best = self._over_floor(point)
        if claim.guide is None:
            if not may_run_away:
                slope = claim.slope or self._typical_slope(guide)
                free = self._bound(point, 0.0, pull, None, slope)
                if (best := min(best, free)) <= allowed:
                    return Proof(best)
            if count := sample_size(problem, None if columns is None else len(columns)):
                sampled = guide._replace(problem=problem.variant(rows=problem.sample(count)))
                proof = yield from self._corrected(point, sampled, pull, columns, None)
                # After a near miss, another iteration costs less than a Hessian of all the rows.
                if proof and proof.at_most <= allowed * (1 if last or claim.model else _NEAR_MISS):
                    return proof
        proof = yield from self._corrected(point, guide, pull, columns, claim.model)
        if proof and proof.at_most >= best and (last or claim.guide or claim.model):
            # A row with a huge entry can hold its column with a θ so small that it looks flat.
            faint = never_flat(guide.problem.loss, problem.score_unit)
            guide = guide._replace(problem=problem.variant(loss=faint))
            proof = yield from self._corrected(point, guide, pull, columns, None)
        return proof if proof and proof.at_most <= best else Proof(best)

    def _corrected(
        self,
        point: Point,
        guide: Guide,
        pull: np.ndarray,
        columns: np.ndarray | None,
        model: LocalModel | None,
    ) -> Task[Proof | None]:
        """Corrects θ on the guide's rows: a sample can cancel the pull of them all."""
        problem, rows, v = self.problem, guide.problem.rows, guide.point.v
        weight, whole = problem.rows.total_weight, rows is problem.rows
        if not rows.total_weight:
            return None
        model = model or (
            yield from local_model(guide.problem, v, columns, rows.total_weight / weight)
        )
        may_run_away = problem.falls_for_ever()
        if not np.isfinite(model.hessian).all():
            return None
        if may_run_away and not whole and not model.hessian.diagonal().all():
            return None
        w = problem.to_w(point.v)
        anchor = w if v is point.v else problem.to_w(v)
        recipe = Recipe(problem.loss, w, guide.problem.loss, anchor, [], guide.width, whole)
        allowed, best, left = self.allowed(point), math.inf, pull
        for _ in range(_MOST_CORRECTIONS if whole else 1):
            gradient = left.copy()
            gradient[: problem.columns] += problem.penalty.l2 * v[: problem.columns]
            step = model.step(v, gradient)
            v, recipe = v + step, recipe._replace(steps=[*recipe.steps, problem.to_w(step)])
            tally = yield Fold(rows, partial(tally_recipe, recipe), Tally.merged)
            left, share, doubt = problem.centred(tally.pull / weight), tally.share / weight, None
            if not whole:  # where the change all but cancels the pull, rounding hides what is left
                left, doubt = pull + left, 4 * EPSILON * abs(left)
            best = min(
                best, self._bound(point, share, left, doubt, tally.slopes / rows.total_weight)
            )
            if best <= allowed or not share <= 1e4 * allowed:
                break
        # At no cost, scores move far. Unless a huge entry did that, they never stop.
        ray, far = (v - point.v)[: problem.columns], tally.longest_move > _LONG_MOVE
        if may_run_away and far and best <= allowed and (runaways := self._runaways(ray)):
            problem.trace.ray = ray
            return Proof(best, runaways) if whole else None
        return Proof(best)

    def _runaways(self, ray: np.ndarray) -> tuple[int, ...]:
        glimpse = self.problem.glimpse
        moves = abs(ray) * glimpse.spreads
        far = (moves > _LONG_MOVE**2) & (moves >= _LONG_MOVE * moves.max())
        # Columns that nearly agree can move far in opposite ways, and move only a fill value's row.
        together, apart = np.sort(abs(glimpse.X @ (ray * far))), abs(glimpse.X) @ abs(ray * far)
        seen = (np.ones(len(apart)) @ abs(glimpse.X))[far].all()
        if seen and together[:-1].max(initial=0) < _CANCELLED * min(np.median(apart), 1):
            return ()
        return tuple(np.flatnonzero(far).tolist())

    def _from_thetas(self, point: Point, z: np.ndarray, thetas: np.ndarray) -> Task[float]:
        problem, weight = self.problem, self.problem.rows.total_weight
        function = partial(tally_thetas, problem.loss, z, thetas)
        tally = yield Fold(problem.rows, function)
        pull = problem.centred(tally.pull / weight)
        return self._bound(point, tally.share / weight, pull, None, tally.slopes / weight)

    def _bound(
        self, point: Point, share: float, pull: np.ndarray, doubt: np.ndarray | None, slope: float
    ) -> float:
        """The gap of a θ with this share and pull, whose entries have about the size `slope`."""
        problem, penalty, d = self.problem, self.problem.penalty, self.problem.columns
        slack = _ROUNDED_PULL * slope
        level = abs(pull[-1]) + (0.0 if doubt is None else doubt[-1])
        if problem.intercept and not level <= RESOLVED * slack:
            return math.inf
        live: np.ndarray | slice = slice(d)
        if penalty.l1 and doubt is None:  # a 0 that the penalty holds adds nothing
            (live,) = (~((point.v[:d] == 0) & (abs(pull[:d]) <= penalty.l1))).nonzero()
        l1_share, forces = penalty.gaps(point.v[live], pull[live])
        forces = abs(forces) if doubt is None else abs(forces) + doubt[:d]
        bound = share + l1_share
        if not (rest := self._cost_of(forces, point)) <= self.allowed(point) - bound:
            rounding = slack * problem.glimpse.magnitudes[live]
            rest = self._cost_of(np.maximum(forces - rounding, 0), point)
        return bound + rest if bound + rest >= 0 else math.inf

    def _cost_of(self, forces: np.ndarray, point: Point) -> float:
        """What the forces that are left on the coefficients add to the gap."""
        penalty = self.problem.penalty
        if penalty.l2:
            return float(forces @ forces) / (2 * penalty.l2)
        if not (excess := float(forces.max(initial=0))):
            return 0.0
        # A smaller θ pulls less than the L1 penalty resists, and the gap is convex in θ.
        return 2 * excess / penalty.l1 * self._over_floor(point) if penalty.l1 else math.inf

    def _pull(self, point: Point) -> np.ndarray:
        if not self.problem.penalty.l2:
            return point.gradient
        pull, d = point.gradient.copy(), self.problem.columns
        pull[:d] -= self.problem.penalty.l2 * point.v[:d]
        return pull

    def _over_floor(self, point: Point) -> float:
        """The gap of θ = 0. None of our own losses is ever negative."""
        return point.value if is_built_in(self.problem.loss) else math.inf

    def _typical_slope(self, guide: Guide) -> float:
        glimpse = self.problem.glimpse
        z = glimpse.scores(
            guide.point.w if len(guide.point.w) else self.problem.to_w(guide.point.v)
        )
        return float(glimpse.weights @ abs(loss_terms(guide.problem.loss, z, glimpse.y)[1]))

    def _is_settled(self, guide: Guide) -> bool:
        spreads = np.append(self.problem.glimpse.spreads, 1.0)[: self.problem.size]
        most = max(0.01 * math.sqrt(self.tol), 1e-12) * self._typical_slope(guide) * spreads
        return bool((abs(self.problem.steepest(guide.point)) <= most).all())

    @cached_property
    def is_convex(self) -> bool:
        return is_convex(self.problem.loss, self.problem.glimpse.y)

    @cached_property
    def _most_scale(self) -> float:
        return _MOST_OVER_TYPICAL * self.problem.typical_loss or math.inf
