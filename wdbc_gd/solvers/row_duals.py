"""The rows' side of the certificate: a dual number θ for each, and its share of the gap.

A row's share is ℓ(z) + ℓ*(θ) − θz. The conjugate ℓ* needs no formula. If θ lies between the
slopes at z and at some witness a, a share t of the way, then the row's share is at most t times
the height of ℓ(z) over the tangent at a.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from wdbc_kernels.backend import Block
from wdbc_kernels.losses import half_squared, is_built_in
from wdbc_kernels.losses.loss import Loss
from wdbc_kernels.losses.terms import loss_terms
from wdbc_kernels.storage.gpu_arrays import on_host

EPSILON = float(np.finfo(np.float64).eps)

_RUNGS = 10  # of the search for a witness, each 4 times as far as the last
_STRIP = 8192  # rows; the search holds some forty numbers for each


class Recipe(NamedTuple):
    """θ = the slope + the curvature · (x · Σ steps), both of `guide` at the weights `anchor`."""

    loss: Loss
    w: np.ndarray
    guide: Loss
    anchor: np.ndarray
    steps: Sequence[np.ndarray]  # apart, so that a later one mends the rounding of an earlier one
    width: float  # over which `guide` rounds the corners of `loss`
    whole: bool  # whether these are all the rows


class Tally(NamedTuple):
    """Weighted sums over rows."""

    share: float
    slopes: float  # of their sizes
    pull: np.ndarray  # θ · (x, 1); on a sample, only what the steps change of it
    longest_move: float  # of a score under the steps: the greatest, not a sum

    def merged(self, other: "Tally") -> "Tally":
        sums = self.share + other.share, self.slopes + other.slopes, self.pull + other.pull
        return Tally(*sums, max(self.longest_move, other.longest_move))


class _Duals(NamedTuple):
    """A Tally's terms, for a strip of rows."""

    shares: np.ndarray
    slopes: np.ndarray
    pulls: np.ndarray
    longest_move: float


@np.errstate(all="ignore")
def tally_recipe(recipe: Recipe, block: Block) -> Tally:
    if block.capabilities.dual_sums:
        return Tally(*block.tally(*recipe))  # type: ignore[attr-defined]
    y, weights = block.host_targets()
    z, moves = _scores(block, recipe.w), on_host(block.matmat(np.array(recipe.steps)))
    same = recipe.guide is recipe.loss or recipe.anchor is recipe.w
    anchored = z if same else _scores(block, recipe.anchor)

    def duals(rows: slice) -> _Duals:
        terms = guided = loss_terms(recipe.loss, z[rows], y[rows])
        if recipe.guide is not recipe.loss:
            guided = loss_terms(recipe.guide, anchored[rows], y[rows])
        thetas, moved = guided[1], 0 * z[rows]
        for move in moves:
            thetas, moved = thetas + guided[2] * move[rows], moved + move[rows]
        shares, thetas = _shares(recipe.loss, z[rows], y[rows], terms, thetas, recipe.width)
        longest = abs(moved if weights is None else np.where(weights[rows], moved, 0)).max()
        return _Duals(shares, guided[1], thetas if recipe.whole else thetas - guided[1], longest)

    return _tally(block, weights, duals)


@np.errstate(all="ignore")
def tally_thetas(loss: Loss, z: np.ndarray, thetas: np.ndarray, block: Block) -> Tally:
    """For a method that has its own θ."""
    y, weights = block.host_targets()

    def duals(rows: slice) -> _Duals:
        terms = loss_terms(loss, z[rows], y[rows])
        shares, kept = _shares(loss, z[rows], y[rows], terms, thetas[rows], 0.0)
        return _Duals(shares, kept, kept, 0.0)

    return _tally(block, weights, duals)


def _scores(block: Block, w: np.ndarray) -> np.ndarray:
    return on_host(block.scores(w, precise=True))


def _tally(block: Block, weights: np.ndarray | None, duals: Callable[[slice], _Duals]) -> Tally:
    def total(values: np.ndarray, rows: slice) -> float:
        if weights is None:
            return float(values.sum())
        return float(weights[rows] @ np.where(weights[rows], values, 0))

    share, slopes, longest, targets = 0.0, 0.0, 0.0, np.empty(block.shape[0])
    for first in range(0, len(targets), _STRIP):
        strip = duals(rows := slice(first, first + _STRIP))
        share, slopes = share + total(strip.shares, rows), slopes + total(abs(strip.slopes), rows)
        longest, targets[rows] = max(longest, float(strip.longest_move)), -strip.pulls
    # The slope of a squared error at w = 0 is minus the target, so a pass gives Xᵀθ.
    zero = np.zeros(block.shape[1] + 1)
    _, pull = block.attach(targets, weights).loss_grad(half_squared, zero, precise=True)
    return Tally(share, slopes, pull, longest)


def _shares(
    loss: Loss,
    z: np.ndarray,
    y: np.ndarray,
    terms: Sequence[np.ndarray],
    thetas: np.ndarray,
    width: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's share, and its θ. One that no slope reaches is cut back to the first witness's."""
    value, slope, curvature = terms
    sign, size = np.sign(thetas - slope), abs(thetas - slope)
    reach = np.where(curvature > 0, 1.125 * size / curvature, 2 * (width or abs(z - y)))
    reach = sign * (np.maximum(reach, 2 * width) + 4 * EPSILON * abs(z) + 1e-300)

    def witness(rows: np.ndarray | slice, far: float) -> tuple[np.ndarray, np.ndarray]:
        """Its slope, and the share that it proves."""
        a = z[rows] + far * reach[rows]
        at_a, slope_at_a, _ = loss_terms(loss, a, y[rows])
        apart, rise = a - z[rows], abs(slope_at_a - slope[rows])
        height = value[rows] - at_a + slope_at_a * apart
        height += 4 * EPSILON * (abs(value[rows]) + abs(at_a) + abs(slope_at_a * apart))
        taken = np.minimum(size[rows], rise)
        return slope_at_a, np.fmin(taken * abs(apart), np.maximum(taken / rise * height, 0))

    slopes, shares = witness(slice(None), 1.0)
    met = sign * (slopes - thetas) >= 0
    kept = np.where(met, thetas, slopes)
    # Our own losses have one corner, at y. Another's first witness may lie past several.
    near = np.flatnonzero(met & (not loss.smooth and not is_built_in(loss)))
    for rung in range(1, _RUNGS if len(near) else 0):
        nearer, proved = witness(near, 4.0**-rung)
        still = sign[near] * (nearer - thetas[near]) >= 0
        near = near[still]
        shares[near] = np.fmin(shares[near], proved[still])
    short = np.flatnonzero(~met & (abs(slopes - thetas) > 2 * EPSILON * abs(thetas)))
    for rung in range(1, _RUNGS):
        if not len(short):
            break
        slopes, proved = witness(short, 4.0**rung)
        met = sign[short] * (slopes - thetas[short]) >= 0
        shares[short[met]], kept[short[met]] = proved[met], thetas[short[met]]
        short = short[~met]
    return shares, kept
