"""A backend for wdbc-gd that runs each pass on JAX's default device.

`sums` uses only the array API. The rest is what a port to another library would change.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as xp
import numpy as np
from jax.experimental.sparse import BCOO

from wdbc_kernels import Loss
from wdbc_kernels.losses.array_api import terms_function


@partial(jax.jit, static_argnames="terms")
def sums(terms: Any, parameters: Any, X: Any, y: Any, weights: Any, w: Any) -> Any:
    """The gradient for the columns and the intercept, then the loss, in the type of w."""
    values, slopes, _ = terms(X @ w[:-1] + w[-1], xp.astype(y, w.dtype), parameters)
    weights = xp.astype(weights, w.dtype)
    # A row of weight 0 adds nothing, even where its loss is inf.
    values, slopes = (xp.where(weights == 0, 0, weights * each) for each in (values, slopes))
    return xp.concat([slopes @ X, xp.stack([xp.sum(slopes), xp.sum(values)])])


class JaxRows:
    def __init__(self, X: Any, y: np.ndarray, weights: np.ndarray | None) -> None:
        with jax.enable_x64():  # only here, so that the user's own JAX code is not affected
            self.X, self.y = X, xp.asarray(y)
            self.weights = xp.ones_like(self.y) if weights is None else xp.asarray(weights)

    def loss_grad(self, loss: Loss, w: np.ndarray, precise: bool) -> tuple[float, np.ndarray]:
        w = w if precise else w.astype(self.X.dtype)
        terms = terms_function(loss.formula, xp)
        with jax.enable_x64(), jax.default_matmul_precision("highest"):
            found = np.asarray(sums(terms, loss.values, self.X, self.y, self.weights, w))
        return found[-1], found[:-1]

    def attach(self, y: np.ndarray, weights: np.ndarray | None) -> "JaxRows":
        """Optional: with it, the classes of a fit share one copy of X."""
        return JaxRows(self.X, y, weights)


class JaxBackend:
    has_threads = True

    def __init__(self) -> None:
        self.device = jax.devices()[0]

    def describe(self) -> str:
        return f"JAX {jax.__version__} on {self.device.device_kind}"

    def place(self, X: Any, y: np.ndarray, weights: np.ndarray | None) -> JaxRows:
        with jax.enable_x64():
            held = xp.asarray(X) if isinstance(X, np.ndarray) else BCOO.from_scipy_sparse(X)
        return JaxRows(held, y, weights)
