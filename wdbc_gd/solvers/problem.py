"""The objective on some rows, as the methods see it."""

import math
from functools import lru_cache
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from wdbc_kernels.caching import cached_property
from wdbc_kernels.losses import half_squared
from wdbc_kernels.losses.loss import Loss
from wdbc_kernels.losses.terms import loss_terms
from wdbc_kernels.residence import beside, floats
from wdbc_kernels.selector import array_module

from ..rows import Rows
from .costs import Dimensions
from .penalties import ElasticNet, Penalty
from .requests import LossGrad, Reduce, Task, Together
from .subsample import Samples, Subsample, typical
from .trace import Trace

NONE = np.empty(0, int)

_MOST_FLOAT32_OFFSET = 100  # of a column, in spreads; beyond it, float32 scores keep few digits
_TF32_FLOOR = 2.0**-24  # about the square of its rounding
_LEAST_ON_GPU = 1 << 14  # coefficients; the host updates fewer in the time of the launches
_SEPARATED = 1e-10  # of the loss at 0; below it, each of 10¹⁰ rows is on its own side


class Point(NamedTuple):
    v: np.ndarray
    value: float
    gradient: np.ndarray  # of the loss and the penalty's ridge
    w: np.ndarray  # v as the kernels take it
    slope: float = 0.0  # of the gradient along the step that led here, if it was given


class Problem:
    """The weighted mean of a loss of K scores a row, plus a penalty.

    Kernels take w: the coefficients and an intercept, in a row for each score if K is above 1.
    Methods move the vector v: all the coefficients and then, if they are fitted, the intercepts of
    the centred columns. Centring keeps a column that is far from 0 harmless.

    What is computed from a v or a w lives where that does: see `near_rows`.
    """

    precise = True  # see `in_float32`
    _value_at_zero: float | None = None

    def __init__(
        self, rows: Rows, loss: Loss, intercept: bool, penalty: Penalty, trace: Trace
    ) -> None:
        if not rows.total_weight > 0:
            raise ValueError("every sample weight is zero, so there is nothing to fit")
        self.rows, self.loss, self.intercept, self.penalty = rows, loss, intercept, penalty
        self.trace, self.samples = trace, Samples(rows)
        self.columns, self.outputs = rows.shape[1], loss.outputs
        self.whole = math.prod(rows.shape)  # the entries of a pass
        self.n_coef = self.outputs * self.columns
        self.size = self.n_coef + self.outputs * intercept

    def variant(self, **changes: Any) -> "Problem":
        """In the same coordinates, with another `loss`, `penalty` or `trace`, or on some `rows`."""
        other = object.__new__(Problem)
        vars(other).update(vars(self), _value_at_zero=None, **changes)
        if "penalty" in changes:
            vars(other).pop("ridge", None)
        return other

    def in_float32(self) -> "Problem":
        """In float32 passes if those are faster. They serve to get near, never for a claim."""
        can = self.block.capabilities if self.block and self.loss.smooth else None
        if can and self.outputs >= can.float32_classes:
            return self.variant(precise=False)
        if not (can and can.float32_passes):
            return self
        is_far = abs(self.subsample.center) > _MOST_FLOAT32_OFFSET * self.subsample.spreads
        return self if is_far.any() else self.variant(precise=False)

    @property
    def noise_floor(self) -> float:
        """The share of the objective below which these passes cannot find a decrease."""
        in_tf32 = not self.precise and self.outputs >= self.block.capabilities.tf32_classes
        return _TF32_FLOOR if in_tf32 else 0.0

    @property
    def block(self) -> Any:
        """The rows, if they are one block in memory."""
        return getattr(self.rows, "block", None)

    @property
    def shape(self) -> Dimensions:
        return Dimensions(*self.rows.shape, self.outputs, self.rows.sparse)

    def sample(self, count: int) -> Rows:
        return self.samples.of(count, self.trace)

    @cached_property
    def subsample(self) -> Subsample:
        return self.samples.subsample(self.trace)

    @cached_property
    def center(self) -> np.ndarray:
        return self.subsample.center if self.intercept else np.zeros(self.columns)

    @cached_property
    def _center_on_gpu(self) -> Any:
        return beside(self.block.X, self.center)

    def center_beside(self, v: np.ndarray) -> np.ndarray:
        return self.center if isinstance(v, np.ndarray) else self._center_on_gpu

    def near_rows(self, v: np.ndarray) -> np.ndarray:
        """v on the GPU that holds the rows, if L-BFGS and the proof can and should work there."""
        block, penalty = self.block, self.penalty
        if not (block and block.backend.on_device and not block.sparse and block.offset is None):
            return v
        is_ridge = isinstance(penalty, ElasticNet) and penalty.smooth and penalty.has_ridge
        if not is_ridge or self.outputs == 1 or self.n_coef < _LEAST_ON_GPU:
            return v
        return beside(block.X, v) if v.any() else block.backend.array_module.zeros(len(v))

    def table(self, v: np.ndarray) -> np.ndarray:
        """A copy in the shape of w."""
        if self.outputs == 1:
            (w := np.zeros(self.columns + 1))[: self.size] = v
            return w
        table = array_module(v).zeros((self.outputs, self.columns + 1))
        table[:, :-1] = v[: self.n_coef].reshape(self.outputs, -1)
        table[:, -1] = v[self.n_coef :] if self.intercept else 0
        return table

    def flat(self, table: np.ndarray) -> np.ndarray:
        if self.outputs > 1:
            table = np.concatenate([table[:, :-1].reshape(-1), table[:, -1]])
        return table[: self.size]

    def tiled(self, per_column: np.ndarray) -> np.ndarray:
        """In the shape of v, with 1 for the intercepts."""
        ones = array_module(per_column).ones(self.size - self.n_coef)
        return np.concatenate([np.tile(per_column, self.outputs), ones])

    def with_intercepts(self, coefs: np.ndarray) -> np.ndarray:
        return np.append(coefs, np.arange(self.n_coef, self.size))

    def to_w(self, v: np.ndarray) -> np.ndarray:
        w = self.table(v)
        if self.intercept:
            columns = w.T
            columns[-1] -= self.center_beside(v).dot(columns[:-1])
        return w

    def to_v(self, w: np.ndarray) -> np.ndarray:
        table = w.copy()
        table.T[-1] += self.center_beside(w) @ w.T[:-1]
        return self.flat(table)

    def centred(self, gradient: np.ndarray) -> np.ndarray:
        """A gradient in w as one in v, in place. With one output, each row may be one."""
        if self.outputs == 1:
            if self.intercept:
                last = gradient[-1] if gradient.ndim == 1 else gradient[:, -1:]
                gradient[..., :-1] -= last * self.center
            return gradient[..., : self.size]
        gradient[:, :-1] -= gradient[:, -1:] * self.center_beside(gradient)
        totals = (sizes := abs(gradient)).sum(axis=0)
        # A row's slopes add up to 0, so what their sums leave is rounding.
        gradient -= sizes * (gradient.sum(axis=0) / np.where(totals > 0, totals, 1))
        return self.flat(gradient)

    def balanced(self, step: np.ndarray) -> np.ndarray:
        """Without a shift of all K scores, which only a penalty with kinks can have a use for."""
        if self.outputs == 1:
            return step
        table = self.table(step)
        shared = table if self.penalty.smooth else table[:, -1:]
        shared -= shared.sum(axis=0) / self.outputs
        return self.flat(table)

    def penalty_at(self, v: np.ndarray) -> float:
        return float(self.penalty.value(v[: self.n_coef]))

    def kink_rise(self, v: np.ndarray, step: np.ndarray) -> float:
        """What a step adds to the part of the penalty that gradients leave out."""
        n = self.n_coef
        return 0.0 if self.penalty.smooth else self.penalty.rise(v[:n], step[:n])

    @cached_property
    def ridge(self) -> np.ndarray:
        """The penalty's curvature in each entry of v."""
        ridge = np.zeros(self.size)
        ridge[: self.n_coef] = self.penalty.ridge
        return ridge

    def ridge_beside(self, v: np.ndarray) -> np.ndarray:
        if (xp := array_module(v)) is np:
            return self.ridge
        return self.with_ridge(xp.zeros(self.size), xp.ones(self.size))

    def with_ridge(self, gradient: np.ndarray, v: np.ndarray) -> np.ndarray:
        """In place."""
        if self.penalty.has_ridge:
            gradient[: self.n_coef] += self.penalty.ridge * v[: self.n_coef]
        return gradient

    def steepest(self, point: Point) -> np.ndarray:
        """The shortest subgradient."""
        if self.penalty.smooth:
            return point.gradient
        slopes = self.penalty.min_subgradient(point.v[: self.n_coef], point.gradient[: self.n_coef])
        return np.concatenate([slopes, point.gradient[self.n_coef :]])

    def at_kinks(self, v: np.ndarray) -> np.ndarray:
        """For each coefficient."""
        coef = v[: self.n_coef]
        return np.zeros(len(coef), bool) if self.penalty.smooth else self.penalty.at_kinks(coef)

    def count_passes(self, passes: float, rows: Rows | None = None) -> None:
        count, columns = (rows or self.rows).shape
        self.trace.passes += passes * count * columns / self.whole

    def mean(self, operation: str, *arguments: Any) -> Task[np.ndarray]:
        """The weighted mean of what this operation of a block sums."""
        total = yield Reduce(self.rows, methodcaller(operation, *arguments))
        return total / self.rows.total_weight

    def product(self, operation: str, line: np.ndarray) -> Task[np.ndarray]:
        """`matmat` or `rmatmat` of the block with one line, in a read that other fits share."""
        self.count_passes(1)
        multiply = getattr(self.block, operation)
        key = 0, id(self.block.X), operation
        return (yield Together(key, lambda lines: multiply(np.array(lines)), line))

    def mean_loss(self, w: np.ndarray) -> Task[tuple[float, np.ndarray]]:
        """With its gradient in w."""
        if self.outputs > 1:
            means = yield from self.mean("softmax_sums", w, self.precise)
            return means[:, -1].sum(), means[:, :-1]
        value, gradient = yield LossGrad(self.rows, self.loss, w, self.precise)
        return value / self.rows.total_weight, gradient / self.rows.total_weight

    def at(self, v: np.ndarray, step: np.ndarray | None = None) -> Task[Point]:
        """Or at the nearest v within the bounds. The value is inf if anything overflows float64."""
        if self.penalty.bounded:
            v = np.concatenate([self.penalty.project(v[: self.n_coef]), v[self.n_coef :]])
        value, gradient = yield from self.mean_loss(w := self.to_w(v))
        gradient = self.with_ridge(self.centred(gradient), v)
        value += self.penalty.value(v[: self.n_coef])
        value, slope = floats(value, gradient.dot(v if step is None else step))
        if math.isfinite(value + slope):
            return Point(v, value, gradient, w, slope)
        if self.precise:
            return Point(v, math.inf, gradient, w, slope)
        return (yield from self.variant(precise=True).at(v, step))

    def start_at(self, v: np.ndarray) -> Task[Point]:
        """`at`, or at zero if the loss overflows there."""
        point = yield from self.at(v)
        if math.isinf(point.value) and v.any():
            point = yield from self.at(np.zeros(self.size))
        self.require_finite(point.value)
        return point

    def value_at_zero(self) -> Task[float]:
        if self._value_at_zero is None:
            self._value_at_zero, _ = yield from self.mean_loss(np.zeros(self.columns + 1))
        return self._value_at_zero

    def require_finite(self, result: float | np.ndarray) -> None:
        if not (math.isfinite(result) if isinstance(result, float) else np.isfinite(result).all()):
            self.samples.rows.require_finite()
            raise ValueError(
                f"loss {self.loss.name} is not finite on this data: X or y is too large for "
                "float64 (rescale it), or the loss is not defined at a score of 0"
            )

    def mean_squares(self, center: np.ndarray) -> Task[np.ndarray]:
        """Of the columns, about a centre."""
        zero = np.zeros(self.columns + 1)
        squares = yield from self.mean("hessian_diagonal", half_squared, zero, center)
        self.require_finite(squares)
        return squares[:-1]

    # What follows probes the loss. With many classes, it is as with two.

    def typical_slope(self, w: np.ndarray) -> Any:
        few = self.subsample
        slopes = loss_terms(self.loss, few.scores(w), beside(w, few.y))[1]
        return (abs(slopes) @ beside(w, few.weights)).sum()

    @property
    def score_unit(self) -> float:
        """A change of the scores that matters: a margin, a factor of e, or the targets' spread."""
        return 1.0 if self.loss.margin or self.loss.link else self.subsample.target_spread

    @cached_property
    def typical_loss(self) -> float:
        """At a score of 0, beside that of the middle target."""
        y = np.append(self.subsample.y, self.subsample.middle_target)
        values = loss_terms(self.loss, np.zeros(len(y)), y)[0]
        return typical(values[:-1] - values[-1])

    @property
    def middle_score(self) -> float:
        """The score that suits a typical target."""
        if self.loss.link:
            return math.log(typical(self.subsample.y) or 1.0)
        return 0.0 if self.loss.margin else self.subsample.middle_target

    def cold_start(self) -> np.ndarray:
        """Zero; but where scores are to match the targets, the intercept starts among those."""
        v = np.zeros(self.size)
        if self.intercept and not self.loss.margin:
            middle, y = self.middle_score, self.subsample.middle_target
            v[-1] = middle if _probe(self.loss, middle, y)[0] < _probe(self.loss, 0.0, y)[0] else 0
        return v

    def usual_curvature(self) -> float:
        """Of a typical row, roughly."""
        if not self.loss.link:
            return self.top_curvature() or 1 / self.score_unit
        curvature = _probe(self.loss, self.middle_score, math.exp(self.middle_score))[2]
        return curvature if 0 < curvature < math.inf else 1.0

    def top_curvature(self) -> float | None:
        """The curvature at an undecided or a perfect score: the greatest, for most losses."""
        curvature = _probe(self.loss, 0.0, float(self.loss.margin))[2]
        return curvature if self.loss.smooth and 0 < curvature < math.inf else None

    def may_separate(self) -> bool:
        """Whether separated classes, or separated targets of 0, would leave no optimum."""
        if (self.penalty and not len(self.penalty.free)) or not (
            self.loss.margin or self.loss.link
        ):
            return False
        if self.loss.margin:
            return _probe(self.loss, 30.0, 1.0)[1] < 0
        value, slope, _ = _probe(self.loss, -30.0, 0.0)
        return slope > 0 and math.isfinite(value)

    def is_separated(self, value: float) -> bool:
        """Whether the value shows that all rows are."""
        if value > _SEPARATED or not (self.loss.margin and self.may_separate()):
            return False
        return 0 <= value <= _SEPARATED * _probe(self.loss, 0.0, 1.0)[0]


@lru_cache(maxsize=256)
def _probe(loss: Loss, z: float, y: float) -> list[float]:
    return [float(term[0]) for term in loss_terms(loss, np.full(1, z), np.full(1, y))]
