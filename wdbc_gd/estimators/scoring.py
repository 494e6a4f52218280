"""The scores of a fold's models on the rows that it holds out."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import partial
from inspect import Parameter, isfunction, signature
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.utils import _safe_indexing

from wdbc_kernels.backend import Block
from wdbc_kernels.residence import device_of, on_host

from ..design.frame import is_frame
from ..rows import Source, is_in_memory
from ..rows.arrays import is_sparse
from ..rows.base import View
from ..rows.folds import Split, scores_of
from ..rows.pieces import stacked
from ..rows.targets import Targets, as_given, joined
from ..solvers.solution import Solution
from . import measures, prediction
from .fitter import table_of

_RUN_SCORES = 1 << 20  # held at once, where a measure is a mean over the rows
_MOST_HELD_SCORES = 1 << 25  # and where it needs all the rows together


class HeldOutScores:
    """`scoring`, for a model that knows its classes if it has any."""

    def __init__(self, model: Any, scoring: Any, source: Source, X: Any) -> None:
        self._model, self._source, self._X = model, source, X
        self._own = measures.own_scorer(model, scoring)  # scikit-learn's checks outlast small fits
        self._scorer: Any = self._own or _checked(scoring)

    def __call__(self, split: Split, path: Sequence[list[Solution]]) -> np.ndarray:
        """Of the model of each alpha. NaN where the held-out rows cannot be scored."""
        source, model = self._source, self._model
        if self._scorer is measures.own_loss and hasattr(model, "classes_") and source.targets == 1:
            source = View(source, model._as_trained(split.training_rows(source)))
        if not (count := sum(source.map_targets(split.count_held_out))):
            return np.full(len(path), math.nan)
        if not self._own and type(self._scorer) is not type(get_scorer("r2")):
            X, held = self._copied(split)
            calls = ((self._fitted(each, X, held), X) for each in path)
            return self._outside(calls, held, len(path))
        W = np.array([table_of(solutions) for solutions in path])
        if self._scorer in measures.MEANS:  # then only sums leave the place where the rows are
            summed = partial(_summed, self._scorer, _on_scores(model), W)
            sums = np.sum(split.map_held_out(source, summed, _RUN_SCORES // W[..., 0].size), axis=0)
            return sums[1:] / sums[0]
        most = max(_MOST_HELD_SCORES // (W.shape[1] * count), 1)
        return np.concatenate([self._whole(split, W[at:][:most]) for at in range(0, len(W), most)])

    def _whole(self, split: Split, W: np.ndarray) -> np.ndarray:
        scores, targets = zip(*split.map_held_out(self._source, partial(scores_of, W)), strict=True)
        model, held = _on_scores(self._model), joined(targets)
        with device_of(held.y):
            each = _by_model(np.concatenate(scores, axis=1), len(W), held)
            if self._own:
                return np.array([self._own(model, z, held.y, held.weight) for z in each])
            return self._outside(((model, on_host(z)) for z in each), held, len(W))

    def _copied(self, split: Split) -> tuple[Any, Targets]:
        """The held-out rows in host memory: as the user gave them, or else encoded."""
        if not is_in_memory(self._X):
            matrices, targets = zip(*split.map_held_out(self._source, _on_host), strict=True)
            return stacked(matrices), joined(targets)
        given, X = self._source.map_targets(as_given)[0].map(on_host), on_host(self._X)
        X = X.tocsr() if is_sparse(X) else X if is_frame(X) else np.asarray(X)
        rows = split.held_out_numbers(given)
        return _safe_indexing(X, rows), given.take(rows)

    def _fitted(self, solutions: list[Solution], X: Any, held: Targets) -> Any:
        """It adds the held-out rows' offset, unless it is given another."""
        model = copy(self._model)
        model._keep(solutions)
        model._record_columns(X, self._source.schema)
        model._apply = partial(_with_offset, model._apply, held.offset)
        return model

    def _outside(self, calls: Iterator[tuple[Any, Any]], held: Targets, count: int) -> np.ndarray:
        """By scikit-learn's scorer or the user's, from a model and an X for each alpha."""
        y, weight, offset, _ = held.map(on_host)
        if y.dtype == object and not isinstance(y[0], str):
            y = np.array(y.tolist())  # scikit-learn takes objects only for text
        extra = {}
        taken = signature(getattr(self._scorer, "_score_func", self._scorer)).parameters
        takes_any = any(each.kind is Parameter.VAR_KEYWORD for each in taken.values())
        if weight is not None and (takes_any or "sample_weight" in taken):
            extra["sample_weight"] = weight
        if offset is not None and "offset" in signature(self._scorer).parameters:
            extra["offset"] = offset
        try:
            return np.array([float(self._scorer(model, X, y, **extra)) for model, X in calls])
        except ValueError as error:
            if y.ndim > 1 or set(getattr(self._model, "classes_", ())) <= set(y):
                raise
            warnings.warn(f"a fold that lacks a class has no score: {error}", stacklevel=2)
            return np.full(count, math.nan)


def _checked(scoring: Any) -> Any:
    if isinstance(scoring, str):
        return get_scorer(scoring)
    if not callable(scoring):
        raise ValueError(f"scoring must be one scorer's name, a callable or None, not {scoring!r}")
    if getattr(scoring, "__module__", "").startswith("sklearn.metrics.") and isfunction(scoring):
        raise ValueError(f"scoring is a metric: pass make_scorer({scoring.__name__}), or a name")
    return scoring


def _on_scores(model: Any) -> Any:
    """A model that predicts from scores as this one does from X."""
    model = copy(model)
    model.coef_, model._apply = None, _finished
    return model


def _finished(finish: Callable[[Any], Any], scores: Any, offset: None = None) -> Any:
    return finish(scores)


def _with_offset(apply: Callable[..., Any], own: Any, finish: Any, X: Any, offset: Any) -> Any:
    return apply(finish, X, own if offset is None else offset)


def _by_model(lines: Any, models: int, targets: Targets) -> Iterator[Any]:
    """Each model's scores, in the shape of its `decision_function`."""
    for own in lines.reshape(models, -1, lines.shape[1]):
        z = own[0] if len(own) == 1 else own.T
        yield z if targets.offset is None else prediction.shifted(z, targets.offset)


def _summed(scorer: Any, model: Any, W: np.ndarray, *run: Any) -> np.ndarray:
    """The weight of a run of rows, and that times each model's score."""
    lines, held = scores_of(W, *run)
    scores = [scorer(model, z, held.y, held.weight) for z in _by_model(lines, len(W), held)]
    return held.total_weight() * np.array([1, *scores])


def _on_host(blocks: Iterator[Block], targets: Targets) -> tuple[Any, Targets]:
    return stacked([block.to_host().X for block in blocks]), targets
