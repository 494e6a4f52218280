"""LinearClassifier: any labels, with one class against the rest or all in a softmax."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from wdbc_kernels.losses import logistic
from wdbc_kernels.losses.families import SHARES, of_labels
from wdbc_kernels.losses.loss import Loss
from wdbc_kernels.residence import on_host
from wdbc_kernels.storage.gpu_arrays import is_gpu_array

from ..rows import Source
from ..rows.arrays import is_sparse, require_offsets_for
from ..rows.targets import (
    OFF_AND_ON,
    ClassIndex,
    OneAgainstRest,
    OneLabel,
    class_totals,
    label_weights,
)
from ..solvers.settings import check_number
from . import measures, prediction
from .base import LinearModel, offers_partial_fit
from .fitter import CERTAIN, SOFTMAX, Target, is_softmax

MOST_CLASSES = 10_000

_LIKELIHOODS = [SOFTMAX, "logistic", logistic, *SHARES.values()]
_LIKELIHOODS += [loss.name for loss in SHARES.values()]


def _has_probabilities(model: "Classifier") -> bool:
    if model.loss not in _LIKELIHOODS:
        raise AttributeError(
            f"predict_proba needs loss='logistic', 'softmax', 'probit' or 'cloglog', not "
            f"{model.loss!r}"
        )
    return True


class Classifier(ClassifierMixin, LinearModel):
    """What a fitted classifier does, however it chose its alpha."""

    classes_: np.ndarray
    multilabel_ = False  # whether y had a column for each of several labels

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = not is_softmax(self.loss)
        return tags

    def _loss(self) -> Loss:
        return of_labels(super()._loss())

    def _of_log_odds(self, function: Callable[..., Any], first: Any) -> Callable[[Any], Any]:
        finish = prediction.OF_LABELS[function] if self.multilabel_ else partial(function, first)
        return partial(prediction.by_log_odds, self._link, finish)

    def decision_function(self, X: Any, *, offset: Any = None) -> Any:
        """The score of the second class, or beyond two classes a column for each."""
        return self._apply(prediction.unchanged, X, offset)

    def predict(self, X: Any, *, offset: Any = None) -> Any:
        """The class with the highest score; or for several labels, a column of 0 and 1 each."""
        check_is_fitted(self)
        return self._apply(self._of_log_odds(prediction.labels, self.classes_), X, offset)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any, *, offset: Any = None) -> Any:
        """A column for each of `classes_`."""
        finish = self._of_log_odds(prediction.probabilities, is_softmax(self.loss))
        return self._apply(finish, X, offset)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Any:
        """The logarithm of `predict_proba`, finite even where that rounds to 0."""
        finish = self._of_log_odds(prediction.log_probabilities, is_softmax(self.loss))
        return self._apply(finish, X, offset)

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, offset: Any = None
    ) -> float:
        """The weighted fraction of rows that are predicted right. A stream carries its own y."""
        check_is_fitted(self)
        labels = self._of_log_odds(prediction.labels, self.classes_)
        predicted, y, weights = self._paired(labels, X, y, sample_weight, offset)
        if self.multilabel_:
            y, predicted, weights = map(on_host, (y, predicted, weights))
        if is_gpu_array(y):
            return measures.checked_score(measures.accuracy, y, predicted, weights)
        is_numbered = self.classes_.dtype.kind in "biuf" and not is_sparse(y)
        if is_numbered and (given := np.asarray(y)).dtype == object:
            y = given.tolist()  # scikit-learn takes objects only for text
        return accuracy_score(y, predicted, sample_weight=weights)


class LinearClassifier(Classifier):
    """Minimises mean loss + alpha · (l1_ratio · ‖w‖₁ + ½ (1 − l1_ratio) · ‖w‖²).

    The defaults reach the optimum on columns in any units. docs/fitting.md describes each
    parameter. Beyond two classes, each is fitted against the rest, and `solution_` is a list;
    the loss "softmax" fits them all as one multinomial model. A y with a column of 0 and 1 for
    each of several labels, dense or sparse, gives a model for each.
    """

    def __init__(
        self,
        loss: str | Loss = "logistic",
        *,
        alpha: float = 1e-4,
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
        class_weight: Mapping[Any, float] | str | None = None,
        warm_start: bool = False,
        random_state: Any = None,
        verbose: bool = False,
        missing: str | None = None,
    ) -> None:
        self.loss, self.alpha, self.l1_ratio = loss, alpha, l1_ratio
        self.standardize, self.lower, self.upper = standardize, lower, upper
        self.penalty_factor, self.penalty_groups = penalty_factor, penalty_groups
        self.fit_intercept, self.class_weight = fit_intercept, class_weight
        self.solver, self.backend, self.tol, self.max_iter = solver, backend, tol, max_iter
        self.step, self.schedule, self.batch_size = step, schedule, batch_size
        self.average, self.shuffle, self.warm_start = average, shuffle, warm_start
        self.random_state, self.verbose, self.missing = random_state, verbose, missing

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, offset: Any = None) -> Self:
        """A class whose rows all have weight 0 stays in `classes_`, with a probability of 0."""
        return self._fit(X, y, sample_weight, offset, None, partly=False)

    @available_if(offers_partial_fit)
    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        classes: Any = None,
        sample_weight: Any = None,
        *,
        offset: Any = None,
    ) -> Self:
        """One epoch of `sgd` over these rows. The first call needs all the `classes`."""
        if self.class_weight == "balanced":
            raise ValueError("partial_fit cannot balance classes it has yet to see: give a dict")
        if np.ndim(y) == 2 and np.shape(y)[1] > 1:
            classes = np.arange(np.shape(y)[1])
        if classes is None and not hasattr(self, "coef_"):
            raise ValueError("classes must be passed on the first call to partial_fit")
        classes = self.classes_ if classes is None else np.unique(classes)
        return self._fit(X, y, sample_weight, offset, classes, partly=True)

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, offset: Any, classes: Any, partly: bool
    ) -> Self:
        resume = self._resumes(partly)
        source = self._absorbing(self._open(X, y, sample_weight, offset, resume, partly), partly)
        resume = resume and self._has_known_columns(source)
        known, targets = self._classes_and_targets(source, classes)
        if resume and not np.array_equal(known, self.classes_):
            raise ValueError(f"the classes are {known}, but were {self.classes_} before")
        if resume and self.multilabel_ != (source.targets > 1):
            raise ValueError(
                "y must have a column for each label in every fit that goes on, or in none"
            )
        if self._solve(source, targets, resume, partly, X) and not resume:
            self.classes_, self.multilabel_ = known, source.targets > 1
        return self

    def _targets(self, source: Source) -> list[Target]:
        """What there is to solve. Sets `classes_`."""
        self.classes_, targets = self._classes_and_targets(source, None)
        self.multilabel_ = source.targets > 1
        return targets

    def _as_trained(self, source: Source) -> ClassIndex:
        """Classes weighted as a fit to these rows has them. One that is not there gets none."""
        classes, totals = _classes(source)
        factors = (totals > 0) * _or_one(self._class_weights(classes, totals))
        return ClassIndex(classes, np.arange(len(classes)), factors)

    def _classes_and_targets(self, source: Source, classes: Any) -> tuple[np.ndarray, list[Target]]:
        """`classes` are those that `partial_fit` was given."""
        if self._loss().link:
            raise ValueError(f"loss {self._loss().name} is for quantities: use LinearRegressor")
        if source.targets > 1:
            return np.arange(source.targets), self._labels(source, classes is not None)
        (seen, totals), partly = _classes(source), classes is not None
        if partly and (strangers := [c for c in seen.tolist() if c not in classes.tolist()]):
            raise ValueError(f"y holds {strangers[0]!r}, which is not among the classes {classes}")
        known = classes if partly else seen
        factors = self._class_weights(known, totals)
        weighed = np.ones(len(known), bool) if partly else totals * _or_one(factors) > 0
        if not weighed.any():
            raise ValueError("every sample weight is zero, so there is nothing to fit")
        if len(known) < 2:
            raise ValueError(f"a classifier needs two classes, but y has one class: {known}")
        require_offsets_for(source.offsets, len(known), "classes")
        if is_softmax(self.loss) and len(known) > 2:
            return known, [ClassIndex(known, np.flatnonzero(weighed), factors)]

        def against_the_rest(positive: int) -> Target:
            if weighed[positive] and weighed.sum() > 1:
                return OneAgainstRest(known, positive, factors, 0 if len(known) == 2 else None)
            return CERTAIN if weighed[positive] else -CERTAIN

        return known, [against_the_rest(at) for at in range(len(known) == 2, len(known))]

    def _labels(self, source: Source, partly: bool) -> list[Target]:
        if is_softmax(self.loss):
            raise ValueError(
                f"loss softmax gives a row one class, but y has {source.targets} columns: pass "
                "the classes as one column, or use loss='logistic' for several labels a row"
            )
        require_offsets_for(source.offsets, source.targets, "labels")
        targets: list[Target] = []
        for index, totals in enumerate(np.sum(source.map_targets(label_weights), axis=0)):
            factors = self._class_weights(OFF_AND_ON, totals)
            off, on = totals * _or_one(factors) > 0
            if not (off or on or partly):
                raise ValueError("every sample weight is zero, so there is nothing to fit")
            is_open = partly or (off and on)
            targets.append(OneLabel(index, factors) if is_open else CERTAIN if on else -CERTAIN)
        return targets

    def _class_weights(self, classes: np.ndarray, totals: np.ndarray) -> np.ndarray | None:
        given = self.class_weight
        if given is None:
            return None
        if given == "balanced":
            present = np.where(totals > 0, totals, np.inf)
            return totals.sum() / max(np.count_nonzero(totals), 1) / present
        if not isinstance(given, Mapping):
            raise ValueError(f"class_weight must be 'balanced', a dict or None, not {given!r}")
        labels = classes.tolist()
        # A fold may lack a class, but a stray key beside an unweighted class is a slip.
        if (stray := [key for key in given if key not in labels]) and set(labels) - set(given):
            raise ValueError(f"class_weight names {stray[0]!r}, but the classes are {labels}")
        return np.array([check_number("a class weight", given.get(c, 1.0)) for c in labels])


def _or_one(factors: np.ndarray | None) -> np.ndarray | float:
    return 1.0 if factors is None else factors


def _classes(source: Source) -> tuple[np.ndarray, np.ndarray]:
    """The sorted labels, and the summed weight of each."""
    totals: Counter[Any] = Counter()
    for part in source.map_targets(class_totals):
        totals.update(part)
    try:
        labels = sorted(totals)
    except TypeError:
        raise ValueError(f"y mixes labels of different types: {list(totals)[:5]}") from None
    classes = np.array(labels)
    if classes.dtype.kind == "f" and not np.isfinite(classes).all():
        raise ValueError("y contains inf, which is no label")
    if classes.dtype.kind in "fc" and len(classes) > 2 and (classes != classes.round()).any():
        raise ValueError("Unknown label type: y is continuous, so use LinearRegressor")
    if len(classes) > MOST_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes, past the limit of {MOST_CLASSES:,}: "
            "if it is a quantity, use LinearRegressor"
        )
    return classes, np.array([totals[label] for label in labels])
