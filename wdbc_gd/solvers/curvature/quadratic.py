"""Minimise a dense quadratic model plus a penalty, on the host."""

import numpy as np
from scipy.linalg import lapack

from ..penalty import Penalty
from .cholesky import JITTER, cholesky

_LEAST_ADDED = 8
_SLACK = 1e-10  # of a slope; less than this is not worth leaving a kink for
_LENGTHS = (1, 0.3, 0.1, 0.01)


def newton_step(hessian: np.ndarray, gradient: np.ndarray, start: np.ndarray) -> np.ndarray:
    """An entry with no curvature belongs to a column that does not vary, and goes to 0."""
    matrix = hessian.copy()  # first without scaling, as on small problems each operation counts
    matrix.ravel()[:: len(gradient) + 1] *= 1 + JITTER
    _, step, failed = lapack.dposv(matrix.T, -gradient, overwrite_a=True, overwrite_b=True)
    return (
        np.where(hessian.diagonal() > 0, -cholesky(hessian).solve(gradient), -start)
        if failed
        else step
    )


def proximal_step(
    hessian: np.ndarray, gradient: np.ndarray, start: np.ndarray, penalty: Penalty, count: int
) -> np.ndarray:
    """By an active set: between kinks the model is smooth, so mend which entries are on one.

    The first `count` entries are penalised. The step is tracked apart from `start`, in which its
    last digits would be lost.
    """
    varies, coefs = hessian.diagonal() > 0, slice(count)

    def model(p: np.ndarray) -> float:
        return p @ (gradient + 0.5 * (hessian @ p)) + penalty.rise(start[coefs], p[coefs])

    def moved(step: np.ndarray) -> np.ndarray:
        plain, result = u[coefs] + step[coefs], p + step
        stopped = penalty.stop_at_kinks(u[coefs], plain)
        result[coefs] = np.where(stopped == plain, result[coefs], stopped - start[coefs])
        return result

    p, entering = np.where(varies, 0, -start), np.zeros(len(start), bool)
    held, is_minimum, least = entering.copy(), False, np.inf
    for _ in range(4 * len(p) + 50):
        u, slopes = start + p, gradient + hessian @ p
        sizes, held[coefs] = abs(slopes), penalty.at_kinks(u[coefs])
        slopes[coefs] = penalty.min_subgradient(u[coefs], slopes[coefs])
        if is_minimum:
            wants = np.flatnonzero(held & varies & (abs(slopes) > _SLACK * sizes))
            if not len(wants) or not least > (least := model(p)):
                break
            gains = slopes[wants] ** 2 / hessian.diagonal()[wants]
            entering[wants[np.argsort(-gains)[: max(len(p) - held.sum(), _LEAST_ADDED)]]] = True
        matrix = hessian
        if (curved := penalty.hessian(u[coefs])) is not None:
            matrix = hessian + np.pad(curved, (0, len(p) - count))
        while True:
            step, free = np.zeros(len(p)), np.flatnonzero(varies & (entering | ~held))
            if len(free):
                step[free] = newton_step(matrix.take(free, 0).take(free, 1), slopes[free], u[free])
            if not (uphill := entering & (step * slopes > 0)).any():
                break
            entering &= ~uphill
        entering[:], whole = False, moved(step)
        if is_minimum := not (crossing := whole != p + step).any():
            p = whole
        else:  # the first crossing is surely lower; a longer step stops many entries at once
            first = ((whole - p)[crossing] / step[crossing]).min() * (1 + 1e-12)
            p = min((moved(t * step) for t in (first, *_LENGTHS) if t >= first), key=model)
    return p
