"""Our ways to do a job, all through the public API. Each takes a backend, the job and X."""

from functools import partial
from typing import Any

import numpy as np

import wdbc_gd

from ..jobs import Answer, Fit, FitJob, Method
from ..problems import FitProblem


def estimator(problem: FitProblem, backend: str, tol: float = 0.0, **settings: Any) -> Any:
    kind = wdbc_gd.LinearClassifier if problem.classifies else wdbc_gd.LinearRegressor
    settings |= {"alpha": problem.alpha, "l1_ratio": problem.l1_ratio, "random_state": 0}
    settings |= {"tol": tol or problem.gap} if problem.gap else {}
    return kind(problem.loss, fit_intercept=problem.intercept, backend=backend, **settings)


def fits(backend: str, job: FitJob, X: Any, **settings: Any) -> Fit:
    y = job.y.clip(0) if job.problem.classifies and job.y.ndim > 1 else job.y

    def fit(tol: float) -> Answer:
        model = estimator(job.problem, backend, tol, **settings)
        if job.folds:
            search = wdbc_gd.LinearClassifierCV(alphas=job.alphas)
            shared = search.get_params().keys() & model.get_params().keys()
            search.set_params(**{name: getattr(model, name) for name in shared})
            search.set_params(cv=job.folds, scoring="neg_log_loss").fit(X, y)
            return Answer.of(search, -search.cv_scores_.mean(axis=1))
        if len(job.alphas) > 1:
            path = wdbc_gd.penalty_path(model, X, y, alphas=job.alphas)
            return Answer(path.coef, path.intercept)
        return Answer.of(model.fit(X, y))

    return fit


def closed_form(backend: str, job: FitJob, X: Any) -> Fit:
    solve = partial(wdbc_gd.least_squares, X, job.y, backend=backend)
    return lambda _: Answer(solve().coef[None], np.zeros(1))


def one_row(backend: str, job: FitJob, X: Any) -> Fit:
    return job.predictions(estimator(job.problem, backend), X)


def glm(backend: str, job: FitJob, X: Any) -> Fit:
    problem, frame = job.problem, job.table(X)
    settings: dict[str, Any] = {"cluster": problem.cluster, "backend": backend}

    def fit(_: float) -> Answer:
        table = wdbc_gd.glm(problem.formula, frame, problem.loss, **settings).table
        return Answer.of_terms(table.estimate, table.std_error)

    return fit


def way(set_up: Any = fits, form: str = "CSR", tol: float = 0.0, label: str = "") -> Method:
    """Still without a backend, which goes before its name and its arguments."""
    return Method(label, "wdbc_gd", form, set_up, tol, role="ours")
