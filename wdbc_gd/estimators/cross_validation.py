"""Estimators that choose their own alpha."""

import warnings
from collections.abc import Mapping
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np

from wdbc_kernels.losses.loss import Loss

from ..rows import Source
from ..rows.kinds import is_dask
from .base import LinearModel
from .classifier import Classifier, LinearClassifier
from .fitter import Fitter, Target, table_of
from .folds import make_splits
from .inputs import naming_columns
from .path import checked_alphas
from .regressor import LinearRegressor, Regressor
from .scoring import HeldOutScores

_FITTED = ("coef_", "intercept_", "classes_", "solution_", "n_iter_", "_seen", "_has_offset")
_FURTHER = np.geomspace(1, 0.1, 11)[1:]  # of the least alpha of an L1 grid


class Choice(NamedTuple):
    alphas: np.ndarray
    scores: np.ndarray  # alphas × folds
    coef: np.ndarray  # alphas × scores × columns: the mean of the folds' models

    def scored(self) -> np.ndarray:
        """The scores of the folds that have any."""
        scores = self.scores[:, ~np.isnan(self.scores).all(axis=0)]
        if not scores.size or np.isnan(scores).any(axis=1).all():
            raise ValueError(
                "every alpha's score is NaN: a fold may hold out too few rows, or only one class"
            )
        return scores

    def best(self) -> float:
        """Of equally good alphas the first, as in a grid search."""
        return float(self.alphas[np.nanargmax(self.scored().mean(axis=1))])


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
    name: str = "cross-validation",
) -> Choice:
    """Give the model the alpha whose mean held-out score is best, and fit it to all the rows."""
    fitter, wanted = Fitter(model), checked_alphas(alphas)
    source = model._open(X, y, sample_weight, offset, groups=groups if is_dask(X) else None)
    with naming_columns(X, source.schema):
        targets = model._targets(source)  # bad labels are named before a splitter meets them
        score = HeldOutScores(model, scoring, source, X)
        splits = make_splits(model, source, X, cv, groups)
        whole = model._absorbing(source)
        trainings = [model._absorbing(split.training_rows(source)) for split in splits]
        jobs = [(rows, target) for rows in trainings for target in copy(model)._targets(rows)]

        def tried(alphas: np.ndarray) -> Choice:
            solved = model._reported(fitter.along(jobs, alphas.tolist()), X, source, alphas, name)
            starts = range(0, len(jobs), len(targets))
            paths = [[step[at : at + len(targets)] for step in solved] for at in starts]
            coef = sum(np.array([table_of(step)[:, :-1] for step in path]) for path in paths)
            scores = np.column_stack(list(map(score, splits, paths)))
            return Choice(alphas, scores, np.asarray(coef) / len(paths))

        fitter.expect(source, len(jobs), wanted)
        first = wanted if isinstance(wanted, np.ndarray) else fitter.grid(whole, targets, wanted)
        choice = tried(first)
        if wanted is None and fitter.l1_ratio and _may_improve(choice):
            least = first[0] * _l1_span(model, whole, targets)
            while choice.alphas[-1] / 10 >= least and _may_improve(choice):
                more = tried(choice.alphas[-1] * _FURTHER)
                choice = Choice(*map(np.concatenate, zip(choice, more, strict=True)))
    model.alpha = choice.best()
    if wanted is not None:
        _warn_of_an_end(model.alpha, choice.alphas, name)
    model._solve(whole, targets, resume=False, partly=False, X=X)
    return choice


def _may_improve(choice: Choice) -> bool:
    """Whether the last alpha's score is within a standard error of the best."""
    scores = choice.scored()
    best = scores[np.nanargmax(scores.mean(axis=1))]
    return bool(scores[-1].mean() >= best.mean() - best.std() / np.sqrt(len(best)))


def _l1_span(model: LinearModel, source: Source, targets: list[Target]) -> float:
    """The share of the largest alpha below which L1 hardly holds even the narrowest column.

    It meets a column's spread as L2 meets its variance, so this is the root of an L2 grid's span.
    """
    high, low = Fitter(copy(model).set_params(l1_ratio=0)).grid(source, targets, 2)
    return float(np.sqrt(low / high))


def _warn_of_an_end(best: float, alphas: np.ndarray, name: str) -> None:
    if best and len(np.unique(alphas)) > 2 and best in (alphas.min(), alphas.max()):
        end, way = ("smallest", "smaller") if best == alphas.min() else ("largest", "larger")
        message = f"the best alpha, {best:.3g}, is the {end} tried, so a {way} one may be better"
        warnings.warn(f"{name}: {message}", UserWarning, stacklevel=4)


class _CrossValidated(LinearModel):
    _plain: type[LinearClassifier] | type[LinearRegressor]
    random_state: Any = 0  # an earlier release's pickles have none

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
        return self._plain(**settings)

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
        random_state: Any = 0,
        verbose: bool = False,
        missing: str | None = None,
    ) -> None:
        self.loss, self.alphas, self.cv, self.scoring = loss, alphas, cv, scoring
        self.l1_ratio, self.fit_intercept, self.class_weight = l1_ratio, fit_intercept, class_weight
        self.backend, self.tol, self.max_iter, self.verbose = backend, tol, max_iter, verbose
        self.random_state, self.missing = random_state, missing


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
        random_state: Any = 0,
        verbose: bool = False,
        missing: str | None = None,
    ) -> None:
        self.loss, self.alphas, self.cv, self.scoring = loss, alphas, cv, scoring
        self.l1_ratio, self.fit_intercept = l1_ratio, fit_intercept
        self.backend, self.tol, self.max_iter, self.verbose = backend, tol, max_iter, verbose
        self.random_state, self.missing = random_state, missing
