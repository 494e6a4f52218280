"""Problems with the awkward columns of real tables, and their optima by a conic solver.

`python -m tests.solvers.hostile 2000` fits that many, and counts the outcomes. From the seed
1,000,000 on, they have factors, bounds, groups or standardised columns.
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
WITH_OPTIONS = 1_000_000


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
        settings = {name: "..." if np.ndim(x) else x for name, x in self.settings.items()}
        return f"{self.X.shape} {self.layout}{weighted} {self.kinds} {settings}"

    def setting(self, name, default):
        return np.broadcast_to(self.settings.get(name, default), self.X.shape[1])

    @property
    def bounds(self):
        return self.setting("lower", -np.inf), self.setting("upper", np.inf)

    @property
    def penalty(self):
        """Each column's strength, its scale, and the columns of each group."""
        scales, groups = (
            np.ones(self.X.shape[1]),
            self.setting("penalty_groups", range(self.X.shape[1])),
        )
        if self.settings.get("standardize"):
            X = self.X.astype(np.longdouble) - self.X[0]
            squares = (X - np.average(X, 0, self.weights)) ** 2
            scales = np.sqrt(np.average(squares, 0, self.weights)).astype(float)
        strengths = self.settings["alpha"] * self.setting("penalty_factor", 1.0)
        members = [np.flatnonzero(groups == each) for each in np.unique(groups)]
        return strengths, np.where(scales > 0, scales, 1), members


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


def _options(rng, sizes):
    """One or more of the settings for each column. `sizes` are those of the columns' entries."""
    d, options = len(sizes), {}
    chosen = rng.choice(["standardize", "factors", "bounds", "groups"], rng.integers(1, 4), False)
    groups = rng.integers(0, max(d // 3, 2), d) if "groups" in chosen else np.arange(d)
    if "groups" in chosen:
        options["penalty_groups"] = groups = np.where(rng.random(d) < 0.3, d + np.arange(d), groups)
    if "standardize" in chosen:
        options["standardize"] = True
    if "factors" in chosen:
        factors = 10 ** rng.uniform(-1, 1, 2 * d)
        factors[groups[rng.integers(0, min(d, 12), rng.integers(0, 3))]] = 0
        options["penalty_factor"] = factors[groups]
    if "bounds" in chosen:
        ends = [(-np.inf, np.inf), (0, np.inf), (-np.inf, 0), (-0.5, 0.3), (0.1, 2), (0, 0)]
        shares = [[0, 1, 0, 0, 0, 0], [0.5, 0.2, 0.1, 0.1, 0.05, 0.05]][rng.integers(2)]
        kinds = rng.choice(6, d, p=shares) * (np.bincount(groups)[groups] == 1)
        kinds[(kinds == 4) & ((np.arange(d) > 12) | (sizes > 1e4))] = 1
        options["lower"], options["upper"] = np.array(ends)[kinds].T / sizes
    return options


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
    if seed >= WITH_OPTIONS:
        settings |= _options(rng, np.where(X.any(axis=0), abs(X).max(axis=0), 1e5))
        if "penalty_groups" in settings:
            settings |= {"alpha": alpha or 1e-3, "l1_ratio": l1_ratio or 1.0}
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
    l1, (strengths, scales, groups) = settings["l1_ratio"], case.penalty
    squares = (scales * coef) ** 2
    norms = sum(strengths[g[0]] * np.sqrt(len(g) * squares[g].sum()) for g in groups)
    return float(mean + l1 * norms + (1 - l1) * (strengths @ squares) / 2)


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
    l1, (strengths, scales, groups) = settings["l1_ratio"], case.penalty
    if l1 and strengths.any():
        alone = np.isin(used, [each[0] for each in groups if len(each) == 1])
        total += cp.norm1(cp.multiply((strengths * scales)[used] * alone * l1 / size, coef))
        for each in (each for each in groups if len(each) > 1 and np.isin(each, used).any()):
            factors = scales * strengths * l1 * np.sqrt(len(each)) / size
            at = np.flatnonzero(np.isin(used, each))
            total += cp.norm2(cp.multiply(factors[used][at], coef[at]))
    if l1 < 1 and strengths.any():
        total += cp.sum_squares(
            cp.multiply((scales * np.sqrt(strengths * (1 - l1) / 2 / size))[used], coef)
        )
    fixed = [] if dropped is None else [back[[dropped]] / abs(back[[dropped]]).sum() @ a == 0]
    reach = abs(back[used]).sum(axis=1) * unit
    for sign, ends in zip((-1, 1), case.bounds, strict=True):
        if len(at := np.flatnonzero(np.isfinite(ends[used]))):
            fixed.append(cp.multiply(sign / reach[at], coef[at] - ends[used][at]) <= 0)
    tolerances = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-11)
    try:
        cp.Problem(cp.Minimize(total), fixed).solve("CLARABEL", **tolerances)
        coef = np.clip(back @ a.value * unit, *case.bounds)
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
            found.append((np.clip(coef, *case.bounds), intercept))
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
    moves = sparse.hstack(
        [case.back / abs(case.back).sum(axis=1)[:, None], np.zeros((len(X.T) - 1, 1))]
    ).tocsr()
    low, high = (np.isfinite(ends) | (case.penalty[0] > 0) for ends in case.bounds)
    limits = sparse.vstack([-margins, -moves[low], moves[high]])
    found = optimize.linprog(
        -margins.sum(axis=0), limits, np.zeros(limits.shape[0]), bounds=(-1, 1)
    )
    return -found.fun > 1e-6


def judge(seed):
    """The outcome of a fit at default settings: its stop, or what is wrong with it."""
    case = draw(seed)
    X = sparse.csr_array(case.X) if case.layout == "csr" else np.array(case.X, order=case.layout)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = estimator(**case.settings).fit(X, case.y, case.weights).solution_
        best = best_known(case)
    if not np.array_equal(found.coef, np.clip(found.coef, *case.bounds)):
        return "FALSE bounds", found, case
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
