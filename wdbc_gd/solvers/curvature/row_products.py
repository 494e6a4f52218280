"""The products between the rows of a wide matrix, which are fewer than those of its columns."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack

from wdbc_kernels.losses import half_squared
from wdbc_kernels.storage.grouped import centred_sparse

from ..duals import EPSILON, ROUNDED
from ..problem import Problem
from .cholesky import Cholesky, cholesky, pivoted


class RowProducts:
    """They are those of the centred rows, each times the root of its share of the weight.

    The columns are in units that make the ridge even, so that w is in the rows' span.
    `R` is only roughly centred, so that it stays sparse. The rest is done to the mixes of its rows.
    """

    condition = math.inf  # as it stays if some rows nearly depend on others, but not exactly

    def __init__(self, problem: Problem, most_condition: float) -> None:
        ridge = problem.ridge[: problem.columns]
        self._units = units = np.sqrt(ridge.max() / ridge) if np.ptp(ridge) else np.ones(len(ridge))
        roots, self._R, rough = _rough_products(problem, units)
        self._mean = mean = roots * problem.intercept
        problem.require_finite(norm := lapack.dlange("1", rough.T))
        self.means, self.products = mean @ self._R / units, self._centred(self._centred(rough).T)
        center = problem.center * units
        cancellation = 1 + float(np.linalg.norm(center)) / (math.sqrt(norm) or 1)
        # Each mix of rows that is 0 gets a typical eigenvalue, so that the matrix has a factor.
        usual, is_empty = rough.trace() / len(roots), self.products.diagonal() == 0
        self._filled = self.products + usual * (np.diag(is_empty) + np.outer(mean, mean))
        self.rank = len(roots) - int(is_empty.sum()) - problem.intercept
        for is_last in (False, True):
            upper, failed = lapack.dpotrf(self._filled)
            inverse = 0.0 if failed else lapack.dpocon(upper, norm)[0]
            if cancellation < inverse * most_condition:
                self._factor = Cholesky(upper, np.ones(len(roots)))
                self.condition = cancellation / inverse
                break
            if is_last or not len(null := self._dependent(center)):
                break
            self._filled += usual * null.T @ null
            self.rank -= len(null)

    def inverse(self, ridge: float) -> Callable[[np.ndarray], np.ndarray]:
        """Of the Hessian with this greatest ridge, for each line of slopes that a fit can meet."""
        plain = ridged = self._factor
        if ridge:
            ridged = cholesky(self._filled + ridge * np.eye(len(self._mean)), jitter=EPSILON)

        def solve(slopes: np.ndarray) -> np.ndarray:
            mixes = ridged.solve(plain.solve(self._scores(slopes * self._units)))
            return self._centred(mixes) @ self._R * self._units

        return solve

    def _centred(self, mixes: np.ndarray) -> np.ndarray:
        return mixes - np.outer(mixes @ self._mean, self._mean)

    def _scores(self, coefs: np.ndarray) -> np.ndarray:
        return self._centred(coefs @ self._R.T)

    def _dependent(self, center: np.ndarray) -> np.ndarray:
        """Orthonormal mixes of rows that seem to be 0; none, unless every column bears that out."""
        (factor, null), R = pivoted(self._filled, self._filled.diagonal()), self._R
        if not len(null):
            return null
        null = self._centred(null - factor.solve(self._scores(self._centred(null) @ R)))
        null = linalg.qr(null.T, mode="economic")[0].T
        sizes = np.hypot(np.sqrt((R * R).sum(axis=0)), center)
        return null if (abs(null @ R) <= ROUNDED * sizes).all() else null[:0]


def _rough_products(problem: Problem, units: np.ndarray) -> tuple[np.ndarray, Any, np.ndarray]:
    """The roots of the rows' shares, R, and R Rᵀ."""
    X, y, weights = problem.block.to_host()
    roots = np.ones(len(y)) if weights is None else np.sqrt(weights, dtype=np.float64)
    roots /= np.linalg.norm(roots)
    if problem.rows.sparse:
        R = sparse.diags_array(roots) @ centred_sparse(X, problem.center)
        R.data *= units[R.indices]
        return roots, R, (R @ R.T).toarray()
    R, zeros = X - problem.center, np.zeros(len(y) + 1)
    R *= roots[:, None]
    R *= units
    turned = problem.block.backend.place(R.T)  # the kernels have threads, and BLAS has none here
    return roots, R, turned.hessian(half_squared, zeros, zeros[:-1])[:-1, :-1]
