"""Inverse Cholesky factors of many matrices at once, for preconditioners.

cuSOLVER's batched factor and cuBLAS's batched inverse are made for small matrices. Larger ones are
halved, so that nearly all of the work is batched products.
"""

from typing import Any

from .device import Array, Device
from .plan import ceil_div

PART_ENTRIES = 1 << 27  # of the matrices that are factored together; the work space is twice that
_SMALL = 64
_TRIES = 4  # each with a hundred times the jitter


def inverse_roots(device: Device, blocks: Array, jitter: float) -> None:
    """Replace each matrix by an R for which Rᵀ R is its inverse, or else that of its diagonal."""
    xp, side = device.xp, blocks.shape[1]
    eye, most = xp.eye(side, dtype=blocks.dtype), ceil_div(PART_ENTRIES, side * side)
    for part in (blocks[first : first + most] for first in range(0, len(blocks), most)):
        diagonals = part.diagonal(0, 1, 2)
        scales = xp.where(diagonals > 0, 1 / xp.sqrt(diagonals), 0)
        part *= scales[:, :, None]
        part *= scales[:, None]
        diagonals = part.reshape(len(part), -1)[:, :: side + 1]
        diagonals[...] = 1 + jitter
        roots = device.zeros(part.shape, part.dtype)
        for attempt in range(1, _TRIES + 1):
            _invert_factors(xp, part, roots)
            if (sound := _are_sound(xp, part, roots)).all():
                break
            diagonals += (~sound * (jitter * 100**attempt))[:, None].astype(part.dtype)
        else:
            roots = xp.where(sound[:, None, None], roots, eye)
        xp.multiply(roots, scales[:, None], out=part)


def _invert_factors(xp: Any, matrices: Array, roots: Array) -> None:
    """Write the lower triangles of `roots`."""
    if matrices.shape[1] <= _SMALL:
        roots[...] = xp.linalg.inv(xp.linalg.cholesky(matrices))
        return
    half = matrices.shape[1] // 2
    first, second = roots[:, :half, :half], roots[:, half:, half:]
    _invert_factors(xp, matrices[:, :half, :half], first)
    below = matrices[:, half:, :half] @ first.transpose(0, 2, 1)
    _invert_factors(xp, matrices[:, half:, half:] - below @ below.transpose(0, 2, 1), second)
    roots[:, half:, :half] = -(second @ (below @ first))


def _are_sound(xp: Any, matrices: Array, roots: Array) -> Array:
    """Whether R · matrix · Rᵀ about keeps a vector. A failed factor is rubbish, not an error."""
    ones = xp.ones((len(roots), 1, roots.shape[1]), roots.dtype)
    kept = roots @ (ones @ roots @ matrices).transpose(0, 2, 1)
    return abs(kept - 1).max(axis=(1, 2)) < 0.9
