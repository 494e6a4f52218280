"""Which data needs an encoding, and how one is learnt, wherever the rows live."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from wdbc_kernels.storage.gpu_arrays import is_gpu_array

from ..io.formats.frame import Frame, is_frame, needs_encoding
from ..io.frames import encode_frame
from ..io.schema import Schema
from ..io.tables.survey import ColumnSurvey, frame_schema, merged, survey
from .kinds import column_names, is_dask, is_in_memory
from .stream import Stream, frames_of, with_schema


def has_text(X: Any) -> bool:
    """Whether X is a table that cannot be taken for a matrix of numbers."""
    if isinstance(X, Stream):
        return bool(X.text)
    X = X._meta if is_dask(X) and hasattr(X, "_meta") else X
    return is_frame(X) and needs_encoding(X)


def is_table(X: Any) -> bool:
    """Whether X can be read a column at a time."""
    if isinstance(X, Stream):
        return True
    X = getattr(X, "_meta", None) if is_dask(X) else X
    return (isinstance(X, np.ndarray) and X.ndim == 2 and not np.ma.is_masked(X)) or (
        is_frame(X) and not is_gpu_array(X)
    )


def learn_encoding(X: Any, fills: bool) -> tuple[Schema, Any]:
    """The schema, and X as it is best encoded from. Data in blocks is read once for this."""
    if not is_table(X):
        raise ValueError("missing='mean' needs a frame or a dense array in host memory as X")
    if is_in_memory(X):
        frame = Frame(X)
        if not frame.rows:
            raise ValueError("X has no rows")
        return frame_schema(frame.names, frame.named, survey(frame, fills), fills), frame
    surveys: Iterable[list[ColumnSurvey]]
    if isinstance(X, Stream):
        surveys = (survey(frame, fills) for frame in frames_of(X))
    else:
        from .dask.input import surveys_of

        surveys = surveys_of(X, fills)
    labels = getattr(X, "columns", range(X.shape[1]))
    names, named = [str(label) for label in labels], bool(column_names(X))
    return frame_schema(names, named, merged(surveys), fills), X


def encoded(X: Any, schema: Schema) -> Any:
    """A matrix, or a stream of them. Dask's blocks are encoded as they are computed."""
    if isinstance(X, Stream):
        return with_schema(X, schema)
    return X if is_dask(X) else encode_frame(schema, X)
