"""Preconditioned L-BFGS, for data too wide for a Hessian. It works on any array module's vectors.

Under a penalty with kinks it is orthant-wise (OWL-QN): coefficients stop exactly on them.
"""

import math
from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np
from scipy.linalg import blas

from wdbc_kernels.residence import Pending, beside, on_host
from wdbc_kernels.selector import array_module

from ..certificate import Claim
from ..costs import MOST_HESSIAN_SIDE
from ..curvature.base import Preconditioner
from ..curvature.hessian import hessian_coefs, in_use
from ..goal import Goal
from ..line_search import search
from ..problem import NONE, Point, Problem
from ..requests import Reached, Task
from ..subsample import typical

_MEMORY, _MOST_REMEMBERED_ENTRIES = 20, 1 << 25
_LEAST_WINDOW = 3
_LEAST_PATIENCE = 14  # iterations without progress, before the preconditioner is doubted
_MOST_RESTARTS = 3  # in a row
_EARLY = 16  # iterations, within which a pass for a new diagonal does not pay
_KEPT = 6  # iterations, for which the preconditioner of the last alpha serves
_NEARLY = 30  # times the gap allowed: too near the end for a new preconditioner to pay
_FAST = 10  # times less to fall after an iteration, at a guess; less saves waits, but may stop late
_HEAVY, _MOST_HEAVY = 100, 512  # times a typical slope; coefficients

# At a v. If asked to be exact, it does not sample. It may use a recent one's diagonal.
Precondition = Callable[[Problem, np.ndarray, bool, Any], Task[Preconditioner]]


def lbfgs(
    problem: Problem,
    v: np.ndarray,
    goal: Goal,
    precondition: Precondition,
    budget: Callable[[int], float],
) -> Task[tuple[Point, bool]]:
    """The last point, and whether it meets a goal that needs no proof. Both are in float64."""
    passes, problem = problem, problem if problem.precise else problem.variant(precise=True)
    point, memory = (yield from passes.start_at(v)), _Memory(v)
    values, exact, strictness, least = [point.value], False, 0.7, math.inf
    due = idle = restarts = 0
    shape = problem.shape  # with a dense Hessian to turn to, leaving early costs little
    may_foresee = shape.outputs == 1 and not shape.sparse and shape.size <= MOST_HESSIAN_SIDE
    expected = allowed = math.inf
    inverse: Any = None  # renewed ever more seldom, as the curvature settles with the scores
    if goal.kept and callable(goal.kept[0]):
        kept = goal.kept.pop()
        if problem.penalty:  # without one, v may have left the GPU that holds it
            inverse, due = kept, _KEPT
    for iteration in count():
        most = budget(0 if problem.penalty.smooth else in_use(problem, point.v))
        if iteration >= most or (may_foresee and _to_come(values, allowed, most) > most / 2):
            break
        slopes = problem.steepest(point)
        if goal.slope and abs(slopes).max() <= goal.slope:
            return point, True
        if iteration >= due and not (iteration and expected <= _NEARLY * allowed and not exact):
            early, inverse = inverse if iteration < _EARLY and not exact else None, None
            inverse, due = (
                (yield from precondition(passes, point.v, exact, early)),
                2 * iteration + 4,
            )
        direction = _direction(problem, point, slopes, inverse, memory)
        allowed, fall = goal.allowed(point), Pending(-(slopes @ direction) / 2)
        rate = (values[-3:][0] - point.value) / (expected or 1)  # at which the falls have shrunk
        expected = fall.or_guess(expected / max(_FAST, rate))  # a GPU's comes with the next wait
        # Slow convergence takes many iterations, so the window grows with their number.
        window = max(_LEAST_WINDOW, len(values) // 8)
        progress = values[-1 - window] - point.value if len(values) > window else math.inf
        gap, coefs = max(expected, progress), None
        if expected <= allowed and (
            problem.penalty.has_ridge or (problem.penalty and most == math.inf)
        ):
            coefs = _heavy(problem, slopes) if expected <= allowed / 100 else NONE
            proved = max(goal.certifier.estimate(point, coefs), fall.get())
            gap = proved if goal.claims else min(gap, proved)
        if not goal.claims and gap <= allowed:
            return point, True
        if gap <= strictness * allowed:
            if passes is not problem:
                passes, point = problem, (yield from problem.at(point.v))
            if goal.kept is not None and problem.outputs > 1:
                goal.kept[:] = [inverse]
            yield Claim(point, hessian_coefs(problem, point) if coefs is None else coefs)
            strictness = min(strictness, gap / allowed if allowed else 0) / 10
        if found := (yield from search(passes, point, direction, not problem.penalty.smooth)):
            change = found[0].gradient - point.gradient
            if not problem.penalty.separable:  # it has a curvature of its own
                change = problem.steepest(found[0]) - slopes
            memory.add(found[0].v - point.v, change)
            point = found[0]
        if not goal.iterations:
            yield Reached(point.w, [point.value])
        values.append(point.value)
        if progress > allowed or gap < least / 2:
            least, idle, restarts = min(least, gap), 0, restarts * (progress <= allowed)
        is_noise = 0 < (expected := fall.get()) < passes.noise_floor * point.value
        if not found or is_noise or (idle := idle + 1) > max(_LEAST_PATIENCE, window):
            if passes is not problem:
                passes, point, idle = problem, (yield from problem.at(point.v)), 0
            elif (restarts := restarts + 1) > _MOST_RESTARTS:
                break
            else:  # a row with a huge entry may rule the curvature, and yet not be drawn
                exact, due, idle, least, memory = True, 0, 0, math.inf, _Memory(v)
    return point if passes is problem else (yield from problem.at(point.v)), False


def _to_come(values: list[float], allowed: float, budget: float) -> float:
    """The iterations still needed at the latest rate; 0 while it is too early to tell."""
    if (window := len(values) // 3) < max(_LEAST_WINDOW, budget / 24):
        return 0.0
    earlier, later = -np.diff(values[-1 - 2 * window :: window])
    if not 0 < allowed < later < earlier:
        return 0.0
    return window * math.log(allowed / later) / math.log(later / earlier)


def _heavy(problem: Problem, slopes: np.ndarray) -> np.ndarray:
    """The coefficients of columns, such as dates, whose rounding outweighs the others' slopes."""
    sizes = on_host(abs(slopes[: problem.n_coef]).reshape(problem.outputs, -1).max(axis=0))
    columns = np.flatnonzero(sizes > _HEAVY * typical(sizes))
    columns = np.sort(
        columns[np.argsort(-sizes[columns])[: min(64, _MOST_HEAVY // problem.outputs)]]
    )
    return (problem.columns * np.arange(problem.outputs)[:, None] + columns).ravel()


def _direction(
    problem: Problem, point: Point, slopes: np.ndarray, inverse: Preconditioner, memory: "_Memory"
) -> np.ndarray:
    if problem.penalty.smooth:
        return problem.balanced(-memory.solve(slopes, inverse))
    held = np.zeros(len(slopes), bool)
    held[: problem.n_coef] = problem.penalty.at_kinks(point.v[: problem.n_coef])
    free = ~held | (slopes != 0)
    if hasattr(inverse, "restrict"):
        inverse.restrict(free)
    memory.restrict(free)
    direction = -memory.solve(slopes, lambda values: inverse(values * free) * free) * free
    direction[held & (direction * slopes > 0)] = 0
    if not problem.penalty.separable and (size := slopes[held] @ slopes[held]):
        direction[held] = slopes[held] * (direction[held] @ slopes[held] / size)  # straight down
    return problem.balanced(direction)


class _Memory:
    """The latest steps, and the changes of the gradient over them, in compact form."""

    def __init__(self, v: np.ndarray) -> None:
        self._xp, size = array_module(v), len(v)
        self._room = min(_MEMORY, 3 + _MOST_REMEMBERED_ENTRIES // (2 * size))
        self._pairs, self._added = self._xp.empty((2, self._room, size)), 0
        self._products = self._xp.zeros((self._room,) * 2)  # of a step and a change no older
        self._free: Any = None

    def add(self, step: np.ndarray, change: np.ndarray) -> None:
        slot, self._added = self._added % self._room, self._added + 1
        self._pairs[0, slot], self._pairs[1, slot] = step, change
        steps = self._pairs[0, : self._added]
        self._products[: len(steps), slot] = steps @ (
            change if self._free is None else change * self._free
        )

    def restrict(self, free: np.ndarray) -> None:
        """To the entries that no kink holds. Few of them change from one iteration to the next."""
        changed = NONE if self._free is None else np.flatnonzero(free != self._free)
        self._free = free
        steps, changes = self._pairs[:, : self._added, changed]
        self._products[: len(steps), : len(steps)] += (
            steps * np.where(free[changed], 1, -1) @ changes.T
        )

    def solve(self, slopes: np.ndarray, inverse: Preconditioner) -> np.ndarray:
        """The inverse Hessian that the pairs imply, times the slopes."""
        (steps, changes), products = self._pairs[:, : self._added], self._products
        xp, order = self._xp, np.arange(self._added - len(steps), self._added) % self._room
        if xp is np:  # a GPU would have to wait. There, a pair without curvature causes a restart
            order = order[products[order, order] > 0]
        if not len(order):
            return inverse(slopes)
        last, order, mixes = int(order[-1]), beside(slopes, order), xp.zeros(len(steps))
        upper = products[order][:, order]
        mixes[order] = first = _solve_upper(upper, (steps @ slopes)[order], transposed=False)
        result = inverse(slopes - mixes @ changes)
        result *= products[last, last] / (changes[last] @ inverse(changes[last]))
        left = upper.diagonal() * first - (changes @ result)[order]
        mixes[order] = _solve_upper(upper, left, transposed=True)
        return result + mixes @ steps


def _solve_upper(matrix: Any, right: Any, transposed: bool) -> Any:
    if isinstance(matrix, np.ndarray):
        return blas.dtrsv(matrix, right, trans=transposed)
    upper = np.triu(matrix)
    return array_module(matrix).linalg.solve(upper.T if transposed else upper, right)
