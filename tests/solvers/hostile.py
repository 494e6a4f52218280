"""Problems with the awkward columns of real tables, and their optima by a conic solver.

`python -m tests.solvers.hostile 2000` fits that many, and counts the outcomes.
"""

import sys
import warnings
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

import cvxpy as cp
import numpy as np
from scipy import optimize, sparse

from tests import oracle
from wdbc_gd.bench.measure.effort import OutOfTime, timed_within

from .optima import MARGIN_LOSSES, estimator

LOSSES = ["logistic", "squared_hinge", "exponential", "hinge", "half_squared", "huber", "absolute"]
KINDS = ["offset", "scales", "fill", "agreeing", "levels", "target units", "target fill"]
TOL = 1e-8
MOST_SECONDS = 300


@dataclass
class Hostile:
    """The estimator gets `X`. The solver gets `tame`, whose coefficients a give `back @ a`."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    settings: dict
    kinds: list
    layout: str
    tame: np.ndarray
    back: sparse.sparray
    offsets: np.ndarray
    tame_y: np.ndarray
    filled: list = field(default_factory=list)

    def __str__(self):
        weighted = "" if self.weights is None else " weighted"
        return f"{self.X.shape} {self.layout}{weighted} {self.kinds} {self.settings}"


def _columns(rng, kinds):
    """A few numbers that matter, and then indicators or noise up to some width."""
    width = rng.choice(["narrow", "middle", "wide"], p=[0.6, 0.25, 0.15])
    rows, numbers = int(rng.integers(60, 400)), int(rng.integers(3, 12))
    levels = int(rng.integers(3, 30)) if "levels" in kinds else 0
    if width != "narrow" and rng.random() < 0.4:
        rows, numbers = int(rng.integers(30, 60)), 280 if width == "middle" else 4200
    elif width != "narrow":
        levels = int(rng.integers(260, 400) if width == "middle" else rng.choice([2100, 4500]))
    X = rng.standard_normal((rows, numbers))
    signal = X[:, :6] @ rng.standard_normal(min(numbers, 6))
    if levels:
        codes = rng.zipf(1.3, rows) % levels  # many are seen once
        signal += rng.standard_normal(levels)[codes]
        X = np.hstack([X, np.arange(levels) == codes[:, None]])
    return X, signal


def draw(seed):
    rng = np.random.default_rng(seed)
    loss = str(rng.choice(LOSSES))
    suitable = KINDS[: 5 if loss in MARGIN_LOSSES else 6 if loss == "half_squared" else 7]
    kinds = [str(kind) for kind in rng.choice(suitable, rng.integers(1, 4), replace=False)]
    X, signal = _columns(rng, kinds)
    (n, d), noise = X.shape, rng.logistic(size=len(X))
    y = np.where(signal + noise > 0, 1.0, -1.0) if loss in MARGIN_LOSSES else signal + noise
    y[:2] = (1, -1) if loss in MARGIN_LOSSES else y[:2]
    intercept, offsets, scales = bool(rng.random() < 0.85), np.zeros(d), np.ones(d)
    if "scales" in kinds:
        scales[:12] = 10 ** rng.uniform(-3, 6, d)[:12]
    if "offset" in kinds:
        offsets[2], scales[2] = [(20240300, 8), (1.7e9, 1e5), (1.7e12, 1e9), (1e6, 1)][seed % 4]
    if "agreeing" in kinds:
        apart, scales[1] = 10 ** rng.uniform(-9, -4), scales[0]
        X[:, 1] = X[:, 0] + apart * (noise + rng.standard_normal(n))
    X = X * scales + offsets
    offsets *= intercept
    tame, back = X - offsets, sparse.eye_array(d, format="lil")
    if "agreeing" in kinds:
        tame[:, 1], back[0, 1] = X[:, 1] - X[:, 0], -1
    sizes = np.where(tame.any(axis=0), abs(tame).max(axis=0), 1)
    filled = []
    if "fill" in kinds:
        filled = [int(rng.integers(2, n)), int(rng.choice([0, 2, min(d - 1, 15)]))]
        X[tuple(filled)] = rng.choice([9999999999, -9999999, 1e15, 1e20])
    if "target units" in kinds:
        y = y * rng.choice([1, 1e4, 1e6]) + intercept * rng.choice([0, 2e5, 1e9])
    tame_y = y.copy()
    if "target fill" in kinds:  # a robust loss sees only on which side of the scores it lies
        tame_y[3], y[3] = y.max() + 1e3 * y.std(), rng.choice([1e15, 1e20, 9.97e36])
    weights = rng.exponential(size=n) * (rng.random(n) < 0.9) if rng.random() < 0.3 else None
    if weights is not None:
        weights[:2] = 1
    alpha = float(rng.choice([0, 1e-6, 1e-4, 1e-2], p=[0.25, 0.1, 0.4, 0.25]))
    if "target fill" in kinds and d > 50:
        y[3] = tame_y[3]  # or a column of its own would let a model reach it
    l1_ratio = float(rng.choice([0, 0.5, 1], p=[0.5, 0.2, 0.3]))
    settings = {"loss": loss, "alpha": alpha, "l1_ratio": l1_ratio, "fit_intercept": intercept}
    layout, back = str(rng.choice(["C", "F", "csr"])), back.tocsr() / sizes
    return Hostile(
        X, y, weights, settings, kinds, layout, tame / sizes, back, offsets, tame_y, filled
    )


def objective(case, coef, intercept):
    """In extended precision, and with a target's fill value cut down to size."""
    coef, settings = coef.astype(np.longdouble), case.settings
    z = (case.X.astype(np.longdouble) - case.offsets) @ coef + (intercept + case.offsets @ coef)
    y = np.where(z < case.tame_y, case.tame_y, case.y)
    if settings["loss"] not in MARGIN_LOSSES:
        z, y = z - y, 0 * y
    with np.errstate(all="ignore"):
        values = oracle.TERMS[settings["loss"]](z.astype(float), y)[0]
    weights = np.ones(len(z)) if case.weights is None else case.weights
    mean = weights[weights > 0] @ values[weights > 0] / weights.sum()
    l1 = settings["l1_ratio"]
    return float(mean + settings["alpha"] * (l1 * abs(coef).sum() + (1 - l1) * (coef @ coef) / 2))


def _conic(case, rows, dropped=None):
    """Coefficients and an intercept that are optimal on these rows."""
    settings, used = case.settings, np.flatnonzero(case.tame.any(axis=0))
    loss, back, y = settings["loss"], case.back.tocsc()[:, used], case.tame_y[rows]
    level = 0 if loss in MARGIN_LOSSES or not settings["fit_intercept"] else np.median(y)
    unit = 1 if loss in MARGIN_LOSSES else np.median(abs(y - level))
    a, b = cp.Variable(len(used)), cp.Variable()
    z = sparse.csr_array(case.tame[rows][:, used]) @ a + b * settings["fit_intercept"]
    margin, residual = cp.multiply(y, z), z - (y - level) / unit
    values, size = {
        "logistic": lambda: (cp.logistic(-margin), 1),
        "squared_hinge": lambda: (cp.pos(1 - margin) ** 2, 1),
        "exponential": lambda: (cp.exp(-margin), 1),
        "hinge": lambda: (cp.pos(1 - margin), 1),
        "half_squared": lambda: (residual**2 / 2, unit**2),
        "huber": lambda: (cp.huber(residual, 1 / unit) * unit / 2, unit),
        "absolute": lambda: (cp.abs(residual), unit),
    }[loss]()
    weights = np.ones(len(case.y)) if case.weights is None else case.weights
    total, coef = weights[rows] @ values / weights.sum(), back[used] @ a * unit
    l1 = settings["alpha"] * settings["l1_ratio"]
    if l1:
        total += cp.norm1(coef) * l1 / size
    if l2 := settings["alpha"] - l1:
        total += cp.sum_squares(coef * np.sqrt(l2 / 2 / size))
    fixed = [] if dropped is None else [back[[dropped]] / abs(back[[dropped]]).sum() @ a == 0]
    tolerances = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-11)
    try:
        cp.Problem(cp.Minimize(total), fixed).solve("CLARABEL", **tolerances)
        coef = back @ a.value * unit
    except (cp.SolverError, TypeError, ValueError):
        return None
    intercept = (
        np.longdouble((b.value or 0) * unit) + level - case.offsets @ coef.astype(np.longdouble)
    )
    return coef, intercept * settings["fit_intercept"]


def best_known(case):
    """The least objective of the solver's models. With a fill value, it tries each way out."""
    rows = np.arange(len(case.y)) if case.weights is None else np.flatnonzero(case.weights)
    found = [_conic(case, rows[rows != case.filled[0]] if case.filled else rows)]
    if case.filled and case.tame[:, case.filled[1]].any():
        row, column = case.filled
        if pinned := _conic(case, rows[rows != row], dropped=column):
            coef, intercept = pinned  # with a coefficient just large enough to serve that one row
            coef[column] = 0
            wanted = 50 * case.y[row] if case.settings["loss"] in MARGIN_LOSSES else case.y[row]
            coef[column] = (wanted - case.X[row] @ coef - intercept) / case.X[row, column]
            found.append((coef, intercept))
    return min((objective(case, *each) for each in found if each), default=np.inf)


def is_separable(case):
    """Whether some direction helps a row and harms none, by a linear programme."""
    rows = np.ones(len(case.y), bool) if case.weights is None else case.weights > 0
    X = np.column_stack([case.tame, np.full(len(rows), 1.0 * case.settings["fit_intercept"])])
    if case.filled:  # the row is then all but that one entry
        row, column = case.filled
        entries = np.append(case.back[[column]].toarray(), 0)
        X[row] = np.sign(case.X[row, column]) * entries / abs(entries).max()
    margins = sparse.csr_array((case.y[:, None] * X)[rows])
    found = optimize.linprog(-margins.sum(axis=0), -margins, np.zeros(rows.sum()), bounds=(-1, 1))
    return -found.fun > 1e-6


def judge(seed):
    """The outcome of a fit at default settings: its stop, or what is wrong with it."""
    case = draw(seed)
    X = sparse.csr_array(case.X) if case.layout == "csr" else np.array(case.X, order=case.layout)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = estimator(**case.settings).fit(X, case.y, case.weights).solution_
        best = best_known(case)
    if found.stop == "separable":
        return "separable" if is_separable(case) else "FALSELY separable", found, case
    value = objective(case, found.coef, found.intercept)
    rows = np.arange(len(case.y)) != (case.filled or [-1])[0]
    blur = 2.0**-51 * np.mean(abs(case.X[rows]) @ abs(found.coef) + abs(found.intercept))
    rounding = blur * (blur + np.sqrt(2 * value) if "half" in case.settings["loss"] else 1)
    bound = found.gap if found.gap is not None else 100 * TOL if found.converged else np.inf
    proved = bound * abs(found.objective)
    if found.converged:  # a target's fill value is most of the objective, and excuses nothing
        proved = min(proved, 1e-5 * abs(value))
    if value - best > proved + 1e-11 * abs(value) + rounding:
        return f"FALSE bound: {value - best:.2e} of {value:.2e}", found, case
    return found.stop + ("" if np.isfinite(best) else ", no reference"), found, case


if __name__ == "__main__":
    first, stop = [0, *map(int, sys.argv[1:])][-2:]
    counts = Counter()
    for seed in range(first, stop):
        try:
            outcome, found, case = timed_within(partial(judge, seed), MOST_SECONDS)[0]
        except OutOfTime:
            counts["out of time"] += 1
            print(seed, "out of time", draw(seed), flush=True)
            continue
        counts[outcome.partition(":")[0]] += 1
        if outcome not in ("converged", "separable") or found.n_iter > 1000:
            print(seed, outcome, found.solver, found.n_iter, found.gap, case, flush=True)
    print(dict(counts))
