"""Parquet, .npy and xlsx files."""

import io
import warnings
import zipfile
import zlib
from tokenize import TokenError
from typing import Any

import numpy as np
import pyarrow as pa

from .layout import Record
from .names import tidy
from .records import table_from_records
from .source import Source
from .table import Table

# An unnamed index, which pandas and Dask store last.
_INDEX = ("__index_level_0__", "__null_dask_index__")


def _row(row: int) -> str:
    return f"row {row + 1}"


def plain_column(column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    """The column as integers, floats or text."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return plain_column(column.cast(kind.value_type), name)
    if pa.types.is_float16(kind):
        return column.cast("float32")
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return column
    try:
        return column.cast("string")
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        raise ValueError(f"column {name} holds {kind}, not numbers or text") from None


def index_first(names: list[str]) -> tuple[list[int], list[str]]:
    """The stored columns in the order that the user knows, and their headings."""
    order = sorted(range(len(names)), key=lambda at: names[at] not in _INDEX)
    return order, ["" if names[at] in _INDEX else tidy(names[at]) for at in order]


def read_parquet(source: Source) -> Table:
    from pyarrow.parquet import ParquetFile

    with source.open_seekable() as file:
        stored = ParquetFile(file).read()
    order, header = index_first(stored.column_names)
    columns = [plain_column(stored.column(at), stored.field(at).name) for at in order]
    return Table(source.name, "Parquet", columns, header, _row)


def read_npy(source: Source) -> Table:
    with source.open() as file:
        try:
            array = np.lib.format.read_array(file, allow_pickle=False)
        except (TokenError, SyntaxError):
            raise ValueError("its .npy header is damaged") from None
    header = list(array.dtype.names) if array.dtype.names else None
    if array.ndim != (1 if header else 2):
        raise ValueError(f"it holds an array of shape {array.shape}, not rows and columns")
    columns = []
    for at, values in enumerate([array[name] for name in header] if header else array.T):
        if values.dtype.kind not in "biufUS" or values.ndim != 1:
            raise ValueError(f"column {at + 1} holds {values.dtype}, not real numbers or text")
        wide = values.dtype.kind == "f" and values.itemsize > 8
        native = values.astype(np.float64 if wide else values.dtype.newbyteorder("="))
        columns.append(plain_column(pa.chunked_array([native]), str(at + 1)))
    return Table(source.name, ".npy", columns, header, _row)


def read_xlsx(source: Source) -> Table:
    """The visible sheet with the most rows, with formulas as last calculated."""
    from openpyxl import load_workbook

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and the like
            book = load_workbook(io.BytesIO(source.read()), read_only=True, data_only=True)
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            contents = ((sheet.title, _sheet_rows(sheet)) for sheet in sheets)
            title, records = max(contents, key=lambda each: len(each[1]), default=("", []))
    except (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError, EOFError) as error:
        raise ValueError(f"it is a damaged xlsx file, or another kind of zip ({error})") from None
    if len(sheets) > 1:
        warnings.warn(
            f"{source.name} has several sheets; reading the longest, {title!r}", stacklevel=2
        )
    width = max((len(cells) for _, cells in records), default=0)
    left = next((at for at in range(width) if any(any(c[at : at + 1]) for _, c in records)), 0)
    even = ((row, cells[left:] + [""] * (width - len(cells))) for row, cells in records)
    return table_from_records(source.name, "xlsx", even)


def _sheet_rows(sheet: Any) -> list[Record]:
    sheet.reset_dimensions()  # some programs record the sheet's size wrongly
    records = []
    for row, values in enumerate(sheet.iter_rows(values_only=True), start=1):
        cells = [_cell_text(value) for value in values]
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            records.append((row, cells))
    return records


def _cell_text(value: object) -> str:
    text = "" if value is None else str(value)
    # A fourth decimal keeps the number 1.234 from passing for thousands beside text like 5,6.
    return text + "0" if isinstance(value, float) and text[-4:-3] == "." else text
