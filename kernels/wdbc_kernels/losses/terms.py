"""A loss's terms, row by row, in NumPy."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from .expr import Formula
from .loss import Loss
from .render import python_source
from .softmax import class_curvatures, probabilities, softmax_terms


@cache
def _numpy_function(formula: Formula) -> Callable[..., tuple[Any, Any, Any]]:
    scope: dict[str, Any] = {
        name: getattr(np, name) for name in ("exp", "log", "log1p", "sqrt", "where")
    }
    scope["constant"] = lambda like, value: like.dtype.type(value)
    exec(python_source(formula, "terms"), scope)
    return scope["terms"]


@np.errstate(all="ignore")  # inf and NaN are results here, which callers look for
def loss_terms(
    loss: Loss, z: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None
) -> list[np.ndarray]:
    """Each row's weighted value, slope and curvature.

    Softmax has a line of scores for each class, and so of slopes and of the Hessian's diagonal.
    """
    if loss.outputs > 1 and z.ndim == 2:
        return [*softmax_terms(z, y, weights), class_curvatures(probabilities(z), weights)]
    terms = _numpy_function(loss.formula)(z, y.astype(z.dtype, copy=False), loss.values)
    if weights is not None:
        weights = weights.astype(z.dtype, copy=False)
        return [np.where(weights == 0, 0, weights * term) for term in terms]
    return [term if term.ndim else np.full_like(z, term) for term in terms]
