"""The objectives that fits race on, and their optima, found without the solvers under test."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, special

_NEWTON_STEPS = 200
_HINGE_SMOOTHINGS = 10.0 ** -np.arange(8)
_HINGE_PROGRESS = 1e-6  # each smoothing gains ten times as much as all later ones
_HESSIAN_ROWS = 1 << 14
_SCALINGS = 50

_VALUES = {
    "half_squared": lambda z, y: (z - y) ** 2 / 2,
    "absolute": lambda z, y: np.abs(z - y),
    "poisson": lambda z, y: special.kl_div(y, np.exp(z)),
    "hinge": lambda z, y: np.maximum(0, 1 - y * z),
    "squared_hinge": lambda z, y: np.maximum(0, 1 - y * z) ** 2,
    "logistic": lambda z, y: np.logaddexp(0, -y * z),
    "softmax": lambda z, y: -special.log_softmax(z, axis=1)[np.arange(len(y)), y],
}


@dataclass(frozen=True)
class FitProblem:
    """The estimators' objective, and the relative gap to its optimum that counts as solved."""

    name: str
    loss: str
    gap: float | None  # None: one epoch of SGD, wherever it gets to
    alpha: float = 0.0
    l1_ratio: float = 0.0
    intercept: bool = True
    terms: tuple[str, ...] = ()  # of a formula, whose estimates and errors are then the answer
    absorbed: tuple[str, ...] = ()
    cluster: str = ""

    @property
    def formula(self) -> str:
        return "y ~ " + " | ".join(" + ".join(each) for each in (self.terms, self.absorbed) if each)

    @property
    def classifies(self) -> bool:
        return self.loss in ("hinge", "squared_hinge", "logistic", "softmax")

    def objective(self, X: np.ndarray, y: np.ndarray, coef: np.ndarray, intercept: Any) -> float:
        penalty = self.l1_ratio * np.abs(coef).sum() + (1 - self.l1_ratio) * np.vdot(coef, coef) / 2
        return float(_VALUES[self.loss](X @ coef.T + intercept, y).mean() + self.alpha * penalty)

    def optimum(self, X: np.ndarray, y: np.ndarray) -> float:
        solve = _newton if self.classifies else _regression
        return self.objective(X, y, *solve(self, X, y))

    def softmax_bound(self, X: Any, y: np.ndarray, coef: np.ndarray, intercept: Any) -> float:
        """The dual objective near a model's probabilities, which no model can fall below."""
        chances, counts = special.softmax(X @ coef.T + intercept, axis=1), np.bincount(y)
        # With an intercept, each class's probabilities must add up to its count. Sinkhorn's
        # scaling nearly gets there, and a share of the same row for all makes it exact.
        scale = np.ones(len(counts))
        for _ in range(_SCALINGS):
            scale = counts / ((1 / (chances @ scale)) @ chances)
        chances *= scale / (chances @ scale)[:, None]
        kept = min(counts / chances.sum(axis=0))
        chances = kept * chances + np.maximum(counts - kept * chances.sum(axis=0), 0) / len(y)
        labels = np.arange(len(y)), y
        chances[labels] -= 1
        gradient = np.abs(X.T @ chances) / len(y)
        l1, l2 = self.alpha * self.l1_ratio, self.alpha * (1 - self.l1_ratio)
        chances *= 1 if l2 else min(l1 / gradient.max(), 1)
        chances[labels] += 1
        conjugate = (np.maximum(gradient - l1, 0) ** 2).sum() / (2 * l2) if l2 else 0
        return float(special.entr(chances).sum() / len(y) - conjugate)


LEAST_SQUARES = FitProblem("least squares", "half_squared", 1e-8, intercept=False)
RIDGE = FitProblem("ridge", "half_squared", 1e-8, alpha=1e-2)
LASSO = FitProblem("lasso", "half_squared", 1e-8, alpha=1e-2, l1_ratio=1.0)
ELASTIC_NET = FitProblem("elastic net", "half_squared", 1e-8, alpha=1e-2, l1_ratio=0.5)
ABSOLUTE = FitProblem("absolute", "absolute", 1e-4)
LOGISTIC = FitProblem("logistic", "logistic", 1e-8, alpha=1e-4)
# LinearSVC penalises its intercept, so only without one is its objective the same.
HINGE = FitProblem("hinge", "hinge", 1e-4, alpha=1e-4, intercept=False)
SQUARED_HINGE = FitProblem("squared hinge", "squared_hinge", 1e-8, alpha=1e-4, intercept=False)
SGD_EPOCH = FitProblem("SGD epoch", "logistic", None, alpha=1e-4)
HINGE_SGD_EPOCH = FitProblem("hinge SGD epoch", "hinge", None, alpha=1e-4, intercept=False)
AT_SCALE = LOGISTIC, LEAST_SQUARES, SGD_EPOCH, HINGE_SGD_EPOCH, HINGE, LASSO
ON_WDBC = *AT_SCALE, SQUARED_HINGE, RIDGE, ELASTIC_NET, ABSOLUTE


def _regression(problem: FitProblem, X: Any, y: np.ndarray) -> tuple[np.ndarray, float]:
    """Absolute loss, which has no penalty here, is a linear program."""
    from sklearn.linear_model import ElasticNet, QuantileRegressor, Ridge

    tight = {"precompute": True, "tol": 1e-12, "max_iter": 10**7}
    descent = ElasticNet(problem.alpha, l1_ratio=problem.l1_ratio, **tight)
    model = descent if problem.l1_ratio else Ridge(len(y) * problem.alpha)
    model = QuantileRegressor(alpha=0) if problem.loss == "absolute" else model
    model.set_params(fit_intercept=problem.intercept).fit(X, y)
    return model.coef_, model.intercept_


def _derivatives(loss: str, margin: np.ndarray, smoothing: float) -> tuple[np.ndarray, np.ndarray]:
    """The first and second, in the margin. The hinge's corner is rounded over `smoothing`."""
    if loss == "logistic":
        wrong = special.expit(-margin)
        return -wrong, wrong * (1 - wrong)
    if loss == "squared_hinge":
        return -2 * np.maximum(0, 1 - margin), 2.0 * (margin < 1)
    depth = (1 - margin) / smoothing
    return -np.clip(depth, 0, 1), ((depth > 0) & (depth <= 1)) / smoothing


def _newton(problem: FitProblem, X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float]:
    """Newton's method with an exact line search, on a sequence of smoothings for the hinge."""
    rows, columns = X.shape
    ridge = np.append(np.full(columns, rows * problem.alpha), 0)
    free = slice(columns + problem.intercept)
    w, margin = np.zeros(columns + 1), np.zeros(rows)

    def slope_along(step: float, direction: Any, moves: Any, smoothing: float) -> float:
        first, _ = _derivatives(problem.loss, margin + step * moves, smoothing)
        return first @ moves + (ridge * (w + step * direction)) @ direction

    reached = np.inf
    for smoothing in _HINGE_SMOOTHINGS if problem.loss == "hinge" else [0.0]:
        for _ in range(_NEWTON_STEPS):
            first, second = _derivatives(problem.loss, margin, smoothing)
            gradient = np.append((y * first) @ X, y @ first) + ridge * w
            hessian, curved = np.diag(ridge), np.flatnonzero(second)
            for part in np.array_split(curved, len(curved) // _HESSIAN_ROWS + 1):
                scaled = np.column_stack([X[part], np.ones(len(part))])
                scaled *= np.sqrt(second[part, None])
                hessian += scaled.T @ scaled
            direction = np.zeros(columns + 1)
            direction[free] = -np.linalg.solve(hessian[free, free], gradient[free])
            if -(gradient @ direction) <= rows * (1e-11 if smoothing else 1e-14):
                break
            along = (direction, y * (X @ direction[:-1] + direction[-1]), smoothing)
            step = 1.0
            if slope_along(step, *along) > 0:
                step = optimize.brentq(slope_along, 0, 1, args=along, xtol=1e-14, rtol=1e-3)
            w += step * direction
            margin += step * along[1]
        before, reached = reached, problem.objective(X, y, w[:-1], w[-1])
        if abs(before - reached) < _HINGE_PROGRESS * reached:
            break
    return w[:-1], float(w[-1])
