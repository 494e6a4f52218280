"""What the classifier and the regressor share: checks, solving, and the way to predictions."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from wdbc_kernels.losses import get_loss, perceptron
from wdbc_kernels.storage.gpu_arrays import is_gpu_array, to_host

from ..rows import Source, column_names, is_in_memory, map_blocks, map_with_targets, open_source
from ..rows.arrays import is_sparse
from ..rows.targets import Encoder
from ..solvers import auto
from ..solvers.context import solving
from ..solvers.driver import follow, run
from ..solvers.methods.descent import gradient_descent
from ..solvers.methods.stochastic import Progress, stochastic_descent
from ..solvers.penalty import Penalty
from ..solvers.problem import Problem
from ..solvers.requests import Task
from ..solvers.seen import Seen
from ..solvers.settings import Settings, check_flag, check_number
from ..solvers.solution import Solution
from ..solvers.trace import Trace

_SETTINGS = [field.name for field in fields(Settings)]

# The score of a class that has all the weight, and minus that of one without any. Their optima
# are infinite, which calibration and model files could not take.
CERTAIN = 100.0


def on_host(values: Any) -> Any:
    return to_host(values) if is_gpu_array(values) else values


def offers_partial_fit(model: Any) -> bool:
    if model.solver == "gd":
        raise AttributeError("partial_fit is stochastic descent: use solver='sgd'")
    return True


def _is_plain(X: Any) -> bool:
    """Such an array skips scikit-learn's checks, which take longer than a small fit."""
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind == "f"


def _named(solution: Solution, names: list[str]) -> Solution:
    return replace(solution, _runaways=tuple(names[int(column)] for column in solution._runaways))


@contextmanager
def _naming_columns(names: list[str] | None) -> Iterator[None]:
    """Checks know a column by its position, wherever they run. Add its name to their message."""
    try:
        yield
    except ValueError as error:
        found = re.search(r"^X contains .*column (\d+) \(counting from 0\)", str(error))
        if not (found and names):
            raise
        raise ValueError(f"{error}; column {found[1]} is {names[int(found[1])]!r}") from None


def _from_sparse_frame(X: Any) -> Any:
    """A frame whose columns are all sparse, as a matrix. Anything else is let be."""
    fills = [getattr(dtype, "fill_value", None) for dtype in getattr(X, "dtypes", ())]
    if not fills or any(fill is None for fill in fills):
        return X
    zeros = all(np.isscalar(fill) and fill == 0 for fill in fills)
    return X.sparse.to_coo() if zeros else X.sparse.to_dense()


def _constant(columns: int, score: float, solver: str, backend: str) -> Solution:
    zero = np.zeros(1)
    return Solution(np.zeros(columns), score, solver, backend, "converged", 0, 0.0, zero, zero)


class LinearModel(BaseEstimator):
    # What `partial_fit` goes on from. A model from an earlier release may have neither.
    _seen: Seen | None = None
    _progress: Sequence[Progress | None] = ()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _matrix(self, X: Any) -> Any:
        if _is_plain(X) or not is_in_memory(X) or is_gpu_array(X) or np.ma.is_masked(X):
            return X
        if hasattr(X, "columns"):
            X = _from_sparse_frame(X)
        if is_sparse(X) and X.ndim == 2:  # its indices are checked before anything trusts them
            return X
        kept = [np.float64, np.float32]
        return check_array(X, dtype=kept, ensure_all_finite=False, estimator=self)

    def _note_columns(self, X: Any, reset: bool) -> None:
        """Record the number and names of the columns, or compare them with the record."""
        if _is_plain(X) and not hasattr(self, "feature_names_in_"):
            if reset:
                self.n_features_in_ = X.shape[1]
            if self.n_features_in_ == X.shape[1]:
                return
        if not is_in_memory(X):
            import pandas as pd

            X = pd.DataFrame(np.empty((0, X.shape[1])), columns=column_names(X))
        validate_data(self, X, reset=reset, skip_check_array=True)

    def _open(self, X: Any, y: Any, sample_weight: Any, resume: bool) -> Source:
        if resume:
            self._note_columns(X, reset=False)
        if is_in_memory(X) and y is not None and getattr(y, "ndim", None) != 1:
            y = np.asarray(on_host(y))
            y = column_or_1d(y, warn=True) if y.ndim == 2 and y.shape[1] == 1 else y
        return open_source(self._matrix(X), y, sample_weight, self.backend)

    def _resumes(self, partly: bool) -> bool:
        return (check_flag("warm_start", self.warm_start) or partly) and hasattr(self, "coef_")

    def _solve(
        self,
        source: Source,
        encoders: Sequence[Encoder | float],
        resume: bool,
        partly: bool,
        names: list[str] | None,
    ) -> list[Solution]:
        """One solution for each encoder. A number in its place is the score of every row.

        `partly` makes it a single epoch of sgd. If that has no weight to add, there is no solution.
        """
        loss, settings = get_loss(self.loss), Settings(*(getattr(self, s) for s in _SETTINGS))
        if partly:
            settings = replace(settings, solver="sgd", max_iter=1)
        elif settings.solver == "auto" and loss.formula == perceptron.formula:
            settings = replace(settings, solver="sgd")  # its optimum, w = 0, is of no use
        alpha = check_number("alpha", self.alpha)
        l1 = alpha * check_number("l1_ratio", self.l1_ratio, most=1)
        penalty = Penalty(l1, alpha - l1)
        intercept = check_flag("fit_intercept", self.fit_intercept)
        starts = np.zeros((len(encoders), source.columns + 1))
        if resume:
            starts[:, :-1], starts[:, -1] = self.coef_, self.intercept_ * intercept
            if not partly:
                starts[abs(starts[:, -1]) == CERTAIN] = 0  # too flat there to start from
        progresses: list[Progress | None] = [None] * len(encoders)

        def task(index: int, problem: Problem) -> Task[Solution]:
            w = starts[index]
            if settings.solver == "auto":
                return auto.solve(problem, w, settings.tol, settings.max_iter)
            if settings.solver == "gd":
                return follow(problem, gradient_descent(problem, w, settings), w)
            onwards = resume and partly
            progress = self._way_on(index, w) if onwards else Progress(w, self._generator())
            keep = partial(progresses.__setitem__, index)
            return follow(problem, stochastic_descent(problem, progress, settings, keep), w)

        live = [(at, each) for at, each in enumerate(encoders) if not isinstance(each, float)]
        solved: dict[int, Solution] = {}
        seen = None
        together = source.most_together if settings.solver == "auto" else 1
        with _naming_columns(names):
            for first in range(0, len(live), together):
                problems = {}
                for at, encode in live[first : first + together]:
                    rows = source.rows(encode)
                    if resume and partly and not rows.total_weight:
                        rows.require_finite()
                        return []
                    problems[at] = Problem(
                        rows, loss, intercept, penalty, Trace(bool(self.verbose))
                    )
                with solving(rows):
                    tasks = [task(*each) for each in problems.items()]
                    solved.update(zip(problems, run(list(problems.values()), tasks), strict=True))
                    if seen is None and (last := progresses[at]):
                        seen = last.seen()
                    seen = seen or Seen.at_optimum(problems[at], solved[at].objective)
        solutions = [
            _constant(source.columns, each, settings.solver, self.backend)
            if isinstance(each, float)
            else solved[at]
            for at, each in enumerate(encoders)
        ]
        if names:
            solutions = [_named(solution, names) for solution in solutions]
        for message in dict.fromkeys(s.message for s in solutions if not (s.converged or partly)):
            warnings.warn(f"{type(self).__name__}: {message}", ConvergenceWarning, stacklevel=4)
        self._progress, self._seen = progresses, seen
        self.n_iter_ = max(solution.n_iter for solution in solutions)
        self.solution_ = solutions[0] if len(solutions) == 1 else solutions
        return solutions

    def _way_on(self, index: int, w: np.ndarray) -> Progress:
        """The descent that led to w, or else one that knows how much the model has seen."""
        earlier = self._progress[index] if self._progress else None
        if earlier and np.array_equal(earlier.model, w):
            return earlier
        return Progress.after(self._seen or Seen.assumed(len(w) - 1), w, self._generator())

    def _generator(self) -> np.random.Generator:
        seed = self.random_state
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(2**31)
        try:
            return np.random.default_rng(seed)
        except (TypeError, ValueError):
            raise ValueError(f"random_state must be a seed or a generator, not {seed!r}") from None

    def _bound(self, function: Callable[..., Any], X: Any) -> tuple[Callable[[Any], Any], Any]:
        """`function(coef, intercept, matrix)` as one of a matrix alone, and X checked for it."""
        check_is_fitted(self)
        if hasattr(X, "columns"):  # wrong names explain more than what follows from them
            self._note_columns(X, reset=False)
            matrix = self._matrix(X)
        else:
            self._note_columns(matrix := self._matrix(X), reset=False)
        coef, intercept = np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)
        return partial(function, coef, intercept), matrix

    def _apply(self, function: Callable[..., Any], X: Any) -> Any:
        """`function(coef, intercept, matrix)` over the rows of X."""
        with _naming_columns(column_names(X)):
            return map_blocks(*self._bound(function, X))

    def _paired(self, function: Callable[..., Any], X: Any, y: Any, weights: Any) -> list[Any]:
        """What `_apply` gives, then the y and the weights of the same rows, all on the host."""
        if is_in_memory(X) and y is not None:  # by way of `predict`, which a subclass may change
            paired = self.predict(X), y, weights
        else:
            with _naming_columns(column_names(X)):
                paired = map_with_targets(*self._bound(function, X), y, weights)
        return [on_host(each) for each in paired]
