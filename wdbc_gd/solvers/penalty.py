"""The elastic net: all that the methods and the certificate need to know of the penalty."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Penalty:
    """l1 · ‖coef‖₁ + ½ l2 · ‖coef‖². The intercept is never among its arguments."""

    l1: float = 0.0
    l2: float = 0.0

    def __bool__(self) -> bool:
        return bool(self.l1 or self.l2)

    def __call__(self, coef: np.ndarray) -> float:
        value = 0.5 * self.l2 * float(coef @ coef) if self.l2 else 0.0
        return value + self.l1 * float(abs(coef).sum()) if self.l1 else value

    def scaled(self, factor: float) -> "Penalty":
        return Penalty(factor * self.l1, factor * self.l2)

    def l1_rise(self, before: np.ndarray, after: np.ndarray) -> float:
        """Entry by entry, so that a small step is not lost in the difference of two totals."""
        return self.l1 * float((abs(after) - abs(before)).sum()) if self.l1 else 0.0

    def steepest(self, coef: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """The smallest subgradient, given the slopes of all but the L1 part."""
        if not self.l1:
            return slopes
        return slopes + np.where(
            coef == 0, -np.clip(slopes, -self.l1, self.l1), self.l1 * np.sign(coef)
        )

    def gaps(self, coef: np.ndarray, pull: np.ndarray) -> tuple[float, np.ndarray]:
        """The penalty + its conjugate at −pull + pull · coef, in two parts that cannot cancel.

        The first is the L1 part's. The second is the force left on each coefficient, which adds
        force² / (2 · l2), or with no L2 part must be 0.
        """
        if not self.l1:
            return 0.0, pull + self.l2 * coef
        absorbed = np.minimum(np.maximum(pull, -self.l1), self.l1)
        share = float(abs(coef) @ (self.l1 + np.sign(coef) * absorbed))
        return share, pull - absorbed + self.l2 * coef
