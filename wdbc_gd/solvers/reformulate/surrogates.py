"""Losses built from a loss's one definition, and what probing that definition shows."""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from wdbc_kernels.losses import half_squared, is_built_in, squared
from wdbc_kernels.losses.derivative import derivative
from wdbc_kernels.losses.expr import Expr, Formula, Operand, trace, where
from wdbc_kernels.losses.loss import Loss, define_loss
from wdbc_kernels.losses.softmax import probabilities
from wdbc_kernels.losses.terms import loss_terms

_QUADRATIC = {half_squared.formula.digest, squared.formula.digest}
_FAINT = 1e-8
_PROBED_TARGETS = 16
_PROBES = np.geomspace(1e-4, 1e4, 97)


def is_quadratic(loss: Loss) -> bool:
    return loss.formula.digest in _QUADRATIC


@define_loss()
def nearness(z: Expr, y: Expr, width: Operand) -> tuple[Operand, Operand, Operand]:
    """Only a curvature, to damp Newton's steps: a row far from its target may move further."""
    return 0, 0, 1 / (abs(z - y) + width)


@cache
def _averaged(formula: Formula, parameters: int) -> Formula:
    def terms(z: Expr, y: Expr, width: Expr, lift: Expr, *values: Expr) -> tuple[Operand, ...]:
        left, left_slope, _ = formula(z - width, y, *values)
        right, right_slope, _ = formula(z + width, y, *values)
        jump, span = right_slope - left_slope, (z + width) - (z - width)  # as rounding left it
        # The share of the interval that lies past the corner.
        past = where(jump > 0, ((right - left) / span - left_slope) / jump, 0)
        past = where(past < 0, 0, where(past > 1, 1, past))
        value = left + span / 2 * (left_slope + jump * past * past)
        value = where(lift > 0, width * jump * past * (1 - past), value)
        return value, left_slope + jump * past, jump / (2 * width)

    return trace(terms, 4 + parameters)


def smoothed(loss: Loss, width: float, lift: bool = False) -> Loss:
    """The loss's mean over z ± width. The width is a run-time value, so it compiles once.

    With `lift`, the value is how far that lies above the line of its slope through the corner.
    """
    formula = _averaged(loss.formula, len(loss.parameters))
    parameters = (("smoothing", width), ("lift", float(lift)), *loss.parameters)
    return Loss(loss.name, formula, loss.margin, True, parameters)


@cache
def _damped(formula: Formula, parameters: int) -> Formula:
    def terms(
        z: Expr, y: Expr, strength: Expr, width: Expr, unit: Expr, *values: Expr
    ) -> tuple[Operand, ...]:
        value, slope, curvature = formula(z, y, *values)
        faint = where(unit > 0, _FAINT * unit / (abs(z - y) + unit) ** 2, 0)
        return value, slope, curvature + faint + strength / (abs(z - y) + width)

    return trace(terms, 5 + parameters)


def damped(loss: Loss, strength: float = 0.0, width: float = 1.0, unit: float = 0.0) -> Loss:
    """Plus so much `nearness`. A `unit` adds a faint curvature, which only huge entries feel."""
    parameters = (("damping", strength), ("reach", width), ("faintness", unit), *loss.parameters)
    return replace(loss, formula=_damped(loss.formula, len(loss.parameters)), parameters=parameters)


def curved_probabilities(loss: Loss, scores: np.ndarray) -> np.ndarray:
    """Those that give softmax's curvature. If it is `damped`, they are mixed with even ones."""
    given, p = dict(loss.parameters), probabilities(scores)
    even = min((given.get("damping") or 0.0) + _FAINT * (given.get("faintness") or 0.0), 1.0)
    # The products of smaller ones are subnormal numbers, which are very slow.
    return p + even * (1 / len(p) - p) if even else p * (p > np.finfo(p.dtype).tiny ** 0.33)


@cache
def _differentiated(formula: Formula, parameters: int) -> Formula:
    def terms(z: Expr, *others: Expr) -> tuple[Operand, ...]:
        value, slope, given = formula(z, *others)
        curvature = derivative(slope, z)
        return value, slope, where(abs(curvature) < math.inf, curvature, given)

    return trace(terms, 2 + parameters)


def with_true_curvature(loss: Loss, targets: np.ndarray) -> Loss:
    """If a user's curvature is only a bound or a guess, the derivative of their slope."""
    if is_built_in(loss) or not loss.smooth:
        return loss
    exact = replace(loss, formula=_differentiated(loss.formula, len(loss.parameters)))
    given, found = (loss_terms(each, *_probes(targets))[2] for each in (loss, exact))
    return loss if np.allclose(given, found, rtol=1e-6, atol=1e-12, equal_nan=True) else exact


def is_convex(loss: Loss, targets: np.ndarray) -> bool:
    """Whether the slope never falls, on a wide grid of scores around 0 and around these targets."""
    if is_built_in(loss):
        return True
    slopes = loss_terms(loss, *_probes(targets))[1]
    falls = slopes[:, :-1] - slopes[:, 1:]
    return not (falls > 1e-9 * (abs(slopes[:, :-1]) + abs(slopes[:, 1:])) + 1e-14).any()


def _probes(targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    y = np.unique(targets)
    y = y[:: -(-len(y) // _PROBED_TARGETS), None]
    offsets = np.concatenate([-_PROBES, [0], _PROBES])
    z = np.sort(np.hstack([y + offsets, 0 * y + offsets, y * offsets]), axis=1)
    return z, y + 0 * z
