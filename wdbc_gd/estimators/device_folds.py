"""Folds whose rows, labels and scores all stay on a GPU."""

from collections.abc import Callable, Sequence
from copy import copy
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from wdbc_kernels.labels import plain_folds, stratified_folds
from wdbc_kernels.residence import device_of
from wdbc_kernels.storage.gpu_arrays import GpuRecords

from ..rows import Source
from ..rows.device import DeviceSource
from ..rows.subset import Subset
from ..solvers.solution import Solution
from .fitter import table_of
from .folds import Folds, Split, check_fold_count, refuse_weightless_fold
from .measures import own_scorer

_MOST_HELD_SCORES = 1 << 25


def make_folds(
    model: Any, source: Source, X: Any, cv: Any, scoring: Any, groups: Any, seed: Any
) -> Folds:
    """A splitter or a scorer that only the host can run needs y there."""
    if isinstance(source, DeviceSource):
        counted = (cv is None or isinstance(cv, Integral)) and groups is None and seed is None
        if counted and (scorer := own_scorer(model, scoring)):
            return DeviceFolds(model, source, 5 if cv is None else int(cv), scorer)
        source.download_targets()
    return Folds(model, source, X, cv, scoring, groups, seed)


class DeviceFolds(Folds):
    """A split's `test` is the number of its fold."""

    def __init__(
        self, model: Any, source: DeviceSource, count: int, scorer: Callable[..., float]
    ) -> None:
        self._model, self._source, self._scorer = model, source, scorer
        ((y, self._weights),) = source.map_targets(lambda y, weights: (y, weights))
        self._y = y["targets"] if isinstance(y, GpuRecords) else y
        check_fold_count(count, len(y))
        with device_of(self._y):
            self._tags = (stratified_folds if is_classifier(model) else plain_folds)(self._y, count)
            if self._weights is not None:
                weighed = [bool(self._held_out(fold).any()) for fold in range(count)]
                for fold in range(count):
                    if not weighed[fold] or sum(weighed) == 1:
                        refuse_weightless_fold(fold)
        source.tag(self._tags)
        self.whole = Subset(source, None)
        self.splits = [
            Split(Subset(source, ~mask), Subset(source, mask), np.array(fold))
            for fold, mask in enumerate(np.eye(count, dtype=bool))
        ]

    def _held_out(self, fold: int) -> Any:
        own = self._tags == fold
        return own.astype(np.float32) if self._weights is None else own * self._weights

    def scores(self, split: Split, path: Sequence[list[Solution]]) -> list[float]:
        """All the rows are scored, and those of other folds get no weight."""
        width, identity = len(table_of(path[0])), copy(self._model)
        identity._set_table(np.eye(width, width + 1))
        identity.n_features_in_ = width
        most, found = max(_MOST_HELD_SCORES // (width * len(self._y)), 1), []
        with device_of(self._y):
            weights = self._held_out(int(split.test))
            for first in range(0, len(path), most):
                W = np.vstack([table_of(solutions) for solutions in path[first : first + most]])
                scores = self._source.matmat(W)
                for at in range(0, len(W), width):
                    found.append(
                        self._scorer(identity, scores[at : at + width].T, self._y, weights)
                    )
        return found
