"""From a score to the two probabilities, each right to rounding far into its tail."""

from typing import NamedTuple

from .expr import Expr, Operand, exp, log, log1p, where

NEAR = 1 / 16  # within it, `bend` is exact to rounding

# The normal's hazard φ(a) / Φ(−a) is a + u · P(1 − 2u), with u = 3 / (a + 3). This P is Chebyshev's
# approximation for all a ≥ 0, highest power first, and is off by 4e-17.
# fmt: off
_HAZARD = (
    1.3240315546876858e-09, 1.133458513478241e-08, 1.763122855416993e-08,
    -7.142446285526763e-08, -2.592208149970799e-07, 9.935637559838407e-09,
    1.3517797044249261e-06, 1.7530335606504442e-06, -3.598288151873911e-06,
    -1.1012882075336418e-05, 1.858894053886271e-06, 4.078751455085408e-05,
    3.0597714545650403e-05, -0.00010764302239655034, -0.00018071123513560674,
    0.00020404688257703746, 0.0006811739966276106, -0.00021133517225377694,
    -0.00212384774632964, -0.0003142951300159567, 0.006143741652795117,
    0.0025665874261089996, -0.01821286864760636, -0.008478250213351586,
    0.061899859972630054, 0.005721048924762163, -0.28051293156234436,
    0.566197309860873,
)
# fmt: on
_LOG_ROOT_TAU = 0.9189385332046728


def bend(u: Expr) -> Operand:
    """(eᵘ − 1 − u) / u², for small u."""
    series: Operand = 1.0
    for order in range(10, 2, -1):
        series = 1 + u * (series * (1 / order))
    return 0.5 * series


class Outcome(NamedTuple):
    """One of two, as a function of the score."""

    chance: Expr
    log: Expr  # of the chance
    hazard: Expr  # the size of that logarithm's slope
    curvature: Expr  # and of its curvature


def _by_sign(z: Expr, likelier: Outcome, rarer: Outcome) -> tuple[Outcome, Outcome]:
    """The event and its absence, under a symmetric link."""
    pairs = list(zip(likelier, rarer, strict=True))
    return (
        Outcome(*(where(z < 0, b, a) for a, b in pairs)),
        Outcome(*(where(z < 0, a, b) for a, b in pairs)),
    )


def logit_outcomes(z: Expr) -> tuple[Outcome, Outcome]:
    odds = exp(-abs(z))  # at most 1, so nothing overflows
    most, log_most = 1 / (1 + odds), -log1p(odds)
    least = odds * most
    likelier = Outcome(most, log_most, least, least * most)
    return _by_sign(z, likelier, Outcome(least, log_most - abs(z), most, least * most))


def probit_outcomes(z: Expr) -> tuple[Outcome, Outcome]:
    a = abs(z)
    u = 3 / (a + 3)
    t = 1 - 2 * u
    series = _HAZARD[0] * t + _HAZARD[1]
    for coefficient in _HAZARD[2:]:
        series = series * t + coefficient
    excess, log_density = u * series, -0.5 * a * a - _LOG_ROOT_TAU
    hazard, density = a + excess, exp(log_density)
    least = density / hazard
    rise = density / (1 - least)
    likelier = Outcome(1 - least, log1p(-least), rise, rise * (rise + a))
    return _by_sign(z, likelier, Outcome(least, log_density - log(hazard), hazard, hazard * excess))


def cloglog_outcomes(z: Expr) -> tuple[Outcome, Outcome]:
    rate = exp(z)
    # Held above 0, the slope still shows a solver that the loss falls for ever.
    held, is_small = where(rate > 700, 700, rate), rate < NEAR
    none = exp(-held)
    shortfall = held * bend(-held)
    ratio = where(is_small, 1 - shortfall, (1 - none) / held)  # of the chance to the rate
    hazard = none / ratio
    event = Outcome(
        held * ratio,
        where(is_small, z + log1p(-shortfall), log1p(-none)),
        hazard,
        hazard * where(is_small, shortfall, 1 - ratio) / ratio,
    )
    return event, Outcome(none, -rate, rate, rate)
