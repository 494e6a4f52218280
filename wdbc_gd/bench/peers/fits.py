"""Other libraries' fits, each with the settings that give it a job's objective."""

import inspect
import logging
import pkgutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from ..jobs import Answer, Fit, FitJob, Method

_ENDLESS = 100_000  # iterations: only the tolerance stops a peer
_NO_TOLERANCE = 1e-16  # for a peer that is stopped by its count of iterations instead
_FAMILIES = {"logistic": "binomial", "half_squared": "normal", "poisson": "poisson"}
_NAMES = {"sklearn": "scikit-learn", "sklearnex": "intelex", "cuml": "cuML"}
_LIBLINEAR_SOLVERS = {  # by loss and l1_ratio
    "primal": {("logistic", 0): 0, ("squared_hinge", 0): 2, ("logistic", 1): 6},
    "dual": {("logistic", 0): 7, ("squared_hinge", 0): 1, ("hinge", 0): 3},
}


def _settings(job: FitJob, path: str) -> dict[str, Any]:
    """The job in the words of scikit-learn and its kin, as far as this class takes them."""
    problem = job.problem
    offered = {
        "fit_intercept": problem.intercept,
        "alpha": 1 / job.C if path.endswith("Ridge") else problem.alpha,
        "C": job.C,
        "l1_ratio": problem.l1_ratio,
        "loss": "log_loss" if problem.loss == "logistic" else problem.loss,
        "family": _FAMILIES.get(problem.loss),
        "max_iter": _ENDLESS,
        "random_state": 0,
    }
    taken = inspect.signature(pkgutil.resolve_name(path)).parameters
    if problem.l1_ratio and "penalty" in taken and taken["penalty"].default == "l2":
        offered["penalty"] = "l1"  # it gave way to `l1_ratio` in scikit-learn 1.8
    if path.startswith("sklearnex"):  # threadpoolctl does not reach oneDAL's threads
        offered["n_jobs"] = job.threads
    return {name: offered[name] for name in (*taken, "n_jobs") if name in offered}


def estimator(path: str, form: str = "CSR", label: str = "", **fixed: Any) -> Method:
    """Along a path, each fit starts from the last. Labels are fitted side by side, on threads."""
    package = path.partition(".")[0]
    name = f"{_NAMES.get(package, package)} {label or fixed.get('solver', path.split('.')[-1])}"
    tol = "gradient_tol" if package == "glum" else "tol"

    def set_up(job: FitJob, X: Any) -> Fit:
        kind, chosen = pkgutil.resolve_name(path), _settings(job, path) | fixed
        y = job.y.clip(0) if chosen.get("family") == "binomial" else job.y

        def fit(effort: float) -> Answer:
            asked = {tol: effort} if effort else {}
            if isinstance(effort, int):  # of iterations
                asked = {tol: fixed.get(tol, _NO_TOLERANCE), "max_iter": effort}
            new = partial(kind, **chosen | asked)
            if len(job.alphas) > 1:
                model = new(warm_start=True)
                steps = (model.set_params(alpha=alpha).fit(X, y) for alpha in job.alphas)
                return Answer.joined([*map(Answer.of, steps)])
            if y.ndim > 1 and job.problem.classifies:
                with ThreadPoolExecutor(job.threads) as pool:
                    return Answer.joined([*pool.map(lambda y: Answer.of(new().fit(X, y)), y.T)])
            return Answer.of(new().fit(X, y))

        return fit

    return Method(name, package, form, set_up)


def _liblinear(side: str, job: FitJob, X: Any) -> Fit:
    """The authors' own package, with X already in its own structure."""
    from liblinear.liblinearutil import problem, train

    rows, columns = problem(job.y, X), X.shape[1]
    solver = _LIBLINEAR_SOLVERS[side][job.problem.loss, int(job.problem.l1_ratio)]
    bias = "-B 1 -R" * job.problem.intercept  # -R leaves it unpenalised

    def fit(tol: float) -> Answer:
        model = train(rows, f"-q -s {solver} -c {job.C!r} -e {tol!r} {bias}")
        w = np.ctypeslib.as_array(model.w, (columns + bool(bias),)) * model.get_labels()[0]
        return Answer(w[None, :columns], w[columns:] if bias else np.zeros(1))

    return fit


def _path(name: str, path: str, solve: Callable[..., np.ndarray]) -> Method:
    """`solve(function, X, y, alphas, tol)` gives columns × alphas. It is spared the centring."""

    def set_up(job: FitJob, X: np.ndarray) -> Fit:
        x_mean, y_mean = (each.mean(axis=0) * job.problem.intercept for each in (X, job.y))
        arguments = pkgutil.resolve_name(path), np.asfortranarray(X - x_mean), job.y - y_mean

        def fit(tol: float) -> Answer:
            coef = solve(*arguments, job.alphas, tol).T
            return Answer(coef, y_mean - coef @ x_mean)

        return fit

    return Method(name, path.partition(".")[0], "F", set_up)


def _celer_path(celer_path: Any, X: Any, y: Any, alphas: Any, tol: float) -> np.ndarray:
    return celer_path(X, y, "lasso", alphas=alphas, tol=tol, max_iter=1000, prune=True)[1]


def _descent_path(lasso_path: Any, X: Any, y: Any, alphas: Any, tol: float) -> np.ndarray:
    gram = {"precompute": X.T @ X, "Xy": X.T @ y, "check_input": False} if len(X) > len(X.T) else {}
    return lasso_path(X, y, alphas=alphas, tol=tol, max_iter=_ENDLESS, **gram)[1]


def _lars(lars_path: Any, X: Any, y: Any, alphas: Any, _: float) -> np.ndarray:
    """The lasso's path is straight between its knots, so this is exact at every alpha."""
    knots, _, path = lars_path(X, y, method="lasso", alpha_min=alphas[-1] * 0.999)
    coef = np.zeros((X.shape[1], len(alphas)))
    for column in np.flatnonzero(path.any(axis=1)):
        coef[column] = np.interp(-alphas, -knots, path[column])
    return coef


def _search(solver: str, job: FitJob, X: Any) -> Fit:
    """Its own refit would keep C, and so change alpha. This one starts where that one would."""
    from sklearn.linear_model import LogisticRegression, LogisticRegressionCV

    Cs = 1 / (job.alphas * np.mean([len(training) for training, _ in job.folds]))

    def fit(tol: float) -> Answer:
        shared = {"solver": solver, "tol": tol, "max_iter": _ENDLESS}
        search = LogisticRegressionCV(
            Cs=Cs, cv=job.folds, scoring="neg_log_loss", refit=False, **shared
        ).fit(X, job.y)
        scores = search.scores_[1] if isinstance(search.scores_, dict) else search.scores_
        held_out = -scores.reshape(len(job.folds), -1).mean(axis=0)
        best = replace(job, problem=replace(job.problem, alpha=job.alphas[held_out.argmin()]))
        model = LogisticRegression(C=best.C, warm_start=True, **shared)
        model.coef_, model.intercept_ = search.coef_, search.intercept_
        return Answer.of(model.fit(X, job.y), held_out)

    return fit


def _torch_softmax(job: FitJob, X: np.ndarray) -> Fit:
    import torch

    rows, labels = torch.from_numpy(X), torch.from_numpy(job.y)
    torch.optim.LBFGS([torch.zeros(1)])  # the first optimiser takes seconds to import more

    def fit(tol: float) -> Answer:
        shapes = (job.y.max() + 1, X.shape[1]), (job.y.max() + 1,)
        W, b = (torch.zeros(shape, dtype=rows.dtype, requires_grad=True) for shape in shapes)
        limits = {"max_iter": _ENDLESS, "tolerance_grad": tol, "tolerance_change": 0}
        optimiser = torch.optim.LBFGS([W, b], line_search_fn="strong_wolfe", **limits)

        def objective() -> Any:  # summed in float64, or the line search stalls short of the gap
            optimiser.zero_grad()
            scores = torch.addmm(b, rows, W.T)
            losses = torch.nn.functional.cross_entropy(scores, labels, reduction="none")
            value = losses.double().mean() + job.problem.alpha / 2 * W.double().square().sum()
            value.backward()
            return value

        optimiser.step(objective)
        return Answer(W.detach().double().numpy(), b.detach().double().numpy())

    return fit


def _pyfixest(job: FitJob, X: Any) -> Fit:
    """It is spared its copies of the data."""
    logging.basicConfig()  # or pyfixest does it, and turns on every library's progress
    import pyfixest

    estimate = pyfixest.fepois if job.problem.loss == "poisson" else pyfixest.feols
    arguments = job.problem.formula, job.table(X), {"CRV1": job.problem.cluster}

    def fit(tol: float) -> Answer:
        tight = {"iwls_tol": tol} if tol else {}
        found = estimate(*arguments, copy_data=False, store_data=False, lean=True, **tight)
        return Answer.of_terms(found.coef(), found.se())

    return fit


def _statsmodels(job: FitJob, X: Any) -> Fit:
    logit, frame = import_module("statsmodels.formula.api").logit, job.table(X)
    errors = {"cov_type": "cluster", "cov_kwds": {"groups": frame[job.problem.cluster].cat.codes}}

    def fit(_: float) -> Answer:
        found = logit(job.problem.formula, frame).fit(disp=False, **errors)
        return Answer.of_terms(found.params, found.bse)

    return fit


def _group_means(job: FitJob, X: Any) -> Fit:
    """Least squares beside one category, which is the last column."""

    def fit(_: float) -> Answer:
        table, level = X.iloc[:, :-1].assign(y=job.y), X.iloc[:, -1]
        means = table.groupby(level, observed=False).mean().fillna(0).to_numpy()
        within = table.to_numpy() - means[level.cat.codes]
        slopes = np.linalg.lstsq(within[:, :-1], within[:, -1])[0]
        return Answer(np.r_[slopes, means[:, -1] - means[:, :-1] @ slopes][None], np.zeros(1))

    return fit


def _numpy(solve: Callable[[Any, Any], np.ndarray], job: FitJob, X: np.ndarray) -> Fit:
    return lambda _: Answer(solve(X, job.y)[None], np.zeros(1))


def _one_row(job: FitJob, X: Any) -> Fit:
    return job.predictions(import_module("sklearn.linear_model").LinearRegression(), X)


SKLEARN, INTELEX, CUML = (f"{name}.linear_model." for name in _NAMES)
glum = partial(estimator, "glum.GeneralizedLinearRegressor", "frame", "IRLS")
svc = partial(estimator, "sklearn.svm.LinearSVC")
_logistic = partial(estimator, SKLEARN + "LogisticRegression")
_baseline = partial(Method, package="numpy", form="C", role="baseline")

_normal_equations = partial(_numpy, lambda X, y: np.linalg.solve(X.T @ X, X.T @ y))
NORMAL_EQUATIONS = _baseline("normal equations", set_up=_normal_equations)
LSTSQ = _baseline("numpy.linalg.lstsq", set_up=partial(_numpy, lambda *a: np.linalg.lstsq(*a)[0]))
GROUP_MEANS = Method("pandas group means", "pandas", "frame", _group_means)
RIDGE, INTELEX_RIDGE = (estimator(library + "Ridge", "C") for library in (SKLEARN, INTELEX))
LSQR = estimator(SKLEARN + "Ridge", solver="lsqr")
ONE_ROW = Method("scikit-learn predict", "sklearn", "frame", _one_row)
PYFIXEST = Method("pyfixest", "pyfixest", "frame", _pyfixest)
STATSMODELS = Method("statsmodels", "statsmodels", "frame", _statsmodels)

CHOLESKY, NEWTON_CG = _logistic(solver="newton-cholesky"), _logistic(solver="newton-cg")
LBFGS = _logistic(solver="lbfgs")
INTELEX_CG = estimator(INTELEX + "LogisticRegression", "C", solver="newton-cg")
TORCH = Method("PyTorch L-BFGS", "torch", "C", _torch_softmax)
POISSON = estimator(SKLEARN + "PoissonRegressor", solver="newton-cholesky")
CHOLESKY_CV = Method("LogisticRegressionCV", "sklearn", "CSR", partial(_search, "newton-cholesky"))
NEWTON_CG_CV = CHOLESKY_CV._replace(set_up=partial(_search, "newton-cg"))

PRIMAL = Method("LIBLINEAR primal", "liblinear", "CSR", partial(_liblinear, "primal"))
DUAL = Method("LIBLINEAR dual", "liblinear", "CSR", partial(_liblinear, "dual"))
# scikit-learn's copy of LIBLINEAR has no limit of 300 epochs, and runs on several threads at once.
SKLEARN_PRIMAL, SVC = _logistic(solver="liblinear"), svc(dual=True)
SKLEARN_DUAL = _logistic(label="liblinear dual", solver="liblinear", dual=True)
CELER_LOGISTIC = estimator("celer.LogisticRegression", "CSC")
SKGLM_LOGISTIC = estimator("skglm.SparseLogisticRegression", "CSC")

LASSO, SKGLM_LASSO = estimator(SKLEARN + "Lasso", "F"), estimator("skglm.Lasso", "F")
CELER_LASSO = estimator("celer.Lasso", "F", max_iter=1000)
CELER_PATH = _path("celer path", "celer.celer_path", _celer_path)
LASSO_PATH = _path("scikit-learn lasso_path", SKLEARN + "lasso_path", _descent_path)
LARS = _path("scikit-learn LARS", SKLEARN + "lars_path", _lars)
