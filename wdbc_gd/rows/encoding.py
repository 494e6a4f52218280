"""Which data needs an encoding, and how one is learnt, wherever the rows live."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from wdbc_kernels.storage.gpu_arrays import is_gpu_array

from ..design.encoding import Warned, encode_frame
from ..design.frame import as_table, frame_of, is_frame, needs_encoding
from ..design.learning import frame_schema, with_new_levels
from ..design.matching import feature_columns
from ..design.schema import Schema
from ..design.survey import Survey, merged, survey
from ..io.table import Table
from .kinds import is_dask, is_in_memory
from .stream import Stream, frames_of, with_schema


def has_text(X: Any) -> bool:
    """Whether X is a table that cannot be taken for a matrix of numbers."""
    if isinstance(X, Stream):
        return bool(X.text)
    if isinstance(X, np.ndarray):
        return X.dtype.kind in "OSUT" and is_table(X) and X.size > 0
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


def learn_encoding(X: Any, fills: bool, constants: bool = False) -> tuple[Schema, Any]:
    """The schema, and X as it is best encoded from. Data in blocks is read once for this."""
    if not is_table(X):
        raise ValueError("missing='mean' needs a frame or a dense array in host memory as X")
    table = _headings(X)
    look = partial(survey, columns=range(len(table.columns)), means=fills, constants=constants)
    return frame_schema(table, _surveyed(X, table, look), fills), table if len(table) else X


def extend_encoding(X: Any, schema: Schema) -> tuple[Schema, Any]:
    """As `learn_encoding`, from a schema that may lack some of the levels."""
    if not schema.has_levels:
        return schema, X
    table = _headings(X)
    columns = feature_columns(table, schema)
    found = _surveyed(X, table, partial(_levels, [columns[at] for at, _, _ in schema.categories]))
    return with_new_levels(schema, table, found, columns), table if len(table) else X


def _levels(columns: list[int], table: Table) -> Survey:
    return survey(table, columns, means=False, codes=columns)


def _headings(X: Any) -> Table:
    """With the rows, if those are in memory."""
    if is_in_memory(X):
        return as_table(X)
    labels = list(getattr(X, "columns", range(X.shape[1])))
    return frame_of(labels, [None] * len(labels), 0)


def _surveyed(X: Any, table: Table, look: Callable[[Table], Survey]) -> Survey:
    if isinstance(X, Stream):
        return merged(map(look, frames_of(X)))
    if is_dask(X):
        from .dask.input import surveys_of

        return merged(surveys_of(X, look))
    return merged([look(table)] if len(table) else [])


def encoded(X: Any, schema: Schema, warned: Warned = None) -> Any:
    """A matrix, or a stream of them. Dask's blocks are encoded as they are computed."""
    if isinstance(X, Stream):
        return with_schema(X, schema, warned)
    return X if is_dask(X) else encode_frame(schema, X, warned)
