"""The softmax objective, flattened so that line searches and the driver see an ordinary problem."""

import numpy as np

from wdbc_kernels.caching import cached_property
from wdbc_kernels.losses import logistic

from ...rows import Rows
from ..penalty import Penalty
from ..problem import Problem
from ..requests import Task
from ..trace import Trace


class SoftmaxProblem(Problem):
    """The rows' targets are indices of classes, and w has a row for each class.

    v is every class's coefficients, then their intercepts; `columns` counts the former. What is
    asked of `loss`, such as whether it falls for ever, has the same answer as for two classes.
    """

    def __init__(
        self, rows: Rows, classes: int, intercept: bool, penalty: Penalty, trace: Trace
    ) -> None:
        super().__init__(rows, logistic, intercept, penalty, trace)
        self.classes, self.features = classes, rows.shape[1]
        self.columns = classes * self.features
        self.size = self.columns + classes * intercept

    @cached_property
    def center(self) -> np.ndarray:
        return self.glimpse.center if self.intercept else np.zeros(self.features)

    def table(self, v: np.ndarray) -> np.ndarray:
        """A copy with a row for each class, the intercept last."""
        table = np.zeros((self.classes, self.features + 1))
        table[:, :-1] = v[: self.columns].reshape(self.classes, -1)
        if self.intercept:
            table[:, -1] = v[self.columns :]
        return table

    def flat(self, table: np.ndarray) -> np.ndarray:
        return np.concatenate([table[:, :-1].ravel(), table[:, -1]])[: self.size]

    def to_w(self, v: np.ndarray) -> np.ndarray:
        w = self.table(v)
        w[:, -1] -= w[:, :-1] @ self.center
        return w

    def to_v(self, w: np.ndarray) -> np.ndarray:
        return self.flat(np.column_stack([w[:, :-1], w[:, -1] + w[:, :-1] @ self.center]))

    def centred(self, gradient: np.ndarray) -> np.ndarray:
        """The classes' slopes add up to 0, so what their sums leave is rounding, and goes."""
        gradient[:, :-1] -= gradient[:, -1:] * self.center
        sizes = abs(gradient)
        totals = sizes.sum(axis=0)
        gradient -= sizes * (gradient.sum(axis=0) / np.where(totals > 0, totals, 1))
        return self.flat(gradient)

    def balanced(self, v: np.ndarray) -> np.ndarray:
        """Without the shift common to all classes, which only an L1 penalty can have a use for."""
        table = self.table(v)
        shared = table[:, -1:] if self.penalty.l1 else table
        shared -= shared.sum(axis=0) / self.classes
        return self.flat(table)

    def mean_loss(self, w: np.ndarray) -> Task[tuple[float, np.ndarray]]:
        means = yield from self.mean("softmax_sums", w, *([] if self.precise else [False]))
        return float(means[:, -1].sum()), means[:, :-1]
