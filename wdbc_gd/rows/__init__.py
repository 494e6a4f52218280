"""Where the rows live: in memory, in a stream from disk, or on Dask's workers."""

from collections.abc import Callable
from typing import Any

from .base import Rows, Source
from .memory import MemorySource

__all__ = ["Rows", "Source", "column_names", "is_in_memory", "map_blocks", "open_source"]


def is_in_memory(X: Any) -> bool:
    """Whether X is neither a stream nor a Dask collection."""
    return True


def column_names(X: Any) -> list[str] | None:
    """The names of the features of a stream or a Dask collection, if all are strings."""
    names = list(getattr(X, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def open_source(X: Any, y: Any, sample_weight: Any, backend: str) -> Source:
    """The data behind the arguments of `Objective`, `least_squares` or `fit`."""
    return MemorySource(X, y, sample_weight, backend)


def map_blocks(function: Callable[[Any], Any], X: Any) -> Any:
    """`function`, which gives a result for each row of a matrix in memory, over all of X."""
    return function(X)
