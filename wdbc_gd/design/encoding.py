"""Encode a table as groups of columns: numbers as they are, and a code for each row's level."""

import warnings
from typing import Any

import numpy as np
import pyarrow as pa

from wdbc_kernels.storage.grouped import GroupedMatrix, Part
from wdbc_kernels.storage.groups import Codes, Csr, Dense
from wdbc_kernels.storage.narrow import stored_type

from ..io.table import SparseTable, Table
from .cells import Coded, coded, spelled
from .frame import as_table, is_frame, needs_encoding
from .levels import GAP, UNSEEN, levels_of
from .matching import feature_columns
from .numbers import numbers
from .schema import Feature, Schema

Warned = set[str] | None  # the columns whose unseen levels were warned of; None during a fit


def encode_frame(schema: Schema, X: Any, warned: Warned = None) -> Any:
    """X is a frame, a matrix or a `Table`."""
    if not len(table := as_table(X)):
        raise ValueError("X has no rows")
    return encode(table, schema, feature_columns(table, schema), warned)


def as_numbers(X: Any) -> Any:
    """Where no encoding is learnt. NumPy would take a frame's dates for counts of some unit."""
    if not (hasattr(X, "columns") and is_frame(X) and needs_encoding(X)):
        return X
    table = as_table(X)
    features = [Feature(name, at) for at, name in enumerate(table.header or ())]
    return encode_frame(Schema(len(features), len(features), features, from_frame=True), table)


def encode(table: Table, schema: Schema, columns: list[int], warned: Warned = None) -> Any:
    """A `GroupedMatrix`, or an array if all are numbers. `columns` has each feature's place.

    An unseen level has the code −1. Unless it is filled, a gap in a number stays NaN, which the
    first pass finds at no cost.
    """
    if isinstance(table, SparseTable):
        return _aligned(table, schema)
    parts: list[Part] = []
    for at, feature, places in schema.categories:
        codes = _codes(table, columns[at], feature, warned)
        parts.append((Codes(codes, feature.width), np.arange(places.start, places.stop)))
    if schema.numbers:
        parts += _numbers(table, schema, columns)
    if len(parts) == 1 and isinstance(parts[0][0], Dense):
        return parts[0][0].values
    groups, every = zip(*parts, strict=True)
    return GroupedMatrix(groups, every)


def _numbers(table: Table, schema: Schema, columns: list[int]) -> list[Part]:
    own, places = list(map(columns.__getitem__, schema.numbers)), schema.starts[schema.numbers]
    means = schema.number_means if schema.fills_missing else None
    if (matrix := table.matrix_of(own)) is not None:
        return [(Dense(_filled(matrix, means)), places)]
    dense, sparse = {}, {}
    for at, (column, index) in enumerate(zip(own, schema.numbers, strict=True)):
        mean, stored = None if means is None else means[at], table.columns[column]
        if isinstance(stored, pa.ChunkedArray) and _is_complete(stored, mean):
            dense[at] = stored  # whose chunks go straight into the matrix
        elif isinstance(found := numbers(table, column, schema.listed[index]), np.ndarray):
            dense[at] = _filled(found, mean)
        else:
            entries = _filled(found.data, mean), found.indices, found.indptr
            sparse[at] = type(found)(entries, shape=found.shape)
    parts: list[Part] = []
    if dense:
        parts.append(
            (
                Dense(_side_by_side(list(dense.values()), floats=not schema.from_frame)),
                places[list(dense)],
            )
        )
    if sparse:
        from scipy.sparse import hstack

        parts.append((Csr(hstack(list(sparse.values())).tocsr()), places[list(sparse)]))
    return parts


def _is_complete(column: pa.ChunkedArray, mean: Any) -> bool:
    is_whole = pa.types.is_integer(column.type)
    return not column.null_count and (
        is_whole or (pa.types.is_floating(column.type) and mean is None)
    )


def _filled(values: np.ndarray, means: Any) -> np.ndarray:
    if means is None or values.dtype.kind != "f" or not (gaps := np.isnan(values)).any():
        return values
    return np.where(gaps, means, values)


def _side_by_side(columns: list[Any], floats: bool) -> np.ndarray:
    """`train` standardises the matrix in place, and so needs `floats`."""
    pieces = [
        [each] if isinstance(each, np.ndarray) else [chunk.to_numpy() for chunk in each.chunks]
        for each in columns
    ]
    dtype = stored_type(np.result_type(*{each[0].dtype for each in pieces}))
    dtype = np.dtype(np.float64) if floats and dtype != np.float32 else dtype
    matrix = np.empty((len(columns[0]), len(columns)), dtype, order="F")
    for at, each in enumerate(pieces):
        np.concatenate(each, out=matrix[:, at])
    return matrix


def _codes(table: Table, at: int, feature: Feature, warned: Warned) -> np.ndarray:
    column, lookups = coded(table, at), feature.lookups
    if "levels" not in lookups:
        lookups["levels"] = pa.array(feature.categories, pa.string())
    # A level that was declared, but had no rows, is as unseen as any other.
    has_empty = warned is not None and bool(feature.means) and not feature.shares.all()
    if not (feature.gap_level or has_empty) and spelled(column.values) == lookups["levels"]:
        codes = column.codes
    else:
        if len(column) < len(column.values):
            used, codes = np.unique(np.append(GAP, column.codes), return_inverse=True)
            column = Coded(codes[1:] - 1, column.values.take(used[1:]))
        places = np.append(levels_of(table, at, column.values, feature), GAP)
        places[places == GAP] = feature.width - 1 if feature.gap_level else UNSEEN
        places[(places == UNSEEN) | (has_empty and feature.shares[places.clip(0)] == 0)] = -1
        codes = places.astype(np.min_scalar_type(-1 - feature.width))[column.codes]
    if warned is not None and feature.name not in warned and codes.min() < 0:
        warned.add(feature.name)
        code = column.codes[row := int(codes.argmin())]
        text = "" if code < 0 else spelled(column.values[code : code + 1])[0].as_py()
        effect = "the column's mean effect" if feature.means else "no effect from the column"
        warnings.warn(
            f"{table.where(row, at)}: {repr(text) if text else 'a gap'} was not seen in training; "
            f"rows with an unseen level get {effect}",
            stacklevel=2,
        )
    return codes


def _aligned(table: SparseTable, schema: Schema) -> Any:
    """The model's columns, whatever the highest index in this file."""
    matrix, first = table.matrix, schema.first_index
    if (matrix.indices < first).any():
        raise ValueError(f"{table.source} has index 0, but the model's features count from 1")
    if matrix.shape[1] > first + schema.width:
        warnings.warn(
            f"{table.source}: indices above {first + schema.width - 1:,} were not seen in "
            "training and are ignored",
            stacklevel=2,
        )
    aligned = matrix[:, first : first + schema.width]
    aligned.resize(len(table), schema.width)
    return aligned
