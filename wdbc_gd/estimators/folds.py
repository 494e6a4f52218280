"""A source's rows as folds, and the score of a model on those that a fold holds out."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from inspect import isfunction, signature
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold, StratifiedKFold, check_cv
from sklearn.utils import _safe_indexing

from wdbc_kernels.storage.gpu_arrays import is_gpu_array, on_host

from ..io.formats.frame import is_frame
from ..rows import Source, is_in_memory
from ..rows.arrays import is_sparse
from ..rows.subset import Subset
from ..rows.targets import unpacked
from ..solvers.solution import Solution
from .fitter import table_of
from .measures import own_scorer

_MOST_HELD_SCORES = 1 << 23


class Split(NamedTuple):
    training: Subset
    held_out: Subset
    test: np.ndarray  # the numbers of the held-out rows, in the splitter's order


class Folds:
    """Tags the source, so that from then on it is to be used only as `whole` or as a split."""

    def __init__(
        self, model: Any, source: Source, X: Any, cv: Any, scoring: Any, groups: Any, seed: Any
    ) -> None:
        """With a `seed`, a number of folds is drawn at random."""
        self._model, self._X = model, X
        self._scorer, self._takes_scores = _scorer(model, scoring, X)
        targets, weights = zip(*source.map_targets(_both), strict=True)
        y, self._offset, self._schema = np.concatenate(targets), None, source.schema
        if source.has_offsets:
            y, self._offset = y["target"], y["offset"]
            if not self._takes_scores:
                raise ValueError("with an offset, scoring must be a name or come from make_scorer")
        self._y = y = unpacked(y)
        self._weights = None if weights[0] is None else np.concatenate(weights)
        if isinstance(cv, Integral) or cv is None:
            if groups is not None:
                raise ValueError(
                    "groups are for a splitter that uses them: pass cv=GroupKFold(...)"
                )
            tags = _fold_of_each_row(y, 5 if cv is None else int(cv), is_classifier(model), seed)
            masks = np.eye(tags.max() + 1, dtype=bool)
            splits = [(~mask, mask, np.flatnonzero(mask[tags])) for mask in masks]
        elif is_in_memory(X):
            given = check_cv(cv).split(np.empty((len(y), 0)) if is_gpu_array(X) else X, y, groups)
            tags, splits = np.arange(len(y)), [_counts(a, b, len(y)) for a, b in given]
        else:
            raise ValueError(f"on a stream or on Dask, cv must be a number of folds, not {cv!r}")
        if not splits:
            raise ValueError("cv gave no folds; a generator of them can be used only once")
        for fold, (counts, held_out, _) in enumerate(splits if weights[0] is not None else ()):
            if not all(each[tags] @ self._weights for each in (counts, held_out)):
                refuse_weightless_fold(fold)
        source.tag(tags)
        self.whole = Subset(source, None)
        self.splits = [Split(Subset(source, a), Subset(source, b), test) for a, b, test in splits]

    def scores(self, split: Split, path: Sequence[list[Solution]]) -> list[float]:
        """Of each of a fold's models."""
        test, weights = split.test, self._weights
        extra = {} if weights is None else {"sample_weight": weights[test]}
        y = self._y[test]
        if y.dtype == object and not isinstance(y[0], str):
            y = np.array(y.tolist())  # scikit-learn takes objects only for text
        inputs = self._on_scores if self._takes_scores else self._on_rows
        if not self._takes_scores and not _takes_weights(self._scorer):
            extra = {}
        return [float(self._scorer(model, X, y, **extra)) for model, X in inputs(split, path)]

    def _on_scores(self, split: Split, path: Sequence[list[Solution]]) -> Iterator[tuple[Any, Any]]:
        """A model whose coefficients are the identity predicts from scores as others do from X."""
        width, identity = len(table_of(path[0])), copy(self._model)
        identity._set_table(np.eye(width, width + 1))
        identity.n_features_in_ = width
        most = max(_MOST_HELD_SCORES // (width * len(split.test)), 1)
        for first in range(0, len(path), most):
            tables = [table_of(solutions) for solutions in path[first : first + most]]
            numbers, scores = split.held_out.scores(np.vstack(tables))
            if self._offset is not None:
                scores += self._offset[numbers]
            places = np.searchsorted(numbers, split.test)
            yield from ((identity, each.T[places]) for each in np.split(scores, len(tables)))

    def _on_rows(self, split: Split, path: Sequence[list[Solution]]) -> Iterator[tuple[Any, Any]]:
        X = on_host(self._X)
        X = X.tocsr() if is_sparse(X) else X
        X = _safe_indexing(X if is_sparse(X) or is_frame(X) else np.asarray(X), split.test)
        for solutions in path:
            model = copy(self._model)
            model._keep(solutions)
            model._record_columns(X, self._schema)
            yield model, X


def check_fold_count(count: int, rows: int) -> None:
    if count < 2:
        raise ValueError(f"cv must be 2 or more folds, not {count}")
    if count > rows:
        raise ValueError(f"cannot make {count} folds of n_samples={rows} rows")


def refuse_weightless_fold(fold: int) -> None:
    raise ValueError(
        f"in fold {fold} (counting from 0), every training row or every test row has a "
        "sample weight of zero: shuffle the folds, or leave such rows out"
    )


def _takes_weights(scorer: Callable[..., float]) -> bool:
    return "sample_weight" in signature(scorer).parameters


def _both(y: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
    return y, weights


def _scorer(model: Any, scoring: Any, X: Any) -> tuple[Callable[..., float], bool]:
    """The scorer, and whether it needs only predictions, as all from `make_scorer` do."""
    if own := own_scorer(model, scoring):  # scikit-learn's checks can take as long as the fits
        return own, True
    if isinstance(scoring, str):
        return get_scorer(scoring), True
    if not callable(scoring):
        raise ValueError(f"scoring must be one scorer's name, a callable or None, not {scoring!r}")
    if getattr(scoring, "__module__", "").startswith("sklearn.metrics.") and isfunction(scoring):
        raise ValueError(f"scoring is a metric: pass make_scorer({scoring.__name__}), or a name")
    takes_scores = type(scoring) is type(get_scorer("r2"))
    if not takes_scores and not is_in_memory(X):
        raise ValueError("on a stream or on Dask, scoring must be a name or come from make_scorer")
    return scoring, takes_scores


def _fold_of_each_row(y: np.ndarray, count: int, stratified: bool, seed: Any) -> np.ndarray:
    """As scikit-learn makes so many folds: runs of rows, or of each class's rows."""
    check_fold_count(count, len(y))
    splitter = (StratifiedKFold if stratified else KFold)(
        count, shuffle=seed is not None, random_state=seed
    )
    folds = np.empty(len(y), np.int32)
    codes = np.unique(y, return_inverse=True)[1] if stratified else None
    for fold, (_, test) in enumerate(splitter.split(np.empty((len(y), 0)), codes)):
        folds[test] = fold
    return folds


def _counts(training: Any, test: Any, rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """How often each row is trained on, whether it is held out, and the held-out rows."""
    try:
        training, test = (np.arange(rows)[np.asarray(each)] for each in (training, test))
    except IndexError as error:
        raise ValueError(f"cv gave a fold that is not made of rows of X: {error}") from None
    if not len(training) or not len(test):
        raise ValueError("cv gave a fold with no rows to train on, or none to test on")
    counts = np.bincount(training, minlength=rows)
    held_out = np.bincount(test, minlength=rows) > 0
    return counts.astype(np.min_scalar_type(counts.max())), held_out, test
