"""The kinds of column. A new kind is one more class here with the operations of `Group`."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np


class Group(Protocol):
    """Some columns that are stored alike. Products are float64, and no operation changes them."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def dtype(self) -> np.dtype:
        """The narrower of float32 and float64 that holds its entries."""

    @property
    def nnz(self) -> int:
        """How many entries it stores."""

    def scores(self, coef: np.ndarray) -> np.ndarray:
        """X · coef."""

    def column_sums(self, factors: np.ndarray) -> np.ndarray:
        """Xᵀ · factors."""

    def take(self, rows: np.ndarray) -> Group: ...

    def take_columns(self, columns: np.ndarray) -> Group:
        """The columns with these rising indices."""

    def tocsr(self) -> Any:
        """The same entries, of `dtype`. It serves any backend that does not know this kind."""


class Dense:
    """A matrix of numbers of any real type."""

    def __init__(self, values: np.ndarray) -> None:
        if values.ndim != 2 or values.dtype.kind not in "biuf":
            raise ValueError(
                f"dense columns must be a matrix of real numbers, not {values.dtype} {values.shape}"
            )
        self.values, self.nnz = values, values.size
        self.shape: tuple[int, int] = (values.shape[0], values.shape[1])
        self.dtype = _float_type(values.dtype)

    def scores(self, coef: np.ndarray) -> np.ndarray:
        return self.values.astype(np.float64, copy=False) @ coef

    def column_sums(self, factors: np.ndarray) -> np.ndarray:
        return factors @ self.values.astype(np.float64, copy=False)

    def take(self, rows: np.ndarray) -> Dense:
        return Dense(self.values[rows])

    def take_columns(self, columns: np.ndarray) -> Dense:
        return Dense(self.values[:, columns])

    def tocsr(self) -> Any:
        from scipy import sparse

        return sparse.csr_array(self.values.astype(self.dtype, copy=False))


class Codes:
    """A category: a 0/1 column for each level, stored as each row's level, or −1 for none."""

    dtype = np.dtype(np.float32)

    def __init__(self, codes: np.ndarray, levels: int) -> None:
        if codes.ndim != 1 or codes.dtype.kind not in "iu":
            raise ValueError(
                f"a category's codes must be a vector of integers, not {codes.dtype} {codes.shape}"
            )
        if len(codes) and not -1 <= int(codes.min()) <= int(codes.max()) < levels:
            raise ValueError(f"a category of {levels} levels has a code outside -1 to {levels - 1}")
        self.codes, self.shape, self.nnz = codes, (len(codes), levels), len(codes)

    def scores(self, coef: np.ndarray) -> np.ndarray:
        return np.append(coef, 0.0)[self.codes]

    def column_sums(self, factors: np.ndarray) -> np.ndarray:
        return np.bincount(self.codes.astype(np.intp) + 1, factors, self.shape[1] + 1)[1:]

    def take(self, rows: np.ndarray) -> Codes:
        return Codes(self.codes[rows], self.shape[1])

    def take_columns(self, columns: np.ndarray) -> Codes:
        renamed = np.full(self.shape[1] + 1, -1, np.min_scalar_type(-1 - len(columns)))
        renamed[columns] = np.arange(len(columns))
        return Codes(renamed[self.codes], len(columns))

    def tocsr(self) -> Any:
        from scipy import sparse

        index = np.int32 if max(self.shape) < 1 << 31 else np.int64
        present = self.codes >= 0
        levels, starts = self.codes[present].astype(index), np.append(0, present.cumsum())
        ones = np.ones(len(levels), self.dtype)
        return sparse.csr_array((ones, levels, starts.astype(index)), shape=self.shape)


class Csr:
    """Columns that are mostly 0, as a well-formed SciPy CSR matrix without duplicate entries."""

    def __init__(self, matrix: Any) -> None:
        self.dtype = _float_type(matrix.dtype)
        self.matrix = matrix.astype(self.dtype, copy=False)
        self.shape, self.nnz = matrix.shape, matrix.nnz

    def scores(self, coef: np.ndarray) -> np.ndarray:
        return self.matrix @ coef

    def column_sums(self, factors: np.ndarray) -> np.ndarray:
        return self.matrix.T @ factors

    def take(self, rows: np.ndarray) -> Csr:
        return Csr(self.matrix[rows])

    def take_columns(self, columns: np.ndarray) -> Csr:
        return Csr(self.matrix[:, columns])

    def tocsr(self) -> Any:
        return self.matrix


def _float_type(stored: np.dtype) -> np.dtype:
    return np.dtype(np.float32 if np.can_cast(stored, np.float32) else np.float64)
