"""The rows' side of the certificate: a dual number θ for each, and its share of the gap.

A row's share is ℓ(z) + ℓ*(θ) − θz. The conjugate ℓ* needs no formula. If θ lies between the
slopes at z and at some witness a, a share t of the way, then the row's share is at most t times
the height of ℓ(z) over the tangent at a.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wdbc_kernels.backend import Block
from wdbc_kernels.losses import half_squared, is_built_in
from wdbc_kernels.losses.loss import Loss
from wdbc_kernels.losses.terms import loss_terms
from wdbc_kernels.storage.gpu_arrays import on_host

EPSILON = float(np.finfo(np.float64).eps)

_RUNGS = 10  # of the search for a witness, each 4 times as far as the last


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


@np.errstate(all="ignore")
def tally_recipe(recipe: Recipe, block: Block) -> Tally:
    if own := getattr(block, "tally", None):  # a GPU's rows stay there
        return Tally(*own(*recipe))
    y, weights = block.host_targets()
    z = _scores(block, recipe.w)
    terms = guided = loss_terms(recipe.loss, z, y)
    if recipe.guide is not recipe.loss:
        same = recipe.anchor is recipe.w
        guided = loss_terms(recipe.guide, z if same else _scores(block, recipe.anchor), y)
    thetas, moves = guided[1], 0 * z
    for step in recipe.steps:
        move = _scores(block, step)
        thetas, moves = thetas + guided[2] * move, moves + move
    shares, thetas = _shares(recipe.loss, z, y, terms, thetas, recipe.width)
    longest = float(abs(moves if weights is None else np.where(weights, moves, 0)).max())
    pulls = thetas if recipe.whole else thetas - guided[1]
    return _tally(block, weights, shares, guided[1], pulls, longest)


@np.errstate(all="ignore")
def tally_thetas(loss: Loss, z: np.ndarray, thetas: np.ndarray, block: Block) -> Tally:
    """For a method that has its own θ."""
    y, weights = block.host_targets()
    terms = loss_terms(loss, z, y)
    shares, thetas = _shares(loss, z, y, terms, thetas, 0.0)
    return _tally(block, weights, shares, thetas, thetas, 0.0)


def _scores(block: Block, w: np.ndarray) -> np.ndarray:
    return on_host(block.scores(w, precise=True))


def _tally(
    block: Block,
    weights: np.ndarray | None,
    shares: np.ndarray,
    slopes: np.ndarray,
    pulls: np.ndarray,
    longest_move: float,
) -> Tally:
    def total(values: np.ndarray) -> float:
        return float(values.sum() if weights is None else weights @ np.where(weights, values, 0))

    # The slope of a squared error at w = 0 is minus the target, so a pass gives Xᵀθ.
    zero = np.zeros(block.shape[1] + 1)
    _, pull = block.attach(-pulls, weights).loss_grad(half_squared, zero, precise=True)
    return Tally(total(shares), total(abs(slopes)), pull, longest_move)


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
