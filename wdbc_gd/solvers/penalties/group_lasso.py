"""The group lasso, which keeps or drops each group of coefficients as a whole."""

from typing import Any

import numpy as np

from .elastic_net import ColumnPenalty

_ROOT_STEPS = 12


class GroupLasso(ColumnPenalty):
    """The penalty `rest`, plus Σ ‖weights · coef‖₂ over the groups.

    An entry of weight 0 is in no group. The others have no L1 part and no bounds in `rest`.
    """

    separable = False

    def __init__(self, rest: ColumnPenalty, groups: np.ndarray, weights: np.ndarray) -> None:
        super().__init__(rest.l1, rest.ridge, rest.lower, rest.upper)
        self._groups, self._weights, self._inside = groups, weights, weights > 0
        self._inverses = np.where(self._inside, 1 / np.where(self._inside, weights, 1), 0)
        self._lean, self.free = (each[~self._inside[each]] for each in (self._lean, self.free))
        self.smooth, self.selects = False, True

    def scaled(self, alpha: float) -> Any:
        rest = super().scaled(alpha)
        return GroupLasso(rest, self._groups, alpha * self._weights) if alpha else rest

    def restrict(self, entries: np.ndarray) -> Any:
        groups = np.unique(self._groups[entries], return_inverse=True)[1]
        return GroupLasso(super().restrict(entries), groups, self._weights[entries])

    def _sums(self, values: np.ndarray) -> np.ndarray:
        """For each entry, over its group."""
        return np.bincount(self._groups, values)[self._groups]

    def _norms(self, coef: np.ndarray) -> np.ndarray:
        return np.sqrt(self._sums((self._weights * coef) ** 2))

    def _slopes(self, coef: np.ndarray) -> np.ndarray:
        norms = self._norms(coef)
        return np.where(norms > 0, self._weights**2 * coef / norms, 0)

    def value(self, coef: np.ndarray) -> float:
        return super().value(coef) + float(self._slopes(coef) @ coef)

    def rise(self, coef: np.ndarray, step: np.ndarray) -> float:
        both = self._norms(coef) + self._norms(coef + step)
        rises = np.where(both > 0, self._weights**2 * step * (2 * coef + step) / both, 0)
        return super().rise(coef, step) + float(rises.sum())

    def min_subgradient(self, coef: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        slopes, resting = (
            super().min_subgradient(coef, gradient),
            self._inside & self.at_kinks(coef),
        )
        leaving = resting & (self.zeroing(gradient) > 1)
        # Newton's method for the multiplier of the nearest point of an ellipsoid.
        multipliers, squares = np.zeros(len(coef)), np.where(leaving, self._weights**2, 1)
        for _ in range(_ROOT_STEPS if leaving.any() else 0):
            terms = squares * (leaving * gradient / (squares + multipliers)) ** 2
            size, slope = self._sums(terms), self._sums(terms / (squares + multipliers))
            multipliers += (more := np.where(leaving, (np.sqrt(size) - 1) * size / slope, 0))
            if (more <= 1e-8 * multipliers).all():
                break
        return np.where(
            resting, gradient * multipliers / (squares + multipliers), slopes + self._slopes(coef)
        )

    def zeroing(self, gradient: np.ndarray) -> np.ndarray:
        norms = np.sqrt(self._sums((gradient * self._inverses) ** 2))
        return np.where(self._inside, norms, super().zeroing(gradient))

    def gap(self, coef: np.ndarray, correlations: np.ndarray) -> tuple[float, float]:
        sizes, is_lean = self.zeroing(correlations), self._inside & (self.ridge == 0)
        scale = min(self._scale(correlations), 1 / sizes[is_lean].max(initial=1.0))
        u = scale * correlations
        held = np.where(
            is_lean, u, self._inside * u / np.maximum(np.where(self._inside, scale * sizes, 1), 1)
        )
        return scale, max(float((self._slopes(coef) + held) @ coef), 0.0) + self._gap(
            coef, u - held
        )

    def at_kinks(self, coef: np.ndarray) -> np.ndarray:
        return np.where(self._inside, self._norms(coef) == 0, super().at_kinks(coef))

    def stop_at_kinks(self, coef: np.ndarray, moved: np.ndarray) -> np.ndarray:
        turned = self._inside & (self._sums(self._weights**2 * coef * moved) < 0)
        return np.where(turned, 0, super().stop_at_kinks(coef, moved))

    def first_kink(self, coef: np.ndarray, step: np.ndarray) -> float:
        inward = -self._sums(self._weights**2 * coef * step)
        shares = (self._norms(coef) ** 2 / inward)[self._inside & (inward > 0)]
        return min(super().first_kink(coef, step * ~self._inside), shares.min(initial=1.0))

    def hessian(self, coef: np.ndarray) -> np.ndarray:
        slopes, norms = self._slopes(coef), self._norms(coef)
        inverses = np.where(norms > 0, 1 / norms, 0)
        matrix = np.outer(-slopes * inverses, slopes) * (self._groups == self._groups[:, None])
        matrix.ravel()[:: len(coef) + 1] += self._weights**2 * inverses
        return matrix
