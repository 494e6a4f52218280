"""Excel workbooks, with formulas as last calculated."""

import datetime
import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from ..limits import check_memory
from ..tables.layout import Record
from ..tables.records import table_from_records
from ..tables.table import Table
from .content import Content

_FILLED_CELL = re.compile(rb' r="([A-Z]{1,3})([0-9]+)"[^>/]*>')
_CELL_BYTES = 32  # calamine's, for every cell of the rectangle that the filled ones span
_PIECE_BYTES = 1 << 22


def read_xlsx(content: Content, sheet: str | None) -> Table:
    """The sheet of that name or number; by default, the visible one with the most rows."""
    packed = io.BytesIO(content.read())
    try:
        _check_size(zipfile.ZipFile(packed))
        packed.seek(0)
        book = CalamineWorkbook.from_filelike(packed)
        name = _longest(book, content.name) if sheet is None else _chosen(book, sheet)
        cells = book.get_sheet_by_name(name)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, CalamineError) as error:
        raise ValueError(f"it is a damaged xlsx file, or another kind of zip ({error})") from None
    return table_from_records(content.name, "xlsx", _records(cells))


def _check_size(archive: zipfile.ZipFile) -> None:
    """calamine ends the process if memory runs out, so what it will need is found first."""
    if "[Content_Types].xml" not in archive.namelist():
        raise ValueError("it is a zip file, but not an xlsx workbook; unpack it, or save as xlsx")
    parts = [part for part in archive.infolist() if part.filename.endswith(".xml")]
    check_memory(2 * sum(part.file_size for part in parts), "unpacking it", "save it as CSV")
    for part in (part for part in parts if "worksheets/" in part.filename):
        height = width = 0
        with archive.open(part) as xml:
            while piece := xml.read(_PIECE_BYTES):
                if cells := _FILLED_CELL.findall(piece):
                    height = max(height, int(cells[-1][1]))
                    width = max(width, *map(_column_number, {letters for letters, _ in cells}))
        check_memory(
            2 * _CELL_BYTES * height * width,
            f"a sheet that reaches row {height:,} and column {width:,}",
            "delete any stray cells far from the table, or save it as CSV",
        )


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**at for at, letter in enumerate(reversed(letters)))


def _chosen(book: CalamineWorkbook, choice: str) -> str:
    names = book.sheet_names
    for name in names:
        if name.strip().casefold() == choice.strip().casefold():  # as Excel compares them
            return name
    if choice.isdecimal() and 1 <= int(choice) <= len(names):
        return names[int(choice) - 1]
    listing = ", ".join(f"{at} {name}" for at, name in enumerate(names, start=1))
    raise ValueError(f"it has no sheet {choice!r}; its sheets are {listing}")


def _longest(book: CalamineWorkbook, source: str) -> str:
    names = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    ]
    if not names:
        raise ValueError("it has no visible sheet of cells; name one with --sheet")
    if len(names) == 1:
        return names[0]

    def filled_rows(name: str) -> int:
        rows = _rows(book.get_sheet_by_name(name))
        return sum(any(value != "" for value in row) for row in rows)

    longest = max(names, key=filled_rows)
    warnings.warn(
        f"{source} has several sheets; reading the longest, {longest!r} (--sheet picks another)",
        stacklevel=2,
    )
    return longest


def _rows(sheet: Any) -> Iterator[list[Any]]:
    """From the sheet's first row, and from its first filled column."""
    return sheet.iter_rows() if sheet.height else iter(())


def _records(sheet: Any) -> Iterator[Record]:
    for row, values in enumerate(_rows(sheet), start=1):
        cells = list(map(_cell_text, values))
        if any(map(str.strip, cells)):
            yield row, cells


def _cell_text(value: object) -> str:
    if type(value) is datetime.date:  # spelled like the times in the same column
        return f"{value} 00:00:00"
    text = str(value)
    if not isinstance(value, float):
        return text
    # A fourth decimal keeps the number 1.234 from passing for thousands beside text like 5,6.
    return text + "0" if text[-4:-3] == "." else text.removesuffix(".0")
