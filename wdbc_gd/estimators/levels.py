"""Without a penalty, a category's coefficients are fixed only up to a constant."""

from dataclasses import replace
from operator import methodcaller

import numpy as np

from wdbc_kernels.losses import half_squared

from ..io.schema import Schema
from ..solvers.problem import Problem
from ..solvers.solution import Solution


def with_centred_levels(solution: Solution, problem: Problem, schema: Schema) -> Solution:
    """The constants of least norm, so that an unseen level means the same under every method."""
    zeros = np.zeros(schema.width + 1)
    weights = problem.rows.fold(methodcaller("hessian_diagonal", half_squared, zeros, zeros[:-1]))
    coef, categories, start = np.atleast_2d(solution.coef).copy(), [], 0
    for feature in schema.listed_features():
        places = np.arange(start, start := start + feature.width)
        if feature.categories is not None:
            categories.append(places[weights[places] > 0])
            coef[:, places[weights[places] <= 0]] = 0
    shifts = np.array([coef[:, places].mean(axis=1) for places in categories])
    if not problem.intercept:  # then the shifts must cancel
        shares = 1 / np.array([[len(places)] for places in categories])
        shifts -= shares / shares.sum() * shifts.sum(axis=0)
    for places, shift in zip(categories, shifts, strict=True):
        coef[:, places] -= shift[:, None]
    moved = shifts.sum(axis=0) * problem.intercept
    intercept = solution.intercept + (moved if solution.coef.ndim == 2 else float(moved[0]))
    return replace(solution, coef=coef.reshape(solution.coef.shape), intercept=intercept)
