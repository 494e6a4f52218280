"""A column in one of three forms, whatever stored it: numbers, sparse numbers, or codes."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..io.table import Table


@dataclass(frozen=True)
class Coded:
    """Text or a category: each row's index among some values, or −1 for a gap."""

    codes: np.ndarray
    values: pa.Array
    is_category: bool = False  # so that it is never taken for numbers
    declared: bool = False  # whether `values` are the levels in their order, used or not

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: np.ndarray) -> "Coded":
        return replace(self, codes=self.codes[rows])

    def counts(self) -> np.ndarray:
        """Of each value, and last of the gaps."""
        codes, size = self.codes, len(self.values)
        if codes.min(initial=0) < 0:
            return np.roll(np.bincount(codes + np.intp(1), minlength=size + 1), -1)
        if codes.itemsize > 1 or not codes.flags.c_contiguous or len(codes) < 256 * size:
            return np.bincount(codes, minlength=size + 1)
        # Counting bytes in pairs takes half the time.
        even = len(codes) & ~1
        pairs = np.bincount(codes[:even].view(np.uint16), minlength=256 * size).reshape(size, 256)
        counts = pairs.sum(axis=1) + pairs[:, :size].sum(axis=0)
        counts[codes[even:]] += 1
        return np.append(counts, 0)

    def first_row(self, marked: np.ndarray) -> int:
        """Of those whose value is marked."""
        return int(np.append(marked, False)[self.codes].argmax())


def cells(table: Table, column: int) -> np.ndarray | Coded | Any:
    """Numbers with NaN for a gap, one sparse column, or codes."""
    found = _converted(table, column)
    if isinstance(found, pa.Array | pa.ChunkedArray):
        raise _unusable(table, column, str(getattr(table.stored(column), "dtype", found.type)))
    return found


def coded(table: Table, column: int) -> Coded:
    """For a column that is known to be a category, though it may come as numbers or dates."""
    found = _converted(table, column)
    if hasattr(found, "toarray"):
        found = found.toarray().ravel()
    if isinstance(found, np.ndarray):
        wide = found.astype(np.float32) if found.dtype == np.float16 else found
        found = pa.array(wide, from_pandas=True)
    return found if isinstance(found, Coded) else _coded(found)


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def as_arrow(values: Any) -> pa.Array:
    try:
        found = pa.array(getattr(values, "array", values))
        return found.combine_chunks() if isinstance(found, pa.ChunkedArray) else found
    except (pa.ArrowException, OverflowError, TypeError):
        return pa.array([str(each) for each in values], pa.string())


def spelled(values: pa.Array, ordinals: bool = False) -> pa.Array:
    """As text: alike whichever library holds them, and whether a code is an integer or a float.

    With `ordinals`, a duration or a period is a count of its unit.
    """
    if ordinals or not (pa.types.is_duration(values.type) or hasattr(values, "storage")):
        if pa.types.is_floating(values.type):
            with suppress(pa.ArrowException):  # unless all are whole
                values = values.cast("int64")
        with suppress(pa.ArrowException):
            return values.cast("string")
    return pa.array([str(each) for each in values.to_pandas()], pa.string())


def _unusable(table: Table, column: int, holds: str) -> ValueError:
    where = table.where(None, column)
    return ValueError(f"{where} holds {holds}, not numbers, text or a category: convert it")


def _converted(table: Table, column: int) -> Any:
    """Dates and durations stay Arrow's."""
    if column in table.unusable:
        raise _unusable(table, column, table.unusable[column])
    found = table.stored(column)
    try:
        if isinstance(found, np.ndarray) and found.dtype.kind not in "biuf":
            found = _from_numpy(found)
        elif isinstance(found, pa.Array | pa.ChunkedArray):
            found = _from_arrow(found)
    except TypeError as error:
        raise _unusable(table, column, str(error)) from None
    if isinstance(found, Coded):
        table.columns[column] = found  # so that text is hashed once
    return found


def _from_numpy(values: np.ndarray) -> Any:
    if values.dtype.kind not in "OSUTMm":
        raise TypeError(str(values.dtype))
    try:
        found = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return _from_mixed_objects(values)
    return _from_arrow(found)


def _from_mixed_objects(values: np.ndarray) -> Any:
    import pandas as pd

    gaps = pd.isna(values)
    if not any(isinstance(each, str) for each in values):
        with suppress(TypeError, ValueError, OverflowError):
            return np.where(gaps, np.nan, values).astype(np.float64)
    return _coded(pa.array([str(each) for each in values], mask=gaps))


def _from_arrow(column: Any) -> Any:
    kind, types = column.type, pa.types
    if types.is_binary(kind):
        with suppress(pa.ArrowInvalid):
            return _coded(column.cast("string"))
    if is_text(kind) or types.is_dictionary(kind):
        return _coded(column)
    if types.is_temporal(kind) or isinstance(kind, pa.ExtensionType):
        return column
    is_whole = types.is_integer(kind) or types.is_boolean(kind)
    if types.is_decimal(kind) or types.is_null(kind) or (is_whole and column.null_count):
        column = column.cast("float64", safe=False)
    elif not (is_whole or types.is_floating(kind)):
        raise TypeError(str(kind))
    return column.to_numpy(zero_copy_only=False)


def _coded(column: Any) -> Coded:
    is_category = pa.types.is_dictionary(column.type)
    declared = is_category and column.type.ordered
    column = column if is_category else pc.dictionary_encode(column)
    if isinstance(column, pa.ChunkedArray) and column.num_chunks == 1:
        column = column.chunk(0)
    elif isinstance(column, pa.ChunkedArray):
        # The indices are widened, as the chunks may have more values between them than each.
        kind = "large_string" if is_text(column.type.value_type) else column.type.value_type
        column = column.cast(pa.dictionary("int32", kind)).combine_chunks()
    if column.dictionary.null_count:
        return replace(_coded(column.dictionary_decode()), is_category=True)
    indices = column.indices
    if indices.null_count or not pa.types.is_signed_integer(indices.type):
        indices = indices.cast("int32").fill_null(-1)
    return Coded(indices.to_numpy(), column.dictionary, is_category, declared)
