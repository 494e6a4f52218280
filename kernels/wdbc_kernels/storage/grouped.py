"""A matrix as groups of columns, in the order of columns that the user gave."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..caching import cached_property
from .groups import Codes, Dense, Group
from .narrow import stored_type

Part = tuple[Group, np.ndarray]  # a group, and the rising places of its columns in the matrix


class GroupedMatrix:
    """Like an array, it has `X @ coef`, `factors @ X` and `X[rows]`."""

    __array_ufunc__ = None  # so that NumPy leaves `factors @ X` to this class

    def __init__(self, groups: Sequence[Group], columns: Sequence[Any] | None = None) -> None:
        """`columns` gives the rising places of each group's columns; by default, side by side."""
        widths = [group.shape[1] for group in groups]
        if len({group.shape[0] for group in groups}) != 1:
            raise ValueError("a matrix needs groups of columns that have the same number of rows")
        if columns is None:
            columns = np.split(np.arange(sum(widths)), np.cumsum(widths)[:-1])
        places = [np.array(place, np.int64) for place in columns]
        if (
            [place.shape for place in places] != [(width,) for width in widths]
            or any((place[1:] <= place[:-1]).any() for place in places)
            or not np.array_equal(np.sort(np.concatenate(places)), np.arange(sum(widths)))
        ):
            raise ValueError("each column needs a place of its own, rising within its group")
        self.parts: list[Part] = list(zip(groups, places, strict=True))
        self.shape = groups[0].shape[0], sum(widths)
        self.dtype = np.result_type(*{group.dtype for group in groups})
        self.nnz = sum(group.nnz for group in groups)
        self.sparse = not all(isinstance(group, Dense) for group in groups)

    def __reduce__(self) -> tuple[Any, ...]:
        return GroupedMatrix, tuple(zip(*self.parts, strict=True))  # without `expanded`

    def __sizeof__(self) -> int:
        return self.nnz * self.dtype.itemsize  # roughly; Dask moves and spills blocks by it

    def __matmul__(self, coef: np.ndarray) -> np.ndarray:
        scores = np.zeros(self.shape[0])
        for group, places in self.parts:
            scores += group.scores(coef[places])
        return scores

    def __rmatmul__(self, factors: np.ndarray) -> np.ndarray:
        sums = np.empty(self.shape[1])
        for group, places in self.parts:
            sums[places] = group.column_sums(factors)
        return sums

    def __getitem__(self, rows: np.ndarray) -> GroupedMatrix:
        return _of_parts((group.take(rows), places) for group, places in self.parts)

    def take_columns(self, columns: np.ndarray) -> GroupedMatrix:
        """The columns with these rising indices (at least one)."""
        (is_taken := np.zeros(self.shape[1], bool))[columns] = True
        return _of_parts(
            (group.take_columns(kept), np.searchsorted(columns, places[kept]))
            for group, places in self.parts
            if len(kept := is_taken[places].nonzero()[0])
        )

    @cached_property
    def expanded(self) -> Any:
        """One CSR matrix; or one array, if every group is dense."""
        return joined_csr(self.parts, self.shape[1]) if self.sparse else joined_numbers(self.parts)


def _of_parts(parts: Iterable[Part]) -> GroupedMatrix:
    groups, columns = zip(*parts, strict=True)
    return GroupedMatrix(groups, columns)


def places_of(parts: Sequence[Part]) -> np.ndarray:
    """Of all their columns, rising."""
    return np.sort(np.concatenate([np.empty(0, np.int64), *(places for _, places in parts)]))


def joined_numbers(parts: Sequence[tuple[Any, np.ndarray]]) -> np.ndarray:
    """Dense groups as one Fortran-ordered array, in the order of their columns' places."""
    dtype = stored_type(np.result_type(*{group.values.dtype for group, _ in parts}))
    if len(parts) == 1:
        return np.asfortranarray(parts[0][0].values, dtype)
    ordered = places_of(parts)
    joined = np.empty((parts[0][0].shape[0], len(ordered)), dtype, order="F")
    for group, places in parts:
        joined[:, np.searchsorted(ordered, places)] = group.values
    return joined


def joined_csr(parts: Sequence[Part], width: int) -> Any:
    """Groups as one CSR matrix of this width, with each column in its place."""
    from scipy import sparse

    rows, dtype = parts[0][0].shape[0], np.result_type(*{group.dtype for group, _ in parts})
    index = np.int32 if max(width, sum(group.nnz for group, _ in parts)) < 1 << 31 else np.int64
    # Numbers and categories give every row as many entries, which go straight to their places.
    slots: dict[int, tuple[Any, Any]] = {}
    others = []
    for group, places in parts:
        if isinstance(group, Dense):
            slots |= {at: (own, at) for at, own in zip(places, group.values.T, strict=True)}
        elif isinstance(group, Codes) and len(places):
            slots[places[0]] = group.codes >= 0, places.astype(index)[group.codes]
        else:
            own = group.tocsr()
            entries = own.data.astype(dtype), places.astype(index)[own.indices], own.indptr
            others.append(sparse.csr_array(entries, shape=(rows, width)))
    data, indices = np.empty((rows, len(slots)), dtype), np.empty((rows, len(slots)), index)
    for at, first in enumerate(sorted(slots)):
        data[:, at], indices[:, at] = slots.pop(first)
    starts = data.shape[1] * np.arange(rows + 1, dtype=index)
    matrix = sparse.csr_array((data.ravel(), indices.ravel(), starts), shape=(rows, width))
    matrix.eliminate_zeros()
    (matrix := sum(others, matrix)).sort_indices()
    return matrix


def column_entries(X: Any) -> np.ndarray:
    """How many each column of a CSR or a grouped matrix has."""
    if not isinstance(X, GroupedMatrix):
        return np.bincount(X.indices, minlength=X.shape[1])
    counts = np.empty(X.shape[1], int)
    for group, places in X.parts:
        if isinstance(group, Dense):
            counts[places] = np.count_nonzero(group.values, axis=0)
        elif isinstance(group, Codes):
            counts[places] = group.column_sums(np.ones(X.shape[0]))
        else:
            counts[places] = column_entries(group.tocsr())
    return counts


def expanded(X: Any) -> Any:
    """X as an array or a CSR matrix, for code that knows no groups."""
    return X.expanded if isinstance(X, GroupedMatrix) else X


def simplified(X: Any) -> Any:
    """Groups that are all dense become one array, which has kernels of its own."""
    return X.expanded if isinstance(X, GroupedMatrix) and not X.sparse else X


def centred_sparse(X: Any, center: np.ndarray) -> Any:
    """X − center as float64 CSR. Only columns whose centre is not 0 fill up.

    Centring after a product would cancel the digits of a column far from 0, such as a date.
    """
    from scipy import sparse

    X = expanded(X).astype(np.float64, copy=False)
    if not center.any():
        return X
    return X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(center[None])
