"""Other ways to solve each problem, the likeliest to win first."""

from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from ..measure.contest import Field
from ..problems import LEAST_SQUARES, FitProblem
from ..results import Device, Role

Model = tuple[np.ndarray, float]  # coefficients and intercept

_NO_TOLERANCE = 1e-16  # iterative peers are stopped by their count of iterations instead


class Rival(NamedTuple):
    name: str
    fit: Callable[..., Model]  # takes X and y, and `max_iter` if it is iterative
    iterative: bool = False
    role: Role = "peer"
    device: Device = "cpu"


def fitted(estimator: Any, X: np.ndarray, y: np.ndarray) -> Model:
    estimator.fit(X, y)
    return np.ravel(estimator.coef_), float(np.ravel(estimator.intercept_)[0])


def rivals(problem: FitProblem, rows: int, field: Field) -> Iterator[Rival]:
    if problem == LEAST_SQUARES:
        yield Rival("normal equations", _normal_equations, role="baseline")
        yield Rival("numpy.linalg.lstsq", _lstsq, role="baseline")
    for name, path, settings in _peers(problem, rows):
        package = path.partition(".")[0]
        device: Device = "gpu" if package == "cuml" else "cpu"
        if field.has_peer(package) and device in ("cpu", *field.devices):
            threads = field.threads if package == "sklearnex" else None
            fit = _fitter(path, {"fit_intercept": problem.intercept, **settings}, threads)
            iterative = bool(settings.get("tol") or settings.get("gradient_tol"))
            yield Rival(name, fit, iterative, device=device)


def _normal_equations(X: np.ndarray, y: np.ndarray) -> Model:
    return np.linalg.solve(X.T @ X, X.T @ y), 0.0


def _lstsq(X: np.ndarray, y: np.ndarray) -> Model:
    return np.linalg.lstsq(X, y)[0], 0.0


def _fitter(path: str, settings: dict[str, Any], threads: int | None) -> Callable[..., Model]:
    module, _, class_name = path.rpartition(".")
    if threads:  # threadpoolctl does not reach oneDAL's threads
        settings = settings | {"n_jobs": threads}

    def fit(X: np.ndarray, y: np.ndarray, **effort: int) -> Model:
        estimator = getattr(import_module(module), class_name)(**settings, **effort)
        return fitted(estimator, X, (y + 1) / 2 if settings.get("family") == "binomial" else y)

    return fit


def _peers(problem: FitProblem, rows: int) -> list[tuple[str, str, dict[str, Any]]]:
    """Each peer's name, class, and the settings that give it the problem's objective."""
    sklearn, intel, cuml = (f"{name}.linear_model." for name in ("sklearn", "sklearnex", "cuml"))
    glum = "glum.GeneralizedLinearRegressor"
    penalty = {"alpha": problem.alpha, "l1_ratio": problem.l1_ratio}

    if problem.gap is None:
        loss = "log_loss" if problem.loss == "logistic" else problem.loss
        epoch = {"loss": loss, "alpha": problem.alpha, "max_iter": 1, "tol": None}
        return [("SGDClassifier", sklearn + "SGDClassifier", {**epoch, "random_state": 0})]

    if problem.classifies:
        with_c = {"C": 1 / (problem.alpha * rows), "tol": _NO_TOLERANCE}
        if problem.loss == "logistic":
            logit = "LogisticRegression"
            cholesky, cg = ({**with_c, "solver": f"newton-{kind}"} for kind in ("cholesky", "cg"))
            return [
                ("cuML", cuml + logit, with_c),
                ("scikit-learn newton-cholesky", sklearn + logit, cholesky),
                ("glum", glum, {**penalty, "family": "binomial", "gradient_tol": _NO_TOLERANCE}),
                ("scikit-learn-intelex newton-cg", intel + logit, cg),
                ("scikit-learn-intelex lbfgs", intel + logit, with_c),
                ("scikit-learn lbfgs", sklearn + logit, with_c),
            ]
        svm = {**with_c, "loss": problem.loss, "dual": problem.loss == "hinge", "random_state": 0}
        # The dual solver sets rows aside until it meets its tolerance, so it needs a real one.
        return [
            (f"LinearSVC, tol {tol:g}", "sklearn.svm.LinearSVC", {**svm, "tol": tol})
            for tol in ((0.1, 0.001) if svm["dual"] else [_NO_TOLERANCE])
        ]

    if problem.loss == "absolute":
        return [
            (f"QuantileRegressor {lp}", sklearn + "QuantileRegressor", {"alpha": 0, "solver": lp})
            for lp in ("highs-ds", "highs-ipm")
        ]

    if problem.l1_ratio:
        descent = {**penalty, "tol": _NO_TOLERANCE}
        return [
            ("cuML", cuml + "ElasticNet", descent),
            ("scikit-learn, Gram matrix", sklearn + "ElasticNet", {**descent, "precompute": True}),
            # glum needs one iteration, whose inner descent runs to this tolerance.
            ("glum", glum, {**penalty, "family": "normal", "gradient_tol": 1e-5}),
            ("scikit-learn", sklearn + "ElasticNet", descent),
        ]

    ridge = {"alpha": problem.alpha * rows}
    estimator, settings = ("Ridge", ridge) if problem.alpha else ("LinearRegression", {})
    return [
        ("cuML", cuml + estimator, settings),
        ("scikit-learn-intelex", intel + estimator, settings),
        # Without a penalty too, Ridge is scikit-learn's fastest way to least squares.
        ("scikit-learn Ridge", sklearn + "Ridge", {**ridge, "solver": "cholesky"}),
    ]
