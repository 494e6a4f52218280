"""What a link and an offset ask of a fit, before it and after it."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from wdbc_kernels.losses import is_built_in
from wdbc_kernels.losses.loss import Loss

from ..rows import Source
from ..rows.offsets import OffsetSource
from ..rows.targets import times
from ..solvers.solution import Solution


def unit_of(source: Source) -> float:
    """The user's objective, over that of the source's rows."""
    return source.unit if isinstance(source, OffsetSource) else 1.0


def unfolded(solution: Solution, source: OffsetSource, encode: Any) -> Solution:
    solution = replace(solution, intercept=solution.intercept - source.shift)
    if not (constant := source.constant(encode)):
        return solution
    history, gap = solution.history + constant, solution.gap
    if gap:
        gap = gap * abs(solution.objective / history[-1]) if history[-1] else math.inf
    return replace(solution, history=history, gap=gap)


def log_of_mean(source: Source, encode: Any, loss: Loss) -> float:
    """The best constant score under a log link."""
    total, weight = np.sum(source.map_encoded(encode, _totals), axis=0)
    if weight and not total and is_built_in(loss):
        raise ValueError(f"every target is 0, so loss {loss.name} has no optimum")
    return math.log(total / weight) if 0 < total < math.inf else 0.0


def _totals(y: Any, weights: Any) -> tuple[float, float]:
    weight = len(y) if weights is None else weights.sum(dtype=np.float64)
    return float(times(y, weights).sum(dtype=np.float64)), float(weight)
