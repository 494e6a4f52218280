"""One estimator at many strengths of its penalty."""

from copy import copy
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone

from ..solvers.settings import check_number
from ..solvers.solution import Solution
from .classifier import LinearClassifier
from .fitter import Fitter
from .inputs import naming_columns
from .levels import with_fitted_levels
from .penalties import coefficient_names
from .regressor import LinearRegressor


@dataclass(frozen=True, eq=False)
class PenaltyPath:
    """For each alpha, the estimator's `coef_`, `intercept_` and `solution_`."""

    alphas: np.ndarray
    coef: np.ndarray = field(repr=False)
    intercept: np.ndarray = field(repr=False)
    solutions: list[Solution | list[Solution]] = field(repr=False)
    _model: Any = field(repr=False, default=None)
    _names: list[Any] = field(repr=False, default_factory=list)

    def predict(self, X: Any, *, offset: Any = None) -> Any:
        """What the estimator predicts, in a row for each alpha."""
        models = [copy(self._model) for _ in self.alphas]
        for model, coef, intercept in zip(models, self.coef, self.intercept, strict=True):
            model._set_table(np.column_stack([np.atleast_2d(coef), np.atleast_1d(intercept)]))
        return np.stack([model.predict(X, offset=offset) for model in models])

    def coefficients(self) -> Any:
        """A DataFrame with a row for each alpha. With several scores, columns are (score, name)."""
        import pandas as pd

        table, names = self.coef.reshape(len(self.alphas), -1), self._names
        if (count := table.shape[1] // len(names)) > 1:
            scores = getattr(self._model, "classes_", range(count))
            names = pd.MultiIndex.from_product([scores, names])
        return pd.DataFrame(table, pd.Index(self.alphas, name="alpha"), names, copy=True)

    def plot(self, ax: Any = None) -> Any:
        """The coefficients against alpha, with the first to enter named. Returns the axes."""
        from .plots import alpha_axes, draw_coefficients

        table = self.coefficients()
        labels = [f"{x[1]} ({x[0]})" if isinstance(x, tuple) else x for x in table.columns]
        draw_coefficients(ax := alpha_axes(ax), self.alphas, table.to_numpy(), labels.__getitem__)
        return ax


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
    fitter = Fitter(model, source, X)
    with naming_columns(X, source.schema):
        targets = model._targets(source)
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
    model._record_columns(X, with_fitted_levels(source, []))
    model._has_offset = source.has_offsets
    return PenaltyPath(
        alphas, coef, np.array(intercepts), kept, model, coefficient_names(source, X)
    )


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
