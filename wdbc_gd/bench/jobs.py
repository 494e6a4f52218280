"""What a contestant on real data is asked for, what it answers, and how that is judged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .problems import FitProblem


class Answer(NamedTuple):
    """A model for each target or each alpha; of a search, the one refitted at the best alpha."""

    coef: np.ndarray  # models × columns
    intercept: np.ndarray
    held_out: np.ndarray | None = None  # a search's mean loss on the test rows, for each alpha

    @classmethod
    def of(cls, estimator: Any) -> "Answer":
        coef = np.array(estimator.coef_, dtype=np.float64, ndmin=2)
        return cls(coef, np.ravel(estimator.intercept_) + np.zeros(len(coef)))

    @classmethod
    def joined(cls, answers: Sequence["Answer"]) -> "Answer":
        coefs, intercepts, _ = zip(*answers, strict=True)
        return cls(np.concatenate(coefs), np.concatenate(intercepts))


@dataclass(frozen=True, eq=False)
class RealJob:
    """One fit; one for each column of y; a path over `alphas`; or, with `folds`, a search."""

    problem: FitProblem
    y: np.ndarray  # labels are ±1, or for softmax the indices of classes
    alphas: np.ndarray  # descending
    folds: Sequence[tuple[np.ndarray, np.ndarray]] = ()  # training rows and test rows
    threads: int = 1

    @property
    def C(self) -> float:
        """The penalty as scikit-learn's classifiers and LIBLINEAR take it."""
        return 1 / (self.problem.alpha * len(self.y))

    def objectives(self, X: Any, answer: Answer, alphas: np.ndarray) -> np.ndarray:
        """Of each model, in NumPy and SciPy alone. A missing model is an error."""
        if self.problem.loss == "softmax":  # all its rows are one model
            return np.array([self.problem.objective(X, self.y, answer.coef, answer.intercept)])
        targets = np.atleast_2d(self.y.T)
        asked = [(alpha, y) for alpha in alphas for y in targets]
        return np.array(
            [
                replace(self.problem, alpha=alpha).objective(X, y, coef, intercept)
                for (alpha, y), coef, intercept in zip(asked, *answer[:2], strict=True)
            ]
        )


Fit = Callable[[float], Answer]  # takes a tolerance


class Method(NamedTuple):
    """One library's way to do a job."""

    name: str
    package: str
    form: str  # of X: see `Sample.form`
    set_up: Callable[[RealJob, Any], Fit]  # not timed: it imports, and converts X
    tol: float | None  # where the search starts; None for a direct method
