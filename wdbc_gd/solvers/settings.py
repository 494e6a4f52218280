"""How to solve, checked once."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

SOLVERS = ("auto", "gd", "sgd")
_DECAY_POWERS = {"constant": 0.0, "inverse_sqrt": 0.5, "inverse": 1.0}
_DECAY_UPDATES = 100


def check_number(name: str, value: Any, most: float = math.inf, positive: bool = False) -> float:
    is_number = isinstance(value, (float, int, Real)) and math.isfinite(value)
    if not is_number or not 0 <= value <= most or (positive and value == 0):
        wanted = "above 0" if positive else "0 or more" if most == math.inf else f"0 to {most:g}"
        raise ValueError(f"{name} must be a finite number, {wanted}, not {value!r}")
    return float(value)


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def _check_count(name: str, value: Any) -> None:
    if not isinstance(value, (int, Integral)) or value < 1:
        raise ValueError(f"{name} must be a whole number, 1 or more, not {value!r}")


def _check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"unknown {name} {value!r}: choose from {', '.join(choices)}")


@dataclass(frozen=True)
class Settings:
    """The estimators' parameters of the same names."""

    solver: str
    tol: float
    max_iter: int | None
    step: float | None
    schedule: str | None
    batch_size: int
    average: bool
    shuffle: bool

    def __post_init__(self) -> None:
        _check_choice("solver", self.solver, SOLVERS)
        check_number("tol", self.tol)
        _check_count("batch_size", self.batch_size)
        check_flag("average", self.average)
        check_flag("shuffle", self.shuffle)
        if self.max_iter is not None:
            _check_count("max_iter", self.max_iter)
        if self.step is not None:
            check_number("step", self.step, positive=True)
        if self.schedule is not None:
            _check_choice("schedule", self.schedule, _DECAY_POWERS)

    def decay(self, done: int, count: int, decays: bool) -> np.ndarray:
        """Factors on the step for the next updates. `decays` is the solver's own preference."""
        own = "inverse_sqrt" if decays and self.step is None else "constant"
        ages = 1 + np.arange(done, done + count) / _DECAY_UPDATES
        return 1 / ages ** _DECAY_POWERS[self.schedule or own]
