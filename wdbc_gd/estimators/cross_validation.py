"""Estimators that choose their own alpha."""

import warnings
from collections.abc import Mapping, Sequence
from copy import copy
from functools import cache, partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from wdbc_kernels.losses import is_built_in
from wdbc_kernels.losses.loss import Loss

from ..rows import Source
from ..rows.arrays import is_sparse
from ..rows.kinds import is_dask
from ..solvers.costs import MOST_HESSIAN_SIDE
from ..solvers.grid import L1_COUNT
from .base import LinearModel
from .classifier import Classifier, LinearClassifier
from .fitter import Fitter, Target, table_of, weights_of
from .folds import make_splits
from .inputs import naming_columns
from .path import checked_alphas
from .regressor import LinearRegressor, Regressor
from .scoring import HeldOutScores

_FITTED = ["coef_", "intercept_", "classes_", "multilabel_", "solution_", "n_iter_"]
_FITTED += ["_seen", "_has_offset"]
_OWN = ("alphas", "cv", "scoring", "rule")
_FIRST_L2 = 8  # alphas, which say little and are quick
_FURTHER = np.geomspace(1, 0.1, 11)[1:]  # of the least alpha of an L1 grid


class Choice(NamedTuple):
    """What was tried at one `l1_ratio`."""

    alphas: np.ndarray
    scores: np.ndarray  # alphas × folds
    coef: np.ndarray  # alphas × scores × columns: the mean of the folds' models
    objectives: np.ndarray  # for each alpha, summed over the folds
    ends: list[np.ndarray]  # each fit's w at the last alpha

    def followed_by(self, later: "Choice") -> "Choice":
        alphas, scores, coef, objectives = (np.concatenate([self[k], later[k]]) for k in range(4))
        return Choice(alphas, scores, coef, objectives, later.ends)


def choose_alpha(
    model: LinearClassifier | LinearRegressor,
    X: Any,
    y: Any = None,
    *,
    l1_ratios: Sequence[float],
    alphas: Any = None,
    cv: Any = 5,
    scoring: Any = None,
    rule: str = "min",
    sample_weight: Any = None,
    offset: Any = None,
    groups: Any = None,
    name: str = "cross-validation",
    grids: np.ndarray | None = None,
) -> list[Choice]:
    """Give the model the `l1_ratio` and alpha that held-out rows choose, and fit it to all.

    `grids` has each ratio's alphas, where `alphas` is their number. Their ends are not warned of.
    """
    if rule not in ("min", "1se"):
        raise ValueError(f"rule must be 'min' or '1se', not {rule!r}")
    if np.ndim(l1_ratios) != 1 or not len(l1_ratios):
        raise ValueError(f"l1_ratio must be a number, or a list of them, not {l1_ratios!r}")
    wanted, model.l1_ratio = checked_alphas(alphas), l1_ratios[0]
    source = model._open(X, y, sample_weight, offset, groups=groups if is_dask(X) else None)
    fitters = list(map(Fitter(model, source, X).at_ratio, l1_ratios))
    with naming_columns(X, source.schema):
        targets = model._targets(source)  # bad labels are named before a splitter meets them
        score = HeldOutScores(model, scoring, source, X)
        splits = make_splits(model, source, X, cv, groups)
        whole = model._absorbing(source)
        trainings = [model._absorbing(split.training_rows(source)) for split in splits]
        jobs = [(rows, target) for rows in trainings for target in copy(model)._targets(rows)]

        def tried(fitter: Fitter, alphas: Any, before: Choice | None = None) -> Choice:
            if not isinstance(alphas, np.ndarray):
                alphas = fitter.grid(whole, targets, alphas)
            found = fitter.along(jobs, alphas.tolist(), before.ends if before else None)
            solved = model._reported(found, X, source, alphas, name)
            starts = range(0, len(jobs), len(targets))
            paths = [[step[at : at + len(targets)] for step in solved] for at in starts]
            coef = sum(np.array([table_of(step)[:, :-1] for step in path]) for path in paths)
            scores = np.column_stack(list(map(score, splits, paths)))
            objectives = np.array([sum(each.objective for each in step) for step in solved])
            coef, ends = np.asarray(coef) / len(paths), list(map(weights_of, solved[-1]))
            new = Choice(alphas, scores, coef, objectives, ends)
            return before.followed_by(new) if before else new

        fitters[0].expect(source, len(jobs), wanted)
        count = L1_COUNT if wanted is None and len(fitters) > 1 else wanted
        is_dear = is_sparse(X) and source.columns > MOST_HESSIAN_SIDE
        if is_dear and count is None and not fitters[0].l1_ratio and is_built_in(fitters[0].loss):
            grid = fitters[0].grid(whole, targets, None)
            choices = [tried(fitters[0], grid[:_FIRST_L2])]
            while len(grid) > (done := len(choices[0].alphas)) and not _overfits(choices[0]):
                choices = [tried(fitters[0], grid[done : done + 2], choices[0])]
        else:
            choices = list(map(tried, fitters, [count] * len(fitters) if grids is None else grids))
        span = cache(partial(_l1_span, fitters[0], whole, targets))
        while wanted is None and any(
            fitter.l1_ratio
            and _may_improve(each)
            and each.alphas[-1] / 10 >= each.alphas[0] * span()
            for fitter, each in zip(fitters, choices, strict=True)
        ):
            choices = [
                tried(fitter, each.alphas[-1] * _FURTHER, each)
                for fitter, each in zip(fitters, choices, strict=True)
            ]
    at = int(np.argmax([np.nanmax(curve(each.scores)[0]) for each in choices]))
    model.l1_ratio, (grid, scores, *_) = fitters[at].l1_ratio, choices[at]
    means, errors = curve(scores)
    best = np.nanargmax(means)  # of equally good alphas the first, as in a grid search
    model.alpha = float(
        grid[means >= means[best] - errors[best]].max() if rule == "1se" else grid[best]
    )
    if wanted is not None and grids is None:
        _warn_of_an_end(float(grid[best]), grid, name)
    model._solve(whole, targets, resume=False, partly=False, X=X)
    return choices


def scored(scores: np.ndarray) -> np.ndarray:
    """Those of the folds that have any."""
    scores = scores[:, ~np.isnan(scores).all(axis=0)]
    if not scores.size or np.isnan(scores).any(axis=1).all():
        raise ValueError(
            "every alpha's score is NaN: a fold may hold out too few rows, or only one class"
        )
    return scores


def curve(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each alpha's mean score, and the standard error of that."""
    folds = (scores := scored(scores)).shape[1]
    with np.errstate(invalid="ignore"):  # a score may be infinite
        return scores.mean(axis=1), np.nan_to_num(scores.std(axis=1)) / np.sqrt(max(folds - 1, 1))


def _may_improve(choice: Choice) -> bool:
    """Whether the last alpha's score is within a standard error of the best."""
    means, errors = curve(choice.scores)
    return bool(means[-1] >= (means - errors)[np.nanargmax(means)])


def _overfits(choice: Choice) -> bool:
    """Whether nine tenths of the best alpha's objective have since been fitted, to no gain."""
    if np.isnan(choice.scores[-1]).any():
        return False
    best = np.nanargmax(curve(choice.scores)[0])
    return bool(choice.objectives[-1] < choice.objectives[best] / 10)


def _l1_span(fitter: Fitter, source: Source, targets: list[Target]) -> float:
    """The share of the largest alpha below which L1 hardly holds even the narrowest column.

    It meets a column's spread as L2 meets its variance, so this is the root of an L2 grid's span.
    """
    high, low = fitter.at_ratio(0).grid(source, targets, 2)
    return float(np.sqrt(low / high))


def _warn_of_an_end(best: float, alphas: np.ndarray, name: str) -> None:
    if best and len(np.unique(alphas)) > 2 and best in (alphas.min(), alphas.max()):
        end, way = ("smallest", "smaller") if best == alphas.min() else ("largest", "larger")
        message = f"the best alpha, {best:.3g}, is the {end} tried, so a {way} one may be better"
        warnings.warn(f"{name}: {message}", UserWarning, stacklevel=4)


class _CrossValidated(LinearModel):
    _plain: type[LinearClassifier] | type[LinearRegressor]
    # An earlier release's pickles have neither.
    random_state: Any = 0
    rule = "min"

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
        options |= {name: getattr(self, name) for name in _OWN} | {"name": type(self).__name__}
        is_listed = isinstance(self.l1_ratio, Sequence | np.ndarray) and np.ndim(self.l1_ratio)
        ratios = self.l1_ratio if is_listed else [self.l1_ratio]
        choices = choose_alpha(model, X, y, **options, l1_ratios=ratios, offset=offset)
        self._record_columns(X, model._schema)
        self.__dict__.update(_fitted(model), alpha_=model.alpha, l1_ratio_=model.l1_ratio)
        alphas, scores = (np.array([each[at] for each in choices]) for at in (0, 1))
        self.alphas_ = alphas if is_listed and not np.ndim(self.alphas) else alphas[0]
        self.cv_scores_ = scores if is_listed else scores[0]
        return self

    def plot(self, ax: Any = None) -> Any:
        """The mean held-out score against alpha, with its standard error. Returns the axes."""
        from .plots import alpha_axes, draw_curve

        check_is_fitted(self)
        ax, ratios = alpha_axes(ax, self.alpha_), np.atleast_1d(self.l1_ratio)
        grids = np.broadcast_to(self.alphas_, (len(ratios), self.alphas_.shape[-1]))
        tables = self.cv_scores_.reshape(*grids.shape, -1)
        for ratio, alphas, scores in zip(ratios, grids, tables, strict=True):
            draw_curve(ax, alphas, *curve(scores), f"l1_ratio {ratio:g}")
        ax.set_ylabel("held-out score")
        ax.legend()
        return ax

    def _unfitted(self) -> LinearClassifier | LinearRegressor:
        settings = self.get_params(deep=False)
        return self._plain(**{name: each for name, each in settings.items() if name not in _OWN})

    def _chosen(self) -> LinearClassifier | LinearRegressor:
        """The fitted model as a plain estimator, which is what a model file holds."""
        l1_ratio = vars(self).get("l1_ratio_", self.l1_ratio)
        model = self._unfitted().set_params(alpha=self.alpha_, l1_ratio=l1_ratio)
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
        rule: str = "min",
        l1_ratio: Any = 0.0,
        standardize: bool = False,
        penalty_factor: Any = None,
        lower: Any = None,
        upper: Any = None,
        penalty_groups: Any = None,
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
        self.standardize, self.lower, self.upper = standardize, lower, upper
        self.penalty_factor, self.penalty_groups = penalty_factor, penalty_groups
        self.l1_ratio, self.fit_intercept, self.class_weight = l1_ratio, fit_intercept, class_weight
        self.backend, self.tol, self.max_iter, self.verbose = backend, tol, max_iter, verbose
        self.random_state, self.missing, self.rule = random_state, missing, rule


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
        rule: str = "min",
        l1_ratio: Any = 0.0,
        standardize: bool = False,
        penalty_factor: Any = None,
        lower: Any = None,
        upper: Any = None,
        penalty_groups: Any = None,
        fit_intercept: bool = True,
        backend: str = "auto",
        tol: float = 1e-8,
        max_iter: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
        missing: str | None = None,
    ) -> None:
        self.loss, self.alphas, self.cv, self.scoring = loss, alphas, cv, scoring
        self.standardize, self.lower, self.upper = standardize, lower, upper
        self.penalty_factor, self.penalty_groups = penalty_factor, penalty_groups
        self.l1_ratio, self.fit_intercept = l1_ratio, fit_intercept
        self.backend, self.tol, self.max_iter, self.verbose = backend, tol, max_iter, verbose
        self.random_state, self.missing, self.rule = random_state, missing, rule
