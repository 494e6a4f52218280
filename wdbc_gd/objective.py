"""Data, a loss and a backend, as a function of w."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from wdbc_kernels.losses import get_loss
from wdbc_kernels.losses.loss import Loss

from .rows import open_source
from .rows.arrays import as_floats
from .rows.suitability import require_suitable
from .rows.targets import Numbers

_FLOAT64 = np.dtype(np.float64)


class Objective:
    """`value, gradient = f(w)`: a loss summed over the rows of X, and its gradient, in one pass.

    It fits `scipy.optimize.minimize(f, w0, jac=True)`. With `intercept`, w has one more entry, the
    last. A contiguous X of floats or small integers is used in place: leave it unchanged.
    """

    _repeated: Callable[[np.ndarray], tuple[float, np.ndarray]] | None = None

    def __init__(
        self,
        X: Any,
        y: Any = None,
        *,
        loss: str | Loss = "squared",
        sample_weight: Any = None,
        intercept: bool = False,
        backend: str = "auto",
    ) -> None:
        self._loss, self._intercept = get_loss(loss), bool(intercept)
        targets = Numbers(self._loss.name if self._loss.margin else None)
        source = open_source(X, y, sample_weight, backend)
        require_suitable(self._loss, source)
        self._rows = source.rows(targets)
        self._columns = self._rows.shape[1]
        self._shape = (self._columns + self._intercept,)
        self._given = slice(*self._shape)  # made once: on small data, Python's time counts
        if not np.isfinite(np.append(*self(np.zeros(self._shape)))).all():
            self._rows.require_finite()
        if make := getattr(getattr(self._rows, "block", None), "repeated_pass", None):
            self._repeated = make(self._loss)

    @property
    def backend(self) -> str:
        """The name of the backend that computes."""
        return self._rows.backend

    def __call__(self, w: Any) -> tuple[float, np.ndarray]:
        if type(w) is not np.ndarray or w.dtype is not _FLOAT64:
            w = as_floats(w, "w")
        if w.shape != self._shape:
            extra = " and an intercept" if self._intercept else ""
            raise ValueError(f"w has shape {w.shape}, but X has {self._columns} columns{extra}")
        if self._repeated and w.flags.carray:
            value, gradient = self._repeated(w)
            if math.isfinite(value + gradient.item(-1)):
                return value, gradient[self._given]
        full = np.zeros(self._columns + 1)
        full[self._given] = w
        value, gradient = self._rows.loss_grad(self._loss, full)
        # One test for both, as a NaN or an overflow in any slope reaches the sum of the slopes.
        if not math.isfinite(value + gradient.item(-1)):
            if not np.isfinite(w).all():
                raise ValueError(f"w contains NaN or inf, at index {np.isfinite(w).argmin()}")
            # float32 overflows where float64 does not.
            value, gradient = self._rows.loss_grad(self._loss, full, precise=True)
        return value, gradient[self._given]
