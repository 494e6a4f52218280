"""Follow the plan to a proved optimum."""

import math
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from wdbc_kernels.compiling import NotCompiledError
from wdbc_kernels.coordinates import coordinates_of
from wdbc_kernels.residence import on_host

from .certificate import Certifier
from .costs import MOST_HESSIAN_SIDE
from .curvature.base import Curvature
from .curvature.elimination import columns_repeat, sampled_inverse, widest_category
from .curvature.hessian import Hessian
from .curvature.implicit import ImplicitHessian
from .curvature.per_class import class_inverse
from .driver import certify
from .goal import Goal, IllConditionedError
from .methods.closed_form import closed_form, many_closed_forms
from .methods.dual_descent import dual_descent
from .methods.lasso_path import LassoPath
from .methods.lbfgs import lbfgs
from .methods.newton import dense_start, newton
from .methods.working_set import working_sets
from .penalties import Penalty
from .penalties.elastic_net import is_compiled
from .plan import Facts, Route, by_passes, dual_budget, lbfgs_budget, plan
from .problem import Point, Problem
from .reformulate.principal_axes import on_principal_axes
from .reformulate.smoothing import has_corners, minimise_with_corners
from .reformulate.surrogates import is_convex, is_quadratic, with_true_curvature
from .requests import Task
from .sharing import Shared
from .solution import Solution

_DEFAULT_ITERATIONS = 20_000


class Solver:
    """Of one problem, at one penalty after another. It keeps what a solve leaves for the next."""

    def __init__(
        self, tol: float, max_iter: int | None, shared: Shared, rotated: bool = False
    ) -> None:
        self._tol, self._max_iter, self._shared = tol, max_iter or _DEFAULT_ITERATIONS, shared
        self._rotated, self._lasso = rotated, LassoPath(shared)
        self._implicit = partial(ImplicitHessian.measure, shared)
        self._hessians: list[Curvature] = []
        self._duals: list[Any] = []

    def solve(
        self, problem: Problem, w: np.ndarray, path: Sequence[Penalty] = ()
    ) -> Task[Solution]:
        """`path` has the problem's own penalty and those that will follow it, if any will."""
        if solution := self._lasso.proved(problem):
            return solution
        self._facts = facts = yield from self._facts_of(
            problem, math.inf if self._lasso.gram else len(path)
        )
        routes = plan(facts)
        if problem.trace.verbose:
            print("plan:", "; then ".join(map(str, routes)), file=sys.stderr)
        if routes[0].method == "closed form":
            method = closed_form(problem, self._shared, tol=self._tol)
            return (yield from certify(Certifier(problem, self._tol, direct=True), method, 1))
        is_wide = not facts.kinks and (facts.eliminates or problem.n_coef > MOST_HESSIAN_SIDE)
        self.certifier = Certifier(problem, self._tol, self._implicit if is_wide else None)
        v = problem.balanced(problem.to_v(w)) if w.any() else problem.cold_start()
        v[: problem.n_coef] = problem.penalty.project(v[: problem.n_coef])
        method = self._follow(routes, v, path or [problem.penalty])
        return (yield from certify(self.certifier, method, self._max_iter))

    def solve_many(self, problem: Problem, Y: np.ndarray) -> Task[dict[int, Solution]]:
        """Those columns of Y, each in place of y, that one factor serves."""
        if plan((yield from self._facts_of(problem, 1)))[0].method != "closed form":
            return {}
        return (yield from many_closed_forms(problem, self._shared, Y, self._tol))

    def _facts_of(self, problem: Problem, alphas: float) -> Task[Facts]:
        penalty, block, shape = problem.penalty, problem.block, problem.shape
        if not (quadratic := is_quadratic(problem.loss)):
            if count := shape.sample_rows() or shape.sample_rows(1):
                problem.sample(count)  # before the smaller one that gives the centre
            problem.loss = with_true_curvature(problem.loss, problem.subsample.y)
        corners, ridge = has_corners(problem), penalty.ridge
        may_serve = block and (shape.sparse or corners or not penalty.smooth)
        compiled = bool(may_serve and coordinates_of(block.backend)) and is_compiled(penalty)
        facts = Facts(
            shape,
            quadratic,
            corners,
            convex=quadratic or is_convex(problem.loss, problem.subsample.y),
            penalised=bool(penalty),
            kinks=not penalty.smooth,
            selects=penalty.selects,
            ridged=bool(ridge.all() if isinstance(ridge, np.ndarray) else ridge),
            free=len(penalty.free) > 0 and problem.columns <= MOST_HESSIAN_SIDE,
            in_memory=bool(block),
            compiled=compiled,
            coordinates=compiled and block.capabilities.coordinates,
            alphas=alphas,
            targets=self._shared.models,
            rotated=self._rotated,
            row_entries=problem.subsample.row_entries if shape.sparse else 0.0,
            even=(shape.sparse or corners) and problem.subsample.is_even,
        )
        if not facts.suits_elimination:
            return facts
        search = partial(widest_category, problem)
        levels = yield from self._shared.once(problem, "category", None, search)
        return facts._replace(levels=len(levels))

    def _follow(self, routes: list[Route], v: np.ndarray, path: Sequence[Penalty]) -> Task[None]:
        certifier, problem = self.certifier, self.certifier.problem
        goal = Goal(
            certifier, may_rotate=routes[-1].method == "principal axes", kept=self._hessians
        )
        smooth = [route for route in routes if route.method in ("l-bfgs", "newton")]
        for route in routes:
            # A small job does not wait for kernels to compile.
            with suppress(NotCompiledError, IllConditionedError):
                if route.method == "lasso path":
                    v = yield from self._lasso.solve(certifier, v, path, route.curvature == "gram")
                elif route.method == "dual coordinate descent":
                    v = yield from dual_descent(certifier, v, self._duals, dual_budget(self._facts))
                elif route.method == "working set":
                    v = yield from working_sets(certifier, v, partial(self._minimise, None))
                elif route.method == "principal axes":
                    yield from on_principal_axes(
                        certifier, v, Solver(self._tol / 2, self._max_iter, Shared(), True)
                    )
                elif route is smooth[0] and self._facts.corners:
                    yield from minimise_with_corners(v, goal, partial(self._minimise, smooth))
                elif route is smooth[0]:
                    v = on_host((yield from self._minimise(smooth, problem, v, goal)).v)

    def _minimise(
        self, routes: list[Route] | None, problem: Problem, v: np.ndarray, goal: Goal
    ) -> Task[Point]:
        """A smooth loss, by these routes or by those that suit it."""
        facts = self._facts._replace(shape=problem.shape)
        if routes is None and facts.shape.sparse:
            survey = partial(columns_repeat, problem)
            repeats = yield from self._shared.once(problem, "repeats", None, survey)
            facts = facts._replace(repeats=repeats)
        for route in routes or by_passes(facts):
            problem.trace.method = (
                "smoothed " * (not self.certifier.problem.loss.smooth) + route.method
            )
            passes = problem.in_float32() if goal.claims and not goal.width else problem
            if route.method == "l-bfgs":
                inverse: Any = class_inverse if problem.outputs > 1 else sampled_inverse
                point, is_done = yield from lbfgs(
                    passes, problem.near_rows(v), goal, inverse, partial(lbfgs_budget, facts)
                )
            else:
                is_dense, is_warm = route.curvature == "dense", bool(v[: problem.n_coef].any())
                exact = is_dense and (facts.shape.hessian_is_cheap or bool(goal.width and is_warm))
                if is_dense and not exact:
                    start = yield from dense_start(passes, v, goal)
                else:
                    start = (yield from passes.start_at(v)), None
                measure = Hessian.measure if is_dense else self._implicit
                point, is_done = yield from newton(passes, start, goal, measure, exact)
            if is_done:
                break
            v = on_host(point.v)
        return point
