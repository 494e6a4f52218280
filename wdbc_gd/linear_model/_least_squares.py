"""LinearRegression and Ridge, whose losses are sums where ours are means."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn import linear_model

from wdbc_kernels.residence import on_host

from ..estimators import prediction
from ..rows import open_source
from ..rows.arrays import is_sparse, require_finite
from ..solvers import closed_forms
from ..solvers.least_norm import least_norm_fits
from ..solvers.methods.closed_form import MOST_FACTOR_ENTRIES
from ..solvers.sharing import Shared
from ..solvers.solution import Solution
from ..solvers.spectrum import singular_values
from ._base import Translated, flattened, precision_of, with_backend

_MOST_MADE_DENSE = 1 << 20  # entries of a wide sparse X, for its closed form


def _solved(
    model: Translated, X: Any, y: np.ndarray, weights: Any, ridges: np.ndarray, shared: Shared
) -> list[Solution]:
    """With a ridge for each target. Without one, w is of least norm, as scikit-learn's is."""
    (rows, columns), intercept = X.shape, bool(model.fit_intercept)
    has_factor = min(rows, columns) * columns <= MOST_FACTOR_ENTRIES and not is_sparse(X)
    is_wide = rows < columns and rows * columns > _MOST_MADE_DENSE and not has_factor
    if not getattr(model, "positive", False):
        opened = partial(open_source, X, flattened(y), weights, model.backend, many=True)
        if has_factor and (np.ptp(ridges) or not ridges[0]):  # one Gram matrix serves them all
            return closed_forms(opened(), ridges, intercept, shared)
        if is_wide and not ridges.any():
            require_finite(X)
            return opened().map_rows(partial(least_norm_fits, len(ridges), intercept))[0]
    total, found = rows if weights is None else weights.sum(), dict[int, Solution]()
    for ridge in np.unique(ridges):
        own = np.flatnonzero(ridges == ridge)
        fitted = model._estimator(loss="half_squared", max_iter=None, alpha=ridge / (total or 1))
        fitted.fit(X, flattened(y if len(own) == len(ridges) else y[:, own]), weights)
        found.update(zip(own, np.ravel(fitted.solution_), strict=True))
    return [found[at] for at in range(len(ridges))]


def of_least_norm(model: Translated, solution: Solution, X: Any, weights: Any) -> Solution:
    """Without a penalty, dependent columns leave many optima: the shortest with the same scores."""
    coef, intercept = np.atleast_2d(solution.coef), np.atleast_1d(solution.intercept)
    scores = on_host(prediction.scores(coef, intercept, {}, X))
    found = _solved(model, X, scores, weights, np.zeros(len(coef)), Shared())
    if found[0].rank == X.shape[1] or not all(each.converged for each in found):
        return solution
    coef = np.reshape([each.coef for each in found], solution.coef.shape)
    intercept = np.reshape([each.intercept for each in found], np.shape(solution.intercept))
    return replace(solution, coef=coef, intercept=intercept[()])


@with_backend
class LinearRegression(Translated, linear_model.LinearRegression):
    """scikit-learn's `LinearRegression`, with `backend` and `solution_`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Minimises Σ weight · (x·w − y)². Of several such w, it finds that of least norm."""
        X, y, weights = self._checked(X, y, sample_weight, many=True)
        solutions = _solved(self, X, y, weights, np.zeros(y[0].size), shared := Shared())
        self._keep_targets(solutions, X, y)
        if y.ndim == 2:
            self.coef_ = np.atleast_2d(self.coef_)
        if shared.known:
            total = len(y) if weights is None else weights.sum()
            values = singular_values(shared, X.shape) * np.sqrt(total)
            self.rank_, self.singular_ = solutions[0].rank, values.astype(precision_of(X))
        return self


@with_backend
class Ridge(Translated, linear_model.Ridge):
    """scikit-learn's `Ridge`, with `backend` and `solution_`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Minimises Σ weight · (x·w − y)² + alpha · ‖w‖². Each target may have its own alpha."""
        X, y, weights = self._checked(X, y, sample_weight, many=True)
        ridges, count = np.ravel(on_host(self.alpha)).astype(np.float64), y[0].size
        if len(ridges) not in (1, count):
            raise ValueError(f"alpha has {len(ridges)} penalties, but y has {count} targets")
        if not (np.isfinite(ridges) & (ridges >= 0)).all():
            raise ValueError(f"alpha must be finite, and 0 or more, not {self.alpha!r}")
        solutions = _solved(self, X, y, weights, np.broadcast_to(ridges, count), Shared())
        self._keep_targets(solutions, X, y)
        self.solver_ = solutions[0].solver if self.solver == "auto" else self.solver
        counts = np.array([each.n_iter for each in solutions], np.int32)
        self.n_iter_ = counts if self.solver in ("lsqr", "sag", "saga") else None
        return self
