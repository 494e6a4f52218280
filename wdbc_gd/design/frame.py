"""A frame or a matrix in memory as a `Table`, whose columns are read when needed, without copies.

narwhals reads any library's frame. pandas is asked directly, since narwhals would copy its codes
and make its sparse columns dense.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from wdbc_kernels.storage.narrow import stored_type

from ..io.table import Table
from .cells import Coded, as_arrow


@dataclass(frozen=True)
class Frame(Table):
    native: Any = None  # an array, a pandas frame, or one of narwhals
    rows: int = 0
    has_names: bool = True  # or else labels, such as 0 and 1

    def __len__(self) -> int:
        return self.rows

    @property
    def named(self) -> bool:
        return self.has_names

    def name(self, column: int) -> str:
        return (self.header or ())[column]

    def where(self, row: int | None, column: int) -> str:
        place = "" if row is None else f", in {self.place(row)}"
        return f"column {self.name(column)!r} of X{place}"

    def stored(self, column: int) -> Any:
        X = self.native
        if self.columns[column] is not None:
            return self.columns[column]
        if isinstance(X, np.ndarray):
            return X[:, column]
        if _is_pandas(X):
            by_name = self.has_names and X.columns.is_unique  # which is much the quicker
            return _from_pandas(X[self.name(column)] if by_name else X.iloc[:, column])
        import narwhals as nw

        series = X.get_column(self.name(column))
        if series.dtype == nw.Object:
            return series.to_numpy()
        is_too_wide = series.dtype in (nw.Int128, nw.UInt128)  # for Arrow
        return (series.cast(nw.Float64) if is_too_wide else series).to_arrow()

    def matrix_of(self, columns: list[int]) -> np.ndarray | None:
        X, whole = self.native, columns == list(range(len(self.columns)))
        if isinstance(X, np.ndarray):
            return None if X.dtype.kind not in "biuf" else X if whole else X[:, columns]
        if _is_pandas(X):
            types = set(map(X.dtypes.tolist().__getitem__, columns))
            if all(isinstance(t, np.dtype) and t.kind in "biuf" for t in types):
                part = X if whole else X.take(columns, axis=1)
                return part.to_numpy(stored_type(np.result_type(*types)))
        elif X is not None and X.implementation.is_polars():
            part = X.to_native() if whole else X.to_native()[:, columns]
            if set(map(str, set(part.dtypes))) <= _POLARS_NUMBERS:
                matrix = part.to_numpy()
                return matrix if matrix.dtype.kind != "O" else None  # booleans with gaps
        return None


_POLARS_NUMBERS = {"Boolean", "Float32", "Float64", "UInt8", "UInt16", "UInt32"}
_POLARS_NUMBERS |= {"Int8", "Int16", "Int32", "Int64"}


def as_table(X: Any) -> Table:
    if isinstance(X, Table):
        return X
    if isinstance(X, np.ndarray):
        labels: Sequence[Any] = range(X.shape[1])
    elif _is_pandas(X):
        labels = X.columns.tolist()
    else:
        import narwhals as nw

        X = nw.from_native(X if nw.dependencies.is_into_dataframe(X) else pa.table(X))
        labels = X.columns
    return frame_of(labels, [None] * len(labels), X.shape[0], X)


def frame_of(labels: Sequence[Any], columns: list[Any], rows: int, native: Any = None) -> Frame:
    named = all(issubclass(kind, str) for kind in set(map(type, labels)))
    place, names = "row {} (counting from 0)".format, list(map(str, labels))
    more = {"native": native, "rows": rows, "has_names": named}
    return Frame(
        "X", "frame", columns, names, place, unclear=",", typed=True, is_file=False, **more
    )


def is_frame(X: Any) -> bool:
    """Whether X is a frame in memory. A lazy one is refused."""
    if isinstance(X, np.ndarray) or hasattr(type(X), "iloc"):
        return _is_pandas(X)
    import narwhals as nw

    if nw.dependencies.is_polars_lazyframe(X):
        raise TypeError("X is a lazy frame: pass X.collect(), or wdbc_gd.stream of its files")
    speaks_arrow = hasattr(X, "__arrow_c_stream__") and hasattr(X, "columns")
    return speaks_arrow or nw.dependencies.is_into_dataframe(X)


def has_labels(X: Any) -> bool:
    """Whether a dense frame's columns are known by labels that scikit-learn would not compare."""
    return _is_pandas(X) and not as_table(X).named and not any(map(_is_sparse, set(X.dtypes)))


def needs_encoding(X: Any) -> bool:
    """Whether a frame has columns that make no one array of numbers."""
    if _is_pandas(X):
        types = set(X.dtypes)
        return len(set(map(_is_sparse, types))) > 1 or any(t.kind not in "biuf" for t in types)
    import narwhals as nw

    types = set(as_table(X).native.schema.values())  # type: ignore[attr-defined]
    plain = (kind.is_integer() or kind.is_float() or kind == nw.Boolean for kind in types)
    return not all(plain) or any(kind in (nw.Int128, nw.UInt128) for kind in types)


def _is_pandas(X: Any) -> bool:
    return hasattr(type(X), "iloc") and not hasattr(type(X), "dask") and X.ndim == 2


def _is_sparse(dtype: Any) -> bool:
    return hasattr(dtype, "fill_value")


def _from_pandas(series: Any) -> Any:
    if isinstance(dtype := series.dtype, np.dtype):
        return series.to_numpy()
    array = series.array
    if dtype.name == "category":
        return Coded(array.codes, as_arrow(dtype.categories), is_category=True, declared=True)
    if _is_sparse(dtype) and dtype.kind in "biuf" and dtype.fill_value == 0:
        from scipy import sparse

        entries = array.sp_values, array.sp_index.to_int_index().indices, [0, array.npoints]
        return sparse.csc_array(entries, shape=(len(array), 1))
    return series.to_numpy() if _is_sparse(dtype) else pa.array(array, from_pandas=True)
