"""The estimators' objective on some rows, as solvers see it."""

import copy
import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wdbc_kernels.loss import Loss
from wdbc_kernels.losses import half_squared
from wdbc_kernels.reference import loss_terms

from ..rows import Rows
from .solution import Solution, Stop
from .trace import Trace

_GLIMPSE_ENTRIES = 1 << 15
_LEAST_GLIMPSE_ROWS = 32
_SEPARATED = 1e-10  # of the loss at 0; below it, each of 10¹⁰ rows is on its own side
_ROUNDING = 1e-14


class Point(NamedTuple):
    v: np.ndarray
    value: float
    gradient: np.ndarray  # of all but the L1 penalty


class Problem:
    """Weighted mean of the loss + l1 · ‖coef‖₁ + ½ l2 · ‖coef‖².

    Kernels take w, which is the coefficients and an intercept. Solvers move v: the coefficients
    and, if one is fitted, the intercept of the centred columns, which keeps offsets harmless.
    """

    def __init__(
        self, rows: Rows, loss: Loss, intercept: bool, l1: float, l2: float, trace: Trace
    ) -> None:
        if not rows.total_weight > 0:
            raise ValueError("every sample weight is zero, so there is nothing to fit")
        self.rows, self.loss, self.intercept, self.l1, self.l2 = rows, loss, intercept, l1, l2
        self.trace = trace
        self.columns = rows.shape[1]
        self.size = self.columns + intercept
        self._all_rows = self._drawn = rows
        self._grams: dict[int, np.ndarray] = {}  # by number of rows; shared with variants

    def variant(self, *, loss: Loss | None = None, rows: Rows | None = None) -> "Problem":
        """The same problem, in the same coordinates, with another loss or on a sample."""
        center, other = self.center, copy.copy(self)
        other.center, other.loss, other.rows = center, loss or self.loss, rows or self.rows
        vars(other).pop("value_at_zero", None)
        return other

    def sample(self, count: int) -> Rows:
        """Drawing from disk or from workers is slow, so later samples come from the first."""
        source = self._drawn if count <= self._drawn.shape[0] else self._all_rows
        self._drawn = source.sample(count)
        return self._drawn

    @cached_property
    def glimpse(self) -> tuple[np.ndarray, np.ndarray]:
        """A few dense rows on the host, and their weights, scaled to add up to 1."""
        count = max(_GLIMPSE_ENTRIES // self.columns, _LEAST_GLIMPSE_ROWS)
        X, _, weights = next(self.sample(count).blocks()).to_host()
        if weights is None or not weights.any():
            return X, np.full(len(X), 1 / len(X))
        return X[weights > 0], weights[weights > 0] / weights.sum(dtype=float)

    @cached_property
    def center(self) -> np.ndarray:
        """Near the columns' means, and exactly the value of a constant column."""
        if self.rows.sparse or not self.intercept:
            return np.zeros(self.columns)
        X, weights = self.glimpse
        first = X[0].astype(np.float64)
        return first + weights @ (X - first)

    def to_w(self, v: np.ndarray) -> np.ndarray:
        w = np.zeros(self.columns + 1)
        w[: self.size] = v
        if self.intercept:
            w[-1] -= self.center @ w[:-1]
        return w

    def to_v(self, w: np.ndarray) -> np.ndarray:
        v = w[: self.size].copy()
        if self.intercept:
            v[-1] += self.center @ w[:-1]
        return v

    def centred(self, gradient: np.ndarray) -> np.ndarray:
        """A gradient in w as one in v, in place."""
        if self.intercept:
            gradient[:-1] -= gradient[-1] * self.center
        return gradient[: self.size]

    def l1_penalty(self, v: np.ndarray) -> float:
        return self.l1 * float(np.abs(v[: self.columns]).sum()) if self.l1 else 0.0

    def penalty(self, v: np.ndarray) -> float:
        coef = v[: self.columns]
        return self.l1_penalty(v) + (0.5 * self.l2 * float(coef @ coef) if self.l2 else 0.0)

    def count_passes(self, passes: int = 1) -> None:
        self.trace.passes += passes * self.rows.shape[0] / self._all_rows.shape[0]

    def mean_loss(self, w: np.ndarray) -> tuple[float, np.ndarray]:
        """With its gradient in w."""
        self.count_passes()
        value, gradient = self.rows.loss_grad(self.loss, w, precise=True)
        return value / self.rows.total_weight, gradient / self.rows.total_weight

    def at(self, v: np.ndarray) -> Point:
        """The value is inf wherever anything overflows."""
        value, gradient = self.mean_loss(self.to_w(v))
        gradient = self.centred(gradient)
        if self.l2:
            gradient[: self.columns] += self.l2 * v[: self.columns]
        value += self.penalty(v)
        return Point(v, value if math.isfinite(value + gradient.sum()) else math.inf, gradient)

    def start_at(self, v: np.ndarray) -> Point:
        """`at`, or at zero if the loss overflows there."""
        point = self.at(v)
        if math.isinf(point.value) and v.any():
            point = self.at(np.zeros(self.size))
        self.require_finite(point.value)
        return point

    def require_finite(self, result: float | np.ndarray) -> None:
        if not np.isfinite(result).all():
            self._all_rows.require_finite()
            raise ValueError(
                f"loss {self.loss.name} is not finite on this data: X or y is too large for "
                "float64 (rescale it), or the loss is not defined at a score of 0"
            )

    def hessian(self, v: np.ndarray, penalised: bool = True) -> np.ndarray:
        self.count_passes()
        total = self.rows.hessian(self.loss, self.to_w(v), self.center)
        hessian = total[: self.size, : self.size] / self.rows.total_weight
        if self.l2 and penalised:
            hessian.flat[: self.columns * (self.size + 1) : self.size + 1] += self.l2
        return hessian

    def curvatures(self, v: np.ndarray) -> np.ndarray:
        """The Hessian's diagonal without the penalty, then the loss's mean curvature."""
        self.count_passes()
        total = self.rows.hessian_diagonal(self.loss, self.to_w(v), self.center)
        return total / self.rows.total_weight

    def gram(self) -> np.ndarray:
        """The mean products of the centred columns: the Hessian of a loss with curvature 1."""
        count = self.rows.shape[0]
        if count not in self._grams:
            squares = self.variant(loss=half_squared)
            self._grams[count] = squares.hessian(np.zeros(self.size), penalised=False)
        return self._grams[count]

    def mean_squares(self) -> np.ndarray:
        """Of the centred columns."""
        return self.variant(loss=half_squared).curvatures(np.zeros(self.size))[:-1]

    @cached_property
    def value_at_zero(self) -> float:
        return self.mean_loss(np.zeros(self.columns + 1))[0]

    def typical_curvature(self) -> float:
        """The loss's curvature at an undecided or a perfect score; the greatest, for most losses.

        A corner has none, so the size of a margin or of the targets stands in for it.
        """
        if self.loss.smooth:
            y = np.full(1, float(self.loss.margin))
            curvature = float(loss_terms(self.loss, np.zeros(1), y)[2][0])
            if 0 < curvature < math.inf:
                return curvature
        if self.loss.margin:
            return 1.0
        self.require_finite(self.value_at_zero)
        return 1 / (abs(self.value_at_zero) or 1.0)

    def is_rounding(self, amount: float) -> bool:
        """Whether so small a part of the objective is lost in its arithmetic."""
        return amount <= _ROUNDING * abs(self.value_at_zero)

    def has_no_optimum(self, value: float) -> bool:
        """Whether the value shows separated classes, under a loss that falls for ever."""
        if self.l1 or self.l2 or not self.loss.margin or value > _SEPARATED:
            return False
        undecided, far = loss_terms(self.loss, np.array([0.0, 50.0]), np.ones(2))[0]
        return bool(far > 0 and 0 <= value <= _SEPARATED * undecided)

    def solution(self, w: np.ndarray, solver: str, stop: Stop, rank: int | None = None) -> Solution:
        trace = self.trace
        return Solution(
            coef=w[:-1] + 0.0,  # which turns -0.0 into 0.0
            intercept=float(w[-1]),
            solver=solver,
            backend=self.rows.backend,
            stop=stop,
            n_iter=len(trace.history),
            passes=trace.passes,
            history=np.array(trace.history),
            seconds=np.array(trace.seconds),
            rank=rank,
        )
