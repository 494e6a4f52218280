"""Choose the method that reaches the optimum soonest."""

import numpy as np

from wdbc_kernels.losses import half_squared, squared

from .closed_form import closed_form
from .lbfgs import lbfgs
from .newton import hessian_is_cheap, hessian_passes, newton, sample_size
from .problem import Point, Problem
from .settings import Settings
from .smoothing import minimise_with_corners
from .solution import Solution, Stop

MOST_HESSIAN_COLUMNS = 2048

_MOST_NEWTON_FIRST_COLUMNS = 256
_MOST_WIDE_FACTOR_ENTRIES = 1 << 24
_DEFAULT_ITERATIONS = 20_000
_DEFAULT_NEWTON_ITERATIONS = 2_000
_SQUARES = {half_squared.formula.digest: 1.0, squared.formula.digest: 2.0}


def solve(problem: Problem, w: np.ndarray, settings: Settings) -> Solution:
    rows, columns = problem.rows.shape
    narrow = columns <= MOST_HESSIAN_COLUMNS
    factor = _SQUARES.get(problem.loss.formula.digest)
    few_rows = rows <= MOST_HESSIAN_COLUMNS and rows * columns <= _MOST_WIDE_FACTOR_ENTRIES
    if factor and not problem.l1 and (narrow or few_rows):
        problem.loss, problem.l2 = half_squared, problem.l2 / factor
        return closed_form(problem, factor)
    if narrow and (count := sample_size(problem)):
        problem.sample(count)  # before the smaller one that gives the centre
    v = problem.to_v(w) if w.any() else np.zeros(problem.size)
    max_iter = settings.max_iter or (_DEFAULT_NEWTON_ITERATIONS if narrow else _DEFAULT_ITERATIONS)
    methods: list[str] = []

    def minimise(stage: Problem, v: np.ndarray, tol: float, most: int) -> tuple[Point, Stop]:
        sharpened = bool(methods)
        if not narrow or not (sharpened or _suits_newton_first(stage)):
            # Spend on L-BFGS what two Hessians would cost: on easy data it needs no more.
            budget = min(most, 2 * hessian_passes(stage)) if narrow else most
            methods.append("l-bfgs")
            point, stop = lbfgs(stage, v, tol, budget)
            v, most = point.v, max_iter - len(problem.trace.history)
            if not narrow or not most or stop in ("converged", "separable"):
                return point, stop
        methods.append("newton")
        return newton(stage, v, tol, most, exact=sharpened)

    if problem.loss.smooth:
        point, stop = minimise(problem, v, settings.tol, max_iter)
    else:
        point, stop = minimise_with_corners(problem, v, settings.tol, max_iter, minimise)
    name = methods[-1] if problem.loss.smooth else f"smoothed {methods[-1]}"
    return problem.solution(problem.to_w(point.v), name, stop)


def _suits_newton_first(problem: Problem) -> bool:
    return problem.columns <= _MOST_NEWTON_FIRST_COLUMNS or hessian_is_cheap(problem)
