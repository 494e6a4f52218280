"""Find a category among the columns of a sparse matrix, and sum other columns by its levels."""

from typing import Any

import numpy as np

from .grouped import GroupedMatrix, centred_sparse, expanded
from .groups import Codes, Dense


def overlaps(X: Any) -> np.ndarray:
    """For each column, the last earlier one that shares a row with it, or −1.

    Where that is not known, it is the column before. Blocks of rows merge by their maximum.
    """
    latest = np.arange(X.shape[1]) - 1
    if isinstance(X, GroupedMatrix):
        for group, places in X.parts:
            if isinstance(group, Codes) and len(places) and np.ptp(places) == len(places) - 1:
                latest[places] = places[0] - 1
    elif getattr(X, "format", "") == "csr":
        before = np.append(X.indices[:1], X.indices)
        before[X.indptr], latest = -1, np.full(X.shape[1], -1, before.dtype)
        np.maximum.at(latest, X.indices, before[:-1])
    return latest


def longest_disjoint_run(latest: np.ndarray) -> tuple[int, int]:
    """The start and stop of the most neighbouring columns of which no row has two."""
    starts = np.maximum.accumulate(latest) + 1
    last = int((np.arange(len(starts)) - starts).argmax())
    return int(starts[last]), last + 1


def by_level(
    X: Any, factors: np.ndarray, center: np.ndarray, levels: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Σ factor · x[levels] · (x[columns] − center, 1)ᵀ, where no row has two of the levels."""
    count, sums = len(levels), np.zeros((len(levels), len(columns) + 1))
    own = X.take_columns(levels).parts[0][0] if isinstance(X, GroupedMatrix) else None
    if not isinstance(own, Codes):
        X = expanded(X)
        weighted = X[:, levels].multiply(factors[:, None]).T.tocsr()
        sums[:, :-1] = (weighted @ centred_sparse(X[:, columns], center)).toarray()
        sums[:, -1] = weighted.sum(axis=1)
        return sums
    codes = own.codes.astype(np.intp) + 1
    sums[:, -1] = np.bincount(codes, factors, count + 1)[1:]
    for group, places in X.take_columns(columns).parts if len(columns) else ():
        if isinstance(group, Dense):  # centred first, or a date would lose its digits
            for values, place in zip(group.values.T, places, strict=True):
                sums[:, place] = np.bincount(codes, factors * (values - center[place]), count + 1)[
                    1:
                ]
            continue
        if isinstance(group, Codes):
            side = len(places) + 1
            pairs = np.bincount(codes * side + group.codes + 1, factors, (count + 1) * side)
            found = pairs.reshape(-1, side)[1:, 1:]
        else:
            found = (own.tocsr().multiply(factors[:, None]).T @ group.tocsr()).toarray()
        sums[:, places] = found - sums[:, -1:] * center[places]
    return sums
