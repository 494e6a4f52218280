"""From a frame to the matrix that a model sees, by the rules that the model stores."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from .formats.frame import Coded, Frame, UnusableColumnError
from .schema import Schema
from .tables.cells import missing_rows, numbers, plain_column
from .tables.encoding import encode
from .tables.faults import refuse, unusable_faults
from .tables.grouping import grouped
from .tables.matching import match
from .tables.table import Table

_NAMES_SHOWN = 5


def encode_frame(schema: Schema, X: Any) -> Any:
    """X is a `Frame`, or what makes one."""
    frame = X if isinstance(X, Frame) else Frame(X)
    if not frame.rows:
        raise ValueError("X has no rows")
    if schema.from_frame:
        return grouped(frame, schema, _columns(frame, schema))
    table = _as_table(frame)
    places, columns = match(table, schema, None, None).features, list(table.columns)
    refuse(table.source, unusable_faults(table, places, ()))
    for at, feature in zip(places, schema.listed_features(), strict=True):
        columns[at] = _cells(table, at, feature.categories is None, schema.fills_missing)
    return encode(replace(table, columns=columns), schema, places)


def frame_offset(schema: Schema, X: Any) -> np.ndarray:
    """The column that `train --offset` named."""
    table = _as_table(Frame(X))
    at = match(table, schema, None, None).offset
    if at is None:
        name = schema.offset and schema.offset.name
        raise ValueError(f"X lacks the model's offset: add the column {name!r}, or pass offset=")
    return _cells(table, at, is_number=True, may_have_gaps=False).to_numpy()


def _cells(table: Table, column: int, is_number: bool, may_have_gaps: bool) -> pa.ChunkedArray:
    cells = numbers(table, column) if is_number else table.columns[column]
    for row in () if may_have_gaps else np.flatnonzero(missing_rows(cells))[:1]:
        raise ValueError(
            f"{table.where(row, column)}: the value is missing; fill it, or leave the row out"
        )
    return cells


def _columns(frame: Frame, schema: Schema) -> list[int]:
    """Where each feature is: by name or, where either side has no names, by position."""
    wanted = [feature.name for feature in schema.listed_features()]
    if frame.names == wanted or not (schema.named and frame.named):
        if len(frame.names) != len(wanted):
            raise ValueError(
                f"X has {len(frame.names)} features, but the model is expecting {len(wanted)} "
                "features as input"
            )
        return list(range(len(wanted)))
    places = {name: at for at, name in enumerate(frame.names)}
    if absent := [name for name in wanted if name not in places]:
        more = f" and {len(absent) - _NAMES_SHOWN:,} more" * (len(absent) > _NAMES_SHOWN)
        shown = ", ".join(map(repr, absent[:_NAMES_SHOWN]))
        raise ValueError(f"X lacks columns that the model needs: {shown}{more}")
    for name in wanted if len(places) < len(frame.names) else ():
        if frame.names.count(name) > 1:
            raise ValueError(f"X has several columns named {name!r}: rename them")
    return [places[name] for name in wanted]


def _as_table(frame: Frame) -> Table:
    """The frame as if it had been read from a file."""
    columns, unusable = [], {}
    for at in range(len(frame.names)):
        try:
            columns.append(pa.chunked_array([_as_arrow(frame.cells(at))]))
        except UnusableColumnError as error:
            unusable[at] = f"holds {error.holds}"
            columns.append(pa.chunked_array([pa.nulls(frame.rows, pa.string())]))
    header = frame.names if frame.named else None
    return Table(
        "X", "frame", columns, header, "row {} (counting from 0)".format, unusable=unusable
    )


def _as_arrow(cells: Any) -> pa.Array:
    if isinstance(cells, Coded):
        return cells.values.take(pa.array(cells.codes, mask=cells.codes < 0))
    values = cells if isinstance(cells, np.ndarray) else cells.toarray().ravel()
    return plain_column(pa.array(values, from_pandas=True))
