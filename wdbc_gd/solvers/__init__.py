"""Solvers, one algorithm a file. They know rows and backends only by their protocols."""

import math
from typing import Any

from wdbc_kernels.losses import half_squared

from ..rows import open_source
from ..rows.targets import Numbers
from .closed_form import closed_form
from .context import solving
from .problem import Problem
from .settings import check_flag, check_number
from .solution import Solution
from .trace import Trace

_MOST_ALWAYS_COMPENSATED = 1 << 18  # entries of X, up to which the last digits are nearly free


def least_squares(
    X: Any,
    y: Any = None,
    *,
    ridge: float = 0.0,
    sample_weight: Any = None,
    intercept: bool = False,
    backend: str = "auto",
) -> Solution:
    """Minimise Σ weight · (x·w − y)² + ridge · ‖w‖², with the intercept unpenalised.

    If the columns do not determine w, the result is the w of least norm, and its `rank` says so.
    """
    ridge, intercept = check_number("ridge", ridge), check_flag("intercept", intercept)
    rows = open_source(X, y, sample_weight, backend).rows(Numbers())
    problem = Problem(rows, half_squared, intercept, 0.0, ridge / (rows.total_weight or 1), Trace())
    with solving(rows):
        small = math.prod(rows.shape) <= _MOST_ALWAYS_COMPENSATED
        return closed_form(problem, 2 * rows.total_weight, compensate=small)
