"""What a column's cells mean: numbers in any common spelling, categories, or nothing."""

import re
import unicodedata
from collections import Counter
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..names import tidy, value_key
from .table import Table

MISSING = ("", "?", "na", "n/a", "#n/a", "nan", "null")
_GAPS = " '\u00a0\u202f\u2019"  # between thousands


def _number_pattern(decimal: str, thousands: str) -> str:
    whole = rf"([0-9]+|[1-9][0-9]{{0,2}}([{thousands}{_GAPS}][0-9]{{3}})+)"
    return rf"^[+-]?({whole}([{decimal}][0-9]*)?|[{decimal}][0-9]+)([eE][+-]?[0-9]+)?$"


# Both `re` and Arrow read these.
SPELLINGS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_AMOUNT = r"^[-+(]?[$€£¥]? ?[+-]?[0-9][0-9.,]*([eE][+-]?[0-9]+)? ?[%$€£¥]?\)?$"
_PLACEHOLDER = "^([-.\u2013\u2014]+|#+|#[A-Z/0]+[!?])$"  # dashes, and errors such as #DIV/0!
_TRUTH = "^(?i:true|false)$"
_EITHER = "|".join(SPELLINGS.values())
is_number = re.compile(_EITHER).match

# A few values that include a frequent word, such as 1, 2, 3+, are a scale of categories.
_SCALE_VALUES, _SCALE_WORD_SHARE, _SCALE_WORD_ROWS = 12, 0.05, 3


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def plain_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The column as integers, floats or text."""
    if pa.types.is_float16(column.type):
        return column.cast("float32")
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column
    return column.cast("string")


def _matches(cells: pa.ChunkedArray, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy()


def _present(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text without surrounding space, and null where it marks a missing value."""
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(pc.utf8_lower(cells), pa.array(MISSING)), None, cells)


def missing_rows(cells: pa.ChunkedArray) -> np.ndarray:
    if pa.types.is_string(cells.type):
        cells = _present(cells)
    return pc.is_null(cells, nan_is_null=True).to_numpy()


def holds_numbers(cells: pa.ChunkedArray) -> bool:
    """Whether the column is meant as numbers, so that any other cell in it is a mistake."""
    if not pa.types.is_string(cells.type):
        return True
    cells = _present(cells).drop_null()
    values, tallies = pc.value_counts(cells).flatten()
    values, counts = pa.chunked_array([values]), tallies.to_numpy()
    is_numeral = _matches(values, f"{_EITHER}|{_AMOUNT}")
    numerals = counts[is_numeral].sum()
    words = counts[~is_numeral & ~_matches(values, _PLACEHOLDER)]
    if not numerals:
        return not len(cells)
    if words.max(initial=0) >= max(_SCALE_WORD_ROWS, _SCALE_WORD_SHARE * len(cells)):
        # One word among many numbers stands for a missing value, however often it does.
        return len(values) > _SCALE_VALUES and (words.sum() < numerals or len(words) == 1)
    return bool(words.sum() <= numerals)


def numbers(table: Table, column: int) -> pa.ChunkedArray:
    """The column as finite floats, null where a cell is missing."""
    cells = table.columns[column]
    if pa.types.is_string(cells.type):
        values = _parse(table, column)
    else:
        values = cells if pa.types.is_floating(cells.type) else cells.cast("float64", safe=False)
    if np.isfinite(pc.sum(values, min_count=0).as_py()):  # one quick pass clears most columns
        return values
    if (row := pc.index(pc.is_inf(values), True).as_py()) >= 0:
        raise ValueError(f"{table.where(row, column)}: {cells[row]} is not a finite number")
    return pc.if_else(pc.is_nan(values), None, values)


def _parse(table: Table, column: int) -> pa.ChunkedArray:
    cells = _present(table.columns[column])
    filled = cells.drop_null()
    if _matches(filled[:1], _TRUTH).any() and _matches(filled, _TRUTH).all():
        return pc.equal(pc.utf8_lower(cells), "true").cast("float64")  # as NumPy counts them
    if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        cells = pc.replace_substring(cells, "\u2212", "-")
        for digit in "0123456789.":
            cells = pc.replace_substring(cells, chr(ord(digit) + 0xFEE0), digit)  # full-width
    fits = {mark: _matches(cells, pattern) for mark, pattern in SPELLINGS.items()}
    lead = int(fits["."].sum()) - int(fits[","].sum())
    decimal = table.decimal if lead == 0 else "." if lead > 0 else ","
    if decimal is None and (unclear := _matches(cells, ",") & fits[","]).any():
        row = int(unclear.argmax())
        raise ValueError(
            f"{table.where(row, column)}: the comma in {cells[row]} may mark decimals or "
            "thousands; save the file with decimal points and without thousands separators"
        )
    decimal = decimal or "."
    wrong = ~fits[decimal] & cells.is_valid().to_numpy()
    if wrong.any():
        row, more = int(wrong.argmax()), int(wrong.sum()) - 1
        cell = unicodedata.normalize("NFC", cells[row].as_py())[:60]
        problem = "is not a finite number" if "inf" in cell.lower() else "is not a number"
        if is_number(cell):
            problem = f"does not use the column's decimal mark {decimal!r}"
        others = f" (and {more:,} more cells like it)" if more else ""
        raise ValueError(f"{table.where(row, column)}: {cell!r} {problem}{others}")
    thousands = "," if decimal == "." else "."
    cells = pc.replace_substring_regex(cells, f"[{thousands}{_GAPS}]", "")
    return pc.replace_substring(cells, ",", ".").cast("float64")


def as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """A code is spelled alike whether it was stored as text, an integer or a float."""
    if pa.types.is_floating(cells.type):
        with suppress(pa.ArrowInvalid):  # unless all are whole
            cells = pc.if_else(pc.is_nan(cells), None, cells).cast("int64")
    return cells.cast("string")


def categories(cells: pa.ChunkedArray) -> tuple[list[str], np.ndarray]:
    """The distinct values, each in its commonest spelling, and each row's index (-1: missing)."""
    coded = _present(as_text(cells)).dictionary_encode().combine_chunks()
    spellings = coded.dictionary.to_pylist()
    indices = coded.indices.fill_null(len(spellings)).to_numpy()
    keys = [value_key(spelling) for spelling in spellings]
    counts = np.bincount(indices, minlength=len(spellings)).tolist()
    groups: dict[str, Counter[str]] = {key: Counter() for key in sorted(keys)}
    for key, spelling, count in zip(keys, spellings, counts, strict=False):
        groups[key][tidy(spelling)] += count
    rank = {key: at for at, key in enumerate(groups)}
    codes = np.array([*(rank[key] for key in keys), -1])[indices]
    return [group.most_common(1)[0][0] for group in groups.values()], codes
