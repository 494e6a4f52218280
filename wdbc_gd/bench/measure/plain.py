"""The loss and gradient as anyone would write them with NumPy, or a library that mimics it."""

from collections.abc import Callable
from typing import Any


def _absolute(xp: Any, z: Any, y: Any) -> tuple[Any, Any]:
    residual = z - y
    return xp.abs(residual).sum(), xp.sign(residual)


def _huber(xp: Any, z: Any, y: Any) -> tuple[Any, Any]:
    residual = z - y
    clipped = xp.clip(residual, -1, 1)
    return (clipped * (residual - clipped / 2)).sum(), clipped


def _hinge(xp: Any, z: Any, y: Any) -> tuple[Any, Any]:
    shortfall, short = 1 - y * z, y * z < 1
    return (shortfall * short).sum(), -y * short


def _squared_hinge(xp: Any, z: Any, y: Any) -> tuple[Any, Any]:
    shortfall = xp.clip(1 - y * z, 0, None)
    return (shortfall * shortfall).sum(), -2 * y * shortfall


def _perceptron(xp: Any, z: Any, y: Any) -> tuple[Any, Any]:
    slopes = -y * (y * z <= 0)
    return (slopes * z).sum(), slopes


def _exponential(xp: Any, z: Any, y: Any) -> tuple[Any, Any]:
    values = xp.exp(-y * z)
    return values.sum(), -y * values


def _logistic(xp: Any, z: Any, y: Any) -> tuple[Any, Any]:
    margin = y * z  # `logaddexp` would be shorter, but NumPy does not vectorise it
    value = (xp.log1p(xp.exp(-xp.abs(margin))) - xp.clip(margin, None, 0)).sum()
    return value, -y / (1 + xp.exp(margin))


def _residual(xp: Any, z: Any, y: Any) -> tuple[Any, Any]:
    """With the products this is exactly `X.T @ (X @ w - y)`, which is spared the loss's value."""
    return None, z - y


# (array library, scores, targets) -> (summed loss, slopes)
TERMS: dict[str, Callable[[Any, Any, Any], tuple[Any, Any]]] = {
    "squared": _residual,
    "half_squared": _residual,
    "absolute": _absolute,
    "huber": _huber,
    "hinge": _hinge,
    "squared_hinge": _squared_hinge,
    "perceptron": _perceptron,
    "exponential": _exponential,
    "logistic": _logistic,
}


def two_products(xp: Any, loss: str, X: Any, y: Any, w: Any) -> tuple[Any, Any]:
    """The loss, if computed, and the gradient: half of it for the loss `squared`."""
    if TERMS[loss] is _residual:
        return None, X.T @ (X @ w - y)  # in one expression, NumPy reuses the temporary
    value, slopes = TERMS[loss](xp, X @ w, y)
    return value, X.T @ slopes


def descent_loop(A: Any, b: Any, w: Any, sigma: float, steps: int) -> Any:
    """The lab's gradient descent."""
    for _ in range(steps):
        w = w - 2 * sigma * (A.T @ (A @ w - b))
    return w
