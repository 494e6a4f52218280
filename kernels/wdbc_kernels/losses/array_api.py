"""A loss's terms in any library that follows the array API, for backends from outside."""

from collections.abc import Callable
from functools import cache
from typing import Any

from .expr import Formula
from .render import python_source


@cache
def terms_function(formula: Formula, xp: Any) -> Callable[[Any, Any, Any], tuple[Any, Any, Any]]:
    """`terms(z, y, parameters)` gives each row's value, slope and curvature, in namespace `xp`.

    `formula` and `parameters` are a loss's `formula` and `values`.
    """
    scope = {name: getattr(xp, name) for name in ("exp", "log", "log1p", "sqrt", "where")}
    scope["constant"] = lambda like, value: xp.full_like(like, value)
    exec(python_source(formula, "terms"), scope)
    return scope["terms"]
