"""All that the methods and the certificate know of a penalty."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np


class Penalty(ABC):
    """½ Σ ridge · coef², which methods treat as a part of the loss, plus a convex h(coef).

    `coef` has every output's coefficients in turn, and no intercept. A new penalty needs only the
    abstract methods, if its kinks are where coefficients are 0.
    """

    ridge: float = 0.0
    smooth = False  # whether h is 0

    @abstractmethod
    def value(self, coef: np.ndarray) -> float: ...

    @abstractmethod
    def min_subgradient(self, coef: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """The shortest of gradient + ∂h(coef)."""

    @abstractmethod
    def gap(self, coef: np.ndarray, correlations: np.ndarray) -> tuple[float, float]:
        """The largest s up to 1 for which the conjugate is finite at −u = −s · correlations, and
        then value(coef) + conjugate(−u) + u · coef."""

    @abstractmethod
    def restrict(self, entries: np.ndarray) -> "Penalty":
        """On these entries, with the others at 0."""

    def rise(self, coef: np.ndarray, step: np.ndarray) -> float:
        """h(coef + step) − h(coef)."""
        ridge = float((self.ridge * step) @ (coef + step / 2))
        return self.value(coef + step) - self.value(coef) - ridge

    def at_kinks(self, coef: np.ndarray) -> np.ndarray:
        return coef == 0

    def stop_at_kinks(self, coef: np.ndarray, moved: np.ndarray) -> np.ndarray:
        """`moved`, but an entry that would cross a kink on its way from `coef` stays on it."""
        return np.where(coef * moved < 0, 0, moved)

    def hessian(self, coef: np.ndarray) -> np.ndarray | None:
        """Of h, between its kinks. None is 0, which only slows a curved h."""
        return None


@dataclass(frozen=True)
class ElasticNet(Penalty):
    """l1 · ‖coef‖₁ + ½ ridge · ‖coef‖²: the penalty that compiled kernels take."""

    l1: float = 0.0
    ridge: float = 0.0

    def __bool__(self) -> bool:
        return bool(self.l1 or self.ridge)

    @property
    def smooth(self) -> bool:  # type: ignore[override]
        return not self.l1

    def value(self, coef: np.ndarray) -> float:
        value = 0.5 * self.ridge * float(coef @ coef) if self.ridge else 0.0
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
        """Entry by entry, so that a small step is not lost beside a large coefficient."""
        moved = coef + step
        rises = np.where(coef * moved > 0, np.sign(coef) * step, abs(moved) - abs(coef))
        return self.l1 * float(rises.sum())
