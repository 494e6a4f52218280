"""The problem, the methods and their driver. They know rows and backends only by protocols."""

import math
import sys
from typing import Any

from wdbc_kernels.losses import half_squared

from ..rows import open_source
from ..rows.targets import Numbers
from .certificate import Certifier
from .context import solving
from .driver import certify, run
from .methods import stochastic
from .methods.closed_form import closed_form
from .penalty import Penalty
from .problem import Problem
from .settings import check_flag, check_number
from .solution import Solution
from .trace import Trace

sys.modules[f"{__name__}.stochastic"] = stochastic  # its name in released pickles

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
) -> Solution:
    """Minimise Σ weight · (x·w − y)² + ridge · ‖w‖², with the intercept unpenalised.

    If the columns do not determine w, the result is the w of least norm, and its `rank` says so.
    """
    ridge, intercept = check_number("ridge", ridge), check_flag("intercept", intercept)
    rows = open_source(X, y, sample_weight, backend).rows(Numbers())
    penalty, trace = Penalty(l2=ridge / (rows.total_weight or 1)), Trace()
    problem, trace.unit = (
        Problem(rows, half_squared, intercept, penalty, trace),
        2 * rows.total_weight,
    )
    method = closed_form(problem, compensate=math.prod(rows.shape) <= _MOST_ALWAYS_COMPENSATED)
    with solving(rows):
        return run([problem], [certify(Certifier(problem, _TOL), method, max_iter=1)])[0]
