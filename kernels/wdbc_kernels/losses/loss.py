"""The Loss type, and the decorator that makes one from a plain function."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import NamedTuple

import numpy as np

from ..caching import cached_property
from .expr import Formula, Operand, trace

LINKS = (None, "log", "logit", "probit", "cloglog")


class Limit(NamedTuple):
    """The range of a parameter, with its ends if `closed`."""

    name: str
    low: float
    high: float
    closed: bool

    def allows(self, value: float) -> bool:
        return self.low < value < self.high or (self.closed and value in (self.low, self.high))

    def __str__(self) -> str:
        ends = self.low, self.high
        return ("from {} to {}" if self.closed else "above {} and below {}").format(*ends)


@dataclass(frozen=True, repr=False)
class Loss:
    """A loss of the score z and the target y. Call it to set parameters: `huber(delta=2.0)`."""

    name: str
    formula: Formula
    margin: bool
    smooth: bool
    parameters: tuple[tuple[str, float | None], ...] = ()
    positive: tuple[str, ...] = ()
    link: str | None = None  # with "log", a prediction is exp(z)
    limits: tuple[Limit, ...] = ()
    outputs: int = 1  # scores a row; with more it is softmax, and `formula` is that for two classes

    def __call__(self, **values: float) -> Loss:
        parameters = dict(self.parameters)
        for name, value in values.items():
            if name not in parameters:
                known = ", ".join(parameters) or "none"
                raise TypeError(f"loss {self.name} has no parameter {name!r}; it has: {known}")
            if not isinstance(value, Real) or not math.isfinite(value):
                raise ValueError(f"{name} of loss {self.name} must be a finite number: {value!r}")
            if name in self.positive and value <= 0:
                raise ValueError(f"{name} of loss {self.name} must be above 0, not {value}")
            for limit in self.limits:
                if limit.name == name and not limit.allows(value):
                    raise ValueError(f"{name} of loss {self.name} must be {limit}, not {value}")
            parameters[name] = float(value)
        return replace(self, parameters=tuple(parameters.items()))

    @cached_property
    def values(self) -> np.ndarray:
        """The parameters as the kernels read them."""
        for name, value in self.parameters:
            if value is None:
                raise ValueError(f"loss {self.name} needs a value: write {self.name}({name}=...)")
        return np.array([value for _, value in self.parameters], dtype=np.float64)

    def __hash__(self) -> int:
        return hash((self.formula.digest, self.parameters))

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value}" for name, value in self.parameters)
        return f"{self.name}({settings})" if settings else self.name


def define_loss(
    *,
    margin: bool = False,
    smooth: bool = True,
    positive: Sequence[str] = (),
    link: str | None = None,
) -> Callable[[Callable[..., Sequence[Operand]]], Loss]:
    """Turn `function(z, y, *parameters) -> (value, slope, curvature)` into a loss for any backend.

    Slope and curvature are the first and second derivatives in z. `margin` says that y must be ±1,
    `smooth` that the slope is continuous, and `positive` names parameters that must be above 0.
    With `link="log"`, a regressor predicts exp(z), and with another link its inverse likewise.
    """
    if link not in LINKS:
        raise ValueError(f"link must be one of {', '.join(map(repr, LINKS))}, not {link!r}")

    def define(function: Callable[..., Sequence[Operand]]) -> Loss:
        arguments = list(inspect.signature(function).parameters.values())
        if len(arguments) < 2:
            raise TypeError("a loss takes the score z and the target y, then its parameters")
        extra = arguments[2:]
        names = [argument.name for argument in extra]
        for name in positive:
            if name not in names:
                raise TypeError(f"loss {function.__name__} has no parameter {name!r}")
        formula = trace(
            lambda z, y, *values: function(z, y, **dict(zip(names, values, strict=True))),
            len(arguments),
        )
        unset = tuple((name, None) for name in names)
        loss = Loss(function.__name__, formula, margin, smooth, unset, tuple(positive), link)
        return loss(**{each.name: each.default for each in extra if each.default is not each.empty})

    return define
