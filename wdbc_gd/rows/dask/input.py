"""Dask arrays and data frames, as blocks of whole rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import numpy as np

from ...design.encoding import Warned, encode_frame
from ...design.frame import as_table
from ...design.schema import Schema
from ...design.survey import Survey
from ...io.table import Table
from ..arrays import as_floats, as_matrix, as_targets
from ..targets import Targets
from .pairing import Blocks, paired
from .projection import with_used_columns

NAMES = ("y", "sample_weight", "offset", "groups")  # of the fields of `Targets`, for users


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


def delayed_matrices(X: Any, schema: Schema | None, warned: Warned = None) -> list[Any]:
    if schema is None:
        return delayed_blocks(X, 2, as_matrix)
    return delayed_blocks(X, None, partial(encode_frame, schema, warned=warned))


def surveys_of(X: Any, look: Callable[[Table], Survey]) -> list[Survey]:
    """Of each block that has rows. Only the surveys leave the workers."""
    (X,) = with_used_columns([X])
    found = dask.compute(*delayed_blocks(X, None, partial(_survey, look)))
    return [each for each in found if each is not None]


def _survey(look: Callable[[Table], Survey], block: Any) -> Survey:
    return look(as_table(block))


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
    convert = partial(encode_frame, schema, warned=set()) if schema else as_matrix
    apply = partial(_apply, function, convert, empty)
    if _is_frame(X):
        return X.map_partitions(apply, meta=empty, enforce_metadata=False)
    chunks = (X.chunks[0], *((width,) for width in empty.shape[1:]))
    dropped = [1] if empty.ndim == 1 else []
    return X.map_blocks(apply, chunks=chunks, drop_axis=dropped, dtype=empty.dtype, meta=empty)


def delayed_rows(X: Any, schema: Schema | None, given: Targets, warned: Warned = None) -> Blocks:
    """The blocks of a checked X, and of those targets that are Dask's, to be computed together."""
    X, *values = with_used_columns([X, *given])
    blocks, in_memory = {"X": delayed_matrices(X, schema, warned)}, []
    for name, value in zip(NAMES, values, strict=True):
        if dask.is_dask_collection(value):
            if getattr(value, "ndim", 0) not in (1, 2):
                raise ValueError(f"{name} must have an entry for each row of X")
            blocks[name] = delayed_blocks(value, 1, partial(as_array, name))
        elif value is not None and not np.isscalar(value):
            in_memory.append(name)
    return paired(blocks, in_memory)


def as_array(name: str, values: Any) -> np.ndarray:
    holds_labels = name in ("y", "groups") and np.shape(values)[1:] in ((), (1,))
    return as_targets(values, len(values)) if holds_labels else as_floats(values, name)


def map_paired(
    function: Callable[[Any], Any], X: Any, schema: Schema | None, given: Targets
) -> tuple[Any, Targets]:
    """`function` of all rows, and their targets."""
    delayed = delayed_rows(checked_matrix(X, schema), schema, given, set())
    task = dask.delayed(partial(_of_rows, function), name="wdbc-gd-predict", traverse=False)
    delayed["X"] = [task(block) for block in delayed["X"]]
    found = dict(zip(NAMES, given, strict=True))
    for name, blocks in dask.compute(delayed)[0].items():
        if not (filled := [block for block in blocks if block is not None and len(block)]):
            raise ValueError(f"{name} has no rows")
        found[name] = np.concatenate(filled)
    return found.pop("X"), Targets(*found.values())


def _of_rows(function: Callable[[Any], Any], block: Any) -> Any:
    return None if block is None or not block.shape[0] else function(block)


def _apply(
    function: Callable[[Any], Any], convert: Callable[[Any], Any], empty: np.ndarray, block: Any
) -> Any:
    return function(convert(block)) if block.shape[0] else empty
