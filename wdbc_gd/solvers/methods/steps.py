"""What both kinds of descent share: step sizes that suit the data, and judging the outcome."""

import math
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from wdbc_kernels.backend import Block, UpdateRule

from ...rows.standardized import Standardization
from ..penalties import ElasticNet
from ..problem import Problem
from ..requests import Reduce, Task

_POWER_ITERATIONS = 8
_POWER_ROWS = 2048
_LEAST_WINDOW = 5
_CONSTANT = 1e-12  # of a column's mean square about the centre: a variance that is rounding


class Spread(NamedTuple):
    """Where the columns lie, and their mean squares about that."""

    weight: float
    center: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, problem: Problem) -> Task["Spread"]:
        """Steps must be safe for every row, so these are plain means, outliers and all."""
        centred = problem.intercept and not problem.rows.sparse
        center = problem.subsample.means if centred else np.zeros(problem.columns)
        return cls(problem.rows.total_weight, center, (yield from problem.mean_squares(center)))

    @classmethod
    def about_means(cls, problem: Problem) -> Task["Spread"]:
        """The weighted means and variances, from one read. A constant's variance is exactly 0."""
        center, weight = problem.subsample.center, problem.rows.total_weight
        means, squares = (yield Reduce(problem.rows, partial(_moments, center)))[:, :-1] / weight
        problem.require_finite(squares)
        variances = squares - (means - center) ** 2
        return cls(weight, means, np.where(variances > _CONSTANT * squares, variances, 0))

    def changed(self, change: Standardization) -> "Spread":
        center = (self.center - change.center) / change.scales
        return Spread(self.weight, center, self.squares / change.scales**2)

    def about_zero(self) -> "Spread":
        return Spread(self.weight, np.zeros_like(self.center), self.squares + self.center**2)

    def merged(self, other: "Spread") -> "Spread":
        share = other.weight / (self.weight + other.weight)
        apart = other.center - self.center
        squares = (1 - share) * (self.squares + share * apart**2) + share * other.squares
        return Spread(self.weight + other.weight, self.center + share * apart, squares)


def update_rule(problem: Problem, spread: Spread | None, unit: float) -> Task[UpdateRule]:
    """Steps on standardised columns, or on the plain ones without a `spread`.

    Kernels sum where the objective averages, so they see `unit` times the penalties.
    """
    assert isinstance(problem.penalty, ElasticNet)
    settings = problem.intercept, unit * problem.penalty.l1, unit * problem.penalty.ridge
    if spread is None:
        return UpdateRule.plain(problem.columns, *settings)
    stiffness = spread.squares + problem.penalty.ridge / (yield from _typical_curvature(problem))
    return UpdateRule(spread.center, np.where(stiffness > 0, 1 / stiffness, 0), *settings)


def safe_step(
    problem: Problem, rule: UpdateRule, batch_size: float = math.inf, spread: Spread | None = None
) -> Task[float]:
    """1 over the objective's greatest curvature under the rule: half of what diverges."""
    variance = 0.0  # the noise of a batch acts as more curvature
    if batch_size < math.inf:
        squares = spread.squares if spread else (yield from problem.mean_squares(rule.center))
        variance = (float(rule.scale @ squares) + problem.intercept) / batch_size
    # No eigenvalue exceeds the trace, which is all that single rows need.
    widest = 0.0 if batch_size == 1 else (yield from _top_eigenvalue(problem, rule))
    curvature = (yield from _typical_curvature(problem)) * (widest + variance)
    curvature += problem.penalty.ridge * rule.scale.max()
    return 1 / curvature if curvature > 0 else 1.0


def _typical_curvature(problem: Problem) -> Task[float]:
    """A corner has none, so the size of a margin or of the targets stands in for it."""
    if (curvature := problem.top_curvature()) or problem.loss.margin:
        return curvature or 1.0
    problem.require_finite(value := (yield from problem.value_at_zero()))
    return 1 / (abs(value) or 1.0)


def _top_eigenvalue(problem: Problem, rule: UpdateRule) -> Task[float]:
    """Of the mean products of the columns, as the rule centres and scales them."""
    sample = problem.sample(_POWER_ROWS)
    rows = sample if sample.total_weight > 0 else problem.rows
    kept = gram_operator(rows.block) if hasattr(rows, "block") else None
    root = np.append(np.sqrt(rule.scale), float(problem.intercept))
    vector, size = np.random.default_rng(0).uniform(0.5, 1.5, len(root)), 0.0
    for _ in range(_POWER_ITERATIONS):
        w = root * vector / (np.linalg.norm(vector) or 1.0)
        w[-1] -= rule.center @ w[:-1]
        gradient = yield Reduce(rows, lambda block, w=w: (kept or gram_operator(block))(w))  # type: ignore[misc]
        gradient /= rows.total_weight
        gradient[:-1] -= gradient[-1] * rule.center
        vector = root * gradient
        size = float(np.linalg.norm(vector))
    problem.require_finite(size)
    return size


def gram_operator(block: Block) -> Callable[[np.ndarray], np.ndarray]:
    return block.sandwich_operator(_weights(block))


def _moments(center: np.ndarray, block: Block) -> np.ndarray:
    weights = _weights(block)
    return np.array([block.rmatmat(weights[None])[0], block.sandwich_diagonal(weights, center)])


def _weights(block: Block) -> Any:
    y, weights = block.local_targets()
    return (np.ones_like(y) if weights is None else weights).astype(np.float64, copy=False)


def has_settled(history: Sequence[float], tol: float) -> bool:
    """Whether the last quarter of the history moved less than `tol`, and is slowing down."""
    window = max(_LEAST_WINDOW, len(history) // 4)
    if not tol or len(history) < 2 * window:
        return False
    allowed = tol * abs(history[-1])
    if abs(history[-window] - history[-1]) > allowed:
        return False
    last, before = np.ptp(history[-window:]), np.ptp(history[-2 * window : -window])
    return bool(last <= allowed and (last <= before / 2 or last <= 1e-15 * abs(history[-1])))


def check_step(
    problem: Problem, step: float, batch_size: float, first: float, last: float
) -> Task[None]:
    """Raise if the user's step overflowed, and warn if it ended above where it began."""
    if last <= first:
        return
    safe = yield from safe_step(problem, (yield from update_rule(problem, None, 1.0)), batch_size)
    advice = f"use step={safe:.2g} or less, or step=None to have one chosen"
    if not math.isfinite(last):
        problem.rows.require_finite()
        raise ValueError(f"step={step:g} is too large for this data, and diverged: {advice}")
    if step > safe:
        rose = f"the objective rose from {first:.4g} to {last:.4g}"
        warnings.warn(f"step={step:g} is too large: {rose}; {advice}", RuntimeWarning, stacklevel=2)
