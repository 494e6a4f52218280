"""The loss and gradient as anyone would write them with NumPy, or a library that mimics it."""

from typing import Any


def terms(xp: Any, loss: str, z: Any, y: Any) -> tuple[Any, Any]:
    """The summed loss and the slopes, from the scores. Squared loss is spared its value."""
    match loss:
        case "squared" | "half_squared":
            return None, z - y
        case "logistic":
            margin = y * z  # `logaddexp` would be shorter, but NumPy does not vectorise it
            value = (xp.log1p(xp.exp(-xp.abs(margin))) - xp.clip(margin, None, 0)).sum()
            return value, -y / (1 + xp.exp(margin))
        case "absolute":
            residual = z - y
            return xp.abs(residual).sum(), xp.sign(residual)
        case "huber":
            residual = z - y
            clipped = xp.clip(residual, -1, 1)
            return (clipped * (residual - clipped / 2)).sum(), clipped
        case "hinge":
            shortfall, short = 1 - y * z, y * z < 1
            return (shortfall * short).sum(), -y * short
        case "squared_hinge":
            shortfall = xp.clip(1 - y * z, 0, None)
            return (shortfall * shortfall).sum(), -2 * y * shortfall
        case "perceptron":
            slopes = -y * (y * z <= 0)
            return (slopes * z).sum(), slopes
        case "exponential":
            values = xp.exp(-y * z)
            return values.sum(), -y * values
    raise ValueError(f"the loss {loss} has no baseline")


def two_products(xp: Any, loss: str, X: Any, y: Any, w: Any) -> tuple[Any, Any]:
    """The loss, if computed, and the gradient: half of it for the loss `squared`."""
    if loss in ("squared", "half_squared"):
        return None, X.T @ (X @ w - y)  # in one expression, NumPy reuses the temporary
    value, slopes = terms(xp, loss, X @ w, y)
    return value, X.T @ slopes


def descent_loop(A: Any, b: Any, w: Any, sigma: float, steps: int) -> Any:
    """The lab's gradient descent."""
    for _ in range(steps):
        w = w - 2 * sigma * (A.T @ (A @ w - b))
    return w
