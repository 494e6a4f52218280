"""The singular values of X, from what the closed form has already computed."""

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from .curvature.cholesky import unit_diagonal
from .sharing import Shared


def singular_values(shared: Shared, shape: tuple[int, ...]) -> np.ndarray:
    """Falling. A row counts by its share of the weight, and is centred if the fit was."""
    if "rows" in shared.known and (rows := shared.known["rows"][1]).condition < np.inf:
        values = np.sqrt(linalg.eigvalsh(rows.products)[::-1][: rows.rank])
        return np.append(values, np.zeros(min(shape) - rows.rank))
    if "row space" in shared.known:
        root = shared.known["row space"][1][0]
    else:
        gram, columns = shared.known["gram"][1], shape[1]
        if len(gram) > columns:  # what is left beside the intercept
            gram = gram[:-1, :-1] - np.outer(gram[-1, :-1], gram[-1, :-1] / gram[-1, -1])
        # The Gram matrix's own eigenvalues would lose the columns in small units.
        matrix, scale = unit_diagonal(gram, gram.diagonal())
        upper, order, rank, _ = lapack.dpstrf(matrix, overwrite_a=True)
        root = np.triu(upper[:rank]) / np.where(scale > 0, scale, np.inf)[order - 1]
    values = linalg.svdvals(root, check_finite=False) if root.size else np.zeros(0)
    return np.append(values, np.zeros(min(shape)))[: min(shape)]
