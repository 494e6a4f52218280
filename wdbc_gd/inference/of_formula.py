"""`glm`: fit a formula to a frame, and find its errors."""

import math
import sys
from collections import ChainMap
from typing import Any

import numpy as np

from wdbc_kernels.losses import get_loss, negative_binomial, poisson
from wdbc_kernels.losses.loss import Loss
from wdbc_kernels.storage.grouped import GroupedMatrix

from ..design.factors import Evaluator
from ..rows import Source, open_source
from ..rows.offsets import OffsetSource
from ..rows.targets import OneAgainstRest, as_given
from ..solvers import ElasticNet, minimise, solving
from .basis import TermColumns, single_columns
from .clusters import Clusters, listed, name_of
from .covariance import Absorbed, errors_of
from .family import Family
from .maximum import maximise, require_events
from .predictor import Predictor
from .report import summarised
from .result import Summary
from .sample import FormulaSample
from .theta import ThetaScores, with_best_theta


def glm(
    formula: str,
    data: Any,
    loss: str | Loss = "half_squared",
    *,
    offset: Any = None,
    weights: Any = None,
    errors: str = "model",
    cluster: Any = None,
    backend: str = "auto",
) -> Summary:
    """Fit "target ~ terms | absorbed categories", and report the terms with their errors.

    `offset`, `weights` and `cluster` are columns' names or arrays, and `cluster` may list two.
    `errors` is "model" or "robust". The loss "negative_binomial" estimates its theta.
    """
    ways, caller = listed(errors, cluster), sys._getframe(1)
    finds_theta = (loss := get_loss(loss)) is negative_binomial
    family = Family.of(poisson if finds_theta else loss)
    evaluate = Evaluator(ChainMap(caller.f_locals, caller.f_globals))
    sample = FormulaSample(formula, data, evaluate, loss, weights, offset, ways)
    matrix, (y, weight, shift, cells) = sample.matrix, sample.targets

    source = open_source(sample.X, y, weight, backend, offset=shift, groups=cells)
    rows = source.rows(as_given)
    block = next(rows.blocks())
    categories = block.backend.place(GroupedMatrix(sample.codes)) if sample.codes else None
    terms = TermColumns(matrix.names, matrix.intercept, (), categories, single_columns(sample.X))
    start = _near_maximum(source, family, y, matrix.intercept or bool(sample.codes))
    with solving(rows):
        found = maximise(rows, terms, family, start)
        found = with_best_theta(found) if finds_theta else found
        theta = None if found.at.family == family else ThetaScores.of(found)

        used = found.at.weights(block) > 0 if found.separated_rows else slice(None)
        labels = [way[cells[used]] for way in sample.clusters]
        absorbed = [_absorbed(each.codes[used], labels) for each in sample.codes]
        clusters = Clusters(source, sample.clusters, [*map(name_of, ways)]) if ways else None
        return summarised(
            found,
            errors_of(found, errors, clusters, absorbed, theta),
            sample.dropped,
            sample.separated_terms(),
            loss=loss.name,
            absorbed={x.name: own.levels for x, own in zip(matrix.absorbed, absorbed, strict=True)},
            _predict=Predictor.of(found, sample, evaluate, offset),
            **{"theta": math.inf} if finds_theta and not theta else {},
        )


def _near_maximum(source: Source, family: Family, y: np.ndarray, intercept: bool) -> np.ndarray:
    """By the solvers. Least squares needs none: the first of Newton's steps solves it."""
    require_events(family, y.sum())
    if family.is_normal:
        return np.zeros(source.columns + 1)
    has_labels = family.has_shares and bool(family.at_limit(y).all())
    loss, shift = family.of_labels if has_labels else family.loss, 0.0
    if source.has_offsets:
        source = shifted = OffsetSource(source, loss, may_shift=intercept)
        loss, shift = shifted.loss, shifted.shift
    rows = source.rows(OneAgainstRest(np.array([0, 1]), 1) if has_labels else as_given)
    solution = minimise(rows, loss, ElasticNet(), intercept)
    return np.append(solution.coef, solution.intercept - shift)


def _absorbed(codes: np.ndarray, clusters: list[np.ndarray]) -> Absorbed:
    def is_nested(cluster: np.ndarray, rows: slice) -> bool:
        of_level = np.zeros(len(counts), cluster.dtype)
        of_level[codes[rows]] = cluster[rows]
        return np.array_equal(of_level[codes[rows]], cluster[rows])

    counts = np.bincount(codes)
    nested = (is_nested(each, slice(4096)) and is_nested(each, slice(None)) for each in clusters)
    return Absorbed(int(np.count_nonzero(counts)), any(nested))
