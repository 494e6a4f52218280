"""Excel workbooks."""

import io
import warnings
import zipfile
import zlib
from typing import Any

from ..tables.layout import Record
from ..tables.records import table_from_records
from ..tables.table import Table
from .content import Content


def read_xlsx(content: Content) -> Table:
    """The visible sheet with the most rows, with formulas as last calculated."""
    from openpyxl import load_workbook

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and the like
            book = load_workbook(io.BytesIO(content.read()), read_only=True, data_only=True)
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            contents = ((sheet.title, _sheet_rows(sheet)) for sheet in sheets)
            title, records = max(contents, key=lambda each: len(each[1]), default=("", []))
    except (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError, EOFError) as error:
        raise ValueError(f"it is a damaged xlsx file, or another kind of zip ({error})") from None
    if len(sheets) > 1:
        warnings.warn(
            f"{content.name} has several sheets; reading the longest, {title!r}", stacklevel=2
        )
    width = max((len(cells) for _, cells in records), default=0)
    left = next((at for at in range(width) if any(any(c[at : at + 1]) for _, c in records)), 0)
    even = ((row, cells[left:] + [""] * (width - len(cells))) for row, cells in records)
    return table_from_records(content.name, "xlsx", even)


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
