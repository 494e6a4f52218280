"""The built-in losses. Each returns value, slope and curvature in the score z."""

from dataclasses import replace

from .expr import Expr, Operand, exp, log1p, where
from .families import FAMILIES, Terms
from .loss import Loss, define_loss


@define_loss()
def squared(z: Expr, y: Expr) -> Terms:
    return (z - y) ** 2, 2 * (z - y), 2


@define_loss()
def half_squared(z: Expr, y: Expr) -> Terms:
    return 0.5 * (z - y) ** 2, z - y, 1


@define_loss(smooth=False)
def absolute(z: Expr, y: Expr) -> Terms:
    return abs(z - y), where(z > y, 1, where(z < y, -1, 0)), 0


@define_loss(positive=["delta"])
def huber(z: Expr, y: Expr, delta: Operand = 1.0) -> Terms:
    residual = z - y
    clipped = where(residual > delta, delta, where(residual < -delta, -delta, residual))
    return clipped * (residual - 0.5 * clipped), clipped, abs(residual) <= delta


# The conditions below are written so that a NaN score gives a NaN value, not 0.


@define_loss(margin=True, smooth=False)
def hinge(z: Expr, y: Expr) -> Terms:
    clear = y * z >= 1
    return where(clear, 0, 1 - y * z), where(clear, 0, -y), 0


@define_loss(margin=True)
def squared_hinge(z: Expr, y: Expr) -> Terms:
    clear = y * z >= 1
    shortfall = where(clear, 0, 1 - y * z)
    return shortfall**2, -2 * y * shortfall, where(clear, 0, 2)


@define_loss(margin=True, smooth=False)
def perceptron(z: Expr, y: Expr) -> Terms:
    correct = y * z > 0  # a score of 0 counts as a mistake, so that training leaves w = 0
    return where(correct, 0, 0 - y * z), where(correct, 0, -y), 0


@define_loss(margin=True)
def exponential(z: Expr, y: Expr) -> Terms:
    value = exp(-(y * z))
    return value, -y * value, value


@define_loss(margin=True)
def logistic(z: Expr, y: Expr) -> Terms:
    margin = y * z
    odds = exp(-abs(margin))  # at most 1, so nothing overflows
    likelier = 1 / (1 + odds)
    rarer = odds * likelier
    value = log1p(odds) - where(margin < 0, margin, 0)
    return value, -y * where(margin < 0, likelier, rarer), rarer * likelier


LOSSES = {
    loss.name: loss
    for loss in (
        squared,
        half_squared,
        absolute,
        huber,
        hinge,
        squared_hinge,
        perceptron,
        exponential,
        logistic,
    )
}
BUILT_IN = LOSSES | FAMILIES


def get_loss(loss: str | Loss) -> Loss:
    """A built-in loss by name, or the given loss once all its parameters are set."""
    if isinstance(loss, Loss):
        _ = loss.values
        return loss
    if not isinstance(loss, str) or loss not in BUILT_IN:
        raise ValueError(
            f"unknown loss {loss!r}: choose from {', '.join(BUILT_IN)}, or make one with "
            "define_loss"
        )
    return BUILT_IN[loss]


def softmax(classes: int) -> Loss:
    """The multinomial loss. y is the index of the true class."""
    return replace(logistic, name="softmax", outputs=classes)


def is_built_in(loss: Loss) -> bool:
    """A user's loss may share a name with one of ours."""
    ours = logistic if loss.outputs > 1 else BUILT_IN.get(loss.name)
    return ours is not None and loss.formula == ours.formula
