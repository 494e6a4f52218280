"""The rows' side of the certificate: a dual number θ for each score, and its term of the gap.

A row's term is ℓ(z) + ℓ*(θ) − θz. The conjugate ℓ* needs no formula. If θ lies between the slopes
at z and at some witness a, a fraction t of the way, then the term is at most t times the height of
ℓ(z) over the tangent at a. For softmax, it is the divergence of one distribution from another.
"""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from wdbc_kernels.backend import Block
from wdbc_kernels.defaults import class_scores, runs_of
from wdbc_kernels.losses import is_built_in
from wdbc_kernels.losses.loss import Loss
from wdbc_kernels.losses.softmax import probabilities, relative_changes, softmax_terms
from wdbc_kernels.losses.terms import loss_terms
from wdbc_kernels.products import cuts
from wdbc_kernels.residence import floats, on_host

from .reformulate.surrogates import curved_probabilities

EPSILON = float(np.finfo(np.float64).eps)
ROUNDED = 64 * EPSILON  # of a slope times an entry: as if X were off in its last digits

_RUNGS = 10  # of the search for a witness, each 4 times as far as the last
_NEARLY = 0.5  # of the way to θ. A separated row aims at about 0, which slopes only approach
_STRIP = 8192  # rows; the search holds some forty numbers for each


class DualPoint(NamedTuple):
    """θ = the slope + the curvature · (x · Σ steps), both of `smooth` at the weights `anchor`."""

    loss: Loss
    w: np.ndarray
    smooth: Loss
    anchor: np.ndarray
    steps: Sequence[np.ndarray]  # apart, so that a later one mends the rounding of an earlier one
    width: float  # over which `smooth` rounds the corners of `loss`
    whole: bool  # whether these are all the rows


class DualSums(NamedTuple):
    """Weighted sums over rows."""

    terms: float
    slopes: float  # of their sizes
    correlations: np.ndarray  # θ · (x, 1); on a sample, only what the steps change of it
    longest_move: float  # of a score under the steps: the greatest, not a sum

    def merged(self, other: "DualSums") -> "DualSums":
        sums = self.terms + other.terms, self.slopes + other.slopes
        longest_move = np.maximum(self.longest_move, other.longest_move)
        return DualSums(*sums, self.correlations + other.correlations, longest_move)

    def mean(self, weight: float) -> "DualSums":
        return self._replace(**{name: getattr(self, name) / weight for name in self._fields[:3]})


@np.errstate(all="ignore")
def dual_sums(dual: DualPoint, block: Block) -> DualSums:
    if dual.loss.outputs > 1:
        runs = runs_of(block, 4 * len(dual.w))
        sums = reduce(DualSums.merged, map(partial(_of_classes, dual), runs))
        total, sizes, longest = floats(*sums[:2], sums[3])
        return DualSums(total, sizes, sums.correlations, longest)
    if block.capabilities.dual_sums:
        return DualSums(*block.dual_sums(*dual))  # type: ignore[attr-defined]
    (y, weights), z = block.host_targets(), on_host(block.scores(dual.w, precise=True))
    same = dual.smooth is dual.loss or dual.anchor is dual.w
    anchored = z if same else on_host(block.scores(dual.anchor, precise=True))
    moves = on_host(block.matmat(np.array(dual.steps)))

    factors, total, sizes, longest = np.empty(len(y)), 0.0, 0.0, 0.0
    for rows in cuts(len(y), _STRIP):
        own = _, slopes, curvatures = loss_terms(dual.loss, z[rows], y[rows])
        if dual.smooth is not dual.loss:
            _, slopes, curvatures = loss_terms(dual.smooth, anchored[rows], y[rows])
        thetas, moved = slopes, moves[:, rows].sum(axis=0)
        for move in moves[:, rows]:  # one at a time, or rounding would swallow the later ones
            thetas = thetas + curvatures * move
        terms, thetas = row_terms(dual.loss, z[rows], y[rows], own, thetas, dual.width)
        thetas = thetas if dual.whole else thetas - slopes
        if weights is not None:
            terms, slopes, thetas = np.where(
                weights[rows], weights[rows] * [terms, slopes, thetas], 0
            )
            moved = np.where(weights[rows], moved, 0)
        total, sizes, factors[rows] = total + terms.sum(), sizes + abs(slopes).sum(), thetas
        longest = max(longest, abs(moved).max())
    correlations = block.rmatmat(block.backend.array_module.asarray(factors)[None])[0]
    return DualSums(total, sizes, correlations, longest)


def _of_classes(dual: DualPoint, block: Block) -> DualSums:
    """θ is the slopes of q = p · (1 + ratio), which is never negative and adds up to 1."""
    (y, weights), scores = block.local_targets(), class_scores(block, dual.w)
    weights = np.ones_like(y) if weights is None else weights
    p = np.where(weights, probabilities(scores), 1 / len(scores))
    curved = np.where(weights, curved_probabilities(dual.smooth, scores), p)
    moves = np.where(weights, relative_changes(curved, sum(map(block.matmat, dual.steps))), 0)
    top = p.argmax(axis=0), block.backend.array_module.arange(len(y))
    ratios = np.where(p > 0, np.maximum(curved / p * moves, -1), 0)
    ratios[top] = 0
    ratios[top] = -(p * ratios).sum(axis=0) / p[top]
    # These lie above (1 + r) · log(1 + r) − r, and lose no digits for a small r.
    rising = np.minimum(ratios**2 / 2, ratios * np.log1p(abs(ratios)))
    heights = np.where(ratios >= 0, rising, ratios**2 * (1 - ratios) / 2)
    terms = np.where(ratios.min() >= -1, (p * heights).sum(axis=0) @ weights, math.inf)
    slopes = softmax_terms(scores, y, weights)[1]
    stays: Any = {} if isinstance(dual.w, np.ndarray) else {"download": False}
    correlations = block.rmatmat(p * ratios * weights + slopes * dual.whole, **stays)
    return DualSums(terms, abs(slopes).sum(), correlations, abs(moves).max())  # type: ignore[arg-type]


def row_terms(
    loss: Loss,
    z: np.ndarray,
    y: np.ndarray,
    own: Sequence[np.ndarray],
    thetas: np.ndarray,
    width: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's term, and its θ. One that no slope nears is cut back to the first witness's."""
    value, slope, curvature = own
    sign, size = np.sign(thetas - slope), abs(thetas - slope)
    reach = np.where(curvature > 0, 1.125 * size / curvature, 2 * (width or abs(z - y)))
    reach = sign * (np.maximum(reach, 2 * width) + 4 * EPSILON * abs(z) + 1e-300)

    def witness(rows: np.ndarray | slice, far: float) -> tuple[np.ndarray, np.ndarray]:
        """Its slope, and the term that it proves."""
        a = z[rows] + far * reach[rows]
        at_a, slope_at_a, _ = loss_terms(loss, a, y[rows])
        apart, rise = a - z[rows], abs(slope_at_a - slope[rows])
        height = value[rows] - at_a + slope_at_a * apart
        height += 4 * EPSILON * (abs(value[rows]) + abs(at_a) + abs(slope_at_a * apart))
        taken = np.minimum(size[rows], rise)
        return slope_at_a, np.fmin(taken * abs(apart), np.maximum(taken / rise * height, 0))

    slopes, terms = witness(slice(None), 1.0)
    met = sign * (slopes - thetas) >= 0
    kept = np.where(met, thetas, slopes)
    # Our own losses have one corner, at y. Another's first witness may lie past several.
    near = np.flatnonzero(met & (not loss.smooth and not is_built_in(loss)))
    for rung in range(1, _RUNGS if len(near) else 0):
        nearer, proved = witness(near, 4.0**-rung)
        still = sign[near] * (nearer - thetas[near]) >= 0
        near = near[still]
        terms[near] = np.fmin(terms[near], proved[still])
    short = np.flatnonzero(~met & (abs(slopes - thetas) > 2 * EPSILON * abs(thetas)))
    for rung in range(1, _RUNGS):
        if not len(short):
            break
        slopes, proved = witness(short, 4.0**rung)
        lack = sign[short] * (thetas[short] - slopes)
        met = lack <= 0
        if rung == _RUNGS - 1:  # at the same slope, the first witness's term has less rounding
            met |= (lack <= _NEARLY * size[short]) & (slopes != kept[short])
        terms[short[met]] = proved[met]
        kept[short[met]] = np.where(lack > 0, slopes, thetas[short])[met]
        short = short[~met]
    return terms, kept
