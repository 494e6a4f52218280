"""What every solver returns."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

Stop = Literal["converged", "max_iter", "stalled", "separable"]

_MESSAGES: dict[Stop, str] = {
    "converged": "converged",
    "max_iter": "ran out of iterations before converging: raise max_iter, or use solver='auto'",
    "stalled": "could not lower the objective further, short of tol: raise tol or alpha",
    "separable": (
        "the classes are separable, so without a penalty there is no optimum: this model "
        "separates them; set alpha above 0 for a well-defined one"
    ),
}


@dataclass(frozen=True, eq=False)
class Solution:
    """A fitted linear function, and how it was reached."""

    coef: np.ndarray
    intercept: float
    solver: str
    backend: str
    stop: Stop
    n_iter: int
    passes: float  # reads of the data; a read of a sample counts as its share of the rows
    history: np.ndarray = field(repr=False)  # the objective after each iteration
    seconds: np.ndarray = field(repr=False)  # when each entry of `history` was reached
    rank: int | None = None  # of the (centred) columns, from the closed form

    @property
    def objective(self) -> float:
        return float(self.history[-1])

    @property
    def converged(self) -> bool:
        return self.stop == "converged"

    @property
    def message(self) -> str:
        """Why the solver stopped, with advice."""
        return _MESSAGES[self.stop]
