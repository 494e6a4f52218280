"""LinearRegressor: one numeric target, or several."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.metaestimators import available_if

from wdbc_kernels.losses import get_loss
from wdbc_kernels.losses.loss import Loss
from wdbc_kernels.storage.gpu_arrays import is_gpu_array

from ..rows import Source
from ..rows.arrays import require_offsets_for, width_of
from ..rows.targets import numeric_targets
from . import measures, prediction
from .base import LinearModel, offers_partial_fit
from .fitter import Target, is_softmax


class Regressor(RegressorMixin, LinearModel):
    """What a fitted regressor does, however it chose its alpha."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _set_table(self, table: np.ndarray) -> None:
        super()._set_table(table)
        if len(table) == 1:
            self.coef_, self.intercept_ = self.coef_[0], float(self.intercept_[0])

    def _prepared(self, X: Any, offset: Any) -> Any:
        rows, schema, offset = super()._prepared(X, offset)
        require_offsets_for(width_of(offset), np.size(self.intercept_), "targets")
        return rows, schema, offset

    def predict(self, X: Any, *, offset: Any = None) -> Any:
        """Each row's score x·w + intercept + offset, or the mean that the link makes of it.

        Several targets get a column each.
        """
        return self._apply(partial(prediction.inverse_link, self._link), X, offset)

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, offset: Any = None
    ) -> float:
        """R², the share of the variance of y that the predictions explain."""
        means = partial(prediction.inverse_link, self._link)
        predicted, y, weights = self._paired(means, X, y, sample_weight, offset)
        if is_gpu_array(y):
            return measures.checked_score(measures.r2, y, predicted, weights)
        return r2_score(y, predicted, sample_weight=weights)


class LinearRegressor(Regressor):
    """Minimises mean loss + alpha · (l1_ratio · ‖w‖₁ + ½ (1 − l1_ratio) · ‖w‖²).

    The defaults are ordinary least squares. docs/fitting.md describes each parameter.
    """

    def __init__(
        self,
        loss: str | Loss = "half_squared",
        *,
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        standardize: bool = False,
        penalty_factor: Any = None,
        lower: Any = None,
        upper: Any = None,
        penalty_groups: Any = None,
        fit_intercept: bool = True,
        solver: str = "auto",
        backend: str = "auto",
        tol: float = 1e-8,
        max_iter: int | None = None,
        step: float | None = None,
        schedule: str | None = None,
        batch_size: int = 1,
        average: bool = False,
        shuffle: bool = True,
        warm_start: bool = False,
        random_state: Any = None,
        verbose: bool = False,
        missing: str | None = None,
    ) -> None:
        self.loss, self.alpha, self.l1_ratio = loss, alpha, l1_ratio
        self.standardize, self.lower, self.upper = standardize, lower, upper
        self.penalty_factor, self.penalty_groups = penalty_factor, penalty_groups
        self.fit_intercept, self.warm_start = fit_intercept, warm_start
        self.solver, self.backend, self.tol, self.max_iter = solver, backend, tol, max_iter
        self.step, self.schedule, self.batch_size = step, schedule, batch_size
        self.average, self.shuffle = average, shuffle
        self.random_state, self.verbose, self.missing = random_state, verbose, missing

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, offset: Any = None) -> Self:
        """A stream carries its own y. Several columns of y are each fitted as if alone."""
        return self._fit(X, y, sample_weight, offset, partly=False)

    @available_if(offers_partial_fit)
    def partial_fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, offset: Any = None
    ) -> Self:
        """One epoch of `sgd` over these rows."""
        return self._fit(X, y, sample_weight, offset, partly=True)

    def _fit(self, X: Any, y: Any, sample_weight: Any, offset: Any, partly: bool) -> Self:
        resume = self._resumes(partly)
        source = self._absorbing(self._open(X, y, sample_weight, offset, resume, partly), partly)
        resume = resume and self._has_known_columns(source)
        targets = self._targets(source)
        if resume and len(targets) != (before := np.size(self.intercept_)):
            raise ValueError(f"y has {len(targets)} targets, but had {before} before")
        self._solve(source, targets, resume, partly, X)
        return self

    def _targets(self, source: Source) -> list[Target]:
        if is_softmax(self.loss) or get_loss(self.loss).margin:
            name = getattr(self.loss, "name", self.loss)
            raise ValueError(f"loss {name} is for classes: use LinearClassifier")
        require_offsets_for(source.offsets, source.targets, "targets")
        return [*numeric_targets(source.targets)]
