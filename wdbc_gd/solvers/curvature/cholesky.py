"""Cholesky's factorisation, on a unit diagonal so that the columns' units do not matter."""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from wdbc_kernels.selector import gpu_backend
from wdbc_kernels.threads import in_threads

JITTER = 1e-13  # on a unit diagonal: enough to factor collinear columns
LEAST_PIVOT = 1e-9  # on a unit diagonal; a smaller one has few digits
_LEAST_CLEAR_PIVOT = 1e-6  # with smaller ones, normal equations would need many refinements
_LEAST_THREADED = 1 << 13  # entries of a matrix


class Cholesky(NamedTuple):
    """An entry with no curvature has the scale 0, and so does every solution there."""

    upper: np.ndarray
    scale: np.ndarray
    kept: np.ndarray | slice = slice(None)  # the entries that `upper` is on
    dropped: Any = None  # the others that have curvature

    def solve(self, right: np.ndarray) -> np.ndarray:
        """For a vector, or each row of a matrix. On one, LAPACK would copy the factor twice."""
        scaled = (self.scale * right).T[self.kept]
        if scaled.size > len(scaled):
            scaled = lapack.dpotrs(self.upper, scaled)[0]
        elif len(scaled):
            half = blas.dtrsv(self.upper, scaled.ravel(), trans=1)
            scaled = blas.dtrsv(self.upper, half).reshape(scaled.shape)
        if isinstance(self.kept, slice):
            return self.scale * scaled.T
        (solution := np.zeros(right.shape)).T[self.kept] = scaled
        return self.scale * solution


def unit_diagonal(matrix: np.ndarray, diagonal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A scaled copy in LAPACK's order, and the scale."""
    scale = np.where(diagonal > 0, diagonal, np.inf) ** -0.5
    scaled = matrix * scale
    scaled *= scale[:, None]
    return scaled.T, scale


def cholesky(matrix: np.ndarray, diagonal: Any = None, jitter: float = JITTER) -> Cholesky:
    """Rounding, or a loss that is not convex, can call for more jitter."""
    while True:
        scaled, scale = unit_diagonal(matrix, matrix.diagonal() if diagonal is None else diagonal)
        np.fill_diagonal(scaled, np.where(scale > 0, scaled.diagonal() + jitter, 1))
        upper, failed = (lapack.spotrf if scaled.itemsize == 4 else lapack.dpotrf)(
            scaled, overwrite_a=True
        )
        if not failed or (jitter := 10 * jitter) > 1e10:
            return Cholesky(np.eye(len(scale)) if failed else upper, scale)


def inverse_roots(blocks: np.ndarray, jitter: float, backend: Any) -> np.ndarray:
    """Replaces each matrix by an R for which Rᵀ R is its inverse."""
    if not isinstance(blocks, np.ndarray):
        return gpu_backend().inverse_roots(blocks, jitter)
    invert = lapack.get_lapack_funcs("trtri", [blocks])

    def replace(block: np.ndarray) -> None:
        upper, scale, *_ = cholesky(block, jitter=jitter)
        np.multiply(invert(upper, overwrite_c=True)[0].T, scale, out=block)

    in_threads(replace, list(blocks), backend if blocks[0].size >= _LEAST_THREADED else None)
    return blocks


def pivoted(
    matrix: np.ndarray, diagonal: np.ndarray, least: float = LEAST_PIVOT
) -> tuple[Cholesky, np.ndarray]:
    """Without the pivots below `least` of this diagonal; and a row for each direction left out."""
    scaled, scale = unit_diagonal(matrix, diagonal)
    is_empty = not scaled.diagonal().max() > least  # LAPACK always takes the first pivot
    factor, order, rank, _ = lapack.dpstrf(scaled, tol=least, overwrite_a=True)
    rank, order = 0 if is_empty else rank, order - 1
    upper, varies = np.asfortranarray(factor[:rank, :rank]), scale[order[rank:]] > 0
    null = np.zeros((varies.sum(), len(scale)))
    if rank and len(null):
        null[:, order[:rank]] = -linalg.solve_triangular(upper, factor[:rank, rank:][:, varies]).T
    null[np.arange(len(null)), order[rank:][varies]] = 1
    return Cholesky(upper, scale, order[:rank], order[rank:][varies]), null * scale


def least_norm(step: np.ndarray, null: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Of the steps that differ by the rows of `null`, that which is shortest times the scales."""
    if not len(null):
        return step
    scaled = null * scales
    factor, unclear = pivoted(square := scaled @ scaled.T, square.diagonal(), _LEAST_CLEAR_PIVOT)
    if len(unclear):
        mix = linalg.lstsq(scaled.T, (step * scales).T, 0.0, lapack_driver="gelsy")[0]
        return step - mix.T @ null
    for _ in range(3):  # each takes away the rounding of the last
        step = step - factor.solve(step * scales @ scaled.T) @ null
    return step
