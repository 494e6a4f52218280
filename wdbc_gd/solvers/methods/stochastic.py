"""Stochastic gradient descent, which can be resumed with more rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from wdbc_kernels.backend import UpdateRule
from wdbc_kernels.losses import perceptron

from ...rows.standardized import Standardization
from ..problem import Problem
from ..requests import Reached, Task
from ..seen import Seen
from ..settings import Settings
from ..solution import Stop
from .steps import Spread, check_step, has_settled, safe_step, update_rule

_DEFAULT_EPOCHS = 100
_BLOWN_UP = 4  # times the objective at the start or at zero
_RISE = 0.01  # of the least objective so far
_MOST_RETRIES = 60


@dataclass(frozen=True)
class Progress:
    """All that descent carries from one epoch, or one `partial_fit`, to the next."""

    w: np.ndarray
    rng: np.random.Generator
    updates: int = 0
    average: np.ndarray | None = None  # of w after each update
    averaged: int = 0
    rows: int = 0  # given so far, and their weight
    weight: float = 0.0
    spread: Spread | None = None
    caution: float = 1.0  # on an automatic step
    solved: float = 0.0  # as in `Seen`
    objective: float = 0.0

    @classmethod
    def after(cls, seen: Seen, w: np.ndarray, rng: np.random.Generator) -> "Progress":
        """The way on from a model that another method fitted, or that a file held."""
        counts = cls(w, rng, seen.updates, rows=seen.rows, weight=seen.weight)
        return replace(counts, spread=seen.spread, solved=seen.solved, objective=seen.objective)

    def changed(self, change: Standardization) -> "Progress":
        average = None if self.average is None else change.of_weights(self.average)
        spread = self.spread and self.spread.changed(change)
        return replace(self, w=change.of_weights(self.w), average=average, spread=spread)

    def seen(self) -> Seen:
        zeros = np.zeros(len(self.w) - 1)
        _, center, squares = self.spread or (0.0, zeros, zeros)
        weight = float(self.weight)
        return Seen(self.rows, weight, center, squares, self.updates, self.solved, self.objective)

    @property
    def model(self) -> np.ndarray:
        return self.w if self.average is None else self.average


def stochastic_descent(
    problem: Problem, progress: Progress, settings: Settings, keep: Callable[[Progress], None]
) -> Task[Stop]:
    """A given step is the textbook's, on the columns as they are.

    An automatic one works on standardised columns, unless they are sparse. If an epoch blows up
    under it, the epoch is taken again with a smaller one. `keep` gets the last progress.
    """
    rows, history, problem.trace.method = problem.rows, problem.trace.history, "sgd"
    progress = replace(
        progress, rows=progress.rows + rows.shape[0], weight=progress.weight + rows.total_weight
    )
    if not settings.step:
        spread = yield from _row_spread(problem)
        spread = _merged(problem, progress.spread, spread) if progress.spread else spread
        progress = replace(progress, spread=spread)
    standardised = not settings.step and not rows.sparse
    unit = progress.weight / progress.rows
    rule = yield from update_rule(problem, progress.spread if standardised else None, unit)
    step = settings.step or (
        yield from safe_step(problem, rule, settings.batch_size, progress.spread)
    )
    if progress.solved and not settings.step:
        step *= yield from _restraint(problem, progress)
    start, retries = progress.model, 0
    is_perceptron = problem.loss.formula == perceptron.formula
    stop: Stop = "max_iter"
    least = (yield from _ceiling(problem, start)) if rows.streamed else math.inf
    while len(history) < (settings.max_iter or _DEFAULT_EPOCHS) and stop == "max_iter":
        after = _epoch(problem, progress, progress.caution * step / unit, rule, settings)
        mean_loss, gradient = yield from problem.mean_loss(after.model)
        last = mean_loss + problem.penalty_at(after.model)
        is_checked = not (settings.step or is_perceptron)
        # Blocks that differ, as those of a sorted file do, each undo the others' long steps.
        rose = (
            is_checked
            and rows.streamed
            and settings.shuffle
            and not last <= least + _RISE * abs(least)
        )
        if rose or (is_checked and not (yield from _is_sane(problem, start, last))):
            if (retries := retries + 1) > _MOST_RETRIES:
                problem.require_finite(math.nan)
            progress = replace(progress, caution=progress.caution / (4 if rose else 2))
            continue
        progress, least = after, min(least, last)
        yield Reached(progress.model, [last])
        if not np.isfinite(gradient + last).all():
            last = math.inf
            break
        separates = is_perceptron and mean_loss == 0 and not gradient.any()
        if separates or (not is_perceptron and has_settled(history, settings.tol)):
            stop = "converged"
    if settings.step and not (is_perceptron and math.isfinite(last)):
        ceiling = yield from _ceiling(problem, start)
        yield from check_step(problem, step, settings.batch_size, ceiling, last)
    keep(progress)
    return stop


def _row_spread(problem: Problem) -> Task[Spread]:
    """A column that is seldom far from its centre is scaled by how far it then is."""
    spread = yield from Spread.of(problem)
    if problem.rows.sparse:
        return spread
    X, weights = problem.subsample.X, problem.subsample.weights
    squares = (X - spread.center) ** 2
    peaks = (weights @ squares**2) / (weights @ squares) / 3  # the variance, if it is Gaussian
    return spread._replace(squares=np.fmax(spread.squares, np.where(peaks < np.inf, peaks, 0)))


def _merged(problem: Problem, earlier: Spread, new: Spread) -> Spread:
    if problem.rows.sparse or not problem.intercept:
        earlier = earlier.about_zero()
    if not (problem.rows.sparse and earlier.squares.any()):
        # A column that has not varied yet would look tiny, and so get a huge step.
        first = new.squares + (new.center - earlier.center) ** 2
        earlier = earlier._replace(squares=np.where(earlier.squares > 0, earlier.squares, first))
    return earlier.merged(new)


def _restraint(problem: Problem, progress: Progress) -> Task[float]:
    """A factor on the step from an optimum, which new rows move by about their share of all."""
    factor = min(1.0, 1 - progress.solved / progress.weight + problem.size / progress.rows)
    if progress.objective and not (problem.loss.margin or problem.top_curvature()):
        # At a corner the step is sized by the targets, but only the residuals are left to fit.
        zero = abs((yield from problem.value_at_zero())) or 1.0
        factor *= min(1.0, progress.objective / zero)
    return factor


def _ceiling(problem: Problem, start: np.ndarray) -> Task[float]:
    """Noise may undo a good start, but should not leave a model that is worse than none."""
    zero = yield from problem.value_at_zero()
    if not start.any():
        return zero
    return max(zero, (yield from problem.mean_loss(start))[0] + problem.penalty_at(start))


def _is_sane(problem: Problem, start: np.ndarray, value: float) -> Task[bool]:
    zero = yield from problem.value_at_zero()
    return value <= zero or value <= _BLOWN_UP * abs((yield from _ceiling(problem, start)))


def _epoch(
    problem: Problem, progress: Progress, step: float, rule: UpdateRule, settings: Settings
) -> Progress:
    w, updates, total = progress.w, progress.updates, np.zeros(len(progress.w))
    rng, size = progress.rng if settings.shuffle else None, int(settings.batch_size)
    for block in problem.rows.blocks(rng):
        order = rng.permutation(block.shape[0]) if rng else np.arange(block.shape[0])
        steps = step * settings.decay(updates, -(-len(order) // size), decays=True)
        w, _, iterates = block.sweep(
            problem.loss, w, steps, rule, order, size, bool(settings.average)
        )
        updates += len(steps)
        total += 0 if iterates is None else iterates
    problem.count_passes(1)
    if not settings.average:
        return replace(progress, w=w, updates=updates, average=None, averaged=0)
    averaged = progress.averaged + updates - progress.updates
    average = (progress.averaged * progress.model + total) / averaged
    return replace(progress, w=w, updates=updates, average=average, averaged=averaged)
