"""What a fit settles about a category's levels: their constant, and their mean effect."""

import warnings
from dataclasses import replace
from operator import methodcaller
from typing import Any

import numpy as np

from wdbc_kernels.backend import Block
from wdbc_kernels.losses import half_squared

from ..design.schema import Schema
from ..rows import Source
from ..rows.targets import Targets
from ..solvers.problem import Problem
from ..solvers.solution import Solution


def with_centred_levels(solution: Solution, problem: Problem, schema: Schema) -> Solution:
    """Without a penalty they are fixed up to a constant. Every method gets that of least norm."""
    zeros = np.zeros(schema.width + 1)
    weights = problem.rows.reduce(methodcaller("hessian_diagonal", half_squared, zeros, zeros[:-1]))
    coef, categories = np.atleast_2d(solution.coef).copy(), []
    for _, _, own in schema.categories:
        places = np.arange(own.start, own.stop)
        categories.append(places[weights[own] > 0])
        coef[:, places[weights[own] <= 0]] = 0
    shifts = np.array([coef[:, places].mean(axis=1) for places in categories])
    if not problem.intercept:  # then the shifts must cancel
        shares = 1 / np.array([[len(places)] for places in categories])
        shifts -= shares / shares.sum() * shifts.sum(axis=0)
    for places, shift in zip(categories, shifts, strict=True):
        coef[:, places] -= shift[:, None]
    moved = shifts.sum(axis=0) * problem.intercept
    intercept = solution.intercept + (moved if solution.coef.ndim == 2 else float(moved[0]))
    return replace(solution, coef=coef.reshape(solution.coef.shape), intercept=intercept)


def with_fitted_levels(
    source: Source, solutions: list[Solution], earlier_weight: float = 0.0
) -> Schema | None:
    """The source's schema with what an unseen level's effect is the mean of.

    `earlier_weight` is that of the rows behind its shares, if these rows add to them.
    """
    schema = source.schema
    if schema is None or not schema.has_levels:
        return schema
    totals = None
    if earlier_weight or any(source.map_targets(_is_weighted)):
        totals = np.sum(source.map_rows(_column_totals), axis=0)
    separated = [own for each in solutions for own in [_separated(each)] * np.size(each.intercept)]
    features = list(schema.listed)
    for at, feature, places in schema.categories:
        if totals is not None and feature.spelling:
            weights = earlier_weight * feature.shares + totals[places]
            feature = replace(feature, means=(weights / (weights.sum() or 1)).tolist())
        if not earlier_weight:
            inside = range(places.start, places.stop)
            levels = [[k - places.start for k in own if k in inside] for own in separated]
            feature = replace(feature, separated=levels if any(levels) else None)
        features[at] = feature
    return replace(schema, features=features)


def _separated(solution: Solution) -> list[int]:
    """The encoded columns whose coefficients have no optimum."""
    return [int(at) for at in solution._separating]


def _is_weighted(targets: Targets) -> bool:
    return targets.weight is not None


def _column_totals(block: Block, targets: Targets) -> np.ndarray:
    weights = np.ones(block.shape[0]) if targets.weight is None else targets.weight
    return block.rmatmat(block.backend.array_module.asarray(weights, np.float64)[None])[0]


def warn_of_absorbed(schema: Schema | None, name: str) -> None:
    absorbed = [each for each in schema.features or () if each.absorbed_by] if schema else []
    if absorbed:
        pairs = "; ".join(
            f"{each.name!r} within those of {each.absorbed_by!r}" for each in absorbed
        )
        warnings.warn(
            f"{name}: a column that is constant within a category's levels has no effect of its "
            f"own, so its coefficient means nothing: {pairs}. Leave it out, or set alpha above 0",
            stacklevel=5,
        )


def add_levels(model: Any, schema: Schema) -> None:
    """Give the model the schema's new levels, each with the effect that it had while unseen."""
    old: Schema = model._schema
    coef = np.atleast_2d(model.coef_)
    sources: list[int] = []  # each coefficient's place before, or −1
    effects = np.zeros((len(coef), schema.width))
    for before, after, start in zip(old.listed, schema.listed, old.starts, strict=False):
        own = list(range(start, start + before.width))
        if after.width > before.width:
            known, new = len(before.categories or ()), len(after.categories or ())
            effect = before.unseen_effect(coef[:, own])
            effects[:, len(sources) : len(sources) + after.width] = effect[:, None]
            own = [*own[:known], *[-1] * (new - known), *own[known:], -1][: after.width]
        sources += own
    is_new = np.array(sources) < 0
    table = np.column_stack(
        [np.where(is_new, effects, coef[:, sources]), np.ravel(model.intercept_)]
    )
    model._set_table(table)
    if seen := model._seen:
        center, squares = (np.where(is_new, 0, x[sources]) for x in (seen.center, seen.squares))
        model._seen = replace(seen, center=center, squares=squares)
    model._progress = ()
    model._record_columns(None, schema)
