"""The suites `solve`, `fits` and `wdbc`: ours decides when to stop, and a peer is told."""

from dataclasses import replace
from functools import partial

from ..jobs import Method
from ..peers import fits as peers
from ..peers.fits import CUML, INTELEX, SKLEARN, estimator
from ..problems import LEAST_SQUARES, FitProblem
from . import datasets, ours
from .race import Race

_GD_STEPS = 100
_PROGRAMS = "highs-ds", "highs-ipm"
_PATIENCE_SECONDS_A_GB = 25.0


def _ours(problem: FitProblem) -> list[Method]:
    if problem.gap is None:
        return [ours.way(partial(ours.fits, solver="sgd", max_iter=1), label="sgd")]
    auto, direct = ours.way(label="auto"), ours.way(ours.closed_form, label="least_squares")
    gd = ours.way(partial(ours.fits, solver="gd", max_iter=_GD_STEPS), label="gd")
    return [direct, auto, gd] if problem == LEAST_SQUARES else [auto]


def _peers(problem: FitProblem) -> list[Method]:
    if problem.gap is None:
        return [estimator(SKLEARN + "SGDClassifier", max_iter=1, tol=None)]
    if problem.loss == "absolute":
        return [estimator(SKLEARN + "QuantileRegressor", solver=lp) for lp in _PROGRAMS]
    if problem.loss == "half_squared" and not problem.l1_ratio:
        kind = "Ridge" if problem.alpha else "LinearRegression"
        baselines = [peers.NORMAL_EQUATIONS, peers.LSTSQ] if problem == LEAST_SQUARES else []
        # Without a penalty too, Ridge is scikit-learn's fastest way to least squares.
        return [*baselines, estimator(CUML + kind), estimator(INTELEX + kind), peers.RIDGE]
    iterative = {
        "logistic": [
            *(estimator(CUML + "LogisticRegression"), peers.CHOLESKY, peers.glum()),
            *(peers.INTELEX_CG, estimator(INTELEX + "LogisticRegression"), peers.LBFGS),
        ],
        # The dual solver sets rows aside until it meets its tolerance, so it needs a real one.
        "hinge": [peers.svc(label=f"LinearSVC, tol {tol}", tol=tol) for tol in (0.1, 0.001)],
        "squared_hinge": [peers.svc(dual=False)],
        "half_squared": [
            estimator(CUML + "ElasticNet"),
            estimator(SKLEARN + "ElasticNet", label="with a Gram matrix", precompute=True),
            peers.glum(gradient_tol=1e-5),  # one iteration, whose inner descent runs to this
            estimator(SKLEARN + "ElasticNet"),
        ],
    }
    return [method._replace(effort="max_iter") for method in iterative[problem.loss]]


def fit_case(problem: FitProblem, shape: tuple[int, int] | None = None) -> Race:
    """On correlated columns of this shape, or on WDBC."""
    name = f"fit {problem.name} {'x'.join(map(str, shape)) if shape else 'WDBC'}"
    data, target = datasets.dense(shape), "labels" if problem.classifies else "targets"
    race = Race(replace(problem, name=name), data, target, _ours(problem), None, _peers(problem))
    return replace(race, patience=max(_PATIENCE_SECONDS_A_GB * data.x_bytes / 1e9, 1.0))
