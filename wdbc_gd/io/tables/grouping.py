"""Encode a frame as groups of columns: numbers as they are, and a code for each row's level."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wdbc_kernels.storage.grouped import GroupedMatrix, Part
from wdbc_kernels.storage.groups import Codes, Csr, Dense
from wdbc_kernels.storage.narrow import stored_type

from ..formats.frame import Cells, Coded, Frame, as_codes
from ..schema import Feature, Schema
from .cells import is_missing


def grouped(frame: Frame, schema: Schema, columns: list[int]) -> Any:
    """A `GroupedMatrix`, or an array if all are numbers. `columns` has each feature's place."""
    parts: list[Part] = []
    dense, sparse, start = {}, {}, 0
    for feature, column in zip(schema.listed_features(), columns, strict=True):
        cells = frame.cells(column)
        if feature.categories is not None:
            codes = Codes(_levels(cells, feature), feature.width)
            parts.append((codes, np.arange(start, start + feature.width)))
        elif isinstance(cells, Coded | np.ndarray):
            numbers = _numbers(cells, frame, column) if isinstance(cells, Coded) else cells
            dense[start] = _filled(numbers, feature)
        else:
            entries = _filled(cells.data, feature), cells.indices, cells.indptr
            sparse[start] = type(cells)(entries, shape=cells.shape)
        start += feature.width
    if dense:
        matrix = _side_by_side(list(dense.values()))
        if not parts and not sparse:
            return matrix
        parts.append((Dense(matrix), np.array(list(dense))))
    if sparse:
        from scipy.sparse import hstack

        parts.append((Csr(hstack(list(sparse.values())).tocsr()), np.array(list(sparse))))
    groups, places = zip(*parts, strict=True)
    return GroupedMatrix(groups, places)


def parsed(values: pa.Array) -> np.ndarray | None:
    """The text as numbers, if all of it converts."""
    try:
        values[:16].to_numpy(zero_copy_only=False).astype(np.float64)  # most text fails at once
        return values.to_numpy(zero_copy_only=False).astype(np.float64)
    except ValueError:
        return None


def _numbers(cells: Coded, frame: Frame, column: int) -> np.ndarray:
    numbers = parsed(cells.values)
    if numbers is None:
        each = [_number(value) for value in cells.values.to_pylist()]
        wrong = np.array([*(number is None for number in each), False])[cells.codes]
        for row in np.flatnonzero(wrong)[:1]:
            cell = cells.values[cells.codes[row]].as_py()
            raise ValueError(f"{frame.where(row, column)}: {cell[:60]!r} is not a number")
        numbers = np.array(each, np.float64)
    return np.append(numbers, np.nan)[cells.codes]


def _number(text: str | None) -> float | None:
    try:
        return np.nan if text is None else float(text)
    except ValueError:
        return None


def _filled(numbers: np.ndarray, feature: Feature) -> np.ndarray:
    """Without a mean, a gap stays NaN, which the first pass finds at no cost."""
    if feature.means is None or numbers.dtype.kind != "f" or not (gaps := np.isnan(numbers)).any():
        return numbers
    return np.where(gaps, np.float64(feature.means[0]), numbers)


def _levels(cells: Cells, feature: Feature) -> np.ndarray:
    """Each row's level, or −1 for one that the model has not seen."""
    if not isinstance(cells, Coded):
        cells = as_codes(cells if isinstance(cells, np.ndarray) else cells.toarray().ravel())
    known = pa.array(feature.categories, pa.string())
    if cells.values == known and not feature.gap_level:
        return cells.codes
    gap = len(known) if feature.gap_level else -1
    places = pc.index_in(cells.values, known).fill_null(-1).to_numpy()
    translation = np.append(places, gap).astype(np.min_scalar_type(-1 - feature.width))
    if len(strange := np.flatnonzero(places < 0)):
        alike = {_respelled(level): at for at, level in enumerate(feature.categories or ())}
        translation[strange] = [
            gap if value is None else alike.get(_respelled(value), gap if is_missing(value) else -1)
            for value in cells.values.take(strange).to_pylist()
        ]
    return translation[cells.codes]


def _respelled(level: str) -> str:
    """Equal for the ways in which a file may write one value: 3 and 3.0, true and True."""
    level = level.strip()
    if level.lower() in ("true", "false"):
        return level.lower()
    return level.removesuffix(".0") if level[:-2].lstrip("-").isdecimal() else level


def _side_by_side(columns: list[np.ndarray]) -> np.ndarray:
    """A Fortran-ordered matrix. Columns that already lie so in one array are not copied."""
    first, shape = columns[0], (len(columns[0]), len(columns))
    dtype = stored_type(np.result_type(*{column.dtype for column in columns}))
    if first.base is not None and all(
        column.base is first.base
        and column.dtype == dtype
        and column.flags.c_contiguous
        and column.ctypes.data == first.ctypes.data + at * first.nbytes
        for at, column in enumerate(columns)
    ):
        strides = first.itemsize, first.nbytes
        return np.lib.stride_tricks.as_strided(first, shape, strides, writeable=False)
    matrix = np.empty(shape, dtype, order="F")
    for at, column in enumerate(columns):
        matrix[:, at] = column
    return matrix
