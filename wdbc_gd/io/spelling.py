"""How files spell numbers and gaps."""

import re
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
MISSING = ("", "?", "na", "n/a", "nan", "null", *_SPREADSHEET_ERRORS)
SPACERS = " '\u00a0\u202f\u2019"  # between thousands


def _number_pattern(decimal: str, thousands: str) -> str:
    whole = rf"([0-9]+|[1-9][0-9]{{0,2}}([{thousands}{SPACERS}][0-9]{{3}})+)"
    return rf"^[+-]?({whole}([{decimal}][0-9]*)?|[{decimal}][0-9]+)([eE][+-]?[0-9]+)?$"


# Both `re` and Arrow read these.
SPELLINGS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
UNIT = "(?:[A-Z]{0,2}[$]|[%€£¥₹₩₽₺₪])"
is_number = re.compile("|".join(SPELLINGS.values())).match
_DRESSING = re.compile(rf"\s*{UNIT}\s*")


def without_unit(cell: str) -> str:
    return _DRESSING.sub("", cell)


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def as_whole_numbers(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text as integers, if that loses nothing: all are whole, and none has a leading zero."""
    if not pc.any(pc.and_(pc.starts_with(cells, "0"), pc.not_equal(cells, "0"))).as_py():
        with suppress(pa.ArrowInvalid):
            return cells.cast("int64")
    return cells


def plain_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The column as numbers or text."""
    kind, types = column.type, pa.types
    if types.is_float16(kind) or types.is_decimal(kind):
        return column.cast("float32" if types.is_float16(kind) else "float64")
    kept = types.is_integer, types.is_floating, types.is_boolean
    return column if any(test(kind) for test in kept) else column.cast("string")
