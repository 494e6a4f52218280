"""Build a Table from rows of text, one at a time: the way for sheets and irregular text files."""

from collections.abc import Iterator
from itertools import chain, islice

import pyarrow as pa

from ..table import Table
from .layout import SAMPLE_ROWS, Layout, Record, Wishes, find_layout, is_blank

_BATCH_CELLS = 1 << 18  # Python's strings are large, so few are alive at once


def table_from_records(
    source: str,
    format: str,
    records: Iterator[Record],
    wishes: Wishes,
    separator: str | None = None,
) -> Table:
    """Rows are lines of text if there is a separator, else rows of a sheet."""
    unit = "line" if separator else "row"
    sample = list(islice(records, SAMPLE_ROWS))
    layout = find_layout(sample)
    data: Iterator[Record] = (
        record for record in chain(sample, records) if record[0] >= layout.first_line
    )
    data = _with_blanks(data, layout.width) if wishes.blanks else data
    columns, lines = text_columns(_even(data, layout, separator, unit), layout.width)
    marks = layout.marks(separator, wishes)
    return Table(source, format, columns, layout.header, lambda row: f"{unit} {lines[row]}", *marks)


def _with_blanks(records: Iterator[Record], width: int) -> Iterator[Record]:
    """An empty line has no cells, unless it lies within a table of one column."""
    waiting: list[Record] = []
    for line, cells in records:
        if not is_blank(cells) or len(cells) > 1 or (cells and width == 1):
            yield from waiting
            yield line, [""] * width if is_blank(cells) else cells
            waiting = []
        elif width == 1:
            waiting.append((line, [""]))


def text_columns(records: Iterator[Record], width: int) -> tuple[list[pa.ChunkedArray], list[int]]:
    """The first `width` cells of the records as columns, and the line of each."""
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    lines: list[int] = []
    while batch := list(islice(records, 1 + _BATCH_CELLS // width)):
        lines += (line for line, _ in batch)
        columns = zip(*(cells for _, cells in batch), strict=False)
        for chunk, column in zip(chunks, columns, strict=False):
            chunk.append(pa.array(column, pa.string()))
    return [pa.chunked_array(chunk, pa.string()) for chunk in chunks], lines


def _even(
    records: Iterator[Record], layout: Layout, separator: str | None, unit: str
) -> Iterator[Record]:
    width = layout.width
    for line, cells in records:
        if separator and _swallowed_rows(cells[-1], separator, width):
            raise ValueError(f"line {line} has a quote that is never closed")
        if len(cells) < width and layout.header and not any(layout.header[len(cells) :]):
            cells += [""] * (width - len(cells))
        if len(cells) < width or any(map(str.strip, cells[width:])):
            raise ValueError(
                f"{unit} {line} does not have {width} cells like the others, but {len(cells)}"
                + (f": {cells[0][:40]!r}" if len(cells) == 1 else "")
            )
        yield line, cells


def _swallowed_rows(cell: str, separator: str, width: int) -> bool:
    """Whether a quoted cell runs on over lines that look like rows of the table."""
    if "\n" not in cell and "\r" not in cell:
        return False
    return any(line.count(separator) == width - 1 for line in cell.splitlines()[1:])
