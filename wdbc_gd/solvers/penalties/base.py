"""All that the methods and the certificate know of a penalty."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np


class Penalty(ABC):
    """½ Σ ridge · coef², which methods treat as a part of the loss, plus a convex h(coef).

    `coef` has every output's coefficients in turn, and no intercept. A new penalty needs only the
    abstract methods, if its kinks are where coefficients are 0.
    """

    ridge: Any = 0.0  # a number, or one for each entry
    has_ridge = False
    smooth = False  # whether h is 0
    selects = True  # whether h holds coefficients at 0
    separable = True  # whether h is a sum over the entries
    bounded = False  # whether it has `project`
    free = np.empty(0, int)  # entries that can grow without a cost, if others cannot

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

    def zeroing(self, gradient: np.ndarray) -> np.ndarray:
        """The multiple of h that would hold each entry at 0, or else a number that ranks alike."""
        return abs(self.min_subgradient(0 * gradient, gradient))

    def project(self, coef: np.ndarray) -> np.ndarray:
        return coef

    def at_kinks(self, coef: np.ndarray) -> np.ndarray:
        return coef == 0

    def stop_at_kinks(self, coef: np.ndarray, moved: np.ndarray) -> np.ndarray:
        """`moved`, but an entry that would cross a kink on its way from `coef` stays on it."""
        return np.where(coef * moved < 0, 0, moved)

    def first_kink(self, coef: np.ndarray, step: np.ndarray) -> float:
        """The share of the step, up to 1, at which `stop_at_kinks` begins to stop an entry."""
        ends = self.stop_at_kinks(coef, coef + step)
        crossing = ends != coef + step
        return float(((ends - coef)[crossing] / step[crossing]).min(initial=1.0))

    def hessian(self, coef: np.ndarray) -> np.ndarray | float:
        """Of an h that is not separable, between its kinks."""
        return 0.0
