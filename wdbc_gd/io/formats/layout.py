"""Find the table in the first rows of a text file or a sheet: separator, header, decimal mark."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from ..names import tidy
from ..spelling import SPELLINGS, is_missing, is_number, without_unit

Record = tuple[int, list[str]]  # the line on which it starts, and its cells

UNKNOWN_FORMAT = (
    "if it is text, name its encoding with --encoding, such as cp1252 or utf-16 from Windows; "
    "it is not xlsx, Parquet or .npy"
)
SAMPLE_ROWS = 200
_SEPARATORS = "\t;|,"  # a tie goes to the earlier, since commas also turn up inside cells


class Wishes(NamedTuple):
    verbatim: Collection[str]  # the names or numbers of columns to keep as written
    decimal: str | None
    blanks: bool  # whether to keep rows of empty cells


@dataclass(frozen=True)
class Layout:
    header: list[str] | None
    width: int
    first_line: int  # of the data
    decimal: str | None

    def marks(self, separator: str | None, wishes: Wishes) -> tuple[str, str]:
        """The table's `decimal` and `unclear`. Semicolons come from lands that write 1.234,5."""
        if decimal := wishes.decimal or self.decimal:
            return decimal, ""
        return ".", {",": "", None: "", ";": ".,"}.get(separator, ",")


def is_blank(cells: list[str]) -> bool:
    return not any(map(str.strip, cells))


def split(lines: Iterable[str], separator: str, blanks: bool = False) -> Iterator[Record]:
    """A space as separator stands for any spaces and tabs."""
    if separator == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if blanks or not is_blank(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line} has a quote that is never closed ({error})") from None


def _usual_width(records: list[Record]) -> tuple[int, float]:
    """The commonest number of cells, and the share of records that have it."""
    widths = Counter(len(cells) for _, cells in reversed(records))
    width, count = widths.most_common(1)[0] if widths else (0, 0)
    return width, count / max(len(records), 1)


def find_separator(lines: list[str]) -> str:
    """The separator that gives even rows and leaves the most numbers whole."""

    def merit(separator: str) -> float:
        if not any(separator in line for line in lines):
            return 0.0
        try:
            records = list(split(lines, separator))
        except ValueError:  # such as one huge cell, where this is not the separator
            return 0.0
        width, share = _usual_width(records)
        if width < 2:
            return 0.0
        cells = [_plain(cell) for _, row in records[-20:] for cell in row[:100]]
        return share * (0.5 + sum(bool(is_number(cell)) for cell in cells) / len(cells))

    merits = {separator: merit(separator) for separator in _SEPARATORS}
    if any(merits.values()):
        best = max(merits, key=merits.__getitem__)
        return " " if best == "\t" and _is_aligned(lines) else best
    return " " if merit(" ") > 0.5 else ","


def _is_aligned(lines: list[str]) -> bool:
    """Whether tabs only pad columns that spaces also separate, as in `18.0   8\t"ford torino"`."""

    def has_several_numbers(cell: str) -> bool:
        words = cell.split()
        is_run = len(words) > 1 and all(is_number(word) or is_missing(word) for word in words)
        return is_run and not is_number(cell.strip())

    try:
        by_tabs, by_spaces = list(split(lines, "\t")), list(split(lines, " "))
    except ValueError:
        return False
    runs = all(any(map(has_several_numbers, cells)) for _, cells in by_tabs[1:][-20:])
    return runs and len(by_tabs) > 1 and _usual_width(by_spaces)[1] >= _usual_width(by_tabs)[1]


def find_layout(records: list[Record]) -> Layout:
    """The layout that the first records show. Titles and notes above the header are passed over."""
    blanks = [line for line, cells in records if is_blank(cells)]
    records = [(line, cells) for line, cells in records if not is_blank(cells)]
    if not records:
        raise ValueError("it is empty")
    if sum(cell.count("\0") for cell in records[0][1]) > 1:
        raise ValueError(UNKNOWN_FORMAT)
    written = dict(records)
    records = [(line, list(map(_plain, cells))) for line, cells in records]
    width, _ = _usual_width(records)
    body = [cells for _, cells in records if len(cells) == width]
    columns = list(zip(*body[len(body) // 2 :], strict=True))  # well below any heading
    numeric = [at for at, cells in enumerate(columns) if _mostly_numbers(cells)]
    used = sum(any(cells) for cells in columns)

    if numeric:
        start = _start_of_number_rows(records, numeric)
    else:
        start = _start_of_text_rows(records, used)
    headings = [each for each in records[:start] if _filled(each[1], used)]
    if not headings:
        return Layout(None, width, records[min(start, len(records) - 1)][0], _decimal_mark(body))
    line, _ = max(headings, key=lambda each: len(set(each[1]) - {""}))
    rows = [cells for at, cells in records if at > line]
    first_line = min((at for at in [*written, *blanks] if at > line), default=line + 1)
    names = _fit_header([tidy(name) for name in written[line]], line, width, rows)
    return Layout(names, width, first_line, _decimal_mark(rows))


def _plain(cell: str) -> str:
    """An amount, such as $5, counts as its number."""
    return bare if is_number(bare := without_unit(cell.strip())) else cell.strip()


def _mostly_numbers(cells: Iterable[str]) -> bool:
    votes = [bool(is_number(cell)) for cell in cells if not is_missing(cell)]
    return 2 * sum(votes) > len(votes)


def _filled(cells: list[str], used: int) -> bool:
    """Whether a row has enough cells to be more than a title."""
    return 2 * (sum(map(bool, cells)) + (cells[0] == "")) > used


def _is_data(cells: list[str], numeric: list[int]) -> bool:
    seen = [cells[at] for at in numeric if at < len(cells) and cells[at]]
    found = [cell for cell in seen if is_number(cell)]
    words = [cell for cell in seen if not is_number(cell) and not is_missing(cell)]
    if not found:
        return bool(seen) and not words
    if words and all(word[0].isdigit() for word in words):
        return True  # mistyped numbers, to be reported as such
    is_note = len(found) == 1 and len(cells) <= numeric[-1] and len(numeric) > 2
    return len(found) > len(words) and not is_note


def _is_ruler(cells: list[str]) -> bool:
    """Whether a row's numbers are headings: years, wavelengths, or the 0, 1, 2 of pandas."""
    found = [cell for cell in cells if is_number(cell)]
    if len(found) < 2 or not all(cell.isdecimal() and len(cell) < 7 for cell in found):
        return False
    first, steps = int(found[0]), {int(b) - int(a) for a, b in pairwise(found)}
    if steps == {1} and (first == 0 or 1900 <= first <= 2100):
        return True
    return len(found) >= 8 and len(steps) == 1 and steps != {0}


def _start_of_number_rows(records: list[Record], numeric: list[int]) -> int:
    start = next((at for at, (_, cells) in enumerate(records) if _is_data(cells, numeric)), 1)
    if start + 1 >= len(records):
        return start
    (line, cells), below = records[start], [cells for _, cells in records[start + 1 :]]
    has_header = any(len(above) >= len(cells) and all(above[1:]) for _, above in records[:start])
    if has_header or not _is_ruler(cells):
        return start
    if any(not is_number(cells[at]) for at in numeric if at < len(cells)):
        return start + 1
    among_whole = all(cell.isdecimal() for row in below for cell in row if is_number(cell))
    if _is_ruler(below[0]) or (among_whole and len(numeric) < 5 and "0" in cells):
        return start  # data may well begin 0, 1, 2
    warnings.warn(
        f"the numbers on line {line} are evenly spaced, so it is taken as the header; "
        "if it is data, put a header above it",
        stacklevel=2,
    )
    return start + 1


def _start_of_text_rows(records: list[Record], used: int) -> int:
    """Without numbers to go by, a header is a full row whose cells are not seen again below."""
    top = next((at for at, (_, cells) in enumerate(records) if _filled(cells, used)), 0)
    repeats = (
        name and name == cell
        for _, cells in records[top + 1 :]
        for name, cell in zip(records[top][1], cells, strict=False)
    )
    return top if any(repeats) else top + 1


def _fit_header(names: list[str], line: int, width: int, rows: list[list[str]]) -> list[str]:
    if names[0] == "#" and len(names) == width + 1:  # as numpy.savetxt writes it
        names = names[1:]
    names[0] = names[0].removeprefix("# ")
    while len(names) > width and not names[-1]:
        names.pop()
    if len(names) <= width and not any(any(cells[len(names) : width]) for cells in rows):
        return names + [""] * (width - len(names))
    if len(names) == width - 1 and len({cells[0] for cells in rows}) == len(rows):
        return ["", *names]  # R gives its row names no heading
    raise ValueError(f"the header on line {line} has {len(names)} cells, but rows have {width}")


def _decimal_mark(rows: list[list[str]]) -> str | None:
    """The mark that more cells need; `1,234` and `1.234` fit either."""
    marked = [cell for cells in rows for cell in cells[:200] if "." in cell or "," in cell]
    point, comma = (sum(map(bool, map(re.compile(SPELLINGS[mark]).match, marked))) for mark in ".,")
    return None if point == comma else "." if point > comma else ","
