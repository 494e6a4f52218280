"""Tell the kinds of X apart, without importing their libraries."""

from typing import Any

from .stream import Stream


def is_dask(X: Any) -> bool:
    """Dask is optional and slow to import, so it is imported only for its own collections."""
    return type(X).__module__.partition(".")[0] in ("dask", "dask_expr")


def is_in_memory(X: Any) -> bool:
    """Whether X is neither a stream nor a Dask collection."""
    return not isinstance(X, Stream) and not is_dask(X)


def column_names(X: Any) -> list[str] | None:
    """The names of the features of a frame or a stream, if all are strings."""
    names = list(getattr(X, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None
