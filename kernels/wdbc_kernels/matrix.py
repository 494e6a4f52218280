"""The algebra of a matrix that a backend holds. It knows nothing of targets or losses.

Every operation is on the rows (x, 1), so the intercept is last and is never stored. Arrays with an
entry for each row live where the rows do. Sums over rows are float64, and blocks of rows just add.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np


class Capabilities(NamedTuple):
    """What a block can do beyond the protocol. Methods that need one are chosen only if it has."""

    float32_passes: bool = False  # passes without `precise` are much the faster
    float32_classes: float = math.inf  # with so many, so is `softmax_sums`, however far X is from 0
    tf32_classes: float = math.inf  # with so many, the fast `softmax_sums` keeps 11 bits of a slope
    float32_sandwich: bool = False  # `float32_sandwich`, as `sandwich` in half the time
    coordinates: bool = False  # its backend has `coordinates`, which can read its X
    dual_sums: bool = False  # it sums the certificate's terms itself


class Matrix(Protocol):
    @property
    def X(self) -> Any:
        """The matrix where it lives. Placing it again copies nothing."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def sparse(self) -> bool: ...

    @property
    def capabilities(self) -> Capabilities: ...

    def matmat(self, W: np.ndarray) -> Any:
        """(x, 1) · w of every row: a line of them for each row w of W."""

    def rmatmat(self, factors: Any) -> np.ndarray:
        """Σ factor · (x, 1), for each line of `factors`."""

    def sandwich(self, factors: Any, center: np.ndarray) -> np.ndarray:
        """Σ factor · v vᵀ with v = (x − center, 1). No factor is negative."""

    def sandwich_diagonal(self, factors: Any, center: np.ndarray) -> np.ndarray: ...

    def sandwich_operator(self, factors: Any) -> Callable[[np.ndarray], np.ndarray]:
        """Multiplies a w by `sandwich` about a centre of 0, in one read."""

    def take(self, rows: Any) -> Any:
        """Copies of the rows with these indices (at least one)."""

    def take_run(self, start: int, stop: int) -> Any:
        """These consecutive rows, which may be copies."""

    def take_columns(self, columns: np.ndarray) -> Any:
        """Copies of the columns with these rising indices (at least one)."""
