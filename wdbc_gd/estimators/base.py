"""What the classifier and the regressor share: checks, solving, and the way to predictions."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from wdbc_kernels.residence import adopted, device_of, shape_of
from wdbc_kernels.storage.gpu_arrays import is_gpu_array, on_host
from wdbc_kernels.storage.narrow import NARROW_TYPES

from ..rows import Source, column_names, is_in_memory, map_blocks, map_with_targets, open_source
from ..rows.arrays import is_sparse
from ..solvers.methods.stochastic import Progress
from ..solvers.seen import Seen
from ..solvers.settings import check_flag, check_number
from ..solvers.solution import Solution
from .fitter import CERTAIN, Fitter, Target, is_softmax, table_of


def offers_partial_fit(model: Any) -> bool:
    if model.solver == "gd":
        raise AttributeError("partial_fit is stochastic descent: use solver='sgd'")
    if is_softmax(model.loss):
        raise AttributeError("partial_fit is stochastic descent: use loss='logistic'")
    return True


def _is_plain(X: Any) -> bool:
    """Such an array skips scikit-learn's checks, which take longer than a small fit."""
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind == "f"


@contextmanager
def naming_columns(names: list[str] | None) -> Iterator[None]:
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
        kept = [np.float64, np.float32, *NARROW_TYPES]
        return check_array(X, dtype=kept, ensure_all_finite=False, estimator=self)

    def _note_columns(self, X: Any, reset: bool) -> None:
        """Record the number and names of the columns, or compare them with the record."""
        if _is_plain(X) and not hasattr(self, "feature_names_in_"):
            if reset:
                self.n_features_in_ = X.shape[1]
            if self.n_features_in_ == X.shape[1]:
                return
        if is_gpu_array(X):
            X = np.empty((0, *shape_of(X)[1:]))
        elif not is_in_memory(X):
            import pandas as pd

            X = pd.DataFrame(np.empty((0, X.shape[1])), columns=column_names(X))
        validate_data(self, X, reset=reset, skip_check_array=True)

    def _open(self, X: Any, y: Any, sample_weight: Any, resume: bool) -> Source:
        if resume:
            self._note_columns(X, reset=False)
        if is_gpu_array(y) and hasattr(y := adopted(y), "get"):
            if y.ndim == 2 and y.shape[1] == 1:
                column_or_1d(np.zeros((1, 1)), warn=True)  # for its warning
        elif is_in_memory(X) and y is not None and getattr(y, "ndim", None) != 1:
            y = y if np.ma.is_masked(y) else np.asarray(on_host(y))
            y = column_or_1d(y, warn=True) if y.ndim == 2 and y.shape[1] == 1 else y
        return open_source(self._matrix(X), y, sample_weight, self.backend, is_regressor(self))

    def _resumes(self, partly: bool) -> bool:
        return (check_flag("warm_start", self.warm_start) or partly) and hasattr(self, "coef_")

    def _solve(
        self,
        source: Source,
        targets: Sequence[Target],
        resume: bool,
        partly: bool,
        names: list[str] | None,
    ) -> bool:
        """Sets the coefficients. `partly` makes it one epoch of sgd, if there is weight to add."""
        fitter, alpha, starts = Fitter(self, partly), check_number("alpha", self.alpha), None
        if resume:
            table = np.column_stack([np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)])
            table[:, -1] *= fitter.intercept
            if not partly:
                table[abs(table[:, -1]) == CERTAIN] = 0  # too flat there to start from
            starts = list(table) if len(table) == len(targets) else [table]
        jobs, way_on = [(source, target) for target in targets], self._way_on
        with naming_columns(names):
            solved = fitter.along(jobs, [alpha], starts, way_on if resume and partly else None)
        if solved:
            self._keep(solved[0] if partly else self._reported(solved, names)[0])
            self._progress = [fitter.progresses.get(at) for at in range(len(targets))]
            self._seen = fitter.seen
        return bool(solved)

    def _reported(
        self,
        solved: list[list[Solution]],
        names: list[str] | None,
        alphas: np.ndarray | None = None,
        name: str | None = None,
    ) -> list[list[Solution]]:
        """Each alpha's solutions with their columns named. Warns of those that stopped short."""
        if names:
            solved = [[solution._named(names) for solution in step] for step in solved]
        short = [(at, s) for at, step in enumerate(solved) for s in step if not s.converged]
        messages = {solution.message: None for _, solution in short}
        if alphas is not None and short:
            at, first = short[0]
            count = f"{len(short)} of {len(solved) * len(solved[0])} fits stopped short"
            messages = {f"{count}; at alpha {alphas[at]:.3g}, {first.message}": None}
        for message in messages:
            text = f"{name or type(self).__name__}: {message}"
            warnings.warn(text, ConvergenceWarning, stacklevel=5 if alphas is None else 4)
        return solved

    def _keep(self, solutions: list[Solution]) -> None:
        self._set_table(table_of(solutions))
        self.n_iter_ = max(solution.n_iter for solution in solutions)
        self.solution_ = solutions[0] if len(solutions) == 1 else solutions

    def _set_table(self, table: np.ndarray) -> None:
        self.coef_: Any = table[:, :-1].copy()
        self.intercept_: Any = table[:, -1].copy()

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
        with naming_columns(column_names(X)), device_of(X):
            return map_blocks(*self._bound(function, X))

    def _paired(self, function: Callable[..., Any], X: Any, y: Any, weights: Any) -> list[Any]:
        """What `_apply` gives, then the y and the weights of the same rows.

        All are on the host, unless both the predictions and y are on a GPU.
        """
        if is_in_memory(X) and y is not None:  # by way of `predict`, which a subclass may change
            paired = self.predict(X), y, weights
            if is_gpu_array(paired[0]) and is_gpu_array(y):
                return list(paired)
        else:
            with naming_columns(column_names(X)):
                paired = map_with_targets(*self._bound(function, X), y, weights)
        return [on_host(each) for each in paired]
