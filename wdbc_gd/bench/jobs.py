"""What a contestant in a race of fits is asked for, and what it answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from .problems import FitProblem
from .results import Role


class Answer(NamedTuple):
    """A model for each target or each alpha; of a search, the one refitted at the best alpha."""

    coef: np.ndarray  # models × columns
    intercept: np.ndarray
    figures: Any = ()  # what else was asked for: held-out losses, errors or predictions

    @classmethod
    def of(cls, estimator: Any, figures: Any = ()) -> "Answer":
        coef = np.array(estimator.coef_, dtype=np.float64, ndmin=2)
        return cls(coef, np.ravel(estimator.intercept_) + np.zeros(len(coef)), figures)

    @classmethod
    def joined(cls, answers: Sequence["Answer"]) -> "Answer":
        coefs, intercepts, _ = zip(*answers, strict=True)
        return cls(np.concatenate(coefs), np.concatenate(intercepts))

    @classmethod
    def of_terms(cls, estimates: Any, errors: Any) -> "Answer":
        """From two Series by term. There is no objective to judge, so it has no model."""
        return cls(np.empty(0), np.empty(0), np.r_[estimates.sort_index(), errors.sort_index()])


@dataclass(frozen=True, eq=False)
class FitJob:
    """One fit; one for each column of y; a path over `alphas`; a search; or a formula's table."""

    problem: FitProblem
    y: np.ndarray  # labels are ±1, or for softmax the indices of classes
    alphas: np.ndarray  # descending
    folds: Sequence[tuple[np.ndarray, np.ndarray]] = ()  # training rows and test rows
    threads: int = 1

    @property
    def C(self) -> float:
        """The penalty as scikit-learn's classifiers and LIBLINEAR take it."""
        return 1 / (self.problem.alpha * len(self.y)) if self.problem.alpha else np.inf

    def objectives(self, X: Any, answer: Answer, alphas: np.ndarray) -> np.ndarray:
        """Of each model, in NumPy and SciPy alone. A missing model is an error."""
        if self.problem.loss == "softmax":  # all its rows are one model
            return np.array([self.problem.objective(X, self.y, answer.coef, answer.intercept)])
        asked = [(alpha, y) for alpha in alphas for y in np.atleast_2d(self.y.T)]
        return np.array(
            [
                replace(self.problem, alpha=alpha).objective(X, y, coef, intercept)
                for (alpha, y), coef, intercept in zip(asked, *answer[:2], strict=True)
            ]
        )

    def predictions(self, estimator: Any, X: Any) -> "Fit":
        """Of the first row, over and over."""
        model, rows = estimator.fit(X, self.y), [X[:1]] * 100
        return lambda _: Answer.of(model, np.ravel([*map(model.predict, rows)]))

    def table(self, frame: Any) -> Any:
        """The frame with the column `y`, less the rows that a level separates.

        Those have no estimate, and would keep a peer iterating to its limit.
        """
        frame = frame.assign(y=self.y.clip(0) if self.problem.classifies else self.y)
        for name in frame.select_dtypes("category").columns.intersection(self.problem.terms):
            frame = frame[frame.groupby(name, observed=True).y.transform("std") > 0]
            frame = frame.assign(**{name: frame[name].cat.remove_unused_categories()})
        return frame


Fit = Callable[[float], Answer]  # takes an effort


class Method(NamedTuple):
    """One library's way to do a job."""

    name: str
    package: str
    form: str  # of X: see `Sample.form`
    set_up: Callable[..., Fit]  # of the job and X, after a backend if it is ours; not timed
    tol: float = 0.0  # where the search for a tolerance starts; 0 for no search
    effort: Literal["tol", "max_iter"] = "tol"
    role: Role = "peer"

    def at(self, tol: float) -> "Method":
        return self._replace(tol=tol)
