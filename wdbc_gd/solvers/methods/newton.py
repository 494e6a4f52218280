"""Damped proximal Newton for smooth losses, with as few Hessians as the data allows.

On many rows, a sample gives the start and the Hessian. BFGS updates then correct that Hessian at
the price of one fused pass an iteration, and the true one replaces it whenever progress is slow,
so a sample that misses a rare class or column costs time, never accuracy.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..certificate import Claim
from ..goal import BlurredError, Goal
from ..line_search import search
from ..local_model import LocalModel, hessian_on, local_model, working_columns
from ..problem import Point, Problem
from ..requests import Reached, Task
from ..sampling import hessian_is_cheap, hessian_passes, sample_size
from ..surrogates import nearness, never_flat

_SAMPLE_ITERATIONS = 12
_SAMPLE_TOL = 1e-2
_MOST_IDLE_STEPS = 5
_UNSEEN = 1e-14  # of the objective
_DAMPER_LIFE = 3  # iterations
_MOST_ITERATIONS = 300  # and one for each column; by then, rounding is in the way
_MOST_QUICK_STEPS = 30
_QUICK_FLOOR = 1e-12  # of the objective: the least gap that float32 gradients show
_EASY_STEPS = 10
_BLOCKED = 1e-5  # of a step
_BLURRED = 1e-11  # of the diagonal's curvature; along a flatter step, a Hessian has few digits


class _Proposal(NamedTuple):
    step: np.ndarray
    gap: float  # the decrease that the model expects
    stiffness: float  # its curvature along the step


def newton(problem: Problem, v: np.ndarray, goal: Goal) -> Task[Point]:
    problem.trace.method = goal.named("newton")
    model, cheap = None, hessian_is_cheap(problem)
    quick = problem.quickened() if goal.claims and not goal.width else problem
    if not cheap and not v[: problem.columns].any() and (rows := sample_size(problem)):
        point, model = yield from _start_from_sample(quick, v, goal, rows)
    else:
        point = yield from quick.start_at(v)
        model = _inherited(problem)
    exact, tried = cheap or goal.sharpened, False
    if quick is not problem:
        v, model = yield from _approach(quick, point, model, goal, exact)
        point, tried = (yield from problem.start_at(v)), model is not None
        if tried:
            yield Reached(point.w, [point.value])
    return (yield from _iterate(problem, point, model, goal, exact, tried))


def _approach(
    quick: Problem, point: Point, model: LocalModel | None, goal: Goal, exact: bool
) -> Task[tuple[np.ndarray, LocalModel | None]]:
    """Plain steps, up to the one that should reach the optimum: where that ends, and its model.

    At the first difficulty it gives up, and there is no model.
    """
    last_gap, age = 0.0, 1
    for _ in range(_MOST_QUICK_STEPS):
        if working_columns(quick, point) is not None:
            break
        if model is None:
            model, age = (yield from local_model(quick, point.v)), 0
            if not (np.isfinite(model.hessian).all() and (model.hessian.diagonal() >= 0).all()):
                break
        step = model.step(point.v, point.gradient)
        rise = float(point.gradient @ step) + quick.l1_rise(point.v, point.v + step)
        gap = -rise - model.stiffness(step) / 2
        enough = max(goal.allowed(point) / 100, _QUICK_FLOOR * goal.judge.scale(point))
        if abs(gap) <= enough or (0 < gap < last_gap and gap * gap / last_gap <= enough):
            return point.v + step, model
        found = (yield from search(quick, point, step)) if gap > 0 else None
        if not found:
            break
        before, (point, length) = point, found
        yield Reached(point.w, [point.value])
        if length < 0.1:
            break
        slow = age >= hessian_passes(quick) and gap > last_gap / 4
        model = None if exact or slow else _bfgs_update(model, before, point)
        last_gap, age = gap, age + 1
    return point.v, None


def _inherited(problem: Problem) -> LocalModel | None:
    """Along a path, the last alpha's Hessian is as good a first guess as a sample's."""
    if not problem.last_hessian:
        return None
    l2, hessian = problem.last_hessian.pop()
    hessian[np.diag_indices(problem.columns)] += problem.penalty.l2 - l2
    return LocalModel(problem, slice(None), hessian) if (hessian.diagonal() > 0).all() else None


def _start_from_sample(
    problem: Problem, v: np.ndarray, goal: Goal, count: int
) -> Task[tuple[Point, LocalModel | None]]:
    if (rows := problem.sample(count)).total_weight > 0:
        sample = problem.variant(rows=rows)
        origin = yield from sample.start_at(v)
        rough = goal._replace(rough=_SAMPLE_TOL, may_rotate=False)
        end = yield from _iterate(sample, origin, None, rough, exact=True)
        if not sample.has_no_optimum(end.value):
            model = yield from local_model(sample, end.v)
            if (point := (yield from problem.at(end.v))).value <= origin.value:
                return point, model if (model.hessian.diagonal() > 0).all() else None
    return (yield from problem.start_at(v)), None


def _iterate(
    problem: Problem,
    point: Point,
    model: LocalModel | None,
    goal: Goal,
    exact: bool,
    tried: bool = False,
) -> Task[Point]:
    """With `exact`, every iteration takes the true Hessian. A `tried` model led to this point."""
    damper, columns, age = _Damper(problem, goal), None, 1  # iterations since the true Hessian
    last_gap, least_gap, least_value, idle, strictest = math.inf, math.inf, math.inf, 0, math.inf
    least_force, held = math.inf, False
    most = _SAMPLE_ITERATIONS if goal.rough else _MOST_ITERATIONS + problem.size
    for iteration in range(most):
        if model is None:
            columns, age = working_columns(problem, point), 0
            curved = never_flat(problem.loss, problem.score_unit) if held else None
            model = yield from local_model(
                problem.variant(loss=curved) if curved else problem, point.v, columns
            )
            problem.require_finite(model.hessian)
        allowed = min(goal.allowed(point), strictest)
        step, gap, stiffness = yield from damper.propose(point, model, columns, allowed)
        close = gap <= allowed / 100 or (not age and max(gap, last_gap) <= allowed)
        after, length = point, 1.0
        if not (close and age and (iteration or tried) and not problem.penalty.l1):
            blind = gap <= _UNSEEN * goal.judge.scale(point)
            found = yield from _advance(problem, point, step, blind, damper.too_steep)
            after, length = found or (point, 0.0)
            if not goal.rough:
                yield Reached(after.w, [after.value])
        idle = 0 if after.value < least_value or gap < 0.7 * least_gap else idle + 1
        if idle > 1 and length:
            # Behind a huge entry lies a stretch where only the gradient shows progress.
            sizes = np.append(problem.glimpse.magnitudes, 1.0)[: problem.size]
            force = float((abs(problem.steepest(after)) / sizes).max())
            idle *= force > 0.7 * least_force and goal.is_rounding(point, gap)
            least_force = min(least_force, force)
        stuck = idle >= _MOST_IDLE_STEPS or (held and not (length or age))
        refused = False
        if stuck or (close and point.value - after.value <= allowed + 1e-14 * abs(point.value)):
            if not goal.claims:
                return after
            if not (exact or held or problem.penalty.l1):
                problem.last_hessian[:] = [(problem.penalty.l2, model.hessian)]
            proof = yield Claim(after, columns, None if age or held else model)
            if stuck:
                return after
            refused = proof.at_most > 1e4 * allowed
            strictest = 100 * gap * (0.1 if refused else min(allowed / (2 * proof.at_most), 0.5))
        # A flat row with a huge entry blocks the step. Given some curvature, it stays in place.
        blocked = not held and not age and length < _BLOCKED
        held = blocked or (held and not refused)
        if not age and not blocked:
            damper.learn(step, gap, stiffness, length)
        slow = length < 0.1 or (age >= hessian_passes(problem) and gap > last_gap / 4)
        if exact or slow or refused or columns is not None:
            model = None
        elif after is not point:
            model = _bfgs_update(model, point, after)
        least_value, least_gap = min(least_value, after.value), min(least_gap, gap)
        point, last_gap, age = after, gap, age + 1
    return point


def _advance(
    problem: Problem, point: Point, step: np.ndarray, blind: bool, too_steep: float
) -> Task[tuple[Point, float] | None]:
    """A step whose gain is lost in rounding is taken on trust, unless it does harm."""
    if blind:
        after = yield from problem.at(point.v + step)
        if after.value <= point.value + _UNSEEN * abs(point.value):
            return after, 1.0
    return (yield from search(problem, point, step, too_steep=too_steep))


class _Damper:
    """Levenberg–Marquardt, in a measure that lets rows far from their targets move further."""

    def __init__(self, problem: Problem, goal: Goal) -> None:
        self._problem, self._goal, self._strength = problem, goal, 0.0
        self._matrix: np.ndarray | None = None
        self._near: Problem | None = None
        self._proposals = 0
        self._entries: np.ndarray | slice = slice(None)
        self._wanted, self._narrowed, self._age = False, False, 0

    @property
    def too_steep(self) -> float:
        """Among corners, a step that goes as far as it can saves Hessians."""
        return 0.6 if self._strength else 0.9

    def propose(
        self, point: Point, model: LocalModel, columns: np.ndarray | None, allowed: float
    ) -> Task[_Proposal]:
        problem, self._entries, self._age = self._problem, model.entries, self._age + 1
        if columns is not None or self._narrowed or self._age >= _DAMPER_LIFE:
            self._matrix = None
        self._narrowed = columns is not None
        diagonal, straight, least = model.hessian.diagonal(), False, 0.0
        if np.count_nonzero(diagonal > 0) < len(diagonal):
            moving = (problem.steepest(point) != 0) | (point.v != 0)
            straight = bool(moving[model.entries][diagonal <= 0].any())
        if self._strength or self._wanted or straight:
            slopes = problem.steepest(point)[model.entries]
            width = self._goal.width or problem.score_unit
            if self._matrix is None:
                near = self._near = self._near or problem.variant(loss=nearness(width=width))
                self._matrix, self._age = (yield from hessian_on(near, point.v, columns)), 0
            squares = self._matrix.diagonal()
            pull = float((slopes[squares > 0] ** 2 / squares[squares > 0]).sum())
            if self._wanted and not self._strength:
                self._strength = math.sqrt(pull / width)
            if straight:  # any small damping gives a direction, and the search its length
                least = max(1e-6 * math.sqrt(pull / width), 1e-100)
        self._wanted = False
        proposal = self._damped(point, model, max(self._strength, least))
        if self._strength > least and proposal.gap <= allowed:  # damping hides part of the gap
            proposal = self._damped(point, model, least)
        self._proposals += 1  # easy problems end before the digits need a look
        if self._goal.may_rotate and self._proposals > _EASY_STEPS and proposal.gap > allowed / 100:
            self._require_digits(proposal.step[model.entries], model.hessian)
        return proposal

    def learn(self, step: np.ndarray, gap: float, stiffness: float, length: float) -> None:
        if length >= 1:
            self._strength /= 4 * length
        elif 0 < length < 0.5 and self._matrix is None:
            self._wanted = True
        elif 0 < length < 0.5 and self._matrix is not None:
            # Enough for the model to have proposed the step that worked.
            reach = float(step[self._entries] @ self._matrix @ step[self._entries])
            more = max((gap + stiffness / 2) / length - stiffness, 0.0) / reach if reach > 0 else 0
            self._strength += more

    def _damped(self, point: Point, model: LocalModel, strength: float) -> _Proposal:
        self._strength = strength
        if strength and self._matrix is not None:
            model = model.plus(strength * self._matrix)
        step = model.step(point.v, point.gradient)
        if not self._problem.penalty.l1:
            stiffness = max(-float(point.gradient @ step), 0.0)
            return _Proposal(step, stiffness / 2, stiffness)
        stiffness, l1_rise = model.stiffness(step), self._problem.l1_rise(point.v, point.v + step)
        return _Proposal(step, -(float(point.gradient @ step) + l1_rise + stiffness / 2), stiffness)

    def _require_digits(self, step: np.ndarray, hessian: np.ndarray) -> None:
        if not self._strength and self._goal.width:
            return  # few rows are in the corners, so this Hessian is singular for another reason
        matrix = self._matrix if self._strength and self._matrix is not None else hessian
        if step @ matrix @ step < _BLURRED * (matrix.diagonal() @ step**2):
            raise BlurredError


def _bfgs_update(model: LocalModel, before: Point, after: Point) -> LocalModel | None:
    step, change = after.v - before.v, after.gradient - before.gradient
    expected = model.hessian @ step
    met, modelled = change @ step, expected @ step
    if not met > 1e-8 * modelled > 0:
        return None
    added = np.array([change, expected]).T @ np.array([change / met, -expected / modelled])
    return replace(model, hessian=model.hessian + added)
