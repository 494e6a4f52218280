"""How far a method for smooth losses is to go."""

from typing import NamedTuple

from .certificate import Certifier
from .problem import Point


class BlurredError(Exception):
    """The columns agree so nearly that their Hessian has lost its digits."""


class Goal(NamedTuple):
    """By default a proof. A stage on the way needs only an estimate, `enough` or `rough`."""

    judge: Certifier
    enough: float | None = None  # an estimated gap
    rough: float = 0.0  # the same, relative; such iterations are not reported
    width: float = 0.0  # over which the loss's corners are rounded
    sharpened: bool = False  # whether a wider stage came before
    may_rotate: bool = False  # whether the caller handles BlurredError

    @property
    def claims(self) -> bool:
        return self.enough is None and not self.rough

    def named(self, method: str) -> str:
        return method if self.judge.problem.loss.smooth else f"smoothed {method}"

    def allowed(self, point: Point) -> float:
        if self.rough:
            return self.rough * self.judge.scale(point)
        return self.judge.allowed(point) if self.enough is None else self.enough

    def is_rounding(self, point: Point, amount: float) -> bool:
        return amount <= 100 * self.judge.rounding(point, first_order=True)
