"""Turn a table's columns into the matrix that a model sees."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..formats.frame import frame_of
from ..limits import check_memory
from ..names import value_key
from ..schema import Feature, Schema
from .cells import categories
from .grouping import grouped
from .table import SparseTable, Table

_DENSE_INDICATORS = 256  # with more, the matrix is mostly zeros and is kept sparse
_BLOCK_CELLS = 1 << 16  # a block is turned from columns to rows within the cache


def learn_feature(table: Table, column: int) -> Feature:
    """Number columns must have been parsed already, so that any text is a category."""
    cells, name = table.columns[column], table.name(column)
    if not pa.types.is_string(cells.type):
        return Feature(name, column, means=[pc.mean(cells).as_py() or 0.0])
    values, codes = categories(cells)
    counts = np.bincount(codes[codes >= 0], minlength=len(values))
    return Feature(name, column, values, (counts / max(counts.sum(), 1)).tolist())


def encode(table: Table, schema: Schema, columns: list[int]) -> Any:
    """By `train`'s rules, a C-ordered array or a CSR matrix, with the training mean for a gap."""
    if isinstance(table, SparseTable):
        return _align(table, schema)
    if schema.from_frame:
        frame = frame_of(columns, [table.columns[at] for at in columns])
        return grouped(frame, schema, list(range(len(columns))))
    features = schema.listed_features()
    parts = [_part(table, at, feature) for at, feature in zip(columns, features, strict=True)]
    if sum(len(feature.categories or ()) for feature in features) > _DENSE_INDICATORS:
        return _sparse(parts, features)
    check_memory(
        8 * len(table) * schema.width,
        f"a matrix of {len(table):,} rows and {schema.width:,} features",
        "use fewer rows, or leave columns out with --ignore",
    )
    encoded = []
    for part, feature in zip(parts, features, strict=True):
        if feature.categories is None:
            encoded.append(part)
        else:
            for code, mean in enumerate(feature.means or ()):
                encoded.append(pa.array(np.where(part < 0, mean, part == code)))
    return _rows_from_columns(encoded)


def _part(table: Table, column: int, feature: Feature) -> Any:
    """Numbers with the gaps filled, or each row's category (-1: missing or unknown)."""
    cells = table.columns[column]
    if feature.categories is None:
        return cells.fill_null(feature.means[0]) if cells.null_count and feature.means else cells
    values, codes = categories(cells)
    known = {value_key(category): code for code, category in enumerate(feature.categories)}
    translation = np.array([*(known.get(value_key(value), -1) for value in values), -1])
    translated = translation[codes]
    if len(unseen := np.flatnonzero((translated < 0) & (codes >= 0))):
        warnings.warn(
            f"{table.where(unseen[0], column)}: {values[codes[unseen[0]]]!r} was not seen in "
            f"training; rows with an unseen value here ({len(unseen):,}) get the column's average",
            stacklevel=2,
        )
    return translated


def _rows_from_columns(columns: list[Any]) -> np.ndarray:
    single = all(pa.types.is_float32(column.type) for column in columns)
    table = pa.table(columns, names=[str(at) for at in range(len(columns))])
    matrix = np.empty(table.shape, np.float32 if single else np.float64)
    batches = table.to_batches(max_chunksize=max(1024, _BLOCK_CELLS // len(columns)))
    starts = np.cumsum([0, *map(len, batches)])

    def copy(batch: pa.RecordBatch, start: int) -> None:
        if len(batch):
            matrix[start : start + len(batch)] = batch.to_tensor(row_major=False).to_numpy()

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        list(pool.map(copy, batches, starts))
    return matrix


def _sparse(parts: list[Any], features: list[Feature]) -> Any:
    from scipy import sparse

    blocks = []
    for part, feature in zip(parts, features, strict=True):
        if feature.categories is None:
            blocks.append(sparse.csr_array(part.to_numpy()[:, None], dtype=np.float64))
            continue
        count, gaps = len(feature.categories), int((part < 0).sum())
        check_memory(
            40 * gaps * count,
            f"averaging the {count:,} categories of {feature.name} in {gaps:,} rows",
            "use --missing drop, or leave the column out with --ignore",
        )
        choices = [sparse.eye_array(count, format="csr"), sparse.csr_array([feature.means])]
        blocks.append(sparse.vstack(choices, format="csr")[part])  # -1 picks the means
    return sparse.hstack(blocks, format="csr")


def _align(table: SparseTable, schema: Schema) -> Any:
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
