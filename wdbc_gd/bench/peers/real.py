"""The specialists on real data, each with the settings that give it a job's objective."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np

from ..jobs import Answer, Fit, Method, RealJob

_ENDLESS = 100_000  # iterations: only the tolerance stops a peer
_LIBLINEAR_SOLVERS = {  # by loss and l1_ratio
    "primal": {("logistic", 0): 0, ("squared_hinge", 0): 2, ("logistic", 1): 6},
    "dual": {("logistic", 0): 7, ("squared_hinge", 0): 1, ("hinge", 0): 3},
}


def _estimator(
    name: str,
    path: str,
    form: str,
    tol: float | None,
    settings: Callable[[RealJob], dict[str, Any]],
    tol_name: str = "tol",
) -> Method:
    """A class in the style of scikit-learn. Along a path, each fit starts from the last."""
    module, _, class_name = path.rpartition(".")
    package = path.partition(".")[0]

    def set_up(job: RealJob, X: Any) -> Fit:
        kind = getattr(import_module(module), class_name)
        chosen = {"fit_intercept": job.problem.intercept, **settings(job)}
        y = (job.y + 1) / 2 if chosen.get("family") == "binomial" else job.y
        if package == "sklearnex":  # threadpoolctl does not reach oneDAL's threads
            chosen["n_jobs"] = job.threads

        def fit(tolerance: float) -> Answer:
            model = kind(**chosen, **({tol_name: tolerance} if tol else {}))
            if len(job.alphas) == 1:
                return Answer.of(model.fit(X, y))
            steps = (model.set_params(alpha=alpha, warm_start=True) for alpha in job.alphas)
            return Answer.joined([Answer.of(step.fit(X, y)) for step in steps])

        return fit

    return Method(name, package, form, set_up, tol)


def _library(package: str) -> str:
    return {"sklearn": "scikit-learn", "sklearnex": "intelex"}.get(package, package)


def logistic(solver: str, form: str, tol: float, package: str = "sklearn") -> Method:
    def settings(job: RealJob) -> dict[str, Any]:
        chosen = {"C": job.C, "solver": solver, "max_iter": _ENDLESS, "random_state": 0}
        if solver == "liblinear" and not job.problem.l1_ratio:
            return chosen | {"dual": True}
        if job.problem.l1_ratio:  # `penalty` gave way to `l1_ratio` in scikit-learn 1.8
            default = import_module("sklearn.linear_model").LogisticRegression().l1_ratio
            return chosen | ({"penalty": "l1"} if default is None else {"l1_ratio": 1})
        return chosen

    path = f"{package}.linear_model.LogisticRegression"
    return _estimator(f"{_library(package)} {solver}", path, form, tol, settings)


def linear_svc(tol: float) -> Method:
    """scikit-learn's copy of LIBLINEAR's dual solver, which has no limit of 300 epochs."""

    def settings(job: RealJob) -> dict[str, Any]:
        chosen = {"C": job.C, "loss": job.problem.loss, "dual": True}
        return chosen | {"max_iter": _ENDLESS, "random_state": 0}

    return _estimator("scikit-learn LinearSVC", "sklearn.svm.LinearSVC", "CSR", tol, settings)


def ridge(form: str, package: str = "sklearn") -> Method:
    def settings(job: RealJob) -> dict[str, Any]:
        return {"alpha": 1 / job.C}

    path = f"{package}.linear_model.Ridge"
    return _estimator(f"{_library(package)} Ridge", path, form, None, settings)


def poisson(solver: str, form: str, tol: float) -> Method:
    def settings(job: RealJob) -> dict[str, Any]:
        return {"alpha": job.problem.alpha, "solver": solver, "max_iter": _ENDLESS}

    path = "sklearn.linear_model.PoissonRegressor"
    return _estimator(f"scikit-learn {solver}", path, form, tol, settings)


def lasso(module: str, tol: float) -> Method:
    def settings(job: RealJob) -> dict[str, Any]:
        return {"alpha": job.problem.alpha, "max_iter": _ENDLESS if "sklearn" in module else 1000}

    name = f"{_library(module.partition('.')[0])} Lasso"
    return _estimator(name, f"{module}.Lasso", "F", tol, settings)


def glum(form: str, tol: float | None) -> Method:
    def settings(job: RealJob) -> dict[str, Any]:
        family = {"logistic": "binomial", "half_squared": "normal"}.get(job.problem.loss)
        penalty = {"alpha": job.problem.alpha, "l1_ratio": job.problem.l1_ratio}
        return penalty | {"family": family or job.problem.loss}

    path = "glum.GeneralizedLinearRegressor"
    return _estimator("glum", path, form, tol, settings, "gradient_tol")


def celer_logistic(tol: float) -> Method:
    return _estimator("celer", "celer.LogisticRegression", "CSC", tol, lambda job: {"C": job.C})


def skglm_logistic(tol: float) -> Method:
    def settings(job: RealJob) -> dict[str, Any]:
        return {"alpha": job.problem.alpha, "max_iter": 1000}

    return _estimator("skglm", "skglm.SparseLogisticRegression", "CSC", tol, settings)


def liblinear(side: str, tol: float) -> Method:
    """The authors' own package, with X already in its own structure."""

    def set_up(job: RealJob, X: Any) -> Fit:
        from liblinear.liblinearutil import problem, train

        rows, columns = problem(job.y, X), X.shape[1]
        solver = _LIBLINEAR_SOLVERS[side][job.problem.loss, int(job.problem.l1_ratio)]
        bias = "-B 1 -R" * job.problem.intercept  # -R leaves it unpenalised

        def fit(tolerance: float) -> Answer:
            model = train(rows, f"-q -s {solver} -c {job.C!r} -e {tolerance!r} {bias}")
            w = np.ctypeslib.as_array(model.w, (columns + bool(bias),)) * model.get_labels()[0]
            return Answer(w[None, :columns], w[columns:] if bias else np.zeros(1))

        return fit

    return Method(f"LIBLINEAR {side}", "liblinear", "CSR", set_up, tol)


def _lasso_path(
    name: str, package: str, tol: float | None, solve: Callable[..., np.ndarray]
) -> Method:
    """`solve(module, X, y, alphas, tol)` gives columns × alphas. It is spared the centring."""

    def set_up(job: RealJob, X: np.ndarray) -> Fit:
        module = import_module("sklearn.linear_model" if package == "sklearn" else package)
        x_mean, y_mean = X.mean(axis=0), job.y.mean()
        centred, y = np.asfortranarray(X - x_mean), job.y - y_mean

        def fit(tolerance: float) -> Answer:
            coef = solve(module, centred, y, job.alphas, tolerance).T
            return Answer(coef, y_mean - coef @ x_mean)

        return fit

    return Method(name, package, "F", set_up, tol)


def celer_path(tol: float) -> Method:
    def solve(celer: Any, X: Any, y: Any, alphas: Any, tol: float) -> np.ndarray:
        return celer.celer_path(X, y, "lasso", alphas=alphas, tol=tol, max_iter=1000, prune=True)[1]

    return _lasso_path("celer path", "celer", tol, solve)


def descent_path(tol: float) -> Method:
    def solve(models: Any, X: Any, y: Any, alphas: Any, tol: float) -> np.ndarray:
        return models.lasso_path(X, y, alphas=alphas, tol=tol, max_iter=_ENDLESS)[1]

    return _lasso_path("scikit-learn lasso_path", "sklearn", tol, solve)


def lars() -> Method:
    """The lasso's path is straight between its knots, so this is exact at every alpha."""

    def solve(models: Any, X: Any, y: Any, alphas: Any, _: float) -> np.ndarray:
        knots, _, path = models.lars_path(X, y, method="lasso", alpha_min=alphas[-1] * 0.999)
        coef = np.zeros((X.shape[1], len(alphas)))
        for column in np.flatnonzero(path.any(axis=1)):
            coef[column] = np.interp(-alphas, -knots, path[column])
        return coef

    return _lasso_path("scikit-learn LARS", "sklearn", None, solve)


def logistic_search(solver: str, tol: float) -> Method:
    """Its own refit would keep C, and so change alpha. This one starts where that one would."""

    def set_up(job: RealJob, X: np.ndarray) -> Fit:
        from sklearn.linear_model import LogisticRegression, LogisticRegressionCV

        Cs = 1 / (job.alphas * np.mean([len(training) for training, _ in job.folds]))

        def fit(tolerance: float) -> Answer:
            shared = {"solver": solver, "tol": tolerance, "max_iter": _ENDLESS}
            search = LogisticRegressionCV(
                Cs=Cs, cv=job.folds, scoring="neg_log_loss", refit=False, **shared
            ).fit(X, job.y)
            scores = search.scores_[1] if isinstance(search.scores_, dict) else search.scores_
            held_out = -scores.reshape(len(job.folds), -1).mean(axis=0)
            best = replace(job, problem=replace(job.problem, alpha=job.alphas[held_out.argmin()]))
            model = LogisticRegression(C=best.C, warm_start=True, **shared)
            model.coef_, model.intercept_ = search.coef_, search.intercept_
            return Answer.of(model.fit(X, job.y))._replace(held_out=held_out)

        return fit

    return Method(f"LogisticRegressionCV {solver}", "sklearn", "C", set_up, tol)
