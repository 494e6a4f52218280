"""The estimators' objective on some rows, as the methods see it."""

import math
from collections.abc import Sequence
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from wdbc_kernels.caching import cached_property
from wdbc_kernels.labels import label_totals
from wdbc_kernels.losses import half_squared
from wdbc_kernels.losses.loss import Loss
from wdbc_kernels.losses.terms import loss_terms

from ..rows import Rows
from .glimpse import Glimpse, typical
from .penalty import Penalty
from .requests import Fold, LossGrad, Task
from .trace import Trace

_GLIMPSE_ENTRIES = 1 << 15
_LEAST_GLIMPSE_ROWS = 32
_MOST_QUICK_OFFSET = 100  # of a column, in spreads; beyond it, float32 scores keep few digits
_BLURRED_CHANGE = 1e-5  # of the objective; float32 measures a smaller one badly
_SEPARATED = 1e-10  # of the loss at 0; below it, each of 10¹⁰ rows is on its own side


class Point(NamedTuple):
    v: np.ndarray
    value: float
    gradient: np.ndarray  # of all but the L1 penalty
    w: np.ndarray = np.empty(0)  # v as the kernels took it, if it came from a pass


class Problem:
    """The weighted mean of the loss, plus the penalty.

    Kernels take w, which is the coefficients and an intercept. Methods move v: the coefficients
    and, if one is fitted, the intercept of the centred columns, which keeps offsets harmless.
    """

    precise = True  # see `quickened`
    ahead: Sequence[Penalty] = ()  # on a path, those that are to be solved next
    _lowest: Point | None = None

    def __init__(
        self, rows: Rows, loss: Loss, intercept: bool, penalty: Penalty, trace: Trace
    ) -> None:
        if not rows.total_weight > 0:
            raise ValueError("every sample weight is zero, so there is nothing to fit")
        self.rows, self.loss, self.intercept, self.penalty = rows, loss, intercept, penalty
        self.trace = trace
        self.columns = rows.shape[1]
        self.size = self.columns + intercept
        self._all_rows = rows
        self._samples: dict[int, Rows] = {}  # by number of rows; shared with variants
        self._value_at_zero: float | None = None
        self.last_hessian: list[tuple[float, np.ndarray]] = []  # with its L2 penalty, for `again`
        self.last_set: list[Any] = []  # likewise, of a working set
        self.last_stretch: list[Any] = []  # and of a lasso's path
        self.shared: dict[str, Any] = {}  # with problems of the same X and weights; see `once`

    def again(self, loss: Loss, penalty: Penalty, trace: Trace) -> "Problem":
        """For the next solve on these rows, with all that is known of them."""
        other = self._copy()
        other.loss, other.penalty, other.trace, other._value_at_zero = loss, penalty, trace, None
        return other

    def variant(self, *, loss: Loss | None = None, rows: Rows | None = None) -> "Problem":
        """The same problem, in the same coordinates, with another loss or on a sample."""
        center, other = self.center, self._copy()
        other.center, other.loss, other.rows = center, loss or self.loss, rows or self.rows
        other._value_at_zero, other.last_hessian, other.last_set = None, [], []
        other.last_stretch, other.ahead = [], ()
        other.shared, other._lowest = {} if rows else self.shared, None
        return other

    @property
    def _block(self) -> Any:
        return getattr(self.rows, "block", None)

    @property
    def on_device(self) -> bool:
        return bool(self._block and self._block.backend.on_device)

    def quickened(self) -> "Problem":
        """The problem in float32 passes where those are faster, and otherwise itself.

        Its points serve to get near the optimum. None of them may be claimed.
        """
        if not (self.on_device and self.loss.smooth and self._block.capabilities.float32_passes):
            return self
        if (abs(self.glimpse.center) > _MOST_QUICK_OFFSET * self.glimpse.spreads).any():
            return self
        other = self.variant()
        other.precise = False
        return other

    def _copy(self) -> "Problem":
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def sample(self, count: int) -> Rows:
        """Drawing from disk or from workers is slow, so smaller samples come from larger ones."""
        if count not in self._samples:
            larger = [size for size in self._samples if size > count]
            source = self._samples[min(larger)] if larger else self._all_rows
            self.trace.passes += source.streamed
            self._samples[count] = source.sample(count)
        return self._samples[count]

    @cached_property
    def glimpse(self) -> Glimpse:
        count = max(_GLIMPSE_ENTRIES // self.columns, _LEAST_GLIMPSE_ROWS)
        rows = self.sample(count)
        # Few rows may have any weight, and those without say nothing of the columns.
        while not rows.total_weight and count < self._all_rows.shape[0]:
            rows = self.sample(count := 16 * count)
        return Glimpse(next(rows.blocks()))

    @cached_property
    def center(self) -> np.ndarray:
        return self.glimpse.center if self.intercept else np.zeros(self.columns)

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

    def penalty_at(self, v: np.ndarray) -> float:
        return self.penalty(v[: self.columns])

    def l1_rise(self, before: np.ndarray, after: np.ndarray) -> float:
        return self.penalty.l1_rise(before[: self.columns], after[: self.columns])

    def steepest(self, point: Point) -> np.ndarray:
        """The smallest subgradient."""
        if not self.penalty.l1:
            return point.gradient
        coefs = slice(self.columns)
        slopes = self.penalty.steepest(point.v[coefs], point.gradient[coefs])
        return np.append(slopes, point.gradient[self.columns :])

    def count_passes(self, passes: float, rows: Rows | None = None) -> None:
        self.trace.passes += passes * (rows or self.rows).shape[0] / self._all_rows.shape[0]

    def mean_loss(self, w: np.ndarray) -> Task[tuple[float, np.ndarray]]:
        """With its gradient in w."""
        value, gradient = yield LossGrad(self.rows, self.loss, w, self.precise)
        return value / self.rows.total_weight, gradient / self.rows.total_weight

    def mean(self, operation: str, *arguments: Any) -> Task[np.ndarray]:
        """The weighted mean of what this operation of a block sums."""
        total = yield Fold(self.rows, methodcaller(operation, *arguments))
        return total / self.rows.total_weight

    def at(self, v: np.ndarray) -> Task[Point]:
        """The value is inf wherever anything overflows."""
        value, gradient = yield from self.mean_loss(w := self.to_w(v))
        gradient = self.centred(gradient)
        if self.penalty.l2:
            gradient[: self.columns] += self.penalty.l2 * v[: self.columns]
        value += self.penalty_at(v)
        point = Point(v, value if math.isfinite(value + gradient.sum()) else math.inf, gradient, w)
        return point if self.precise else (yield from self._steadied(point))

    def _steadied(self, point: Point) -> Task[Point]:
        """Near the optimum, float32's rounding hides the fall of the values, but not the slopes."""
        if math.isinf(point.value):  # float32 overflows where float64 does not
            exact = self.variant()
            exact.precise = True
            return (yield from exact.at(point.v))
        if (low := self._lowest) is not None:
            rise = float((low.gradient + point.gradient) @ (point.v - low.v)) / 2
            rise += self.l1_rise(low.v, point.v)
            if max(abs(rise), abs(point.value - low.value)) <= _BLURRED_CHANGE * abs(low.value):
                point = point._replace(value=low.value + rise)
        if low is None or point.value < low.value:
            self._lowest = point
        return point

    def start_at(self, v: np.ndarray) -> Task[Point]:
        """`at`, or at zero if the loss overflows there."""
        point = yield from self.at(v)
        if math.isinf(point.value) and v.any():
            point = yield from self.at(np.zeros(self.size))
        self.require_finite(point.value)
        return point

    def gpu_targets(self, labels: bool) -> tuple[Any, Any] | None:
        """Targets and the weight of each, if the rows are on a GPU. Only labels leave it."""
        if not self.on_device:
            return None
        y, weights = self._block.local_targets()
        if labels:
            totals = label_totals(y, weights)
            return np.array(list(totals), np.float64), np.array(list(totals.values()))
        return y.astype(np.float64), np.ones_like(y) if weights is None else weights

    def require_finite(self, result: float | np.ndarray) -> None:
        if not np.isfinite(result).all():
            self._all_rows.require_finite()
            raise ValueError(
                f"loss {self.loss.name} is not finite on this data: X or y is too large for "
                "float64 (rescale it), or the loss is not defined at a score of 0"
            )

    def curvatures(self, v: np.ndarray) -> Task[np.ndarray]:
        """The Hessian's diagonal without the penalty, then the loss's mean curvature."""
        return self.mean("hessian_diagonal", self.loss, self.to_w(v), self.center)

    def mean_squares(self, center: np.ndarray) -> Task[np.ndarray]:
        """Of the columns, about a centre."""
        zero = np.zeros(self.columns + 1)
        squares = yield from self.mean("hessian_diagonal", half_squared, zero, center)
        self.require_finite(squares)
        return squares[:-1]

    def value_at_zero(self) -> Task[float]:
        if self._value_at_zero is None:
            self._value_at_zero, _ = yield from self.mean_loss(np.zeros(self.columns + 1))
        return self._value_at_zero

    @cached_property
    def score_unit(self) -> float:
        """A change of the scores that matters: a margin, a factor of e, or the targets' spread."""
        return 1.0 if self.loss.margin or self.loss.link else self.glimpse.target_spread

    @cached_property
    def typical_loss(self) -> float:
        """At a score of 0, beside that of the middle target."""
        y = np.append(self.glimpse.y, self.glimpse.middle_target)
        values = loss_terms(self.loss, np.zeros(len(y)), y)[0]
        return typical(values[:-1] - values[-1])

    @property
    def middle_score(self) -> float:
        """The score that suits a typical target."""
        if self.loss.link:
            return math.log(typical(self.glimpse.y) or 1.0)
        return 0.0 if self.loss.margin else self.glimpse.middle_target

    def usual_curvature(self) -> float:
        """Of a typical row, roughly."""
        if not self.loss.link:
            return self.top_curvature() or 1 / self.score_unit
        z = np.full(1, self.middle_score)
        curvature = float(loss_terms(self.loss, z, np.exp(z))[2][0])
        return curvature if 0 < curvature < math.inf else 1.0

    def top_curvature(self) -> float | None:
        """The curvature at an undecided or a perfect score: the greatest, for most losses."""
        y = np.full(1, float(self.loss.margin))
        curvature = float(loss_terms(self.loss, np.zeros(1), y)[2][0])
        return curvature if self.loss.smooth and 0 < curvature < math.inf else None

    def falls_for_ever(self) -> bool:
        """Whether separated classes, or separated targets of 0, would leave no optimum."""
        if self.penalty or not (self.loss.margin or self.loss.link):
            return False
        if self.loss.margin:
            return bool(loss_terms(self.loss, np.full(1, 30.0), np.ones(1))[1][0] < 0)
        value, slope, _ = loss_terms(self.loss, np.full(1, -30.0), np.zeros(1))
        return bool(slope[0] > 0 and np.isfinite(value[0]))

    def has_no_optimum(self, value: float) -> bool:
        """Whether the value shows that all rows are separated."""
        if value > _SEPARATED or not (self.loss.margin and self.falls_for_ever()):
            return False
        return bool(0 <= value <= _SEPARATED * loss_terms(self.loss, np.zeros(1), np.ones(1))[0][0])
