"""The elastic net, whose `l1`, `ridge`, `lower` and `upper` compiled kernels can take."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .base import Penalty


@dataclass(frozen=True)
class ElasticNet(Penalty):
    """l1 · ‖coef‖₁ + ½ ridge · ‖coef‖²: the same for every column."""

    l1: float = 0.0
    ridge: float = 0.0

    lower, upper = -np.inf, np.inf

    def __bool__(self) -> bool:
        return bool(self.l1 or self.ridge)

    @property
    def smooth(self) -> bool:  # type: ignore[override]
        return not self.l1

    @property
    def selects(self) -> bool:  # type: ignore[override]
        return bool(self.l1)

    @property
    def has_ridge(self) -> bool:  # type: ignore[override]
        return bool(self.ridge)

    def scaled(self, alpha: float) -> "ElasticNet":
        return ElasticNet(alpha * self.l1, alpha * self.ridge)

    def zeroing(self, gradient: np.ndarray) -> np.ndarray:
        return abs(gradient) / self.l1

    def value(self, coef: np.ndarray) -> float:
        value = 0.5 * self.ridge * coef.dot(coef) if self.ridge else 0.0
        return value + self.l1 * float(abs(coef).sum()) if self.l1 else value

    def min_subgradient(self, coef: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        held = np.minimum(np.maximum(-gradient, -self.l1), self.l1)
        return gradient + np.where(coef == 0, held, self.l1 * np.sign(coef))

    def gap(self, coef: np.ndarray, correlations: np.ndarray) -> tuple[float, float]:
        """In two parts that are never negative, so that nothing cancels."""
        u, l1, scale = correlations, self.l1, 1.0
        if not self.ridge and not (top := float(abs(u).max(initial=0))) <= l1:
            u = u * (scale := l1 / top)
        gap, excess = 0.0, u + self.ridge * coef
        if l1:
            held = np.minimum(np.maximum(u, -l1), l1)
            gap, excess = float(abs(coef) @ (l1 + np.sign(coef) * held)), excess - held
        return scale, gap + float(excess @ excess) / (2 * self.ridge) if self.ridge else gap

    def restrict(self, entries: np.ndarray) -> "ElasticNet":
        return self

    def rise(self, coef: np.ndarray, step: np.ndarray) -> float:
        return self.l1 * float(_rises(coef, step).sum())


class ColumnPenalty(Penalty):
    """An elastic net with its own strengths and bounds for each entry."""

    def __init__(
        self, l1: np.ndarray, ridge: np.ndarray, lower: np.ndarray, upper: np.ndarray
    ) -> None:
        self.l1, self.ridge, self.lower, self.upper = l1, ridge, lower, upper
        self.bounded = bool(np.isfinite(lower).any() or np.isfinite(upper).any())
        self.has_ridge, self.selects = bool(ridge.any()), bool(l1.any())
        self.smooth, self._lean = not (self.selects or self.bounded), np.flatnonzero(ridge == 0)
        self.free = self._lean[(l1[self._lean] == 0) & np.isinf((upper - lower)[self._lean])]

    def __bool__(self) -> bool:
        return self.has_ridge or self.selects

    def scaled(self, alpha: float) -> Any:
        return ColumnPenalty(alpha * self.l1, alpha * self.ridge, self.lower, self.upper)

    def restrict(self, entries: np.ndarray) -> Any:
        return ColumnPenalty(
            *(each[entries] for each in (self.l1, self.ridge, self.lower, self.upper))
        )

    def value(self, coef: np.ndarray) -> float:
        return float((self.ridge * coef) @ coef / 2 + self.l1 @ abs(coef))

    def rise(self, coef: np.ndarray, step: np.ndarray) -> float:
        return float(self.l1 @ _rises(coef, step)) if self.selects else 0.0

    def min_subgradient(self, coef: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        left = gradient + np.where(coef > 0, self.l1, -self.l1)
        right = gradient + np.where(coef < 0, -self.l1, self.l1)
        return np.maximum(left, 0) * (coef > self.lower) + np.minimum(right, 0) * (
            coef < self.upper
        )

    def zeroing(self, gradient: np.ndarray) -> np.ndarray:
        if self.bounded:
            gradient = gradient * np.where(gradient > 0, self.lower < 0, self.upper > 0)
        return np.where(self.l1 > 0, abs(gradient) / self.l1, np.inf)

    def gap(self, coef: np.ndarray, correlations: np.ndarray) -> tuple[float, float]:
        scale = self._scale(correlations)
        return scale, self._gap(coef, scale * correlations)

    def _scale(self, u: np.ndarray) -> float:
        """Only a ridge or a bound keeps the conjugate finite beyond the L1 part's reach."""
        u, l1 = u[lean := self._lean], self.l1[lean]
        beyond = ~(abs(u) <= l1) & np.isinf(np.where(u > 0, self.lower[lean], self.upper[lean]))
        return float((l1[beyond] / abs(u[beyond])).min(initial=1.0))

    def _gap(self, coef: np.ndarray, u: np.ndarray) -> float:
        """The conjugate is reached at `best`."""
        excess = np.clip(u, -self.l1, self.l1) - u
        best = np.clip(np.where(excess, excess / self.ridge, 0), self.lower, self.upper)
        best = np.where(np.isinf(best), self.project(0 * coef), best)  # from rounding the scale
        rises = (coef - best) * (u + self.ridge * (coef + best) / 2)
        return float(np.maximum(self.l1 * (abs(coef) - abs(best)) + rises, 0).sum())

    def project(self, coef: np.ndarray) -> np.ndarray:
        """Onto a bound that it is past, or within rounding of."""
        near = 4e-16 * abs(coef)
        coef = np.where(coef - near <= self.lower, self.lower, coef)
        return np.where(coef + near >= self.upper, self.upper, coef)

    def at_kinks(self, coef: np.ndarray) -> np.ndarray:
        return ((coef == 0) & (self.l1 > 0)) | (coef == self.lower) | (coef == self.upper)

    def stop_at_kinks(self, coef: np.ndarray, moved: np.ndarray) -> np.ndarray:
        if self.selects:
            moved = np.where((coef * moved < 0) & (self.l1 > 0), 0, moved)
        return np.clip(moved, self.lower, self.upper) if self.bounded else moved


def is_compiled(penalty: Penalty) -> bool:
    """Whether kernels can take it. A subclass may mean something else by the same fields."""
    return type(penalty) in (ElasticNet, ColumnPenalty)


def _rises(coef: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Of each size, so that a small step is not lost beside a large coefficient."""
    moved = coef + step
    return np.where(coef * moved > 0, np.sign(coef) * step, abs(moved) - abs(coef))
