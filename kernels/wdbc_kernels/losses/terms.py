"""A loss's terms, row by row, in NumPy."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from .expr import Formula, trace
from .loss import Loss
from .render import python_source
from .softmax import class_curvatures, probabilities, softmax_terms

# Rows at a time, as a formula holds a vector for each of its steps.
_HOST_STRIP, _GPU_STRIP = 1 << 13, 1 << 20
_FEW_STEPS = 8  # with no more, copying the strips costs more than it saves


@cache
def _numpy_function(formula: Formula) -> Callable[..., tuple[Any, Any, Any]]:
    scope: dict[str, Any] = {
        name: getattr(np, name) for name in ("exp", "log", "log1p", "sqrt", "where")
    }
    scope["constant"] = lambda like, value: like.dtype.type(value)
    exec(python_source(formula, "terms"), scope)
    return scope["terms"]


@cache
def _of_curvature(formula: Formula, parameters: int) -> Formula:
    return trace(lambda *inputs: (inputs[0], inputs[0], formula(*inputs)[2]), 2 + parameters)


def loss_curvatures(
    loss: Loss, z: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Without the steps that only the value and the slope need, which are most of a deviance's."""
    # The scores stand in for those two, as they take no room.
    bare = replace(loss, formula=_of_curvature(loss.formula, len(loss.parameters)))
    return loss_terms(bare, z, y, weights)[2]


@np.errstate(all="ignore")  # inf and NaN are results here, which callers look for
def loss_terms(
    loss: Loss, z: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None
) -> list[np.ndarray]:
    """Each row's weighted value, slope and curvature.

    Softmax has a line of scores for each class, and so of slopes and of the Hessian's diagonal.
    """
    if loss.outputs > 1 and z.ndim == 2:
        return [*softmax_terms(z, y, weights), class_curvatures(probabilities(z), weights)]
    strip = _HOST_STRIP if isinstance(z, np.ndarray) else _GPU_STRIP
    if (
        z.ndim == 1
        and len(z) > strip
        and len(loss.formula.steps) > _FEW_STEPS
        and y.shape == z.shape
    ):
        whole = [np.empty_like(z) for _ in range(3)]
        for rows in (slice(start, start + strip) for start in range(0, len(z), strip)):
            own = loss_terms(loss, z[rows], y[rows], None if weights is None else weights[rows])
            for term, part in zip(whole, own, strict=True):
                term[rows] = part
        return whole
    terms = _numpy_function(loss.formula)(z, y.astype(z.dtype, copy=False), loss.values)
    if weights is not None:
        weights = weights.astype(z.dtype, copy=False)
        return [np.where(weights == 0, 0, weights * term) for term in terms]
    return [term if term.ndim else np.full_like(z, term) for term in terms]
