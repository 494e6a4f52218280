"""The problem, the methods and their driver. They know rows and backends only by protocols."""

import math
from typing import Any

from wdbc_kernels.losses import half_squared

from ..rows import open_source
from ..rows.targets import numeric_targets
from .certificate import Certifier
from .context import solving
from .driver import certify, run
from .methods.closed_form import closed_form
from .penalty import Penalty
from .problem import Problem
from .settings import check_flag, check_number
from .sharing import in_groups
from .solution import Solution
from .trace import Trace

_MOST_ALWAYS_COMPENSATED = 1 << 18  # entries of X, up to which the last digits are nearly free
_TOL = 1e-8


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
    jobs = [(source, encode) for encode in numeric_targets(source.targets)]
    solutions: list[Solution] = []
    shared: dict[str, Any] = {}
    for group in in_groups(jobs, hessians=False):
        weight, small = group[0].total_weight, math.prod(group[0].shape) <= _MOST_ALWAYS_COMPENSATED
        penalty = Penalty(l2=ridge / (weight or 1))
        problems = [Problem(rows, half_squared, intercept, penalty, Trace()) for rows in group]
        for problem in problems:
            problem.shared, problem.trace.unit = shared, 2 * weight
        tasks = [
            certify(Certifier(each, _TOL, direct=True), closed_form(each, small), 1)
            for each in problems
        ]
        with solving(group[0]):
            solutions += run(problems, tasks)
    return solutions if len(solutions) > 1 else solutions[0]
