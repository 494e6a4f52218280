"""The regressors of generalised linear models and of quantiles, whose objectives are ours."""

from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.metrics import d2_tweedie_score

from wdbc_kernels.losses.families import quantile, tweedie
from wdbc_kernels.losses.powers import log_tweedie
from wdbc_kernels.residence import on_host
from wdbc_kernels.storage.gpu_arrays import is_gpu_array

from ._base import Translated, with_backend
from ._least_squares import of_least_norm


class _Family(Translated):
    power: float

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Minimises half the mean deviance + ½ alpha · ‖w‖²."""
        X, y, weights = self._checked(X, y, sample_weight)
        self._base_loss = self._get_loss()  # by which scikit-learn predicts and scores
        if not self._base_loss.in_y_true_range(y):
            least = "0 or more" if self._base_loss.in_y_true_range(np.zeros(1)) else "above 0"
            raise ValueError(f"y holds {y.min():g}, but under this loss it must be {least}")
        self._start(model := self._estimator(alpha=self.alpha))
        solution = model.fit(X, y, weights).solution_
        self._keep(solution if self.alpha else of_least_norm(self, solution, X, weights), X)
        self.n_iter_ = solution.n_iter
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """D², the share of the deviance that the predictions explain."""
        if not is_gpu_array(X):
            return super().score(X, y, sample_weight)
        y, means, weights = map(on_host, (y, self.predict(X), sample_weight))
        return d2_tweedie_score(y, means, sample_weight=weights, power=self.power)


@with_backend
class PoissonRegressor(_Family, linear_model.PoissonRegressor):
    """scikit-learn's `PoissonRegressor`, with `backend` and `solution_`."""

    power = 1

    def _loss(self) -> Any:
        return "poisson"


@with_backend
class GammaRegressor(_Family, linear_model.GammaRegressor):
    """scikit-learn's `GammaRegressor`, with `backend` and `solution_`."""

    power = 2

    def _loss(self) -> Any:
        return "gamma"


@with_backend
class TweedieRegressor(_Family, linear_model.TweedieRegressor):
    """scikit-learn's `TweedieRegressor`, with `backend` and `solution_`."""

    def _loss(self) -> Any:
        if self.link == "log" or (self.link == "auto" and self.power > 0):
            return (tweedie if 1 <= self.power <= 2 else log_tweedie)(power=self.power)
        if self.power:
            raise ValueError(
                f"link={self.link!r} with power={self.power} is not supported, as the identity "
                "link has a deviance only where every prediction is above 0: use link='log'"
            )
        return "half_squared"


@with_backend
class QuantileRegressor(Translated, linear_model.QuantileRegressor):
    """scikit-learn's `QuantileRegressor`, with `backend` and `solution_`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Minimises the mean pinball loss + alpha · ‖w‖₁."""
        X, y, weights = self._checked(X, y, sample_weight)
        model = self._estimator(alpha=self.alpha, l1_ratio=1.0).fit(X, y, weights)
        self.n_iter_ = self._keep(model.solution_, X)[0].n_iter
        return self

    def _loss(self) -> Any:
        return quantile(level=self.quantile)
