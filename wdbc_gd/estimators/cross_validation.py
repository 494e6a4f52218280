"""Estimators that choose their own alpha."""

import warnings
from collections.abc import Mapping
from copy import copy
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np

from wdbc_kernels.losses.loss import Loss

from ..rows import column_names
from .base import LinearModel
from .classifier import Classifier, LinearClassifier
from .device_folds import make_folds
from .fitter import Fitter, table_of
from .inputs import naming_columns
from .path import checked_alphas
from .regressor import LinearRegressor, Regressor

_FITTED = ("coef_", "intercept_", "classes_", "solution_", "n_iter_", "_seen")


class Choice(NamedTuple):
    alphas: np.ndarray
    scores: np.ndarray  # alphas × folds
    coef: np.ndarray  # alphas × scores × columns: the mean of the folds' models


def choose_alpha(
    model: LinearClassifier | LinearRegressor,
    X: Any,
    y: Any = None,
    *,
    alphas: Any = None,
    cv: Any = 5,
    scoring: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    groups: Any = None,
    seed: int | None = None,
    name: str = "cross-validation",
) -> Choice:
    """Give the model the alpha whose mean held-out score is best, and fit it to all the rows."""
    fitter, alphas = Fitter(model), checked_alphas(alphas)
    source = model._open(X, y, sample_weight, offset)
    with naming_columns(column_names(X), source.schema):
        model._targets(model._folded(source))  # bad labels are named before a splitter meets them
        folds = make_folds(model, source, X, cv, scoring, groups, seed)
        whole = model._folded(folds.whole)
        trainings = [model._folded(split.training) for split in folds.splits]
        targets = model._targets(whole)
        fitter.expect(source, len(targets) * len(folds.splits), alphas)
        if not isinstance(alphas, np.ndarray):
            alphas = fitter.grid(whole, targets, alphas)
        each_fold = [copy(model)._targets(training) for training in trainings]
        jobs = [
            (training, target)
            for training, own in zip(trainings, each_fold, strict=True)
            for target in own
        ]
        solved = model._reported(fitter.along(jobs, alphas.tolist()), X, source, alphas, name)
        steps = [iter(solutions) for solutions in solved]
        paths = [[list(islice(step, len(own))) for step in steps] for own in each_fold]
        scores = np.array(list(map(folds.scores, folds.splits, paths))).T
    model.alpha = _best(alphas, scores, name)
    model._solve(whole, targets, resume=False, partly=False, X=X)
    coef = sum(np.array([table_of(step)[:, :-1] for step in path]) for path in paths)
    return Choice(alphas, scores, np.asarray(coef) / len(paths))


def _best(alphas: np.ndarray, scores: np.ndarray, name: str) -> float:
    """Of equally good ones the first, as in a grid search."""
    means = scores.mean(axis=1)
    if np.isnan(means).all():
        raise ValueError(
            "every alpha's score is NaN: a fold may hold out too few rows, or only one class"
        )
    best = float(alphas[np.nanargmax(means)])
    if best and len(np.unique(alphas)) > 2 and best in (alphas.min(), alphas.max()):
        end, way = ("smallest", "smaller") if best == alphas.min() else ("largest", "larger")
        message = f"the best alpha, {best:.3g}, is the {end} tried, so a {way} one may be better"
        warnings.warn(f"{name}: {message}", UserWarning, stacklevel=4)
    return best


class _CrossValidated(LinearModel):
    _plain: type[LinearClassifier] | type[LinearRegressor]

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        groups: Any = None,
        offset: Any = None,
    ) -> Self:
        """Weights count in the fits and in the scores. `groups` go to the splitter."""
        model, options = self._unfitted(), {"sample_weight": sample_weight, "groups": groups}
        options |= {"alphas": self.alphas, "cv": self.cv, "scoring": self.scoring}
        choice = choose_alpha(model, X, y, **options, offset=offset, name=type(self).__name__)
        self._record_columns(X, model._schema)
        self.__dict__.update(_fitted(model))
        self.alpha_, self.alphas_, self.cv_scores_ = model.alpha, choice.alphas, choice.scores
        return self

    def _unfitted(self) -> LinearClassifier | LinearRegressor:
        settings = self.get_params(deep=False)
        del settings["alphas"], settings["cv"], settings["scoring"]
        return self._plain(**settings, random_state=0)  # by which the perceptron shuffles

    def _chosen(self) -> LinearClassifier | LinearRegressor:
        """The fitted model as a plain estimator, which is what a model file holds."""
        model = self._unfitted().set_params(alpha=self.alpha_)
        for name, value in _fitted(self, "n_features_in_", "feature_names_in_", "_schema").items():
            setattr(model, name, value)
        return model


def _fitted(model: LinearModel, *more: str) -> dict[str, Any]:
    return {name: getattr(model, name) for name in (*_FITTED, *more) if hasattr(model, name)}


class LinearClassifierCV(Classifier, _CrossValidated):
    """A LinearClassifier whose alpha is chosen by cross-validation; see docs/many-models.md."""

    _plain = LinearClassifier

    def __init__(
        self,
        loss: str | Loss = "logistic",
        *,
        alphas: Any = None,
        cv: Any = 5,
        scoring: Any = None,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        backend: str = "auto",
        tol: float = 1e-8,
        max_iter: int | None = None,
        class_weight: Mapping[Any, float] | str | None = None,
        verbose: bool = False,
        missing: str | None = None,
    ) -> None:
        self.loss, self.alphas, self.cv, self.scoring = loss, alphas, cv, scoring
        self.l1_ratio, self.fit_intercept, self.class_weight = l1_ratio, fit_intercept, class_weight
        self.backend, self.tol, self.max_iter, self.verbose = backend, tol, max_iter, verbose
        self.missing = missing


class LinearRegressorCV(Regressor, _CrossValidated):
    """A LinearRegressor whose alpha is chosen by cross-validation; see docs/many-models.md."""

    _plain = LinearRegressor

    def __init__(
        self,
        loss: str | Loss = "half_squared",
        *,
        alphas: Any = None,
        cv: Any = 5,
        scoring: Any = None,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        backend: str = "auto",
        tol: float = 1e-8,
        max_iter: int | None = None,
        verbose: bool = False,
        missing: str | None = None,
    ) -> None:
        self.loss, self.alphas, self.cv, self.scoring = loss, alphas, cv, scoring
        self.l1_ratio, self.fit_intercept = l1_ratio, fit_intercept
        self.backend, self.tol, self.max_iter, self.verbose = backend, tol, max_iter, verbose
        self.missing = missing
