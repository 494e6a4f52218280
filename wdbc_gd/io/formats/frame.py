"""Tables in memory, a column at a time and without copies.

Any frame that speaks Arrow is read through it. pandas is read directly, because Arrow would take
its index for a column, refuse its sparse columns, and scan its numbers for gaps.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


class Coded(NamedTuple):
    """Text or a category: each row's index among some values, or −1 for a gap."""

    codes: np.ndarray
    values: pa.Array  # as text
    is_category: bool  # so that it is never taken for numbers
    declared: bool = False  # whether `values` are the levels in their order, used or not


Cells = np.ndarray | Coded | Any  # numbers with NaN for a gap; codes; or one sparse column


class UnusableColumnError(ValueError):
    def __init__(self, holds: str, name: str = "") -> None:
        super().__init__(holds, name)
        self.holds, self.name = holds, name

    def __str__(self) -> str:
        return (
            f"column {self.name!r} of X holds {self.holds}, not numbers, text or a category: "
            "convert it, or leave it out"
        )


class Frame:
    """A pandas frame, a frame that Arrow can read, or a matrix."""

    def __init__(self, X: Any) -> None:
        if isinstance(X, np.ndarray) or _is_pandas(X):
            labels = list(getattr(X, "columns", range(X.shape[1])))
        else:
            X = X if isinstance(X, pa.Table) else pa.table(X)
            labels = X.column_names
        self._X, self.rows = X, X.shape[0]
        self._cells: dict[int, Cells] = {}  # so that text is hashed once for survey and encoding
        self.named = all(isinstance(label, str) for label in labels)
        self.names = [str(label) for label in labels]

    def cells(self, column: int) -> Cells:
        if column not in self._cells:
            self._cells[column] = self._converted(column)
        return self._cells[column]

    def _converted(self, column: int) -> Cells:
        X = self._X
        try:
            if isinstance(X, np.ndarray):
                return _from_numpy(X[:, column])
            return _from_pandas(X.iloc[:, column]) if _is_pandas(X) else _from_arrow(X[column])
        except UnusableColumnError as error:
            raise UnusableColumnError(error.holds, self.names[column]) from None

    def where(self, row: int, column: int) -> str:
        return f"column {self.names[column]!r} of X, in row {row} (counting from 0)"


def is_frame(X: Any) -> bool:
    return _is_pandas(X) or (hasattr(X, "__arrow_c_stream__") and hasattr(X, "columns"))


def needs_encoding(X: Any) -> bool:
    """Whether a frame has text or a category, or else columns that make no one array."""
    if not _is_pandas(X):
        return any(_is_text(kind) or _is_coded(kind) for kind in pa.table(X[:0]).schema.types)
    types = set(X.dtypes)
    sorts = {(_is_sparse(kind), kind.kind == "M") for kind in types}
    return len(sorts) > 1 or any(kind.kind in "OSUT" for kind in types)


def frame_of(names: Sequence[Any], columns: Sequence[pa.Array]) -> Frame:
    frame = Frame(pa.table(list(columns), names=[str(name) for name in names]))
    frame.named = all(isinstance(name, str) for name in names)
    return frame


def _is_pandas(X: Any) -> bool:
    return hasattr(X, "iloc") and X.ndim == 2


def _is_sparse(dtype: Any) -> bool:
    return hasattr(dtype, "fill_value")


_is_coded = pa.types.is_dictionary


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _from_pandas(series: Any) -> Cells:
    dtype, array = series.dtype, series.array
    if dtype.name == "category":
        return Coded(array.codes, _spelled(dtype.categories), is_category=True, declared=True)
    if _is_sparse(dtype) and dtype.kind in "biuf" and dtype.fill_value == 0:
        from scipy import sparse

        entries = array.sp_values, array.sp_index.to_int_index().indices, [0, array.npoints]
        return sparse.csc_array(entries, shape=(len(array), 1))
    if isinstance(dtype, np.dtype) or _is_sparse(dtype):
        return _from_numpy(series.to_numpy())
    return _from_arrow(pa.array(array, from_pandas=True))


def _from_numpy(values: np.ndarray) -> Cells:
    if values.dtype.kind in "biuf":
        return values
    if values.dtype.kind not in "OSUT":
        raise UnusableColumnError(str(values.dtype))
    try:
        return _from_arrow(pa.array(values, from_pandas=True))
    except UnusableColumnError:
        with suppress(TypeError, ValueError):  # such as digits in bytes
            return values.astype(np.float64)
        raise
    except (pa.ArrowException, OverflowError):
        return _from_mixed_objects(values)


def _from_mixed_objects(values: np.ndarray) -> Cells:
    import pandas as pd

    try:
        codes, distinct = pd.factorize(values)
    except TypeError:
        raise UnusableColumnError("lists or other collections") from None
    if not any(isinstance(each, str) for each in distinct):
        with suppress(TypeError, ValueError, OverflowError):
            return np.append(distinct.astype(np.float64), np.nan)[codes]
    return Coded(codes, _spelled(distinct), is_category=False)


def _from_arrow(cells: pa.Array | pa.ChunkedArray) -> Cells:
    kind, types = cells.type, pa.types
    if _is_text(kind) or _is_coded(kind):
        return _coded(cells)
    if types.is_decimal(kind) or types.is_null(kind):
        cells = cells.cast("float64")
    elif not (types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)):
        raise UnusableColumnError(str(kind))
    elif cells.null_count and not types.is_floating(kind):
        cells = cells.cast("float64", safe=False)
    return cells.to_numpy(zero_copy_only=False)


def _coded(cells: pa.Array | pa.ChunkedArray) -> Coded:
    is_category = _is_coded(cells.type)
    declared = is_category and cells.type.ordered
    cells = cells if is_category else pc.dictionary_encode(cells)
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.chunk(0) if cells.num_chunks == 1 else _one_dictionary(cells)
    indices = cells.indices
    if indices.null_count or not pa.types.is_signed_integer(indices.type):
        indices = indices.cast("int32").fill_null(-1)
    return Coded(indices.to_numpy(), _spelled(cells.dictionary), is_category, declared)


def _one_dictionary(cells: pa.ChunkedArray) -> pa.Array:
    """The indices are widened, as the chunks may have more values between them than each."""
    kind = cells.type.value_type
    return cells.cast(
        pa.dictionary("int32", "large_string" if _is_text(kind) else kind)
    ).combine_chunks()


def as_codes(numbers: np.ndarray) -> Coded:
    """For a column that a model knows as a category, and that now comes as plain numbers."""
    wide = numbers.astype(np.float32) if numbers.dtype == np.float16 else numbers
    return _coded(pa.array(wide, from_pandas=True))


def _spelled(values: Any) -> pa.Array:
    """Alike whichever library holds them, and whether a code is an integer or a float."""
    try:
        values = values if isinstance(values, pa.Array) else pa.array(values)
        if pa.types.is_floating(values.type) and _are_whole(values.to_numpy(False)):
            values = values.cast("int64", safe=False)
        return values.cast("string")
    except (pa.ArrowException, OverflowError, TypeError):
        return pa.array([str(each) for each in _listed(values)], pa.string())


def _are_whole(numbers: np.ndarray) -> bool:
    return bool((abs(numbers) < 2**62).all() and (numbers == numbers.round()).all())


def _listed(values: Any) -> Any:
    return values.to_pandas() if isinstance(values, pa.Array) else values
