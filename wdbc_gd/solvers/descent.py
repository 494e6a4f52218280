"""Batch (sub)gradient descent, in compiled bursts."""

import math

import numpy as np

from wdbc_kernels.backend import UpdateRule

from .problem import Problem
from .settings import Settings
from .solution import Solution, Stop
from .steps import Spread, has_settled, judge_step, safe_step, update_rule

_DEFAULT_ITERATIONS = 10_000
_BURST_ENTRIES = 1 << 30  # read in one burst at most, so that progress shows and Ctrl-C works
_LEAST_BURST = 16
_NOISE = 1e-9

State = tuple[np.ndarray, float, np.ndarray]  # w, its mean loss, and the gradient of that


def gradient_descent(problem: Problem, w: np.ndarray, settings: Settings) -> Solution:
    """A given step is the textbook's, on the columns as they are.

    An automatic one works on standardised columns, and is halved if the objective ever rises.
    """
    history, max_iter = problem.trace.history, settings.max_iter or _DEFAULT_ITERATIONS
    spread = None if settings.step else Spread.of(problem)
    rule = update_rule(problem, spread, problem.rows.total_weight)
    step = settings.step or safe_step(problem, rule)
    state = (w, *problem.mean_loss(w))
    first = last = state[1] + problem.penalty(w)
    problem.require_finite(state[2] + first)
    # A burst returns only its last w, and the history needs the penalty of each.
    longest = 1 if problem.l1 or problem.l2 else 1 + _BURST_ENTRIES // math.prod(problem.rows.shape)
    stop: Stop = "max_iter"
    while (done := len(history)) < max_iter and stop == "max_iter" and math.isfinite(last):
        count = min(max(_LEAST_BURST, done // 4), longest, max_iter - done)
        steps = step * settings.decay(done, count, decays=not problem.loss.smooth)
        after, values = _burst(problem, state, steps, rule)
        if spread and problem.loss.smooth and _rises(problem, last, values):
            step /= 2
            continue
        state, last = after, values[-1]
        problem.trace.record(*values)
        if problem.has_no_optimum(last):
            stop = "separable"
        elif has_settled(history, settings.tol):
            stop = "converged"
    if settings.step:
        judge_step(problem, step, math.inf, first, last)
    return problem.solution(state[0], "gd", stop)


def _burst(
    problem: Problem, state: State, steps: np.ndarray, rule: UpdateRule
) -> tuple[State, list[float]]:
    """The state after the steps, and the objective after each, for one pass a step."""
    weight, values = problem.rows.total_weight, []
    w = rule.apply(state[0], weight * state[2], steps[0] / weight)
    if len(steps) > 1:
        w, sums = problem.rows.descend(problem.loss, w, steps[1:] / weight, rule)
        problem.count_passes(len(sums))
        values = (sums / weight).tolist()
    value, gradient = problem.mean_loss(w)
    return (w, value, gradient), [*values, value + problem.penalty(w)]


def _rises(problem: Problem, before: float, values: list[float]) -> bool:
    rise = float(np.diff([before, *values]).max())
    return not (rise <= _NOISE * abs(before) or problem.is_rounding(rise))
