"""Where the rows live: in memory, in a stream from disk, or on Dask's workers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from wdbc_kernels.residence import adopted, stays_on_gpu
from wdbc_kernels.storage.gpu_arrays import is_gpu_array

from ..design.schema import Schema
from .arrays import width_of
from .base import Rows, Source
from .blockwise import read_pieces
from .kinds import column_names, is_dask, is_in_memory
from .memory import MemorySource
from .oversized import MatrixSource
from .pieces import counted_from
from .stream import Stream, map_stream, stream_source
from .targets import Targets

__all__ = [
    "Rows",
    "Source",
    "column_names",
    "is_in_memory",
    "map_blocks",
    "map_computed",
    "map_with_targets",
    "open_source",
]


def open_source(
    X: Any,
    y: Any,
    sample_weight: Any,
    backend: str,
    many: bool = False,
    offset: Any = None,
    schema: Schema | None = None,
    groups: Any = None,
) -> Source:
    """The data behind the arguments of `Objective`, `least_squares` or `fit`.

    With `many`, y may have a column for each of several numeric targets. With a `schema`, X is
    `encoded` by it.
    """
    y = np.asarray(y) if many and isinstance(y, list | tuple) else adopted(y)
    offset = np.asarray(offset) if isinstance(offset, list | tuple) else adopted(offset)
    given, width = Targets(y, sample_weight, offset, groups), width_of(y) if many else 1
    source: Source
    if is_dask(X):
        from .dask.source import DaskSource

        source = DaskSource(X, given, backend, width, schema)
    elif isinstance(X, Stream):
        source = stream_source(X, given, backend, width)
    elif is_gpu_array(y) and stays_on_gpu(X, backend):
        source = MemorySource(X, given, backend, width, on_gpu=True)
    else:
        source = MatrixSource(X, given, backend, width)
    source.targets, source.schema = width, schema
    source.offsets = 0 if offset is None else width_of(offset)
    return source


def map_blocks(function: Callable[[Any], Any], X: Any, schema: Schema | None = None) -> Any:
    """`function`, which gives a result for each row of a matrix in memory, over all of X.

    For a Dask collection, the result is a Dask array and nothing is computed yet. Its blocks are
    encoded by the `schema`, if there is one; any other X is `encoded` already.
    """
    if isinstance(X, Stream):
        return map_stream(function, X)
    if is_dask(X):
        from .dask.input import map_lazily

        return map_lazily(function, X, schema)
    return function(X)


def map_computed(
    function: Callable[[Any], Any], X: Any, schema: Schema | None, offset: Any
) -> tuple[Any, Any]:
    """As `map_blocks`, but computed, and with the offset of the same rows."""
    results, given = _map_paired(function, X, schema, Targets(None, offset=offset))
    return results, given.offset


def _map_paired(
    function: Callable[[Any], Any], X: Any, schema: Schema | None, given: Targets
) -> tuple[Any, Targets]:
    if is_dask(X):
        from .dask.input import map_paired

        return map_paired(function, X, schema, given)
    return map_blocks(function, X), given


def map_with_targets(
    function: Callable[[Any], Any],
    X: Any,
    schema: Schema | None,
    y: Any,
    sample_weight: Any,
    offset: Any,
) -> tuple[Any, ...]:
    """`map_computed` with y, the weights and the offset.

    Without a y, a stream gives its own, and its own weights unless others are passed.
    """
    if isinstance(X, Stream) and y is None and X.target is not None:
        parts = []
        for piece in read_pieces(X._parts):
            with counted_from(piece.start):
                parts.append((function(piece.X), piece.y, piece.weights))
        results, targets, weights = zip(*parts, strict=True)
        if sample_weight is None and X.weight is not None:
            sample_weight = np.concatenate(weights)
        return np.concatenate(results), np.concatenate(targets), sample_weight, offset
    if y is None:
        raise ValueError("score needs y: pass it, or name its column in stream(path, target=...)")
    results, given = _map_paired(function, X, schema, Targets(y, sample_weight, offset))
    return results, given.y, given.weight, given.offset
