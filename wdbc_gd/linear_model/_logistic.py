"""LogisticRegression: C becomes alpha, and each of scikit-learn's variants keeps its objective."""

import math
import warnings
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import linear_model
from sklearn.utils.class_weight import compute_class_weight

from wdbc_kernels.residence import beside, device_of
from wdbc_kernels.storage.gpu_arrays import is_gpu_array

from ..rows.arrays import is_sparse
from ..rows.targets import Targets, class_totals
from ._base import VERSION, Translated, precision_of, warn_of_removal, with_backend
from ._least_squares import of_least_norm

_RATIOS = {"l2": 0.0, "l1": 1.0, None: 0.0}
_TRACE = 1e-14  # of the total weight


@with_backend
class LogisticRegression(Translated, linear_model.LogisticRegression):
    """scikit-learn's `LogisticRegression`, with `backend` and `solution_`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Minimises C · Σ weight · loss + l1_ratio · ‖w‖₁ + ½ (1 − l1_ratio) · ‖w‖²."""
        X, y, weights = self._checked(X, y, sample_weight)
        strength, ratio = self._penalty()
        totals = class_totals(Targets(y, weights))
        self.classes_ = classes = np.sort(np.array(list(totals), y.dtype))
        self._require_supported(len(classes))
        weights = self._row_weights(y, weights, classes, totals)
        alpha = strength / (len(y) if weights is None else weights.sum() or 1)
        l1, l2, halves = alpha * ratio, alpha * (1 - ratio), self._has_halves(len(classes))
        l2 /= 1 + halves
        model = self._estimator(alpha=l1 + l2, l1_ratio=l1 / (l1 + l2) if alpha else 0.0)
        if (
            self.solver == "liblinear" and self.fit_intercept and alpha
        ):  # it penalises the intercept
            model.set_params(fit_intercept=False)
            model.fit(_with_constant(X, self.intercept_scaling), y, weights)
            coef, intercept = model.coef_[:, :-1], model.coef_[:, -1] * self.intercept_scaling
        else:
            self._start(model, 1 if len(classes) == 2 else len(classes))
            found = np.ravel(model.fit(X, y, weights).solution_)
            if not alpha:
                model._keep([of_least_norm(self, each, X, weights) for each in found])
            coef, intercept = model.coef_, model.intercept_
        if len(coef) > 1 and self._loss() == "softmax":  # only their differences are determined
            intercept = intercept - intercept.mean()
        dtype = np.float64 if self.solver == "liblinear" else precision_of(X)
        self.coef_, self.intercept_ = ((x / (1 + halves)).astype(dtype) for x in (coef, intercept))
        self.solution_ = model.solution_
        self.n_iter_ = np.array([each.n_iter for each in np.ravel(self.solution_)], np.int32)
        return self

    def decision_function(self, X: Any) -> Any:
        """As in scikit-learn. For X on a GPU, the result stays there."""
        return self._where_it_lives("decision_function", X)

    def predict_proba(self, X: Any) -> Any:
        """As in scikit-learn. For X on a GPU, the result stays there."""
        return self._where_it_lives("predict_proba", X)

    def predict_log_proba(self, X: Any) -> Any:
        """As in scikit-learn. For X on a GPU, the result stays there."""
        return self._where_it_lives("predict_log_proba", X)

    def _loss(self) -> str:
        is_one_against_rest = getattr(self, "multi_class", None) == "ovr"
        return "logistic" if is_one_against_rest or self.solver == "liblinear" else "softmax"

    def _has_halves(self, classes: int) -> bool:
        """Before 1.8, a softmax of two classes gives each half of the difference in score."""
        return classes == 2 and getattr(self, "multi_class", None) == "multinomial"

    def _with_coefficients(self, model: Any) -> Any:
        model = super()._with_coefficients(model)
        if self._has_halves(len(self.classes_)):
            model.coef_, model.intercept_ = 2 * model.coef_, 2 * model.intercept_
        return model

    def _penalty(self) -> tuple[float, float]:
        """Its strength, and its share of L1. Where `penalty` is given, it overrules `l1_ratio`."""
        penalty, ratio = getattr(self, "penalty", "deprecated"), self.l1_ratio
        if penalty == "deprecated":
            if ratio is None:
                warn_of_removal("'l1_ratio=None'")
            return 1 / self.C, ratio or 0.0
        if penalty == "elasticnet":
            if ratio is None:
                raise ValueError("l1_ratio must be specified with penalty='elasticnet'")
            return 1 / self.C, ratio
        if penalty and ratio not in (None, _RATIOS[penalty]):
            warnings.warn(f"l1_ratio={ratio} has no effect with {penalty=}", stacklevel=3)
        if penalty is None and self.C not in (1, math.inf):
            warnings.warn(f"C={self.C} has no effect with penalty=None", stacklevel=3)
        return 0.0 if penalty is None else 1 / self.C, _RATIOS[penalty]

    def _require_supported(self, classes: int) -> None:
        if self.n_jobs is not None and VERSION >= (1, 8):
            warn_of_removal("'n_jobs' has no effect. It")
        if getattr(self, "_skl_callbacks", None):
            warnings.warn("LogisticRegression does not call callbacks", stacklevel=3)
        if self.solver == "liblinear" and getattr(self, "multi_class", None) == "multinomial":
            raise ValueError("solver='liblinear' has no multi_class='multinomial'")
        if classes > 2 and self.solver == "liblinear" and VERSION >= (1, 8):
            raise ValueError(
                "the 'liblinear' solver does not support multiclass classification: leave solver "
                "out for a softmax, or wrap the model in OneVsRestClassifier"
            )
        # scikit-learn then weighs "the rest" as one class, or not at all.
        is_reweighed = self.solver == "liblinear" or self.class_weight == "balanced"
        if classes > 2 and self._loss() == "logistic" and self.class_weight and is_reweighed:
            raise ValueError(
                "this class_weight is not supported for each class against the rest: wrap the "
                "model in OneVsRestClassifier"
            )

    def _row_weights(
        self, y: np.ndarray, weights: Any, classes: np.ndarray, totals: dict[Any, float]
    ) -> np.ndarray | None:
        """With those of the classes."""
        sums = np.array([totals[label] for label in classes])
        if not self.class_weight and sums.all():
            return weights
        if self.class_weight == "balanced" and VERSION >= (1, 7):  # which counts the weights
            factors = sums.mean() / np.where(sums > 0, sums, np.inf)
        else:
            factors = compute_class_weight(self.class_weight, classes=classes, y=y)
        codes, sums = np.searchsorted(classes, y), sums * factors
        weights = factors[codes] * (1 if weights is None else weights)
        # Our estimators drop a class without weight, where this objective keeps its score.
        return np.where(sums[codes] == 0, _TRACE * sums.sum() / len(y), weights)


def _with_constant(X: Any, value: float) -> Any:
    column = np.full((X.shape[0], 1), value, precision_of(X))
    if not is_sparse(X):
        with device_of(X):
            return np.concatenate([X, beside(X, column)], axis=1)
    if is_gpu_array(X):
        raise ValueError(
            "solver='liblinear' penalises the intercept, which is not supported for a sparse "
            "matrix on a GPU: leave solver out, or set fit_intercept=False"
        )
    return sparse.hstack([X.tocsr(), sparse.csr_array(column)], format="csr")
