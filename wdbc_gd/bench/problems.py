"""The objectives that fits race on, and their optima, found without the solvers under test."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, special

_NEWTON_STEPS = 200
_HINGE_SMOOTHINGS = 10.0 ** -np.arange(8)
_HINGE_PROGRESS = 1e-6  # each smoothing gains ten times as much as all later ones
_HESSIAN_ROWS = 1 << 14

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

    @property
    def classifies(self) -> bool:
        return self.loss in ("hinge", "squared_hinge", "logistic", "softmax")

    def objective(self, X: np.ndarray, y: np.ndarray, coef: np.ndarray, intercept: Any) -> float:
        penalty = self.l1_ratio * np.abs(coef).sum() + (1 - self.l1_ratio) * np.vdot(coef, coef) / 2
        return float(_VALUES[self.loss](X @ coef.T + intercept, y).mean() + self.alpha * penalty)

    def optimum(self, X: np.ndarray, y: np.ndarray) -> float:
        if self.loss == "absolute":
            return _least_deviations(X, y)
        solve = _newton if self.classifies else _penalised_squares
        return self.objective(X, y, *solve(self, X, y))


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


def _least_deviations(X: np.ndarray, y: np.ndarray) -> float:
    """The value of the dual linear program, with an intercept and no penalty."""
    columns = np.vstack([X.T, np.ones(len(y))])
    dual = optimize.linprog(-y, A_eq=columns, b_eq=np.zeros(len(columns)), bounds=(-1, 1))
    return -dual.fun / len(y)


def _penalised_squares(
    problem: FitProblem, X: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, float]:
    from sklearn.linear_model import lars_path_gram

    rows, columns = X.shape
    x_mean, y_mean = X.mean(axis=0) * problem.intercept, y.mean() * problem.intercept
    ridge = rows * problem.alpha * (1 - problem.l1_ratio) * np.eye(columns)
    # The objective's error is the square of the coefficients', so the Gram matrix is enough.
    gram = X.T @ X - rows * np.outer(x_mean, x_mean) + ridge
    moments = X.T @ (y - y_mean)
    if l1 := problem.alpha * problem.l1_ratio:
        # LARS finds which coefficients are 0, and the signs of the rest; those then solve exactly.
        path = lars_path_gram(moments, gram, n_samples=rows, alpha_min=l1, method="lasso")[2]
        signs = np.sign(path[:, -1])
        used, moments = signs != 0, moments - rows * l1 * signs
    else:
        used = np.ones(columns, dtype=bool)
    coef = np.zeros(columns)
    coef[used] = np.linalg.solve(gram[np.ix_(used, used)], moments[used])
    return coef, float(y_mean - x_mean @ coef)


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
