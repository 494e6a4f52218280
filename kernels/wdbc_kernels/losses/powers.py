"""Tweedie's deviance with a log link at powers below 1 and above 2, where it is not convex."""

from .expr import Expr, Operand, exp, log, where
from .families import Terms
from .loss import define_loss


@define_loss(link="log")
def log_tweedie(z: Expr, y: Expr, power: Operand) -> Terms:
    rise, fall = 2 - power, 1 - power
    rising, falling = exp(rise * z), y * exp(fall * z)
    least = where(y > 0, exp(rise * log(where(y > 0, y, 1))), 0) / (rise * fall)
    return rising / rise - falling / fall + least, rising - falling, rise * rising - fall * falling
