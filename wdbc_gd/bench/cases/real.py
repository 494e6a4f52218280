"""The suite `real`: each problem, our fit through the public estimators, and its peers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import wdbc_gd

from ..jobs import Answer, Method, RealJob
from ..peers import real as peers
from ..problems import FitProblem
from .real_data import FASHION, FLIGHTS, IMDB, NCI60, PLANES, SOME_FLIGHTS
from .real_race import GAP, RealCase

# Our ways to do a job. Each takes an estimator with the job's settings, the job, and X.
Way = Callable[[Any, RealJob, Any], Answer]


def _one_fit(model: Any, job: RealJob, X: Any) -> Answer:
    return Answer.of(model.fit(X, job.y))


def _path(model: Any, job: RealJob, X: Any) -> Answer:
    path = wdbc_gd.penalty_path(model, X, job.y, alphas=job.alphas)
    return Answer(path.coef, path.intercept)


def _search(model: Any, job: RealJob, X: Any) -> Answer:
    search = wdbc_gd.LinearClassifierCV(alphas=job.alphas, cv=job.folds, scoring="neg_log_loss")
    shared = search.get_params().keys() & model.get_params().keys()
    search.set_params(**{name: getattr(model, name) for name in shared}).fit(X, job.y)
    return Answer.of(search)._replace(held_out=-search.cv_scores_.mean(axis=1))


def _ours(*forms: str, way: Way = _one_fit, direct: bool = False) -> list[Callable[[str], Method]]:
    """An entry for each form of X. A direct fit has no tolerance to search for."""

    def method(form: str, backend: str) -> Method:
        def fit(job: RealJob, X: Any, tol: float) -> Answer:
            problem = job.problem
            kind = wdbc_gd.LinearClassifier if problem.classifies else wdbc_gd.LinearRegressor
            model = kind(
                problem.loss,
                alpha=problem.alpha,
                l1_ratio=problem.l1_ratio,
                fit_intercept=problem.intercept,
                backend=backend,
                tol=tol or GAP,
            )
            return way(model, job, X)

        name = backend if form == forms[0] else f"{backend} on {form}"
        return Method(name, "wdbc_gd", form, partial(partial, fit), None if direct else GAP)

    return [partial(method, form) for form in forms]


def _lasso_alphas(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """From the least that zeroes every coefficient, down to 1% of that."""
    return np.abs(X.T @ (y - y.mean())).max() / len(y) * np.geomspace(1, 0.01, 100)


def _text(name: str, loss: str, alpha: float, l1_ratio: float = 0.0) -> FitProblem:
    """LIBLINEAR's dual solvers penalise an intercept, so these have none."""
    return FitProblem(name, loss, GAP, alpha, l1_ratio, intercept=False)


CASES = (
    RealCase(
        FitProblem("nci60-lasso", "half_squared", GAP, alpha=0.01, l1_ratio=1.0),
        NCI60,
        "gene",
        ours=_ours("C"),
        reference=peers.lars(),
        peers=[
            *(peers.lasso("celer", 1e-4), peers.lasso("skglm", 1e-4), peers.lars()),
            peers.lasso("sklearn.linear_model", 1e-4),
        ],
    ),
    RealCase(
        FitProblem("nci60-path", "half_squared", GAP, l1_ratio=1.0),
        NCI60,
        "gene",
        alphas=_lasso_alphas,
        ours=_ours("C", way=_path),
        reference=peers.lars(),
        peers=[
            *(peers.celer_path(1e-6), peers.lasso("skglm", 1e-4)),
            *(peers.lars(), peers.descent_path(1e-6)),
        ],
    ),
    RealCase(
        _text("imdb-logistic", "logistic", 4e-6),
        IMDB,
        "praise",
        ours=_ours("CSR"),
        reference=peers.logistic("liblinear", "CSR", 1e-6),
        peers=[
            *(peers.liblinear("dual", 0.1), peers.liblinear("primal", 1e-3)),
            *(peers.logistic("newton-cg", "CSR", 1e-6), peers.logistic("lbfgs", "CSR", 1e-6)),
        ],
    ),
    RealCase(
        _text("imdb-squared-hinge", "squared_hinge", 4e-5),
        IMDB,
        "praise",
        ours=_ours("CSR"),
        reference=peers.linear_svc(1e-6),
        peers=[peers.liblinear("dual", 0.1), peers.liblinear("primal", 1e-3)],
    ),
    RealCase(
        _text("imdb-hinge", "hinge", 4e-5),
        IMDB,
        "praise",
        ours=_ours("CSR"),
        reference=peers.linear_svc(1e-6),
        peers=[peers.liblinear("dual", 1e-3), peers.linear_svc(3e-4)],
    ),
    RealCase(
        _text("imdb-l1", "logistic", 1e-5, l1_ratio=1.0),
        IMDB,
        "praise",
        ours=_ours("CSR"),
        reference=peers.logistic("liblinear", "CSR", 1e-7),
        peers=[
            *(peers.celer_logistic(1e-2), peers.skglm_logistic(3e-6)),
            peers.liblinear("primal", 1e-4),
        ],
    ),
    RealCase(
        FitProblem("fashion-ridge10", "half_squared", GAP, alpha=1e-4),
        FASHION,
        "indicators",
        ours=_ours("C", direct=True),
        reference=peers.ridge("C"),
        peers=[peers.ridge("C", "sklearnex"), peers.ridge("C")],
    ),
    RealCase(
        FitProblem("fashion-softmax", "softmax", GAP, alpha=1e-3),
        FASHION,
        "class",
        ours=_ours("C"),
        reference=peers.logistic("newton-cg", "C", 1e-7),
        peers=[
            peers.logistic("newton-cg", "C", 1e-4, "sklearnex"),
            *(peers.logistic("newton-cg", "C", 1e-4), peers.logistic("lbfgs", "C", 1e-5)),
        ],
    ),
    RealCase(
        FitProblem("fashion-logistic", "logistic", GAP, alpha=1e-4),
        FASHION,
        "shirt",
        ours=_ours("C"),
        reference=peers.logistic("newton-cholesky", "C", 1e-8),
        peers=[
            *(peers.logistic("newton-cholesky", "C", 1e-4), peers.glum("C", 1e-3)),
            peers.logistic("newton-cg", "C", 1e-5, "sklearnex"),
            peers.logistic("newton-cg", "C", 1e-5),
        ],
    ),
    RealCase(
        FitProblem("flights-logistic", "logistic", GAP, alpha=1e-4),
        FLIGHTS,
        "late",
        ours=_ours("frame", "CSR"),
        reference=peers.logistic("newton-cholesky", "CSR", 1e-9),
        peers=[
            *(peers.glum("frame", 3e-3), peers.logistic("newton-cholesky", "CSR", 1e-2)),
            peers.logistic("newton-cg", "C", 3e-4, "sklearnex"),
            peers.liblinear("primal", 1e-4),
        ],
    ),
    RealCase(
        FitProblem("flights-ridge", "half_squared", GAP, alpha=1e-4),
        FLIGHTS,
        "delay",
        ours=_ours("frame", "CSR", direct=True),
        reference=peers.ridge("C"),
        peers=[peers.glum("frame", None), peers.ridge("C", "sklearnex"), peers.ridge("C")],
    ),
    RealCase(
        FitProblem("flights-poisson", "poisson", GAP, alpha=1e-4),
        FLIGHTS,
        "air time",
        ours=_ours("frame"),
        reference=peers.poisson("newton-cholesky", "CSR", 1e-10),
        peers=[peers.glum("frame", 1e-2), peers.poisson("newton-cholesky", "CSR", 1e-2)],
    ),
    RealCase(
        FitProblem("planes-logistic", "logistic", GAP, alpha=1e-4),
        PLANES,
        "late",
        ours=_ours("frame", "CSR"),
        reference=peers.logistic("newton-cholesky", "CSR", 1e-9),
        peers=[
            *(peers.liblinear("primal", 1e-4), peers.logistic("newton-cg", "CSR", 3e-4)),
            *(peers.glum("frame", 3e-3), peers.logistic("newton-cholesky", "CSR", 1e-2)),
        ],
    ),
    RealCase(
        FitProblem("flights-cv", "logistic", GAP),
        SOME_FLIGHTS,
        "late",
        alphas=lambda X, y: np.geomspace(1e-1, 1e-6, 10),
        folds=5,
        ours=_ours("C", way=_search),
        reference=peers.logistic_search("newton-cholesky", 1e-9),
        peers=[peers.logistic_search("newton-cholesky", GAP)],
    ),
)
