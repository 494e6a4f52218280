"""Excel workbooks, with formulas as last calculated."""

import datetime
import io
import re
import warnings
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from ..limits import check_memory
from ..table import Table
from .content import Content
from .layout import Record, Wishes, is_blank
from .records import table_from_records

_FILLED_CELL = re.compile(rb' r="([A-Z]{1,3})([0-9]+)"[^>/]*>')
_ERROR_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]+)([0-9]+)"[^>]* t="e"(?s:.*?)v>(#[^<]*)<')
# A formula that a program wrote, and no spreadsheet has yet calculated.
_BARE_FORMULA = re.compile(
    rb'<c r="([A-Z]+)([0-9]+)"(?: s="\d+")?><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>'
)
_CELL_BYTES = 32  # calamine's, for every cell of the rectangle that the filled ones span
_PIECE_BYTES = 1 << 22


def read_xlsx(content: Content, sheet: str | None, wishes: Wishes) -> Table:
    """The sheet of that name or number; by default, the visible one with the most rows."""
    packed = io.BytesIO(content.read())
    try:
        _check_size(archive := zipfile.ZipFile(packed))
        packed.seek(0)
        book = CalamineWorkbook.from_filelike(packed)
        name = _longest(book, content.name) if sheet is None else _chosen(book, sheet)
        cells = book.get_sheet_by_name(name, load_merged_cells=True)
        unread = _unread_cells(archive, name)
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        RuntimeError,
        CalamineError,
        ElementTree.ParseError,
    ) as error:
        raise ValueError(f"it is a damaged xlsx file, or another kind of zip ({error})") from None
    return table_from_records(content.name, "xlsx", _records(cells, unread, wishes.blanks), wishes)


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


def _unread_cells(archive: zipfile.ZipFile, sheet: str) -> dict[int, dict[int, str]]:
    """By row and column from 1, the errors, such as #DIV/0!, which calamine gives as empty."""
    parts = {name.rpartition("/")[2]: name for name in archive.namelist()}
    book, links = (
        ElementTree.fromstring(archive.read(parts[name])).iter() if name in parts else ()
        for name in ("workbook.xml", "workbook.xml.rels")
    )
    ids = [
        value
        for tag in book
        if tag.get("name") == sheet
        for key, value in tag.items()
        if key.endswith("}id")
    ]
    found: dict[int, dict[int, str]] = defaultdict(dict)
    for target in (link.get("Target", "") for link in links if link.get("Id") in ids):
        xml = archive.read(parts[target.rpartition("/")[2]])
        for letters, row, error in _ERROR_CELL.findall(xml) if b't="e"' in xml else ():
            found[int(row)][_column_number(letters)] = error.decode()
        for letters, row in _BARE_FORMULA.findall(xml) if b"<f>" in xml else ():
            raise ValueError(
                f"the formula in {letters.decode()}{row.decode()} was never calculated; open the "
                "workbook in a spreadsheet and save it"
            )
    return found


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
        rows = _rows(book.get_sheet_by_name(name, load_merged_cells=False))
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


def _records(sheet: Any, errors: dict[int, dict[int, str]], blanks: bool) -> Iterator[Record]:
    """Cells that are merged down a column all have the value that they show."""
    left, merged, above = (sheet.start or (0, 0))[1], defaultdict(list), [""] * sheet.width
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in range(top + 1, min(bottom, sheet.total_height) + 1):
            merged[row + 1].append(column - left)
    for row, values in enumerate(_rows(sheet), start=1):
        cells = list(map(_cell_text, values))
        for column, error in errors.get(row, {}).items():
            cells[column - 1 - left] = error
        for at in merged.get(row, ()):
            if 0 <= at < len(cells) and not is_blank(cells):
                cells[at] = above[at]
        above = cells
        if blanks or not is_blank(cells):
            yield row, cells


def _cell_text(value: object) -> str:
    if type(value) is datetime.date:  # spelled like the times in the same column
        return f"{value} 00:00:00"
    text = str(value)
    if not isinstance(value, float):
        return text
    # A fourth decimal keeps the number 1.234 from passing for thousands beside text like 5,6.
    return text + "0" if text[-4:-3] == "." else text.removesuffix(".0")
