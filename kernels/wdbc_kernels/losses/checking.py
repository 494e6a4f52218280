"""Hold a user's slope and curvature against numerical derivatives, on some of their targets."""

import warnings
from typing import NamedTuple

import numpy as np

from .builtin import is_built_in
from .loss import Loss
from .terms import loss_terms

_MOST_TARGETS = 16
_DISTANCES = np.geomspace(0.0137, 7.31, 12)  # odd numbers, as corners lie at round ones
_STEP = 1e-5


class _Mismatch(NamedTuple):
    z: float
    y: float
    given: float
    measured: float

    def __str__(self) -> str:
        return "at z = {:.6g} and y = {:.6g} it is {:.6g}, where {:.6g} is measured".format(*self)


def check_derivatives(loss: Loss, targets: np.ndarray) -> None:
    """A wrong slope would move the optimum. A wrong curvature can only cost time."""
    if is_built_in(loss):
        return
    z, y = probes(loss, targets)
    if wrong := _mismatch(loss, 0, z, y):
        raise ValueError(
            f"the slope of loss {loss.name} is not the derivative of its value in z: {wrong}"
        )
    if wrong := _mismatch(loss, 1, z, y):
        warnings.warn(
            f"the curvature of loss {loss.name} is not the derivative of its slope: {wrong}; "
            "the optimum is the same, but it may take longer to reach",
            UserWarning,
            stacklevel=2,
        )


@np.errstate(all="ignore")
def probes(loss: Loss, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """z and y, with a row for each of a few targets: scores around 0, and around a good fit."""
    y = np.unique(targets).astype(np.float64)
    y = y[np.linspace(0, len(y) - 1, min(len(y), _MOST_TARGETS)).astype(int), None]
    fitting = np.log(y) if loss.link == "log" else y
    there, at_zero = (loss_terms(loss, z, y)[0] for z in (fitting, 0 * y))
    fitting = np.where((there < at_zero) & np.isfinite(fitting), fitting, 0)
    around = np.concatenate([-_DISTANCES, _DISTANCES])
    z = np.hstack([0 * y + around, fitting + around])
    return z, y + 0 * z


@np.errstate(all="ignore")
def _mismatch(loss: Loss, order: int, z: np.ndarray, y: np.ndarray) -> _Mismatch | None:
    """Where term `order + 1` is furthest from the derivative of term `order`, if beyond doubt."""
    here, given = loss_terms(loss, z, y)[order : order + 2]
    quotients = []
    for step in np.array([-7, -1, 1, 7]) * _STEP:
        moved = z + step * (1 + 1e-6 * abs(z))
        quotients.append((loss_terms(loss, moved, y)[order] - here) / (moved - z))
    measured = (quotients[1] + quotients[2]) / 2
    sizes = np.nan_to_num(abs(measured), posinf=0)
    # The quotients disagree at a corner, and where the formula has lost its digits.
    doubt = 4 * np.ptp(quotients, axis=0) + 64 * np.spacing(abs(here)) / _STEP
    doubt += 1e-5 * (sizes + np.median(sizes, axis=1, keepdims=True)) + 1e-9
    excess = np.where(np.isfinite(given + doubt), abs(given - measured) / doubt, 0)
    at = np.unravel_index(excess.argmax(), excess.shape)
    return _Mismatch(z[at], y[at], given[at], measured[at]) if excess[at] > 1 else None
