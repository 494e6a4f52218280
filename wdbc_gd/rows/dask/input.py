"""Dask arrays and data frames, as blocks of whole rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import numpy as np

from ...io.formats.frame import Frame
from ...io.frames import encode_frame
from ...io.schema import Schema
from ...io.tables.survey import ColumnSurvey, survey
from ..arrays import as_matrix
from .projection import with_used_columns


def _is_frame(collection: Any) -> bool:
    return hasattr(collection, "map_partitions")


def checked_matrix(X: Any, schema: Schema | None = None) -> Any:
    """X with each row in one block, once all that shows without computing has been checked."""
    if getattr(X, "ndim", None) != 2:
        found = f"it has {X.ndim} dimensions" if hasattr(X, "ndim") else "it is not"
        raise ValueError(f"X must be a Dask array or data frame of rows and columns, but {found}")
    if _is_frame(X):
        for name, dtype in () if schema else X.dtypes.items():
            if dtype.kind not in "biuf":
                raise ValueError(f"X must hold real numbers, but column {name!r} holds {dtype}")
    elif np.isnan(X.shape[1]):
        raise ValueError("X has an unknown number of columns: call X.compute_chunk_sizes() first")
    if X.shape[1] == 0:
        raise ValueError("X has no columns")
    return _whole_rows(X)


def _whole_rows(collection: Any) -> Any:
    if _is_frame(collection) or collection.ndim < 2 or collection.numblocks[1] == 1:
        return collection
    return collection.rechunk({1: -1})


def delayed_matrices(X: Any, schema: Schema | None) -> list[Any]:
    if schema is None:
        return delayed_blocks(X, 2, as_matrix)
    return delayed_blocks(X, None, partial(encode_frame, schema))


def surveys_of(X: Any, means: bool) -> list[list[ColumnSurvey]]:
    """Of each block that has rows. Only the surveys leave the workers."""
    (X,) = with_used_columns([X])
    found = dask.compute(*delayed_blocks(X, None, partial(_survey, means)))
    return [each for each in found if each is not None]


def _survey(means: bool, block: Any) -> list[ColumnSurvey]:
    return survey(Frame(block), means)


def delayed_blocks(collection: Any, ndim: int | None, convert: Callable[[Any], Any]) -> list[Any]:
    """The blocks of rows, which `convert` turns into arrays of `ndim` dimensions where need be.

    The graph is left as it is. Optimised apart, X and y would each get their own copy of a shuffle
    or a random step that they share, and their rows would no longer match.
    """
    blocks = _whole_rows(collection).to_delayed(optimize_graph=False)
    like = collection._meta
    if type(like) is np.ndarray and like.ndim == ndim and like.dtype in (np.float32, np.float64):
        return list(blocks.flat)  # a task for each would invite the scheduler to move them
    task = dask.delayed(partial(_unless_empty, convert), name="wdbc-gd-read", traverse=False)
    return [task(block) for block in (blocks if _is_frame(collection) else blocks.flat)]


def _unless_empty(convert: Callable[[Any], Any], block: Any) -> Any:
    return convert(block) if block.shape[0] else None


def map_lazily(function: Callable[[Any], Any], X: Any, schema: Schema | None) -> Any:
    """A Dask array of `function` of each block. One row of zeros shows its type and its width."""
    X = checked_matrix(X, schema)
    types = list(X.dtypes) if _is_frame(X) else [X.dtype]
    dtype = np.float32 if all(each == np.float32 for each in types) else np.float64
    empty = function(np.zeros((1, schema.width if schema else X.shape[1]), dtype))[:0]
    apply = partial(_apply, function, partial(encode_frame, schema) if schema else as_matrix, empty)
    if _is_frame(X):
        return X.map_partitions(apply, meta=empty, enforce_metadata=False)
    chunks = (X.chunks[0], *((width,) for width in empty.shape[1:]))
    dropped = [1] if empty.ndim == 1 else []
    return X.map_blocks(apply, chunks=chunks, drop_axis=dropped, dtype=empty.dtype, meta=empty)


def map_paired(
    function: Callable[[Any], Any], X: Any, schema: Schema | None, *vectors: Any
) -> tuple[Any, ...]:
    """`function` of all rows, and the vectors, from one graph so that their rows stay paired."""
    X, *others = with_used_columns([checked_matrix(X, schema), *vectors])
    task = dask.delayed(partial(_of_rows, function), name="wdbc-gd-predict", traverse=False)
    delayed = {0: [task(block) for block in delayed_matrices(X, schema)]}
    for at, vector in enumerate(others, 1):
        if dask.is_dask_collection(vector):
            delayed[at] = delayed_blocks(vector, 1, np.asarray)
    values = [X, *others]
    for at, blocks in dask.compute(delayed)[0].items():
        if not (filled := [block for block in blocks if block is not None and len(block)]):
            raise ValueError(f"{'X' if at == 0 else 'y, sample_weight or offset'} has no rows")
        values[at] = np.concatenate(filled)
    return tuple(values)


def _of_rows(function: Callable[[Any], Any], block: Any) -> Any:
    return None if block is None or not block.shape[0] else function(block)


def _apply(
    function: Callable[[Any], Any], convert: Callable[[Any], Any], empty: np.ndarray, block: Any
) -> Any:
    return function(convert(block)) if block.shape[0] else empty
