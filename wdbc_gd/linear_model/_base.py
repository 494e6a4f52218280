"""What the classes share: `backend`, scikit-learn's checks of the data, and arrays on a GPU."""

import warnings
from copy import deepcopy
from inspect import Parameter, signature
from typing import Any, ClassVar, TypeVar

import numpy as np
import sklearn
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from wdbc_kernels.residence import adopted, on_host
from wdbc_kernels.storage.gpu_arrays import is_gpu_array

from ..estimators import LinearClassifier, LinearRegressor
from ..estimators.inputs import _is_plain
from ..rows.arrays import is_sparse
from ..solvers.solution import Solution

VERSION = tuple(map(int, sklearn.__version__.split(".")[:2]))
GAP, _LEAST_GAP = 1e-8, 1e-14

_KNOWN = {
    # These are translated,
    *("C", "alpha", "alphas", "class_weight", "cv", "eps", "fit_intercept", "intercept_scaling"),
    *("l1_ratio", "link", "max_iter", "multi_class", "n_alphas", "penalty", "positive", "power"),
    *("quantile", "solver", "tol", "verbose", "warm_start"),
    # and these only steer scikit-learn's algorithms.
    *("copy_X", "dual", "n_jobs", "precompute", "random_state", "selection", "solver_options"),
}

Kind = TypeVar("Kind", bound=type["Translated"])


def with_backend(cls: Kind) -> Kind:
    """Give the class the parameters of its last base, which is scikit-learn's, and `backend`."""
    original: Any = cls.__bases__[-1]

    def __init__(self: Any, *args: Any, backend: str = "auto", **params: Any) -> None:
        original.__init__(self, *args, **params)
        self.backend = backend

    theirs = signature(original.__init__)
    backend = Parameter("backend", Parameter.KEYWORD_ONLY, default="auto")
    __init__.__signature__ = theirs.replace(parameters=[*theirs.parameters.values(), backend])  # type: ignore[attr-defined]
    cls.__init__ = __init__  # type: ignore[method-assign]
    cls._original = original
    cls._defaults = {name: each.default for name, each in signature(original).parameters.items()}
    cls._parameter_constraints = original._parameter_constraints | {"backend": [str]}
    return cls


class _Warns:
    """Of fits that stop short, in the name and the terms of the class that the user chose."""

    owner: str

    def _reported(self, solved: list[list[Solution]], *_: Any, **__: Any) -> list[list[Solution]]:
        for each in (solution for step in solved for solution in step):
            # A `tol` that asks for more than the usual proof is met as far as rounding allows.
            if not (each.converged or (each.gap is not None and each.gap <= GAP)):
                text = each.message
                if isinstance(self, LinearClassifier):
                    text = text.replace("alpha above 0", "a finite C")
                    text = text.replace("raise tol or alpha", "lower C")
                text = text.replace("raise tol or alpha", "raise alpha")
                warnings.warn(f"{self.owner}: {text}", ConvergenceWarning, stacklevel=2)
                break
        return solved


class _Classifier(_Warns, LinearClassifier):
    pass


class _Regressor(_Warns, LinearRegressor):
    pass


class Translated(BaseEstimator):
    """It goes before one of scikit-learn's classes, which predicts for data on the host."""

    _original: ClassVar[Any]
    _defaults: ClassVar[dict[str, Any]]
    _parameter_constraints: ClassVar[dict[str, Any]]
    backend: str
    coef_: Any
    intercept_: Any
    solution_: Any
    n_iter_: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.array_api_support = True, False
        return tags

    def predict(self, X: Any) -> Any:
        """As in scikit-learn. For X on a GPU, the result stays there."""
        return self._where_it_lives("predict", X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """As in scikit-learn."""
        return self._where_it_lives("score", X, y, sample_weight)

    def to_sklearn(self) -> Any:
        """The fitted model as scikit-learn's class of this name."""
        check_is_fitted(self)
        model = self._original()
        state = {name: v for name, v in vars(self).items() if name not in ("backend", "solution_")}
        vars(model).update(deepcopy(state))
        return model

    def _loss(self) -> Any:
        return "half_squared"

    def _where_it_lives(self, method: str, X: Any, *more: Any) -> Any:
        if not is_gpu_array(X):
            return getattr(super(), method)(X, *map(on_host, more))
        check_is_fitted(self)
        return getattr(self._with_coefficients(self._estimator()), method)(X, *more)

    def _checked(self, X: Any, y: Any, sample_weight: Any, many: bool = False) -> tuple[Any, ...]:
        """X where it is, and y and the weights on the host. `many` allows several targets."""
        self._validate_params()
        for name, default in self._defaults.items():
            if default == "deprecated" and getattr(self, name) != default:
                warn_of_removal(repr(name))
            if name not in _KNOWN and not np.array_equal(getattr(self, name), default):
                raise ValueError(f"{name} is new in scikit-learn: only its default is supported")
        X, y = adopted(X), on_host(y)
        checked = np.broadcast_to(0.0, X.shape) if is_gpu_array(X) else X
        if _are_plain(X, y) and not hasattr(self, "feature_names_in_"):
            self.n_features_in_ = X.shape[1]
        else:
            checked, y = validate_data(
                self,
                checked,
                y,
                accept_sparse=["csr", "csc", "coo"],
                ensure_all_finite=False,  # the first pass finds a NaN at no cost
                multi_output=many,
                y_numeric=not is_classifier(self),
            )
        if sample_weight is not None:
            sample_weight = _check_sample_weight(on_host(sample_weight), checked, dtype=np.float64)
        return X if is_gpu_array(X) else checked, y.toarray() if is_sparse(y) else y, sample_weight

    def _estimator(self, **settings: Any) -> Any:
        """Ours, with the settings that all the classes translate alike."""
        tol, limit = getattr(self, "tol", 1.0), getattr(self, "max_iter", None)
        usual = {
            "loss": self._loss(),
            "fit_intercept": self.fit_intercept,
            "backend": self.backend,
            "verbose": bool(getattr(self, "verbose", False)),
            # Theirs bounds a gradient or a step, and the gap goes as the square of those.
            "tol": min(max(tol**2, _LEAST_GAP), GAP),
            # Their usual limit suits their iterations. Only a lower one asks for an early stop.
            "max_iter": limit if limit is not None and limit < self._usual_limit() else None,
        }
        if getattr(self, "positive", False):
            usual["lower"] = 0
        settings = usual | settings
        model = (_Classifier if settings["loss"] in ("logistic", "softmax") else _Regressor)(
            **settings
        )
        model.owner = type(self).__name__
        return model

    def _usual_limit(self) -> float:
        return self._defaults["max_iter"] or 0

    def _start(self, model: Any, scores: int = 1) -> None:
        """From the last fit's coefficients, if that is wanted and there are as many."""
        shape = np.shape(getattr(self, "coef_", ()))
        if self.warm_start and (1, *shape)[-2:] == (scores, self.n_features_in_):
            self._with_coefficients(model).warm_start = True

    def _with_coefficients(self, model: Any) -> Any:
        """As they now are: users set them by hand, and `sparsify` changes their type."""
        coef = np.atleast_2d(self.coef_.toarray() if is_sparse(self.coef_) else self.coef_)
        intercept = np.broadcast_to(self.intercept_, len(coef))
        model._set_table(np.column_stack([coef, intercept]).astype(np.float64))
        model.n_features_in_ = coef.shape[1]
        if is_classifier(self):
            model.classes_ = self.classes_
        return model

    def _keep(self, solutions: Any, X: Any) -> list[Solution]:
        """Of a regressor: one solution, or one for each target."""
        listed = solutions if isinstance(solutions, list) else [solutions]
        coef: np.ndarray = np.array([each.coef for each in listed], precision_of(X))
        intercept = np.array([each.intercept for each in listed], coef.dtype)
        kept = (coef, intercept, listed) if len(listed) > 1 else (coef[0], intercept[0], listed[0])
        self.coef_, self.intercept_, self.solution_ = kept
        if not self.fit_intercept:
            self.intercept_ = np.float64(0)
        return listed

    def _keep_targets(self, solutions: Any, X: Any, y: np.ndarray) -> list[Solution]:
        """A y of one column has an array of one intercept."""
        listed = self._keep(solutions, X)
        if y.ndim == 2 and self.fit_intercept:
            self.intercept_ = np.atleast_1d(self.intercept_)
        return listed


def _are_plain(X: Any, y: Any) -> bool:
    """Such arrays skip scikit-learn's checks, which take a third as long as a small fit."""
    is_plain = _is_plain(X) and type(y) is np.ndarray and y.shape == X.shape[:1]
    return is_plain and y.dtype.kind in "if" and bool(np.isfinite(y).all())


def warn_of_removal(what: str) -> None:
    """Our parameters are scikit-learn's, so they go when its do."""
    warnings.warn(
        f"{what} was deprecated in scikit-learn, and will go", FutureWarning, stacklevel=4
    )


def precision_of(X: Any) -> type:
    return np.float32 if X.dtype == np.float32 else np.float64


def flattened(y: np.ndarray) -> np.ndarray:
    return y[:, 0] if y.shape[1:] == (1,) else y
