"""One estimator at many strengths of its penalty."""

from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone

from ..rows import Source
from ..solvers.settings import check_number
from ..solvers.solution import Solution
from .classifier import LinearClassifier
from .fitter import Fitter, Target
from .inputs import naming_columns
from .regressor import LinearRegressor


@dataclass(frozen=True, eq=False)
class PenaltyPath:
    """For each alpha, the estimator's `coef_`, `intercept_` and `solution_`."""

    alphas: np.ndarray
    coef: np.ndarray = field(repr=False)
    intercept: np.ndarray = field(repr=False)
    solutions: list[Solution | list[Solution]] = field(repr=False)


def penalty_path(
    estimator: LinearClassifier | LinearRegressor,
    X: Any,
    y: Any = None,
    *,
    alphas: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
) -> PenaltyPath:
    """Fit the estimator at each alpha, in place of its own. The estimator is not changed.

    `alphas` is a sequence, or the length of a geometric grid; None leaves that open too.
    """
    if not isinstance(estimator, LinearClassifier | LinearRegressor):
        raise TypeError(f"expected a LinearClassifier or LinearRegressor, not {type(estimator)}")
    model, alphas = clone(estimator), checked_alphas(alphas)
    source = model._absorbing(model._open(X, y, sample_weight, offset))
    with naming_columns(X, source.schema):
        return path_on(model, source, model._targets(source), alphas, X)


def path_on(
    model: LinearClassifier | LinearRegressor,
    source: Source,
    targets: list[Target],
    alphas: np.ndarray | int | None,
    X: Any,
) -> PenaltyPath:
    """Leaves the model with the last alpha's coefficients."""
    fitter = Fitter(model)
    fitter.expect(source, len(targets), alphas)
    if not isinstance(alphas, np.ndarray):
        alphas = fitter.grid(source, targets, alphas)
    solved = fitter.along([(source, target) for target in targets], alphas.tolist())
    coef, intercepts, kept = np.empty(0), [], []
    for at, solutions in enumerate(model._reported(solved, X, source, alphas)):
        model._keep(solutions)
        coef = coef if at else np.empty((len(alphas), *model.coef_.shape))
        coef[at] = model.coef_
        intercepts.append(np.array(model.intercept_))
        kept.append(model.solution_)
    return PenaltyPath(alphas, coef, np.array(intercepts), kept)


def checked_alphas(alphas: Any) -> np.ndarray | int | None:
    """The values, or else how many there are to be."""
    if alphas is None:
        return None
    if isinstance(alphas, Integral) and not isinstance(alphas, bool) and int(alphas) > 0:
        return int(alphas)
    if np.ndim(alphas) != 1 or not len(alphas):
        raise ValueError(
            f"alphas must be a sequence of at least one alpha, a count or None, not {alphas!r}"
        )
    return np.array([check_number("each of alphas", alpha) for alpha in alphas])
