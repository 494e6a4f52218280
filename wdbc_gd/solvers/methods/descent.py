"""Batch (sub)gradient descent, in compiled bursts."""

import math

import numpy as np

from wdbc_kernels.backend import UpdateRule

from ..problem import Problem
from ..requests import Reached, Task
from ..settings import Settings
from ..solution import Stop
from .steps import Spread, check_step, has_settled, safe_step, update_rule

_DEFAULT_ITERATIONS = 10_000
_BURST_ENTRIES = 1 << 30  # read in one burst at most, so that progress shows and Ctrl-C works
_LEAST_BURST = 16
_NOISE = 1e-9  # of the objective
_ROUNDING = 1e-14  # of the objective at zero

State = tuple[np.ndarray, float, np.ndarray]  # w, its mean loss, and the gradient of that


def gradient_descent(problem: Problem, w: np.ndarray, settings: Settings) -> Task[Stop]:
    """A given step is the textbook's, on the columns as they are.

    An automatic one works on standardised columns, and is halved if the objective ever rises.
    """
    history, max_iter = problem.trace.history, settings.max_iter or _DEFAULT_ITERATIONS
    problem.trace.method = "gd"
    spread = None if settings.step else (yield from Spread.of(problem))
    rule = yield from update_rule(problem, spread, problem.rows.total_weight)
    step = settings.step or (yield from safe_step(problem, rule))
    state = (w, *(yield from problem.mean_loss(w)))
    first = last = state[1] + problem.penalty_at(w)
    problem.require_finite(state[2] + first)
    longest = 1 + _BURST_ENTRIES // math.prod(problem.rows.shape)
    stop: Stop = "max_iter"
    while (done := len(history)) < max_iter and stop == "max_iter" and math.isfinite(last):
        count = min(max(_LEAST_BURST, done // 4), longest, max_iter - done)
        steps = step * settings.decay(done, count, decays=not problem.loss.smooth)
        after, values = yield from _burst(problem, state, steps, rule)
        if spread and problem.loss.smooth and (yield from _rises(problem, last, values)):
            step /= 2
            continue
        state, last = after, values[-1]
        yield Reached(state[0], values)
        if problem.is_separated(last):
            stop = "separable"
        elif has_settled(history, settings.tol):
            stop = "converged"
    if settings.step:
        yield from check_step(problem, step, math.inf, first, last)
    return stop


def _burst(
    problem: Problem, state: State, steps: np.ndarray, rule: UpdateRule
) -> Task[tuple[State, list[float]]]:
    """The state after the steps, and the objective after each, for one pass a step."""
    weight, values = problem.rows.total_weight, []
    w = rule.apply(state[0], weight * state[2], steps[0] / weight)
    if len(steps) > 1:
        w, sums = problem.rows.descend(problem.loss, w, steps[1:] / weight, rule)
        problem.count_passes(len(sums))
        values = (sums / weight).tolist()
    value, gradient = yield from problem.mean_loss(w)
    return (w, value, gradient), [*values, value + problem.penalty_at(w)]


def _rises(problem: Problem, before: float, values: list[float]) -> Task[bool]:
    rise = float(np.diff([before, *values]).max())
    if rise <= _NOISE * abs(before):
        return False
    return not rise <= _ROUNDING * abs((yield from problem.value_at_zero()))
