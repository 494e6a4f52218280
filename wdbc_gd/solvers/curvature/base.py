"""What Newton's method and L-BFGS ask of a curvature."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from ..problem import Problem
from ..requests import Task


class Curvature(Protocol):
    """The Hessian of the loss and the ridge, on some entries of v. The others are held still."""

    entries: np.ndarray | slice
    diagonal: np.ndarray

    def step(
        self, v: np.ndarray, gradient: np.ndarray, forcing: float
    ) -> Task[tuple[np.ndarray, float]]:
        """To the minimum of the model and the penalty; and the curvature along that step.

        It may leave the share `forcing` of the slopes.
        """

    def updated(self, step: np.ndarray, change: np.ndarray) -> "Curvature | None":
        """For the point after a step, over which the gradient changed so; None to measure anew."""


# At a v, on these coefficients (None is all) and the intercepts.
Measure = Callable[[Problem, np.ndarray, np.ndarray | None], Task[Curvature]]

# A cheap inverse of the Hessian, times a vector.
Preconditioner = Callable[[np.ndarray], np.ndarray]
