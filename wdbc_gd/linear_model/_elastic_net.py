"""The lasso and the elastic net, whose objective is ours, and their cross-validation."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn import get_config, linear_model
from sklearn.model_selection import check_cv
from sklearn.utils import check_scalar
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.validation import column_or_1d

from wdbc_kernels.storage.gpu_arrays import is_gpu_array

from ..estimators.cross_validation import choose_alpha
from ..objective import Objective
from ..solvers.solution import Solution
from ._base import VERSION, Translated, flattened, with_backend


class _HasGap(Translated):
    dual_gap_: Any

    def _keep_gaps(self, solutions: list[Solution]) -> None:
        """`dual_gap_` is in the objective's units, where ours is a share of it."""
        shares = [np.nan if each.gap is None else each.gap for each in solutions]
        gaps = np.multiply(shares, [each.objective for each in solutions]).astype(self.coef_.dtype)
        counts = [each.n_iter for each in solutions]
        self.dual_gap_, self.n_iter_ = (gaps, counts) if len(gaps) > 1 else (gaps[0], counts[0])


@with_backend
class ElasticNet(_HasGap, linear_model.ElasticNet):
    """scikit-learn's `ElasticNet`, with `backend` and `solution_`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Minimises ½ mean (x·w − y)² + alpha · (l1_ratio · ‖w‖₁ + ½ (1 − l1_ratio) · ‖w‖²)."""
        X, y, weights = self._checked(X, y, sample_weight, many=True)
        model = self._estimator(alpha=self.alpha, l1_ratio=self.l1_ratio)
        self._start(model, y[0].size)
        self._keep_gaps(self._keep_targets(model.fit(X, flattened(y), weights).solution_, X, y))
        return self


@with_backend
class Lasso(ElasticNet, linear_model.Lasso):
    """scikit-learn's `Lasso`, with `backend` and `solution_`."""


class _Search(_HasGap):
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Chooses by held-out squared error, on scikit-learn's grid and its unshuffled folds."""
        X, y, weights = self._checked(X, y, sample_weight, many=True)
        if y[0].size > 1:
            raise ValueError(f"y has several targets: use MultiTask{self._original.__name__}")
        y = column_or_1d(y, warn=True)
        folds = self._folds(X, y, weights, params)
        ratios, wanted = np.atleast_1d(getattr(self, "l1_ratio", 1.0)), self._wanted()
        if isinstance(wanted, np.ndarray):
            grids = np.tile(wanted, (len(ratios), 1))
        else:
            grids = self._grids(X, y, weights, ratios, wanted)
        options = {"cv": folds, "scoring": "neg_mean_squared_error", "sample_weight": weights}
        options |= {"l1_ratios": ratios, "alphas": grids.shape[1], "grids": grids}
        choices = choose_alpha(best := self._estimator(), X, y, **options)
        self._keep_gaps(self._keep(best.solution_, X))
        self.alpha_ = np.float64(best.alpha)
        self.mse_path_ = -np.squeeze([each.scores for each in choices])
        self.alphas_ = grids if len(grids) > 1 and isinstance(wanted, Integral) else grids[0]
        if hasattr(self, "l1_ratio"):
            self.l1_ratio_ = best.l1_ratio
        return self

    def _folds(self, X: Any, y: np.ndarray, weights: Any, params: dict[str, Any]) -> list[Any]:
        if get_config()["enable_metadata_routing"]:
            params = process_routing(self, "fit", sample_weight=weights, **params).splitter.split
        elif params:
            raise ValueError(
                f"passing {', '.join(params)} to fit is only supported if "
                "enable_metadata_routing=True: see sklearn.set_config"
            )
        rows = np.empty((len(y), 0)) if is_gpu_array(X) else X
        return list(check_cv(self.cv).split(rows, y, **params))

    def _wanted(self) -> Any:
        """The falling alphas, or their number, which before 1.9 `n_alphas` may give."""
        if isinstance(self.alphas, Integral):
            return self.alphas
        if self.alphas is None or isinstance(self.alphas, str):
            return self.n_alphas if isinstance(self.n_alphas, Integral) else 100
        for at, alpha in enumerate(self.alphas):
            check_scalar(alpha, f"alphas[{at}]", Real, min_val=0.0)
        return np.sort(self.alphas)[::-1]

    def _grids(self, X: Any, y: Any, weights: Any, ratios: np.ndarray, count: int) -> np.ndarray:
        """For each ratio, from the least alpha that zeroes every coefficient to `eps` of that."""
        if not (ratios > 0).all():
            raise ValueError("no alpha zeroes the coefficients at l1_ratio=0: give alphas")
        left = y - np.average(y, weights=weights) * self.fit_intercept
        loss = Objective(X, left, loss="half_squared", sample_weight=weights, backend=self.backend)
        falls = -loss(np.zeros(X.shape[1]))[1] / (len(y) if weights is None else weights.sum())
        top = (falls if self.positive and VERSION >= (1, 9) else abs(falls)).max()
        least = np.finfo(float).resolution
        if top <= least:
            return np.full((len(ratios), count), least)
        return np.geomspace(top / ratios, top / ratios * self.eps, count, axis=1)


@with_backend
class ElasticNetCV(_Search, linear_model.ElasticNetCV):
    """scikit-learn's `ElasticNetCV`, with `backend` and `solution_`."""


@with_backend
class LassoCV(_Search, linear_model.LassoCV):
    """scikit-learn's `LassoCV`, with `backend` and `solution_`."""
