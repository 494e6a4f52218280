"""Make a whole backend of the little that one from outside the project must give.

It gives `describe()` and `place(X, y, weights)`, whose result has `loss_grad(loss, w, precise)`.
Any other operation of `Block` that the result has is used too. The others are built on `loss_grad`,
or run on NumPy over the caller's rows.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .backend import Block
from .defaults import BlockDefaults
from .matrix import Matrix
from .reference import NumpyBackend, NumpyBlock

# These give blocks or the caller's arrays, so they stay ours.
_OURS = {"attach", "take", "take_run", "take_columns", "to_host", "host_targets", "host_offset"}
_OPERATIONS = [
    name
    for name, member in (vars(Matrix) | vars(Block)).items()
    if callable(member) and not name.startswith("_") and name not in _OURS
]


class OutsideBackend:
    on_device = False  # its blocks keep the caller's rows, wherever it puts its own copy
    array_module = np

    def __init__(self, name: str, given: Any, find: Callable[[str], Any]) -> None:
        _require(given, name, "describe", "place")
        self.name, self.given, self._find = name, given, find
        self.has_threads = bool(getattr(given, "has_threads", False))

    def describe(self) -> str:
        return self.given.describe()

    def place(
        self, X: Any, y: np.ndarray | None = None, weights: np.ndarray | None = None
    ) -> "OutsideBlock":
        X, y, weights = NumpyBackend().place(X, y, weights).to_host()
        return OutsideBlock(self, X, y, weights, self.given.place(X, y, weights))

    def __reduce__(self) -> tuple[Any, ...]:
        return self._find, (self.name,)


class OutsideBlock(NumpyBlock):
    # Whatever shortcuts NumPy's block has for these, here they go through `loss_grad`.
    sums, descend = BlockDefaults.sums, BlockDefaults.descend

    def __init__(self, backend: Any, X: Any, y: np.ndarray, weights: Any, given: Any) -> None:
        super().__init__(backend, X, y, weights)
        _require(given, backend.name, "loss_grad")
        self.given = given
        # A step for each row would be an upload for each row.
        vars(self)["sweep"] = NumpyBackend().place(X, y, weights).sweep
        for name in _OPERATIONS:
            if name != "loss_grad" and hasattr(given, name):
                vars(self)[name] = getattr(given, name)

    def loss_grad(self, loss: Any, w: np.ndarray, precise: bool = False) -> tuple[float, Any]:
        value, gradient = self.given.loss_grad(loss, self._checked(w), precise)
        gradient = np.array(gradient, np.float64)  # a copy, which the solvers may change
        if gradient.shape != (len(w),):
            raise ValueError(
                f"backend {self.backend.name} gave a gradient of shape {gradient.shape}, not "
                f"{(len(w),)}: an entry for each column, then one for the intercept"
            )
        return float(value), gradient

    def attach(self, y: np.ndarray, weights: np.ndarray | None = None) -> Block:
        if not hasattr(self.given, "attach"):
            return self.backend.place(self.X, y, weights)
        return OutsideBlock(self.backend, self.X, y, weights, self.given.attach(y, weights))


def _require(given: Any, backend: str, *methods: str) -> None:
    for method in methods:
        if not callable(getattr(given, method, None)):
            raise TypeError(f"{type(given).__name__}, of backend {backend}, has no method {method}")
