"""How far a method for smooth losses is to go."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .certificate import Certifier
from .problem import Point, Problem
from .requests import Task


class IllConditionedError(Exception):
    """The columns agree so nearly that their Hessian has lost its digits."""


class Goal(NamedTuple):
    """By default a proof. A stage on the way needs only an estimated `gap`, or a small `slope`."""

    certifier: Certifier
    gap: float | None = None
    slope: float = 0.0  # in the steepest entry of v
    iterations: int = 0  # Newton's most, if they are a detail of another method, and not reported
    width: float = 0.0  # over which the loss's corners are rounded
    may_rotate: bool = False  # whether the caller handles IllConditionedError
    kept: list[Any] | None = None  # a curvature or a preconditioner for the next alpha

    @property
    def claims(self) -> bool:
        return self.gap is None

    def allowed(self, point: Point) -> float:
        return self.certifier.allowed(point) if self.gap is None else self.gap


Minimiser = Callable[[Problem, np.ndarray, Goal], Task[Point]]
