"""The problem, the methods and their driver. They know rows and backends only by protocols."""

import math
from typing import Any

import numpy as np

from wdbc_kernels.losses import half_squared
from wdbc_kernels.losses.loss import Loss

from ..rows import Rows, Source, open_source
from ..rows.targets import numeric_targets
from .auto import Solver
from .certificate import Certifier
from .context import solving
from .curvature.normal_equations import normal_equations
from .driver import certify, run
from .methods.closed_form import closed_form
from .penalties import ElasticNet, Penalty
from .problem import Problem
from .settings import check_flag, check_number
from .sharing import Shared, in_groups
from .solution import Solution
from .trace import Trace

__all__ = ["ElasticNet", "least_squares", "minimise", "normal_equations", "solving"]

_MOST_ALWAYS_COMPENSATED = 1 << 18  # entries of X, up to which the last digits are nearly free
_TOL = 1e-8


def minimise(
    rows: Rows, loss: Loss, penalty: Penalty, intercept: bool, tol: float = _TOL
) -> Solution:
    """Any loss and any penalty, to a proved optimum."""
    problem = Problem(rows, loss, intercept, penalty, Trace())
    with solving(rows):
        return run([problem], [Solver(tol, None, Shared()).solve(problem, np.zeros(1))])[0]


def least_squares(
    X: Any,
    y: Any = None,
    *,
    ridge: float = 0.0,
    sample_weight: Any = None,
    intercept: bool = False,
    backend: str = "auto",
) -> Any:
    """Minimise Σ weight · (x·w − y)² + ridge · ‖w‖², with the intercept unpenalised.

    If the columns do not determine w, the result is the w of least norm, and its `rank` says so.
    It is a `Solution`, or if y has several columns a list with one for each.
    """
    ridge, intercept = check_number("ridge", ridge), check_flag("intercept", intercept)
    source = open_source(X, y, sample_weight, backend, many=True)
    solutions = closed_forms(source, [ridge] * source.targets, intercept, Shared())
    return solutions if len(solutions) > 1 else solutions[0]


def closed_forms(source: Source, ridges: Any, intercept: bool, shared: Shared) -> list[Solution]:
    """As `least_squares`, with a ridge for each target."""
    jobs = [(source, encode) for encode in numeric_targets(source.targets)]
    solutions: list[Solution] = []
    for group in in_groups(jobs, hessians=False):
        weight, small = group[0].total_weight, math.prod(group[0].shape) <= _MOST_ALWAYS_COMPENSATED
        problems = [
            Problem(rows, half_squared, intercept, ElasticNet(ridge=ridge / (weight or 1)), Trace())
            for rows, ridge in zip(group, map(float, ridges[len(solutions) :]), strict=False)
        ]
        for problem in problems:
            problem.trace.unit = 2 * weight
        tasks = [
            certify(Certifier(each, _TOL, direct=True), closed_form(each, shared, small), 1)
            for each in problems
        ]
        with solving(group[0]):
            solutions += run(problems, tasks)
    return solutions
