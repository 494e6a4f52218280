"""Bursts of coordinate descent on a matrix in host memory. A backend need not offer them."""

from typing import Any, Protocol

import numpy as np

from .losses.loss import Loss

# What dual descent keeps for each row, side by side, so that a visit reads one cache line.
# The row's line lies below its loss, and touches it: θ · score + HEIGHT.
TARGET, REACH, LENGTH, THETA, HEIGHT, GAP, REST, STILL = range(8)
ROW_FIELDS = 8


class Coordinates(Protocol):
    """In dual descent, w = −Σ REACH · θ · x, and the intercept moves as a column of `ones` would.

    LENGTH is ‖x‖², and a row of REACH 0 is left out. Visiting a row makes its θ optimal, and notes
    in GAP its share of the duality gap just before. A row that stays STILL takes a REST.
    """

    def squared_lengths(self, X: Any) -> np.ndarray: ...

    def dual_epoch(
        self, X: Any, loss: Loss, rows: np.ndarray, order: np.ndarray, w: np.ndarray, ones: float
    ) -> None:
        """Visit the rows in `order`. Changes `rows` and w."""

    def dual_block(
        self, gram: np.ndarray, loss: Loss, rows: np.ndarray, scores: np.ndarray, sweeps: int
    ) -> None:
        """Visit a few rows many times, on their products. Changes `rows` and `scores`."""

    def dense_minima(
        self, columns: np.ndarray, slopes: np.ndarray, aims: np.ndarray, coefs: np.ndarray
    ) -> int:
        """Minimise slopes · p + ½ ‖p @ columns‖² + a penalty, where p moves the first of `coefs`.

        Each of `aims` has five rows, with an entry for each column: l1, l2, the steepest slope
        allowed, and two bounds. Its minimum goes to that row of `coefs`. Returns the sweeps.
        """


def coordinates_of(backend: Any) -> Coordinates | None:
    return getattr(backend, "coordinates", None)
